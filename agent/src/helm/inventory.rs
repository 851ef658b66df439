//! The objects that a chart has, wants and has dropped: its side of the index of objects.
//!
//! The release records say what it has. The rest is in an annotation of the HelmChart, so that it outlasts a restart
//! and reaches other servers: what a rendered revision is about to take, its `crds/`, and what is yet to be pruned.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::helmchart::{WRITER, name_of, path_of};
use super::job_runs::JobRuns;
use super::release::{Contents, Item};
use crate::cluster::{Cluster, fields};
use crate::manifest::{Directives, Object, ObjectId, kinds};
use crate::objects::prune::{Pruner, Pruning};
use crate::objects::{Effect, ObjectChange, Objects, Writer, prune_mark};
use crate::ownership::{Claims, Entry, Inventory, Owner, PrunePolicy, State, Verdict, Wants};
use crate::runtime::{Note, Requeue, Result};
use crate::subject::{ChartName, Dependency};

const KEY: &str = "manifestd.io/objects";
const TAKEN_OVER: &str = "manifestd.io/taken-over";
/// Carries `manifestd prune` to the node that runs Helm.
pub const PRUNE_REQUEST: &str = "manifestd.io/prune-requested";

pub struct ReleaseInventory {
    objects: Objects,
    pub name: ChartName,
    /// The UID of the HelmChart. `None` in a Job, which has none to write to.
    uid: Option<String>,
    /// What the annotation should hold, and what it does.
    noted: Inventory,
    saved: Inventory,
    /// The same for the objects that existed before the release had them, each as `Kind namespace/name`.
    taken_over: BTreeSet<String>,
    saved_taken_over: BTreeSet<String>,
    /// From the release records.
    pub declared: Arc<[Object]>,
    pub recorded: Inventory,
    pub inputs: Vec<ObjectId>,
    depends_on: BTreeSet<Dependency>,
    pub job_runs: JobRuns,
    /// The HelmChart has `manifestd.io/wait`, which goes for each object of the release.
    is_awaited: bool,
    /// The release is being uninstalled.
    pub is_ending: bool,
}

pub fn entry_for(item: &Item) -> Entry {
    let api_version = item.resource.as_ref().map(|resource| resource.api_version.clone());
    let api_version =
        api_version.unwrap_or_else(|| item.object["apiVersion"].as_str().unwrap_or_default().into());
    Entry {
        api_version,
        pinned: !matches!(prune_mark(&item.object), Ok(None | Some(true))),
        credentials: item.credentials,
        ..Entry::default()
    }
}

impl ReleaseInventory {
    pub fn new(objects: &Objects, name: ChartName) -> Self {
        let (noted, saved, declared, recorded, inputs) = Default::default();
        Self {
            objects: objects.clone(),
            name,
            uid: None,
            noted,
            saved,
            taken_over: BTreeSet::new(),
            saved_taken_over: BTreeSet::new(),
            declared,
            recorded,
            inputs,
            depends_on: BTreeSet::new(),
            job_runs: JobRuns::default(),
            is_awaited: false,
            is_ending: false,
        }
    }

    /// An annotation that cannot be read names nothing, so nothing is deleted on its word.
    pub fn of(objects: &Objects, chart: &Value) -> Self {
        let noted: Inventory = fields::annotation(chart, KEY)
            .and_then(|text| {
                let unread = |error: &_| {
                    tracing::warn!(
                        "{}: what its annotation {KEY} lists is never pruned: {error}",
                        name_of(chart)
                    )
                };
                serde_json::from_str(text).inspect_err(unread).ok()
            })
            .unwrap_or_default();
        let directives = Directives::read(&chart["metadata"]).unwrap_or_default();
        let taken_over: BTreeSet<String> = fields::annotation(chart, TAKEN_OVER)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        Self {
            uid: Some(fields::uid(chart).into()),
            saved_taken_over: taken_over.clone(),
            taken_over,
            saved: noted.clone(),
            noted,
            depends_on: directives.depends_on,
            job_runs: JobRuns::of(chart),
            is_awaited: directives.wait,
            ..Self::new(objects, name_of(chart))
        }
    }

