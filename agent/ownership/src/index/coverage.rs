//! Which doubts cover a dropped object, and how a failed chart stops covering later changes.
//!
//! A chart that is not deployed might want anything. Once its attempt has failed, each drop that it holds records its
//! name. When all have, the attempt is marked, and from then on only those drops wait for it.

use std::collections::BTreeSet;

use manifestd_manifest::subject::ChartName;
use manifestd_manifest::{ObjectId, kinds};

use super::charts::undeployed;
use super::claims::Sight;
use super::{Claims, Index, Reading};
use crate::{Attempt, Cause, Doubt, Entry, FileTrouble, Owner, Scope};

impl Index {
    fn doubts(&self) -> impl Iterator<Item = (&Owner, &Doubt)> {
        let unknown = self.unknown.iter().filter_map(|owner| Some((owner, self.owners.get(owner)?)));
        unknown.flat_map(|(owner, claims)| claims.wants.doubts().iter().map(move |doubt| (owner, doubt)))
    }

    /// Whose doubts cover an object that `who` has dropped. `awaits` are the charts that it has on record.
    pub(crate) fn doubts_on(
        &self,
        who: &Owner,
        id: &ObjectId,
        awaits: &BTreeSet<ChartName>,
    ) -> Vec<(Owner, Doubt)> {
        let covers = |(owner, doubt): &(&Owner, &Doubt)| match (&doubt.scope, &doubt.cause) {
            // What goes back has a rule of its own.
            (_, Cause::SetAside(_) | Cause::File(FileTrouble::RolledBack)) if self.is_going_back(who) => {
                false
            }
            (Scope::Chart { input, attempt }, cause) => self.charts_of(input).iter().any(|chart| {
                let is_tied = awaits.contains(chart) || self.is_own_chart(who, chart);
                (*attempt != Attempt::Marked || is_tied) && self.may_want(chart, cause, who, id)
            }),
            // An archive is no part of a server's site unless a file there names it.
            (Scope::DropsOf { node, .. }, _)
                if owner.chart().is_some_and(|chart| !self.servers_declaring(chart).contains(node)) =>
            {
                false
            }
            (Scope::DropsOf { node, unless }, _) => self
                .files_behind(who)
                .iter()
                .any(|it| it.backers.contains(node) && it.backers.is_disjoint(unless)),
            (_, Cause::Unread) => true,
            (scope @ Scope::Named(_), Cause::OnNode(_)) => scope.has_name(&id.name),
            // What is wrong with the file itself is for its gate to say.
            (scope, _) => *owner != who && scope.has_name(&id.name),
        };
        let covering = self.doubts().filter(covers).map(|(owner, doubt)| (owner.clone(), doubt.clone()));
        // Someone has deleted the HelmChart, and its file is about to bring it back.
        let is_coming_back = |chart: &&ChartName| {
            matches!(self.reading(chart), None | Some(Reading::Ending))
                && self.is_in_a_file(chart)
                && who.chart() != Some(chart)
                && !self.uninstall_waits_for(chart, who, id)
        };
        let coming_back = awaits.iter().filter(is_coming_back);
        covering.chain(coming_back.map(|chart| (chart.into(), undeployed(chart, Attempt::Marked)))).collect()
    }

    /// The files whose change may have made `who` drop an object.
    fn files_behind(&self, who: &Owner) -> Vec<&Claims> {
        match who {
            Owner::File(_) => Vec::from_iter(self.claims(who)),
            Owner::Chart(chart) => self.files_of(chart).into_iter().map(|(_, claims)| claims).collect(),
        }
    }

    /// Whether `who` is the chart, or a file that declares it.
    pub(crate) fn is_own_chart(&self, who: &Owner, chart: &ChartName) -> bool {
        who.chart() == Some(chart) || self.declarers(&ObjectId::of_chart(chart)).any(|(file, _)| file == who)
    }

    fn may_want(&self, chart: &ChartName, cause: &Cause, who: &Owner, id: &ObjectId) -> bool {
        if self.uninstall_waits_for(chart, who, id) {
            return false;
        }
        if self.are_strangers(who, chart) {
            return false;
        }
        let fed = self.charts_of(id);
        // Removing one of its own inputs can be the very fix.
        if fed.contains(chart) {
            return false;
        }
        // Two configs that are being removed would wait for each other.
        if *cause == Cause::Unremoved && !fed.is_empty() {
            return false;
        }
        let is_given_up = self.is_leaving(chart) && self.has_contents(chart) && !self.may_come_back(chart);
        matches!(cause, Cause::SetAside(_)) || !is_given_up
    }

    /// A HelmChart can be made anew only once its uninstall is over, so it cannot hold what that waits for: its own
    /// objects and the removal of a config. Of two such charts, the first by name goes first.
    fn uninstall_waits_for(&self, chart: &ChartName, who: &Owner, id: &ObjectId) -> bool {
        let is_ending = |chart: &ChartName| self.reading(chart) == Some(Reading::Ending);
        let goes_first =
            |own: &ChartName| own == chart || (own < chart && is_ending(own) && self.is_in_a_file(own));
        is_ending(chart) && (who.chart().is_some_and(goes_first) || id.is(kinds::HELM_CHART_CONFIG))
    }

    fn may_come_back(&self, chart: &ChartName) -> bool {
        let files = self.holders(&ObjectId::of_chart(chart));
        files.filter_map(|(file, _)| self.claims(file)).any(|claims| claims.sight != Sight::Clear)
    }

    /// Two HelmCharts that no file has, in different namespaces, are not part of one deploy. They may be two tenants'.
    fn are_strangers(&self, who: &Owner, chart: &ChartName) -> bool {
        let has_no_file = |chart: &ChartName| !self.is_in_a_file(chart) && !self.is_leaving(chart);
        who.chart()
            .is_some_and(|own| own.namespace != chart.namespace && has_no_file(own) && has_no_file(chart))
    }

