//! Deletes what an owner no longer wants, as far as `verdict` allows.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::drift::Suspicion;
use super::index::{Index, OtherClaims};
use super::verdict::{Case, LiveFacts, awaiting, verdict};
use super::{Effect, Entry, Inventory, ObjectChange, PruneGate, PrunePolicy, Stage, Verdict, Writer, adopt};
use crate::cluster::{ApiError, discovery, fields};
use crate::manifest::{Object, ObjectId, kinds};
use crate::owner::Owner;
use crate::runtime::{Failure, Note, Requeue, RetryClass, StatusReason, Topic, concurrently};
use crate::subject::ChartName;
use crate::text::brief;

/// After a precondition failed.
const LOOK_AGAIN: Duration = Duration::from_millis(200);

/// What one owner remembers of its dropped objects. Losing it costs a fetch of each.
#[derive(Default)]
pub struct Pruner {
    facts: HashMap<ObjectId, LiveFacts>,
    /// Since when a deletion has waited for quiet.
    waiting_since: Option<Instant>,
    failures: u32,
}

/// How far pruning has come.
#[derive(Default)]
pub struct Pruning {
    /// What stays, and why.
    pub notes: Vec<Note>,
    pub failures: Vec<Note>,
    /// Some deletion is still to come without anyone's help.
    pub is_due: bool,
    pub is_held: bool,
    /// It waits for other work that ends by itself, such as an uninstall.
    pub is_awaiting: bool,
}

impl Pruner {
    /// Says what would become of each dropped object, and notes in `inventory` the charts that it waits for.
    /// Writes nothing.
    pub async fn judge(
        &mut self,
        writer: &Writer<'_>,
        inventory: &mut Inventory,
        policy: &PrunePolicy,
    ) -> Vec<ObjectChange> {
        self.facts.retain(|id, _| inventory.0.get(id).is_some_and(|entry| entry.dropped));
        if inventory.dropped().next().is_none() {
            self.waiting_since = None;
            return Vec::new();
        }
        let tracker = writer.tracker;
        let is_known = |id: &ObjectId| {
            self.facts.contains_key(id)
                && tracker.seen(id).is_some()
                && tracker.suspicion(id) == Suspicion::None
        };
        // One that its owner declares again is marked as dropped until it is applied.
        let is_back = |id: &ObjectId| {
            !writer.owner.is_chart()
                && writer.objects.index().declarers(id).any(|(owner, _)| owner == writer.owner)
        };
        let unknown: Vec<_> = inventory.dropped().filter(|(id, _)| !is_known(id) && !is_back(id)).collect();
        let fetched = concurrently(&unknown, |(id, entry)| Box::pin(fetch(writer, id, entry))).await;
        let mut changes = Vec::new();
        for ((id, entry), fetched) in unknown.into_iter().zip(fetched) {
            self.facts.remove(id);
            match fetched {
                Ok(Some((_, live))) => {
                    drop(self.facts.insert(id.clone(), LiveFacts::of(&live, writer.signature, entry)))
                }
                Ok(None) => changes
                    .push(ObjectChange::new(id, Effect::Judged(self.absent(writer, id, entry, policy)))),
                Err(error) => changes.push(failed(id, &error)),
            }
        }
        self.facts.retain(|id, _| !is_back(id));
        let policy = self.terms_now(writer, policy);
        let under_way = writer.objects.charts_under_way(writer.owner);
        // One that could not be fetched is judged later, perhaps in another deploy.
        for unjudged in changes.iter().filter(|change| !change.is_gone()) {
            inventory.0.entry(unjudged.id.clone()).and_modify(|entry| entry.awaits.extend(under_way.clone()));
        }
        let index = writer.objects.index();
        let mut ids: Vec<_> = self.facts.iter().collect();
        // Foundations come last, when it is known what goes with them.
        ids.sort_by_key(|(id, _)| (std::cmp::Reverse(Stage::of(id)), *id));
        let mut staying = inventory.clone();
        changes
            .iter()
            .filter(|change| matches!(change.effect, Effect::Judged(_)))
            .for_each(|gone| _ = staying.0.remove(&gone.id));
        for (id, facts) in ids {
            let Some(entry) = inventory.0.get_mut(id) else { continue };
            let mut awaiting = Entry { awaits: &entry.awaits | &under_way, ..entry.clone() };
            awaiting.awaits.retain(|chart| index.is_undeployed(chart) || index.charts.unread.is_none());
            let verdict = decide(writer, &index, (id, &awaiting), facts, &policy, &staying);
            if matches!(verdict, Verdict::Deferred | Verdict::Hold(_)) {
                *entry = awaiting;
            }
            if matches!(verdict, Verdict::Deferred | Verdict::Delete | Verdict::Forget) {
                staying.0.remove(id);
            }
            changes.push(ObjectChange::new(id, Effect::Judged(verdict)));
        }
        changes
    }

