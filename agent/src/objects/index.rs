//! Who wants, holds or might want each object. Holds no connection, and every question to it is pure.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::agreement::disagreement;
use super::progress::Progress;
use super::{Entry, Inventory};
use crate::digest::Digest;
use crate::manifest::{Mentions, Object, ObjectId, kinds};
use crate::owner::Owner;
use crate::subject::ChartName;

/// All that one owner has to say about objects.
#[derive(Clone, Default)]
pub struct Claims {
    /// The content of a file on this node, or the manifest of a release.
    pub declared: Arc<[Object]>,
    /// What it has on record in the cluster.
    pub tracked: Arc<Inventory>,
    pub holds: Vec<Hold>,
    /// Some live node has the file, or the HelmChart exists.
    pub is_wanted: bool,
    /// This node is going to apply what it declares.
    pub applies_here: bool,
    /// It has changed, and its pass has not finished.
    pub is_unsettled: bool,
    /// The charts whose HelmChart or config it has yet to apply.
    pub unapplied_charts: BTreeSet<ChartName>,
    /// The objects that a chart reads its values from.
    pub inputs: Vec<ObjectId>,
}

/// Says that something which cannot be read as it is meant might want objects.
#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    /// Follows "not pruned while".
    pub cause: String,
    pub scope: Scope,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Scope {
    Anything,
    Mentioned(Arc<Mentions>),
    Named(BTreeSet<Arc<str>>),
}

impl Scope {
    pub fn covers(&self, name: &str) -> bool {
        match self {
            Self::Anything => true,
            Self::Mentioned(mentions) => mentions.has(name),
            Self::Named(names) => names.contains(name),
        }
    }
}

/// What an owner may do with an object that it declares.
#[derive(Debug, Clone, PartialEq)]
pub enum WriteAccess {
    Own,
    /// The owner before it has let go.
    Take(Owner, Entry),
    /// The same, once the deploy is over: that chart is on its way out, unless it turns up in another file.
    TakeWhenQuiet(Owner),
    /// The first owner has just changed, and may be about to let go.
    Undecided(Owner),
    /// The first owner keeps it, and the two agree.
    Share(Owner),
    /// With the field that they disagree on, if that is the trouble.
    Clash(Owner, Option<String>),
}

/// What others say of an object that its owner has dropped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OtherClaims {
    None,
    /// Something might want it, and why.
    Possible(String),
    /// This owner wants it, and has yet to take it.
    Declared(Owner),
    Taken(Owner),
}

/// Group, kind and name; namespace; owner. So the objects of one name sort together, whatever their scope.
type Declaration = (Digest, Digest, Owner);

fn digest_of_name(group: &str, kind: &str, name: &str) -> Digest {
    Digest::of([group, kind, name].join("/"))
}

#[derive(Clone, Default)]
pub struct Index {
    owners: HashMap<Owner, Claims>,
    /// With the position in `Claims::declared`.
    declarations: BTreeMap<Declaration, usize>,
    holders: HashMap<ObjectId, SmallVec<[Owner; 1]>>,
    /// The few owners with holds or unapplied charts.
    unclear: BTreeSet<Owner>,
    pub charts: Progress,
    pub has_all_files: bool,
    /// The Addons of other controllers.
    pub foreign_addons: BTreeSet<String>,
}

