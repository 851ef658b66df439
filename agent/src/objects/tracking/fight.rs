//! Backs off from a writer that keeps undoing repairs.

use std::time::Duration;

use tokio::time::Instant;

use crate::runtime::RetryClass;

/// Repairs in a row that are made at once.
const FREE_REPAIRS: u32 = 5;
/// A repair that holds this long ends the row.
const PEACE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Fight {
    repairs: u32,
    last_repair: Instant,
    /// Set when drift is found again, until that is repaired.
    next_repair: Option<Instant>,
    /// What was last undone, and by whom.
    pub finding: String,
}

impl Fight {
    pub fn new() -> Self {
        Self { repairs: 0, last_repair: Instant::now(), next_repair: None, finding: String::new() }
    }

    /// Notes drift, and says how long to leave it.
    pub fn pause(&mut self) -> Duration {
        if self.next_repair.is_none() && self.last_repair.elapsed() >= PEACE {
            self.repairs = 0;
        }
        let delay = self
            .repairs
            .checked_sub(FREE_REPAIRS)
            .map_or(Duration::ZERO, |excess| RetryClass::Refused.delay(excess + 1));
        self.next_repair
            .get_or_insert_with(|| Instant::now() + delay)
            .saturating_duration_since(Instant::now())
    }

    pub fn repaired(&mut self) {
        (self.repairs, self.last_repair, self.next_repair) =
            (self.repairs.saturating_add(1), Instant::now(), None);
    }

    pub fn found_in_order(&mut self) {
        self.next_repair = None;
    }

    /// While repairs are being held back or may be again: when that next changes.
    pub fn next_turn(&self) -> Option<Duration> {
        let is_on =
            self.repairs > FREE_REPAIRS || (self.repairs == FREE_REPAIRS && self.next_repair.is_some());
        match self.next_repair {
            Some(when) => Some(when.saturating_duration_since(Instant::now())),
            None => PEACE.checked_sub(self.last_repair.elapsed()),
        }
        .filter(|_| is_on)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn backs_off_while_undone_and_forgets_in_peace() {
        let mut fight = Fight::new();
        let mut pauses = Vec::new();
        for _ in 0..12 {
            pauses.push(fight.pause());
            tokio::time::advance(fight.pause()).await;
            fight.repaired();
        }
        assert!(pauses[..5].iter().all(Duration::is_zero), "{pauses:?}");
        assert!(pauses[4..].is_sorted() && pauses[11] > PEACE, "{pauses:?}");
        assert!(fight.next_turn().is_some());
        tokio::time::advance(PEACE * 2).await;
        assert_eq!((fight.next_turn(), fight.pause()), (None, Duration::ZERO));
    }
}
