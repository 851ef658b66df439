//! Reads each changed file for the site, commits the site, and puts revisions in force.

mod builders;
mod handle;
mod proposing;
mod reader;
mod state;

pub use self::handle::Stage;