impl Index {
    /// Returns the other owners that this concerns, or `None` if it changes nothing that others go by.
    pub fn set(&mut self, owner: &Owner, new: Claims) -> Option<BTreeSet<Owner>> {
        let old = self.owners.remove(owner).unwrap_or_default();
        let mut touched = Vec::new();
        if !Arc::ptr_eq(&old.declared, &new.declared) {
            let digests = |objects: &[Object]| objects.iter().map(|it| it.digest).collect::<HashSet<_>>();
            let (before, after) = (digests(&old.declared), digests(&new.declared));
            let all = old.declared.iter().chain(new.declared.iter());
            for object in all.filter(|it| before.contains(&it.digest) != after.contains(&it.digest)) {
                touched.extend(ObjectId::in_either_scope(object));
            }
            let key = |object: &Object| {
                let name = digest_of_name(object.group(), &object.kind, &object.name);
                (name, Digest::of(object.namespace_or_default()), owner.clone())
            };
            old.declared.iter().for_each(|object| _ = self.declarations.remove(&key(object)));
            self.declarations.extend(new.declared.iter().enumerate().map(|(at, object)| (key(object), at)));
        }
        // Only now is it clear that it is kept from these.
        if old.is_unsettled && !new.is_unsettled {
            let wanted = new.declared.iter().flat_map(ObjectId::in_either_scope);
            touched
                .extend(wanted.filter(|id| !new.tracked.0.contains_key(id) && self.holders.contains_key(id)));
        }
        let standing = |claims: &Claims, id| {
            claims.tracked.0.get(id).map(|it| (it.dropped, it.pending, it.borrowed, claims.is_wanted))
        };
        for id in
            old.tracked.0.keys().chain(new.tracked.0.keys().filter(|id| !old.tracked.0.contains_key(id)))
        {
            if standing(&old, id) != standing(&new, id) {
                let holders = self.holders.entry(id.clone()).or_default();
                holders.retain(|holder| holder != owner);
                holders.extend(standing(&new, id).map(|_| owner.clone()));
                holders.is_empty().then(|| self.holders.remove(id));
                touched.push(id.clone());
            }
        }
        let others =
            |id| self.declarers(id).map(|(other, _)| other).chain(self.holders(id).map(|(other, _)| other));
        let mut concerned: BTreeSet<_> = touched.iter().flat_map(others).cloned().collect();
        let changed = old.unapplied_charts.symmetric_difference(&new.unapplied_charts);
        for chart in changed.chain(new.unapplied_charts.iter().filter(|_| new.is_unsettled)) {
            self.charts.note_change(chart);
            concerned.extend((!new.unapplied_charts.contains(chart)).then(|| chart.into()));
        }
        let is_news = !touched.is_empty()
            || old.holds != new.holds
            || (old.is_unsettled && !new.is_unsettled)
            || old.unapplied_charts != new.unapplied_charts;
        if new.holds.is_empty() && new.unapplied_charts.is_empty() {
            self.unclear.remove(owner)
        } else {
            self.unclear.insert(owner.clone())
        };
        if !new.declared.is_empty()
            || !new.tracked.0.is_empty()
            || !new.inputs.is_empty()
            || self.unclear.contains(owner)
        {
            self.owners.insert(owner.clone(), new);
        }
        concerned.remove(owner);
        is_news.then_some(concerned)
    }

    pub fn claims(&self, owner: &Owner) -> Option<&Claims> {
        self.owners.get(owner)
    }

    /// Whether a change to `id` changes the values of some chart.
    pub fn is_chart_input(&self, id: &ObjectId) -> bool {
        !self.charts_reading(id).is_empty()
    }

    /// The charts that take values from `id`.
    pub fn charts_reading(&self, id: &ObjectId) -> Vec<ChartName> {
        let reads =
            |chart: &&ChartName| self.claims(&(*chart).into()).is_some_and(|it| it.inputs.contains(id));
        self.charts.names().filter(reads).cloned().collect()
    }

    /// Whether `giver` lets `taker` have an object that it has not dropped yet. Only charts that wait for each other
    /// do that, as the giver's deployed revision still uses the object.
    fn is_offered(&self, giver: &Owner, taker: &Owner, id: &ObjectId) -> bool {
        matches!(giver, Owner::Chart(chart) if taker.is_chart() && self.charts.would_drop(chart, id))
            && self.waits_for(giver, taker)
    }

