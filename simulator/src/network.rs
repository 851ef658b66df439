//! The way from one agent and its helm to the API server: a tower service with delays and faults.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use http::{Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use manifestd::host::{Connector, Credentials};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::{Actor, ApiServer, Reply};
use crate::faults::{Life, Mishap, Struck};
use crate::helm::Lost;
use crate::story::server_name;
use crate::trace::Detail;

pub const SLOWEST_TRIP_MS: u64 = 300;

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

#[derive(Clone)]
pub struct Network {
    pub api: ApiServer,
    pub life: Life,
}

impl Connector for Network {
    fn credentials(&self) -> BoxFuture<'_, Result<Credentials, String>> {
        let credentials = Credentials { server: "https://cluster.test".into(), kubeconfig: "{}".into() };
        std::future::ready(Ok(credentials)).boxed()
    }

    fn client(&self, _: &Credentials) -> Result<kube::Client, String> {
        let network = self.clone();
        Ok(kube::Client::new(
            tower::service_fn(move |request| network.clone().serve_agent(request)),
            "default",
        ))
    }
}

impl Network {
    async fn serve_agent(self, request: Request<kube::client::Body>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(io::Error::other)?;
        Ok(match self.send(Actor::Agent(self.life.server), Request::from_parts(head, body)).await? {
            Reply::Whole(response) => response.map(|bytes| streamed(stream::iter([bytes]).boxed())),
            Reply::Watch(events) => {
                let life = self.life.clone();
                let events = events.take_while(move |_| std::future::ready(!life.is_cut_off()));
                Response::new(streamed(events.take_until(self.life.ending().cancelled_owned()).boxed()))
            }
        })
    }

    /// Helm dies with its agent.
    pub async fn serve_helm(self, request: Request<Bytes>) -> Result<(u16, Value), Lost> {
        if self.is_helm_killed() {
            return Err(Lost::Killed);
        }
        let sending = self.send(Actor::Helm(self.life.server), request);
        // Helm has no deadline for one request, but the kernel has one for a dead connection.
        let answer = tokio::time::timeout(Duration::from_secs(30), sending);
        match self.life.ending().run_until_cancelled(answer).await {
            None => Err(Lost::Killed),
            Some(Ok(Ok(Reply::Whole(response)))) => {
                Ok((response.status().as_u16(), serde_json::from_slice(response.body()).unwrap_or_default()))
            }
            Some(Ok(Err(error))) => Err(Lost::Connection(error.to_string())),
            Some(_) => Err(Lost::Connection("i/o timeout".into())),
        }
    }

    fn is_helm_killed(&self) -> bool {
        let mut ambush = self.life.ambush.lock();
        let is_due = ambush.helm_kill == Some(0);
        ambush.helm_kill = ambush.helm_kill.and_then(|left| left.checked_sub(1));
        if is_due {
            self.life.count(Struck::HelmKill);
        }
        is_due
    }

    /// Never answers an agent that has been killed.
    async fn send(&self, actor: Actor, request: Request<Bytes>) -> io::Result<Reply> {
        self.travel().await;
        if self.life.is_cut_off() {
            return Err(io::Error::new(io::ErrorKind::ConnectionRefused, "connection refused"));
        }
        let reset = || io::Error::new(io::ErrorKind::ConnectionReset, "connection reset by peer");
        // An idle agent renews its Leases, which would use up the faults that are meant for its work.
        let is_work = !request.uri().path().contains("/leases") || fastrand::u8(..8) == 0;
        let mishap = if is_work { self.life.ambush.lock().mishaps.pop_front().flatten() } else { None };
        if self.life.trace.shows(Detail::Requests) {
            let (server, method, uri) = (server_name(self.life.server), request.method(), request.uri());
            let fault = mishap.map(|mishap| format!(" ({mishap:?})")).unwrap_or_default();
            self.life.trace.say(Detail::Requests, format_args!("{server}: {method} {uri}{fault}"));
        }
        if mishap.is_some() {
            self.life.count(Struck::Request);
        }
        let reply = match mishap {
            Some(Mishap::LostRequest) => return Err(reset()),
            Some(Mishap::ServerError) => {
                refusal(StatusCode::INTERNAL_SERVER_ERROR, "etcdserver: request timed out")
            }
            Some(Mishap::TooManyRequests) => refusal(StatusCode::TOO_MANY_REQUESTS, "Too many requests"),
            Some(Mishap::LostAnswer | Mishap::Hang) | None => self.api.handle(&actor, request),
        };
        if is_work {
            self.life.step();
        }
        self.travel().await;
        match mishap {
            Some(Mishap::LostAnswer) => Err(reset()),
            Some(Mishap::Hang) => std::future::pending().await,
            _ => Ok(reply),
        }
    }

    /// Mostly quick, and now and then slow enough for much else to come first.
    async fn travel(&self) {
        match fastrand::u8(..40) {
            0 => sleep(Duration::from_millis(fastrand::u64(20..SLOWEST_TRIP_MS))).await,
            1..20 => sleep(Duration::from_millis(fastrand::u64(1..5))).await,
            _ => tokio::task::yield_now().await,
        }
        if self.life.has_ended() {
            std::future::pending::<()>().await;
        }
    }
}

fn streamed(chunks: BoxStream<'static, Bytes>) -> Body {
    StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).boxed())
}

fn refusal(code: StatusCode, message: &str) -> Reply {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": code.as_u16()});
    let mut response = Response::new(Bytes::from(status.to_string()));
    *response.status_mut() = code;
    Reply::Whole(response)
}
