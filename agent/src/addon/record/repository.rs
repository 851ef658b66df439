//! Reads and writes Addon objects. Every write names the version that it is based on.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::status::AddonStatus;
use super::{Ledger, Origin, Record, STATE_KEY, Stored, Unusable, addons};
use crate::cluster::{
    ApiError, Cluster, Filter, MANAGER, ONLY_IF_ABSENT, Resource, SYSTEM_NAMESPACE, fields,
};
use crate::digest::Digest;
use crate::ownership::Inventory;
use crate::runtime::{Failure, StatusReason};
use crate::schemas::Schemas;
use crate::suspension::Suspension;

/// Half of what the annotations of an object may hold.
const INLINE_BYTES: usize = 128 << 10;
/// With the longest names, half of what a ConfigMap may hold.
const SHARD_ENTRIES: usize = 1000;
/// Other Addons wait while one is loaded.
const SHARD_DEADLINE: Duration = Duration::from_secs(4);
const SHARD_LABEL: &str = "manifestd.io/inventory-of";
const SHARD_KEY: &str = "objects";

pub fn path_of(name: &str) -> String {
    addons().path(Some(SYSTEM_NAMESPACE), name)
}

/// Where shards and intents are kept.
pub fn config_maps() -> String {
    Resource::config_maps().collection(Some(SYSTEM_NAMESPACE))
}

pub fn config_map_path(name: &str) -> String {
    Resource::config_maps().path(Some(SYSTEM_NAMESPACE), name)
}

pub async fn fetch(cluster: &Cluster, name: &str) -> Result<Option<Record>, ApiError> {
    match cluster.get(&path_of(name)).await? {
        Some(addon) => Ok(Some(load(cluster, &addon).await)),
        None => Ok(None),
    }
}

/// Decodes an Addon, with the shards of its inventory.
pub async fn load(cluster: &Cluster, addon: &Value) -> Record {
    let mut record = Record::decode(addon);
    let Origin::Ours(ledger) = &mut record.origin else { return record };
    for shard in &ledger.shards {
        match load_shard(cluster, shard).await {
            Ok(part) => Arc::make_mut(&mut ledger.objects).0.extend(part.0),
            Err(cause) => {
                let path = ledger.path.clone();
                let driver = ledger.copies.driver.clone();
                let message = format!(
                    "{path}: cannot fetch its inventory from the ConfigMap {SYSTEM_NAMESPACE}/{shard}, so its objects are left alone: {cause}"
                );
                record.origin = Origin::Unusable(Unusable {
                    path,
                    driver,
                    failure: Failure::retry(StatusReason::InventoryUnavailable, message),
                });
                break;
            }
        }
    }
    record
}

async fn load_shard(cluster: &Cluster, shard: &str) -> Result<Inventory, String> {
    let stored = cluster.urgent(SHARD_DEADLINE).get(&config_map_path(shard)).await;
    // A shard is missing if a later version of the Addon replaced it, or if someone deleted it. Its objects are
    // then not pruned, and those still declared are tracked again by the next pass.
    let Some(stored) = stored.map_err(|error| crate::text::brief(&error.to_string(), 300))? else {
        tracing::info!("the ConfigMap {shard} is gone; its part of the inventory is rebuilt from the file");
        return Ok(Inventory::default());
    };
    let text = stored["data"][SHARD_KEY].as_str().unwrap_or_default();
    serde_json::from_str(text).map_err(|_| "it is damaged; delete it to start afresh".into())
}

