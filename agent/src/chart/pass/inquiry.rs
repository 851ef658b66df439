//! Searches in the background once an upgrade is made, so that nothing waits for the answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::oneshot::{self, Receiver};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, debug, warn};

use crate::chart::status::reporter::Reporter;
use crate::cluster::Event;
use crate::helm::lapsed::leaves::Leaf;
use crate::helm::lapsed::{Lapsed, is_at_stake, search};
use crate::helm::release::archives::archive_for;
use crate::helm::release::{History, Record, Release, Revision};
use crate::helm::template::Capabilities;
use crate::helm::wanted::Wanted;
use crate::runtime::{Priority, Queue, Result, StatusReason};

/// An upgrade that is older than this is no news, as to an agent that has just taken the release over.
const NEWS: Duration = Duration::from_secs(24 * 3600);

/// Lets one search run in the background at a time, and queues the chart for which it has found something.
#[derive(Clone)]
pub struct Searches {
    turn: Arc<Semaphore>,
    queue: Queue,
}

impl Searches {
    pub fn new(queue: Queue) -> Self {
        Self { turn: Arc::new(Semaphore::new(1)), queue }
    }
}

/// The search for one version of a chart.
pub struct Inquiry {
    version: String,
    /// Closed without an answer if the search was cut short.
    answer: Option<Receiver<Option<Lapsed>>>,
    _task: AbortOnDropHandle<()>,
}

/// For a release that is deployed at `wanted`: starts the search, or reports what it has found.
pub fn follow_up(
    searches: &Searches,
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
    if inquiry.is_some() {
        return;
    }
    let (Some(old), Some(new)) = (history.predecessor(), history.deployed().filter(is_news)) else { return };
    let (release, old, new) = (release.clone(), old.clone(), new.clone());
    let Searches { turn, queue } = searches.clone();
    let name = reporter.name.clone();
    let (tell, answer) = oneshot::channel();
    let task = async move {
        let _turn = turn.acquire().await;
        match inquire(&release, &old, &new, &wanted).await {
            Ok(found) => {
                let is_news = found.is_some();
                tell.send(found).ok();
                if is_news {
                    queue.add(&name, Priority::Background);
                }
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
