//! All layers and all patches, and the file that each path comes to. Pure, so the daemon, `diff`, `preflight`,
//! `check` and `render` all ask it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use tokio::time::Instant;

use super::commit::Committed;
use super::declarations::Statement;
use super::disabling::{Candidate, Disabling};
use super::filling::Source;
use super::findings::Treatment;
use super::layer_history::LayerHistory;
use super::offers::{Offers, PatchSource, Presence};
use super::patching::{Offered, Trial};
use super::refill::{Job, Place, Refills};
use super::screen::{CarriedBuild, VariableScreen};
use super::stack::{Choice, Custody, Patches, Stack};
use super::strays::Strays;
use super::suspect::Suspect;
use super::trials::{Attempt, Budget};
use super::{Condition, File, FileRevision, Original, PatchFinding, Pin, Shadowed, Text, Update};
use crate::manifest::RelPath;
use crate::runtime::Note;
use crate::site::revisions::SiteRevision;
use crate::site::source::{Directory, Layer, LayerId, Layout};

#[derive(Clone)]
pub struct Site {
    layout: Arc<Layout>,
    disabling: Arc<Disabling>,
    pub(super) layer_history: LayerHistory,
    stacks: BTreeMap<RelPath, Box<Stack>>,
    pub(super) committed: Committed,
    /// As they were found, by rank. The layout adds to them what is carried over.
    directories: Vec<Arc<Directory>>,
    /// The variables and `disable` of the flags, as a revision without files.
    flags: Arc<SiteRevision>,
    /// The paths at which the site has gone back.
    gone_back: BTreeSet<RelPath>,
    /// In force in place of the flags' variables, since the site has gone back to them.
    vars_gone_back_to: Option<BTreeMap<String, String>>,
    pub(super) refills: Refills,
    carried_builds: BTreeMap<RelPath, CarriedBuild>,
    strays: Strays,
    offers: Offers,
    budget: Budget,
    /// It has been worked out before.
    has_settled: bool,
    findings: BTreeMap<RelPath, Arc<[PatchFinding]>>,
    suspects: BTreeMap<RelPath, Arc<Suspect>>,
    /// Files that may yet turn out to have what a patch is for.
    unread: BTreeSet<RelPath>,
    /// The files that a patch matches, or has a part in.
    involved: BTreeSet<RelPath>,
    /// The server's files that have an Addon in the cluster.
    server_addons: BTreeSet<RelPath>,
    dirty: IndexSet<RelPath>,
    /// Paths whose last good revision has changed, with the one before.
    pub(super) unsaved: BTreeMap<RelPath, Option<Arc<FileRevision>>>,
}

impl Site {
    pub fn new(layers: Vec<Layer>) -> Self {
        let layout = Layout::new(layers);
        Self {
            committed: Committed::new(&layout, SiteRevision::default()),
            directories: layout.0.iter().map(|(_, directory)| directory.clone()).collect(),
            layout: Arc::new(layout),
            disabling: Arc::default(),
            layer_history: LayerHistory::default(),
            stacks: BTreeMap::new(),
            flags: Arc::default(),
            gone_back: BTreeSet::new(),
            vars_gone_back_to: None,
            refills: Refills::default(),
            carried_builds: BTreeMap::new(),
            strays: Strays::default(),
            offers: Offers::default(),
            budget: Budget::default(),
            has_settled: false,
            findings: BTreeMap::new(),
            suspects: BTreeMap::new(),
            unread: BTreeSet::new(),
            involved: BTreeSet::new(),
            server_addons: BTreeSet::new(),
            dirty: IndexSet::new(),
            unsaved: BTreeMap::new(),
        }
    }

    /// Says what the flags add to each revision.
    pub fn with_flags(mut self, vars: BTreeMap<String, String>, disable: BTreeSet<String>) -> Self {
        self.flags = Arc::new(SiteRevision { vars, disable, ..SiteRevision::default() });
        self.refills.is_outdated = true;
        self
    }

    /// Gives a copy other variables than those of the flags. Its files are filled in anew when it settles.
    pub fn set_flag_vars(&mut self, vars: BTreeMap<String, String>) {
        Arc::make_mut(&mut self.flags).vars = vars;
        self.go_back_to_vars(None);
    }

    /// `None` lets the flags count again.
    pub(super) fn go_back_to_vars(&mut self, vars: Option<BTreeMap<String, String>>) {
        self.vars_gone_back_to = vars;
        self.refills.is_outdated = true;
    }

