//! All layers and all patches, and the file that each path comes to. Pure, so the daemon, `diff`, `preflight`,
//! `check` and `render` all ask it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use tokio::time::Instant;

use super::commit::Committed;
use super::disabling::{Candidate, Disabling};
use super::layer_history::LayerHistory;
use super::offers::Offers;
use super::patching::Offered;
use super::refill::{Job, Place, Refills};
use super::screen::CarriedBuild;
use super::stack::{Custody, Stack, Stacks};
use super::strays::Strays;
use super::suspect::Suspect;
use super::trials::Budget;
use super::{Condition, File, FileRevision, Original, PatchFinding, Pin, Text};
use crate::manifest::RelPath;
use crate::site::revisions::SiteRevision;
use crate::site::source::{Directory, Layer, LayerId, Layout};

#[derive(Clone)]
pub struct Site {
    pub(super) layout: Arc<Layout>,
    pub(super) disabling: Arc<Disabling>,
    pub(super) layer_history: LayerHistory,
    pub(super) stacks: BTreeMap<RelPath, Box<Stack>>,
    pub(super) committed: Committed,
    /// As they were found, by rank. The layout adds to them what is carried over.
    pub(super) directories: Vec<Arc<Directory>>,
    /// The variables and `disable` of the flags, as a revision without files.
    pub(super) flags: Arc<SiteRevision>,
    /// The paths at which the site has gone back.
    pub(super) gone_back: BTreeSet<RelPath>,
    /// In force in place of the flags' variables, since the site has gone back to them.
    pub(super) vars_gone_back_to: Option<BTreeMap<String, String>>,
    pub(super) refills: Refills,
    pub(super) carried_builds: BTreeMap<RelPath, CarriedBuild>,
    pub(super) strays: Strays,
    pub(super) offers: Offers,
    pub(super) budget: Budget,
    /// It has been worked out before.
    pub(super) has_settled: bool,
    pub(super) findings: BTreeMap<RelPath, Arc<[PatchFinding]>>,
    pub(super) suspects: BTreeMap<RelPath, Arc<Suspect>>,
    /// Files that may yet turn out to have what a patch is for.
    pub(super) unread: BTreeSet<RelPath>,
    /// The files that a patch matches, or has a part in.
    pub(super) involved: BTreeSet<RelPath>,
    /// The server's files that have an Addon in the cluster.
    pub(super) server_addons: BTreeSet<RelPath>,
    pub(super) dirty: IndexSet<RelPath>,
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
        self.vars_gone_back_to = None;
        self.refills.is_outdated = true;
    }

    /// Lets a command build several folders at once. `run_jobs` returns the texts in the order of the jobs.
    pub fn with_job_runner(mut self, run_jobs: fn(&[Job]) -> Vec<Text>) -> Self {
        self.refills.run_jobs = Some(run_jobs);
        self
    }

    /// `None` lets the flags count again.
    pub(super) fn go_back_to_vars(&mut self, vars: Option<BTreeMap<String, String>>) {
        self.refills.is_outdated |= self.vars_gone_back_to != vars;
        self.vars_gone_back_to = vars;
    }

    pub(super) fn is_off(&self, path: &RelPath) -> bool {
        self.layout.skipped_by(path).is_some() || self.is_disabled(path)
    }

    /// Has the next settling take over what a copy has worked out, also for the work that was put off here.
    pub(super) fn take_up(&mut self, rehearsed: Arc<Stacks>) {
        self.refills.rehearsed = Some(rehearsed);
        let unread = self.stacks.iter().filter(|(_, it)| it.texts.iter().any(|(_, text)| text.is_due()));
        self.dirty.extend(unread.map(|(path, _)| path.clone()));
        self.dirty.extend(self.budget.put_off.iter().cloned());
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

    pub(super) fn complete_directory(&mut self, rank: usize, is_commit: bool) {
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
    pub(super) fn is_disabled(&self, path: &RelPath) -> bool {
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
    pub(super) fn find_disabled(&mut self) -> Vec<RelPath> {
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

    pub(super) fn custody(&self, path: &RelPath, stack: &Stack) -> Custody {
        stack.custody(path, &self.layout, self.server_addons.contains(path))
    }

    /// The file that makes the server skip `path`.
    pub(super) fn server_mark(&self, path: &RelPath) -> PathBuf {
        let file = self.layout.layer(&LayerId::Server).map(|layer| layer.file(path)).unwrap_or_default();
        file.with_added_extension("skip")
    }

    pub(super) fn stack(&mut self, path: &RelPath) -> &mut Stack {
        self.dirty.insert(path.clone());
        self.stacks.entry(path.clone()).or_default()
    }
}
