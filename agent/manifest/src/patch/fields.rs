//! Reads the mappings of a Patch strictly. No message quotes a value: it may be a secret.

use serde_json::{Map, Value};

use crate::text::brief;

/// Why a document is no valid Patch.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    /// The key at fault, by which its line can be found.
    pub key: Option<String>,
    pub message: String,
}

impl Invalid {
    pub fn new(message: impl Into<String>) -> Self {
        Self { key: None, message: message.into() }
    }

    pub fn at(key: &str, message: impl Into<String>) -> Self {
        Self { key: Some(key.into()), message: message.into() }
    }
}

pub struct Fields<'a> {
    place: &'a str,
    map: &'a Map<String, Value>,
}

impl<'a> Fields<'a> {
    pub fn of(place: &'a str, value: &'a Value, known: &[&str]) -> Result<Self, Invalid> {
        let list = known.join(", ");
        let map = value
            .as_object()
            .ok_or_else(|| Invalid::new(format!("{place} is not a mapping; its fields are {list}")))?;
        let Some(key) = map.keys().find(|key| !known.contains(&key.as_str())) else {
            return Ok(Self { place, map });
        };
        let shown = brief(key, 60);
        let way_out = match known.iter().map(|known| (strsim::osa_distance(known, &shown), known)).min() {
            Some((..=2, nearest)) => format!("did you mean {nearest}?"),
            _ => format!("its fields are {list}"),
        };
        Err(Invalid::at(key, format!("{place} has the unknown field {shown:?}; {way_out}")))
    }

    /// A key without a value counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.map.get(key).filter(|value| !value.is_null())
    }

    pub fn required(&self, key: &str) -> Result<&'a Value, Invalid> {
        self.get(key).ok_or_else(|| self.missing(key))
    }

    pub fn text(&self, key: &str) -> Result<Option<&'a str>, Invalid> {
        self.typed(key, Value::as_str, "a string; quote it")
    }

    pub fn required_text(&self, key: &str) -> Result<&'a str, Invalid> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn flag(&self, key: &str) -> Result<bool, Invalid> {
        Ok(self.typed(key, Value::as_bool, "true or false; write it without quotes")?.unwrap_or(false))
    }

    pub fn list(&self, key: &str) -> Result<&'a [Value], Invalid> {
        let list = self.typed(key, Value::as_array, "a list; start each entry with a dash")?;
        Ok(list.map_or(&[], Vec::as_slice))
    }

    pub fn mapping(&self, key: &str) -> Result<Option<&'a Map<String, Value>>, Invalid> {
        self.typed(key, Value::as_object, "a mapping; write it as key: value lines")
    }

    pub fn wrong(&self, key: &str, why: &str) -> Invalid {
        Invalid::at(key, format!("{}.{key} {why}", self.place))
    }

    fn missing(&self, key: &str) -> Invalid {
        Invalid::new(format!("{} lacks {key}; add it, and check its indentation", self.place))
    }

    fn typed<T>(
        &self,
        key: &str,
        read: impl Fn(&'a Value) -> Option<T>,
        wanted: &str,
    ) -> Result<Option<T>, Invalid> {
        let typed = |value| read(value).ok_or_else(|| self.wrong(key, &format!("is not {wanted}")));
        self.get(key).map(typed).transpose()
    }
}
