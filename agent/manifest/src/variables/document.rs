//! The `Variables` document. It is read before anything is filled in, so it needs no variable itself.

use serde_json::Value;

use crate::builder::{Builder, Document};
use crate::fill::{VariableValue, is_name, with_stand_ins, without_stand_ins};
use crate::secrets::Salt;
use crate::size;
use crate::text::brief;
use crate::{
    Encrypted, Keys, Mentions, Object, ParseError, Position, decode, envelope, leaf_text, patch, reader,
};

pub const KIND: &str = "Variables";
const API_VERSION: &str = "manifestd.io/v1";
const MOST_IN_A_FILE: usize = 10_000;
/// What fills an encrypted variable when there is no key.
const STAND_IN: &str = "encrypted";

/// One entry of a document's `data`.
#[derive(Debug, Clone, PartialEq)]
pub struct Declaration {
    pub name: String,
    pub value: VariableValue,
    /// Of the document.
    pub position: Position,
}

pub fn is_document(object: &Object) -> bool {
    &*object.kind == KIND && &*object.api_version == API_VERSION
}

/// Whether a text with these words, which cannot be read, looks as if it had such a document.
pub fn seems_declared_in(words: &Mentions) -> bool {
    words.has(KIND) && words.has(patch::GROUP)
}

/// What the file declares. Without `keys`, an encrypted value is a stand-in.
pub fn declared_in(bytes: &[u8], keys: Option<&Keys>) -> Result<Vec<Declaration>, ParseError> {
    let mut all = Vec::new();
    if let Some(file) = Encrypted::find(bytes)? {
        let (documents, salt) = file.documents(keys)?;
        for mut document in documents {
            document.json = with_stand_ins(&document.json);
            let revealed = std::mem::take(&mut document.revealed.values);
            document.revealed.values = revealed.iter().map(|value| with_stand_ins(value)).collect();
            read(&document, salt, &mut all)?;
        }
        return Ok(all);
    }
    let text = decode::strictly(bytes)?;
    if text.contains(KIND) && text.contains(patch::GROUP) {
        let mut builder = Builder::default();
        builder.keeps_spelling = true;
        reader::read_into(&mut builder, &with_stand_ins(&text), &mut |it| {
            read(&it, Salt::default(), &mut all)
        })
        .map_err(|error| error.explained_by(&text))?;
    }
    Ok(all)
}

fn read(document: &Document, salt: Salt, all: &mut Vec<Declaration>) -> Result<(), ParseError> {
    if !document.json.contains(&format!("\"kind\":\"{KIND}")) {
        return Ok(());
    }
    let position = document.position;
    size::check_object([&*document.json].into_iter(), position)?;
    let root: Value = envelope::parse_json(&document.json, position)?;
    let objects = root["items"].as_array().map_or(std::slice::from_ref(&root), Vec::as_slice);
    for object in objects.iter().filter(|it| it["kind"] == KIND && it["apiVersion"] == API_VERSION) {
        let name = brief(&without_stand_ins(object["metadata"]["name"].as_str().unwrap_or_default()), 100);
        let refuse = |why: String| ParseError::at(position, format!("{KIND} {name}: {why}"));
        for (name, text) in entries(object).map_err(refuse)? {
            let is_secret = document.revealed.values.contains(&text);
            let text = if is_secret && text == Encrypted::STAND_IN { STAND_IN.into() } else { text };
            let value = VariableValue { text: without_stand_ins(&text), salt: is_secret.then_some(salt) };
            all.push(Declaration { name, value, position });
        }
        if all.len() > MOST_IN_A_FILE {
            return Err(refuse(format!(
                "the file has more than the limit of {MOST_IN_A_FILE} variables; split it"
            )));
        }
    }
    Ok(())
}

fn entries(document: &Value) -> Result<Vec<(String, String)>, String> {
    let mut fields = document.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(field) = fields.find(|it| !["apiVersion", "kind", "metadata", "data"].contains(&it.as_str()))
    {
        return Err(format!("it has no field {}; put each variable under data", brief(field, 100)));
    }
    let data = match &document["data"] {
        Value::Null => return Ok(Vec::new()),
        Value::Object(data) => data,
        _ => return Err("data is not a mapping; write it as NAME: value lines".into()),
    };
    let entry = |(name, value): (&String, &Value)| {
        let why = match value {
            _ if !is_name(name) => "is not a valid name; use letters, digits, _, - and .",
            Value::Null => "has no value; write \"\" for an empty one",
            Value::Array(_) | Value::Object(_) => "is not text; quote it",
            _ => return Ok((name.clone(), leaf_text(value))),
        };
        Err(format!("data.{} {why}", brief(&without_stand_ins(name), 100)))
    };
    data.iter().map(entry).collect()
}