    pub fn owner(&self) -> Owner {
        (&self.name).into()
    }

    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// Takes the release's manifest as what it has. What it has dropped stays noted until it is deployed: the record
    /// that still names it may be one that the next upgrade does not compare with.
    pub fn set_contents(&mut self, contents: &Contents) {
        let mut declared: Vec<_> = contents.items.iter().filter_map(Item::declared).collect();
        if self.is_awaited {
            declared.iter_mut().for_each(|object| Arc::make_mut(&mut object.directives).wait = true);
        }
        self.declared = declared.into();
        let entry = |item: &Item| Entry { job: self.job_runs.get(&item.id), ..entry_for(item) };
        self.recorded = Inventory(contents.items.iter().map(|item| (item.id.clone(), entry(item))).collect());
        self.noted.0.retain(|id, entry| {
            entry.is_bundled() || entry.is_dropped() || !self.recorded.0.contains_key(id)
        });
    }

    /// Tells the index, for the health gate.
    pub fn set_job_runs(&mut self, runs: JobRuns) {
        if runs.jobs != self.job_runs.jobs {
            self.recorded.0.iter_mut().for_each(|(id, entry)| entry.job = runs.get(id));
            self.publish();
        }
        self.job_runs = runs;
    }

    /// All that it tracks.
    pub fn tracked(&self) -> Inventory {
        let mut all = Inventory(
            self.noted
                .0
                .iter()
                .chain(&self.recorded.0)
                .map(|(id, entry)| (id.clone(), entry.clone()))
                .collect(),
        );
        if !self.taken_over.is_empty() {
            for (id, entry) in &mut all.0 {
                entry.taken_over = self.taken_over.contains(&id.to_string());
            }
        }
        if self.is_ending {
            all.0.retain(|_, entry| !((entry.pending && entry.uid.is_none()) || entry.is_bundled()));
            all.drop_all();
        }
        all
    }

    /// Those of its templates, and of its `crds/`.
    pub fn crds(&self) -> Vec<ObjectId> {
        self.recorded.0.keys().chain(self.bundled()).filter(|id| id.is(kinds::CRD)).cloned().collect()
    }

    pub fn has_dropped(&self) -> bool {
        self.noted.dropped().next().is_some()
    }

    pub fn publish(&self) {
        let declared = if self.is_ending { Arc::default() } else { self.declared.clone() };
        // The index adds how far the release is known to be at its inputs.
        let claims = Claims {
            wants: Wants::Known(declared),
            depends_on: self.depends_on.clone(),
            tracked: self.tracked().into(),
            inputs: self.inputs.clone(),
            is_wanted: true,
            ..Claims::default()
        };
        self.objects.claim(&self.owner(), claims);
    }

