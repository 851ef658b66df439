//! No object is written in a form that is superseded, set aside, ahead of what it depends on, or lacks its Patch.

use serde_json::Value;

use super::history::{Origin, Owner, State};
use super::{Breach, Oracle, Violation, patch_stamp_of, stamp_of};
use crate::site::{File, FileTrouble, STATIC_CHART, Slot, Stamp, Thing};

impl Oracle {
    pub(super) fn check_write(
        &self,
        server: usize,
        thing: Thing,
        before: Option<&Value>,
        after: &Value,
        crosses_a_shadow: bool,
    ) -> Result<(), Violation> {
        let Some((stamp, origin)) =
            stamp_of(after).and_then(|stamp| Some((stamp, self.history.origin(stamp)?)))
        else {
            return Ok(());
        };
        let old_stamp = before.and_then(stamp_of);
        if old_stamp != Some(stamp) && self.set_aside.get(&thing) == Some(&stamp) {
            return Err(Violation::new(
                Breach::RollbackUndone,
                format!("{thing} is back in the form that was rolled back"),
            ));
        }
        if self.has_gone_back(origin) {
            return Ok(());
        }
        if old_stamp != Some(stamp) && !crosses_a_shadow {
            self.check_is_current(thing, stamp, origin, old_stamp)?;
        }
        let had_patch = before.and_then(patch_stamp_of);
        if patch_stamp_of(after).is_none() && (old_stamp != Some(stamp) || had_patch.is_some()) {
            self.check_needs_no_patch(server, thing, origin, had_patch)?;
        }
        Ok(())
    }

    /// Whether any earlier content of this owner can be in force.
    fn has_gone_back(&self, origin: &Origin) -> bool {
        self.history.states[origin.state..].iter().any(|state| match &origin.owner {
            Owner::File(path) => {
                let mut files = state.site.files.iter().filter(|(slot, _)| slot.path == *path);
                state.rolled_back.contains(path) || files.any(|(_, file)| file.asks_for_rollback())
            }
            Owner::Chart(number) => {
                // An earlier content can have any chart.
                let may_go_back = |(slot, file): (&Slot, &File)| state.may_go_back(&slot.path, file);
                let mut charts = state.site.files.values().filter_map(|file| file.charts.get(number));
                state.site.files.iter().any(may_go_back) || charts.any(|chart| chart.rolls_back)
            }
        })
    }

    fn check_is_current(
        &self,
        thing: Thing,
        stamp: Stamp,
        origin: &Origin,
        old: Option<Stamp>,
    ) -> Result<(), Violation> {
        let replaced = old.and_then(|old| self.history.origin(old)).filter(|old| old.owner == origin.owner);
        let states = &self.history.states[replaced.map_or(0, |old| old.state.min(self.floor()))..];
        let is_static = origin.owner == Owner::Chart(STATIC_CHART);
        // The vendor's files land before the operator's, and so before a shadow of the same deploy.
        let before = &self.history.states[origin.state.saturating_sub(1).min(self.floor())..=origin.state];
        let is_bare = |slot: &Slot| {
            let is_unseen = |state: &State| {
                state.site.top(&slot.path).is_some_and(|it| it.trouble == Some(FileTrouble::Ignored))
            };
            before.iter().any(|state| !state.site.is_shadowed(slot) || is_unseen(state))
        };
        // What a file said while it was skipped is its last good content afterwards.
        let is_unskipped = |slot: &Slot| {
            let later = &self.history.states[origin.state..];
            later.iter().any(|state| {
                state.site.files.get(slot).is_none_or(|it| it.trouble != Some(FileTrouble::Skipped))
            })
        };
        let mut is_declared = false;
        for state in states {
            if is_static && state.site.archive.as_ref().is_some_and(|archive| archive.stamp == stamp) {
                return Ok(());
            }
            for (slot, file) in state.site.files.iter().filter(|(_, file)| has_stamp(file, thing, stamp)) {
                let was_skipped = file.trouble == Some(FileTrouble::Skipped) && is_unskipped(slot);
                if was_skipped
                    || (state.site.is_shadowed(slot)
                        && is_bare(slot)
                        && replaced.is_none_or(|it| it.is_vendors))
                {
                    return Ok(());
                }
            }
            for (_, file) in state.usable_files().filter(|(_, file)| has_stamp(file, thing, stamp)) {
                is_declared = true;
                // What it depends on can be mended before its own next content counts.
                if !waits_for_failure(state, file) || !waits_for_failure(self.history.now(), file) {
                    return Ok(());
                }
            }
        }
        // A release stays as it is while its file is in doubt, and a failed revision is undone by the next.
        let is_chart_behind =
            matches!(origin.owner, Owner::Chart(_)) && old.is_some_and(|old| self.is_of_failing_chart(old));
        if is_declared {
            Err(Violation::new(
                Breach::AheadOfDependency,
                format!("{thing} is written, though its file depends on one that fails"),
            ))
        } else if is_chart_behind {
            Ok(())
        } else {
            let why = format!(
                "{thing} is written with the stamp {stamp} over {old:?}, though that is not in force"
            );
            Err(Violation::new(Breach::Superseded, why))
        }
    }

