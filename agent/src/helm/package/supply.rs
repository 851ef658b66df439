//! Gets the archive of a remote chart: from a bundle, the cache, a mirror or its origin.

use std::path::PathBuf;

use bytes::Bytes;
use tokio::sync::Semaphore;

use super::Archive;
use super::bundle::Bundle;
use super::cache::{Cache, CacheEntry};
use super::download::{Downloads, Miss};
use super::order::Order;
use super::origin::Origin;
use crate::digest::Checksum;
use crate::helm::access::SHORTEST_LIMIT;
use crate::helm::program::Helm;
use crate::machine::Machine;
use crate::runtime::{Failure, Note, Result, StatusReason};
use crate::settings::Settings;
use crate::subject::ChartName;
use crate::text::some_of;

const ADD_IT: &str = "add it with `manifestd bundle`";

/// The places that a node has for charts. By default, none but the network.
#[derive(Default)]
pub struct Supply {
    machine: Machine,
    pub cache: Option<Cache>,
    /// Highest layer first.
    bundles: Vec<PathBuf>,
    pub downloads: Downloads,
    /// Nothing is downloaded.
    is_offline: bool,
}

impl Supply {
    pub fn of_node(settings: &Settings) -> Self {
        Self {
            cache: Some(Cache::new(settings.machine.disk.clone(), settings.state_dir.join("charts"))),
            ..Self::without_cache(settings)
        }
    }

    /// Adds nothing to the cache.
    pub fn read_only(settings: &Settings) -> Self {
        let supply = Self::of_node(settings);
        Self { cache: supply.cache.map(Cache::read_only), ..supply }
    }

    pub fn without_cache(settings: &Settings) -> Self {
        Self {
            machine: settings.machine.clone(),
            cache: None,
            bundles: crate::site::source::static_dirs(settings),
            ..Self::of_mirrors(settings)
        }
    }

    /// Has only the bundles.
    pub fn offline(settings: &Settings) -> Self {
        Self { is_offline: true, ..Self::without_cache(settings) }
    }

    pub fn of_mirrors(settings: &Settings) -> Self {
        Self {
            downloads: Downloads::new(settings.machine.disk.clone(), settings.registries.clone()),
            ..Self::default()
        }
    }

    /// Opens `bytes`, if they are what was pinned.
    pub async fn open(&self, order: &Order<'_>, bytes: Bytes) -> Result<Archive> {
        order.check_pin(&bytes)?;
        static OPENING: Semaphore = Semaphore::const_new(2);
        let _place = OPENING.acquire().await;
        self.machine.threads.blocking(|| Archive::open(bytes)).await?
    }

