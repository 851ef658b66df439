//! Installs, upgrades and rolls back.

use super::cause::explain;
use super::record::{Body, DECLARED_IN_LABEL, HASH_LABEL, MADE_LABEL, Status, made};
use super::{Action, HISTORY, History, Release, Removal};
use crate::board::Note;
use crate::cluster::{Resource, fields};
use crate::helm::chart::{Archive, Hints, fetch};
use crate::helm::failure::{Failure, Result};
use crate::helm::process::Run;
use crate::helm::wanted::Wanted;

pub const MISSING_NAMESPACE: &str = "NamespaceMissing";

/// One install or upgrade.
pub(super) struct Operation<'a> {
    pub release: &'a Release,
    pub wanted: &'a Wanted,
    pub history: &'a History,
    pub archive: &'a Archive,
    pub is_upgrade: bool,
}

impl Release {
    /// Carries out `Install`, `Upgrade` or `Reinstall`. `careful` says that the last try went wrong.
    /// Returns remarks on what it kept or left out.
    pub async fn deploy(
        &self,
        action: Action,
        history: &History,
        wanted: &Wanted,
        careful: bool,
    ) -> Result<Vec<Note>> {
        // Before anything is removed for a reinstall.
        let (archive, _) = futures::try_join!(self.load(history, wanted), self.helm.is_v4())?;
        let (mut notes, none) = (Vec::new(), History::default());
        let history = if action == Action::Reinstall {
            let removal = Removal { prune_protected: false, run_hooks: true, timeout: wanted.timeout };
            notes = self.uninstall(history, removal).await?;
            &none
        } else {
            history
        };
        let is_upgrade = action == Action::Upgrade;
        let operation = Operation { release: self, wanted, history, archive: &archive, is_upgrade };
        if archive.hints.outside_schema {
            notes.push(Note::new("values.schema.json", "not checked, as it refers to other files or URLs"));
        }
        notes.extend(operation.run(careful || action == Action::Reinstall).await?);
        Ok(notes)
    }

    /// What deploying would render. Nothing is changed.
    pub async fn render(&self, history: &History, wanted: &Wanted) -> Result<Body> {
        let archive = self.load(history, wanted).await?;
        let is_upgrade = history.ever_deployed();
        Operation { release: self, wanted, history, archive: &archive, is_upgrade }.dry_run().await
    }

    pub async fn check_namespace(&self, wanted: &Wanted) -> Result<()> {
        let name = &self.namespace;
        let wait = |why| Err(Failure::waiting(MISSING_NAMESPACE, format!("the namespace {name} {why}")));
        match self.cluster.get(&Resource::namespaces().path(None, name)).await? {
            Some(live) if fields::is_terminating(&live) => wait("is being deleted"),
            None if !wanted.create_namespace => {
                wait("does not exist; create it, or set spec.createNamespace")
            }
            _ => Ok(()),
        }
    }

    async fn load(&self, history: &History, wanted: &Wanted) -> Result<Archive> {
        // A version is chosen once for the same inputs.
        let earlier = history.latest.as_ref().filter(|record| {
            record.revision.is_ours() && wanted.has_hash(record.revision.hash()) && !wanted.policy.retry_now
        });
        let bytes = match (wanted.local_archive()?, earlier) {
            (Some(bytes), _) => bytes,
            (None, None) => fetch(&self.helm, &wanted.source, &wanted.access, wanted.timeout).await?,
            (None, Some(record)) => {
                let source = wanted.source.pinned(&record.body.chart_version());
                fetch(&self.helm, &source, &wanted.access, wanted.timeout).await?
            }
        };
        tokio::task::spawn_blocking(|| Archive::open(bytes)).await.map_err(std::io::Error::other)?
    }

    /// Returns to the last deployed revision.
    pub async fn roll_back(&self, history: &History, wanted: &Wanted) -> Result<()> {
        let (Some(target), Some(failed)) = (history.last_deployed(), &history.latest) else { return Ok(()) };
        // Helm deletes what only the failed revision has.
        let restored = self.read(target).await?.body;
        let stays = self.contents(&restored.manifest()).await?;
        let mut added = self.contents(&failed.body.manifest()).await?.items;
        added.retain(|item| !stays.contains(&item.id));
        let kept = self.to_keep(&added, false).await?;
        self.edit_manifest(&failed.revision, |item| kept.iter().all(|(id, _)| *id != item.id)).await?;
        self.edit_manifest(target, |_| true).await?;

        let sandbox = self.helm.sandbox()?;
        let mut run = self.command(&sandbox, "rollback", wanted.timeout, restored.hooks().len())?;
        self.choose_apply_method(&mut run, wanted, restored.is_applied_server_side()).await?;
        run.flag("history-max", HISTORY).operands(&[&self.name, &target.number.to_string()]);
        self.helm.run(&sandbox, run).await.map(drop).map_err(explain)
    }