    /// The record of a Job that has run moves with it, or its next file would run it again.
    fn absent(&self, writer: &Writer<'_>, id: &ObjectId, entry: &Entry, policy: &PrunePolicy) -> Verdict {
        if !id.is(kinds::JOB) || writer.owner.is_chart() {
            return Verdict::Forget;
        }
        let is_early = self.terms_now(writer, policy).gate == PruneGate::Soon;
        match writer.objects.index().other_claims(writer.owner, id, entry) {
            OtherClaims::Declared(other) => Verdict::Hold(format!("it has run, and moves to {other}")),
            OtherClaims::None if is_early => Verdict::Deferred,
            _ => Verdict::Forget,
        }
    }

    /// Leave counts only once the deploy is over and the charts are known, and not for a pass that is out of date.
    fn terms_now(&self, writer: &Writer<'_>, policy: &PrunePolicy) -> PrunePolicy {
        let is_outdated = |(chart, read)| writer.objects.index().charts.has_changed_since(chart, read);
        let is_early = self.quiet_at(writer).is_some()
            || deployed_chart(writer).is_some_and(is_outdated)
            || !writer.objects.index().charts.is_known();
        let waits = policy.gate == PruneGate::Granted && is_early;
        PrunePolicy { gate: if waits { PruneGate::Soon } else { policy.gate.clone() }, ..*policy }
    }

    fn quiet_at(&self, writer: &Writer<'_>) -> Option<Instant> {
        writer.objects.source.quiet.pending(self.waiting_since.unwrap_or_else(Instant::now))
    }

    /// Whether `judge` found anything to write.
    pub fn has_work(changes: &[ObjectChange]) -> bool {
        changes
            .iter()
            .any(|change| matches!(change.effect, Effect::Judged(Verdict::Delete | Verdict::Disown)))
    }

    /// Deletes and releases, after a last look at the directory and at each object.
    pub async fn carry_out(
        &self,
        writer: &Writer<'_>,
        inventory: &Inventory,
        policy: &PrunePolicy,
        changes: &mut [ObjectChange],
    ) {
        if !Self::has_work(changes) {
            return;
        }
        writer.objects.source.catch_up().await;
        let mut staying = inventory.clone();
        for stage in changes.chunk_by_mut(|a, b| Stage::of(&a.id) == Stage::of(&b.id)) {
            let done = concurrently(stage, |change| {
                let entry =
                    inventory.0.get(&change.id).filter(|_| Self::has_work(std::slice::from_ref(change)));
                let staying = &staying;
                Box::pin(
                    async move { Some(self.remove(writer, (&change.id, entry?), policy, staying).await) },
                )
            })
            .await;
            for (change, done) in stage.iter_mut().zip(done) {
                if let Some(done) = done {
                    *change = done.map_or_else(
                        |error| failed(&change.id, &error),
                        |effect| ObjectChange::new(&change.id, effect),
                    );
                }
                if change.is_gone() {
                    staying.0.remove(&change.id);
                }
            }
        }
    }

    async fn remove(
        &self,
        writer: &Writer<'_>,
        (id, entry): (&ObjectId, &Entry),
        policy: &PrunePolicy,
        staying: &Inventory,
    ) -> Result<Effect, ApiError> {
        let Some((path, live)) = fetch(writer, id, entry).await? else {
            return Ok(Effect::Judged(Verdict::Forget));
        };
        let (facts, policy) = (LiveFacts::of(&live, writer.signature, entry), self.terms_now(writer, policy));
        let verdict = decide(writer, &writer.objects.index(), (id, entry), &facts, &policy, staying);
        // Whatever comes of this, what is remembered of the object is stale.
        writer.tracker.begin(id);
        match verdict {
            Verdict::Delete | Verdict::Disown if !(writer.may_write)() => return Ok(Effect::Skipped),
            Verdict::Disown => {
                writer
                    .cluster
                    .patch(&path, writer.signature.manager(), &adopt::release(&live, writer.signature))
                    .await?;
            }
            Verdict::Delete => {
                // A workload's status changes too often for a precondition on its version.
                let version = live.get("status").is_none().then(|| fields::version(&live));
                let held = writer.cluster.delete(&path, fields::uid(&live), version).await?;
                return Ok(Effect::Deleted(held.as_ref().map(awaiting)));
            }
            _ => {}
        }
        Ok(Effect::Judged(verdict))
    }

