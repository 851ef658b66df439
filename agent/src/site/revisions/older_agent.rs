//! What an agent of store format 1 keeps in the state directory: its store, and its folder `history`.
//!
//! Both stay after the migration, since an OS rollback brings that agent back.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize, Serializer};

use super::{HistoryEntry, Part, Recipe};
use crate::digest::{Checksum, Digest};
use crate::machine::{Disk, Durability};
use crate::manifest::{MAX_FILE_BYTES, RelPath};
use crate::site::source::LayerId;
use crate::store::format_1::{OldEntry, OldStore, OldTable};

pub struct OlderAgent {
    pub(super) store: OldStore,
    history: PathBuf,
    disk: Disk,
}

/// A file of its history, named `ADDON-NUMBER-CHECKSUM.json`.
pub(super) struct HistoryFile {
    pub path: PathBuf,
    pub addon: Digest,
    pub entry: HistoryEntry,
}

/// A recipe of format 1 has the bytes themselves.
#[derive(Serialize, Deserialize)]
struct OldRecipe<Text> {
    parts: Vec<OldPart<Text>>,
    patches: Vec<(usize, String)>,
}

#[derive(Serialize, Deserialize)]
struct OldPart<Text> {
    path: RelPath,
    layer: LayerId,
    bytes: Base64<Text>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Base64<Text> {
    Plain(Text),
    Gzip(Text),
}

/// Is written as base64, without a copy of that.
struct Unencoded(Vec<u8>);

impl Serialize for Unencoded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(&self.0, &STANDARD))
    }
}

/// A recipe, with the bytes of each part.
pub(super) type Whole = (Recipe, Vec<Vec<u8>>);

impl OlderAgent {
    pub fn within(state_dir: &Path) -> Self {
        Self { store: OldStore::within(state_dir), history: state_dir.join("history"), disk: Disk::default() }
    }

    /// By addon, the oldest first.
    pub(super) fn history(&self) -> Vec<HistoryFile> {
        let describe = |path: PathBuf| {
            let name = path.file_name()?.to_str()?.strip_suffix(".json")?;
            let [addon, number, checksum] = name.split('-').collect::<Vec<_>>()[..] else { return None };
            let entry = HistoryEntry {
                number: number.parse::<u32>().ok()?.into(),
                checksum: Checksum::from_hex(checksum)?,
                time: self.disk.metadata(&path).ok()?.modified,
            };
            Some(HistoryFile { addon: serde_json::from_value(addon.into()).ok()?, entry, path })
        };
        let paths = self.disk.list(&self.history).unwrap_or_default();
        let mut files: Vec<_> = paths.into_iter().filter_map(describe).collect();
        files.sort_by_key(|file| (file.addon, file.entry.number));
        files
    }

    pub(super) fn read(&self, file: &HistoryFile) -> Option<Whole> {
        decode(&self.disk.read(&file.path).ok()?)
    }

    /// So that it can keep a rollback in force.
    pub(super) fn add_to_history(
        &self,
        addon: Digest,
        entry: &HistoryEntry,
        recipe: &Recipe,
        content: impl Fn(Checksum) -> Option<Vec<u8>>,
    ) {
        if self.history().iter().any(|file| file.addon == addon && file.entry.checksum == entry.checksum) {
            return;
        }
        let with_bytes = |part: &Part| {
            let bytes = Base64::Plain(Unencoded(content(part.content)?));
            Some(OldPart { path: part.path.clone(), layer: part.layer.clone(), bytes })
        };
        let Some(parts) = recipe.parts.iter().map(with_bytes).collect() else { return };
        let json =
            serde_json::to_vec(&OldRecipe { parts, patches: recipe.patches.clone() }).unwrap_or_default();
        let file = self.history.join(format!("{addon}-{}-{}.json", entry.number, entry.checksum.hex()));
        self.disk.write(&file, &json, Durability::Synced).ok();
    }

    pub(super) fn forget_histories(&self, is_gone: impl Fn(Digest) -> bool) {
        for file in self.history().into_iter().filter(|file| is_gone(file.addon)) {
            self.disk.remove(&file.path).ok();
        }
    }

    /// Takes all off the disk that has one of `contents`, or a part for which `is_doomed` holds.
    pub(super) fn erase(&self, contents: &BTreeSet<Checksum>, is_doomed: impl Fn(&Part, &[u8]) -> bool) {
        let has_one = |(recipe, bytes): Whole| {
            let mut parts = recipe.parts.iter().zip(&bytes);
            parts.any(|(part, bytes)| contents.contains(&part.content) || is_doomed(part, bytes))
        };
        for file in self.history() {
            if self.read(&file).is_none_or(has_one) {
                self.disk.remove(&file.path).ok();
            }
        }
        self.store.erase(|entry| last_good(entry).is_some_and(has_one));
    }
}

/// `None` for an entry of another table.
pub(super) fn last_good(entry: &OldEntry) -> Option<Whole> {
    match entry.table {
        OldTable::Recipes => decode(&entry.value),
        OldTable::Contents => {
            let path = RelPath::from(str::from_utf8(&entry.key).ok()?);
            let part = Part::new(path, LayerId::Operator, Checksum::of(&entry.value));
            Some((
                Recipe { parts: vec![part], patches: Vec::new(), archives: Default::default() },
                vec![entry.value.clone()],
            ))
        }
        OldTable::Addons | OldTable::Layers => None,
    }
}

fn decode(json: &[u8]) -> Option<Whole> {
    let OldRecipe::<String> { parts: old_parts, patches } = serde_json::from_slice(json).ok()?;
    let mut parts = Vec::new();
    let mut contents = Vec::new();
    for OldPart { path, layer, bytes } in old_parts {
        let bytes = match bytes {
            Base64::Plain(text) => STANDARD.decode(text).ok()?,
            Base64::Gzip(text) => {
                let packed = STANDARD.decode(text).ok()?;
                let mut bytes = Vec::new();
                GzDecoder::new(&*packed).take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes).ok()?;
                bytes
            }
        };
        parts.push(Part::new(path, layer, Checksum::of(&bytes)));
        contents.push(bytes);
    }
    Some((Recipe { parts, patches, archives: Default::default() }, contents))
}
