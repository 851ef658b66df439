//! Lists the records of a release.
//!
//! On kine, which stores a k3s cluster in SQLite, a consistent list waits up to a second after a write of
//! another kind. A list from the server's cache does not, and neither does a get by name.

use std::time::Duration;

use futures::future::{OptionFuture, try_join_all};
use serde_json::Value;

use super::{History, Release, Revision, RevisionStatus};
use crate::cluster::{Filter, fields};
use crate::runtime::Result;

/// The server's cache is seldom further behind than the sum of these.
const PAUSES_MS: [u64; 3] = [0, 10, 50];

/// Finds the records of all releases.
pub fn all_records() -> Filter {
    Filter { labels: Some("owner=helm".into()), ..Filter::metadata() }
}

fn revisions_of(records: impl IntoIterator<Item = Value>) -> Vec<Revision> {
    let mut revisions: Vec<_> = records.into_iter().filter_map(Revision::of).collect();
    revisions.sort_by_key(|revision| revision.number);
    revisions
}

impl Release {
    pub async fn exists(&self) -> Result<bool> {
        Ok(!self.consistent_revisions().await?.is_empty())
    }

    /// From the server's cache, once that is confirmed by name.
    pub async fn history(&self) -> Result<History> {
        for pause in PAUSES_MS {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let mut earlier = self.list(true).await?;
            let (listed, path) = (earlier.last(), earlier.last().map(|latest| self.path(latest)));
            let read = OptionFuture::from(path.as_ref().map(|path| self.cluster.get(path)));
            let (latest, are_current) = futures::join!(read, self.are_current(&earlier));
            let latest = latest.transpose()?.flatten();
            if are_current?
                && latest.as_ref().map(fields::version) == listed.map(|it| fields::version(&it.object))
            {
                let latest =
                    earlier.pop().zip(latest).map(|(revision, object)| self.decode(&revision, object));
                return Ok(History { earlier, latest: latest.transpose()? });
            }
        }
        self.consistent_history().await
    }

    /// For one who is about to delete on its word. On kine it can take a second.
    pub async fn consistent_history(&self) -> Result<History> {
        self.history_of(self.consistent_revisions().await?).await
    }

    async fn history_of(&self, mut earlier: Vec<Revision>) -> Result<History> {
        let latest = match earlier.pop() {
            Some(latest) => Some(self.read(&latest).await?),
            None => None,
        };
        Ok(History { earlier, latest })
    }

    async fn consistent_revisions(&self) -> Result<Vec<Revision>> {
        self.list(false).await
    }

    async fn list(&self, from_cache: bool) -> Result<Vec<Revision>> {
        let labels = Some(format!("owner=helm,name={}", self.name));
        let collection = self.driver.resource().collection(Some(&self.namespace));
        let listed =
            self.cluster.list(&collection, &Filter { labels, from_cache, ..Filter::metadata() }).await?;
        Ok(revisions_of(listed))
    }

    /// Whether no revision follows these, and an earlier one that is deployed is as listed.
    async fn are_current(&self, listed: &[Revision]) -> Result<bool> {
        let (reader, latest) = (self.cluster.metadata_only(), listed.last().map_or(0, |it| it.number));
        let next = format!("sh.helm.release.v1.{}.v{}", self.name, latest.saturating_add(1));
        let next = (self.driver.resource().path(Some(&self.namespace), &next), None);
        let telling = listed.iter().filter(|it| it.number != latest && it.status == RevisionStatus::Deployed);
        let expected = telling.map(|it| (self.path(it), Some(fields::version(&it.object)))).chain([next]);
        let (paths, versions): (Vec<_>, Vec<_>) = expected.unzip();
        let found = try_join_all(paths.iter().map(|path| reader.get(path))).await?;
        Ok(found.iter().map(|live| live.as_ref().map(fields::version)).eq(versions))
    }
}
