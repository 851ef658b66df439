//! Installs and upgrades.

use super::author::Author;
use super::corrections::{Pins, correct, diagnose};
use super::crds::{apply_bundled, apply_templated, read_bundled};
use super::credentials::take_holders;
use super::invoke::{Rehearsal, Render};
use super::operation::Operation;
use super::prepare::{prepare, restore_manifest};
use super::remove::{Removal, uninstall};
use super::survey::{Planned, plan_deploy};
use super::tidy::tidy;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::archives::{keep, load};
use crate::helm::release::cause::is_in_pre_upgrade_hook;
use crate::helm::release::record::RevisionStatus;
use crate::helm::release::{Action, HISTORY, History, Release, contents};
use crate::helm::wanted::Wanted;
use crate::runtime::{Note, Result, RetryClass, StatusReason};

/// Carries out `Install`, `Upgrade` or `Reinstall`. Returns remarks on what it kept or left out.
pub async fn deploy(
    release: &Release,
    action: Action,
    history: &History,
    wanted: &Wanted,
    inventory: &mut ReleaseInventory,
) -> Result<Vec<Note>> {
    // A missing archive or helm has to show before a reinstall removes anything.
    let ((archive, stand_in), _) = futures::try_join!(load(release, history, wanted), release.helm.is_v4())?;
    keep(release, history, wanted, &archive);
    let (crds, patcher) = read_bundled(release, &archive, wanted).await?;
    let failed = history.failed();
    let empty = History::default();
    let mut history = history;
    let mut notes = Vec::new();
    if action == Action::Reinstall {
        notes = uninstall_for_reinstall(release, history, wanted, inventory).await?;
        history = &empty;
    }
    remember_failed_objects(release, history, inventory).await?;
    notes.extend(stand_in);
    if archive.hints.outside_schema {
        notes.push(Note::new("values.schema.json", "not checked, as it refers to other files or URLs"));
    }
    let operation = Operation {
        is_upgrade: action == Action::Upgrade,
        failed,
        ..Operation::new(release, history, wanted, &archive, &patcher)
    };
    // No CRD may change for an upgrade that a lapsed patch holds up.
    let patches_fit = async {
        release.make_upgradable(history).await?;
        match operation.dry_run().await {
            Err(failure) if failure.reason == StatusReason::PatchLapses => Err(failure),
            _ => Ok(()),
        }
    };
    notes.extend(apply_bundled(release, wanted, &crds, inventory, patches_fit).await?.1);
    notes.extend(operation.run(inventory).await?);
    Ok(notes)
}

/// The next attempt can put a failed revision out of the sweep's reach: a full history loses its oldest, and without a
/// deployed revision helm supersedes the latest. What only the failed ones have made must stay on record.
async fn remember_failed_objects(
    release: &Release,
    history: &History,
    inventory: &mut ReleaseInventory,
) -> Result<()> {
    let is_full = history.revisions().count() + 1 >= HISTORY;
    if history.failed().is_none() || (!is_full && history.last_deployed().is_some()) {
        return Ok(());
    }
    let base = release.stored_contents(history).await?;
    let tried = release.all_contents(history).await?;
    inventory.mark_for_prune(tried.items.iter().filter(|item| !base.contains(&item.id)));
    inventory.save(&release.cluster).await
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

impl Operation<'_> {
    /// Renders the next revision, plans it, and carries the plan out.
    async fn run(&self, inventory: &mut ReleaseInventory) -> Result<Vec<Note>> {
        let Self { release, wanted, history, .. } = *self;
        release.make_upgradable(history).await?;
        self.cap_history().await?;
        let rehearsal = self.render_after_crds(inventory).await?;
        let rendered = contents::of_next(release, &rehearsal.body).await?;
        // From here on, other owners know what this revision wants.
        inventory.set_wanted(&rendered.items);
        inventory.save(&release.cluster).await?;

        let planned = plan_deploy(self, &rehearsal.body, rendered, inventory).await?;
        let held_up = if planned.plan.waits_for_an_owner() { Some(&planned.facts.rendered) } else { None };
        inventory.offer(held_up);
        planned.plan.check()?;

        let whole_manifest = prepare(self, &planned, inventory).await?;
        let rehearsed = Operation {
            effects: &rehearsal.effects,
            plain: rehearsal.plain.as_deref(),
            generated: rehearsal.generated.as_ref(),
            awaits_objects: planned.author.targets().any(|target| target.object.directives.wait),
            ..*self
        };
        let outcome = rehearsed.corrected(&planned).await;
        if let (Some(manifest), Some(base)) = (whole_manifest, history.base()) {
            restore_manifest(release, base, manifest).await?;
        }
        match outcome {
            Ok(()) => tidy(release, &planned.plan, inventory, &wanted.allowances).await,
            Err(failure) if failure.is_permanent() => Err(diagnose(&planned.author, failure).await),
            Err(failure) => Err(failure),
        }
    }

    /// If the chart has both a resource and its CRD among its templates, this applies the CRD first.
    async fn render_after_crds(&self, inventory: &mut ReleaseInventory) -> Result<Rehearsal> {
        match self.render().await? {
            Render::Rehearsed(rehearsal) => Ok(*rehearsal),
            Render::LacksKind { manifest, failure } => {
                let templates = contents::of(self.release, &manifest).await?;
                if !apply_templated(self, templates, &failure.message, inventory).await? {
                    return Err(failure);
                }
                self.rehearse().await
            }
        }
    }

    /// Runs helm, after the corrections that it needs.
    async fn corrected(&self, Planned { plan, author, pins, .. }: &Planned) -> Result<()> {
        let took_over = !plan.adopt.is_empty();
        if !plan.corrections.has_work() {
            return self.pinned(took_over, pins).await;
        }
        if !plan.hooks_go_first {
            correct(&plan.corrections, author).await?;
            return self.pinned(took_over, pins).await;
        }
        // Helm runs the hooks, and then fails at the object that it cannot write.
        if let Err(failure) = self.pinned(took_over, pins).await
            && (failure.retry_class == RetryClass::Waiting || is_in_pre_upgrade_hook(&failure))
        {
            return Err(failure);
        }
        let history = &self.release.history().await?;
        correct(&plan.corrections, author).await?;
        if history.deployed().is_some() {
            return Ok(());
        }
        // The dry run rendered for another revision number, and before the hooks ran.
        Operation { history, plain: None, ..*self }.pinned(took_over, pins).await
    }

    /// Has helm send the pinned live values, and then puts the chart's own back into the record.
    async fn pinned(&self, took_over: bool, pins: &Pins) -> Result<()> {
        let outcome = self.apply(took_over, pins).await;
        pins.store(self.release, self.history.next_number(), false).await?;
        outcome
    }

    /// `helm install` has no limit of its own. The first revision stays: it dates the release.
    async fn cap_history(&self) -> Result<()> {
        if self.is_upgrade {
            return Ok(());
        }
        let excess = (self.history.earlier.len() + 2).saturating_sub(HISTORY);
        let failed =
            self.history.earlier.iter().skip(1).filter(|revision| revision.status == RevisionStatus::Failed);
        for revision in failed.take(excess) {
            self.release.delete_record(revision).await?;
        }
        Ok(())
    }
}
