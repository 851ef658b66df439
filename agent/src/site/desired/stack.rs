//! One path through all layers: which text counts, and which revision that gives. Pure.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::declarations::Statement;
use super::filling::{Declared, Source};
use super::offers::Presence;
use super::patching::{Hit, Offered, Trial};
use super::screen::CarriedBuild;
use super::suspect::Suspect;
use super::text::Declares;
use super::trials::Attempt;
use super::{Condition, File, FileRevision, Original, PatchFinding, Text};
use crate::manifest::RelPath;
use crate::site::source::{Directory, LayerId, Layout};

const NEVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// What an addon's record in the cluster says about its file.
#[derive(Debug, Clone, Default)]
pub struct Pin {
    /// Its patches are those of this content, as it is suspended or rolled back.
    pub patches: Option<Arc<Original>>,
    /// That holds only while the file has this checksum.
    pub while_at: Option<String>,
    /// The agent has taken its Addon from the server, be it for a file that shadows the server's.
    pub is_taken: bool,
    /// Set where `--disable` goes by more than the paths: by the Addon's name, or by what it has on record.
    pub is_disabled: Option<bool>,
    /// The checksum at which an older agent has applied it with patches. Its merges gave lists another order, which
    /// stays for as long as it gives that checksum, so that an upgrade of the agent restarts no workload.
    pub applied_by_older_agent: Option<String>,
}

impl PartialEq for Pin {
    fn eq(&self, other: &Self) -> bool {
        let checksum = |pin: &Self| pin.patches.as_ref().map(|it| it.checksum.clone());
        self.is_disabled == other.is_disabled
            && self.applied_by_older_agent == other.applied_by_older_agent
            && (checksum(self), &self.while_at, self.is_taken)
                == (checksum(other), &other.while_at, other.is_taken)
    }
}

#[derive(Clone, Default)]
pub(super) struct Stack {
    /// By rank, the lowest first.
    pub texts: Vec<(usize, Text)>,
    pub pin: Option<Box<Pin>>,
    /// The text that counts, with its rank.
    pub top: Option<(usize, Text)>,
    /// Whether that is there, or stands in for a file that is not.
    pub presence: Option<Presence>,
    /// What all patches make of `base`, if any matches.
    pub trial: Option<Trial>,
    /// What that is the outcome of, unless the `Budget` has put it off.
    pub attempt: Option<Box<Attempt>>,
    pub last_good: Option<Arc<FileRevision>>,
    /// A commit has found this content gone from its layer, so it is not carried over.
    pub let_go: Option<Arc<Original>>,
    /// What its patches were for in an earlier run, if they cannot be decrypted now or are not built yet.
    pub was_for: Option<Arc<Suspect>>,
    /// As it was last handed on.
    pub file: Option<File>,
}

pub(super) type Stacks = BTreeMap<RelPath, Box<Stack>>;

/// All patches that are on offer.
#[derive(Default)]
pub(super) struct Patches<'a> {
    /// By file, and then by name.
    pub findings: BTreeMap<&'a RelPath, BTreeMap<&'a str, &'a PatchFinding>>,
    /// Those that are gone, and count until the commit.
    pub vanished: BTreeMap<&'a RelPath, BTreeSet<&'a str>>,
    /// Files that seem to hold patches, and cannot be read.
    pub suspects: Vec<(&'a RelPath, &'a Suspect)>,
}

/// Who applies a file. Only one in the server's layer can be another's than the agent's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Custody {
    Agent,
    /// The agent, until it has undone its patches and handed the file back.
    Returning,
    Server,
    /// The server skips it, and nothing asks the agent to take it.
    Nobody,
}

/// The revision that is to be in force.
pub(super) struct Choice {
    pub revision: Option<Arc<FileRevision>>,
    /// Why it is not simply the file with all patches.
    pub obstacle: Option<String>,
    /// Why a new content has to wait for the commit.
    pub waits: Option<&'static str>,
    pub awaits_commit: bool,
}

impl Stack {
    pub fn set(&mut self, rank: usize, text: Option<Text>) {
        let before =
            self.texts.iter().position(|(other, _)| *other == rank).map(|at| self.texts.remove(at).1);
        let Some(mut text) = text else { return };
        // The writer went on before it had settled, so the last good content was only a first part.
        if !matches!(text.condition, Condition::Good | Condition::Empty)
            && before.is_some_and(|before| before.settles_at > text.since)
        {
            text.settles_at = text.since + NEVER;
        }
        self.texts.reserve_exact(1);
        self.texts.insert(self.texts.partition_point(|(other, _)| *other < rank), (rank, text));
    }