/// Stores `record` in place of `before`, and returns it as stored. Shards go first, so a kill loses nothing.
pub async fn save(
    cluster: &Cluster,
    before: &Record,
    mut record: Record,
    schemas: Schemas,
) -> Result<Arc<Record>, ApiError> {
    let has_status_field = schemas.own_addon;
    // The status is no subresource, so writing it raises the generation.
    let status_changed = has_status_field && record.status != before.status;
    let spec_changed = (&record.source, &record.checksum) != (&before.source, &before.checksum);
    let generation = before.stored.as_ref().map_or(0, |stored| stored.generation);
    let is_behind = has_status_field && before.is_behind(true);
    record.status.observe(
        generation + i64::from(status_changed || spec_changed || is_behind || before.stored.is_none()),
    );
    let old_shards = before.ledger().map_or(&[][..], |ledger| &ledger.shards);
    let state = match &mut record.origin {
        Origin::Ours(ledger) => encode_ledger(cluster, &record.name, ledger, before.ledger()).await?,
        Origin::Foreign { .. } | Origin::Unusable(_) => return Ok(Arc::new(record)),
    };
    let mut addon = record.encode(has_status_field);
    addon["metadata"]["annotations"][STATE_KEY] = state.into();
    if before.stored.is_none()
        && let Some(terms) = record.suspended.as_ref()
    {
        json_patch::merge(&mut addon["metadata"]["annotations"], &Suspension::annotations(Some(terms)));
    }
    let written = match &before.stored {
        Some(stored) => {
            addon["metadata"]["resourceVersion"] = stored.version.as_str().into();
            cluster.patch(&path_of(&record.name), MANAGER, &addon).await?
        }
        // Not a POST, which the server delays by two seconds while the CRD is new.
        None => {
            addon["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
            cluster.apply(&path_of(&record.name), MANAGER, &addon).await?
        }
    };
    record.stored = Some(Stored::of(&written));
    let shards = record.ledger().map_or(&[][..], |ledger| &ledger.shards);
    if old_shards != shards {
        sweep_shards(cluster, &record.name, shards).await.ok();
    }
    Ok(Arc::new(record))
}

pub async fn delete(cluster: &Cluster, record: &Record) -> Result<(), ApiError> {
    let Some(stored) = &record.stored else { return Ok(()) };
    cluster.delete(&path_of(&record.name), &stored.uid, Some(&stored.version)).await?;
    sweep_shards(cluster, &record.name, &[]).await
}

/// Leaves the ledger as it is.
pub async fn set_status(
    cluster: &Cluster,
    record: &Record,
    mut status: AddonStatus,
    schemas: Schemas,
) -> Result<(), ApiError> {
    let Some(stored) = &record.stored else { return Ok(()) };
    status.observe(stored.generation + i64::from(schemas.own_addon));
    let mut patch = Record { status, ..record.clone() }.encode(schemas.own_addon);
    patch["metadata"]["resourceVersion"] = stored.version.as_str().into();
    cluster.patch(&path_of(&record.name), MANAGER, &patch).await.map(drop)
}

pub async fn set_suspended(
    cluster: &Cluster,
    name: &str,
    terms: Option<&Suspension>,
) -> Result<Record, ApiError> {
    let patch = json!({"metadata": {"annotations": Suspension::annotations(terms)}});
    Ok(load(cluster, &cluster.patch(&path_of(name), MANAGER, &patch).await?).await)
}

/// The text of the annotation. Writes the shards that it names, if it needs any.
async fn encode_ledger(
    cluster: &Cluster,
    name: &str,
    ledger: &mut Ledger,
    before: Option<&Ledger>,
) -> Result<String, ApiError> {
    ledger.shards.clear();
    let inline = ledger.encode();
    if inline.len() <= INLINE_BYTES {
        return Ok(inline);
    }
    let objects = std::mem::take(&mut ledger.objects);
    let entries: Vec<_> = objects.0.iter().collect();
    let owner = Digest::of(name).to_string();
    for chunk in entries.chunks(SHARD_ENTRIES) {
        let part = Inventory(chunk.iter().map(|(id, entry)| ((*id).clone(), (*entry).clone())).collect());
        let text = serde_json::to_string(&part).unwrap_or_default();
        // Named by content: a shard never changes, and one that is already there needs no write.
        let shard = format!("manifestd-inventory-{}", Digest::of(format!("{name}\n{text}")));
        let is_intact = |before: &Ledger| {
            before.shards.contains(&shard) && chunk.iter().all(|(id, _)| before.objects.0.contains_key(id))
        };
        if !before.is_some_and(is_intact) {
            let body = json!({"apiVersion": "v1", "kind": "ConfigMap",
                "metadata": {"name": shard, "labels": {SHARD_LABEL: owner}}, "data": {SHARD_KEY: text}});
            cluster.apply(&config_map_path(&shard), MANAGER, &body).await?;
        }
        ledger.shards.push(shard);
    }
    let state = ledger.encode();
    ledger.objects = objects;
    Ok(state)
}

pub async fn sweep_shards(cluster: &Cluster, name: &str, keep: &[String]) -> Result<(), ApiError> {
    let filter = Filter { labels: Some(format!("{SHARD_LABEL}={}", Digest::of(name))), ..Filter::metadata() };
    for shard in cluster.list(&config_maps(), &filter).await? {
        if !keep.iter().any(|kept| kept == fields::name(&shard)) {
            cluster.delete(&config_map_path(fields::name(&shard)), fields::uid(&shard), None).await?;
        }
    }
    Ok(())
}

/// The Addon's current resourceVersion.
pub async fn version(cluster: &Cluster, name: &str) -> Result<Option<String>, ApiError> {
    Ok(cluster.get(&path_of(name)).await?.map(|addon| fields::version(&addon).into()))
}
