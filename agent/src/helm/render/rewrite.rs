//! Edits objects within a manifest that helm has rendered. Pure.

use serde_json::Value;

use crate::cluster::encode;
use crate::manifest::documents;

const SEPARATOR: &str = "---\n";
/// Begins the comment in which helm names a document's template.
pub const SOURCE: &str = "# Source: ";

/// The documents of a manifest, each with its last newline, which can be part of a value.
pub fn split(manifest: &str) -> impl Iterator<Item = &str> {
    let mut rest = manifest;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(SEPARATOR);
        let end = rest.find("\n---\n").map_or(rest.len(), |newline| newline + 1);
        let (document, after) = rest.split_at(end);
        rest = after;
        (!document.is_empty()).then_some(document)
    })
}

/// Adds a document to a manifest.
pub fn append(manifest: &mut String, document: &str) {
    manifest.push_str(SEPARATOR);
    manifest.push_str(document);
    if !document.ends_with('\n') {
        manifest.push('\n');
    }
}

/// The path of the template that a document is from.
pub fn source_of(document: &str) -> Option<&str> {
    document.lines().next()?.strip_prefix(SOURCE)
}

/// A document that every YAML library reads and writes back as the same value: one line of JSON for each field.
pub fn document_of(object: &Value) -> String {
    let json = |value: &Value| String::from_utf8_lossy(&encode(value)).into_owned();
    // With a comment in front, helm does not take the whole manifest for JSON.
    let mut text = String::from("# Rewritten by manifestd\n");
    let Some(fields) = object.as_object() else { return text + &json(object) + "\n" };
    let mut fields: Vec<_> = fields.iter().collect();
    // The last line has to be short. Helm cuts the newline off a hook, and then loses a line of 4096 bytes.
    fields.sort_by_key(|(key, _)| *key == "kind");
    for (key, value) in fields {
        text += &format!("{}: {}\n", json(&key.as_str().into()), json(value));
    }
    text
}

/// Passes each object to `edit`, which says whether it changed it. Every other document stays as it is.
/// Also returns those that could not be read.
pub fn rewrite(manifest: &str, mut edit: impl FnMut(&mut Value) -> bool) -> (String, Vec<&str>) {
    let (mut edited, mut unread) = (String::with_capacity(manifest.len()), Vec::new());
    for text in split(manifest) {
        let mut read = documents(text).inspect_err(|_| unread.push(text)).unwrap_or_default();
        if !edit_all(&mut read, &mut edit) {
            append(&mut edited, text);
            continue;
        }
        let heading = source_of(text).map(|path| format!("{SOURCE}{path}\n")).unwrap_or_default();
        for document in &read {
            append(&mut edited, &format!("{heading}{}", document_of(document)));
        }
    }
    (edited, unread)
}

/// The objects of a manifest, as far as it can be read.
pub fn objects(manifest: &str) -> Vec<Value> {
    let mut all = Vec::new();
    rewrite(manifest, |object| {
        all.push(object.take());
        false
    });
    all
}

fn edit_all(objects: &mut [Value], edit: &mut impl FnMut(&mut Value) -> bool) -> bool {
    let mut is_edited = false;
    for object in objects {
        let is_list = object["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        is_edited |= match object.get_mut("items") {
            Some(Value::Array(items)) if is_list => edit_all(items, edit),
            _ => edit(object),
        };
    }
    is_edited
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MANIFEST: &str = "---\n# Source: a\nkind: A\nk: |+\n  x\n\n---\n# Source: b\nkind: B\nk: |+\n  y\n";

    #[test]
    fn what_is_not_edited_stays_byte_for_byte() {
        assert_eq!(rewrite(MANIFEST, |_| false).0, MANIFEST);
    }

    #[test]
    fn an_edited_object_keeps_its_source_and_its_last_newlines() {
        let (edited, _) = rewrite(MANIFEST, |_| true);
        assert_eq!(objects(&edited), [json!({"kind": "A", "k": "x\n\n"}), json!({"kind": "B", "k": "y\n"})]);
        assert_eq!(split(&edited).map(source_of).collect::<Vec<_>>(), [Some("a"), Some("b")]);
    }

    #[test]
    fn a_document_ends_in_a_short_line() {
        let text = document_of(&json!({"kind": "A", "spec": "x".repeat(5000)}));
        assert_eq!(text.lines().last(), Some(r#""kind": "A""#));
    }
}
