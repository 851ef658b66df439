//! Keeps secret values out of messages that others wrote: the API server's, the kubelet's and helm's.
//!
//! What a chart makes of its secret inputs is found by `chart/secrecy`, which fills a [`Redactor`] with it.

pub mod credentials;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use regex_lite::Regex;
use serde_json::Value;

use crate::manifest::{Object, leaf_text, leaves};

pub const MASK: &str = "[redacted]";
/// Masking shorter values would only garble messages.
pub const SHORTEST: usize = 4;
/// Messages also quote a value in part. A run this long that stands in a secret is masked.
const FRAGMENT: usize = 8;
/// A field this long is not in a message by chance, even without quotes.
const DISTINCT: usize = 16;

/// Where objects of one kind hold secrets, as JSON pointers.
#[derive(Default)]
pub struct SecretFields {
    /// All values below these are secret.
    pub values: &'static [&'static str],
    /// These can hold credentials.
    pub urls: &'static [&'static str],
}

impl SecretFields {
    pub fn of(kind: &str) -> Self {
        match kind {
            "Secret" => Self { values: &["/data", "/stringData"], urls: &[] },
            "HelmChart" | "HelmChartConfig" => Self {
                values: &[
                    "/spec/set",
                    "/spec/values",
                    "/spec/valuesContent",
                    "/spec/chartContent",
                    "/metadata/annotations/manifestd.io~1spec",
                ],
                urls: &["/spec/repo", "/spec/chart"],
            },
            _ => Self::default(),
        }
    }
}

/// Knows some secrets, and masks them wherever a text quotes them, in whole or in part.
#[derive(Default, Clone)]
pub struct Redactor {
    secrets: BTreeSet<String>,
    /// Masked only where a text quotes all of one, as their parts are ordinary words.
    fields: BTreeSet<String>,
    /// Of objects and images. A secret that is only a part of one does not make it unreadable.
    names: BTreeSet<String>,
    /// If set, a template's error may say anything about a secret. Only these words of it are shown.
    template_words: Option<HashSet<String>>,
}

impl Redactor {
    /// For errors about `object`.
    pub fn for_object(object: &Value) -> Self {
        let mut redactor = Self::default();
        redactor.add_object(object);
        redactor
    }

    /// Adds all that is secret in `object`.
    pub fn add_object(&mut self, object: &Value) {
        let SecretFields { values, urls } = SecretFields::of(object["kind"].as_str().unwrap_or_default());
        urls.iter().filter_map(|url| object.pointer(url)?.as_str()).for_each(|url| self.add_url(url));
        values.iter().filter_map(|field| object.pointer(field)).for_each(|value| self.add_values(value));
        self.add_credentials(object);
    }

    /// For errors about `object`, with whatever was decrypted for it.
    pub fn for_declared(object: &Object) -> Self {
        let value = object.value();
        let mut redactor = Self::for_object(&value);
        for (_, image) in leaves(&value).into_iter().filter(|(pointer, _)| pointer.ends_with("/image")) {
            // Not one that holds a credential, nor the data of a Secret.
            if let Some(image) = image.as_str().filter(|image| redactor.redact(image) == *image) {
                redactor.spare(image);
            }
        }
        object.secrets.iter().flat_map(|secrets| secrets.values()).for_each(|value| redactor.add(value));
        redactor.spare(&object.name);
        redactor.spare(object.namespace_or_default());
        redactor
    }

