//! Keeps the Addon in step with a pass.

use std::sync::Arc;

use super::arbiter::Role;
use super::intents::Standing;
use super::pass::{Pass, Stop};
use super::record::{Origin, Record};
use super::registry;

impl Pass<'_> {
    fn source(&self) -> String {
        match self.is_driver() && self.has_file() || self.saved.source.is_empty() {
            true => format!("{}/{}", self.engine.context.settings.manifests_dir.display(), self.view.path),
            false => self.saved.source.clone(),
        }
    }

    /// The Addon as this pass would have it.
    fn draft(&self) -> Record {
        Record {
            name: self.saved.name.clone(),
            stored: self.saved.stored.clone(),
            suspended: self.saved.suspended,
            source: self.source(),
            checksum: self.applied_sha256.clone(),
            origin: Origin::Ours(self.ledger.clone()),
            status: self.status.clone(),
        }
    }

    /// Whether `draft` would give what is saved, without copying the ledger to find out.
    fn is_as_saved(&self) -> bool {
        self.saved.ledger() == Some(&self.ledger)
            && self.saved.status == self.status
            && self.saved.checksum == self.applied_sha256
            && self.saved.source == self.source()
    }

    /// Writes the Addon, if anything in it has changed. True if it wrote.
    pub async fn save(&mut self) -> Result<bool, Stop> {
        let (context, saved) = (&self.engine.context, &self.saved);
        let is_behind = self.is_driver() && saved.is_behind(self.schemas.own_addon);
        if self.is_as_saved() && saved.stored.is_some() && !is_behind {
            return Ok(false);
        }
        self.saved = match registry::save(&context.cluster, saved, self.draft(), self.schemas).await {
            Err(error) if error.is_conflict() || (error.is_not_found() && saved.stored.is_some()) => {
                return Err(self.refresh().await);
            }
            written => written?,
        };
        self.status = self.saved.status.clone();
        self.ledger.shards = self.saved.ledger().map(|ledger| ledger.shards.clone()).unwrap_or_default();
        self.memory.unsaved.clear();
        self.engine.set_record(&self.saved.name, Some(self.saved.clone()), Some(&self.view.path));
        self.engine.redeem(&self.saved.name).await;
        Ok(true)
    }

    /// Only applying can go on from an intent. To any other role, a missing Addon is one that was deleted.
    pub async fn honour_intent(&mut self, role: Option<&Role>) -> Result<(), Stop> {
        if self.saved.stored.is_some() {
            self.engine.redeem(&self.saved.name).await;
        } else if role != Some(&Role::Apply) && self.engine.intents.standing(&self.saved.name).is_some() {
            self.save().await?;
        }
        Ok(())
    }

    /// Whether an intent has what this pass is about to write. Asks for one where that pays.
    fn is_covered_by_intent(&self) -> Result<bool, Stop> {
        let is_unchanged = || self.saved.ledger() == Some(&self.ledger);
        // Under the published CRD, k3s may be giving out the same names.
        let may_intend = self.view.is_bulk && self.schemas.own_addon;
        match self.engine.intents.standing(&self.saved.name) {
            _ if self.saved.stored.is_some() => Ok(false),
            Some(Standing::Covered) => Ok(is_unchanged()),
            Some(Standing::Queued) if is_unchanged() => Err(Stop::Intending),
            None if may_intend && self.engine.intend(self.draft()) => Err(Stop::Intending),
            _ => Ok(false),
        }
    }

    /// Goes before every write to an object. Puts the object on record, and proves that this node still drives.
    pub async fn checkpoint(&mut self) -> Result<(), Stop> {
        if self.is_covered_by_intent()? || self.save().await? {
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
