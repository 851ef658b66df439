//! Between a file's patched content and what is stored of it. What was encrypted stays so.

use std::sync::Arc;

use super::patching::{Offered, Trial};
use super::{FileRevision, Original, Reading};
use crate::digest::Checksum;
use crate::manifest::RelPath;
use crate::site::revisions::{Part, Recipe, Shelf};
use crate::store::Packed;

const DAMAGED: &str = "what was stored of it is damaged";

pub(super) fn recipe_of(path: &RelPath, revision: &FileRevision) -> Recipe {
    let mut parts = vec![part_of(path, &revision.original)];
    let mut patches = Vec::new();
    for by in revision.patches() {
        let (path, name) = by.identity();
        let part = part_of(path, &by.from);
        let place = parts.iter().position(|known| *known == part).unwrap_or(parts.len());
        if place == parts.len() {
            parts.push(part);
        }
        patches.push((place, name.into()));
    }
    Recipe { parts, patches }
}

fn part_of(path: &RelPath, original: &Original) -> Part {
    let vars = original.filled_from.clone();
    Part { path: path.clone(), layer: original.layer.clone(), content: original.sha256, vars }
}

/// The bytes that its recipe refers to.
pub(super) fn contents_of(revision: &FileRevision) -> impl Iterator<Item = (Checksum, &Packed)> {
    let originals = [&revision.original].into_iter().chain(revision.patches().map(|by| &by.from));
    originals.map(|original| (original.sha256, &original.bytes))
}

/// Why a stored content cannot be used.
#[derive(Clone)]
pub(super) enum Unusable {
    /// It is damaged, or was erased.
    Missing,
    Unreadable {
        message: String,
        is_encrypted: bool,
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
    let as_then = part.vars.clone().map(|vars| reading.with_vars(vars));
    match Original::read(&bytes, &part.path, &part.layer, as_then.as_ref().unwrap_or(reading)) {
        Ok(original) => Ok(original.into()),
        Err(error) => {
            Err(Unusable::Unreadable { message: error.message, is_encrypted: Original::is_encrypted(&bytes) })
        }
    }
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
