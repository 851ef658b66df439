//! Has a release upgraded when an API appears that its chart asks for.

use std::time::Duration;

use tokio::time::Instant;

use crate::chart::status::reporter::Reporter;
use crate::cluster::discovery;
use crate::digest::Digest;
use crate::helm::apis::{self, Served};
use crate::helm::release::archives::archive_for;
use crate::helm::release::{Record, Release};
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, Note, Requeue, Result, RetryClass, StatusReason, Topic};

/// The server's discovery can be this far behind its CRDs.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(300);

/// What the last look has found. Losing it costs another.
pub struct LastLook {
    /// Of the revision's record.
    uid: String,
    /// The chart's text mentions the APIs.
    asks: bool,
    began: Instant,
    served: Digest,
}

/// Fails if the release is now to be upgraded.
pub async fn follow(
    release: &Release,
    deployed: &Record,
    wanted: &Wanted,
    last: &mut Option<LastLook>,
    reporter: &mut Reporter<'_>,
    requeue: &mut Requeue,
) -> Result<()> {
    // An upgrade would undo what someone has done by hand.
    if deployed.revision.is_foreign() {
        return Ok(());
    }
    last.take_if(|look| look.uid != deployed.uid());
    let settles = discovery::last_change(&release.cluster).map(|change| change + DISCOVERY_LAG);
    if last.as_ref().is_none_or(|look| look.asks && settles.is_some_and(|settles| look.began < settles)) {
        let is_new = reporter.before.revision != Some(deployed.revision.number);
        match Box::pin(look(release, deployed, wanted, last.as_ref(), is_new)).await {
            Ok(Some(look)) => *last = Some(look),
            Ok(None) => {
                requeue.after(Duration::ZERO);
                return Err(Failure::waiting(
                    StatusReason::Upgrading,
                    "an API that the chart asks for has appeared",
                ));
            }
            Err(failure) if failure.retry_class == RetryClass::Outage => return Err(failure),
            // Only the reason is shown, as a template's error can quote values.
            Err(failure) => {
                let why =
                    format!("cannot tell whether new APIs change what the chart renders: {}", failure.reason);
                reporter.note(vec![Note::new(".Capabilities", why)]);
                requeue.after(RETRY);
                requeue.on(Topic::Kinds);
                return Ok(());
            }
        }
    }
    if let Some(look) = last.as_ref().filter(|look| look.asks) {
        requeue.on(Topic::Kinds);
        if let Some(settles) = settles.filter(|settles| look.began < *settles) {
            requeue.at(settles);
        }
    }
    Ok(())
}

/// `None` if the revision is outdated, and now marked so. `is_new` says that this pass is the first to see it.
async fn look(
    release: &Release,
    deployed: &Record,
    wanted: &Wanted,
    last: Option<&LastLook>,
    is_new: bool,
) -> Result<Option<LastLook>> {
    let (uid, began) = (deployed.uid().to_owned(), Instant::now());
    let mut archive = None;
    if last.is_none() && !archive.insert(archive_for(release, deployed, wanted).await?).hints.asks_for_apis {
        return Ok(Some(LastLook { uid, asks: false, began, served: Digest::default() }));
    }
    let served = Served::to(release, deployed).await?;
    if last.is_none_or(|last| last.served != served.digest) && !served.were_compared_with(deployed) {
        let archive = match archive {
            Some(archive) => archive,
            None => archive_for(release, deployed, wanted).await?,
        };
        let is_outdated = served.are_ahead_of(release, deployed, &archive, wanted).await?;
        // The label spares the next start these renders. A revision of an older agent is not written for that alone.
        if is_outdated || is_new || apis::is_labelled(deployed) {
            served.record_on(release, deployed, is_outdated).await?;
        }
        if is_outdated {
            return Ok(None);
        }
    }
    Ok(Some(LastLook { uid, asks: true, began, served: served.digest }))
}
