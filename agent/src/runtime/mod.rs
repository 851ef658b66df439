//! How work gets done, for files and charts alike: one queue, one worker loop, one failure type, one retry policy.

mod concurrently;
mod failure;
mod note;
mod queue;
mod reason;
mod retry;
mod shares;
mod vital;
mod worker;

pub use concurrently::concurrently;
pub use failure::{Failure, Result, RetryClass};
pub use note::{Concern, Note};
pub use queue::{Priority, Queue, Requeue, Topic, Turn};
pub use reason::StatusReason;
pub use retry::Backoff;
pub use shares::Shares;
pub use vital::Vitals;
pub use worker::work;
