//! What the agent counts.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

#[derive(Clone)]
pub struct Metrics {
    /// Objects created, changed or replaced from files.
    pub applies: Counter,
    pub apply_failures: Counter,
    pub prunes: Counter,
    pub drift_found: Counter,
    pub drift_repairs: Counter,
    /// From the start of a pass over a changed file to its end.
    pub apply_seconds: Histogram,
    /// Installs, upgrades, rollbacks and uninstalls.
    pub helm_operations: Counter,
    pub helm_failures: Counter,
    pub helm_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            applies: Counter::default(),
            apply_failures: Counter::default(),
            prunes: Counter::default(),
            drift_found: Counter::default(),
            drift_repairs: Counter::default(),
            apply_seconds: Histogram::new(exponential_buckets(0.005, 3.0, 10)),
            helm_operations: Counter::default(),
            helm_failures: Counter::default(),
            helm_seconds: Histogram::new(exponential_buckets(0.1, 3.0, 9)),
        }
    }
}
