//! All layers and all patches, and the file that each path comes to. Pure, so the daemon, `diff`, `preflight`,
//! `check` and `render` all ask it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use tokio::time::Instant;

use super::findings::Treatment;
use super::layer_history::LayerHistory;
use super::patching::{Offered, Trial};
use super::stack::{Choice, Custody, Patches, Stack};
use super::{Condition, File, FileRevision, Original, PatchFinding, Pin, Shadowed, Text, Update};
use crate::manifest::{Mentions, RelPath};
use crate::runtime::Note;
use crate::site::source::{Directory, Layer, LayerId, Layout};

type Disabled = dyn Fn(&RelPath) -> bool + Send + Sync;

#[derive(Clone)]
pub struct Site {
    layout: Arc<Layout>,
    is_disabled: Arc<Disabled>,
    pub(super) layer_history: LayerHistory,
    stacks: BTreeMap<RelPath, Box<Stack>>,
    /// The files whose patches are in force, by rank and path.
    patch_files: BTreeMap<(usize, RelPath), Arc<Original>>,
    findings: BTreeMap<RelPath, Arc<[PatchFinding]>>,
    suspects: BTreeMap<RelPath, Arc<Mentions>>,
    /// Files that may yet turn out to have what a patch is for.
    unread: BTreeSet<RelPath>,
    /// The files that a patch matches, or has a part in.
    involved: BTreeSet<RelPath>,
    /// The server's files that have an Addon in the cluster.
    server_addons: BTreeSet<RelPath>,
    dirty: IndexSet<RelPath>,
    /// Paths whose last good revision has changed.
    pub(super) unsaved: BTreeSet<RelPath>,
}

