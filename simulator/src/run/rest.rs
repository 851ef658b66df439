//! Ends all faults, and sees whether the cluster comes to match and the agents to rest.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::World;
use super::commands::{reconcile, status, suspend};
use crate::api::text;
use crate::faults::Ambush;
use crate::oracle::{Breach, State, Violation};
use crate::story::Manner;

/// For a Lease to expire, a hung request to give up, and the prune delay.
const CATCHING_UP: Duration = Duration::from_secs(50);
const LOOK_EVERY: Duration = Duration::from_secs(15);
/// Longer than the longest pause between two tries of helm.
const MATCHING: Duration = Duration::from_secs(8 * 60);
/// Longer than the time between two looks at a static archive.
const SILENCE: Duration = Duration::from_secs(35);

impl World {
    pub(super) async fn rest(&mut self) {
        self.end_faults().await;
        sleep(CATCHING_UP).await;
        self.oracle.lock().note_rest();
    }

    /// A wrong clock is no passing fault, and stays.
    async fn end_faults(&mut self) {
        for server in &self.servers {
            *server.ambush.lock() = Ambush::default();
            server.disk.fill_for(Duration::ZERO);
        }
        self.api.lag_watches(Duration::ZERO);
        for fault in self.passing_faults.drain(..) {
            fault.await.ok();
        }
        self.servers.iter().for_each(|server| server.start());
    }

    pub(super) async fn heal(&mut self) -> Result<(), Violation> {
        self.end_faults().await;
        self.draft.heal();
        self.oracle.lock().note_end_of_rollbacks();
        self.oracle.lock().change_state(|state| state.suspended.clear());
        self.deploy(&Manner::default()).await;
        let began = Instant::now();
        loop {
            sleep(LOOK_EVERY).await;
            self.follow_the_status().await;
            let mismatch = self.oracle.lock().mismatch();
            let last_write = self.last_write.lock().clone().filter(|(at, _)| at.elapsed() < SILENCE);
            match (mismatch, last_write) {
                (None, None) if began.elapsed() >= SILENCE => break,
                _ if began.elapsed() < MATCHING => {}
                (Some(mismatch), _) => return Err(Violation::new(Breach::NeverMatches, mismatch)),
                (None, last_write) => {
                    let object = last_write.map(|(_, object)| object).unwrap_or_default();
                    return Err(Violation::new(
                        Breach::NeverRests,
                        format!("{object} is still being written"),
                    ));
                }
            }
        }
        let mut oracle = self.oracle.lock();
        oracle.change_state(|state| *state = State { site: state.site.clone(), ..State::default() });
        oracle.note_rest();
        Ok(())
    }

    /// Does what only an operator can: ends suspensions and rollbacks, and prunes the files that were removed.
    async fn follow_the_status(&mut self) {
        for server in self.servers.clone() {
            let items = status(&server).await;
            if items.iter().any(|item| item["state"] == "Suspended") {
                suspend(&server, None, false).await;
            }
            for item in &items {
                let is_addon = item["kind"] == "Addon";
                let name = text(&item[if is_addon { "file" } else { "name" }]);
                match (text(&item["state"]), text(&item["reason"])) {
                    (_, "RolledBack") if is_addon => drop(suspend(&server, Some(name), false).await),
                    (_, "RolledBack" | "RollbackFailed") => reconcile(&server, name).await,
                    ("NoFile", _) if self.keeps_removed_files && self.draft.site.top(name).is_none() => {
                        self.prune(&server, name).await;
                    }
                    _ => {}
                }
            }
        }
    }
}
