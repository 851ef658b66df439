//! Finds a release that is behind the cluster's APIs: its chart asks for one in `.Capabilities` that has since appeared.
//!
//! The chart is rendered with the cluster's APIs and without, and both are compared with the release. So it does not
//! matter who made the revision, or when.

mod compare;

use serde_json::{Value, json};

use super::package::Archive;
use super::release::record::OUTDATED_LABEL;
use super::release::{Record, Release};
use super::render::patching::Patcher;
use super::template::{Capabilities, Template};
use super::wanted::Wanted;
use crate::digest::Digest;
use crate::runtime::Result;

/// Stands for the APIs that a revision was last compared at, and for its inputs. Helm copies it to the next revision,
/// so the same APIs never cause a second upgrade, even after a rollback.
const COMPARED_LABEL: &str = "manifestd.io/apis";

/// The APIs of the cluster, as they are now.
pub struct Served {
    capabilities: Capabilities,
    pub digest: Digest,
}

impl Served {
    pub async fn to(release: &Release, deployed: &Record) -> Result<Self> {
        let capabilities = Capabilities::of(&release.cluster, None).await?;
        let digest = Digest::of_json(&(&capabilities.api_versions, deployed.revision.hash()));
        Ok(Self { capabilities, digest })
    }

    pub fn were_compared_with(&self, deployed: &Record) -> bool {
        deployed.revision.label(COMPARED_LABEL) == Some(&self.digest.to_string())
    }

    /// Whether the chart renders something else than `deployed` has, and the APIs are why.
    pub async fn are_ahead_of(
        &self,
        release: &Release,
        deployed: &Record,
        archive: &Archive,
        wanted: &Wanted,
    ) -> Result<bool> {
        let render = async |capabilities| {
            let template = Template {
                helm: &release.helm,
                name: &release.name,
                namespace: &release.namespace,
                capabilities,
                is_upgrade: deployed.revision.number > 1,
                cluster: Some(&release.cluster),
            };
            let patched = |manifest: String| {
                compare::tree_of(&Patcher::new(&wanted.patches, &release.namespace).edit_manifest(&manifest))
            };
            template.attempt(archive, &wanted.values, None, false).await.map(|it| it.map(patched))
        };
        let stored = compare::tree_of(&deployed.body.manifest());
        let now = render(&self.capabilities).await??;
        if now == stored {
            return Ok(false);
        }
        let none = Capabilities { api_versions: Vec::new(), ..self.capabilities.clone() };
        // A chart may refuse to do without some API.
        let bare = render(&none).await?.unwrap_or(Value::Null);
        let differs = |again| compare::apis_explain_a_change(&stored, &bare, &now, again);
        Ok(differs(&now) && differs(&render(&self.capabilities).await??))
    }

    /// With `is_outdated`, the revision no longer counts as deployed at its inputs, so it is upgraded.
    pub async fn record_on(&self, release: &Release, deployed: &Record, is_outdated: bool) -> Result<()> {
        let mut labels = json!({COMPARED_LABEL: self.digest});
        if is_outdated {
            labels[OUTDATED_LABEL] = deployed.revision.number.to_string().into();
        }
        release.amend(&deployed.revision, json!({"labels": labels})).await
    }
}

/// Whether the release has been compared before.
pub fn is_labelled(deployed: &Record) -> bool {
    deployed.revision.label(COMPARED_LABEL).is_some()
}
