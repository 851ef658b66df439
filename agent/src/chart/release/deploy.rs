//! Installs and upgrades.

use super::author::Author;
use super::cause::{MISSING_KIND, explain};
use super::corrections::{Pins, diagnose};
use super::crds::{apply_bundled, apply_templated, defines_missing, read_bundled};
use super::prepare::{Cleared, clear_the_way};
use super::record::{
    Body, DECLARED_IN_LABEL, HASH_LABEL, MADE_LABEL, RevisionStatus, TOOK_OVER_LABEL, TRIMMED_LABEL,
    UNPROVEN_LABEL, made,
};
use super::{Action, HISTORY, History, Item, Release, Removal, contents, uninstall};
use crate::chart::helm::{ApplyMethod, Deploy, PostRenderer, RunKind, Step};
use crate::chart::holdings::Holdings;
use crate::chart::package::{ARCHIVE_LABEL, Archive, Hints, archive_label, keep, load};
use crate::chart::patching::{Patched, Patcher};
use crate::chart::wanted::Wanted;
use crate::objects::Pin;
use crate::patch::LAPSES;
use crate::runtime::{Failure, Note, Outlook, Result};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Template,
    DryRun,
    Plain,
    TakingOver,
}

/// One install or upgrade.
pub(super) struct Operation<'a> {
    pub release: &'a Release,
    pub wanted: &'a Wanted,
    pub history: &'a History,
    pub archive: &'a Archive,
    pub is_upgrade: bool,
    /// It has seen `crds/`.
    patcher: &'a Patcher<'a>,
    /// What the patches did in the dry run.
    effects: &'a [Note],
}

