//! What surrounds a pass: takes a view of the catalog before it, and publishes its result afterwards.

use std::sync::Arc;
use std::time::Duration;

use tracing::{Instrument, info_span, warn};

use super::draft::Stop;
use super::pass;
use super::report::log_findings;
use super::state::Memory;
use super::view::View;
use crate::addon::apply::layers;
use crate::addon::apply::rescue::rescue_webhooks;
use crate::addon::apply::run::chart_of;
use crate::addon::engine::{Engine, pins};
use crate::addon::history::rollback;
use crate::addon::naming::disabled_by;
use crate::addon::record::Record;
use crate::manifest::RelPath;
use crate::objects::Stage;
use crate::objects::drift::Guard;
use crate::runtime::{Failure, Priority, Requeue, Topic};
use crate::status::Report;
use crate::store::Table;
use crate::subject::Subject;
use crate::text::brief;

pub async fn take_turn(engine: Arc<Engine>, path: RelPath, retry_now: bool) -> Requeue {
    let (engine, context, mut requeue) = (&engine, &engine.context, Requeue::default());
    // Nothing is decided on Addons from before a reconnect. The next listing queues every file.
    let link = context.cluster.link();
    if link.outage.is_some() || engine.catalog.lock().listed_in != link.epoch {
        return requeue;
    }
    pins::bring_up_to_date(engine, &path, &mut requeue).await;
    let Some(view) = begin(engine, &path) else {
        engine.tried_before(&path, Stage::Webhooks);
        return requeue;
    };
    let (guard, mut memory) = recall(engine, &view, link.epoch, retry_now);
    let name = &view.record.name;
    let work = async {
        // Nor while other nodes may take this one for dead.
        let result = match context.presence.term() {
            Some(_) => pass(engine, &view, &guard, &mut memory, &mut requeue).await,
            None => {
                requeue.on(Topic::Presence);
                Err(Stop::Undecided)
            }
        };
        if matches!(result, Err(Stop::Request(_))) || context.presence.is_refused() {
            rescue_webhooks(engine, &view, &mut memory, &mut requeue).await;
        }
        result
    };
    let result = work.instrument(info_span!("addon", addon = %name, file = %path)).await;
    match &result {
        Ok(_) if view.record.ledger().is_some() => memory.setback = None,
        Ok(_) | Err(Stop::Undecided) => {}
        Err(Stop::Overtaken) => requeue.after(Duration::from_millis(fastrand::u64(2..50))),
        Err(Stop::Request(error)) => {
            if memory.setback.as_ref().is_none_or(|earlier| earlier.failure.message != error.to_string())
                && context.cluster.link().outage.is_none()
            {
                warn!(addon = %name, file = %path, "cannot update the Addon {name}; retrying: {error}");
            }
            requeue.at(memory.set_back(Failure::outage(error), context.clock()));
        }
    }
    if !matches!(result, Err(Stop::Overtaken)) && context.presence.term().is_some() {
        engine.tried_before(&path, memory.untried_from.take().unwrap_or(Stage::Webhooks));
    }
    if let Ok(Some(report)) = &result {
        rollback::remember(engine, &view, report, &mut requeue).await;
    }
    end(engine, &view, result, (guard, memory));
    requeue
}

fn begin(engine: &Engine, path: &RelPath) -> Option<View> {
    let mut catalog = engine.catalog.lock();
    engine.name(&mut catalog, std::slice::from_ref(path));
    // Which nodes are alive may have changed.
    engine.publish_claims(&catalog, path);
    let (layout, record) = (catalog.layout.clone(), catalog.record(path).cloned());
    let place = catalog.places.get_mut(path)?;
    let Some(name) = &place.name else {
        forget(engine, &mut catalog, path);
        return None;
    };
    let disabled_by = disabled_by(&engine.context.settings.disable, path, name).map(String::from);
    if let Some(file) =
        place.file.as_ref().filter(|_| disabled_by.is_none() && layout.skipped_by(path).is_none())
        && place.logged.replace((file.since, file.condition.clone())) != place.logged
    {
        log_findings(name, path, file, &engine.context.metrics);
    }
    Some(View {
        path: path.clone(),
        file: place.file.clone(),
        earlier: place.earlier.clone(),
        record: record.unwrap_or_else(|| Arc::new(Record::new(name, path))),
        layout,
        serial: place.revision,
        changed: *place.changed.get_or_insert_with(tokio::time::Instant::now),
        arrived_later: place.arrived_later,
        doubt: place.doubt.clone(),
        disabled_by,
        orders: std::mem::take(&mut place.orders),
    })
}

