//! When objects go ahead of a write to their Addon. Pure.
//!
//! A pass saves the Addon before it writes objects, and again afterwards. An edit can do without the first write, and
//! a new file can leave the second until other files have had their turn.

use std::time::Duration;

use crate::addon::record::{Ledger, Record};
use crate::manifest::{DriftMode, Object, ObjectId, kinds};
use crate::objects::health::needs_watch;
use crate::ownership::{Entry, Index};
use crate::status::State;

/// If an edit takes longer, the Addon is saved meanwhile. It must not say Ready while a write hangs.
pub const HEAD_START: Duration = Duration::from_millis(250);
/// The longest that an outcome waits for other files, before it joins the queue behind them.
pub const OUTCOME_PATIENCE: Duration = Duration::from_secs(5);

/// Whether drift correction alone restores `object`, after a write to it that nothing has recorded.
pub fn is_self_restoring(object: &Object, drift: DriftMode) -> bool {
    let directives = &object.directives;
    directives.drift.unwrap_or(drift) == DriftMode::Correct
        && directives.drift_ignore.is_empty()
        && !directives.create_only
        && !directives.rolls_back
        && !needs_watch(object)
}

/// Whether a chart or other objects rely on what the ledger says of `id`.
pub fn is_relied_on(id: &ObjectId, index: &Index) -> bool {
    id.is(kinds::HELM_CHART)
        || id.is(kinds::HELM_CHART_CONFIG)
        || id.is(kinds::CRD)
        || index.is_chart_input(id)
}

/// Whether `ledger` only replaces a Ready content of the node `me` with another that has the same objects. If that is
/// lost, all objects are still on record, and the Ready content is still the way back.
pub fn is_mere_edit(saved: &Record, ledger: &Ledger, me: &str) -> bool {
    let Some(before) = saved.ledger() else { return false };
    let is_at_rest = saved.stored.is_some()
        && saved.status.state == State::Ready
        && before.trial_kinds().is_empty()
        && before.rollback.is_none()
        && before.copies.nodes.keys().eq([me]);
    if !is_at_rest {
        return false;
    }
    let mut expected = before.clone();
    expected.copies.winner.clone_from(&ledger.copies.winner);
    expected.copies.former_winners.clone_from(&ledger.copies.former_winners);
    for copy in expected.copies.nodes.values_mut() {
        copy.checksum.clone_from(&ledger.copies.winner);
        copy.text = ledger.copies.nodes.get(me).and_then(|new| new.text.clone());
    }
    expected.way_back.clone_from(&ledger.way_back);
    expected.objects = ledger.objects.clone();

    let is_unchanged = |(old, new): (&Entry, &Entry)| *old == Entry { pending: false, ..new.clone() };
    expected == *ledger
        && before.objects.0.keys().eq(ledger.objects.0.keys())
        && before.objects.0.values().zip(ledger.objects.0.values()).all(is_unchanged)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::addon::record::{Rollback, STATE_KEY};

    fn ready_addon() -> Record {
        let ledger = json!({"format": 1, "path": "web.yaml", "winner": "one", "driver": "a",
            "nodes": {"a": {"stance": "wanted", "checksum": "one"}},
            "objects": {"v1": {"ConfigMap": {"default": {"web": {"uid": "u"}}}}}});
        let mut record =
            Record::decode(&json!({"metadata": {"annotations": {STATE_KEY: ledger.to_string()}}}));
        record.status.state = State::Ready;
        record
    }

    fn entry(ledger: &mut Ledger) -> &mut Entry {
        Arc::make_mut(&mut ledger.objects).0.values_mut().next().unwrap()
    }

    fn edited(saved: &Record) -> Ledger {
        let mut ledger = saved.ledger().unwrap().clone();
        ledger.copies.winner = Some("two".into());
        ledger.copies.former_winners.push("one".into());
        let copy = ledger.copies.nodes.get_mut("a").unwrap();
        copy.checksum = Some("two".into());
        copy.text = Some("two".into());
        entry(&mut ledger).pending = true;
        ledger
    }

    #[test]
    fn an_edit_that_changes_anything_else_in_the_ledger_is_written_ahead() {
        let saved = ready_addon();
        assert!(is_mere_edit(&saved, &edited(&saved), "a"));
        let changes: [fn(&mut Ledger); 8] = [
            |ledger| {
                let id = ObjectId::new("".into(), "Secret".into(), Some("default".into()), "new".into());
                Arc::make_mut(&mut ledger.objects).0.insert(id, Entry::default());
            },
            |ledger| entry(ledger).mark_dropped(),
            |ledger| entry(ledger).pinned = true,
            |ledger| ledger.on_trial = true,
            |ledger| ledger.rollback = Some(Rollback::default()),
            |ledger| _ = ledger.depends_on.insert("addon/db".into()),
            |ledger| _ = ledger.copies.nodes.insert("b".into(), Default::default()),
            |ledger| _ = ledger.copies.nodes.get_mut("a").unwrap().patched_by.insert("tuning.yaml".into()),
        ];
        for (row, change) in changes.into_iter().enumerate() {
            let mut ledger = edited(&saved);
            change(&mut ledger);
            assert!(!is_mere_edit(&saved, &ledger, "a"), "row {row}");
        }
    }

    #[test]
    fn only_a_stored_and_ready_addon_of_this_node_alone_can_be_left_behind() {
        let ledger = edited(&ready_addon());
        assert!(!is_mere_edit(&ready_addon(), &ledger, "b"));
        assert!(!is_mere_edit(&Record { stored: None, ..ready_addon() }, &ledger, "a"));
        let mut failed = ready_addon();
        failed.status.state = State::Failed;
        assert!(!is_mere_edit(&failed, &ledger, "a"));
    }
}
