//! Fills variables into the text of a file, and keeps account of which.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::scan::{Token, leading_name, tokens};
use super::value::{Values, VariableValue};
use crate::parsing::parse_text;
use crate::room::Room;
use crate::{MAX_FILE_BYTES, Object, ParseError, Parsed, Secrets, decode, leaf_text, leaves};

/// The chart controller reads this one, in a chart's URL.
const STATIC_HOST_NAME: &str = "KUBERNETES_API";
const STATIC_HOST: &str = "https://%{KUBERNETES_API}%/";

/// A short file can name a long value many times.
pub const MOST_ADDED_BYTES: usize = 8 << 20;
const MOST_NAMES: usize = 10_000;
/// A longer value is not read as YAML to find its spellings.
const LONGEST_SPELLED: usize = 64 << 10;

/// The variables that a file names.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Usage {
    pub filled: Values,
    /// These have no value, and stay as they are written.
    pub unfilled: BTreeSet<String>,
    /// Those of `unfilled` that seem to stand outside a comment, and to need a value.
    pub unfilled_outside_comments: BTreeSet<String>,
    /// Each `NAME` of a `%%{NAME}%`.
    escaped: BTreeSet<String>,
    /// Of all the values that were filled in.
    pub added_bytes: usize,
}

/// Serves one file, or one build.
pub struct Filler<'a> {
    values: &'a Values,
    pub usage: Usage,
    /// The most bytes that the values may add.
    room: usize,
}

impl<'a> Filler<'a> {
    pub fn new(values: &'a Values) -> Self {
        Self::within(MOST_ADDED_BYTES, values)
    }

    /// For a site that has less `room` left than one file may take.
    pub fn within(room: usize, values: &'a Values) -> Self {
        Self { values, usage: Usage::default(), room }
    }

    /// Whether it has failed for want of room.
    pub fn is_out_of_room(&self) -> bool {
        self.usage.added_bytes > self.room
    }

    /// Reads a whole file that is not encrypted.
    pub fn parse(&mut self, bytes: &[u8]) -> Result<Parsed, ParseError> {
        self.parse_on(1, bytes)
    }

    /// The same, on up to so many threads.
    pub fn parse_on(&mut self, threads: usize, bytes: &[u8]) -> Result<Parsed, ParseError> {
        let mut parsed = parse_text(&self.fill(&decode::strictly(bytes)?)?, threads)?;
        self.usage.conceal_in(&mut parsed.objects);
        Ok(parsed)
    }

