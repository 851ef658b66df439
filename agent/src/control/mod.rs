//! How the outside talks to a running agent: the control socket, the last known status, and HTTP for monitors.

mod commands;
mod http;
mod last_known;
mod protocol;
mod socket;

use std::io;

use jiff::Timestamp;
use tokio::net::TcpListener;

pub use last_known::load as last_known_status;
pub use protocol::{Reply, Request, Status};
pub use socket::connect;

use crate::addon::Addons;
use crate::context::Context;
use crate::helm::Charts;
use crate::settings::Settings;

#[derive(Clone)]
pub struct Control {
    pub context: Context,
    pub addons: Addons,
    pub charts: Charts,
}

/// Comes before any work, so that a port that is taken stops the start.
pub async fn listen_for_monitors(settings: &Settings) -> Result<Option<TcpListener>, String> {
    let Some(address) = settings.metrics_addr else { return Ok(None) };
    let refusal =
        |error: io::Error| format!("cannot listen on {address}: {error}; pass another --metrics-addr");
    TcpListener::bind(address).await.map(Some).map_err(refusal)
}

impl Control {
    /// The socket accepts connections when this returns, if the state directory allows it.
    pub fn start(&self, monitors: Option<TcpListener>) {
        let context = &self.context;
        context.spawn_vital("control socket", socket::serve(self.clone()));
        context.tasks.spawn(self.clone().keep_status_saved());
        if let Some(listener) = monitors {
            context.spawn_vital("metrics server", http::serve(self.clone(), listener));
        }
    }

    /// Whether the work loop turns. An unreachable API server does not count against it.
    pub async fn is_healthy(&self) -> bool {
        !self.context.failure.has_happened() && self.addons.is_healthy().await
    }

    fn status(&self) -> Status {
        let Context { settings, board, peers, .. } = &self.context;
        Status {
            running: true,
            node: settings.node_name.clone(),
            time: Timestamp::now(),
            helm_leader: peers.helm_leader(),
            obstacles: self.obstacles(),
            items: board.reports(),
        }
    }

    /// What keeps the agent as a whole from its work.
    fn obstacles(&self) -> Vec<String> {
        let starting =
            || (!self.context.board.is_listed()).then(|| "still listing the addons and charts".into());
        let outage =
            self.context.cluster.link().outage.map(|outage| format!("waiting for the API server: {outage}"));
        outage.or_else(starting).into_iter().chain(self.addons.directory_failure()).collect()
    }
}
