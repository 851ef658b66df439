//! How work gets done, for files and charts alike: one queue, one worker loop, one failure type, one retry policy.

mod concurrently;
mod failure;
mod note;
mod queue;
mod quiet;
mod reason;
mod retry;
mod shares;
mod vital;
mod worker;

pub use self::concurrently::concurrently;
pub use self::failure::{Failure, Result, RetryClass};
pub use self::note::{Concern, Note};
pub use self::queue::{Priority, Queue, Requeue, Topic, Turn};
pub use self::quiet::{LONGEST_WAIT, Quiet, Vouched};
pub use self::reason::StatusReason;
pub use self::retry::Backoff;
pub use self::shares::Shares;
pub use self::vital::Vitals;
pub use self::worker::work;
