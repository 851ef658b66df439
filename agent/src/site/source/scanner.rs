//! The thread that turns inotify events and timers into updates. An event only says where to look.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use super::builds::{Builds, folder_of};
use super::files::{Files, STAMP_RESOLUTION};
use super::walk::{Activity, Found, Inode, Listing, inode, is_manifest_name, walk};
use super::{Directory, Layer, LayerId, Reader, ignore};
use crate::machine::{Disk, FileEvent, FolderWatcher, Machine, Metadata};
use crate::manifest::RelPath;
use crate::manifest::kustomize::FILE_NAMES;
use crate::runtime::Quiet;

/// How long a written file must be left alone before it is read.
const SETTLE: Duration = Duration::from_millis(20);
/// How long a command waits for a file that has just been written, and is not finished.
const COMMAND_PATIENCE: Duration = Duration::from_millis(250);
/// How often to look at an unfinished file, or for a directory that is missing.
const POLL: Duration = Duration::from_secs(1);
/// The least and the most time between rescans.
const RESCAN_EVERY: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(120));
/// For each file and folder. Keeps rescans near a hundredth of a percent of a core.
const RESCAN_PAUSE: Duration = Duration::from_millis(100);
/// Some writes change no timestamp: through mmap, or on another host.
const REREAD_EVERY: Duration = Duration::from_secs(15 * 60);
/// A write that is never closed, such as truncate(2), stops counting after this.
const WRITER_PATIENCE: Duration = Duration::from_secs(60);

pub(super) enum Message {
    Event(FileEvent),
    CatchUp(oneshot::Sender<()>),
    Settle(oneshot::Sender<()>),
    Ping(oneshot::Sender<()>),
    Reread,
    Stop,
}

struct Scanner {
    disk: Disk,
    root: PathBuf,
    /// A distribution's directory may be absent, or behind a link that an upgrade swaps.
    is_operators: bool,
    files: Files,
    directory: Arc<Directory>,
    /// Made when it is first needed, as it takes a thread.
    watcher: OnceCell<Option<Box<dyn FolderWatcher>>>,
    own_inbox: UnboundedSender<Message>,
    watched: HashMap<PathBuf, Inode>,
    warned_of_watches: bool,
    /// Each `.manifestdignore` as the last scan found it, by its folder.
    rule_files: BTreeMap<String, Metadata>,
    /// A server knows no kustomize, and applies the files of such a folder one by one.
    has_kustomize: bool,
    builds: Builds,
    /// Since when the files of the builds have looked as they do.
    builds_since: Instant,
    /// A kustomization may have come, gone or changed. Only a scan can tell what belongs to it.
    builds_are_stale: bool,
    /// When to look at single files, and whether they were renamed in.
    due: BTreeMap<RelPath, (Instant, bool)>,
    /// Files that were written and not yet closed.
    writing: HashMap<RelPath, Instant>,
    next_scan: Instant,
    next_reread: Instant,
    waiting: Vec<oneshot::Sender<()>>,
    /// The commands that wait for unfinished files, each with when it asked.
    settling: Vec<(oneshot::Sender<()>, Instant)>,
}

pub(super) fn spawn(
    machine: &Machine,
    layer: Layer,
    (own_inbox, messages): (UnboundedSender<Message>, UnboundedReceiver<Message>),
    quiet: Quiet,
    reader: Box<dyn Reader>,
) -> std::io::Result<()> {
    let scanner = Scanner {
        disk: machine.disk.clone(),
        watcher: OnceCell::new(),
        own_inbox,
        files: Files::new(machine.clone(), reader, quiet),
        is_operators: layer.id.is_operators(),
        has_kustomize: layer.id != LayerId::Server,
        builds: Builds::default(),
        builds_since: Instant::now(),
        builds_are_stale: false,
        root: layer.manifests,
        directory: Arc::default(),
        watched: HashMap::new(),
        warned_of_watches: false,
        rule_files: BTreeMap::new(),
        due: BTreeMap::new(),
        writing: HashMap::new(),
        next_scan: Instant::now(),
        next_reread: Instant::now() + REREAD_EVERY,
        waiting: Vec::new(),
        settling: Vec::new(),
    };
    machine.threads.start_loop("source", scanner.run(messages))
}

