//! The judge of trials. A file's pass marks its ledger when a vendor's upgrade or a deploy changes it, and a mark holds
//! what the file and its charts drop. The judge has the marks taken off once all files of the change are Ready and
//! healthy. It goes by the ledgers and the stored deploy alone, so a restart costs it only its patience.

mod groups;
mod hearing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use self::groups::{ChangeId, files_by_change};
pub(super) use self::hearing::concerned;
use self::hearing::{Findings, Hearing, Proof};
use super::site_status::summary;
use super::{Control, Overview};
use crate::addon::commands::site;
use crate::addon::{Deploy, DeployPhase, MarkedFile, Ruling, SiteRecord, TrialMark};
use crate::digest::Digest;
use crate::nodes::Liveness;
use crate::ownership::TrialKind;
use crate::runtime::Concern;
use crate::site::revisions::{RevisionId, Why};
use crate::status::{Report, State};

/// A failure has to last this long. An object that moves is in two files for a moment.
const FAILURE_PATIENCE: Duration = Duration::from_secs(1);
/// The longest pause while a change is on trial.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// Between two looks: at least this, and as long as some more looks would take.
const PAUSE: Duration = Duration::from_millis(20);
const REST: u32 = 10;

/// Runs for the agent's life.
pub(super) async fn keep_judging(control: Control) {
    let control = &control;
    let context = &control.context;
    let mut changes = context.board.changes();
    let mut commits = control.addons.stage().on_commit();
    let mut judge = Judge::new(control);
    loop {
        let started = Instant::now();
        let pass_ended = context.queue.next_change();
        let mut is_open = false;
        if context.board.is_listed() {
            if site::is_behind(&control.addons) {
                let addons = control.addons.clone();
                context.threads().blocking(move || site::carry_on(&addons)).await.ok();
            }
            let mut awaited = Vec::from_iter(judge.try_deploy().await.map(|it| (TrialKind::Deploy, it)));
            awaited.extend(judge.try_marked().await);
            // Neither the end of a pass nor a workload's health is news to the board.
            is_open = !awaited.is_empty() || !note_if_ready(control).await;
            context.board.set_awaited(awaited);
        }
        sleep((started.elapsed() * REST).clamp(PAUSE, LOOK_AGAIN * 2)).await;
        tokio::select! {
            _ = changes.changed() => {}
            _ = commits.changed() => {}
            _ = timeout(LOOK_AGAIN, pass_ended), if is_open => {}
        }
    }
}

/// For `wait`, which returns only after what a passed trial lets go has been pruned. False if nothing is on trial.
pub(super) async fn judge_now(control: &Control) -> bool {
    !Judge::new(control).try_marked().await.is_empty()
}

struct Judge<'a> {
    control: &'a Control,
    deploy: Option<DeployTrial<'a>>,
    hearings: BTreeMap<ChangeId, Hearing<'a>>,
    /// The name of the vendor's release in a revision.
    release: Option<(RevisionId, String)>,
}

/// This node's deploy, while its trial runs.
struct DeployTrial<'a> {
    deploy: Deploy,
    hearing: Hearing<'a>,
    began: Instant,
    lost_since: Option<Instant>,
}

impl<'a> Judge<'a> {
    fn new(control: &'a Control) -> Self {
        Self { control, deploy: None, hearings: BTreeMap::new(), release: None }
    }

