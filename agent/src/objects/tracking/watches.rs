//! One metadata-only watch for each kind that is managed. Nothing is kept of objects that are not.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use smallvec::SmallVec;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::fingerprint::{Fingerprint, Seen};
use crate::cluster::fields::{self, Managed};
use crate::cluster::{Cluster, Filter, Resource, WatchEvent, watch};
use crate::manifest::ObjectId;

/// Requests for a listing that come this close together share one.
const GATHER: Duration = Duration::from_millis(20);
const MOST_GATHERS: usize = 250;
/// How often an object is fetched that the agent may not list.
pub const POLL: Duration = Duration::from_secs(10);

/// The namespace of a watch. `None` is the whole cluster.
type Scope = Option<Arc<str>>;

/// What the watch last showed of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Observed {
    /// Nothing since the object was last fetched or written.
    NoNews,
    /// Nothing yet, but a listing is on its way.
    Awaited,
    Present(Fingerprint),
    /// `unfinished` if it was seen to go before its controller gave it any condition.
    Missing {
        unfinished: bool,
    },
}

/// Whether an owner follows an object to the end of something, such as a rollout or a Job's run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Following {
    /// Not since it was last written or checked.
    #[default]
    NotYet,
    /// Any change wakes the owner, the status included.
    Active,
    /// It is not needed again before a later generation than this, if there is one to go by.
    Done(Option<i64>),
}

pub struct Watcher {
    pub manager: &'static str,
    pub wake: Box<dyn Fn() + Send + Sync>,
}

/// One owner's interest in one object.
pub struct Interest {
    pub owner: Arc<Watcher>,
    pub state: Mutex<InterestState>,
}

pub struct InterestState {
    pub observed: Observed,
    pub seen: Option<Seen>,
    /// Wake the owner at any change, the status included.
    pub eager: bool,
    pub following: Following,
    /// Its last metadata, if it was deleted while it was followed.
    pub as_deleted: Option<Box<Value>>,
    /// Counts observations, so that an answer does not overwrite a later one.
    pub observations: u32,
    /// Whether the listing under way has yet to show the object. An answer cannot stand in, as it may be the older.
    pub unlisted: bool,
    /// No watch covers it.
    pub is_polled: bool,
}

impl Interest {
    /// A restart or someone else's edit begins a rollout too.
    fn note_generation(&self, generation: Option<i64>) {
        let mut state = self.state.lock();
        if matches!(state.following, Following::Done(Some(done)) if generation > Some(done)) {
            state.following = Following::Active;
        }
    }

    fn observe(&self, observed: Observed) {
        let mut state = self.state.lock();
        let is_in_order = match (state.seen, observed) {
            (Some(seen), Observed::Present(print)) => seen.matches(print),
            (seen, _) => seen == Some(Seen::Absent),
        };
        // Without `seen` the owner is at work on the object, and reads the observation when it is done.
        let wake = state.eager
            || state.following == Following::Active
            || state.observed == Observed::Awaited
            || (state.seen.is_some() && !is_in_order);
        state.observations = state.observations.wrapping_add(1);
        (state.observed, state.unlisted) = (observed, false);
        drop(state);
        if wake {
            (self.owner.wake)();
        }
    }
}

#[derive(Default)]
struct Kind {
    interests: Mutex<HashMap<ObjectId, SmallVec<[Arc<Interest>; 1]>>>,
    relist: Notify,
    /// Set once a list of the whole cluster is refused: the scopes that were tried in its place.
    narrowed: Mutex<Option<BTreeSet<Scope>>>,
}

/// Keeps the watch of a kind running.
pub struct Watched {
    pub resource: Resource,
    kind: Arc<Kind>,
    _stop: DropGuard,
}

#[derive(Clone)]
pub struct Watches {
    cluster: Cluster,
    shutdown: CancellationToken,
    kinds: Arc<Mutex<HashMap<Resource, std::sync::Weak<Watched>>>>,
}

impl Watches {
    pub fn new(cluster: Cluster, shutdown: CancellationToken) -> Self {
        Self { cluster, shutdown, kinds: Arc::default() }
    }

    /// A watch of its own. Its first listing wakes `owner` too, for what changed before it began.
    pub fn wake_on(
        &self,
        (resource, filter): (Resource, Filter),
        owner: Arc<Watcher>,
    ) -> AbortOnDropHandle<()> {
        let mut changes = watch(&self.cluster, resource, Filter { metadata_only: true, ..filter });
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut is_listing = false;
            while let Some(change) = changes.next().await {
                is_listing = match change {
                    WatchEvent::Listing | WatchEvent::Broken => true,
                    WatchEvent::Listed => false,
                    WatchEvent::Present(_) | WatchEvent::Deleted(_) => is_listing,
                };
                if !is_listing {
                    (owner.wake)();
                }
            }
        }))
    }

    /// The watch of `resource`, which ends with its last holder.
    pub fn of(&self, resource: &Resource) -> Arc<Watched> {
        let mut kinds = self.kinds.lock();
        if let Some(watched) = kinds.get(resource).and_then(std::sync::Weak::upgrade) {
            return watched;
        }
        let kind = Arc::new(Kind::default());
        let stop = self.shutdown.child_token();
        tokio::spawn(
            stop.clone()
                .run_until_cancelled_owned(kind.clone().follow(self.cluster.clone(), resource.clone())),
        );
        let watched = Arc::new(Watched { resource: resource.clone(), kind, _stop: stop.drop_guard() });
        kinds.retain(|_, watched| watched.strong_count() > 0);
        kinds.insert(resource.clone(), Arc::downgrade(&watched));
        watched
    }
}

