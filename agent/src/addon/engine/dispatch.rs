//! Runs one pass for the queue: takes a view of the catalog before it, and publishes its result afterwards.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tracing::{Instrument, info_span, warn};

use super::{Engine, archives, gone_back, pins};
use crate::addon::apply::applier::chart_of;
use crate::addon::apply::context::ApplyContext;
use crate::addon::apply::rescue::rescue_webhooks;
use crate::addon::apply::{layers, rollback};
use crate::addon::pass::{PassContext, pass};
use crate::addon::record::{Ledger, Record};
use crate::addon::report::log_findings;
use crate::addon::state::addon_state::AddonState;
use crate::addon::state::catalog::Catalog;
use crate::addon::state::stop::Stop;
use crate::addon::state::view::View;
use crate::manifest::{ObjectId, RelPath};
use crate::objects::Stage;
use crate::objects::drift::DriftTracker;
use crate::runtime::{Failure, Priority, Requeue, StatusReason, Topic};
use crate::site::desired::Condition;
use crate::status::Report;
use crate::store::Table;
use crate::subject::Subject;
use crate::text::brief;

pub async fn run_pass(engine: Arc<Engine>, path: RelPath, retry_now: bool) -> Requeue {
    let engine = &engine;
    let context = &engine.context;
    let mut requeue = Requeue::default();
    // Nothing is decided on Addons from before a reconnect. The next listing queues every file.
    let link = context.cluster.link();
    if link.outage.is_some() || engine.registry.catalog.lock().listed_in != link.epoch {
        return requeue;
    }
    pins::bring_up_to_date(engine, &path, &mut requeue).await;
    gone_back::guard(engine, &path, &mut requeue).await;
    archives::follow_return(engine, &path).await;
    archives::follow_rollback(engine, &path).await;
    let Some(view) = take_view(engine, &path) else {
        engine.registry.tried_before(&path, Stage::Webhooks);
        return requeue;
    };
    let (tracker, mut addon_state) = take_state(engine, &view, link.epoch, retry_now);
    let name = &view.record.name;
    let finish = |id: &ObjectId, body: &mut Value| (engine.prepare_for_apply)(id, body, context);
    let parts = PassContext {
        here: &engine.here,
        cluster: &context.cluster,
        registry: &engine.registry,
        crds: &context.crds,
        events: &context.events,
        store: &*context.store,
        apply: ApplyContext {
            objects: &context.objects,
            board: &context.board,
            metrics: &context.metrics,
            queue: &context.queue,
            quiet: &context.source.quiet,
            history: &engine.history,
            finish: &finish,
        },
    };
    let work = async {
        // Nothing is decided while other nodes may take this one for dead.
        let result = match context.presence.term() {
            Some(_) => pass(&parts, &view, &tracker, &mut addon_state, &mut requeue).await,
            None => {
                requeue.on(Topic::Presence);
                Err(Stop::Undecided)
            }
        };
        if matches!(result, Err(Stop::Request(_))) || context.presence.is_refused() {
            rescue_webhooks(parts.here, parts.cluster, &parts.apply, &view, &mut addon_state, &mut requeue)
                .await;
        }
        result
    };
    let result = work.instrument(info_span!("addon", addon = %name, file = %path)).await;
    match &result {
        Ok(_) if view.record.ledger().is_some() => addon_state.backoff = None,
        Ok(_) | Err(Stop::Undecided) => {}
        Err(Stop::Overtaken) => requeue.after(Duration::from_millis(fastrand::u64(2..50))),
        Err(Stop::Request(error)) => {
            if addon_state.backoff.as_ref().is_none_or(|earlier| earlier.failure.message != error.to_string())
                && context.cluster.link().outage.is_none()
            {
                warn!(addon = %name, file = %path, "cannot update the Addon {name}; retrying: {error}");
            }
            requeue.at(addon_state.set_back(Failure::outage(error), context.clock()));
        }
    }
    if !matches!(result, Err(Stop::Overtaken)) && context.presence.term().is_some() {
        engine.registry.tried_before(&path, addon_state.untried_from.take().unwrap_or(Stage::Webhooks));
    }
    if let Ok(Some(report)) = &result {
        rollback::remember(
            &engine.history,
            &context.objects,
            &context.board,
            context.threads(),
            &view,
            report,
            &mut requeue,
        )
        .await;
    }
    publish_result(engine, &view, result, (tracker, addon_state));
    requeue
}

