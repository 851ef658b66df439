//! A revision as it is stored: the bytes of its file and of its patches' files. What was encrypted stays so.

use std::borrow::Cow;
use std::io::{Read, Write};
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::patching::{Offered, Trial};
use super::{Original, Revision};
use crate::manifest::{MAX_FILE_BYTES, RelPath};
use crate::site::source::LayerId;

/// Below this, compressing costs more than it saves.
const WORTH_COMPRESSING: usize = 4 << 10;

/// The bytes of a file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Packed {
    Plain(#[serde(serialize_with = "to_base64", deserialize_with = "from_base64")] Arc<[u8]>),
    Gzip(#[serde(serialize_with = "to_base64", deserialize_with = "from_base64")] Arc<[u8]>),
}

impl Packed {
    pub fn of(bytes: &[u8]) -> Self {
        let compress = || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(bytes).and_then(|()| encoder.finish()).ok()
        };
        let compressed = (bytes.len() >= WORTH_COMPRESSING).then(compress).flatten();
        compressed.map_or_else(|| Self::Plain(bytes.into()), |compressed| Self::Gzip(compressed.into()))
    }

    pub fn unpack(&self) -> Option<Cow<'_, [u8]>> {
        let mut bytes = Vec::new();
        match self {
            Self::Plain(plain) => return Some(Cow::Borrowed(plain)),
            Self::Gzip(packed) => {
                GzDecoder::new(&**packed).take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes).ok()?
            }
        };
        Some(bytes.into())
    }
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Packed")
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map(Into::into).map_err(serde::de::Error::custom)
}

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
    pub fn of(path: &RelPath, revision: &Revision) -> Self {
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
    ) -> Result<Revision, String> {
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
            None => Ok(Revision::new(original.clone(), trial.as_ref())),
        }
    }
}
