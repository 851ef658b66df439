//! Brings objects to what their owner says: creates, adopts, updates or replaces them.

use std::time::Duration;

use serde_json::{Value, json};

use super::adopt::{self, Adoption};
use super::crd::await_established;
use super::obstacle::Obstacle;
use super::overlay::Overlay;
use super::send::{check_owners, needs_live, send};
use super::yielding::{may_yield, yield_to_others};
use super::{ApplyTarget, Effect, ObjectChange, Signature, Stage, Writer, marks, replace};
use crate::cluster::fields::Managed;
use crate::cluster::{ApiError, ONLY_IF_ABSENT, fields};
use crate::manifest::{ObjectId, kinds};
use crate::ownership::{Entry, JobRun, Owner, WriteAccess};
use crate::runtime::{Concern, Failure, RetryClass, StatusReason, concurrently};
use crate::subject::ChartName;

/// Someone else can write between a fetch and the write that is based on it.
const ATTEMPTS: usize = 4;

/// Concurrently within a stage, and stage after stage. Returns a change for each of `targets`, which it sorts.
/// Without `may_replace`, an object that would have to be deleted first waits.
pub async fn apply(
    writer: &Writer<'_>,
    targets: &mut [ApplyTarget<'_>],
    may_replace: bool,
) -> Vec<ObjectChange> {
    targets.sort_by_key(|target| Stage::of(&target.id));
    let mut changes = Vec::new();
    for stage in targets.chunk_by(|a, b| Stage::of(&a.id) == Stage::of(&b.id)) {
        // Boxed, so that thousands of waiting writes take no room.
        changes.extend(
            concurrently(stage, |target| Box::pin(Apply { writer, target, may_replace }.run())).await,
        );
    }
    changes
}

/// Like `apply`, but it only changes objects that still have their recorded UID. `None` is for an object that needs
/// more than that, and for all of later stages.
pub async fn update_in_place(
    writer: &Writer<'_>,
    targets: &mut [ApplyTarget<'_>],
) -> Vec<Option<ObjectChange>> {
    targets.sort_by_key(|target| Stage::of(&target.id));
    let mut changes = Vec::new();
    for stage in targets.chunk_by(|a, b| Stage::of(&a.id) == Stage::of(&b.id)) {
        let update = |target| Box::pin(Apply { writer, target, may_replace: false }.run_in_place());
        changes.extend(concurrently(stage, update).await);
        if changes.iter().any(Option::is_none) {
            break;
        }
    }
    changes.resize_with(targets.len(), || None);
    changes
}

/// What a dry run of a plain apply has shown.
pub struct Plain {
    /// None of the corrections here would make a difference.
    pub is_enough: bool,
    pub error: Option<ApiError>,
}

/// Tries a plain apply of `body` over `live`.
pub async fn try_plain(writer: &Writer<'_>, target: &ApplyTarget<'_>, body: &Value, live: &Value) -> Plain {
    let manager = writer.signature.manager();
    let applied = writer.cluster.dry_run().apply(&target.path(), manager, body).await;
    let needs_correction = match &applied {
        Ok(applied) => replace::stays_headless(&target.id, body, applied),
        Err(error) => error.code() == Some(422),
    };
    Plain {
        is_enough: !needs_correction && !Overlay::of(live, body, manager).empties(body),
        error: applied.err(),
    }
}

/// Whose `live` is; `None` if the inventory has settled that. Takes over a predecessor's fields, and returns
/// the object as it then is.
pub(super) async fn adopt(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    live: Value,
) -> Result<(Value, Option<Adoption>), Obstacle> {
    let ApplyTarget { object, entry, inherits, .. } = target;
    if writer.signature.is_release()
        || (entry.digest.is_some() && entry.uid.as_deref() == Some(fields::uid(&live)))
    {
        return Ok((live, None));
    }
    if let Some(owner) =
        adopt::k3s_owner(&live).filter(|owner| writer.objects.index().foreign_addons.contains(*owner))
    {
        let message = format!(
            "clash: it belongs to the Addon {owner} of another controller; if that one's file is gone, run \
             `kubectl -n kube-system delete addon {owner}`, which deletes no object; else remove it from one file"
        );
        return Err(Obstacle::about(Concern::Clash, RetryClass::Invalid, message));
    }
    await_release_of(writer, &live).map_err(Obstacle::Failure)?;
    let release = Signature::release_of(&live);
    if let Some(chart) = release.as_ref().and_then(|release| being_deployed(writer, &target.id, release)) {
        return Err(Obstacle::new(RetryClass::Waiting, format!("{chart} is being deployed with it")));
    }
    // The release may have been read since this pass made its plan.
    let access = writer.objects.index().access(writer.owner, &target.id, Some(object), None);
    if let (Some(_), WriteAccess::Clash(first @ Owner::Chart(_), dispute)) = (&release, &access) {
        return Err(Obstacle::about(Concern::Clash, RetryClass::Waiting, super::clash(first, dispute)));
    }
    if let WriteAccess::Undecided(first @ Owner::Chart(_)) | WriteAccess::TakeWhenQuiet(first) = &access
        && release.is_some()
        && (!*inherits || matches!(access, WriteAccess::Undecided(_)))
        && !writer.cluster.is_dry_run()
    {
        return Err(Obstacle::new(
            RetryClass::Waiting,
            format!("{first} has it, and may be about to let go"),
        ));
    }
    let inherits = *inherits || matches!(access, WriteAccess::Take(Owner::Chart(_), _));
    // A release that has let go of it has taken its marks and its fields' manager along.
    let is_from_a_release = release.is_some() || Managed::all(&live).next().is_none();
    let adoption = if inherits && is_from_a_release { Adoption::Inherited } else { adopt::adoption(&live) };
    if adoption != Adoption::Inherited || object.directives.create_only || writer.cluster.is_dry_run() {
        return Ok((live, Some(adoption)));
    }
    let patch = adopt::inheritance(&live, &object.value(), &object.api_version, writer.signature);
    Ok((writer.cluster.patch(&target.path(), writer.signature.manager(), &patch).await?, Some(adoption)))
}

/// Only the record of the release whose marks `live` carries tells whether that one keeps it.
pub(super) fn await_release_of(writer: &Writer<'_>, live: &Value) -> Result<(), Failure> {
    if let Some(Signature::Release { name, .. }) = Signature::release_of(live)
        && !writer.objects.index().has_read_releases(|chart| chart.name == name)
    {
        let message = format!("it belongs to the release {name}, which is still being read");
        return Err(Failure::waiting(StatusReason::ApplyManifestFailed, message));
    }
    Ok(())
}

/// The chart that has given the object the marks of `release`, and whose record does not show that yet.
fn being_deployed(writer: &Writer<'_>, id: &ObjectId, release: &Signature) -> Option<ChartName> {
    let Signature::Release { name, .. } = release else { return None };
    let index = writer.objects.index();
    let wanting = index.holders(id).filter(|(_, entry)| entry.pending && !entry.is_bundled());
    let mut charts = wanting.filter_map(|(owner, _)| owner.chart());
    charts
        .find(|chart| chart.name == *name && !index.is_leaving(chart) && !writer.cluster.is_dry_run())
        .cloned()
}

/// What the server has after a write.
struct Written {
    effect: Effect,
    /// At least its metadata. `None` for a Job that has run and is gone.
    live: Option<Value>,
    before: Option<Value>,
    borrowed: bool,
}

#[derive(Clone, Copy)]
struct Apply<'a> {
    writer: &'a Writer<'a>,
    target: &'a ApplyTarget<'a>,
    may_replace: bool,
}

impl Apply<'_> {
    async fn run(self) -> ObjectChange {
        self.writer.tracker.begin(&self.target.id);
        self.conclude(self.write().await).await
    }

    async fn run_in_place(self) -> Option<ObjectChange> {
        self.writer.tracker.begin(&self.target.id);
        match self.write_in_place().await.transpose()? {
            Err(Obstacle::Request(error)) if error.is_conflict() => None,
            // It has to be replaced.
            Err(Obstacle::Failure(failure)) if failure.reason == StatusReason::BeingWritten => None,
            outcome => Some(self.conclude(outcome).await),
        }
    }

    async fn conclude(self, outcome: Result<Written, Obstacle>) -> ObjectChange {
        let Self { writer, target: ApplyTarget { object, id, entry, .. }, .. } = self;
        let Written { effect, live, before, borrowed } = match outcome {
            Ok(written) => written,
            Err(obstacle) => return obstacle.into_change(writer, self.target).await,
        };
        match &live {
            Some(live) if effect != Effect::Unchanged => writer.tracker.accept_applied(id, live),
            live => writer.tracker.accept_as_found(id, live.as_ref()),
        }
        let is_dry_run = writer.cluster.is_dry_run();
        if id.is(kinds::CRD) && !is_dry_run {
            await_established(writer.cluster, &object.value()).await;
        }
        let job = match &live {
            _ if !self.target.cleans_up_after_itself() => None,
            Some(live) if effect != Effect::Unchanged => {
                Some(Box::new(JobRun::started(Some(fields::uid(live).into()))))
            }
            _ => entry.job.clone(),
        };
        let entry = Entry {
            api_version: object.api_version.clone(),
            uid: live.as_ref().map(|live| fields::uid(live).into()).or_else(|| entry.uid.clone()),
            digest: Some(object.digest),
            borrowed,
            taken_over: entry.taken_over || matches!(effect, Effect::Adopted(_)),
            pinned: entry.pinned,
            healthy: entry.healthy && effect == Effect::Unchanged,
            idle: entry.idle && effect == Effect::Unchanged,
            job,
            unknown: entry.unknown.clone(),
            ..Entry::default()
        };
        let generation = live.as_ref().and_then(fields::generation);
        let sides = if is_dry_run { live.map(|after| Box::new((before, after))) } else { None };
        ObjectChange { entry: Some(entry), generation, sides, ..ObjectChange::new(id, effect) }
    }

    async fn write(self) -> Result<Written, Obstacle> {
        let mut outcome = Ok(None);
        for attempt in usize::from(self.writer.cluster.is_dry_run())..=ATTEMPTS {
            if !(self.writer.may_write)() {
                break;
            }
            outcome = if attempt == 0 { self.unfetched().await } else { self.fetched().await.map(Some) };
            match &outcome {
                Err(Obstacle::Request(error)) if error.is_conflict() => {}
                Ok(None) => {}
                _ => break,
            }
        }
        outcome?.ok_or_else(Obstacle::not_in_charge)
    }

    async fn write_in_place(self) -> Result<Option<Written>, Obstacle> {
        let Self { writer, target: target @ ApplyTarget { object, entry, .. }, .. } = self;
        let Some(uid) = &entry.uid else { return Ok(None) };
        if entry.digest.is_none() || object.directives.create_only || !(writer.may_write)() {
            return Ok(None);
        }
        if let Some(written) = self.unfetched().await? {
            return Ok(Some(written));
        }
        match writer.cluster.get(&target.path()).await? {
            Some(live) if fields::uid(&live) == &**uid && !fields::is_terminating(&live) => {
                self.update(&live, entry.borrowed, Effect::Updated).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The usual cases take one request, whose precondition fails if things are not as recorded.
    async fn unfetched(self) -> Result<Option<Written>, Obstacle> {
        let Self { writer, target: target @ ApplyTarget { object, id, entry, .. }, .. } = self;
        let Some(uid) = &entry.uid else { return self.create(Effect::Created, false).await.map(Some) };
        let mut body = writer.body(target, entry.borrowed);
        if entry.digest.is_none()
            || object.directives.create_only
            || may_yield(writer, target, &body)
            || needs_live(target, &body)
        {
            return Ok(None);
        }
        body["metadata"]["uid"] = (**uid).into();
        match send(writer, writer.cluster, target, &body, None).await {
            Ok(live) if replace::stays_headless(id, &body, &live) || fields::is_terminating(&live) => {
                Ok(None)
            }
            Ok(live) => Ok(Some(Written {
                effect: Effect::Updated,
                live: Some(live),
                before: None,
                borrowed: entry.borrowed,
            })),
            Err(Obstacle::Request(error)) if error.code() == Some(422) => Ok(None),
            Err(obstacle) => Err(obstacle),
        }
    }

    async fn fetched(self) -> Result<Written, Obstacle> {
        let Self { writer, target: target @ ApplyTarget { object, entry, .. }, .. } = self;
        let Some(live) = writer.cluster.get(&target.path()).await? else {
            if entry.digest == Some(object.digest) && target.cleans_up_after_itself() {
                return Ok(Written {
                    effect: Effect::Unchanged,
                    live: None,
                    before: None,
                    borrowed: entry.borrowed,
                });
            }
            return self.create(Effect::Created, entry.borrowed && entry.uid.is_some()).await;
        };
        if fields::is_terminating(&live) {
            return Err(Obstacle::terminating());
        }
        let (mut live, adoption) = adopt(writer, target, live).await?;
        let borrowed = adoption.map_or(entry.borrowed, |adoption| adoption == Adoption::Borrowed);
        if object.directives.create_only {
            // It has moved here from another file.
            if let (Some(_), Signature::Addon(name)) = (writer.signature.found_on(&live), writer.signature)
                && !writer.signature.is_on(&live)
            {
                let patch = json!({"metadata": {"annotations": {marks::ADDON: name}}});
                live = writer.cluster.patch(&target.path(), writer.signature.manager(), &patch).await?;
            }
            return Ok(Written { effect: Effect::Unchanged, live: Some(live), before: None, borrowed });
        }
        let adopted = adoption.filter(|adoption| *adoption != Adoption::Ours);
        let written = self.update(&live, borrowed, adopted.map_or(Effect::Updated, Effect::Adopted)).await?;
        Ok(Written { before: Some(live), ..written })
    }

    async fn update(self, live: &Value, borrowed: bool, effect: Effect) -> Result<Written, Obstacle> {
        let Self { writer, target: target @ ApplyTarget { object, id, .. }, .. } = self;
        let mut body = writer.body(target, borrowed);
        if !yield_to_others(writer, target, &mut body, live).await?.is_empty() {
            body["metadata"]["resourceVersion"] = fields::version(live).into();
        }
        body["metadata"]["uid"] = fields::uid(live).into();
        let changed = match send(writer, writer.cluster, target, &body, Some(live)).await {
            Ok(applied) if !replace::stays_headless(id, &body, &applied) => {
                return Ok(Written { effect, live: Some(applied), before: None, borrowed });
            }
            Ok(_) if object.directives.replace == Some(true) => "spec.clusterIP".into(),
            Ok(_) => {
                let message = "it stays headless, as clusterIP: None cannot be taken away; put that line back, or set \
                               manifestd.io/replace: \"true\"";
                return Err(Obstacle::new(RetryClass::Invalid, message));
            }
            Err(Obstacle::Request(error)) => replace::immutable_fields(&error).ok_or(error)?,
            Err(obstacle) => return Err(obstacle),
        };
        self.replace(live, changed, borrowed).await
    }

    async fn replace(self, live: &Value, changed: String, borrowed: bool) -> Result<Written, Obstacle> {
        let Self { writer: Writer { cluster, signature, .. }, target, may_replace } = self;
        replace::allowed(&target.id, &target.object.directives, borrowed, live, signature).map_err(
            |why| {
                let message = format!("{changed} is immutable, and {why}");
                Obstacle::about(Concern::NotReplaced, RetryClass::Invalid, message)
            },
        )?;
        let collection = target.resource.collection(target.id.namespace.as_deref());
        let body = self.writer.body(target, borrowed);
        match cluster.dry_run().create(&format!("{collection}?fieldValidation=Strict"), &body).await {
            Err(error) if !replace::only_old_object_is_in_the_way(&error, live) => return Err(error.into()),
            _ if !may_replace => {
                return Err(Obstacle::Failure(Failure::waiting(
                    StatusReason::BeingWritten,
                    "its file is being written",
                )));
            }
            _ if cluster.is_dry_run() => {
                return Ok(Written {
                    effect: Effect::Replaced(changed),
                    live: Some(body),
                    before: None,
                    borrowed,
                });
            }
            _ => {}
        }
        let mut lingering = cluster.delete(&target.path(), fields::uid(live), None).await?;
        for pause in (0..8).map(|round| Duration::from_millis(10 << round)) {
            if lingering.is_none() {
                break;
            }
            tokio::time::sleep(pause).await;
            lingering = cluster.get(&target.path()).await?.filter(fields::is_terminating);
        }
        self.create(Effect::Replaced(changed), borrowed).await
    }

    async fn create(self, effect: Effect, borrowed: bool) -> Result<Written, Obstacle> {
        let Self { writer, target, .. } = self;
        let mut body = writer.body(target, borrowed);
        check_owners(writer.cluster, target, &body).await?;
        let shown = writer.cluster.is_dry_run().then(|| body.clone());
        body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
        let live =
            writer.cluster.metadata_only().apply(&target.path(), writer.signature.manager(), &body).await?;
        Ok(Written { effect, live: shown.or(Some(live)), before: None, borrowed })
    }
}
