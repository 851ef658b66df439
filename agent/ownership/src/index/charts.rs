//! What a chart wants, from the last reading of its release.
//!
//! A pass takes a [`Ticket`] before it reads anything. Whatever may have changed the chart's inputs voids that ticket,
//! so a reading never counts for inputs that it has not seen.

use std::collections::BTreeSet;
use std::sync::Arc;

use manifestd_manifest::subject::ChartName;
use manifestd_manifest::{Object, ObjectId, kinds};

use super::claims::Sight;
use super::reading::{CatchingUp, Chart, Reading, Ticket};
use super::{Claims, Index, Listing};
use crate::{Attempt, Cause, Doubt, Entry, Inventory, Owner, Scope, Wants};

impl Index {
    /// `None` for a chart that does not exist.
    pub(super) fn wants_of_chart(&self, name: &ChartName, objects: &Arc<[Object]>) -> Option<Wants> {
        let chart = self.charts.get(name)?;
        let doubt = match chart.reading() {
            Reading::Unread => Some(Doubt { cause: Cause::Unread, scope: Scope::Anything }),
            Reading::Undeployed(attempt) => Some(undeployed(name, attempt)),
            Reading::Current => None,
            Reading::Ending => return Some(Wants::Known(objects.clone())),
        };
        Some(Wants::new(objects.clone(), doubt.into_iter().chain(chart.rival_archives.clone()).collect()))
    }

    fn update_chart(&mut self, name: &ChartName, update: impl FnOnce(&mut Chart)) {
        let Some(chart) = self.charts.get_mut(name) else { return };
        update(chart);
        let owner = name.into();
        self.set(&owner, self.owners.get(&owner).cloned().unwrap_or_default());
    }

    /// Says that the chart exists. It is unread until a pass finds otherwise.
    pub fn add_chart(&mut self, name: &ChartName) {
        if !self.charts.contains_key(name) {
            self.charts.insert(name.clone(), Chart::default());
            self.update_chart(name, |_| {});
        }
    }

    pub fn remove_chart(&mut self, name: &ChartName) {
        self.news.is_any |= self.charts.remove(name).is_some();
        self.set(&name.into(), Claims::none());
    }

    pub fn charts(&self) -> impl Iterator<Item = &ChartName> {
        self.charts.keys()
    }

    /// `None` for a chart that does not exist.
    pub fn ticket(&self, name: &ChartName) -> Option<Ticket> {
        self.charts.get(name).map(|chart| chart.ticket)
    }

    pub fn reading(&self, name: &ChartName) -> Option<Reading> {
        self.charts.get(name).map(Chart::reading)
    }

    /// Says that its inputs may have changed, as when a watch was broken.
    pub fn invalidate(&mut self, name: &ChartName) {
        self.update_chart(name, |chart| chart.ticket.0 += 1);
    }

    /// Says that its inputs have changed, so that it may be about to drop objects.
    pub fn note_change(&mut self, name: &ChartName) {
        self.update_chart(name, |chart| {
            chart.ticket.0 += 1;
            chart.changed = chart.ticket;
        });
    }

    pub fn set_reading(&mut self, name: &ChartName, ticket: Ticket, mut reading: Reading) {
        // The server that wrote the mark cannot see a change here that has not reached the cluster yet.
        let failed = Reading::Undeployed(Attempt::Failed);
        let has_caught_up =
            self.charts.get(name).is_some_and(|chart| chart.catching_up == CatchingUp::Committed);
        let must_record = has_caught_up || self.reading(name) == Some(failed);
        if reading == Reading::Undeployed(Attempt::Marked)
            && (self.is_catching_up(name) || (must_record && !self.has_recorded(name, &name.into())))
        {
            reading = failed;
        }
        self.update_chart(name, |chart| {
            (chart.reading, chart.read_with) = (reading, ticket);
            if matches!(reading, Reading::Current | Reading::Ending) {
                chart.offered.clear();
            }
            if matches!(chart.reading(), Reading::Current | Reading::Undeployed(Attempt::Marked)) {
                chart.catching_up = CatchingUp::No;
            }
        });
    }

