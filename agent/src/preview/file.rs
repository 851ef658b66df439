//! What a file's plan would do, carried out on a handle that stores nothing.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::placing::Placed;
use super::scene::{CRD_CHANGES, Scene};
use super::{Action, PlannedChange, shown};
use crate::addon::apply::plan::{self, Facts};
use crate::addon::{commands, discover};
use crate::manifest::{DriftMode, Object, ObjectId};
use crate::objects::adopt::Adoption;
use crate::objects::drift::DriftTracker;
use crate::objects::unique::is_rival;
use crate::objects::{self, ApplyTarget, Effect, Signature, Writer, apply};
use crate::ownership::{Hold, PruneGate, PrunePolicy};
use crate::runtime::StatusReason;
use crate::site::desired::Condition;

/// The changes to the objects that `draft` declares, and to those that it drops.
pub async fn changes(
    scene: &Scene<'_>,
    draft: &Placed,
) -> (Vec<PlannedChange>, Vec<(ObjectId, PlannedChange)>) {
    let (context, owner, tracker) = (scene.context, (&draft.path).into(), DriftTracker::blind());
    let signature = Signature::Addon(draft.standing.addon.clone().unwrap_or("new".into()));
    context.crds.installed().await;
    let writer = &Writer {
        siblings: &draft.objects,
        finish: &|id, body| crate::chart::prepare_for_apply(id, body, context),
        ..scene.objects.writer(&scene.cluster, &owner, &signature, &tracker)
    };
    let objects: Vec<_> = draft.objects.iter().collect();
    let kinds = discover(writer, &objects).await;
    let steps = plan::plan(
        &objects,
        &Facts {
            owner: &owner,
            inventory: &draft.inventory,
            index: &scene.objects.index(),
            kinds: &kinds,
            backoffs: &HashMap::new(),
            suspicion: &|_| None,
            is_blocked: &|_| false,
            must_wait: &|_| false,
            drift: DriftMode::Correct,
            now: tokio::time::Instant::now(),
            age: Duration::MAX,
            has_settled: true,
            is_quiet: true,
            is_carried_over: false,
        },
    );
    // The watches spare a dry run. Drift that they have yet to show is repaired with or without the change.
    let in_order = if draft.standing.hold.is_none() {
        commands::in_order(scene.addons, &draft.path)
    } else {
        HashSet::new()
    };
    let (mut targets, mut applied) = (Vec::new(), Vec::new());
    for plan::Step { object, id, action } in steps {
        let is_repaired = object.directives.drift.unwrap_or(context.settings.drift) == DriftMode::Correct;
        match action {
            plan::Action::Check(_) if is_repaired && in_order.contains(&id) => {}
            plan::Action::Write(target) | plan::Action::Check(target) | plan::Action::InOrder(target) => {
                targets.push(target)
            }
            plan::Action::Fail(_)
                if gets_its_kind(scene, object)
                    && !matches!(kinds[&(&*object.api_version, &*object.kind)], Ok(Some(_))) =>
            {
                let change = unchecked(scene, draft, &id, object, "its CRD does not exist yet");
                applied.push((object.position.line, change));
            }
            plan::Action::Fail(failure) | plan::Action::Clash { failure, .. } => {
                applied.push((object.position.line, PlannedChange::new(Action::Fail, id).because_of(failure)))
            }
            plan::Action::Wait(_) | plan::Action::BackOff => {}
        }
    }
    let dry_runs = apply::apply(writer, &mut targets, true).await;
    for (ApplyTarget { object, .. }, change) in targets.iter().zip(dry_runs) {
        let shown = match &change.effect {
            Effect::Failed(failure) if scene.may_come_to_accept(&change.id, failure).await => {
                Some(unchecked(scene, draft, &change.id, object, CRD_CHANGES))
            }
            _ => shown_as(scene, draft, object, change),
        };
        applied.extend(shown.map(|change| (object.position.line, change)));
    }
    applied.sort_by_key(|(line, _)| *line);
    let applied: Vec<_> = applied.into_iter().map(|(_, change)| change).collect();

    let is_failing = applied.iter().any(|change| change.action == Action::Fail);
    let is_kept = scene.keeps(draft);
    let mut dropped = Vec::new();
    let gate = match draft.file.as_ref().map(|file| &file.condition) {
        Some(Condition::Broken(_)) => PruneGate::Closed(Hold::FileBroken),
        Some(Condition::Held(_)) => PruneGate::Closed(Hold::FileHeld),
        _ => PruneGate::Open,
    };
    let policy = PrunePolicy { gate, ..PrunePolicy::default() };
    for (id, mut change) in super::fates::fates(writer, &draft.inventory, policy).await {
        let was_dropped = draft.standing.inventory.0.get(&id).is_some_and(|entry| entry.is_dropped());
        if let Some(dropped) = &mut change.dropped {
            dropped.is_old = was_dropped;
            dropped.needed.take_if(|_| is_kept);
        }
        let fate = match change.action {
            // The draft changes nothing about it.
            _ if was_dropped && is_kept => continue,
            Action::Prune if is_kept && draft.file.is_none() => PlannedChange::new(Action::Keep, &id)
                .because("its file is removed, and --on-file-removal is keep"),
            Action::Prune if is_kept => PlannedChange::new(Action::Keep, &id)
                .because("a full disk can leave a file empty; to empty one, leave a comment in it"),
            Action::Prune if is_failing => change.once("once the rest of the file applies"),
            _ => change,
        };
        dropped.push((id, fate));
    }
    (applied, dropped)
}

