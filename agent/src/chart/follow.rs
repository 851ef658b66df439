//! Watches on the objects that charts depend on. Each is narrowed by the server, carries metadata only,
//! and lasts as long as a chart needs it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::chart::spec::Driver;
use crate::cluster::{Change, Cluster, Filter, Resource, watch};
use crate::context::Context;
use crate::runtime::{Priority, Queue};
use crate::subject::ChartName;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Followed {
    /// The records of all releases, in one watch. A chart hears of those that have its name.
    Records(Driver),
    Object {
        resource: Resource,
        namespace: String,
        name: String,
    },
}

type Followers = Arc<Mutex<HashSet<ChartName>>>;

#[derive(Default)]
pub struct Follows(Mutex<HashMap<Followed, (Followers, AbortOnDropHandle<()>)>>);

impl Follows {
    /// Makes `key` follow exactly `topics`.
    pub fn set(&self, Context { cluster, queue, .. }: &Context, key: &ChartName, topics: &[Followed]) {
        let mut watches = self.0.lock();
        for topic in topics {
            let (followers, _) = watches.entry(topic.clone()).or_insert_with(|| {
                let followers = Arc::new(Mutex::new(HashSet::from([key.clone()])));
                let task = follow(cluster.clone(), topic.clone(), followers.clone(), queue.clone());
                (followers, AbortOnDropHandle::new(tokio::spawn(task)))
            });
            // A change may have passed between the chart's read and now.
            if followers.lock().insert(key.clone()) && matches!(topic, Followed::Object { .. }) {
                queue.add(key, Priority::Fresh);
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

async fn follow(cluster: Cluster, topic: Followed, followers: Followers, queue: Queue) {
    let mut changes = match &topic {
        Followed::Records(driver) => watch(
            &cluster,
            driver.resource(),
            Filter { labels: Some("owner=helm".into()), ..Filter::metadata() },
        ),
        Followed::Object { resource, namespace, name } => {
            let (namespace, fields) = (Some(namespace.clone()), Some(format!("metadata.name={name}")));
            watch(&cluster, resource.clone(), Filter { namespace, fields, ..Filter::metadata() })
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
            Change::Present(object) | Change::Deleted(object) if matches!(topic, Followed::Records(_)) => {
                object["metadata"]["labels"]["name"].as_str().map(String::from)
            }
            _ => None,
        };
        listing = false;
        let concerned = |key: &&ChartName| release.as_ref().is_none_or(|name| *name == key.name);
        let keys: Vec<_> = followers.lock().iter().filter(concerned).cloned().collect();
        keys.iter().for_each(|key| queue.add(key, Priority::Fresh));
    }
}
