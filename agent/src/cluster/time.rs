//! The API server's time, which is the only one that servers can compare. A node's own clock may be wrong by years.

use http::HeaderMap;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;

/// The `Date` header has whole seconds, so a node's clock that is this close is the better guess.
const PRECISION: SignedDuration = SignedDuration::from_secs(2);

/// The date of the last answer, and when that came.
#[derive(Default)]
pub(super) struct ServerTime(Mutex<Option<(Timestamp, Instant)>>);

impl ServerTime {
    pub fn note(&self, headers: &HeaderMap) {
        let date = headers.get(http::header::DATE).map(|date| DateTimeParser::new().parse_timestamp(date));
        if let Some(Ok(date)) = date {
            *self.0.lock() = Some((date, Instant::now()));
        }
    }

    /// How far the server is ahead of a node whose clock shows `own`.
    pub fn lead_over(&self, own: Timestamp) -> SignedDuration {
        let Some((date, at)) = *self.0.lock() else { return SignedDuration::ZERO };
        let lead = date.checked_add(at.elapsed()).unwrap_or(date).duration_since(own);
        if lead.abs() < PRECISION { SignedDuration::ZERO } else { lead }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_clock_that_is_wrong_is_corrected() {
        let (time, date) = (ServerTime::default(), "2026-03-01T12:00:00Z".parse::<Timestamp>().unwrap());
        assert_eq!(time.lead_over(date), SignedDuration::ZERO);
        let header = (http::header::DATE, "Sun, 01 Mar 2026 12:00:00 GMT".parse().unwrap());
        time.note(&HeaderMap::from_iter([header]));
        tokio::time::advance(std::time::Duration::from_secs(60)).await;
        assert_eq!(time.lead_over(date + SignedDuration::from_secs(61)), SignedDuration::ZERO);
        assert_eq!(time.lead_over(date + SignedDuration::from_mins(61)), SignedDuration::from_hours(-1));
    }
}
