//! Between a file's patched content and what is stored of it. What was encrypted stays so.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::filling::{Filling, Source};
use super::opener::ReadError;
use super::original::Written;
use super::patching::{Offered, Trial};
use super::{FileRevision, Original, Reading};
use crate::digest::Checksum;
use crate::manifest::RelPath;
use crate::manifest::variables::Filler;
use crate::site::revisions::{Part, Recipe, Shelf};
use crate::store::Packed;

const DAMAGED: &str = "what was stored of it is damaged";

pub(super) fn recipe_of(path: &RelPath, revision: &FileRevision) -> Recipe {
    let mut parts = vec![revision.original.as_part(path)];
    let mut patches = Vec::new();
    for by in revision.patches() {
        let (path, name) = by.identity();
        let part = by.from.as_part(path);
        let place = parts.iter().position(|known| *known == part).unwrap_or(parts.len());
        if place == parts.len() {
            parts.push(part);
        }
        patches.push((place, name.into()));
    }
    Recipe { parts, patches, archives: Default::default() }
}

/// The bytes that its recipe refers to.
pub(super) fn contents_of(revision: &FileRevision) -> impl Iterator<Item = (Checksum, &Packed)> {
    revision.originals().flat_map(|original| {
        let sources = original.filled.iter().flat_map(|filled| filled.sources.values());
        let mut contents: BTreeMap<_, _> = sources.map(|it| (it.content.sha256, &it.content.bytes)).collect();
        contents.insert(original.sha256, &original.bytes);
        contents
    })
}

/// Why a stored content cannot be used.
#[derive(Clone)]
pub(super) enum Unusable {
    /// It is damaged, or was erased.
    Missing,
    Unreadable {
        message: String,
        /// A key, or kustomize, may yet come.
        may_pass: bool,
    },
}

impl std::fmt::Display for Unusable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Missing => DAMAGED,
            Self::Unreadable { message, .. } => message,
        })
    }
}

/// Blocks. All that is stored is read through here.
pub(super) fn read_part(part: &Part, shelf: &Shelf, reading: &Reading) -> Result<Arc<Original>, Unusable> {
    let bytes = shelf.content(part.content).ok_or(Unusable::Missing)?;
    let filling = match &part.vars {
        Some(flags) => Arc::new(filling_of(part, flags, shelf, reading)?),
        None => reading.filling(),
    };
    let written = Written::of(&bytes, &reading.opener);
    let mut filler = Filler::new(filling.variables.values());
    match Original::read_with(&written, (&part.path, &part.layer), &reading.opener, &mut filler, &filling) {
        Ok(original) => {
            original.bytes.release();
            Ok(original.into())
        }
        Err(ReadError { error, may_pass }) => Err(Unusable::Unreadable {
            message: error.message,
            may_pass: may_pass || Original::is_encrypted(&bytes),
        }),
    }
}

/// The variables that `part` had. One whose plain content has been erased has today's value.
fn filling_of(
    part: &Part,
    flags: &BTreeMap<String, String>,
    shelf: &Shelf,
    reading: &Reading,
) -> Result<Filling, Unusable> {
    let today = reading.filling();
    let mut contents = HashMap::new();
    let mut sources = Vec::new();
    for (name, declared_in) in &part.declared_in {
        let declared = contents.entry(declared_in.content).or_insert_with(|| {
            shelf.content(declared_in.content).map(|bytes| Written::of(&bytes, &reading.opener).declared)
        });
        let source = match declared.clone() {
            Some(Ok(Some(content))) => Source { rank: 0, path: declared_in.path.clone(), content },
            Some(Err(error)) => {
                let message = format!("its variables in {} cannot be read: {error}", declared_in.path);
                return Err(Unusable::Unreadable { message, may_pass: true });
            }
            Some(Ok(None)) | None => today.sources.get(name).cloned().ok_or(Unusable::Missing)?,
        };
        sources.push((name, source));
    }
    let declarations = sources
        .iter()
        .filter_map(|(name, source)| Some((source, source.content.all.iter().find(|it| it.name == **name)?)));
    Ok(Filling::of(flags, declarations))
}

/// Makes the content again. `read` may give an original that it has already.
pub(super) fn follow(
    recipe: &Recipe,
    read: impl FnMut(&Part) -> Result<Arc<Original>, Unusable>,
) -> Result<FileRevision, String> {
    let originals =
        recipe.parts.iter().map(read).collect::<Result<Vec<_>, _>>().map_err(|it| it.to_string())?;
    let offered = |(part, name): &(usize, String)| {
        Offered::all(originals.get(*part)?).find(|offered| offered.patch().name == *name)
    };
    let patches: Vec<_> = recipe.patches.iter().map(offered).collect::<Option<_>>().ok_or(DAMAGED)?;
    let original = originals.first().ok_or(DAMAGED)?;
    let trial = Trial::run(original, &patches);
    match trial.as_ref().and_then(Trial::fault) {
        Some(hit) => Err(format!("{} no longer fits it", hit.by.label())),
        None => Ok(FileRevision::new(original.clone(), trial.as_ref())),
    }
}
