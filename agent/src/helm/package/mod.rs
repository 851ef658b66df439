//! Where a chart comes from, and what is in it.
//!
//! The `supply` takes an archive from a `bundle`, the `cache` or a `download`.

mod archive;
pub mod bundle;
mod cache;
mod download;
mod newline;
mod oci;
mod order;
mod origin;
mod rebuild;
mod registries;
mod registries_file;
mod schema;
mod subcharts;
mod supply;
mod unpack;
pub mod versions;

pub use archive::{Archive, is_added};
pub use order::Order;
pub use origin::{Origin, host_of};
pub use rebuild::rebuild;
pub use subcharts::Scope;
pub use supply::Supply;
