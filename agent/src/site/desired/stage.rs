//! Reads each changed file for the site, and keeps the site's memory in the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{Sender, channel};

use super::layer_history::LayerHistory;
use super::reading::KeyVersion;
use super::{Condition, FileRevision, Original, Pin, Reading, Recipe, Site, Text, Update};
use crate::digest::sha256;
use crate::machine::Threads;
use crate::manifest::{self, Encrypted, RelPath};
use crate::site::source::{Content, Directory, LayerId, Reader};
use crate::store::{Storage, Table};

/// Larger files take turns on a thread of their own, so that they delay no others and bound the memory.
const LARGE_FILE: usize = 2 << 20;

#[derive(Clone)]
pub struct Stage {
    state: Arc<Mutex<State>>,
    pub reading: Arc<Reading>,
    large_is_waiting: Sender<()>,
}

struct State {
    site: Site,
    store: Arc<dyn Storage>,
    reading: Arc<Reading>,
    /// Only the newest content of each large file, by rank and path.
    waiting: BTreeMap<(usize, RelPath), Content>,
    /// The files that other keys might open, with the keys that did not.
    locked: BTreeMap<(usize, RelPath), KeyVersion>,
    /// The keys that did not open all that the store has.
    store_is_locked_to: Option<KeyVersion>,
    /// The ranks of the layers that have not been listed yet. Until then nothing is handed on.
    unlisted: Vec<usize>,
    stored_layer_history: LayerHistory,
    /// At start, the store knew nothing of the operator's directory.
    began_blank: bool,
    deliver: Box<dyn FnMut(Update) + Send>,
}

/// Gathers one layer's batch of changes.
pub struct LayerReader {
    stage: Stage,
    rank: usize,
    layer: LayerId,
    /// With the content of a large file.
    batch: Vec<(RelPath, Option<Text>, Option<Content>)>,
}

impl Stage {
    /// Calls `deliver` with every file, and then with each change.
    pub fn start(
        mut site: Site,
        reading: Reading,
        store: Arc<dyn Storage>,
        threads: &Threads,
        deliver: impl FnMut(Update) + Send + 'static,
    ) -> std::io::Result<Self> {
        site.layer_history =
            store.get(Table::Layers, &[]).and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        let (reading, (large_is_waiting, mut signals)) = (Arc::new(reading), channel(1));
        let state = Arc::new(Mutex::new(State {
            unlisted: (0..site.layout().0.len()).collect(),
            stored_layer_history: site.layer_history.clone(),
            began_blank: !site.layer_history.has_seen(&LayerId::Operator),
            reading: reading.clone(),
            waiting: BTreeMap::new(),
            locked: BTreeMap::new(),
            store_is_locked_to: None,
            deliver: Box::new(deliver),
            site,
            store,
        }));
        let shared = state.clone();
        threads.start_loop("parse", async move {
            while signals.recv().await.is_some() {
                while read_next(&shared).is_some() {}
            }
        })?;
        Ok(Self { state, reading, large_is_waiting })
    }

    pub fn reader(&self, rank: usize) -> LayerReader {
        let layer = self.state.lock().site.layout().0[rank].0.id.clone();
        LayerReader { stage: self.clone(), rank, layer, batch: Vec::new() }
    }

    /// A copy to try changes on.
    pub fn site(&self) -> Site {
        self.state.lock().site.clone()
    }

    /// Says that the deploy is over. Blocks.
    pub fn let_go(&self) {
        self.state.lock().publish(true);
    }

    /// Blocks.
    pub fn pin(&self, path: &RelPath, pin: Pin) {
        let mut state = self.state.lock();
        let concerns_patches = pin.patches.is_some();
        if state.site.set_pin(path, pin) {
            state.publish(concerns_patches);
        }
    }

    /// Says which of the server's files have an Addon in the cluster. Blocks.
    pub fn set_server_addons(&self, paths: BTreeSet<RelPath>) {
        let mut state = self.state.lock();
        state.site.set_server_addons(paths);
        state.publish(false);
    }

