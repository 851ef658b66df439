//! One good content of a file, before any patch.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::filling::{Declared, Filled, Filling};
use super::opener::{Opener, ReadError};
use crate::digest::{Checksum, sha256};
use crate::manifest::kustomize::Bundle;
use crate::manifest::variables::{self, Filler, Usage};
use crate::manifest::{
    self, Directives, Encrypted, Mentions, Object, ParseError, Position, RelPath, Warning,
};
use crate::patch::{self, Invalid, Patch};
use crate::site::archives;
use crate::site::revisions::{DeclaredIn, Part};
use crate::site::source::LayerId;
use crate::store::Packed;
use crate::text::printable;

/// A content, with what can be said of it before any variable is filled in.
pub(super) struct Written<'a> {
    pub bytes: &'a [u8],
    pub text: Cow<'a, str>,
    pub declared: Result<Option<Arc<Declared>>, ParseError>,
}

impl<'a> Written<'a> {
    pub fn of(bytes: &'a [u8], opener: &Opener) -> Self {
        let text = manifest::text(bytes);
        let declared = opener.declarations(bytes, &text).map(|all| Declared::of(all, bytes, &text));
        Self { bytes, text, declared }
    }
}

#[derive(Debug)]
pub struct Original {
    pub layer: LayerId,
    /// All documents but the patches and the variables.
    pub objects: Arc<[Object]>,
    /// Each with its document.
    pub patches: Vec<(Arc<Patch>, Object)>,
    /// Each HelmChartConfig as it is on offer to other layers, with its place among `objects`.
    pub(super) configs: Vec<(Arc<Patch>, usize)>,
    pub warnings: Vec<Warning>,
    /// The one of `warnings` about a `%{NAME}%` that has no value.
    pub unfilled_variable: Option<Warning>,
    /// The variables that are left in its documents, for want of a value. One from an encrypted value may be a part of a
    /// password, so no message quotes it.
    pub unfilled: BTreeSet<String>,
    pub(super) declared: Option<Arc<Declared>>,
    /// For a kustomization, the files and folders of its layer that the build has used.
    pub(super) parts: Vec<String>,
    /// Of the bytes on disk.
    pub sha256: Checksum,
    /// The same as `sha256`, unless variables were filled in.
    pub checksum: String,
    /// `None` if it names no variable.
    pub(super) filled: Option<Arc<Filled>>,
    pub is_encrypted: bool,
    /// It is encrypted, and was read without a key.
    pub is_outline: bool,
    /// For the store. A command keeps none.
    pub(super) bytes: Packed,
}

impl Original {
    /// The static archives that its charts and patches name.
    pub fn archives(&self) -> impl Iterator<Item = String> {
        let charts = self.objects.iter().filter(|object| object.is(manifest::kinds::HELM_CHART));
        charts.chain(self.patches.iter().map(|(_, document)| document)).flat_map(archives::named_by)
    }

