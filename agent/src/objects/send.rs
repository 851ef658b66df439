//! Every write of a manifest: a server-side apply, and what it takes where that alone does not do what the manifest says.

use std::time::Duration;

use serde_json::Value;

use super::obstacle::Obstacle;
use super::overlay::{Extra, Overlay, has_empty};
use super::{ApplyTarget, Writer, adopt, crd, quirks, replace};
use crate::cluster::{ApiError, Cause, Cluster, discovery, fields};
use crate::manifest::kinds;
use crate::runtime::{Failure, RetryClass, StatusReason};

/// Bounds the dry runs that look for a displacing field.
const MOST_SUSPECTS: usize = 48;
/// Shorter than the pause before a throttled request is sent again.
const CHARGE_POLL: Duration = Duration::from_millis(500);
/// How the server words a fault between two fields that may well stand side by side.
const BETWEEN_VALUES: [&str; 5] = ["less than", "greater than", "equal to", "exceed", "Not found"];

/// Whether `send` has to see the live object before it tries.
pub fn needs_live(target: &ApplyTarget<'_>, body: &Value) -> bool {
    target.id.is(kinds::CRD) || has_empty(body)
}

/// A request can wait long for its turn, or be sent again. It must not land on the work of the next node in charge.
async fn while_in_charge<T>(writer: &Writer<'_>, request: impl Future<Output = T>) -> Result<T, Obstacle> {
    let lost = async {
        loop {
            tokio::time::sleep(CHARGE_POLL).await;
            if !(writer.may_write)() {
                return Obstacle::not_in_charge();
            }
        }
    };
    tokio::select! {
        biased;
        obstacle = lost => Err(obstacle),
        answer = request => Ok(answer),
    }
}

/// Returns the object as it then is. `live` saves a request.
pub async fn send(
    writer: &Writer<'_>,
    cluster: &Cluster,
    target: &ApplyTarget<'_>,
    body: &Value,
    live: Option<&Value>,
) -> Result<Value, Obstacle> {
    let path = target.path();
    let manager = writer.signature.manager();
    let mut body = body.clone();
    check_owners(cluster, target, &body).await?;
    let fetched = if live.is_none() && needs_live(target, &body) { cluster.get(&path).await? } else { None };
    let live = live.or(fetched.as_ref());
    if target.id.is(kinds::CRD)
        && let Some(live) = live
    {
        crd::guard(writer, target, &body, live).await?;
    }
    let empties = live.is_some_and(|live| Overlay::of(live, &body, manager).empties(&body));
    // Helm may have let such an object pass. It never sees `crds/`, where a fault is refused as in a file.
    let is_helms = writer.signature.is_release() && !target.entry.is_bundled();
    let refusal = loop {
        let handle = if empties { cluster.dry_run() } else { cluster.clone() };
        match while_in_charge(writer, handle.apply(&path, manager, &body)).await? {
            Ok(applied) if !empties => return Ok(applied),
            Ok(_) => break None,
            Err(error) if quirks::is_unmergeable(&error.to_string()) => break None,
            Err(error) if is_helms && quirks::relax(&mut body, &error.to_string()) => {}
            Err(error) if error.code() == Some(422) && replace::immutable_fields(&error).is_none() => {
                break Some(error);
            }
            Err(error) => return Err(error.into()),
        }
    };
    let found = match live {
        Some(live) => Some(live.clone()),
        None => cluster.get(&path).await?,
    };
    let Some(live) = found else {
        return Err(refusal.map_or_else(|| Obstacle::new(RetryClass::Outage, "it has just gone"), Into::into));
    };
    let written = match refusal {
        Some(error) if crd::lacks_stored_version(&error) && cluster.is_dry_run() => {
            return Ok(Overlay::of(&live, &body, manager).without(&[]));
        }
        Some(error) if crd::lacks_stored_version(&error) => {
            crd::migrate(cluster, manager, &body, &live).await?
        }
        refusal => {
            let whole =
                displace(cluster, &path, manager, &Overlay::of(&live, &body, manager), refusal).await?;
            cluster.replace_as(&path, manager, &whole).await?
        }
    };
    let written = adopt::gather(cluster, target, manager, written).await?;
    if cluster.is_dry_run() {
        return Ok(written);
    }
    // The content is in place. This settles who holds which field.
    fields::remove(&mut body, "/metadata/resourceVersion");
    body["metadata"]["uid"] = fields::uid(&written).into();
    match cluster.apply(&path, manager, &body).await {
        Err(error) if quirks::is_unmergeable(&error.to_string()) => Ok(written),
        applied => Ok(applied?),
    }
}

