//! What drafts would change in the release of a HelmChart.

use std::collections::HashMap;

use futures::StreamExt;
use indexmap::IndexMap;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::fates::fates;
use super::release::{bundled, drift, hooks};
use super::scene::Scene;
use super::{Action, PlannedChange, rendered};
use crate::chart::Charts;
use crate::chart::inputs::{Declared, Reader};
use crate::chart::live_secrets::live_inputs;
use crate::cluster::fields;
use crate::context::Context;
use crate::helm::execute::{self, Operation, Planned};
use crate::helm::helmchart::{configs, path_of, target_namespace};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::plan::RefusalReason;
use crate::helm::release::{Contents, History, Release, archives, contents};
use crate::helm::secrecy::{Screen, Upgrade, mask_failure};
use crate::helm::wanted::Wanted;
use crate::manifest::{DriftMode, Object, ObjectId, RelPath, kinds};
use crate::objects::drift::DriftTracker;
use crate::objects::{Effect, Signature, marks};
use crate::ownership::{Inventory, Owner, PrunePolicy, Reading, WriteAccess};
use crate::runtime::Result;
use crate::subject::ChartName;

/// Each holds a chart and its output in memory.
pub const AT_ONCE: usize = 4;
const BLIND: &str = "plain fields may be masked too, as the chart cannot be rendered without its secrets";

/// A release as the drafts would have it.
pub struct Rendered {
    name: ChartName,
    /// Secrets are masked. An object that the manifest drops has its id.
    changes: Vec<(Option<ObjectId>, PlannedChange)>,
    /// The objects that others kept from it at its turn. A chart after it may yet let go of them.
    clashes: Vec<(ObjectId, PlannedChange)>,
    /// What it would drop, and on which terms.
    dropping: Option<(Signature, Inventory, PrunePolicy)>,
    is_suspended: bool,
}

impl Rendered {
    pub async fn changes(self, scene: &Scene<'_>) -> Vec<PlannedChange> {
        let (owner, tracker, mut judged) = ((&self.name).into(), DriftTracker::blind(), HashMap::new());
        if let Some((signature, inventory, policy)) = self.dropping {
            let writer = scene.objects.writer(&scene.cluster, &owner, &signature, &tracker);
            judged.extend(fates(&writer, &inventory, policy).await);
        }
        let finish = |(dropped, change): (Option<ObjectId>, PlannedChange)| {
            // Without a fate it is gone already, or has moved to `crds/`.
            let mut change = match dropped.map(|id| judged.remove(&id)) {
                Some(Some(fate)) if fate.action == Action::Prune => change,
                Some(fate) => fate?,
                None => change,
            };
            if self.is_suspended && !matches!(change.action, Action::Fail | Action::Keep) {
                let cause = change.message.map(|cause| format!(", {cause}")).unwrap_or_default();
                change.message = Some(format!("once the chart is resumed{cause}"));
            }
            let chart = (change.object != self.name.to_string()).then(|| self.name.to_string());
            Some(PlannedChange { chart, ..change })
        };
        let is_given = |id: &ObjectId| {
            matches!(
                scene.objects.index().access(&owner, id, None, None),
                WriteAccess::Take(Owner::Chart(_), _)
            )
        };
        let clashes =
            self.clashes.into_iter().filter(|(id, _)| !is_given(id)).map(|(_, clash)| (None, clash));
        self.changes.into_iter().chain(clashes).filter_map(finish).collect()
    }

    /// Gives the change to the same object the action and message of `said`.
    fn say_instead(&mut self, said: PlannedChange) {
        match self.changes.iter_mut().find(|(_, change)| change.object == said.object) {
            Some((_, change)) => {
                change.action = said.action;
                change.message = said.message;
            }
            None => self.changes.push((None, said)),
        }
    }

    fn add(&mut self, changes: impl IntoIterator<Item = PlannedChange>) {
        self.changes.extend(changes.into_iter().map(|change| (None, change)));
    }
}

/// The charts that the drafts declare, whose config or Secrets they change, or to which they give up an object. Each
/// has the draft to show it under.
fn concerned<'a>(scene: &Scene<'a>) -> IndexMap<ChartName, &'a RelPath> {
    let mut charts = IndexMap::new();
    for draft in &scene.drafts {
        let own = draft.objects.iter().filter(|object| object.is(kinds::HELM_CHART));
        charts.extend(own.filter_map(|it| Some((ObjectId::as_written(it).chart()?, &draft.path))));
    }
    for draft in &scene.drafts {
        let declared = draft.objects.iter().map(|object| ObjectId::in_either_scope(object)[1].clone());
        for id in declared.chain(scene.pruned_from(draft).cloned()) {
            let mut affected = waiting_for(scene, &id);
            if id.is(kinds::HELM_CHART_CONFIG) {
                affected.extend(id.chart());
            } else if id.is(kinds::SECRET) {
                affected.extend(scene.objects.index().charts_reading(&id));
            }
            for chart in affected.into_iter().filter(|chart| !scene.prunes(&ObjectId::of_chart(chart))) {
                charts.entry(chart).or_insert(&draft.path);
            }
        }
    }
    charts
}

