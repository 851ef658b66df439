//! Turns bytes into objects, as kubectl would, and patches them. Pure: no runtime, no cluster, no disk.
//!
//! `decode` makes text, `split` cuts it into documents, `yaml` and `json` feed each to a `builder` of compact
//! JSON, and `envelope` finds the objects in that. No message quotes a value: it may be a secret.

mod builder;
mod decode;
pub mod digest;
mod directives;
mod drift_mode;
mod envelope;
mod error;
mod id;
mod json;
pub mod kinds;
mod marks;
mod mentions;
mod normalize;
mod object;
pub mod patch;
mod path;
#[cfg(test)]
mod properties;
mod removed;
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
mod yaml;

use std::collections::BTreeMap;

use serde_json::Value;

use builder::{Builder, Document};
pub use decode::text;
pub use directives::Directives;
pub use drift_mode::DriftMode;
pub use envelope::object_of;
pub use error::{ParseError, Warning};
pub use id::{IdParts, ObjectId, group_of};
pub use marks::{Marks, leaf_text, leaves, pointer_to};
pub use mentions::Mentions;
pub use normalize::normalize;
pub use object::{Object, Position};
pub use path::RelPath;
pub use removed::{minor_of, removed_api};
pub use secrets::{DECRYPTED, PATCHES_POINTER, Secrets, decrypted_in};
pub use size::Room;
pub use sops::{Encrypted, Keys};

pub const MAX_FILE_BYTES: usize = 64 << 20;
const MAX_OBJECTS: usize = 20_000;
const MAX_DEPTH: usize = 100;
/// Bounds what a file's aliases expand to, and what the anchors of one document hold.
const MAX_ALIAS_BYTES: usize = 16 << 20;
const MAX_WARNINGS: usize = 100;

/// What a file declares.
#[derive(Debug, Clone, Default)]
pub struct Parsed {
    pub objects: Vec<Object>,
    pub warnings: Vec<Warning>,
}

/// Reads a whole file, with `vars` filled in and Lists flattened.
pub fn parse(bytes: &[u8], vars: &BTreeMap<String, String>) -> Result<Parsed, ParseError> {
    let text = decode::strictly(bytes, vars)?;
    let mut parsed = Parsed::default();
    read(&text, &mut |document| envelope::unpack(document, &mut parsed))
        .map_err(|error| error.explained_by(&text))?;
    parsed.warnings.sort_by_key(|warning| warning.position.map(|at| (at.line, at.column)));
    Ok(parsed)
}

/// Reads documents of any shape, such as chart values. Empty ones are left out.
pub fn documents(text: &str) -> Result<Vec<Value>, ParseError> {
    Room::default().documents(text)
}

type Sink<'a> = dyn FnMut(Document) -> Result<(), ParseError> + 'a;

fn read(text: &str, sink: &mut Sink) -> Result<(), ParseError> {
    read_into(&mut Builder::default(), text, sink)
}

fn read_into(builder: &mut Builder, text: &str, sink: &mut Sink) -> Result<(), ParseError> {
    let (values, rest) = json::leading_values(text)?;
    let pieces = split::pieces(rest)?;
    for value in values {
        json::read(value, builder, sink)?;
    }
    pieces.into_iter().try_for_each(|piece| yaml::read(piece, builder, sink))
}
