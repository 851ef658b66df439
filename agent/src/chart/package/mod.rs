//! Where a chart comes from, and what is in it.

mod archive;
mod fetch;
mod source;
mod subcharts;

pub use archive::{Archive, Hints};
pub use fetch::{Access, fetch, proxy_variables};
pub use source::Source;
