//! The operator's commands, as the command line sends them to the daemon.

use std::time::Duration;

use serde_json::{Value, json};

use super::World;
use crate::api::{items, text};
use crate::oracle::Violation;
use crate::server::Server;
use crate::site::Thing;
use crate::story::Command;

const PATIENCE: Duration = Duration::from_secs(20);

impl World {
    pub(super) async fn run(&mut self, server: Server, command: &Command) -> Result<(), Violation> {
        match command {
            Command::Wait => {
                if let Some(reply) = server.command(json!({"Wait": {"names": []}}), PATIENCE).await {
                    self.oracle.lock().check_verdict(server.number, &reply["Status"])?;
                }
            }
            Command::Once => {
                self.oracle.lock().note_fault();
                server.stop().await;
                if let Some(reply) = server.run_once(PATIENCE).await {
                    self.oracle.lock().check_verdict(server.number, &reply["Status"])?;
                }
                server.start();
            }
            Command::Suspend(path) => {
                self.oracle.lock().change_state(|state| _ = state.maybe_suspended.insert(path.clone()));
                // Another server can have a write under way, or learn of it late.
                if suspend(&server, Some(path), true).await && self.servers.len() == 1 {
                    self.oracle.lock().change_state(|state| _ = state.suspended.insert(path.clone()));
                }
            }
            Command::SuspendAll => {
                self.oracle.lock().change_state(|state| state.maybe_all_suspended = true);
                suspend(&server, None, true).await;
            }
            Command::Resume(path) => {
                self.oracle.lock().note_end_of_rollbacks();
                self.oracle.lock().change_state(|state| _ = state.suspended.remove(path));
                suspend(&server, Some(path), false).await;
            }
            Command::ResumeAll => {
                self.oracle.lock().change_state(|state| state.suspended.clear());
                suspend(&server, None, false).await;
            }
            Command::Prune(name) => self.prune(&server, name).await,
            Command::Rollback(path) => {
                self.oracle.lock().note_end_of_rollbacks();
                self.oracle.lock().change_state(|state| _ = state.rolled_back.insert(path.clone()));
                let reply = server.command(json!({"Rollback": {"name": path}}), PATIENCE).await;
                if reply.is_some_and(|reply| reply["Refused"].is_null()) && self.servers.len() == 1 {
                    self.oracle.lock().note_rollback(path);
                }
            }
            Command::Reconcile(name) => reconcile(&server, name).await,
        }
        Ok(())
    }

    /// Looks at what would go, and confirms that.
    pub(super) async fn prune(&self, server: &Server, name: &str) {
        let Some(reply) = server.command(json!({"Leftovers": {"name": name}}), PATIENCE).await else {
            return;
        };
        if reply["Leftovers"].is_object() {
            let listed: Vec<_> = items(&reply["Leftovers"]["delete"]).iter().map(text).collect();
            // What is shown as held for now goes once that has passed.
            let held: Vec<_> =
                items(&reply["Leftovers"]["keep"]).iter().map(|note| text(&note["object"])).collect();
            if let Ok(chart) = name.parse::<Thing>() {
                self.oracle.lock().note_left_by_order(chart, &held);
            }
            self.oracle.lock().note_order_to_prune(&[held, listed].concat());
            server
                .command(json!({"Prune": {"name": name, "order": reply["Leftovers"]["order"]}}), PATIENCE)
                .await;
        }
    }
}

/// No name means everything. Says whether the daemon has confirmed it.
pub async fn suspend(server: &Server, name: Option<&str>, is_suspending: bool) -> bool {
    let terms = if is_suspending { json!({}) } else { Value::Null };
    let reply = server.command(json!({"SuspendOn": {"name": name, "terms": terms}}), PATIENCE).await;
    reply.is_some_and(|reply| reply["Done"].is_array())
}

pub async fn reconcile(server: &Server, name: &str) {
    server.command(json!({"Reconcile": {"name": name, "take": false}}), PATIENCE).await;
}

pub async fn status(server: &Server) -> Vec<Value> {
    let reply = server.command("Status".into(), PATIENCE).await.unwrap_or_default();
    items(&reply["Status"]["items"]).to_vec()
}
