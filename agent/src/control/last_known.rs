//! A copy of the status on disk, for when the daemon is down. The store cannot serve: only one process opens it.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use super::{Control, Status};

const NAME: &str = "status.json";
const PAUSE: Duration = Duration::from_secs(1);
/// A larger status is saved less often.
const PAUSE_PER_ITEM: Duration = Duration::from_micros(500);

pub fn load(state_dir: &Path) -> Option<Status> {
    let status = serde_json::from_slice(&fs::read(state_dir.join(NAME)).ok()?).ok()?;
    Some(Status { running: false, ..status })
}

/// Saves shortly after each change, and at shutdown.
pub(super) async fn keep_saved(control: Control) {
    let (board, shutdown) = (&control.context.board, &control.context.shutdown);
    let mut changes = board.changes();
    let mut pause = PAUSE;
    while !shutdown.is_cancelled() {
        let due = async {
            changes.changed().await.ok();
            tokio::time::sleep(pause).await;
            changes.mark_unchanged();
        };
        shutdown.run_until_cancelled(due).await;
        // A partial list says less than the one from the last run.
        if board.is_listed() {
            let (status, settings) = (control.status(), control.context.settings.clone());
            pause = PAUSE + PAUSE_PER_ITEM * status.items.len() as u32;
            // The store reports a directory that cannot be written.
            tokio::task::spawn_blocking(move || save(&settings.state_dir, &status)).await.ok();
        }
    }
}

fn save(state_dir: &Path, status: &Status) -> io::Result<()> {
    let draft = state_dir.join(NAME).with_extension("new");
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&serde_json::to_vec(status)?)?;
    fs::rename(draft, state_dir.join(NAME))
}
