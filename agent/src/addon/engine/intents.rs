//! Reads the intents that an earlier version may have left: ConfigMaps with the ledgers of Addons that it had yet
//! to write, though their objects may exist.

use std::sync::Arc;

use serde_json::Value;

use super::Engine;
use crate::addon::record::repository::{self, config_map_path, config_maps};
use crate::addon::record::{Origin, Record};
use crate::cluster::{ApiError, Filter, fields};
use crate::runtime::RetryClass;

/// Writes the Addons that intents stand for. Goes before any pass.
pub async fn redeem_all(engine: &Engine) {
    let context = &engine.context;
    let mut failures = 0;
    let intents = loop {
        match write_addons(engine).await {
            Ok(intents) => break intents,
            Err(error) if failures == 6 => {
                tracing::warn!("cannot look for unfinished work; retrying: {error}")
            }
            Err(_) => {}
        }
        tokio::time::sleep(RetryClass::Outage.delay(failures)).await;
        failures = failures.saturating_add(1);
    };
    // An intent that lingers would bring back Addons that were deleted.
    for intent in intents {
        let cluster = context.cluster.clone();
        context.tasks.spawn(context.shutdown.clone().run_until_cancelled_owned(async move {
            while cluster
                .delete(&config_map_path(fields::name(&intent)), fields::uid(&intent), None)
                .await
                .is_err()
            {
                tokio::time::sleep(RetryClass::Outage.delay(4)).await;
            }
        }));
    }
}

async fn write_addons(engine: &Engine) -> Result<Vec<Value>, ApiError> {
    let cluster = &engine.context.cluster;
    let schemas = engine.context.crds.installed().await;
    let mut intents = cluster
        .list(&config_maps(), &Filter { labels: Some("manifestd.io/intent".into()), ..Filter::default() })
        .await?;
    intents.sort_by_key(|intent| std::cmp::Reverse(fields::created(intent)));
    let promised: Vec<_> = intents.iter().filter_map(|intent| intent["data"].as_object()).flatten().collect();
    for (name, ledger) in promised {
        let Some(origin) = ledger.as_str().and_then(Origin::decode) else { continue };
        if engine.registry.catalog.lock().records.contains_key(name) {
            continue;
        }
        let record = Record::unstored(name, origin);
        let written = match repository::save(cluster, &record, record.clone(), schemas).await {
            Err(error) if error.is_conflict() => repository::fetch(cluster, name).await?.map(Arc::new),
            written => Some(written?),
        };
        engine.registry.set_record(name, written, None);
    }
    Ok(intents)
}
