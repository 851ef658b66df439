//! The operator's commands on one addon.

use std::sync::Arc;
use std::time::Duration;

use super::{Addons, naming, registry};
use crate::cluster::{ApiError, ObjectId};
use crate::queue::Priority;
use crate::source::{Condition, RelPath};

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

impl Addons {
    /// Retries now, and compares every object. With `take`, this node's copy of the file wins.
    pub fn reconcile(&self, name: &str, take: bool) -> Result<(), CommandError> {
        let path = self.path_of(name)?;
        if take && self.0.world.lock().manifest(&path).is_none() {
            return Err(CommandError::Refused(format!("this node has no good copy of {path} to take")));
        }
        self.0.command(&path, Priority::Normal, |orders| {
            (orders.retry, orders.verify) = (true, true);
            orders.take |= take;
        });
        Ok(())
    }

    /// Holds for all nodes, and across restarts.
    pub async fn set_suspended(&self, name: &str, suspended: bool) -> Result<(), CommandError> {
        let path = self.path_of(name)?;
        // In a backlog, Addons are written last.
        let written = async {
            while self.0.intents.standing(name).is_some() {
                self.0.queue.add(path.clone());
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(10), written).await.ok();
        let record = match registry::set_suspended(&self.0.context.cluster, name, suspended).await {
            Err(error) if error.is_not_found() => {
                return Err(CommandError::Refused(format!(
                    "{path} has no Addon yet; try again once it is applied"
                )));
            }
            written => written?,
        };
        self.0.set_record(name, Some(Arc::new(record)), Some(&path));
        self.0.command(&path, Priority::Normal, |orders| orders.retry = true);
        Ok(())
    }

    /// What `prune` would consider. Protected kinds, and objects that others made, are among it but stay.
    pub fn leftovers(&self, name: &str) -> Result<Vec<ObjectId>, CommandError> {
        let path = self.path_of(name)?;
        let refuse = |why: String| Err(CommandError::Refused(why));
        let (world, context) = (self.0.world.lock(), &self.0.context);
        let Some(record) = world.record(&path) else { return Ok(Vec::new()) };
        let Some(ledger) = record.ledger() else { return Ok(Vec::new()) };
        let file = world.places.get(&path).and_then(|place| place.file.as_ref());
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
            _ if record.suspended => refuse(format!("{name} is suspended; resume it first")),
            _ if world.directory.skipped_by(&path).is_some() => {
                refuse(format!("{name} is skipped; remove the .skip file first"))
            }
            _ if is_wanted_here && left.is_empty() => {
                refuse(format!("{name} still has its file; remove {path} first"))
            }
            Some(node) if !is_wanted_here => {
                refuse(format!("node {node} still has {path}; remove it there first"))
            }
            _ => Ok(left),
        }
    }

    /// Starts deleting the leftovers. The addon's report shows the progress, and goes when nothing is left.
    pub fn prune(&self, name: &str) -> Result<(), CommandError> {
        self.leftovers(name)?;
        self.0.command(&self.path_of(name)?, Priority::Normal, |orders| {
            (orders.prune, orders.retry) = (true, true)
        });
        Ok(())
    }

    pub(super) fn path_of(&self, name: &str) -> Result<RelPath, CommandError> {
        self.0.world.lock().path_named(name).cloned().ok_or_else(|| CommandError::Unknown(name.into()))
    }
}