    /// `filler` has the values of `filling`, and tells afterwards which variables were met, also on a failure. Blocks.
    pub(super) fn read_with(
        written: &Written<'_>,
        (path, layer): (&RelPath, &LayerId),
        opener: &Opener,
        filler: &mut Filler<'_>,
        filling: &Filling,
    ) -> Result<Self, ReadError> {
        let bytes = written.bytes;
        let bundle = Bundle::unpack(bytes);
        let (manifest::Parsed { mut objects, mut warnings }, is_outline) = opener.parse(bytes, filler)?;
        // Nobody can open what kustomize has built.
        let position_of = |object: &Object, word: Option<&str>| match word {
            _ if bundle.is_some() => None,
            Some(word) => Some(locate(&Filler::new(filling.variables.values()).text(bytes), object, word)),
            None => Some(object.position),
        };
        let mut declared = None;
        if objects.iter().any(variables::is_document) {
            declared = written.declared.clone()?;
            objects.retain(|object| !variables::is_document(object));
        }
        let left: Vec<_> = objects
            .iter()
            .flat_map(|it| filler.usage.left_in(it).into_iter().map(move |name| (it, name)))
            .collect();
        let mut unfilled: BTreeSet<_> = left.iter().map(|(_, name)| (*name).to_owned()).collect();
        if bundle.is_some() {
            // kustomize also puts them into base64, and into targets that then match nothing.
            unfilled.extend(filler.usage.unfilled_outside_comments.iter().cloned());
        }
        let mut unfilled_variable = None;
        let as_written = |name: &str| format!("%{{{name}}}%");
        let mut names = left.iter().map(|(_, name)| *name).chain(unfilled.iter().map(String::as_str));
        if let Some(name) = names.find(|name| written.text.contains(&as_written(name))) {
            let variable = as_written(name);
            let object = left.iter().find(|(_, other)| *other == name);
            let position = object.and_then(|(object, _)| position_of(object, Some(&variable)));
            let place = if bundle.is_some() { " outside the folder or among its resources" } else { "" };
            let message = format!(
                "nothing fills {variable}; pass --var {name}=value, or set it in a Variables document{place}"
            );
            if layer.is_vendors() {
                return Err(ParseError { position, message }.into());
            }
            unfilled_variable = Some(Warning { position, message });
            warnings.extend(unfilled_variable.clone());
        }
        let (documents, objects): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|it| it.group() == patch::GROUP);
        let idle = documents.iter().filter(|document| *document.directives != Directives::default());
        warnings.extend(idle.map(|document| Warning {
            position: position_of(document, None),
            message: "annotations of a Patch have no effect; merge them into its target".into(),
        }));
        let patches =
            patches(documents, path).map_err(|(document, Invalid { key, message })| ParseError {
                position: position_of(&document, key.as_deref()),
                message: format!("{} {}: {message}", document.kind, printable(&document.name)),
            })?;
        let on_disk = Checksum::of(bytes);
        let kept = if opener.is_for_command {
            Packed::of(&[])
        } else if bundle.is_some() {
            // The history compares its files with earlier ones.
            Packed::of(bytes)
        } else {
            Packed::for_the_store(bytes)
        };
        let checksum = checksum(written, on_disk, &filler.usage, filling);
        Ok(Self {
            layer: layer.clone(),
            configs: configs(&objects, path),
            objects: objects.into(),
            patches,
            is_outline,
            warnings,
            unfilled_variable,
            checksum,
            unfilled,
            declared,
            parts: bundle.map(|bundle| bundle.parts(path)).unwrap_or_default(),
            filled: Filled::of(filler.usage.clone(), filling),
            is_encrypted: Encrypted::seems(&written.text),
            sha256: on_disk,
            bytes: kept,
        })
    }

    /// Of its objects.
    pub(super) fn names(&self) -> Arc<Mentions> {
        let names: Vec<_> = self.objects.iter().map(|object| &*object.name).collect();
        Mentions::of(&names.join(" ")).into()
    }

    pub(super) fn is_encrypted(bytes: &[u8]) -> bool {
        Encrypted::seems(&manifest::text(bytes))
    }

    /// How many variables it declares.
    pub fn declared_count(&self) -> usize {
        self.declared.as_ref().map_or(0, |declared| declared.all.len())
    }

    /// The variables that it declares, each with a checksum that is no help in guessing its value.
    pub fn declared_fingerprints(&self) -> impl Iterator<Item = (&str, String)> {
        self.declared.iter().flat_map(|it| &it.all).map(|it| (it.name.as_str(), it.value.fingerprint()))
    }

    /// What is to be stored of it.
    pub(super) fn as_part(&self, path: &RelPath) -> Part {
        let sources = self.filled.iter().flat_map(|filled| &filled.sources);
        let declared_in = sources.map(|(name, it)| {
            (name.clone(), DeclaredIn { path: it.path.clone(), content: it.content.sha256 })
        });
        Part {
            path: path.clone(),
            layer: self.layer.clone(),
            content: self.sha256,
            vars: self.filled.as_ref().map(|filled| filled.flags()),
            declared_in: declared_in.collect(),
        }
    }

    /// Whether reading `part` would give the same again.
    pub(super) fn is_of(&self, part: &Part) -> bool {
        (self.sha256, &self.layer) == (part.content, &part.layer)
            && (part.vars.is_none() || self.as_part(&part.path) == *part)
    }

    /// Whether the content `earlier` has in plain text what this one has encrypted.
    pub(super) fn hides_what_is_in(&self, earlier: &[u8]) -> bool {
        let own = self.bytes.unpack().unwrap_or_default();
        match Bundle::unpack(earlier).zip(Bundle::unpack(&own)) {
            Some((earlier, own)) => earlier.has_plain_form_of(&own),
            None => !Self::is_encrypted(earlier),
        }
    }

    /// Whether a file has nothing but white space, in any encoding.
    pub fn is_blank(bytes: &[u8]) -> bool {
        let may_be =
            |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, 0 | 0xbb | 0xbf | 0xef | 0xfe | 0xff);
        bytes.iter().all(may_be) && manifest::text(bytes).trim().is_empty()
    }
}

fn configs(objects: &[Object], path: &RelPath) -> Vec<(Arc<Patch>, usize)> {
    let configs = objects.iter().enumerate().filter(|(_, it)| it.is(manifest::kinds::HELM_CHART_CONFIG));
    configs.map(|(place, config)| (Patch::of_config(config, path).into(), place)).collect()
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

/// That of the text with its variables filled in, as long as that tells all and gives no secret away.
fn checksum(written: &Written<'_>, on_disk: Checksum, usage: &Usage, filling: &Filling) -> String {
    if usage.filled.is_empty() && !written.text.contains("%%{") {
        return on_disk.hex();
    }
    let mut visible = Filler::new(filling.variables.values());
    let filled = visible.text(written.bytes);
    // Some may stand in encrypted values.
    if visible.usage.filled == usage.filled && !usage.has_secrets() {
        return sha256(&*filled);
    }
    let values: String =
        usage.filled.iter().map(|(name, value)| format!(" {name} {}", value.fingerprint())).collect();
    sha256(on_disk.hex() + &values)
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
