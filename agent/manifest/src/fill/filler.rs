//! Fills variables into the text of a file, and keeps account of which.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::scan::{Token, leading_name, tokens};
use super::value::{Values, VariableValue};
use crate::{MAX_FILE_BYTES, Object, ParseError, Parsed, Secrets, decode, leaf_text, leaves};

/// The chart controller reads this one, in a chart's URL.
const STATIC_HOST: &str = "https://%{KUBERNETES_API}%/";

/// The variables that a file names.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Usage {
    pub filled: Values,
    /// These have no value, and stay as they are written.
    pub unfilled: BTreeSet<String>,
    /// Those of `unfilled` that stand on a line that is no comment.
    pub unfilled_outside_comments: BTreeSet<String>,
    /// Each `NAME` of a `%%{NAME}%`.
    escaped: BTreeSet<String>,
}

/// Serves one file, or one build.
pub struct Filler<'a> {
    values: &'a Values,
    pub usage: Usage,
}

impl<'a> Filler<'a> {
    pub fn new(values: &'a Values) -> Self {
        Self { values, usage: Usage::default() }
    }

    /// Reads a whole file that is not encrypted.
    pub fn parse(&mut self, bytes: &[u8]) -> Result<Parsed, ParseError> {
        let mut parsed = crate::parse_text(&self.fill(&decode::strictly(bytes)?)?)?;
        self.usage.conceal_in(&mut parsed.objects);
        Ok(parsed)
    }

    /// The text of a file, whatever is wrong with it.
    pub fn text(&mut self, bytes: &[u8]) -> String {
        let text = decode::leniently(bytes);
        match self.fill(&text) {
            Ok(Cow::Owned(filled)) => filled,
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
        let mut filled = String::with_capacity(text.len());
        let mut is_in_comment = false;
        let mut follows_escape = false;
        for token in tokens(text) {
            match token {
                Token::Text(part) => {
                    if follows_escape {
                        usage.escaped.extend(leading_name(part).map(String::from));
                    }
                    let first_line = filled.is_empty().then_some(part);
                    if let Some(line) = part.rsplit_once('\n').map(|(_, last)| last).or(first_line) {
                        is_in_comment = line.trim_start().starts_with('#');
                    }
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
                        if !is_in_comment {
                            usage.unfilled_outside_comments.insert(name.into());
                        }
                        filled.extend(["%{", name, "}%"]);
                    }
                },
            }
            follows_escape = token == Token::Escape;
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
            let mut secrets = object.secrets.iter().flat_map(|it| it.values());
            // A password may look like a variable, and a message must not quote it.
            let is_secret = secrets.any(|secret| secret.contains(&json[start..start + name.len() + 4]));
            (names.contains(name) && !around.starts_with(STATIC_HOST) && !is_secret).then_some(name)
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

fn spellings(value: &str) -> BTreeSet<String> {
    let mut all: BTreeSet<_> = value.lines().map(|line| line.trim().to_owned()).collect();
    all.insert(value.into());
    for written in [value.into(), format!("\"{value}\""), format!("'{value}'")] {
        for document in crate::documents(&written).unwrap_or_default() {
            all.extend(leaves(&document).into_iter().map(|(_, leaf)| leaf_text(leaf)));
        }
    }
    all.remove("");
    all
}