fn recall(engine: &Engine, view: &View, epoch: u64, retry_now: bool) -> (Guard, Memory) {
    let known = engine.memories.lock().remove(&view.path).map(|known| *known);
    let (guard, mut memory) = known.unwrap_or_else(|| {
        let remembered = engine.remembered.lock().remove(&view.path).unwrap_or_default();
        (Guard::new(&engine.context.objects, (&view.path).into()), Memory::new(remembered))
    });
    if std::mem::replace(&mut memory.epoch, epoch) != epoch {
        memory.unsaved.clear();
    }
    if retry_now {
        memory.setbacks.values_mut().for_each(|setback| setback.forgive());
    }
    if view.orders.verify {
        memory.seen_before.clear();
        guard.doubt_all();
    }
    (guard, memory)
}

fn forget(engine: &Engine, catalog: &mut crate::addon::engine::catalog::Catalog, path: &RelPath) {
    catalog.forget(path).inspect(|name| engine.history.remove(name));
    engine.publish_claims(catalog, path);
    engine.memories.lock().remove(path);
    engine.context.store.remove(Table::Addons, path.as_str().into());
}

fn end(engine: &Engine, view: &View, result: Result<Option<Report>, Stop>, (guard, memory): (Guard, Memory)) {
    let (path, name, board) = (&view.path, &view.record.name, &engine.context.board);
    let setbacks = memory.setbacks.values().chain(memory.setback.as_deref());
    let next_retry = setbacks.map(|setback| setback.next_retry).min();
    let mut catalog = engine.catalog.lock();
    let Some(place) = catalog.places.get_mut(path) else { return };
    let is_current = place.revision == view.serial;
    engine.memories.lock().insert(path.clone(), Box::new((guard, memory)));
    // An order holds until the work that it asks for is done.
    place.orders.take |= view.orders.take && result.is_err();
    place.orders.prune |=
        view.orders.prune && result.as_ref().map_or(true, |report| report.as_ref().is_some_and(|it| it.busy));
    if place.name.as_ref() != Some(name) {
        // Another node's Addon had a better right to the name, or this file has an Addon under another.
        engine.touch(&mut catalog, path, Priority::Fresh);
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
            place.settled_revision = view.serial;
            engine.publish_claims(&catalog, path);
            report
        }
        Err(Stop::Request(error)) if is_current => {
            let message = brief(&format!("cannot update the Addon: {error}"), 600);
            Report { name: name.clone(), reason: "Applying".into(), message, ..Report::default() }
        }
        // Whatever it said last, that is not its last word.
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
    let configured = configs
        .filter_map(|it| Some(crate::manifest::ObjectId::as_written(it).chart()?.to_string()))
        .collect();
    let suspended_until = view.record.suspended.as_ref().and_then(|terms| terms.until);
    let charts = objects.filter_map(chart_of).map(|chart| chart.to_string()).collect();
    let layer = catalog.ledger(path).map(|ledger| view.layer(ledger, me).kind());
    let busy = report.busy || view.file.as_ref().is_some_and(|file| file.awaits_quiet);
    let report =
        layers::complete(Report { layer, busy, suspended_until, ..report }, path, view.file.as_ref());
    board.publish(Report { file: Some(path.to_string()), charts, configured, next_retry, ..report });
}