impl Site {
    pub fn new(layers: Vec<Layer>, is_disabled: impl Fn(&RelPath) -> bool + Send + Sync + 'static) -> Self {
        let (layer_history, stacks, patch_files, findings, suspects, unread, involved, dirty, unsaved) =
            Default::default();
        let layout = Arc::new(Layout::new(layers));
        let is_disabled = Arc::new(is_disabled);
        Self {
            layout,
            is_disabled,
            layer_history,
            stacks,
            patch_files,
            findings,
            suspects,
            unread,
            involved,
            server_addons: BTreeSet::new(),
            dirty,
            unsaved,
        }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub fn files(&self) -> impl Iterator<Item = (&RelPath, &File)> {
        self.stacks.iter().filter_map(|(path, stack)| Some((path, stack.file.as_ref()?)))
    }

    pub fn file(&self, path: &RelPath) -> Option<&File> {
        self.stacks.get(path)?.file.as_ref()
    }

    /// What each layer has at `path`, with its rank.
    pub fn texts(&self, path: &RelPath) -> &[(usize, Text)] {
        self.stacks.get(path).map_or(&[], |stack| &stack.texts)
    }

    pub(super) fn last_good(&self, path: &RelPath) -> Option<&Arc<FileRevision>> {
        self.stacks.get(path)?.last_good.as_ref()
    }

    /// `None` for a file that is gone.
    pub fn set_text(&mut self, rank: usize, path: &RelPath, text: Option<Text>) {
        self.stack(path).set(rank, text);
    }

    /// Takes every file out of one layer.
    pub fn clear(&mut self, rank: usize) {
        for (path, stack) in
            self.stacks.iter_mut().filter(|(_, it)| it.texts.iter().any(|(at, _)| *at == rank))
        {
            stack.set(rank, None);
            self.dirty.insert(path.clone());
        }
    }

    pub fn set_directory(&mut self, rank: usize, directory: Arc<Directory>) {
        let directory = self.layer_history.complete(&self.layout.0[rank].0.id, directory);
        if self.layout.0[rank].1 != directory {
            Arc::make_mut(&mut self.layout).0[rank].1 = directory;
            self.dirty.extend(self.stacks.keys().cloned());
        }
    }

    /// From an earlier run.
    pub(super) fn set_last_good(&mut self, path: &RelPath, revision: FileRevision) {
        self.stack(path).last_good = Some(Arc::new(FileRevision { is_from_store: true, ..revision }));
    }

    /// Says that `file` had patches for the files `targets` in an earlier run.
    pub(super) fn set_was_for(&mut self, file: &RelPath, targets: &[RelPath]) {
        let originals =
            targets.iter().flat_map(|path| self.texts(path)).filter_map(|(_, it)| it.original.as_ref());
        let objects = originals.flat_map(|original| original.objects.iter());
        let words: String = objects.flat_map(|it| [&it.kind, " ", &it.name, " "]).collect();
        self.stack(file).was_for = Some(Mentions::of(&words).into());
    }

    /// False if nothing changes.
    pub fn set_pin(&mut self, path: &RelPath, pin: Pin) -> bool {
        let pin = (pin != Pin::default()).then(|| Box::new(pin));
        let is_news = self.stacks.get(path).and_then(|stack| stack.pin.as_ref()) != pin.as_ref();
        is_news.then(|| self.stack(path).pin = pin).is_some()
    }

    /// Says which of the server's files have an Addon in the cluster.
    pub fn set_server_addons(&mut self, paths: BTreeSet<RelPath>) {
        self.dirty.extend(self.server_addons.symmetric_difference(&paths).cloned());
        self.server_addons = paths;
    }

    fn custody(&self, path: &RelPath, stack: &Stack) -> Custody {
        stack.custody(path, &self.layout, self.server_addons.contains(path))
    }

    /// The file that makes the server skip `path`.
    fn server_mark(&self, path: &RelPath) -> PathBuf {
        let file = self.layout.layer(&LayerId::Server).map(|layer| layer.file(path)).unwrap_or_default();
        file.with_added_extension("skip")
    }

    fn stack(&mut self, path: &RelPath) -> &mut Stack {
        self.dirty.insert(path.clone());
        self.stacks.entry(path.clone()).or_default()
    }

    /// Works out what has changed. With `is_quiet`, a patch or a shadowing file that is gone stops counting.
    pub fn settle(&mut self, is_quiet: bool) -> Update {
        let mut dirty = std::mem::take(&mut self.dirty);
        let suspects = self.suspects.clone();
        let was_complete = self.unread.is_empty();
        let mut moved = Vec::new();
        let mut concerns_patches = false;
        for path in &dirty {
            concerns_patches |= self.choose(path, &mut moved);
        }
        let is_named =
            |base: &Arc<Original>| base.objects.iter().any(|it| moved.iter().any(|by| by.names(it)));
        let named = self.stacks.iter().filter(|(_, it)| !moved.is_empty() && it.base().is_some_and(is_named));
        dirty.extend(named.map(|(path, _)| path.clone()));
        let offered: Vec<_> = self.patch_files.values().flat_map(Offered::all).collect();
        for path in &dirty {
            let Some(stack) = self.stacks.get_mut(path) else { continue };
            stack.trial = stack.base().and_then(|base| Trial::run(base, &offered));
            if stack.trial.is_some() {
                self.involved.insert(path.clone());
            }
            concerns_patches |= self.involved.contains(path);
        }
        if concerns_patches || is_quiet || was_complete != self.unread.is_empty() {
            self.findings = self.judge(&offered);
            dirty.extend(self.involved.iter().chain(self.findings.keys()).cloned());
        }
        let is_due = |stack: &Stack| is_quiet && stack.file.as_ref().is_some_and(|file| file.awaits_commit);
        if is_quiet || suspects != self.suspects {
            let due = self.stacks.iter().filter(|(_, stack)| suspects != self.suspects || is_due(stack));
            dirty.extend(due.map(|(path, _)| path.clone()));
        }
        let findings = self.findings.clone();
        let suspects = self.suspects.clone();
        let patches = Patches {
            findings: (findings.iter())
                .map(|(path, of_file)| (path, of_file.iter().map(|it| (&*it.patch.name, it)).collect()))
                .collect(),
            suspects: suspects.iter().map(|(path, words)| (path, &**words)).collect(),
        };
        let files = dirty.into_iter().filter_map(|path| self.conclude(path, &patches, is_quiet)).collect();
        Update { files, layout: self.layout.clone() }
    }

    /// Picks the text of `path`, and adds to `moved` each of its patches that is new, changed or gone. True if it
    /// has or had patches.
    fn choose(&mut self, path: &RelPath, moved: &mut Vec<Offered>) -> bool {
        let is_off = self.layout.skipped_by(path).is_some() || (self.is_disabled)(path);
        let Some(stack) = self.stacks.get_mut(path) else { return false };
        stack.choose(&self.layout, |rank| self.layer_history.blindness(&self.layout, rank, path));
        let counts = !is_off && stack.layer(&self.layout) != Some(&LayerId::Server);
        match stack.suspicion().filter(|_| counts) {
            Some(words) => self.suspects.insert(path.clone(), words.clone()),
            None => self.suspects.remove(path),
        };
        let is_unread = stack.top.as_ref().is_some_and(|(_, text)| text.condition == Condition::Unfinished);
        if is_unread {
            self.unread.insert(path.clone())
        } else {
            self.unread.remove(path)
        };
        let key = |original: &Original| (self.layout.rank(&original.layer).unwrap_or(0), path.clone());
        let old = (0..self.layout.0.len()).find_map(|rank| self.patch_files.remove(&(rank, path.clone())));
        let new = stack.patch_source().filter(|it| counts && !it.patches.is_empty());
        self.patch_files.extend(new.map(|new| (key(new), new.clone())));
        let [before, after] =
            [old.as_ref(), new].map(|it| it.into_iter().flat_map(Offered::all).collect::<Vec<_>>());
        let is_same_layer = old.as_ref().map(|it| &it.layer) == new.map(|it| &it.layer);
        let is_same = |(a, b): &(&Offered, &Offered)| is_same_layer && a.is_version(b);
        let head = before.iter().zip(&after).take_while(is_same).count();
        let tail = before[head..].iter().rev().zip(after[head..].iter().rev()).take_while(is_same).count();
        moved.extend([&before, &after].into_iter().flat_map(|all| &all[head..all.len() - tail]).cloned());
        old.is_some() || new.is_some()
    }

    fn treatment(&self, path: &RelPath, stack: &Stack) -> Treatment {
        match (self.custody(path, stack), self.layout.skipped_by(path)) {
            (Custody::Server | Custody::Returning, _) => Treatment::LeftToServer(self.server_mark(path)),
            (Custody::Nobody, _) => Treatment::KeptOut,
            (_, Some(mark)) => Treatment::SetAside(format!("skipped by {mark}.skip")),
            _ if (self.is_disabled)(path) => Treatment::SetAside("disabled".into()),
            _ => Treatment::Applied,
        }
    }

    fn judge(&self, offered: &[Offered]) -> BTreeMap<RelPath, Arc<[PatchFinding]>> {
        let tried = self.involved.iter().filter_map(|path| {
            let stack = self.stacks.get(path)?;
            Some((path, self.treatment(path, stack), stack.trial.as_ref()?))
        });
        let (tried, mut hits): (Vec<_>, HashMap<_, Vec<_>>) = (tried.collect(), HashMap::new());
        for (path, treatment, trial) in &tried {
            trial
                .hits
                .iter()
                .for_each(|hit| hits.entry(hit.by.identity()).or_default().push((*path, treatment, hit)));
        }
        let finding = |by: &Offered| {
            let hits = hits.get(&by.identity()).map_or(&[][..], Vec::as_slice);
            let is_turned_off =
                |path: &&RelPath| self.stacks.get(*path).is_some_and(|it| it.was_turned_off_under(by));
            let turned_off = if hits.is_empty() { self.involved.iter().find(is_turned_off) } else { None };
            PatchFinding::of(by.patch().clone(), hits, turned_off, self.unread.is_empty())
        };
        let files = offered.chunk_by(|a, b| a.identity().0 == b.identity().0);
        files
            .map(|of_file| (of_file[0].identity().0.clone(), of_file.iter().map(finding).collect()))
            .collect()
    }

    /// `None` if the file is as it was handed on.
    fn conclude(
        &mut self,
        path: RelPath,
        patches: &Patches<'_>,
        is_quiet: bool,
    ) -> Option<(RelPath, Option<File>)> {
        let mut stack = self.stacks.remove(&path)?;
        let custody = self.custody(&path, &stack);
        let is_left = matches!(custody, Custody::Server | Custody::Nobody);
        let choice = match custody {
            Custody::Returning => stack.without_patches(is_quiet),
            _ => stack.decide(patches, &self.layout, is_quiet),
        };
        // A patched file that is gone may come back in a form that its patches no longer fit.
        let is_awaited = |last: &Arc<FileRevision>| last.patches().any(|by| patches.finding(by).is_some());
        let last_good =
            choice.revision.clone().or(stack.last_good.clone().filter(is_awaited)).filter(|_| !is_left);
        if !are_alike(&stack.last_good, &last_good) {
            self.unsaved.insert(path.clone());
        }
        let file = self.describe(&path, &stack, choice, custody).filter(|_| !is_left);
        let is_news = match (&stack.file, &file) {
            (Some(old), Some(new)) => differs(old, new),
            (old, new) => old.is_some() != new.is_some(),
        };
        stack.last_good = last_good;
        if stack.trial.is_none() && stack.last_good.as_ref().is_none_or(|last| last.hits.is_empty()) {
            self.involved.remove(&path);
        } else {
            self.involved.insert(path.clone());
        }
        if is_news {
            stack.file.clone_from(&file);
        }
        if !stack.texts.is_empty() || stack.last_good.is_some() || stack.pin.is_some() {
            self.stacks.insert(path.clone(), stack);
        }
        is_news.then_some((path, file))
    }

    fn describe(&mut self, path: &RelPath, stack: &Stack, choice: Choice, custody: Custody) -> Option<File> {
        let is_shadowed = |(rank, _): &&(usize, Text)| stack.top.as_ref().is_some_and(|(top, _)| rank < top);
        let below = stack.texts.iter().rfind(is_shadowed);
        let has_changed =
            self.layer_history.has_shadowed_changed(path, stack.top.as_ref(), below, &self.layout);
        let ((rank, text), Choice { revision, obstacle, awaits_commit }) = (stack.top.as_ref()?, choice);
        let held = text.original.as_ref().filter(|new| {
            obstacle.is_some() && revision.as_ref().is_none_or(|it| it.original.checksum != new.checksum)
        });
        let names =
            |new: &Arc<Original>| new.objects.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" ");
        // A patch that was written in place may be only its first part, too.
        let patch_files =
            revision.iter().flat_map(|it| it.patches()).filter_map(|by| self.stacks.get(by.identity().0));
        let settling = patch_files.filter_map(|stack| stack.top.as_ref()).map(|(_, text)| text.settles_at);
        let shadows_server = stack
            .texts
            .first()
            .is_some_and(|(lowest, _)| lowest < rank && self.layout.0[*lowest].0.id == LayerId::Server);
        let rivalry = (shadows_server && stack.is_taken() && !self.layout.server_skips(path)).then(|| {
            let why = "is gone, so the server applies its own file too; create it again, or remove this file to hand \
                       the addon back";
            Note::new(crate::text::printable(&self.server_mark(path).to_string_lossy()), why)
        });
        Some(File {
            is_wanted_back: custody == Custody::Returning && !awaits_commit,
            condition: obstacle
                .clone()
                .filter(|_| held.is_some())
                .map_or(text.condition.clone(), Condition::Held),
            mentions: held.map(|new| Mentions::of(&names(new)).into()).or(text.mentions.clone()),
            layer: self.layout.0[*rank].0.clone(),
            since: text.since,
            settles_at: settling.fold(text.settles_at, Instant::max),
            shadows: below.map(|(rank, _)| Shadowed { file: self.layout.0[*rank].0.file(path), has_changed }),
            findings: self.findings.get(path).cloned().unwrap_or_default(),
            notes: obstacle
                .filter(|_| held.is_none())
                .map(|why| Note::new("stays as it was", why))
                .into_iter()
                .chain(rivalry)
                .collect(),
            revision,
            awaits_commit,
        })
    }
}

fn are_alike(a: &Option<Arc<FileRevision>>, b: &Option<Arc<FileRevision>>) -> bool {
    a.as_ref().zip(b.as_ref()).map_or(a.is_some() == b.is_some(), |(a, b)| a.is_like(b))
}

/// An edit of a patch file is no news to the files that it leaves as they were.
fn differs(old: &File, new: &File) -> bool {
    let from_store = |file: &File| file.revision.as_ref().map(|revision| revision.is_from_store);
    (old.settles_at > Instant::now() && old.settles_at != new.settles_at)
        || !are_alike(&old.revision, &new.revision)
        || (old.since, old.awaits_commit, from_store(old)) != (new.since, new.awaits_commit, from_store(new))
        || (&old.condition, &old.layer, &old.shadows) != (&new.condition, &new.layer, &new.shadows)
        || old.is_wanted_back != new.is_wanted_back
        || (&old.findings, &old.notes) != (&new.findings, &new.notes)
}
