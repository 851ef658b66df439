//! Renders a chart with stand-ins for its secrets. Helm gets no cluster for it, so `lookup` finds no Secret either.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;

use super::inputs::{Leaf, SecretInputs};
use super::rendered::secret_data;
use crate::helm::package::Archive;
use crate::helm::render::patching::Patcher;
use crate::helm::render::rewrite;
use crate::helm::template::Template;
use crate::helm::values::Values;
use crate::patch::Patch;

/// For finding the values that reach a Secret in some encoding.
const MOST_RENDERS: usize = 16;

/// What came of a probe. Nothing in it may be shown: a stand-in gives its secret away.
pub enum Probe {
    Rendered(Vec<Value>),
    /// With the chart's error.
    Failed(String),
    /// Helm did not run or finish, or the chart is itself a secret.
    Impossible,
}

pub struct Prober<'a> {
    pub template: Template<'a>,
    pub archive: &'a Archive,
}

impl Prober<'_> {
    /// Renders with stand-ins. Before that it marks the values that the chart puts into a Secret: those that `actual`
    /// shows there, and those `suspects` whose change changes a Secret.
    pub(super) async fn probe(
        &self,
        inputs: &mut SecretInputs,
        actual: &[Value],
        suspects: impl Fn(&Leaf) -> bool,
    ) -> Probe {
        inputs.mark_stored(actual);
        if inputs.has_secret_archive {
            return Probe::Impossible;
        }
        inputs.add_defaults(self.archive.defaults());
        let probe = self.render(&inputs.stand_ins(&[]), &inputs.plain_patches).await;
        let Probe::Rendered(objects) = &probe else { return probe };
        let mut leaves = inputs.leaves();
        leaves.retain(|leaf| !leaf.is_marked && leaf.is_distinct() && suspects(leaf));
        let pointers: Vec<_> = leaves.into_iter().map(|leaf| leaf.pointer).collect();
        let stored = self.find_stored(inputs, secret_data(objects), &pointers).await;
        if stored.is_empty() {
            return probe;
        }
        inputs.mark(&stored);
        self.render(&inputs.stand_ins(&[]), &inputs.plain_patches).await
    }

    /// Those of the values at `pointers` that `data`, of the chart's Secrets, depends on. It halves the groups that do.
    async fn find_stored(
        &self,
        inputs: &SecretInputs,
        mut data: HashSet<(String, String)>,
        pointers: &[String],
    ) -> Vec<String> {
        if data.is_empty() || pointers.is_empty() {
            return Vec::new();
        }
        // What is random differs anyway.
        if let Probe::Rendered(again) = self.render(&inputs.stand_ins(&[]), &inputs.plain_patches).await {
            data = &data & &secret_data(&again);
        }
        // Each with whether it is part of a group that changed a Secret.
        let (mut groups, mut stored) = (VecDeque::from([(pointers, false)]), Vec::new());
        for _ in 0..MOST_RENDERS {
            let Some((group, is_suspect)) = groups.pop_front().filter(|_| !data.is_empty()) else { break };
            let changes_a_secret = match self.render(&inputs.stand_ins(group), &inputs.plain_patches).await {
                Probe::Rendered(objects) if has_changed(&data, &secret_data(&objects)) => true,
                Probe::Rendered(_) => continue,
                // The chart takes only certain values here, as for a mode.
                Probe::Failed(_) | Probe::Impossible => false,
            };
            if group.len() > 1 {
                let halves = group.chunks(group.len().div_ceil(2));
                groups.extend(halves.map(|half| (half, is_suspect || changes_a_secret)));
            } else if changes_a_secret {
                stored.extend_from_slice(group);
            }
        }
        for (undecided, _) in groups.into_iter().filter(|(_, is_suspect)| *is_suspect) {
            stored.extend_from_slice(undecided);
        }
        stored
    }

    pub(super) async fn render(&self, values: &Values, patches: &[Patch]) -> Probe {
        let mut outcome = self.template.attempt(self.archive, values, None, false).await;
        // On an upgrade, many charts insist on finding their Secret.
        if self.template.is_upgrade && matches!(outcome, Ok(Err(_))) {
            let install = Template { is_upgrade: false, ..self.template };
            outcome = install.attempt(self.archive, values, None, false).await;
        }
        match outcome {
            Ok(Ok(manifest)) => Probe::Rendered(rewrite::objects(&self.patched(&manifest, patches))),
            Ok(Err(failure)) => Probe::Failed(failure.message),
            Err(_) => Probe::Impossible,
        }
    }

    /// The objects in `crds/`, without the patches that are secret.
    pub(super) fn crds(&self, inputs: &SecretInputs) -> Vec<Value> {
        let files = self.archive.crds(inputs.values());
        let read = |(_, text): (&str, &[u8])| {
            rewrite::objects(&self.patched(&String::from_utf8_lossy(text), &inputs.plain_patches))
        };
        files.into_iter().flat_map(read).collect()
    }

    fn patched(&self, manifest: &str, patches: &[Patch]) -> String {
        Patcher::new(patches, self.template.namespace).edit_manifest(manifest)
    }
}

/// An entry that has gone altogether was only switched off.
fn has_changed(before: &HashSet<(String, String)>, after: &HashSet<(String, String)>) -> bool {
    before.difference(after).any(|(key, _)| after.difference(before).any(|(other, _)| other == key))
}