/// The whole object, without the fewest fields of others that make the server refuse the manifest. They are
/// looked for beside the fields that it names, nearest first. If that does not help, the manifest is at fault.
async fn displace(
    cluster: &Cluster,
    path: &str,
    manager: &str,
    overlay: &Overlay,
    refusal: Option<ApiError>,
) -> Result<Value, ApiError> {
    let Some(refusal) = refusal else { return Ok(overlay.without(&[])) };
    let is_valid = async |gone: Vec<Extra>| {
        let whole = overlay.without(&gone.iter().collect::<Vec<_>>());
        match cluster.dry_run().replace_as(path, manager, &whole).await {
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => Ok(None),
            checked => checked.map(|_| Some(whole)),
        }
    };
    let causes = refusal.status().map_or(&[][..], |status| &status.details.causes);
    let is_about_values = |cause: &Cause| BETWEEN_VALUES.iter().any(|words| cause.message.contains(words));
    if causes.iter().any(is_about_values) && is_valid(Vec::new()).await?.is_none() {
        return Err(refusal);
    }
    let blamed: Vec<_> = causes
        .iter()
        .map(|cause| format!("/{}/", cause.field.replace(['.', '['], "/").replace(']', "")))
        .collect();
    let is_near = |extra: &&Extra| {
        let parent = format!("{}/", extra.parent());
        let is_content = !["/metadata", "/status"].iter().any(|part| extra.pointer.starts_with(part));
        is_content
            && !extra.is_dropped
            && blamed.iter().any(|field| field.starts_with(&parent) || parent.starts_with(field))
    };
    let depth = |extra: &Extra| extra.pointer.matches('/').count();
    let mut suspects: Vec<_> = overlay.extras.iter().filter(is_near).cloned().collect();
    suspects.sort_by_key(|extra| std::cmp::Reverse(depth(extra)));
    suspects.truncate(MOST_SUSPECTS);
    let rings: Vec<_> = suspects.chunk_by(|a, b| depth(a) == depth(b)).map(<[_]>::to_vec).collect();
    let mut gone = Vec::new();
    for ring in [Vec::new()].into_iter().chain(rings) {
        gone.extend(ring);
        let Some(mut whole) = is_valid(gone.clone()).await? else { continue };
        // What merely sits beside ours goes back in.
        for index in (0..gone.len()).rev() {
            let mut fewer = gone.clone();
            fewer.remove(index);
            if let Some(gentler) = is_valid(fewer.clone()).await? {
                (gone, whole) = (fewer, gentler);
            }
        }
        return Ok(whole);
    }
    Err(refusal)
}

/// The garbage collector deletes an object whose owners are all gone, as often as it is made.
pub async fn check_owners(cluster: &Cluster, target: &ApplyTarget<'_>, body: &Value) -> Result<(), Obstacle> {
    let mut stale = None;
    for owner in fields::items(&body["metadata"]["ownerReferences"]) {
        let [api_version, kind, name] =
            ["apiVersion", "kind", "name"].map(|key| owner[key].as_str().unwrap_or_default());
        let Some(resource) = discovery::resolve(cluster, api_version, kind).await? else { return Ok(()) };
        let namespace = if resource.namespaced { target.id.namespace.as_deref() } else { None };
        let path = resource.path(namespace, name);
        if cluster.metadata_only().get(&path).await?.is_some_and(|live| owner["uid"] == fields::uid(&live)) {
            return Ok(());
        }
        stale = Some(format!("{kind} {name}"));
    }
    stale.map_or(Ok(()), |owner| {
        let message = format!(
            "its owner {} does not exist with that UID, so Kubernetes would delete it at once; remove metadata.ownerReferences",
            crate::text::brief(&owner, 300)
        );
        Err(Obstacle::Failure(Failure::invalid(StatusReason::ApplyManifestFailed, message)))
    })
}
