//! The objects that an owner tracks, and their stored form.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use manifestd_manifest::digest::Digest;
use manifestd_manifest::subject::ChartName;
use manifestd_manifest::{ObjectId, group_of};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::job_run::JobRun;

/// The fields that a newer agent added. They are written back unchanged.
pub type Unknown = BTreeMap<String, serde_json::Value>;

/// What its owner makes of an object. `awaits` are the failed charts that may yet turn out to want it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredState", into = "StoredState")]
pub enum State {
    #[default]
    Declared,
    /// A change that drops it has not been applied yet, as when its file is suspended.
    Leaving { awaits: BTreeSet<ChartName> },
    /// No longer declared, so another owner may take it.
    Dropped { awaits: BTreeSet<ChartName> },
    /// From a chart's `crds/`: wanted, but never owned.
    Bundled,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredState {
    #[serde(skip_serializing_if = "is_false")]
    dropped: bool,
    #[serde(skip_serializing_if = "is_false")]
    bundled: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    awaits: BTreeSet<ChartName>,
}

impl From<StoredState> for State {
    fn from(StoredState { dropped, bundled, awaits }: StoredState) -> Self {
        if bundled {
            Self::Bundled
        } else if dropped {
            Self::Dropped { awaits }
        } else if awaits.is_empty() {
            Self::Declared
        } else {
            Self::Leaving { awaits }
        }
    }
}

impl From<State> for StoredState {
    fn from(state: State) -> Self {
        match state {
            State::Declared => Self::default(),
            State::Leaving { awaits } => Self { awaits, ..Self::default() },
            State::Dropped { awaits } => Self { dropped: true, awaits, ..Self::default() },
            State::Bundled => Self { bundled: true, ..Self::default() },
        }
    }
}

/// Says that a chart's Secret may hold the generated password of a volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Credentials {
    /// The chart renders the claim, so both go if it allows deleting protected kinds.
    OwnClaim,
    /// The claim is a StatefulSet's or someone else's, and outlasts the release.
    LastingClaim,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip)]
    pub api_version: Arc<str>,
    /// A file's proof of ownership. `None` until the first write has returned, and for a chart, which goes by its marks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Arc<str>>,
    /// Of the object as it was last applied. `None` if it never was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// A write may have been sent, and its result is not recorded.
    #[serde(skip_serializing_if = "is_false")]
    pub pending: bool,
    /// Someone else made it.
    #[serde(skip_serializing_if = "is_false")]
    pub borrowed: bool,
    /// It existed before its owner came to declare it, so going back must not delete it.
    #[serde(skip_serializing_if = "is_false")]
    pub taken_over: bool,
    /// Its file last said `prune: "false"`, which may never have reached the live object.
    #[serde(skip_serializing_if = "is_false")]
    pub pinned: bool,
    /// Was healthy since it was last applied. Only for `manifestd.io/wait`.
    #[serde(skip_serializing_if = "is_false")]
    pub healthy: bool,
    /// It counted as healthy because it was idle on purpose, and the status has a note on that.
    #[serde(skip_serializing_if = "is_false")]
    pub idle: bool,
    /// Of a Job that its TTL removes. Read it with `job_run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<JobRun>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Credentials>,
    #[serde(flatten)]
    pub state: State,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Entry {
    pub fn is_dropped(&self) -> bool {
        matches!(self.state, State::Dropped { .. })
    }

    /// How the Job of this entry has run. A record of another UID is of an earlier Job, which a repair or an older
    /// agent has replaced.
    pub fn job_run(&self) -> Option<JobRun> {
        let run = self.job.as_deref()?;
        let is_replaced = self.uid.is_some() && run.uid != self.uid;
        Some(if is_replaced { JobRun::started(self.uid.clone()) } else { run.clone() })
    }

    pub fn is_bundled(&self) -> bool {
        self.state == State::Bundled
    }

    pub fn awaits(&self) -> &BTreeSet<ChartName> {
        static NONE: BTreeSet<ChartName> = BTreeSet::new();
        match &self.state {
            State::Leaving { awaits } | State::Dropped { awaits } => awaits,
            State::Declared | State::Bundled => &NONE,
        }
    }

    /// What is bundled is never dropped, as it was never owned.
    pub fn mark_dropped(&mut self) {
        if !self.is_bundled() {
            self.state = State::Dropped { awaits: self.awaits().clone() };
        }
    }

    pub fn into_dropped(mut self) -> Self {
        self.mark_dropped();
        self
    }

    /// Records that the object stays until `chart` is deployed.
    pub fn hold_for(&mut self, chart: &ChartName) {
        match &mut self.state {
            State::Leaving { awaits } | State::Dropped { awaits } => _ = awaits.insert(chart.clone()),
            State::Declared => self.state = State::Leaving { awaits: [chart.clone()].into() },
            State::Bundled => {}
        }
    }
}

pub fn is_false(flag: &bool) -> bool {
    !flag
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inventory(pub BTreeMap<ObjectId, Entry>);

impl Inventory {
    pub fn dropped(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.0.iter().filter(|(_, entry)| entry.is_dropped())
    }

    pub fn drop_all(&mut self) {
        self.0.values_mut().for_each(Entry::mark_dropped);
    }
}

/// apiVersion, then kind, then namespace ("" if there is none), then name.
type Stored<E> = BTreeMap<Arc<str>, BTreeMap<Arc<str>, BTreeMap<Arc<str>, BTreeMap<Arc<str>, E>>>>;

impl Serialize for Inventory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut stored = Stored::new();
        for (id, entry) in &self.0 {
            let kinds = stored.entry(entry.api_version.clone()).or_default();
            let namespaces = kinds.entry(id.kind.clone()).or_default();
            let names = namespaces.entry(id.namespace.clone().unwrap_or_default()).or_default();
            names.insert(id.name.clone(), entry);
        }
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Inventory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries = BTreeMap::new();
        for (api_version, kinds) in Stored::<Entry>::deserialize(deserializer)? {
            let group: Arc<str> = group_of(&api_version).into();
            for (kind, namespaces) in kinds {
                for (namespace, names) in namespaces {
                    let namespace = (!namespace.is_empty()).then_some(namespace);
                    for (name, entry) in names {
                        let id = ObjectId::new(group.clone(), kind.clone(), namespace.clone(), name);
                        entries.insert(id, Entry { api_version: api_version.clone(), ..entry });
                    }
                }
            }
        }
        Ok(Self(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_keeps_the_form_that_released_agents_read() {
        let awaits = || BTreeSet::from([ChartName::new("ns", "c")]);
        for (text, state) in [
            (r#"{"uid":"u","later":1}"#, State::Declared),
            (r#"{"awaits":[{"namespace":"ns","name":"c"}]}"#, State::Leaving { awaits: awaits() }),
            (r#"{"pending":true,"dropped":true,"later":1}"#, State::Dropped { awaits: BTreeSet::new() }),
            (
                r#"{"dropped":true,"awaits":[{"namespace":"ns","name":"c"}]}"#,
                State::Dropped { awaits: awaits() },
            ),
            (r#"{"borrowed":true,"bundled":true}"#, State::Bundled),
        ] {
            let entry: Entry = serde_json::from_str(text).unwrap();
            assert_eq!(entry.state, state);
            assert_eq!(serde_json::to_string(&entry).unwrap(), text);
        }
    }
}
