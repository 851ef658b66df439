//! Reads for passes that run at the same time, as after a restart: one list in place of a request from each.
//!
//! A list is sent only after the last pass that shares it has asked. So it is as fresh as a read by name, and no cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;

use crate::cluster::{Cluster, Filter, Resource};

/// For fewer, reads by name cost the server less.
const SMALLEST: usize = 8;
/// A crowd is complete when nobody has joined it for this long.
const LULL: Duration = Duration::from_millis(5);

type Listing = Shared<BoxFuture<'static, Option<Arc<[Value]>>>>;

struct Crowd {
    size: usize,
    listing: Listing,
}

/// The crowds that are gathering, one for each kind.
#[derive(Clone, Default)]
pub struct Crowds(Arc<Mutex<HashMap<Resource, Crowd>>>);

impl Crowds {
    /// All objects of a kind, if at least half of the `charts` that there are ask for them now. Otherwise a list would
    /// mostly hold what nobody wants. On `None`, also after a failure, the caller reads for itself.
    pub async fn list(
        &self,
        cluster: &Cluster,
        resource: &Resource,
        filter: Filter,
        charts: usize,
    ) -> Option<Arc<[Value]>> {
        if charts < SMALLEST {
            return None;
        }
        let listing = {
            let mut crowds = self.0.lock();
            let crowd = crowds.entry(resource.clone()).or_insert_with(|| {
                let (crowds, cluster, resource) = (self.clone(), cluster.clone(), resource.clone());
                let listing = async move {
                    if crowds.gather(&resource).await < SMALLEST.max(charts / 2) {
                        return None;
                    }
                    cluster.list(&resource.collection(None), &filter).await.ok().map(Into::into)
                };
                Crowd { size: 0, listing: listing.boxed().shared() }
            });
            crowd.size += 1;
            crowd.listing.clone()
        };
        listing.await
    }

    /// Waits until the crowd is complete, closes it, and returns its size.
    async fn gather(&self, resource: &Resource) -> usize {
        let mut size = 1;
        loop {
            sleep(LULL).await;
            let mut crowds = self.0.lock();
            match crowds.get(resource) {
                Some(crowd) if crowd.size > size => size = crowd.size,
                _ => return crowds.remove(resource).map_or(0, |crowd| crowd.size),
            }
        }
    }
}
