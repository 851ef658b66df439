//! Carries out the plan for a file's objects, and gathers how it went.

use std::collections::{BTreeSet, HashSet};
use std::pin::pin;

use tokio::time::{Instant, timeout};

use super::context::ApplyContext;
use super::health;
use super::objects_first::{self, HEAD_START};
use super::plan::{self, Action, Facts, Kinds, ORDER_PATIENCE, Step, Wait};
use super::tally::Tally;
use crate::addon::record::Rollback;
use crate::addon::state::addon_state::AddonState;
use crate::addon::state::draft::Draft;
use crate::addon::state::order::needs;
use crate::addon::state::stop::Stop;
use crate::addon::state::view::View;
use crate::cluster::{Event, discovery};
use crate::digest::Digest;
use crate::manifest::{DriftMode, Object, ObjectId, kinds};
use crate::objects::drift::{Repair, inspect, repair};
use crate::objects::health::needs_watch;
use crate::objects::restart::Restarts;
use crate::objects::unique::is_rival;
use crate::objects::{ApplyTarget, Effect, ObjectChange, Stage, Writer, apply};
use crate::ownership::Listing;
use crate::runtime::{Backoff, Failure, Note, Requeue, RetryClass, StatusReason, Topic};
use crate::settings::HelmExecutor;
use crate::site::desired::Condition;
use crate::status::{Report, State};
use crate::subject::{ChartName, Dependency};

pub struct Applier<'a, 'e> {
    pub writer: &'a Writer<'a>,
    pub context: &'a ApplyContext<'a>,
    pub view: &'a View,
    pub draft: &'a mut Draft<'e>,
    pub addon_state: &'a mut AddonState,
    pub requeue: &'a mut Requeue,
    pub tally: Tally,
}

pub fn chart_of(object: &Object) -> Option<ChartName> {
    object.is(kinds::HELM_CHART).then(|| ChartName::new(object.namespace_or_default(), &object.name))
}

