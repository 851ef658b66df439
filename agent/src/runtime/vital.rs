//! Tasks that the agent cannot do without.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The name of the vital task that died, if one has.
#[derive(Clone, Default)]
pub struct Vitals(watch::Sender<Option<&'static str>>);

impl Vitals {
    pub async fn failed(&self) -> &'static str {
        self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|name| *name).unwrap_or_default()
    }

    pub fn have_failed(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Runs `work` until `stop`, and records a failure if it ends or panics before.
    pub fn guard<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        stop: CancellationToken,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        let failure = self.0.clone();
        let work = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(work));
        async move {
            if stop.run_until_cancelled(work).await.is_some() && !stop.is_cancelled() {
                failure.send_replace(Some(name));
            }
        }
    }
}
