//! The Addon as one pass would have it, and the writes that keep the cluster's in step.

use std::collections::HashMap;
use std::sync::Arc;

use super::registry::Registry;
use super::stop::Stop;
use super::this_node::ThisNode;
use crate::addon::record::status::{AddonStatus, Outcome};
use crate::addon::record::{Ledger, Origin, Record, repository};
use crate::cluster::{Cluster, Event, Events};
use crate::manifest::ObjectId;
use crate::ownership::{Entry, Inventory};
use crate::schemas::Schemas;
use crate::subject::Subject;

pub struct Draft<'e> {
    pub here: &'e ThisNode,
    pub cluster: &'e Cluster,
    /// Is told of each write to the Addon.
    pub registry: &'e Registry,
    pub events: &'e Events,
    pub schemas: Schemas,
    /// The Addon as the cluster has it.
    pub saved: Arc<Record>,
    pub ledger: Ledger,
    pub status: AddonStatus,
    pub applied_sha256: String,
    /// Results of writes that the cluster's Addon does not have yet.
    pub unsaved: &'e mut HashMap<ObjectId, Entry>,
    /// Where this node has the file.
    pub source: Option<std::path::PathBuf>,
}

impl Draft<'_> {
    pub fn subject(&self) -> Subject {
        Subject::Addon(self.saved.name.clone())
    }

    pub fn is_driver(&self) -> bool {
        self.ledger.copies.driver.as_ref() == Some(self.here.name())
    }

    pub fn objects(&mut self) -> &mut Inventory {
        Arc::make_mut(&mut self.ledger.objects)
    }

    pub fn record_written(&mut self, id: ObjectId, entry: Entry) {
        self.unsaved.insert(id.clone(), entry.clone());
        self.objects().0.insert(id, entry);
    }

    pub fn emit(&self, event: Event) {
        self.events.emit(self.saved.regarding(), event);
    }

    pub fn set_status(&mut self, outcome: Outcome) {
        self.status.node.clone_from(self.here.name());
        self.status.content = self.ledger.copies.winner.clone().unwrap_or_default();
        self.status.objects = self.ledger.objects.0.len();
        self.status.set(outcome, self.here.clock().now());
    }

    /// True if the status was about other content.
    pub fn begin_applying(&mut self) -> bool {
        let is_new = self.status.content != self.ledger.copies.winner.as_deref().unwrap_or_default();
        if is_new {
            self.set_status(Outcome::applying());
        }
        is_new
    }

    /// Writes the Addon, if anything in it has changed. True if it wrote.
    pub async fn save(&mut self) -> Result<bool, Stop> {
        let saved = &self.saved;
        let source = match &self.source {
            Some(file) if self.is_driver() || saved.source.is_empty() => file.display().to_string(),
            None if saved.source.is_empty() => {
                format!("{}/{}", self.here.settings.manifests_dir.display(), self.ledger.path)
            }
            _ => saved.source.clone(),
        };
        let is_same = saved.ledger() == Some(&self.ledger)
            && (&saved.status, &saved.checksum, &saved.source)
                == (&self.status, &self.applied_sha256, &source);
        if is_same && saved.stored.is_some() && !(self.is_driver() && saved.is_behind(self.schemas.own_addon))
        {
            return Ok(false);
        }
        let checksum = self.applied_sha256.clone();
        let origin = Origin::Ours(self.ledger.clone());
        let record = Record { source, checksum, origin, status: self.status.clone(), ..Record::clone(saved) };
        self.saved = match repository::save(self.cluster, saved, record, self.schemas).await {
            Err(error) if error.is_conflict() || (error.is_not_found() && saved.stored.is_some()) => {
                return Err(refresh(self.cluster, self.registry, &saved.name).await);
            }
            written => written?,
        };
        self.status = self.saved.status.clone();
        self.ledger.shards = self.saved.ledger().map(|ledger| ledger.shards.clone()).unwrap_or_default();
        *self.unsaved = HashMap::new();
        self.registry.set_record(&self.saved.name, Some(self.saved.clone()), Some(&self.ledger.path));
        Ok(true)
    }

    /// Goes before every write to an object. Puts the object on record, and proves that this node still drives.
    pub async fn checkpoint(&mut self) -> Result<(), Stop> {
        let known = self.saved.stored.as_ref().map(|stored| stored.version.clone());
        if self.save().await? || repository::version(self.cluster, &self.saved.name).await? == known {
            return Ok(());
        }
        Err(refresh(self.cluster, self.registry, &self.saved.name).await)
    }

    pub async fn delete(&self) -> Result<(), Stop> {
        match repository::delete(self.cluster, &self.saved).await {
            Err(error) if error.is_conflict() => {
                return Err(refresh(self.cluster, self.registry, &self.saved.name).await);
            }
            deleted => deleted?,
        }
        self.registry.set_record(&self.saved.name, None, Some(&self.ledger.path));
        Ok(())
    }
}

/// Reads the Addon again, for the next pass.
pub async fn refresh(cluster: &Cluster, registry: &Registry, name: &str) -> Stop {
    let known = registry.catalog.lock().records.get(name).cloned();
    match repository::fetch(cluster, name).await {
        // What has come meanwhile may be later than the answer, and no event would bring it again.
        Ok(_) if !registry.catalog.lock().still_has(name, known.as_ref()) => {}
        Ok(Some(record)) => registry.set_record(name, Some(Arc::new(record)), None),
        Ok(None) => registry.record_deleted(name),
        Err(error) => return error.into(),
    }
    Stop::Overtaken
}
