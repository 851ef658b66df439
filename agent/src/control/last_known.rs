//! A copy of the status on disk, for when the daemon is down. The store cannot serve: only one process opens it.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::{Control, Overview};
use crate::machine::{Disk, Durability};

const NAME: &str = "status.json";
const PAUSE: Duration = Duration::from_secs(1);
/// A larger status is saved less often.
const PAUSE_PER_ITEM: Duration = Duration::from_micros(500);

pub fn load(disk: &Disk, state_dir: &Path) -> Option<Overview> {
    let status = serde_json::from_slice(&disk.read(&state_dir.join(NAME)).ok()?).ok()?;
    Some(Overview { running: false, ..status })
}

/// Saves shortly after each change, until shutdown.
pub(super) async fn keep_status_saved(control: Control) {
    let control = &control;
    let mut changes = control.context.board.changes();
    let mut pause = PAUSE;
    loop {
        let due = async {
            changes.changed().await.ok();
            tokio::time::sleep(pause).await;
            changes.mark_unchanged();
        };
        if control.context.shutdown.run_until_cancelled(due).await.is_none() {
            return;
        }
        pause = PAUSE + PAUSE_PER_ITEM * save_status(control).await as u32;
    }
}

/// Returns how many items it saved.
pub async fn save_status(control: &Control) -> usize {
    // A partial list says less than the one from the last run.
    if !control.context.board.is_listed() {
        return 0;
    }
    let status = control.status();
    let settings = control.context.settings.clone();
    let items = status.items.len();
    // The store reports a directory that cannot be written.
    control
        .context
        .threads()
        .blocking(move || save(&settings.machine.disk, &settings.state_dir, &status))
        .await
        .ok();
    items
}

fn save(disk: &Disk, state_dir: &Path, status: &Overview) -> io::Result<()> {
    disk.write(&state_dir.join(NAME), &serde_json::to_vec(status)?, Durability::Unsynced)
}