    /// Whether `chart` wants an object of the chart `other`, or of one that waits for `other` in its turn.
    fn waits_for(&self, chart: &Owner, other: &Owner) -> bool {
        let (mut reached, mut unexplored) = (HashSet::new(), vec![chart]);
        while let Some(waiter) = unexplored.pop() {
            let tracked = self.claims(waiter).into_iter().flat_map(|claims| claims.tracked.0.iter());
            let holders = tracked.filter(|(_, entry)| entry.pending).flat_map(|(id, _)| self.holders(id));
            let keepers = holders.filter(|(owner, it)| owner.is_chart() && !it.pending && !it.dropped);
            unexplored.extend(keepers.map(|(keeper, _)| keeper).filter(|keeper| reached.insert(*keeper)));
        }
        reached.contains(other)
    }

    /// A file that has yet to apply what it declares for the HelmChart or for a source of its values.
    pub fn unapplied_input(&self, chart: &ChartName) -> Option<(Owner, ObjectId)> {
        let inputs = self.claims(&chart.into()).into_iter().flat_map(|it| it.inputs.iter().cloned());
        inputs.chain([ObjectId::of_chart(chart)]).find_map(|id| {
            let lags = |(file, object): &(&Owner, &Object)| {
                let is_applied = |it: &Entry| {
                    it.borrowed
                        || object.directives.create_only
                        || (!it.pending && it.digest == Some(object.digest))
                };
                self.claims(file)
                    .is_some_and(|it| it.applies_here && !it.tracked.0.get(&id).is_some_and(is_applied))
            };
            self.declarers(&id).find(lags).map(|(file, _)| (file.clone(), id.clone()))
        })
    }

    /// Whether no pass has got as far as the manifest of the chart's release.
    pub fn has_yet_to_read(&self, chart: &ChartName) -> bool {
        self.charts.unread.as_ref().is_some_and(|unread| unread.contains(chart))
            && self.claims(&chart.into()).is_none_or(|it| it.declared.is_empty())
    }

    fn is_deployed(&self, chart: &ChartName) -> bool {
        let mut files = self.unclear.iter().filter_map(|owner| self.owners.get(owner));
        self.charts.is_deployed(chart) && !files.any(|file| file.unapplied_charts.contains(chart))
    }

    /// Whether a file wants the chart, and nobody can tell yet which objects the chart is going to want.
    pub fn is_undeployed(&self, chart: &ChartName) -> bool {
        let id = ObjectId::of_chart(chart);
        let is_wanted =
            self.declarers(&id).next().is_some() || self.holders(&id).any(|(_, entry)| !entry.dropped);
        is_wanted && !self.is_deployed(chart)
    }

    /// The undeployed charts that belong to the same change as `who`: its own, those changed since `began`, and those
    /// that were being deployed then or are now.
    pub fn charts_under_way(&self, who: &Owner, began: Instant) -> BTreeSet<ChartName> {
        let changed = self.charts.at_work_since(began).cloned();
        let declared = self.owners.get(who).into_iter().flat_map(|claims| claims.declared.iter());
        let own = declared
            .filter(|object| object.is(kinds::HELM_CHART))
            .filter_map(|it| ObjectId::as_written(it).chart());
        changed.chain(own).filter(|chart| *who != chart.into() && self.is_undeployed(chart)).collect()
    }

    /// Whether the file of a HelmChart has dropped it, and no other has it.
    pub fn is_leaving(&self, chart: &ChartName) -> bool {
        let id = ObjectId::of_chart(chart);
        self.holders(&id).next().is_some()
            && self.holders(&id).all(|(_, it)| it.dropped)
            && self.declarers(&id).next().is_none()
    }

