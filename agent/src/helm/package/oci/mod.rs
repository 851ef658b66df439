//! Downloads a chart from an OCI registry.
//!
//! Helm's own client cannot serve: it overlooks tags that begin with `v`, reaches no API below another path than
//! `/v2`, and tells a mirror nothing of the origin.

mod endpoint;
mod fault;
mod http;
mod login;
mod session;
mod tls;

use bytes::Bytes;
use serde::Deserialize;

pub use self::endpoint::{Endpoint, Reference, Scheme};
pub use self::fault::Fault;
use self::fault::parse;
pub use self::login::Login;
use self::session::Session;
use super::versions;
use crate::digest::Checksum;
use crate::helm::source::LARGEST;
use crate::text::{brief, some_of};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json";
/// The second is that of Helm before 3.7.
const CHART_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
/// Of a manifest, and of all pages of tags together.
const LARGEST_JSON: usize = 4 << 20;
const MOST_PAGES: usize = 1000;
const MOST_IN_AN_INDEX: usize = 8;

#[derive(Deserialize)]
struct Manifest {
    layers: Option<Vec<Descriptor>>,
    /// Of an index.
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
}

#[derive(Deserialize)]
struct Tags {
    tags: Option<Vec<String>>,
}

/// The archive that `reference` and `spec.version` name.
pub async fn pull(endpoint: &Endpoint, reference: &Reference<'_>, version: &str) -> Result<Bytes, Fault> {
    let mut session = Session::new(endpoint);
    let version = reference.version(version)?;
    let manifest = match reference.digest {
        Some(digest) => pinned_manifest(&mut session, digest, version).await?,
        None => tagged_manifest(&mut session, version).await?.1,
    };
    let layer = chart_layer(&mut session, &manifest).await?;
    session.by_digest("blobs", &layer, "*/*", LARGEST as usize).await
}

/// The tag that `spec.version` stands for.
pub async fn resolve(endpoint: &Endpoint, version: &str) -> Result<String, Fault> {
    Ok(tagged_manifest(&mut Session::new(endpoint), version).await?.0)
}

async fn manifest_of(session: &mut Session<'_>, tag: &str) -> Result<Bytes, Fault> {
    Ok(session.get(&format!("manifests/{tag}"), "", MANIFEST_TYPES, LARGEST_JSON).await?.body)
}

/// A tag of that very name comes first, since some logins may not list tags.
async fn tagged_manifest(session: &mut Session<'_>, version: &str) -> Result<(String, Bytes), Fault> {
    let mut absence = None;
    if let Some(tag) = versions::as_tag(version) {
        match manifest_of(session, &tag).await {
            Err(fault @ Fault::NotFound(_)) => absence = Some(fault),
            found => return Ok((tag, found?)),
        }
        // Mirrors that only pass requests on often list no tags.
        if let Some(twin) = versions::twin_tag(&tag) {
            match manifest_of(session, &twin).await {
                Err(Fault::NotFound(_)) => {}
                found => return Ok((twin, found?)),
            }
        }
    }
    let tags = list_tags(session).await.map_err(|fault| absence.unwrap_or(fault))?;
    let Some(tag) = versions::choose(&tags, version) else {
        return Err(Fault::NotFound(no_such_version(&tags, version)));
    };
    Ok((tag.into(), manifest_of(session, tag).await?))
}

fn no_such_version(tags: &[String], version: &str) -> String {
    let wanted = if version.is_empty() { "a release".into() } else { brief(version, 100) };
    let newest = versions::newest_first(tags);
    if newest.is_empty() {
        return format!(
            "no chart version found for {wanted}, as no tag is a version; set spec.version to a tag"
        );
    }
    format!(
        "no chart version found for {wanted}; set spec.version to one that exists, of which the newest are {}",
        some_of(newest.iter().take(5), 5)
    )
}

/// A version beside the digest must not name another manifest, or a change of it alone would do nothing.
async fn pinned_manifest(session: &mut Session<'_>, digest: &str, version: &str) -> Result<Bytes, Fault> {
    let manifest = session.by_digest("manifests", digest, MANIFEST_TYPES, LARGEST_JSON).await?;
    let Some(tag) = versions::as_tag(version) else { return Ok(manifest) };
    match manifest_of(session, &tag).await {
        Ok(tagged) if tagged != manifest => Err(Fault::Refused(format!(
            "the tag {tag} has the digest {}, which is not the one in spec.chart; correct one of the two",
            Checksum::of(&tagged)
        ))),
        Ok(_) | Err(Fault::NotFound(_)) => Ok(manifest),
        Err(fault) => Err(fault),
    }
}

async fn list_tags(session: &mut Session<'_>) -> Result<Vec<String>, Fault> {
    let (mut all, mut query, mut room) = (Vec::new(), String::new(), LARGEST_JSON);
    for _ in 0..MOST_PAGES {
        let page = session.get("tags/list", &query, "application/json", room).await?;
        room -= page.body.len();
        all.extend(parse::<Tags>(&page.body, "list of tags")?.tags.unwrap_or_default());
        match page.query_of_next_page() {
            Some(next) => query = next.into(),
            None => return Ok(all),
        }
    }
    Err(Fault::Refused(format!("its tags pass the limit of {MOST_PAGES} pages; set spec.version to a tag")))
}

/// The digest of the archive in a manifest, or in one of those that an index lists.
async fn chart_layer(session: &mut Session<'_>, manifest: &[u8]) -> Result<String, Fault> {
    let layer_in = |layers: Option<Vec<Descriptor>>| {
        layers?.into_iter().find(|layer| CHART_TYPES.contains(&&*layer.media_type)).map(|layer| layer.digest)
    };
    let Manifest { layers, manifests } = parse(manifest, "manifest")?;
    if let Some(layer) = layer_in(layers) {
        return Ok(layer);
    }
    for listed in manifests.iter().flatten().take(MOST_IN_AN_INDEX) {
        let manifest = session.by_digest("manifests", &listed.digest, MANIFEST_TYPES, LARGEST_JSON).await?;
        if let Some(layer) = layer_in(parse::<Manifest>(&manifest, "manifest")?.layers) {
            return Ok(layer);
        }
    }
    Err(Fault::Refused("what it has under that name is not a Helm chart; correct spec.chart".into()))
}