    /// Adds `secret` as it is, escaped, and in and out of base64.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if !is_worth_masking(secret) {
            return;
        }
        let decoded = STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        self.secrets.extend(decoded.filter(|text| text.len() >= SHORTEST));
        self.secrets.extend(spellings(secret));
        self.secrets.insert(STANDARD.encode(secret));
    }

    /// Adds the text of a field that is secret as a whole.
    pub fn add_field(&mut self, text: &str) {
        if is_worth_masking(text) {
            self.fields.extend(spellings(text));
        }
    }

    /// Adds every string and number below `value`. Keys are not secret.
    pub fn add_values(&mut self, value: &Value) {
        leaves(value).into_iter().for_each(|(_, leaf)| self.add(&leaf_text(leaf)));
    }

    /// Adds what the keys and URLs in `object` give away as credentials.
    pub fn add_credentials(&mut self, object: &Value) {
        let named = credentials::in_object(object);
        for (pointer, leaf) in leaves(object) {
            let Some(text) = leaf.as_str() else { continue };
            if named.cover(&pointer) {
                self.add(text);
            }
            credentials::in_text(text).into_iter().for_each(|part| self.add_field(&text[part]));
        }
    }

    /// Adds the login and the query of a chart's or a proxy's `url`. The user's name can be a token.
    pub fn add_url(&mut self, url: &str) {
        let Some((_, rest)) = url.split_once("://") else { return };
        if let Some((login, _)) = rest.split('/').next().and_then(|host| host.rsplit_once('@')) {
            login.split(':').for_each(|part| self.add(part));
        }
        if let Some((_, query)) = rest.split_once('?') {
            self.add(query);
        }
    }

    /// Keeps the name of an object or an image readable.
    pub fn spare(&mut self, name: &str) {
        if name.len() >= SHORTEST {
            self.names.insert(name.into());
        }
    }

    /// Masks what a template's error says, but for the words of `harmless`: its error with other secrets.
    pub fn distrust_templates(&mut self, harmless: &str) {
        self.template_words = Some(harmless.split_whitespace().map(String::from).collect());
    }

    pub fn redact(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        self.hide_secrets(text, &mut hidden);
        self.hide_fields(text, &mut hidden);
        self.show_names(text, &mut hidden);
        self.hide_template_error(text, &mut hidden);
        credentials::in_urls(text).into_iter().for_each(|password| hidden[password].fill(true));
        let mut out = String::with_capacity(text.len());
        let mut masking = false;
        for (start, c) in text.char_indices() {
            match (hidden[start], masking) {
                (false, _) => out.push(c),
                (true, false) => out.push_str(MASK),
                (true, true) => {}
            }
            masking = hidden[start];
        }
        out
    }

    fn hide_secrets(&self, text: &str, hidden: &mut [bool]) {
        if self.secrets.is_empty() {
            return;
        }
        let mut hide = |start: usize, length: usize| hidden[start..start + length].fill(true);
        let mut runs = HashMap::<&[u8], Vec<usize>>::new();
        for (start, run) in text.as_bytes().windows(FRAGMENT).enumerate() {
            runs.entry(run).or_default().push(start);
        }
        for secret in &self.secrets {
            if secret.len() < FRAGMENT {
                text.match_indices(secret.as_str()).for_each(|(start, _)| hide(start, secret.len()));
            }
            let quoted = secret.as_bytes().windows(FRAGMENT).filter_map(|run| runs.remove(run));
            quoted.flatten().for_each(|start| hide(start, FRAGMENT));
        }
    }

    fn hide_fields(&self, text: &str, hidden: &mut [bool]) {
        for field in &self.fields {
            for (start, _) in text.match_indices(field.as_str()) {
                let end = start + field.len();
                let (before, after) = (&text[..start], &text[end..]);
                let is_quoted =
                    before.ends_with(QUOTES) && after.trim_start_matches('\\').starts_with(QUOTES);
                // The server puts no quotes around a number.
                let is_value = before.ends_with("value: ") || before.ends_with("Value:");
                if is_quoted || is_value || field.len() >= DISTINCT {
                    hidden[start..end].fill(true);
                }
            }
        }
    }

    /// Not where the secret goes on beyond the name, which would show a part of it.
    fn show_names(&self, text: &str, hidden: &mut [bool]) {
        for name in &self.names {
            for (start, _) in text.match_indices(name.as_str()) {
                let end = start + name.len();
                let is_continued = hidden[..start].last() == Some(&true) || hidden.get(end) == Some(&true);
                if !is_continued {
                    hidden[start..end].fill(false);
                }
            }
        }
    }

    fn hide_template_error(&self, text: &str, hidden: &mut [bool]) {
        let Some((shown, mut start)) = self.template_words.as_ref().zip(template_error_start(text)) else {
            return;
        };
        // One mask stands for several words in a row, so that it does not count them.
        let mut masked_up_to = None;
        for piece in text[start..].split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            if shown.contains(word) {
                masked_up_to = None;
            } else if !word.is_empty() {
                hidden[masked_up_to.unwrap_or(start)..start + word.len()].fill(true);
                masked_up_to = Some(start + word.len());
            }
            start += piece.len();
        }
    }
}

