//! Gives the values that a chart draws at random, such as passwords, what they were in an earlier attempt. Pure.
//!
//! A value is generated if two renders of the same inputs differ in it.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::cluster::fields;
use crate::helm::render::rewrite::{objects, rewrite};
use crate::manifest::group_of;

/// Two random texts can begin or end alike by chance, but hardly for this long.
const SHORTEST_FRAME: usize = 4;

/// The strings of some objects, by the identity of the object and the path within it. Secret data is decoded.
type Texts = HashMap<String, Vec<u8>>;

/// Holds secrets, so no `Debug`.
pub struct Generated {
    /// Of the release.
    namespace: String,
    /// A render of the present inputs.
    sample: Texts,
    earlier: Texts,
}

/// Where a string stands.
struct Field<'a> {
    key: &'a str,
    is_secret_data: bool,
    is_metadata: bool,
}

impl Generated {
    /// `None` if `sample` has all its values from `earlier` already.
    pub fn new(namespace: &str, sample: &str, earlier: Vec<Value>) -> Option<Self> {
        let (sample, earlier) = (texts_of(objects(sample), namespace), texts_of(earlier, namespace));
        let differs = sample.iter().any(|(key, text)| earlier.get(key).is_some_and(|old| old != text));
        differs.then(|| Self { namespace: namespace.into(), sample, earlier })
    }

    /// `manifest` is another render of the inputs of the sample.
    pub fn restore(&self, manifest: &str) -> String {
        let (restored, swaps) = self.plan(manifest);
        let edit = |object: &mut Value| {
            visit(object, &self.namespace, &mut |field, text| {
                if self.sample.get(field.key).is_some_and(|sampled| sampled == text) {
                    return None;
                }
                let text = restored.get(field.key).map_or(text, Vec::as_slice);
                Some(swap(text, &swaps))
            })
        };
        rewrite(manifest, edit).0
    }

    /// The earlier text of each generated field. Also each new and earlier text of a Secret, for the places that
    /// quote it and have no earlier text of their own.
    fn plan(&self, manifest: &str) -> (Texts, Vec<(String, String)>) {
        let (mut restored, mut swaps) = (Texts::new(), Vec::new());
        let (mut certificates, mut has_all_certificates) = (Texts::new(), true);
        for mut object in objects(manifest) {
            visit(&mut object, &self.namespace, &mut |field, text| {
                // A checksum in an annotation has to follow the inputs.
                let sampled = self.sample.get(field.key).filter(|it| *it != text && !field.is_metadata)?;
                match self.earlier.get(field.key) {
                    None if is_pem(text) => has_all_certificates = false,
                    None => {}
                    Some(old) if is_pem(text) => drop(certificates.insert(field.key.into(), old.clone())),
                    Some(old) => {
                        let kept = earlier_text(text, sampled, old);
                        if field.is_secret_data && text.len() >= SHORTEST_FRAME {
                            swaps.extend(swaps_for(text, &kept));
                        }
                        restored.insert(field.key.into(), kept);
                    }
                }
                None
            });
        }
        // Keys and certificates only work with those that they were made with.
        if has_all_certificates {
            restored.extend(certificates);
        }
        (restored, swaps)
    }

    /// Whether `restore` would change `hook`, which has to be from another render than the sample.
    pub fn would_restore(&self, hook: &str) -> bool {
        objects(&self.restore(hook)) != objects(hook)
    }
}

fn is_pem(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    // The second is the first in base64.
    text.contains("-----BEGIN ") || text.starts_with("LS0tLS1CRUdJTi")
}