    /// Takes what is gone out of `inventory`, and asks for a pass when the rest may have changed.
    pub fn record(
        &mut self,
        writer: &Writer<'_>,
        inventory: &mut Inventory,
        policy: &PrunePolicy,
        changes: &[ObjectChange],
        requeue: &mut Requeue,
    ) -> Pruning {
        let mut pruning = Pruning::default();
        for change @ ObjectChange { id, effect, .. } in changes {
            match effect {
                _ if change.is_gone() => {
                    inventory.0.remove(id);
                    writer.tracker.forget(id);
                }
                Effect::Judged(Verdict::Keep(why) | Verdict::Terminating(why)) => {
                    pruning.notes.push(Note::new(id, why))
                }
                Effect::Judged(Verdict::Hold(why)) => {
                    pruning.is_held = true;
                    pruning.notes.push(Note::new(id, why));
                    (!matches!(policy.gate, PruneGate::Withheld(_))).then(|| requeue.on(Topic::Claims));
                }
                Effect::Deleted(Some(what)) => {
                    pruning.notes.push(Note::new(id, what));
                    requeue.after(Duration::ZERO);
                }
                Effect::Failed(failure) => pruning.failures.push(Note::new(id, failure)),
                _ => pruning.is_due = true,
            }
        }
        if pruning.is_due {
            self.waiting_since.get_or_insert_with(Instant::now);
            requeue.at(self.quiet_at(writer).unwrap_or(Instant::now() + LOOK_AGAIN));
            requeue.on(Topic::Quiet);
        } else {
            self.waiting_since = None;
        }
        self.failures = if pruning.failures.is_empty() { 0 } else { self.failures.saturating_add(1) };
        if let Some(earlier) = self.failures.checked_sub(1) {
            requeue.after(RetryClass::Outage.delay(earlier));
        }
        pruning
    }
}

fn failed(id: &ObjectId, error: &ApiError) -> ObjectChange {
    if error.is_conflict() || error.is_not_found() {
        return ObjectChange::new(id, Effect::Judged(Verdict::Deferred));
    }
    ObjectChange::new(
        id,
        Effect::Failed(Failure::retry(
            StatusReason::PruneFailed,
            brief(&format!("cannot be pruned: {error}"), 600),
        )),
    )
}

/// The path and the object. A failed discovery is an error: only a kind that is really gone counts as pruned.
async fn fetch(
    writer: &Writer<'_>,
    id: &ObjectId,
    entry: &Entry,
) -> Result<Option<(String, Value)>, ApiError> {
    let Some(resource) = discovery::resolve_any_version(writer.cluster, &entry.api_version, &id.kind).await?
    else {
        return Ok(None);
    };
    let path = resource.path_of(id);
    writer.tracker.watch(&resource, id, None);
    writer.tracker.begin(id);
    match writer.cluster.read(&path).await {
        // A version that is no longer served answers 404 too, but names no object.
        Err(error)
            if error.is_not_found()
                && error.status().is_some_and(|status| status.details.name.is_empty()) =>
        {
            discovery::forget_group(writer.cluster, &id.group);
            Err(error)
        }
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
        Ok(live) => {
            writer.tracker.accept_as_found(id, Some(&live));
            Ok(Some((path, live)))
        }
    }
}

/// The chart that prunes after a deployment, and when it read its inputs. Later ones may want an object back.
fn deployed_chart<'a>(writer: &Writer<'a>) -> Option<(&'a ChartName, Instant)> {
    let Owner::Chart(chart) = writer.owner else { return None };
    Some((chart, writer.as_of?))
}

/// `staying` is what the owner itself goes on having.
fn decide(
    writer: &Writer<'_>,
    index: &Index,
    (id, entry): (&ObjectId, &Entry),
    facts: &LiveFacts,
    policy: &PrunePolicy,
    staying: &Inventory,
) -> Verdict {
    let mut other_claims = index.other_claims(writer.owner, id, entry);
    if other_claims == OtherClaims::None
        && let Some((file, input)) =
            deployed_chart(writer).and_then(|(chart, _)| index.unapplied_input(chart))
    {
        other_claims = OtherClaims::Possible(format!("{file} has yet to apply {input}"));
    }
    let is_foundation = Stage::of(id) == Stage::Foundations
        && !matches!(other_claims, OtherClaims::Taken(_) | OtherClaims::Declared(_));
    let dependent = is_foundation.then(|| dependent(index, writer.owner, id, facts, staying)).flatten();
    verdict(Case { owner: writer.signature, id, entry, facts, other_claims, dependent, policy })
}

/// Something still tracked or declared that would go down with the Namespace or CRD `id`.
fn dependent(
    index: &Index,
    who: &Owner,
    id: &ObjectId,
    facts: &LiveFacts,
    staying: &Inventory,
) -> Option<String> {
    let needs_it = |namespace: Option<&str>, group: &str, kind: &str| match id.is(kinds::NAMESPACE) {
        true => namespace == Some(&id.name),
        false => facts.defines.0 == group && facts.defines.1 == kind,
    };
    let tracked = index.tracked_by_others(who).chain(staying.0.keys());
    let tracked =
        tracked.filter(|other| needs_it(other.namespace.as_deref(), &other.group, &other.kind)).min();
    let lives_in_it = |object: &&Object| {
        let is_chart = id.is(kinds::NAMESPACE) && object.is(kinds::HELM_CHART);
        needs_it(object.namespace.as_deref(), object.group(), &object.kind)
            || (is_chart && object.value()["spec"]["targetNamespace"] == *id.name)
    };
    let declared =
        || index.declared().find(lives_in_it).map(|object| format!("{} {}", object.kind, object.name));
    tracked.map(ToString::to_string).or_else(declared)
}
