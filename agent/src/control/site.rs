//! The daemon's side of the commands on the whole site: `deploy`, `history`, `rollback --all` and `resume --site`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use super::handle::current;
use super::protocol::{DeployOrder, ListedRevision};
use super::wait::{LOOK_AGAIN, end_deploy, until_settled};
use super::{Control, Overview, Reply, trials};
use crate::addon::commands::site::{self, NewSite};
use crate::addon::{Addons, DeployPhase};
use crate::manifest::RelPath;
use crate::ownership::TrialKind;
use crate::site::revisions::SiteRevision;
use crate::text::{count, some_of};

/// What follows a trial, a prune or the way back, gets at least this long before the command ends without it.
const AFTERMATH: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(10);

/// Runs to its end even if the client goes.
async fn blocking<T: Send + 'static>(
    control: &Control,
    work: impl FnOnce(&Addons) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let addons = control.addons.clone();
    control.context.threads().blocking(move || work(&addons)).await.map_err(|error| error.to_string())?
}

pub(super) fn directories(control: &Control) -> Reply {
    let settings = &control.context.settings;
    Reply::Directories { manifests: settings.manifests_dir.clone(), archives: settings.static_dir.clone() }
}

/// Answers once the revision is in force. The command then copies its files.
pub(super) async fn deploy(control: &Control, order: DeployOrder) -> Result<Reply, String> {
    current(control).await?;
    end_deploy(control).await;
    trials::note_if_ready(control).await;
    let DeployOrder { files, skips, archives, terms, is_forced } = order;
    let begin = move |addons: &Addons| {
        let decode = |text: String| STANDARD.decode(text).map_err(|_| "the site did not arrive whole");
        let files = files.into_iter().map(|(path, text)| Ok((path, decode(text)?)));
        let archives = archives.into_iter().map(|(path, text)| Ok((path, text.map(decode).transpose()?)));
        let files = files.collect::<Result<_, &str>>()?;
        let archives = archives.collect::<Result<_, &str>>()?;
        site::deploy(addons, NewSite { files, skips, archives }, terms, is_forced)
    };
    let deploy = blocking(control, begin).await?;
    Ok(Reply::OnTrial { revision: deploy.revision.to_string(), files: deploy.paths.len() })
}

/// Says that the copy is complete, and waits for the outcome of the trial and for what follows from that.
pub(super) async fn await_deploy(
    control: &Control,
    revision: &str,
    progress: &Sender<Reply>,
) -> Result<Overview, String> {
    let _vouched = end_deploy(control).await;
    let mut changes = control.context.board.changes();
    let mut shown = None;
    let (paths, limit) = loop {
        let record = control.addons.site_record();
        let Some(deploy) = record.deploy.as_ref().filter(|it| it.revision.to_string() == revision) else {
            return Err(format!("a later deploy has taken over from revision {revision}"));
        };
        if record.running().is_none() && !site::is_behind(&control.addons) {
            let gone_back = record.going_back.iter().flat_map(|it| &it.paths);
            break (deploy.paths.iter().chain(gone_back).cloned().collect(), deploy.terms.timeout);
        }
        let items = control.context.board.awaited_by(TrialKind::Deploy);
        let awaited =
            Overview { running: true, obstacles: control.obstacles(), items, ..Overview::default() };
        if shown.as_ref() != Some(&awaited) && progress.try_send(Reply::Progress(awaited.clone())).is_ok() {
            shown = Some(awaited);
        }
        sleep(PAUSE).await;
        timeout(LOOK_AGAIN, changes.changed()).await.ok();
    };
    let has_failed_and_stays =
        control.addons.site_record().deploy.as_ref().is_some_and(|it| it.phase == DeployPhase::Failed);
    if !has_failed_and_stays
        && let Ok(status) = timeout(limit.max(AFTERMATH), settle(control, &paths, progress)).await
    {
        return status;
    }
    let status = control.status();
    Ok(Overview { items: trials::concerned(control, &status, &paths), ..status })
}

/// Waits until the files at `paths` are applied, and what they drop is pruned or held for good.
async fn settle(
    control: &Control,
    paths: &BTreeSet<RelPath>,
    progress: &Sender<Reply>,
) -> Result<Overview, String> {
    let look =
        |status: Overview| Some(Ok(Overview { items: trials::concerned(control, &status, paths), ..status }));
    let _vouched = end_deploy(control).await;
    let status = until_settled(control, look, |_| true, progress).await?;
    if !trials::judge_now(control).await {
        return Ok(status);
    }
    until_settled(control, look, |_| true, progress).await
}

