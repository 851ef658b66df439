//! What the job image runs: klipper-helm's interface on the agent's own release logic.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::chart::executor::Executor;
use crate::chart::executor::converge::{Supervisor, converge};
use crate::chart::executor::job::plan::{
    EXTRAS, Extras, HOME, PATCHED, PATCHES_FILE, PROVENANCE_FILE, UNKNOWN_FLAG,
};
use crate::cluster::{Cluster, Kubeconfig, keep_connected};
use crate::helm::access::Access;
use crate::helm::execute::{self, Removal};
use crate::helm::inventory::{ReleaseInventory, kept_for_good};
use crate::helm::process::HelmProcess;
use crate::helm::program::Helm;
use crate::helm::provenance::Provenance;
use crate::helm::release::{Action, History, Release};
use crate::helm::source::Source;
use crate::helm::spec::{self, Spec, from_word};
use crate::helm::values::{self, Values};
use crate::helm::wanted::{Policy, Wanted};
use crate::machine::system_files::{Unreadable, if_present};
use crate::objects::Objects;
use crate::objects::drift::DriftTracker;
use crate::ownership::{PrunePolicy, Purpose};
use crate::runtime::{Failure, Note, Result, StatusReason};
use crate::settings::Settings;
use crate::subject::ChartName;

const CONNECT: Duration = Duration::from_secs(30);

/// Makes one attempt. Kubernetes restarts the container for the next.
/// Says whether it succeeded.
pub fn job_entry(args: &[String]) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Failure::from).and_then(|runtime| runtime.block_on(run(args))) {
        Ok(notes) => {
            notes.iter().for_each(|note| println!("{note}"));
            println!("done");
            true
        }
        Err(failure) => {
            eprintln!("Error: {failure}");
            false
        }
    }
}

fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn misuse(message: impl std::fmt::Display) -> Failure {
    Failure::invalid(StatusReason::InvalidSpec, message)
}

async fn run(args: &[String]) -> Result<Vec<Note>> {
    let (cluster, stop) = (Cluster::new(Default::default()), CancellationToken::new());
    let process = HelmProcess::new(&Settings::default(), std::env::temp_dir().join("manifestd-job"));
    let helm = Helm::new(Arc::new(process)).until(stop.clone());
    let driver = from_word(&env("HELM_DRIVER")).unwrap_or_default();
    let release = Release {
        cluster: cluster.clone(),
        helm,
        supply: Default::default(),
        name: env("NAME"),
        namespace: env("TARGET_NAMESPACE"),
        driver,
    };
    if release.name.is_empty() || release.namespace.is_empty() {
        return Err(misuse(
            "NAME and TARGET_NAMESPACE must be set; this command is the entry point of the job image",
        ));
    }
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        terminate.recv().await;
        stop.cancel();
    });
    tokio::spawn(keep_connected(cluster.clone(), Arc::new(Kubeconfig(Arc::default()))));
    if tokio::time::timeout(CONNECT, cluster.connected_after(0)).await.is_err() {
        let cause = cluster.link().outage.unwrap_or_default();
        return Err(Failure::retry(
            StatusReason::ClusterUnreachable,
            format!("the cluster is unreachable: {cause}"),
        ));
    }

    let (timeout, extras) =
        (spec::timeout(&env("TIMEOUT"))?, serde_json::from_str::<Extras>(&env(EXTRAS)).unwrap_or_default());
    let mut inventory = ReleaseInventory::new(
        &Objects::alone(&cluster),
        ChartName::new(&env("CHART_NAMESPACE"), &release.name),
    );
    let (objects, owner, signature, tracker) =
        (inventory.objects().clone(), inventory.owner(), release.signature(), DriftTracker::blind());
    let (writer, history) =
        (objects.writer(&cluster, &owner, &signature, &tracker), release.consistent_history().await?);
    let contents = release.all_contents(&history).await?;
    match args.split_first() {
        Some((verb, [])) if verb == "delete" => {
            let (mut removal, kept) =
                Removal::at_once(&writer, &contents.items, extras.prune_protected, timeout).await;
            execute::uninstall(&release, &history, &mut removal).await.map(|()| kept)
        }
        Some((verb, flags)) if verb == "install" => {
            let (mut wanted, mut notes) = (wanted(flags, &extras, timeout)?, Unattended::default());
            wanted.policy.retry_now = extras.found_revision == Some(history.number().unwrap_or(0));
            inventory.set_contents(&contents);
            let history =
                converge(&release, &mut wanted, &mut inventory, &mut Executor::Local, &mut notes).await?;
            // An agent that has started the Job does the pruning, as only it knows the other owners and the trials.
            if extras.found_revision.is_some() {
                return Ok(notes.0);
            }
            inventory.set_contents(&release.all_contents(&history).await?);
            inventory.settle();
            let policy = PrunePolicy {
                includes_protected: extras.prune_protected,
                ..PrunePolicy::new(Purpose::Recover)
            };
            let (changes, pruning) = inventory
                .prune(&writer, &mut Default::default(), &policy, false, &mut Default::default())
                .await?;
            Ok(notes
                .0
                .into_iter()
                .chain(changes.iter().filter_map(kept_for_good))
                .chain(pruning.failures)
                .collect())
        }
        _ => Err(misuse("the arguments must be `delete`, or `install` and its flags")),
    }
}