fn watcher(disk: &Disk, messages: UnboundedSender<Message>) -> Option<Box<dyn FolderWatcher>> {
    disk.watcher(Box::new(move |event| drop(messages.send(Message::Event(event)))))
        .inspect_err(|error| warn!("inotify is unavailable, so changes are found by rescans alone: {error}"))
        .ok()
}

impl Scanner {
    async fn run(mut self, mut messages: UnboundedReceiver<Message>) {
        self.scan();
        loop {
            let poll = self.retry().then(|| Instant::now() + POLL);
            let patience_ends = self.answer_commands();
            let times = self.due.values().map(|(due, _)| *due).chain(poll).chain(patience_ends);
            let wake_at = times.fold(self.next_scan, Instant::min);
            let mut batch = Vec::new();
            timeout_at(wake_at, messages.recv_many(&mut batch, 10_000)).await.ok();
            for message in batch {
                match message {
                    Message::Event(event) => self.note(event),
                    Message::Ping(done) => drop(done.send(())),
                    Message::CatchUp(done) => {
                        self.waiting.push(done);
                        self.scan_within(Duration::ZERO);
                    }
                    Message::Settle(done) => {
                        self.settling.push((done, Instant::now()));
                        self.scan_within(Duration::ZERO);
                    }
                    Message::Reread => {
                        self.next_reread = Instant::now();
                        self.scan_within(Duration::ZERO);
                    }
                    Message::Stop => return,
                }
            }
            self.look_at_due_files();
            if self.next_scan <= Instant::now() {
                self.scan();
            }
        }
    }

    /// Answers those that have nothing left to wait for. Says when the next of the others gives up.
    fn answer_commands(&mut self) -> Option<Instant> {
        if self.settling.is_empty() {
            return None;
        }
        // Neither a file that has long been open nor one that keeps changing holds a command up.
        let last_write = self.files.has_unfinished().then_some(self.files.last_write);
        let end = |asked: Instant| Some(last_write?.min(asked) + COMMAND_PATIENCE);
        let now = Instant::now();
        for (done, _) in self.settling.extract_if(.., |(_, asked)| end(*asked).is_none_or(|end| end <= now)) {
            done.send(()).ok();
        }
        self.settling.iter().filter_map(|(_, asked)| end(*asked)).min()
    }

    /// Says whether a file waits for something that no event reports.
    fn retry(&mut self) -> bool {
        let is_due = self.files.retry();
        if is_due == Some(true) {
            self.scan_within(Duration::ZERO);
        }
        is_due.is_some()
    }

    fn scan_within(&mut self, delay: Duration) {
        self.next_scan = self.next_scan.min(Instant::now() + delay);
    }

    fn note(&mut self, event: FileEvent) {
        let (path, settle, writing) = match &event {
            FileEvent::Closed(path) => (path, SETTLE, Some(false)),
            FileEvent::Written(path) => (path, SETTLE, Some(true)),
            FileEvent::RenamedIn(path) => (path, Duration::ZERO, Some(false)),
            FileEvent::Other(path) => (path, SETTLE, None),
            FileEvent::Overflow => {
                // Closes may be among the lost events.
                self.writing.clear();
                return self.scan_within(SETTLE);
            }
        };
        if self.root.starts_with(path) {
            self.scan_within(SETTLE);
        }
        let Ok(relative) = path.strip_prefix(&self.root) else { return };
        let text = relative.to_str().filter(|text| crate::text::printable(text) == *text);
        let is_manifest = relative.file_name().is_some_and(is_manifest_name);
        let is_input = text.is_some_and(|text| self.builds.depends_on(text))
            || FILE_NAMES.iter().any(|name| relative.ends_with(name));
        if is_input {
            self.builds_are_stale = true;
            self.scan_within(settle);
        }
        if let Some(file) = text.filter(|_| is_manifest || is_input).map(RelPath::from) {
            match writing {
                Some(true) => drop(self.writing.insert(file.clone(), Instant::now())),
                Some(false) => drop(self.writing.remove(&file)),
                None => {}
            }
            self.files.last_write = Instant::now();
            self.due.insert(file, (Instant::now() + settle, settle.is_zero()));
        } else if relative.ends_with(ignore::FILE_NAME) {
            self.scan_within(settle);
        } else if is_manifest || self.shapes_the_tree(path, text.unwrap_or_default()) {
            self.scan_within(SETTLE);
        }
    }