    pub(super) fn is_off(&self, path: &RelPath) -> bool {
        self.layout.skipped_by(path).is_some() || self.is_disabled(path)
    }

    /// The next slow reading that is due at none of the places `under_way`.
    pub(super) fn take_job(&mut self, under_way: &BTreeSet<Place>) -> Option<Job> {
        self.refills.take_job(&self.layout, &self.stacks, under_way)
    }

    /// False if `text` is of no use any more, or no news.
    pub(super) fn finish_job(&mut self, job: &Job, text: Text) -> bool {
        let (rank, path) = &job.place;
        let Some(old) = self.stacks.get(path).and_then(|stack| stack.text_at(*rank)) else { return false };
        if !job.is_for(old) || (old.is_stalled() && old.condition == text.condition) {
            return false;
        }
        self.set_text(*rank, path, Some(text));
        true
    }

    /// As of the last commit.
    pub fn revision(&self) -> &SiteRevision {
        &self.committed.revision
    }

    /// The last commit, with today's flags.
    pub(super) fn revision_with_flags(&self) -> SiteRevision {
        SiteRevision {
            vars: self.flags.vars.clone(),
            disable: self.flags.disable.clone(),
            ..self.revision().clone()
        }
    }

    /// `vars` are in force in place of the flags', if the site has gone back to them.
    pub(super) fn list_flags(&mut self, vars: Option<&BTreeMap<String, String>>) {
        self.committed.revision.vars.clone_from(vars.unwrap_or(&self.flags.vars));
        self.committed.revision.disable.clone_from(&self.flags.disable);
    }