/// The folder that `name` stands for, relative to the manifests directory. `None` unless it holds several addons.
pub(super) fn folder_named(status: &Overview, name: &str) -> Option<String> {
    let reports = status.find_all(name).ok().filter(|reports| reports.len() > 1)?;
    let file = RelPath::from(reports[0].file.as_deref()?);
    let folder = file.folders().find(|folder| Path::new(name).ends_with(folder));
    Some(folder.unwrap_or_default().into())
}

pub(super) async fn go_back_named(
    control: &Control,
    name: Option<String>,
    to: Option<String>,
    progress: &Sender<Reply>,
) -> Result<Reply, String> {
    let Some(name) = name else { return go_back(control, None, to, progress).await };
    let status = current(control).await?;
    status.find_all(&name)?;
    let folder = folder_named(&status, &name).ok_or_else(|| {
        format!("{name} is one file, so --to takes a number from `manifestd history {name}`")
    })?;
    go_back(control, Some(folder), to, progress).await
}

/// Ends the rollback of a folder, if `name` is that folder. Says whether it is.
pub(super) async fn resume_folder(control: &Control, status: &Overview, name: &str) -> Result<bool, String> {
    let record = control.addons.site_record();
    let Some(folder) = record.going_back.as_ref().and_then(|it| it.folder.as_ref()) else { return Ok(false) };
    let root = Path::new(&status.manifests_dir);
    if Path::new(name) != Path::new(folder) && Path::new(name) != root.join(folder) {
        return Ok(false);
    }
    blocking(control, site::resume).await
}

/// No folder means the whole site.
pub(super) async fn go_back(
    control: &Control,
    folder: Option<String>,
    to: Option<String>,
    progress: &Sender<Reply>,
) -> Result<Reply, String> {
    current(control).await?;
    end_deploy(control).await;
    let paths = blocking(control, move |addons| site::go_back(addons, folder, to.as_deref())).await?;
    settle(control, &paths, progress).await.map(Reply::Status)
}

pub(super) async fn resume(control: &Control) -> Result<Reply, String> {
    let has_ended = blocking(control, site::resume).await?;
    Ok(Reply::Done(Vec::from_iter(has_ended.then(|| "site".into()))))
}

/// The oldest first.
pub(super) async fn history(control: &Control) -> Result<Reply, String> {
    let list = |addons: &Addons| {
        let commits = addons.stage().commits();
        let last = commits.last().map(|commit| commit.id);
        let mut listed = Vec::new();
        for commit in commits {
            let revision = addons.stage().revision(commit.id);
            let before = commit.follows.and_then(|id| addons.stage().revision(id));
            listed.push(ListedRevision {
                revision: commit.id.to_string(),
                time: commit.time,
                label: commit.label,
                was_ready: commit.was_ready,
                in_force: Some(commit.id) == last,
                summary: revision.as_ref().map_or("cannot be read".into(), |it| summary(it, before.as_ref())),
            });
        }
        Ok(listed)
    };
    blocking(control, list).await.map(Reply::Revisions)
}

/// Names files and variables, and never values.
fn summary(revision: &SiteRevision, before: Option<&SiteRevision>) -> String {
    let paths = |it: &SiteRevision| -> BTreeSet<RelPath> {
        it.layers.iter().flat_map(|layer| layer.files.keys().cloned()).collect()
    };
    let new = paths(revision);
    let mut summary = count(new.len(), "file");
    let Some(before) = before else { return summary };
    let old = paths(before);
    let changed = revision.changed_paths(before);
    let archives = revision.archives.iter().filter(|(name, it)| before.archives.get(*name) != Some(it));
    let variables: BTreeSet<_> = revision.vars.keys().chain(before.vars.keys()).collect();
    let variables = variables.into_iter().filter(|name| revision.vars.get(*name) != before.vars.get(*name));
    for (verb, list) in [
        ("changes", some_of(changed.iter().filter(|it| old.contains(*it) && new.contains(*it)), 3)),
        ("adds", some_of(new.difference(&old), 3)),
        ("removes", some_of(old.difference(&new), 3)),
        ("brings", some_of(archives.map(|(name, _)| name), 3)),
        ("sets", some_of(variables, 3)),
    ] {
        if !list.is_empty() {
            summary += &format!("; {verb} {list}");
        }
    }
    summary
}