/// The charts that want `id` for their next revision, if no file would declare it any more.
fn waiting_for(scene: &Scene<'_>, id: &ObjectId) -> Vec<ChartName> {
    let index = scene.objects.index();
    if index.declarers(id).next().is_some() {
        return Vec::new();
    }
    index
        .holders(id)
        .filter(|(_, entry)| entry.pending)
        .filter_map(|(owner, _)| owner.chart().cloned())
        .collect()
}

/// Tells the scene's index what the releases would want. A few render at once, but they turn to the index in order.
pub async fn render_all<'a>(scene: &Scene<'a>, charts: &Charts) -> Vec<(&'a RelPath, Rendered)> {
    let mut previous = CancellationToken::new();
    previous.cancel();
    let job = |(name, path)| {
        let done = CancellationToken::new();
        let turn = std::mem::replace(&mut previous, done.clone());
        async move {
            let rendered = Box::pin(render(scene, charts, &name, &turn)).await;
            turn.cancelled().await;
            done.cancel();
            (path, rendered)
        }
    };
    let jobs: Vec<_> = concerned(scene).into_iter().map(job).collect();
    futures::stream::iter(jobs).buffered(AT_ONCE).collect().await
}

/// `turn` is cancelled once the charts before this one are done.
async fn render(scene: &Scene<'_>, charts: &Charts, name: &ChartName, turn: &CancellationToken) -> Rendered {
    let mut rendered = Rendered {
        name: name.clone(),
        changes: Vec::new(),
        clashes: Vec::new(),
        dropping: None,
        is_suspended: false,
    };
    if let Err(why) = dry_run(scene, charts, turn, &mut rendered).await {
        rendered.changes.clear();
        set_reading(scene, name, scene.failing_chart);
        rendered.add([PlannedChange::new(Action::Fail, name).because_of(why.during("it does not render"))]);
    }
    rendered
}

fn set_reading(scene: &Scene<'_>, name: &ChartName, reading: Reading) {
    scene.objects.update_index(|index| {
        index.add_chart(name);
        index.set_reading(name, index.ticket(name).unwrap_or_default(), reading);
    });
}

async fn dry_run(
    scene: &Scene<'_>,
    charts: &Charts,
    turn: &CancellationToken,
    rendered: &mut Rendered,
) -> Result<()> {
    let (Context { cluster, settings, .. }, name) = (scene.context, &rendered.name.clone());
    let drafted = |kind| {
        scene.declared().find(|it| it.is(kind) && ObjectId::as_written(it).chart().as_ref() == Some(name))
    };
    let placed = |object: &Object| {
        let mut value = object.value();
        value["metadata"]["namespace"] = name.namespace.as_str().into();
        value
    };
    let live = cluster.get(&path_of(name)).await?;
    let is_suspended = |chart: &Value| fields::annotation(chart, marks::SUSPEND) == Some("true");
    rendered.is_suspended = live.as_ref().is_some_and(is_suspended);
    let Some(mut object) = drafted(kinds::HELM_CHART).map(placed).or(live.clone()) else { return Ok(()) };
    crate::chart::k3s::syntax::inherit(&mut object, live.as_ref().unwrap_or(&Value::Null));
    let config = match (drafted(kinds::HELM_CHART_CONFIG), configs().id_of_live(&object)) {
        (Some(config), _) => Some(placed(config)),
        (None, id) if scene.prunes(&id) => None,
        (None, id) => cluster.get(&configs().path_of(&id)).await?,
    };
    let chart = Declared::read(&object)?;
    let is_input = |it: &&Object| matches!(&*it.kind, "Secret" | "ConfigMap") && !it.directives.create_only;
    let inputs: Vec<_> = scene.declared().filter(is_input).cloned().collect();
    let mut reader = Reader::new(cluster, &name.namespace).with_drafts(&inputs);
    let wanted = reader.read(&chart, config.as_ref(), settings).await?;
    let release = charts.releases().open(&name.name, target_namespace(&object), chart.spec.driver);
    let history = release.history().await?;
    let (mut untouched, mut inventory) =
        (release.stored_contents(&history).await?, ReleaseInventory::new(&scene.objects, name.clone()));
    inventory.set_contents(&untouched);
    if !history.is_deployed_at(&wanted) {
        let live = match &live {
            Some(chart) => live_inputs(scene.context, chart).await,
            None => None,
        };
        let live = live.as_ref().unwrap_or(&wanted);
        let deploy = Deploy { scene, release: &release, history: &history, wanted: &wanted, live, turn };
        let after = match deploy.foresee(&untouched, &mut inventory, rendered).await {
            Ok(after) => after,
            Err(failure) => return Err(mask_failure(&release, &wanted, failure).await),
        };
        untouched
            .items
            .retain(|old| after.items.iter().any(|new| (&new.id, &new.object) == (&old.id, &old.object)));
    }
    turn.cancelled().await;
    set_reading(scene, name, Reading::Current);
    if history.deployed().is_some() && chart.drift_mode(settings) == DriftMode::Correct {
        rendered.add(drift(scene, &release, &wanted, &inventory, &untouched.items).await);
    }
    Ok(())
}

