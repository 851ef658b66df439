//! The plan for an install or an upgrade.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::access::{Availability, ReleaseAccess};
use super::corrections::Corrections;
use super::refusal::{self, Refusal, RefusalReason};
use crate::cluster::fields;
use crate::helm::release::{Contents, Item, RenderedHook};
use crate::manifest::{ObjectId, kinds};
use crate::objects::adopt::is_unclaimed_bequest;
use crate::objects::{Effect, Signature};
use crate::ownership::Owner;
use crate::runtime::{Concern, Failure, Note, Result, RetryClass, StatusReason};

/// What is known of a release once its next revision has been rendered.
pub struct DeployFacts {
    pub signature: Signature,
    pub is_upgrade: bool,
    /// Helm patches objects by its own three-way merge, as Helm 3 always does.
    pub is_client_side: bool,
    /// `on-failure: reinstall`, which gets past an immutable field.
    pub may_reinstall: bool,
    /// The next revision.
    pub rendered: Contents,
    pub hooks: Vec<RenderedHook>,
    /// The revision that helm compares it with. An install has none.
    pub stored: Vec<Item>,
    /// The revisions that have failed since.
    pub failed: Vec<Vec<Item>>,
    /// The objects that an earlier revision had as hooks.
    pub former_hooks: HashSet<ObjectId>,
    /// Those of the rendered objects that exist. Of the release's own, only the metadata.
    pub live: HashMap<ObjectId, Value>,
    /// What the agent's own write would do to the objects that helm may get wrong.
    pub dry_runs: Vec<(ObjectId, Effect)>,
}

/// Why a release may take an object that lacks its marks.
#[derive(Debug, Clone, PartialEq)]
pub enum AdoptReason {
    DroppedBy(Owner),
    /// Helm leaves the CRDs of `crds/` unmarked.
    UnmarkedCrd,
    FormerHook,
    /// An uninstall left it to a file, which has dropped it since.
    Unclaimed,
}

impl std::fmt::Display for AdoptReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::DroppedBy(former) => write!(f, "taken over from {former}"),
            Self::UnmarkedCrd => f.write_str("it belongs to no release"),
            Self::FormerHook => f.write_str("it was a hook"),
            Self::Unclaimed => f.write_str("its release is gone"),
        }
    }
}

/// In the order in which it is carried out.
#[derive(Default)]
pub struct DeployPlan {
    /// If there is any, nothing else happens.
    pub refuse: Vec<Refusal>,
    /// Their owners have let go of these, so the chart answers for them from now on.
    pub inherit: Vec<ObjectId>,
    /// These get the release's marks.
    pub adopt: Vec<(ObjectId, AdoptReason)>,
    /// These become hooks that helm can only create, so they are deleted first.
    pub clear_for_hooks: Vec<Item>,
    /// These leave the stored manifest. Helm would delete them at once, even one that a hook has just made.
    pub hide: Vec<Item>,
    /// No new workload may start before the pre-upgrade hooks have succeeded, so helm runs those before the corrections.
    pub hooks_go_first: bool,
    pub corrections: Corrections,
    /// Helm runs these.
    pub hooks: Vec<RenderedHook>,
    /// These are applied once more afterwards, as they may have fields that no manifest tells helm about.
    pub reapply: Vec<ObjectId>,
    /// The keys that are dropped from the `stringData` of these Secrets, and that helm leaves in `data`.
    pub stale_keys: Vec<(Item, String)>,
    /// These are pruned once the revision is deployed, as far as the rules for deleting allow.
    pub drop: Vec<Item>,
    /// The objects at which an upgrade is bound to fail, when it has written those before them.
    pub invalid: Vec<Note>,
}

impl DeployPlan {
    pub fn of(facts: &DeployFacts, access: ReleaseAccess<'_>) -> Self {
        let mut plan = Self::default();
        plan.take_objects(facts, access);
        plan.drop_objects(facts);
        plan.find_leftover_fields(facts);
        plan.corrections = Corrections::of(&facts.dry_runs, &plan.hide);
        let operation = if facts.is_upgrade { "upgrade" } else { "install" };
        plan.hooks = facts.hooks.iter().filter(|it| it.hook.runs_on(operation)).cloned().collect();
        plan.hooks_go_first = facts.is_upgrade
            && !plan.corrections.write_ahead.is_empty()
            && plan.hooks.iter().any(|it| it.hook.runs_on("pre-upgrade"));
        plan.find_invalid_objects(facts);
        plan
    }

    /// Fails if helm must not run.
    pub fn check(&self) -> Result<()> {
        refusal::check(&self.refuse)?;
        self.corrections.check()?;
        if self.invalid.is_empty() {
            return Ok(());
        }
        let failure =
            Failure::of_objects(RetryClass::Refused, StatusReason::UpgradeFailed, self.invalid.clone());
        Err(failure.during("the release is left as it is"))
    }

