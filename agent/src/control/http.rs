//! `/metrics`, `/healthz` and `/readyz`. One GET a connection is all that monitors need.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Control;
use crate::metrics::Readings;
use crate::text::printable;

/// Anyone who reaches the port can connect, so each gets little time and little room.
const DEADLINE: Duration = Duration::from_secs(5);
const MOST_CLIENTS: usize = 32;
const LONGEST_REQUEST: u64 = 16 << 10;

const OK: &str = "200 OK";
const UNAVAILABLE: &str = "503 Service Unavailable";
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

async fn converse(control: Control, mut stream: TcpStream) -> io::Result<()> {
    let (mut received, mut input) = (Vec::new(), (&mut stream).take(LONGEST_REQUEST));
    let (method, target) = loop {
        let is_cut_short = input.read_buf(&mut received).await? == 0;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&received) {
            Ok(httparse::Status::Partial) if !is_cut_short => {}
            Ok(httparse::Status::Complete(_)) => {
                break (
                    request.method.unwrap_or_default().to_owned(),
                    request.path.unwrap_or_default().to_owned(),
                );
            }
            _ => break Default::default(),
        }
    };
    let (status, content_type, body) = match (&*method, target.split('?').next().unwrap_or_default()) {
        ("", _) => ("400 Bad Request", TEXT, "this is not HTTP/1\n".into()),
        ("GET" | "HEAD", "/metrics") => {
            (OK, OPEN_METRICS, control.context.metrics.encode(&control.readings()))
        }
        ("GET" | "HEAD", "/healthz") => verdict(control.ailments().await),
        ("GET" | "HEAD", "/readyz") => verdict(control.obstacles()),
        _ => ("404 Not Found", TEXT, "try GET /metrics, /healthz or /readyz\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all((head + if method == "HEAD" { "" } else { &body }).as_bytes()).await?;
    stream.shutdown().await
}

fn verdict(reasons: Vec<String>) -> (&'static str, &'static str, String) {
    match reasons.is_empty() {
        true => (OK, TEXT, "ok\n".into()),
        false => (UNAVAILABLE, TEXT, printable(&reasons.join("; ")).into_owned() + "\n"),
    }
}

impl Control {
    async fn ailments(&self) -> Vec<String> {
        let is_healthy = timeout(DEADLINE / 2, self.is_healthy()).await.unwrap_or(false);
        Vec::from_iter((!is_healthy).then(|| "the work loop does not answer".into()))
    }

    fn readings(&self) -> Readings {
        let context = &self.context;
        Readings {
            states: context.board.tally(),
            addon_queue: self.addons.queue_depth(),
            chart_queue: self.charts.queue_depth(),
            is_helm_leader: context.leadership.term().is_some(),
            is_connected: context.cluster.link().outage.is_none(),
            is_directory_readable: self.addons.directory_failure().is_none(),
            is_store_degraded: context.store.is_degraded(),
        }
    }
}
