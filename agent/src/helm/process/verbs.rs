//! Spells each verb as a command line of helm.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::filter::Filter;
use super::limits::Awaits;
use super::sandbox::Sandbox;
use super::{HelmProcess, Output, Run};
use crate::helm::program::{
    ApplyMethod, Deploy, Exit, HelmProgram, Pull, Rollback, RunKind, Step, Target, Template,
};
use crate::helm::spec::word;
use crate::runtime::{Result, StatusReason};

/// The time that helm gets besides its waits for hooks.
const WORKING_TIME: Duration = Duration::from_secs(60);
const RENDERING_TIME: Duration = Duration::from_secs(120);

impl HelmProgram for HelmProcess {
    fn major_version<'a>(&'a self, stop: &'a CancellationToken) -> BoxFuture<'a, Result<u32>> {
        async { self.until(stop).major().await }.boxed()
    }

    fn deploy<'a>(&'a self, verb: Deploy<'a>, stop: &'a CancellationToken) -> BoxFuture<'a, Result<Exit>> {
        async { deploy(&self.until(stop), verb).await }.boxed()
    }

    fn rollback<'a>(
        &'a self,
        verb: Rollback<'a>,
        stop: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<Exit>> {
        async { rollback(&self.until(stop), verb).await }.boxed()
    }

    fn uninstall<'a>(
        &'a self,
        target: Target<'a>,
        stop: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<Exit>> {
        async { uninstall(&self.until(stop), target).await }.boxed()
    }

    fn template<'a>(
        &'a self,
        verb: Template<'a>,
        stop: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<Exit>> {
        async { template(&self.until(stop), verb).await }.boxed()
    }

    fn pull<'a>(&'a self, verb: Pull<'a>, stop: &'a CancellationToken) -> BoxFuture<'a, Result<Bytes>> {
        async move { super::pull::pull(&self.until(stop), verb.source, verb.access, verb.timeout).await }
            .boxed()
    }
}

async fn deploy(helm: &HelmProcess, verb: Deploy<'_>) -> Result<Exit> {
    let sandbox = helm.sandbox()?;
    let name = match (&verb.run, verb.step) {
        (RunKind::Files, _) => "template",
        (_, Step::Install { .. }) => "install",
        (_, Step::Upgrade { .. }) => "upgrade",
    };
    let mut run = command(&sandbox, name, verb.reason(), &verb.target)?;
    let labels: Vec<_> = verb.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    run.flag("labels", labels.join(","));
    run.flag("values", sandbox.write("values.json", &verb.values)?);
    run.flag("skip-crds", true).flag("skip-schema-validation", !verb.check_values_schema);
    run.flag("disable-openapi-validation", !verb.check_objects);
    run.flag("take-ownership", verb.take_ownership);
    match (&verb.run, verb.step) {
        (RunKind::Files, step) => {
            run.flag("is-upgrade", matches!(step, Step::Upgrade { .. }));
            run.flag("dry-run", "server").flag("debug", true);
        }
        (_, Step::Upgrade { history_max }) => {
            // Without this, no values would mean the old ones.
            run.flag("reset-values", true).flag("history-max", history_max);
        }
        (_, Step::Install { replace, create_namespace }) => {
            run.flag("replace", replace).flag("create-namespace", create_namespace);
        }
    }
    if verb.run == RunKind::DryRun {
        run.flag("dry-run", "server").flag("output", "json");
    }
    let is_v4 = helm.major().await? >= 4;
    if is_v4 {
        choose_apply_method(&mut run, verb.method);
    }
    let filter = match verb.post_renderer {
        Some(post_renderer) => Some((Filter::attach(&sandbox, &mut run, is_v4)?, post_renderer)),
        None => None,
    };
    run.collect_less_for(verb.chart.len() + verb.values.len());
    run.operands(&[verb.target.name, &sandbox.write("chart.tgz", verb.chart)?]);
    let filtering = async {
        if let Some((mut filter, post_renderer)) = filter {
            filter.serve(post_renderer).await?;
            // Helm has yet to read from the filter's pipes.
            std::future::pending::<()>().await;
        }
        std::future::pending().await
    };
    tokio::select! {
        output = helm.output(&sandbox, run) => {
            let output = output?;
            Ok(if verb.run == RunKind::Files { files_or_error(output) } else { output.into_exit() })
        }
        failed = filtering => failed,
    }
}

