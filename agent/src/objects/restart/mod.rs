//! `manifestd.io/restart-on-change`: rolls a workload when a ConfigMap or Secret that it uses has changed.
//!
//! Each such workload carries a `record` of the contents that its pods were started with. The record is compared with
//! what the cluster has, and not with the files, so the new pods can never come before the new content. It is written
//! by a field manager of its own, as `kubectl rollout restart` does. So it makes no Helm revision and is no drift.

mod key;
mod record;
mod uses;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::key::Key;
use self::record::{Record, Source};
use self::uses::{is_workload, uses};
use super::{Writer, without_dumps};
use crate::cluster::{ApiError, Event, Resource, fields};
use crate::digest::Digest;
use crate::manifest::{Object, ObjectId};
use crate::ownership::Owner;
use crate::runtime::{Failure, Requeue, StatusReason, Topic};
use crate::subject::Subject;
use crate::text::{brief, some_of};

const MANAGER: &str = "manifestd-restart";
/// On the workload: its `Record`.
const RECORD: &str = "manifestd.io/started-with";
/// On its pod template. It changes with each restart.
const RESTART: &str = "manifestd.io/restart";

/// The workloads of one owner that are to follow what they use.
pub struct Restarts {
    /// Each with what it was like before the owner wrote anything.
    workloads: Vec<(ObjectId, String, Option<Sight>)>,
}

pub struct Restarted {
    pub id: ObjectId,
    /// What has changed.
    causes: Vec<String>,
}

/// A live workload and what it uses.
struct Sight {
    live: Value,
    key: Key,
    sources: BTreeMap<String, Source>,
}

impl Restarts {
    /// Goes before the owner writes `objects`. `by_default` holds for those that have no annotation.
    pub async fn begin<'o>(
        writer: &Writer<'_>,
        objects: impl IntoIterator<Item = &'o Object>,
        by_default: bool,
    ) -> Self {
        let mut restarts = Self::of(objects, by_default);
        for (_, path, before) in &mut restarts.workloads {
            // Without it, a workload may roll twice, and never too seldom.
            *before = look(writer, path, &mut Requeue::default()).await.ok().flatten();
        }
        restarts
    }

    fn of<'o>(objects: impl IntoIterator<Item = &'o Object>, by_default: bool) -> Self {
        let workload = |object: &Object| {
            let plural = format!("{}s", object.kind.to_lowercase());
            let resource = Resource::namespaced("apps/v1", &object.kind, &plural);
            let id = resource.id_of(object);
            let path = resource.path_of(&id);
            (id, path, None)
        };
        Self { workloads: objects.into_iter().filter(|it| follows(it, by_default)).map(workload).collect() }
    }

    /// For an owner whose workloads are now among `objects`.
    pub fn continued_with(mut self, objects: &[Object], by_default: bool) -> Self {
        let mut next = Self::of(objects, by_default);
        for (id, _, before) in &mut next.workloads {
            *before = self.workloads.iter_mut().find(|(old, ..)| old == id).and_then(|(.., it)| it.take());
        }
        next
    }

    /// Goes after the owner's writes. The owner gets another pass when something that they use may have changed.
    pub async fn finish(
        self,
        writer: &Writer<'_>,
        requeue: &mut Requeue,
    ) -> (Vec<Restarted>, Vec<(ObjectId, Failure)>) {
        let (mut restarted, mut failed) = (Vec::new(), Vec::new());
        for (id, path, before) in self.workloads {
            match bring_up_to_date(writer, &path, before, requeue).await {
                Ok(causes) if causes.is_empty() => {}
                Ok(causes) => restarted.push(Restarted { id, causes }),
                Err(error) => {
                    let cause = brief(&without_dumps(&error.to_string()), 600);
                    failed.push((
                        id,
                        Failure::retry(
                            StatusReason::RestartFailed,
                            format!("cannot restart it on change: {cause}"),
                        ),
                    ))
                }
            }
        }
        (restarted, failed)
    }
}

impl Restarted {
    /// Logs it, and returns the event for its owner.
    pub fn tell(&self) -> Event {
        let message = format!("restarted {}, as {} changed", self.id, some_of(&self.causes, 5));
        tracing::info!(object = %self.id, "{message}");
        Event::normal("Restarted", message)
    }
}

