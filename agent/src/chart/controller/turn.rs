//! One pass over one chart: whose it is, what comes of the work, and when to look again.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, info, info_span, warn};

use super::charts::Charts;
use crate::chart::follow::Followed;
use crate::chart::inputs::{Declared, Reader, sources_of_values};
use crate::chart::k3s::claim::{self, Claim, Scene};
use crate::chart::k3s::crd_compat;
use crate::chart::pass::context::{PassContext, unless_outage};
use crate::chart::pass::k3s::helm_controller;
use crate::chart::pass::state::{ChartState, Next};
use crate::chart::pass::{prune, reconcile, static_archive, target, uninstall};
use crate::chart::status::ChartStatus;
use crate::chart::status::attempt::AttemptLog;
use crate::chart::status::reporter::Reporter;
use crate::cluster::fields;
use crate::context::Context;
use crate::helm::helmchart::{WRITER, path_of};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::provenance::Provenance;
use crate::holds;
use crate::manifest::Directives;
use crate::ownership::{Attempt, Claims, Listing, Owner, Reading};
use crate::runtime::{Failure, Note, Priority, Requeue, Result, RetryClass, StatusReason, Topic};
use crate::settings::HelmExecutor;
use crate::status::{Report, State};
use crate::subject::ChartName;

/// How long a pass has to stop helm in good order, once the Lease is lost.
const WIND_DOWN: Duration = Duration::from_millis(800);
/// After this many passes in a row that could not read a chart, the operator may override its hold on deletions.
const UNREADABLE_AFTER: u32 = 6;
/// Carries `manifestd reconcile` from another node to the one that runs Helm.
const RETRY_REQUEST: &str = "manifestd.io/retry-requested";

pub async fn take_turn(charts: Arc<Charts>, name: ChartName, retry_now: bool) -> Requeue {
    let (context, mut next, began) = (&charts.context, Next::default(), Instant::now());
    // No right to an object can be judged before the files are known.
    if !context.objects.index().was_listed(Listing::Addons) {
        next.requeue.on(Topic::Claims);
        return next.requeue;
    }
    let taken = charts.known.lock().get_mut(&name).map(|known| {
        let is_ordered = std::mem::take(&mut known.retry_now);
        (known.chart_state.take(), is_ordered, std::mem::take(&mut known.take), known.deleted.clone())
    });
    let Some((earlier, is_ordered, take, deleted)) = taken else {
        return look_for_unknown(&charts, &name).await;
    };
    let mut chart_state = earlier.unwrap_or_default();
    chart_state.attempts.retry_now |= is_ordered;
    chart_state.archive.take |= take;
    if retry_now && let Some(backoff) = &mut chart_state.attempts.backoff {
        backoff.due = began;
    }
    let term = context.leadership.term();
    let ticket = context.objects.index().ticket(&name).unwrap_or_default();
    let stop = CancellationToken::new();
    let pass_context = PassContext {
        name: &name,
        cluster: &context.cluster,
        objects: &context.objects,
        settings: &context.settings,
        global_suspend: &context.global_suspend,
        releases: charts.releases.until(&stop),
        ticket,
        stop,
        deleted,
    };
    let stopped = async {
        term.clone().unwrap_or_default().run_until_cancelled(context.shutdown.cancelled()).await;
        pass_context.stop.cancel();
        sleep(WIND_DOWN).await;
    };
    let span = info_span!("chart", chart = %format_args!("{}/{}", name.namespace, name.name));
    tokio::select! {
        outcome = pass(&charts, &pass_context, term.is_some(), &mut chart_state, &mut next).instrument(span) => match outcome {
            Ok(()) => chart_state.outages = 0,
            Err(failure) => next.requeue.after(cut_short(&charts, &name, failure, &mut chart_state.outages)),
        },
        () = stopped => {}
    }
    let outages = chart_state.outages;
    if outages == 0 {
        charts.follows.set(&name, &next.followed);
    }
    if charts.known.lock().get_mut(&name).map(|known| known.chart_state.replace(chart_state)).is_none() {
        charts.clear_up(&name);
    }
    context.objects.update_index(|index| {
        index.finish_pass(&name, ticket);
        if outages >= UNREADABLE_AFTER && index.reading(&name) == Some(Reading::Unread) {
            index.set_reading(&name, ticket, Reading::Undeployed(Attempt::UnderWay));
        }
    });
    next.requeue
}

