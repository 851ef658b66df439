//! What dropping some files into the directory would do. Every write here is a dry run.

mod object;
mod shown;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::claims::Elsewhere;
use super::engine::Engine;
use super::execute::concurrently;
use super::inventory::Inventory;
use super::naming::disabled_by;
use super::verdict::{Verdict, verdict};
use super::{Addons, CommandError};
use crate::board::Note;
use crate::cluster::{ApiError, ObjectId};
use crate::helm::Charts;
use crate::manifest::{self, Object};
use crate::settings::{FileRemoval, HelmExecutor};
use crate::source::RelPath;
use crate::text::some_of;

/// A file as a client has read it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Draft {
    /// Absolute, on the client's side.
    pub path: String,
    /// The path that it gets in the directory if it matches no addon.
    pub name: String,
    /// In base64.
    pub content: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FileDiff {
    pub file: String,
    /// `None` for a new file.
    pub addon: Option<String>,
    /// Why the file as a whole would not apply.
    pub error: Option<String>,
    /// Why the changes would wait.
    pub hold: Option<String>,
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    pub action: Action,
    pub object: String,
    /// The chart that renders the object, if one does.
    pub chart: Option<String>,
    pub message: Option<String>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Change,
    Replace,
    Adopt,
    Prune,
    /// It is no longer declared, and stays.
    Keep,
    Fail,
}

impl Change {
    fn new(action: Action, object: impl ToString) -> Self {
        Self { action, object: object.to_string(), chart: None, message: None, before: None, after: None }
    }

    fn because(self, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), ..self }
    }
}

/// A draft that parsed, in the place that it would take.
struct Placed {
    path: RelPath,
    addon: Option<String>,
    objects: Vec<Object>,
    is_blank: bool,
    inventory: Inventory,
}

/// Drafts are judged together: one may hold the CRD or the namespace of another, or an object that moves.
struct Preview<'a> {
    engine: &'a Engine,
    charts: &'a Charts,
    drafts: Vec<&'a Placed>,
}

impl Addons {
    pub async fn diff(&self, drafts: Vec<Draft>, charts: &Charts) -> Vec<FileDiff> {
        let engine = self.0.clone();
        let place_all = move || {
            drafts
                .iter()
                .map(|draft| place(&engine, draft).map_err(|error| (draft.name.clone(), error)))
                .collect()
        };
        let placed: Vec<Result<Placed, _>> = tokio::task::spawn_blocking(place_all).await.unwrap_or_default();
        let preview = Preview { engine: &self.0, charts, drafts: placed.iter().flatten().collect() };
        let mut diffs = Vec::new();
        for draft in &placed {
            diffs.push(match draft {
                Ok(draft) => preview.file(draft).await,
                Err((file, error)) => {
                    FileDiff { file: file.clone(), error: Some(error.clone()), ..FileDiff::default() }
                }
            });
        }
        diffs
    }

    /// The leftovers that [`Addons::prune`] would delete, and those that would stay.
    pub async fn preview_prune(&self, name: &str) -> Result<(Vec<String>, Vec<Note>), CommandError> {
        let (ids, path) = (self.leftovers(name)?, self.path_of(name)?);
        let inventory = inventory_of(&self.0, &path);
        let (mut delete, mut keep) = (Vec::new(), Vec::new());
        for fate in
            concurrently(ids.iter().map(|id| fate(&self.0, &path, name, id, &inventory)).collect()).await
        {
            match fate? {
                Some(Change { action: Action::Prune, object, .. }) => delete.push(object),
                Some(Change { object, message, .. }) => {
                    keep.push(Note { object, message: message.unwrap_or_default() })
                }
                None => {}
            }
        }
        Ok((delete, keep))
    }
}

fn place(engine: &Engine, draft: &Draft) -> Result<Placed, String> {
    let settings = &engine.context.settings;
    let bytes = STANDARD.decode(&draft.content).map_err(|_| "the request is malformed")?;
    let objects = manifest::parse(&bytes, &settings.vars).map_err(|error| error.to_string())?.objects;
    let root =
        std::fs::canonicalize(&settings.manifests_dir).unwrap_or_else(|_| settings.manifests_dir.clone());
    let known: Vec<_> = engine.world.lock().places.keys().cloned().collect();
    let path = matching_path(draft, &root, &known)?;
    let addon = engine.world.lock().places.get(&path).and_then(|place| place.name.clone());
    Ok(Placed {
        addon,
        objects,
        is_blank: bytes.trim_ascii().is_empty(),
        inventory: inventory_of(engine, &path),
        path,
    })
}

