//! Deletes what an owner no longer wants, as far as the rules of the crate `ownership` allow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Signature;
use super::tracking::tracker::Suspicion;
use super::{Effect, ObjectChange, Stage, Writer, adopt, live};
use crate::cluster::{ApiError, discovery, fields};
use crate::digest::Digest;
use crate::manifest::ObjectId;
use crate::ownership::{
    Case, Deferral, Entry, GoesFirst, Hold, Inventory, LiveFacts, OtherClaims, Owner, PruneGate, PrunePolicy,
    Purpose, Trial, Verdict, decide,
};
use crate::runtime::{Failure, Note, Requeue, RetryClass, StatusReason, Topic, concurrently};
use crate::text::brief;

/// After a precondition failed.
const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// For a server to hear that another has taken over, and for its last writes to land.
const CHANGE_OF_DRIVER: Duration = Duration::from_secs(5);

/// What one owner remembers of its dropped objects. Losing it costs a fetch of each, and a longer wait.
#[derive(Default)]
pub struct Pruner {
    facts: BTreeMap<ObjectId, LiveFacts>,
    goes_first: GoesFirst,
    /// Since when each object has waited for quiet.
    waiting_since: HashMap<ObjectId, Instant>,
    /// When this node took the owner over from one that was at work.
    took_over: Option<Instant>,
    /// Passes in a row that failed, and that waited for other deletions.
    failures: u32,
    polls: u32,
}

/// How far pruning has come.
#[derive(Default)]
pub struct Pruning {
    /// What stays, and why.
    pub notes: Vec<Note>,
    pub failures: Vec<Note>,
    /// Some deletion is still to come without anyone's help.
    pub is_due: bool,
    /// What it is still reading for that, if it does not just wait for quiet.
    pub unread: Option<String>,
    /// It waits for other work that ends by itself, such as an uninstall.
    pub is_awaiting: bool,
}

impl Pruning {
    /// When the deletions that are due take place.
    pub fn when(&self) -> String {
        match &self.unread {
            Some(what) => format!("once {what} has been read"),
            None => "once the directory is quiet, or at `manifestd wait`".into(),
        }
    }
}

impl Pruner {
    /// Says that another server has been in charge until now. What it has announced, it may still write.
    pub fn take_over(&mut self) {
        self.took_over = Some(Instant::now());
    }

    /// Says what would become of each dropped object. Writes nothing.
    pub async fn judge(
        &mut self,
        writer: &Writer<'_>,
        inventory: &Inventory,
        policy: &PrunePolicy,
    ) -> Vec<ObjectChange> {
        let mut changes = self.refresh(writer, inventory).await;
        self.goes_first = GoesFirst::default();
        let mut verdicts = self.verdicts(writer, inventory, policy);
        let doomed: Vec<_> =
            verdicts.iter().filter(|(_, it)| *it == Verdict::Delete).map(|(id, _)| id).collect();
        if policy.is_removal && policy.purpose == Purpose::Prune && !doomed.is_empty() {
            match live::goes_first(writer, &policy.crds, &doomed).await {
                Ok(goes_first) => {
                    self.goes_first = goes_first;
                    verdicts = self.verdicts(writer, inventory, policy);
                }
                Err(error) => {
                    changes.extend(doomed.iter().map(|id| failed(id, &error)));
                    verdicts.retain(|(_, verdict)| *verdict != Verdict::Delete);
                }
            }
        }
        changes.extend(
            verdicts.into_iter().map(|(id, verdict)| ObjectChange::new(&id, Effect::Judged(verdict))),
        );
        changes
    }

