//! The connection to the API server, and what is known of its state.

use std::sync::Arc;

use super::Credentials;

/// The state of the connection.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Link {
    /// Grows with every reconnect. What was learned in an earlier epoch may be stale.
    pub epoch: u64,
    pub server: Server,
    /// Why the server cannot be used now.
    pub outage: Option<String>,
}

/// Which cluster this is, and at what version.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Server {
    pub version: String,
    /// Of the namespace kube-system.
    pub uid: String,
}

#[derive(Clone)]
pub(super) struct Connection {
    pub credentials: Arc<Credentials>,
    pub client: kube::Client,
}