/// `new` with its generated lines as `old` has them. The lines that the inputs decide stay, as those may have been edited.
fn earlier_text(new: &[u8], sampled: &[u8], old: &[u8]) -> Vec<u8> {
    let [Ok(new), Ok(sampled), Ok(old_text)] = [new, sampled, old].map(str::from_utf8) else {
        return old.into();
    };
    let [new, sampled, mut old_lines] = [new, sampled, old_text].map(|it| it.split('\n').collect::<Vec<_>>());
    if new.len() != sampled.len() {
        return old.into();
    }
    let fixed: Vec<_> = new.iter().zip(&sampled).filter(|(a, b)| a == b).map(|(line, _)| *line).collect();
    old_lines.retain(|line| !fixed.contains(line));
    let mut lines = Vec::new();
    for (line, other) in new.iter().zip(&sampled) {
        let (head, tail) = frame(line, other);
        let place = old_lines.iter().position(|old| old.starts_with(head) && old.ends_with(tail));
        lines.push(match place {
            Some(place) if line != other => old_lines.remove(place),
            _ => line,
        });
    }
    lines.join("\n").into()
}

/// The whole words that stand before and after the generated part of a line, such as `password: `.
fn frame<'a>(line: &'a str, other: &str) -> (&'a str, &'a str) {
    let same = |(a, b): &(char, char)| a == b;
    let length = |(c, _): (char, char)| c.len_utf8();
    let head: usize = line.chars().zip(other.chars()).take_while(same).map(length).sum();
    let tail: usize = line.chars().rev().zip(other.chars().rev()).take_while(same).map(length).sum();
    let head = line[..head].trim_end_matches(char::is_alphanumeric);
    let tail = line[line.len() - tail..].trim_start_matches(char::is_alphanumeric);
    let if_long = |part: &'a str| if part.len() < SHORTEST_FRAME { "" } else { part };
    (if_long(head), if_long(tail))
}

/// As it is, and in base64.
fn swaps_for(new: &[u8], old: &[u8]) -> Vec<(String, String)> {
    let mut swaps = vec![(BASE64_STANDARD.encode(new), BASE64_STANDARD.encode(old))];
    if let [Ok(new), Ok(old)] = [new, old].map(str::from_utf8) {
        swaps.push((new.into(), old.into()));
    }
    swaps
}

fn swap(text: &[u8], swaps: &[(String, String)]) -> Vec<u8> {
    let Ok(text) = str::from_utf8(text) else { return text.into() };
    swaps.iter().fold(text.to_owned(), |text, (new, old)| text.replace(new, old)).into()
}

/// Of two objects with one identity, the later counts.
fn texts_of(objects: Vec<Value>, namespace: &str) -> Texts {
    let mut texts = Texts::new();
    for mut object in objects {
        visit(&mut object, namespace, &mut |field, text| {
            texts.insert(field.key.into(), text.into());
            None
        });
    }
    texts
}

/// Returns the text to put in a field's place, if any.
type Visitor<'a> = dyn FnMut(&Field, &[u8]) -> Option<Vec<u8>> + 'a;

/// Passes each string of `object` to `visitor`. Says whether that changed any.
fn visit(object: &mut Value, namespace: &str, visitor: &mut Visitor) -> bool {
    let group = group_of(object["apiVersion"].as_str().unwrap_or_default());
    let own = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
    let id = format!("{group}/{}/{}/{}", object["kind"], own.unwrap_or(namespace), fields::name(object));
    let is_secret = group.is_empty() && object["kind"] == "Secret";
    let mut is_changed = false;
    for (name, value) in object.as_object_mut().into_iter().flatten() {
        let is_secret_data = is_secret && (name == "data" || name == "stringData");
        let key = format!("{id}/{}", if is_secret_data { "data" } else { name });
        let field = Field { key: &key, is_secret_data, is_metadata: name == "metadata" };
        is_changed |= visit_value(value, &field, is_secret && name == "data", visitor);
    }
    is_changed
}

