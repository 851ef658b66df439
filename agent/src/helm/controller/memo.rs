//! What is remembered of a chart between passes.

use jiff::Timestamp;
use tokio::time::Instant;

use super::repair::Guarded;
use crate::digest::Digest;
use crate::helm::failure::Failure;
use crate::helm::release::Contents;

/// What one pass leaves for the next. Losing it only brings a retry forward.
#[derive(Default)]
pub struct Memo {
    uid: String,
    /// Of everything that could make another try end differently.
    inputs: Option<Digest>,
    retry_request: Option<String>,
    pub retry_now: bool,
    pub setback: Option<Setback>,
    pub failures: u32,
    pub polls: u32,
    pub outages: u32,
    pub wants_surface: bool,
    /// The release's objects. Deleting a namespace can take the records before the HelmChart.
    pub inventory: Contents,
    pub guarded: Option<Guarded>,
    /// The UID of the Job whose failure `setback` counts.
    pub judged_job: String,
}

/// A failed attempt, and when the next is due.
pub struct Setback {
    pub failure: Failure,
    pub until: Instant,
    pub next_retry: Timestamp,
    /// Of the connection. A new one is a reason to try again.
    pub epoch: u64,
}

impl Memo {
    /// Starts afresh if `uid` is a new chart of the same name.
    pub fn see_chart(&mut self, uid: &str, retry_request: Option<&str>, is_leader: bool) {
        let request = retry_request.map(String::from);
        if self.uid != uid {
            *self = Self { uid: uid.into(), retry_now: self.retry_now, ..Self::default() };
        } else if is_leader && self.retry_request != request {
            self.retry_now = true;
        }
        self.retry_request = request;
    }

    /// Ends the backoff if the inputs are new. Says whether they are.
    pub fn see_inputs(&mut self, inputs: Digest) -> bool {
        let changed = self.inputs.replace(inputs).is_some_and(|old| old != inputs);
        if changed {
            self.clear();
        }
        changed
    }

    pub fn clear(&mut self) {
        (self.setback, self.failures, self.retry_now) = (None, 0, false);
    }

    /// Says whether the chart waits for a kind or a namespace, and if so lets it try again.
    pub fn surface_changed(&mut self) -> bool {
        if let Some(setback) = self.setback.as_mut().filter(|_| self.wants_surface) {
            setback.until = Instant::now();
        }
        self.wants_surface
    }
}
