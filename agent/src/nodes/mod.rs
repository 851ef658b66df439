//! Which nodes are alive, which of them runs Helm, and whose copy wins. Expiry is judged on this node's monotonic clock alone.

pub mod arbiter;
mod aside;
pub mod copies;
mod holder;
mod lease;
mod peers;

pub use self::holder::{Holder, Leadership, duplicate_message};
pub use self::peers::{Liveness, Peers};