    /// The text of a file, whatever is wrong with it.
    pub fn text<'b>(&mut self, bytes: &'b [u8]) -> Cow<'b, str> {
        let text = decode::leniently(bytes);
        match self.fill(&text) {
            Ok(Cow::Owned(filled)) => filled.into(),
            Ok(Cow::Borrowed(_)) | Err(_) => text,
        }
    }

    /// A value is never searched for further variables.
    pub(crate) fn fill<'t>(&mut self, text: &'t str) -> Result<Cow<'t, str>, ParseError> {
        self.fill_spelled(text, |value| value.into())
    }

    /// For JSON, where every variable stands within a string.
    pub(crate) fn fill_json<'t>(&mut self, json: &'t str) -> Result<Cow<'t, str>, ParseError> {
        self.fill_spelled(json, |value| {
            let quoted = serde_json::Value::from(value).to_string();
            quoted[1..quoted.len() - 1].to_owned().into()
        })
    }

    fn fill_spelled<'t>(
        &mut self,
        text: &'t str,
        spell: fn(&str) -> Cow<'_, str>,
    ) -> Result<Cow<'t, str>, ParseError> {
        if !text.contains("%{") {
            return Ok(text.into());
        }
        let (values, usage) = (self.values, &mut self.usage);
        let mut length = text.len();
        for token in tokens(text) {
            let Token::Variable(name) = token else { continue };
            let added = values.get(name).map_or(0, |value| value.text.len());
            length = length.saturating_add(added);
            usage.added_bytes = usage.added_bytes.saturating_add(added);
        }
        if usage.added_bytes > self.room {
            return Err(past_limit(&format!("add more than the limit of {} MiB", MOST_ADDED_BYTES >> 20)));
        }
        let mut filled = String::with_capacity(length);
        let mut is_in_comment = false;
        let mut follows_escape = false;
        for token in tokens(text) {
            match token {
                Token::Text(part) => {
                    if follows_escape {
                        usage.escaped.extend(leading_name(part).map(String::from));
                    }
                    let line = part.rsplit_once('\n').map_or(part, |(_, last)| last);
                    let starts_line = filled.is_empty() || line.len() < part.len();
                    is_in_comment = (is_in_comment && !starts_line)
                        || (starts_line && line.starts_with('#'))
                        || line.contains(" #");
                    filled.push_str(part);
                }
                Token::Escape => filled.push_str("%{"),
                Token::Variable(name) => match values.get(name) {
                    Some(value) => {
                        usage.filled.entry(name.into()).or_insert_with(|| value.clone());
                        filled.push_str(&spell(&value.text));
                    }
                    None => {
                        usage.unfilled.insert(name.into());
                        let is_static_host = name == STATIC_HOST_NAME && filled.ends_with("https://");
                        if !is_in_comment && !is_static_host {
                            usage.unfilled_outside_comments.insert(name.into());
                        }
                        filled.extend(["%{", name, "}%"]);
                    }
                },
            }
            follows_escape = token == Token::Escape;
            if usage.filled.len() + usage.unfilled.len() + usage.escaped.len() > MOST_NAMES {
                return Err(past_limit(&format!("have more than the limit of {MOST_NAMES} names")));
            }
            if filled.len() > MAX_FILE_BYTES {
                return Err(ParseError::too_large());
            }
        }
        Ok(if filled == text { text.into() } else { filled.into() })
    }
}

impl Usage {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.filled.keys().chain(&self.unfilled)
    }

    /// Whether `values` would fill the file in the same way.
    pub fn holds_for(&self, values: &Values) -> bool {
        self.names().all(|name| self.filled.get(name) == values.get(name))
    }

    pub fn has_secrets(&self) -> bool {
        self.filled.values().any(VariableValue::is_secret)
    }

    /// The variables without a value that are left in `object`. Comments are gone by then.
    pub fn left_in<'o>(&self, object: &'o Object) -> Vec<&'o str> {
        if self.unfilled.is_empty() {
            return Vec::new();
        }
        let json = &*object.json;
        let left = json.match_indices("%{").filter_map(|(start, _)| {
            let name = leading_name(&json[start + 2..])?;
            let names =
                if self.escaped.contains(name) { &self.unfilled_outside_comments } else { &self.unfilled };
            let around = json.get(start.saturating_sub("https://".len())..).unwrap_or_default();
            (names.contains(name) && !around.starts_with(STATIC_HOST)).then_some(name)
        });
        left.collect()
    }

    /// The secret values, each in all the ways that YAML may read it.
    pub fn secrets(&self) -> Option<Secrets> {
        let secrets =
            self.filled.values().filter_map(|value| Secrets::new(value.salt?, spellings(&value.text)));
        secrets.reduce(|all, next| all.joined(&next))
    }

    /// Tells each object which of its fields a secret value went into.
    pub fn conceal_in(&self, objects: &mut [Object]) {
        if let Some(secrets) = self.secrets() {
            objects.iter_mut().for_each(|object| object.conceal_where_found(&secrets, 1));
        }
    }
}

fn past_limit(what: &str) -> ParseError {
    ParseError { position: None, message: format!("its variables {what}; use fewer, or split it") }
}

fn spellings(value: &str) -> BTreeSet<String> {
    let mut all: BTreeSet<_> = value.lines().take(MOST_NAMES).map(|line| line.trim().to_owned()).collect();
    all.insert(value.into());
    let is_short = value.len() <= LONGEST_SPELLED;
    for written in
        [value.into(), format!("\"{value}\""), format!("'{value}'")].into_iter().filter(|_| is_short)
    {
        for document in Room::default().documents(&written).unwrap_or_default() {
            all.extend(leaves(&document).into_iter().map(|(_, leaf)| leaf_text(leaf)));
        }
    }
    all.remove("");
    all
}
