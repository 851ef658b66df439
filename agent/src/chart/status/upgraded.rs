//! Says what an upgrade changed, from the two release records.

use tracing::info;

use super::reporter::Reporter;
use crate::cluster::Event;
use crate::helm::release::record::OUTDATED_LABEL;
use crate::helm::release::{History, Record, Release, RevisionStatus};
use crate::helm::values::Values;
use crate::text::some_of;

/// Logs the deployed revision and sends an event, if it has replaced another since the revision `found`.
pub async fn tell(release: &Release, history: &History, found: Option<u64>, reporter: &Reporter<'_>) {
    let Some(new) = history.deployed().filter(|_| found.is_some() && history.number() > found) else {
        return;
    };
    let Some(old) = history.revisions().rfind(|revision| revision.status == RevisionStatus::Superseded)
    else {
        return;
    };
    let Ok(old) = release.record_in(history, old).await else { return };
    let message = format!(
        "upgraded the release in {} from chart version {} to {}, revision {}, as {}",
        release.namespace,
        old.body.chart_version(),
        new.body.chart_version(),
        new.revision.number,
        trigger(&old, new)
    );
    info!("{message}");
    reporter.emit(Event::normal("Upgraded", message));
}

/// It names keys, and never values.
fn trigger(old: &Record, new: &Record) -> String {
    let mut values = Values::default();
    if let new @ serde_json::Value::Object(_) = new.body.values() {
        values.merge(new);
    }
    let keys = values.differing_keys(&old.body.values());
    let chart = if old.body.chart_version() != new.body.chart_version() {
        Some("the version changed".into())
    } else if old.revision.is_foreign() {
        Some("someone else had made a revision".into())
    } else if old.revision.is_marked(OUTDATED_LABEL) {
        Some("an API that the chart asks for appeared".into())
    } else if keys.is_empty() && old.body.chart() != new.body.chart() {
        Some("the chart's content changed".into())
    } else {
        None
    };
    let values = (!keys.is_empty()).then(|| format!("the values changed at {}", some_of(keys, 8)));
    let causes: Vec<String> = chart.into_iter().chain(values).collect();
    if causes.is_empty() { "its source, patches or options changed".into() } else { causes.join(" and ") }
}
