//! From bytes to text: the encodings.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::{MAX_FILE_BYTES, ParseError, Position};

/// The text of a file, whatever is wrong with it.
pub fn leniently(bytes: &[u8]) -> Cow<'_, str> {
    let (text, ..) = UTF_8.decode(bytes);
    // Without its NULs, the ASCII in UTF-16 or UTF-32 that lacks a BOM can still be searched.
    if text.contains('\0') { text.replace('\0', "").into() } else { text }
}

pub(super) fn strictly(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ParseError::too_large());
    }
    let (encoding, bom) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let body = bytes.get(bom..).unwrap_or_default();
    let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(body) else {
        let (lossy, _) = encoding.decode_without_bom_handling(body);
        let valid = lossy.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let message = format!("the text is not valid {}; save the file as UTF-8", encoding.name());
        return Err(ParseError::at(Position::START.after(valid), message));
    };
    if text.chars().take(2).any(|character| character == '\0') {
        let message = "the file starts with NUL bytes, as do UTF-32, UTF-16 without a byte order mark, and a \
                       write cut short by a crash; save it as UTF-8";
        return Err(ParseError::at(Position::START, message));
    }
    Ok(text)
}
