//! The loops that bring news from the cluster to the engine. Each only puts paths on the queue.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::Value;

use super::{Engine, intents, pins};
use crate::addon::record::{Ledger, addons, repository};
use crate::cluster::{Filter, SYSTEM_NAMESPACE, Server, WatchEvent, fields, watch};
use crate::context::Context;
use crate::ownership::Listing;
use crate::runtime::{Priority, Topic};

pub async fn follow_addons(engine: Arc<Engine>) {
    let engine = &engine;
    // An Addon seen before its file would be taken for one without a file. Each thread answers after its first scan.
    if !engine.context.source.ping().await {
        return;
    }
    let cluster = &engine.context.cluster;
    engine.context.crds.installed().await;
    engine.context.global_suspend.known().await;
    let (namespace, expected) = (Some(SYSTEM_NAMESPACE.into()), engine.registry.catalog.lock().slots.len());
    let mut changes = watch(cluster, addons(), Filter { namespace, expected, ..Filter::default() });
    let (mut link, mut server, mut is_listing) = (cluster.link(), None::<Server>, false);
    let mut server_addons = pins::ServerAddons::default();
    let set_listed =
        |is_listed| engine.context.objects.update_index(|index| index.set_listed(Listing::Addons, is_listed));
    while let Some(change) = changes.next().await {
        match change {
            WatchEvent::Listing => {
                (link, is_listing) = (cluster.link(), true);
                engine.registry.catalog.lock().written.clear();
                set_listed(false);
            }
            WatchEvent::Present(addon) => {
                note_addon(engine, &addon, is_listing).await;
                server_addons.note(engine, fields::name(&addon));
            }
            WatchEvent::Deleted(addon) => {
                let stored = engine
                    .registry
                    .catalog
                    .lock()
                    .records
                    .get(fields::name(&addon))
                    .and_then(|record| record.stored.clone());
                if stored.is_some_and(|stored| stored.uid == fields::uid(&addon)) {
                    engine.registry.record_deleted(fields::name(&addon));
                }
                server_addons.note(engine, fields::name(&addon));
            }
            WatchEvent::Listed => {
                is_listing = false;
                let has_reconnected = engine.registry.catalog.lock().listed_in != link.epoch;
                for name in unlisted(engine) {
                    // After a reconnect this may be an older or another cluster, where the record means nothing.
                    if has_reconnected {
                        engine.registry.set_record(&name, None, None)
                    } else {
                        engine.registry.record_deleted(&name)
                    }
                    server_addons.note(engine, &name);
                }
                server_addons.tell_site(engine).await;
                if has_reconnected {
                    intents::redeem_all(engine).await;
                    pins::set_all(engine).await;
                    let is_other_server =
                        server.replace(link.server.clone()).is_some_and(|before| before != link.server);
                    engine.all_listed(link.epoch, is_other_server);
                }
                set_listed(true);
            }
            WatchEvent::Broken => set_listed(false),
        }
        if !is_listing {
            server_addons.tell_site(engine).await;
        }
    }
}

fn unlisted(engine: &Engine) -> Vec<String> {
    let catalog = engine.registry.catalog.lock();
    catalog.records.keys().filter(|name| !catalog.written.contains(*name)).cloned().collect()
}

async fn note_addon(engine: &Engine, addon: &Value, is_listing: bool) {
    let (name, version) = (fields::name(addon), fields::version(addon));
    let is_known = || {
        let mut catalog = engine.registry.catalog.lock();
        // A listing is believed even if it goes back in time, unless this node wrote since it began.
        let may_be_restored = is_listing && catalog.written.insert(name.into());
        let stored = catalog.records.get(name).and_then(|record| record.stored.as_ref());
        stored.is_some_and(|stored| {
            if may_be_restored {
                stored.version == version && stored.uid == fields::uid(addon)
            } else {
                stored.is_at_least(version)
            }
        })
    };
    if is_known() {
        return;
    }
    let record = repository::load(&engine.context.cluster, addon).await;
    if is_listing || !is_known() {
        engine.registry.set_record(name, Some(Arc::new(record)), None);
    }
}

/// Which nodes are alive decides who does what, and whether this one may work at all.
pub async fn follow_nodes(engine: Arc<Engine>) {
    let engine = &*engine;
    let (Context { presence, queue, settings, .. }, mut changes) =
        (&engine.context, engine.context.peers.changes());
    let mut standing = presence.changes();
    loop {
        tokio::select! {
            _ = standing.changed() => queue.notify(Topic::Presence),
            _ = changes.changed() => {
                for ledger in engine.registry.catalog.lock().records.values().filter_map(|record| record.ledger()) {
                    if ledger.copies.nodes.keys().any(|node| *node != settings.node_name) {
                        queue.add(&ledger.path, Priority::Background);
                    }
                }
            }
        }
    }
}

/// Under another HelmChart CRD, the files that declare charts and configs have to store them differently.
pub async fn follow_limits(engine: Arc<Engine>) {
    let verify = || {
        let has_charts = |ledger: &&Ledger| ledger.objects.0.keys().any(|id| &*id.group == "helm.cattle.io");
        let catalog = engine.registry.catalog.lock();
        let ledgers = catalog.records.values().filter_map(|record| record.ledger()).filter(has_charts);
        let paths: Vec<_> = ledgers.map(|ledger| ledger.path.clone()).collect();
        drop(catalog);
        paths.iter().for_each(|path| engine.registry.command(path, |orders| orders.verify = true));
    };
    engine.context.crds.clone().on_new_limits(verify).await;
}
