//! `manifestd deploy --force --prune`, on one server after the other, while faults strike.
//!
//! It begins where the cluster matches. So a deploy that goes back has to leave every object as it was, UID and all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::World;
use crate::api::text;
use crate::oracle::{Breach, Violation};
use crate::server::{MANIFESTS, STATIC, Server};
use crate::site::{FileTrouble, LOCAL_PATH, Site, render};
use crate::story::{DeployRun, Manner};
use crate::trace::Detail;

const TRIAL: Duration = Duration::from_secs(40);
/// For the daemon to come back, and for a trial that begins again with each restart.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// Together longer than the longest pause between two tries of helm.
const RESTS: usize = 10;

type Tree = BTreeMap<PathBuf, Bytes>;

impl World {
    pub(super) async fn deploy_by_command(&mut self, run: &DeployRun) -> Result<(), Violation> {
        self.rest().await;
        let old = self.oracle.lock().state().site.clone();
        let new = self.draft.site.clone();
        if self.oracle.lock().mismatch().is_some()
            || !self.oracle.lock().are_disks_alike()
            || !fits(&old, &new)
        {
            self.deploy(&Manner::default()).await;
            return Ok(());
        }
        let uids = self.oracle.lock().uids();
        self.draft = self.release();
        self.oracle.lock().begin_trial(new.clone());
        for (server, fault) in &run.faults {
            self.inject(self.server(*server), fault);
        }
        for server in self.servers.clone() {
            let has_local_file = server.number + 1 == self.servers.len();
            let tree = render::tree(&new, false, has_local_file);
            let outcome = deploy_on(&server, &tree, run).await?;
            self.trace.say(Detail::Changes, format_args!("the deploy ends: {}", outcome["deploy"]));
            if outcome["deploy"]["phase"] == "RolledBack" && server.number == 0 {
                return self.check_gone_back(&server, old, &uids).await;
            }
            // The operator completes what a kill has left, and keeps a failure that the first server did not have.
            copy(&server, &tree, Duration::ZERO, usize::MAX).await;
            self.oracle.lock().deployed_on(server.number);
            // A file that is copied and taken back before the agent can look was never copied.
            if run.killed_after.is_some() {
                self.rest().await;
            }
            if outcome["deploy"]["phase"] == "Passed" {
                check_could_pass(&old, &new, has_local_file)?;
            } else {
                resume(&server).await?;
            }
        }
        Ok(())
    }

    /// Then the operator brings the old files back, and ends the rollback.
    async fn check_gone_back(
        &mut self,
        server: &Server,
        old: Site,
        uids: &BTreeMap<String, String>,
    ) -> Result<(), Violation> {
        let tree = render::tree(&old, false, self.servers.len() == 1);
        self.oracle.lock().begin_deploy(old);
        (0..self.servers.len()).for_each(|number| self.oracle.lock().deployed_on(number));
        let mut difference = None;
        for _ in 0..RESTS {
            self.rest().await;
            difference = self.oracle.lock().missing();
            if difference.is_none() {
                break;
            }
        }
        let now = self.oracle.lock().uids();
        if let Some((object, _)) = uids.iter().find(|(object, uid)| now.get(*object) != Some(uid)) {
            let why = format!("{object} was there before a deploy that went back, and has been deleted");
            return Err(Violation::new(Breach::DeletedOnTrial, why));
        }
        if let Some(difference) = difference {
            return Err(Violation::new(
                Breach::NeverMatches,
                format!("the site has gone back, but {difference}"),
            ));
        }
        copy(server, &tree, Duration::ZERO, usize::MAX).await;
        // What the deploy made and going back spares is left to `prune`.
        self.keeps_removed_files = true;
        resume(server).await
    }
}

/// The command brings no vendor's release. Ignore rules are left to the plain copies, which know their order.
fn fits(old: &Site, new: &Site) -> bool {
    let is_ignoring = new.files.values().any(|file| file.trouble == Some(FileTrouble::Ignored));
    render::tree(old, true, false) == render::tree(new, true, false)
        && !is_ignoring
        && *old != Site::default()
}