/// By its path in the directory, else by the longest known path that its own ends with, else by file name.
fn matching_path(draft: &Draft, root: &Path, known: &[RelPath]) -> Result<RelPath, String> {
    let (path, own) = (PathBuf::from(&draft.path), RelPath::from(&*draft.name));
    if let Ok(inside) = path.strip_prefix(root) {
        return Ok(RelPath::from(&*inside.to_string_lossy()));
    }
    let is_in_folder = own.as_str() != own.file_name();
    let fits =
        |known: &&RelPath| path.ends_with(known.as_str()) && known.as_str().len() >= own.as_str().len();
    if let Some(longest) = known.iter().filter(fits).max_by_key(|known| known.as_str().len()) {
        return Ok(longest.clone());
    }
    match known
        .iter()
        .filter(|known| !is_in_folder && known.file_name() == own.file_name())
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(own),
        [only] => Ok(only.clone()),
        ref several => Err(format!(
            "it could stand for {}; put the draft in a folder of the same name",
            some_of(several, 3)
        )),
    }
}

fn inventory_of(engine: &Engine, path: &RelPath) -> Inventory {
    let world = engine.world.lock();
    world
        .record(path)
        .and_then(|record| record.ledger())
        .map(|ledger| ledger.objects.clone())
        .unwrap_or_default()
}

/// What becomes of an object that its file no longer declares. `None` if it is gone or someone else's.
async fn fate(
    engine: &Engine,
    path: &RelPath,
    addon: &str,
    id: &ObjectId,
    inventory: &Inventory,
) -> Result<Option<Change>, ApiError> {
    let (cluster, keep) =
        (&engine.context.cluster, |why: String| Some(Change::new(Action::Keep, id).because(why)));
    if let Elsewhere::Declared(other) | Elsewhere::TakenOver(other) =
        engine.with_claims(path, |claims| claims.elsewhere(id))
    {
        return Ok(keep(format!("handed over to {other}")));
    }
    let Some(entry) = inventory.0.get(id) else { return Ok(None) };
    let Some(resource) = cluster.resolve_any_version(&entry.api_version, &id.kind).await? else {
        return Ok(None);
    };
    let Some(live) = cluster.get(&resource.path_of(id)).await? else { return Ok(None) };
    Ok(match verdict(addon, id, entry, &live) {
        Verdict::Forget => None,
        Verdict::Release => keep("released, as someone else made it".into()),
        Verdict::Keep(why) | Verdict::Await(why) => keep(why),
        Verdict::Delete if id.is("helm.cattle.io", "HelmChart") => {
            Some(Change::new(Action::Prune, id).because("its release is uninstalled"))
        }
        Verdict::Delete => Some(Change::new(Action::Prune, id)),
    })
}

