//! Nothing is deleted until every owner has been read, as after a restart. No order lifts that: it ends by itself.

use super::{Case, Rule};
use crate::{Cause, Deferral, Listing, Purpose, Verdict};

pub(super) const RULE: Rule = Rule { name: "Unread", is_wait: true, check };

fn check(case: &Case<'_>) -> Option<Verdict> {
    let is_exempt = match case.policy.purpose {
        Purpose::Finish => true,
        // What a failed attempt has made is no other release's, unless that lives in it.
        Purpose::Recover => !case.id.is_protected(),
        Purpose::Prune | Purpose::Free | Purpose::Unlock => false,
    };
    if is_exempt {
        return None;
    }
    let what = match case.index.unlisted() {
        Some(Listing::Addons) => "the list of Addons".into(),
        Some(Listing::HelmCharts) => "the list of HelmCharts".into(),
        None => {
            let doubts = case.index.doubts_on(case.owner, case.id, case.entry.awaits());
            let mut unread = doubts.into_iter().filter(|(_, doubt)| doubt.cause == Cause::Unread);
            let (owner, _) =
                unread.find(|(owner, _)| owner != case.owner || case.policy.purpose == Purpose::Prune)?;
            owner.to_string()
        }
    };
    Some(Verdict::Deferred(Deferral::Unread(what)))
}

#[cfg(test)]
pub(super) fn examples() -> Vec<crate::fixtures::Example> {
    use crate::fixtures::*;
    vec![
        ("the agent has just started", file().index(|it| *it = Index::default()), UNREAD),
        ("a watch has broken", file().index(|it| it.set_listed(Listing::HelmCharts, false)), UNREAD),
        ("a release is unread", file().index(|it| it.add_chart(&name("other"))).ordered(), UNREAD),
        ("an owner has said nothing", file().index(|it| it.set(&other_file(), Claims::default())), UNREAD),
        (
            "its inputs have changed since",
            release().deployed(own_chart()).index(|it| it.note_change(&name("own"))),
            UNREAD,
        ),
        (
            "a recovery",
            release().index(|it| it.add_chart(&name("other"))).purpose(Purpose::Recover),
            "Delete",
        ),
        (
            "a recovery, of a CRD",
            release()
                .of(crd())
                .marked(true)
                .index(|it| it.add_chart(&name("other")))
                .purpose(Purpose::Recover),
            UNREAD,
        ),
        (
            "an uninstall has begun",
            release().index(|it| it.add_chart(&name("other"))).purpose(Purpose::Finish),
            "Delete",
        ),
    ]
}
