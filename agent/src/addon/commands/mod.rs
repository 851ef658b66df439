//! The operator's commands on one addon.

pub mod going_back;

use std::sync::Arc;

use super::record::repository;
use super::{Addons, naming};
use crate::cluster::ApiError;
use crate::manifest::{ObjectId, RelPath};
use crate::site::desired::Condition;
use crate::suspension::Suspension;

/// Why a command cannot be carried out.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no addon {0}; `manifestd status` lists them")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Request(#[from] ApiError),
}

/// Retries now, and compares every object. With `take`, this node's copy of the file wins.
pub fn reconcile(addons: &Addons, name: &str, take: bool) -> Result<(), CommandError> {
    let path = path_of(addons, name)?;
    if take && addons.0.catalog.lock().file(&path).is_none_or(|file| file.revision.is_none()) {
        return Err(CommandError::Refused(format!("this node has no good copy of {path} to take")));
    }
    addons.0.command(&path, |orders| {
        orders.verify = true;
        orders.take |= take;
    });
    Ok(())
}

/// Holds for all nodes, and across restarts.
pub async fn set_suspended(
    addons: &Addons,
    name: &str,
    terms: Option<&Suspension>,
) -> Result<(), CommandError> {
    let path = path_of(addons, name)?;
    if terms.is_none() && going_back::end_rollback(addons, name, &path).await? {
        return Ok(());
    }
    let record = match repository::set_suspended(&addons.0.context.cluster, name, terms).await {
        Err(error) if error.is_not_found() => {
            return Err(CommandError::Refused(format!(
                "{path} has no Addon yet; try again once it is applied"
            )));
        }
        written => written?,
    };
    addons.0.set_record(name, Some(Arc::new(record)), Some(&path));
    addons.0.command(&path, |_| {});
    Ok(())
}

/// What `prune` would consider. Protected kinds, and objects that others made, are among it but stay.
pub fn leftovers(addons: &Addons, name: &str) -> Result<Vec<ObjectId>, CommandError> {
    let path = path_of(addons, name)?;
    let refuse = |why: String| Err(CommandError::Refused(why));
    let (catalog, context) = (addons.0.catalog.lock(), &addons.0.context);
    let Some(record) = catalog.record(&path) else { return Ok(Vec::new()) };
    let Some(ledger) = record.ledger() else { return Ok(Vec::new()) };
    let file = catalog.slots.get(&path).and_then(|slot| slot.file.as_ref());
    let is_wanted_here = file.is_some_and(|file| file.condition != Condition::Empty)
        && naming::disabled_by(&context.settings.disable, &path, name).is_none();
    let left: Vec<_> = ledger
        .objects
        .0
        .iter()
        .filter(|(_, entry)| entry.dropped || !is_wanted_here)
        .map(|(id, _)| id.clone())
        .collect();
    let mut wanting = ledger.copies.wanted_by(|node| context.peers.liveness(node));
    match wanting.find(|node| **node != context.settings.node_name) {
        _ if addons.0.is_suspended(record) => refuse(format!("{name} is suspended; resume it first")),
        _ if catalog.layout.skipped_by(&path).is_some() => {
            refuse(format!("{name} is skipped; remove the .skip file first"))
        }
        Some(node) if !is_wanted_here => {
            refuse(format!("node {node} still has {path}; remove it there first"))
        }
        _ => Ok(left),
    }
}

/// Starts deleting the leftovers. The addon's report shows the progress, and goes when nothing is left.
pub fn prune(addons: &Addons, name: &str) -> Result<(), CommandError> {
    addons.0.command(&path_of(addons, name)?, |orders| orders.prune = true);
    Ok(())
}

pub fn path_of(addons: &Addons, name: &str) -> Result<RelPath, CommandError> {
    addons.0.catalog.lock().path_named(name).cloned().ok_or_else(|| CommandError::Unknown(name.into()))
}
