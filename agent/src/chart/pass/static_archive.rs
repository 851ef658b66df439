//! The first step of a pass on every node: records this node's copy of the chart's static archive.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::{PassContext, unless_outage};
use super::target;
use crate::chart::archive_copies::{ArchiveCopies, KEY, Standing, checksum_of};
use crate::chart::inputs::Declared;
use crate::chart::status::ChartStatus;
use crate::cluster::fields;
use crate::digest::Digest;
use crate::helm::helmchart::{WRITER, path_of};
use crate::helm::source::Source;
use crate::holds;
use crate::manifest::ObjectId;
use crate::nodes::Peers;
use crate::nodes::arbiter::Local;
use crate::nodes::copies::Copies;
use crate::objects::WatchedArchive;
use crate::runtime::{Failure, Quiet, Requeue, Result, RetryClass, StatusReason};
use crate::settings::HelmExecutor;
use crate::suspension::Suspension;

/// Every node writes to the HelmChart.
const ATTEMPTS: usize = 4;

/// What one pass leaves for the next.
#[derive(Default)]
pub struct ArchiveState {
    /// The operator ran `reconcile --take`.
    pub take: bool,
    found: Option<Found>,
    recorded: ArchiveCopies,
    /// How often this node has handed Helm over for one winner and generation, and when it may again.
    handovers: Option<(Digest, u32, Instant)>,
}

/// This node's copy.
#[derive(Clone)]
struct Found {
    path: PathBuf,
    checksum: Option<String>,
    since: Instant,
}

fn static_path(chart: &Value) -> Option<PathBuf> {
    match Source::of(&Declared::read(chart).ok()?.spec).ok()? {
        Source::Static(path) => Some(path),
        _ => None,
    }
}

/// Leaves `chart` as it is stored afterwards.
pub async fn arbitrate(
    pass_context: &PassContext<'_>,
    peers: &Peers,
    quiet: &Quiet,
    chart: &mut Value,
    state: &mut ArchiveState,
    requeue: &mut Requeue,
) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let Some(path) = static_path(chart) else {
            pass_context.objects.forget_archive(pass_context.name);
            state.take = false;
            return Ok(());
        };
        let checksum = read_and_watch(pass_context, &path);
        let is_suspended = is_suspended(pass_context, chart);
        state.take &= !is_suspended;
        let me = &pass_context.settings.node_name;
        let has_rivals = ArchiveCopies::on(chart, &path).is_some_and(|archive| archive.copies.has_rivals(me));
        if (is_suspended && !has_rivals) || fields::is_terminating(chart) {
            state.take = false;
            return Ok(());
        }
        let found = match &state.found {
            Some(last) if last.path == path && last.checksum == checksum => last.clone(),
            _ => Found { path, checksum, since: Instant::now() },
        };
        if let Some(archive) = decide(pass_context, peers, quiet, chart, &found, state, requeue).await? {
            let patch = json!({"metadata": {
                "resourceVersion": fields::version(chart), "annotations": {KEY: archive.stored_in(chart)},
            }});
            match pass_context.cluster.patch(&path_of(pass_context.name), WRITER, &patch).await {
                Err(error) if error.is_conflict() => {
                    match pass_context.read_chart().await? {
                        // Any other change voids what the pass has made of the chart so far.
                        Some(fresh) if is_same_spec(&fresh, chart) => *chart = fresh,
                        _ => break,
                    }
                    continue;
                }
                written => *chart = written.map_err(Failure::outage)?,
            }
        }
        state.found = Some(found);
        state.take = false;
        return Ok(());
    }
    Err(Failure::new(RetryClass::Outage, StatusReason::Pending, "the HelmChart just changed"))
}

/// Tells the index of the copies that are not in force.
pub fn publish_rivals(pass_context: &PassContext<'_>, chart: &Value) {
    let archive = static_path(chart).and_then(|path| ArchiveCopies::on(chart, &path)).unwrap_or_default();
    let rivals = archive.rivals(&pass_context.settings.node_name).cloned().collect();
    let holders = archive.holders().cloned().collect();
    pass_context.objects.update_index(|index| index.set_rival_archives(pass_context.name, rivals, &holders));
}

/// The checksum of this node's copy.
fn read_and_watch(pass_context: &PassContext<'_>, path: &Path) -> Option<String> {
    let settings = pass_context.settings.clone();
    let own = path.to_owned();
    let name = pass_context.name.clone();
    let read_again =
        Box::new(move || Source::read_static(&settings, &name, &own).ok().map(|it| checksum_of(&it)));
    let read = read_again();
    let watched = WatchedArchive { path: path.into(), read: read.clone(), read_again };
    pass_context.objects.watch_archive(pass_context.name, watched);
    read
}

fn is_suspended(pass_context: &PassContext<'_>, chart: &Value) -> bool {
    Suspension::of(chart).is_some() || pass_context.global_suspend.terms().is_some()
}

fn is_same_spec(one: &Value, other: &Value) -> bool {
    fields::uid(one) == fields::uid(other) && fields::generation(one) == fields::generation(other)
}