    /// Puts another reading of the same bytes in the place of the text at `rank`.
    pub fn replace(&mut self, rank: usize, text: Text) {
        if let Some((_, old)) = self.texts.iter_mut().find(|(at, _)| *at == rank) {
            *old = text;
        }
    }

    pub fn text_at(&self, rank: usize) -> Option<&Text> {
        self.texts.iter().find(|(at, _)| *at == rank).map(|(_, text)| text)
    }

    /// The last good content, unless a commit has found it gone.
    pub fn carried(&self) -> Option<&Arc<Original>> {
        let original = &self.last_good.as_ref()?.original;
        let is_let_go = self.let_go.as_ref().is_some_and(|gone| Arc::ptr_eq(gone, original));
        (!is_let_go).then_some(original)
    }

    /// A commit. If the last good content is gone from its layer beyond doubt, it stops counting.
    pub fn let_go_if_gone(&mut self, path: &RelPath, layout: &Layout) {
        let is_gone = |original: &&Arc<Original>| match layout.rank(&original.layer) {
            Some(rank) => self.text_at(rank).is_none() && layout.doubt(&original.layer, path, None).is_none(),
            None => true,
        };
        if let Some(gone) = self.carried().filter(is_gone).cloned() {
            self.let_go = Some(gone);
        }
    }

    /// Picks the highest text, or what stands in for a file that is missing above it.
    pub fn choose(&mut self, stand_in: Option<(usize, Text, Presence)>) {
        let before = self.top.take();
        let Some((rank, text, presence)) = stand_in else {
            self.top = self.texts.last().cloned();
            self.presence = self.top.as_ref().map(|_| Presence::Present);
            return;
        };
        // It has been as it is since it was first carried over, or was last there.
        let is_unchanged = |(at, old): &(usize, Text)| *at == rank && old.condition == text.condition;
        let since = before.filter(is_unchanged).map_or(text.since, |(_, old)| old.since);
        self.top = Some((rank, Text { since, ..text }));
        self.presence = Some(presence);
    }

    /// A missing file needs none if its absence can change no other file: its objects are kept in any case.
    pub fn stand_in(&self, path: &RelPath, layout: &Layout) -> Option<(usize, Text, Presence)> {
        let original = self.carried()?;
        let rank = layout.rank(&original.layer)?;
        let is_empty = self.text_at(rank).is_some_and(|text| text.condition == Condition::Empty);
        if self.texts.iter().any(|(at, _)| *at > rank || (*at == rank && !is_empty)) {
            return None;
        }
        let shadows = self.texts.iter().any(|(at, _)| *at < rank);
        let doubt =
            if is_empty { Some("it is empty".into()) } else { layout.doubt(&original.layer, path, None) };
        let Some(doubt) = doubt else {
            let good = Text::of(original.clone());
            return shadows.then_some((rank, good, Presence::Vanished));
        };
        let is_layered = self.last_good.iter().flat_map(|last| last.patches()).any(|by| by.patch().is_config);
        // No vendor ships an empty file, so that is a failed upgrade.
        let is_damaged = is_empty && original.layer.is_vendors();
        // What a skipped file names is not pruned.
        let holds_others = !is_empty && layout.skipped_by(path).is_some();
        let acts_on_others = !original.patches.is_empty() || original.declared.is_some();
        if !shadows && !holds_others && !is_layered && !is_damaged && !acts_on_others {
            return None;
        }
        let why = format!("stays as it was, since {doubt}; {}", way_out(path, &layout.0[rank].1));
        let unread = Text { mentions: Some(original.names()), ..Text::bare(Condition::Unreadable(why)) };
        Some((rank, unread, Presence::InDoubt))
    }

    /// The content that patches are tried on.
    pub fn base(&self) -> Option<&Arc<Original>> {
        let (_, text) = self.top.as_ref().filter(|(_, text)| text.condition != Condition::Empty)?;
        text.original.as_ref().or(self.last_good.as_ref().map(|last| &last.original))
    }

    /// The content that a suspension or a rollback has put in the place of its own, as far as patches and variables go.
    pub fn pinned(&self) -> Option<&Arc<Original>> {
        let pin = self.pin.as_deref()?;
        let holds = pin.while_at.as_ref().is_none_or(|at| Some(at) == self.base().map(|it| &it.checksum));
        if holds { pin.patches.as_ref() } else { None }
    }

