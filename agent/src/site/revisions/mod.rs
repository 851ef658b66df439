//! What the site has been: its revisions, each file's earlier contents, and the bytes of all those, each once.
//!
//! Everything here refers to contents by checksum, and nothing here parses one.

mod contents;
mod list;
mod migration;
mod older_agent;
mod overlay;
mod recipe;
mod shelf;
#[cfg(test)]
mod tests;

pub use self::list::{Commit, LayerList, RevisionId, SiteRevision};
pub use self::migration::{erase_from_older_stores, migrate};
pub use self::older_agent::OlderAgent;
pub use self::overlay::{Cover, OnDisk, Overlay, Why};
pub use self::recipe::{DeclaredIn, HistoryEntry, Part, Recipe};
pub use self::shelf::{Record, Shelf};
