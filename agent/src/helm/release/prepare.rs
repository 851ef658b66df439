//! What has to happen before helm runs, because helm would fail or destroy something otherwise.

use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::contents::{Contents, Item, MANAGER, Owner};
use super::deploy::Operation;
use super::record::{Body, Hook, Revision};
use super::{History, Release};
use crate::board::Note;
use crate::cluster::{ObjectId, fields};
use crate::helm::failure::{Failure, Outlook, Result};
use crate::manifest::kinds;

const TAKE: &str = "set spec.takeOwnership to take it";

impl Release {
    /// Makes helm forget the objects of a revision that `keep` turns down, and those of kinds that are gone.
    /// Removed API versions become served ones. Returns what is left.
    pub(super) async fn edit_manifest(
        &self,
        revision: &Revision,
        keep: impl Fn(&Item) -> bool,
    ) -> Result<Contents> {
        let mut record = self.read(revision).await?;
        let mut contents = self.contents(&record.body.manifest()).await?;
        if !contents.items.iter().all(|item| item.is_served() && keep(item)) {
            contents.items.retain(keep);
            record.body.set("manifest", contents.manifest());
            self.write(&record).await?;
        }
        Ok(contents)
    }

    /// What helm would compare an upgrade with.
    pub async fn stored_contents(&self, history: &History) -> Result<Contents> {
        match history.base() {
            Some(base) => self.contents(&self.read(base).await?.body.manifest()).await,
            None => Ok(Contents::default()),
        }
    }

    /// Helm cannot upgrade from a manifest that names a removed API.
    pub async fn make_upgradable(&self, history: &History) -> Result<Contents> {
        match history.base() {
            Some(base) => self.edit_manifest(base, |_| true).await,
            None => Ok(Contents::default()),
        }
    }
}