/// Carries out `Install`, `Upgrade` or `Reinstall`. `careful` says that the last try went wrong.
/// Returns remarks on what it kept or left out.
pub async fn deploy(
    release: &Release,
    action: Action,
    history: &History,
    wanted: &Wanted,
    holdings: &mut Holdings,
    careful: bool,
) -> Result<Vec<Note>> {
    // Before anything is removed for a reinstall.
    let ((archive, stand_in), _) = futures::try_join!(load(release, history, wanted), release.helm.is_v4())?;
    keep(release, history, wanted, &archive);
    let (crds, patcher) = read_bundled(release, &archive, wanted).await?;
    let (mut notes, mut history, none) = (Vec::new(), history, History::default());
    if action == Action::Reinstall {
        let author = Author::new(release, holdings, &wanted.allowances, &[]);
        let writer = author.writer();
        let (mut removal, kept) =
            Removal::at_once(&writer, &release.all_contents(history).await?.items, false, wanted.timeout)
                .await;
        uninstall(release, history, &mut removal).await?;
        (notes, history) = (kept, &none);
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
        patcher: &patcher,
        effects: &[],
    };
    // No CRD changes for an upgrade that a patch holds.
    let patches_fit = async {
        release.make_upgradable(history).await?;
        operation.dry_run().await.err().filter(|failure| failure.reason == LAPSES).map_or(Ok(()), Err)
    };
    notes.extend(apply_bundled(release, wanted, &crds, holdings, patches_fit).await?.1);
    notes.extend(operation.run(careful || action == Action::Reinstall, holdings).await?);
    Ok(notes)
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
    let operation =
        Operation { release, wanted, history, archive, is_upgrade, patcher: &patcher, effects: &[] };
    let failure = match operation.dry_run().await {
        Err(failure) if failure.reason == MISSING_KIND => failure,
        rendered => return rendered.map(|(body, _)| body),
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
    async fn run(&self, careful: bool, holdings: &mut Holdings) -> Result<Vec<Note>> {
        let Self { release, wanted, history, archive, is_upgrade, .. } = *self;
        let mut hints = Hints::default();
        hints.add(&wanted.values.tree().to_string());
        release.make_upgradable(history).await?;
        self.cap_history().await?;
        if !(careful
            || is_upgrade
            || wanted.take_ownership
            || !wanted.patches.is_empty()
            || hints.lasting_kinds
            || archive.hints.lasting_kinds)
        {
            match self.helm(Mode::Plain, &Pins::default(), &mut self.patcher.clone()).await {
                // Helm has changed nothing.
                Err(failure)
                    if failure.message.contains("exists and cannot be imported")
                        || failure.reason == MISSING_KIND => {}
                result => return result.map(|_| Vec::new()),
            }
        }
        let (rendered, effects) = match self.dry_run().await {
            Err(failure) if failure.reason == MISSING_KIND => {
                let templates =
                    contents::of(release, &self.template().await.map_err(|_| failure.clone())?).await?;
                if !apply_templated(self, templates, &failure.message, holdings).await? {
                    return Err(failure);
                }
                self.dry_run().await?
            }
            rendered => rendered?,
        };
        let cleared = clear_the_way(self, &rendered, holdings).await?;
        let has_early_hooks = rendered.hooks().iter().any(|hook| hook.runs_on("pre-upgrade"));
        let outcome = Operation { effects: &effects, ..*self }.corrected(&cleared, has_early_hooks).await;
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
            Ok(Author::new(release, holdings, &wanted.allowances, &contents.items))
        };
        cleared.leftovers.tidy(release, deployed).await
    }

    /// Runs helm, after the corrections that it needs.
    async fn corrected(
        &self,
        Cleared { took_over, author, corrections, .. }: &Cleared,
        has_early_hooks: bool,
    ) -> Result<()> {
        let (release, mode) = (self.release, if *took_over { Mode::TakingOver } else { Mode::Plain });
        let mut later = None;
        if corrections.has_work() {
            // No new workload may start before these hooks have succeeded. Helm runs them, and stops at the object.
            if has_early_hooks && self.is_upgrade && corrections.writes_ahead() {
                match self.pinned(mode, &corrections.pins).await {
                    Err(failure)
                        if failure.outlook != Outlook::Waiting
                            && !failure.message.contains("pre-upgrade") => {}
                    outcome => outcome?,
                }
                later = Some(release.history().await?);
            }
            corrections.carry_out(author).await?;
        }
        let operation = Operation { history: later.as_ref().unwrap_or(self.history), ..*self };
        if later.as_ref().is_none_or(|history| history.deployed().is_none()) {
            operation.pinned(mode, &corrections.pins).await?;
        }
        Ok(())
    }

    /// The live values are for helm to send. The record is to say what the chart does.
    async fn pinned(&self, mode: Mode, pins: &Pins) -> Result<()> {
        let outcome = self.helm(mode, pins, &mut self.patcher.clone()).await;
        pins.store(self.release, self.history.next_number(), false).await?;
        outcome.map(drop)
    }

    /// Renders without looking up any kind.
    async fn template(&self) -> Result<String> {
        let printed = self.helm(Mode::Template, &Pins::default(), &mut self.patcher.clone()).await?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    /// Fails if a patch lapses. Also returns what each does.
    pub async fn dry_run(&self) -> Result<(Body, Vec<Note>)> {
        let mut patcher = self.patcher.clone();
        let body: Body =
            serde_json::from_slice(&self.helm(Mode::DryRun, &Pins::default(), &mut patcher).await?)
                .map_err(|_| Failure::retry("RenderFailed", "helm's dry run printed no release"))?;
        if !self.wanted.patches.is_empty() && !self.release.helm.is_v4().await? {
            body.hooks().iter().for_each(|hook| _ = patcher.objects(&hook.manifest, false));
        }
        patcher.check().map(|()| (body, patcher.effects()))
    }

    async fn helm(&self, mode: Mode, pins: &Pins, patcher: &mut Patcher<'_>) -> Result<Vec<u8>> {
        let Self { release, wanted, history, archive, is_upgrade, .. } = *self;
        let is_preview = matches!(mode, Mode::Template | Mode::DryRun);
        let is_dry_run = mode == Mode::DryRun;
        let has_patches = !wanted.patches.is_empty();
        let record = has_patches
            .then(|| Patched { effects: self.effects.to_vec(), of_crds: self.patcher.used() }.file());
        let correct = |manifest: &str| {
            let patched = patcher.edit_manifest(manifest);
            // Only what a dry run prints tells whether a patch is for a hook.
            if is_preview {
                patcher.check_edits()?
            } else {
                patcher.check()?
            }
            Ok(pins.rewrite(release, &patched, Pin::set))
        };
        let needs_post_renderer = has_patches || !pins.is_empty();
        let kube_version = release.cluster.link().server.version;
        // After 1.24 helm downloads the schemas, which takes half of its time, only to leave validation to the server.
        // On 1.24 it validates by itself, but against the CRDs as they were before this chart's. It names no object,
        // which the agent can once it has a dry run.
        let check_objects = kube_version.starts_with("v1.24.") && !is_dry_run && !archive.may_have_crds();
        let verb = Deploy {
            target: release.target(wanted.timeout, if is_preview { 0 } else { archive.hints.hooks })?,
            step: if is_upgrade {
                Step::Upgrade { history_max: HISTORY }
            } else {
                Step::Install { replace: history.latest.is_some(), create_namespace: wanted.create_namespace }
            },
            run: match mode {
                Mode::Template => RunKind::Template { kube_version },
                Mode::DryRun => RunKind::DryRun,
                Mode::Plain | Mode::TakingOver => RunKind::Real,
            },
            chart: archive.prepared_for(&wanted.values, record)?,
            values: wanted.values.file(),
            labels: self.labels(mode, pins),
            method: ApplyMethod {
                server_side: history.is_server_side(wanted),
                force_conflicts: wanted.force_conflicts,
            },
            // A dry run is to show the objects, whoever has them.
            take_ownership: wanted.take_ownership || is_dry_run,
            check_values_schema: !archive.hints.outside_schema,
            check_objects,
            post_renderer: needs_post_renderer.then(|| Box::new(correct) as PostRenderer<'_>),
        };
        release.helm.deploy(verb).await.map_err(explain)
    }

    /// For the record of the next revision.
    fn labels(&self, mode: Mode, pins: &Pins) -> Vec<(&'static str, String)> {
        let Self { wanted, history, archive, .. } = *self;
        let number = history.next_number();
        let mut labels = vec![
            (HASH_LABEL, wanted.hash.clone()),
            (MADE_LABEL, made(number, &wanted.hash)),
            (DECLARED_IN_LABEL, wanted.declared_in.clone()),
            (ARCHIVE_LABEL, archive_label(archive, &wanted.hash)),
        ];
        for (label, applies) in [
            (TOOK_OVER_LABEL, mode == Mode::TakingOver),
            (TRIMMED_LABEL, !pins.is_empty()),
            (UNPROVEN_LABEL, wanted.needs_proof),
        ] {
            if applies {
                labels.push((label, number.to_string()));
            }
        }
        labels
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
