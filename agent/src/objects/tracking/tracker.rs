//! One owner's view of its objects: which need a look, and what to do about drift that was found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::fight::Fight;
use super::finding::DriftFinding;
use super::fingerprint::{Fingerprint, Seen};
use super::watches::{Following, Interest, InterestState, Observed, POLL, Watched, Watcher, Watches};
use crate::cluster::{Filter, MANAGER, Resource};
use crate::manifest::{DriftMode, ObjectId};
use crate::runtime::Note;

const SOONEST_TURN: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suspicion {
    None,
    /// The watch has not shown the object yet. The owner is woken when it has.
    Undecided,
    Changed,
    /// `unfinished` if it was seen to go before its controller gave it any condition.
    Missing {
        unfinished: bool,
    },
}

/// What to do about a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Response {
    Repair,
    /// Leave it, and tell the operator: this is news.
    Report,
    /// Leave it. It was reported before.
    Leave,
}

struct Tracked {
    watched: Arc<Watched>,
    interest: Arc<Interest>,
    /// The count of observations when the request under way was sent.
    asked_at: u32,
}

type Related = Vec<((Resource, Filter), AbortOnDropHandle<()>)>;

#[derive(Default)]
struct Inner {
    tracked: HashMap<ObjectId, Tracked>,
    /// The watches of other objects that tell why one is not healthy.
    related: BTreeMap<ObjectId, Related>,
    fights: BTreeMap<ObjectId, Fight>,
    unrepaired: BTreeMap<ObjectId, String>,
    spared: BTreeSet<ObjectId>,
}

/// Watches objects for one addon or release, until it is dropped.
pub struct DriftTracker {
    watches: Option<Watches>,
    owner: Arc<Watcher>,
    inner: Mutex<Inner>,
}

impl DriftTracker {
    /// `wake` is called when an object needs a look.
    pub fn watching(watches: Watches, manager: &'static str, wake: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { watches: Some(watches), owner: Arc::new(Watcher { manager, wake }), inner: Mutex::default() }
    }

    /// For work that has no next pass.
    pub fn blind() -> Self {
        Self {
            watches: None,
            owner: Arc::new(Watcher { manager: MANAGER, wake: Box::new(|| ()) }),
            inner: Mutex::default(),
        }
    }

    /// Watches `id`, if it is not yet. `stored` is how an earlier run last saw it. Call this before any request.
    pub fn watch(&self, resource: &Resource, id: &ObjectId, stored: Option<Seen>) {
        let mut inner = self.inner.lock();
        let is_watched = inner.tracked.get(id).is_some_and(|known| known.watched.resource == *resource);
        let Some(watches) = &self.watches else { return };
        if !resource.watchable || is_watched {
            return;
        }
        let observed = if stored.is_some() { Observed::Awaited } else { Observed::NoNews };
        let state = InterestState {
            observed,
            seen: stored,
            eager: false,
            following: Following::NotYet,
            as_deleted: None,
            observations: 0,
            unlisted: false,
            is_polled: false,
        };
        let interest = Arc::new(Interest { owner: self.owner.clone(), state: Mutex::new(state) });
        let watched = watches.of(resource);
        watched.add(id.clone(), interest.clone());
        if let Some(old) = inner.tracked.insert(id.clone(), Tracked { watched, interest, asked_at: 0 }) {
            old.watched.remove(id, &old.interest);
        }
    }

    /// Stops watching all but the objects that `keep` picks.
    pub fn retain(&self, keep: impl Fn(&ObjectId) -> bool) {
        let mut inner = self.inner.lock();
        for (id, old) in inner.tracked.extract_if(|id, _| !keep(id)) {
            old.watched.remove(&id, &old.interest);
        }
        inner.related.retain(|id, _| keep(id));
        inner.fights.retain(|id, _| keep(id));
        inner.unrepaired.retain(|id, _| keep(id));
    }

    pub fn forget(&self, id: &ObjectId) {
        let mut inner = self.inner.lock();
        if let Some(old) = inner.tracked.remove(id) {
            old.watched.remove(id, &old.interest);
        }
        inner.related.remove(id);
        inner.fights.remove(id);
        inner.unrepaired.remove(id);
    }

    /// Makes every object need a look.
    pub fn doubt_all(&self) {
        self.inner.lock().tracked.values().for_each(|tracked| tracked.interest.state.lock().seen = None);
    }