fn take_view(engine: &Engine, path: &RelPath) -> Option<View> {
    let mut catalog = engine.registry.catalog.lock();
    engine.name(&mut catalog, std::slice::from_ref(path));
    // Which nodes are alive may have changed.
    engine.registry.publish_claims(&catalog, path);
    let layout = catalog.layout.clone();
    let site = catalog.site.clone();
    let record = catalog.record(path).cloned();
    let disabled_by = catalog.disabled_by(path, engine.here.name()).map(String::from);
    let spared_by = catalog.spared_by(path, engine.here.name());
    let slot = catalog.slots.get_mut(path)?;
    if slot.is_unguarded {
        return None;
    }
    let Some(name) = &slot.name else {
        forget(engine, &mut catalog, path);
        return None;
    };
    if let Some(file) = &slot.file
        && disabled_by.is_none()
        && layout.skipped_by(path).is_none()
        && slot.logged.replace((file.since, file.condition.clone())) != slot.logged
    {
        log_findings(name, path, file, &engine.context.metrics);
    }
    Some(View {
        path: path.clone(),
        file: slot.file.clone(),
        earlier: slot.earlier.clone(),
        record: record.unwrap_or_else(|| Arc::new(Record::new(name, path))),
        layout,
        site,
        serial: slot.revision,
        changed: *slot.changed.get_or_insert_with(tokio::time::Instant::now),
        arrived_later: slot.arrived_later,
        is_overtaken: slot.is_overtaken,
        passed_over: slot.passed_over.clone(),
        doubt: slot.doubt.clone(),
        disabled_by,
        spared_by,
        orders: std::mem::take(&mut slot.orders),
    })
}

fn take_state(engine: &Engine, view: &View, epoch: u64, retry_now: bool) -> (DriftTracker, AddonState) {
    let known = engine.addon_states.lock().remove(&view.path).map(|known| *known);
    let (tracker, mut addon_state) = known.unwrap_or_else(|| {
        let stored_addon = engine.stored_addons.lock().remove(&view.path).unwrap_or_default();
        (DriftTracker::new(&engine.context.objects, (&view.path).into()), AddonState::new(stored_addon))
    });
    if std::mem::replace(&mut addon_state.epoch, epoch) != epoch {
        addon_state.unsaved.clear();
    }
    if retry_now {
        addon_state.backoffs.values_mut().for_each(|backoff| backoff.reset());
    }
    if view.orders.verify {
        addon_state.seen_before.clear();
        tracker.doubt_all();
    }
    (tracker, addon_state)
}

fn forget(engine: &Engine, catalog: &mut Catalog, path: &RelPath) {
    if let Some(name) = catalog.forget(path) {
        engine.history.remove(&name);
    }
    engine.registry.publish_claims(catalog, path);
    engine.addon_states.lock().remove(path);
    engine.context.store.remove(Table::Addons, path.as_str().into());
}

