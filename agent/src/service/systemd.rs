//! `Type=notify` and the watchdog.

use std::convert::Infallible;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};
use tracing::{error, warn};

use crate::agent::Agent;
use crate::text::brief;

/// How stale the line in `systemctl status` may get.
const STATUS_INTERVAL: Duration = Duration::from_secs(5);

/// Says that the service is ready, then feeds the watchdog for as long as the work loop answers.
pub async fn keep_informed(agent: &Agent) -> Infallible {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return std::future::pending().await;
    }
    let mut shown = brief(&agent.summary(), 200);
    if let Err(cause) = sd_notify::notify(&[NotifyState::Ready, NotifyState::Status(&shown)]) {
        warn!("cannot tell systemd that the agent is ready: {cause}; check NOTIFY_SOCKET");
    }
    let watchdog = sd_notify::watchdog_enabled();
    let interval = watchdog.map_or(STATUS_INTERVAL, |limit| (limit / 4).min(STATUS_INTERVAL));
    loop {
        if let Some(limit) = watchdog {
            match timeout(limit / 2, agent.is_healthy()).await {
                Ok(true) => drop(sd_notify::notify(&[NotifyState::Watchdog])),
                _ => error!("the work loop does not answer; unless it recovers, systemd restarts the agent"),
            }
        }
        sleep(interval).await;
        let status = brief(&agent.summary(), 200);
        if status != shown {
            sd_notify::notify(&[NotifyState::Status(&status)]).ok();
            shown = status;
        }
    }
}

pub fn announce_stop() {
    sd_notify::notify(&[NotifyState::Stopping]).ok();
}
