//! Lets the object layer write for a release while helm is at work on it.

use std::sync::Arc;

use crate::cluster::{Cluster, Resource};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::release::{Item, Release};
use crate::helm::wanted::Allowances;
use crate::manifest::{Object, ObjectId};
use crate::objects::drift::DriftTracker;
use crate::objects::{ApplyTarget, Objects, Signature, Writer};
use crate::ownership::{Entry, Owner};

pub struct Author {
    objects: Objects,
    cluster: Cluster,
    owner: Owner,
    signature: Signature,
    tracker: DriftTracker,
    allowances: Allowances,
    /// The objects of one revision.
    declared: Vec<Object>,
    /// Where each of them goes, if its version is served.
    places: Vec<Option<(Resource, ObjectId)>>,
}

impl Author {
    pub fn new(
        release: &Release,
        inventory: &ReleaseInventory,
        allowances: &Allowances,
        items: &[Item],
    ) -> Self {
        let mut declared = Vec::new();
        let mut places = Vec::new();
        for item in items {
            let Some(object) = item.declared() else { continue };
            places.push(item.target(&object).map(|target| (target.resource, target.id)));
            declared.push(object);
        }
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
            declared,
            places,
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
        self.declared.iter().zip(&self.places).filter_map(|(object, place)| {
            let (resource, id) = place.clone()?;
            Some(ApplyTarget { object, resource, id, entry: Entry::default(), inherits: false })
        })
    }
}