    /// Whether the operator's directory may hold what this node knows nothing of. Blocks.
    pub fn lacks_operators_layer(&self) -> bool {
        let State { site, began_blank, .. } = &*self.state.lock();
        *began_blank && site.layer_history.lacks_operators_layer(site.layout())
    }

    /// Whether a file that is missing from the operator's directory would go unnoticed. Blocks.
    pub fn began_blank(&self) -> bool {
        self.state.lock().began_blank
    }
}

impl Reader for LayerReader {
    fn changed(&mut self, path: RelPath, content: Option<Content>) {
        let (text, large) = match content {
            Some(content) if can_wait(&content) => (Some(Text::bare(Condition::Unfinished)), Some(content)),
            content => (content.map(|it| Text::read(it, &path, &self.layer, &self.stage.reading)), None),
        };
        self.batch.push((path, text, large));
    }

    fn publish(&mut self, directory: Arc<Directory>) {
        let (mut state, rank) = (self.stage.state.lock(), self.rank);
        for (path, text, large) in std::mem::take(&mut self.batch) {
            state.set_text(rank, &path, text);
            match large {
                Some(content) => state.waiting.insert((rank, path), content),
                None => state.waiting.remove(&(rank, path)),
            };
        }
        state.site.set_directory(rank, directory);
        if state.unlisted == [rank] {
            let has_contents = state.load();
            state.began_blank &= !has_contents;
        } else if state.store_is_locked_to.is_some_and(|keys| keys != state.reading.key_version()) {
            state.load();
        }
        state.unlisted.retain(|other| *other != rank);
        state.publish(false);
        if !state.waiting.is_empty() {
            self.stage.large_is_waiting.try_send(()).ok();
        }
    }

    fn retries(&mut self) -> Option<Vec<RelPath>> {
        let state = self.stage.state.lock();
        let locked = state.locked.iter().filter(|((rank, _), _)| *rank == self.rank);
        let locked: Vec<_> = locked.map(|((_, path), tried)| (path.clone(), *tried)).collect();
        drop(state);
        let (keys, _) = (!locked.is_empty()).then(|| self.stage.reading.look_at_keys())?;
        Some(locked.into_iter().filter(|(_, tried)| *tried != keys).map(|(path, _)| path).collect())
    }
}

/// Patches cannot: other files would go ahead without them.
fn can_wait(content: &Content) -> bool {
    let (Content::Whole { bytes, .. } | Content::Partial(bytes)) = content else { return false };
    let may_patch =
        |text: &str| text.contains("manifestd.io/v1") || (Encrypted::seems(text) && text.contains("target"));
    bytes.len() > LARGE_FILE && !may_patch(&manifest::text(bytes, &BTreeMap::new()))
}

/// `None` if no large file is waiting.
fn read_next(shared: &Mutex<State>) -> Option<()> {
    let mut state = shared.lock();
    let ((rank, path), content) = state.waiting.pop_first()?;
    let since =
        |state: &State| state.site.texts(&path).iter().find(|(at, _)| *at == rank).map(|(_, it)| it.since);
    let began = since(&state);
    let layer = state.site.layout().0[rank].0.clone();
    let reading = state.reading.clone();
    let text = MutexGuard::unlocked(&mut state, || Text::read(content, &path, &layer.id, &reading));
    if since(&state) == began {
        state.set_text(rank, &path, Some(text));
        state.publish(false);
    }
    Some(())
}

impl State {
    fn set_text(&mut self, rank: usize, path: &RelPath, text: Option<Text>) {
        match text.as_ref().and_then(|text| text.tried_keys) {
            Some(keys) => self.locked.insert((rank, path.clone()), keys),
            None => self.locked.remove(&(rank, path.clone())),
        };
        self.site.set_text(rank, path, text);
    }

