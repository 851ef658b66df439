//! Runs the hooks of one event, and waits for those that are Jobs.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::objects::Object;
use super::process::{Abort, Handle, Process};
use super::records::Revision;
use crate::api::{Key, has_condition, items, text};

/// Helm watches. The model looks again after pauses that double from this, up to `LONGEST_PAUSE`.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

const BEFORE_CREATION: &str = "before-hook-creation";
const ON_SUCCESS: &str = "hook-succeeded";
const ON_FAILURE: &str = "hook-failed";

impl Process {
    /// `event` is such as `pre-install`.
    pub async fn run_hooks(&mut self, revision: &mut Revision, event: &str) -> Result<(), Abort> {
        let hooks = items(&revision.body["hooks"]);
        let mut due: Vec<_> = (0..hooks.len()).filter(|at| has(&hooks[*at]["events"], event)).collect();
        due.sort_by_key(|at| (hooks[*at]["weight"].as_i64().unwrap_or(0), text(&hooks[*at]["name"])));
        let mut succeeded = Vec::new();
        for at in due {
            let hook = &mut revision.body["hooks"][at];
            if items(&hook["delete_policies"]).is_empty() {
                hook["delete_policies"] = json!([BEFORE_CREATION]);
            }
            self.delete_hook(hook, BEFORE_CREATION).await?;
            let path = text(&hook["path"]).to_owned();
            let objects = self.build(text(&hook["manifest"])).await;
            let objects =
                objects.context(&format!("unable to build kubernetes object for {event} hook {path}"))?;
            hook["last_run"]["phase"] = "Running".into();
            self.try_update_record(revision).await?;
            let hook = &mut revision.body["hooks"][at];
            hook["last_run"]["phase"] = "Unknown".into();
            if let Err(error) = self.create_all(&objects).await.caught()? {
                hook["last_run"]["phase"] = "Failed".into();
                return Err(format!("warning: Hook {event} {path} failed: {error}").into());
            }
            if let Err(error) = self.await_jobs(&objects).await.caught()? {
                hook["last_run"]["phase"] = "Failed".into();
                self.delete_hook(hook, ON_FAILURE).await.caught()?.ok();
                for hook in &succeeded {
                    self.delete_hook(hook, ON_SUCCESS).await?;
                }
                return Err(error.into());
            }
            hook["last_run"]["phase"] = "Succeeded".into();
            succeeded.push(hook.clone());
        }
        for hook in succeeded.iter().rev() {
            self.delete_hook(hook, ON_SUCCESS).await?;
        }
        Ok(())
    }

    /// Only if the hook has `policy`. Helm never deletes a CRD this way.
    async fn delete_hook(&mut self, hook: &Value, policy: &str) -> Result<(), Abort> {
        if hook["kind"] == "CustomResourceDefinition" || !has(&hook["delete_policies"], policy) {
            return Ok(());
        }
        let lead = format!("unable to build kubernetes object for deleting hook {}", text(&hook["path"]));
        for object in self.build(text(&hook["manifest"])).await.context(&lead)? {
            self.delete(&object).await?;
        }
        Ok(())
    }

    async fn await_jobs(&self, objects: &[Object]) -> Result<(), Abort> {
        let (deadline, mut pause) = (Instant::now() + self.timeout, FIRST_PAUSE);
        for object in objects.iter().filter(|object| object.key.is(("batch", "Job"))) {
            let Key { namespace, name, .. } = &object.key;
            let not_ready =
                |why: &str| format!("resource Job/{namespace}/{name} not ready. status: {why}").into();
            loop {
                sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
                pause = LONGEST_PAUSE.min(pause * 2);
                // A watch outlasts a lost connection.
                let job = self.get(&object.path()).await.caught()?.ok().flatten().unwrap_or_default();
                if has_condition(&job, "Complete") {
                    break;
                } else if has_condition(&job, "Failed") {
                    return Err(not_ready("Failed, message: Job Failed. failed: 1/1"));
                } else if Instant::now() >= deadline {
                    return Err(not_ready("InProgress, message: Job in progress\ncontext deadline exceeded"));
                }
            }
        }
        Ok(())
    }
}

fn has(list: &Value, word: &str) -> bool {
    items(list).iter().any(|item| item == word)
}
