//! Which files the entries of `--disable` are for. Pure.

use std::collections::BTreeSet;

use crate::manifest::RelPath;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Disabling(Vec<Entry>);

#[derive(Debug, Clone, PartialEq)]
struct Entry {
    text: String,
    /// The files of the lower layers that it fits.
    lower: BTreeSet<RelPath>,
    fits_a_file: bool,
}

/// A file, or an addon that has lost its file.
pub struct Candidate<'a> {
    pub path: &'a RelPath,
    pub addon: &'a str,
    pub is_operators: bool,
    /// The entries that were once for a lower layer's file, and so passed it over.
    pub spared_by: &'a BTreeSet<String>,
}

impl<'a> Candidate<'a> {
    /// For one who knows no Addons.
    pub fn by_path(path: &'a RelPath, is_operators: bool) -> Self {
        static NONE: BTreeSet<String> = BTreeSet::new();
        Self { path, addon: path.k3s_name().unwrap_or_default(), is_operators, spared_by: &NONE }
    }
}

impl Disabling {
    /// `files` are those of all layers, each with whether it is the operator's.
    pub fn of<'a>(
        entries: &BTreeSet<String>,
        files: impl Iterator<Item = (&'a RelPath, bool)> + Clone,
    ) -> Self {
        let entry = |text: &str| {
            let lower = files.clone().filter(|(_, is_operators)| !is_operators).map(|(path, _)| path);
            let mut fitting: BTreeSet<_> = lower.clone().filter(|path| fits(text, path)).cloned().collect();
            if fitting.is_empty() {
                fitting.extend(lower.filter(|path| path.k3s_name() == Some(text)).cloned());
            }
            let fits_a_file = !fitting.is_empty() || files.clone().any(|(path, _)| fits(text, path));
            Entry { text: text.into(), lower: fitting, fits_a_file }
        };
        let texts = entries.iter().map(|text| text.trim().trim_start_matches("./").trim_end_matches('/'));
        Self(texts.filter(|text| !text.is_empty()).map(entry).collect())
    }

    /// The entry that disables `file`.
    pub fn entry_for(&self, file: &Candidate<'_>) -> Option<&str> {
        self.0.iter().find(|entry| entry.covers(file)).map(|entry| &*entry.text)
    }

    /// The entries that would disable `file`, if they were not for a lower layer.
    pub fn sparing(&self, file: &Candidate<'_>) -> BTreeSet<String> {
        let spares =
            |entry: &&Entry| (fits(&entry.text, file.path) || entry.text == file.addon) && entry.spares(file);
        self.0.iter().filter(spares).map(|entry| entry.text.clone()).collect()
    }

    /// The entries that disable none of `files`.
    pub fn idle<'a>(&self, files: impl Iterator<Item = Candidate<'a>> + Clone) -> Vec<&str> {
        let is_idle = |entry: &&Entry| !files.clone().any(|file| entry.covers(&file));
        self.0.iter().filter(is_idle).map(|entry| &*entry.text).collect()
    }
}

impl Entry {
    fn covers(&self, file: &Candidate<'_>) -> bool {
        // Which file has an Addon's name can depend on which came first, so that name counts last.
        let is_named = fits(&self.text, file.path)
            || self.lower.contains(file.path)
            || (!self.fits_a_file && self.text == file.addon);
        self.text.strip_prefix("addon/") == Some(file.addon) || (is_named && !self.spares(file))
    }

    fn spares(&self, file: &Candidate<'_>) -> bool {
        let is_for_lower = !self.lower.is_empty() || file.spared_by.contains(&self.text);
        is_for_lower && file.is_operators && !self.lower.contains(file.path)
    }
}

/// By its path, with or without the extension, by its file's name without that, or by one of its folders.
fn fits(entry: &str, path: &RelPath) -> bool {
    // Most paths are told apart by this alone, and all are asked at each change of a file.
    if !path.as_str().contains(entry) {
        return false;
    }
    [path.as_str(), path.without_extension(), path.stem()].contains(&entry)
        || path.folders().any(|it| it == entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of `files` is `LAYER:PATH:ADDON`, where the layer `v` is a vendor's. Returns the paths that are disabled.
    fn disabled(entry: &str, files: &str, spared_by: &[&str]) -> String {
        let read = |file| {
            let parts: Vec<&str> = str::split(file, ':').collect();
            (RelPath::from(parts[1]), parts[0] != "v", parts[2])
        };
        let files: Vec<_> = files.split(' ').map(read).collect();
        let disabling =
            Disabling::of(&[entry.to_owned()].into(), files.iter().map(|(path, own, _)| (path, *own)));
        let spared_by = &spared_by.iter().map(|it| it.to_string()).collect();
        let is_off = |(path, is_operators, addon): &&(RelPath, bool, &str)| {
            disabling.entry_for(&Candidate { path, addon, is_operators: *is_operators, spared_by }).is_some()
        };
        files.iter().filter(is_off).map(|(path, ..)| path.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_entry_is_a_path_a_stem_a_folder_or_an_addons_name() {
        for entry in
            ["cni", "addon/cni", "cni.v2", "net", "net/edge/", "./net/edge/cni.v2.yaml", "net/edge/cni.v2"]
        {
            assert_eq!(disabled(entry, "o:net/edge/cni.v2.yaml:cni", &[]), "net/edge/cni.v2.yaml", "{entry}");
        }
        for entry in ["edge", "ne", "", "/"] {
            assert_eq!(disabled(entry, "o:net/edge/cni.v2.yaml:cni", &[]), "", "{entry}");
        }
    }

    #[test]
    fn an_entry_means_the_same_whichever_file_came_first() {
        for (entry, files, expected) in [
            ("pos", "o:pos.sops.yaml:pos o:pos.yaml:pos-1", "pos.yaml"),
            ("addon/pos", "o:pos.sops.yaml:pos o:pos.yaml:pos-1", "pos.sops.yaml"),
            ("t", "v:t.yaml:t-1 o:in/t.yaml:t o:t/extra.yaml:extra", "t.yaml"),
            ("t", "v:t.v2.yaml:t-v2 o:in/t.yaml:t", "t.v2.yaml"),
            ("t", "v:t.yaml:t o:t.yaml:t", "t.yaml t.yaml"),
            ("m", "v:m/a.yaml:a o:m/b.yaml:b", "m/a.yaml"),
            ("in/t.yaml", "v:t.yaml:t o:in/t.yaml:in-t", "in/t.yaml"),
            ("t", "o:a/t.yaml:t o:b/t.yaml:b-t", "a/t.yaml b/t.yaml"),
            ("shop", "o:apps/shop:apps-shop", "apps/shop"),
        ] {
            assert_eq!(disabled(entry, files, &[]), expected, "{entry} among {files}");
        }
        assert_eq!(disabled("t", "o:in/t.yaml:t", &["t"]), "", "after the vendor has dropped its file");
    }
}
