//! Which nodes are alive, and which of them runs Helm. Expiry is judged on this node's monotonic clock alone.

mod holder;
mod lease;
mod peers;

pub use self::holder::{Holder, Leadership, duplicate_message};
pub use self::peers::{Liveness, Peers};