    /// Whether `path` is or was a folder, a link or a skip mark.
    fn shapes_the_tree(&self, path: &Path, relative: &str) -> bool {
        relative.ends_with(".skip")
            || self.directory.devices.contains_key(relative)
            || self.directory.blind_spots.contains_key(relative)
            || self.disk.is_link(path)
            || self.disk.metadata(path).is_ok_and(|meta| meta.is_folder())
    }

    fn activity(&self, file: &RelPath, is_renamed_in: bool) -> Activity {
        match self.writing.get(file) {
            _ if self.due.contains_key(file) => Activity::Settling,
            Some(written) if written.elapsed() < WRITER_PATIENCE => Activity::Open,
            _ if is_renamed_in => Activity::RenamedIn,
            _ => Activity::Unknown,
        }
    }

    /// Takes what belongs to builds out of the listing. Says whether their files have looked the same for a while.
    fn find_builds(&mut self, listing: &mut Listing) -> bool {
        if !self.has_kustomize {
            return false;
        }
        let is_same = !std::mem::take(&mut self.builds_are_stale)
            && self.builds.candidates == listing.kustomizations
            && self.builds.is_current(&self.disk, &self.root);
        if !is_same {
            self.builds_since = Instant::now();
        }
        let is_at_rest = self.builds_since.elapsed() > STAMP_RESOLUTION;
        if !is_at_rest {
            self.builds =
                Builds::find(&self.disk, &self.root, &listing.kustomizations, &self.builds.namesakes);
        }
        self.builds.take_from(&mut listing.files, &mut listing.directory);
        is_at_rest
    }

    fn look_at_builds(&mut self, is_at_rest: bool) {
        for (path, inputs) in &self.builds.addons {
            let activities: BTreeMap<_, _> = inputs
                .files
                .keys()
                .map(|file| (file.as_str(), self.activity(&file.as_str().into(), false)))
                .collect();
            let is_skipped = self.directory.skipped_by(path).is_some();
            self.files.look_at_build(
                &self.root,
                (path, inputs),
                |file| activities[file],
                is_skipped,
                is_at_rest,
            );
        }
    }

    fn look(&mut self, file: &RelPath, found: Found, is_renamed_in: bool) {
        let activity = self.activity(file, is_renamed_in);
        self.files.look(&self.root, file, found, activity, self.directory.skipped_by(file).is_some());
    }

    /// Whether only a scan can tell. The event of a changed `.manifestdignore` may have been lost.
    fn may_be_ignored(&self, file: &RelPath) -> bool {
        file.folders().chain([""]).any(|folder| {
            let rules = self.disk.metadata(&self.root.join(folder).join(ignore::FILE_NAME)).ok();
            let have_changed = rules.as_ref() != self.rule_files.get(folder);
            have_changed || (rules.is_some() && !self.files.contains(file))
        })
    }

    fn look_at_due_files(&mut self) {
        let now = Instant::now();
        let mut due: Vec<_> = self.due.extract_if(.., |_, (due, _)| *due <= now).collect();
        due.sort_by_key(|(_, due)| *due);
        for (file, (_, is_renamed_in)) in due {
            let path = self.root.join(file.as_str());
            let folder = file.folders().next().unwrap_or_default();
            let is_plain = !self.directory.is_bare_around(&file)
                && !self.builds_are_stale
                && self.directory.build_of(&file).is_none()
                && !self.builds.depends_on(file.as_str())
                && is_manifest_name(file.file_name().as_ref())
                && !self.may_be_ignored(&file)
                && self.directory.devices.contains_key(folder)
                && !self.directory.blind_spots.contains_key(file.as_str())
                && self.directory.skips.contains(file.as_str())
                    == self.disk.exists(&path.with_added_extension("skip"));
            match self.disk.metadata(&path) {
                Ok(meta) if is_plain && meta.is_file() => self.look(&file, Ok(meta), is_renamed_in),
                // Only a scan can tell what an absence means.
                _ => self.scan_within(Duration::ZERO),
            }
        }
        if self.next_scan > Instant::now() {
            self.publish(false);
        }
    }

