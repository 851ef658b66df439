//! The objects that the stored revisions of a release have.

use super::contents::{self, Contents, Item};
use super::handle::Release;
use super::history::History;
use super::passwords;
use super::record::{Revision, RevisionStatus};
use crate::runtime::Result;

impl Release {
    /// The objects of the last deployed revision and of all that were tried since.
    pub async fn all_contents(&self, history: &History) -> Result<Contents> {
        // Helm supersedes that one before it marks the next as deployed.
        let superseded = || history.revisions().rfind(|it| it.status == RevisionStatus::Superseded);
        let since = history.last_deployed().or_else(superseded).map_or(0, |revision| revision.number);
        let mut all = Contents::default();
        let is_current =
            |revision: &&Revision| revision.number >= since && revision.status != RevisionStatus::Uninstalled;
        for revision in history.revisions().rev().filter(is_current).collect::<Vec<_>>() {
            all.include(self.contents_in(history, revision).await?);
        }
        Ok(all)
    }

    /// What helm would compare an upgrade with.
    pub async fn stored_contents(&self, history: &History) -> Result<Contents> {
        let Some(base) = history.base() else { return Ok(Contents::default()) };
        self.contents_in(history, base).await
    }

    async fn contents_in(&self, history: &History, revision: &Revision) -> Result<Contents> {
        let body = self.record_in(history, revision).await?.body;
        let mut contents = contents::of(self, &body.manifest()).await?;
        passwords::mark(&mut contents.items, &body);
        Ok(contents)
    }

    /// Helm cannot upgrade from a manifest that names a removed API, so those become served ones. Returns the objects.
    pub async fn make_upgradable(&self, history: &History) -> Result<Contents> {
        let contents = self.stored_contents(history).await?;
        if let Some(base) = history.base().filter(|_| !contents.items.iter().all(Item::is_served)) {
            let mut record = self.read(base).await?;
            record.body.set("manifest", contents.manifest());
            self.write(&record).await?;
        }
        Ok(contents)
    }
}
