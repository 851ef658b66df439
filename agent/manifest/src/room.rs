//! Bounds the memory of documents that are held together.

use serde_json::Value;

use super::builder::Builder;
use super::reader::read_into;
use super::size::weight;
use super::{MAX_FILE_BYTES, ParseError, envelope};

const ROOM: usize = 128 << 20;

/// The memory for documents that are held together, such as all that a chart renders.
#[derive(Default)]
pub struct Room {
    taken: usize,
}

impl Room {
    pub const MEBIBYTES: usize = ROOM >> 20;

    /// Reads documents of any shape. Empty ones are left out.
    pub fn documents(&mut self, text: &str) -> Result<Vec<Value>, ParseError> {
        self.read(Builder::default(), text)
    }

    /// Like `documents`, but `yes` and `0123` stay text. For a format whose fields have types of their own.
    pub fn documents_as_spelled(&mut self, text: &str) -> Result<Vec<Value>, ParseError> {
        let mut builder = Builder::default();
        builder.keeps_spelling = true;
        self.read(builder, text)
    }

    fn read(&mut self, mut builder: Builder, text: &str) -> Result<Vec<Value>, ParseError> {
        if text.len() > MAX_FILE_BYTES {
            return Err(ParseError::too_large());
        }
        let mut values = Vec::new();
        self.taken += text.len();
        read_into(&mut builder, text, &mut |document| {
            self.count(&document.json);
            if self.is_exceeded() {
                let limit = Self::MEBIBYTES;
                let why = format!("the values would pass the limit of {limit} MiB in memory; use fewer");
                return Err(ParseError::at(document.position, why));
            }
            values.push(envelope::parse_json(&document.json, document.position)?);
            Ok(())
        })?;
        Ok(values)
    }

    /// Accounts for one more parsed copy of `json`.
    pub fn count(&mut self, json: &str) {
        self.taken += weight(json);
    }

    pub fn is_exceeded(&self) -> bool {
        self.taken > ROOM
    }
}
