//! Finds out whether a live object differs from its manifest. The server computes what applying would change.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::compare::{contains, covers, differences};
use super::fingerprint::{Fingerprint, Seen, own_entries};
use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Cluster, ONLY_IF_ABSENT};
use crate::objects::Target;
use crate::objects::quirks::apply_manifest;
use crate::objects::yielding::{remove, yield_to_others};
use crate::text::some_of;

/// A busy controller can change an object between fetching and comparing it.
const ATTEMPTS: usize = 4;

/// How an object has drifted. Names fields, never values.
#[derive(Debug)]
pub struct Finding {
    /// JSON pointers. Empty if the object was deleted.
    fields: Vec<String>,
    writers: BTreeSet<String>,
    pub(super) remedy: Value,
    pub(super) seen: Seen,
}

impl Finding {
    pub fn is_deletion(&self) -> bool {
        self.seen == Seen::Absent
    }

    pub fn is_by(&self, manager: &str) -> bool {
        self.writers.contains(manager)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dotted = self.fields.iter().map(|pointer| fields::steps(pointer).collect::<Vec<_>>().join("."));
        let text = match (self.is_deletion(), self.writers.is_empty()) {
            (true, _) => "it was deleted".into(),
            (false, true) => format!("{} changed by a writer that left no trace", some_of(dotted, 6)),
            (false, false) => format!("{} changed by {}", some_of(dotted, 6), some_of(&self.writers, 3)),
        };
        f.write_str(&crate::text::brief(&text, 600))
    }
}

pub(super) enum Examination {
    InOrder(Seen),
    Drifted(Finding),
}

/// `body` is what its owner would send, and `ignore` has JSON pointers to leave alone.
pub(super) async fn examine(
    cluster: &Cluster,
    manager: &str,
    target: &Target<'_>,
    body: &Value,
    ignore: &[String],
    mut live: Option<Value>,
) -> Result<Examination, ApiError> {
    let mut attempts = 1;
    while let Some(found) = &live {
        match compare(cluster, manager, target, body, ignore, found).await {
            Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
            examined => return examined,
        }
        live = cluster.get(&target.path()).await?;
    }
    let mut remedy = body.clone();
    remedy["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
    Ok(Examination::Drifted(Finding {
        fields: Vec::new(),
        writers: BTreeSet::new(),
        remedy,
        seen: Seen::Absent,
    }))
}

async fn compare(
    cluster: &Cluster,
    manager: &str,
    target: &Target<'_>,
    body: &Value,
    ignore: &[String],
    live: &Value,
) -> Result<Examination, ApiError> {
    let print = Fingerprint::of(live, manager);
    let others = || {
        Managed::all(live).filter(|entry| entry.manager() != manager && entry.subresource() != Some("status"))
    };
    // An object that is being deleted is recreated once it is gone.
    if fields::is_terminating(live) {
        return Ok(Examination::InOrder(Seen::shared(print)));
    }
    if others().next().is_none() && own_entries(live, manager).next().is_some() && contains(live, body) {
        return Ok(Examination::InOrder(Seen::held(print)));
    }
    let mut remedy = body.clone();
    let mut pinned = yield_to_others(cluster, manager, &target.id, ignore, &mut remedy, live).await?;
    for pointer in ignore.iter().filter(|pointer| live.pointer(pointer).is_none()) {
        pinned |= remove(&mut remedy, pointer);
    }
    remedy["metadata"]["resourceVersion"] = fields::version(live).into();
    let applied = apply_manifest(&cluster.dry_run(), &target.path(), manager, &remedy).await?;
    let ours = own_entries(&applied, manager).find(|entry| entry.is_apply());
    // A dropped key of a map that we hold only in part is not ours, nor is what a webhook adds.
    let is_ours = |pointer: &String| ours.is_some_and(|entry| entry.holds(&applied, pointer));
    let changed: Vec<_> = differences(live, &applied).into_iter().filter(is_ours).collect();
    if changed.is_empty() {
        let mut held = Value::Object(serde_json::Map::new());
        own_entries(live, manager).for_each(|entry| fields::unite(&mut held, entry.fields()));
        let holds_all = ours.is_some_and(|entry| covers(&held, entry.fields()));
        return Ok(Examination::InOrder(if holds_all { Seen::held(print) } else { Seen::shared(print) }));
    }
    let holders = others().filter(|entry| changed.iter().any(|pointer| entry.holds(live, pointer)));
    let writers = holders.map(|entry| entry.manager().to_owned()).collect();
    // Values copied from the live object must not go back once they are stale. Otherwise only identity matters.
    if let Some(metadata) = remedy["metadata"].as_object_mut().filter(|_| !pinned) {
        metadata.remove("resourceVersion");
        metadata.insert("uid".into(), fields::uid(live).into());
    }
    Ok(Examination::Drifted(Finding { fields: changed, writers, remedy, seen: Seen::shared(print) }))
}
