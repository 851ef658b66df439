//! Takes in news from the layers and the cluster, and runs a pass for each path that the queue hands out.

mod archives;
pub mod dispatch;
mod gone_back;
mod intents;
pub mod pins;
mod shared;
pub mod triggers;

pub use self::shared::{Engine, PrepareForApply};
