//! `helm uninstall`. It deletes what the latest revision lists.

use std::cmp::Reverse;

use super::manifest::{self, install_rank};
use super::objects::is_kept;
use super::process::{Abort, Handle, Process};
use super::records::{Revision, Status};
use crate::api::text;

impl Process {
    pub async fn uninstall(mut self) -> Result<String, Abort> {
        self.check_reachable().await?;
        let not_loaded = format!("uninstall: Release not loaded: {}", self.name);
        let history = self.history().await.context(&not_loaded)?;
        let mut latest =
            history.last().cloned().ok_or_else(|| format!("{not_loaded}: release: not found"))?;
        let mut errors = Vec::new();
        if !latest.is(Status::Uninstalled) {
            self.method.server_side = latest.body["apply_method"] == "ssa";
            latest.mark(Status::Uninstalling, "Deletion in progress (or silently failed)");
            self.run_hooks(&mut latest, "pre-delete").await?;
            self.try_update_record(&latest).await?;
            if self.delete_objects(&latest).await.caught()?.is_err() {
                return Err(format!("failed to delete release: {}", self.name).into());
            }
            errors.extend(self.run_hooks(&mut latest, "post-delete").await.caught()?.err());
        }
        errors.extend(
            self.purge(&history).await.context("uninstall: Failed to purge the release").caught()?.err(),
        );
        if !errors.is_empty() {
            let (count, errors) = (errors.len(), errors.join("; "));
            return Err(format!("uninstallation completed with {count} error(s): {errors}").into());
        }
        Ok(format!("release \"{}\" uninstalled\n", self.name))
    }

    /// The policy to keep counts in the manifest here, and not on the live object.
    async fn delete_objects(&mut self, revision: &Revision) -> Result<(), Abort> {
        let mut doomed = manifest::objects(revision.manifest())?;
        doomed.retain(|object| !is_kept(object));
        doomed.sort_by_cached_key(|object| {
            let kind = text(&object["kind"]);
            (Reverse(install_rank(kind)), kind.to_owned())
        });
        let mut outcome = Ok(());
        for object in self.build_all(doomed).await? {
            outcome = outcome.and(self.delete(&object).await.caught()?);
        }
        Ok(outcome?)
    }

    async fn purge(&self, history: &[Revision]) -> Result<(), Abort> {
        for revision in history {
            self.delete_record(revision).await?;
        }
        Ok(())
    }
}