    /// Says which objects the next revision wants and does not have yet.
    pub fn set_wanted<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) {
        self.noted.0.retain(|_, entry| !entry.pending || entry.uid.is_some());
        for adopted in self.noted.0.values_mut().filter(|entry| entry.pending) {
            adopted.pending = false;
            adopted.mark_dropped();
        }
        for item in items.into_iter().filter(|item| !self.recorded.0.contains_key(&item.id)) {
            let entry = self
                .noted
                .0
                .entry(item.id.clone())
                .or_insert_with(|| Entry { pending: true, ..entry_for(item) });
            if entry.uid.is_some() {
                entry.pending = true;
                entry.state = State::Declared;
            }
        }
    }

    /// Says that it takes a wanted object from its former owner. From then on it answers for it, even if no revision
    /// comes to have it.
    pub fn set_adopted(&mut self, id: &ObjectId, uid: &str) {
        self.noted.0.entry(id.clone()).and_modify(|entry| entry.uid = entry.pending.then(|| uid.into()));
    }

    /// Says that an object which it is about to have exists already.
    pub fn set_taken_over(&mut self, id: &ObjectId) {
        self.taken_over.insert(id.to_string());
    }

    /// Offers what a revision that is `held_up` no longer has to the charts that it waits for. Two that swap objects
    /// would otherwise wait for each other for good.
    pub fn offer(&self, held_up: Option<&Contents>) {
        let is_dropped = |id: &&ObjectId| held_up.is_some_and(|next| !next.contains(id));
        let ids = self.recorded.0.keys().filter(is_dropped).cloned().collect();
        self.objects.update_index(|index| index.offer(&self.name, ids));
    }

    pub fn wanted(&self) -> impl Iterator<Item = &ObjectId> {
        self.noted.0.iter().filter(|(_, entry)| entry.pending).map(|(id, _)| id)
    }

    /// Those that it leaves as they are count as borrowed.
    pub fn set_bundled(&mut self, crds: &[Item], is_left: impl Fn(&ObjectId) -> bool) {
        self.noted.0.retain(|_, entry| !entry.is_bundled());
        let entry =
            |item: &Item| Entry { state: State::Bundled, borrowed: is_left(&item.id), ..entry_for(item) };
        self.noted.0.extend(crds.iter().map(|item| (item.id.clone(), entry(item))));
    }

    /// What it has applied from `crds/`.
    pub fn bundled(&self) -> impl Iterator<Item = &ObjectId> {
        self.noted.0.iter().filter(|(_, entry)| entry.is_bundled() && !entry.borrowed).map(|(id, _)| id)
    }

    /// Who has a better right to an object of its `crds/`: any file or template, or the chart that applied it first.
    pub fn keeper_of(&self, id: &ObjectId) -> Option<Owner> {
        let (index, me) = (self.objects.index(), self.owner());
        let has_it = self.bundled().any(|own| own == id);
        let is_ahead = |(other, entry): &(&Owner, &Entry)| match entry.is_bundled() {
            true => !entry.borrowed && (!has_it || **other < me),
            false => !entry.is_dropped() && !entry.pending,
        };
        let holders = index.holders(id).filter(is_ahead).map(|(other, _)| other);
        index.declarers(id).map(|(other, _)| other).chain(holders).find(|other| **other != me).cloned()
    }

    /// Says that helm is not to delete these: they are pruned once a revision without them is deployed.
    pub fn mark_for_prune<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) {
        for item in items {
            self.noted.0.entry(item.id.clone()).or_insert_with(|| entry_for(item).into_dropped());
        }
    }

    /// Goes before the change to the release that it is about.
    pub async fn save(&mut self, cluster: &Cluster) -> Result<()> {
        self.publish();
        let has_changed = self.noted != self.saved || self.taken_over != self.saved_taken_over;
        if let Some(uid) = self.uid.as_ref().filter(|_| has_changed) {
            let text = (!self.noted.0.is_empty()).then(|| json!(self.noted).to_string());
            let taken_over = (!self.taken_over.is_empty()).then(|| json!(self.taken_over).to_string());
            let patch = json!({"metadata": {"uid": uid, "annotations": {KEY: text, TAKEN_OVER: taken_over}}});
            cluster.patch(&path_of(&self.name), WRITER, &patch).await?;
            self.saved = self.noted.clone();
            self.saved_taken_over.clone_from(&self.taken_over);
        }
        Ok(())
    }

    /// For a release that is deployed: what its revision has is no longer waiting to be pruned.
    pub fn settle(&mut self) {
        self.noted.0.retain(|id, entry| entry.is_bundled() || !self.recorded.0.contains_key(id));
    }

    /// Records that what it has dropped stays until `charts` are deployed.
    pub fn hold_drops_for(&mut self, charts: &BTreeSet<ChartName>) {
        for entry in self.noted.0.values_mut().filter(|entry| entry.is_dropped()) {
            charts.iter().for_each(|chart| entry.hold_for(chart));
        }
    }

    /// Prunes what the release has dropped, or of that only what the order names. What is kept for good is among the
    /// changes, and not among the notes.
    pub async fn prune(
        &mut self,
        writer: &Writer<'_>,
        pruner: &mut Pruner,
        policy: &PrunePolicy,
        only_ordered: bool,
        requeue: &mut Requeue,
    ) -> Result<(Vec<ObjectChange>, Pruning)> {
        let tracked = self.tracked();
        let mut changes = pruner.judge(writer, &tracked, policy).await;
        if only_ordered {
            changes.retain(|change| policy.order_for(&change.id).is_some());
        }
        pruner.carry_out(writer, &tracked, policy, &mut changes).await;
        // A release has no place to keep what it no longer has.
        let (kept, rest): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| kept_for_good(change).is_some());
        kept.iter().for_each(|change| _ = self.noted.0.remove(&change.id));
        let pruning = pruner.record(writer, &mut self.noted, policy, &rest, requeue);
        if !self.taken_over.is_empty() {
            let left: BTreeSet<_> = self.tracked().0.keys().map(ToString::to_string).collect();
            self.taken_over.retain(|id| left.contains(id));
        }
        self.save(writer.cluster).await?;
        Ok((kept.into_iter().chain(rest).collect(), pruning))
    }
}

pub fn kept_for_good(change: &ObjectChange) -> Option<Note> {
    let Effect::Judged(Verdict::Keep(why)) = &change.effect else { return None };
    Some(Note::new(&change.id, why))
}
