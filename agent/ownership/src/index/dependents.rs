//! What is on its way out, and has to be gone before an owner is removed. Deleting runs against `depends-on`.

use std::collections::BTreeSet;

use manifestd_manifest::subject::{Dependency, Subject};
use manifestd_manifest::{ObjectId, kinds};

use super::{Claims, Index, OtherClaims};
use crate::{Entry, Owner};

impl Index {
    /// Whether `owner` is going to delete `id`, as far as its record tells.
    fn is_going(&self, owner: &Owner, id: &ObjectId) -> bool {
        let Some(claims) = self.owners.get(owner).filter(|claims| !claims.keeps_all) else { return false };
        let Some(entry) = claims.tracked.0.get(id) else { return false };
        let is_uninstalled = || {
            let chart = owner.chart().map(ObjectId::of_chart);
            chart.is_some_and(|chart| {
                self.holders(&chart)
                    .any(|(file, _)| file != owner && !file.is_chart() && self.is_going(file, &chart))
            })
        };
        (entry.is_dropped() || claims.leaving.contains(id) || is_uninstalled())
            && !(entry.pinned || entry.borrowed || entry.is_bundled() || id.is_protected())
            && self.other_claims(owner, id) == OtherClaims::None
    }

    /// Whether an owner other than `who` is going to delete `id`.
    pub fn is_going_elsewhere(&self, who: &Owner, id: &ObjectId) -> bool {
        !self.is_coming_back(who)
            && self.holders(id).any(|(other, _)| other != who && self.is_going(other, id))
    }

    /// Whether a file is going to make the chart anew after its uninstall. What others drop waits for that, so the
    /// uninstall must not wait for them.
    fn is_coming_back(&self, who: &Owner) -> bool {
        who.chart().is_some_and(|chart| self.is_in_a_file(chart))
    }

    /// The objects that the owners which depend on `who` are going to delete.
    pub fn going_dependents(&self, who: &Owner) -> Vec<(Owner, ObjectId, Entry)> {
        if self.is_coming_back(who) {
            return Vec::new();
        }
        let names = self.names_of(who);
        let mut going = Vec::new();
        for (owner, claims) in &self.owners {
            if owner == who || claims.depends_on.is_disjoint(&names) {
                continue;
            }
            // A file may depend on a chart of its own. That chart then waits for the file's plain objects only.
            let is_its_file = who.chart().is_some_and(|chart| has_chart(claims, &chart.into()));
            let is_its_chart = self.claims(who).is_some_and(|own| has_chart(own, owner));
            if is_its_chart || (!is_its_file && self.needs(who, owner)) {
                continue;
            }
            for (id, entry) in &claims.tracked.0 {
                if self.is_going(owner, id) && !(is_its_file && id.is(kinds::HELM_CHART)) {
                    going.push((owner.clone(), id.clone(), entry.clone()));
                }
            }
        }
        going.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
        going
    }

    /// What `depends-on` may call `owner`. An addon counts with its charts.
    fn names_of(&self, owner: &Owner) -> BTreeSet<Dependency> {
        let mut names = BTreeSet::new();
        let mut files = vec![owner];
        if let Owner::Chart(chart) = owner {
            names.insert(Dependency::Subject(chart.subject()));
            files.extend(self.holders(&ObjectId::of_chart(chart)).map(|(file, _)| file));
        }
        for file in files {
            let Owner::File(path) = file else { continue };
            let addon = self.claims(file).and_then(|claims| claims.addon.clone());
            names.extend(addon.map(|name| Dependency::Subject(Subject::Addon(name))));
            names.extend(path.folders().chain([path.as_str()]).map(|it| Dependency::Path(it.into())));
        }
        names
    }

    /// Whether `who` depends on `other`, also by way of others. In such a cycle, neither waits.
    fn needs(&self, who: &Owner, other: &Owner) -> bool {
        let (mut reached, mut unexplored) = (BTreeSet::new(), vec![who]);
        while let Some(next) = unexplored.pop() {
            let Some(claims) = self.claims(next) else { continue };
            let is_needed = |owner: &&Owner| {
                has_chart(claims, owner)
                    || (!claims.depends_on.is_empty()
                        && !claims.depends_on.is_disjoint(&self.names_of(owner)))
            };
            unexplored.extend(self.owners.keys().filter(is_needed).filter(|owner| reached.insert(*owner)));
        }
        reached.contains(other)
    }
}

fn has_chart(file: &Claims, chart: &Owner) -> bool {
    chart.chart().is_some_and(|chart| file.tracked.0.contains_key(&ObjectId::of_chart(chart)))
}