impl Preview<'_> {
    fn objects(&self) -> impl Iterator<Item = &Object> {
        self.drafts.iter().flat_map(|draft| &draft.objects)
    }

    async fn file(&self, draft: &Placed) -> FileDiff {
        let applied =
            concurrently(draft.objects.iter().map(|object| Box::pin(self.object(draft, object))).collect())
                .await;
        let mut changes: Vec<_> = applied.into_iter().flatten().collect();
        let is_failing = changes.iter().any(|change| change.action == Action::Fail);
        if self.engine.context.settings.helm_executor != HelmExecutor::None {
            for object in &draft.objects {
                changes.extend(self.rendered(object).await);
            }
        }
        changes.extend(self.dropped(draft, is_failing).await);
        FileDiff {
            file: draft.path.to_string(),
            addon: draft.addon.clone(),
            error: None,
            hold: self.hold(draft),
            changes,
        }
    }

    fn hold(&self, Placed { path, addon, .. }: &Placed) -> Option<String> {
        let world = self.engine.world.lock();
        let disabled =
            disabled_by(&self.engine.context.settings.disable, path, addon.as_deref().unwrap_or_default());
        let skipped = || world.directory.skipped_by(path).map(|mark| format!("it is skipped by {mark}.skip"));
        let suspended =
            || world.record(path).filter(|record| record.suspended).map(|_| "it is suspended".into());
        disabled
            .map(|entry| format!("it is disabled by --disable {entry}"))
            .or_else(skipped)
            .or_else(suspended)
    }

    async fn dropped(&self, draft: &Placed, is_failing: bool) -> Vec<Change> {
        let names: HashSet<_> = self.objects().map(|object| &object.name).collect();
        let is_declared = |id: &ObjectId| {
            names.contains(&id.name) && self.objects().any(|object| id.is_declared_by(object))
        };
        let dropped: Vec<_> = draft.inventory.0.iter().filter(|(id, _)| !is_declared(id)).collect();
        let addon = draft.addon.as_deref().unwrap_or_default();
        let fates = concurrently(
            dropped
                .iter()
                .map(|(id, _)| fate(self.engine, &draft.path, addon, id, &draft.inventory))
                .collect(),
        )
        .await;
        let is_kept = draft.is_blank && self.engine.context.settings.on_file_removal == FileRemoval::Keep;
        let mut changes = Vec::new();
        for ((id, entry), fate) in dropped.into_iter().zip(fates) {
            let keep = |why| Change::new(Action::Keep, id).because(why);
            let is_lived_in = || {
                id.is("", "Namespace")
                    && self.objects().any(|object| object.namespace.as_ref() == Some(&id.name))
            };
            changes.push(match fate {
                Err(error) => Change::new(Action::Fail, id).because(error),
                Ok(None) => continue,
                // It was dropped earlier, so the draft changes nothing about it.
                Ok(Some(change)) if entry.dropped && (is_kept || change.action == Action::Keep) => continue,
                Ok(Some(change)) if change.action == Action::Keep => change,
                Ok(Some(_)) if is_kept => {
                    keep("an empty file counts as removed, and --on-file-removal is keep")
                }
                Ok(Some(_)) if is_lived_in() => keep("objects that are still declared live in it"),
                Ok(Some(change)) if is_failing => change.because("once the rest of the file applies"),
                Ok(Some(change)) => change,
            });
        }
        changes
    }

    /// What a HelmChart or HelmChartConfig would change in its release.
    async fn rendered(&self, object: &Object) -> Vec<Change> {
        if !object.is("helm.cattle.io", "HelmChart") && !object.is("helm.cattle.io", "HelmChartConfig") {
            return Vec::new();
        }
        let namespace = object.namespace.as_deref().unwrap_or("default");
        let drafted = |kind: &str| {
            let id = ObjectId {
                group: object.group().into(),
                kind: kind.into(),
                namespace: Some(namespace.into()),
                name: object.name.clone(),
            };
            let mut value = self.objects().find(|other| id.is_declared_by(other))?.value();
            value["metadata"]["namespace"] = namespace.into();
            Some(value)
        };
        let subject = format!("helmchart/{namespace}/{}", object.name);
        let rendering = async {
            let chart = match drafted("HelmChart") {
                Some(_) if &*object.kind != "HelmChart" => None,
                Some(chart) => Some(chart),
                None => {
                    let path = crate::helm::charts().path(Some(namespace), &object.name);
                    self.engine.context.cluster.get(&path).await.map_err(|error| error.to_string())?
                }
            };
            let Some(chart) = chart else { return Ok(Vec::new()) };
            self.charts.diff(&chart, drafted("HelmChartConfig").as_ref()).await
        };
        match rendering.await {
            Err(why) => {
                vec![Change::new(Action::Fail, &subject).because(format!("it does not render: {why}"))]
            }
            Ok(changes) => changes
                .into_iter()
                .map(|change| {
                    let action = match (&change.before, &change.after) {
                        (None, _) => Action::Create,
                        (_, None) => Action::Prune,
                        _ => Action::Change,
                    };
                    Change {
                        chart: Some(subject.clone()),
                        before: change.before,
                        after: change.after,
                        ..Change::new(action, change.id)
                    }
                })
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_finds_its_addon() {
        let known = ["a.yaml", "x/a.yaml", "x/b.yaml", "x/c.yaml", "y/c.yaml"].map(RelPath::from);
        for (path, name, expected) in [
            ("/manifests/new/b.yaml", "b.yaml", Some("new/b.yaml")),
            ("/home/a.yaml", "a.yaml", Some("a.yaml")),
            ("/home/x/a.yaml", "a.yaml", Some("x/a.yaml")),
            ("/home/b.yaml", "b.yaml", Some("x/b.yaml")),
            ("/home/z/a.yaml", "z/a.yaml", Some("z/a.yaml")),
            ("/home/d.yaml", "d.yaml", Some("d.yaml")),
            ("/home/c.yaml", "c.yaml", None),
        ] {
            let draft = Draft { path: path.into(), name: name.into(), content: String::new() };
            assert_eq!(
                matching_path(&draft, Path::new("/manifests"), &known).ok(),
                expected.map(RelPath::from),
                "{path}"
            );
        }
    }
}
