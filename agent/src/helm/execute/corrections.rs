//! Gives a chart what the object layer does for a file, where helm would fail or overwrite what is not its own.

use std::collections::HashMap;

use serde_json::{Value, json};
use tracing::info;

use super::author::Author;
use crate::cluster::ApiError;
use crate::cluster::fields::{self, Managed};
use crate::helm::inventory::entry_for;
use crate::helm::plan::Corrections;
use crate::helm::release::record::TRIMMED_LABEL;
use crate::helm::release::{Contents, History, Item, Release};
use crate::helm::render::rewrite::rewrite;
use crate::manifest::{ObjectId, group_of, kinds, normalize};
use crate::objects::apply::{apply, try_plain};
use crate::objects::marks::HELM;
use crate::objects::unique::make_way;
use crate::objects::{ApplyTarget, Effect, ObjectChange, Pin, Signature, Writer, yield_to_others};
use crate::ownership::{Inventory, PrunePolicy, Purpose, Verdict};
use crate::runtime::{Concern, Failure, Note, Result, RetryClass, StatusReason, concurrently};

/// The fields that helm is to send with their live values.
#[derive(Default)]
pub struct Pins(Vec<(ObjectId, Vec<Pin>)>);

/// Whether to look for objects that the API server refuses, and how helm would send them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Foresight {
    None,
    /// That passes over unknown fields and repeated items.
    ClientSide,
    ServerSide,
}

/// What `try_out` has found.
#[derive(Default)]
pub struct Tried {
    pub pins: Pins,
    pub dry_runs: Vec<(ObjectId, Effect)>,
    /// The objects that exist. Of those that bear the release's marks, only the metadata.
    pub live: HashMap<ObjectId, Value>,
}

/// Fetches the author's objects, finds the fields to pin, and makes a dry run of each object that helm may get wrong.
/// `before` is the revision that helm compares with.
pub async fn try_out(author: &Author, before: &Contents, foresight: Foresight) -> Result<Tried> {
    let writer = author.writer();
    let targets: Vec<_> = author.targets().collect();
    let cluster = writer.cluster.dry_run();
    let writer = &Writer { cluster: &cluster, ..writer };
    let dropped: Vec<_> =
        before.items.iter().filter(|old| targets.iter().all(|it| it.id != old.id)).collect();
    let looks = concurrently(&targets, |target| {
        let old = before.items.iter().find(|old| old.id == target.id);
        let may_be_renamed = dropped.iter().any(|old| old.id.kind == target.id.kind);
        Box::pin(async move {
            let live = writer.cluster.get(&target.path()).await?;
            let (pins, effect) = look(writer, target, old, live.as_ref(), may_be_renamed, foresight).await?;
            Ok::<_, Failure>((pins, effect, live.map(|live| slim(live, writer.signature))))
        })
    });
    let mut tried = Tried::default();
    for (target, looked) in targets.iter().zip(looks.await) {
        let (pins, effect, live) = looked?;
        if !pins.is_empty() {
            tried.pins.0.push((target.id.clone(), pins));
        }
        if let Some(effect) = effect {
            tried.dry_runs.push((target.id.clone(), effect));
        }
        if let Some(live) = live {
            tried.live.insert(target.id.clone(), live);
        }
    }
    Ok(tried)
}

/// Only an adoption needs a whole object. Those of a large chart would take many times the room of its manifest.
fn slim(mut live: Value, signature: &Signature) -> Value {
    if !signature.is_on(&live) {
        return live;
    }
    fields::remove(&mut live, "/metadata/managedFields");
    json!({"metadata": live["metadata"].take()})
}

