//! What is known of each file, and what a new look changes about it. Content decides.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use tokio::time::Instant;

use super::read::{self, Stamp};
use super::scanner::Message;
use super::walk::Found;
use super::{Condition, File, Manifest, RelPath};
use crate::digest::Digest;
use crate::manifest::ParseError;
use crate::settings::Settings;
use crate::store::{Store, Table};

/// Two writes this close can leave the same timestamps on some file systems.
const STAMP_RESOLUTION: Duration = Duration::from_secs(2);
/// Larger files are parsed on a thread of their own, so that they delay no others.
const LARGE_FILE: usize = 2 << 20;

struct Known {
    file: File,
    /// Of the bytes that `file` stands for, or that are being parsed.
    digest: Option<Digest>,
    /// With when it was first seen.
    stamp: Option<(Stamp, Instant)>,
    /// Whether the same stamp means the same bytes.
    stamp_is_proof: bool,
}

pub(super) struct Parsed {
    path: RelPath,
    digest: Digest,
    bytes: Vec<u8>,
    result: Result<Manifest, ParseError>,
}

pub(super) struct Files {
    settings: Arc<Settings>,
    store: Store,
    scanner: Sender<Message>,
    /// Large files take turns, which bounds the memory that parsing takes.
    large_parse: Arc<parking_lot::Mutex<()>>,
    known: BTreeMap<RelPath, Known>,
    changed: BTreeSet<RelPath>,
    unfinished: Vec<RelPath>,
}

impl Files {
    pub fn new(settings: Arc<Settings>, store: Store, scanner: Sender<Message>) -> Self {
        let (known, changed, unfinished) = Default::default();
        Self { settings, store, scanner, large_parse: Arc::default(), known, changed, unfinished }
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        self.known.contains_key(path)
    }

    pub fn retain(&mut self, exists: impl Fn(&RelPath) -> bool) {
        for (path, _) in self.known.extract_if(.., |path, _| !exists(path)) {
            self.store.remove(Table::Contents, key(&path));
            self.changed.insert(path);
        }
    }

    /// Drops the stored content of files that went while the agent was down.
    pub fn sweep_store(&self) {
        for (key, _) in self.store.entries(Table::Contents) {
            if !self.contains(&RelPath::from(&*String::from_utf8_lossy(&key))) {
                self.store.remove(Table::Contents, key);
            }
        }
    }

    pub fn distrust_stamps(&mut self) {
        self.known.values_mut().for_each(|known| known.stamp_is_proof = false);
    }

    pub fn look(&mut self, path: &RelPath, found: Found, seen_writing: bool) {
        let stamp = found.as_ref().ok().map(Stamp::of);
        let before = self.known.get(path);
        let same_since = before.and_then(|known| known.stamp).filter(|(known, _)| Some(*known) == stamp);
        if same_since.is_some() && before.is_some_and(|known| known.stamp_is_proof) {
            return;
        }
        let known_digest = before.and_then(|known| known.digest);
        let on_disk = self.settings.manifests_dir.join(path.as_str());
        let bytes = match found.and_then(|meta| read::finished(&on_disk, &meta, seen_writing)) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return self.set_unfinished(path),
            Err(cause) => return self.set(path, Condition::Unreadable(cause), None, None),
        };
        let digest = Digest::of(&bytes);
        if known_digest != Some(digest) {
            self.parse(path, digest, bytes);
        }
        if let Some(known) = self.known.get_mut(path) {
            known.stamp = same_since.or(stamp.map(|stamp| (stamp, Instant::now())));
            known.stamp_is_proof = same_since.is_some_and(|(_, since)| since.elapsed() > STAMP_RESOLUTION);
        }
    }

    pub fn set_unfinished(&mut self, path: &RelPath) {
        self.set(path, Condition::Unfinished, None, None);
        self.unfinished.push(path.clone());
    }

    fn parse(&mut self, path: &RelPath, digest: Digest, bytes: Vec<u8>) {
        let is_blank =
            |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, 0 | 0xbb | 0xbf | 0xef | 0xfe | 0xff);
        if bytes.iter().all(is_blank) && crate::manifest::text(&bytes, &BTreeMap::new()).trim().is_empty() {
            self.store.remove(Table::Contents, key(path));
            return self.set(path, Condition::Empty, Some(digest), None);
        }
        let (is_large, settings, owned_path) =
            (bytes.len() > LARGE_FILE, self.settings.clone(), path.clone());
        let parse = move || Parsed {
            result: Manifest::parse(&bytes, &settings.vars),
            path: owned_path,
            digest,
            bytes,
        };
        if !is_large {
            return self.record(parse());
        }
        let (scanner, turn) = (self.scanner.clone(), self.large_parse.clone());
        let spawned = std::thread::Builder::new().name("parse".into()).spawn(move || {
            let _turn = turn.lock();
            scanner.send(Message::Parsed(parse())).ok();
        });
        match spawned {
            Ok(_) => self.set(path, Condition::Unfinished, Some(digest), None),
            Err(_) => self.set_unfinished(path),
        }
    }

    /// Takes the result for a large file, unless the file has changed again.
    pub fn accept(&mut self, parsed: Parsed) {
        if self.known.get(&parsed.path).is_some_and(|known| known.digest == Some(parsed.digest)) {
            self.record(parsed);
        }
    }

    fn record(&mut self, Parsed { path, digest, bytes, result }: Parsed) {
        match result {
            Ok(manifest) => {
                if self.contains(&path)
                    || self.store.get(Table::Contents, &key(&path)).as_ref() != Some(&bytes)
                {
                    self.store.put(Table::Contents, key(&path), bytes);
                }
                self.set(&path, Condition::Good, Some(digest), Some(Arc::new(manifest)));
            }
            Err(error) => self.set(&path, Condition::Broken(error), Some(digest), None),
        }
    }

    fn set(
        &mut self,
        path: &RelPath,
        condition: Condition,
        digest: Option<Digest>,
        parsed: Option<Arc<Manifest>>,
    ) {
        let before = self.known.get(path);
        if before.is_some_and(|known| known.file.condition == condition && known.digest == digest) {
            return;
        }
        let last_good = || match before {
            _ if condition == Condition::Empty => None,
            Some(known) => known.file.manifest.clone(),
            None => {
                let stored = self.store.get(Table::Contents, &key(path))?;
                let manifest = Manifest::parse(&stored, &self.settings.vars).ok()?;
                Some(Arc::new(Manifest { is_from_store: true, ..manifest }))
            }
        };
        let file = File { manifest: parsed.or_else(last_good), condition, since: Instant::now() };
        self.known.insert(path.clone(), Known { file, digest, stamp: None, stamp_is_proof: false });
        self.changed.insert(path.clone());
    }

    /// The files to look at again, since no event may come for them.
    pub fn take_unfinished(&mut self) -> Vec<RelPath> {
        std::mem::take(&mut self.unfinished)
    }

    pub fn take_changes(&mut self) -> Vec<(RelPath, Option<File>)> {
        let with_file = |path: RelPath| (path.clone(), self.known.get(&path).map(|known| known.file.clone()));
        std::mem::take(&mut self.changed).into_iter().map(with_file).collect()
    }
}

fn key(path: &RelPath) -> Vec<u8> {
    path.as_str().into()
}
