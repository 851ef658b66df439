//! Feeds each document of a text to a builder, as JSON or as YAML.

use super::builder::{Builder, Sink};
use super::error::ParseError;
use super::{json, split, yaml};

pub(super) fn read(text: &str, sink: &mut Sink) -> Result<(), ParseError> {
    read_into(&mut Builder::default(), text, sink)
}

pub(super) fn read_into(builder: &mut Builder, text: &str, sink: &mut Sink) -> Result<(), ParseError> {
    let (values, rest) = json::leading_values(text)?;
    let pieces = split::pieces(rest)?;
    for value in values {
        json::read(value, builder, sink)?;
    }
    pieces.into_iter().try_for_each(|piece| yaml::read(piece, builder, sink))
}