async fn look(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    old: Option<&Item>,
    live: Option<&Value>,
    may_be_renamed: bool,
    foresight: Foresight,
) -> Result<(Vec<Pin>, Option<Effect>)> {
    let dry_run = async || apply(writer, &mut [target.clone()], true).await.pop().map(|change| change.effect);
    let Some(live) = live.filter(|live| !fields::is_terminating(live)) else {
        if let Some(error) = outright_refusal(writer, target, foresight).await {
            return Ok((Vec::new(), Some(invalid(writer.explain(target, &error)))));
        }
        let effect = if may_be_renamed { dry_run().await } else { None };
        // Any other failure can be for want of what helm creates first.
        return Ok((
            Vec::new(),
            effect.filter(|it| matches!(it, Effect::Failed(it) if it.retry_class == RetryClass::Retry)),
        ));
    };
    let mut body = writer.body(target, false);
    let pins = yield_to_others(writer, target, &mut body, live).await?;
    let is_changed = old.and_then(Item::declared).is_none_or(|old| old.digest != target.object.digest);
    let is_shared = Managed::all(live).any(|entry| entry.manager() != HELM && entry.subresource().is_none());
    if !is_changed && !is_shared {
        return Ok((pins, None));
    }
    let plain = try_plain(writer, target, &body, live).await;
    let refusal = plain.error.filter(|error| is_changed && foresight != Foresight::None && is_invalid(error));
    if plain.is_enough && !target.id.is(kinds::CRD) {
        let refusal = match refusal {
            Some(_) if foresight == Foresight::ClientSide => {
                outright_refusal(writer, target, foresight).await
            }
            refusal => refusal,
        };
        return Ok((pins, refusal.map(|error| invalid(writer.explain(target, &error)))));
    }
    let effect = match dry_run().await {
        Some(Effect::Failed(failure))
            if refusal.is_some() && failure.is_permanent() && failure.concern.is_none() =>
        {
            // The apply has kept the fields that a client-side upgrade would drop, and may blame those too.
            let own_fault = if foresight == Foresight::ClientSide {
                refusal_to_create(writer, target).await
            } else {
                None
            };
            Some(invalid(own_fault.map_or(failure, |error| writer.explain(target, &error))))
        }
        failed @ Some(Effect::Failed(_)) => failed,
        _ if plain.is_enough => None,
        corrected => corrected,
    };
    Ok((pins, effect))
}

/// Why the server would refuse `target` whatever it has now. `writer` makes dry runs.
async fn outright_refusal(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    foresight: Foresight,
) -> Option<ApiError> {
    match foresight {
        Foresight::None => None,
        // Only a failure to decode it holds for a create and an update alike.
        Foresight::ClientSide => {
            refusal_to_create(writer, target).await.filter(|error| error.code() == Some(400))
        }
        Foresight::ServerSide => {
            let body = writer.body(target, false);
            writer.cluster.apply(&target.path(), HELM, &body).await.err().filter(is_invalid)
        }
    }
}

async fn refusal_to_create(writer: &Writer<'_>, target: &ApplyTarget<'_>) -> Option<ApiError> {
    let collection = target.resource.collection(target.id.namespace.as_deref());
    writer.cluster.create(&collection, &writer.body(target, false)).await.err().filter(is_invalid)
}

/// Whether a dry run has failed for the object's sake. An aggregated API may refuse dry runs as such.
fn is_invalid(error: &ApiError) -> bool {
    let text = error.to_string().to_lowercase().replace([' ', '-'], "");
    error.is_permanent() && !matches!(error.code(), Some(405 | 415)) && !text.contains("dryrun")
}

fn invalid(failure: Failure) -> Effect {
    Effect::Failed(failure.about(Concern::Invalid))
}

/// Adds to an error of helm's the objects that are at fault, which it does not always name.
pub async fn diagnose(author: &Author, failure: Failure) -> Failure {
    let writer = author.writer();
    let cluster = writer.cluster.dry_run();
    let changes =
        apply(&Writer { cluster: &cluster, ..writer }, &mut author.targets().collect::<Vec<_>>(), true).await;
    let fault = |change: ObjectChange| match change.effect {
        Effect::Failed(own) if own.is_permanent() => Some(own.note_on(change.id)),
        _ => None,
    };
    let problems: Vec<_> = changes.into_iter().filter_map(fault).collect();
    match problems.first() {
        // Only the object layer knows why it was not replaced.
        Some(first) if first.concern == Some(Concern::NotReplaced) => {
            Failure::of_objects(failure.retry_class, failure.reason, problems)
        }
        Some(_) => {
            let failure = failure.during(crate::text::some_of(problems.iter().map(|it| &it.object), 3));
            Failure { problems, ..failure }
        }
        None => failure,
    }
}