    /// What it has to say of variables.
    pub fn statement(&self, path: &RelPath, layout: &Layout) -> Statement {
        let source = |rank, content: &Option<Arc<Declared>>| {
            Some(Source { rank, path: path.clone(), content: content.clone()? })
        };
        let of =
            |original: &Arc<Original>| source(layout.rank(&original.layer).unwrap_or(0), &original.declared);
        if let Some(pinned) = self.pinned() {
            return Statement::Declares(of(pinned));
        }
        match self.top.as_ref().map(|(rank, text)| (*rank, &text.declares)) {
            Some((rank, Declares::Known(content))) => Statement::Declares(source(rank, content)),
            Some((_, Declares::Unknown(might_set))) => {
                Statement::Unread(self.base().and_then(of), might_set.clone())
            }
            None => Statement::Declares(None),
        }
    }

    /// The variables of its text, if a pin has put others in their place.
    pub fn declared_aside(&self, path: &RelPath) -> Option<Option<Source>> {
        let pinned = self.pinned()?.declared.as_ref();
        let (rank, Text { declares: Declares::Known(own), .. }) = self.top.as_ref()? else { return None };
        let differs = pinned.map(|it| it.sha256) != own.as_ref().map(|it| it.sha256);
        differs.then(|| own.clone().map(|content| Source { rank: *rank, path: path.clone(), content }))
    }

    /// Its last good content, if that is a kustomization's and there is no good one now.
    pub fn carried_build(&self, path: &RelPath, layout: &Layout) -> Option<CarriedBuild> {
        let original = self.carried().filter(|original| !original.parts.is_empty())?;
        let rank = layout.rank(&original.layer)?;
        let is_passing = match self.text_at(rank).map(|text| &text.condition) {
            Some(Condition::Good) => return None,
            Some(condition) => *condition == Condition::Unfinished,
            // To ignore the kustomization at the root is to ask for its files.
            None if original.parts.contains(&String::new()) && layout.0[rank].1.ignores(path) => return None,
            None => layout.doubt(&original.layer, path, None).is_none(),
        };
        Some(CarriedBuild { rank, original: original.clone(), is_passing })
    }

    /// Keeps the text that counts from coming into force.
    pub fn withhold(&mut self, condition: Condition) {
        let Some((_, text)) = &mut self.top else { return };
        if let Some(original) = text.original.take() {
            text.mentions = Some(original.names());
        }
        text.condition = condition;
    }

    /// What its patches might be for, if it cannot be read.
    pub fn suspicion(&self) -> Option<&Arc<Suspect>> {
        let (_, text) = self.top.as_ref()?;
        let is_sealed = self.base().is_none() && text.condition != Condition::Empty;
        let was_for = if is_sealed { self.was_for.as_ref() } else { None };
        was_for.or(text.suspect.as_ref())
    }

    /// For while its patches are tried on another thread.
    pub fn awaiting_patches(&self) -> Choice {
        let waits = Some("its patches are being tried");
        Choice { revision: self.last_good.clone(), obstacle: None, waits, awaits_commit: true }
    }

