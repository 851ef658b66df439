//! Sends one request: within the throttle, with a deadline, and again after a 429.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, StatusCode};
use serde_json::Value;
use tokio::time::Instant;

use super::lanes::Lane;
use super::{ApiError, Cluster};

const ATTEMPTS_WHEN_THROTTLED: u32 = 3;

/// `media` is the type of `body`.
pub(super) async fn send(
    cluster: &Cluster,
    method: Method,
    path: &str,
    media: &str,
    body: Bytes,
) -> Result<Value, ApiError> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let request = http::Request::builder().method(&method).uri(path);
        let request = request.header(ACCEPT, cluster.1.accept).header(CONTENT_TYPE, media);
        let express_slot = if cluster.1.express { cluster.0.throttle.express_slot() } else { None };
        let waits_its_turn = cluster.1.throttled && express_slot.is_none();
        let is_in_lane = waits_its_turn && method != Method::GET;
        let lane = if is_in_lane { Some(cluster.0.lanes.enter(path).await) } else { None };
        // Boxed, or every future that makes a request would be as large as this one.
        let exchange = Box::pin(async {
            let started = Instant::now();
            let answer = exchange(cluster, request, body.clone()).await;
            if is_in_lane {
                let has_failed = !answer.as_ref().is_ok_and(|(head, _)| !head.status.is_server_error());
                cluster.0.lanes.note(path, started.elapsed(), has_failed);
            }
            answer
        });
        let (answer, slot) = match lane {
            Some(Lane::Retry { .. }) => (exchange.await, None),
            _ if waits_its_turn => cluster.0.throttle.run(exchange).await,
            _ => (exchange.await, None),
        };
        drop((lane, express_slot));
        let (head, bytes) = answer.inspect_err(|_| cluster.0.doubt.notify_one())?;
        if head.status.is_success() && cluster.1.accept == crate::cluster::handle::TEXT {
            return Ok(String::from_utf8_lossy(&bytes).into());
        } else if head.status.is_success() {
            let malformed = |_| ApiError::Unreachable(format!("its answer to {path} is not JSON"));
            return serde_json::from_slice(&bytes).map_err(malformed);
        }
        if head.status == StatusCode::UNAUTHORIZED {
            cluster.0.doubt.notify_one();
        }
        if head.status == StatusCode::TOO_MANY_REQUESTS && cluster.1.throttled {
            let asked = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let pause = Duration::from_secs(asked.unwrap_or(1).clamp(1, 10));
            cluster.0.throttle.rest(slot, pause * 4);
            if attempts < ATTEMPTS_WHEN_THROTTLED {
                tokio::time::sleep(pause).await;
                continue;
            }
        }
        return Err(ApiError::from_response(head.status, &bytes));
    }
}

async fn exchange(
    cluster: &Cluster,
    request: http::request::Builder,
    body: Bytes,
) -> Result<(http::response::Parts, Bytes), ApiError> {
    let lost = |error: &dyn std::error::Error| ApiError::Unreachable(root_cause(error));
    let mut link = cluster.0.link.subscribe();
    let epoch = link.borrow().epoch;
    let client = cluster.connection()?.client;
    let request = request.body(body.into()).map_err(|error| lost(&error))?;
    let round_trip = async {
        let (head, body) = client.send(request).await?.into_parts();
        cluster.0.server_time.note(&head.headers);
        Ok::<_, kube::Error>((head, body.collect_bytes().await?))
    };
    // A request that hangs through an outage must not delay the catching up.
    let outlived = async {
        link.wait_for(|link| link.outage.is_some()).await.ok();
        link.wait_for(|link| link.epoch > epoch).await.ok();
    };
    tokio::select! {
        answer = tokio::time::timeout(cluster.1.deadline, round_trip) => match answer {
            Ok(answer) => answer.map_err(|error| lost(&error)),
            Err(_) => Err(ApiError::Unreachable(format!("no answer in {} s", cluster.1.deadline.as_secs()))),
        },
        () = outlived => Err(ApiError::Unreachable("the connection was lost".into())),
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
