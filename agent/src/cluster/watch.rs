//! Watches that outlive errors, restarts of the server and changes of credentials.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::api::{Api, ApiResource};
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, warn};

use super::filter::Filter;
use super::unparsed::Unparsed;
use super::{Cluster, Resource};
use crate::runtime::RetryClass;

/// Every watch starts over this often, which makes up for any event that was lost.
const RESYNC: Duration = Duration::from_secs(30 * 60);
const FAILURES_BEFORE_WARNING: u32 = 8;

#[derive(Debug)]
pub enum WatchEvent {
    /// A full listing begins. What it does not show as `Present` before `Listed` is gone.
    Listing,
    Listed,
    Present(Value),
    Deleted(Value),
    /// The watch broke and will start over with `Listing`.
    Broken,
}

struct Watch {
    cluster: Cluster,
    resource: Resource,
    filter: Filter,
    failures: u32,
    session: Option<Session>,
}

struct Session {
    epoch: u64,
    ends: Instant,
    is_listing: bool,
    changes: BoxStream<'static, Result<WatchEvent, watcher::Error>>,
}

/// Never ends. Waits quietly while the server or the kind is away.
pub fn watch(cluster: &Cluster, resource: Resource, filter: Filter) -> BoxStream<'static, WatchEvent> {
    let watch = Watch { cluster: cluster.clone(), resource, filter, failures: 0, session: None };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await, watch)) }).boxed()
}

impl Watch {
    async fn next(&mut self) -> WatchEvent {
        loop {
            let Some(session) = &mut self.session else {
                self.session = self.open().await;
                continue;
            };
            let step = tokio::select! {
                            step = session.changes.next() => step,
                            _ = self.cluster.connected_after(session.epoch) => None,
                            () = sleep_until(session.ends) => None,
            // All that waits for the listing would hang with it.
            () = sleep(super::handle::DEADLINE), if session.is_listing => None,
                        };
            match step {
                Some(Ok(change)) => {
                    match change {
                        WatchEvent::Listing => session.is_listing = true,
                        WatchEvent::Listed => {
                            session.is_listing = false;
                            self.failures = 0;
                        }
                        _ => {}
                    }
                    return change;
                }
                // Resuming from the last version would miss a restore from an older snapshot.
                Some(Err(error)) => {
                    self.session = None;
                    self.note(&error);
                    return WatchEvent::Broken;
                }
                None => self.session = None,
            }
        }
    }

    fn note(&mut self, error: &watcher::Error) {
        self.failures += 1;
        self.cluster.0.doubt.notify_one();
        let kind = &self.resource.kind;
        let cause = crate::text::brief(&error.to_string(), 300);
        if self.failures == FAILURES_BEFORE_WARNING && self.cluster.link().outage.is_none() {
            warn!("cannot watch {kind} objects, so changes to them are seen late; retrying: {cause}");
        } else {
            debug!("the watch of {kind} objects broke: {cause}");
        }
    }

    async fn open(&mut self) -> Option<Session> {
        if self.failures > 0 {
            tokio::select! {
                () = sleep(RetryClass::Outage.delay(self.failures - 1)) => {}
                _ = self.cluster.connected_after(self.cluster.link().epoch) => {}
            }
        }
        let epoch = self.cluster.connected_after(0).await.epoch;
        let client = self.cluster.connection().ok()?.client;
        let changes = if self.filter.metadata_only {
            self.changes::<true>(client)
        } else {
            self.changes::<false>(client)
        };
        Some(Session {
            epoch,
            is_listing: true,
            ends: Instant::now() + RESYNC.mul_f64(0.8 + fastrand::f64() * 0.2),
            changes,
        })
    }

    fn changes<const METADATA_ONLY: bool>(
        &self,
        client: kube::Client,
    ) -> BoxStream<'static, Result<WatchEvent, watcher::Error>> {
        let Resource { api_version, group, kind, plural, .. } = &self.resource;
        let kind = ApiResource {
            group: group.to_string(),
            version: api_version.rsplit('/').next().unwrap_or_default().into(),
            api_version: api_version.to_string(),
            kind: kind.to_string(),
            plural: plural.to_string(),
        };
        let api: Api<Unparsed<METADATA_ONLY>> = match &self.filter.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind),
            None => Api::all_with(client, &kind),
        };
        let config = watcher::Config {
            label_selector: self.filter.labels.clone(),
            field_selector: self.filter.fields.clone(),
            page_size: self.filter.page_size().try_into().ok(),
            ..watcher::Config::default()
        };
        let change = |event: Event<Unparsed<METADATA_ONLY>>| match event {
            Event::Init => Ok(WatchEvent::Listing),
            Event::InitDone => Ok(WatchEvent::Listed),
            Event::InitApply(object) | Event::Apply(object) => object.parse().map(WatchEvent::Present),
            Event::Delete(object) => object.parse().map(WatchEvent::Deleted),
        };
        let unreadable = |error| watcher::Error::WatchFailed(kube::Error::SerdeError(error));
        watcher::watcher(api, config).map(move |step| change(step?).map_err(unreadable)).boxed()
    }
}
