//! Rendering a chart without a release, and editing what helm has rendered.

pub mod files;
pub mod patching;
pub mod rewrite;
