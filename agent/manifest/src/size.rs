//! Bounds what parsed documents take in memory, which can be a hundred times their text.

use serde_json::Value;

use super::{ParseError, Position};

/// As compact JSON. An API server takes 3 MiB, and what lies between is left for it to refuse.
pub(super) const MAX_OBJECT_BYTES: usize = 4 << 20;
pub(super) const MAX_OBJECT_WEIGHT: usize = 64 << 20;
/// The first node of a B-tree, that of a vector, and one key or value.
const MAPPING_WEIGHT: usize = 640;
const LIST_WEIGHT: usize = 128;
const ENTRY_WEIGHT: usize = 48;

/// About the bytes that `json` takes as a `Value`.
pub(super) fn weight(json: &str) -> usize {
    let (mut total, mut in_string, mut bytes) = (json.len(), false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            _ if in_string => {}
            b'{' => total += MAPPING_WEIGHT,
            b'[' => total += LIST_WEIGHT,
            b',' | b':' => total += ENTRY_WEIGHT,
            _ => {}
        }
    }
    total
}

/// Roughly, of a value that is in memory already.
pub(super) struct Measure {
    /// As JSON.
    pub bytes: usize,
    pub weight: usize,
    pub depth: usize,
}

pub(super) fn measure(value: &Value) -> Measure {
    let add = |outer: Measure, (key, inner): (usize, &Value)| {
        let inner = measure(inner);
        Measure {
            bytes: outer.bytes + key + inner.bytes,
            weight: outer.weight + ENTRY_WEIGHT + key + inner.weight,
            depth: outer.depth.max(inner.depth + 1),
        }
    };
    let empty = |weight| Measure { bytes: 2, weight, depth: 1 };
    match value {
        Value::Object(map) => {
            map.iter().map(|(key, it)| (key.len() + 4, it)).fold(empty(MAPPING_WEIGHT), add)
        }
        Value::Array(list) => list.iter().map(|inner| (1, inner)).fold(empty(LIST_WEIGHT), add),
        Value::String(text) => Measure { bytes: text.len() + 2, weight: text.len(), depth: 0 },
        _ => Measure { bytes: 4, weight: 0, depth: 0 },
    }
}

/// Goes before any part of an object becomes a `Value`.
pub(super) fn check_object<'a>(
    parts: impl Iterator<Item = &'a str> + Clone,
    at: Position,
) -> Result<(), ParseError> {
    let bytes: usize = parts.clone().map(str::len).sum();
    if bytes > MAX_OBJECT_BYTES {
        return Err(object_too_large(at));
    }
    // Most objects are too short to be heavy, whatever they hold.
    if bytes * (MAPPING_WEIGHT + 1) > MAX_OBJECT_WEIGHT
        && parts.map(weight).sum::<usize>() > MAX_OBJECT_WEIGHT
    {
        let limit = MAX_OBJECT_WEIGHT >> 20;
        return Err(ParseError::at(
            at,
            format!(
                "the object has so many values that it would pass the limit of {limit} MiB in memory; \
                 split it into smaller objects"
            ),
        ));
    }
    Ok(())
}

pub(super) fn object_too_large(at: Position) -> ParseError {
    let limit = MAX_OBJECT_BYTES >> 20;
    ParseError::at(
        at,
        format!("the object is larger than the limit of {limit} MiB; split it into smaller objects"),
    )
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::room::Room;
    use crate::{documents, parse};

    fn object(field: &str) -> String {
        format!(r#"{{"apiVersion":"v1","kind":"A","metadata":{{"name":"a"}},"x":{field}}}"#)
    }

    fn text(bytes: usize) -> String {
        format!("\"{}\"", "{".repeat(bytes))
    }

    fn maps(count: usize) -> String {
        format!("[{}0]", r#"{"a":0},"#.repeat(count))
    }

    fn refusal(file: &str) -> Option<String> {
        parse(file.as_bytes()).err().map(|error| error.to_string())
    }

    #[test]
    fn an_object_is_bounded_and_a_list_is_not() {
        let (fits, list) =
            (object(&text(3 << 20)), |items: &str| format!(r#"{{"items":[{items}],"kind":"List"}}"#));
        assert_eq!(refusal(&list(&format!("{fits},{fits}"))), None);
        assert_eq!(refusal(&format!("{fits}\n{fits}")), None);
        assert_eq!(refusal(&object(&maps(70_000))), None);

        let (long, half) = (object(&text(MAX_OBJECT_BYTES)), text(MAX_OBJECT_BYTES / 2));
        let aliased = object(&format!("[&a {half}, *a]"));
        for file in [&long, &list(&format!("{fits},{long}")), &aliased] {
            assert!(refusal(file).unwrap().contains("limit of 4 MiB"));
        }
        let in_metadata = format!(r#"{{"apiVersion":"v1","kind":"A","metadata":{}}}"#, maps(100_000));
        for file in [object(&maps(100_000)), in_metadata] {
            assert!(refusal(&file).unwrap().contains("limit of 64 MiB in memory"));
        }
    }

    #[test]
    fn documents_share_their_room() {
        let (mut room, document) = (Room::default(), object(&maps(100_000)));
        assert!(room.documents(&document).is_ok() && !room.is_exceeded());
        assert!(room.documents(&document).is_err() && room.is_exceeded());
        assert!(documents(&document.repeat(2)).unwrap_err().message.contains("limit of 128 MiB"));
    }
}