/// Permits every action, and gathers the remarks.
#[derive(Default)]
struct Unattended(Vec<Note>);

impl Supervisor for Unattended {
    async fn permit(&mut self, _: Action, _: &History, _: &Wanted, _: &ReleaseInventory) -> Result<()> {
        Ok(())
    }

    fn conclude(&mut self, _: Action, outcome: Result<Vec<Note>>) -> Result<()> {
        outcome.map(|notes| self.0.extend(notes))
    }
}

fn wanted(flags: &[String], extras: &Extras, timeout: Duration) -> Result<Wanted> {
    let is_set = |name| env(name) == "true";
    let mut access = Access {
        pass_credentials: is_set("AUTH_PASS_CREDENTIALS"),
        insecure: is_set("INSECURE_SKIP_TLS_VERIFY"),
        plain_http: is_set("PLAIN_HTTP"),
        ..Access::default()
    };
    let login: BTreeMap<_, _> = files("/auth", "")?.into_iter().collect();
    access.authenticate(|key| login.get(key).cloned());
    if let Some(config) = optional_file(&format!("{HOME}/.docker/config.json"))? {
        access.use_docker_config(&config);
    }
    files("/config", "ca-file.pem")?
        .iter()
        .chain(&files("/ca-files", "")?)
        .for_each(|(_, pem)| access.trust(pem));

    let mut values = Values::default();
    for (name, text) in files("/config", ".yaml")? {
        values.merge(values::parse(&name, &text)?);
    }
    let (name, repo, mut chart) = (env("NAME"), env("REPO"), env("CHART"));
    if chart.contains("%{KUBERNETES_API}%") {
        // Under helm-controller, k3s serves static charts itself.
        let (host, port) = (env("KUBERNETES_SERVICE_HOST"), env("KUBERNETES_SERVICE_PORT"));
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        chart = chart.replace("%{KUBERNETES_API}%", &address);
        access.trust(&file("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt".as_ref())?);
    }
    let content = optional_file(&format!("/chart/{name}.tgz.base64"))?.unwrap_or_default();
    let mut spec = Spec {
        chart: chart.strip_prefix(&format!("{name}/")).filter(|_| !repo.is_empty()).unwrap_or(&chart).into(),
        chart_content: String::from_utf8_lossy(&content).into_owned(),
        version: env("VERSION"),
        repo,
        ..Spec::default()
    };
    read_flags(flags, &mut spec, &mut values)?;

    let patches = match flags.iter().any(|flag| flag == PATCHED) {
        true => serde_json::from_slice(&file(&Path::new("/config").join(PATCHES_FILE))?)
            .map_err(|_| misuse("the patches are unclear; use the job image of the agent's version"))?,
        false => Vec::new(),
    };
    let provenance = std::fs::read(Path::new("/config").join(PROVENANCE_FILE)).unwrap_or_default();
    let failure_policy =
        extras.failure_policy.or_else(|| from_word(&env("FAILURE_POLICY"))).unwrap_or_default();
    let mut wanted = Wanted {
        source: Source::of(&spec)?,
        static_archive: None,
        access,
        pin: None,
        values: values.clone(),
        patches,
        provenance: serde_json::from_slice(&provenance).unwrap_or_else(|_| Provenance::unknown()),
        hash: env("CONFIG_HASH"),
        declared_in: env("CHART_NAMESPACE"),
        create_namespace: spec.create_namespace,
        take_ownership: spec.take_ownership,
        server_side: from_word(&env("SERVER_SIDE")).unwrap_or_default(),
        force_conflicts: is_set("FORCE_CONFLICTS"),
        timeout,
        policy: Policy { failure_policy, on_failure: extras.on_failure, retry_now: false },
        allowances: extras.allowances.clone(),
        holds_lapsed_values: false,
        needs_proof: extras.needs_proof,
        staleness: None,
        prune_protected: extras.prune_protected,
        undo_foreign_revisions: false,
    };
    if wanted.hash.is_empty() {
        wanted.seal(&values);
    }
    Ok(wanted)
}

