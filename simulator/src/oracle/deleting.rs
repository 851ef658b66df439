//! No object is deleted that is wanted or held.
//!
//! An agent may lag. So a deletion is right if any state allows it that the agent can still be acting on. A state
//! allows it if the object's owner has let go by then, and nothing claims the object.

use serde_json::Value;

use super::history::{Origin, Owner, State};
use super::{Breach, Oracle, Violation, is_terminating, stamp_of, uid_of};
use crate::api::{Key, text};
use crate::site::{Chart, File, FileTrouble, LOCAL_PATH, STATIC_CHART, Slot, Thing, VENDORS_PATHS};

/// What the owner of a live object says of it in one state.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Stance {
    Declares,
    /// It cannot be read, is set aside or fails, so what it had stays.
    InDoubt,
    /// It has dropped the object, and that change has yet to take effect or to pass its trial.
    DropsLater,
    Drops,
}

/// An object that is being deleted.
struct Doomed<'a> {
    thing: Thing,
    origin: &'a Origin,
    /// The operator has confirmed its pruning.
    is_ordered: bool,
    /// It came after the cluster last matched, so going back may delete it.
    is_recent: bool,
    is_being_uninstalled: bool,
}

struct Claim {
    path: String,
    breach: Breach,
    why: String,
}

impl Oracle {
    pub(super) fn check_deletion(&self, server: usize, thing: Thing, live: &Value) -> Result<(), Violation> {
        let Some(origin) = stamp_of(live).and_then(|stamp| self.history.origin(stamp)) else { return Ok(()) };
        let release = release_of(live);
        let is_in_order = |chart: u8| self.ordered_charts.contains(&chart);
        let doomed = Doomed {
            thing,
            origin,
            is_ordered: self.ordered.contains(uid_of(live)) || release.is_some_and(is_in_order),
            is_recent: !self.proven_uids.contains(uid_of(live)),
            is_being_uninstalled: release.is_some_and(|chart| {
                self.api.get(&Thing::Chart(chart).key()).is_none_or(|chart| is_terminating(&chart))
            }),
        };
        if release.is_some_and(|chart| self.is_first_install_retried(chart, &doomed)) {
            return Ok(());
        }
        // Another server can come in late with a deploy that the first never read, and nobody can tell which is older.
        if self.unread_states.iter().any(|state| self.last_rest < *state && *state < origin.state) {
            return Ok(());
        }
        let floor = self.floor().max(origin.state);
        let mut known_claim: Option<Claim> = None;
        let mut objection = None;
        for number in floor..=self.newest_complete.max(floor) {
            let is_known = |claim: &Claim| {
                self.can_know(server, number, &claim.path)
                    || known_claim.as_ref().is_some_and(|earlier| earlier.path == claim.path)
            };
            // `prune` is the way to remove a file that only a server which is gone has.
            let is_elsewhere = |claim: &Claim| claim.path == LOCAL_PATH && server + 1 != self.disks.len();
            let is_overridden = |claim: &Claim| doomed.is_ordered && self.is_troubled && is_elsewhere(claim);
            known_claim = self.claim(number, &doomed).filter(is_known).filter(|claim| !is_overridden(claim));
            objection = match &known_claim {
                Some(claim) => Some((claim.breach, claim.why.clone())),
                None => self.unreleased(number, &doomed),
            };
            if objection.is_none() {
                return Ok(());
            }
        }
        objection.map_or(Ok(()), |(breach, why)| {
            Err(Violation::new(breach, format!("{thing} is deleted, though {why}")))
        })
    }

    /// A release that never worked may be uninstalled and installed again, without what it took over.
    fn is_first_install_retried(&self, chart: u8, doomed: &Doomed<'_>) -> bool {
        let is_its_record = |key: &Key| key.name.starts_with(&format!("sh.helm.release.v1.chart{chart}."));
        let has_worked = self.api.all().iter().any(|(key, record)| {
            is_its_record(key)
                && matches!(text(&record["metadata"]["labels"]["status"]), "deployed" | "superseded")
        });
        let made_it = self.makers.get(&doomed.thing) == Some(&Owner::Chart(chart));
        made_it && doomed.is_recent && !has_worked
    }