    /// Brings `facts` up to date. Returns a failure for each object that cannot be fetched.
    async fn refresh(&mut self, writer: &Writer<'_>, inventory: &Inventory) -> Vec<ObjectChange> {
        // One that its file declares again is marked as dropped until it is applied.
        let is_back = |id: &ObjectId| {
            !writer.owner.is_chart()
                && writer.objects.index().declarers(id).any(|(owner, _)| owner == writer.owner)
        };
        let dropped: BTreeMap<_, _> = inventory.dropped().filter(|(id, _)| !is_back(id)).collect();
        self.waiting_since.retain(|id, _| dropped.contains_key(id));
        self.facts.retain(|id, facts| {
            let is_unchanged =
                writer.tracker.seen(id).is_some() && writer.tracker.suspicion(id) == Suspicion::None;
            dropped.contains_key(id) && facts.exists && is_unchanged
        });
        let unknown: Vec<_> = dropped.into_iter().filter(|(id, _)| !self.facts.contains_key(id)).collect();
        let fetched = concurrently(&unknown, |(id, entry)| Box::pin(fetch(writer, id, entry))).await;
        let mut failures = Vec::new();
        for ((id, entry), fetched) in unknown.into_iter().zip(fetched) {
            match fetched {
                Ok(found) => {
                    let facts = found.map(|(_, live)| live::facts_of(&live, writer.signature, entry));
                    self.facts.insert(id.clone(), facts.unwrap_or_default());
                }
                Err(error) => failures.push(failed(id, &error)),
            }
        }
        failures
    }

    /// In the order of deleting. Foundations come last, when it is known what goes with them.
    fn verdicts(
        &self,
        writer: &Writer<'_>,
        inventory: &Inventory,
        policy: &PrunePolicy,
    ) -> Vec<(ObjectId, Verdict)> {
        let mut known: Vec<_> = self.facts.iter().collect();
        known.sort_by_key(|(id, facts)| (facts.exists, Reverse(Stage::of(id)), *id));
        let mut staying = inventory.clone();
        let mut verdicts = Vec::new();
        for (id, facts) in known {
            let Some(entry) = inventory.0.get(id) else { continue };
            let verdict = self.decide(writer, (id, entry), facts, policy, &staying);
            if matches!(verdict, Verdict::Deferred(_) | Verdict::Delete | Verdict::Forget) || !facts.exists {
                staying.0.remove(id);
            }
            verdicts.push((id.clone(), verdict));
        }
        verdicts
    }

    fn decide(
        &self,
        writer: &Writer<'_>,
        (id, entry): (&ObjectId, &Entry),
        live: &LiveFacts,
        policy: &PrunePolicy,
        staying: &Inventory,
    ) -> Verdict {
        let is_quiet = self.quiet_at(writer, id, entry.pending).is_none();
        let (index, owner, goes_first) = (&writer.objects.index(), writer.owner, &self.goes_first);
        decide(&Case { index, owner, id, entry, live, policy, is_quiet, staying, goes_first })
    }