    /// Tells the site the last good revisions of the run before, where it has none. Says whether the store has files
    /// of the operator's.
    fn load(&mut self) -> bool {
        let mut parsed = HashMap::new();
        let keys = self.reading.key_version();
        // For each file that cannot be decrypted, those that it had a part in.
        let mut sealed = BTreeMap::<_, Vec<_>>::new();
        let mut stored: BTreeMap<_, _> =
            self.store.entries(Table::Contents).into_iter().map(|(k, v)| (k, Err(v))).collect();
        let has_contents = !stored.is_empty();
        let recipes = self.store.entries(Table::Recipes).into_iter();
        stored.extend(
            recipes
                .filter_map(|(key, value)| Some((key, Ok(serde_json::from_slice::<Recipe>(&value).ok()?)))),
        );
        for (key, entry) in stored {
            let path = RelPath::from(&*String::from_utf8_lossy(&key));
            if self.site.last_good(&path).is_some() {
                continue;
            }
            let mut obstacle = None;
            // Most files are as they were, and need no second reading.
            let mut read = |bytes: &[u8], path: &RelPath, layer: &LayerId| {
                let checksum = sha256(bytes);
                let mut known = self.site.texts(path).iter().filter_map(|(_, text)| text.original.as_ref());
                let read = || {
                    Original::read(bytes, path, layer, &self.reading).map(Arc::new).map_err(|it| it.message)
                };
                match known.find(|it| it.sha256 == checksum && it.layer == *layer) {
                    Some(original) => Ok(original.clone()),
                    None => parsed.entry((path.clone(), checksum)).or_insert_with(read).clone().inspect_err(
                        |_| {
                            obstacle = Encrypted::seems(&manifest::text(bytes, &BTreeMap::new()))
                                .then(|| path.clone())
                        },
                    ),
                }
            };
            let revision = match entry {
                Ok(recipe) => recipe.follow(read),
                Err(bytes) => read(&bytes, &path, &LayerId::Operator).map(|it| FileRevision::new(it, None)),
            };
            match (revision, obstacle.filter(|_| !self.site.texts(&path).is_empty())) {
                (Ok(revision), _) => self.site.set_last_good(&path, revision),
                // It stays in the store, as its key may yet come.
                (Err(_), Some(file)) => sealed.entry(file).or_default().push(path),
                (Err(_), None) => drop(self.site.unsaved.insert(path)),
            }
        }
        sealed.iter().for_each(|(file, targets)| self.site.set_was_for(file, targets));
        self.store_is_locked_to = (!sealed.is_empty()).then_some(keys);
        has_contents
    }

    fn publish(&mut self, is_quiet: bool) {
        if !self.unlisted.is_empty() {
            return;
        }
        let update = self.site.settle(is_quiet);
        (self.deliver)(update);
        std::mem::take(&mut self.site.unsaved).iter().for_each(|path| self.save(path));
        if self.site.layer_history != self.stored_layer_history {
            self.stored_layer_history = self.site.layer_history.clone();
            self.store.put(
                Table::Layers,
                Vec::new(),
                serde_json::to_vec(&self.stored_layer_history).unwrap_or_default(),
            );
        }
    }

    /// An older agent knows only the table of contents.
    fn save(&self, path: &RelPath) {
        let revision = self.site.last_good(path);
        let operators = revision.filter(|it| it.original.layer.is_operators());
        let content = operators.and_then(|it| it.original.bytes.unpack()).map(Vec::from);
        let recipe = revision.filter(|it| operators.is_none() || !it.hits.is_empty());
        let recipe = recipe.and_then(|revision| serde_json::to_vec(&Recipe::of(path, revision)).ok());
        for (table, value) in [(Table::Contents, content), (Table::Recipes, recipe)] {
            match value {
                Some(value) => self.store.put(table, path.as_str().into(), value),
                None => self.store.remove(table, path.as_str().into()),
            }
        }
    }
}
