//! What a release does besides changing its manifest: `crds/`, hooks, drift repair and the uninstall.

use super::{Action, PlannedChange, Scene, contrast, fates, rendered, shown};
use crate::chart::Charts;
use crate::chart::inputs::{Declared, target_namespace};
use crate::helm::helmchart::path_of;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{self, Author, Body, Contents, Item, Release, contents};
use crate::helm::secrecy::{PlainValues, Screen};
use crate::helm::wanted::Wanted;
use crate::manifest::ObjectId;
use crate::objects::drift::{DriftTracker, inspect};
use crate::objects::{self, Effect};
use crate::ownership::{Inventory, WriteAccess};
use crate::runtime::Result;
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
    let (applied, left) = release::apply_bundled(&release, wanted, crds, inventory, async { Ok(()) }).await?;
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

/// The hooks of `body` that `operation` runs, each against its form in `earlier`.
pub async fn hooks(
    release: &Release,
    operation: &str,
    (earlier, body): (Option<&Body>, &Body),
    screen: &Screen,
) -> Result<Vec<PlannedChange>> {
    let (before, mut changes) =
        (contents::of_hooks(release, &earlier.map(Body::hooks).unwrap_or_default()).await?, Vec::new());
    for hook in body.hooks().iter().filter(|hook| hook.runs_on(operation)) {
        let events: Vec<_> = hook.events().filter(|event| event.ends_with(operation)).collect();
        for item in contents::of_hooks(release, [hook]).await?.items {
            let old = before.items.iter().find(|old| old.id == item.id).map(|old| &old.object);
            let change = rendered::change(&item.id, old, Some(&item.object), screen);
            let change = change.unwrap_or_else(|| PlannedChange::new(Action::Run, &item.id));
            changes.push(
                PlannedChange { action: Action::Run, ..change }.because(events.join(" and ") + " hook"),
            );
        }
    }
    Ok(changes)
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

/// What follows from pruning the HelmChart `id`.
pub async fn uninstall(scene: &Scene<'_>, charts: &Charts, id: &ObjectId) -> Vec<PlannedChange> {
    let Some(name) = id.chart() else { return Vec::new() };
    let changes = try_uninstall(scene, charts, &name).await.unwrap_or_else(|why| {
        vec![PlannedChange::new(Action::Fail, &name).because(format!("its release cannot be read: {why}"))]
    });
    changes.into_iter().map(|change| PlannedChange { chart: Some(name.to_string()), ..change }).collect()
}

async fn try_uninstall(scene: &Scene<'_>, charts: &Charts, name: &ChartName) -> Result<Vec<PlannedChange>> {
    let Some(object) = scene.cluster.get(&path_of(name)).await? else { return Ok(Vec::new()) };
    let (chart, owner, tracker) = (Declared::read(&object)?, name.into(), DriftTracker::blind());
    // The release of another controller has no claims.
    let Some(tracked) = scene.objects.index().claims(&owner).map(|claims| claims.tracked.clone()) else {
        return Ok(Vec::new());
    };
    let mut inventory = Inventory::clone(&tracked);
    inventory.drop_all();
    let release =
        charts.release(&name.name, target_namespace(&object), chart.spec.driver, &scene.context.shutdown);
    let mut changes = match release.history().await?.latest {
        Some(latest) => {
            hooks(&release, "delete", (Some(&latest.body), &latest.body), &Screen::default()).await?
        }
        None => Vec::new(),
    };
    let policy = crate::chart::policy_of(&object);
    let signature = release.signature();
    let writer = scene.objects.writer(&scene.cluster, &owner, &signature, &tracker);
    changes.extend(fates(&writer, &inventory, policy).await.into_iter().map(|(_, fate)| fate));
    Ok(changes)
}
