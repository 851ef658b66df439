//! Uninstalls the release of a deleted chart, and then lets the deletion finish.

use tracing::{info, warn};

use super::claim;
use super::follow::Topic;
use super::pass::Pass;
use super::target::{CLASH, left_behind};
use crate::board::Note;
use crate::cluster::{Event, Resource, fields};
use crate::digest::Digest;
use crate::helm::failure::{Failure, Result};
use crate::helm::inputs::target_namespace;
use crate::helm::job::Verb;
use crate::helm::release::{Release, Removal};
use crate::helm::spec::{self, DEFAULT_TIMEOUT, Spec};
use crate::text::is_dns_subdomain;

const PRUNE: &str = "manifestd.io/prune";
const ORPHAN: &str =
    "to keep the release and finish deleting, annotate the HelmChart with manifestd.io/prune=false";

impl Pass<'_> {
    pub async fn finalize(&mut self) -> Result<()> {
        if !claim::is_held(&self.chart) {
            return Ok(());
        }
        // Whatever is wrong with the spec by now, the status knows where the release is.
        let spec: Spec = spec::decode("HelmChart", &self.chart).unwrap_or_default();
        let target = self.status.release_namespace.as_deref().unwrap_or(target_namespace(&self.chart));
        let release = self.release(target, self.status.release_driver.unwrap_or(spec.driver));
        let home_is_going = self.is_going(&self.key.namespace).await?;

        match self.reason_to_keep(&release).await? {
            Some(why) => info!("leaving the release as it is: {why}"),
            None if self.is_suspended() && !home_is_going => {
                return Err(Failure::waiting(
                    "Suspended",
                    "deleted while suspended; `manifestd resume` uninstalls it",
                ));
            }
            None => {
                self.topics.push(Topic::Records(release.driver));
                let mut kept = self.uninstall(&spec, &release, home_is_going).await?;
                kept.extend(
                    self.status.former_namespaces.iter().map(|former| left_behind(former, &release.name)),
                );
                self.tell(&kept, !home_is_going);
                info!("uninstalled the release from {}", release.namespace);
                if !home_is_going {
                    self.emit(Event::normal(
                        "Uninstalled",
                        format!("uninstalled the release from {}", release.namespace),
                    ));
                }
            }
        }
        if self.has_had_jobs() {
            self.jobs().clean_up().await?;
        }
        self.patch_chart(&claim::finishing(&self.chart)).await
    }

    async fn reason_to_keep(&self, release: &Release) -> Result<Option<&'static str>> {
        let crd = self.cluster().get(&Resource::crds().path(None, "helmcharts.helm.cattle.io")).await?;
        Ok(match fields::annotation(&self.chart, PRUNE) {
            Some("false") => Some("manifestd.io/prune is false"),
            _ if !is_dns_subdomain(&release.namespace) => Some("there is none"),
            prune if prune != Some("true") && crd.is_some_and(|crd| fields::is_terminating(&crd)) => {
                Some("the HelmChart CRD is being deleted, not this chart")
            }
            _ => match self.check_clash(release).await {
                Err(failure) if failure.reason == CLASH => Some("another HelmChart manages it"),
                checked => checked.map(|()| None)?,
            },
        })
    }

    async fn uninstall(&mut self, spec: &Spec, release: &Release, home_is_going: bool) -> Result<Vec<Note>> {
        self.memo.see_inputs(Digest::of_json(&(fields::annotation(&self.chart, PRUNE), home_is_going)));
        let target_is_going = self.is_going(&release.namespace).await?;
        let removal = Removal {
            prune_protected: fields::annotation(&self.chart, PRUNE) == Some("true"),
            // Nothing can be created in a namespace that is going, and no hook may hold one up for good.
            run_hooks: !(target_is_going || (home_is_going && self.memo.failures > 0)),
            timeout: spec::timeout(&spec.timeout).unwrap_or(DEFAULT_TIMEOUT),
        };
        if self.uses_job(spec) && !home_is_going && !target_is_going {
            self.uninstall_in_job(spec, release, removal).await?;
        } else if self.has_had_jobs() && !home_is_going {
            self.retire_jobs().await?;
        }
        let by_job = self.status.job_name == Some(self.jobs().name(Verb::Delete));
        let mut kept = if by_job { self.status.left_alone.clone() } else { Vec::new() };
        let history = release.history().await?;
        if history.latest.is_some() {
            self.respect_backoff().await?;
            self.announce("Uninstalling", &format!("uninstalling the release from {}", release.namespace))
                .await?;
            kept = release.uninstall(&history, removal).await.map_err(|mut failure| {
                if home_is_going {
                    warn!("{failure}; as the namespace is being deleted, the next try runs no hooks");
                }
                failure.message += &format!("; {ORPHAN}");
                self.set_back(failure)
            })?;
        } else if target_is_going {
            kept = release.delete_remains(self.memo.inventory.clone(), removal.prune_protected).await?;
        }
        Ok(kept)
    }

    /// Whether a namespace is being deleted, or is gone.
    async fn is_going(&self, namespace: &str) -> Result<bool> {
        let live = self.cluster().get(&Resource::namespaces().path(None, namespace)).await?;
        Ok(live.is_none_or(|live| fields::is_terminating(&live)))
    }
}
