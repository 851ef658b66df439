//! `/metrics`, `/healthz` and `/readyz`. One GET a connection is all that monitors need.

use std::convert::Infallible;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Control;
use super::site_status::site_status;
use crate::status::Readings;
use crate::text::printable;

/// Anyone who reaches the port can connect, so each gets little time and little room.
const DEADLINE: Duration = Duration::from_secs(5);
const MOST_CLIENTS: usize = 32;
const LONGEST_REQUEST: usize = 16 << 10;

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(control: Control, listener: TcpListener) {
    let mut clients = JoinSet::new();
    loop {
        if clients.len() >= MOST_CLIENTS {
            clients.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(clients.spawn(timeout(DEADLINE, converse(control.clone(), stream)))),
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(control: Control, stream: TcpStream) -> hyper::Result<()> {
    http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(LONGEST_REQUEST)
        // A probe such as `printf ... | nc` closes its side before it reads.
        .half_close(true)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), service_fn(|request| answer(&control, request)))
        .await
}

async fn answer(control: &Control, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    Ok(match request.uri().path() {
        "/metrics" if is_read => response(StatusCode::OK, OPEN_METRICS, control.metrics()),
        "/healthz" if is_read => verdict(ailments(control).await),
        "/readyz" if is_read => verdict(control.obstacles()),
        _ => response(StatusCode::NOT_FOUND, TEXT, "try GET /metrics, /healthz or /readyz\n".into()),
    })
}

fn verdict(reasons: Vec<String>) -> Response<String> {
    match reasons.is_empty() {
        true => response(StatusCode::OK, TEXT, "ok\n".into()),
        false => response(
            StatusCode::SERVICE_UNAVAILABLE,
            TEXT,
            printable(&reasons.join("; ")).into_owned() + "\n",
        ),
    }
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

async fn ailments(control: &Control) -> Vec<String> {
    let is_healthy = timeout(DEADLINE / 2, control.is_healthy()).await.unwrap_or(false);
    Vec::from_iter((!is_healthy).then(|| "the work loop does not answer".into()))
}

pub(super) fn readings(control: &Control) -> Readings {
    let Control { context, addons, .. } = control;
    let busy = context.queue.busy();
    let chart_queue = busy.iter().filter(|owner| owner.is_chart()).count();
    let site = site_status(addons, &context.board, &context.board.reports()).unwrap_or_default();
    Readings {
        site: [
            ("revision", site.revision),
            ("label", site.label.unwrap_or_default()),
            ("state", format!("{:?}", site.state)),
        ],
        states: context.board.tally(),
        addon_queue: busy.len() - chart_queue,
        chart_queue,
        is_helm_leader: context.leadership.term().is_some(),
        is_connected: context.cluster.link().outage.is_none(),
        is_directory_readable: addons.directory_failures().is_empty(),
        is_store_degraded: context.store.is_degraded(),
    }
}

impl Control {
    pub fn metrics(&self) -> String {
        self.context.metrics.encode(&readings(self))
    }
}
