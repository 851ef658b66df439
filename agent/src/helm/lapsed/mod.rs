//! Values that had an effect on the old version of a chart, and have none on the new.

pub mod leaves;
mod output;
mod probe;
mod search;

use serde::{Deserialize, Serialize};

use self::search::{Search, Side, shared};
use super::package::Archive;
use super::release::archives::{archive_for, load};
use super::release::{History, Record, Release};
use super::secrecy::SecretInputs;
use super::template::{Capabilities, Template};
use super::wanted::Wanted;
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};
use crate::text::{brief, some_of};

/// The outcome of a search. It names keys, and never values.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lapsed {
    /// The two versions of the chart.
    pub from: String,
    pub to: String,
    /// In the syntax of `set`.
    pub keys: Vec<String>,
    /// Why there may be more.
    pub incomplete: Option<String>,
}

impl Lapsed {
    /// What to say of `keys`, which are among its own.
    pub fn describe(&self, keys: &[String]) -> String {
        format!(
            "chart version {} ignores {}, which had an effect on {}; see the chart's notes on upgrading, and move or remove them",
            self.to,
            brief(&some_of(keys, 20), 900),
            self.from
        )
    }

    pub fn doubt(&self) -> Option<String> {
        let why = self.incomplete.as_ref()?;
        Some(format!("not all were checked for an effect on chart version {}: {why}", self.to))
    }

    pub fn notes(&self) -> Vec<Note> {
        let found = (!self.keys.is_empty()).then(|| self.describe(&self.keys));
        found.into_iter().chain(self.doubt()).map(|message| Note::new("values", message)).collect()
    }
}

/// Whether a change from `old` to this version of the chart could make a value lapse.
pub fn is_at_stake(old: &Record, version: &str, wanted: &Wanted) -> bool {
    old.body.chart_version() != version && !shared(&old.body.values(), wanted.values.tree()).is_empty()
}

/// Compares the revision `old` with `new` at `wanted`. `None` if nothing is at stake.
pub async fn search(
    release: &Release,
    capabilities: &Capabilities,
    old: &Record,
    new: &Archive,
    wanted: &Wanted,
) -> Result<Option<Lapsed>> {
    if !is_at_stake(old, &new.version(), wanted) {
        return Ok(None);
    }
    let Release { helm, name, namespace, cluster, .. } = release;
    let template = Template { helm, name, namespace, capabilities, is_upgrade: true, cluster: Some(cluster) };
    let (mut search, old_values) = (Search::start(), wanted.values.with_tree(old.body.values()));
    let outcome = async {
        let old = archive_for(release, old, wanted).await?;
        search.run(Side::new(template, &old, &old_values), Side::new(template, new, &wanted.values)).await
    };
    let incomplete = match outcome.await {
        Err(failure) if matches!(failure.retry_class, RetryClass::Waiting | RetryClass::Outage) => {
            return Err(failure);
        }
        Err(failure) => {
            // Either version of the chart may have failed, at the old values or the new.
            let inputs = SecretInputs::of(wanted);
            Some(
                failure
                    .redacted(&inputs.redactor(&[old]))
                    .redacted(&inputs.of_record(old).redactor(&[]))
                    .message,
            )
        }
        Ok(_) => None,
    };
    let keys = search.lapsed.iter().map(|key| brief(key, 250)).collect();
    Ok(Some(Lapsed { from: old.body.chart_version(), to: new.version(), keys, incomplete }))
}

/// For `manifestd.io/lapsed-values: hold`. Fails if the upgrade to `wanted` would make a value lapse.
pub async fn check(release: &Release, history: &History, wanted: &Wanted) -> Result<Option<Lapsed>> {
    let Some(deployed) = history.last_deployed() else { return Ok(None) };
    let (old, (new, _)) =
        (release.record_in(history, deployed).await?, load(release, history, wanted).await?);
    if !is_at_stake(&old, &new.version(), wanted) {
        return Ok(None);
    }
    release.helm.is_v4().await?;
    match search(release, &Capabilities::of(&release.cluster, None).await?, &old, &new, wanted).await? {
        Some(found) if !found.keys.is_empty() => {
            let way_out = "or set manifestd.io/lapsed-values to warn";
            let message = format!("the upgrade is held: {}, {way_out}", found.describe(&found.keys));
            Err(Failure::new(RetryClass::Refused, StatusReason::ValueLapses, message))
        }
        found => Ok(found),
    }
}