    fn is_of_failing_chart(&self, stamp: Stamp) -> bool {
        match self.history.origin(stamp).map(|origin| &origin.owner) {
            Some(Owner::Chart(number)) => {
                self.history.chart(*number, stamp).is_some_and(|chart| chart.trouble.is_some())
            }
            _ => false,
        }
    }

    fn check_needs_no_patch(
        &self,
        server: usize,
        thing: Thing,
        origin: &Origin,
        had_patch: Option<Stamp>,
    ) -> Result<(), Violation> {
        let chart = match origin.owner {
            Owner::Chart(number) => Some(number),
            Owner::File(_) => None,
        };
        let trouble_of_patch = |state: &State| {
            let (slot, file, _) = state.site.patch_for(thing, chart)?;
            let is_off = state.may_go_back(&slot.path, file) || file.trouble == Some(FileTrouble::Skipped);
            (!is_off).then(|| (slot.path.clone(), file.trouble, state.may_be_suspended(&slot.path)))
        };
        let always_since = |first: usize, fits: &dyn Fn(Option<FileTrouble>, bool) -> bool| {
            let states = &self.history.states[first..];
            let path = states.first().and_then(trouble_of_patch).map(|(path, ..)| path);
            states.iter().all(|state| {
                let patch = trouble_of_patch(state);
                patch.is_some_and(|(its, trouble, suspended)| Some(its) == path && fits(trouble, suspended))
            })
        };
        // A file and a Patch that come in one deploy may land in either order. A server that was left out gets
        // several deploys in one.
        let before_it = origin.state.saturating_sub(1).min(self.floor());
        let before_it = self.left_behind_at[server].map_or(before_it, |state| state.min(before_it));
        let is_readable = |trouble: Option<FileTrouble>, is_suspended: bool| {
            !is_suspended && matches!(trouble, None | Some(FileTrouble::Refused | FileTrouble::Unhealthy))
        };
        let was_never_read = || {
            let (path, ..) = trouble_of_patch(self.history.now())?;
            let mut versions = self.history.states.iter().filter_map(|state| state.site.top(&path));
            Some(versions.all(|file| file.trouble == Some(FileTrouble::Syntax)))
        };
        let was_in_force = had_patch.and_then(|stamp| self.history.origin(stamp)).is_some_and(|patch| {
            let first = patch.state.min(self.floor());
            let is_same_owner =
                self.history.states[first..].iter().all(|state| state.site.patch_for(thing, chart).is_some());
            is_same_owner && always_since(first, &|_, _| true)
        });
        let is_unread = origin.owner != Owner::Chart(STATIC_CHART)
            && was_never_read() == Some(true)
            && always_since(before_it, &|_, _| true);
        let is_standing = origin.owner != Owner::Chart(STATIC_CHART) && always_since(before_it, &is_readable);
        if was_in_force || (!self.is_blind && (is_unread || is_standing)) {
            return Err(Violation::new(Breach::Unpatched, format!("{thing} is written without its Patch")));
        }
        Ok(())
    }
}

fn has_stamp(file: &File, thing: Thing, stamp: Stamp) -> bool {
    file.things.get(&thing) == Some(&stamp) || file.charts.values().any(|chart| chart.stamp == stamp)
}

fn waits_for_failure(state: &State, file: &File) -> bool {
    let Some(path) = &file.depends_on else { return false };
    let fails = state.site.top(path).is_some_and(|other| other.trouble == Some(FileTrouble::Refused));
    fails && !state.may_be_suspended(path)
}
