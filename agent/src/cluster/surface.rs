//! Notices kinds and namespaces as they come and go, for whatever waits on one.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::sync::broadcast;

use super::crds::Crds;
use super::{Change, Cluster, Filter, Resource, fields};

/// Something that an object cannot be applied without.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Need {
    /// The kinds of an API group.
    Group(Arc<str>),
    Namespace(Arc<str>),
}

type NeedOfName = fn(&str) -> Need;

#[derive(Clone)]
pub struct Surface(broadcast::Sender<Need>);

impl Default for Surface {
    fn default() -> Self {
        Self(broadcast::Sender::new(256))
    }
}

impl Surface {
    /// Every need that changed in any way. A receiver that lags should retry all that waits.
    pub fn changes(&self) -> broadcast::Receiver<Need> {
        self.0.subscribe()
    }

    /// Runs for the agent's life.
    pub async fn keep_watching(self, cluster: Cluster, crds: Crds) {
        // CRDs and APIServices are both named `something.GROUP`.
        let group = |name: &str| Need::Group(name.split_once('.').map_or("", |(_, group)| group).into());
        let watched: [(Resource, NeedOfName); 3] = [
            (Resource::crds(), group),
            (Resource::global("apiregistration.k8s.io/v1", "APIService", "apiservices"), group),
            (Resource::namespaces(), |name| Need::Namespace(name.into())),
        ];
        let mut changes = stream::select_all(watched.map(|(resource, need)| {
            cluster.watch(resource, Filter::metadata()).map(move |change| (change, need))
        }));
        while let Some((change, need)) = changes.next().await {
            let (Change::Present(object) | Change::Deleted(object)) = change else { continue };
            let need = need(fields::name(&object));
            if let Need::Group(group) = &need {
                cluster.forget_group(group);
                crds.changed(group);
            }
            self.0.send(need).ok();
        }
    }
}