impl Watched {
    pub fn add(&self, id: ObjectId, interest: Arc<Interest>) {
        let awaited = interest.state.lock().observed == Observed::Awaited;
        let scope = id.namespace.clone();
        self.kind.interests.lock().entry(id).or_default().push(interest);
        if awaited || self.kind.narrowed.lock().as_ref().is_some_and(|tried| !tried.contains(&scope)) {
            self.kind.relist.notify_one();
        }
    }

    pub fn remove(&self, id: &ObjectId, interest: &Arc<Interest>) {
        let mut interests = self.kind.interests.lock();
        let Some(all) = interests.get_mut(id) else { return };
        all.retain(|other| !Arc::ptr_eq(other, interest));
        if all.is_empty() {
            interests.remove(id);
        }
    }
}

impl Kind {
    async fn follow(self: Arc<Self>, cluster: Cluster, resource: Resource) {
        loop {
            for _ in 0..MOST_GATHERS {
                sleep(GATHER).await;
                if self.relist.notified().now_or_never().is_none() {
                    break;
                }
            }
            let (expected, mut scopes) = (self.interests.lock().len(), BTreeSet::from([None]));
            let mut forbidden = BTreeSet::new();
            if self.narrowed.lock().is_some() {
                (scopes, forbidden) = self.narrow(&cluster, &resource).await;
            }
            self.poll(&forbidden);
            let mut changes = stream::select_all(scopes.iter().cloned().map(|scope| {
                let namespace = scope.as_deref().map(String::from);
                watch(&cluster, resource.clone(), Filter { namespace, expected, ..Filter::metadata() })
                    .map(move |change| (scope.clone(), change))
            }));
            let mut polls = tokio::time::interval_at(tokio::time::Instant::now() + POLL, POLL);
            polls.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            'watching: loop {
                tokio::select! {
                    Some((scope, change)) = changes.next() => {
                        let is_broken = matches!(change, WatchEvent::Broken);
                        if matches!(change, WatchEvent::Listed) {
                            scopes.remove(&scope);
                        }
                        self.note(&resource, &scope, change);
                        if is_broken && is_forbidden(&cluster, &resource, &scope).await {
                            self.narrowed.lock().get_or_insert_default();
                            break;
                        }
                    }
                    _ = polls.tick(), if !forbidden.is_empty() => {
                        for scope in &forbidden {
                            if !is_forbidden(&cluster, &resource, scope).await {
                                break 'watching;
                            }
                        }
                        self.poll(&forbidden);
                    }
                    () = self.relist.notified(), if scopes.is_empty() => break,
                }
            }
        }
    }

    /// The scopes of the objects that the agent may list, and those that it may not.
    async fn narrow(&self, cluster: &Cluster, resource: &Resource) -> (BTreeSet<Scope>, BTreeSet<Scope>) {
        let mut scopes: BTreeSet<_> = self.interests.lock().keys().map(|id| id.namespace.clone()).collect();
        *self.narrowed.lock() = Some(scopes.clone());
        // An object that came in between has seen the old set.
        scopes.extend(self.interests.lock().keys().map(|id| id.namespace.clone()));
        let mut forbidden = BTreeSet::new();
        for scope in &scopes {
            if is_forbidden(cluster, resource, scope).await {
                forbidden.insert(scope.clone());
            }
        }
        (&scopes - &forbidden, forbidden)
    }

    /// Has the owners look for themselves at the objects in these scopes.
    fn poll(&self, forbidden: &BTreeSet<Scope>) {
        for (id, interests) in self.interests.lock().iter() {
            let is_polled = forbidden.contains(&id.namespace);
            for interest in interests {
                let mut state = interest.state.lock();
                if std::mem::replace(&mut state.is_polled, is_polled) || is_polled {
                    (state.seen, state.observed) = (None, Observed::NoNews);
                    drop(state);
                    (interest.owner.wake)();
                }
            }
        }
    }

    fn note(&self, resource: &Resource, scope: &Scope, change: WatchEvent) {
        let interests = self.interests.lock();
        let is_covered = |id: &ObjectId| scope.is_none() || id.namespace == *scope;
        let all = || interests.iter().filter(|(id, _)| is_covered(id)).flat_map(|(_, all)| all);
        let of = |object: &Value| interests.get(&resource.id_of_live(object)).into_iter().flatten();
        match change {
            WatchEvent::Present(object) => {
                for interest in of(&object) {
                    interest.note_generation(fields::generation(&object));
                    interest.observe(Observed::Present(Fingerprint::of(&object, interest.owner.manager)));
                }
            }
            WatchEvent::Deleted(object) => {
                let concluded = |entry: Managed| entry.fields()["f:status"].get("f:conditions").is_some();
                let unfinished = !Managed::all(&object).any(concluded);
                for interest in of(&object) {
                    let mut state = interest.state.lock();
                    if state.following == Following::Active {
                        state.as_deleted = Some(Box::new(object.clone()));
                    }
                    drop(state);
                    interest.observe(Observed::Missing { unfinished });
                }
            }
            WatchEvent::Listing => all().for_each(|interest| interest.state.lock().unlisted = true),
            WatchEvent::Listed => all()
                .filter(|interest| interest.state.lock().unlisted)
                .for_each(|interest| interest.observe(Observed::Missing { unfinished: false })),
            // The kind may be gone or forbidden. Whoever counts on a listing has to look for themselves.
            WatchEvent::Broken => all()
                .filter(|interest| interest.state.lock().observed == Observed::Awaited)
                .for_each(|interest| interest.observe(Observed::Missing { unfinished: false })),
        }
    }
}

async fn is_forbidden(cluster: &Cluster, resource: &Resource, scope: &Scope) -> bool {
    let path = format!("{}?limit=1", resource.collection(scope.as_deref()));
    cluster.read(&path).await.is_err_and(|error| error.code() == Some(403))
}
