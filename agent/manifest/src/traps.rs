//! Spellings that are valid, but rarely mean what their author thinks.

use super::scalar::Scalar;
use super::{Position, Warning};

pub const CHANGED_KEY: &str =
    "this key is read as a boolean or a number, which changes its spelling; quote it";
pub const UNKNOWN_TAG: &str = "text that starts with ! is a tag, and is dropped; quote the value to keep it";

/// A warning that may depend on the kind, which can come later in the document.
pub struct Doubt {
    pub warning: Warning,
    /// The kinds that it holds for. Empty means all.
    pub kinds: &'static [&'static str],
}

impl Doubt {
    pub fn new(at: Position, message: impl Into<String>) -> Self {
        Self { warning: Warning::at(at, message), kinds: &[] }
    }
}

pub fn overridden(first: Position, second: Position, by_merge: bool) -> Doubt {
    let line = first.line;
    match by_merge {
        true => {
            Doubt::new(second, format!("this << overrides the key on line {line}; move it above that key"))
        }
        false => {
            Doubt::new(second, format!("duplicate key, which overrides the one on line {line}; remove one"))
        }
    }
}

/// Judges a boolean or a number at `path`. `bare` is its YAML spelling.
pub fn judge(path: &[&str], scalar: &Scalar, bare: Option<&str>, at: Position) -> Option<Doubt> {
    let path = path.strip_prefix(&["items", "-"]).unwrap_or(path);
    let is_mode = path.last().is_some_and(|key| key.ends_with("mode") || key.ends_with("Mode"));
    let surprise = bare.and_then(|text| surprise(scalar, text, is_mode));
    let read_as = if matches!(scalar, Scalar::Bool(_)) { "a boolean" } else { "a number" };
    match (kinds_that_want_text(path), surprise) {
        (Some(kinds @ []), _) | (Some(kinds), None) => {
            let message = format!("this value is read as {read_as}, but the field takes a string; quote it");
            Some(Doubt { warning: Warning::at(at, message), kinds })
        }
        (_, surprise) => surprise.map(|message| Doubt::new(at, message)),
    }
}

fn surprise(scalar: &Scalar, text: &str, is_mode: bool) -> Option<&'static str> {
    let digits = text.trim_start_matches(['+', '-']).as_bytes();
    match scalar {
        Scalar::Bool(value) if !text.eq_ignore_ascii_case(&value.to_string()) => {
            Some("this word is read as a boolean; quote it if it is text, else write true or false")
        }
        Scalar::Int(_) if matches!(digits, [b'0', b'0'..=b'9', ..]) && !is_mode => {
            Some("a leading zero makes this an octal number; quote it if it is text, else drop the zero")
        }
        Scalar::Float(value) if value.to_string() != text => Some(
            "this is read as a number, which loses its spelling, as 1.10 becomes 1.1; quote it if it is text",
        ),
        _ => None,
    }
}

/// The kinds in which `path` must hold a string: all of them if the list is empty.
fn kinds_that_want_text(path: &[&str]) -> Option<&'static [&'static str]> {
    match path {
        ["spec", "versions", "-", "schema", ..] | ["spec", "values" | "set", ..] => None,
        [.., "metadata", "labels" | "annotations", _]
        | [.., "matchLabels" | "nodeSelector", _]
        | [.., "matchExpressions", "-", "values", "-"]
        | [.., "env" | "tolerations", "-", "name" | "value"]
        | [.., "containers" | "initContainers", "-", "name" | "image"]
        | [.., "containers" | "initContainers", "-", "args" | "command", "-"]
        | [.., "exec", "command", "-"] => Some(&[]),
        ["data" | "stringData" | "binaryData", _] => Some(&["ConfigMap", "Secret"]),
        ["spec", "selector", _] => Some(&["Service", "ReplicationController"]),
        ["spec", "version" | "chart" | "targetNamespace" | "timeout"] => Some(&["HelmChart"]),
        ["parameters", _] => Some(&["StorageClass"]),
        _ => None,
    }
}
