//! Watches on the objects that charts depend on. Each is narrowed by the server, carries metadata only,
//! and lasts as long as a chart needs it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Key;
use crate::cluster::{Change, Cluster, Filter, Resource};
use crate::helm::spec::Driver;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    /// The records of all releases, in one watch. A chart hears of those that have its name.
    Records(Driver),
    Object {
        resource: Resource,
        namespace: String,
        name: String,
    },
}

type Followers = Arc<Mutex<HashSet<Key>>>;
pub type Wake = Arc<dyn Fn(&Key) + Send + Sync>;

#[derive(Default)]
pub struct Follows(Mutex<HashMap<Topic, (Followers, AbortOnDropHandle<()>)>>);

impl Follows {
    /// Makes `key` follow exactly `topics`.
    pub fn set(&self, cluster: &Cluster, key: &Key, topics: &[Topic], wake: &Wake) {
        let mut watches = self.0.lock();
        for topic in topics {
            let (followers, _) = watches.entry(topic.clone()).or_insert_with(|| {
                let followers = Arc::new(Mutex::new(HashSet::from([key.clone()])));
                let task = follow(cluster.clone(), topic.clone(), followers.clone(), wake.clone());
                (followers, AbortOnDropHandle::new(tokio::spawn(task)))
            });
            // A change may have passed between the chart's read and now.
            if followers.lock().insert(key.clone()) && matches!(topic, Topic::Object { .. }) {
                wake(key);
            }
        }
        watches.retain(|topic, (followers, _)| {
            let mut followers = followers.lock();
            if !topics.contains(topic) {
                followers.remove(key);
            }
            !followers.is_empty()
        });
    }
}

async fn follow(cluster: Cluster, topic: Topic, followers: Followers, wake: Wake) {
    let mut changes = match &topic {
        Topic::Records(driver) => cluster
            .watch(driver.resource(), Filter { labels: Some("owner=helm".into()), ..Filter::metadata() }),
        Topic::Object { resource, namespace, name } => {
            let (namespace, fields) = (Some(namespace.clone()), Some(format!("metadata.name={name}")));
            cluster.watch(resource.clone(), Filter { namespace, fields, ..Filter::metadata() })
        }
    };
    let mut listing = false;
    while let Some(change) = changes.next().await {
        let release = match change {
            Change::Listing | Change::Broken => {
                listing = true;
                continue;
            }
            Change::Present(_) if listing => continue,
            Change::Present(object) | Change::Deleted(object) if matches!(topic, Topic::Records(_)) => {
                object["metadata"]["labels"]["name"].as_str().map(String::from)
            }
            _ => None,
        };
        listing = false;
        let concerned = |key: &&Key| release.as_ref().is_none_or(|name| *name == key.name);
        let keys: Vec<_> = followers.lock().iter().filter(concerned).cloned().collect();
        keys.iter().for_each(|key| wake(key));
    }
}
