//! `helm rollback`. It works from a pending revision too.

use super::process::{Abort, Handle, Process};
use super::records::Status;

impl Process {
    pub async fn rollback(mut self, to: u64, history_max: usize) -> Result<String, Abort> {
        self.check_reachable().await?;
        let mut history = self.history().await?;
        let earlier = history.iter().find(|revision| revision.number() == to).cloned();
        let mut latest = history.pop().ok_or_else(|| "release: not found".to_owned())?;
        let mut revision = earlier.ok_or_else(|| format!("release has no {to} version"))?;
        revision.body["version"] = (latest.number() + 1).into();
        revision.body["apply_method"] = if self.method.server_side { "ssa" } else { "csa" }.into();
        revision.mark(Status::PendingRollback, &format!("Rollback to {to}"));
        self.create_record(&revision, history_max).await?;

        let originals = self.build(latest.manifest()).await;
        let originals =
            originals.context("unable to build kubernetes objects from current release manifest")?;
        let targets = self.build(revision.manifest()).await;
        let mut targets = targets.context("unable to build kubernetes objects from new release manifest")?;
        self.mark_as_owned(&mut targets);
        self.run_hooks(&mut revision, "pre-rollback").await?;
        if let Err(error) = self.update_all(&originals, &targets).await.caught()? {
            latest.set_status(Status::Superseded);
            self.try_update_record(&latest).await?;
            revision.mark(Status::Failed, &format!("Rollback \"{}\" failed: {error}", self.name));
            self.try_update_record(&revision).await?;
            return Err(error.into());
        }
        self.run_hooks(&mut revision, "post-rollback").await?;

        for deployed in self.history().await?.iter_mut().filter(|revision| revision.is(Status::Deployed)) {
            deployed.set_status(Status::Superseded);
            self.try_update_record(deployed).await?;
        }
        revision.set_status(Status::Deployed);
        self.update_record(&revision).await?;
        Ok("Rollback was a success! Happy Helming!\n".into())
    }
}
