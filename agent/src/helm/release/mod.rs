//! One Helm release as it is stored: its records, their objects and archives, and the action that they call for.

pub mod archives;
pub mod cause;
pub mod contents;
mod decide;
mod handle;
mod history;
mod hooks;
pub mod identity;
mod observe;
mod passwords;
mod received;
pub mod record;
pub mod rejection;
mod revisions;
mod stored;

pub use self::contents::{Contents, Item, RenderedHook};
pub use self::decide::{Action, Rejection};
pub use self::handle::{Release, Releases, namespace_is_going};
pub use self::history::{HISTORY, History};
pub use self::hooks::{AwaitedHook, awaited_hook, running_hook};
pub use self::received::values_lost;
pub use self::record::{Body, Record, Revision, RevisionStatus};
pub use self::revisions::all_records;
