//! Searches in the background once an upgrade is made, so that nothing waits for the answer.

use std::time::Duration;

use tokio::sync::oneshot::{self, Receiver, error::TryRecvError};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, debug, warn};

use crate::chart::Charts;
use crate::chart::status::reporter::Reporter;
use crate::cluster::Event;
use crate::helm::lapsed::leaves::Leaf;
use crate::helm::lapsed::{Lapsed, is_at_stake, search};
use crate::helm::package::archive_for;
use crate::helm::release::{History, Record, Release, Revision};
use crate::helm::render::template::Capabilities;
use crate::helm::wanted::Wanted;
use crate::runtime::{Priority, Result, StatusReason};

/// An upgrade that is older than this is no news, as to an agent that has just taken the release over.
const NEWS: Duration = Duration::from_secs(24 * 3600);

/// The search for one version of a chart.
pub struct Inquiry {
    version: String,
    /// Closed without an answer if the search was cut short.
    answer: Option<Receiver<Option<Lapsed>>>,
    _task: AbortOnDropHandle<()>,
}

/// For a release that is deployed at `wanted`: starts the search, or reports what it has found.
pub fn follow_up(
    charts: &Charts,
    release: &Release,
    history: &History,
    wanted: Wanted,
    reporter: &mut Reporter<'_>,
    inquiry: &mut Option<Inquiry>,
) {
    let version = reporter.status.chart_version.clone().unwrap_or_default();
    inquiry.take_if(|it| it.version != version);
    reporter.status.lapsed_values.take_if(|known| known.to != version);
    match inquiry.as_mut().and_then(|it| it.answer.as_mut()).map(Receiver::try_recv) {
        Some(Ok(found)) => {
            inquiry.iter_mut().for_each(|it| it.answer = None);
            for note in found.iter().flat_map(Lapsed::notes) {
                warn!("{note}");
                reporter.emit(Event::warning(StatusReason::ValueLapses, note.to_string()));
            }
            reporter.status.lapsed_values = found;
        }
        Some(Err(TryRecvError::Closed)) => *inquiry = None,
        Some(Err(TryRecvError::Empty)) | None => {}
    }
    if let Some(known) = &mut reporter.status.lapsed_values {
        let set: Vec<_> = Leaf::all(wanted.values.tree()).iter().map(Leaf::to_string).collect();
        return known.keys.retain(|key| set.contains(key));
    }
    let is_news = |deployed: &&Record| {
        deployed.revision.age(release.cluster.server_time()) < NEWS && !deployed.body.is_rollback()
    };
    let change = history.predecessor().zip(history.deployed().filter(is_news));
    let Some((old, new)) = change.filter(|_| inquiry.is_none()) else { return };
    let (release, old, new, searches) = (release.clone(), old.clone(), new.clone(), charts.searches.clone());
    let (queue, name, (tell, answer)) =
        (charts.context.queue.clone(), reporter.name.clone(), oneshot::channel());
    let task = async move {
        let _turn = searches.acquire().await;
        match inquire(&release, &old, &new, &wanted).await {
            Ok(found) => {
                let is_news = found.is_some();
                tell.send(found).ok();
                is_news.then(|| queue.add(&name, Priority::Background));
            }
            Err(failure) => debug!("the search for lapsed values was cut short: {}", failure.reason),
        }
    };
    let _task = AbortOnDropHandle::new(tokio::spawn(task.in_current_span()));
    *inquiry = Some(Inquiry { version, answer: Some(answer), _task });
}

async fn inquire(release: &Release, old: &Revision, new: &Record, wanted: &Wanted) -> Result<Option<Lapsed>> {
    let old = release.read(old).await?;
    if !is_at_stake(&old, &new.body.chart_version(), wanted) {
        return Ok(None);
    }
    let (new, capabilities) =
        (archive_for(release, new, wanted).await?, Capabilities::of(&release.cluster, None).await?);
    search(release, &capabilities, &old, &new, wanted).await
}