/// An install or upgrade that is not carried out.
struct Deploy<'a> {
    scene: &'a Scene<'a>,
    release: &'a Release,
    history: &'a History,
    wanted: &'a Wanted,
    live: &'a Wanted,
    turn: &'a CancellationToken,
}

impl Deploy<'_> {
    /// Prints the plan. Returns what the release would have in place of `before`.
    async fn foresee(
        &self,
        before: &Contents,
        inventory: &mut ReleaseInventory,
        out: &mut Rendered,
    ) -> Result<Contents> {
        let Self { scene, release, history, wanted, live, turn } = *self;
        let (archive, _) = archives::load(release, history, wanted).await?;
        let (own_crds, patcher) = execute::read_bundled(release, &archive, wanted).await?;
        let mut crds = own_crds.clone();
        for drafted in scene.declared().filter(|object| object.is(kinds::CRD)) {
            crds.include(contents::of(release, &drafted.json).await?);
        }
        let operation = Operation::new(release, history, wanted, &archive, &patcher);
        let body = operation.render_assuming(&crds.items).await?;
        let upgrade =
            Upgrade { release, history, live, wanted, archive: &archive, rendered: &body, crds: &crds.items };
        let screen = &Box::pin(upgrade.screen()).await?;
        scene.plain_values.lock().insert(out.name.clone(), screen.values.clone());
        turn.cancelled().await;
        let for_crds = upgrade.may_have_secret_crds().then_some(screen);
        out.add(bundled(scene, release, wanted, &own_crds, inventory, for_crds).await?);
        let after = contents::of_next(release, &body).await?;
        let planned = Box::pin(execute::plan_deploy(&operation, &body, after, inventory)).await?;
        self.print(&planned, before, screen, out).await;
        let Planned { facts, plan, .. } = planned;
        let verb = if facts.is_upgrade { "upgrade" } else { "install" };
        let earlier = history.latest.as_ref().map(|latest| latest.body.hooks()).unwrap_or_default();
        out.add(hooks(&plan.hooks, verb, &contents::of_hooks(release, &earlier).await?.items, screen));

        // The charts and files after this one are judged as if it were deployed.
        let after = facts.rendered;
        let mut staying = after.clone();
        staying.items.retain(|item| before.contains(&item.id));
        inventory.set_contents(&staying);
        inventory.set_wanted(&after.items);
        inventory.mark_for_prune(&plan.drop);
        if !facts.is_upgrade {
            // What a failed install has made is swept after the first success.
            inventory.mark_for_prune(before.items.iter().filter(|item| !after.contains(&item.id)));
        }
        inventory.publish();
        let policy = PrunePolicy { includes_protected: wanted.prune_protected, ..PrunePolicy::default() };
        out.dropping = Some((release.signature(), inventory.tracked(), policy));
        Ok(after)
    }

    /// Adds what becomes of each object of the two manifests.
    async fn print(
        &self,
        Planned { facts, plan, pins, .. }: &Planned,
        before: &Contents,
        screen: &Screen,
        out: &mut Rendered,
    ) {
        for (id, mut change) in rendered::changes(&pins.set_in(before), &pins.set_in(&facts.rendered), screen)
        {
            let failure = plan.corrections.failing.iter().find(|(other, _)| *other == id).map(|(_, it)| it);
            let write = plan.corrections.write_ahead.iter().find(|(other, _)| *other == id).map(|(_, it)| it);
            let reason = plan.adopt.iter().find(|(other, _)| *other == id).map(|(_, it)| it);
            if let Some(failure) = failure {
                change.action = Action::Fail;
                change = change.because_of(mask_failure(self.release, self.wanted, failure.clone()).await);
            } else if let Some(Effect::Replaced(fields)) = write {
                change.action = Action::Replace;
                change = change.because(format!("{fields} is immutable"));
            } else if let Some(reason) = reason {
                change.action = Action::Adopt;
                change = change.because(reason);
            } else if screen.is_partly_blind && change.action == Action::Change {
                change = change.because(BLIND);
            }
            out.changes.push(((change.action == Action::Prune).then_some(id), change));
        }
        for refusal in &plan.refuse {
            let said = |action| PlannedChange::new(action, &refusal.id).because(&refusal.reason);
            match refusal.reason {
                RefusalReason::AwaitsHandover(_) | RefusalReason::Clash(..) => {
                    out.clashes.push((refusal.id.clone(), said(Action::Fail)))
                }
                RefusalReason::OtherRelease(_) | RefusalReason::Stranger => {
                    out.say_instead(said(Action::Fail))
                }
                RefusalReason::Terminating { .. } => out.say_instead(said(Action::Create)),
            }
        }
    }
}
