//! Finds out whether a live object differs from its manifest. The server computes what applying would change.

use std::collections::BTreeSet;

use serde_json::Value;

use super::compare::{contains, covers, differences};
use crate::cluster::ONLY_IF_ABSENT;
use crate::cluster::fields::{self, Managed};
use crate::objects::obstacle::Obstacle;
use crate::objects::overlay::has_empty;
use crate::objects::send::send;
use crate::objects::tracking::finding::DriftFinding;
use crate::objects::tracking::fingerprint::{Fingerprint, Seen, own_entries};
use crate::objects::{ApplyTarget, Writer, yield_to_others};

/// A busy controller can change an object between fetching and comparing it.
const ATTEMPTS: usize = 4;

pub(super) enum Examination {
    InOrder(Seen),
    Drifted(DriftFinding),
}

/// `body` is what its owner would send.
pub(super) async fn examine(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    body: &Value,
    mut live: Option<Value>,
) -> Result<Examination, Obstacle> {
    let mut attempts = 1;
    while let Some(found) = &live {
        match compare(writer, target, body, found).await {
            Err(Obstacle::Request(error)) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
            examined => return examined,
        }
        live = writer.cluster.get(&target.path()).await?;
    }
    let mut remedy = body.clone();
    remedy["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
    Ok(Examination::Drifted(DriftFinding {
        fields: Vec::new(),
        writers: BTreeSet::new(),
        remedy,
        seen: Seen::Absent,
        is_waived: false,
    }))
}

async fn compare(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    body: &Value,
    live: &Value,
) -> Result<Examination, Obstacle> {
    let manager = writer.signature.manager();
    let ignore = writer.ignored(target.object);
    let print = Fingerprint::of(live, manager);
    let others = || {
        Managed::all(live).filter(|entry| entry.manager() != manager && entry.subresource() != Some("status"))
    };
    // An object that is being deleted is recreated once it is gone.
    if fields::is_terminating(live) {
        return Ok(Examination::InOrder(Seen::shared(print)));
    }
    // Of a built-in kind, the server leaves out what is empty. A custom resource may have lost it.
    let is_custom = target.id.group.contains('.') && !target.id.group.ends_with(".k8s.io");
    let may_lack_empty = is_custom && has_empty(body);
    if !may_lack_empty
        && others().next().is_none()
        && own_entries(live, manager).next().is_some()
        && contains(live, body)
    {
        return Ok(Examination::InOrder(Seen::held(print)));
    }
    let mut remedy = body.clone();
    let mut pinned = !yield_to_others(writer, target, &mut remedy, live).await?.is_empty();
    for pointer in ignore.iter().filter(|pointer| live.pointer(pointer).is_none()) {
        pinned |= fields::remove(&mut remedy, pointer);
    }
    remedy["metadata"]["resourceVersion"] = fields::version(live).into();
    let applied = send(writer, &writer.cluster.dry_run(), target, &remedy, Some(live)).await?;
    let ours = own_entries(&applied, manager).find(|entry| entry.is_apply());
    // A dropped key of a map that we hold only in part is not ours, nor is what a webhook adds.
    let is_ours = |pointer: &String| match ours {
        Some(entry) => entry.holds(&applied, pointer),
        // An old server keeps no managers for an object with a repeated item.
        None => Managed::all(&applied).next().is_none() && remedy.pointer(pointer).is_some(),
    };
    // Such as a repeated item, which only a client-side apply keeps.
    let is_as_declared = |pointer: &String| {
        let found = live.pointer(pointer);
        let wanted = remedy.pointer(pointer);
        found.is_some_and(Value::is_array)
            && found.zip(wanted).is_some_and(|(found, wanted)| contains(found, wanted))
    };
    let changed: Vec<_> =
        differences(live, &applied).into_iter().filter(|it| is_ours(it) && !is_as_declared(it)).collect();
    if changed.is_empty() {
        let mut held = Value::Object(serde_json::Map::new());
        own_entries(live, manager).for_each(|entry| fields::unite(&mut held, entry.fields()));
        let holds_all = ours.is_some_and(|entry| covers(&held, entry.fields()));
        return Ok(Examination::InOrder(if holds_all { Seen::held(print) } else { Seen::shared(print) }));
    }
    let holders = others().filter(|entry| changed.iter().any(|pointer| entry.holds(live, pointer)));
    // `kubectl scale` writes as plain `kubectl`, to the subresource.
    let name = |entry: Managed| {
        [entry.manager()].into_iter().chain(entry.subresource()).collect::<Vec<_>>().join(" ")
    };
    let writers = holders.map(name).collect();
    // Values copied from the live object must not go back once they are stale. Otherwise only identity matters.
    if let Some(metadata) = remedy["metadata"].as_object_mut()
        && !pinned
    {
        metadata.remove("resourceVersion");
        metadata.insert("uid".into(), fields::uid(live).into());
    }
    let is_waived = matches!(fields::annotation(live, "manifestd.io/drift"), Some("off" | "warn"));
    Ok(Examination::Drifted(DriftFinding {
        fields: changed,
        writers,
        remedy,
        seen: Seen::shared(print),
        is_waived,
    }))
}