    /// The charts that `entry` of `who` waits for, also by what its HelmChart has on record.
    pub(crate) fn awaits_of(&self, who: &Owner, entry: &Entry) -> BTreeSet<ChartName> {
        let of_owner = who.chart().and_then(|chart| self.charts.get(chart)).map(|chart| &chart.awaits);
        entry.awaits().iter().chain(of_owner.into_iter().flatten()).cloned().collect()
    }

    /// The files that have yet to apply or remove an input of `chart`.
    pub(super) fn files_ahead_of<'a>(&'a self, chart: &'a ChartName) -> impl Iterator<Item = &'a Owner> {
        let is_about_it = move |doubt: &Doubt| match &doubt.scope {
            Scope::Chart { input, .. } => self.charts_of(input).contains(chart),
            _ => false,
        };
        let of_files = self.doubts().filter(move |(owner, doubt)| !owner.is_chart() && is_about_it(doubt));
        of_files.map(|(file, _)| file)
    }

    /// Whether a change of the chart is known that has not been deployed, and that may drop objects.
    pub fn is_behind(&self, chart: &ChartName) -> bool {
        matches!(self.reading(chart), Some(Reading::Undeployed(_)))
            || self.files_ahead_of(chart).next().is_some()
    }

    /// The charts whose attempt has failed, and is not marked yet.
    pub fn failed_charts(&self) -> BTreeSet<ChartName> {
        self.doubts().flat_map(|(_, doubt)| self.failed_in(doubt)).collect()
    }

    fn failed_in(&self, doubt: &Doubt) -> Vec<ChartName> {
        match &doubt.scope {
            Scope::Chart { input, attempt: Attempt::Failed } => self.charts_of(input),
            _ => Vec::new(),
        }
    }

    /// The objects that `owner` has dropped or is about to, and that do not have the failed `chart` on record.
    pub fn unrecorded_drops(&self, owner: &Owner, chart: &ChartName) -> Vec<ObjectId> {
        let Some(claims) = self.owners.get(owner) else { return Vec::new() };
        if owner.chart() == Some(chart) || self.are_strangers(owner, chart) {
            return Vec::new();
        }
        // Nobody knows yet what the next revision of a release is going to drop.
        let may_drop_any = owner.chart().is_some_and(|own| self.is_behind(own));
        let is_unrecorded = |(id, entry): &(&ObjectId, &Entry)| {
            let is_going = entry.is_dropped() || claims.leaving.contains(id) || may_drop_any;
            is_going
                && !entry.is_bundled()
                && !self.awaits_of(owner, entry).contains(chart)
                && !self.charts_of(id).contains(chart)
        };
        claims.tracked.0.iter().filter(is_unrecorded).map(|(id, _)| id.clone()).collect()
    }

    /// Whether every change that the failed `chart` holds has recorded that, so that `asker` may mark the attempt.
    pub fn has_recorded(&self, chart: &ChartName, asker: &Owner) -> bool {
        let may_hide_drops = |owner: &Owner| match owner {
            Owner::File(_) => self
                .owners
                .get(owner)
                .is_some_and(|it| (it.is_unsettled || it.has_bid) && !it.tracked.0.is_empty()),
            Owner::Chart(other) => self.reading(other) == Some(Reading::Unread),
        };
        self.unlisted().is_none()
            && self.owners.keys().all(|owner| {
                (owner == asker || !may_hide_drops(owner)) && self.unrecorded_drops(owner, chart).is_empty()
            })
    }

    /// Wakes those that a change in the doubts of `owner` concerns.
    pub(super) fn note_doubts(&mut self, owner: &Owner, old: &[Doubt], new: &[Doubt]) {
        if old == new {
            return;
        }
        self.news.is_any = true;
        let (old, new) = (chart_scopes(old), chart_scopes(new));
        let mut concerned = BTreeSet::new();
        for (input, attempt) in old.symmetric_difference(&new) {
            let is_new = new.contains(&(*input, *attempt));
            for chart in self.charts_of(input) {
                if is_new && *attempt == Attempt::Failed {
                    concerned.extend(self.yet_to_record(&chart));
                }
                // A chart waits for its files, and has to record what has failed while they lag.
                let has_just_begun = is_new && *attempt == Attempt::UnderWay;
                if !owner.is_chart() && !has_just_begun {
                    concerned.insert(Owner::Chart(chart));
                }
            }
        }
        self.news.concerned.extend(concerned);
    }

    /// A file's doubt about a config or Secret begins to count once a chart is known to read that.
    pub(super) fn note_new_inputs(&mut self, inputs: &[ObjectId]) {
        let mut concerned = BTreeSet::new();
        for (file, doubt) in self.doubts().filter(|_| !inputs.is_empty()) {
            if matches!(&doubt.scope, Scope::Chart { input, .. } if inputs.contains(input)) {
                concerned.insert(file.clone());
                concerned.extend(self.failed_in(doubt).iter().flat_map(|chart| self.yet_to_record(chart)));
            }
        }
        self.news.concerned.extend(concerned);
    }

    fn yet_to_record(&self, chart: &ChartName) -> Vec<Owner> {
        self.owners.keys().filter(|owner| !self.unrecorded_drops(owner, chart).is_empty()).cloned().collect()
    }
}

fn chart_scopes(doubts: &[Doubt]) -> BTreeSet<(&ObjectId, Attempt)> {
    let mut scopes = BTreeSet::new();
    for doubt in doubts {
        if let Scope::Chart { input, attempt } = &doubt.scope {
            scopes.insert((input, *attempt));
        }
    }
    scopes
}
