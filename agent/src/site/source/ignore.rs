//! `.manifestdignore`: files that are no manifests, by the rules of gitignore.

use std::io;
use std::path::Path;

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

use crate::machine::Disk;

pub(super) const FILE_NAME: &str = ".manifestdignore";
/// Every pattern is tried on every file, at every rescan.
const LARGEST: u64 = 16 << 10;

/// Those of one folder.
pub(super) struct Rules {
    /// The length of the folder's path with its slash.
    prefix: usize,
    patterns: Vec<Pattern>,
}

impl Rules {
    /// Without its rules a folder must not be read at all, or what they ignore would be applied.
    pub fn read(disk: &Disk, file: &Path, folder: &str) -> io::Result<Self> {
        let refuse = |cause: String| io::Error::other(format!("its {FILE_NAME} {cause}"));
        let meta = disk.metadata(file).map_err(|error| refuse(format!("cannot be read: {error}")))?;
        if meta.size > LARGEST {
            return Err(refuse(format!("is larger than the limit of {} KiB; shorten it", LARGEST >> 10)));
        }
        let bytes = super::read::finished(disk, file, &meta, false).map_err(refuse)?;
        let bytes = bytes.ok_or_else(|| refuse("is being written".into()))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed || text.contains('\0') {
            return Err(refuse("is not valid text; save it as UTF-8".into()));
        }
        Ok(Self::parse(&text, folder))
    }

    fn parse(text: &str, folder: &str) -> Self {
        let patterns = gix_ignore::parse(text.as_bytes(), false).map(|(pattern, ..)| pattern).collect();
        Self { prefix: if folder.is_empty() { 0 } else { folder.len() + 1 }, patterns }
    }
}

/// `rules` are those of the folders above `path`, the outermost first. The last pattern that fits decides.
pub(super) fn ignores(rules: &[Rules], path: &str, is_folder: bool) -> bool {
    let deciding = rules.iter().rev().find_map(|Rules { prefix, patterns }| {
        let path = path.get(*prefix..)?;
        let name = path.rfind('/').map(|slash| slash + 1);
        let mode = Mode::NO_MATCH_SLASH_LITERAL;
        patterns.iter().rfind(|it| {
            it.matches_repo_relative_path(path.into(), name, Some(is_folder), Case::Sensitive, mode)
        })
    });
    deciding.is_some_and(|pattern| !pattern.is_negative())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_pattern_of_the_nearest_folder_decides() {
        let rules = [
            Rules::parse("# tools\r\n*.json\r\n!keep.json\r\n/top.yaml\r\nci/\r\na/**/x.yaml  \r\n", ""),
            Rules::parse("!own.json\n/here.yaml", "a"),
        ];
        for (path, is_folder, expected) in [
            ("renovate.json", false, true),
            ("b/keep.json", false, false),
            ("top.yaml", false, true),
            ("b/top.yaml", false, false),
            ("b/ci", true, true),
            ("b/ci", false, false),
            ("a/b/c/x.yaml", false, true),
            ("a/own.json", false, false),
            ("a/other.json", false, true),
            ("a/here.yaml", false, true),
            ("a/b/here.yaml", false, false),
        ] {
            let above = &rules[..1 + usize::from(path.starts_with("a/"))];
            assert_eq!(ignores(above, path, is_folder), expected, "{path}");
        }
    }
}
