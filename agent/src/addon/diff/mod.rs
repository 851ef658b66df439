//! What dropping some files into the directory would do. Every write here is a dry run.

mod chart;
mod dropped;
mod object;
mod placing;
mod shown;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::placing::{Placed, place};
use super::Addons;
use super::concurrently::concurrently;
use super::engine::Engine;
use super::naming::disabled_by;
use crate::helm::Charts;
use crate::manifest::Object;
use crate::settings::HelmExecutor;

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
}