    /// When the change was made that has waited longest for a commit.
    pub(super) fn oldest_change(&self) -> Option<Instant> {
        self.committed.waiting.values().copied().chain(self.committed.marks_waiting).min()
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

    pub(super) fn all_texts(&self) -> impl Iterator<Item = ((usize, RelPath), &Text)> {
        self.stacks
            .iter()
            .flat_map(|(path, it)| it.texts.iter().map(|(rank, text)| ((*rank, path.clone()), text)))
    }

    /// Every good content that it has.
    pub(super) fn originals(&self) -> impl Iterator<Item = &Arc<Original>> {
        self.stacks.values().flat_map(|stack| {
            let present = stack.texts.iter().filter_map(|(_, text)| text.original.as_ref());
            present.chain(stack.last_good.as_ref().map(|last| &last.original))
        })
    }

    pub(super) fn last_good(&self, path: &RelPath) -> Option<&Arc<FileRevision>> {
        self.stacks.get(path)?.last_good.as_ref()
    }

    /// `None` for a file that is gone.
    pub fn set_text(&mut self, rank: usize, path: &RelPath, text: Option<Text>) {
        // A file that goes has the whole five minutes to come back, however long it has been changing.
        if text.is_none() {
            self.committed.waiting.remove(path);
        }
        let was_in_force = self.file(path).and_then(|file| file.revision.as_ref());
        let was_in_force = was_in_force.is_some_and(|it| self.layout.rank(&it.original.layer) == Some(rank));
        if text.is_some() {
            self.strays.is_back(rank, path);
        } else if was_in_force && self.committed.file(rank, path).is_none() {
            self.strays.went_uncommitted(rank, path);
        }
        self.committed.note_change(path);
        self.stack(path).set(rank, text);
    }

    pub(super) fn set_gone_back(&mut self, path: &RelPath, is_gone_back: bool) {
        if is_gone_back {
            self.gone_back.insert(path.clone())
        } else {
            self.gone_back.remove(path)
        };
    }

    /// Takes every file out of one layer.
    pub fn clear(&mut self, rank: usize) {
        let paths: Vec<_> = self.all_texts().map(|(place, _)| place).filter(|(at, _)| *at == rank).collect();
        paths.iter().for_each(|(_, path)| self.set_text(rank, path, None));
    }

    pub fn set_directory(&mut self, rank: usize, directory: Arc<Directory>) {
        if self.directories[rank] != directory {
            self.committed.marks_waiting.get_or_insert_with(Instant::now);
        }
        self.directories[rank] = directory;
        self.complete_directory(rank, false);
    }

    fn complete_directory(&mut self, rank: usize, is_commit: bool) {
        let lacks_a_file = |folder: &str| {
            let mut listed = self.committed.revision.layers[rank].files.keys();
            let is_missing = |path| self.stacks.get(path).is_none_or(|stack| stack.text_at(rank).is_none());
            listed
                .any(|path| (folder.is_empty() || path.folders().any(|it| it == folder)) && is_missing(path))
        };
        let found =
            Directory { strays: self.strays.in_layer(rank), ..Directory::clone(&self.directories[rank]) };
        let directory =
            self.layer_history.complete(&self.layout.0[rank].0.id, found, is_commit, lacks_a_file);
        if *self.layout.0[rank].1 != directory {
            Arc::make_mut(&mut self.layout).0[rank].1 = directory.into();
            // A doubt may have ended.
            let paths: Vec<_> = self.stacks.keys().chain(self.committed.paths()).cloned().collect();
            paths.iter().for_each(|path| self.committed.note_change(path));
            self.dirty.extend(self.stacks.keys().cloned());
        }
    }

    /// From an earlier run.
    pub(super) fn set_last_commit(&mut self, revision: SiteRevision) {
        self.committed = Committed::new(&self.layout, revision);
    }

    /// Goes on from the earlier run, once the layers have been listed and its last good contents set. What that run had
    /// committed as gone stays so. What has gone since counts until the next commit.
    pub(super) fn resume(&mut self) {
        self.find_disabled();
        let committed = &self.committed;
        let has_commit = committed.paths().next().is_some();
        for (path, stack) in &mut self.stacks {
            let rank = stack.carried().and_then(|original| self.layout.rank(&original.layer));
            if has_commit && rank.is_none_or(|rank| committed.file(rank, path).is_none()) {
                stack.let_go_if_gone(path, &self.layout);
            }
        }
        // A file that is held can have a patch that was lifted long ago.
        let was_on_offer = |by: &Offered, rank| {
            let (file, _) = by.identity();
            let last = self.stacks.get(file).and_then(|stack| stack.carried());
            let has_had_it = last.is_some_and(|last| Offered::all(last).any(|own| own.is_same_as(by)));
            let is_off = committed.was_skipped(file) || self.is_disabled(file);
            !is_off && (has_had_it || committed.file(rank, file) == Some(by.from.sha256))
        };
        let applied = self.stacks.values().flat_map(|stack| &stack.last_good).flat_map(|last| last.patches());
        let ranked = applied.filter_map(|by| Some((self.layout.rank(&by.from.layer)?, by.clone())));
        let recalled: Vec<_> = ranked.filter(|(rank, by)| was_on_offer(by, *rank)).collect();
        for (rank, by) in recalled {
            self.offers.recall(rank, &by);
            self.dirty.insert(by.identity().0.clone());
        }
        for (path, stack) in &self.stacks {
            let Some(original) = stack.carried() else { continue };
            let was_off =
                committed.was_skipped(path) || self.is_disabled(path) || original.layer == LayerId::Server;
            if let (Some(rank), Some(content), false) =
                (self.layout.rank(&original.layer), &original.declared, was_off)
            {
                self.refills.declarations.recall(Source {
                    rank,
                    path: path.clone(),
                    content: content.clone(),
                });
            }
        }
        self.refills.is_outdated = true;
        self.strays.found_at_start(self.stacks.keys().cloned());
        let paths: Vec<_> = self.dirty.iter().chain(self.committed.paths()).cloned().collect();
        paths.iter().for_each(|path| self.committed.note_change(path));
    }

    /// From an earlier run.
    pub(super) fn set_last_good(&mut self, path: &RelPath, revision: FileRevision) {
        self.stack(path).last_good = Some(Arc::new(FileRevision { is_from_store: true, ..revision }));
    }

    /// Says that `file` had patches for the files `targets` in an earlier run.
    pub(super) fn set_was_for(&mut self, file: &RelPath, targets: &[RelPath]) {
        let texts = targets.iter().flat_map(|path| self.texts(path));
        let originals = texts.filter_map(|(_, text)| text.original.as_ref());
        let suspect = Suspect::of_objects(originals.flat_map(|original| original.objects.iter()));
        self.stack(file).was_for = Some(suspect.into());
    }

    /// False if nothing changes.
    pub fn set_pin(&mut self, path: &RelPath, pin: Pin) -> bool {
        let pin = (pin != Pin::default()).then(|| Box::new(pin));
        let is_news = self.stacks.get(path).and_then(|stack| stack.pin.as_ref()) != pin.as_ref();
        if !is_news {
            return false;
        }
        // `suspend --all` pins every file, and most have nothing that a pin could change.
        let stack = self.stacks.entry(path.clone()).or_default();
        let acts_on_others = |it: &Arc<Original>| Offered::all(it).next().is_some() || it.declared.is_some();
        let pinned = [&stack.pin, &pin].into_iter().flatten().flat_map(|pin| &pin.patches);
        let matters = pinned.chain(stack.base()).any(acts_on_others)
            || stack.is_taken() != pin.as_ref().is_some_and(|pin| pin.is_taken)
            || stack.file.as_ref().is_none_or(|file| file.awaits_commit || file.condition != Condition::Good);
        stack.pin = pin;
        if matters {
            self.dirty.insert(path.clone());
        }
        matters
    }

    /// Says which of the server's files have an Addon in the cluster.
    pub fn set_server_addons(&mut self, paths: BTreeSet<RelPath>) {
        self.dirty.extend(self.server_addons.symmetric_difference(&paths).cloned());
        self.server_addons = paths;
    }

    /// Whether `--disable` is for the file at `path`.
    fn is_disabled(&self, path: &RelPath) -> bool {
        let stack = self.stacks.get(path);
        if let Some(pinned) = stack.and_then(|stack| stack.pin.as_ref()?.is_disabled) {
            return pinned;
        }
        let top = stack.and_then(|stack| stack.texts.last());
        let is_operators = top.is_none_or(|(rank, _)| self.layout.0[*rank].0.id.is_operators());
        self.disabling.entry_for(&Candidate::by_path(path, is_operators)).is_some()
    }

    /// The entry of `--disable` that covers a file, of which a node has `known` the name and the record.
    pub fn disabled_by(&self, known: Candidate<'_>) -> Option<&str> {
        let is_operators =
            self.file(known.path).map_or(known.is_operators, |file| file.layer.id.is_operators());
        self.disabling.entry_for(&Candidate { is_operators, ..known })
    }

    /// Works out which files `--disable` is for, and returns those that it may now treat otherwise. A file of the last
    /// commit counts too, so a vendor's directory that is away turns no entry on the operator's files.
    fn find_disabled(&mut self) -> Vec<RelPath> {
        let is_operators = |rank: usize| self.layout.0[rank].0.id.is_operators();
        let present = self
            .stacks
            .iter()
            .flat_map(|(path, it)| it.texts.iter().map(move |(rank, _)| (path, is_operators(*rank))));
        let listed = self.committed.revision.layers.iter();
        let listed = listed.flat_map(|layer| layer.files.keys().map(|path| (path, layer.id.is_operators())));
        let disabling = Disabling::of(&self.flags.disable, present.chain(listed));
        if disabling == *self.disabling {
            return Vec::new();
        }
        self.disabling = disabling.into();
        self.stacks.keys().cloned().collect()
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

    /// Works out what has changed. With `is_commit`, what is gone stops counting, and what has waited comes into force.
    pub fn settle(&mut self, is_commit: bool) -> Update {
        if is_commit { self.commit_some(|_| true) } else { self.work_out(|_| false) }
    }

    /// Commits each change for whose time `is_due` holds.
    pub(super) fn commit_some(&mut self, is_due: impl Fn(Instant) -> bool) -> Update {
        let is_whole = is_due(Instant::now());
        if self.committed.marks_waiting.take_if(|since| is_due(*since)).is_some() || is_whole {
            for rank in 0..self.directories.len() {
                self.complete_directory(rank, true);
                self.committed.revision.layers[rank].skips.clone_from(&self.layout.0[rank].1.skips);
            }
        }
        if is_whole {
            self.strays.found_at_start([]);
        }
        let mut due = self.committed.take_due(is_due);
        for path in &due {
            self.stacks.entry(path.clone()).or_default().let_go_if_gone(path, &self.layout);
            self.dirty.insert(path.clone());
        }
        // Whether a text is good can depend on the variables of this very commit.
        let mut dirty = std::mem::take(&mut self.dirty);
        self.fill_variables(&mut dirty, &|path| is_whole || due.contains(path));
        self.dirty = dirty;
        if is_whole {
            due.extend(self.committed.take_due(|_| true));
        }
        // The list keeps the last good build of a broken kustomization, so it must not have that build's files too.
        let builds = self
            .carried_builds
            .iter()
            .filter(|(own, _)| self.stacks.get(*own).is_some_and(|it| it.carried().is_some()));
        let builds: Vec<_> = builds.collect();
        for (own, build) in
            self.carried_builds.iter().filter(|(own, _)| !builds.iter().any(|(kept, _)| kept == own))
        {
            // It has just been let go, so its files count from this commit on.
            due.extend(self.stacks.keys().filter(|path| *path != own && build.has(path)).cloned());
        }
        for path in
            due.iter().filter(|path| !builds.iter().any(|(own, build)| own != path && build.has(path)))
        {
            self.committed.enter(path, &self.stacks[path], &self.layout);
        }
        self.work_out(|path| is_whole || due.contains(path))
    }

    fn work_out(&mut self, is_committed: impl Fn(&RelPath) -> bool) -> Update {
        for rank in self.strays.sort_out(&self.directories) {
            self.complete_directory(rank, false);
        }
        let mut dirty = std::mem::take(&mut self.dirty);
        let may_put_off = std::mem::replace(&mut self.has_settled, true) && self.refills.puts_off;
        if !may_put_off {
            dirty.extend(self.budget.put_off.iter().cloned());
        }
        dirty.extend(self.find_disabled());
        self.fill_variables(&mut dirty, &is_committed);
        self.carry_builds(&mut dirty, &is_committed);
        let suspects_before = self.suspects.clone();
        let was_complete = self.is_complete();
        let mut moved = Vec::new();
        let mut concerns_patches = false;
        for path in &dirty {
            concerns_patches |= self.offers.has(path);
            moved.extend(self.choose(path, is_committed(path)));
            concerns_patches |= self.offers.has(path);
        }
        if !moved.is_empty() {
            let is_named =
                |base: &Arc<Original>| base.objects.iter().any(|it| moved.iter().any(|by| by.names(it)));
            let named = self.stacks.iter().filter(|(_, stack)| stack.base().is_some_and(is_named));
            dirty.extend(named.map(|(path, _)| path.clone()));
        }
        let on_offer = self.offers.all();
        let offered: Vec<_> = on_offer.iter().map(|(by, _)| by.clone()).collect();
        let has_patch_file = concerns_patches;
        self.budget.begin_settling();
        for path in &dirty {
            self.try_patches(path, &offered, may_put_off);
            concerns_patches |= self.involved.contains(path);
        }
        if concerns_patches || was_complete != self.is_complete() {
            let findings = self.judge(&offered);
            // What a patch does to one file matters to the others only if it begins or ceases to fail.
            if has_patch_file || !faults(&findings).eq(faults(&self.findings)) {
                dirty.extend(self.involved.iter().cloned());
            }
            dirty.extend(findings.keys().cloned());
            self.findings = findings;
        }
        if suspects_before != self.suspects {
            dirty.extend(self.stacks.keys().cloned());
        }

        let findings = self.findings.clone();
        let suspects = self.suspects.clone();
        let mut patches = Patches::default();
        for (path, of_file) in &findings {
            patches.findings.insert(path, of_file.iter().map(|it| (&*it.patch.name, it)).collect());
        }
        for (by, _) in on_offer.iter().filter(|(_, presence)| *presence == Presence::Vanished) {
            let (file, name) = by.identity();
            patches.vanished.entry(file).or_default().insert(name);
        }
        patches.suspects.extend(suspects.iter().map(|(path, suspect)| (path, &**suspect)));
        let mut update = Update {
            files: Vec::new(),
            layout: self.layout.clone(),
            disabling: self.disabling.clone(),
            may_drop_objects: false,
        };
        for path in dirty {
            let is_commit = is_committed(&path);
            self.conclude(path, &patches, is_commit, &mut update);
        }
        update
    }

    /// Whether each patch has met all that it may be for.
    fn is_complete(&self) -> bool {
        self.unread.is_empty() && self.budget.put_off.is_empty()
    }

    fn try_patches(&mut self, path: &RelPath, offered: &[Offered], may_put_off: bool) {
        let Some(stack) = self.stacks.get_mut(path) else { return };
        let before = stack.attempt.take();
        before.iter().for_each(|before| self.budget.refund(before));
        let mut attempt = stack.base().and_then(|base| Attempt::of(base, offered));
        attempt.iter_mut().for_each(|attempt| self.budget.admit(attempt));
        let is_repeated =
            attempt.as_ref().zip(before).is_some_and(|(attempt, before)| attempt.repeats(&before));
        if !is_repeated || stack.is_put_off {
            stack.is_put_off =
                may_put_off && attempt.as_ref().is_some_and(|it| !self.budget.has_time_for(it));
            if !stack.is_put_off {
                stack.trial = attempt.as_ref().and_then(Attempt::run);
            }
        }
        stack.attempt = attempt.map(Box::new);
        if stack.is_put_off {
            self.budget.put_off.insert(path.clone());
        } else {
            self.budget.put_off.remove(path);
        }
        if stack.trial.is_some() {
            self.involved.insert(path.clone());
        }
    }

    /// The attempts that are too slow to make while other files wait.
    pub(super) fn put_off_attempts(&self) -> Vec<(RelPath, Attempt)> {
        let attempt =
            |path: &RelPath| Some((path.clone(), self.stacks.get(path)?.attempt.as_deref()?.clone()));
        self.budget.put_off.iter().filter_map(attempt).collect()
    }

    pub(super) fn has_put_off_attempts(&self) -> bool {
        !self.budget.put_off.is_empty()
    }

    /// The outcome counts unless the file or its patches have changed meanwhile.
    pub(super) fn finish_attempt(&mut self, path: &RelPath, attempt: &Attempt, trial: Option<Trial>) {
        let Some(stack) = self.stacks.get_mut(path) else { return };
        if stack.attempt.as_ref().is_some_and(|wanted| wanted.repeats(attempt)) {
            stack.trial = trial;
            stack.is_put_off = false;
            self.dirty.insert(path.clone());
        }
    }

    /// Works out which variables count, and reads again the texts that they change.
    fn fill_variables(&mut self, dirty: &mut IndexSet<RelPath>, is_committed: &impl Fn(&RelPath) -> bool) {
        let mut changed: Vec<_> = dirty.iter().cloned().collect();
        // A second round follows only a text that has turned out to declare nothing, which it does once.
        loop {
            changed.iter().for_each(|path| self.declare(path, is_committed(path)));
            let flags = self.vars_gone_back_to.as_ref().unwrap_or(&self.flags.vars);
            changed = self.refills.bring_up_to_date(flags, &self.layout, &mut self.stacks, dirty);
            if changed.is_empty() {
                return;
            }
            changed.iter().for_each(|path| self.committed.note_change(path));
        }
    }

    fn declare(&mut self, path: &RelPath, is_commit: bool) {
        let is_off = self.is_off(path);
        let patches_anything = self.patches_anything(path);
        let stack = self.stacks.entry(path.clone()).or_default();
        stack.choose(path, &self.layout, patches_anything);
        let counts = !is_off && stack.layer(&self.layout) != Some(&LayerId::Server);
        let statement = if counts { stack.statement(path, &self.layout) } else { Statement::Declares(None) };
        self.refills.is_outdated |=
            self.refills.declarations.set(path, statement, is_commit || stack.pinned().is_some());
        if self.refills.declarations.has_vanished(path) {
            self.committed.note_change(path);
        }
    }

    /// Follows which kustomizations have only their last good build, and adds to `dirty` the files that those used.
    fn carry_builds(&mut self, dirty: &mut IndexSet<RelPath>, is_committed: &impl Fn(&RelPath) -> bool) {
        let mut changed = Vec::new();
        for path in dirty.iter() {
            let now = self.stacks.get(path).and_then(|stack| stack.carried_build(path, &self.layout));
            let before = self.carried_builds.remove(path);
            if now != before {
                changed.extend(before.into_iter().chain(now.clone()));
            }
            self.carried_builds.extend(now.map(|build| (path.clone(), build)));
        }
        if changed.is_empty() {
            return;
        }
        for path in self.stacks.keys().filter(|path| changed.iter().any(|build| build.has(path))) {
            if !self.carried_builds.contains_key(path) && !is_committed(path) {
                self.committed.note_change(path);
            }
            dirty.insert(path.clone());
        }
    }

    /// Why the text that counts at `path` must not come into force.
    fn objection(&self, path: &RelPath, is_commit: bool) -> Option<Condition> {
        let stack = self.stacks.get(path)?;
        let (rank, text) = stack.top.as_ref().filter(|_| stack.presence == Some(Presence::Present))?;
        let mut builds =
            self.carried_builds.iter().filter(|(own, _)| *own != path && text.condition != Condition::Empty);
        if let Some((own, build)) = builds.find(|(_, build)| build.rank == *rank && build.has(path)) {
            return Some(build.objection(own));
        }
        let Refills { filling, declarations, .. } = &self.refills;
        let last_good = stack.last_good.as_ref().map(|last| &*last.original);
        VariableScreen { filling, declarations, is_commit }.objection(path, text, last_good)
    }

    /// Whether the last good content of any file has a patch of this one.
    fn patches_anything(&self, path: &RelPath) -> bool {
        let has_patches = self.last_good(path).is_some_and(|last| !last.original.patches.is_empty());
        let mut applied =
            self.stacks.values().flat_map(|stack| &stack.last_good).flat_map(|last| last.patches());
        has_patches && applied.any(|by| by.identity().0 == path)
    }

    /// Picks the text of `path`, and puts its patches on offer. Returns each of them that is new, changed or gone.
    fn choose(&mut self, path: &RelPath, is_commit: bool) -> Vec<Offered> {
        let is_off = self.is_off(path);
        let patches_anything = self.patches_anything(path);
        self.stacks.entry(path.clone()).or_default().choose(path, &self.layout, patches_anything);
        let objection = if is_off { None } else { self.objection(path, is_commit) };
        if matches!(objection, Some(Condition::Uncommitted(_))) && !is_commit {
            self.committed.note_change(path);
        }
        let stack = self.stacks.entry(path.clone()).or_default();
        objection.into_iter().for_each(|condition| stack.withhold(condition));
        let counts = !is_off && stack.layer(&self.layout) != Some(&LayerId::Server);
        match stack.suspicion() {
            Some(suspect) if counts => self.suspects.insert(path.clone(), suspect.clone()),
            _ => self.suspects.remove(path),
        };
        if stack.top.as_ref().is_some_and(|(_, text)| text.condition == Condition::Unfinished) {
            self.unread.insert(path.clone());
        } else {
            self.unread.remove(path);
        }
        let original = if counts { stack.pinned().or(stack.base()) } else { None };
        let source = original.map(|original| PatchSource {
            rank: self.layout.rank(&original.layer).unwrap_or(0),
            presence: if stack.presence == Some(Presence::InDoubt) {
                Presence::InDoubt
            } else {
                Presence::Present
            },
            original,
        });
        // A rollback is no deploy, and brings nothing back later.
        let is_rolled_back = stack.pinned().is_some();
        let moved = self.offers.set(path, source, is_commit || is_rolled_back);
        if self.offers.has_vanished(path) {
            self.committed.note_change(path);
        }
        moved
    }

    fn treatment(&self, path: &RelPath, stack: &Stack) -> Treatment {
        match (self.custody(path, stack), self.layout.skipped_by(path)) {
            (Custody::Server | Custody::Returning, _) => Treatment::LeftToServer(self.server_mark(path)),
            (Custody::Nobody, _) => Treatment::KeptOut,
            (_, Some(mark)) => Treatment::SetAside(format!("skipped by {mark}.skip")),
            _ if self.is_disabled(path) => Treatment::SetAside("disabled".into()),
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
            PatchFinding::of(by.patch().clone(), hits, turned_off, self.is_complete())
        };
        let files = offered.chunk_by(|a, b| a.identity().0 == b.identity().0);
        files
            .map(|of_file| (of_file[0].identity().0.clone(), of_file.iter().map(finding).collect()))
            .collect()
    }

    /// Adds the file to `update`, unless it is as it was handed on.
    fn conclude(&mut self, path: RelPath, patches: &Patches<'_>, is_commit: bool, update: &mut Update) {
        let Some(mut stack) = self.stacks.remove(&path) else { return };
        let custody = self.custody(&path, &stack);
        let is_left = matches!(custody, Custody::Server | Custody::Nobody);
        let choice = match custody {
            Custody::Returning => stack.without_patches(),
            _ => stack.decide(patches, is_commit),
        };
        if choice.waits.is_some() && !is_left {
            self.committed.note_change(&path);
        }
        // A patched file that is gone may come back in a form that its patches no longer fit.
        let is_awaited = |last: &Arc<FileRevision>| last.patches().any(|by| patches.finding(by).is_some());
        let is_kept = stack.carried().is_some() || stack.last_good.as_ref().is_some_and(is_awaited);
        let last_good = match &choice.revision {
            _ if is_left => None,
            None if is_kept => stack.last_good.clone(),
            revision => revision.clone(),
        };
        if !FileRevision::are_alike(&stack.last_good, &last_good) {
            self.unsaved.entry(path.clone()).or_insert_with(|| stack.last_good.clone());
        }
        let described = self.describe(&path, &stack, choice, custody, patches);
        let file = if is_left { None } else { described };
        let is_news = match (&stack.file, &file) {
            (Some(old), Some(new)) => new.differs_from(old),
            (old, new) => old.is_some() != new.is_some(),
        };
        stack.let_go.take_if(|gone| last_good.as_ref().is_none_or(|last| !Arc::ptr_eq(gone, &last.original)));
        stack.last_good = last_good;
        if stack.trial.is_none() && stack.last_good.as_ref().is_none_or(|last| last.hits.is_empty()) {
            self.involved.remove(&path);
        } else {
            self.involved.insert(path.clone());
        }
        if is_news {
            if let Some(old) = &stack.file {
                let revisions =
                    old.revision.as_ref().zip(file.as_ref().and_then(|new| new.revision.as_ref()));
                update.may_drop_objects |= revisions.is_none_or(|(old, new)| new.may_drop_from(old));
            }
            stack.file.clone_from(&file);
            update.files.push((path.clone(), file));
        }
        if !stack.texts.is_empty() || stack.last_good.is_some() || stack.pin.is_some() {
            self.stacks.insert(path, stack);
        }
    }

    fn describe(
        &mut self,
        path: &RelPath,
        stack: &Stack,
        choice: Choice,
        custody: Custody,
        patches: &Patches<'_>,
    ) -> Option<File> {
        let is_shadowed = |(rank, _): &&(usize, Text)| stack.top.as_ref().is_some_and(|(top, _)| rank < top);
        let below = stack.texts.iter().rfind(is_shadowed);
        let has_changed =
            self.layer_history.has_shadowed_changed(path, stack.top.as_ref(), below, &self.layout);
        let (rank, text) = stack.top.as_ref()?;
        let Choice { revision, obstacle, waits, awaits_commit } = choice;
        let awaits_commit = awaits_commit || matches!(text.condition, Condition::Uncommitted(_));
        let mut condition = text.condition.clone();
        let mut mentions = text.mentions.clone();
        let mut notes = Vec::new();
        let is_in_force =
            |new: &&Arc<Original>| revision.as_ref().is_some_and(|it| it.original.checksum == new.checksum);
        let withheld = text.original.as_ref().filter(|new| !is_in_force(new));
        match (obstacle, waits, withheld) {
            (Some(why), _, Some(new)) => (condition, mentions) = (Condition::Held(why), Some(new.names())),
            (None, Some(why), Some(new)) => {
                (condition, mentions) = (Condition::Uncommitted(why), Some(new.names()))
            }
            (Some(why), _, None) => notes.push(Note::new("stays as it was", why)),
            (None, ..) => {}
        }
        let is_over_the_server =
            |(lowest, _): &(usize, Text)| lowest < rank && self.layout.0[*lowest].0.id == LayerId::Server;
        if stack.texts.first().is_some_and(is_over_the_server)
            && stack.is_taken()
            && !self.layout.server_skips(path)
        {
            let why = "is gone, so the server applies its own file too; create it again, or remove this file to hand \
                       the addon back";
            notes.push(Note::new(crate::text::printable(&self.server_mark(path).to_string_lossy()), why));
        }
        let mut findings = self.findings.get(path).cloned().unwrap_or_default();
        if let Some(vanished) = patches.vanished.get(path) {
            findings = findings.iter().filter(|it| !vanished.contains(&*it.patch.name)).cloned().collect();
        }
        // A patch that was written in place may be only its first part, too.
        let patch_files =
            revision.iter().flat_map(|it| it.patches()).filter_map(|by| self.stacks.get(by.identity().0));
        let settling = patch_files.filter_map(|stack| stack.top.as_ref()).map(|(_, text)| text.settles_at);
        Some(File {
            is_wanted_back: custody == Custody::Returning,
            is_gone_back: self.gone_back.contains(path),
            layer: self.layout.0[*rank].0.clone(),
            since: text.since,
            settles_at: settling.fold(text.settles_at, Instant::max),
            shadows: below.map(|(rank, _)| Shadowed { file: self.layout.0[*rank].0.file(path), has_changed }),
            held: withheld.filter(|_| matches!(condition, Condition::Held(_))).cloned(),
            condition,
            mentions,
            findings,
            notes,
            revision,
            awaits_commit,
        })
    }
}

/// All that the files which a patch is for can learn from its findings.
fn faults(
    findings: &BTreeMap<RelPath, Arc<[PatchFinding]>>,
) -> impl Iterator<Item = (&str, Option<&str>, bool)> {
    findings.values().flat_map(|of_file| &**of_file).map(|it| (&*it.patch.name, it.fault(), it.is_orphaned()))
}
