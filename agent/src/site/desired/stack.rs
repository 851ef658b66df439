//! One path through all layers: which text counts, and which revision that gives. Pure.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::patching::{Hit, Offered, Trial};
use super::{Condition, File, FileRevision, Original, PatchFinding, Text};
use crate::manifest::{Mentions, RelPath, kinds};
use crate::patch;
use crate::site::source::{LayerId, Layout};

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
}

impl PartialEq for Pin {
    fn eq(&self, other: &Self) -> bool {
        let checksum = |pin: &Self| pin.patches.as_ref().map(|it| it.checksum.clone());
        (checksum(self), &self.while_at, self.is_taken) == (checksum(other), &other.while_at, other.is_taken)
    }
}

#[derive(Clone, Default)]
pub(super) struct Stack {
    /// By rank, the lowest first.
    pub texts: Vec<(usize, Text)>,
    pub pin: Option<Box<Pin>>,
    /// The text that counts, with its rank.
    pub top: Option<(usize, Text)>,
    /// What all patches make of `base`, if any matches.
    pub trial: Option<Trial>,
    pub last_good: Option<Arc<FileRevision>>,
    /// The kinds and names of what its patches were for in an earlier run, if that cannot be decrypted now.
    pub was_for: Option<Arc<Mentions>>,
    /// As it was last handed on.
    pub file: Option<File>,
}

/// All patches that are on offer.
#[derive(Default)]
pub(super) struct Patches<'a> {
    /// By file, and then by name.
    pub findings: BTreeMap<&'a RelPath, BTreeMap<&'a str, &'a PatchFinding>>,
    /// Files that seem to hold patches, and have never been read.
    pub suspects: Vec<(&'a RelPath, &'a Mentions)>,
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

    /// `blindness` says why a layer cannot be trusted to lack the file.
    pub fn choose(&mut self, layout: &Layout, blindness: impl Fn(usize) -> Option<String>) {
        let highest = self.texts.last().cloned();
        let lost = self.last_good.as_ref().and_then(|last| {
            let rank = layout.rank(&last.original.layer)?;
            let matters =
                highest.as_ref().map_or(!last.original.patches.is_empty(), |(lower, _)| *lower < rank);
            let cause = matters.then(|| blindness(rank)).flatten()?;
            let condition = Condition::Unreadable(format!("stays as it was, since {cause}"));
            let known = self.top.take().filter(|(_, known)| known.condition == condition);
            Some(known.unwrap_or((rank, Text::bare(condition))))
        });
        self.top = lost.or(highest);
    }

    /// The content that patches are tried on.
    pub fn base(&self) -> Option<&Arc<Original>> {
        let (_, text) = self.top.as_ref().filter(|(_, text)| text.condition != Condition::Empty)?;
        text.original.as_ref().or(self.last_good.as_ref().map(|last| &last.original))
    }

    /// The content whose patches are in force.
    pub fn patch_source(&self) -> Option<&Arc<Original>> {
        let holds = |pin: &&Pin| {
            pin.while_at.as_ref().is_none_or(|at| Some(at) == self.base().map(|it| &it.checksum))
        };
        self.pin.as_deref().filter(holds).and_then(|pin| pin.patches.as_ref()).or(self.base())
    }

    /// Its words, if it seems to hold patches and has had no good content.
    pub fn suspicion(&self) -> Option<&Arc<Mentions>> {
        let (_, text) = self.top.as_ref().filter(|_| self.base().is_none())?;
        let own = text.mentions.as_ref().filter(|it| it.has(patch::GROUP) && it.has("Patch"));
        self.was_for.as_ref().filter(|_| text.condition != Condition::Empty).or(own)
    }

    /// With `is_quiet`, what is no longer there is let go.
    pub fn decide(&self, patches: &Patches<'_>, layout: &Layout, is_quiet: bool) -> Choice {
        let Some(base) = self.base() else {
            return Choice { revision: None, obstacle: None, awaits_commit: false };
        };
        let last = self.last_good.as_ref();
        let unchanged = last.filter(|last| last.original.checksum == base.checksum);
        let is_read = self.top.as_ref().is_some_and(|(_, text)| text.original.is_some());
        let fresh = |trial: Option<&Trial>| {
            let is_from_store = !is_read && last.is_some_and(|last| last.is_from_store);
            Arc::new(FileRevision { is_from_store, ..FileRevision::new(base.clone(), trial) })
        };
        let obstacle = self.obstacle(patches, base, unchanged.is_some());
        let revision = match unchanged {
            _ if obstacle.is_none() => Some(fresh(self.trial.as_ref())),
            Some(last) => {
                Some(self.with_working_versions(last, patches).map_or(last.clone(), |it| fresh(it.as_ref())))
            }
            None => last.cloned(),
        };
        let rank = |revision: &FileRevision| layout.rank(&revision.original.layer);
        let awaits_commit = last.zip(revision.as_ref()).is_some_and(|(last, next)| {
            let is_withdrawn = |by: &Offered| patches.finding(by).is_none();
            !is_quiet
                && last.checksum != next.checksum
                && (rank(last) > rank(next) || last.patches().any(is_withdrawn))
        });
        Choice { revision: if awaits_commit { last.cloned() } else { revision }, obstacle, awaits_commit }
    }

    fn obstacle(&self, patches: &Patches<'_>, base: &Original, is_unchanged: bool) -> Option<String> {
        let finding = |by: &Offered| patches.finding(by);
        let name = |by: &Offered| finding(by).map_or_else(|| by.label(), |it| it.patch.to_string());
        let lapse = |finding: &PatchFinding| Some(format!("{} {}", finding.patch, finding.fault()?));
        if let Some(Hit { by, object, failure }) = self.trial.as_ref().and_then(Trial::fault) {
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
            let (file, _) = patches.suspects.iter().filter(|_| !is_unchanged).find(|(_, words)| {
                base.objects
                    .iter()
                    .any(|it| words.has(&it.name) && (words.has(&it.kind) || it.is(kinds::HELM_CHART)))
            })?;
            Some(format!(
                "{file} cannot be read, and seems to have a Patch for it; correct or remove that file"
            ))
        };
        lost.or_else(failing_elsewhere).or_else(suspected)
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

    /// For a file that goes back to the server. A shadowing file that is gone counts until `is_quiet`.
    pub fn without_patches(&self, is_quiet: bool) -> Choice {
        let shadow = self.last_good.as_ref().filter(|last| last.original.layer != LayerId::Server);
        if !is_quiet && let Some(shadow) = shadow {
            return Choice { revision: Some(shadow.clone()), obstacle: None, awaits_commit: true };
        }
        let revision = self.base().map(|base| Arc::new(FileRevision::new(base.clone(), None)));
        Choice { revision, obstacle: None, awaits_commit: false }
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

impl<'a> Patches<'a> {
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