    /// Leaves the drift of just these objects, which is older than their owner, until each is found in order.
    pub fn spare(&self, ids: BTreeSet<ObjectId>) {
        let before = std::mem::replace(&mut self.inner.lock().spared, ids.clone());
        before.difference(&ids).for_each(|id| self.begin(id));
    }

    pub fn spared(&self) -> BTreeSet<ObjectId> {
        self.inner.lock().spared.clone()
    }

    /// Why a finding about `id` is left.
    pub fn excuse(&self, id: &ObjectId, finding: &DriftFinding, mode: DriftMode) -> &'static str {
        match mode {
            DriftMode::Warn => "drift is set to warn",
            _ if finding.is_waived => "the live object has the annotation manifestd.io/drift",
            _ if self.inner.lock().spared.contains(id) => {
                "it was so before the takeover; `manifestd reconcile` restores it"
            }
            _ => "repairs keep being undone",
        }
    }

    /// A note for each kind whose objects the agent may not list, and polls instead.
    pub fn blind_spots(&self) -> Vec<Note> {
        let inner = self.inner.lock();
        let polled = inner.tracked.iter().filter(|(_, tracked)| tracked.interest.state.lock().is_polled);
        let kinds: BTreeSet<_> = polled.map(|(id, _)| &id.kind).collect();
        let message = format!(
            "the agent may not list these objects, so it looks for drift only every {} s; let it list and watch them",
            POLL.as_secs()
        );
        kinds.into_iter().map(|kind| Note::new(kind, &message)).collect()
    }

    /// Whether to wake the owner at any change of `id`, its status included.
    pub fn set_eager(&self, id: &ObjectId, eager: bool) {
        self.with_state(id, |state, _| state.eager = eager);
    }

    pub fn following(&self, id: &ObjectId) -> Following {
        self.with_state(id, |state, _| state.following).unwrap_or_default()
    }

    pub fn set_following(&self, id: &ObjectId, following: Following) {
        self.with_state(id, |state, _| state.following = following);
    }

    /// The last metadata of an object that was deleted while it was followed.
    pub fn as_deleted(&self, id: &ObjectId) -> Option<Value> {
        self.with_state(id, |state, _| state.as_deleted.as_deref().cloned()).flatten()
    }

    /// Also wakes the owner at any change among `related`, in place of those named before for `id`.
    pub fn follow_related(&self, id: &ObjectId, related: Vec<(Resource, Filter)>) {
        let mut inner = self.inner.lock();
        let Some(watches) = &self.watches else { return };
        if !inner.tracked.contains_key(id) {
            return;
        }
        let mut running = inner.related.remove(id).unwrap_or_default();
        running.retain(|(known, _)| related.contains(known));
        for wanted in related {
            if running.iter().all(|(known, _)| *known != wanted) {
                running.push((wanted.clone(), watches.wake_on(wanted, self.owner.clone())));
            }
        }
        if !running.is_empty() {
            inner.related.insert(id.clone(), running);
        }
    }

    pub fn seen(&self, id: &ObjectId) -> Option<Seen> {
        self.with_state(id, |state, _| state.seen).flatten()
    }

    pub fn suspicion(&self, id: &ObjectId) -> Suspicion {
        let repair_is_due =
            self.inner.lock().fights.get(id).is_some_and(|fight| fight.next_turn() == Some(Duration::ZERO));
        let suspicion = self.with_state(id, |state, _| suspicion(state)).unwrap_or(Suspicion::None);
        if repair_is_due && suspicion == Suspicion::None { Suspicion::Changed } else { suspicion }
    }

    /// Call before a request whose answer goes to `accept`. Until then the object counts as changed.
    pub fn begin(&self, id: &ObjectId) {
        self.with_state(id, |state, asked_at| {
            *asked_at = state.observations;
            state.seen = None;
            if matches!(state.following, Following::Done(_)) {
                state.following = Following::NotYet;
            }
        });
    }

    /// Takes the answer to an apply as the object's proper state.
    pub fn accept_applied(&self, id: &ObjectId, live: &Value) {
        self.leave(id, Seen::held(Fingerprint::of(live, self.owner.manager)));
        self.inner.lock().unrepaired.remove(id);
    }

    /// Takes the object as it is, or its absence, and looks again at any change.
    pub fn accept_as_found(&self, id: &ObjectId, live: Option<&Value>) {
        self.leave(
            id,
            live.map_or(Seen::Absent, |live| Seen::shared(Fingerprint::of(live, self.owner.manager))),
        );
        self.inner.lock().fights.get_mut(id).map(Fight::found_in_order);
    }

    pub fn accept_in_order(&self, id: &ObjectId, seen: Seen) {
        self.leave(id, seen);
        let mut inner = self.inner.lock();
        inner.unrepaired.remove(id);
        inner.spared.remove(id);
        inner.fights.get_mut(id).map(Fight::found_in_order);
    }

    pub fn accept_repaired(&self, id: &ObjectId, live: &Value) {
        self.accept_applied(id, live);
        self.inner.lock().fights.get_mut(id).map(Fight::repaired);
    }

    /// Decides on a finding. Unless that is `Repair`, the object is left until it changes again or a repair is due.
    pub fn respond(&self, id: &ObjectId, finding: &DriftFinding, mode: DriftMode) -> Response {
        let text = finding.to_string();
        let excuse = self.excuse(id, finding, mode);
        let mut inner = self.inner.lock();
        let is_news = if mode == DriftMode::Correct && !finding.is_waived && !inner.spared.contains(id) {
            let fight = inner.fights.entry(id.clone()).or_insert_with(Fight::new);
            let was_on = fight.next_turn().is_some();
            fight.finding = text;
            if fight.pause().is_zero() {
                return Response::Repair;
            }
            !was_on
        } else {
            let text = format!("{text}; not repaired, as {excuse}");
            inner.fights.remove(id);
            inner.unrepaired.insert(id.clone(), text.clone()) != Some(text)
        };
        drop(inner);
        self.leave(id, finding.seen);
        if is_news { Response::Report } else { Response::Leave }
    }

    /// Whether `id` is known to differ from its manifest. Such a state is not one to store.
    pub fn is_drifting(&self, id: &ObjectId) -> bool {
        let inner = self.inner.lock();
        inner.unrepaired.contains_key(id)
            || inner.fights.get(id).is_some_and(|fight| fight.next_turn().is_some())
    }

    /// The drift that is being left: by choice, or because repairs keep being undone.
    pub fn notes(&self) -> Vec<Note> {
        let inner = self.inner.lock();
        let fights = inner.fights.iter().filter(|(_, fight)| fight.next_turn().is_some()).map(|(id, fight)| {
            let advice = "repairs keep being undone, so they back off; stop that writer, or set manifestd.io/drift-ignore";
            (id, format!("{}; {advice}", fight.finding))
        });
        let warnings = inner.unrepaired.iter().map(|(id, text)| (id, text.clone()));
        fights.chain(warnings).map(|(id, message)| Note::new(id, message)).collect()
    }

    /// When the owner should look again without being woken: a repair is due then, or a fight is over.
    pub fn next_turn(&self) -> Option<Duration> {
        // A repair that is overdue has failed, and its own backoff is in charge.
        self.inner
            .lock()
            .fights
            .values()
            .filter_map(Fight::next_turn)
            .min()
            .map(|delay| delay.max(SOONEST_TURN))
    }

    /// Takes `seen` as the state that needs no look.
    pub fn leave(&self, id: &ObjectId, seen: Seen) {
        let is_overtaken = self.with_state(id, |state, asked_at| {
            if state.observations == *asked_at {
                state.observed = Observed::NoNews;
            }
            state.seen = Some(seen);
            suspicion(state) != Suspicion::None
        });
        if is_overtaken == Some(true) {
            (self.owner.wake)();
        }
    }

    fn with_state<T>(&self, id: &ObjectId, act: impl FnOnce(&mut InterestState, &mut u32) -> T) -> Option<T> {
        let mut inner = self.inner.lock();
        let Tracked { interest, asked_at, .. } = inner.tracked.get_mut(id)?;
        Some(act(&mut interest.state.lock(), asked_at))
    }
}

impl Drop for DriftTracker {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}

fn suspicion(state: &InterestState) -> Suspicion {
    match (state.seen, state.observed) {
        (Some(_), Observed::NoNews) | (Some(Seen::Absent), Observed::Missing { .. }) => Suspicion::None,
        (Some(seen), Observed::Present(print)) if seen.matches(print) => Suspicion::None,
        (Some(_), Observed::Awaited) => Suspicion::Undecided,
        (_, Observed::Missing { unfinished }) => Suspicion::Missing { unfinished },
        _ => Suspicion::Changed,
    }
}
