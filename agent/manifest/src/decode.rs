//! From bytes to text: the encodings.

use std::borrow::Cow;

use super::{MAX_FILE_BYTES, ParseError, Position};

/// A text, with U+FFFD for what is not valid.
struct Decoded<'a> {
    text: Cow<'a, str>,
    encoding: &'static str,
    is_valid: bool,
}

/// UTF-8, unless a byte order mark says UTF-16.
fn decode(bytes: &[u8]) -> Decoded<'_> {
    match bytes {
        [0xff, 0xfe, body @ ..] => from_utf16(body, u16::from_le_bytes, "UTF-16LE"),
        [0xfe, 0xff, body @ ..] => from_utf16(body, u16::from_be_bytes, "UTF-16BE"),
        [0xef, 0xbb, 0xbf, body @ ..] | body => match std::str::from_utf8(body) {
            Ok(text) => Decoded { text: text.into(), encoding: "UTF-8", is_valid: true },
            Err(_) => Decoded { text: String::from_utf8_lossy(body), encoding: "UTF-8", is_valid: false },
        },
    }
}

fn from_utf16(body: &[u8], unit: fn([u8; 2]) -> u16, encoding: &'static str) -> Decoded<'static> {
    let (pairs, odd_byte) = body.as_chunks();
    let characters = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok);
    let characters = characters.chain(odd_byte.iter().map(|_| None));
    let is_valid = characters.clone().all(|it| it.is_some());
    let text = characters.map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
    Decoded { text, encoding, is_valid }
}

/// `None` unless all of it is valid.
pub fn valid_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let Decoded { text, is_valid, .. } = decode(bytes);
    is_valid.then_some(text)
}

/// The text of a file, whatever is wrong with it.
pub fn leniently(bytes: &[u8]) -> Cow<'_, str> {
    let text = decode(bytes).text;
    // Without its NULs, the ASCII in UTF-16 or UTF-32 that lacks a BOM can still be searched.
    if text.contains('\0') { text.replace('\0', "").into() } else { text }
}

pub(super) fn strictly(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ParseError::too_large());
    }
    let Decoded { text, encoding, is_valid } = decode(bytes);
    if !is_valid {
        let valid = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let message = format!("the text is not valid {encoding}; save the file as UTF-8");
        return Err(ParseError::at(Position::START.after(valid), message));
    }
    if text.chars().take(2).any(|character| character == '\0') {
        let message = "the file starts with NUL bytes, as do UTF-32, UTF-16 without a byte order mark, and a \
                       write cut short by a crash; save it as UTF-8";
        return Err(ParseError::at(Position::START, message));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_is_read_or_refused_where_it_goes_wrong() {
        let smile = "a\u{1f600}";
        for (bytes, lenient, refusal) in [
            (&b"\xef\xbb\xbfa\xf0\x9f\x98\x80"[..], smile, None),
            (b"\xff\xfea\0\x3d\xd8\0\xde", smile, None),
            (b"\xfe\xff\0a\xd8\x3d\xde\0", smile, None),
            (b"a\xffb", "a\u{fffd}b", Some("column 2: the text is not valid UTF-8")),
            (b"\xff\xfea\0\x3d\xd8b\0", "a\u{fffd}b", Some("column 2: the text is not valid UTF-16LE")),
            (b"\xfe\xff\0a\0", "a\u{fffd}", Some("column 2: the text is not valid UTF-16BE")),
        ] {
            assert_eq!(leniently(bytes), lenient);
            match refusal {
                None => assert_eq!(strictly(bytes).unwrap(), lenient),
                Some(words) => assert!(strictly(bytes).unwrap_err().to_string().contains(words), "{bytes:?}"),
            }
        }
    }
}
