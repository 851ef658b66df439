//! Where a chart comes from, and what is in it.
//!
//! `load` picks the archive for a release. The `supply` takes it from a `bundle`, the `cache` or a `download`.

mod archive;
pub mod bundle;
mod cache;
mod download;
mod fetch;
mod load;
mod newline;
mod oci;
mod origin;
mod rebuild;
mod registries;
mod registries_file;
mod schema;
mod source;
mod subcharts;
mod supply;
mod unpack;
pub mod versions;

pub use archive::{Archive, Hints, LARGEST, is_added};
pub use fetch::{Access, SHORTEST_LIMIT, proxy_variables, registry_config};
pub use load::{
    ARCHIVE_LABEL, ForJob, archive_for, archive_label, archive_of, at_hand, for_job, is_at_hand, keep, load,
};
pub use origin::{Origin, host_of};
pub use source::Source;
pub use subcharts::Scope;
pub use supply::{Order, Supply};
