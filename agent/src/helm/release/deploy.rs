//! Installs and upgrades.

use super::author::Author;
use super::cause::{is_in_pre_upgrade_hook, is_unadopted};
use super::corrections::{Pins, diagnose};
use super::crds::{apply_bundled, apply_templated, defines_missing, read_bundled};
use super::credentials::take_holders;
use super::generated::Generated;
use super::prepare::{Cleared, clear_the_way};
use super::record::{Body, RevisionStatus, TRIMMED_LABEL};
use super::{Action, HISTORY, History, Item, Record, Release, Removal, contents, uninstall};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::package::{Archive, Hints, keep, load};
use crate::helm::render::patching::Patcher;
use crate::helm::wanted::Wanted;
use crate::runtime::{Note, Result, RetryClass, StatusReason};

/// One install or upgrade.
pub(super) struct Operation<'a> {
    pub release: &'a Release,
    pub wanted: &'a Wanted,
    pub history: &'a History,
    pub archive: &'a Archive,
    pub is_upgrade: bool,
    /// The revision that this one is the next attempt after, though a reinstall may have deleted it.
    pub failed: Option<&'a Record>,
    /// It has seen `crds/`.
    pub patcher: &'a Patcher<'a>,
    /// These three are from the `Rehearsal`, once there has been one.
    pub effects: &'a [Note],
    pub plain: Option<&'a str>,
    pub generated: Option<&'a Generated>,
}

/// Carries out `Install`, `Upgrade` or `Reinstall`. `careful` says that the last try went wrong.
/// Returns remarks on what it kept or left out.
pub async fn deploy(
    release: &Release,
    action: Action,
    history: &History,
    wanted: &Wanted,
    inventory: &mut ReleaseInventory,
    careful: bool,
) -> Result<Vec<Note>> {
    // Before anything is removed for a reinstall.
    let ((archive, stand_in), _) = futures::try_join!(load(release, history, wanted), release.helm.is_v4())?;
    keep(release, history, wanted, &archive);
    let (crds, patcher) = read_bundled(release, &archive, wanted).await?;
    let (failed, none) = (history.failed(), History::default());
    let (mut notes, mut history) = (Vec::new(), history);
    if action == Action::Reinstall {
        notes = uninstall_for_reinstall(release, history, wanted, inventory).await?;
        history = &none;
    }
    notes.extend(stand_in);
    if archive.hints.outside_schema {
        notes.push(Note::new("values.schema.json", "not checked, as it refers to other files or URLs"));
    }
    let is_upgrade = action == Action::Upgrade;
    let operation = Operation {
        release,
        wanted,
        history,
        archive: &archive,
        is_upgrade,
        failed,
        patcher: &patcher,
        effects: &[],
        plain: None,
        generated: None,
    };
    // No CRD changes for an upgrade that a patch holds.
    let patches_fit = async {
        release.make_upgradable(history).await?;
        operation
            .dry_run()
            .await
            .err()
            .filter(|failure| failure.reason == StatusReason::PatchLapses)
            .map_or(Ok(()), Err)
    };
    notes.extend(apply_bundled(release, wanted, &crds, inventory, patches_fit).await?.1);
    notes.extend(operation.run(careful || action == Action::Reinstall, inventory).await?);
    Ok(notes)
}

/// Returns remarks on what it kept.
async fn uninstall_for_reinstall(
    release: &Release,
    history: &History,
    wanted: &Wanted,
    inventory: &mut ReleaseInventory,
) -> Result<Vec<Note>> {
    let mut items = release.all_contents(history).await?.items;
    if let Some(latest) = &history.latest {
        // The install adopts them. If it has no use for one, that is pruned afterwards.
        inventory.mark_for_prune(&take_holders(&mut items, &latest.body));
        inventory.save(&release.cluster).await?;
    }
    let author = Author::new(release, inventory, &wanted.allowances, &[]);
    let writer = author.writer();
    let (mut removal, kept) = Removal::at_once(&writer, &items, false, wanted.timeout).await;
    // The same goes for what another owner might want.
    inventory.mark_for_prune(items.iter().filter(|item| removal.holds(item)));
    inventory.save(&release.cluster).await?;
    uninstall(release, history, &mut removal).await?;
    Ok(kept)
}

/// What deploying would render. Nothing is changed. `crds` would be there by then.
pub async fn render(
    release: &Release,
    history: &History,
    wanted: &Wanted,
    archive: &Archive,
    crds: &[Item],
) -> Result<Body> {
    let is_upgrade = history.ever_deployed();
    let (_, patcher) = read_bundled(release, archive, wanted).await?;
    let operation = Operation {
        release,
        wanted,
        history,
        archive,
        is_upgrade,
        failed: history.failed(),
        patcher: &patcher,
        effects: &[],
        plain: None,
        generated: None,
    };
    let failure = match operation.rehearse().await {
        Err(failure) if failure.reason == StatusReason::MissingKind => failure,
        rendered => return rendered.map(|rehearsal| rehearsal.body),
    };
    let (manifest, mut body) = (operation.template().await.map_err(|_| failure.clone())?, Body::default());
    let comes_with_it = contents::of(release, &manifest)
        .await?
        .items
        .iter()
        .chain(crds)
        .any(|item| defines_missing(item, &failure.message));
    body.set("manifest", manifest);
    if comes_with_it { Ok(body) } else { Err(failure) }
}