impl Operation<'_> {
    /// Applies `crds/`, which helm would only ever create.
    pub(super) async fn apply_crds(&self) -> Result<Vec<Note>> {
        let release = self.release;
        let mut crds = Contents::default();
        for (name, text) in self.archive.crds(&self.wanted.values) {
            let read = release.contents(&String::from_utf8_lossy(text)).await?;
            if !read.is_complete() {
                return Err(Failure::invalid(
                    "InvalidChart",
                    format!("the chart's {name} is not valid YAML"),
                ));
            }
            crds.include(read);
        }
        let live = release.live(&crds.items).await?;
        await_deletions(live.iter())?;
        let mut notes = Vec::new();
        for (item, live) in live.iter().filter(|_| !self.wanted.take_ownership) {
            if let Owner::Other(other) = release.owner_of(live) {
                notes.push(Note::new(
                    &item.id,
                    format!("left as it is: it belongs to the release {other}; {TAKE}"),
                ));
            }
        }
        crds.items.retain(|item| notes.iter().all(|note| note.object != item.id.to_string()));
        let applied = try_join_all(crds.items.iter().map(|item| self.apply_crd(item))).await?;
        join_all(applied.iter().map(|crd| release.cluster.await_established(crd))).await;
        Ok(notes)
    }

    async fn apply_crd(&self, item: &Item) -> Result<Value> {
        let step = format!("cannot apply {} from the chart's crds/", item.id);
        let gone = || Failure::retry("CrdFailed", "the cluster does not serve its apiVersion").during(&step);
        let path = item.path().filter(|_| item.is_served()).ok_or_else(gone)?;
        let mut object = item.object.clone();
        object.as_object_mut().map(|object| object.remove("status"));
        let applied = self.release.cluster.apply(&path, MANAGER, &object).await;
        applied.map_err(|error| Failure::retry("CrdFailed", error).during(step))
    }

    /// Compares what a dry run rendered with the cluster and the stored manifest.
    pub(super) async fn clear_the_way(&self, rendered: &Body) -> Result<Vec<Note>> {
        let release = self.release;
        let wanted = release.contents(&rendered.manifest()).await?;
        let live = release.live(&wanted.items).await?;
        let base = self.history.base().filter(|_| self.is_upgrade);
        let stored =
            if self.is_upgrade { release.stored_contents(self.history).await? } else { Contents::default() };
        // What the release has already is recreated as drift, and a claim may only go once its pod is replaced.
        await_deletions(live.iter().filter(|(item, _)| is_crd(item) || !stored.contains(&item.id)))?;
        self.adopt(&live, &stored).await?;

        // Helm deletes whatever the old manifest has and the new one lacks, even what a hook just made.
        let Some(base) = base else { return Ok(Vec::new()) };
        let hooks = rendered.hooks();
        let now_hooks = release.hook_contents(&hooks).await?;
        let dropped: Vec<_> = stored.items.into_iter().filter(|item| !wanted.contains(&item.id)).collect();
        let mut kept = release.to_keep(&dropped, self.wanted.prune_protected).await?;
        kept.retain(|(id, _)| !now_hooks.contains(id));
        self.make_room_for_hooks(&hooks, &dropped).await?;
        let is_spared = |id: &ObjectId| now_hooks.contains(id) || kept.iter().any(|(kept, _)| kept == id);
        release.edit_manifest(base, |item| !is_spared(&item.id)).await?;
        Ok(kept.iter().map(|(id, why)| Note::new(id, format!("the chart no longer has it; {why}"))).collect())
    }

    /// Marks as the release's the CRDs that no release has and its own former hooks. Any other object that
    /// is in the way is named.
    async fn adopt(&self, live: &[(&Item, Value)], stored: &Contents) -> Result<()> {
        let release = self.release;
        let (mut adopted, mut problems) = (Vec::new(), Vec::new());
        for (item, live) in live.iter().filter(|_| !self.wanted.take_ownership) {
            match release.owner_of(live) {
                Owner::This => {}
                Owner::Other(other) => {
                    problems.push(Note::new(&item.id, format!("belongs to the release {other}; {TAKE}")))
                }
                Owner::Nobody if stored.contains(&item.id) => {}
                Owner::Nobody if is_crd(item) => adopted.push(item),
                Owner::Nobody if self.was_hook(&item.id).await? => adopted.push(item),
                Owner::Nobody => {
                    problems.push(Note::new(&item.id, format!("exists and belongs to no release; {TAKE}")))
                }
            }
        }
        if !problems.is_empty() {
            return Err(Failure::of_objects(Outlook::Refused, "OwnershipConflict", problems));
        }
        let hook_keys =
            json!({"helm.sh/hook": null, "helm.sh/hook-weight": null, "helm.sh/hook-delete-policy": null});
        let mut marks = json!({"metadata": {"annotations": hook_keys}});
        release.mark(&mut marks);
        for path in adopted.into_iter().filter_map(|item| item.path()) {
            release.cluster.patch(&path, MANAGER, &marks).await?;
        }
        Ok(())
    }

    async fn was_hook(&self, id: &ObjectId) -> Result<bool> {
        for revision in self.history.revisions().rev() {
            let hooks = self.release.read(revision).await?.body.hooks();
            if self.release.hook_contents(&hooks).await?.contains(id) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Helm 3 fails on an object that became a hook whose delete policy does not replace it.
    async fn make_room_for_hooks(&self, hooks: &[Hook], dropped: &[Item]) -> Result<()> {
        if self.release.helm.is_v4().await? && self.history.is_server_side(self.wanted) {
            return Ok(());
        }
        let only_created: Vec<_> =
            hooks.iter().filter(|hook| hook.runs_on("upgrade") && !hook.replaces()).collect();
        let mut in_the_way = self.release.hook_contents(only_created).await?.items;
        in_the_way.retain(|hook| !hook.id.is_protected() && dropped.iter().any(|item| item.id == hook.id));
        self.release.delete_own(&in_the_way).await
    }
}

fn is_crd(item: &Item) -> bool {
    item.id.is(kinds::CRD)
}

/// Helm would adopt an object that is being deleted, and report success.
fn await_deletions<'a>(live: impl Iterator<Item = &'a (&'a Item, Value)>) -> Result<()> {
    let going: Vec<_> = live.filter(|(_, live)| fields::is_terminating(live)).collect();
    if going.is_empty() {
        return Ok(());
    }
    let problems = going.iter().map(|(item, live)| {
        let finalizers = fields::finalizers(live);
        Note::new(
            &item.id,
            format!("waiting for its deletion to finish ({})", crate::text::some_of(finalizers, 3)),
        )
    });
    let terminating = going.iter().filter_map(|(item, _)| item.path()).collect();
    Err(Failure {
        terminating,
        ..Failure::of_objects(Outlook::Waiting, "AwaitingDeletion", problems.collect())
    })
}