    pub fn declarers<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = (&'a Owner, &'a Object)> {
        let name = digest_of_name(&id.group, &id.kind, &id.name);
        let namespace = id.namespace.as_ref().map(|it| Digest::of(&**it));
        let first = (name, namespace.unwrap_or_default(), Owner::File("".into()));
        let same =
            move |(key, _): &(&Declaration, _)| key.0 == name && namespace.is_none_or(|ours| ours == key.1);
        let found = self.declarations.range(first..).take_while(same);
        found.filter_map(|((.., owner), at)| Some((owner, self.owners.get(owner)?.declared.get(*at)?)))
    }

    pub fn holders<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = (&'a Owner, &'a Entry)> {
        let entry = |owner| Some((owner, self.owners.get(owner)?.tracked.0.get(id)?));
        self.holders.get(id).into_iter().flatten().filter_map(entry)
    }

    /// The objects that anyone but `who` has on record.
    pub fn tracked_by_others(&self, who: &Owner) -> impl Iterator<Item = &ObjectId> {
        self.holders
            .iter()
            .filter(move |(_, owners)| owners.iter().any(|owner| owner != who))
            .map(|(id, _)| id)
    }

    pub fn dropped_by_others(&self, who: &Owner) -> impl Iterator<Item = &ObjectId> {
        let others = self.owners.iter().filter(move |(owner, _)| *owner != who);
        others.flat_map(|(_, claims)| claims.tracked.dropped().map(|(id, _)| id))
    }

    /// Every object that anyone declares.
    pub fn declared(&self) -> impl Iterator<Item = &Object> {
        self.owners.values().flat_map(|claims| claims.declared.iter())
    }

    /// Of two that want one object, the first keeps it. `own` is the entry that `who` has for it.
    pub fn access(
        &self,
        who: &Owner,
        id: &ObjectId,
        object: Option<&Object>,
        own: Option<&Entry>,
    ) -> WriteAccess {
        // A chart that only means to have it, or has it in `crds/`, stands in nobody's way.
        let has = |owner: &Owner, entry: &Entry| !(entry.bundled || owner.is_chart() && entry.pending);
        let keeps = |owner: &Owner, entry: &Entry| {
            let lets_go = entry.dropped || self.is_offered(owner, who, id);
            !lets_go && self.owners.get(owner).is_some_and(|it| it.is_wanted)
        };
        // Two can both hold it when one borrows, or after a race, which the order of their names settles.
        let rank = |owner: &Owner, entry: &Entry| match owner {
            Owner::File(_) if entry.borrowed || entry.uid.is_none() => 2,
            Owner::File(_) => 0,
            Owner::Chart(_) => 1,
        };
        let held = own.filter(|entry| !entry.dropped && has(who, entry));
        let mut others: Vec<_> =
            self.holders(id).filter(|(other, entry)| *other != who && has(other, entry)).collect();
        others.sort_by_key(|(other, entry)| (other.is_chart(), rank(other, entry), *other));
        // Between two releases that both hold it, the marks on the object decide.
        let is_ahead = |other: &Owner, entry| {
            held.is_none_or(|own| {
                !(who.is_chart() && other.is_chart()) && (rank(other, entry), other) < (rank(who, own), who)
            })
        };
        let mut share = None;
        for (other, _) in others.iter().filter(|(other, entry)| keeps(other, entry) && is_ahead(other, entry))
        {
            let theirs = self.declarers(id).find(|(declarer, _)| declarer == other).map(|(_, object)| object);
            let may_share = who.is_chart() != other.is_chart() && (held.is_some() || other.is_chart());
            let field = object
                .zip(theirs)
                .filter(|_| may_share)
                .and_then(|(ours, theirs)| disagreement(id, ours, theirs));
            match other {
                _ if may_share && field.is_none() => share = Some(WriteAccess::Share((*other).clone())),
                Owner::Chart(chart) if self.is_leaving(chart) => {
                    return WriteAccess::TakeWhenQuiet((*other).clone());
                }
                _ if self.may_let_go(other, theirs.is_some()) => {
                    return WriteAccess::Undecided((*other).clone());
                }
                _ => return WriteAccess::Clash((*other).clone(), field),
            }
        }
        let applies_first = |other: &&Owner| {
            held.is_none()
                && !who.is_chart()
                && *other < who
                && self.owners.get(other).is_some_and(|it| it.applies_here)
        };
        if let Some(earlier) = self.declarers(id).map(|(other, _)| other).find(applies_first) {
            return WriteAccess::Clash(earlier.clone(), None);
        }
        // A borrower inherits from a release that lets go.
        let may_take = |other: &Owner| held.is_none_or(|own| own.borrowed && other.is_chart());
        let former = others.iter().find(|(other, entry)| !keeps(other, entry) && may_take(other));
        share
            .or(former.map(|(other, entry)| WriteAccess::Take((*other).clone(), (*entry).clone())))
            .unwrap_or(WriteAccess::Own)
    }

