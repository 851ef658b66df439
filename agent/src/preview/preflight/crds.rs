//! The kinds that the site would still use, and no longer define.
//!
//! This cluster keeps such a CRD, so nothing fails here. But a new site with the same files would never start.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::Resource;
use crate::manifest::{ObjectId, kinds};
use crate::ownership::Owner;
use crate::preview::findings::{Preflight, Reason};
use crate::preview::scene::Scene;
use crate::runtime::Result;
use crate::subject::Subject;
use crate::text::some_of;

/// An object that would be wanted.
struct Use {
    subject: Subject,
    id: ObjectId,
    api_version: String,
}

/// For a scene whose charts are rendered.
pub(super) async fn find_dropped(scene: &Scene<'_>, found: &mut Preflight) -> Result<()> {
    let mut dropped = Vec::new();
    for (id, owner) in dropped_crds(scene) {
        if let Some(crd) = scene.cluster.get(&Resource::crds().path(None, &id.name)).await? {
            dropped.push((id, owner, crd["spec"]["group"].clone(), crd["spec"]["names"]["kind"].clone()));
        }
    }
    if dropped.is_empty() && !scene.provided.has_definitions() {
        return Ok(());
    }
    // By the subject, the CRD and what becomes of it.
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for Use { subject, id, api_version } in uses(scene) {
        let lost = dropped.iter().find(|(_, _, group, kind)| *group == *id.group && *kind == *id.kind);
        let (crd, fate) = match (lost, scene.provided.definition_of(&id)) {
            (Some((crd, owner, ..)), _) => (crd.clone(), format!("{owner} drops it")),
            (None, Some(definition)) if !definition.serves(&api_version) => {
                (ObjectId::as_written(&definition.crd), format!("it would not serve {api_version}"))
            }
            _ => continue,
        };
        users.entry((subject, crd, fate)).or_default().push(id);
    }
    for ((subject, crd, fate), objects) in users {
        let message = format!(
            "{fate}, so a new site could not create {}; declare the CRD in a file, or change what uses it",
            some_of(&objects, 3)
        );
        found.find(Reason::CrdDropped, &subject, crd, message);
    }
    Ok(())
}

/// Whether no file would declare the HelmChart of `owner` any more.
fn is_leaving(scene: &Scene<'_>, owner: &Owner) -> bool {
    let Some(id) = owner.chart().map(ObjectId::of_chart) else { return false };
    let is_dropped =
        scene.drafts.iter().any(|draft| draft.inventory.dropped().any(|(other, _)| *other == id));
    is_dropped && scene.objects.index().declarers(&id).next().is_none()
}

/// Each with the owner that has it now.
fn dropped_crds(scene: &Scene<'_>) -> BTreeMap<ObjectId, Owner> {
    let mut had = BTreeMap::new();
    {
        let now = scene.context.objects.index();
        let files = scene.drafts.iter().map(|draft| Owner::from(draft.from.as_ref().unwrap_or(&draft.path)));
        for owner in files.chain(now.charts().map(Owner::from)) {
            let tracked = now.claims(&owner).into_iter().flat_map(|claims| &claims.tracked.0);
            for (id, _) in tracked.filter(|(id, entry)| id.is(kinds::CRD) && !entry.is_dropped()) {
                had.insert(id.clone(), owner.clone());
            }
        }
    }
    had.retain(|id, _| {
        let providers: BTreeSet<_> = {
            let then = scene.objects.index();
            let holders = then.holders(id).filter(|(_, entry)| !entry.is_dropped()).map(|(owner, _)| owner);
            then.declarers(id).map(|(owner, _)| owner).chain(holders).cloned().collect()
        };
        providers.iter().all(|owner| is_leaving(scene, owner))
    });
    had
}

/// The custom resources of all files and charts.
fn uses(scene: &Scene<'_>) -> Vec<Use> {
    let mut uses = Vec::new();
    for (path, file) in scene.site.files() {
        let objects = file.revision.iter().flat_map(|revision| revision.objects.iter());
        for object in objects.filter(|object| object.group().contains('.')) {
            if scene.addons.hold_in(scene.site, path).is_none() {
                let subject = scene.addons.subject_of(path);
                uses.push(Use {
                    subject,
                    id: ObjectId::as_written(object),
                    api_version: object.api_version.to_string(),
                });
            }
        }
    }
    let charts: Vec<_> = scene.objects.index().charts().cloned().collect();
    for chart in charts.iter().filter(|chart| !is_leaving(scene, &Owner::from(*chart))) {
        let tracked = scene.objects.index().claims(&chart.into()).map(|claims| claims.tracked.clone());
        for (id, entry) in tracked.iter().flat_map(|it| &it.0).filter(|(_, entry)| !entry.is_dropped()) {
            uses.push(Use {
                subject: chart.subject(),
                id: id.clone(),
                api_version: entry.api_version.to_string(),
            });
        }
    }
    uses
}
