//! Watches on the objects that charts depend on. Each is narrowed by the server, carries metadata only,
//! and lasts as long as a chart needs it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{Cluster, Filter, Resource, WatchEvent, watch};
use crate::helm::release::all_records;
use crate::helm::spec::Driver;
use crate::objects::Objects;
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

/// On kine a list can take a second.
const LISTING: Duration = Duration::from_millis(1500);

type Followers = Arc<Mutex<HashSet<ChartName>>>;

struct Watch {
    followers: Followers,
    /// Cancelled once the first listing has ended, in whichever way.
    listed: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

pub struct Follows {
    cluster: Cluster,
    queue: Queue,
    objects: Objects,
    watches: Mutex<HashMap<Followed, Watch>>,
}

impl Follows {
    pub fn new(cluster: Cluster, queue: Queue, objects: Objects) -> Self {
        Self { cluster, queue, objects, watches: Mutex::default() }
    }

    fn start(&self, topic: &Followed, first: Option<&ChartName>) -> Watch {
        let followers = Arc::new(Mutex::new(first.into_iter().cloned().collect()));
        let listed = CancellationToken::new();
        let signal = listed.clone().drop_guard();
        let task = follow(
            self.cluster.clone(),
            topic.clone(),
            Arc::clone(&followers),
            self.queue.clone(),
            self.objects.clone(),
            signal,
        );
        Watch { followers, listed, _task: AbortOnDropHandle::new(tokio::spawn(task)) }
    }

    /// Gives the watch a moment to list. A chart that reads before that has to read again afterwards.
    pub async fn await_listing(&self, topic: Followed) {
        let start = |topic: &Followed| self.start(topic, None);
        let listed = self.watches.lock().entry(topic).or_insert_with_key(start).listed.clone();
        timeout(LISTING, listed.cancelled()).await.ok();
    }

    /// Makes `key` follow exactly `topics`.
    pub fn set(&self, key: &ChartName, topics: &[Followed]) {
        let mut watches = self.watches.lock();
        for topic in topics {
            let watch = watches.entry(topic.clone()).or_insert_with(|| self.start(topic, Some(key)));
            // A change may have passed between the chart's read and now.
            if watch.followers.lock().insert(key.clone()) && matches!(topic, Followed::Object { .. }) {
                self.queue.add(key, Priority::Fresh);
            }
        }
        watches.retain(|topic, watch| {
            let mut followers = watch.followers.lock();
            if !topics.contains(topic) {
                followers.remove(key);
            }
            !followers.is_empty()
        });
    }
}

async fn follow(
    cluster: Cluster,
    topic: Followed,
    followers: Followers,
    queue: Queue,
    objects: Objects,
    listed: DropGuard,
) {
    let mut changes = match &topic {
        Followed::Records(driver) => watch(&cluster, driver.resource(), all_records()),
        Followed::Object { resource, namespace, name } => {
            let (namespace, fields) = (Some(namespace.clone()), Some(format!("metadata.name={name}")));
            watch(&cluster, resource.clone(), Filter { namespace, fields, ..Filter::metadata() })
        }
    };
    let (mut listing, mut listed) = (false, Some(listed));
    while let Some(change) = changes.next().await {
        // Dropped only after the followers so far are queued.
        let _listed = listed.take_if(|_| matches!(change, WatchEvent::Listed | WatchEvent::Broken));
        let is_edit = matches!(
            (&topic, &change),
            (Followed::Object { .. }, WatchEvent::Present(_) | WatchEvent::Deleted(_))
        );
        let release = match change {
            WatchEvent::Listing | WatchEvent::Broken => {
                listing = true;
                continue;
            }
            WatchEvent::Present(_) if listing => continue,
            WatchEvent::Present(object) | WatchEvent::Deleted(object)
                if matches!(topic, Followed::Records(_)) =>
            {
                object["metadata"]["labels"]["name"].as_str().map(String::from)
            }
            _ => None,
        };
        listing = false;
        let concerned = |key: &&ChartName| release.as_ref().is_none_or(|name| *name == key.name);
        let keys: Vec<_> = followers.lock().iter().filter(concerned).cloned().collect();
        for key in &keys {
            if is_edit {
                objects.update_index(|index| index.note_change(key));
            } else if matches!(topic, Followed::Object { .. }) {
                // An edit may have passed while the watch was not listing.
                objects.update_index(|index| index.invalidate(key));
            }
            queue.add(key, Priority::Fresh);
        }
    }
}
