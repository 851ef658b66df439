//! What a pass leaves for the next one.

use std::time::Duration;

use super::apis::LastLook;
use super::attempts::Attempts;
use super::inquiry::Inquiry;
use super::static_archive::ArchiveState;
use super::trial;
use crate::chart::follow::Followed;
use crate::chart::status::attempt;
use crate::cluster::Resource;
use crate::helm::wanted::Wanted;
use crate::manifest::Directives;
use crate::objects::drift::DriftTracker;
use crate::objects::prune::Pruner;
use crate::ownership::Inventory;
use crate::runtime::Requeue;
use crate::subject::ChartName;

/// Nothing reports a change to a static archive.
const STATIC_RECHECK: Duration = Duration::from_secs(30);

/// What one pass leaves for the next. Losing it costs a re-check.
#[derive(Default)]
pub struct ChartState {
    pub uid: String,
    pub retry_request: Option<String>,
    pub attempts: Attempts,
    pub archive: ArchiveState,
    /// Passes in a row that waited for what no watch reports, or for the API server.
    pub polls: u32,
    pub outages: u32,
    /// The release's objects. Deleting a namespace can take the records before the HelmChart.
    pub recorded: Inventory,
    pub tracking: Option<Tracking>,
    pub pruner: Pruner,
    pub undeployed_since: attempt::Since,
    pub trial: trial::Began,
    pub inquiry: Option<Inquiry>,
    pub apis: Option<LastLook>,
}

pub struct Tracking {
    pub tracker: DriftTracker,
    /// The UID of the record that it compares with, and the annotations that say what counts as drift. `None` in an uninstall.
    pub revision: Option<(String, Directives)>,
}

/// What is to bring on the next pass.
#[derive(Default)]
pub struct Next {
    pub requeue: Requeue,
    pub followed: Vec<Followed>,
}

impl Next {
    /// Follows the Secrets and ConfigMaps that the chart `name` has `referenced`, and its static archive.
    pub fn follow_inputs(
        &mut self,
        name: &ChartName,
        referenced: Vec<(Resource, String)>,
        wanted: Option<&Wanted>,
    ) {
        let namespace = &name.namespace;
        let followed = |(resource, name)| Followed::Object { resource, namespace: namespace.clone(), name };
        self.followed.extend(referenced.into_iter().map(followed));
        if wanted.is_some_and(|wanted| wanted.static_archive.is_some()) {
            self.requeue.after(STATIC_RECHECK);
        }
    }
}
