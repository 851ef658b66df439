//! Turns bytes into objects, as kubectl would, and patches them. Pure: no runtime, no cluster, no disk.
//!
//! `decode` makes text, `split` cuts it into documents, `yaml` and `json` feed each to a `builder` of compact
//! JSON, and `envelope` finds the objects in that. No message quotes a value: it may be a secret.

mod builder;
mod decode;
pub mod digest;
mod directives;
mod drift_mode;
mod encrypted;
mod envelope;
mod error;
mod fill;
mod id;
mod json;
pub mod kinds;
pub mod kustomize;
mod limits;
mod marks;
mod mentions;
mod normalize;
mod object;
mod parallel;
mod parsing;
pub mod patch;
mod path;
#[cfg(test)]
mod properties;
mod reader;
mod removed;
mod room;
mod scalar;
mod secrets;
mod size;
mod sops;
mod split;
pub mod subject;
#[cfg(test)]
mod tests;
pub mod text;
mod traps;
pub mod variables;
mod wait_for;
mod yaml;

use std::borrow::Cow;

use serde_json::Value;

pub use directives::Directives;
pub use drift_mode::DriftMode;
pub use encrypted::Encrypted;
pub use envelope::{Parsed, object_of};
pub use error::{ParseError, Warning};
pub use id::{IdParts, ObjectId, group_of};
pub use limits::MAX_FILE_BYTES;
pub use marks::{Marks, leaf_text, leaves, pointer_to};
pub use mentions::Mentions;
pub use normalize::normalize;
pub use object::{Object, Position};
pub use path::RelPath;
pub use removed::{LAST_KNOWN_MINOR, minor_of, removed_api};
pub use room::Room;
pub use scalar::is_plain_text;
pub use secrets::{DECRYPTED, PATCHES_POINTER, Secrets, decrypted_in};
pub use sops::Keys;
pub use wait_for::{JsonPath, WaitFor};

/// Reads a whole file as it is written, with Lists flattened. A [`variables::Filler`] reads one with its variables.
pub fn parse(bytes: &[u8]) -> Result<Parsed, ParseError> {
    parsing::parse_text(&decode::strictly(bytes)?, 1)
}

/// The text of a file as it is written, whatever is wrong with it.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    decode::leniently(bytes)
}

/// Reads documents of any shape, such as chart values. Empty ones are left out.
pub fn documents(text: &str) -> Result<Vec<Value>, ParseError> {
    Room::default().documents(text)
}
