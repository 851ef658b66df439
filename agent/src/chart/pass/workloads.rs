//! Looks after the Jobs and StatefulSets of the revision that is in force.

use crate::chart::status::reporter::Reporter;
use crate::helm::inventory::ReleaseInventory;
use crate::helm::job_runs::JobRuns;
use crate::helm::release::Record;
use crate::objects::health::{follow_jobs, replace_stuck_pods};
use crate::objects::{ApplyTarget, Writer};
use crate::ownership::JobRun;
use crate::runtime::{Requeue, Result, StatusReason};

/// Frees StatefulSets of stuck pods, and records how Jobs have ended: in `targets`, the index and the HelmChart.
/// `is_new` says that this pass has made the revision.
pub async fn follow_up(
    writer: &Writer<'_>,
    targets: &mut [ApplyTarget<'_>],
    deployed: &Record,
    is_new: bool,
    inventory: &mut ReleaseInventory,
    reporter: &mut Reporter<'_>,
    requeue: &mut Requeue,
) -> Result<()> {
    let stuck = replace_stuck_pods(writer, targets, requeue).await;
    stuck.events.into_iter().for_each(|event| reporter.emit(event));
    reporter.note(stuck.notes);

    if is_new || has_started_jobs(&inventory.job_runs, deployed, reporter) {
        for job in targets.iter_mut().filter(|target| target.cleans_up_after_itself()) {
            job.entry.job = Some(Box::new(JobRun::started(None)));
        }
    }
    follow_jobs(writer, targets, requeue).await;
    let jobs = targets.iter().filter(|target| target.cleans_up_after_itself());
    let runs = JobRuns {
        record: deployed.uid().into(),
        jobs: jobs.filter_map(|job| Some((job.id.to_string(), job.entry.job_run()?))).collect(),
    };
    runs.save(writer.cluster, &reporter.chart).await?;
    inventory.set_job_runs(runs);
    Ok(())
}

/// Whether `deployed` is newer than the records. Without any, its Jobs may have gone before they were kept.
fn has_started_jobs(known: &JobRuns, deployed: &Record, reporter: &Reporter<'_>) -> bool {
    if !known.jobs.is_empty() {
        return known.record != deployed.uid();
    }
    [StatusReason::Installing, StatusReason::Upgrading, StatusReason::JobRunning]
        .contains(reporter.before.summary().0)
}
