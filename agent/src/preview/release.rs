//! What a release does besides changing its manifest: `crds/`, hooks, drift repair and the uninstall.

use serde_json::Value;

use super::fates::fates;
use super::findings::Reason;
use super::scene::Scene;
use super::{Action, PlannedChange, contrast, rendered, shown};
use crate::chart::k3s::claim;
use crate::chart::{Charts, Ending};
use crate::cluster::fields;
use crate::helm::execute::{self, Author};
use crate::helm::helmchart::{name_of, path_of, target_namespace};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::plan::UninstallPlan;
use crate::helm::release::{Contents, Item, Release, RenderedHook, contents};
use crate::helm::secrecy::{PlainValues, Screen};
use crate::helm::spec::{self, Spec};
use crate::helm::wanted::Wanted;
use crate::manifest::ObjectId;
use crate::objects::drift::{DriftTracker, inspect};
use crate::objects::{self, Effect, Signature};
use crate::ownership::{Inventory, WriteAccess};
use crate::runtime::{Failure, Result};
use crate::subject::ChartName;

/// A dry run of the chart's `crds/`. With a `screen`, they may hold secrets.
pub async fn bundled(
    scene: &Scene<'_>,
    release: &Release,
    wanted: &Wanted,
    crds: &Contents,
    inventory: &mut ReleaseInventory,
    screen: Option<&Screen>,
) -> Result<Vec<PlannedChange>> {
    let release = Release { cluster: scene.cluster.clone(), ..release.clone() };
    let (applied, left) = execute::apply_bundled(&release, wanted, crds, inventory, async { Ok(()) }).await?;
    let shown = |objects::ObjectChange { id, effect, sides, .. }| {
        let declared = crds.items.iter().find(|item| item.id == id)?.declared()?;
        let (before, after) = *sides?;
        let mut sides = shown::sides(&declared, before, after, &PlainValues::default());
        if let Some(screen) = screen {
            let [before, after] =
                contrast::masked([sides.before.as_ref(), Some(&sides.after)], |it| screen.mask(it));
            sides = shown::Sides { before, after: after? };
        }
        let action = if effect == Effect::Created { Action::Create } else { Action::Change };
        (sides.before.as_ref() != Some(&sides.after))
            .then(|| PlannedChange::new(action, id).because("from crds/").showing(sides))
    };
    let left = left.into_iter().map(|note| PlannedChange {
        concern: note.concern,
        ..PlannedChange::new(Action::Keep, note.object).because(note.message)
    });
    Ok(applied.into_iter().filter_map(shown).chain(left).collect())
}

/// The hooks that `operation` runs, each against its form among the `earlier` ones.
pub fn hooks(
    hooks: &[RenderedHook],
    operation: &str,
    earlier: &[Item],
    screen: &Screen,
) -> Vec<PlannedChange> {
    let mut changes = Vec::new();
    for RenderedHook { hook, items } in hooks {
        let events: Vec<_> = hook.events().filter(|event| event.ends_with(operation)).collect();
        let message = events.join(" and ") + " hook";
        if items.is_empty() {
            changes.push(PlannedChange::new(Action::Run, &hook.path).because(&message));
        }
        for item in items {
            let old = earlier.iter().find(|old| old.id == item.id).map(|old| &old.object);
            let change = rendered::change(&item.id, old, Some(&item.object), screen);
            let change = change.unwrap_or_else(|| PlannedChange::new(Action::Run, &item.id));
            changes.push(PlannedChange { action: Action::Run, ..change }.because(&message));
        }
    }
    changes
}

/// The repairs that `items` need.
pub async fn drift(
    scene: &Scene<'_>,
    release: &Release,
    wanted: &Wanted,
    inventory: &ReleaseInventory,
    items: &[Item],
) -> Vec<PlannedChange> {
    let release = Release { cluster: scene.cluster.clone(), ..release.clone() };
    let author = Author::new(&release, inventory, &wanted.allowances, items);
    let writer = author.writer();
    let is_its_own = |target: &objects::ApplyTarget<'_>| {
        let own = inventory.recorded.0.get(&target.id);
        let access = scene.objects.index().access(writer.owner, &target.id, Some(target.object), own);
        !matches!(access, WriteAccess::Clash(..) | WriteAccess::Share(_) | WriteAccess::Undecided(_))
    };
    let (_, repairs) = inspect(&writer, author.targets().filter(is_its_own).collect()).await;
    let change = |repair: &objects::drift::Repair<'_>| {
        let action = if repair.finding.is_deletion() { Action::Create } else { Action::Change };
        PlannedChange::new(action, &repair.target.id)
            .because(format!("drift is repaired: {}", repair.finding))
    };
    repairs.iter().map(change).collect()
}