/// `None` if nothing would change.
fn shown_as(
    scene: &Scene<'_>,
    draft: &Placed,
    object: &Object,
    objects::ObjectChange { id, effect, sides, .. }: objects::ObjectChange,
) -> Option<PlannedChange> {
    let gets_its_namespace = || id.namespace.as_ref().is_some_and(|name| scene.provided.has_namespace(name));
    let (mut before, after) = sides.map(|sides| *sides).unwrap_or_default();
    let change = match effect {
        Effect::Failed(failure)
            if failure.reason == StatusReason::NamespaceMissing && gets_its_namespace() =>
        {
            return Some(unchecked(scene, draft, &id, object, "its namespace does not exist yet"));
        }
        Effect::Failed(failure)
            if let Some((old, _)) = draft
                .inventory
                .dropped()
                .find(|(old, entry)| !entry.pinned && is_rival(&id, &failure, old)) =>
        {
            let change = PlannedChange::new(Action::Create, &id).because(format!("once {old} is pruned"));
            return Some(change.showing(scene.sides(object, None, object.value())));
        }
        Effect::Failed(failure) if after.is_null() => {
            return Some(PlannedChange::new(Action::Fail, id).because_of(failure));
        }
        Effect::Created => PlannedChange::new(Action::Create, &id),
        Effect::Updated => PlannedChange::new(Action::Change, &id),
        Effect::Adopted(Adoption::Borrowed) => PlannedChange::new(Action::Adopt, &id)
            .because("someone else made it, so it is borrowed and never pruned"),
        Effect::Adopted(_) => PlannedChange::new(Action::Adopt, &id)
            .because("fields that its earlier owner set, and the file does not, go too"),
        Effect::Replaced(fields) => {
            before = before.map(|live| shown::within(live, &after));
            PlannedChange::new(Action::Replace, &id).because(format!("{fields} is immutable"))
        }
        Effect::Failed(failure) => {
            before = before.map(|live| shown::within(live, &after));
            PlannedChange::new(Action::Fail, &id).because_of(failure)
        }
        _ => return None,
    };
    let sides = scene.sides(object, before, after);
    (change.action != Action::Change || sides.before.as_ref() != Some(&sides.after))
        .then(|| change.showing(sides))
}

/// Whether the cluster would serve the kind of `object` by then.
fn gets_its_kind(scene: &Scene<'_>, object: &Object) -> bool {
    let id = ObjectId::as_written(object);
    // The agent installs these two when it starts.
    let is_the_agents = &*object.api_version == "helm.cattle.io/v1" && id.chart().is_some();
    is_the_agents || scene.provided.definition_of(&id).is_some_and(|crd| crd.serves(&object.api_version))
}

fn unchecked(scene: &Scene<'_>, draft: &Placed, id: &ObjectId, object: &Object, why: &str) -> PlannedChange {
    let has_it = |id: &ObjectId| draft.inventory.0.get(id).is_some_and(|entry| entry.uid.is_some());
    let action =
        if ObjectId::in_either_scope(object).iter().any(has_it) { Action::Change } else { Action::Create };
    let change = PlannedChange::new(action, id).because(format!("not validated, as {why}"));
    change.showing(scene.sides(object, None, object.value()))
}
