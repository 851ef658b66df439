//! The charts that `helm pull` can download.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use manifestd::host::{Failure, Source, StatusReason};
use parking_lot::Mutex;

/// Archives by name and version. It stands behind every repository, registry and URL. Clones share them.
#[derive(Clone, Default)]
pub struct Repository(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    archives: BTreeMap<(String, String), Bytes>,
    is_down: bool,
}

impl Repository {
    pub fn publish(&self, name: &str, version: &str, archive: impl Into<Bytes>) {
        self.0.lock().archives.insert((name.into(), version.into()), archive.into());
    }

    pub fn withdraw(&self, name: &str, version: &str) {
        self.0.lock().archives.remove(&(name.into(), version.into()));
    }

    pub fn clear(&self) {
        self.0.lock().archives.clear();
    }

    pub fn set_reachable(&self, is_reachable: bool) {
        self.0.lock().is_down = !is_reachable;
    }

    /// A version is exact, or empty for the newest. A URL ends in `/NAME-VERSION.tgz`.
    pub(super) fn pull(&self, source: &Source) -> Result<Bytes, Failure> {
        let (name, version) = match source {
            Source::Repo { chart, version, .. } => (chart.as_str(), version.as_str()),
            Source::Oci { reference, version } => (last_step(reference), version.as_str()),
            Source::Url(url) => last_step(url).trim_end_matches(".tgz").rsplit_once('-').unwrap_or_default(),
            Source::Content(_) | Source::Static(_) => {
                return Err(Failure::invalid(StatusReason::FetchFailed, "the chart is not remote"));
            }
        };
        let failure =
            |error: &str| Failure::retry(StatusReason::FetchFailed, error).during("cannot fetch the chart");
        let Shelf { archives, is_down } = &*self.0.lock();
        if *is_down {
            return Err(failure("dial tcp: connect: connection refused"));
        }
        let fitting =
            archives.iter().filter(|(it, _)| it.0 == name && (version.is_empty() || it.1 == version));
        let newest = fitting.max_by_key(|((_, version), _)| numbers(version));
        newest.map(|(_, archive)| archive.clone()).ok_or_else(|| {
            let error = format!("chart \"{name}\" matching {version} not found in repo index");
            failure(&error)
        })
    }
}

fn last_step(url: &str) -> &str {
    url.rsplit_once('/').map_or(url, |(_, last)| last)
}

fn numbers(version: &str) -> Vec<u64> {
    version.split('.').map(|number| number.parse().unwrap_or(0)).collect()
}
