//! What has been foreseen of one release, and what is left to judge once all charts are rendered.

use std::collections::{BTreeSet, HashMap};

use crate::helm::template::Api;
use crate::manifest::ObjectId;
use crate::objects::Signature;
use crate::objects::drift::DriftTracker;
use crate::ownership::{Inventory, PrunePolicy, WriteAccess};
use crate::preview::change::{Action, PlannedChange};
use crate::preview::fates::fates;
use crate::preview::findings::Preflight;
use crate::preview::provided::Provided;
use crate::preview::scene::{CRD_CHANGES, Scene};
use crate::runtime::{Failure, RetryClass, StatusReason};
use crate::subject::ChartName;

/// A release as the drafts would have it.
pub struct Rendered {
    pub(super) name: ChartName,
    /// Secrets are masked. An object that the manifest drops has its id.
    pub(super) changes: Vec<(Option<ObjectId>, PlannedChange)>,
    /// The objects that others kept from it at its turn. A chart after it may yet let go of them.
    pub(super) clashes: Vec<(ObjectId, PlannedChange)>,
    /// The objects that the server refuses. Another chart may yet bring their namespace, or a new schema.
    pub(super) refusals: Vec<(ObjectId, Failure)>,
    /// The namespace of the release, if that does not exist and helm is not to create it.
    pub(super) lacks_namespace: Option<(String, Failure)>,
    /// What it would drop, and on which terms.
    pub(super) dropping: Option<(Signature, Inventory, PrunePolicy)>,
    pub(super) is_suspended: bool,
    /// Of its inputs, if they can be read.
    pub(super) hash: Option<String>,
    /// Why it does not render.
    pub(super) failure: Option<Failure>,
    pub(super) assumed: Assumed,
    /// The HelmCharts that it renders.
    pub charts: Vec<ChartName>,
    /// By an inspection.
    pub found: Preflight,
}

/// What a chart had from the rest of the change when it was rendered.
#[derive(Default)]
pub(super) struct Assumed {
    pub coming: Vec<Api>,
    pub inputs: usize,
    /// The API groups that its templates ask for.
    pub asked_groups: BTreeSet<String>,
}

impl Rendered {
    pub(super) fn new(name: &ChartName) -> Self {
        Self {
            name: name.clone(),
            changes: Vec::new(),
            clashes: Vec::new(),
            refusals: Vec::new(),
            lacks_namespace: None,
            dropping: None,
            is_suspended: false,
            hash: None,
            failure: None,
            assumed: Assumed::default(),
            charts: Vec::new(),
            found: Preflight::default(),
        }
    }

    /// Whether it could come out otherwise with what other charts have provided since.
    pub(super) fn is_outdated(&self, provided: &Provided) -> bool {
        let mut new_apis = provided.coming();
        new_apis.retain(|api| !self.assumed.coming.contains(api));
        match &self.failure {
            Some(failure) if failure.reason == StatusReason::ReferenceMissing => {
                provided.count_of_inputs() > self.assumed.inputs
            }
            Some(failure) => {
                let may_lack_an_api =
                    failure.reason == StatusReason::MissingKind || failure.retry_class == RetryClass::Refused;
                may_lack_an_api && !new_apis.is_empty()
            }
            None => new_apis.iter().any(|api| self.assumed.asked_groups.contains(api.group())),
        }
    }

    pub async fn changes(self, scene: &Scene<'_>) -> Vec<PlannedChange> {
        let owner = (&self.name).into();
        let mut judged = HashMap::new();
        if let Some((signature, inventory, policy)) = self.dropping {
            let tracker = DriftTracker::blind();
            let writer = scene.objects.writer(&scene.cluster, &owner, &signature, &tracker);
            judged.extend(fates(&writer, &inventory, policy).await);
        }
        let is_failing = self.changes.iter().any(|(_, change)| change.action == Action::Fail);
        let finish = |(dropped, change): (Option<ObjectId>, PlannedChange)| {
            // Without a fate it is gone already, or has moved to `crds/`.
            let mut change = match dropped.map(|id| judged.remove(&id)) {
                Some(Some(fate)) if fate.action != Action::Prune => fate,
                Some(Some(PlannedChange { dropped, .. })) => PlannedChange { dropped, ..change },
                Some(None) => return None,
                None => change,
            };
            if is_failing && change.action == Action::Prune {
                change.wait_for("once the chart is deployed");
            }
            if self.is_suspended && !matches!(change.action, Action::Fail | Action::Keep) {
                change.wait_for("once the chart is resumed");
            }
            let chart = (change.object != self.name.to_string()).then(|| self.name.to_string());
            Some(PlannedChange { chart, ..change })
        };
        self.changes.into_iter().filter_map(finish).collect()
    }

    /// Once all charts are rendered, it is clear what keeps this one from being deployed. Says whether anything does.
    pub(super) async fn conclude(&mut self, scene: &Scene<'_>) -> bool {
        let owner = (&self.name).into();
        for (id, clash) in std::mem::take(&mut self.clashes) {
            let access = scene.objects.index().access(&owner, &id, None, None);
            self.say_instead(match access {
                WriteAccess::Take(giver, _) => {
                    PlannedChange::new(Action::Adopt, &id).because(format!("taken over from {giver}"))
                }
                WriteAccess::Own => PlannedChange::new(Action::Adopt, &id).because("its owner lets go of it"),
                _ => clash,
            });
        }
        self.judge_refusals(scene).await;
        self.changes.iter().any(|(_, change)| change.action == Action::Fail)
    }

    async fn judge_refusals(&mut self, scene: &Scene<'_>) {
        let mut missing_namespace = None;
        if let Some((name, failure)) = self.lacks_namespace.take()
            && !scene.provided.has_namespace(&name)
        {
            self.add([PlannedChange::new(Action::Fail, &self.name).because_of(failure)]);
            missing_namespace = Some(name);
        }
        for (id, failure) in std::mem::take(&mut self.refusals) {
            let namespace = id.namespace.as_deref().unwrap_or_default();
            let is_settled =
                scene.provided.has_namespace(namespace) || missing_namespace.as_deref() == Some(namespace);
            if failure.reason == StatusReason::NamespaceMissing && is_settled {
                continue;
            }
            if !scene.may_come_to_accept(&id, &failure).await {
                self.say_instead(PlannedChange::new(Action::Fail, &id).because_of(failure));
            } else if let Some(change) = self.change_to(&id.to_string()) {
                change.message = Some(format!("not validated, as {CRD_CHANGES}"));
            }
        }
    }

    fn change_to(&mut self, object: &str) -> Option<&mut PlannedChange> {
        self.changes.iter_mut().map(|(_, change)| change).find(|change| change.object == object)
    }

    /// Gives the change to the same object the action and message of `said`.
    pub(super) fn say_instead(&mut self, said: PlannedChange) {
        match self.change_to(&said.object) {
            Some(change) => {
                change.action = said.action;
                change.message = said.message;
                change.concern = said.concern;
            }
            None => self.changes.push((None, said)),
        }
    }

    pub(super) fn add(&mut self, changes: impl IntoIterator<Item = PlannedChange>) {
        self.changes.extend(changes.into_iter().map(|change| (None, change)));
    }
}