/// A file's ledger can tell the index of a chart before the watch shows it, and after it is gone.
async fn look_for_unknown(charts: &Charts, name: &ChartName) -> Requeue {
    let objects = &charts.context.objects;
    let mut requeue = Requeue::default();
    let Some(ticket) = objects.index().ticket(name) else { return requeue };
    if !objects.index().was_listed(Listing::HelmCharts) {
        requeue.on(Topic::Claims);
        return requeue;
    }
    let is_absent = matches!(charts.context.cluster.get(&path_of(name)).await, Ok(None));
    let known = charts.known.lock();
    if is_absent && !known.contains_key(name) && objects.index().ticket(name) == Some(ticket) {
        objects.update_index(|index| index.remove_chart(name));
    } else {
        // It may be deleted before the watch has ever shown it.
        requeue.after(RetryClass::Outage.delay(4));
    }
    requeue
}

/// What the status says stays true; only this node's report shows that it may be stale. Returns the pause.
fn cut_short(
    charts: &Charts,
    name: &ChartName,
    Failure { reason, message, .. }: Failure,
    outages: &mut u32,
) -> Duration {
    debug!("the pass was cut short: {message}");
    let mut report = charts.context.board.get(&name.subject()).unwrap_or_else(|| Report::of_chart(name));
    if report.state != State::Failed && *outages > 0 {
        report = Report { state: State::Pending, since: None, reason, message, ..report };
    }
    charts.context.board.publish(Report { busy: true, ..report });
    *outages = outages.saturating_add(1);
    RetryClass::Outage.delay(*outages)
}

