//! Watches: which events each one gets, and when.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, Sleep, sleep_until};

use super::kinds::Kind;
use super::refusal::Refusal;
use super::request::Call;
use super::selector::Selector;
use super::store::{Change, Form, State, Stored, is_within};

/// For a request that sets none.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The body of a watch: one event for each item, ended by a newline.
pub struct Watch {
    outbox: Arc<Mutex<Outbox>>,
    ends: Instant,
    timer: Option<Pin<Box<Sleep>>>,
    bookmark: Option<Bookmark>,
}

/// Sent at the timeout, so that a client on a quiet kind resumes from a recent version.
struct Bookmark {
    kind: Arc<Kind>,
    latest_version: Arc<AtomicU64>,
}

#[derive(Default)]
struct Outbox {
    /// Each with the time at which it is due.
    events: VecDeque<(Instant, Bytes)>,
    /// No more events will be added.
    is_finished: bool,
    reader: Option<Waker>,
}

impl Outbox {
    fn wake(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

impl Stream for Watch {
    type Item = Bytes;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let watch = self.get_mut();
        let mut outbox = watch.outbox.lock();
        loop {
            let now = Instant::now();
            let next_look = match outbox.events.front() {
                Some((due, _)) if *due <= now => {
                    return Poll::Ready(outbox.events.pop_front().map(|(_, event)| event));
                }
                Some(_) if watch.ends <= now => return Poll::Ready(None),
                Some((due, _)) => watch.ends.min(*due),
                None if outbox.is_finished => return Poll::Ready(None),
                None if watch.ends <= now => {
                    outbox.is_finished = true;
                    return Poll::Ready(watch.bookmark.take().map(|bookmark| bookmark.event()));
                }
                None => watch.ends,
            };
            outbox.reader = Some(context.waker().clone());
            let timer = watch.timer.get_or_insert_with(|| Box::pin(sleep_until(next_look)));
            if timer.deadline() != next_look {
                timer.as_mut().reset(next_look);
            }
            ready!(timer.as_mut().poll(context));
        }
    }
}

impl Bookmark {
    fn event(&self) -> Bytes {
        let version = self.latest_version.load(Ordering::Relaxed).to_string();
        let object = json!({"apiVersion": self.kind.api_version, "kind": self.kind.name,
            "metadata": {"resourceVersion": version}});
        event("BOOKMARK", object.to_string().as_bytes())
    }
}

fn event(word: &str, object: &[u8]) -> Bytes {
    [br#"{"type":""#, word.as_bytes(), br#"","object":"#, object, b"}\n"].concat().into()
}

/// The server's end of a watch. Dropping it lets the watch send what it has, and end.
struct Watcher {
    kind: Arc<Kind>,
    namespace: String,
    selector: Selector,
    form: Form,
    outbox: Arc<Mutex<Outbox>>,
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut outbox = self.outbox.lock();
        outbox.is_finished = true;
        outbox.wake();
    }
}

impl Watcher {
    fn is_read(&self) -> bool {
        Arc::strong_count(&self.outbox) > 1
    }

    fn tell(&self, change: &Change) {
        if !is_within(&change.key, self.kind.id(), &self.namespace) {
            return;
        }
        let [before, after] = [&change.before, &change.after]
            .map(|stored| stored.as_ref().filter(|stored| self.selector.matches(&stored.value)));
        let (word, object) = match (before, after) {
            (None, _) => ("ADDED", after),
            (Some(_), Some(_)) => ("MODIFIED", after),
            (Some(_), None) => ("DELETED", change.departed()),
        };
        if let Some(object) = object {
            self.send(change.visible_at, word, object);
        }
    }

    fn send(&self, due: Instant, word: &str, object: &Stored) {
        let mut outbox = self.outbox.lock();
        if !outbox.is_finished {
            outbox.events.push_back((due, event(word, &object.json(&self.kind, self.form))));
            outbox.wake();
        }
    }

    /// Ends the watch now. Events that it has not sent are lost.
    fn cut(self, error: Option<&Refusal>) {
        let last = error.map(|error| (Instant::now(), event("ERROR", error.status().to_string().as_bytes())));
        self.outbox.lock().events = last.into_iter().collect();
    }
}

#[derive(Default)]
pub struct Watchers {
    open: Vec<Watcher>,
    latest_version: Arc<AtomicU64>,
}

impl Watchers {
    pub fn tell(&mut self, change: &Change) {
        self.latest_version.store(change.version, Ordering::Relaxed);
        self.open.retain(Watcher::is_read);
        self.open.iter().for_each(|watcher| watcher.tell(change));
    }

    pub fn finish(&mut self, kind: (&str, &str)) {
        self.open.retain(|watcher| watcher.kind.id() != kind);
    }
}

impl State {
    pub(super) fn watch(&mut self, call: &Call) -> Watch {
        let Call { kind, key, query, form, .. } = call;
        let watcher = Watcher {
            kind: kind.clone(),
            namespace: key.namespace.clone(),
            selector: query.selector.clone(),
            form: *form,
            outbox: Arc::default(),
        };
        let bookmark = Bookmark { kind: kind.clone(), latest_version: self.watchers.latest_version.clone() };
        let watch = Watch {
            outbox: watcher.outbox.clone(),
            ends: Instant::now() + query.timeout.unwrap_or(TIMEOUT),
            timer: None,
            bookmark: query.bookmarks.then_some(bookmark),
        };
        let from = match query.version {
            None => self.version,
            Some(0) => self.cached_version(),
            Some(version) => version,
        };
        if from < self.oldest_version() {
            watcher.cut(Some(&Refusal::expired(from, self.oldest_version())));
            return watch;
        }
        if matches!(query.version, None | Some(0)) {
            for (_, stored) in self.selected_at(call, from) {
                watcher.send(Instant::now(), "ADDED", stored);
            }
        }
        self.changes_after(from).for_each(|change| watcher.tell(change));
        self.watchers.open.push(watcher);
        watch
    }

    pub(super) fn close_watches(&mut self) {
        self.watchers.open.drain(..).for_each(|watcher| watcher.cut(None));
    }

    pub(super) fn expire_watches(&mut self) {
        let error = Refusal::expired(self.oldest_version(), self.version);
        self.changes.clear();
        self.watchers.open.drain(..).for_each(|watcher| watcher.cut(Some(&error)));
    }
}
