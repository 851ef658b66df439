//! From the layers' directories to what each addon should be. Knows no cluster.
//!
//! `source` reads the bytes, `desired` works out what they mean, and `revisions` keeps what they were. The
//! `Committer` says when a deploy is over. `kustomize` builds folders for `desired`.

pub mod archives;
mod committer;
pub mod desired;
pub mod kustomize;
pub mod revisions;
pub mod source;

pub use self::committer::Committer;