async fn pass(
    charts: &Charts,
    pass_context: &PassContext<'_>,
    is_leader: bool,
    chart_state: &mut ChartState,
    next: &mut Next,
) -> Result<()> {
    let (context, name) = (&charts.context, pass_context.name);
    let asked = Instant::now();
    let Some(mut chart) = pass_context.read_chart().await? else {
        return Ok(());
    };
    let quiet = &context.source.quiet;
    let is_catching_up = context.objects.index().is_catching_up(name);
    if is_catching_up && holds::is_committed(quiet, quiet.began(), &mut next.requeue) {
        context.objects.update_index(|index| index.note_commit(name));
    }
    let attempt = pass_context.attempt_log(&chart);
    context.board.note_annotations(name, Directives::checksum(&chart["metadata"]), asked);
    // An older agent cached it decrypted, maybe while this node ran Helm.
    if Provenance::of_chart(&chart).has_secret_archive() {
        charts.releases.supply.erase_own_of(name);
    }
    // Whoever runs the chart, and whichever node sees it first.
    match crd_compat::rewrite_spec(&context.cluster, &chart, &context.crds.limits()).await {
        Ok(false) => {}
        Err(error) if error.is_permanent() => warn!("cannot make it readable to helm-controller: {error}"),
        rewritten => {
            *charts.rewritten.lock() = Some(Instant::now());
            rewritten.map_err(Failure::outage)?;
            info!("rewrote its spec so that helm-controller can decode it; it means the same");
            context.queue.add(name, Priority::Fresh);
            return Ok(());
        }
    }
    let request = fields::annotation(&chart, RETRY_REQUEST).map(String::from);
    if chart_state.uid != fields::uid(&chart) {
        let retry_now = chart_state.attempts.retry_now;
        let take = chart_state.archive.take;
        *chart_state = ChartState {
            uid: fields::uid(&chart).into(),
            retry_request: request.clone(),
            ..ChartState::default()
        };
        chart_state.attempts.retry_now = retry_now;
        chart_state.archive.take = take;
    }
    if is_leader && request != chart_state.retry_request {
        chart_state.attempts.retry_now = true;
    }
    chart_state.retry_request = request;
    let needs = Directives::read(&chart["metadata"]).unwrap_or_default().depends_on;
    context.board.check_dependencies(&name.subject(), &needs).ok();

    let scene = scene(charts, name).await;
    let (claim, generation) = (claim::claim(&chart, scene), fields::generation(&chart));
    if claim != Claim::Ours || !is_leader {
        chart_state.tracking = None;
    }
    if let Some(driver) = ChartStatus::of(&chart).release_driver.filter(|_| claim == Claim::Ours) {
        charts.follows.await_listing(Followed::Records(driver)).await;
    }
    if claim == Claim::Ours || (scene.executor_is_none && runs_elsewhere(context, &chart, scene)) {
        let (peers, quiet) = (&context.peers, &context.source.quiet);
        static_archive::arbitrate(
            pass_context,
            peers,
            quiet,
            &mut chart,
            &mut chart_state.archive,
            &mut next.requeue,
        )
        .await?;
    }
    static_archive::publish_rivals(pass_context, &chart);
    let stand_by = |state, reason: StatusReason, message| Report {
        state,
        reason,
        message,
        generation,
        ..Report::of_chart(name)
    };
    match claim {
        Claim::NotOurs(message) => {
            if scene.executor_is_none && runs_elsewhere(context, &chart, scene) {
                read_release(pass_context, &chart, attempt, next).await?;
            } else {
                context.objects.claim(&name.into(), Claims::none());
                attempt.publish(Reading::Current);
            }
            let mut report = stand_by(State::Unmanaged, StatusReason::Unmanaged, message);
            report.busy = helm_controller::let_go(
                pass_context,
                &context.peers,
                &context.crds,
                &chart,
                scene,
                is_leader,
                next,
            )
            .await?;
            helm_controller::follow_config(pass_context, &chart, &mut report, next).await?;
            context.board.publish(report);
            Ok(())
        }
        Claim::After(delay) => {
            context.board.publish(stand_by(
                State::Pending,
                StatusReason::Unclaimed,
                "waiting to see whether another controller claims it".into(),
            ));
            next.requeue.after(delay);
            attempt.publish(Reading::Undeployed(Attempt::UnderWay));
            Ok(())
        }
        Claim::Ours if is_leader => {
            lead(
                charts,
                pass_context,
                Reporter::new(charts.outlets(), name, chart, attempt),
                chart_state,
                next,
            )
            .await
        }
        Claim::Ours => {
            let report = follow(context, pass_context, &chart, chart_state).await?;
            let is_behind = read_release(pass_context, &chart, attempt, next).await?;
            // A new archive changes no generation, so the status does not show that it is out of date.
            context.board.publish(if is_behind && report.state == State::Ready {
                let message = "the release is yet to be upgraded to its static archive".into();
                Report {
                    state: State::Pending,
                    reason: StatusReason::Pending,
                    message,
                    since: None,
                    ..report
                }
            } else {
                report
            });
            Ok(())
        }
    }
}

/// Whether another server runs the chart, or is about to, while this one runs no Helm at all.
fn runs_elsewhere(context: &Context, chart: &Value, scene: Scene) -> bool {
    let is_agents =
        !matches!(claim::claim(chart, Scene { executor_is_none: false, ..scene }), Claim::NotOurs(_));
    let has_helm_node = context.peers.helm_leader().is_some() || context.peers.awaits_helm_node();
    is_agents && (claim::holder(chart) == Some(claim::US) || has_helm_node)
}

