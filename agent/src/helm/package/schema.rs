//! Finds out whether a values schema refers to a file or URL. It builds no tree.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// The dialects that Helm's validator holds itself. It would fetch any other.
const DIALECTS: [&str; 6] = [
    "schema",
    "draft-04/schema",
    "draft-06/schema",
    "draft-07/schema",
    "draft/2019-09/schema",
    "draft/2020-12/schema",
];

/// Also true of a schema that cannot be read.
pub(super) fn refers_outside(schema: &[u8]) -> bool {
    let mut json =
        serde_json::Deserializer::from_slice(schema.strip_prefix(b"\xef\xbb\xbf").unwrap_or(schema));
    Under("").deserialize(&mut json).unwrap_or(true) || json.end().is_err()
}

fn is_dialect(url: &str) -> bool {
    let path = url.trim_end_matches('#').split_once("://json-schema.org/");
    path.is_some_and(|(scheme, path)| matches!(scheme, "http" | "https") && DIALECTS.contains(&path))
}

/// Judges the value under this key.
struct Under<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for Under<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<bool, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Under<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_str<E>(self, text: &str) -> Result<bool, E> {
        Ok(match self.0 {
            "$ref" | "$dynamicRef" | "$recursiveRef" => !text.starts_with('#'),
            "$schema" => !is_dialect(text),
            // Helm 3's older validator loads `#/...` from wherever the schema says that it is.
            "$id" | "id" => text.to_lowercase().starts_with("file:"),
            _ => false,
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        let mut found = false;
        while let Some(outside) = items.next_element_seed(Under(""))? {
            found |= outside;
        }
        Ok(found)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<bool, A::Error> {
        let mut found = false;
        while let Some(key) = fields.next_key::<String>()? {
            found |= fields.next_value_seed(Under(&key))?;
        }
        Ok(found)
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E>(self, _: bool) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_i64<E>(self, _: i64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_u64<E>(self, _: u64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_f64<E>(self, _: f64) -> Result<bool, E> {
        Ok(false)
    }
}
