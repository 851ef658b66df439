//! Puts a file on trial when a vendor's upgrade or a deploy changes it, and carries out the judge's rulings.
//!
//! A mark is saved with the change that it is about, so nothing that the change drops is ever on record without it.

use crate::addon::record::Ledger;
use crate::addon::record::trial::TrialMark;
use crate::addon::site_record::DeployPhase;
use crate::addon::state::claims::declares;
use crate::addon::state::draft::Draft;
use crate::addon::state::view::View;
use crate::manifest::{Object, ObjectId, kinds};
use crate::nodes::arbiter::Role;
use crate::nodes::copies::Stance;
use crate::objects::health::is_workload;
use crate::ownership::TrialKind;
use crate::site::desired::FileRevision;

/// Follows the arbitration, which gave this node `role`. A suspended addon has none.
pub fn update_marks(draft: &mut Draft<'_>, view: &View, role: Option<&Role>) {
    let me = draft.here.name();
    let saved = draft.saved.clone();
    let blank = Ledger::new(view.path.clone());
    let before = saved.ledger().unwrap_or(&blank);
    let ledger = &mut draft.ledger;
    if let Some(ruling) = &view.orders.ruling
        && ruling.before == before.trials
        && ruling.winner == before.copies.winner
    {
        ledger.trials.clone_from(&ruling.after);
    }
    let Some(role) = role else { return };
    let has_gone_back = view.site.has_gone_back(&view.path, view.file.as_ref());
    let is_exempt = view.disabled_by.is_some() || (has_gone_back && !view.site.is_trying(&view.path));
    if is_exempt || !ledger.copies.nodes.contains_key(me) {
        return;
    }
    let revision = view.revision(ledger, me);
    let has_new_content = before.copies.winner != ledger.copies.winner;
    let is_own_text_new = revision.is_some_and(|it| it.original.sha256.hex() != saved.checksum);

    let mut marks = Vec::new();
    if view.layer(ledger, me).is_vendors() {
        let is_overridden = |it: &Ledger| it.copies.nodes.get(me).is_some_and(|copy| copy.overridden);
        let is_vendors_doing = is_own_text_new || !(is_overridden(before) || is_overridden(ledger));
        let is_upgraded =
            has_new_content && is_vendors_doing && revision.is_some_and(|it| has_anything_to_try(it, ledger));
        if is_upgraded || is_withdrawn(before, ledger, me, role) {
            marks.push(TrialMark { kind: TrialKind::VendorUpgrade, change: None, node: me.clone() });
        }
    }
    if let Some(deploy) = &view.site.deploy {
        let is_listed = deploy.paths.contains(&view.path);
        // A deploy changes other files too, through their patches and variables.
        let is_affected = has_new_content && !is_own_text_new;
        let is_on_trial = match deploy.phase {
            DeployPhase::Starting | DeployPhase::OnTrial => is_listed || is_affected,
            // The trial ran out before the change had reached the cluster.
            DeployPhase::Failed => is_listed && (has_new_content || has_changed_stance(before, ledger, me)),
            DeployPhase::Passed | DeployPhase::RolledBack => false,
        };
        if is_on_trial {
            let change = Some(deploy.change.clone());
            marks.push(TrialMark { kind: TrialKind::Deploy, change, node: me.clone() });
        }
    }
    for mark in marks {
        if !ledger.trials.contains(&mark) {
            ledger.trials.push(mark);
        }
    }
}

fn has_changed_stance(before: &Ledger, after: &Ledger, me: &str) -> bool {
    let stance = |ledger: &Ledger| ledger.copies.nodes.get(me).map(|copy| copy.stance);
    stance(before) != stance(after)
}

/// Whether the file has just gone from this node, or its objects are about to be dropped as it has gone from all.
fn is_withdrawn(before: &Ledger, after: &Ledger, me: &str, role: &Role) -> bool {
    let is_removed =
        after.copies.nodes.get(me).is_some_and(|it| it.stance == Stance::Removed && !it.confirmed);
    let is_about_to_drop = *role == Role::Remove && after.objects.0.values().any(|it| !it.is_dropped());
    is_removed && (is_about_to_drop || has_changed_stance(before, after, me))
}

/// A vendor's trial waits for all its files to be Ready. So one that drops nothing and runs nothing needs no mark,
/// which saves a write.
fn has_anything_to_try(revision: &FileRevision, ledger: &Ledger) -> bool {
    let is_declared = declares(&revision.objects);
    let has_effect = |object: &Object| {
        object.directives.wait
            || is_workload(&ObjectId::as_written(object))
            || [kinds::HELM_CHART, kinds::HELM_CHART_CONFIG, kinds::SECRET].iter().any(|it| object.is(*it))
    };
    ledger.objects.0.keys().any(|id| !is_declared(id))
        || revision.objects.iter().any(has_effect)
        || !revision.original.patches.is_empty()
}
