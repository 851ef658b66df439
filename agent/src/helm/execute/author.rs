//! Lets the object layer write for a release while helm is at work on it.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{Item, Release};
use crate::helm::wanted::Allowances;
use crate::manifest::Object;
use crate::objects::drift::DriftTracker;
use crate::objects::{ApplyTarget, Objects, Signature, Writer};
use crate::ownership::Owner;

pub struct Author {
    objects: Objects,
    cluster: Cluster,
    owner: Owner,
    signature: Signature,
    tracker: DriftTracker,
    allowances: Allowances,
    /// The objects of one revision, twice.
    items: Vec<Item>,
    declared: Vec<Object>,
}

impl Author {
    pub fn new(
        release: &Release,
        inventory: &ReleaseInventory,
        allowances: &Allowances,
        items: &[Item],
    ) -> Self {
        let (items, mut declared): (_, Vec<_>) =
            items.iter().filter_map(|item| Some((item.clone(), item.declared()?))).unzip();
        for object in declared.iter_mut().filter(|object| object.directives.replace.is_none()) {
            Arc::make_mut(&mut object.directives).replace = allowances.replace;
        }
        Self {
            objects: inventory.objects().clone(),
            cluster: release.cluster.clone(),
            owner: inventory.owner(),
            signature: release.signature(),
            tracker: DriftTracker::blind(),
            allowances: allowances.clone(),
            items,
            declared,
        }
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer {
            ignore: &self.allowances.ignore,
            allows_data_loss: self.allowances.data_loss,
            siblings: &self.declared,
            ..self.objects.writer(&self.cluster, &self.owner, &self.signature, &self.tracker)
        }
    }

    pub fn targets(&self) -> impl Iterator<Item = ApplyTarget<'_>> {
        self.items.iter().zip(&self.declared).filter_map(|(item, object)| item.target(object))
    }
}