fn check_could_pass(old: &Site, new: &Site, has_local_file: bool) -> Result<(), Violation> {
    for (slot, file) in new.tops().filter(|(slot, file)| old.files.get(slot) != Some(file)) {
        let is_there = has_local_file || slot.path != LOCAL_PATH;
        let fails = file.is_never_ready() || file.trouble == Some(FileTrouble::Syntax);
        if is_there && (fails || (file.trouble.is_none() && file.has_failing_chart())) {
            return Err(Violation::new(
                Breach::FalseReady,
                format!("a deploy has passed, though {slot} fails"),
            ));
        }
    }
    Ok(())
}

/// Returns the status that the command ends with.
async fn deploy_on(server: &Server, tree: &Tree, run: &DeployRun) -> Result<Value, Violation> {
    let below = |root: &str, extension: &str| -> Vec<(String, String)> {
        let fitting = tree.iter().filter(|(path, _)| path.extension().is_some_and(|it| it == extension));
        let entry = |(path, content): (&PathBuf, &Bytes)| {
            Some((path.strip_prefix(root).ok()?.to_str()?.into(), BASE64_STANDARD.encode(content)))
        };
        fitting.filter_map(entry).collect()
    };
    let skips =
        below(MANIFESTS, "skip").into_iter().map(|(path, _)| path.trim_end_matches(".skip").to_owned());
    let on_disk = server.disk.files_in(Path::new(STATIC));
    let mut archives = below(STATIC, "tgz");
    archives.retain(|(name, _)| {
        let path = Path::new(STATIC).join(name);
        on_disk.get(&path) != tree.get(&path)
    });
    let order = json!({"Deploy": {
        "files": below(MANIFESTS, "yaml"),
        "skips": Vec::from_iter(skips),
        "archives": archives,
        "terms": {"label": null, "timeout": TRIAL, "prunes": true, "rolls_back": true},
        "is_forced": true,
    }});
    let revision = insist(server, &order, "OnTrial").await?["revision"].take();
    copy(server, tree, run.gap, run.killed_after.unwrap_or(usize::MAX)).await;
    insist(server, &json!({"AwaitDeploy": {"revision": revision}}), "Status").await
}

async fn resume(server: &Server) -> Result<(), Violation> {
    insist(server, &"ResumeSite".into(), "Done").await.map(drop)
}

/// Repeats `request` until the reply is of this `kind`.
async fn insist(server: &Server, request: &Value, kind: &str) -> Result<Value, Violation> {
    let began = Instant::now();
    loop {
        let mut reply = server.command(request.clone(), PATIENCE).await.unwrap_or_default();
        if !reply[kind].is_null() {
            return Ok(reply[kind].take());
        }
        if began.elapsed() > PATIENCE {
            let why = format!("a deploy gets no {kind} from the daemon: {}", text(&reply["Refused"]));
            return Err(Violation::new(Breach::NeverMatches, why));
        }
        sleep(Duration::from_secs(2)).await;
    }
}

/// Renames in and removes at most `most` files.
async fn copy(server: &Server, tree: &Tree, gap: Duration, most: usize) {
    let mut present = server.disk.files_in(Path::new(MANIFESTS));
    let lacking: Vec<_> = present.keys().filter(|path| !tree.contains_key(*path)).cloned().collect();
    present.extend(server.disk.files_in(Path::new(STATIC)));
    let changed = tree.iter().filter(|(path, content)| present.get(*path) != Some(content));
    let steps =
        changed.map(|(path, content)| (path, Some(content))).chain(lacking.iter().map(|path| (path, None)));
    for (path, content) in steps.take(most) {
        match content {
            Some(content) => server.disk.rename_in(path, content.clone()),
            None => drop(server.disk.remove(path)),
        }
        sleep(gap).await;
    }
}