    fn scan(&mut self) {
        let started = Instant::now();
        self.files.retry();
        if self.next_reread <= started {
            self.next_reread = started + REREAD_EVERY;
            self.files.distrust_stamps();
            self.builds_are_stale = true;
        }
        let mut stale = std::mem::take(&mut self.watched);
        let mut listing = walk(&self.disk.clone(), &self.root.clone(), &mut |folder, inode| {
            self.watch(folder, inode, stale.remove(folder))
        });
        // These show the directory itself being replaced. Without them that only takes longer.
        let above = if self.is_operators { 1 } else { 2 * usize::from(self.watcher.get().is_some()) };
        for folder in self.root.clone().ancestors().skip(1).take(above) {
            if let Ok(meta) = self.disk.metadata(folder) {
                self.watch(folder, inode(&meta), stale.remove(folder));
            }
        }
        self.rule_files = std::mem::take(&mut listing.rule_files);
        let entries = listing.files.len() + listing.directory.devices.len();
        let builds_are_at_rest = self.find_builds(&mut listing);
        // A build also reads from folders that are hidden or ignored.
        let read_from: BTreeSet<_> = self.builds.consulted.keys().map(|path| folder_of(path)).collect();
        let unlisted =
            read_from.into_iter().filter(|folder| !listing.directory.devices.contains_key(*folder));
        for folder in unlisted.map(|folder| self.root.join(folder)).collect::<Vec<_>>() {
            if let Ok(meta) = self.disk.metadata(&folder) {
                self.watch(&folder, inode(&meta), stale.remove(&folder));
            }
        }
        for (folder, inode) in stale {
            // A renamed folder has one watch under both names.
            if !self.watched.values().any(|watched| *watched == inode)
                && let Some(Some(watcher)) = self.watcher.get_mut()
            {
                watcher.unwatch(&folder);
            }
        }
        self.writing
            .retain(|file, _| listing.files.contains_key(file) || self.builds.depends_on(file.as_str()));
        self.files.retain(|file| listing.files.contains_key(file) || self.builds.addons.contains_key(file));
        let before = std::mem::replace(&mut self.directory, Arc::new(listing.directory));
        for (file, found) in listing.files {
            self.look(&file, found, false);
        }
        self.look_at_builds(builds_are_at_rest);
        let pause = RESCAN_PAUSE
            .saturating_mul(entries.try_into().unwrap_or(u32::MAX))
            .clamp(RESCAN_EVERY.0, RESCAN_EVERY.1);
        let is_awaited =
            self.directory.failure.is_some() && (self.is_operators || !self.directory.is_missing);
        self.next_scan = Instant::now() + if is_awaited { POLL } else { pause };
        self.report(&before);
        self.publish(before != self.directory);
        for done in self.waiting.drain(..) {
            done.send(()).ok();
        }
    }

    /// Inode numbers are reused, so a folder that looks the same is watched again all the same.
    fn watch(&mut self, folder: &Path, inode: Inode, before: Option<Inode>) {
        self.watched.insert(folder.into(), inode);
        self.watcher.get_or_init(|| watcher(&self.disk, self.own_inbox.clone()));
        let Some(Some(watcher)) = self.watcher.get_mut() else { return };
        if before.is_some_and(|before| before != inode) {
            watcher.unwatch(folder);
        }
        if let Err(error) = watcher.watch(folder)
            && error.kind() == std::io::ErrorKind::QuotaExceeded
            && !std::mem::replace(&mut self.warned_of_watches, true)
        {
            warn!(
                "out of inotify watches, so some changes are found late; raise fs.inotify.max_user_watches"
            );
        }
    }

    fn report(&self, before: &Directory) {
        match (&before.failure, &self.directory.failure) {
            _ if self.directory.is_missing && !self.is_operators && before.devices.is_empty() => {}
            (before, Some(failure)) if before.as_ref() != Some(failure) => {
                warn!("{failure}; nothing is deleted")
            }
            (Some(_), None) => info!("the manifests directory {} is back", self.root.display()),
            _ => {}
        }
        for (path, cause) in &self.directory.blind_spots {
            // A manifest reports on its own Addon.
            if !before.blind_spots.contains_key(path) && !self.files.contains(&path.as_str().into()) {
                warn!(file = %path, "{path} {cause}");
            }
        }
    }

    fn publish(&mut self, directory_changed: bool) {
        for file in self.files.unfinished.drain(..) {
            self.due.entry(file).or_insert_with(|| (Instant::now() + POLL, false));
        }
        self.files.publish(&self.directory, directory_changed);
    }
}
