//! From bytes to text: encodings and `%{NAME}%` variables.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};

use super::{MAX_FILE_BYTES, ParseError, Position};

/// The text of a file with `vars` filled in, whatever is wrong with it.
pub fn text(bytes: &[u8], vars: &BTreeMap<String, String>) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    // Without its NULs, the ASCII in UTF-16 or UTF-32 that lacks a BOM can still be searched.
    let text = text.replace('\0', "");
    match fill(&text, vars) {
        Ok(Some(filled)) => filled,
        Ok(None) | Err(_) => text,
    }
}

pub(super) fn strictly<'a>(
    bytes: &'a [u8],
    vars: &BTreeMap<String, String>,
) -> Result<Cow<'a, str>, ParseError> {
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
    Ok(fill(&text, vars)?.map_or(text, Cow::Owned))
}

/// `None` when there is nothing to fill. A value is never searched for further variables.
pub(super) fn fill(text: &str, vars: &BTreeMap<String, String>) -> Result<Option<String>, ParseError> {
    if vars.is_empty() {
        return Ok(None);
    }
    let (mut filled, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices("%{") {
        let (Some(before), Some(after)) = (text.get(copied..start), text.get(start + 2..)) else { continue };
        let is_named = |name: &str| after.strip_prefix(name).is_some_and(|rest| rest.starts_with("}%"));
        let Some((name, value)) = vars.iter().find(|(name, _)| is_named(name)) else { continue };
        if filled.len() + value.len() + (text.len() - copied) > MAX_FILE_BYTES {
            return Err(ParseError::too_large());
        }
        filled.extend([before, value]);
        copied = start + name.len() + "%{}%".len();
    }
    Ok((copied > 0).then(|| filled + text.get(copied..).unwrap_or_default()))
}