    /// Whether a file has got inputs of the chart that another server has applied, in a deploy that is not known to be
    /// over. What that deploy drops only here has yet to record a failure.
    pub fn is_catching_up(&self, name: &ChartName) -> bool {
        self.charts.get(name).is_some_and(|chart| chart.catching_up == CatchingUp::Uncommitted)
    }

    pub fn note_commit(&mut self, name: &ChartName) {
        self.update_chart(name, |chart| chart.catching_up = CatchingUp::Committed);
    }

    /// `changed` are the objects whose declaration in `file` may have changed.
    pub(super) fn note_catching_up(&mut self, file: &Owner, changed: &[ObjectId]) {
        for id in changed {
            let is_applied = |(declarer, object): (&Owner, &Object)| {
                declarer == file && self.holders(id).any(|(_, entry)| entry.digest == Some(object.digest))
            };
            let charts = self.charts_of(id);
            if charts.is_empty() || !self.declarers(id).any(is_applied) {
                continue;
            }
            for name in charts {
                if self.reading(&name) == Some(Reading::Current) || self.is_catching_up(&name) {
                    continue;
                }
                self.update_chart(&name, |chart| {
                    if chart.reading == Reading::Undeployed(Attempt::Marked) {
                        chart.reading = Reading::Undeployed(Attempt::Failed);
                    }
                    chart.catching_up = CatchingUp::Uncommitted;
                });
                self.news.concerned.insert(Owner::Chart(name));
            }
        }
    }

    /// Says that the index has been told which objects the release has, or that a pass cannot find that out.
    pub fn note_contents(&mut self, name: &ChartName) {
        if let Some(chart) = self.charts.get_mut(name) {
            self.news.is_any |= !chart.has_contents;
            chart.has_contents = true;
        }
    }

    pub fn finish_pass(&mut self, name: &ChartName, ticket: Ticket) {
        if let Some(chart) = self.charts.get_mut(name) {
            self.news.is_any |= chart.finished < chart.changed;
            chart.finished = ticket;
        }
    }

    /// Says which failed charts the HelmChart has on record for whatever it is going to drop.
    pub fn set_awaits(&mut self, name: &ChartName, awaits: BTreeSet<ChartName>) {
        if let Some(chart) = self.charts.get_mut(name) {
            self.news.is_any |= chart.awaits != awaits;
            chart.awaits = awaits;
        }
    }

    /// Says that the `rivals` have another archive for the chart than the `holders` of the one in force. What only a rival
    /// drops may be meant for its archive.
    pub fn set_rival_archives(&mut self, name: &ChartName, rivals: Vec<String>, holders: &BTreeSet<String>) {
        let doubts: Vec<_> = rivals.iter().map(|node| Doubt::ahead_on(node, holders.clone())).collect();
        if self.charts.get(name).is_some_and(|chart| chart.rival_archives != doubts) {
            self.update_chart(name, |chart| chart.rival_archives = doubts);
        }
    }

    /// Says what a revision that is held up would drop.
    pub fn offer(&mut self, name: &ChartName, ids: BTreeSet<ObjectId>) {
        if let Some(chart) = self.charts.get_mut(name) {
            self.news.is_any |= chart.offered != ids;
            chart.offered = ids;
        }
    }

    /// Whether it is known which objects the releases have that `is_meant` picks.
    pub fn has_read_releases(&self, is_meant: impl Fn(&ChartName) -> bool) -> bool {
        self.was_listed(Listing::HelmCharts)
            && self.charts.iter().all(|(name, chart)| chart.has_contents || !is_meant(name))
    }

    pub(super) fn has_contents(&self, name: &ChartName) -> bool {
        self.charts.get(name).is_none_or(|chart| chart.has_contents)
    }

    pub(super) fn has_unseen_change(&self, name: &ChartName) -> bool {
        self.charts.get(name).is_some_and(|chart| chart.finished < chart.changed)
    }

    pub(super) fn would_drop(&self, name: &ChartName, id: &ObjectId) -> bool {
        self.charts
            .get(name)
            .is_some_and(|chart| chart.read_with == chart.ticket && chart.offered.contains(id))
    }

    pub(super) fn settle_charts(&mut self) {
        for name in self.charts.keys().cloned().collect::<Vec<_>>() {
            self.update_chart(&name, |chart| {
                (chart.read_with, chart.finished) = (chart.ticket, chart.ticket)
            });
        }
    }