    /// Why the owner still has the object in state `number`. `None` if it has let go.
    fn unreleased(&self, number: usize, doomed: &Doomed<'_>) -> Option<(Breach, String)> {
        let went_back = doomed.is_recent
            && (self.history.may_have_gone_back(doomed.origin.state, doomed.thing)
                || self.is_from_a_failure(doomed)
                || self.may_have_lost_its_archive(doomed));
        let is_rolled_back = |state: &State| match &doomed.origin.owner {
            Owner::File(path) => state.rolled_back.contains(path),
            // An earlier content of any file can have the chart.
            Owner::Chart(_) => !state.rolled_back.is_empty(),
        };
        let is_rolled_back_by_hand = self.history.states[doomed.origin.state..].iter().any(is_rolled_back);
        if doomed.is_ordered || doomed.is_being_uninstalled || went_back || is_rolled_back_by_hand {
            return None;
        }
        let states = &self.history.states[doomed.origin.state..=number];
        let has_let_go =
            |state: &State| self.stance(state, doomed) == Stance::Drops || has_heir(state, doomed);
        if states.iter().any(has_let_go) {
            return None;
        }
        let owner = match &doomed.origin.owner {
            Owner::File(path) => path.clone(),
            Owner::Chart(chart) => Thing::Chart(*chart).to_string(),
        };
        Some(match self.stance(&self.history.states[number], doomed) {
            Stance::Declares => (Breach::DeletedWanted, format!("{owner} has it")),
            Stance::InDoubt => (Breach::DeletedInDoubt, format!("{owner} had it, and is in doubt or fails")),
            _ => (Breach::DeletedOnTrial, format!("the change of {owner} that drops it is held or on trial")),
        })
    }

    /// Whether a content that is never Ready has made it, and its file may have gone back to one before that.
    fn is_from_a_failure(&self, doomed: &Doomed<'_>) -> bool {
        let Owner::File(path) = &doomed.origin.owner else { return false };
        let states = &self.history.states[doomed.origin.state..];
        let files = || states.iter().filter_map(|state| state.site.top(path));
        files().filter(|file| file.things.contains_key(&doomed.thing)).all(File::is_never_ready)
            && files().any(File::asks_for_rollback)
    }

    /// Whether the static archive has made it, in one change with a file that drops that chart and may have gone back.
    fn may_have_lost_its_archive(&self, doomed: &Doomed<'_>) -> bool {
        let (before, since) = self.history.states.split_at(doomed.origin.state);
        let files = before.iter().flat_map(|state| &state.site.files);
        let mut paths =
            files.filter(|(_, file)| file.charts.contains_key(&STATIC_CHART)).map(|(slot, _)| &slot.path);
        let may_have_gone_back = |path: &String| {
            let files = || since.iter().map(|state| state.site.top(path));
            let is_one_change = doomed.origin.state > self.last_rest || files().all(|file| file.is_some());
            is_one_change && files().flatten().any(File::asks_for_rollback)
        };
        doomed.origin.owner == Owner::Chart(STATIC_CHART) && paths.any(may_have_gone_back)
    }