pub const QUOTES: [char; 3] = ['"', '\'', '`'];

fn is_worth_masking(text: &str) -> bool {
    text.len() >= SHORTEST && !matches!(text, "true" | "false" | "null")
}

/// As it is, and as a message may escape it.
fn spellings(text: &str) -> [String; 3] {
    let json = Value::from(text).to_string();
    [text.into(), text.escape_default().to_string(), json[1..json.len() - 1].into()]
}

/// Where a template has its say in an error of helm's: after the file and the line.
pub fn template_error_start(message: &str) -> Option<usize> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"YAML parse error on \S+|templates/[^\s:]+(:\d+)+\)?:?").expect("a valid pattern")
    });
    PLACE.find(message).map(|place| place.end())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn masks_every_form_that_a_message_quotes() {
        let secret = json!({"kind": "Secret", "data": {"a": STANDARD.encode("hunter2-marker")},
            "stringData": {"pin": 90210, "text": "line one\npassword: correct-horse"}});
        let redactor = Redactor::for_object(&secret);
        for (message, masked) in [
            ("bad value \"hunter2-marker\"", "bad value \"[redacted]\""),
            ("bad value aHVudGVyMi1tYXJrZXI=", "bad value [redacted]"),
            (".stringData.pin: got {Value:90210}", ".stringData.pin: got {Value:[redacted]}"),
            ("near `correct-hor`", "near `[redacted]`"),
            ("nothing secret here", "nothing secret here"),
        ] {
            assert_eq!(redactor.redact(message), masked);
        }
    }

    #[test]
    fn masks_credentials_in_a_repo_url() {
        let chart = json!({"kind": "HelmChart", "spec": {"repo": "https://me:s3cr3t@charts.test/x"}});
        assert_eq!(Redactor::for_object(&chart).redact("me:s3cr3t@charts.test"), "me:[redacted]@charts.test");
    }

    #[test]
    fn a_name_is_shown_unless_a_secret_goes_on_beyond_it() {
        let mut redactor = Redactor::default();
        ["till", "grafana!x9"].iter().for_each(|secret| redactor.add(secret));
        ["till-web", "grafana"].iter().for_each(|name| redactor.spare(name));
        assert_eq!(redactor.redact("till-web has till"), "till-web has [redacted]");
        assert_eq!(redactor.redact("grafana has grafana!x9"), "grafana has [redacted]");
    }

    #[test]
    fn a_field_is_masked_only_where_it_is_quoted() {
        let mut redactor = Redactor::default();
        ["data", "70000"].iter().for_each(|field| redactor.add_field(field));
        assert_eq!(
            redactor.redact(r#"metadata: Invalid value: "data""#),
            r#"metadata: Invalid value: "[redacted]""#
        );
        assert_eq!(redactor.redact("Invalid value: 70000: too high"), "Invalid value: [redacted]: too high");
    }

    #[test]
    fn a_template_says_only_what_it_says_of_other_secrets_too() {
        let error = |text: &str| format!("execution error at (a/templates/b.yaml:1:3): {text}");
        let mut redactor = Redactor::default();
        assert_eq!(redactor.redact(&error("dTp4 is weak")), error("dTp4 is weak"));
        redactor.distrust_templates(&error("dTp5 is weak"));
        assert_eq!(redactor.redact(&error("dTp4 is weak")), error("[redacted] is weak"));
        redactor.distrust_templates("");
        assert_eq!(redactor.redact(&error("dTp4 is weak")), error("[redacted]"));
        let of_a_hook = "Hook pre-install a/templates/b.yaml failed: job b failed";
        assert_eq!(redactor.redact(of_a_hook), of_a_hook);
    }
}
