//! Watches applied objects, and remembers which of them may have drifted. It writes nothing.

mod fight;
pub mod finding;
pub mod fingerprint;
pub mod tracker;
pub mod watches;
