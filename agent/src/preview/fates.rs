//! Prints what the rules for deleting decide.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::change::{Action, Dropped, PlannedChange};
use crate::cluster::Cluster;
use crate::manifest::{Object, ObjectId, kinds};
use crate::objects::drift::DriftTracker;
use crate::objects::prune::Pruner;
use crate::objects::{Effect, ObjectChange, Objects, Writer};
use crate::ownership::{Hold, Inventory, OtherClaims, PrunePolicy, Verdict, Wants};

/// What becomes of the dropped objects in `inventory`, but for those that are gone or someone else's.
pub async fn fates(
    writer: &Writer<'_>,
    inventory: &Inventory,
    policy: PrunePolicy,
) -> Vec<(ObjectId, PlannedChange)> {
    let judged = Pruner::default().judge(writer, inventory, &policy).await;
    let fate = |id: &ObjectId, effect| {
        let keep = |why: String| PlannedChange::new(Action::Keep, id).because(why);
        let index = writer.objects.index();
        Some(match (index.other_claims(writer.owner, id), effect) {
            (OtherClaims::Declared(other), _)
                if !other.is_chart() && index.claims(&other).is_some_and(|it| !it.applies_here) =>
            {
                keep(format!("{other} declares it, and takes it over once that applies"))
            }
            // From file to file, nothing about it changes.
            (OtherClaims::Declared(other) | OtherClaims::Taken(other), _)
                if !other.is_chart() && !writer.owner.is_chart() =>
            {
                return None;
            }
            (OtherClaims::Declared(other) | OtherClaims::Taken(other), _) => {
                keep(format!("handed over to {other}"))
            }
            (_, Effect::Failed(failure)) => PlannedChange::new(Action::Fail, id).because_of(failure),
            (_, Effect::Judged(Verdict::Disown)) => keep("released, as someone else made it".into()),
            (_, Effect::Judged(Verdict::Hold(hold))) if hold.awaits_its_turn() => {
                PlannedChange::new(Action::Prune, id).because(format!("later, as {}", hold.cause()))
            }
            (_, Effect::Judged(Verdict::Hold(why))) => keep(why.to_string()),
            (_, Effect::Judged(Verdict::Keep(why))) => keep(why.to_string()),
            (_, Effect::Judged(Verdict::Terminating(why))) => keep(why),
            (_, Effect::Judged(Verdict::Delete | Verdict::Deferred(_))) if id.is(kinds::HELM_CHART) => {
                PlannedChange::new(Action::Prune, id).because("its release is uninstalled")
            }
            (_, Effect::Judged(Verdict::Delete | Verdict::Deferred(_))) => {
                PlannedChange::new(Action::Prune, id)
            }
            _ => return None,
        })
    };
    let mut fates = Vec::new();
    for ObjectChange { id, effect, .. } in judged {
        let is_needed = matches!(effect, Effect::Judged(Verdict::Hold(Hold::Needed(_))));
        let is_reserved = match &effect {
            Effect::Judged(Verdict::Hold(Hold::Declared(other))) => {
                !other.is_chart() && writer.objects.index().claims(other).is_some_and(|it| !it.applies_here)
            }
            effect => matches!(effect, Effect::Judged(Verdict::Hold(Hold::MightBeWanted(..)))),
        };
        let Some(change) = fate(&id, effect) else { continue };
        let needed = is_needed.then(|| (writer.signature.clone(), inventory.clone(), policy.clone()));
        let dropped =
            Dropped { owner: writer.owner.clone(), id: id.clone(), is_old: false, is_reserved, needed };
        fates.push((id, PlannedChange { dropped: Some(dropped.into()), ..change }));
    }
    fates.sort_by(|(a, _), (b, _)| a.cmp(b));
    fates
}

/// Judges again each Namespace and CRD that is needed, once all that `changes` prune is gone.
pub async fn free_needed(objects: &Objects, cluster: &Cluster, mut changes: Vec<&mut PlannedChange>) {
    if changes.iter().all(|change| change.dropped.as_ref().is_none_or(|it| it.needed.is_none())) {
        return;
    }
    let mut gone = BTreeMap::<_, HashSet<_>>::new();
    for change in changes.iter().filter(|change| change.action == Action::Prune) {
        if let Some(dropped) = &change.dropped {
            gone.entry(dropped.owner.clone()).or_default().insert(dropped.id.clone());
        }
    }
    for (owner, ids) in &gone {
        let Some(mut claims) = objects.index().claims(owner).cloned() else { continue };
        Arc::make_mut(&mut claims.tracked).0.retain(|id, _| !ids.contains(id));
        // A release that is uninstalled still declares them.
        let stays = |object: &&Object| !ObjectId::in_either_scope(object).iter().any(|id| ids.contains(id));
        let declared = claims.declared().iter().filter(stays).cloned().collect();
        claims.wants = Wants::new(declared, claims.wants.doubts().to_vec());
        objects.claim(owner, claims);
    }
    for change in &mut changes {
        let Some(Dropped { owner, id, needed, .. }) = change.dropped.as_deref_mut() else { continue };
        let Some((signature, mut inventory, policy)) = needed.take() else { continue };
        inventory.0.retain(|other, _| gone.get(owner).is_none_or(|ids| !ids.contains(other)));
        let tracker = DriftTracker::blind();
        let again = fates(&objects.writer(cluster, owner, &signature, &tracker), &inventory, policy).await;
        if again.iter().any(|(other, fate)| other == id && fate.action == Action::Prune) {
            change.action = Action::Prune;
            change.message = None;
            change.wait_for("once what needs it is gone");
        }
    }
}
