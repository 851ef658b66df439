//! What a change to a CRD takes: its resources must not lose data, and must not be left in a version that is gone.

mod definition;
mod established;
mod loss;
mod migration;
mod width;

pub use self::established::await_established;
pub use self::loss::guard;
pub use self::migration::{lacks_stored_version, migrate};
pub use self::width::narrows;
