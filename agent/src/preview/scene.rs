//! The cluster as a preview sees it.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use super::placing::Placed;
use super::provided::Provided;
use super::shown::{self, Sides};
use crate::addon::{Addons, doubt_of_file};
use crate::chart::Charts;
use crate::cluster::Cluster;
use crate::context::Context;
use crate::helm::package::Supply;
use crate::helm::release::Releases;
use crate::helm::secrecy::PlainValues;
use crate::manifest::{Object, ObjectId};
use crate::objects::Objects;
use crate::ownership::{Claims, Wants};
use crate::runtime::{Concern, Failure, RetryClass};
use crate::site::desired::Site;
use crate::subject::ChartName;

/// Why an object is not validated.
pub const CRD_CHANGES: &str = "its CRD changes too";

/// What a scene is made of.
#[derive(Clone, Copy)]
pub struct Premises<'a> {
    /// With the settings that the daemon would have.
    pub context: &'a Context,
    pub addons: &'a Addons,
    pub charts: &'a Charts,
    pub site: &'a Site,
    /// The static archives are not those that the chart controller reads.
    pub has_archives: bool,
    /// `None` for a diff.
    pub inspection: Option<Inspection<'a>>,
}

/// What `preflight` wants to know of charts. It shows no content, so nothing is probed for secrets.
#[derive(Clone, Copy)]
pub struct Inspection<'a> {
    /// The version that is asked about.
    pub kube_version: &'a str,
    /// Also render the charts that would stay as they are.
    pub covers_all: bool,
    /// Also ask what taking over another controller's charts would change.
    pub adopt: bool,
    /// Hears of each chart that is done.
    pub progress: &'a (dyn Fn(String) + Sync),
}

/// The cluster as if the drafts were in the directory. They are judged together: one may hold the CRD or the
/// namespace of another, or an object that moves.
pub struct Scene<'a> {
    pub context: &'a Context,
    pub addons: &'a Addons,
    pub charts: &'a Charts,
    pub site: &'a Site,
    pub inspection: Option<Inspection<'a>>,
    pub cluster: Cluster,
    pub objects: Objects,
    pub releases: Releases,
    pub has_archives: bool,
    /// Without those that are set aside.
    pub drafts: Vec<&'a Placed>,
    pub provided: Provided,
    /// Of the charts that were rendered.
    pub plain_values: Mutex<HashMap<ChartName, PlainValues>>,
}

impl<'a> Scene<'a> {
    pub async fn new(premises: Premises<'a>, drafts: &'a [Placed]) -> Self {
        let Premises { context, addons, charts, site, has_archives, inspection } = premises;
        let mut releases = charts.releases();
        if has_archives {
            releases.supply = Supply::read_only(&context.settings).into();
        }
        let scene = Self {
            context,
            addons,
            charts,
            site,
            inspection,
            cluster: context.cluster.dry_run(),
            objects: context.objects.detached(),
            releases,
            drafts: drafts.iter().filter(|draft| !draft.is_set_aside).collect(),
            has_archives,
            provided: Provided::default(),
            plain_values: Mutex::default(),
        };
        for Placed { path, file, objects, inventory, is_set_aside, .. } in drafts {
            let is_skipped = site.layout().skipped_by(path).is_some();
            // To an inspection a broken file is a finding, and must not hide what is pruned once that is put right.
            let doubtful = file.as_ref().filter(|_| is_skipped || inspection.is_none());
            let doubts = Vec::from_iter(doubtful.and_then(|file| doubt_of_file(file, is_skipped)));
            let claims = Claims {
                wants: Wants::new(objects.clone(), doubts),
                tracked: inventory.clone(),
                is_wanted: true,
                applies_here: !is_set_aside,
                ..Claims::default()
            };
            scene.objects.claim(&path.into(), claims);
            if !is_set_aside {
                scene.provided.add(&scene.cluster, objects, |object| !object.directives.create_only).await;
            }
        }
        scene
    }

    /// Whether the server refuses `id` only by a schema that the same change replaces, for all that can be told.
    pub async fn may_come_to_accept(&self, id: &ObjectId, failure: &Failure) -> bool {
        let is_refusal = failure.concern.is_none_or(|it| it == Concern::Invalid)
            && failure.retry_class == RetryClass::Invalid;
        is_refusal && self.provided.changes_schema_of(&self.cluster, id).await
    }

    pub fn declared(&self) -> impl Iterator<Item = &Object> {
        self.drafts.iter().flat_map(|draft| draft.objects.iter())
    }

    /// Whether the objects of `draft` stay though it has none.
    pub fn keeps(&self, draft: &Placed) -> bool {
        let on_removal = self.context.settings.on_file_removal;
        let prunes_absent = self.site.layout().prunes_absent(&draft.standing.layer, &draft.path, on_removal);
        // A file of zero bytes is in doubt, and not absent.
        draft.is_blank && (draft.file.is_some() || !prunes_absent)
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
