//! The limits on what one file may hold.

pub const MAX_FILE_BYTES: usize = 64 << 20;
pub(super) const MAX_OBJECTS: usize = 20_000;
pub(super) const MAX_DEPTH: usize = 100;
/// Bounds what a file's aliases expand to, and what the anchors of one document hold.
pub(super) const MAX_ALIAS_BYTES: usize = 16 << 20;
pub(super) const MAX_WARNINGS: usize = 100;