/// What deleting a HelmChart does besides deleting the objects of its release.
pub struct Uninstall {
    /// The marks on those objects. `None` if none of them is going to be deleted.
    pub signature: Option<Signature>,
    /// The hooks that run, and what stays.
    pub changes: Vec<PlannedChange>,
}

/// Prints the plan for deleting the live `chart`.
pub async fn plan_of_uninstall(charts: &Charts, chart: &Value) -> Result<Uninstall> {
    Ok(match charts.foresee_uninstall(chart).await? {
        Ending::Spared(why) => {
            let stays = PlannedChange::new(Action::Keep, format!("the release of {}", name_of(chart)));
            Uninstall { signature: None, changes: vec![stays.because(format!("kept, as {why}"))] }
        }
        Ending::Uninstalled(release, plan) => {
            Uninstall { signature: Some(release.signature()), changes: besides_objects(&plan) }
        }
    })
}

/// What deleting the live `chart` does if helm-controller has it. That runs a plain `helm uninstall`, which knows
/// none of the agent's rules.
pub async fn uninstall_by_helm_controller(charts: &Charts, chart: &Value) -> Result<Vec<PlannedChange>> {
    if !claim::was_helm_controllers(chart) || fields::annotation(chart, claim::UNMANAGED).is_some() {
        return Ok(Vec::new());
    }
    let spec: Spec = spec::decode("HelmChart", chart).unwrap_or_default();
    let release = charts.releases().open(fields::name(chart), target_namespace(chart), spec.driver);
    let Some(latest) = release.history().await?.latest else { return Ok(Vec::new()) };
    let mut changes = besides_objects(&execute::plan_uninstall(&release, None).await?);
    let items = contents::of(&release, &latest.body.manifest()).await?.items;
    for (item, _) in contents::live(&release, &items).await? {
        changes.push(match fields::annotation(&item.object, "helm.sh/resource-policy") {
            Some(_) => {
                PlannedChange::new(Action::Keep, &item.id).because("kept, as it has helm.sh/resource-policy")
            }
            None => PlannedChange::new(Action::Prune, &item.id).because("helm-controller uninstalls it"),
        });
    }
    Ok(changes)
}

/// The hooks that run, and what stays though no manifest has it.
fn besides_objects(plan: &UninstallPlan) -> Vec<PlannedChange> {
    // Compared with themselves, the hooks show no content.
    let same: Vec<_> = plan.hooks.iter().flat_map(|hook| hook.items.clone()).collect();
    let mut changes = hooks(&plan.hooks, "delete", &same, &Screen::default());
    changes.extend(plan.stay.iter().map(|(id, why)| PlannedChange::new(Action::Keep, id).because(why)));
    changes
}

pub fn unreadable(name: &ChartName, why: &Failure) -> PlannedChange {
    PlannedChange::new(Action::Fail, name).because(format!("its release cannot be read: {why}"))
}

/// What follows from pruning the HelmChart `id`.
pub async fn uninstall(scene: &Scene<'_>, charts: &Charts, id: &ObjectId) -> Vec<PlannedChange> {
    let Some(name) = id.chart() else { return Vec::new() };
    let changes =
        try_uninstall(scene, charts, &name).await.unwrap_or_else(|why| vec![unreadable(&name, &why)]);
    changes.into_iter().map(|change| PlannedChange { chart: Some(name.to_string()), ..change }).collect()
}

async fn try_uninstall(scene: &Scene<'_>, charts: &Charts, name: &ChartName) -> Result<Vec<PlannedChange>> {
    let Some(chart) = scene.cluster.get(&path_of(name)).await? else { return Ok(Vec::new()) };
    let owner = name.into();
    // The release of another controller has no claims.
    let Some(tracked) = scene.objects.index().claims(&owner).map(|claims| claims.tracked.clone()) else {
        return uninstall_by_helm_controller(charts, &chart).await;
    };
    let Uninstall { signature, mut changes } = plan_of_uninstall(charts, &chart).await?;
    let Some(signature) = signature else { return Ok(changes) };
    let mut inventory = Inventory::clone(&tracked);
    inventory.drop_all();
    let tracker = DriftTracker::blind();
    let writer = scene.objects.writer(&scene.cluster, &owner, &signature, &tracker);
    let fates = fates(&writer, &inventory, crate::chart::policy_of(&chart)).await;
    let reserved = fates.iter().find(|(_, fate)| fate.dropped.as_ref().is_some_and(|it| it.is_reserved));
    let held = reserved.map(|(id, _)| {
        let change =
            PlannedChange::new(Action::Fail, name).because(format!("its uninstall waits, as {id} is kept"));
        PlannedChange { reason: Some(Reason::UninstallHeld), ..change }
    });
    for (_, mut fate) in fates {
        // An uninstall deletes all or nothing.
        if held.is_some() && fate.action == Action::Prune {
            fate.wait_for("once the uninstall goes on");
        }
        changes.push(fate);
    }
    changes.extend(held);
    Ok(changes)
}
