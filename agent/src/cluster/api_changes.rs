//! Notices kinds and namespaces as they come and go, for whatever waits on one.

use futures::{StreamExt, stream};

use super::{Cluster, Filter, Resource, WatchEvent, discovery, fields, watch};
use crate::runtime::Topic;

/// Calls `tell` with each group and namespace that changed in any way. Runs for the agent's life.
pub async fn follow_api_changes(cluster: Cluster, tell: impl Fn(Topic)) {
    type TopicOfName = fn(&str) -> Topic;
    // CRDs and APIServices are both named `something.GROUP`.
    let group = |name: &str| Topic::Group(name.split_once('.').map_or("", |(_, group)| group).into());
    let watched: [(Resource, TopicOfName); 3] = [
        (Resource::crds(), group),
        (Resource::global("apiregistration.k8s.io/v1", "APIService", "apiservices"), group),
        (Resource::namespaces(), |name| Topic::Namespace(name.into())),
    ];
    let mut changes = stream::select_all(watched.map(|(resource, topic)| {
        watch(&cluster, resource, Filter::metadata()).map(move |change| (change, topic))
    }));
    while let Some((change, topic)) = changes.next().await {
        let (WatchEvent::Present(object) | WatchEvent::Deleted(object)) = change else { continue };
        let topic = topic(fields::name(&object));
        if let Topic::Group(group) = &topic {
            discovery::forget_group(&cluster, group);
            tell(Topic::Kinds);
        }
        tell(topic);
        tell(Topic::Api);
    }
}