/// The report on a chart that another node runs.
async fn follow(
    context: &Context,
    pass_context: &PassContext<'_>,
    chart: &Value,
    chart_state: &mut ChartState,
) -> Result<Report> {
    let status = ChartStatus::of(chart);
    // With nobody else at work, the status may predate the inputs.
    let is_tended = context.peers.helm_leader().is_some_and(|node| node != context.settings.node_name);
    if is_tended && std::mem::take(&mut chart_state.attempts.retry_now) {
        let patch = json!({"metadata": {"annotations": {RETRY_REQUEST: context.clock().now().to_string()}}});
        context.cluster.patch(&path_of(pass_context.name), WRITER, &patch).await?;
    }
    let is_current = status.is_about(chart) && !fields::is_terminating(chart);
    let mut report = Report { busy: !is_tended || !is_current, ..status.report(pass_context.name) };
    if !status.is_about(chart) && report.state == State::Ready {
        let message = "the node that runs Helm has yet to see its last change".into();
        report =
            Report { state: State::Pending, reason: StatusReason::Pending, message, since: None, ..report };
    }
    // This node would need it if it took over.
    report.notes.extend(static_archive::lack(pass_context, chart).map(|why| Note::new("spec.chart", why)));
    Ok(report)
}

/// On a node that does not run Helm. Its files need to know what the release has and wants all the same. True if
/// the chart has a static archive, and the release is not deployed at its inputs.
async fn read_release(
    pass_context: &PassContext<'_>,
    chart: &Value,
    mut attempt: AttemptLog<'_>,
    next: &mut Next,
) -> Result<bool> {
    let name = pass_context.name;
    let status = ChartStatus::of(chart);
    let release = target::of_status(&pass_context.releases, chart, &status);
    next.followed.push(Followed::Records(release.driver));
    let mut inventory = ReleaseInventory::of(pass_context.objects, chart);
    inventory.is_ending = fields::is_terminating(chart) && status.is_uninstalling();
    let config = pass_context.read_config().await?;
    inventory.inputs = sources_of_values(chart, config.as_ref());
    let history = unless_outage(release.history().await)?.unwrap_or_default();
    if let Some(contents) = unless_outage(release.all_contents(&history).await)? {
        inventory.set_contents(&contents);
    }
    inventory.publish();
    if fields::is_terminating(chart) {
        attempt.publish(Reading::Ending);
        return Ok(false);
    }
    let mut reader = Reader::new(pass_context.cluster, &name.namespace);
    let wanted = async { reader.read(&Declared::read(chart)?, config.as_ref(), pass_context.settings).await };
    let wanted = unless_outage(wanted.await)?;
    next.follow_inputs(name, reader.referenced, wanted.as_ref());
    attempt.note_config(chart, config.as_ref());
    if let Some(wanted) = &wanted {
        attempt.note_wanted(wanted);
    }
    let is_deployed = wanted.as_ref().is_some_and(|wanted| history.is_deployed_at(wanted));
    attempt.follow(wanted.as_ref(), is_deployed, &mut next.requeue);
    Ok(!is_deployed && wanted.is_some_and(|wanted| wanted.static_archive.is_some()))
}

async fn lead(
    charts: &Charts,
    pass_context: &PassContext<'_>,
    mut reporter: Reporter<'_>,
    chart_state: &mut ChartState,
    next: &mut Next,
) -> Result<()> {
    let is_ending = fields::is_terminating(&reporter.chart);
    let namesakes = charts.namesakes(pass_context.name);
    let mut outcome = if is_ending {
        match uninstall::finalize(pass_context, &namesakes, &mut reporter, chart_state, next).await {
            Ok(()) => {
                reporter.attempt.publish(Reading::Ending);
                return Ok(());
            }
            failed => failed,
        }
    } else {
        reconcile::reconcile(pass_context, &namesakes, &charts.searches, &mut reporter, chart_state, next)
            .await
    };
    let Context { source, peers, settings, .. } = &charts.context;
    let mut successor = None;
    if outcome.as_ref().is_err_and(|failure| failure.reason == StatusReason::StaticArchiveMissing) {
        successor = static_archive::successor(&reporter.chart, &settings.node_name, peers);
    }
    if let Some(node) = &successor {
        let message = format!("waiting for node {node}, which has its static archive, to take Helm over");
        outcome = Err(Failure::waiting(StatusReason::Pending, message));
    }
    match outcome {
        _ if pass_context.stop.is_cancelled() => return Ok(()),
        Err(failure) if failure.retry_class == RetryClass::Outage => return Err(failure),
        Err(failure) => {
            reporter.fail(&failure);
            reporter.status.next_retry = schedule_retry(&failure, chart_state, &mut next.requeue);
        }
        Ok(()) => chart_state.polls = 0,
    }
    if chart_state.tracking.is_none() {
        reporter.status.set_drift(&[]);
    }
    if is_ending {
        reporter.attempt.publish(Reading::Ending);
    } else {
        let reason = reporter.status.summary().0.clone();
        reporter
            .attempt
            .conclude(&reason, &source.quiet, peers, &mut chart_state.undeployed_since, &mut next.requeue)
            .await?;
        unless_outage(
            prune::carry_out_order(pass_context, &mut reporter, chart_state, &mut next.requeue).await,
        )?;
    }
    reporter.attempt.record_awaits().await?;
    reporter.write().await?;
    if let Some(node) = successor {
        hand_helm_over(&charts.context, &node, &reporter, chart_state, &mut next.requeue);
    }
    Ok(())
}