/// Deletes what has to go first, and writes what helm cannot.
pub async fn correct(corrections: &Corrections, author: &Author) -> Result<()> {
    let writer = author.writer();
    let dropped = |item| entry_for(item).into_dropped();
    let rivals =
        Inventory(corrections.delete_first.iter().map(|(old, _)| (old.id.clone(), dropped(old))).collect());
    let policy = PrunePolicy::new(Purpose::Free);
    for change in make_way(&writer, rivals, &policy, &mut Default::default()).await {
        let Some((old, new)) = corrections.delete_first.iter().find(|(old, _)| old.id == change.id) else {
            continue;
        };
        let stays = |retry_class, why: &str| {
            Err(Failure::of_objects(
                retry_class,
                StatusReason::Occupied,
                vec![Note::new(&old.id, format!("{new} needs what it holds: {why}"))],
            ))
        };
        match &change.effect {
            _ if change.is_gone() => {
                info!(object = %old.id, "pruned {} first, as {new} takes its place", old.id)
            }
            Effect::Judged(Verdict::Keep(why)) => return stays(RetryClass::Retry, &why.to_string()),
            Effect::Judged(Verdict::Hold(why)) => return stays(RetryClass::Retry, &why.to_string()),
            Effect::Failed(failure) => return stays(RetryClass::Retry, &failure.message),
            _ => {
                return stays(
                    RetryClass::Waiting,
                    "that goes once the directory is quiet, or at `manifestd wait`",
                );
            }
        }
    }
    let is_ahead = |target: &ApplyTarget| corrections.write_ahead.iter().any(|(id, _)| *id == target.id);
    for change in apply(&writer, &mut author.targets().filter(is_ahead).collect::<Vec<_>>(), true).await {
        match change.effect {
            Effect::Failed(failure) => return Err(failure.during(change.id)),
            Effect::Replaced(fields) => {
                info!(object = %change.id, "replaced {}, as {fields} cannot be changed in place", change.id)
            }
            _ => {}
        }
    }
    Ok(())
}

impl Pins {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As the objects would be in the cluster.
    pub fn set_in(&self, contents: &Contents) -> Contents {
        let mut contents = contents.clone();
        for (id, pins) in &self.0 {
            for item in contents.items.iter_mut().filter(|item| item.id == *id) {
                normalize(&mut item.object, id);
                pins.iter().for_each(|pin| pin.set(&mut item.object));
            }
        }
        contents
    }

    /// Does `edit` to the pinned fields of `manifest`. Every other document stays as it is.
    pub fn rewrite(&self, release: &Release, manifest: &str, edit: fn(&Pin, &mut Value)) -> String {
        if self.is_empty() {
            return manifest.into();
        }
        let edit_object = |object: &mut Value| {
            let Some((id, pins)) = self.0.iter().find(|(id, _)| is_named(release, object, id)) else {
                return false;
            };
            normalize(object, id);
            pins.iter().for_each(|pin| edit(pin, object));
            true
        };
        rewrite(manifest, edit_object).0
    }

    /// Puts the live values into a stored revision, or takes them out. While it has them, it counts as not at its inputs.
    pub async fn store(&self, release: &Release, number: u64, is_pinned: bool) -> Result<()> {
        let history = if self.is_empty() { History::default() } else { release.history().await? };
        let Some(revision) = history.revisions().find(|revision| revision.number == number) else {
            return Ok(());
        };
        let mut record = release.read(revision).await?;
        let manifest =
            self.rewrite(release, &record.body.manifest(), if is_pinned { Pin::set } else { Pin::undo });
        record.body.set("manifest", manifest);
        record.set_label(TRIMMED_LABEL, &if is_pinned { number.to_string() } else { String::new() });
        release.write(&record).await
    }
}

fn is_named(release: &Release, object: &Value, id: &ObjectId) -> bool {
    let namespace =
        object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(&release.namespace);
    object["kind"] == *id.kind
        && fields::name(object) == &*id.name
        && object["apiVersion"].as_str().is_some_and(|version| group_of(version) == &*id.group)
        && id.namespace.as_deref().is_none_or(|ours| ours == namespace)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::Digest;

    #[test]
    fn only_an_object_of_the_release_is_cut_down_to_its_metadata() {
        let release = |name: &str| Signature::Release { namespace: "default".into(), name: name.into() };
        let mut live = json!({"metadata": {"uid": "1", "managedFields": [{}]}, "data": {"key": "value"}});
        release("web").sign(&mut live, Digest::default(), false);
        assert_eq!(slim(live.clone(), &release("other")), live);
        let own = slim(live, &release("web"));
        assert!(release("web").is_on(&own) && fields::uid(&own) == "1");
        assert!(own["data"].is_null() && own["metadata"]["managedFields"].is_null());
    }
}