    /// Whether `owner` has a change that no pass has finished with, and that may drop an object.
    fn may_let_go(&self, owner: &Owner, declares_it: bool) -> bool {
        let Owner::Chart(chart) = owner else {
            return !declares_it && self.owners.get(owner).is_some_and(|it| it.is_unsettled);
        };
        let mut files = self.unclear.iter().filter_map(|file| self.owners.get(file));
        self.charts.has_unseen_change(chart)
            || files.any(|it| it.is_unsettled && it.unapplied_charts.contains(chart))
    }

    /// As it would be once every pass under way had ended.
    pub fn settled(&self) -> Self {
        let mut index = self.clone();
        index.owners.values_mut().for_each(|claims| claims.is_unsettled = false);
        index.charts.settle();
        index
    }

    /// The other owner that is kept from an object of `who`.
    pub fn contender(&self, who: &Owner, id: &ObjectId) -> Option<Owner> {
        let declarers = self.declarers(id).map(|(other, object)| (other, Some(object)));
        let waiting =
            self.holders(id).filter(|(other, entry)| other.is_chart() && entry.pending && !entry.bundled);
        let is_kept_off = |(other, object): &(&Owner, Option<&Object>)| {
            let claims = self
                .owners
                .get(other)
                .filter(|it| *other != who && !it.is_unsettled && (it.applies_here || other.is_chart()));
            let access = claims.map(|it| self.access(other, id, *object, it.tracked.0.get(id)));
            matches!(access, Some(WriteAccess::Clash(first, _) | WriteAccess::Undecided(first)) if first == *who)
        };
        declarers
            .chain(waiting.map(|(other, _)| (other, None)))
            .find(is_kept_off)
            .map(|(other, _)| other.clone())
    }

    pub fn other_claims(&self, who: &Owner, id: &ObjectId, own: &Entry) -> OtherClaims {
        let mut wanting =
            self.holders(id).filter(|(other, entry)| *other != who && !entry.dropped).peekable();
        let declared = wanting.peek().map(|(other, _)| *other).or_else(|| {
            self.declarers(id).map(|(other, _)| other).find(|other| *other != who || !who.is_chart())
        });
        // One who borrows from a release has yet to inherit from it.
        if let Some((other, _)) =
            wanting.find(|(_, entry)| !(entry.pending || entry.borrowed && who.is_chart()))
        {
            return OtherClaims::Taken(other.clone());
        }
        let others =
            self.unclear.iter().filter(|other| *other != who).filter_map(|other| self.owners.get(other));
        let hold = || {
            others
                .flat_map(|it| &it.holds)
                .find(|hold| hold.scope.covers(&id.name))
                .map(|hold| hold.cause.clone())
        };
        let awaited = || own.awaits.iter().find(|chart| self.is_undeployed(chart));
        let cause =
            || hold().or_else(|| Some(format!("{}, which changed with it, is not deployed", awaited()?)));
        declared
            .cloned()
            .map(OtherClaims::Declared)
            .or_else(|| cause().map(OtherClaims::Possible))
            .unwrap_or(OtherClaims::None)
    }
}
