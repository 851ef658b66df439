//! An object stays while an owner whose wants are unknown might want it.

use manifestd_manifest::ObjectId;

use super::{Case, Rule};
use crate::{Cause, Doubt, Entry, Hold, Index, Owner, Purpose, Scope, Verdict};

pub(super) const RULE: Rule = Rule { name: "Might be wanted", is_wait: true, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let holds = holds(case.index, case.owner, case.id, case.entry, case.policy.purpose);
    holds.into_iter().find(|hold| !case.is_overridden(hold)).map(Verdict::Hold)
}

pub(super) fn holds(index: &Index, who: &Owner, id: &ObjectId, entry: &Entry, purpose: Purpose) -> Vec<Hold> {
    let is_own = |owner: &Owner, doubt: &Doubt| match &doubt.scope {
        Scope::Chart { input, .. } => {
            owner == who || index.charts_of(input).iter().all(|chart| index.is_own_chart(who, chart))
        }
        _ => owner == who,
    };
    let counts = |(owner, doubt): &(Owner, Doubt)| match purpose {
        Purpose::Prune => true,
        Purpose::Free => !is_own(owner, doubt),
        // A rollback deletes what its attempt has just made, and a reinstall makes it all anew. Neither can wait.
        Purpose::Recover | Purpose::Unlock => {
            !matches!(doubt.scope, Scope::Chart { .. } | Scope::DropsOf { .. })
        }
        Purpose::Finish => false,
    };
    // What a HelmChart has on record is for the drops of its next revision, and not for the way there.
    let awaits = if purpose == Purpose::Prune { index.awaits_of(who, entry) } else { entry.awaits().clone() };
    let doubts =
        index.doubts_on(who, id, &awaits).into_iter().filter(|(_, doubt)| doubt.cause != Cause::Unread);
    doubts.filter(counts).map(|(owner, doubt)| Hold::MightBeWanted(owner, doubt)).collect()
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("a broken file names it", file().broken_file("name: x"), MIGHT),
        ("it names another", file().broken_file("name: y"), "Delete"),
        ("the order has seen it", file().broken_file("name: x").ordered(), "Delete"),
        ("no order outruns the commit", file().uncommitted_file("name: x").ordered(), MIGHT),
        ("it broke after the order", file().ordered().broken_file("name: x"), MIGHT),
        ("a recovery", release().broken_file("name: x").purpose(Purpose::Recover), MIGHT),
        ("a chart is under way", file().undeployed(other_chart(), Attempt::UnderWay), MIGHT),
        ("it has just failed", file().undeployed(other_chart(), Attempt::Failed), MIGHT),
        ("it failed before the drop", file().undeployed(other_chart(), Attempt::Marked), "Delete"),
        (
            "it failed with the drop",
            file().undeployed(other_chart(), Attempt::Marked).awaiting(other_chart()),
            MIGHT,
        ),
        ("it is deployed by now", file().deployed(other_chart()).awaiting(other_chart()), "Delete"),
        ("the release itself has failed", release().undeployed(own_chart(), Attempt::Marked), MIGHT),
        (
            "and recovers",
            release().undeployed(own_chart(), Attempt::UnderWay).purpose(Purpose::Recover),
            "Delete",
        ),
        (
            "two charts recover at once",
            release().undeployed(other_chart(), Attempt::UnderWay).purpose(Purpose::Recover),
            "Delete",
        ),
        (
            "its own change needs the place",
            release().undeployed(own_chart(), Attempt::UnderWay).purpose(Purpose::Free),
            "Delete",
        ),
        (
            "another chart may want that",
            release().undeployed(other_chart(), Attempt::UnderWay).purpose(Purpose::Free),
            MIGHT,
        ),
        (
            "a chart without a file, beside another",
            release().undeployed(other_chart(), Attempt::Failed),
            MIGHT,
        ),
        ("the same in another namespace", release().undeployed(far_chart(), Attempt::Failed), "Delete"),
        ("that one holds a file's drops", file().undeployed(far_chart(), Attempt::Failed), MIGHT),
        (
            "a file wants the chart back during its uninstall",
            release().ending().unapplied(ObjectId::of_chart(&name("own"))),
            "Delete",
        ),
        ("which holds other drops", file().ending().unapplied(ObjectId::of_chart(&name("own"))), MIGHT),
        (
            "its config may be the fault",
            file().of(config("other")).undeployed(other_chart(), Attempt::Failed),
            "Delete",
        ),
        (
            "a webhook locks the chart out",
            file().undeployed(other_chart(), Attempt::UnderWay).purpose(Purpose::Unlock),
            "Delete",
        ),
        (
            "an uninstall waits for the config",
            file().of(config("other")).ending().unapplied(ObjectId::of_chart(&name("own"))),
            "Delete",
        ),
        ("a config has yet to go", release().deployed(own_chart()).unremoved(config("own")), MIGHT),
        (
            "two configs go at once",
            file().of(config("other")).deployed(own_chart()).deployed(other_chart()).unremoved(config("own")),
            "Delete",
        ),
        ("a chart's change is rolled back", file().set_aside(own_chart()), MIGHT),
        ("and so is the file that drops it", file().set_aside(own_chart()).going_back(), "Delete"),
        ("the same server changes a chart", file().backed_by(&["a"]).ahead_on("a", &["b"]), MIGHT),
        ("a chart of its file drops it", release().backed_by(&["a"]).ahead_on("a", &["b"]), MIGHT),
        ("and recovers", release().backed_by(&["a"]).ahead_on("a", &[]).purpose(Purpose::Recover), "Delete"),
        (
            "another server has the drop without that",
            file().backed_by(&["a", "b"]).ahead_on("a", &["b"]),
            "Delete",
        ),
        ("that server does not have the drop", file().backed_by(&["c"]).ahead_on("a", &["b"]), "Delete"),
        ("no chart reads the config", file().unremoved(config("nobody")), "Delete"),
    ]
}