    /// The archives that other charts than these needed may go.
    pub fn keep_only_for<'a>(&self, charts: impl IntoIterator<Item = &'a ChartName>) {
        if let Some(cache) = &self.cache {
            cache.keep_only_for(charts);
        }
    }

    /// Erases the archives of `chart` that were not downloaded.
    pub fn erase_own_of(&self, chart: &ChartName) {
        if let Some(cache) = &self.cache {
            cache.erase_own_of(chart);
        }
    }

    /// The newest cached download that fits the order, and whose digest is `wanted`.
    pub fn cached(&self, order: &Order<'_>, wanted: impl Fn(Checksum) -> bool) -> Option<Bytes> {
        let cache = self.cache.as_ref()?;
        let digests =
            cache.entries(&Origin::of(order.source)?, &order.terms()).into_iter().map(|it| it.digest);
        digests
            .filter(|digest| order.pin.is_none_or(|pin| pin == *digest) && wanted(*digest))
            .find_map(|digest| cache.read(digest))
    }

    /// From the highest bundle that has it whole. A damaged bundle is an error only if none does.
    pub fn bundled(&self, order: &Order<'_>) -> Result<Option<Bytes>> {
        let Some(origin) = Origin::of(order.source) else { return Ok(None) };
        let mut outcome = Ok(None);
        for dir in &self.bundles {
            let look = || -> Result<_> {
                let bundle = Bundle::open(&self.machine.disk, dir)?;
                let Some(entry) = bundle.find(&origin, order.pin) else { return Ok(None) };
                let bytes = bundle.read(entry)?;
                order.check_pin(&bytes).map_err(|failure| failure.during(dir.join(&entry.file).display()))?;
                Ok(Some(bytes))
            };
            match look() {
                Ok(None) => {}
                Err(failure) => outcome = outcome.and(Err(failure)),
                found => return found,
            }
        }
        outcome
    }

    /// `stand_in` serves, with a note, if the source cannot be reached.
    pub async fn obtain(
        &self,
        helm: &Helm,
        order: Order<'_>,
        stand_in: Option<Bytes>,
    ) -> Result<(Archive, Option<Note>)> {
        let origin = Origin::of(order.source)
            .ok_or_else(|| Failure::invalid(StatusReason::FetchFailed, "the chart is not remote"))?;
        let (bundled, damage) =
            self.bundled(&order).map_or_else(|failure| (None, Some(failure)), |bytes| (bytes, None));
        let is_fixed = origin.is_exact() || order.pin.is_some();
        if let Some(bytes) = bundled.or_else(|| self.cached(&order, |_| is_fixed)) {
            return Ok((self.open(&order, bytes).await?, None));
        }
        if self.is_offline {
            let no_bundle = || format!("{origin} is in no bundle, as no static directory has one; {ADD_IT}");
            let missing = || self.missing_from_bundles(&origin).unwrap_or_else(no_bundle);
            return Err(damage.unwrap_or_else(|| Failure::retry(StatusReason::FetchFailed, missing())));
        }
        // A dead uplink often drops packets, and so gives no answer at all.
        let timeout = if stand_in.is_some() { SHORTEST_LIMIT } else { order.timeout };
        match (self.downloads.get(helm, Order { timeout, ..order }).await, stand_in) {
            (Ok(bytes), _) => {
                let archive = self.open(&order, bytes).await?;
                let entry = CacheEntry {
                    origin,
                    terms: order.terms(),
                    version: archive.version(),
                    digest: archive.digest,
                };
                self.cache.iter().for_each(|cache| cache.add(entry.clone(), archive.bytes()));
                Ok((archive, None))
            }
            (Err(Miss { is_unreachable: true, failure }), Some(bytes)) => {
                let archive = self.open(&order, bytes).await?;
                let message = format!(
                    "its source cannot be reached, so the cached version {} is used: {}",
                    archive.version(),
                    failure.redacted(&order.redactor())
                );
                Ok((archive, Some(Note::new("spec.chart", message))))
            }
            (Err(Miss { failure, .. }), _) => Err(match damage {
                Some(damage) => Failure { message: format!("{damage}; and {failure}"), ..damage },
                None => match self.missing_from_bundles(&origin) {
                    Some(missing) => Failure { message: format!("{missing}; and {failure}"), ..failure },
                    None => failure,
                },
            }),
        }
    }

    /// What to say of a chart that no bundle has. `None` if there is no bundle.
    fn missing_from_bundles(&self, origin: &Origin) -> Option<String> {
        let open = |dir: &PathBuf| Bundle::open(&self.machine.disk, dir).ok().filter(|it| !it.is_empty());
        let bundles: Vec<_> = self.bundles.iter().filter_map(|dir| Some((dir, open(dir)?))).collect();
        let (highest, _) = bundles.first()?;
        let versions: Vec<_> = bundles.iter().flat_map(|(_, bundle)| bundle.versions(origin)).collect();
        let others =
            if versions.is_empty() { String::new() } else { format!(" (bundled: {})", some_of(versions, 5)) };
        Some(format!("{origin} is missing from the bundle in {}{others}; {ADD_IT}", highest.display()))
    }
}