    /// A dry run counts unless the upgrade may first change what it was refused for.
    fn find_invalid_objects(&mut self, facts: &DeployFacts) {
        if !facts.is_upgrade {
            return;
        }
        let has_early_hooks = self.hooks.iter().any(|it| it.hook.runs_on("pre-upgrade"));
        let may_get_other_schema = |id: &ObjectId| {
            let is_custom = id.group.contains('.') && !id.group.ends_with(".k8s.io");
            let is_its_crd =
                |item: &Item| item.id.is(kinds::CRD) && item.object["spec"]["group"] == *id.group;
            (is_custom && has_early_hooks) || facts.rendered.items.iter().any(is_its_crd)
        };
        for (id, failure) in &self.corrections.failing {
            let is_certain = match failure.concern {
                Some(Concern::Invalid) => !may_get_other_schema(id),
                // A hook may delete the object for just that purpose.
                Some(Concern::NotReplaced) => !has_early_hooks && !facts.may_reinstall,
                _ => false,
            };
            if is_certain {
                self.invalid.push(failure.note_on(id));
            }
        }
    }

    pub fn waits_for_an_owner(&self) -> bool {
        self.refuse.iter().any(|refusal| refusal.reason.is_an_owner())
    }

    fn take_objects(&mut self, facts: &DeployFacts, access: ReleaseAccess<'_>) {
        let stored = ids(&facts.stored);
        for item in &facts.rendered.items {
            let live = facts.live.get(&item.id);
            let is_stored = stored.contains(&item.id);
            // What the release already has is recreated as drift. Its claim may only go once its pod is replaced.
            if let Some(live) = live
                && (!is_stored || item.id.is(kinds::CRD))
            {
                self.refuse.extend(Refusal::if_terminating(item, live));
            }
            match (access.availability_of(item, live), live) {
                (Availability::Withheld(reason), _) => self.refuse.push(Refusal::new(item, reason)),
                (_, None) => {}
                (Availability::Given(former), Some(live)) => {
                    self.inherit.push(item.id.clone());
                    if !facts.signature.is_on(live) {
                        self.adopt.push((item.id.clone(), AdoptReason::DroppedBy(former)));
                    }
                }
                // Helm itself takes it.
                (Availability::Free, Some(_)) if access.take_ownership => {}
                (Availability::Free, Some(live)) => self.take_by_its_marks(facts, item, live, is_stored),
            }
        }
    }

    /// For an object that exists, and that no file or other chart has a say in.
    fn take_by_its_marks(&mut self, facts: &DeployFacts, item: &Item, live: &Value, is_stored: bool) {
        let id = item.id.clone();
        match Signature::release_of(live) {
            Some(signer) if signer == facts.signature => {}
            // It will be gone, whoever has it.
            _ if fields::is_terminating(live) && !is_stored => {}
            Some(_) if is_unclaimed_bequest(live) => {
                self.inherit.push(id.clone());
                self.adopt.push((id, AdoptReason::Unclaimed));
            }
            Some(other) => self.refuse.push(Refusal::new(item, RefusalReason::OtherRelease(other))),
            None if is_stored => {}
            None if id.is(kinds::CRD) => self.adopt.push((id, AdoptReason::UnmarkedCrd)),
            None if facts.former_hooks.contains(&id) => self.adopt.push((id, AdoptReason::FormerHook)),
            None => self.refuse.push(Refusal::new(item, RefusalReason::Stranger)),
        }
    }

    fn drop_objects(&mut self, facts: &DeployFacts) {
        let rendered = ids(&facts.rendered.items);
        for old in facts.stored.iter().filter(|old| !rendered.contains(&old.id)) {
            self.hide.push(old.clone());
            let mut is_hook = false;
            for RenderedHook { hook, items } in &facts.hooks {
                let Some(item) = items.iter().find(|item| item.id == old.id) else { continue };
                is_hook = true;
                if facts.is_client_side && hook.runs_on("upgrade") && !hook.replaces() {
                    self.clear_for_hooks.push(item.clone());
                }
            }
            if !is_hook {
                self.drop.push(old.clone());
            }
        }
    }

    fn find_leftover_fields(&mut self, facts: &DeployFacts) {
        let rendered: HashMap<_, _> = facts.rendered.items.iter().map(|item| (&item.id, item)).collect();
        for old in facts.stored.iter().chain(facts.failed.iter().flatten()) {
            if let Some(new) = rendered.get(&old.id) {
                self.stale_keys.extend(dropped_keys(old, new).into_iter().map(|key| (Item::clone(new), key)));
            }
        }
        if !facts.is_client_side {
            return;
        }
        self.reapply.clone_from(&self.inherit);
        for old in facts.failed.iter().flatten() {
            if rendered.get(&old.id).is_some_and(|new| new.object != old.object) {
                self.reapply.push(old.id.clone());
            }
        }
    }
}

fn ids(items: &[Item]) -> HashSet<&ObjectId> {
    items.iter().map(|item| &item.id).collect()
}

/// The keys that a Secret had in `stringData`, and now has nowhere.
fn dropped_keys(old: &Item, new: &Item) -> Vec<String> {
    if !old.id.is(kinds::SECRET) {
        return Vec::new();
    }
    let is_dropped =
        |key: &&String| ["data", "stringData"].iter().all(|map| new.object[map].get(key).is_none());
    old.object["stringData"]
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys())
        .filter(is_dropped)
        .cloned()
        .collect()
}
