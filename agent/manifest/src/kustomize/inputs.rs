//! Follows a kustomization to every file that its build reads. All paths are relative to the layer, whose root is "".

use std::collections::{BTreeMap, BTreeSet};

use super::references::{FILE_NAMES, References, Role, documents};
use crate::fill::has_stand_in;
use crate::text::brief;

const MOST_PATHS: usize = 10_000;
const LONGEST_PATH: usize = 1024;

#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    File,
    Folder,
    Missing,
    /// A link that leads out of the layer.
    Outside,
}

/// The files of a layer.
pub trait Tree {
    fn entry(&mut self, path: &str) -> Entry;
    /// `None` if the file cannot be read now.
    fn read(&mut self, path: &str) -> Option<Vec<u8>>;
}

/// All that one build reads.
#[derive(Debug, Default)]
pub struct Inputs {
    pub folder: String,
    pub files: BTreeMap<String, Role>,
    /// The other folders that it takes for kustomizations.
    pub bases: BTreeSet<String>,
    /// The first reason why it cannot be built, with the way out. The rest is followed all the same.
    pub fault: Option<String>,
    /// It is only meant to be used by others.
    pub is_component: bool,
    /// The highest folder that any of its paths passes through.
    pub(super) top: String,
    pub(super) name_prefixes: Vec<String>,
    pub(super) name_suffixes: Vec<String>,
    pub(super) secret_literals: Vec<String>,
}

/// Whether `path` is `folder`, or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// One path to look at.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    path: String,
    role: Role,
    /// The folder that the paths in a plugin's configuration start from: that of the kustomization that runs it.
    runner: String,
}

struct Search<'a> {
    tree: &'a mut dyn Tree,
    inputs: Inputs,
    seen: BTreeSet<Step>,
    /// Each with the file that names it, and what that has written.
    pending: Vec<(Step, String, String)>,
}

impl Inputs {
    pub fn of(folder: &str, tree: &mut dyn Tree) -> Self {
        let inputs = Self { folder: folder.into(), top: folder.into(), ..Self::default() };
        let mut search = Search { tree, inputs, seen: BTreeSet::new(), pending: Vec::new() };
        if !search.enter(&Step { path: folder.into(), role: Role::Resource, runner: String::new() }) {
            search.inputs.fault = Some("it has no kustomization.yaml; add one".into());
        }
        while let Some((step, file, written)) = search.pending.pop() {
            if let Err(why) = search.visit(&step) {
                search.fail(&file, &format!("{written} {why}"));
            }
        }
        search.inputs
    }

    /// Its folder, and the files and folders elsewhere that it uses. A slip such as `..` does not take all around it.
    pub fn parts(&self) -> impl Iterator<Item = &String> {
        let is_elsewhere = |part: &&String| !is_within(part, &self.folder) && !is_within(&self.folder, part);
        self.bases.iter().chain(self.files.keys()).filter(is_elsewhere).chain([&self.folder])
    }

    /// `path` as the addon's own kustomization would write it, for messages.
    pub fn shown(&self, path: &str) -> String {
        let (mut shared, mut up) = (self.folder.as_str(), String::new());
        while !is_within(path, shared) {
            shared = parent(shared);
            up += "../";
        }
        up + path[shared.len()..].trim_start_matches('/')
    }
}

