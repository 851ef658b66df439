//! Reads each changed file, and keeps its last good content.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Condition, File, Revision, Update};
use crate::manifest::{self, Mentions};
use crate::owner::RelPath;
use crate::source::{Content, Directory, Reader};
use crate::store::{Store, Table};

/// Larger files take turns on a thread of their own, so that they delay no others and bound the memory.
const LARGE_FILE: usize = 2 << 20;
const NEVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

type Vars = BTreeMap<String, String>;

pub struct Stage {
    state: Arc<Mutex<State>>,
    vars: Vars,
    large_is_waiting: SyncSender<()>,
}

struct State {
    vars: Vars,
    store: Store,
    files: BTreeMap<RelPath, File>,
    /// Only the newest content of each large file.
    waiting: BTreeMap<RelPath, Content>,
    changed: Vec<RelPath>,
    /// `None` until the first batch has ended.
    directory: Option<Arc<Directory>>,
    deliver: Box<dyn FnMut(Update) + Send>,
}

impl Stage {
    /// Calls `deliver` with every file, and then with each change.
    pub fn start(
        vars: Vars,
        store: Store,
        deliver: impl FnMut(Update) + Send + 'static,
    ) -> std::io::Result<Self> {
        let (files, waiting, changed, directory) = Default::default();
        let state = State {
            vars: vars.clone(),
            store,
            files,
            waiting,
            changed,
            directory,
            deliver: Box::new(deliver),
        };
        let (state, (large_is_waiting, signals)) = (Arc::new(Mutex::new(state)), sync_channel(1));
        let (shared, own_vars) = (state.clone(), vars.clone());
        let parse_large =
            move || signals.iter().for_each(|()| while read_next(&shared, &own_vars).is_some() {});
        std::thread::Builder::new().name("parse".into()).spawn(parse_large)?;
        Ok(Self { state, vars, large_is_waiting })
    }
}

impl Reader for Stage {
    fn changed(&mut self, path: RelPath, content: Option<Content>) {
        let mut state = self.state.lock();
        state.waiting.remove(&path);
        match content {
            Some(content) if bytes_of(&content).len() > LARGE_FILE => {
                state.set(&path, Some((bare(Condition::Unfinished), None)));
                state.waiting.insert(path, content);
                self.large_is_waiting.try_send(()).ok();
            }
            content => state.set(&path, content.map(|content| read(content, &self.vars))),
        }
    }

    fn publish(&mut self, directory: Arc<Directory>) {
        let mut state = self.state.lock();
        if state.directory.replace(directory).is_none() {
            // The stored content of files that went while the agent was down.
            for (key, _) in state.store.entries(Table::Contents) {
                if !state.files.contains_key(&RelPath::from(&*String::from_utf8_lossy(&key))) {
                    state.store.remove(Table::Contents, key);
                }
            }
        }
        state.publish();
    }
}

/// `None` if no large file is waiting.
fn read_next(shared: &Mutex<State>, vars: &Vars) -> Option<()> {
    let since = |state: &State, path: &RelPath| state.files.get(path).map(|file| file.since);
    let mut state = shared.lock();
    let (path, content) = state.waiting.pop_first()?;
    let began = since(&state, &path);
    let file = parking_lot::MutexGuard::unlocked(&mut state, || read(content, vars));
    if since(&state, &path) == began {
        // Amid a batch, it goes out with the rest.
        let is_alone = state.changed.is_empty();
        state.set(&path, Some(file));
        is_alone.then(|| state.publish());
    }
    Some(())
}

fn bytes_of(content: &Content) -> &[u8] {
    match content {
        Content::Whole { bytes, .. } | Content::Partial(bytes) => bytes,
        Content::Unreadable(_) | Content::Dangling(_) => &[],
    }
}

fn bare(condition: Condition) -> File {
    File { condition, revision: None, mentions: None, since: Instant::now(), settles_at: Instant::now() }
}

/// With the bytes, if they are good.
fn read(content: Content, vars: &Vars) -> (File, Option<Vec<u8>>) {
    let mentions = |bytes: &[u8]| Some(Arc::new(Mentions::of(&manifest::text(bytes, vars))));
    let file = match content {
        Content::Unreadable(cause) => bare(Condition::Unreadable(cause)),
        Content::Dangling(cause) => bare(Condition::Dangling(cause)),
        Content::Partial(bytes) => File { mentions: mentions(&bytes), ..bare(Condition::Unfinished) },
        Content::Whole { bytes, settles_at, .. } if Revision::is_blank(&bytes) => {
            File { settles_at, ..bare(Condition::Empty) }
        }
        Content::Whole { bytes, settles_at, is_skipped } => match Revision::build(&bytes, vars) {
            Ok(revision) => {
                let (revision, mentions) =
                    (Some(Arc::new(revision)), is_skipped.then(|| mentions(&bytes)).flatten());
                return (File { revision, mentions, settles_at, ..bare(Condition::Good) }, Some(bytes));
            }
            Err(error) => File { mentions: mentions(&bytes), ..bare(Condition::Broken(error)) },
        },
    };
    (file, None)
}

impl State {
    fn set(&mut self, path: &RelPath, read: Option<(File, Option<Vec<u8>>)>) {
        self.changed.push(path.clone());
        let (key, before) = (Vec::from(path.as_str()), self.files.remove(path));
        let Some((mut file, good_bytes)) = read else { return self.store.remove(Table::Contents, key) };
        let stored = || self.store.get(Table::Contents, &key);
        match (good_bytes, before) {
            _ if file.condition == Condition::Empty => self.store.remove(Table::Contents, key),
            (Some(bytes), None) if stored().as_ref() == Some(&bytes) => {}
            (Some(bytes), _) => self.store.put(Table::Contents, key, bytes),
            (None, Some(before)) => {
                file.revision = before.revision;
                // The writer went on before it had settled, so it was only a first part.
                if before.settles_at > file.since {
                    file.settles_at = file.since + NEVER;
                }
            }
            (None, None) => {
                let revision = stored().and_then(|bytes| Revision::build(&bytes, &self.vars).ok());
                file.revision =
                    revision.map(|revision| Arc::new(Revision { is_from_store: true, ..revision }));
            }
        }
        self.files.insert(path.clone(), file);
    }

    fn publish(&mut self) {
        let Some(directory) = self.directory.clone() else { return };
        let files =
            self.changed.drain(..).map(|path| (path.clone(), self.files.get(&path).cloned())).collect();
        (self.deliver)(Update { files, directory });
    }
}