/// The copies with this node's among them. `None` if there is nothing to write.
async fn decide(
    pass_context: &PassContext<'_>,
    peers: &Peers,
    quiet: &Quiet,
    chart: &Value,
    found: &Found,
    state: &mut ArchiveState,
    requeue: &mut Requeue,
) -> Result<Option<ArchiveCopies>> {
    let me = &pass_context.settings.node_name;
    let last = state.found.as_ref().filter(|last| last.path == found.path);
    let has_changed = last.is_some_and(|last| last.checksum != found.checksum);
    let mut arrived_later = has_changed;
    let mut take = state.take;
    let stored = ArchiveCopies::on(chart, &found.path);
    let mut archive = stored.clone().unwrap_or_else(|| ArchiveCopies::new(&found.path));

    // A deploy on another server counts like one here.
    if archive.has_changed_elsewhere(&state.recorded, me) {
        quiet.disturb();
    }
    state.recorded.clone_from(&archive);
    if stored.is_none() && found.checksum.is_some() && is_deployed_as_declared(chart) {
        // An older agent has deployed it. Nothing is written until some copy differs from the release's.
        if last.is_some() && !has_changed {
            return Ok(None);
        }
        take_from_release(pass_context, chart, &mut archive).await?;
        if archive.copies.winner == found.checksum {
            return Ok(None);
        }
        arrived_later = true;
        take |= has_changed || peers.is_alone().await?;
    }
    for node in archive.copies.nodes.keys().filter(|node| *node != me).cloned().collect::<Vec<_>>() {
        if peers.is_forgotten(&node).await? {
            archive.copies.nodes.remove(&node);
            archive.without_helm.remove(&node);
        }
    }
    let standing = {
        let index = pass_context.objects.index();
        let is_named_here = index.declarers(&ObjectId::of_chart(pass_context.name)).next().is_some();
        archive.standing(me, &index.servers_declaring(pass_context.name), is_named_here)
    };
    take |= standing == Standing::Above;
    let local = match found.checksum.as_deref() {
        Some(checksum) => Local::File { checksum: Some(checksum), broken: false, arrived_later, take },
        None => Local::Absent { prune: false, doubt: None, confirmed: false },
    };
    let contend = |copies: &mut Copies| {
        if standing == Standing::Below
            && let Some(checksum) = &found.checksum
        {
            copies.enter(me, checksum);
        }
        copies.arbitrate(me, local, |node| peers.liveness(node));
        if copies.is_bidding(me) && holds::is_committed(quiet, found.since, requeue) {
            copies.accept_bid(me);
        }
    };
    if is_suspended(pass_context, chart) {
        archive.copies.contend_aside(contend);
    } else {
        archive.copies.end_suspension();
        contend(&mut archive.copies);
    }
    // The Helm Lease says who acts.
    archive.copies.driver = None;
    if !archive.copies.nodes.contains_key(me) && stored.is_none() {
        return Ok(None);
    }
    if pass_context.settings.helm_executor == HelmExecutor::None && archive.copies.nodes.contains_key(me) {
        archive.without_helm.insert(me.clone());
    } else {
        archive.without_helm.remove(me);
    }
    Ok((stored.as_ref() != Some(&archive)).then_some(archive))
}

/// Whether the release, if there is one, is from the path that the chart names now.
fn is_deployed_as_declared(chart: &Value) -> bool {
    let status = ChartStatus::of(chart);
    let lacks_archive =
        matches!(status.summary().0, StatusReason::StaticArchiveMissing | StatusReason::Pending);
    status.is_about(chart) && status.revision.is_some() && !lacks_archive
}

/// The archives of a release's revisions are the winners so far.
async fn take_from_release(
    pass_context: &PassContext<'_>,
    chart: &Value,
    archive: &mut ArchiveCopies,
) -> Result<()> {
    let release = target::of_status(&pass_context.releases, chart, &ChartStatus::of(chart));
    let history = unless_outage(release.history().await)?.unwrap_or_default();
    let mut checksums: Vec<String> =
        history.revisions().filter_map(|revision| Some(revision.hash().split_once('-')?.1.into())).collect();
    archive.copies.winner = checksums.pop();
    archive.copies.former_winners = checksums;
    Ok(())
}

/// For a node that runs Helm and lacks the winning archive: another that has it.
pub fn successor(chart: &Value, me: &str, peers: &Peers) -> Option<String> {
    let archive = ArchiveCopies::on(chart, &static_path(chart)?)?;
    archive.successor(me, |node| peers.liveness(node)).cloned()
}

/// Why this node could not run Helm for the chart.
pub fn lack(pass_context: &PassContext<'_>, chart: &Value) -> Option<Failure> {
    let path = static_path(chart)?;
    let own = Source::read_static(pass_context.settings, pass_context.name, &path);
    match ArchiveCopies::on(chart, &path) {
        Some(archive) => archive.usable(&pass_context.settings.node_name, own).err(),
        None => own.err(),
    }
}

impl ArchiveState {
    /// When this node may hand Helm over for `chart`. Two charts that keep failing on two servers must not keep the
    /// Lease on the move.
    pub fn next_handover(&self, chart: &Value) -> Option<Instant> {
        let (inputs, _, due) = self.handovers?;
        (inputs == inputs_of(chart) && due > Instant::now()).then_some(due)
    }

    pub fn note_handover(&mut self, chart: &Value) {
        let inputs = inputs_of(chart);
        let count = match self.handovers {
            Some((earlier, count, _)) if earlier == inputs => count + 1,
            _ => 0,
        };
        self.handovers = Some((inputs, count, Instant::now() + RetryClass::Refused.delay(count + 2)));
    }
}

fn inputs_of(chart: &Value) -> Digest {
    let archive = static_path(chart).and_then(|path| ArchiveCopies::on(chart, &path));
    Digest::of_json(&(fields::generation(chart), archive.and_then(|archive| archive.copies.winner)))
}
