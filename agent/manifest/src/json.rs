//! Streams of JSON objects. serde_json judges the syntax; the walk here adds the positions that it lacks.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::builder::{Builder, Shape, Sink};
use super::limits::MAX_OBJECTS;
use super::scalar::Scalar;
use super::split::Piece;
use super::{ParseError, Position};

/// The JSON values that `text` starts with, and the rest. As in kubectl, what fails as JSON may be YAML,
/// unless two values have already shown the file to be a JSON stream.
pub fn leading_values(text: &str) -> Result<(Vec<Piece<'_>>, Piece<'_>), ParseError> {
    let mut values = Vec::new();
    let mut rest = Piece { text, start: Position::START };
    if !text.trim_start().starts_with('{') {
        return Ok((values, rest));
    }
    loop {
        let mut stream = serde_json::Deserializer::from_str(rest.text).into_iter::<IgnoredAny>();
        let is_object = rest.text.trim_start().starts_with('{');
        match stream.next() {
            Some(Ok(_)) if is_object || values.len() > 1 => {}
            Some(Err(error)) if values.len() > 1 && !rest.text.trim_start().starts_with("---") => {
                return Err(syntax_error(&error, rest.start));
            }
            _ => return Ok((values, rest)),
        }
        let (value, after) = rest.text.split_at_checked(stream.byte_offset()).unwrap_or((rest.text, ""));
        values.push(Piece { text: value, start: rest.start });
        if values.len() > MAX_OBJECTS {
            return Err(ParseError::too_many_objects(rest.start));
        }
        rest = Piece { text: after, start: rest.start.after(value) };
    }
}

fn syntax_error(error: &serde_json::Error, start: Position) -> ParseError {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let position = match error.line() {
        0 | 1 => Position { line: start.line, column: start.column + error.column().saturating_sub(1) },
        line => Position { line: start.line + line - 1, column: error.column().max(1) },
    };
    ParseError::at(position, format!("invalid JSON: {cause}; correct the syntax"))
}

/// Reads one of the values that [`leading_values`] found.
pub fn read(value: Piece<'_>, builder: &mut Builder, sink: &mut Sink) -> Result<(), ParseError> {
    let (mut rest, mut at) = (value.text, value.start);
    while let Some(first) = rest.bytes().next() {
        let length = match first {
            b'{' | b'[' | b'}' | b']' => 1,
            b'"' => string_length(rest.as_bytes()),
            _ if is_filler(first) => rest.bytes().take_while(|&byte| is_filler(byte)).count(),
            _ => rest.bytes().take_while(|&byte| !is_filler(byte) && !b"]}".contains(&byte)).count(),
        };
        let (token, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
        match first {
            b'{' => builder.open(Shape::Mapping, at)?,
            b'[' => builder.open(Shape::Sequence, at)?,
            b'}' | b']' => _ = builder.close()?,
            _ if is_filler(first) => {}
            _ => builder.scalar(&scalar(token).map_err(|why| ParseError::at(at, why))?, None, at)?,
        }
        (rest, at) = (after, at.after(token));
    }
    builder.finish().map_or(Ok(()), sink)
}

fn is_filler(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b',' || byte == b':'
}

fn string_length(bytes: &[u8]) -> usize {
    let mut length = 1;
    while let Some(&byte) = bytes.get(length) {
        length += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    length
}

fn scalar(token: &str) -> Result<Scalar<'_>, &'static str> {
    Ok(match token.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')) {
        Some(inner) if !inner.contains('\\') => Scalar::Text(Cow::Borrowed(inner)),
        Some(_) => Scalar::Text(Cow::Owned(
            serde_json::from_str(token)
                .map_err(|_| "a \\u escape is half of a surrogate pair; complete it")?,
        )),
        None => match Scalar::plain(token) {
            Scalar::Text(_) => return Err("the number is out of range; quote it"),
            other => other,
        },
    })
}
