//! Picks the archive for a release, and finds those of its revisions again.

use bytes::Bytes;

use super::{History, Record, Release, Revision, RevisionStatus};
use crate::cluster::fields;
use crate::digest::{Checksum, Digest};
use crate::helm::package::{Archive, Order, rebuild};
use crate::helm::source::Source;
use crate::helm::wanted::Wanted;
use crate::runtime::{Failure, Note, Result, StatusReason};
use crate::subject::ChartName;

/// `DIGEST.INPUTS`: the start of the archive's SHA-256, and a checksum of the hash label. Helm copies labels
/// to the next revision, where the second part then gives away one that an older agent made.
pub const ARCHIVE_LABEL: &str = "manifestd.io/archive";

pub fn archive_label(archive: &Archive, hash: &str) -> String {
    format!("{:.48}.{}", archive.digest.hex(), Digest::of(hash).suffix())
}

/// The digest of the archive that `revision` was made from, if this node has that.
fn digest_of(release: &Release, revision: &Revision) -> Option<Checksum> {
    let (prefix, inputs) = revision.label(ARCHIVE_LABEL)?.split_once('.')?;
    let is_current = !prefix.is_empty() && inputs == Digest::of(revision.hash()).suffix();
    release.supply.cache.as_ref().filter(|_| is_current)?.complete(prefix)
}

/// The archive that a revision was made from, without any network. `None` if this node never had it.
pub fn archive_of(release: &Release, record: &Record) -> Option<Archive> {
    let bytes = release.supply.cache.as_ref()?.read(digest_of(release, &record.revision)?)?;
    // A `helm upgrade` by hand keeps the label.
    Archive::open(bytes).ok().filter(|archive| archive.version() == record.body.chart_version())
}

/// The chart of a revision: from the cache, else from its record. Only subcharts need the source of `wanted`.
pub async fn archive_for(release: &Release, record: &Record, wanted: &Wanted) -> Result<Archive> {
    if let Some(archive) = archive_of(release, record) {
        return Ok(archive);
    }
    let (chart, version) = (record.body.chart(), record.body.chart_version());
    let source = wanted.source.pinned(&version);
    let order = Order { source: &source, pin: None, ..wanted.order() };
    let found = match wanted.local_archive() {
        Ok(Some(bytes)) => release.supply.open(&order, bytes).await.ok(),
        Ok(None) if !fields::items(&chart["metadata"]["dependencies"]).is_empty() => {
            release.supply.obtain(&release.helm, order, None).await.ok().map(|(archive, _)| archive)
        }
        _ => None,
    };
    match found.filter(|it| it.version() == version && chart["metadata"]["name"] == it.name()) {
        Some(archive) => Ok(archive),
        None => release.supply.open(&order, rebuild(&chart)?.into()).await,
    }
}

/// The last revision that had these very inputs, and either worked or is the one to try again.
fn twin<'a>(history: &'a History, wanted: &Wanted) -> Option<&'a Revision> {
    history.revisions().rfind(|revision| {
        let has_worked = matches!(revision.status, RevisionStatus::Deployed | RevisionStatus::Superseded);
        revision.is_ours()
            && wanted.has_hash(revision.hash())
            && (has_worked || Some(revision.number) == history.number())
    })
}

/// The archive on the node. In place of a static one that has gone, the one that these inputs had before.
fn local(release: &Release, history: &History, wanted: &Wanted) -> Result<Option<Bytes>> {
    wanted.local_archive().or_else(|missing| {
        let kept = || release.supply.cache.as_ref()?.read(digest_of(release, twin(history, wanted)?)?);
        kept().map(Some).ok_or(missing)
    })
}

/// Fails for a static archive that is missing.
pub fn is_at_hand(release: &Release, history: &History, wanted: &Wanted) -> Result<()> {
    local(release, history, wanted).map(drop)
}

/// The archive to deploy at `wanted`, and a note if it stands in for what could not be fetched.
pub async fn load(release: &Release, history: &History, wanted: &Wanted) -> Result<(Archive, Option<Note>)> {
    let (supply, order) = (&release.supply, wanted.order());
    if let Some(bytes) = local(release, history, wanted)? {
        return Ok((supply.open(&order, bytes).await?, None));
    }
    let kept = |revision: &Revision| {
        let digest = digest_of(release, revision)?;
        supply.cached(&order, |cached| cached == digest)
    };
    // A version is chosen once for the same inputs, so going back to them goes back to that version.
    if let Some(twin) = twin(history, wanted).filter(|_| !wanted.policy.retry_now) {
        if let Some(bytes) = kept(twin) {
            return Ok((supply.open(&order, bytes).await?, None));
        }
        let source = wanted.source.pinned(&release.record_in(history, twin).await?.body.chart_version());
        return supply.obtain(&release.helm, Order { source: &source, ..order }, None).await;
    }
    let deployed = history.base().into_iter().chain(history.revisions().rev()).find_map(kept);
    supply.obtain(&release.helm, order, deployed.or_else(|| supply.cached(&order, |_| true))).await
}

/// The archive of `wanted`, to look into a `failure`. Only a Job, which has no cache, downloads it again.
pub async fn at_hand(
    release: &Release,
    history: &History,
    wanted: &Wanted,
    failure: &Failure,
) -> Option<Archive> {
    let (supply, order) = (&release.supply, wanted.order());
    if failure.reason == StatusReason::FetchFailed {
        return None;
    }
    if supply.cache.is_none() {
        return load(release, history, wanted).await.ok().map(|(archive, _)| archive);
    }
    let of_twin = twin(history, wanted).and_then(|twin| digest_of(release, twin));
    let bytes = local(release, history, wanted)
        .ok()?
        .or_else(|| supply.bundled(&order).ok()?)
        .or_else(|| supply.cached(&order, |digest| of_twin.is_none_or(|twin| twin == digest)))?;
    supply.open(&order, bytes).await.ok()
}

/// How a Job gets its chart.
pub enum ForJob {
    Archive(Bytes),
    /// It downloads this tag. Left to itself, helm would overlook the tags that begin with `v`.
    Tag(String),
    Download,
}

pub async fn for_job(release: &Release, history: &History, wanted: &Wanted) -> Result<ForJob> {
    let is_bundled = || release.supply.bundled(&wanted.order()).is_ok_and(|found| found.is_some());
    if wanted.pin.is_none() && local(release, history, wanted)?.is_none() && !is_bundled() {
        return Ok(match release.supply.downloads.tag(wanted.order()).await {
            Some(Ok(tag)) => ForJob::Tag(tag),
            Some(Err(fault)) => {
                tracing::info!("the Job picks the chart's tag itself, as this node cannot: {fault}");
                ForJob::Download
            }
            None => ForJob::Download,
        });
    }
    let (archive, _) = load(release, history, wanted).await?;
    keep(release, history, wanted, &archive);
    Ok(ForJob::Archive(archive.bytes().clone()))
}

/// Keeps the archive that is about to be deployed, and those of the revisions before it.
/// One that was decrypted reaches no disk.
pub fn keep(release: &Release, history: &History, wanted: &Wanted, archive: &Archive) {
    let Some(cache) = &release.supply.cache else { return };
    if wanted.provenance.has_secret_archive() && matches!(wanted.source, Source::Content(_)) {
        return;
    }
    let earlier: Vec<_> = history.revisions().filter_map(|revision| digest_of(release, revision)).collect();
    let chart = ChartName::new(&wanted.declared_in, &release.name);
    cache.keep_for(&chart, Some((archive.digest, archive.bytes())), &earlier);
}
