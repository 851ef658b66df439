//! Keeps the Addon in step with a pass.

use std::sync::Arc;

use super::pass::{Pass, Stop};
use super::record::{Origin, Record};
use super::registry;

impl Pass<'_> {
    /// Writes the Addon, if anything in it has changed. True if it wrote.
    pub async fn save(&mut self) -> Result<bool, Stop> {
        let context = &self.engine.context;
        let source = match self.is_driver() && self.has_file() || self.saved.source.is_empty() {
            true => format!("{}/{}", context.settings.manifests_dir.display(), self.view.path),
            false => self.saved.source.clone(),
        };
        let saved = &self.saved;
        let is_same = saved.ledger() == Some(&self.ledger)
            && (&saved.status, &saved.source, &saved.checksum)
                == (&self.status, &source, &self.applied_sha256);
        if is_same && saved.stored.is_some() && !(self.is_driver() && saved.is_behind(self.schemas.own_addon))
        {
            return Ok(false);
        }
        let record = Record {
            name: saved.name.clone(),
            stored: saved.stored.clone(),
            suspended: saved.suspended,
            source,
            checksum: self.applied_sha256.clone(),
            origin: Origin::Ours(self.ledger.clone()),
            status: self.status.clone(),
        };
        self.saved = match registry::save(&context.cluster, saved, record, self.schemas).await {
            Err(error) if error.is_conflict() || (error.is_not_found() && saved.stored.is_some()) => {
                return Err(self.refresh().await);
            }
            written => written?,
        };
        self.status = self.saved.status.clone();
        self.ledger.shards = self.saved.ledger().map(|ledger| ledger.shards.clone()).unwrap_or_default();
        self.memory.unsaved.clear();
        self.engine.set_record(&self.saved.name, Some(self.saved.clone()), Some(&self.view.path));
        Ok(true)
    }

    /// Goes before every write to an object. Puts the intent on record, and proves that this node still drives.
    pub async fn checkpoint(&mut self) -> Result<(), Stop> {
        if self.save().await? {
            return Ok(());
        }
        let current = registry::version(&self.engine.context.cluster, &self.saved.name).await?;
        if current == self.saved.stored.as_ref().map(|stored| stored.version.clone()) {
            Ok(())
        } else {
            Err(self.refresh().await)
        }
    }

    pub async fn refresh(&self) -> Stop {
        match registry::fetch(&self.engine.context.cluster, &self.saved.name).await {
            Ok(Some(record)) => self.engine.set_record(&self.saved.name, Some(Arc::new(record)), None),
            Ok(None) => self.engine.record_deleted(&self.saved.name),
            Err(error) => return error.into(),
        }
        Stop::Overtaken
    }
}
