//! Finds the objects in a document: flattens Lists, checks identities and drops what a server fills in.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::builder::Document;
use super::digest::Digest;
use super::limits::{MAX_OBJECTS, MAX_WARNINGS};
use super::{Directives, Object, ParseError, Position, Warning, directives, size};

const SERVER_FIELDS: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Labels and annotations that an export carries, but that others keep up to date.
const MARKS: [&str; 5] = [
    "deployment.kubernetes.io/revision",
    "kubectl.kubernetes.io/last-applied-configuration",
    "manifestd.io/addon",
    "manifestd.io/borrowed",
    "manifestd.io/checksum",
];

/// The top level of a document, with the values left as text.
struct Envelope<'a> {
    fields: BTreeMap<String, &'a RawValue>,
    at: Position,
}

pub(super) fn unpack(document: Document, parsed: &mut Parsed) -> Result<(), ParseError> {
    let first = parsed.objects.len();
    Envelope::open(&document.json, document.position)?.flatten(&document.items, parsed)?;
    let objects = parsed.objects.get(first..).unwrap_or_default();
    for doubt in document.doubts {
        let place = doubt.warning.position.map(|at| (at.line, at.column));
        let count = objects.partition_point(|o| Some((o.position.line, o.position.column)) <= place);
        let kind = objects.get(count.saturating_sub(1)).map_or("", |object| &object.kind);
        if doubt.kinds.is_empty() || doubt.kinds.contains(&kind) {
            parsed.warnings.push(doubt.warning);
        }
    }
    parsed.warnings.truncate(MAX_WARNINGS);
    Ok(())
}

pub(super) fn parse_json<'a, T: Deserialize<'a>>(json: &'a str, at: Position) -> Result<T, ParseError> {
    serde_json::from_str(json).map_err(|_| ParseError::too_deep(at))
}

/// Checks and cleans one object, as [`parse`](super::parse) does.
pub fn object_of(value: &Value) -> Result<Object, ParseError> {
    Envelope::open(&value.to_string(), Position::START)?.into_object(&mut Vec::new())
}

impl<'a> Envelope<'a> {
    fn open(json: &'a str, at: Position) -> Result<Self, ParseError> {
        let why = match json.bytes().next() {
            Some(b'{') => return Ok(Self { fields: parse_json(json, at)?, at }),
            Some(b'[') => {
                "this is a list, not an object; separate objects with ---, or put them in a kind: List"
            }
            _ => "this is a lone value, not an object with apiVersion, kind and metadata; remove it",
        };
        Err(ParseError::at(at, why))
    }

    fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError::at(self.at, message)
    }

    fn text(&self, field: &str) -> Option<String> {
        let text: String = serde_json::from_str(self.fields.get(field)?.get()).ok()?;
        (!text.is_empty()).then_some(text)
    }

    fn flatten(self, positions: &[Position], parsed: &mut Parsed) -> Result<(), ParseError> {
        let Some(items) = self.fields.get("items") else {
            if parsed.objects.len() >= MAX_OBJECTS {
                return Err(ParseError::too_many_objects(self.at));
            }
            let mut object = self.into_object(&mut parsed.warnings)?;
            parsed.objects.last().inspect(|last| object.share_with(last));
            parsed.objects.push(object);
            return Ok(());
        };
        let kind = self.text("kind").ok_or_else(|| self.missing("kind"))?;
        let Some(item_kind) = kind.strip_suffix("List") else {
            return Err(
                self.error("a top-level items makes this a list, but its kind is not one; use kind: List")
            );
        };
        let items: Option<Vec<&RawValue>> = serde_json::from_str(items.get())
            .map_err(|_| self.error("items is not a list; start each object with a dash"))?;
        let item_kind = to_raw_value(item_kind).map_err(|_| self.missing("kind"))?;
        for (index, item) in items.unwrap_or_default().into_iter().enumerate() {
            let mut item = Envelope::open(item.get(), positions.get(index).copied().unwrap_or(self.at))?;
            // The API server leaves these out of the items of a typed list.
            if item.text("kind").is_none() && item.text("apiVersion").is_none() {
                item.fields.insert("kind".into(), &item_kind);
                item.fields
                    .extend(self.fields.get("apiVersion").map(|version| ("apiVersion".into(), *version)));
            }
            item.flatten(&[], parsed)?;
        }
        Ok(())
    }

    fn into_object(self, warnings: &mut Vec<Warning>) -> Result<Object, ParseError> {
        size::check_object(self.fields.values().map(|raw| raw.get()), self.at)?;
        let kind = self.text("kind").ok_or_else(|| self.missing("kind"))?;
        let api_version = self.text("apiVersion").ok_or_else(|| self.missing("apiVersion"))?;
        if !is_word(&kind) {
            return Err(self.error("kind is not a valid name; write it like ConfigMap"));
        }
        if !api_version.splitn(2, '/').all(is_word) {
            return Err(self.error("apiVersion is not valid; write it like v1 or apps/v1"));
        }
        let mut metadata: Value =
            parse_json(self.fields.get("metadata").map_or("null", |raw| raw.get()), self.at)?;
        let name = self.segment(&metadata, "name")?.ok_or_else(|| self.nameless(&kind, &metadata))?;
        let namespace = self.segment(&metadata, "namespace")?;
        if let Some(metadata) = metadata.as_object_mut() {
            clean(metadata);
        }
        let directives = Directives::read(&metadata).map_err(|why| self.error(why))?;
        warnings.extend(directives::misplaced(&metadata).map(|message| Warning::at(self.at, message)));

        let unwritable = |_| ParseError::at(self.at, "the object cannot be written as JSON");
        let metadata = to_raw_value(&metadata).map_err(unwritable)?;
        let mut fields = self.fields;
        fields.remove("status");
        fields.insert("metadata".into(), &metadata);
        let json = serde_json::to_string(&fields).map_err(unwritable)?;
        Ok(Object {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace,
            name,
            position: self.at,
            directives: directives.into(),
            digest: Digest::of(&json),
            json: json.into(),
            secrets: None,
        })
    }

    /// A field of the metadata that becomes part of an API path.
    fn segment(&self, metadata: &Value, field: &str) -> Result<Option<Arc<str>>, ParseError> {
        let is_unsafe = |character: char| character.is_control() || "/%?#\\".contains(character);
        let why = match &metadata[field] {
            Value::Null => return Ok(None),
            Value::String(text) if text.is_empty() => return Ok(None),
            Value::String(text) if text.contains("%{") => {
                "has a %{NAME}% that nothing fills; set it in a Variables document, or pass --var NAME=value"
            }
            Value::String(text) if text == "." || text == ".." || text.contains(is_unsafe) => {
                "cannot be . or .., or hold / % ? # \\ or a control character; rename it"
            }
            Value::String(text) => return Ok(Some(text.as_str().into())),
            _ => "is not a string; quote it",
        };
        Err(self.error(format!("metadata.{field} {why}")))
    }

    fn missing(&self, field: &str) -> ParseError {
        let has = |field| self.fields.contains_key(field);
        self.error(if has(field) {
            format!("{field} is empty or not a string; fill it in")
        } else if has("name") && has("version") && !has("metadata") {
            "this is a chart's Chart.yaml, not an object; package the chart and declare it in a HelmChart".into()
        } else if !has("apiVersion") && !has("kind") && !has("metadata") {
            "the document has no apiVersion, kind or metadata; if it holds a chart's values, move it out of the \
             directory or into a HelmChart's valuesContent"
                .into()
        } else {
            format!("{field} is missing; add it, and check its spelling and indentation")
        })
    }

    fn nameless(&self, kind: &str, metadata: &Value) -> ParseError {
        self.error(match kind {
            "List" => "the List has no items; add them, or write items: []",
            "Kustomization" => {
                "this is input for kustomize; name the file kustomization.yaml, and its folder is built"
            }
            _ if metadata.get("generateName").is_some() => {
                "metadata.generateName would make a new object at every apply; set metadata.name"
            }
            _ => "metadata.name is missing; add it, and check its spelling and indentation",
        })
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
}

fn clean(metadata: &mut Map<String, Value>) {
    metadata.retain(|field, value| {
        let Some(marks) = value.as_object_mut().filter(|_| field == "labels" || field == "annotations")
        else {
            return !SERVER_FIELDS.contains(&field.as_str());
        };
        let was_empty = marks.is_empty();
        marks.retain(|key, _| !MARKS.contains(&key.as_str()));
        was_empty || !marks.is_empty()
    });
}

/// What a file declares.
#[derive(Debug, Clone, Default)]
pub struct Parsed {
    pub objects: Vec<Object>,
    pub warnings: Vec<Warning>,
}