fn read_flags(flags: &[String], spec: &mut Spec, values: &mut Values) -> Result<()> {
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let mut value = || flags.next().ok_or_else(|| misuse(format!("{flag} needs a value")));
        match flag.as_str() {
            "--create-namespace" => spec.create_namespace = true,
            "--take-ownership" => spec.take_ownership = true,
            // It always does.
            "--reset-values" => {}
            PATCHED => {}
            "--namespace" => drop(value()?),
            "--version" => spec.version = value()?.clone(),
            "--set" | "--set-string" => {
                let (key, text) =
                    split_entry(value()?).ok_or_else(|| misuse(format!("{flag} needs KEY=VALUE")))?;
                let number = text.parse::<i64>().ok().filter(|_| flag == "--set");
                values.set(key, &number.map_or_else(|| text.into(), Value::from))?;
            }
            _ => return Err(misuse(UNKNOWN_FLAG)),
        }
    }
    Ok(())
}

/// At the first `=` that is not escaped.
fn split_entry(entry: &str) -> Option<(&str, &str)> {
    let mut escaped = false;
    entry.split_once(|c| {
        let splits = c == '=' && !escaped;
        escaped = c == '\\' && !escaped;
        splits
    })
}

fn unreadable(error: Unreadable) -> Failure {
    Failure::retry(StatusReason::HelmNotStarted, error)
}

fn file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| unreadable(Unreadable::new(path, error)))
}

/// A file that is mounted only if the chart needs it.
fn optional_file(path: &str) -> Result<Option<Vec<u8>>> {
    if_present(path.as_ref(), std::fs::read(path)).map_err(unreadable)
}

/// The name and content of the files in a mount whose names end in `suffix`, by name.
fn files(folder: &str, suffix: &str) -> Result<Vec<(String, Vec<u8>)>> {
    let mut found = Vec::new();
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    for entry in if_present(folder.as_ref(), entries).map_err(unreadable)?.unwrap_or_default() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(suffix) && !name.starts_with("..") {
            found.push((name, file(&entry.path())?));
        }
    }
    found.sort();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_the_flags_that_helm_controller_passes() {
        let flags = r"--namespace a --take-ownership --set a\=b=3 --set on=true --set-string n=3 --set-string l=x\,y=z";
        let (mut spec, mut values) = Default::default();
        read_flags(&flags.split(' ').map(String::from).collect::<Vec<_>>(), &mut spec, &mut values).unwrap();
        assert_eq!(values.tree(), &json!({"a=b": 3, "on": true, "n": "3", "l": "x,y=z"}));
        assert!(spec.take_ownership && !spec.create_namespace);
        assert!(read_flags(&["--post-renderer".into()], &mut spec, &mut values).is_err());
    }
}
