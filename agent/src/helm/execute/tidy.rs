//! Removes what helm leaves behind: fields that no manifest it compared with had, and dropped `stringData` keys.

use serde_json::{Value, json};

use super::author::Author;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::plan::DeployPlan;
use crate::helm::release::Release;
use crate::helm::wanted::Allowances;
use crate::objects::marks::HELM;
use crate::objects::{Effect, adopt, apply};
use crate::runtime::{Note, Result};

/// For a revision that has just been deployed. Returns what could not be done.
pub async fn tidy(
    release: &Release,
    plan: &DeployPlan,
    inventory: &ReleaseInventory,
    allowances: &Allowances,
) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for (secret, key) in &plan.stale_keys {
        let Some(path) = secret.path() else { continue };
        if let Err(error) = release.cluster.patch(&path, HELM, &json!({"data": {key: Value::Null}})).await {
            notes.push(Note::new(&secret.id, format!("it keeps the key {key:?}: {error}")));
        }
    }
    if plan.reapply.is_empty() {
        return Ok(notes);
    }
    // Not the dry run's objects: a template can draw random values.
    let deployed = release.stored_contents(&release.history().await?).await?;
    let author = Author::new(release, inventory, allowances, &deployed.items);
    let mut targets = Vec::new();
    for target in author.targets().filter(|target| plan.reapply.contains(&target.id)) {
        if let Some(live) = release.cluster.get(&target.path()).await? {
            adopt::gather(&release.cluster, &target, HELM, live).await?;
            targets.push(target);
        }
    }
    for change in apply::apply(&author.writer(), &mut targets, false).await {
        if let Effect::Failed(failure) = change.effect {
            notes.push(Note::new(
                change.id,
                format!("it may keep fields of an earlier revision: {}", failure.reason),
            ));
        }
    }
    Ok(notes)
}