    /// Whether the file of a HelmChart has dropped it, and no other has it.
    pub fn is_leaving(&self, chart: &ChartName) -> bool {
        let id = ObjectId::of_chart(chart);
        let is_away =
            self.holders(&id).any(|(file, _)| self.claims(file).is_some_and(|it| it.sight == Sight::Away));
        self.holders(&id).next().is_some() && !self.is_in_a_file(chart) && !is_away
    }

    pub(super) fn is_in_a_file(&self, chart: &ChartName) -> bool {
        let id = ObjectId::of_chart(chart);
        self.declarers(&id).next().is_some() || self.holders(&id).any(|(_, entry)| !entry.is_dropped())
    }

    /// The files that have the HelmChart or a source of its values on record.
    pub fn files_of(&self, chart: &ChartName) -> Vec<(&Owner, &Claims)> {
        let inputs = self.claims(&chart.into()).into_iter().flat_map(|claims| claims.inputs.iter().cloned());
        let holders = inputs.chain([ObjectId::of_chart(chart)]).flat_map(|id| self.holders(&id));
        let files: BTreeSet<_> = holders.map(|(owner, _)| owner).filter(|owner| !owner.is_chart()).collect();
        files.into_iter().filter_map(|file| Some((file, self.claims(file)?))).collect()
    }

    /// The servers whose own files ask for the HelmChart as it is. Empty if it is from no file.
    pub fn servers_declaring(&self, chart: &ChartName) -> BTreeSet<String> {
        let id = ObjectId::of_chart(chart);
        let files = self.holders(&id).filter(|(owner, entry)| !owner.is_chart() && !entry.is_dropped());
        files.filter_map(|(file, _)| self.claims(file)).flat_map(|claims| claims.backers.clone()).collect()
    }

    /// Whether `owner` is a file that is going back, or a chart of one.
    pub fn is_going_back(&self, owner: &Owner) -> bool {
        match owner {
            Owner::File(_) => self.claims(owner).is_some_and(|claims| claims.is_going_back),
            Owner::Chart(chart) => self.files_of(chart).iter().any(|(_, claims)| claims.is_going_back),
        }
    }

    /// The charts that take values from `id`.
    pub fn charts_reading(&self, id: &ObjectId) -> Vec<ChartName> {
        self.readers.get(id).into_iter().flatten().cloned().collect()
    }

    /// Whether a change to `id` changes the values of some chart.
    pub fn is_chart_input(&self, id: &ObjectId) -> bool {
        self.readers.contains_key(id)
    }

    /// The charts that change with `input`, which may be a HelmChart itself.
    pub fn charts_of(&self, input: &ObjectId) -> Vec<ChartName> {
        if input.is(kinds::HELM_CHART) {
            input.chart().into_iter().collect()
        } else {
            self.charts_reading(input)
        }
    }

    /// A file's ledger shows a write before the chart's watches may. So that voids the chart's ticket too.
    pub(super) fn note_written_inputs(&mut self, old: &Arc<Inventory>, new: &Arc<Inventory>) {
        if Arc::ptr_eq(old, new) {
            return;
        }
        let written = |entry: Option<&Entry>| entry.map(|it| (it.uid.clone(), it.digest, it.pending));
        let added = new.0.keys().filter(|id| !old.0.contains_key(id));
        for id in old.0.keys().chain(added) {
            let charts = self.charts_of(id);
            let entry = new.0.get(id);
            if charts.is_empty()
                || written(old.0.get(id)) == written(entry)
                || entry.is_some_and(|it| it.pending)
            {
                continue;
            }
            for chart in charts {
                if entry.is_some_and(|entry| !entry.is_dropped()) {
                    self.add_chart(&chart);
                }
                if self.was_listed(Listing::Addons) {
                    self.note_change(&chart);
                }
                self.news.concerned.insert(Owner::Chart(chart));
            }
        }
    }
}

pub(super) fn undeployed(chart: &ChartName, attempt: Attempt) -> Doubt {
    Doubt { cause: Cause::Undeployed, scope: Scope::Chart { input: ObjectId::of_chart(chart), attempt } }
}
