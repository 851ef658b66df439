//! From the layers' directories to what each addon should be. Knows no cluster.
//!
//! `source` reads the bytes, and `desired` makes revisions of them.

pub mod desired;
pub mod source;