    /// `None` if the directory is quiet, or this object has waited for that long enough, and no write to it can land.
    fn quiet_at(&self, writer: &Writer<'_>, id: &ObjectId, is_pending: bool) -> Option<Instant> {
        let now = Instant::now();
        let committed = writer.objects.quiet.pending_drop(self.waiting_since.get(id).copied().unwrap_or(now));
        let landed = self.took_over.map(|time| time + CHANGE_OF_DRIVER);
        committed.max(landed.filter(|landed| is_pending && *landed > now))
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
        writer.objects.catch_up().await;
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
        let facts = live::facts_of(&live, writer.signature, entry);
        let verdict = self.decide(writer, (id, entry), &facts, policy, staying);
        // Whatever comes of this, what is remembered of the object is stale.
        writer.tracker.begin(id);
        match verdict {
            Verdict::Delete | Verdict::Disown if !(writer.may_write)() => return Ok(Effect::Skipped),
            Verdict::Disown => {
                let patch = disowning(writer, (id, entry), &live);
                writer.cluster.patch(&path, writer.signature.manager(), &patch).await?;
            }
            Verdict::Delete => {
                // A workload's status changes too often for a precondition on its version.
                let version = live.get("status").is_none().then(|| fields::version(&live));
                let held = writer.cluster.delete(&path, fields::uid(&live), version).await?;
                return Ok(Effect::Deleted(held.as_ref().map(live::awaiting)));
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
        let mut awaits_turn = false;
        for change @ ObjectChange { id, effect, .. } in changes {
            // Its next owner must not take the owner for a mere borrower.
            if self.facts.get(id).is_some_and(|live| live.is_the_same && !live.is_borrowed)
                && let Some(entry) = inventory.0.get_mut(id)
            {
                entry.borrowed = false;
            }
            match effect {
                _ if change.is_gone() => {
                    inventory.0.remove(id);
                    writer.tracker.forget(id);
                }
                Effect::Judged(Verdict::Keep(why)) => pruning.notes.push(Note::new(id, why)),
                Effect::Judged(Verdict::Terminating(what)) => pruning.notes.push(Note::new(id, what)),
                Effect::Judged(Verdict::Hold(hold)) => {
                    pruning.notes.push(Note::new(id, hold));
                    pruning.is_awaiting |=
                        matches!(hold, Hold::OnTrial(Trial::VendorUpgrade { is_passing: true, .. }));
                    pruning.is_due |=
                        matches!(hold, Hold::OnTrial(Trial::Uncommitted { is_passing: true, .. }));
                    awaits_turn |= hold.awaits_its_turn();
                    // The hold may end in the middle of a later deploy, which then gets its full time.
                    self.waiting_since.remove(id);
                    if !matches!(policy.gate, PruneGate::Closed(_)) {
                        requeue.on(Topic::Claims);
                    }
                }
                Effect::Judged(Verdict::Deferred(Deferral::NotQuiet)) => {
                    pruning.is_due = true;
                    self.waiting_since.entry(id.clone()).or_insert_with(Instant::now);
                    let is_pending = inventory.0.get(id).is_some_and(|entry| entry.pending);
                    requeue.at(self.quiet_at(writer, id, is_pending).unwrap_or_else(Instant::now));
                    requeue.on(Topic::Quiet);
                }
                Effect::Judged(Verdict::Deferred(Deferral::Unread(what))) => {
                    pruning.is_due = true;
                    pruning.unread = Some(what.clone());
                    requeue.on(Topic::Claims);
                }
                Effect::Deleted(Some(what)) => {
                    pruning.notes.push(Note::new(id, what));
                    requeue.after(Duration::ZERO);
                }
                Effect::Failed(failure) => pruning.failures.push(Note::new(id, failure)),
                _ => {
                    pruning.is_due = true;
                    requeue.after(LOOK_AGAIN);
                }
            }
        }
        // No watch reports the end of a resource that no owner tracks.
        self.polls = if awaits_turn { self.polls.saturating_add(1) } else { 0 };
        if awaits_turn {
            pruning.is_awaiting = true;
            requeue.after(RetryClass::Retry.delay(self.polls / 2));
        }
        self.failures = if pruning.failures.is_empty() { 0 } else { self.failures.saturating_add(1) };
        if let Some(earlier) = self.failures.checked_sub(1) {
            requeue.after(RetryClass::Outage.delay(earlier));
        }
        pruning
    }
}

/// Gives a dropped object to `heir`, which takes it for its own once it applies. Returns a change only on failure.
pub async fn bequeath(
    writer: &Writer<'_>,
    (id, entry): (&ObjectId, &Entry),
    heir: &Signature,
) -> Option<ObjectChange> {
    let (path, live) = match fetch(writer, id, entry).await {
        Ok(found) => found.filter(|(_, live)| writer.signature.is_on(live))?,
        Err(error) => return Some(failed(id, &error)),
    };
    if !(writer.may_write)() {
        return Some(ObjectChange::new(id, Effect::Skipped));
    }
    let mut patch = adopt::inheritance(&live, &Value::Null, &entry.api_version, heir);
    // A file goes by the fields, and a release by the marks.
    if heir.is_release() {
        heir.sign(&mut patch, Digest::default(), false);
    }
    writer.cluster.patch(&path, heir.manager(), &patch).await.err().map(|error| failed(id, &error))
}

/// A release that has taken a file's object gets the file's fields too, or nobody would ever remove those.
fn disowning(writer: &Writer<'_>, (id, entry): (&ObjectId, &Entry), live: &Value) -> Value {
    let heir = writer.objects.index().other_claims(writer.owner, id);
    let goes_to_a_chart = matches!(heir, OtherClaims::Taken(Owner::Chart(_)));
    match Signature::release_of(live) {
        Some(release) if goes_to_a_chart && !writer.owner.is_chart() && !entry.borrowed => {
            adopt::inheritance_from_file(live, &Value::Null, &entry.api_version, &release)
        }
        _ => adopt::release(live, writer.signature),
    }
}

fn failed(id: &ObjectId, error: &ApiError) -> ObjectChange {
    if error.is_conflict() || error.is_not_found() {
        return ObjectChange::new(id, Effect::Judged(Verdict::Deferred(Deferral::Changing)));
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
