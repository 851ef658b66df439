//! Reads the objects that a chart has rendered: their fields, their names, and the data of Secrets. Pure.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::helm::release::Body;
use crate::helm::render::rewrite;
use crate::manifest::{leaf_text, pointer_to};

/// With the hooks.
pub fn objects_of(body: &Body) -> Vec<Value> {
    let mut objects = rewrite::objects(&body.manifest());
    objects.extend(body.hooks().iter().flat_map(|hook| rewrite::objects(&hook.manifest)));
    objects
}

/// The place of a whole object. That of a field adds its keys, and no positions in lists, which can shift.
pub fn root_of(object: &Value) -> String {
    object["kind"].as_str().unwrap_or_default().into()
}

/// Calls `visit` with the place of each map, list and leaf.
pub fn walk<'a>(value: &'a Value, place: &str, visit: &mut impl FnMut(&str, &'a Value)) {
    visit(place, value);
    match value {
        Value::Object(map) => map.iter().for_each(|(key, inner)| walk(inner, &pointer_to(place, key), visit)),
        Value::Array(items) => items.iter().for_each(|inner| walk(inner, place, visit)),
        _ => {}
    }
}

/// The place and the text of each string and number in `objects`.
pub fn fields(objects: &[Value]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for object in objects {
        walk(object, &root_of(object), &mut |place, value| {
            if value.is_string() || value.is_number() {
                found.push((place.to_owned(), leaf_text(value)));
            }
        });
    }
    found
}

/// Whether `place` is that of an object's own kind, version, name or namespace.
pub fn identifies(place: &str) -> bool {
    matches!(place.split_once('/'), Some((_, "apiVersion" | "kind" | "metadata/name" | "metadata/namespace")))
}

/// Whether the field at `place` names an object, a part of one such as a container, or an image.
pub fn is_name(place: &str, text: &str) -> bool {
    let key = place.rsplit('/').next().unwrap_or_default();
    let is_plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-:".contains(c));
    is_image(place)
        || (is_plain && (matches!(key, "name" | "namespace") || key.ends_with("Name")) && !is_data(place))
}

pub fn is_image(place: &str) -> bool {
    place.ends_with("/image") && !is_data(place)
}

/// There, the keys are the user's and mean nothing.
fn is_data(place: &str) -> bool {
    matches!(place.split('/').nth(1), Some("data" | "stringData" | "binaryData"))
}

pub fn is_secret_data(place: &str) -> bool {
    place.starts_with("Secret/") && is_data(place)
}

/// The key and the decoded text of each entry in the Secrets among `objects`.
pub fn secret_data(objects: &[Value]) -> HashSet<(String, String)> {
    let mut found = HashSet::new();
    for secret in objects.iter().filter(|object| object["kind"] == "Secret") {
        for (key, value) in secret["stringData"].as_object().into_iter().flatten() {
            found.insert((key.clone(), leaf_text(value)));
        }
        for (key, value) in secret["data"].as_object().into_iter().flatten() {
            let text = leaf_text(value);
            let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            found.insert((key.clone(), decoded.map_or(text, |bytes| String::from_utf8_lossy(&bytes).into())));
        }
    }
    found
}

/// What is known not to depend on any secret, since a probe has rendered it.
#[derive(Default)]
pub struct Public {
    places: HashSet<String>,
    /// Each line of each leaf, with its place.
    lines: HashSet<(String, String)>,
}

impl Public {
    pub fn add(&mut self, probed: &[Value]) {
        for object in probed {
            walk(object, &root_of(object), &mut |place, value| {
                self.places.insert(place.into());
                if !value.is_object() && !value.is_array() {
                    let text = leaf_text(value);
                    self.lines.extend(text.split('\n').map(|line| (place.to_owned(), line.to_owned())));
                }
            });
        }
    }

    pub fn has_place(&self, place: &str) -> bool {
        self.places.contains(place)
    }

    pub fn has_line(&self, place: &str, line: &str) -> bool {
        self.lines.contains(&(place.to_owned(), line.to_owned()))
    }

    pub fn has(&self, place: &str, text: &str) -> bool {
        text.split('\n').all(|line| self.has_line(place, line))
    }

    /// The maps in which these have a key that `other` lacks.
    pub fn maps_beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = String> {
        self.places.difference(&other.places).filter_map(|place| Some(place.rsplit_once('/')?.0.to_owned()))
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|(_, line)| line.as_str())
    }
}
