//! The manifests directory: what is in it, and when that changes. Nothing here writes to it.

mod directory;
mod files;
mod read;
mod scanner;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;

pub use directory::Directory;
pub use walk::list;

use crate::digest::sha256;
use crate::manifest::{self, Object, ParseError, Warning};
use crate::settings::Settings;
use crate::store::Store;
use scanner::Message;

/// A path below the manifests directory, as printable text. The identity of an addon.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RelPath(Arc<str>);

impl RelPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The folders that hold this path, nearest first, without the root.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.rmatch_indices('/').map(|(end, _)| &self.0[..end])
    }
}

impl From<&str> for RelPath {
    fn from(path: &str) -> Self {
        Self(crate::text::printable(path).into())
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The content of a file that parsed.
#[derive(Debug)]
pub struct Manifest {
    pub objects: Vec<Object>,
    pub warnings: Vec<Warning>,
    /// Of the bytes on disk.
    pub sha256: String,
    /// What nodes compare: the same as `sha256`, unless variables were filled in.
    pub checksum: String,
    /// The last good content from an earlier run.
    pub is_from_store: bool,
}

impl Manifest {
    pub fn parse(bytes: &[u8], vars: &BTreeMap<String, String>) -> Result<Self, ParseError> {
        let manifest::Parsed { mut objects, warnings } = manifest::parse(bytes, vars)?;
        objects.shrink_to_fit();
        let on_disk = sha256(bytes);
        let filled = (!vars.is_empty()).then(|| manifest::text(bytes, vars));
        let filled = filled.filter(|filled| *filled != manifest::text(bytes, &BTreeMap::new()));
        Ok(Self {
            objects,
            warnings,
            checksum: filled.map_or_else(|| on_disk.clone(), sha256),
            sha256: on_disk,
            is_from_store: false,
        })
    }
}

/// What a file holds right now.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Good,
    /// No bytes, or only white space. It counts as removed.
    Empty,
    /// Still being written, or large and still being parsed.
    Unfinished,
    Broken(ParseError),
    Unreadable(String),
}

#[derive(Debug, Clone)]
pub struct File {
    pub condition: Condition,
    /// The last content that parsed. It stays in force while the file is unfinished, broken or unreadable.
    pub manifest: Option<Arc<Manifest>>,
    /// Since when it has been as it is.
    pub since: Instant,
}

/// What one look at the directory found.
pub struct Update {
    /// The files that changed, in order. `None` for one that is gone.
    pub files: Vec<(RelPath, Option<File>)>,
    pub directory: Arc<Directory>,
}

/// A handle on the thread that follows the directory.
#[derive(Clone)]
pub struct Source {
    messages: Sender<Message>,
    settings: Arc<Settings>,
}

impl Source {
    /// Calls `deliver` with the whole directory, and then with each change.
    pub fn start(
        settings: Arc<Settings>,
        store: Store,
        deliver: impl FnMut(Update) + Send + 'static,
    ) -> std::io::Result<Self> {
        let messages = scanner::spawn(settings.clone(), store, Box::new(deliver))?;
        Ok(Self { messages, settings })
    }

    /// Returns once the directory as it is now has been delivered. False if the thread is gone.
    pub async fn catch_up(&self) -> bool {
        self.ask(Message::CatchUp).await
    }

    /// Whether the thread answers.
    pub async fn ping(&self) -> bool {
        self.ask(Message::Ping).await
    }

    async fn ask(&self, question: fn(oneshot::Sender<()>) -> Message) -> bool {
        let (done, answer) = oneshot::channel();
        self.messages.send(question(done)).is_ok() && answer.await.is_ok()
    }

    /// Reads every file again, whatever its timestamps say.
    pub fn reread(&self) {
        self.messages.send(Message::Reread).ok();
    }

    pub fn stop(&self) {
        self.messages.send(Message::Stop).ok();
    }

    /// For each of `names` that stands as a word in one of `files`, that file. They need not parse.
    pub async fn mentions(
        &self,
        files: Vec<RelPath>,
        names: BTreeSet<Arc<str>>,
    ) -> BTreeMap<Arc<str>, RelPath> {
        let settings = self.settings.clone();
        let search = move || {
            let mut found = BTreeMap::new();
            for file in files {
                let bytes = read::as_it_is(&settings.manifests_dir.join(Path::new(file.as_str())));
                let text = manifest::text(&bytes, &settings.vars);
                let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '.' | '_');
                let words: std::collections::HashSet<_> =
                    text.split(|c| !is_in_name(c)).map(|word| word.trim_end_matches('.')).collect();
                let stands = |name: &str| {
                    words.contains(name) || (!name.chars().all(is_in_name) && text.contains(name))
                };
                found.extend(
                    names.iter().filter(|name| stands(name)).map(|name| (name.clone(), file.clone())),
                );
            }
            found
        };
        tokio::task::spawn_blocking(search).await.unwrap_or_default()
    }
}
