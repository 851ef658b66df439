//! One chart's way through a preview: its inputs, its archive, the dry run, and the plan.

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::inspect::{Inspector, report_failure};
use super::outcome::Rendered;
use super::selection::is_anothers;
use super::upgrade::NextRevision;
use crate::chart::inputs::{Declared, Reader};
use crate::chart::live_secrets::live_inputs;
use crate::cluster::fields;
use crate::context::Context;
use crate::helm::execute::{self, Operation};
use crate::helm::helmchart::{configs, path_of, target_namespace};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::lapsed;
use crate::helm::release::{Contents, History, Release, archives};
use crate::helm::secrecy::mask_failure;
use crate::helm::template::Api;
use crate::helm::wanted::Wanted;
use crate::manifest::{DriftMode, Object, ObjectId, kinds, minor_of};
use crate::objects::marks;
use crate::ownership::{Attempt, Reading};
use crate::preview::change::{Action, PlannedChange};
use crate::preview::findings::{Reason, Remark};
use crate::preview::provided::unserved;
use crate::preview::release::drift;
use crate::preview::scene::Scene;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};
use crate::subject::ChartName;

/// Why a chart would not be deployed.
enum Stop {
    Unavailable(Failure),
    /// On today's Kubernetes.
    Unrendered(Failure),
    /// By `manifestd.io/lapsed-values`.
    Held(Failure),
    Other(Failure),
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

pub(super) struct Preview<'a> {
    pub scene: &'a Scene<'a>,
    pub name: &'a ChartName,
    /// Some draft concerns it.
    pub is_drafted: bool,
    /// Cancelled once the charts before this one are done.
    pub turn: &'a CancellationToken,
}

/// A HelmChart and its config, as they would be.
struct Inputs {
    live: Option<Value>,
    chart: Value,
    config: Option<Value>,
}