    /// Always spelled out: Helm 4 refuses to force conflicts where `auto` means a client-side apply.
    async fn choose_apply_method(&self, run: &mut Run, wanted: &Wanted, server_side: bool) -> Result<()> {
        if self.helm.is_v4().await? {
            run.flag("server-side", server_side)
                .flag("force-conflicts", server_side && wanted.force_conflicts);
        }
        Ok(())
    }
}

impl Operation<'_> {
    /// Most charts take one helm process. A dry run comes first only where it could find something.
    async fn run(&self, careful: bool) -> Result<Vec<Note>> {
        let mut hints = Hints::default();
        hints.add(&self.wanted.values.tree().to_string());
        let has_hooks = hints.hooks + self.archive.hints.hooks > 0;
        let has_lasting_kinds = hints.lasting_kinds || self.archive.hints.lasting_kinds;

        let mut notes = self.apply_crds().await?;
        let stored = self.release.make_upgradable(self.history).await?;
        let holds_kept = !self.release.to_keep(&stored.items, false).await?.is_empty();
        self.cap_history().await?;
        if !(careful || has_lasting_kinds || holds_kept || (has_hooks && self.is_upgrade)) {
            match self.helm(false).await {
                // Helm has changed nothing.
                Err(failure) if failure.message.contains("exists and cannot be imported") => {}
                result => return result.map(|_| notes),
            }
        }
        notes.extend(self.clear_the_way(&self.dry_run().await?).await?);
        self.helm(false).await.map(|_| notes)
    }

    async fn dry_run(&self) -> Result<Body> {
        serde_json::from_slice(&self.helm(true).await?)
            .map_err(|_| Failure::retry("RenderFailed", "helm's dry run printed no release"))
    }

    async fn helm(&self, dry_run: bool) -> Result<Vec<u8>> {
        let Self { release, wanted, history, archive, is_upgrade } = *self;
        let sandbox = release.helm.sandbox()?;
        let verb = if is_upgrade { "upgrade" } else { "install" };
        let mut run = release.command(&sandbox, verb, wanted.timeout, archive.hints.hooks)?;
        let made = made(history.number().unwrap_or(0).saturating_add(1), &wanted.hash);
        let (hash, declared_in) = (&wanted.hash, &wanted.declared_in);
        run.flag(
            "labels",
            format!("{HASH_LABEL}={hash},{MADE_LABEL}={made},{DECLARED_IN_LABEL}={declared_in}"),
        );
        run.flag("values", sandbox.write("values.json", wanted.values.file())?);
        run.flag("skip-crds", true).flag("skip-schema-validation", archive.hints.outside_schema);
        // A dry run is to show the objects, whoever has them.
        run.flag("take-ownership", wanted.take_ownership || dry_run);
        if is_upgrade {
            // Without this, no values would mean the old ones.
            run.flag("reset-values", true).flag("history-max", HISTORY);
        } else {
            run.flag("replace", history.latest.is_some()).flag("create-namespace", wanted.create_namespace);
        }
        release.choose_apply_method(&mut run, wanted, history.is_server_side(wanted)).await?;
        if dry_run {
            run.flag("dry-run", "server").flag("output", "json");
        }
        run.operands(&[&release.name, &sandbox.write("chart.tgz", archive.prepared_for(&wanted.values)?)?]);
        release.helm.run(&sandbox, run).await.map_err(explain)
    }

    /// `helm install` has no limit of its own. The first revision stays: it dates the release.
    async fn cap_history(&self) -> Result<()> {
        let excess = (self.history.earlier.len() + 2).saturating_sub(HISTORY);
        let failed = self.history.earlier.iter().skip(1).filter(|revision| revision.status == Status::Failed);
        for revision in failed.take(if self.is_upgrade { 0 } else { excess }) {
            self.release.delete_record(revision).await?;
        }
        Ok(())
    }
}
