//! The stored objects and their recent past. Every change goes through `commit`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::controllers::Agenda;
use super::kinds::{CRD, Kind, Kinds, defined_by};
use super::watch::Watchers;
use super::{Actor, Key, Write, has_condition, members};

/// 2030-01-01.
const EPOCH: Timestamp = Timestamp::constant(1_893_456_000, 0);
/// Above 1, which clients use as a version that no object has.
const FIRST_VERSION: u64 = 100;
/// Older changes are compacted.
const KEPT_CHANGES: usize = 2048;

/// How an object is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Whole,
    /// Without `apiVersion` and `kind`, as in a list of a built-in kind.
    Untyped,
    Metadata,
}

/// Whom a change is put down to.
#[derive(Clone)]
pub struct Author {
    pub actor: Actor,
    pub cascade_of: Option<Key>,
}

impl Author {
    pub fn direct(actor: &Actor) -> Self {
        Self { actor: actor.clone(), cascade_of: None }
    }

    /// The author of what follows from this one's deletion of `key`.
    pub fn cascading_from(&self, key: &Key) -> Self {
        Self { actor: self.actor.clone(), cascade_of: Some(self.cascade_of.as_ref().unwrap_or(key).clone()) }
    }
}

/// One version of one object.
pub struct Stored {
    pub value: Arc<Value>,
    /// By `Form`.
    encoded: [OnceLock<Bytes>; 3],
}

impl Stored {
    pub fn new(value: Value) -> Arc<Self> {
        Arc::new(Self { value: Arc::new(value), encoded: Default::default() })
    }

    /// As served at the version of `kind`.
    pub fn json(&self, kind: &Kind, form: Form) -> Bytes {
        if form == Form::Whole && self.value["apiVersion"] != kind.api_version {
            let mut converted = Value::clone(&self.value);
            converted["apiVersion"] = kind.api_version.as_str().into();
            return converted.to_string().into();
        }
        self.encoded[form as usize].get_or_init(|| self.encode(form)).clone()
    }

    fn encode(&self, form: Form) -> Bytes {
        let encoded = match form {
            Form::Whole => serde_json::to_vec(&*self.value),
            Form::Untyped => {
                let untyped =
                    members(&self.value).filter(|(name, _)| *name != "apiVersion" && *name != "kind");
                serde_json::to_vec(&untyped.collect::<BTreeMap<_, _>>())
            }
            Form::Metadata => serde_json::to_vec(&self.value["metadata"]).map(|metadata| {
                let head = br#"{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":"#;
                [&head[..], &metadata, b"}"].concat()
            }),
        };
        encoded.expect("a JSON value can be encoded").into()
    }
}

pub struct Change {
    pub key: Key,
    pub version: u64,
    pub before: Option<Arc<Stored>>,
    pub after: Option<Arc<Stored>>,
    /// When it reaches the server's cache, and so its watches.
    pub visible_at: Instant,
    departed: OnceLock<Option<Arc<Stored>>>,
}

impl Change {
    /// What a `DELETED` event shows: the last state, with the version of this change.
    pub fn departed(&self) -> Option<&Arc<Stored>> {
        let departed = self.departed.get_or_init(|| {
            let mut value = Value::clone(&self.before.as_ref()?.value);
            value["metadata"]["resourceVersion"] = self.version.to_string().into();
            Some(Stored::new(value))
        });
        departed.as_ref()
    }
}

pub struct State {
    started: Instant,
    pub objects: BTreeMap<Key, Arc<Stored>>,
    pub version: u64,
    /// Every change after `oldest_version()`.
    pub changes: VecDeque<Change>,
    pub lag: Duration,
    pub kinds: Kinds,
    pub watchers: Watchers,
    pub agenda: Agenda,
    pub writes: Vec<Write>,
    /// Who deleted each object that is terminating.
    pub deleters: BTreeMap<Key, Author>,
    serial: u64,
}

impl State {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            objects: BTreeMap::new(),
            version: FIRST_VERSION,
            changes: VecDeque::new(),
            lag: Duration::ZERO,
            kinds: Kinds::new(),
            watchers: Watchers::default(),
            agenda: Agenda::default(),
            writes: Vec::new(),
            deleters: BTreeMap::new(),
            serial: 0,
        }
    }

    pub fn now(&self) -> Timestamp {
        EPOCH + self.started.elapsed()
    }

    /// In whole seconds, as Kubernetes writes times.
    pub fn timestamp(&self) -> Value {
        (EPOCH + Duration::from_secs(self.started.elapsed().as_secs())).to_string().into()
    }

    /// For UIDs and generated names.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn oldest_version(&self) -> u64 {
        self.version - self.changes.len() as u64
    }

    pub fn changes_after(&self, version: u64) -> impl DoubleEndedIterator<Item = &Change> {
        self.changes.range(self.changes.partition_point(|change| change.version <= version)..)
    }

    /// In one namespace, or in all if that is empty.
    pub fn of_kind<'a>(
        &'a self,
        (group, kind): (&'a str, &'a str),
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Key, &'a Arc<Stored>)> {
        let from_first = self.objects.range(Key::new(group, kind, namespace, "")..);
        from_first.take_while(move |(key, _)| is_within(key, (group, kind), namespace))
    }

    /// Stores `value` under a new version, or removes the object if it is `None`.
    pub fn commit(&mut self, author: &Author, key: &Key, value: Option<Value>) -> Option<Arc<Stored>> {
        self.version += 1;
        let after = value.map(|mut value| {
            value["metadata"]["resourceVersion"] = self.version.to_string().into();
            Stored::new(value)
        });
        let before = match &after {
            Some(after) => self.objects.insert(key.clone(), after.clone()),
            None => self.objects.remove(key),
        };
        let write = Write {
            actor: author.actor.clone(),
            key: key.clone(),
            before: before.as_ref().map(|stored| stored.value.clone()),
            after: after.as_ref().map(|stored| stored.value.clone()),
            cascade_of: author.cascade_of.clone(),
        };
        let due = Instant::now() + self.lag;
        let change = Change {
            key: key.clone(),
            version: self.version,
            before,
            after: after.clone(),
            visible_at: self.changes.back().map_or(due, |last| due.max(last.visible_at)),
            departed: OnceLock::new(),
        };
        self.watchers.tell(&change);
        if self.changes.len() == KEPT_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
        if key.is(CRD) {
            self.follow_crd(&write);
        }
        self.plan_follow_ups(author, &write);
        self.writes.push(write);
        after
    }

    /// Serves what an established CRD defines. As on the real server, a new definition ends its watches.
    fn follow_crd(&mut self, write: &Write) {
        let [before, after] = [&write.before, &write.after]
            .map(|crd| crd.as_deref().filter(|crd| has_condition(crd, "Established")));
        if before.map(|crd| &crd["spec"]) == after.map(|crd| &crd["spec"]) {
            return;
        }
        if let Some(crd) = before {
            self.kinds.remove(crd);
            self.watchers.finish(defined_by(crd));
        }
        if let Some(crd) = after {
            self.kinds.add(crd);
        }
    }
}

/// An empty `namespace` stands for all.
pub fn is_within(key: &Key, kind: (&str, &str), namespace: &str) -> bool {
    key.is(kind) && (namespace.is_empty() || key.namespace == namespace)
}
