//! One good content of a file, before any patch.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::Reading;
use crate::digest::{Checksum, sha256};
use crate::manifest::{
    self, Directives, Encrypted, Mentions, Object, ParseError, Position, RelPath, Warning,
};
use crate::patch::{self, Invalid, Patch};
use crate::site::revisions::Part;
use crate::site::source::LayerId;
use crate::store::Packed;
use crate::text::printable;

/// The chart controller reads this one, in a chart's URL.
const STATIC_HOST: &str = "https://%{KUBERNETES_API}%/";

#[derive(Debug)]
pub struct Original {
    pub layer: LayerId,
    /// All documents but the patches.
    pub objects: Arc<[Object]>,
    /// Each with its document.
    pub patches: Vec<(Arc<Patch>, Object)>,
    pub warnings: Vec<Warning>,
    /// The one of `warnings` about a `%{NAME}%` that has no value.
    pub unfilled_variable: Option<Warning>,
    /// Of the bytes on disk.
    pub sha256: Checksum,
    /// The same as `sha256`, unless variables were filled in.
    pub checksum: String,
    /// The values of the variables that it names. `None` if it has no `%{` at all.
    pub(super) filled_from: Option<BTreeMap<String, String>>,
    pub is_encrypted: bool,
    /// It is encrypted, and was read without a key.
    pub is_outline: bool,
    pub(super) bytes: Packed,
}

impl Original {
    pub fn read(
        bytes: &[u8],
        path: &RelPath,
        layer: &LayerId,
        reading: &Reading,
    ) -> Result<Self, ParseError> {
        let ((manifest::Parsed { objects, mut warnings }, is_outline), vars) =
            (reading.parse(bytes)?, &reading.vars);
        let text = || manifest::text(bytes, vars);
        let mut unfilled_variable = None;
        if let Some((object, variable)) = objects.iter().find_map(|it| Some((it, unfilled(it)?))) {
            let position = locate(&text(), object, variable);
            let name = variable.trim_matches(['%', '{', '}']);
            let message = format!("nothing fills {variable}; pass --var {name}=value");
            if layer.is_vendors() {
                return Err(ParseError { position: Some(position), message });
            }
            unfilled_variable = Some(Warning::at(position, message));
            warnings.extend(unfilled_variable.clone());
        }
        let (documents, objects): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|it| it.group() == patch::GROUP);
        let idle = documents.iter().filter(|document| *document.directives != Directives::default());
        warnings.extend(idle.map(|document| {
            Warning::at(
                document.position,
                "annotations of a Patch have no effect; merge them into its target",
            )
        }));
        let patches =
            patches(documents, path).map_err(|(document, Invalid { key, message })| ParseError {
                position: Some(key.map_or(document.position, |key| locate(&text(), &document, &key))),
                message: format!("{} {}: {message}", document.kind, printable(&document.name)),
            })?;
        let on_disk = Checksum::of(bytes);
        let raw = manifest::text(bytes, &BTreeMap::new());
        let mut filled_from = None;
        let mut checksum = on_disk.hex();
        if raw.contains("%{") {
            let mut used = vars.clone();
            used.retain(|name, _| raw.contains(&format!("%{{{name}}}%")));
            filled_from = Some(used);
            let filled = text();
            if filled != raw {
                checksum = sha256(filled);
            }
        }
        Ok(Self {
            layer: layer.clone(),
            objects: objects.into(),
            patches,
            is_outline,
            warnings,
            unfilled_variable,
            checksum,
            filled_from,
            is_encrypted: Encrypted::seems(&raw),
            sha256: on_disk,
            bytes: Packed::of(bytes),
        })
    }

    /// Of its objects.
    pub(super) fn names(&self) -> Arc<Mentions> {
        let names: Vec<_> = self.objects.iter().map(|object| &*object.name).collect();
        Mentions::of(&names.join(" ")).into()
    }

    pub(super) fn is_encrypted(bytes: &[u8]) -> bool {
        Encrypted::seems(&manifest::text(bytes, &BTreeMap::new()))
    }

    /// Whether reading `part` would give the same again.
    pub(super) fn is_of(&self, part: &Part) -> bool {
        (self.sha256, &self.layer) == (part.content, &part.layer)
            && (part.vars.is_none() || part.vars == self.filled_from)
    }

    /// Whether a file has nothing but white space, in any encoding.
    pub fn is_blank(bytes: &[u8]) -> bool {
        let may_be =
            |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, 0 | 0xbb | 0xbf | 0xef | 0xfe | 0xff);
        bytes.iter().all(may_be) && manifest::text(bytes, &BTreeMap::new()).trim().is_empty()
    }
}

type Refusal = (Box<Object>, Invalid);

fn patches(documents: Vec<Object>, path: &RelPath) -> Result<Vec<(Arc<Patch>, Object)>, Refusal> {
    let mut names = HashSet::new();
    let limit = patch::MOST_IN_A_FILE;
    if let Some(surplus) = documents.get(limit) {
        let why = format!("the file holds more than the limit of {limit} patches; split it");
        return Err((surplus.clone().into(), Invalid::new(why)));
    }
    let read = |document: Object| match Patch::read(&document, path) {
        Ok(_) if !names.insert(document.name.clone()) => {
            Err((document.into(), Invalid::new("the file has another Patch of this name; rename one")))
        }
        Ok(patch) => Ok((Arc::new(patch), document)),
        Err(invalid) => Err((document.into(), invalid)),
    };
    documents.into_iter().map(read).collect()
}

/// The first `%{NAME}%` that is left in an object. Comments are gone by then.
fn unfilled(Object { json, secrets, .. }: &Object) -> Option<&str> {
    let mut starts = json.match_indices("%{").map(|(start, _)| start);
    starts.find_map(|start| {
        let rest = &json[start + 2..];
        let length = rest.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))?;
        let is_static_host =
            json.get(start.saturating_sub(8)..).is_some_and(|it| it.starts_with(STATIC_HOST));
        (length > 0 && rest[length..].starts_with("}%") && !is_static_host)
            .then(|| &json[start..start + length + 4])
            .filter(|found| !secrets.iter().flat_map(|it| it.values()).any(|secret| secret.contains(found)))
    })
}

/// Where `word` first stands in the document of `object`, else where that begins.
fn locate(text: &str, object: &Object, word: &str) -> Position {
    let lines = text.lines().zip(1..).skip(object.position.line.saturating_sub(1));
    let lines = lines.take_while(|(text, line)| *line == object.position.line || !text.starts_with("---"));
    let mut places =
        lines.filter(|(text, _)| !text.trim_start().starts_with('#')).filter_map(|(text, line)| {
            let is_key = |start: usize| {
                text[start + word.len()..].trim_start_matches(['"', '\'', ' ']).starts_with(':')
                    && !text[..start].ends_with(char::is_alphanumeric)
            };
            let (start, _) =
                text.match_indices(word).find(|(start, _)| word.starts_with('%') || is_key(*start))?;
            Some(Position { line, column: text[..start].chars().count() + 1 })
        });
    places.next().unwrap_or(object.position)
}
