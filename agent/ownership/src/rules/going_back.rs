//! Going back deletes only what the change itself has created, and nothing that holds data.

use manifestd_manifest::{ObjectId, kinds};

use super::{Case, Rule};
use crate::{Entry, Hold, Index, Owner, PrunePolicy, Purpose, Spared, Verdict};

pub(super) const RULE: Rule = Rule { name: "Going back", is_wait: true, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    if case.policy.purpose != Purpose::Prune {
        return None;
    }
    let takes_data_along = case.id.is(kinds::HELM_CHART) && case.prune_mark() == Some(true);
    let hold = hold(case.index, case.owner, case.id, case.entry, case.policy, takes_data_along)?;
    (!case.is_overridden(&hold)).then_some(Verdict::Hold(hold))
}

pub(super) fn hold(
    index: &Index,
    who: &Owner,
    id: &ObjectId,
    entry: &Entry,
    policy: &PrunePolicy,
    takes_data_along: bool,
) -> Option<Hold> {
    if !index.is_going_back(who) {
        return None;
    }
    let release =
        id.chart().filter(|_| id.is(kinds::HELM_CHART)).and_then(|chart| index.claims(&Owner::Chart(chart)));
    // A chart that the earlier content lacks stays as the change has made it, which may have dropped this.
    // The record shows that on every server, also on one that has yet to load the earlier content.
    let is_dropped = |chart| index.holders(&ObjectId::of_chart(chart)).all(|(_, entry)| entry.is_dropped());
    let is_left_changed = !policy.is_removal && who.chart().is_some_and(is_dropped);
    let spared = if entry.taken_over || is_left_changed {
        Spared::TakenOver
    } else if id.is_protected() || takes_data_along {
        Spared::Protected
    } else if release.is_some_and(|claims| claims.tracked.0.values().any(|entry| entry.taken_over)) {
        Spared::HasTakenOver
    } else {
        return None;
    };
    Some(Hold::GoingBack(who.clone(), spared))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    const HELD: &str = "Hold(GoingBack";
    let taken = |scene: Scene| scene.entry(|it| it.taken_over = true);
    let chart = || ObjectId::of_chart(&name("own"));
    let left_behind = |scene: Scene| {
        scene.index(|index| {
            index.set(&own_file(), Claims { is_going_back: true, ..dropping(&[chart()]) });
            read(index, &name("own"), dropping(&[map("x")]), Reading::Current);
        })
    };
    let with_an_heirloom = |index: &mut Index| {
        let tracked = Inventory([(map("y"), Entry { taken_over: true, ..applied() })].into());
        read(index, &name("own"), Claims { tracked: tracked.into(), ..having(&[]) }, Reading::Current);
    };
    vec![
        ("the change has created it", file().going_back(), "Delete"),
        ("the change has taken it over", taken(file()).going_back(), HELD),
        ("so has a chart of the file", taken(release()).going_back(), HELD),
        ("a chart that the change has taken over drops it", left_behind(release().going_back()), HELD),
        ("that chart is uninstalled", left_behind(release().going_back()).removal(), "Delete"),
        ("a later change drops it", taken(file()), "Delete"),
        ("the order has seen it", taken(file()).going_back().ordered(), "Delete"),
        ("the earlier content needs its place", taken(file()).going_back().purpose(Purpose::Free), "Delete"),
        ("a claim that may be pruned", file().of(claim()).marked(true).going_back(), HELD),
        ("a new chart", file().of(chart()).going_back(), "Delete"),
        ("one that would take its claims along", file().of(chart()).marked(true).going_back(), HELD),
        ("one that has taken an object over", file().of(chart()).going_back().index(with_an_heirloom), HELD),
    ]
}
