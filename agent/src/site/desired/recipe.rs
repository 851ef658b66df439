//! A revision as it is stored: the bytes of its file and of its patches' files. What was encrypted stays so.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::packed::Packed;
use super::patching::{Offered, Trial};
use super::{FileRevision, Original};
use crate::manifest::RelPath;
use crate::site::source::LayerId;

#[derive(Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// The file itself comes first.
    parts: Vec<Part>,
    /// In order, each by its part and its name.
    patches: Vec<(usize, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Part {
    path: RelPath,
    layer: LayerId,
    bytes: Packed,
}

impl Recipe {
    pub fn of(path: &RelPath, revision: &FileRevision) -> Self {
        let mut originals = vec![(path, &revision.original)];
        let patches = revision.patches().map(|by| {
            let (path, name) = by.identity();
            let known =
                originals.iter().position(|(other, it)| *other == path && it.sha256 == by.from.sha256);
            originals.extend(known.is_none().then_some((path, &by.from)));
            (known.unwrap_or(originals.len() - 1), name.into())
        });
        let part = |(path, it): (&RelPath, &Arc<Original>)| Part {
            path: path.clone(),
            layer: it.layer.clone(),
            bytes: it.bytes.clone(),
        };
        Self { patches: patches.collect(), parts: originals.into_iter().map(part).collect() }
    }

    pub fn moved_to(mut self, path: &RelPath) -> Self {
        let former = self.parts.first().map(|part| part.path.clone());
        let own = self.parts.iter_mut().filter(|part| Some(&part.path) == former.as_ref());
        own.for_each(|part| part.path = path.clone());
        self
    }

    /// Makes the revision again. `read` turns bytes into an original, perhaps one that it has already.
    pub fn follow(
        &self,
        mut read: impl FnMut(&[u8], &RelPath, &LayerId) -> Result<Arc<Original>, String>,
    ) -> Result<FileRevision, String> {
        const DAMAGED: &str = "what was stored of it is damaged";
        let originals =
            self.parts.iter().map(|it| read(&it.bytes.unpack().ok_or(DAMAGED)?, &it.path, &it.layer));
        let originals = originals.collect::<Result<Vec<_>, _>>()?;
        let offered = |(part, name): &(usize, String)| {
            Offered::all(originals.get(*part)?).find(|offered| offered.patch().name == *name)
        };
        let patches: Vec<_> = self.patches.iter().map(offered).collect::<Option<_>>().ok_or(DAMAGED)?;
        let original = originals.first().ok_or(DAMAGED)?;
        let trial = Trial::run(original, &patches);
        match trial.as_ref().and_then(Trial::fault) {
            Some(hit) => Err(format!("{} no longer fits it", hit.by.label())),
            None => Ok(FileRevision::new(original.clone(), trial.as_ref())),
        }
    }
}
