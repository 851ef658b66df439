//! Notices and repairs changes to applied objects, for addons and Helm releases alike.
//!
//! A write that changes a field takes it from its manager, so the metadata alone shows whether anything
//! that a manifest sets was touched. Only then is the object fetched and compared.

mod compare;
mod examine;
mod fight;
mod guard;
mod print;
mod watches;
mod yielding;

pub use examine::{Finding, Target};
pub use guard::{Guard, Response, Suspicion};
pub use print::Seen;
pub use watches::Watches;
pub use yielding::{may_yield, yield_to_others};