    /// With `is_commit`, nothing waits for the commit any longer.
    pub fn decide(&self, patches: &Patches<'_>, is_commit: bool) -> Choice {
        let Some(base) = self.base() else { return Choice::plain(None) };
        let last = self.last_good.as_ref();
        let unchanged = last.filter(|last| last.original.checksum == base.checksum);
        if unchanged.is_none() && self.suspects_for(patches, base).any(|(_, suspect)| suspect.is_being_built)
        {
            let waits = Some("a folder that seems to have a Patch for it is being built");
            return Choice { revision: last.cloned(), obstacle: None, waits, awaits_commit: true };
        }
        let is_read = self.presence == Some(Presence::Present)
            && self.top.as_ref().is_some_and(|(_, text)| text.original.is_some());
        let fresh = |trial: Option<&Trial>| {
            let is_from_store = !is_read && last.is_some_and(|last| last.is_from_store);
            Arc::new(FileRevision { is_from_store, ..self.revision_of(base, trial) })
        };
        let obstacle = self.obstacle(patches, base, unchanged.is_some());
        let revision = match unchanged {
            _ if obstacle.is_none() => Some(fresh(self.trial.as_ref())),
            Some(last) => {
                Some(self.with_working_versions(last, patches).map_or(last.clone(), |it| fresh(it.as_ref())))
            }
            None => last.cloned(),
        };

        let hits = || self.trial.iter().flat_map(|trial| &trial.hits);
        let mut involved = hits().map(|hit| &hit.by).chain(last.iter().flat_map(|last| last.patches()));
        let has_vanished_patch = involved.any(|by| patches.has_vanished(by));
        let is_contested = || {
            let Some(last) = last else { return false };
            let applied: HashSet<_> = last.patches().map(Offered::identity).collect();
            let (gone, others): (Vec<_>, Vec<_>) = hits().partition(|hit| patches.has_vanished(&hit.by));
            let of_gone: HashSet<_> = gone.into_iter().map(|hit| &hit.object).collect();
            others
                .into_iter()
                .any(|hit| !applied.contains(&hit.by.identity()) && of_gone.contains(&hit.object))
        };
        let is_ordered_change = |next: &Arc<FileRevision>| {
            last.is_none_or(|last| last.checksum != next.checksum) && next.has_dependencies()
        };
        let waits = if has_vanished_patch && (obstacle.is_some() || is_contested()) {
            Some("a Patch on it is gone, and may yet come back")
        } else if !is_commit && revision.as_ref().is_some_and(is_ordered_change) {
            Some("what it depends on may yet change")
        } else {
            None
        };
        if waits.is_some() {
            // A file that comes back does not bring its earlier content into force for the wait.
            let is_in_force = self.file.as_ref().is_some_and(|file| file.revision.is_some());
            return Choice {
                revision: last.filter(|last| is_in_force || last.is_from_store).cloned(),
                obstacle: None,
                waits,
                awaits_commit: true,
            };
        }
        let awaits_commit = has_vanished_patch || self.presence == Some(Presence::Vanished);
        Choice { revision, obstacle, waits, awaits_commit }
    }

    fn revision_of(&self, base: &Arc<Original>, trial: Option<&Trial>) -> FileRevision {
        let revision = FileRevision::new(base.clone(), trial);
        let applied = self.pin.as_ref().and_then(|pin| pin.applied_by_older_agent.as_ref());
        if let Some(applied) = applied.filter(|applied| **applied != revision.checksum)
            && let Some(trial) = trial.and_then(|trial| trial.in_kubectls_order(base))
            && let as_applied = FileRevision::new(base.clone(), Some(&trial))
            && as_applied.checksum == *applied
        {
            return as_applied;
        }
        revision
    }

    fn obstacle(&self, patches: &Patches<'_>, base: &Original, is_unchanged: bool) -> Option<String> {
        let finding = |by: &Offered| patches.finding(by);
        let name = |by: &Offered| finding(by).map_or_else(|| by.label(), |it| it.patch.to_string());
        let lapse = |finding: &PatchFinding| Some(format!("{} {}", finding.patch, finding.fault()?));
        if let Some(Hit { by, object, failure, .. }) = self.trial.as_ref().and_then(Trial::fault) {
            return Some(format!("{} fails on {object}: {}", name(by), failure.as_deref()?));
        }
        let applied = || self.last_good.iter().flat_map(|last| last.patches());
        let lost = applied().find_map(|by| match finding(by) {
            Some(finding) => lapse(finding).filter(|_| finding.is_orphaned()),
            None => patches.stand_in(by).and_then(lapse),
        });
        let mut hits = self.trial.iter().flat_map(|trial| &trial.hits).filter(|_| is_unchanged);
        let is_new = |by: &Offered| !applied().any(|old| old.is_version(by));
        let failing_elsewhere = || hits.find_map(|hit| lapse(finding(&hit.by)?).filter(|_| is_new(&hit.by)));
        let suspected = || {
            let (file, _) = self.suspects_for(patches, base).next().filter(|_| !is_unchanged)?;
            Some(format!(
                "{file} cannot be read, and seems to have a Patch for it; correct or remove that file"
            ))
        };
        lost.or_else(failing_elsewhere).or_else(suspected)
    }

