//! What dropping some files into the directory would do: the same plan and verdicts as a pass. Every write here is a dry run.

mod chart;
mod contrast;
mod decrypted;
mod file;
pub mod leftovers;
mod placing;
pub mod preflight;
mod release;
mod rendered;
mod shown;

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::placing::{Placed, place};
use self::shown::Sides;
use crate::addon::Addons;
use crate::chart::Charts;
use crate::cluster::Cluster;
use crate::context::Context;
use crate::helm::secrecy::PlainValues;
use crate::manifest::{Object, ObjectId, RelPath, kinds};
use crate::objects::prune::Pruner;
use crate::objects::{Effect, Objects, Writer};
use crate::ownership::{Claims, Inventory, OtherClaims, PrunePolicy, Verdict, Wants};
use crate::runtime::{Concern, Failure, Note};
use crate::settings::{FileRemoval, HelmExecutor};
use crate::site::desired::{Condition, File};
use crate::site::source::{Directory, LayerKind};
use crate::subject::ChartName;

pub use shown::masked;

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

/// What `diff` asks about.
#[derive(Default, Serialize, Deserialize)]
pub struct Proposal {
    pub drafts: Vec<Draft>,
    /// The drafts are the whole manifests directory.
    pub tree: Option<Tree>,
    /// The text of a key file, for drafts that the daemon has no key for.
    pub keys: Option<String>,
    /// The tree also takes the place of files that only other nodes have.
    #[serde(skip)]
    pub is_for_all_nodes: bool,
}

impl std::fmt::Debug for Proposal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Proposal")
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tree {
    pub directory: Directory,
    /// Of all its files, also those that the client cannot read.
    pub names: BTreeSet<RelPath>,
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
    pub changes: Vec<PlannedChange>,
    pub layer: Option<LayerKind>,
    /// The file would be gone.
    #[serde(default)]
    pub removed: bool,
    /// The path that it moves from.
    pub from: Option<String>,
    /// Which patches would touch its objects, and what its own patches would match.
    #[serde(default)]
    pub patches: Vec<Note>,
}

impl FileDiff {
    fn with_patches(mut self, file: Option<&File>) -> Self {
        let Some(file) = file else { return self };
        if let Condition::Held(why) = &file.condition {
            self.error = Some(format!("it would be held, as {why}"));
        }
        let lapses = file
            .findings
            .iter()
            .filter_map(|it| Some(PlannedChange::new(Action::Fail, &it.patch).because(it.fault()?)));
        self.changes.extend(lapses);
        Self { layer: Some(file.layer.id.kind()), patches: file.account_of_patches(), ..self }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedChange {
    pub action: Action,
    pub object: String,
    /// The chart that renders the object, if one does.
    pub chart: Option<String>,
    pub message: Option<String>,
    #[serde(skip)]
    pub concern: Option<Concern>,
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
    /// It is a hook of a chart.
    Run,
    Prune,
    /// It is no longer declared, and stays.
    Keep,
    Fail,
}

impl PlannedChange {
    fn new(action: Action, object: impl ToString) -> Self {
        Self {
            action,
            object: object.to_string(),
            chart: None,
            message: None,
            concern: None,
            before: None,
            after: None,
        }
    }

    fn because(self, message: impl ToString) -> Self {
        Self { message: Some(message.to_string()), ..self }
    }

    fn because_of(self, failure: Failure) -> Self {
        Self { concern: failure.concern, ..self.because(failure.message) }
    }

    fn showing(self, Sides { before, after }: Sides) -> Self {
        Self { before, after: Some(after), ..self }
    }
}

/// The cluster as if the drafts were in the directory. They are judged together: one may hold the CRD or the
/// namespace of another, or an object that moves.
struct Scene<'a> {
    context: &'a Context,
    cluster: Cluster,
    objects: Objects,
    drafts: Vec<&'a Placed>,
    /// Of the charts that were rendered.
    plain_values: Mutex<HashMap<ChartName, PlainValues>>,
}

impl Scene<'_> {
    fn declared(&self) -> impl Iterator<Item = &Object> {
        self.drafts.iter().flat_map(|draft| draft.objects.iter())
    }

    /// Whether the objects of `draft` stay though it has none.
    fn keeps(&self, draft: &Placed) -> bool {
        draft.is_blank
            && !draft.standing.layer.is_vendors()
            && self.context.settings.on_file_removal == FileRemoval::Keep
    }

    /// What `draft` drops, as far as the ledger tells that it would be deleted.
    fn pruned_from<'d>(&self, draft: &'d Placed) -> impl Iterator<Item = &'d ObjectId> {
        let dropped = draft.inventory.dropped().filter(|_| !self.keeps(draft));
        dropped.filter(|(_, entry)| !entry.pinned && !entry.borrowed).map(|(id, _)| id)
    }

    fn prunes(&self, id: &ObjectId) -> bool {
        self.objects.index().declarers(id).next().is_none()
            && self.drafts.iter().any(|draft| self.pruned_from(draft).any(|pruned| pruned == id))
    }

    /// The two sides of a change to the declared `object`, masked.
    fn sides(&self, object: &Object, before: Option<Value>, after: Value) -> Sides {
        let chart = ObjectId::as_written(object).chart();
        let plain = chart.and_then(|chart| self.plain_values.lock().get(&chart).cloned());
        shown::sides(&self.concealed(object), before, after, &plain.unwrap_or_default())
    }

    /// `object`, with the secrets of the form that it has now besides its own.
    fn concealed(&self, object: &Object) -> Object {
        let (index, mut object) = (self.context.objects.index(), object.clone());
        for id in ObjectId::in_either_scope(&object) {
            index
                .declarers(&id)
                .filter_map(|(_, now)| now.secrets.as_ref())
                .for_each(|it| object.conceal(it));
        }
        object
    }
}