fn publish_result(
    engine: &Engine,
    view: &View,
    result: Result<Option<Report>, Stop>,
    (tracker, addon_state): (DriftTracker, AddonState),
) {
    let path = &view.path;
    let name = &view.record.name;
    let board = &engine.context.board;
    let backoffs = addon_state.backoffs.values().chain(addon_state.backoff.as_deref());
    let next_retry = backoffs.map(|backoff| backoff.next_retry).min();
    let mut catalog = engine.registry.catalog.lock();
    let Some(slot) = catalog.slots.get_mut(path) else { return };
    let is_current = slot.revision == view.serial;
    engine.addon_states.lock().insert(path.clone(), Box::new((tracker, addon_state)));
    // An order holds until the work that it asks for is done.
    slot.orders.take |= view.orders.take && result.is_err();
    if slot.orders.ruling.is_none() && result.is_err() {
        slot.orders.ruling.clone_from(&view.orders.ruling);
    }
    let is_at_work =
        |report: &Report| report.busy && report.node.as_ref() == Some(&engine.context.settings.node_name);
    if slot.orders.prune.is_none() && result.as_ref().map_or(true, |it| it.as_ref().is_some_and(is_at_work)) {
        slot.orders.prune.clone_from(&view.orders.prune);
    }
    if slot.name.as_ref() != Some(name) {
        // Another node's Addon had a better right to the name, or this file has an Addon under another.
        engine.registry.touch(&mut catalog, path, Priority::Fresh);
        if catalog.path_named(name).is_none() {
            board.remove(&Subject::Addon(name.clone()));
        }
        return;
    }
    let report = match result {
        Ok(None) if is_current => {
            board.remove(&Subject::Addon(name.clone()));
            return forget(engine, &mut catalog, path);
        }
        Ok(Some(report)) if is_current => {
            slot.settled_revision = view.serial;
            slot.passed_over = Vec::new();
            engine.registry.publish_claims(&catalog, path);
            report
        }
        Err(Stop::Request(error)) if is_current => {
            let message = brief(&format!("cannot update the Addon: {error}"), 600);
            Report { name: name.clone(), reason: StatusReason::Applying, message, ..Report::default() }
        }
        // Keep the old report, marked busy: another pass follows.
        _ => {
            if let Some(last) = board.get(&Subject::Addon(name.clone())) {
                board.publish(Report { busy: true, ..last });
            }
            return;
        }
    };
    let me = &engine.context.settings.node_name;
    let in_force = catalog.ledger(path).and_then(|ledger| view.in_force(ledger, me));
    let own = view.file.as_ref().and_then(|file| file.revision.as_deref());
    let objects = in_force.or(own).into_iter().flat_map(|revision| revision.objects.iter());
    let configs = objects.clone().filter(|object| object.is(crate::manifest::kinds::HELM_CHART_CONFIG));
    let configured = configs.filter_map(|it| Some(ObjectId::as_written(it).chart()?.to_string())).collect();
    let suspended_until = view.record.suspended.as_ref().and_then(|terms| terms.until);
    let charts = objects.filter_map(chart_of).map(|chart| chart.to_string()).collect();
    let layer = catalog.ledger(path).map(|ledger| view.layer(ledger, me).kind());
    let busy = report.busy || view.file.as_ref().is_some_and(|file| file.awaits_commit);
    let carried_over = catalog.ledger(path).and_then(|ledger| why_carried_over(view, ledger, me));
    let report = layers::complete(
        Report { layer, carried_over, busy, suspended_until, ..report },
        path,
        view.file.as_ref(),
    );
    board.publish(Report { file: Some(path.to_string()), charts, configured, next_retry, ..report });
}

/// Why the addon's objects are from an earlier file, and not from one that is there now.
fn why_carried_over(view: &View, ledger: &Ledger, me: &str) -> Option<String> {
    let path = &view.path;
    let has_objects = !ledger.objects.0.is_empty();
    match view.condition() {
        Some(Condition::Good) if view.revision(ledger, me).is_some_and(|it| !it.is_from_store) => None,
        // A file that was removed in good order is not carried over, even while its objects are.
        None if has_objects => view.layer_doubt(ledger, me),
        None => None,
        Some(Condition::Empty) if has_objects => Some(format!("{path} is empty")),
        Some(Condition::Empty) => None,
        Some(_) => Some(
            view.layer_doubt(ledger, me)
                .unwrap_or_else(|| format!("the present content of {path} is not in force")),
        ),
    }
}
