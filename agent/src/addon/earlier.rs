//! An earlier content of a file, made ready to be applied again.

use std::sync::Arc;

use crate::cluster::{ApiError, Cluster, Resource};
use crate::manifest::{self, Object, ObjectId, kinds};
use crate::objects::crd::narrows;
use crate::runtime::Note;
use crate::site::desired::FileRevision;
use crate::site::revisions::HistoryEntry;

/// What a rollback applies.
#[derive(Debug)]
pub struct Earlier {
    pub entry: HistoryEntry,
    pub revision: FileRevision,
    /// What does not go back.
    pub spared: Vec<Note>,
}

impl Earlier {
    pub async fn prepare(
        cluster: &Cluster,
        (entry, mut revision): (HistoryEntry, FileRevision),
    ) -> Result<Self, ApiError> {
        let mut objects = revision.objects.to_vec();
        let spared = guard_data(cluster, &mut objects).await?;
        revision.objects = objects.into();
        Ok(Self { entry, revision, spared })
    }
}

/// Nothing that holds data goes back in a way that could lose some. Returns what does not go back.
pub async fn guard_data(cluster: &Cluster, objects: &mut [Object]) -> Result<Vec<Note>, ApiError> {
    let mut spared = Vec::new();
    for object in objects {
        let id = ObjectId::as_written(object);
        if id.is_protected() {
            let directives = Arc::make_mut(&mut object.directives);
            (directives.replace, directives.allows_data_loss) = (Some(false), false);
        }
        if object.is(kinds::HELM_CHART) && object.directives.allows_data_loss {
            *object = without_leave_to_lose_data(object);
        } else if object.is(kinds::CRD)
            && let Some(live) = cluster.get(&Resource::crds().path(None, &object.name)).await?
            && narrows(&object.value(), &live)
        {
            Arc::make_mut(&mut object.directives).create_only = true;
            spared.push(Note::new(id, "stays as it is: going back would narrow it"));
        }
    }
    Ok(spared)
}

fn without_leave_to_lose_data(chart: &Object) -> Object {
    let mut value = chart.value();
    json_patch::merge(
        &mut value,
        &serde_json::json!({"metadata": {"annotations": {"manifestd.io/crd-data-loss": null}}}),
    );
    let mut changed = manifest::object_of(&value).unwrap_or_else(|_| chart.clone());
    chart.secrets.iter().for_each(|secrets| changed.conceal(secrets));
    Object { position: chart.position, ..changed }
}
