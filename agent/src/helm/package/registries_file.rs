//! The format of k3s's `registries.yaml`. Pure.
//!
//! k3s reads it as YAML 1.1 into fields of fixed types. So `<<` merges, `yes` is true where a switch is expected, and
//! a password such as `0123` or `no` is the text that was typed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::manifest::Room;
use crate::text::brief;

#[derive(Default)]
pub struct RegistriesFile {
    pub mirrors: BTreeMap<String, Mirror>,
    pub configs: BTreeMap<String, Config>,
}

pub struct Mirror {
    pub endpoints: Vec<String>,
    /// Each pattern with its replacement, in the order of the file.
    pub rewrites: Vec<(String, String)>,
}

/// What is not set is empty. Credentials, so no `Debug`.
pub struct Config {
    pub username: String,
    pub password: String,
    pub auth: String,
    pub identity_token: String,
    pub ca_file: PathBuf,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub insecure_skip_verify: bool,
}

impl RegistriesFile {
    /// An error quotes no value, as that may be a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        let documents = Room::default().documents_as_spelled(text).map_err(|error| error.to_string())?;
        let root = Field { value: documents.first().unwrap_or(&Value::Null), keys: Vec::new(), text };
        let mut file = Self::default();
        for (host, mirror) in root.get("mirrors")?.entries()? {
            file.mirrors.insert(host.into(), Mirror::read(&mirror)?);
        }
        for (host, config) in root.get("configs")?.entries()? {
            file.configs.insert(host.into(), Config::read(&config)?);
        }
        Ok(file)
    }
}

impl Mirror {
    fn read(mirror: &Field<'_>) -> Result<Self, String> {
        let mut rewrites = mirror.get("rewrite")?.entries()?;
        rewrites.sort_by_cached_key(|(_, replacement)| replacement.offset().unwrap_or(usize::MAX));
        let rewrites =
            rewrites.into_iter().map(|(pattern, replacement)| Ok((pattern.into(), replacement.text()?)));
        Ok(Self {
            endpoints: mirror.get("endpoint")?.texts()?,
            rewrites: rewrites.collect::<Result<_, String>>()?,
        })
    }
}

impl Config {
    fn read(config: &Field<'_>) -> Result<Self, String> {
        let (auth, tls) = (config.get("auth")?, config.get("tls")?);
        Ok(Self {
            username: auth.get("username")?.text()?,
            password: auth.get("password")?.text()?,
            auth: auth.get("auth")?.text()?,
            identity_token: auth.get("identity_token")?.text()?,
            ca_file: tls.get("ca_file")?.text()?.into(),
            cert_file: tls.get("cert_file")?.text()?.into(),
            key_file: tls.get("key_file")?.text()?.into(),
            insecure_skip_verify: tls.get("insecure_skip_verify")?.switch()?,
        })
    }
}

/// A value with the keys that lead to it. One that is missing or null reads as empty.
struct Field<'a> {
    value: &'a Value,
    keys: Vec<&'a str>,
    /// The whole file.
    text: &'a str,
}

impl<'a> Field<'a> {
    fn below(&self, key: &'a str) -> Self {
        Self { value: &self.value[key], keys: [&self.keys[..], &[key]].concat(), text: self.text }
    }

    fn get(&self, key: &'a str) -> Result<Self, String> {
        match self.value {
            Value::Null | Value::Object(_) => Ok(self.below(key)),
            _ => Err(self.must_be("a mapping")),
        }
    }

