//! Rendering a chart without a release, and editing what helm has rendered.

pub mod patching;
pub mod rewrite;
