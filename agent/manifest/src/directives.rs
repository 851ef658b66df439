//! The `manifestd.io/` annotations.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::DriftMode;
use crate::WaitFor;
use crate::digest::Checksum;
use crate::subject::Dependency;

const PREFIX: &str = "manifestd.io/";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 3600);
const KEYS: [&str; 16] = [
    "chart-digest",
    "crd-data-loss",
    "create-only",
    "depends-on",
    "drift",
    "drift-ignore",
    "helm-executor",
    "lapsed-values",
    "on-failure",
    "prune",
    "replace",
    "restart-on-change",
    "set-syntax",
    "timeout",
    "wait",
    "wait-for",
];

/// What the `manifestd.io/` annotations of an object ask for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Directives {
    /// Also `Some(false)` for k3s's label `objectset.rio.cattle.io/prune: "false"`.
    pub prune: Option<bool>,
    pub replace: Option<bool>,
    /// `restart-on-change`.
    pub restarts: Option<bool>,
    pub drift: Option<DriftMode>,
    /// JSON pointers.
    pub drift_ignore: Vec<String>,
    pub create_only: bool,
    pub chart_digest: Option<Checksum>,
    pub depends_on: BTreeSet<Dependency>,
    /// Also with `wait-for`.
    pub wait: bool,
    pub wait_for: Option<Arc<WaitFor>>,
    /// How long what has `wait` may take to become healthy, before a rollback.
    pub timeout: Option<Duration>,
    /// `on-failure: rollback`.
    pub rolls_back: bool,
    /// `lapsed-values: hold`.
    pub holds_lapsed_values: bool,
    pub allows_data_loss: bool,
}

impl Directives {
    /// Reads the annotations in an object's `metadata`. Unknown keys are passed over.
    pub fn read(metadata: &Value) -> Result<Self, String> {
        let mut directives = Self::default();
        if metadata["labels"]["objectset.rio.cattle.io/prune"] == "false" {
            directives.prune = Some(false);
        }
        for (annotation, value) in entries(metadata, "annotations") {
            let Some(key) = annotation.strip_prefix(PREFIX).filter(|key| KEYS.contains(key)) else {
                continue;
            };
            let value =
                value.as_str().ok_or_else(|| format!("annotation {annotation} is not a string; quote it"))?;
            directives
                .set(key, value)
                .map_err(|valid| format!("annotation {annotation} is invalid; write {valid}"))?;
        }
        directives.wait |= directives.wait_for.is_some();
        Ok(directives)
    }

    /// Stands for the directives of a HelmChart and its patches, as their change makes no new generation.
    pub fn checksum(metadata: &Value) -> String {
        // The agent sets the syntax itself.
        let keys = KEYS.iter().filter(|key| **key != "set-syntax").chain(&["patches"]);
        let set = keys.filter_map(|key| Some((key, metadata["annotations"].get(format!("{PREFIX}{key}"))?)));
        crate::digest::Digest::of_json(&set.collect::<Vec<_>>()).suffix()
    }

    pub fn timeout_or_default(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Fails with a description of the valid values.
    fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let flag = || value.parse::<bool>().map_err(|_| r#""true" or "false""#);
        let list = || value.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        match (key, value) {
            ("prune", _) => self.prune = Some(flag()?),
            ("replace", _) => self.replace = Some(flag()?),
            ("restart-on-change", _) => self.restarts = Some(flag()?),
            ("chart-digest", _) => {
                self.chart_digest = Some(Checksum::parse(value.trim()).ok_or("sha256: and 64 hex digits")?)
            }
            ("create-only", _) => self.create_only = flag()?,
            ("wait", _) => self.wait = flag()?,
            ("wait-for", _) => self.wait_for = Some(WaitFor::parse(value)?.into()),
            ("timeout", _) => {
                let timeout = humantime::parse_duration(value.trim()).ok();
                let timeout = timeout.filter(|it| !it.is_zero() && *it <= LONGEST_TIMEOUT);
                self.timeout =
                    Some(timeout.ok_or("a time with its unit, such as 90s or 10m, of at most 30d")?)
            }
            ("lapsed-values", "hold" | "warn") => self.holds_lapsed_values = value == "hold",
            ("lapsed-values", _) => return Err("hold or warn"),
            ("on-failure", "rollback") => self.rolls_back = true,
            ("crd-data-loss", "allow") => self.allows_data_loss = true,
            ("crd-data-loss", _) => return Err("allow, or remove it"),
            ("drift", "correct") => self.drift = Some(DriftMode::Correct),
            ("drift", "warn") => self.drift = Some(DriftMode::Warn),
            ("drift", "off") => self.drift = Some(DriftMode::Off),
            ("drift", _) => return Err(r#"correct, warn or "off""#),
            ("drift-ignore", _) if list().all(is_pointer) => {
                self.drift_ignore = list().map(Into::into).collect()
            }
            ("drift-ignore", _) => return Err("JSON pointers such as /spec/replicas, separated by commas"),
            ("depends-on", _) => {
                let subjects: Result<_, _> = list().map(str::parse).collect();
                self.depends_on =
                    subjects.map_err(|_| "addon/NAME, helmchart/NAMESPACE/NAME or a path such as db.yaml or infra/, separated by commas")?;
            }
            ("set-syntax", value) if !matches!(value, "plain" | "helm-controller") => {
                return Err("plain or helm-controller");
            }
            ("helm-executor", value) if !matches!(value, "local" | "job") => return Err("local or job"),
            ("on-failure", value) if value != "reinstall" => return Err("rollback or reinstall"),
            _ => {}
        }
        Ok(())
    }
}

/// A warning for each key that looks like a directive but has no effect.
pub(super) fn misplaced(metadata: &Value) -> impl Iterator<Item = String> {
    let is_known = |key: &str| key.strip_prefix(PREFIX).is_some_and(|key| KEYS.contains(&key));
    let labels = entries(metadata, "labels")
        .filter(move |(key, _)| is_known(key))
        .map(|(key, _)| format!("{key} has no effect as a label; make it an annotation"));
    let annotations = entries(metadata, "annotations").filter_map(move |(key, _)| {
        let (domain, name) = key.split_once('/')?;
        let is_ours = key.len() < 100 && strsim::osa_distance(&domain.to_lowercase(), "manifestd.io") <= 2;
        let nearest =
            KEYS.iter().filter(|_| is_ours).min_by_key(|known| strsim::osa_distance(name, known))?;
        (!is_known(key))
            .then(|| format!("unknown annotation {key:?} has no effect; did you mean {PREFIX}{nearest}?"))
    });
    labels.chain(annotations)
}

fn entries<'a>(metadata: &'a Value, field: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    metadata[field].as_object().into_iter().flatten()
}

fn is_pointer(text: &str) -> bool {
    text.starts_with('/') && text.split('~').skip(1).all(|escaped| escaped.starts_with(['0', '1']))
}