    /// Ends the trial of this node's deploy if it has passed or failed. Returns what it waits for while it runs.
    async fn try_deploy(&mut self) -> Option<Vec<Arc<Report>>> {
        let control = self.control;
        let record = control.addons.site_record();
        let running = record.deploy.as_ref().filter(|it| it.phase == DeployPhase::OnTrial);
        self.deploy.take_if(|trial| Some(&trial.deploy) != running);
        let deploy = running?;
        let trial = self.deploy.get_or_insert_with(|| DeployTrial {
            deploy: deploy.clone(),
            hearing: Hearing::new(control),
            began: Instant::now(),
            lost_since: None,
        });
        let status = control.status();
        let marked = control
            .addons
            .marked_files()
            .into_iter()
            .filter(|it| it.marks.iter().any(|it| deploy.has_made(it)));
        let paths = marked.map(|file| file.path).chain(deploy.paths.iter().cloned()).collect();
        let Findings { awaited, is_lost } = trial.hearing.look(&status, &paths, Proof::Healthy).await;

        // While the command copies, going back would take the files that it has yet to write for edits.
        let is_copying = matches!(control.addons.stage().overlay(), Some((_, Why::Deploy)));
        trial.lost_since = if is_lost { trial.lost_since.or(Some(Instant::now())) } else { None };
        let limit = deploy.terms.timeout;
        let failure = if awaited.is_empty() && status.obstacles.is_empty() {
            None
        } else if !is_copying && trial.lost_since.is_some_and(|since| since.elapsed() >= FAILURE_PATIENCE) {
            Some(summary(&awaited))
        } else if trial.began.elapsed() >= limit {
            let cause = status.obstacles.first().cloned().unwrap_or_else(|| summary(&awaited));
            Some(format!(
                "it was not Ready and healthy within {}: {cause}",
                humantime::format_duration(limit)
            ))
        } else {
            return Some(awaited);
        };
        let addons = control.addons.clone();
        let deploy = deploy.clone();
        control.context.threads().blocking(move || site::conclude(&addons, &deploy, failure)).await.ok();
        None
    }

    /// Has the marks of each change that has passed taken off. Returns what each change waits for.
    async fn try_marked(&mut self) -> Vec<(TrialKind, Vec<Arc<Report>>)> {
        let control = self.control;
        let files = control.addons.marked_files();
        if files.is_empty() {
            self.hearings.clear();
            return Vec::new();
        }
        let release = self.release().await;
        let record = control.addons.site_record();
        let status = control.status();
        let mut changes = files_by_change(&files, &release);
        // A node that never had one of the files cannot tell how that is doing.
        let strangers: Vec<_> = files.iter().filter(|it| !it.has_own_copy).map(|it| &it.path).collect();
        changes.retain(|_, paths| !strangers.iter().any(|path| paths.contains(*path)));
        self.hearings.retain(|change, _| changes.contains_key(change));

        let mut all_awaited = Vec::new();
        let mut passed = BTreeSet::new();
        let mut committed = BTreeSet::new();
        for (change, paths) in changes {
            let own = record.deploy.as_ref();
            let own = own.filter(|it| change.kind == TrialKind::Deploy && it.change == change.name);
            let is_ours = |mark| ChangeId::of(mark, &release) == change && self.may_lift(mark);
            if own.is_some_and(|it| matches!(it.phase, DeployPhase::Starting | DeployPhase::OnTrial))
                || !files.iter().flat_map(|file| &file.marks).any(is_ours)
            {
                continue;
            }
            if own.is_some_and(|it| it.phase == DeployPhase::Passed) {
                all_awaited.push((change.kind, Vec::new()));
                passed.insert(change);
                continue;
            }
            let hearing = self.hearings.entry(change.clone()).or_insert_with(|| Hearing::new(control));
            // More files of the change may be on their way.
            let latest = files.iter().filter(|it| paths.contains(&it.path)).filter_map(|it| it.changed).max();
            let is_committed = latest.and_then(|it| control.context.source.quiet.pending(it)).is_none();
            let mut awaited = Vec::new();
            if is_committed {
                committed.insert(change.clone());
                awaited = hearing.look(&status, &paths, proof_for(change.kind, &record)).await.awaited;
            }
            if is_committed && awaited.is_empty() && status.is_complete && status.obstacles.is_empty() {
                // A failed deploy that was kept has come right after all.
                if let Some(deploy) = own.filter(|it| it.phase == DeployPhase::Failed).cloned() {
                    let addons = control.addons.clone();
                    control
                        .context
                        .threads()
                        .blocking(move || site::conclude(&addons, &deploy, None))
                        .await
                        .ok();
                }
                passed.insert(change.clone());
            }
            all_awaited.push((change.kind, awaited));
        }
        for file in files {
            self.rule_on(file, &release, &passed, &committed);
        }
        all_awaited
    }

