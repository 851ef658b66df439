//! Prints what the rules for deleting decide.

use super::change::{Action, PlannedChange};
use crate::manifest::{ObjectId, kinds};
use crate::objects::prune::Pruner;
use crate::objects::{Effect, Writer};
use crate::ownership::{Inventory, OtherClaims, PrunePolicy, Verdict};

/// What becomes of the dropped objects in `inventory`, but for those that are gone or someone else's.
pub async fn fates(
    writer: &Writer<'_>,
    inventory: &Inventory,
    policy: PrunePolicy,
) -> Vec<(ObjectId, PlannedChange)> {
    let judged = Pruner::default().judge(writer, inventory, &policy).await;
    let fate = |id: &ObjectId, effect| {
        let keep = |why: String| PlannedChange::new(Action::Keep, id).because(why);
        Some(match (writer.objects.index().other_claims(writer.owner, id), effect) {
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
    let mut fates: Vec<_> =
        judged.into_iter().filter_map(|it| Some((it.id.clone(), fate(&it.id, it.effect)?))).collect();
    fates.sort_by(|(a, _), (b, _)| a.cmp(b));
    fates
}
