//! Everything that is done to a live object, for files and charts alike. Knows neither controller.
//!
//! The crate `ownership` says who wants what, and whether something may be deleted. The verbs are `apply`, `prune`,
//! `drift` and `health`. Each works on behalf of a [`Writer`], and returns what it changed.

pub mod adopt;
pub mod apply;
mod change;
mod clash;
pub mod crd;
pub mod drift;
pub mod health;
mod live;
pub mod marks;
mod obstacle;
mod overlay;
pub mod prune;
mod quantity;
mod quirks;
mod replace;
pub mod restart;
mod send;
mod shared;
mod stage;
mod target;
mod tracking;
pub mod unique;
mod writer;
mod yielding;

pub use self::change::{Effect, ObjectChange};
pub use self::clash::{clash, contested};
pub use self::crd::await_established;
pub use self::live::prune_mark;
pub use self::marks::Signature;
pub use self::quantity::UNREADABLE_QUANTITY;
pub use self::quirks::without_dumps;
pub use self::replace::IMMUTABLE;
pub use self::shared::{Objects, ReadDirectories, WatchedArchive};
pub use self::stage::Stage;
pub use self::target::ApplyTarget;
pub use self::writer::Writer;
pub use self::yielding::{Pin, yield_to_others};