/// Waits for a moment at which no other chart has a pass, as the end of the term would stop its helm.
fn hand_helm_over(
    context: &Context,
    node: &str,
    reporter: &Reporter<'_>,
    chart_state: &mut ChartState,
    requeue: &mut Requeue,
) {
    let is_another = |owner: &Owner| owner.chart().is_some_and(|chart| chart != reporter.name);
    if let Some(due) = chart_state.archive.next_handover(&reporter.chart) {
        requeue.at(due);
    } else if context.queue.busy().iter().any(is_another) {
        requeue.after(RetryClass::Retry.delay(1));
    } else {
        chart_state.archive.note_handover(&reporter.chart);
        context.leadership.hand_over(node);
    }
}

/// Returns the time of the next attempt, if one is planned.
fn schedule_retry(
    failure: &Failure,
    chart_state: &mut ChartState,
    requeue: &mut Requeue,
) -> Option<Timestamp> {
    match failure.reason {
        StatusReason::MissingKind | StatusReason::NamespaceMissing => requeue.on(Topic::Api),
        StatusReason::OwnershipConflict | StatusReason::Occupied | StatusReason::ReleaseClash => {
            [Topic::Claims, Topic::Quiet].into_iter().for_each(|topic| requeue.on(topic))
        }
        _ => {}
    }
    // A watch or a timer reports the end of these.
    let is_watched = [
        StatusReason::ReferenceMissing,
        StatusReason::DependencyNotReady,
        StatusReason::NotHealthy,
        StatusReason::Unhealthy,
        StatusReason::UninstallHeld,
    ]
    .contains(&failure.reason);
    match &chart_state.attempts.backoff {
        _ if failure.retry_class == RetryClass::Invalid
            && failure.reason == StatusReason::OwnershipConflict => {}
        Some(backoff) if backoff.failure == *failure && failure.retry_class != RetryClass::Waiting => {
            requeue.at(backoff.due.max(Instant::now() + RetryClass::Outage.delay(2)));
            return Some(backoff.next_retry);
        }
        _ if failure.retry_class == RetryClass::Invalid || is_watched => {}
        _ => {
            chart_state.polls = chart_state.polls.saturating_add(1);
            requeue.after(RetryClass::Outage.delay(chart_state.polls / 3));
        }
    }
    None
}

async fn scene(charts: &Charts, name: &ChartName) -> Scene {
    let context = &charts.context;
    let published_crd = !context.crds.installed().await.own_helm_chart;
    let known = charts.known.lock();
    Scene {
        executor_is_none: context.settings.helm_executor == HelmExecutor::None,
        adopt: context.settings.adopt,
        published_crd,
        helm_controller_seen: known.values().any(|known| known.held_by_helm_controller),
        age: known.get(name).map(|known| known.first_seen.elapsed()).unwrap_or_default(),
        since_rewrite: charts.rewritten.lock().map(|rewritten| rewritten.elapsed()),
    }
}