    /// The unread files that may have a Patch for `base`. The last good patches of a file stand in for it, where it
    /// had any.
    pub fn suspects_for<'a>(
        &self,
        patches: &Patches<'a>,
        base: &Original,
    ) -> impl Iterator<Item = (&'a RelPath, &'a Suspect)> {
        let applied = || self.last_good.iter().flat_map(|last| last.patches());
        patches.suspects.iter().copied().filter(move |(file, suspect)| {
            !applied().any(|by| by.identity().0 == *file)
                && base.objects.iter().any(|it| suspect.may_match(it))
        })
    }

    /// For content that has not changed: each patch that lapses gives way to the version of it that was in force.
    /// `None` if that leads nowhere.
    fn with_working_versions(&self, last: &FileRevision, patches: &Patches<'_>) -> Option<Option<Trial>> {
        let lapses = |by: &Offered| patches.finding(by).map(|it| it.fault().is_some());
        if last.patches().any(|by| lapses(by).is_none() && patches.stand_in(by).is_some()) {
            return None;
        }
        let hits = self.trial.iter().flat_map(|trial| &trial.hits);
        let mut chosen: Vec<_> = hits.map(|hit| &hit.by).filter(|by| lapses(by) == Some(false)).collect();
        chosen.dedup_by(|a, b| a.is_same_as(b));
        // Each goes behind the one that it followed.
        let mut place = 0;
        for old in last.patches() {
            if lapses(old) == Some(true) {
                chosen.insert(place, old);
            }
            place = chosen.iter().position(|by| by.is_same_as(old)).map_or(place, |at| at + 1);
        }
        let trial = Trial::run(&last.original, chosen);
        trial.as_ref().is_none_or(|trial| trial.fault().is_none()).then_some(trial)
    }

    /// `has_addon` says that the server has applied the file at some time.
    pub fn custody(&self, path: &RelPath, layout: &Layout, has_addon: bool) -> Custody {
        if self.layer(layout) != Some(&LayerId::Server) {
            return Custody::Agent;
        }
        if !layout.server_skips(path) {
            return if self.is_taken() { Custody::Returning } else { Custody::Server };
        }
        let last_layer = self.last_good.as_ref().map(|last| &last.original.layer);
        let has_had_it = self.is_taken() || last_layer.is_some_and(|it| has_addon || *it == LayerId::Server);
        // Operators also skip a file to keep it out, and a Patch for a whole kind does not overrule that.
        let mut patches = self.trial.iter().flat_map(|trial| &trial.hits).map(|hit| hit.by.patch());
        let is_asked_for = patches.any(|it| has_addon || it.chart.is_some() || it.target.name.is_some());
        if has_had_it || is_asked_for { Custody::Agent } else { Custody::Nobody }
    }

    pub fn is_taken(&self) -> bool {
        self.pin.as_ref().is_some_and(|pin| pin.is_taken)
    }

    /// For a file that goes back to the server.
    pub fn without_patches(&self) -> Choice {
        Choice::plain(self.base().map(|base| Arc::new(FileRevision::new(base.clone(), None))))
    }

    /// Whether the server has removed or emptied its file, which `by` was applied to.
    pub fn was_turned_off_under(&self, by: &Offered) -> bool {
        let was_patched = |last: &Arc<FileRevision>| {
            last.original.layer == LayerId::Server && last.patches().any(|applied| applied.is_same_as(by))
        };
        self.last_good.as_ref().is_some_and(was_patched)
            && self.base().is_none_or(|base| base.objects.is_empty())
    }

    pub fn layer<'a>(&self, layout: &'a Layout) -> Option<&'a LayerId> {
        self.top.as_ref().map(|(rank, _)| &layout.0[*rank].0.id)
    }
}

/// For a file that is carried over.
fn way_out(path: &RelPath, directory: &Directory) -> &'static str {
    if directory.ignores(path) {
        "to withdraw it, stop ignoring it and remove it"
    } else if !directory.has_entries {
        "restore the directory, or if it is meant to be empty, put any file in it, such as .keep"
    } else {
        "restore it, or to withdraw it, write it with only a comment"
    }
}

impl Choice {
    fn plain(revision: Option<Arc<FileRevision>>) -> Self {
        Self { revision, obstacle: None, waits: None, awaits_commit: false }
    }
}

impl<'a> Patches<'a> {
    fn has_vanished(&self, by: &Offered) -> bool {
        let (file, name) = by.identity();
        self.vanished.get(file).is_some_and(|names| names.contains(name))
    }

    /// `None` for a patch that is no longer on offer, in any version.
    pub fn finding(&self, by: &Offered) -> Option<&'a PatchFinding> {
        let (file, name) = by.identity();
        self.findings.get(file)?.get(name).copied()
    }

    /// A patch that lapses, in the file that no longer has `gone`. It may be that one under a new name.
    fn stand_in(&self, gone: &Offered) -> Option<&'a PatchFinding> {
        self.findings.get(gone.identity().0)?.values().copied().find(|finding| finding.fault().is_some())
    }
}