pub async fn discover<'a>(writer: &Writer<'_>, objects: &[&'a Object]) -> Kinds<'a> {
    let mut kinds = Kinds::new();
    for key in objects.iter().map(|object| (&*object.api_version, &*object.kind)).collect::<BTreeSet<_>>() {
        kinds.insert(key, discovery::resolve(writer.cluster, key.0, key.1).await);
    }
    kinds
}

impl Applier<'_, '_> {
    /// Foundations get a batch of their own, as the kinds and namespaces of the rest may come with them.
    pub async fn apply(mut self, objects: &[Object]) -> Result<Tally, Stop> {
        let started = Instant::now();
        // A HelmChart's own dependencies hold back its release, not the object.
        let others = objects.iter().filter(|object| !object.is(kinds::HELM_CHART));
        let on: BTreeSet<_> = others.flat_map(|object| &object.directives.depends_on).cloned().collect();
        self.tally.blocked = self.context.board.check_dependencies(&self.draft.subject(), &on).err();
        // A file that depends on its own chart cannot wait as a whole.
        let waits_whole = !objects
            .iter()
            .filter_map(chart_of)
            .any(|chart| on.contains(&Dependency::Subject(chart.subject())));
        let (foundations, rest): (Vec<_>, Vec<_>) =
            objects.iter().partition(|it| Stage::of_object(it) == Stage::Foundations);
        let mut planned = self.apply_batch(&foundations, waits_whole).await?;
        self.draft.registry.tried_before(&self.view.path, Stage::Settings);
        planned.extend(self.apply_batch(&rest, waits_whole).await?);
        if self.tally.has_written {
            self.context.metrics.apply_seconds.observe(started.elapsed().as_secs_f64());
        }
        self.addon_state.backoffs.retain(|id, _| planned.contains(id));
        Ok(self.tally)
    }

    async fn apply_batch(
        &mut self,
        objects: &[&Object],
        waits_whole: bool,
    ) -> Result<HashSet<ObjectId>, Stop> {
        let restarts = Restarts::begin(self.writer, objects.iter().copied(), false).await;
        let kinds = discover(self.writer, objects).await;
        self.watch(objects, &kinds);
        let steps = self.plan(objects, &kinds, waits_whole);

        plan::write_ahead(&steps, self.draft.objects());
        let planned = steps.iter().map(|step| step.id.clone()).collect();
        let (mut writes, mut checks, mut watched) = (Vec::new(), Vec::new(), Vec::new());
        for Step { object, id, action } in steps {
            if let Action::Write(target) | Action::Check(target) | Action::InOrder(target) = &action {
                if needs_watch(object) {
                    watched.push(target.clone());
                }
                let contender = self.writer.objects.index().contender(self.writer.owner, &id);
                self.tally
                    .notes
                    .extend(contender.map(|other| Note::new(&id, crate::objects::contested(&other))));
            }
            match action {
                Action::Write(target) => writes.push(target),
                Action::Check(target) => checks.push(target),
                Action::InOrder(_) => drop(self.addon_state.backoffs.remove(&id)),
                Action::Wait(wait) => self.wait(&id, wait),
                Action::BackOff => self.report_backoff(object, &id),
                Action::Fail(failure) => self.fail(object, &id, failure, Digest::default()),
                Action::Clash { failure, .. } => {
                    self.requeue.on(Topic::Claims);
                    self.fail(object, &id, failure, Digest::default());
                }
            }
        }
        let checked: Vec<_> = checks.iter().map(|target| target.object).collect();
        let (changes, mut repairs) = inspect(self.writer, checks).await;
        // A kill can keep the last edit from both the store and the Addon. Only a good file may undo that edit.
        if self.view.file.iter().flat_map(|file| &file.revision).any(|revision| revision.is_from_store) {
            repairs.retain(|repair| !repair.finding.is_another_version());
        }
        self.record(checked, changes)?;
        if !writes.is_empty() || !repairs.is_empty() {
            self.write(writes, repairs).await?;
        }
        self.restart(restarts, &mut watched).await;
        health::follow_up(
            self.writer,
            self.context.board,
            watched,
            self.draft,
            &mut self.tally,
            self.requeue,
        )
        .await;
        Ok(planned)
    }

    async fn write(
        &mut self,
        mut writes: Vec<ApplyTarget<'_>>,
        mut repairs: Vec<Repair<'_>>,
    ) -> Result<(), Stop> {
        self.tally.has_written |= !writes.is_empty();
        let is_new = self.draft.begin_applying();
        let goes_first = repairs.is_empty() && self.may_go_first(&writes);
        if !goes_first {
            self.draft.checkpoint().await?;
        }
        if is_new {
            let message = format!("Applying manifest at {:?}", self.draft.saved.source);
            self.draft.emit(Event::routine("ApplyingManifest", message));
        }
        if goes_first {
            writes = self.update_in_place(writes).await?;
            if writes.is_empty() {
                return Ok(());
            }
            self.draft.checkpoint().await?;
        }
        if self.has_dropped_any(&writes) {
            return Err(Stop::Overtaken);
        }
        let changes = apply::apply(self.writer, &mut writes, self.view.has_settled()).await;
        self.record(writes.iter().map(|target| target.object), changes)?;
        let changes = repair(self.writer, &mut repairs).await;
        self.record(repairs.iter().map(|repair| repair.target.object), changes)
    }

    /// Whether the file has done so since the plan was made. Until the checkpoint, another owner was free to take it.
    fn has_dropped_any(&self, writes: &[ApplyTarget<'_>]) -> bool {
        if self.view.is_current(&self.draft.registry.catalog.lock()) {
            return false;
        }
        let index = self.writer.objects.index();
        writes.iter().any(|target| index.declarers(&target.id).all(|(owner, _)| owner != self.writer.owner))
    }

    /// Whether `writes` need no checkpoint. No other node may be able to take over. And if the agent is killed and the
    /// file changed back, drift correction must restore what the Addon says.
    fn may_go_first(&self, writes: &[ApplyTarget<'_>]) -> bool {
        let Draft { here, saved, ledger, .. } = &*self.draft;
        if self.addon_state.self_restoring != Some(Digest::of(&saved.status.content))
            || !here.peers.are_all_gone()
            || !objects_first::is_mere_edit(saved, ledger, here.name())
        {
            return false;
        }
        let index = self.writer.objects.index();
        let is_plain = |target: &ApplyTarget<'_>| {
            target.resource.watchable
                && objects_first::is_self_restoring(target.object, self.writer.drift)
                && !objects_first::is_relied_on(&target.id, &index)
        };
        // Only the watch can tell that the Addon has been suspended.
        index.is_listed(Listing::Addons) && writes.iter().all(is_plain)
    }

    /// Returns those of `targets` that need more than that.
    async fn update_in_place<'o>(
        &mut self,
        mut targets: Vec<ApplyTarget<'o>>,
    ) -> Result<Vec<ApplyTarget<'o>>, Stop> {
        let cluster = self.writer.cluster.express();
        let writer = Writer { cluster: &cluster, ..*self.writer };
        let (changes, saved) = {
            let mut updates = pin!(apply::update_in_place(&writer, &mut targets));
            match timeout(HEAD_START, &mut updates).await {
                Ok(changes) => (changes, Ok(())),
                Err(_) => tokio::join!(updates, self.draft.checkpoint()),
            }
        };
        let (mut done, mut left) = (Vec::new(), Vec::new());
        for (target, change) in targets.into_iter().zip(&changes) {
            match change {
                Some(_) => done.push(target.object),
                None => left.push(target),
            }
        }
        self.record(done, changes.into_iter().flatten().collect())?;
        saved.map(|()| left)
    }

    /// `manifestd.io/restart-on-change`. What is restarted among `watched` has to become healthy again.
    async fn restart(&mut self, restarts: Restarts, watched: &mut [ApplyTarget<'_>]) {
        // Another pass follows, and may change the same pods.
        if self.tally.is_deferring() {
            return;
        }
        let (restarted, failed) = restarts.finish(self.writer, self.requeue).await;
        for workload in restarted {
            self.draft.emit(workload.tell());
            for target in watched.iter_mut().filter(|target| target.id == workload.id) {
                target.entry.healthy = false;
            }
            self.draft.objects().0.entry(workload.id).and_modify(|entry| entry.healthy = false);
        }
        for (id, failure) in failed {
            self.requeue.after(RetryClass::Retry.delay(1));
            self.tally.faults.push((failure.clone(), failure.note_on(&id)));
        }
    }

    /// Goes before any request, so that no change falls in between.
    fn watch(&mut self, objects: &[&Object], kinds: &Kinds<'_>) {
        for object in objects {
            let Some(Ok(Some(resource))) = kinds.get(&(&*object.api_version, &*object.kind)) else {
                continue;
            };
            let id = resource.id_of(object);
            let tracker = self.writer.tracker;
            let entry = self.draft.ledger.objects.0.get(&id);
            let is_applied =
                entry.is_some_and(|it| it.digest == Some(object.digest) && !it.pending && !it.is_dropped());
            // Its CRD may have been replaced while the agent was down, which no object's metadata shows.
            let is_applied =
                is_applied && (self.draft.schemas.own_helm_chart || &*id.group != "helm.cattle.io");
            if self.writer.drift_mode(object) == DriftMode::Off && !needs_watch(object) {
                tracker.forget(&id);
            } else {
                tracker.watch(
                    resource,
                    &id,
                    self.addon_state.seen_before.remove(&object.digest).filter(|_| is_applied),
                );
            }
            // While it was dropped, it was accepted in any state.
            if entry.is_some_and(|entry| entry.is_dropped()) {
                tracker.begin(&id);
            }
        }
    }

    fn plan<'o>(&self, objects: &[&'o Object], kinds: &Kinds<'_>, waits_whole: bool) -> Vec<Step<'o>> {
        let Writer { owner, tracker, .. } = self.writer;
        let now = Instant::now();
        let untried = self.draft.registry.untried.lock();
        let facts = Facts {
            owner,
            inventory: &self.draft.ledger.objects,
            index: &self.writer.objects.index(),
            kinds,
            backoffs: &self.addon_state.backoffs,
            suspicion: &|id| tracker.seen(id).map(|_| tracker.suspicion(id)),
            is_blocked: &|object| {
                self.tally.blocked.is_some() && (waits_whole || !object.directives.depends_on.is_empty())
            },
            must_wait: &|object| untried.must_wait(&self.view.path, object),
            drift: self.draft.here.settings.drift,
            now,
            age: self.view.changed.elapsed(),
            has_settled: self.view.has_settled(),
            is_quiet: self.context.quiet.pending(self.view.changed).is_none(),
            is_carried_over: Rollback::in_force(&self.draft.ledger).is_none()
                && matches!(self.view.condition(), Some(Condition::Broken(_) | Condition::Unreadable(_))),
        };
        plan::plan(objects, &facts)
    }

    fn wait(&mut self, id: &ObjectId, wait: Wait) {
        self.tally.waits.insert(wait);
        match wait {
            Wait::Listing | Wait::Mending | Wait::Dependency => {}
            Wait::Order => {
                self.tally.untried_from = self.tally.untried_from.into_iter().chain([Stage::of(id)]).min();
                self.requeue.on(Topic::Order);
                self.requeue.at(self.view.changed + ORDER_PATIENCE);
            }
            Wait::Move if self.view.changed.elapsed() < plan::MOVE_GRACE * 2 => {
                self.requeue.after(plan::MOVE_GRACE)
            }
            Wait::Move => {
                self.requeue.on(Topic::Claims);
                if self.view.changed.elapsed() < plan::MOVE_PATIENCE {
                    self.requeue.at(self.view.changed + plan::MOVE_PATIENCE);
                }
            }
            Wait::Settling => self.requeue.at(self.view.settles_at()),
            Wait::Quiet => {
                self.requeue.on(Topic::Quiet);
                self.requeue.at(self.context.quiet.pending(self.view.changed).unwrap_or_else(Instant::now));
            }
        }
    }

    fn record<'o>(
        &mut self,
        objects: impl IntoIterator<Item = &'o Object>,
        changes: Vec<ObjectChange>,
    ) -> Result<(), Stop> {
        let context = self.context;
        let mut is_overtaken = false;
        for (object, change) in objects.into_iter().zip(changes) {
            if let Some(event) = change.tell(context.metrics) {
                self.draft.emit(event);
            }
            change.tell_object(self.draft.events, &self.view.path);
            let ObjectChange { id, effect, entry, generation, .. } = change;
            match effect {
                Effect::Skipped => is_overtaken = true,
                Effect::Failed(failure) if failure.reason == StatusReason::BeingWritten => {
                    self.wait(&id, Wait::Settling)
                }
                Effect::Failed(failure) => {
                    let has_rival = failure.retry_class == RetryClass::Retry
                        && self
                            .writer
                            .objects
                            .index()
                            .dropped_by_others(self.writer.owner)
                            .any(|old| is_rival(&id, &failure, old));
                    self.fail(object, &id, failure, if has_rival { Digest::default() } else { object.digest })
                }
                // Only a repair that succeeds ends a row of failed ones.
                Effect::Repairing => {}
                _ => drop(self.addon_state.backoffs.remove(&id)),
            }
            if let Some((chart, generation)) = chart_of(object).zip(generation)
                && self.draft.here.settings.helm_executor != HelmExecutor::None
            {
                let annotations = crate::manifest::Directives::checksum(&object.value()["metadata"]);
                context.board.expect_annotations(&chart, annotations);
                // Until its next pass, it is not known whether this write has made the chart the agent's.
                if let Some(last) =
                    context.board.get(&chart.subject()).filter(|it| it.state == State::Unmanaged)
                {
                    context.board.publish(Report { busy: true, ..last });
                }
                context.board.expect_chart(chart, generation);
            }
            // Ahead of the watch, or `wait` could return in between.
            if generation.is_some()
                && let Some(chart) = id.chart()
            {
                context.queue.add(&chart, crate::runtime::Priority::Fresh);
            }
            if let Some(entry) = entry.filter(|entry| self.draft.ledger.objects.0.get(&id) != Some(entry)) {
                self.draft.record_written(id, entry);
            }
        }
        if is_overtaken { Err(Stop::Overtaken) } else { Ok(()) }
    }

    /// Logs the failure if it is news. One that is worked out afresh in each pass has no `inputs` to hold back.
    fn fail(&mut self, object: &Object, id: &ObjectId, failure: Failure, inputs: Digest) {
        let earlier = self.addon_state.backoffs.get(id);
        if earlier.is_none_or(|earlier| earlier.failure != failure) {
            tracing::warn!(object = %id, "{}:{}: {id}: {failure}", self.view.path, object.position.line);
        }
        if earlier.is_none_or(|earlier| earlier.failure != failure || earlier.due <= Instant::now()) {
            self.context.metrics.apply_failures.inc();
            let pace = failure.retry_class;
            self.addon_state.backoffs.insert(
                id.clone(),
                Backoff::after(earlier, failure, inputs, pace, self.writer.cluster.clock()),
            );
        }
        self.report_backoff(object, id);
    }

    fn report_backoff(&mut self, object: &Object, id: &ObjectId) {
        let Some(Backoff { failure, due, .. }) = self.addon_state.backoffs.get(id) else { return };
        self.tally.faults.push((failure.clone(), failure.note_on(id)));
        self.requeue.at(*due);
        // Another owner may be about to prune what is in its way.
        if failure.retry_class == RetryClass::Retry {
            self.requeue.on(Topic::Claims);
        }
        needs(object).into_iter().for_each(|need| self.requeue.on(need));
    }
}
