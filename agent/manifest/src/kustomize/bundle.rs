//! The inputs of one build as one content: a line that marks it, a line of JSON that lists the files, and their bytes.
//!
//! What was encrypted stays so, and the same inputs give the same bytes wherever their folder lies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::inputs::{Entry, Inputs, Tree, is_within, join};
use super::references::Role;
use crate::variables::{self, Declaration};
use crate::{Encrypted, Keys, Mentions, ParseError, RelPath, decode};

const MARK: &[u8] = b"%manifestd kustomization 1\n";

#[derive(Serialize, Deserialize)]
struct Header {
    folder: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fault: Option<String>,
    /// With the length of each.
    files: Vec<(String, usize)>,
}

/// Paths are relative to the highest folder that the build reaches.
pub struct Bundle<'a> {
    pub(super) folder: String,
    pub(super) fault: Option<String>,
    pub(super) files: BTreeMap<String, &'a [u8]>,
}

impl<'a> Bundle<'a> {
    /// At most this many bytes are added for each file, besides its path.
    pub const OVERHEAD: usize = 2048;

    /// `files` has the bytes of `inputs.files`, by their paths in the layer.
    pub fn pack(inputs: &Inputs, files: &BTreeMap<&str, Vec<u8>>) -> Vec<u8> {
        let below_top = |path: &str| path[inputs.top.len()..].trim_start_matches('/').to_owned();
        let header = Header {
            folder: below_top(&inputs.folder),
            fault: inputs.fault.clone(),
            files: files.iter().map(|(path, bytes)| (below_top(path), bytes.len())).collect(),
        };
        let mut packed = [MARK, &serde_json::to_vec(&header).unwrap_or_default(), b"\n"].concat();
        for bytes in files.values() {
            packed.extend_from_slice(bytes);
            packed.push(b'\n');
        }
        packed
    }

    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.starts_with(MARK)
    }

    /// `None` for any other content.
    pub fn unpack(bytes: &'a [u8]) -> Option<Self> {
        let body = bytes.strip_prefix(MARK)?;
        let (header, mut rest) = body.split_at(body.iter().position(|byte| *byte == b'\n')?);
        let Header { folder, fault, files: listed } = serde_json::from_slice(header).ok()?;
        let stays_inside = |path: &str| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        let mut files = BTreeMap::new();
        for (path, length) in listed {
            let (content, after) = rest.strip_prefix(b"\n")?.split_at_checked(length)?;
            if !stays_inside(&path) {
                return None;
            }
            files.insert(path, content);
            rest = after;
        }
        (folder.is_empty() || stays_inside(&folder)).then_some(Self { folder, fault, files })
    }

    pub(super) fn inputs(&self) -> Inputs {
        Inputs::of(&self.folder, &mut Files(&self.files))
    }

    /// The files and folders of the layer that belong to it, if it is the addon at `path`.
    pub fn parts(&self, path: &RelPath) -> Vec<String> {
        let folder = if *path == super::addon_path("") { "" } else { path.as_str() };
        let top = folder.strip_suffix(&*self.folder).unwrap_or(folder).trim_end_matches('/');
        let in_layer = |part: &String| join(top, part).trim_end_matches('/').to_owned();
        self.inputs().parts().map(in_layer).collect()
    }

    /// What its resources declare. An error names the file.
    pub fn variables(&self, keys: Option<&Keys>) -> Result<Vec<Declaration>, ParseError> {
        let inputs = self.inputs();
        let mut all = Vec::new();
        for (path, _) in inputs.files.iter().filter(|(_, role)| **role == Role::Resource) {
            let declared = variables::declared_in(self.files[path], keys);
            all.extend(declared.map_err(|error| error.within(&inputs.shown(path)))?);
        }
        match &self.fault {
            Some(fault) => Err(ParseError { position: None, message: fault.clone() }),
            None => Ok(all),
        }
    }

    /// Whether it has in plain text what `later` has encrypted, under the same name or another.
    pub fn has_plain_form_of(&self, later: &Bundle<'_>) -> bool {
        let is_encrypted = |bytes: &[u8]| Encrypted::seems(&decode::leniently(bytes));
        let has_new_one =
            later.files.iter().any(|(path, bytes)| !self.files.contains_key(path) && is_encrypted(bytes));
        let mut plain = self.files.iter().filter(|(_, bytes)| !is_encrypted(bytes));
        plain.any(|(path, _)| later.files.get(path).map_or(has_new_one, |bytes| is_encrypted(bytes)))
    }

    /// The names that its objects may have. `text` is that of the whole bundle, with its variables filled in.
    pub fn mentions(&self, text: &str) -> Mentions {
        let Inputs { name_prefixes, name_suffixes, .. } = self.inputs();
        Mentions::of(text).renamed_by(name_prefixes, name_suffixes)
    }
}

/// Files in memory, by path.
pub(super) struct Files<'a, T>(pub &'a BTreeMap<String, T>);

impl<T: AsRef<[u8]>> Tree for Files<'_, T> {
    fn entry(&mut self, path: &str) -> Entry {
        let next = self.0.range(join(path, "")..).next();
        if self.0.contains_key(path) {
            Entry::File
        } else if next.is_some_and(|(file, _)| is_within(file, path)) {
            Entry::Folder
        } else {
            Entry::Missing
        }
    }

    fn read(&mut self, path: &str) -> Option<Vec<u8>> {
        self.0.get(path).map(|bytes| bytes.as_ref().to_vec())
    }
}
