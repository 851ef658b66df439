//! How the outside talks to a running agent: the control socket, the last known status, and HTTP for monitors.

mod commands;
mod evidence;
mod gate;
mod handle;
mod health_watch;
mod http;
mod last_known;
mod names;
mod outlook;
mod protocol;
mod site;
mod site_status;
mod socket;
mod suspend;
mod trials;
mod upgrades;
mod wait;

use std::io;

use tokio::net::TcpListener;

pub use self::commands::reply;
pub use self::handle::Control;
pub use self::last_known::{load as last_known_status, save_status};
pub use self::protocol::{DeployOrder, Orders, Overview, Reply, Request, SiteState, SiteStatus};
pub use self::socket::connect;
pub use self::upgrades::preflight;
pub use self::wait::wait;
use crate::settings::Settings;

/// Comes before any work, so that a port that is taken stops the start.
pub async fn listen_for_monitors(settings: &Settings) -> Result<Option<TcpListener>, String> {
    let Some(address) = settings.metrics_addr else { return Ok(None) };
    let refusal =
        |error: io::Error| format!("cannot listen on {address}: {error}; pass another --metrics-addr");
    TcpListener::bind(address).await.map(Some).map_err(refusal)
}

impl Control {
    pub fn start_timers(&self) {
        self.context.spawn_vital("suspension timer", suspend::end_when_due(self.clone()));
        self.context.spawn_vital("judge of trials", trials::keep_judging(self.clone()));
        self.context.tasks.spawn(last_known::keep_status_saved(self.clone()));
    }

    /// The socket accepts connections when this returns, if the state directory allows it.
    pub fn listen(&self, monitors: Option<TcpListener>) {
        let context = &self.context;
        context.spawn_vital("control socket", socket::serve(self.clone()));
        if let Some(listener) = monitors {
            context.spawn_vital("metrics server", http::serve(self.clone(), listener));
        }
    }
}
