//! Downloads a chart. These processes get the proxy and the repository's credentials, in files, and no
//! kubeconfig; the ones that install get the kubeconfig and no proxy.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

use super::limits::Awaits;
use super::sandbox::Sandbox;
use super::{HelmProcess, Run};
use crate::helm::access::{Access, SHORTEST_LIMIT, proxy_variables, registry_config};
use crate::helm::package::host_of;
use crate::helm::source::{LARGEST, Source};
use crate::machine::system_files::if_present;
use crate::runtime::{Failure, Result, StatusReason};

/// What `SSL_CERT_FILE` names. As in Go, a file that does not exist leaves the system's own in force.
fn system_authorities() -> Result<Option<Vec<u8>>> {
    let Some(path) = std::env::var_os("SSL_CERT_FILE") else { return Ok(None) };
    if_present(path.as_ref(), std::fs::read(&path))
        .map_err(|error| Failure::retry(StatusReason::FetchFailed, format!("SSL_CERT_FILE: {error}")))
}

/// The archive of a `source` in a repository or at a URL.
pub async fn pull(helm: &HelmProcess, source: &Source, access: &Access, timeout: Duration) -> Result<Bytes> {
    let sandbox = helm.sandbox()?;
    let file = |name, pem: &str| if pem.is_empty() { Ok(String::new()) } else { sandbox.write(name, pem) };
    let tls = [
        ("ca-file", "caFile", file("ca.pem", &access.ca)?),
        ("cert-file", "certFile", file("client.pem", &access.client_certificate)?),
        ("key-file", "keyFile", file("client.key", &access.client_key)?),
    ];
    let mut env = proxy_variables();
    env.push(("HELM_REPOSITORY_CONFIG".into(), Sandbox::path("repositories.json")));
    env.push(("HELM_REPOSITORY_CACHE".into(), sandbox.make_folder("indexes")?));
    if let Some(bundle) = system_authorities()? {
        env.push(("SSL_CERT_FILE".into(), sandbox.write("system.pem", bundle)?));
    }
    let awaits = Awaits::Host(host_of(source).into());
    let command = |args| Run {
        env: env.clone(),
        awaits: awaits.clone(),
        ..Run::new(StatusReason::FetchFailed, timeout.max(SHORTEST_LIMIT), args)
    };
    let add_repository = |url: &str| {
        let mut entry = json!({
            "name": "repo", "url": url, "username": access.username, "password": access.password,
            "pass_credentials_all": access.pass_credentials, "insecure_skip_tls_verify": access.insecure,
        });
        tls.iter().for_each(|(_, key, path)| entry[key] = path.as_str().into());
        sandbox.write("repositories.json", json!({"repositories": [entry]}).to_string())
    };

    let mut pull = command(&["pull"]);
    pull.flag("destination", sandbox.make_folder("pulled")?);
    // A repository's index may point into a registry.
    pull.flag("registry-config", sandbox.write("registries.json", registry_config(source, access))?);
    pull.flag("plain-http", access.plain_http);
    // Beside any TLS flag helm ignores --plain-http. The repository's entry has the certificates too, but
    // only the flag turns off the check of an archive's server.
    let is_plain_repo = matches!(source, Source::Repo { url, .. } if url.starts_with("http://"));
    pull.flag("insecure-skip-tls-verify", access.insecure && !(access.plain_http && is_plain_repo));
    for (flag, _, path) in &tls {
        if !path.is_empty() && !access.plain_http {
            pull.flag(flag, path);
        }
    }
    match source {
        Source::Repo { url, chart, version } => {
            add_repository(url)?;
            update_index(helm, &sandbox, command(&["repo", "update"])).await?;
            pull.flag("version", version).operands(&[&format!("repo/{chart}")]);
        }
        Source::Url(url) => {
            // An index of one chart keeps the URL and the password off the command line.
            add_repository(url)?;
            let entry = json!({"apiVersion": "v2", "name": "chart", "version": "1.0.0", "urls": [url]});
            let index = json!({"apiVersion": "v1", "entries": {"chart": [entry]}});
            sandbox.write("indexes/repo-index.yaml", index.to_string())?;
            pull.operands(&["repo/chart"]);
        }
        Source::Oci { .. } | Source::Content(_) | Source::Static(_) => {
            return Err(Failure::invalid(
                StatusReason::FetchFailed,
                "the chart is not in a repository or at a URL",
            ));
        }
    }
    let Err(mut failure) = helm.run(&sandbox, pull).await else {
        return Ok(sandbox.read_result("pulled", LARGEST + 1)?.into());
    };
    // That advice is about a cache that is new each time.
    failure.message = failure.message.replace(" (try 'helm repo update')", "");
    if let Source::Repo { chart, .. } = source
        && ["not found in", "no chart version found"].iter().any(|sign| failure.message.contains(sign))
        && let Some(newest) = newest_versions(helm, &sandbox, command(&["search", "repo"]), chart).await
    {
        failure.message +=
            &format!("; set spec.version to one that exists, of which the newest are {newest}");
    }
    Err(failure.during("cannot fetch the chart"))
}

async fn newest_versions(
    helm: &HelmProcess,
    sandbox: &Sandbox,
    mut search: Run,
    chart: &str,
) -> Option<String> {
    let name = format!("repo/{chart}");
    search.flag("versions", true).flag("output", "json").operands(&[&name]);
    let found: Vec<Value> = serde_json::from_slice(&helm.run(sandbox, search).await.ok()?).ok()?;
    let versions =
        found.iter().filter(|entry| entry["name"] == name).filter_map(|entry| entry["version"].as_str());
    Some(versions.take(5).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

/// Helm says why on stdout, and some versions then exit with 0.
async fn update_index(helm: &HelmProcess, sandbox: &Sandbox, run: Run) -> Result<()> {
    let output = helm.output(sandbox, run).await?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let cause = stdout.split_once("Unable to get an update").and_then(|(_, rest)| rest.lines().nth(1));
    match cause {
        Some(cause) => Err(Failure::retry(StatusReason::FetchFailed, cause.trim())),
        None => output.into_exit().into_result(StatusReason::FetchFailed).map(drop),
    }
    .map_err(|failure| failure.during("cannot read the index of spec.repo"))
}