    /// Takes off the marks of what has `passed`, and gives those of a `committed` release its name.
    fn rule_on(
        &self,
        file: MarkedFile,
        release: &str,
        passed: &BTreeSet<ChangeId>,
        committed: &BTreeSet<ChangeId>,
    ) {
        let me = &self.control.context.settings.node_name;
        let mut after = Vec::new();
        for mark in &file.marks {
            let change = ChangeId::of(mark, release);
            if passed.contains(&change) && self.may_lift(mark) {
                continue;
            }
            let mut mark = mark.clone();
            if mark.node == *me && committed.contains(&change) {
                mark.change = Some(change.name);
            }
            after.retain(|earlier| *earlier != mark);
            after.push(mark);
        }
        if after != file.marks {
            self.control
                .addons
                .rule_on(&file.path, Ruling { winner: file.winner, before: file.marks, after });
        }
    }

    /// Only the node of a deploy knows whether it is going to take it back.
    fn may_lift(&self, mark: &TrialMark) -> bool {
        let context = &self.control.context;
        mark.kind != TrialKind::Deploy
            || mark.node == context.settings.node_name
            || context.peers.liveness(&mark.node) == Liveness::Gone
    }

    /// Names the files of the vendor layers at the last commit. It is the same on every server with that release.
    async fn release(&mut self) -> String {
        let stage = self.control.addons.stage().clone();
        let Some(id) = stage.commits().pop().map(|commit| commit.id) else { return String::new() };
        if let Some((_, name)) = self.release.as_ref().filter(|(known, _)| *known == id) {
            return name.clone();
        }
        let revision = self.control.context.threads().blocking(move || stage.revision(id)).await;
        let layers = revision.ok().flatten().unwrap_or_default().layers;
        let files: Vec<_> = layers.iter().filter(|it| it.id.is_vendors()).map(|it| &it.files).collect();
        self.release.insert((id, Digest::of_json(&files).suffix())).1.clone()
    }
}

fn proof_for(kind: TrialKind, record: &SiteRecord) -> Proof {
    match kind {
        TrialKind::VendorUpgrade => Proof::WholeRelease,
        _ if record.going_back.is_some() => Proof::Ready,
        _ => Proof::Healthy,
    }
}

/// Records that the revision in force has been Ready, if it is. False if a later look may find so without any news.
pub(super) async fn note_if_ready(control: &Control) -> bool {
    let stage = control.addons.stage().clone();
    let Some(commit) = stage.commits().pop().filter(|commit| !commit.was_ready) else { return true };
    // The status of thousands of addons takes time, and some of them are busy.
    if control.context.queue.has_backlog() {
        return false;
    }
    let record = control.addons.site_record();
    let is_unproven = |deploy: &Deploy| deploy.revision == commit.id && deploy.phase != DeployPhase::Passed;
    let status = control.status();
    if record.deploy.as_ref().is_some_and(is_unproven) || !matches_the_files(&status) {
        return true;
    }
    if status.items.iter().any(|report| report.busy)
        || control.context.source.quiet.pending(Instant::now()).is_some()
    {
        return false;
    }
    control.context.threads().blocking(move || stage.amend(commit.id, |it| it.was_ready = true)).await.is_ok()
}

fn matches_the_files(status: &Overview) -> bool {
    let is_behind = |report: &Arc<Report>| {
        report.state == State::Superseded
            || report.notes.iter().any(|note| note.concern == Some(Concern::UnappliedChange))
    };
    status.is_complete && status.is_ready() && !status.items.iter().any(is_behind)
}