impl Search<'_> {
    fn fail(&mut self, file: &str, why: &str) {
        if self.inputs.fault.is_none() {
            self.inputs.fault = Some(format!("{}: {why}", self.inputs.shown(file)));
        }
    }

    fn visit(&mut self, step: &Step) -> Result<(), &'static str> {
        let entry = self.tree.entry(&step.path);
        let may_be_base = matches!(step.role, Role::Resource | Role::Plugin);
        if may_be_base && matches!(entry, Entry::Folder | Entry::Outside) && step.path != self.inputs.folder {
            self.inputs.bases.insert(step.path.clone());
        }
        match entry {
            Entry::Missing => Err("does not exist; add it, or take it off the list"),
            Entry::Outside => Err("is a link that leads out of the layer; copy what it points to"),
            Entry::Folder if may_be_base && self.enter(step) => Ok(()),
            Entry::Folder if may_be_base => Err("has no kustomization.yaml; add one, or list its files"),
            Entry::Folder => Err("is a folder; name a file"),
            Entry::File => {
                let role = self.inputs.files.entry(step.path.clone()).or_insert(step.role);
                *role = step.role.min(*role);
                if step.role == Role::Plugin {
                    // kustomize says what is wrong with one that does not parse.
                    let plugins = self.tree.read(&step.path).and_then(|bytes| documents(&bytes).ok());
                    let references = References::of_plugins(&plugins.unwrap_or_default());
                    self.follow(references, &step.path, &step.runner, None);
                }
                Ok(())
            }
        }
    }

    /// Reads the kustomization of a folder. False if it has none.
    fn enter(&mut self, step: &Step) -> bool {
        let folder = &step.path;
        let mut has_one = false;
        for file in FILE_NAMES.map(|name| join(folder, name)) {
            match self.tree.entry(&file) {
                Entry::Missing | Entry::Folder => continue,
                Entry::Outside => {
                    self.fail(&file, "it is a link that leads out of the layer; copy what it points to")
                }
                Entry::File if has_one => self.fail(&file, "its folder has two kustomizations; remove one"),
                Entry::File => {}
            }
            has_one = true;
            let Some(bytes) = self.read_kustomization(&file) else { continue };
            let references = match documents(&bytes) {
                Ok(documents) => documents.first().map(References::of_kustomization).unwrap_or_default(),
                Err(error) => {
                    self.fail(&file, &error.to_string());
                    References::guessed_from(&bytes)
                }
            };
            if *folder == self.inputs.folder {
                self.inputs.is_component = references.is_component;
            }
            self.follow(references, &file, folder, (step.role == Role::Plugin).then_some(&step.runner));
        }
        has_one
    }

    fn read_kustomization(&mut self, file: &str) -> Option<Vec<u8>> {
        if self.tree.entry(file) == Entry::Outside {
            return None;
        }
        self.inputs.files.insert(file.into(), Role::Kustomization);
        self.tree.read(file)
    }

    /// The paths of `references` start from `folder`. With a `runner`, its resources configure that folder's plugins.
    fn follow(&mut self, references: References, file: &str, folder: &str, runner: Option<&String>) {
        self.inputs.name_prefixes.extend(references.name_prefixes);
        self.inputs.name_suffixes.extend(references.name_suffixes);
        self.inputs.secret_literals.extend(references.secret_literals);
        if let Some(refusal) = references.refusal {
            self.fail(file, &refusal);
        }
        for (written, role) in references.paths.into_iter().rev() {
            let path = match self.resolve(folder, &written) {
                Ok(path) => path,
                Err(why) => {
                    self.fail(file, &why);
                    continue;
                }
            };
            let step = match (role, runner) {
                (Role::Resource, Some(runner)) => Step { path, role: Role::Plugin, runner: runner.clone() },
                (Role::Plugin, _) => Step { path, role, runner: folder.into() },
                _ => Step { path, role, runner: String::new() },
            };
            if self.seen.len() >= MOST_PATHS {
                return self.fail(
                    file,
                    &format!("the build reads more than the limit of {MOST_PATHS} files; split it"),
                );
            }
            if self.seen.insert(step.clone()) {
                self.pending.push((step, file.into(), brief(&written, 200)));
            }
        }
    }

    fn resolve(&mut self, folder: &str, written: &str) -> Result<String, String> {
        if has_stand_in(written) {
            return Err("a path has a variable in it, which cannot choose files; write the path out".into());
        }
        if is_remote(written) {
            return Err(format!(
                "{} is remote, and a build has no network; copy it into the layer, as `kustomize localize` does",
                brief(without_login(written), 200)
            ));
        }
        let outside =
            || format!("{} lies outside the layer; copy it in, and use a relative path", brief(written, 200));
        if written.starts_with('/') {
            return Err(outside());
        }
        let mut path = folder.to_owned();
        for part in written.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part != ".." {
                path = join(&path, part);
            } else if path.is_empty() {
                return Err(outside());
            } else {
                path.truncate(parent(&path).len());
            }
            if path.len() > LONGEST_PATH {
                return Err(format!("a path is longer than the limit of {LONGEST_PATH} bytes; shorten it"));
            }
            if is_within(&self.inputs.top, &path) {
                self.inputs.top.clone_from(&path);
            }
        }
        Ok(path)
    }
}

/// A URL, or one of the ways in which Git names a repository.
fn is_remote(written: &str) -> bool {
    let host = written.split('/').next().unwrap_or_default().to_ascii_lowercase();
    written.contains("://")
        || written.contains("?ref=")
        || host.starts_with("git::")
        || host.starts_with("github.com:")
        || (host == "github.com" && written.contains('/'))
        || (host.contains('@') && host.contains(':'))
}

/// A login or a query can hold a token.
fn without_login(url: &str) -> &str {
    let url = url.split('?').next().unwrap_or_default();
    url.rsplit_once('@').map_or(url, |(_, rest)| rest)
}
