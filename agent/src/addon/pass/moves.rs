//! A file that moves to another folder keeps its Addon, and one that moves over from k3s its name.

use std::sync::Arc;

use tracing::info;

use crate::addon::record::{Ledger, Origin, Record, repository};
use crate::addon::state::draft::refresh;
use crate::addon::state::registry::Registry;
use crate::addon::state::stop::Stop;
use crate::addon::state::this_node::ThisNode;
use crate::addon::state::view::View;
use crate::cluster::{Cluster, discovery};
use crate::manifest::ObjectId;
use crate::objects::{Objects, Signature};
use crate::ownership::Owner;
use crate::schemas::Schemas;

/// What it takes to find and move an Addon.
pub struct Mover<'a> {
    pub here: &'a ThisNode,
    pub cluster: &'a Cluster,
    pub registry: &'a Registry,
    pub objects: &'a Objects,
}

/// Ends the pass if the file turns out to have an Addon under its former path. `ledger` is the one it has now.
pub async fn follow(mover: &Mover<'_>, view: &View, ledger: &Ledger, schemas: Schemas) -> Result<(), Stop> {
    let former = if ledger.objects.0.is_empty() { former_addon(mover, view) } else { None };
    let Some(former) = former else {
        return reclaim_name(mover, view, ledger).await;
    };
    let cluster = mover.cluster;
    let mut moved = Record::clone(&former);
    let Origin::Ours(ledger) = &mut moved.origin else { return Ok(()) };
    let from = std::mem::replace(&mut ledger.path, view.path.clone());
    match repository::save(cluster, &former, moved, schemas).await {
        Err(error) if error.is_conflict() || error.is_not_found() => {
            return Err(refresh(cluster, mover.registry, &former.name).await);
        }
        // The watch has brought this write already, and perhaps a later one.
        Ok(_) if !mover.registry.catalog.lock().still_has(&former.name, Some(&former)) => {}
        moved => mover.registry.set_record(&former.name, Some(moved?), None),
    }
    info!("{from} has moved here, so this is the addon {} from now on", former.name);
    // The Addon that the file got while its first copy was still there.
    if let Some(surplus) = repository::fetch(cluster, &view.record.name)
        .await?
        .filter(|it| it.path(&view.layout) == Some(view.path.clone()))
    {
        repository::delete(cluster, &surplus).await?;
    }
    Err(Stop::Overtaken)
}

/// Ends the pass if the file has applied nothing under a makeshift name, and its own has become free.
async fn reclaim_name(mover: &Mover<'_>, view: &View, Ledger { objects, .. }: &Ledger) -> Result<(), Stop> {
    let is_blank = view.has_file()
        && !mover.here.is_suspended(&view.record)
        && !objects.0.is_empty()
        && objects.0.values().all(|entry| entry.uid.is_none());
    let is_free = |name: &&str| {
        let catalog = mover.registry.catalog.lock();
        catalog.path_named(name).is_none() && !catalog.records.contains_key(*name)
    };
    if !is_blank {
        return Ok(());
    }
    let Some(name) = view.path.k3s_name().filter(is_free) else { return Ok(()) };
    let cluster = mover.cluster;
    let signature = Signature::Addon(view.record.name.clone());
    // A write whose answer was lost has left no UID either, and only this Addon knows of its object.
    for (id, entry) in &objects.0 {
        if let Some(resource) = discovery::resolve_any_version(cluster, &entry.api_version, &id.kind).await?
            && cluster.get(&resource.path_of(id)).await?.is_some_and(|live| signature.is_on(&live))
        {
            return Ok(());
        }
    }
    match repository::delete(cluster, &view.record).await {
        Err(error) if error.is_conflict() => {
            return Err(refresh(cluster, mover.registry, &view.record.name).await);
        }
        deleted => deleted?,
    }
    mover.registry.set_record(&view.record.name, None, None);
    mover.registry.set_record(name, Some(Arc::new(Record::new(name, &view.path))), None);
    info!("the name {name} has become free, so this is the addon {name} from now on");
    Err(Stop::Overtaken)
}

/// The Addon of a file of the same name that had some of these objects, and that no live node has any more.
fn former_addon(mover: &Mover<'_>, view: &View) -> Option<Arc<Record>> {
    let objects = &view.file.as_ref()?.revision.as_ref()?.objects;
    let ids = objects.iter().flat_map(ObjectId::in_either_scope);
    let is_namesake = |owner: &Owner| match owner {
        Owner::File(path) => {
            (*path != view.path && path.file_name() == view.path.file_name()).then(|| path.clone())
        }
        Owner::Chart(_) => None,
    };
    let namesakes: Vec<_> = {
        let index = mover.objects.index();
        ids.flat_map(|id| index.holders(&id).filter_map(|(owner, _)| is_namesake(owner)).collect::<Vec<_>>())
            .collect()
    };
    let catalog = mover.registry.catalog.lock();
    let has_left = |path: &&_| {
        let mut others = catalog
            .ledger(path)
            .into_iter()
            .flat_map(|it| it.copies.wanted_by(|node| mover.here.peers.liveness(node)));
        catalog.file(path).is_none()
            && !view.layout.hides(path)
            && others.all(|node| *node == mover.here.settings.node_name)
    };
    namesakes
        .iter()
        .find(has_left)
        .and_then(|path| catalog.record(path))
        .filter(|record| record.stored.is_some())
        .cloned()
}
