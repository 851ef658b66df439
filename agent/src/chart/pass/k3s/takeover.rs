//! Takes over a release that someone else deployed, without changing what runs.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};
use tracing::info;

use crate::chart::executor::job::Jobs;
use crate::chart::inputs::{Declared, Reader};
use crate::chart::pass::context::PassContext;
use crate::chart::pass::target;
use crate::chart::status::reporter::Reporter;
use crate::cluster::{Event, fields};
use crate::helm::helmchart::{name_of, target_namespace};
use crate::helm::release::{History, Record, Release, Releases, identity};
use crate::helm::render::patching::Patched;
use crate::helm::spec;
use crate::helm::wanted::Wanted;
use crate::objects::ApplyTarget;
use crate::objects::drift::DriftTracker;
use crate::runtime::{Note, Result};
use crate::settings::Settings;
use crate::text::{brief, some_of};

/// On a release record: the objects that differed from it when it was taken over, one a line, or `*` for unknown.
const CHANGED_BEFORE: &str = "manifestd.io/changed-before";
const UNKNOWN: &str = "*";

/// How a deployed release differs from its inputs. It names keys, and never values.
#[derive(Debug, Default)]
pub struct Changes {
    /// How the chart is another.
    chart: Option<String>,
    keys: Vec<String>,
    has_other_patches: bool,
}

impl Changes {
    pub async fn of(
        release: &Release,
        history: &History,
        deployed: &Record,
        wanted: &Wanted,
    ) -> Result<Self> {
        Ok(Self {
            chart: identity::difference(release, history, &deployed.body, wanted).await?,
            keys: wanted.values.differing_keys(&deployed.body.values()),
            // Only the agent's hash tells which patches a revision has.
            has_other_patches: match deployed.revision.has_agents_hash() {
                true => lacks_patches(deployed, wanted),
                false => !wanted.patches.is_empty() || is_patched(deployed),
            },
        })
    }

    pub fn are_none(&self) -> bool {
        self.chart.is_none() && self.keys.is_empty() && !self.has_other_patches
    }
}

fn is_patched(record: &Record) -> bool {
    fields::items(&record.body.chart()["templates"]).iter().any(|file| file["name"] == Patched::PATH)
}

fn lacks_patches(record: &Record, wanted: &Wanted) -> bool {
    !wanted.patches.is_empty() && !is_patched(record)
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys =
            (!self.keys.is_empty()).then(|| format!("its values differ at {}", some_of(&self.keys, 20)));
        let patches =
            self.has_other_patches.then(|| "it was not deployed with the patches in force".to_owned());
        let all: Vec<_> = self.chart.iter().cloned().chain(keys).chain(patches).collect();
        f.write_str(&brief(&all.join(", and "), 800))
    }
}

/// What taking over `chart` would do to its release, if anything. Changes nothing.
pub async fn foresee(
    releases: &Releases,
    settings: &Settings,
    chart: &Value,
    config: Option<&Value>,
) -> Result<Option<String>> {
    let name = name_of(chart);
    let declared = Declared::read(chart)?;
    let wanted = Reader::new(&releases.cluster, &name.namespace).read(&declared, config, settings).await?;
    let release = releases.open(&name.name, target_namespace(chart), declared.spec.driver);
    let history = release.history().await?;
    Ok(match (history.deployed(), &history.latest) {
        (_, None) => Some("it has no release, and would be installed".into()),
        (None, Some(latest)) => Some(format!(
            "its release is {}, and would be deployed again",
            spec::word(latest.revision.status)
        )),
        (Some(deployed), _) if deployed.revision.is_ours() && deployed.is_at(&wanted) => None,
        (Some(deployed), _) => {
            let changes = Changes::of(&release, &history, deployed, &wanted).await?;
            (!changes.are_none()).then(|| format!("its release would be upgraded, as {changes}"))
        }
    })
}

/// Goes before the claim of a chart that helm-controller has.
pub async fn relieve_helm_controller(pass_context: &PassContext<'_>, reporter: &Reporter<'_>) -> Result<()> {
    Jobs::of(pass_context.cluster, pass_context.name).remove_all().await?;
    info!("taking the chart over from helm-controller");
    // If the agent had the chart before, helm has copied its labels to the revisions since.
    let release = target::of_status(&pass_context.releases, &reporter.chart, &reporter.status);
    match release.history().await.unwrap_or_default().latest {
        Some(latest) if latest.revision.has_agents_hash() && !latest.revision.is_ours() => {
            release.vouch_for(&latest, "").await
        }
        _ => Ok(()),
    }
}