fn visit_value(value: &mut Value, field: &Field, is_base64: bool, visitor: &mut Visitor) -> bool {
    let mut below = |step: &str, value: &mut Value| {
        let is_metadata = field.is_metadata || step == "metadata";
        visit_value(
            value,
            &Field { key: &format!("{}/{step}", field.key), is_metadata, ..*field },
            is_base64,
            visitor,
        )
    };
    let mut is_changed = false;
    match value {
        Value::Object(map) => {
            for (name, value) in map {
                is_changed |= below(name, value);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let step = item["name"].as_str().map_or_else(|| index.to_string(), String::from);
                is_changed |= below(&step, item);
            }
        }
        Value::String(text) => {
            let decoded =
                if is_base64 { BASE64_STANDARD.decode(&*text).ok() } else { Some(text.clone().into()) };
            let Some(decoded) = decoded else { return false };
            if let Some(new) = visitor(field, &decoded).filter(|new| *new != decoded) {
                *text = if is_base64 {
                    BASE64_STANDARD.encode(new)
                } else {
                    String::from_utf8_lossy(&new).into()
                };
                is_changed = true;
            }
        }
        _ => {}
    }
    is_changed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::render::rewrite::{append, document_of};

    fn manifest(objects: &[Value]) -> String {
        let mut manifest = String::new();
        objects.iter().for_each(|object| append(&mut manifest, &document_of(object)));
        manifest
    }

    fn named(kind: &str, field: &str, content: Value) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "db"}, field: content})
    }

    /// What the third render becomes, after a second one as the sample.
    fn restored(earlier: Vec<Value>, render: impl Fn(&str) -> Vec<Value>) -> Vec<Value> {
        let generated = Generated::new("ns", &manifest(&render("Second22")), earlier).unwrap();
        objects(&generated.restore(&manifest(&render("Third333"))))
    }

    #[test]
    fn generated_text_is_restored_and_edited_inputs_are_not() {
        let render = |password: &str, host: &str| {
            let secret = json!({
                "password": BASE64_STANDARD.encode(password),
                "host": BASE64_STANDARD.encode(host),
                "url": BASE64_STANDARD.encode(format!("db://me:{password}@{host}/db")),
                "binary": BASE64_STANDARD.encode([b"\xff", password.as_bytes()].concat()),
            });
            let config = format!(
                "host: {host}\nsalt: {}\npepper: {}\n",
                password.to_lowercase(),
                password.to_uppercase()
            );
            let env =
                json!({"env": [{"name": host, "value": "1"}, {"name": "KEY", "value": &password[1..]}]});
            vec![
                named("Secret", "data", secret),
                named("ConfigMap", "data", json!({"a": config})),
                named("Pod", "spec", env),
            ]
        };
        assert_eq!(
            restored(render("First111", "old"), |it| render(it, "edited")),
            render("First111", "edited")
        );
    }

    #[test]
    fn what_quotes_a_secret_follows_it() {
        let live = named("Secret", "data", json!({"password": BASE64_STANDARD.encode("First111")}));
        let render = |password: &str| {
            let args = json!({"args": [format!("--password={password}"), BASE64_STANDARD.encode(password)]});
            vec![named("Secret", "stringData", json!({"password": password})), named("Pod", "spec", args)]
        };
        assert_eq!(restored(vec![live], render), render("First111"));
    }

    #[test]
    fn certificates_are_restored_all_or_none() {
        let render = |serial: &str| {
            let pem = format!("-----BEGIN CERTIFICATE-----\n{serial}\n");
            let bundle = json!({"caBundle": BASE64_STANDARD.encode(&pem)});
            vec![named("Secret", "stringData", json!({"tls.crt": pem})), named("Webhook", "client", bundle)]
        };
        assert_eq!(restored(render("First111"), render), render("First111"));
        assert_eq!(restored(render("First111")[..1].into(), render), render("Third333"));
    }

    #[test]
    fn a_chart_that_looks_its_password_up_needs_no_second_render() {
        let secret = vec![named("Secret", "stringData", json!({"password": "First111"}))];
        assert!(Generated::new("ns", &manifest(&secret), secret).is_none());
    }
}
