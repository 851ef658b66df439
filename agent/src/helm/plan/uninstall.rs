//! The plan for an uninstall. The rules for deleting decide on the release's own objects; this is all the rest.

use std::fmt;

use serde_json::Value;

use crate::cluster::fields;
use crate::helm::release::{Item, RenderedHook, RevisionStatus};
use crate::manifest::ObjectId;

/// What is known of a release that is to be uninstalled.
pub struct UninstallFacts {
    /// Of the latest revision.
    pub status: RevisionStatus,
    pub hooks: Vec<RenderedHook>,
    pub objects: Vec<Item>,
    /// Nothing can be created in a namespace that is being deleted.
    pub namespace_is_going: bool,
    /// The target namespace, if helm was to create it and nobody declares it.
    pub created_namespace: Option<ObjectId>,
    /// The objects of hooks that exist.
    pub live_hooks: Vec<ObjectId>,
    /// The PersistentVolumeClaims in the namespaces of its StatefulSets.
    pub live_claims: Vec<ObjectId>,
}

/// What came with a release and is in no manifest, so that an uninstall does not touch it.
#[derive(Debug, Clone, PartialEq)]
pub enum Remnant {
    CreatedNamespace,
    Hook,
    /// With its StatefulSet.
    Claim(ObjectId),
}

#[derive(Default)]
pub struct UninstallPlan {
    pub hooks: Vec<RenderedHook>,
    pub stay: Vec<(ObjectId, Remnant)>,
}

impl fmt::Display for Remnant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreatedNamespace => {
                f.write_str("the uninstall leaves it, even if spec.createNamespace made it")
            }
            Self::Hook => f.write_str("the uninstall leaves it, as a hook made it"),
            Self::Claim(set) => write!(f, "the uninstall leaves it, as {set} made it"),
        }
    }
}

/// The hooks that uninstalling a revision in this `status` runs.
pub fn delete_hooks(status: RevisionStatus, hooks: &[RenderedHook]) -> Vec<RenderedHook> {
    if status == RevisionStatus::Uninstalled {
        return Vec::new();
    }
    hooks.iter().filter(|it| it.hook.runs_on("delete") && it.can_run()).cloned().collect()
}

impl UninstallPlan {
    pub fn of(facts: &UninstallFacts) -> Self {
        if facts.namespace_is_going {
            return Self::default();
        }
        let hooks = delete_hooks(facts.status, &facts.hooks);
        let is_own = |id: &ObjectId| facts.objects.iter().any(|item| item.id == *id);
        let runs_now = |id: &ObjectId| hooks.iter().flat_map(|it| &it.items).any(|item| item.id == *id);
        let mut stay = Vec::new();
        if let Some(namespace) = &facts.created_namespace {
            stay.push((namespace.clone(), Remnant::CreatedNamespace));
        }
        for hook in facts.live_hooks.iter().filter(|hook| !runs_now(hook)) {
            stay.push((hook.clone(), Remnant::Hook));
        }
        for claim in &facts.live_claims {
            if let Some(set) = facts.objects.iter().find(|item| leaves_claim(item, claim)) {
                stay.push((claim.clone(), Remnant::Claim(set.id.clone())));
            }
        }
        stay.retain(|(id, _)| !is_own(id));
        Self { hooks, stay }
    }
}

pub fn claim_templates(item: &Item) -> &[Value] {
    fields::items(&item.object["spec"]["volumeClaimTemplates"])
}

/// Whether `item` is a StatefulSet that has made `claim`, and does not take it along when it is deleted.
fn leaves_claim(item: &Item, claim: &ObjectId) -> bool {
    let is_from = |template: &Value| {
        let prefix = format!("{}-{}-", fields::name(template), item.id.name);
        claim.name.strip_prefix(&prefix).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    };
    item.id.namespace == claim.namespace
        && item.object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] != "Delete"
        && claim_templates(item).iter().any(is_from)
}