/// Whether the deployed revision is yet to be compared with the inputs, rather than known by its label.
pub fn is_due(history: &History, wanted: &Wanted) -> bool {
    history.deployed().is_some_and(|deployed @ Record { revision, .. }| {
        let lacked_the_archive =
            wanted.hash.strip_prefix(revision.hash()).is_some_and(|it| it.starts_with('-'));
        !revision.has_agents_hash() || lacked_the_archive || is_mislabelled(deployed, wanted)
    })
}

/// Version 0.1.0 took a revision over as made from its inputs, though it had none of their patches.
fn is_mislabelled(deployed: &Record, wanted: &Wanted) -> bool {
    deployed.revision.is_ours()
        && deployed.revision.is_at(wanted)
        && lacks_patches(deployed, wanted)
        && !deployed.body.is_rollback()
}

/// Records the deployed revision as made from `wanted` if it could have been, and else says how it differs.
/// With `keeps_version`, an upgrade that only the values or patches call for stays at the deployed version of the chart.
pub async fn record(
    release: &Release,
    wanted: &mut Wanted,
    keeps_version: bool,
    reporter: &mut Reporter<'_>,
) -> Result<()> {
    let history = release.history().await?;
    let Some(deployed) = history.deployed().filter(|_| is_due(&history, wanted)) else { return Ok(()) };
    let changes = Changes::of(release, &history, deployed, wanted).await;
    let changes = changes.map_err(|failure| failure.redacted(&wanted.redactor()))?;
    let number = deployed.revision.number;
    if changes.are_none() {
        let mut metadata = json!({"labels": deployed.revision.labels_as_made_from(wanted)});
        if !deployed.revision.has_agents_hash() {
            metadata["annotations"][CHANGED_BEFORE] = UNKNOWN.into();
        }
        release.amend(&deployed.revision, metadata).await?;
        let message = format!("took over revision {number} of the release as it is");
        info!("{message}");
        reporter.emit(Event::normal("TakenOver", message));
        return Ok(());
    }
    if is_mislabelled(deployed, wanted) {
        release.vouch_for(deployed, "").await?;
    }
    if keeps_version && changes.chart.is_none() {
        wanted.source = wanted.source.pinned(&deployed.body.chart_version());
    }
    let note = Note::new(format!("revision {number}"), format!("the takeover upgrades it, as {changes}"));
    if !reporter.before.notes.contains(&note) {
        reporter.emit(Event::warning("TakeoverChanges", note.to_string()));
    }
    reporter.note(vec![note]);
    Ok(())
}

/// Keeps drift repair off what someone had changed before the takeover. `is_ordered` ends that.
pub fn spare_earlier_changes(
    tracker: &DriftTracker,
    deployed: &Record,
    targets: &[ApplyTarget<'_>],
    is_ordered: bool,
) {
    let listed = fields::annotation(&deployed.revision.object, CHANGED_BEFORE).unwrap_or_default();
    let listed: BTreeSet<_> = if is_ordered { BTreeSet::new() } else { listed.lines().collect() };
    if listed.is_empty() {
        return tracker.spare(Default::default());
    }
    let ids = targets.iter().map(|target| &target.id);
    tracker.spare(
        ids.filter(|id| listed.contains(UNKNOWN) || listed.contains(&*id.to_string())).cloned().collect(),
    );
}

/// Leaves on record only the objects that are still spared.
pub async fn note_earlier_changes(
    release: &Release,
    tracker: &DriftTracker,
    deployed: &Record,
) -> Result<()> {
    let spared: Vec<_> = tracker.spared().iter().map(ToString::to_string).collect();
    let text = (!spared.is_empty()).then(|| spared.join("\n"));
    if text.as_deref() == fields::annotation(&deployed.revision.object, CHANGED_BEFORE) {
        return Ok(());
    }
    release.amend(&deployed.revision, json!({"annotations": {CHANGED_BEFORE: text}})).await
}
