//! What an Addon says of its file, which the site cannot know: that it is suspended, rolled back, or taken from a
//! server.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Engine;
use crate::addon::earlier::Earlier;
use crate::addon::record::{Ledger, Record, Rollback};
use crate::manifest::RelPath;
use crate::runtime::{Priority, Requeue, RetryClass};
use crate::site::desired::{FileRevision, Original, Pin};
use crate::site::revisions::HistoryEntry;
use crate::site::source::LayerId;

/// Goes before the first passes, since a pin on one file decides what the others are.
pub async fn set_all(engine: &Arc<Engine>) {
    let has_pin = |record: &&Arc<Record>| {
        engine.here.is_suspended(record) || record.ledger().is_some_and(|it| it.rollback.is_some())
    };
    let paths: Vec<_> = {
        let catalog = engine.registry.catalog.lock();
        catalog
            .records
            .values()
            .filter(has_pin)
            .filter_map(|it| catalog.path_named(&it.name))
            .chain(
                catalog.slots.keys().filter(|path| catalog.disabling_pin(path, engine.here.name()).is_some()),
            )
            .chain(catalog.slots.keys().filter(|path| catalog.applied_by_older_agent(path).is_some()))
            .cloned()
            .collect()
    };
    for path in paths {
        bring_up_to_date(engine, &path, &mut Requeue::default()).await;
    }
}

/// Which of the server's files have an Addon. A Patch that names no object takes only those.
#[derive(Default)]
pub struct ServerAddons {
    by_name: BTreeMap<String, RelPath>,
    is_news: bool,
}

impl ServerAddons {
    /// Follows what the catalog now has under `name`.
    pub fn note(&mut self, engine: &Engine, name: &str) {
        let catalog = engine.registry.catalog.lock();
        let Some(server) = catalog.layout.layer(&LayerId::Server).cloned() else { return };
        let record = catalog.records.get(name).cloned();
        drop(catalog);
        let path = record.and_then(|record| record.server_file(&server));
        let before = match &path {
            Some(path) => self.by_name.insert(name.into(), path.clone()),
            None => self.by_name.remove(name),
        };
        self.is_news |= before != path;
    }

    pub async fn tell_site(&mut self, engine: &Engine) {
        if std::mem::take(&mut self.is_news) {
            let stage = engine.stage.clone();
            let paths = self.by_name.values().cloned().collect();
            engine.context.threads().blocking(move || stage.set_server_addons(paths)).await.ok();
        }
    }
}

/// Goes before a pass. Whatever changes by it is delivered like any other news.
pub async fn bring_up_to_date(engine: &Arc<Engine>, path: &RelPath, requeue: &mut Requeue) {
    let record = engine.registry.catalog.lock().record(path).cloned();
    let mut pin = match record.as_deref().and_then(|record| Some((record, record.ledger()?))) {
        Some((record, ledger)) => pin_of(engine, path, record, ledger, requeue).await,
        None => Pin::default(),
    };
    pin.is_disabled = engine.registry.catalog.lock().disabling_pin(path, engine.here.name());
    pin.applied_by_older_agent = engine.registry.catalog.lock().applied_by_older_agent(path).cloned();
    let is_news = match engine.registry.catalog.lock().slots.get_mut(path) {
        Some(slot) => std::mem::replace(&mut slot.pin, pin.clone()) != pin,
        None => false,
    };
    if is_news {
        let stage = engine.stage.clone();
        let path = path.clone();
        engine.context.threads().blocking(move || stage.pin(&path, pin)).await.ok();
    }
}