impl Preview<'_> {
    pub async fn run(&self) -> Rendered {
        let mut out = Rendered::new(self.name);
        out.found.kube_version = self.scene.inspection.map(|it| it.kube_version.into()).unwrap_or_default();
        let Err(stop) = self.dry_run(&mut out).await else { return out };
        if self.scene.inspection.is_some() {
            self.report(&stop, &mut out);
        }
        note_failure(self.scene, &out).await;
        let failure = match stop {
            Stop::Held(failure) => failure,
            Stop::Unavailable(failure) | Stop::Unrendered(failure) | Stop::Other(failure) => {
                failure.during("it does not render")
            }
        };
        out.changes.clear();
        out.add([PlannedChange::new(Action::Fail, self.name).because_of(failure.clone())]);
        Rendered { failure: Some(failure), ..out }
    }

    fn report(&self, stop: &Stop, out: &mut Rendered) {
        let subject = &self.name.subject();
        let running = self.scene.cluster.link().server.version;
        match stop {
            Stop::Unavailable(failure) => out.found.find(Reason::ChartUnavailable, subject, "", failure),
            Stop::Unrendered(_) if minor_of(&out.found.kube_version) > minor_of(&running) => {}
            // The version that is asked about has had its say.
            Stop::Unrendered(_) if self.other_version().is_some() && !out.found.findings.is_empty() => {}
            Stop::Unrendered(failure) | Stop::Held(failure) | Stop::Other(failure) => {
                report_failure(&mut out.found, subject, failure)
            }
        }
    }

    fn other_version(&self) -> Option<&str> {
        let asked = self.scene.inspection?.kube_version;
        (asked != self.scene.cluster.link().server.version).then_some(asked)
    }

    /// `None` if there would be no such chart.
    async fn inputs(&self) -> Result<Option<Inputs>> {
        let Self { scene, name, .. } = *self;
        let cluster = &scene.context.cluster;
        let drafted = |kind| {
            scene.declared().find(|it| it.is(kind) && ObjectId::as_written(it).chart().as_ref() == Some(name))
        };
        let placed = |object: &Object| {
            let mut value = object.value();
            value["metadata"]["namespace"] = name.namespace.as_str().into();
            value
        };
        let live = cluster.get(&path_of(name)).await?;
        let Some(mut chart) = drafted(kinds::HELM_CHART).map(placed).or(live.clone()) else {
            return Ok(None);
        };
        crate::chart::k3s::syntax::inherit(&mut chart, live.as_ref().unwrap_or(&Value::Null));
        let config = match (drafted(kinds::HELM_CHART_CONFIG), configs().id_of_live(&chart)) {
            (Some(config), _) => Some(placed(config)),
            (None, id) if scene.prunes(&id) => None,
            (None, id) => cluster.get(&configs().path_of(&id)).await?,
        };
        Ok(Some(Inputs { live, chart, config }))
    }

    async fn dry_run(&self, out: &mut Rendered) -> Result<(), Stop> {
        let Self { scene, name, turn, .. } = *self;
        let Context { cluster, settings, .. } = scene.context;
        let sources = scene.provided.inputs();
        out.assumed.inputs = sources.len();
        out.assumed.coming = scene.provided.coming();
        let Some(inputs) = self.inputs().await? else { return Ok(()) };
        let is_suspended = |chart: &Value| fields::annotation(chart, marks::SUSPEND) == Some("true");
        out.is_suspended = inputs.live.as_ref().is_some_and(is_suspended);
        let chart = Declared::read(&inputs.chart)?;
        let mut reader = Reader::new(cluster, &name.namespace).with_drafts(&sources);
        let wanted = reader.read(&chart, inputs.config.as_ref(), settings).await?;
        out.hash = Some(wanted.hash.clone());
        let release = scene.releases.open(&name.name, target_namespace(&inputs.chart), chart.spec.driver);
        let history = release.history().await?;
        let mut untouched = release.stored_contents(&history).await?;
        let mut inventory = ReleaseInventory::new(&scene.objects, name.clone());
        inventory.set_contents(&untouched);
        if !history.is_deployed_at(&wanted) || scene.inspection.is_some_and(|it| it.covers_all) {
            let target = Target { release: &release, history: &history, wanted: &wanted, inputs: &inputs };
            if let Some(after) = Box::pin(self.render(target, &untouched, &mut inventory, out)).await? {
                untouched.items.retain(|old| {
                    after.items.iter().any(|new| (&new.id, &new.object) == (&old.id, &old.object))
                });
            }
        }
        turn.cancelled().await;
        set_reading(scene, name, Reading::Current);
        match scene.inspection {
            Some(inspection) if inspection.adopt && is_anothers(scene, name) => {
                if let Some(changes) =
                    scene.charts.foresee_takeover(&inputs.chart, inputs.config.as_ref()).await?
                {
                    let message =
                        format!("{changes}; make the HelmChart say what runs, or accept the upgrade");
                    out.found.find(Reason::TakeoverChanges, &name.subject(), "", message);
                }
            }
            None if history.deployed().is_some() && chart.drift_mode(settings) == DriftMode::Correct => {
                out.add(drift(scene, &release, &wanted, &inventory, &untouched.items).await);
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns what the release would have in place of `before`, if there would be a new revision.
    async fn render(
        &self,
        Target { release, history, wanted, inputs }: Target<'_>,
        before: &Contents,
        inventory: &mut ReleaseInventory,
        out: &mut Rendered,
    ) -> Result<Option<Contents>, Stop> {
        let Self { scene, name, turn, .. } = *self;
        let mask = async |failure| mask_failure(release, wanted, failure).await;
        let subject = &name.subject();
        let (archive, stand_in) = match archives::load(release, history, wanted).await {
            Ok(loaded) => loaded,
            Err(failure) => return Err(Stop::Unavailable(mask(failure).await)),
        };
        out.found.notes.extend(stand_in.map(|note| Remark::new(subject, note.object, note.message)));
        out.assumed.asked_groups.clone_from(&archive.hints.asked_groups);
        let (crds, patcher) = match execute::read_bundled(release, &archive, wanted).await {
            Ok(read) => read,
            Err(failure) => return Err(Stop::Other(mask(failure).await)),
        };
        let own_apis: Vec<_> = crds.items.iter().flat_map(|item| Api::served_by(&item.object)).collect();
        out.assumed.coming.extend(unserved(&scene.cluster, &own_apis).await);
        let coming = &out.assumed.coming;
        let operation = &Operation::new(release, history, wanted, &archive, &patcher);
        let body = Box::pin(operation.foresee(coming)).await;
        if scene.inspection.is_some() {
            let other_version = self.other_version();
            let inspector = Inspector { subject, operation, crds: &crds, coming, other_version };
            if let Err(failure) = Box::pin(inspector.inspect(&body, &mut out.found)).await {
                return Err(Stop::Other(mask(failure).await));
            }
        }
        let body = match body {
            Ok(body) => body,
            Err(failure) => return Err(Stop::Unrendered(mask(failure).await)),
        };
        if history.is_deployed_at(wanted) || (!self.is_drafted && is_anothers(scene, name)) {
            return Ok(None);
        }
        if scene.inspection.is_none() && wanted.holds_lapsed_values {
            match Box::pin(lapsed::check(release, history, wanted)).await {
                Ok(_) => {}
                Err(failure) if failure.reason == StatusReason::ValueLapses => {
                    return Err(Stop::Held(failure));
                }
                Err(failure) => return Err(Stop::Other(mask(failure).await)),
            }
        }
        match release.check_namespace(wanted).await {
            Ok(()) => scene.provided.add_namespace(&release.namespace),
            Err(failure) if failure.retry_class == RetryClass::Waiting => {
                out.lacks_namespace = Some((release.namespace.clone(), failure));
            }
            Err(failure) => return Err(Stop::Other(failure)),
        }
        let mut live = None;
        if let Some(chart) = &inputs.live {
            live = live_inputs(&scene.charts.context, chart).await;
        }
        let live = live.as_ref().unwrap_or(wanted);
        let next = NextRevision { scene, operation, body: &body, crds: &crds, live, turn };
        match next.plan(before, inventory, out).await {
            Ok(after) => Ok(Some(after)),
            Err(failure) => Err(Stop::Other(mask(failure).await)),
        }
    }
}

/// A release, and what it should be.
#[derive(Clone, Copy)]
struct Target<'a> {
    release: &'a Release,
    history: &'a History,
    wanted: &'a Wanted,
    inputs: &'a Inputs,
}

/// A chart that fails holds what others drop. To an inspection it is a finding of its own, and must not hide what is
/// pruned once that is put right.
pub(super) async fn note_failure(scene: &Scene<'_>, Rendered { name, hash, .. }: &Rendered) {
    if scene.inspection.is_some() {
        return set_reading(scene, name, Reading::Current);
    }
    let mut attempt = Attempt::Failed;
    // One that has failed at these very inputs no longer holds later changes.
    let now = &scene.charts.context;
    let is_marked = now.objects.index().reading(name) == Some(Reading::Undeployed(Attempt::Marked));
    if is_marked
        && let Ok(Some(live)) = now.cluster.get(&path_of(name)).await
        && live_inputs(now, &live).await.map(|it| it.hash) == *hash
    {
        attempt = Attempt::Marked;
    }
    set_reading(scene, name, Reading::Undeployed(attempt));
}

fn set_reading(scene: &Scene<'_>, name: &ChartName, reading: Reading) {
    scene.objects.update_index(|index| {
        index.add_chart(name);
        index.set_reading(name, index.ticket(name).unwrap_or_default(), reading);
    });
}
