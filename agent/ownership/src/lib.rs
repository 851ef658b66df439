//! Who has an object, who wants it, and whether it may go. Pure: no clock, no lock, no I/O.
//!
//! Each [`Owner`] tells the [`Index`] what it has, and what it [`Wants`]. Before a write, [`Index::access`] says
//! whose the object is. Before a deletion, [`decide`] runs the one list of rules.

mod agreement;
#[cfg(test)]
mod fixtures;
mod index;
mod inventory;
mod job_run;
mod live;
#[cfg(test)]
mod model;
mod order;
mod owner;
mod policy;
mod rules;
mod verdict;
mod wants;

pub use index::{Claims, Dispute, Index, Listing, News, OtherClaims, Reading, Sight, Ticket, WriteAccess};
pub use inventory::{Credentials, Entry, Inventory, State, Unknown, is_false};
pub use job_run::{JobOutcome, JobRun};
pub use live::{GoesFirst, LiveFacts, Signer};
pub use order::{Order, Ordered, Override};
pub use owner::Owner;
pub use policy::{PruneGate, PrunePolicy, Purpose};
pub use rules::{Case, decide, overridable_holds};
pub use verdict::{Deferral, Hold, Keep, Spared, Trial, TrialKind, Verdict, WayOut};
pub use wants::{Attempt, Cause, Doubt, FileTrouble, Scope, Wants};
