//! Removes what helm leaves behind: fields that no manifest it compared with had, and dropped `stringData` keys.

use serde_json::{Value, json};

use super::author::Author;
use super::{Contents, Item, Release};
use crate::manifest::{ObjectId, kinds};
use crate::objects::marks::HELM;
use crate::objects::{Effect, adopt, apply};
use crate::runtime::{Note, Result};

/// What is to be done once a revision is deployed.
#[derive(Default)]
pub struct Leftovers {
    /// To be applied once more, server-side.
    pub untidy: Vec<ObjectId>,
    keys: Vec<(Item, String)>,
}

impl Leftovers {
    /// Adds the keys that `earlier` has in the `stringData` of a Secret, and `next` has nowhere.
    pub fn add_dropped_keys(&mut self, earlier: &Contents, next: &Contents) {
        for old in earlier.items.iter().filter(|old| old.id.is(kinds::SECRET)) {
            let Some(new) = next.items.iter().find(|new| new.id == old.id) else { continue };
            let keys = old.object["stringData"].as_object().into_iter().flat_map(|map| map.keys());
            let dropped = keys
                .filter(|key| ["data", "stringData"].iter().all(|map| new.object[map].get(key).is_none()));
            self.keys.extend(dropped.map(|key| (new.clone(), key.clone())));
        }
    }

    /// Returns what could not be done.
    pub async fn tidy(
        &self,
        release: &Release,
        author: impl AsyncFnOnce() -> Result<Author>,
    ) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        for (secret, key) in &self.keys {
            let Some(path) = secret.path() else { continue };
            if let Err(error) = release.cluster.patch(&path, HELM, &json!({"data": {key: Value::Null}})).await
            {
                notes.push(Note::new(&secret.id, format!("it keeps the key {key:?}: {error}")));
            }
        }
        if self.untidy.is_empty() {
            return Ok(notes);
        }
        let (author, mut targets) = (author().await?, Vec::new());
        for target in author.targets().filter(|target| self.untidy.contains(&target.id)) {
            if let Some(live) = release.cluster.get(&target.path()).await? {
                adopt::gather(&release.cluster, &target, HELM, live).await?;
                targets.push(target);
            }
        }
        for change in apply::apply(&author.writer(), &mut targets, false).await {
            if let Effect::Failed(failure) = change.effect {
                notes.push(Note::new(
                    change.id,
                    format!("it may keep fields of an earlier revision: {}", failure.reason),
                ));
            }
        }
        Ok(notes)
    }
}
