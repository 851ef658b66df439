//! A file's static archives go back with it, and come forward with its next change.

use std::collections::BTreeSet;

use super::Engine;
use crate::addon::record::{Ledger, Rollback};
use crate::manifest::{ObjectId, RelPath};
use crate::nodes::copies::{NodeCopy, Stance};
use crate::ownership::{Owner, WriteAccess};
use crate::site::archives::StaticChart;
use crate::subject::ChartName;

/// Goes before a pass. A chart that outlives its file goes on following its archive, which the file's history does not
/// show. If the file comes back changed and fails, going back must not undo that upgrade.
pub async fn follow_return(engine: &Engine, path: &RelPath) {
    let (record, revision) = {
        let catalog = engine.registry.catalog.lock();
        (catalog.record(path).cloned(), catalog.file(path).and_then(|file| file.revision.clone()))
    };
    let Some((record, revision)) = record.zip(revision) else { return };
    let Some(ledger) = record.ledger() else { return };
    let was_removed = |copy: &NodeCopy| copy.stance == Stance::Kept && copy.doubt.is_none();
    if !ledger.copies.nodes.get(engine.here.name()).is_some_and(was_removed)
        || engine.history.ends_with(&record.name, &revision.checksum)
        || !engine.history.ends_with_archives(&record.name)
    {
        return;
    }
    let charts = ledger.objects.0.keys().filter_map(ObjectId::chart);
    let deployed: Vec<_> =
        charts.filter_map(|chart| engine.context.objects.deployed_archive(&chart)).collect();
    let history = engine.history.clone();
    let name = record.name.clone();
    engine.context.threads().blocking(move || history.forget_replaced_archives(&name, &deployed)).await.ok();
}

/// Goes before a pass, once the earlier content is loaded.
pub async fn follow_rollback(engine: &Engine, path: &RelPath) {
    let Some(record) = engine.registry.catalog.lock().record(path).cloned() else { return };
    let Some(ledger) = record.ledger() else { return };
    let earlier = {
        let catalog = engine.registry.catalog.lock();
        let own = catalog.file(path).and_then(|file| file.revision.as_ref()).map(|it| &it.checksum);
        let stands_in = ledger
            .copies
            .nodes
            .get(engine.here.name())
            .is_some_and(|it| it.stands_in && it.checksum.as_ref() == own);
        let is_set_aside =
            Rollback::in_force(ledger).is_some_and(|it| stands_in || own.is_none_or(|own| *own == it.from));
        if is_set_aside { catalog.slots.get(path).and_then(|slot| slot.earlier.clone()) } else { None }
    };
    let Some(earlier) = earlier else {
        return engine.history.uncover_archives(&record.name);
    };
    let Ok(earlier) = &*earlier else { return };
    let mut charts: BTreeSet<_> =
        StaticChart::all_of(&earlier.revision.objects).into_iter().map(|chart| chart.name).collect();
    charts.retain(|chart| !is_anothers(engine, path, ledger, chart));
    let history = engine.history.clone();
    let name = record.name.clone();
    let entry = earlier.entry.clone();
    engine.context.threads().blocking(move || history.go_back_to_archives(&name, &entry, charts)).await.ok();
}

/// Whether the chart has moved to another file, which keeps it.
fn is_anothers(engine: &Engine, path: &RelPath, ledger: &Ledger, chart: &ChartName) -> bool {
    let id = ObjectId::of_chart(chart);
    let owner = Owner::File(path.clone());
    let access = engine.context.objects.index().access(&owner, &id, None, ledger.objects.0.get(&id));
    matches!(access, WriteAccess::Clash(..) | WriteAccess::Undecided(_))
}
