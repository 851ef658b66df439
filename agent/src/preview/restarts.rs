//! Says of a change to a ConfigMap or Secret which workloads `manifestd.io/restart-on-change` would roll.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Action, PlannedChange};
use super::scene::Scene;
use crate::manifest::{Object, ObjectId, kinds};
use crate::objects::restart::followed_by;
use crate::text::some_of;

pub fn note<'c>(scene: &Scene<'_>, changes: impl Iterator<Item = &'c mut PlannedChange>) {
    let changes: Vec<_> = changes.filter(|change| changes_data(change)).collect();
    if changes.is_empty() {
        return;
    }
    let users = users(scene);
    for change in changes {
        if let Some(workloads) = users.get(&change.object) {
            let restarts = format!("restarts {}", some_of(workloads, 10));
            let parts: Vec<_> = change.message.take().into_iter().chain([restarts]).collect();
            change.message = Some(parts.join("; "));
        }
    }
}

fn changes_data(change: &PlannedChange) -> bool {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return false };
    matches!(change.action, Action::Change | Action::Replace | Action::Adopt)
        && ["data", "binaryData", "stringData"].iter().any(|field| before[field] != after[field])
}

/// For each ConfigMap and Secret, the workloads that follow it.
fn users(scene: &Scene<'_>) -> BTreeMap<String, BTreeSet<String>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    let mut add = |object: &Object, by_default| {
        let [_, workload] = ObjectId::in_either_scope(object);
        for source in followed_by(object, by_default) {
            users.entry(source.to_string()).or_default().insert(workload.to_string());
        }
    };
    let files = scene.site.files().filter(|(path, _)| scene.addons.hold_in(scene.site, path).is_none());
    let mut restarting_all = BTreeSet::new();
    for object in files.flat_map(|(_, file)| &file.revision).flat_map(|revision| revision.objects.iter()) {
        add(object, false);
        if object.is(kinds::HELM_CHART) && object.directives.restarts == Some(true) {
            restarting_all.extend(ObjectId::as_written(object).chart());
        }
    }
    let index = scene.objects.index();
    for chart in index.charts() {
        for object in index.claims(&chart.into()).into_iter().flat_map(|claims| claims.declared().iter()) {
            add(object, restarting_all.contains(chart));
        }
    }
    users
}
