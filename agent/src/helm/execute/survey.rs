//! Reads the facts that a plan needs, and has it made. Every write here is a dry run.

use std::collections::{BTreeSet, HashSet};

use super::author::Author;
use super::corrections::{Foresight, Pins, Tried, try_out};
use super::operation::Operation;
use crate::cluster::{Filter, Resource};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::plan::uninstall::claim_templates;
use crate::helm::plan::{DeployFacts, DeployPlan, ReleaseAccess, UninstallFacts, UninstallPlan};
use crate::helm::release::{
    Body, Contents, History, Item, Release, RevisionStatus, contents, namespace_is_going,
};
use crate::helm::spec::OnFailure;
use crate::helm::wanted::Wanted;
use crate::manifest::ObjectId;
use crate::objects::Signature;
use crate::runtime::Result;

/// A plan, with what it takes to carry it out or to print it.
pub struct Planned {
    pub facts: DeployFacts,
    pub plan: DeployPlan,
    pub pins: Pins,
    /// Writes the rendered objects.
    pub author: Author,
}

/// `rendered` are the objects of `revision`, which `operation` has rendered.
pub async fn plan_deploy(
    operation: &Operation<'_>,
    revision: &Body,
    rendered: Contents,
    inventory: &ReleaseInventory,
) -> Result<Planned> {
    let Operation { release, history, wanted, is_upgrade, .. } = *operation;
    let stored = if is_upgrade { release.stored_contents(history).await? } else { Contents::default() };
    let author = Author::new(release, inventory, &wanted.allowances, &rendered.items);
    let is_client_side = !(release.helm.is_v4().await? && history.is_server_side(wanted));
    let foresight = match (is_upgrade, is_client_side) {
        (false, _) => Foresight::None,
        (true, true) => Foresight::ClientSide,
        (true, false) => Foresight::ServerSide,
    };
    let Tried { pins, dry_runs, mut live } = try_out(&author, &stored, foresight).await?;
    // Such as an object whose version is no longer served.
    let tried: HashSet<_> = author.targets().map(|target| target.id).collect();
    let untried: Vec<_> = rendered.items.iter().filter(|item| !tried.contains(&item.id)).cloned().collect();
    for (item, found) in contents::live(release, &untried).await? {
        live.insert(item.id.clone(), found);
    }
    // That takes every record, so it is read only if it can matter.
    let has_unmarked =
        live.iter().any(|(id, live)| Signature::release_of(live).is_none() && !stored.contains(id));
    let former_hooks = if has_unmarked && !wanted.take_ownership {
        former_hooks(release, history).await?
    } else {
        HashSet::new()
    };
    let facts = DeployFacts {
        signature: release.signature(),
        is_upgrade,
        is_client_side,
        may_reinstall: wanted.policy.on_failure == Some(OnFailure::Reinstall),
        hooks: contents::hooks(release, revision).await?,
        failed: failed_revisions(release, history).await?,
        stored: stored.items,
        rendered,
        former_hooks,
        live,
        dry_runs,
    };
    let plan = with_access(inventory, wanted, |access| DeployPlan::of(&facts, access));
    Ok(Planned { facts, plan, pins, author })
}

/// The index is locked while `decide` runs.
pub fn with_access<T>(
    inventory: &ReleaseInventory,
    wanted: &Wanted,
    decide: impl FnOnce(ReleaseAccess<'_>) -> T,
) -> T {
    let is_quiet = inventory.objects().is_quiet();
    let index = inventory.objects().index();
    decide(ReleaseAccess {
        index: &index,
        owner: &inventory.owner(),
        recorded: &inventory.recorded,
        take_ownership: wanted.take_ownership,
        is_quiet,
    })
}

async fn former_hooks(release: &Release, history: &History) -> Result<HashSet<ObjectId>> {
    let mut ids = HashSet::new();
    for revision in history.revisions() {
        let hooks = release.record_in(history, revision).await?.body.hooks();
        ids.extend(contents::of_hooks(release, &hooks).await?.items.into_iter().map(|item| item.id));
    }
    Ok(ids)
}

/// The objects of each failed revision at the end of the history.
async fn failed_revisions(release: &Release, history: &History) -> Result<Vec<Vec<Item>>> {
    let mut failed = Vec::new();
    for revision in history.revisions().rev() {
        if revision.status != RevisionStatus::Failed {
            break;
        }
        let manifest = release.record_in(history, revision).await?.body.manifest();
        failed.push(contents::of(release, &manifest).await?.items);
    }
    Ok(failed)
}

/// `created_namespace` is the target namespace, if helm was to create it and nobody declares it.
pub async fn plan_uninstall(release: &Release, created_namespace: Option<ObjectId>) -> Result<UninstallPlan> {
    let history = release.history().await?;
    let Some(latest) = &history.latest else { return Ok(UninstallPlan::default()) };
    let objects = release.all_contents(&history).await?.items;
    let hooks = contents::hooks(release, &latest.body).await?;
    let of_hooks: Vec<_> = hooks.iter().flat_map(|hook| hook.items.clone()).collect();
    let live_hooks =
        contents::live(release, &of_hooks).await?.into_iter().map(|(item, _)| item.id.clone()).collect();
    let live_claims = claims_beside(release, &objects).await?;
    Ok(UninstallPlan::of(&UninstallFacts {
        status: latest.revision.status,
        namespace_is_going: namespace_is_going(&release.cluster, &release.namespace).await?,
        hooks,
        objects,
        created_namespace,
        live_hooks,
        live_claims,
    }))
}

/// The claims in the namespaces where one of `objects` makes some.
async fn claims_beside(release: &Release, objects: &[Item]) -> Result<Vec<ObjectId>> {
    let resource = Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    let namespaces: BTreeSet<_> = objects
        .iter()
        .filter(|item| !claim_templates(item).is_empty())
        .filter_map(|item| item.id.namespace.clone())
        .collect();
    let mut claims = Vec::new();
    for namespace in namespaces {
        let listed =
            release.cluster.list(&resource.collection(Some(&*namespace)), &Filter::metadata()).await?;
        claims.extend(listed.iter().map(|claim| resource.id_of_live(claim)));
    }
    Ok(claims)
}
