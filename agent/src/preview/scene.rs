//! The cluster as a preview sees it.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use super::placing::Placed;
use super::shown::{self, Sides};
use crate::cluster::Cluster;
use crate::context::Context;
use crate::helm::secrecy::PlainValues;
use crate::manifest::{Object, ObjectId};
use crate::objects::Objects;
use crate::ownership::Reading;
use crate::settings::FileRemoval;
use crate::subject::ChartName;

/// The cluster as if the drafts were in the directory. They are judged together: one may hold the CRD or the
/// namespace of another, or an object that moves.
pub struct Scene<'a> {
    pub context: &'a Context,
    pub cluster: Cluster,
    pub objects: Objects,
    pub drafts: Vec<&'a Placed>,
    /// What a chart that does not render counts as. If undeployed, it holds what the others drop.
    pub failing_chart: Reading,
    /// Of the charts that were rendered.
    pub plain_values: Mutex<HashMap<ChartName, PlainValues>>,
}

impl Scene<'_> {
    pub fn declared(&self) -> impl Iterator<Item = &Object> {
        self.drafts.iter().flat_map(|draft| draft.objects.iter())
    }

    /// Whether the objects of `draft` stay though it has none.
    pub fn keeps(&self, draft: &Placed) -> bool {
        draft.is_blank
            && !draft.standing.layer.is_vendors()
            && self.context.settings.on_file_removal == FileRemoval::Keep
    }

    /// What `draft` drops, as far as the ledger tells that it would be deleted.
    pub fn pruned_from<'d>(&self, draft: &'d Placed) -> impl Iterator<Item = &'d ObjectId> {
        let dropped = draft.inventory.dropped().filter(|_| !self.keeps(draft));
        dropped.filter(|(_, entry)| !entry.pinned && !entry.borrowed).map(|(id, _)| id)
    }

    pub fn prunes(&self, id: &ObjectId) -> bool {
        self.objects.index().declarers(id).next().is_none()
            && self.drafts.iter().any(|draft| self.pruned_from(draft).any(|pruned| pruned == id))
    }

    /// The two sides of a change to the declared `object`, masked.
    pub fn sides(&self, object: &Object, before: Option<Value>, after: Value) -> Sides {
        let chart = ObjectId::as_written(object).chart();
        let plain = chart.and_then(|chart| self.plain_values.lock().get(&chart).cloned());
        shown::sides(&self.concealed(object), before, after, &plain.unwrap_or_default())
    }

    /// `object`, with the secrets of the form that it has now besides its own.
    pub fn concealed(&self, object: &Object) -> Object {
        let (index, mut object) = (self.context.objects.index(), object.clone());
        for id in ObjectId::in_either_scope(&object) {
            index
                .declarers(&id)
                .filter_map(|(_, now)| now.secrets.as_ref())
                .for_each(|it| object.conceal(it));
        }
        object
    }
}
