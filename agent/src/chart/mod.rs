//! Keeps each HelmChart's release at its inputs.
//!
//! The `controller` queues a `pass` for each chart that something touched. `inputs` turns the chart into a `Wanted`
//! release, the `executor` brings the release there, and `status` says how it went. `k3s` serves helm-controller.

mod archive_copies;
mod controller;
mod executor;
mod follow;
pub mod foreign;
pub mod inputs;
mod job_entry;
pub mod k3s;
pub mod live_secrets;
mod pass;
pub mod preview;
mod status;

use serde_json::{Value, json};

pub use self::controller::Charts;
pub use self::job_entry::job_entry;
use self::k3s::{claim, crd_compat};
pub use self::pass::prune::policy_of;
pub use self::pass::uninstall::Ending;
use crate::cluster::fields;
use crate::context::Context;
use crate::helm::values;
use crate::manifest::{ObjectId, kinds};
use crate::settings::HelmExecutor;

/// Readies a HelmChart or a config from the agent's files. It fits the CRD that is in force, and a chart arrives
/// claimed, so that a helm-controller beside the agent never starts on it.
pub fn prepare_for_apply(id: &ObjectId, body: &mut Value, Context { crds, settings, .. }: &Context) {
    if !id.is(kinds::HELM_CHART) && !id.is(kinds::HELM_CHART_CONFIG) {
        return;
    }
    let limits = crds.limits();
    crd_compat::fit(body, &limits);
    let is_free = fields::annotation(body, claim::UNMANAGED).is_none()
        && fields::annotation(body, claim::MANAGED_BY)
            .is_none_or(|holder| holder == claim::HELM_CONTROLLER && settings.adopt);
    if id.is(kinds::HELM_CHART) && limits.is_shared && is_free && settings.helm_executor != HelmExecutor::None
    {
        values::merge(body, json!({"metadata": {"annotations": {claim::MANAGED_BY: claim::US}}}));
    }
}