async fn rollback(helm: &HelmProcess, verb: Rollback<'_>) -> Result<Exit> {
    let sandbox = helm.sandbox()?;
    let mut run = command(&sandbox, "rollback", StatusReason::RollbackFailed, &verb.target)?;
    if helm.major().await? >= 4 {
        choose_apply_method(&mut run, verb.method);
    }
    run.flag("history-max", verb.history_max).operands(&[verb.target.name, &verb.to.to_string()]);
    Ok(helm.output(&sandbox, run).await?.into_exit())
}

async fn uninstall(helm: &HelmProcess, target: Target<'_>) -> Result<Exit> {
    let sandbox = helm.sandbox()?;
    let mut run = command(&sandbox, "uninstall", StatusReason::UninstallFailed, &target)?;
    run.operands(&[target.name]);
    Ok(helm.output(&sandbox, run).await?.into_exit())
}

async fn template(helm: &HelmProcess, verb: Template<'_>) -> Result<Exit> {
    helm.major().await?;
    let sandbox = helm.sandbox()?;
    let mut run = Run::new(StatusReason::RenderFailed, RENDERING_TIME, &["template"]);
    for version in verb.api_versions {
        run.flag("api-versions", version);
    }
    if let Some(version) = verb.kube_version {
        run.flag("kube-version", version);
    }
    run.flag("namespace", verb.namespace).flag("is-upgrade", verb.is_upgrade);
    run.flag("values", sandbox.write("values.json", &verb.values)?);
    // The agent runs no tests.
    run.flag("skip-tests", true).flag("skip-schema-validation", !verb.check_values_schema);
    if let Some(kubeconfig) = &verb.kubeconfig {
        run.flag("kubeconfig", sandbox.write("kubeconfig", kubeconfig)?);
        run.flag("dry-run", "server").flag("debug", true);
    }
    run.collect_less_for(verb.chart.len() + verb.values.len());
    run.operands(&[verb.name, &sandbox.write("chart.tgz", verb.chart)?]);
    let output = helm.output(&sandbox, run).await?;
    Ok(if verb.kubeconfig.is_some() { files_or_error(output) } else { output.into_exit() })
}

/// Helm prints the files as it fails on the one that is not YAML.
fn files_or_error(output: Output) -> Exit {
    if output.stdout.trim_ascii().is_empty() { output.into_exit() } else { Exit::Printed(output.stdout) }
}

/// A command on a release. It gets the cluster's credentials and no proxy.
fn command(sandbox: &Sandbox, name: &str, reason: StatusReason, target: &Target<'_>) -> Result<Run> {
    // The timeout is for each hook, of which a template can make several.
    let waits = u32::try_from(target.hooks).unwrap_or(u32::MAX).clamp(1, 50);
    let mut run = Run::new(reason, target.timeout * waits + WORKING_TIME, &[name]);
    run.awaits = if target.hooks > 0 { Awaits::Hooks } else { Awaits::Nothing };
    // As a flag, so that helm fails rather than fall back to any other cluster.
    run.flag("kubeconfig", sandbox.write("kubeconfig", &target.kubeconfig)?);
    run.flag("namespace", target.namespace);
    run.flag("timeout", format!("{}ms", target.timeout.as_millis().max(1)));
    run.env.push(("HELM_DRIVER".into(), word(target.driver)));
    // The sandbox is used once, so a file for each API group would only cost time and wear the disk.
    run.env.push(("KUBECACHEDIR".into(), "/dev/null".into()));
    Ok(run)
}

/// Always spelled out: Helm 4 refuses to force conflicts where `auto` means a client-side apply.
fn choose_apply_method(run: &mut Run, method: ApplyMethod) {
    run.flag("server-side", method.server_side);
    run.flag("force-conflicts", method.server_side && method.force_conflicts);
}