    fn path_of_owner<'a>(&self, state: &'a State, doomed: &'a Doomed<'_>) -> Option<&'a String> {
        match &doomed.origin.owner {
            Owner::File(path) => Some(path),
            Owner::Chart(chart) => state
                .site
                .files
                .iter()
                .find(|(_, file)| file.charts.contains_key(chart))
                .map(|(slot, _)| &slot.path),
        }
    }

    fn stance(&self, state: &State, doomed: &Doomed<'_>) -> Stance {
        let (stance, may_be_operators_doing) = match &doomed.origin.owner {
            Owner::File(path) => (self.stance_of_file(state, path, doomed), false),
            Owner::Chart(chart) => {
                (self.stance_of_chart(state, *chart, doomed), self.may_have_config(state, *chart))
            }
        };
        let is_shadowed = self
            .path_of_owner(state, doomed)
            .is_some_and(|path| state.site.is_shadowed(&Slot::vendors(path)));
        let is_vendors_drop = doomed.origin.is_vendors && !is_shadowed && !may_be_operators_doing;
        let is_still_vendors = self.path_of_owner(state, doomed).is_some_and(|path| {
            VENDORS_PATHS.contains(&path.as_str()) && !state.site.files.contains_key(&Slot::operators(path))
        });
        if stance == Stance::Drops && is_vendors_drop && is_still_vendors && state.has_failing_vendor() {
            return Stance::DropsLater;
        }
        stance
    }

    fn stance_of_file(&self, state: &State, path: &str, doomed: &Doomed<'_>) -> Stance {
        let is_seen = |slot: &Slot| doomed.origin.is_vendors || !state.site.is_shadowed(slot);
        let usable = state.usable_files().find(|(slot, _)| slot.path == path && is_seen(slot));
        // A shadow that is ignored has no say over what the vendor has withdrawn.
        let counts = |top: &File| {
            !doomed.origin.is_vendors
                || top.trouble != Some(FileTrouble::Ignored)
                || state.site.files.contains_key(&Slot::vendors(path))
        };
        match usable {
            Some((_, file)) if file.things.contains_key(&doomed.thing) => Stance::Declares,
            Some((_, file)) => drop_of(state, path, file),
            None if state.site.top(path).is_some_and(counts) => Stance::InDoubt,
            None if !self.prunes_removed_files && !VENDORS_PATHS.contains(&path) => Stance::InDoubt,
            None if state.suspended.contains(path) => Stance::DropsLater,
            None => Stance::Drops,
        }
    }

    fn stance_of_chart(&self, state: &State, number: u8, doomed: &Doomed<'_>) -> Stance {
        let declared =
            state.usable_files().find_map(|(slot, file)| Some((slot, file, file.charts.get(&number)?)));
        let chart =
            if number == STATIC_CHART { state.site.archive.as_ref() } else { declared.map(|it| it.2) };
        let has_config = self.may_have_config(state, number);
        // A config changes what the deployed version renders, whatever has become of the file.
        let was_optional = |earlier: &State| {
            let charts = earlier.site.files.values().filter_map(|file| file.charts.get(&number));
            charts.chain(&earlier.site.archive).any(|chart| chart.optional == Some(doomed.thing))
        };
        if has_config && self.history.states[doomed.origin.state..].iter().any(was_optional) {
            return Stance::Drops;
        }
        // What a file said while it was skipped is its last good content, if it is in doubt once the mark is gone.
        let drops_it = |(slot, file): (&Slot, &File)| {
            let is_in_doubt = |it: &File| it.is_in_doubt() && it.trouble != Some(FileTrouble::Skipped);
            file.trouble == Some(FileTrouble::Skipped)
                && file.charts.get(&number).is_some_and(|chart| !chart.things.contains(&doomed.thing))
                && state.site.files.get(slot).is_some_and(is_in_doubt)
        };
        if self.history.states[doomed.origin.state..].iter().flat_map(|it| &it.site.files).any(drops_it) {
            return Stance::Drops;
        }
        // A drop that its trial has held stays one when the chart is removed.
        let was_dropped = |earlier: &State| {
            let mut charts = earlier.usable_files().filter_map(|(_, file)| file.charts.get(&number));
            charts.any(|chart| chart.trouble.is_none() && !chart.things.contains(&doomed.thing))
        };
        let is_removed = !state.site.files.values().any(|file| file.charts.contains_key(&number));
        let mut since = self.history.states[doomed.origin.state..].iter();
        match (chart, declared) {
            (None, _) if is_removed && !state.has_failing_vendor() && since.any(was_dropped) => Stance::Drops,
            (None, _) => Stance::InDoubt,
            (Some(chart), _) if chart.trouble.is_some() => Stance::InDoubt,
            (Some(chart), _) if chart.things.contains(&doomed.thing) => Stance::Declares,
            (_, Some((slot, file, _))) if number != STATIC_CHART => drop_of(state, &slot.path, file),
            _ => Stance::Drops,
        }
    }

    /// Whether the chart's config is declared, or is there although it is not, as after a rollback.
    fn may_have_config(&self, state: &State, chart: u8) -> bool {
        let config = Thing::Config(chart);
        let stays = |origin: &Origin| {
            let doomed = Doomed {
                thing: config,
                origin,
                is_ordered: false,
                is_recent: false,
                is_being_uninstalled: false,
            };
            self.stance(state, &doomed) != Stance::Drops || self.history.may_have_gone_back(0, config)
        };
        let last_seen = self.last_stamps.get(&config).and_then(|stamp| self.history.origin(*stamp));
        state.site.files.values().any(|file| file.things.contains_key(&config))
            || last_seen.is_some_and(stays)
            || (!state.rolled_back.is_empty() && self.api.get(&config.key()).is_some())
    }

    /// Someone who wants the object in state `number`, or might.
    fn claim(&self, number: usize, doomed: &Doomed<'_>) -> Option<Claim> {
        let state = &self.history.states[number];
        state.site.tops().find_map(|(slot, file)| {
            let path = &slot.path;
            let claim = |breach, why| Some(Claim { path: path.clone(), breach, why });
            // `prune` lists what a file that is held or has gone back would declare, and overrides it.
            if doomed.is_ordered && state.may_be_held(file) {
                return None;
            }
            let is_overridden = doomed.is_ordered && file.is_never_ready();
            if state.rolled_back.contains(path)
                || (file.asks_for_rollback() && (doomed.is_recent || is_overridden))
            {
                return None;
            }
            let names_it = file.things.contains_key(&doomed.thing);
            match file.trouble {
                Some(FileTrouble::Syntax | FileTrouble::Skipped) if names_it && !doomed.is_ordered => {
                    return claim(Breach::DeletedHeld, format!("{path}, which cannot be applied, names it"));
                }
                _ if file.is_in_doubt() => return None,
                _ if names_it => return claim(Breach::DeletedWanted, format!("{path} declares it")),
                _ if doomed.is_ordered || state.may_be_suspended(path) => return None,
                _ => {}
            }
            let (chart, spec) =
                file.charts.iter().find(|(chart, spec)| self.awaits(number, **chart, spec, doomed))?;
            match spec.trouble {
                Some(_) => claim(Breach::DeletedHeld, format!("chart{chart}, which fails, may want it")),
                None => claim(Breach::DeletedWanted, format!("chart{chart} renders it")),
            }
        })
    }

    /// A chart holds what it has, and what was dropped no later than its own last change.
    fn awaits(&self, number: usize, chart: u8, spec: &Chart, doomed: &Doomed<'_>) -> bool {
        let has_config = self.may_have_config(&self.history.states[number], chart);
        if !spec.renders(doomed.thing, has_config) || (spec.rolls_back && doomed.is_recent) {
            return false;
        }
        if doomed.origin.owner == Owner::Chart(chart) {
            return !doomed.is_being_uninstalled && !has_config;
        }
        let changed = self.history.origin(spec.stamp).map_or(0, |origin| origin.state);
        let is_dropped =
            |state: &State| matches!(self.stance(state, doomed), Stance::Drops | Stance::DropsLater);
        let is_lasting = |first: usize| self.history.states[first..=number].iter().all(is_dropped);
        changed >= doomed.origin.state && changed <= number && is_lasting(changed)
    }

    /// Whether `server` can know what `path` says in state `number`.
    fn can_know(&self, server: usize, number: usize, path: &str) -> bool {
        if path == LOCAL_PATH && self.disks.last().is_some_and(|state| *state < number) {
            return number <= self.last_rest;
        }
        let has_file = path != LOCAL_PATH || server + 1 == self.disks.len();
        number <= self.last_rest || !self.is_troubled || (has_file && self.disks[server] >= number)
    }
}

fn drop_of(state: &State, path: &str, file: &File) -> Stance {
    let fails_its_trial = file.rolls_back && file.is_never_ready() && !state.rolled_back.contains(path);
    if state.suspended.contains(path) || fails_its_trial { Stance::DropsLater } else { Stance::Drops }
}

/// Whether another owner declares it, who can have taken it over and let go in its turn.
fn has_heir(state: &State, doomed: &Doomed<'_>) -> bool {
    state.usable_files().any(|(slot, file)| {
        let is_other_chart = |(number, chart): (&u8, &Chart)| {
            chart.things.contains(&doomed.thing)
                && chart.trouble != Some(crate::site::ChartTrouble::Template)
                && doomed.origin.owner != Owner::Chart(*number)
        };
        let is_other_file = doomed.origin.owner != Owner::File(slot.path.clone());
        (is_other_file && file.things.contains_key(&doomed.thing)) || file.charts.iter().any(is_other_chart)
    })
}

fn release_of(live: &Value) -> Option<u8> {
    match text(&live["metadata"]["annotations"]["meta.helm.sh/release-name"]).parse() {
        Ok(Thing::Chart(number)) => Some(number),
        _ => None,
    }
}