fn follows(object: &Object, by_default: bool) -> bool {
    object.directives.restarts.unwrap_or(by_default) && is_workload(object)
}

/// The ConfigMaps and Secrets whose change would restart `object`.
pub fn followed_by(object: &Object, by_default: bool) -> Vec<ObjectId> {
    if !follows(object, by_default) {
        return Vec::new();
    }
    let namespace = object.namespace_or_default();
    let id = |(kind, name): (&str, String)| {
        ObjectId::new("".into(), kind.into(), Some(namespace.into()), name.into())
    };
    uses(&object.value()).into_keys().map(id).collect()
}

/// Returns the sources that the workload was restarted for.
async fn bring_up_to_date(
    writer: &Writer<'_>,
    path: &str,
    before: Option<Sight>,
    requeue: &mut Requeue,
) -> Result<Vec<String>, ApiError> {
    let Some(now) = look(writer, path, requeue).await? else { return Ok(Vec::new()) };
    let stored = fields::annotation(&now.live, RECORD);
    let mut record = Record::read(stored, &now.key.id());
    let before = before.filter(|before| fields::uid(&before.live) == fields::uid(&now.live));
    if let Some(before) = &before {
        record.add_missing(&before.sources);
    }
    let mut causes = record.advance(&now.sources);
    let template = &now.live["spec"]["template"];
    if let Some(before) = before.filter(|before| before.live["spec"]["template"] != *template) {
        // It rolls anyway. An owner writes its own ConfigMaps and Secrets before its workloads.
        causes.retain(|name| {
            let source = &now.sources[name];
            !source.is_own && before.sources.get(name).is_none_or(|earlier| earlier.mark != source.mark)
        });
    }
    let text = json!(record).to_string();
    let mut patch = json!({"metadata": {"annotations": {RECORD: text}}});
    if !causes.is_empty() {
        let mark = Digest::of_json(&(&text, fields::annotation(template, RESTART)));
        patch["spec"] = json!({"template": {"metadata": {"annotations": {RESTART: mark}}}});
    } else if stored == Some(&text) {
        return Ok(causes);
    }
    if !(writer.may_write)() {
        return Ok(Vec::new());
    }
    writer.cluster.patch(path, MANAGER, &patch).await.map(|_| causes)
}

/// `None` if the workload is missing, or not the writer's.
async fn look(writer: &Writer<'_>, path: &str, requeue: &mut Requeue) -> Result<Option<Sight>, ApiError> {
    let Some(live) = writer.cluster.get(path).await?.filter(|live| writer.signature.is_on(live)) else {
        return Ok(None);
    };
    let key = Key::of_cluster(writer.cluster).await?;
    let namespace = &live["metadata"]["namespace"];
    let mut sources = BTreeMap::new();
    for ((kind, name), is_optional) in uses(&live) {
        let resource = Resource::namespaced("v1", kind, &format!("{}s", kind.to_lowercase()));
        let id = resource.id_of_live(&json!({"metadata": {"namespace": namespace, "name": name}}));
        let found = writer.cluster.get(&resource.path_of(&id)).await?;
        let holders = holders_of(writer, &id);
        let others = holders.iter().filter(|(owner, _)| owner != writer.owner);
        others.for_each(|(_, subject)| requeue.on(Topic::Status(subject.clone())));
        let is_in_flux = writer.objects.lagging_file(&id, found.as_ref(), writer.drift).is_some();
        if holders.is_empty() || is_in_flux {
            requeue.on(Topic::Claims);
        }
        let source = Source {
            mark: found.map(|found| key.mark(&id, &found)),
            is_optional,
            is_declared: !holders.is_empty(),
            is_own: holders.iter().any(|(owner, _)| owner == writer.owner),
            is_in_flux,
        };
        sources.insert(format!("{kind} {name}"), source);
    }
    Ok(Some(Sight { live, key, sources }))
}

/// The files and charts that have `id`.
fn holders_of(writer: &Writer<'_>, id: &ObjectId) -> Vec<(Owner, Subject)> {
    let index = writer.objects.index();
    let named = |owner: &Owner| {
        let subject = match owner {
            Owner::Chart(chart) => chart.subject(),
            Owner::File(_) => Subject::Addon(index.claims(owner)?.addon.clone()?),
        };
        Some((owner.clone(), subject))
    };
    index.holders(id).filter_map(|(owner, _)| named(owner)).collect()
}