    fn entries(&self) -> Result<Vec<(&'a str, Self)>, String> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(map) => Ok(map.keys().map(|key| (key.as_str(), self.below(key))).collect()),
            _ => Err(self.must_be("a mapping")),
        }
    }

    fn text(&self) -> Result<String, String> {
        match self.value {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(text.clone()),
            Value::Bool(_) | Value::Number(_) => Ok(self.value.to_string()),
            Value::Array(_) | Value::Object(_) => Err(self.must_be("text")),
        }
    }

    fn texts(&self) -> Result<Vec<String>, String> {
        let text = |value| Field { value, keys: self.keys.clone(), text: self.text }.text();
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => items.iter().filter(|item| !item.is_null()).map(text).collect(),
            _ => Err(self.must_be("a list")),
        }
    }

    fn switch(&self) -> Result<bool, String> {
        match &*self.text()?.to_lowercase() {
            "true" | "yes" | "y" | "on" => Ok(true),
            "false" | "no" | "n" | "off" | "" => Ok(false),
            _ => Err(self.must_be("true or false")),
        }
    }

    /// Where its key stands in the file, found by looking for each of its keys in turn. One that came by an alias
    /// is looked for from the start.
    fn offset(&self) -> Option<usize> {
        let find = |key: &str, from: usize| {
            let spellings = [key.to_owned(), key.replace('\\', "\\\\")];
            let places = spellings.iter().filter_map(|key| {
                let mut starts = self.text[from..].match_indices(key.as_str()).map(|(start, _)| from + start);
                starts.find(|&start| {
                    let before = self.text[..start].chars().next_back().unwrap_or('\n');
                    let after = self.text[start + key.len()..].trim_start_matches(['"', '\'', ' ']);
                    (before.is_whitespace() || "\"'{,".contains(before)) && after.starts_with(':')
                })
            });
            places.min()
        };
        self.keys.iter().try_fold(0, |from, key| find(key, from).or_else(|| find(key, 0)))
    }

    fn must_be(&self, shape: &str) -> String {
        let line =
            self.offset().map(|offset| format!(" at line {}", self.text[..offset].matches('\n').count() + 1));
        let name = if self.keys.is_empty() { "the file".into() } else { brief(&self.keys.join("."), 300) };
        format!("{name}{} must be {shape}, as in k3s's registries.yaml; correct it", line.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_read_as_yaml_1_1_into_typed_fields() {
        let text = r#"
shared: &shared
  auth: {username: no, password: 0123e4}
  tls: {insecure_skip_verify: yes}
configs:
  a.test: {<<: *shared}
  b.test:
    <<: *shared
    tls: {insecure_skip_verify: Off}
mirrors:
  a.test: &mirror
    endpoint: [m.test]
    rewrite: {"^z/(\\w+)": first, "^a/": second}
  b.test: {<<: [*mirror]}
"#;
        let file = RegistriesFile::parse(text).unwrap();
        for (host, is_insecure) in [("a.test", true), ("b.test", false)] {
            let (config, mirror) = (&file.configs[host], &file.mirrors[host]);
            assert_eq!((&*config.username, &*config.password), ("no", "0123e4"));
            assert_eq!(config.insecure_skip_verify, is_insecure);
            assert_eq!(mirror.endpoints, ["m.test"]);
            assert_eq!(Vec::from_iter(mirror.rewrites.iter().map(|(_, to)| to)), ["first", "second"]);
        }
    }

    #[test]
    fn an_error_gives_the_place_and_no_value() {
        for text in ["", "# none\n", "mirrors:\nconfigs:\n", "mirrors:\n  a.test:\n", r#"{"mirrors": {}}"#] {
            assert!(RegistriesFile::parse(text).is_ok(), "{text}");
        }
        for (text, expected) in [
            ("configs:\n  r.test:\n    auth: hunter2\n", "configs.r.test.auth at line 3 must be a mapping"),
            ("mirrors:\n  r.test:\n\n    endpoint: hunter2\n", "endpoint at line 4 must be a list"),
            (
                "configs:\n  r.test:\n    tls: {insecure_skip_verify: hunter2}\n",
                "line 3 must be true or false",
            ),
            ("configs:\n  r.test:\n    auth: {password: [hunter2]}\n", "password at line 3 must be text"),
            ("configs:\n  r.test: {auth: \"hunter2\n", "line"),
        ] {
            let error = RegistriesFile::parse(text).err().unwrap();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
