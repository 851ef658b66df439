//! Each state that the operator has put the site in, and where each stamp came from.

use std::collections::{BTreeMap, BTreeSet};

use crate::site::{Chart, File, FileTrouble, STATIC_CHART, Site, Slot, Stamp, Thing};

#[derive(Debug, Clone, Default)]
pub struct State {
    pub site: Site,
    /// Paths that are certainly suspended.
    pub suspended: BTreeSet<String>,
    /// Paths that may be suspended: a command can take effect and lose its answer.
    pub maybe_suspended: BTreeSet<String>,
    pub maybe_all_suspended: bool,
    /// Paths that the operator may have rolled back.
    pub rolled_back: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Owner {
    File(String),
    Chart(u8),
}

/// Who first declared a stamp.
#[derive(Debug, Clone)]
pub struct Origin {
    pub state: usize,
    pub owner: Owner,
    pub is_vendors: bool,
}

/// Never empty: the first state is a site without files.
pub struct History {
    pub states: Vec<State>,
    origins: BTreeMap<Stamp, Origin>,
}

impl Default for History {
    fn default() -> Self {
        Self { states: vec![State::default()], origins: BTreeMap::new() }
    }
}

impl History {
    pub fn newest(&self) -> usize {
        self.states.len() - 1
    }

    pub fn now(&self) -> &State {
        &self.states[self.newest()]
    }

    pub fn push(&mut self, state: State) {
        let number = self.states.len();
        for (slot, file) in &state.site.files {
            let own = file.things.values().chain(file.patches.values().map(|patch| &patch.stamp));
            let own = own.chain([&file.stamp]).map(|stamp| (*stamp, Owner::File(slot.path.clone())));
            let rendered = file.charts.iter().map(|(number, chart)| (chart.stamp, Owner::Chart(*number)));
            for (stamp, owner) in own.chain(rendered) {
                self.origins.entry(stamp).or_insert(Origin {
                    state: number,
                    owner,
                    is_vendors: slot.is_vendors,
                });
            }
        }
        if let Some(archive) = &state.site.archive {
            let origin = Origin { state: number, owner: Owner::Chart(STATIC_CHART), is_vendors: false };
            self.origins.entry(archive.stamp).or_insert(origin);
        }
        self.states.push(state);
    }

    pub fn origin(&self, stamp: Stamp) -> Option<&Origin> {
        self.origins.get(&stamp)
    }

    /// The chart with this stamp, of any state.
    pub fn chart(&self, number: u8, stamp: Stamp) -> Option<&Chart> {
        let site = &self.states[self.origin(stamp)?.state].site;
        let in_files = site.files.values().filter_map(|file| file.charts.get(&number));
        in_files.chain(&site.archive).find(|chart| chart.stamp == stamp)
    }

    /// Whether an earlier content of the owner of `thing` can have been put back in force since the state `first`.
    pub fn may_have_gone_back(&self, first: usize, thing: Thing) -> bool {
        self.states[first..].iter().any(|state| {
            state.site.files.iter().any(|(slot, file)| {
                let charts = || file.charts.values().filter(|chart| chart.things.contains(&thing));
                let has_it = file.things.contains_key(&thing) || charts().next().is_some();
                (has_it && state.may_go_back(&slot.path, file)) || charts().any(|chart| chart.rolls_back)
            })
        })
    }
}

impl State {
    pub fn may_go_back(&self, path: &str, file: &File) -> bool {
        file.asks_for_rollback() || self.rolled_back.contains(path)
    }

    /// Whether a broken file has a Patch for a kind that `file` has.
    pub fn may_be_held(&self, file: &File) -> bool {
        let broken = self.site.files.values().filter(|it| it.trouble == Some(FileTrouble::Syntax));
        broken.flat_map(|it| &it.patches).any(|(target, patch)| match patch.chart {
            Some(chart) => file.charts.contains_key(&chart),
            // Each file has a ConfigMap of its own.
            None if patch.by_label => {
                matches!(target, Thing::Map(_)) || file.things.keys().any(|it| matches!(it, Thing::Widget(_)))
            }
            None => file.things.contains_key(target),
        })
    }

    pub fn may_be_suspended(&self, path: &str) -> bool {
        self.maybe_all_suspended || self.maybe_suspended.contains(path)
    }

    /// The files that the agent can be acting on. It does not see a shadow that was in doubt from the start.
    pub fn usable_files(&self) -> impl Iterator<Item = (&Slot, &File)> {
        self.site.files.iter().filter(|(slot, file)| {
            let top = self.site.top(&slot.path).filter(|_| self.site.is_shadowed(slot));
            let is_unseen = |top: &File| top.is_in_doubt() && top.trouble != Some(FileTrouble::Skipped);
            !file.is_in_doubt() && top.is_none_or(is_unseen)
        })
    }

    /// Whether the vendor's release cannot have passed its trial.
    pub fn has_failing_vendor(&self) -> bool {
        self.site.tops().any(|(slot, file)| {
            let fails = file.is_never_ready() || (file.trouble.is_none() && file.has_failing_chart());
            slot.is_vendors
                && fails
                && !self.may_be_suspended(&slot.path)
                && !self.rolled_back.contains(&slot.path)
        })
    }
}