impl Operation<'_> {
    /// A first install takes one helm process, unless a dry run could find something.
    async fn run(&self, careful: bool, inventory: &mut ReleaseInventory) -> Result<Vec<Note>> {
        let Self { release, wanted, history, archive, is_upgrade, .. } = *self;
        let mut hints = Hints::default();
        hints.add(&wanted.values.tree().to_string());
        release.make_upgradable(history).await?;
        self.cap_history().await?;
        if !(careful
            || is_upgrade
            || self.failed.is_some()
            || wanted.take_ownership
            || !wanted.patches.is_empty()
            || hints.lasting_kinds
            || archive.hints.lasting_kinds)
        {
            match self.apply(false, &Pins::default()).await {
                // Helm has changed nothing.
                Err(failure) if is_unadopted(&failure) || failure.reason == StatusReason::MissingKind => {}
                result => return result.map(|()| Vec::new()),
            }
        }
        let rehearsal = match self.rehearse().await {
            Err(failure) if failure.reason == StatusReason::MissingKind => {
                let templates =
                    contents::of(release, &self.template().await.map_err(|_| failure.clone())?).await?;
                if !apply_templated(self, templates, &failure.message, inventory).await? {
                    return Err(failure);
                }
                self.rehearse().await?
            }
            rendered => rendered?,
        };
        let cleared = clear_the_way(self, &rehearsal.body, inventory).await?;
        let has_early_hooks = rehearsal.body.hooks().iter().any(|hook| hook.runs_on("pre-upgrade"));
        let rehearsed = Operation {
            effects: &rehearsal.effects,
            plain: rehearsal.plain.as_deref(),
            generated: rehearsal.generated.as_ref(),
            ..*self
        };
        let outcome = rehearsed.corrected(&cleared, has_early_hooks).await;
        // For a later rollback, and for as long as it is the revision in force.
        if let Some((manifest, base)) = cleared.whole_manifest.zip(history.base()) {
            let mut record = release.read(base).await?;
            record.body.set("manifest", manifest);
            record.set_label(TRIMMED_LABEL, "");
            release.write(&record).await?;
        }
        match outcome {
            Err(failure) if failure.is_permanent() => return Err(diagnose(&cleared.author, failure).await),
            outcome => outcome?,
        };
        // Not the dry run's objects: a template can draw random values.
        let deployed = async || {
            let contents = release.stored_contents(&release.history().await?).await?;
            Ok(Author::new(release, inventory, &wanted.allowances, &contents.items))
        };
        cleared.leftovers.tidy(release, deployed).await
    }

    /// Runs helm, after the corrections that it needs.
    async fn corrected(
        &self,
        Cleared { took_over, author, corrections, .. }: &Cleared,
        has_early_hooks: bool,
    ) -> Result<()> {
        let mut later = None;
        if corrections.has_work() {
            // No new workload may start before these hooks have succeeded. Helm runs them, and stops at the object.
            if has_early_hooks && self.is_upgrade && corrections.writes_ahead() {
                match self.pinned(*took_over, &corrections.pins).await {
                    Err(failure)
                        if failure.retry_class != RetryClass::Waiting
                            && !is_in_pre_upgrade_hook(&failure) => {}
                    outcome => outcome?,
                }
                later = Some(self.release.history().await?);
            }
            corrections.carry_out(author).await?;
        }
        match &later {
            None => self.pinned(*took_over, &corrections.pins).await,
            Some(history) if history.deployed().is_some() => Ok(()),
            // The dry run rendered for another revision number, and before the hooks ran.
            Some(history) => {
                Operation { history, plain: None, ..*self }.pinned(*took_over, &corrections.pins).await
            }
        }
    }

    /// The live values are for helm to send. The record is to say what the chart does.
    async fn pinned(&self, took_over: bool, pins: &Pins) -> Result<()> {
        let outcome = self.apply(took_over, pins).await;
        pins.store(self.release, self.history.next_number(), false).await?;
        outcome
    }

    /// `helm install` has no limit of its own. The first revision stays: it dates the release.
    async fn cap_history(&self) -> Result<()> {
        let excess = (self.history.earlier.len() + 2).saturating_sub(HISTORY);
        let failed =
            self.history.earlier.iter().skip(1).filter(|revision| revision.status == RevisionStatus::Failed);
        for revision in failed.take(if self.is_upgrade { 0 } else { excess }) {
            self.release.delete_record(revision).await?;
        }
        Ok(())
    }
}