pub async fn diff(context: &Context, addons: &Addons, charts: &Charts, proposal: Proposal) -> Vec<FileDiff> {
    let addons = addons.clone();
    let placed = tokio::task::spawn_blocking(move || place(&addons, &proposal)).await.unwrap_or_default();
    foresee(context, charts, &placed).await
}

async fn foresee(
    context: &Context,
    charts: &Charts,
    placed: &[Result<Placed, (String, String)>],
) -> Vec<FileDiff> {
    let scene = Scene {
        context,
        cluster: context.cluster.dry_run(),
        objects: context.objects.detached(),
        drafts: placed.iter().flatten().collect(),
        plain_values: Mutex::default(),
    };
    for Placed { path, objects, inventory, .. } in &scene.drafts {
        let (declared, tracked) = (objects.clone(), inventory.clone());
        scene.objects.claim(
            &path.into(),
            Claims {
                wants: Wants::Known(declared),
                tracked,
                is_wanted: true,
                applies_here: true,
                ..Claims::default()
            },
        );
    }
    // Charts go first, as what they render decides what becomes of the objects of files.
    let has_helm = context.settings.helm_executor != HelmExecutor::None;
    let mut releases = if has_helm { chart::render_all(&scene, charts).await } else { Vec::new() };
    let mut diffs = Vec::new();
    for draft in placed {
        diffs.push(match draft {
            Err((file, error)) => {
                FileDiff { file: file.clone(), error: Some(error.clone()), ..FileDiff::default() }
            }
            Ok(draft @ Placed { path, standing, .. }) => {
                let (mut changes, dropped) = file::changes(&scene, draft).await;
                for (_, release) in releases.extract_if(.., |(of, _)| *of == path).collect::<Vec<_>>() {
                    changes.extend(release.changes(&scene).await);
                }
                for (id, fate) in dropped {
                    let ends_release = has_helm && fate.action == Action::Prune && id.is(kinds::HELM_CHART);
                    changes.push(fate);
                    if ends_release {
                        changes.extend(release::uninstall(&scene, charts, &id).await);
                    }
                }
                let (file, addon, hold) = (path.to_string(), standing.addon.clone(), standing.hold.clone());
                let (removed, from) = (draft.file.is_none(), draft.from.as_ref().map(ToString::to_string));
                FileDiff { file, addon, hold, changes, removed, from, ..FileDiff::default() }
                    .with_patches(draft.file.as_ref())
            }
        });
    }
    diffs
}

/// What becomes of the dropped objects in `inventory`, but for those that are gone or someone else's.
async fn fates(
    writer: &Writer<'_>,
    inventory: &Inventory,
    policy: PrunePolicy,
) -> Vec<(ObjectId, PlannedChange)> {
    let judged = Pruner::default().judge(writer, inventory, &policy).await;
    let fate = |id: &ObjectId, effect| {
        let keep = |why: String| PlannedChange::new(Action::Keep, id).because(why);
        Some(match (writer.objects.index().other_claims(writer.owner, id), effect) {
            // From file to file, nothing about it changes.
            (OtherClaims::Declared(other) | OtherClaims::Taken(other), _)
                if !other.is_chart() && !writer.owner.is_chart() =>
            {
                return None;
            }
            (OtherClaims::Declared(other) | OtherClaims::Taken(other), _) => {
                keep(format!("handed over to {other}"))
            }
            (_, Effect::Failed(failure)) => PlannedChange::new(Action::Fail, id).because_of(failure),
            (_, Effect::Judged(Verdict::Disown)) => keep("released, as someone else made it".into()),
            (_, Effect::Judged(Verdict::Hold(hold))) if hold.awaits_its_turn() => {
                PlannedChange::new(Action::Prune, id).because(format!("later, as {}", hold.cause()))
            }
            (_, Effect::Judged(Verdict::Hold(why))) => keep(why.to_string()),
            (_, Effect::Judged(Verdict::Keep(why))) => keep(why.to_string()),
            (_, Effect::Judged(Verdict::Terminating(why))) => keep(why),
            (_, Effect::Judged(Verdict::Delete | Verdict::Deferred(_))) if id.is(kinds::HELM_CHART) => {
                PlannedChange::new(Action::Prune, id).because("its release is uninstalled")
            }
            (_, Effect::Judged(Verdict::Delete | Verdict::Deferred(_))) => {
                PlannedChange::new(Action::Prune, id)
            }
            _ => return None,
        })
    };
    let mut fates: Vec<_> =
        judged.into_iter().filter_map(|it| Some((it.id.clone(), fate(&it.id, it.effect)?))).collect();
    fates.sort_by(|(a, _), (b, _)| a.cmp(b));
    fates
}
