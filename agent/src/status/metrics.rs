//! What the agent counts.

use std::collections::BTreeMap;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::{Kind, State};

#[derive(Clone)]
pub struct Metrics {
    /// Objects created, changed or replaced.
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

/// What is measured at the moment of a scrape.
pub struct Readings {
    pub states: BTreeMap<(Kind, State), usize>,
    pub addon_queue: usize,
    pub chart_queue: usize,
    pub is_helm_leader: bool,
    pub is_connected: bool,
    pub is_directory_readable: bool,
    pub is_store_degraded: bool,
    /// The labels of `site_info`.
    pub site: [(&'static str, String); 3],
}

impl Metrics {
    /// As OpenMetrics text. No label names a file or an object, so the number of series is fixed.
    pub fn encode(&self, readings: &Readings) -> String {
        let mut registry = Registry::with_prefix("manifestd");
        registry.register(
            "build",
            "The agent's version",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        // The encoder writes a label's value as it is.
        let escaped = |(name, value): &(&'static str, String)| {
            (*name, value.replace('\\', r"\\").replace('"', r#"\""#))
        };
        registry.register("site", "The revision in force", Info::new(readings.site.each_ref().map(escaped)));
        for (name, help, counter) in [
            ("applies", "Objects created, changed or replaced from files", &self.applies),
            ("apply_failures", "Failed attempts to apply an object", &self.apply_failures),
            ("prunes", "Objects deleted because no file or chart declares them", &self.prunes),
            ("drift_found", "Objects found to depart from their manifest", &self.drift_found),
            ("drift_repairs", "Objects restored to their manifest", &self.drift_repairs),
            ("helm_operations", "Installs, upgrades, rollbacks and uninstalls", &self.helm_operations),
            ("helm_failures", "Helm operations that failed", &self.helm_failures),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register("apply_seconds", "Time to apply a changed file", self.apply_seconds.clone());
        registry.register("helm_seconds", "Time of a Helm operation", self.helm_seconds.clone());
        for (name, help, is_so) in [
            ("helm_leader", "Whether this node holds the Lease to run Helm", readings.is_helm_leader),
            ("api_server_up", "Whether the API server is usable", readings.is_connected),
            (
                "directory_readable",
                "Whether the manifests directory can be read",
                readings.is_directory_readable,
            ),
            ("store_degraded", "Whether the state directory refuses writes", readings.is_store_degraded),
        ] {
            registry.register(name, help, ConstGauge::new(i64::from(is_so)));
        }
        let (queues, items) = (Family::<_, Gauge>::default(), Family::<_, Gauge>::default());
        for (kind, depth) in [(Kind::Addon, readings.addon_queue), (Kind::HelmChart, readings.chart_queue)] {
            let label = ("kind", format!("{kind:?}"));
            queues.get_or_create(&vec![label.clone()]).set(depth as i64);
            // Alerts need the series of these states even while they are at zero.
            let usual = [State::Ready, State::Pending, State::Failed].map(|state| ((kind, state), 0));
            for ((_, state), count) in
                usual.into_iter().chain(readings.states.clone()).filter(|((of, _), _)| *of == kind)
            {
                items.get_or_create(&vec![label.clone(), ("state", format!("{state:?}"))]).set(count as i64);
            }
        }
        registry.register("queue_depth", "Addons or charts that are due or being worked on", queues);
        registry.register("items", "Addons and charts in each state", items);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).ok();
        text
    }
}
