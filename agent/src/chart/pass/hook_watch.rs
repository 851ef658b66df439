//! Watches over a running helm: says which hook it waits for, and stops it when its work is no longer wanted.

use std::sync::OnceLock;
use std::time::Duration;

use serde_json::Value;
use tracing::info;

use super::context::PassContext;
use crate::chart::inputs::{Declared, Reader};
use crate::chart::status::reporter::{Outlets, Reporter};
use crate::cluster::fields;
use crate::helm::helmchart::path_of;
use crate::helm::release::{AwaitedHook, Release, awaited_hook};
use crate::helm::secrecy::SecretInputs;
use crate::runtime::{Failure, Result, StatusReason};

const LOOK: Duration = Duration::from_secs(1);

/// The hash of the inputs that helm runs at, and their secrets.
pub type Inputs = OnceLock<(String, SecretInputs)>;

/// Runs `work`. Stops helm if `chart` is deleted, or if it is edited or suspended while helm waits for a hook
/// that does not run.
pub async fn attended<T>(
    pass_context: &PassContext<'_>,
    outlets: Outlets<'_>,
    release: &Release,
    chart: &Value,
    inputs: &Inputs,
    work: impl Future<Output = T>,
) -> T {
    let watch = async {
        loop {
            tokio::time::sleep(LOOK).await;
            if let Ok(Some(hook)) = look(pass_context, outlets, release, chart, inputs).await {
                return hook;
            }
        }
    };
    let mut work = std::pin::pin!(work);
    let given_up = tokio::select! {
        done = &mut work => return done,
        () = pass_context.deleted.cancelled() => None,
        hook = watch => Some(hook),
    };
    pass_context.stop.cancel();
    let done = work.await;
    if let Some(AwaitedHook { note, workload, .. }) = given_up {
        info!("stopped helm, as the chart has changed while it waited for the hook {}", note.object);
        // Or it would start later, for a revision that nobody wants.
        if let Some((path, uid)) = workload {
            release.cluster.delete(&path, &uid, None).await.ok();
        }
    }
    done
}

/// Returns the hook to give up on.
async fn look(
    pass_context: &PassContext<'_>,
    outlets: Outlets<'_>,
    release: &Release,
    began_with: &Value,
    inputs: &Inputs,
) -> Result<Option<AwaitedHook>> {
    let PassContext { name, cluster, objects, settings, global_suspend, .. } = *pass_context;
    let Some(((hash, secrets), hook)) = inputs.get().zip(awaited_hook(release).await?) else {
        return Ok(None);
    };
    let chart = cluster.read(&path_of(name)).await?;
    if !hook.is_running {
        let config = pass_context.read_config().await?;
        let mut reader = Reader::new(cluster, &name.namespace);
        let now = async { reader.read(&Declared::read(&chart)?, config.as_ref(), settings).await }.await;
        let is_edited = fields::generation(&chart) != fields::generation(began_with)
            || now.is_ok_and(|now| now.hash != *hash);
        let is_drift = reader.lagging(objects, settings.drift, &chart, config.as_ref()).is_some();
        if (is_edited && !is_drift) || super::suspended::why(global_suspend, &chart).is_some() {
            return Ok(Some(hook));
        }
    }
    let attempt = pass_context.attempt_log(&chart);
    let mut reporter = Reporter::new(outlets, name, chart, attempt);
    let reason = if *reporter.before.summary().0 == StatusReason::Installing {
        StatusReason::Installing
    } else {
        StatusReason::Upgrading
    };
    let pending = release.history().await?.latest;
    let waiting = Failure::waiting(reason, format!("helm waits for the hook {}", hook.note))
        .redacted(&secrets.redactor(&Vec::from_iter(&pending)));
    // A failure that is only being retried stays in the status.
    if !reporter.is_retrying() {
        reporter.status.notes.clone_from(&reporter.before.notes);
        reporter.fail(&waiting);
        reporter.write().await?;
    }
    Ok(None)
}
