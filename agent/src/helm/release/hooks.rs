//! The hooks that are at work: the one that helm waits for, and one that has outlived a failed revision.

use serde_json::Value;

use super::contents::{self, Item};
use super::history::History;
use super::{Release, RevisionStatus};
use crate::cluster::{Filter, Resource, fields};
use crate::manifest::kinds;
use crate::objects::health::may_belong_to;
use crate::runtime::{Note, Result};

pub struct AwaitedHook {
    pub note: Note,
    /// A pod of it is at work, or has just finished.
    pub is_running: bool,
    /// Its path and UID, if it starts pods.
    pub workload: Option<(String, String)>,
}

pub async fn awaited_hook(release: &Release) -> Result<Option<AwaitedHook>> {
    use RevisionStatus::{PendingInstall, PendingRollback, PendingUpgrade};
    let latest = release.history().await?.latest;
    let Some(pending) =
        latest.filter(|it| matches!(it.revision.status, PendingInstall | PendingUpgrade | PendingRollback))
    else {
        return Ok(None);
    };
    let hooks = pending.body.hooks();
    let items = contents::of_hooks(release, hooks.iter().filter(|hook| hook.is_awaited())).await?.items;
    let Some((item, live)) = contents::live(release, &items).await?.pop() else { return Ok(None) };
    let pods = pods_of(release, item, &live).await?;
    let has_begun = |pod: &Value| match containers(pod).next() {
        Some(_) if pod["status"]["phase"] != "Succeeded" => {
            containers(pod).any(|it| it["state"]["running"].is_object())
        }
        _ => pod["status"]["phase"] == "Running" || pod["status"]["phase"] == "Succeeded",
    };
    let is_running = pods.iter().flatten().any(has_begun) || live["status"]["ready"].as_u64() > Some(0);
    let why = match pods.as_deref().map(|pods| pods.iter().max_by_key(|pod| fields::created(pod))) {
        _ if fields::is_terminating(&live) => "it is being deleted".into(),
        _ if is_running => "its pod is running".into(),
        Some(Some(pod)) => trouble(pod),
        Some(None) => "it has no pod".into(),
        None => return Ok(None),
    };
    let workload = item.path().filter(|_| pods.is_some()).map(|path| (path, fields::uid(&live).into()));
    Ok(Some(AwaitedHook { note: Note::new(&item.id, why), is_running, workload }))
}

/// `None` for a kind that has no pods.
async fn pods_of(release: &Release, item: &Item, live: &Value) -> Result<Option<Vec<Value>>> {
    if !item.id.is(kinds::JOB) {
        return Ok((item.id.group.is_empty() && &*item.id.kind == "Pod").then(|| vec![live.clone()]));
    }
    let filter = Filter { labels: Some(format!("job-name={}", item.id.name)), ..Filter::default() };
    let collection = Resource::namespaced("v1", "Pod", "pods").collection(item.id.namespace.as_deref());
    let mut pods = release.cluster.list(&collection, &filter).await?;
    pods.retain(|pod| may_belong_to(pod, live));
    Ok(Some(pods))
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|list| fields::items(&pod["status"][list]))
}

fn trouble(pod: &Value) -> String {
    let states = containers(pod).flat_map(|it| [&it["state"]["waiting"], &it["state"]["terminated"]]);
    let unmet = fields::items(&pod["status"]["conditions"]).iter().filter(|it| it["status"] == "False");
    let cause = states.chain(unmet).find(|it| it["reason"].is_string() && it["reason"] != "Completed");
    let words = cause.into_iter().flat_map(|it| [&it["reason"], &it["message"]]).filter_map(Value::as_str);
    ["its pod does not run"].into_iter().chain(words).collect::<Vec<_>>().join(": ")
}

/// A hook Job of a failed revision that still has a pod at work. Trying again would kill it.
pub async fn running_hook(release: &Release, history: &History) -> Result<Option<Note>> {
    let Some(latest) =
        history.latest.as_ref().filter(|latest| latest.revision.status == RevisionStatus::Failed)
    else {
        return Ok(None);
    };
    let mut jobs = contents::of_hooks(release, &latest.body.hooks()).await?.items;
    jobs.retain(|item| item.id.is(kinds::JOB));
    let live = contents::live(release, &jobs).await?;
    let running = live.iter().find(|(_, job)| job["status"]["ready"].as_u64() > Some(0));
    Ok(running.map(|(item, _)| Note::new(&item.id, "this hook is still running; the retry waits for it")))
}