async fn pin_of(
    engine: &Arc<Engine>,
    path: &RelPath,
    record: &Record,
    ledger: &Ledger,
    requeue: &mut Requeue,
) -> Pin {
    let copy = ledger.copies.nodes.get(&engine.context.settings.node_name);
    let is_taken = copy.is_some_and(|copy| copy.layer == LayerId::Server || record.is_from_k3s);
    let mut pin = Pin { is_taken, ..Pin::default() };
    let rollback = ledger.rollback.as_ref().filter(|rollback| !rollback.resumed);
    if let Some((rollback, original)) =
        rollback.zip(load_earlier(engine, path, record, rollback, requeue).await)
    {
        (pin.patches, pin.while_at) =
            (Some(original), (!engine.here.is_suspended(record)).then(|| rollback.file.clone()));
    } else if engine.here.is_suspended(record) {
        pin.patches =
            frozen(engine, path, &record.name, copy.and_then(|copy| copy.checksum.as_deref())).await;
    }
    pin
}

/// The content that this node had when the addon was suspended.
async fn frozen(
    engine: &Arc<Engine>,
    path: &RelPath,
    name: &str,
    checksum: Option<&str>,
) -> Option<Arc<Original>> {
    let (known, current) = {
        let catalog = engine.registry.catalog.lock();
        (
            catalog.slots.get(path)?.pin.patches.clone(),
            catalog.file(path).and_then(|file| file.revision.clone()),
        )
    };
    let has_changed = known.is_none() && current.as_ref().map(|it| &*it.checksum) != checksum;
    let entry = match checksum {
        Some(checksum) if has_changed => engine.history.find(name, checksum),
        _ => None,
    };
    let then = match entry {
        Some(entry) => load(engine, name, &entry, path).await.ok().map(|revision| revision.original),
        None => None,
    };
    known.or(then).or(current.map(|revision| revision.original.clone()))
}

/// Keeps `Place::earlier` in step with the ledger, and returns its original.
async fn load_earlier(
    engine: &Arc<Engine>,
    path: &RelPath,
    record: &Record,
    rollback: Option<&Rollback>,
    requeue: &mut Requeue,
) -> Option<Arc<Original>> {
    let known = {
        let mut catalog = engine.registry.catalog.lock();
        let slot = catalog.slots.get_mut(path)?;
        let is_wanted = |earlier: &Earlier| rollback.is_some_and(|it| earlier.entry.is_of(&it.to));
        slot.earlier.take_if(|earlier| !earlier.as_ref().as_ref().is_ok_and(is_wanted));
        slot.earlier.clone()
    };
    let earlier = match known {
        Some(known) => known,
        None => {
            let earlier = Arc::new(prepare(engine, path, record, rollback?, requeue).await);
            let mut catalog = engine.registry.catalog.lock();
            let slot = catalog.slots.get_mut(path)?;
            slot.earlier = Some(earlier.clone());
            if earlier.is_ok() {
                slot.changed = Some(tokio::time::Instant::now());
                engine.registry.touch(&mut catalog, path, Priority::Fresh);
            }
            earlier
        }
    };
    earlier.as_ref().as_ref().ok().map(|earlier| earlier.revision.original.clone())
}

async fn prepare(
    engine: &Arc<Engine>,
    path: &RelPath,
    record: &Record,
    rollback: &Rollback,
    requeue: &mut Requeue,
) -> Result<Earlier, String> {
    let entry = engine.history.find(&record.name, &rollback.to).ok_or("its history does not have it")?;
    let history = engine.history.clone();
    let name = record.name.clone();
    let in_force = entry.clone();
    engine.context.threads().blocking(move || history.keep_in_force(&name, &in_force)).await.ok();
    let revision = load(engine, &record.name, &entry, path).await?;
    Earlier::prepare(&engine.context.cluster, (entry, revision)).await.map_err(|error| {
        requeue.after(RetryClass::Outage.delay(4));
        error.to_string()
    })
}

pub async fn load(
    engine: &Arc<Engine>,
    name: &str,
    entry: &HistoryEntry,
    path: &RelPath,
) -> Result<FileRevision, String> {
    let threads = engine.context.threads();
    let engine = engine.clone();
    let name = name.to_owned();
    let entry = entry.clone();
    let path = path.clone();
    let load = move || engine.history.load(&name, &entry, &path, &engine.stage.reading);
    threads.blocking(load).await.map_err(|error| error.to_string())?
}
