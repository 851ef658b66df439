//! The released API, as an embedding program uses it. If this stops compiling, so do such programs.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use futures::Stream;
use manifestd::{
    Agent, Change, DriftMode, FileRemoval, Finding, HelmExecutor, Item, Kind, Preflight, Reason, Remark,
    RequestError, Settings, StartError, State, Status,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

const _: fn() -> ExitCode = manifestd::main;

/// Never run. `Send` lets a program spawn these calls.
fn _agent(settings: Settings) -> impl Future<Output = Result<(), StartError>> + Send {
    fn shareable<T: Send + Sync + 'static>() {}
    fn error<T: Error + Send + Sync + 'static>() {}
    shareable::<Agent>();
    error::<StartError>();
    error::<RequestError>();
    async {
        let agent: Agent = Agent::start(settings).await?;
        let (): () = agent.rescan();
        let _: bool = agent.is_healthy().await;
        let _: String = agent.summary();
        let _: Result<(), Vec<String>> = agent.converge(Duration::ZERO).await;
        let _: &'static str = agent.failed().await;
        let status: Status = agent.status();
        let _: Option<(&String, &Option<String>, manifestd::SiteState)> = status
            .site
            .as_ref()
            .map(|site: &manifestd::SiteStatus| (&site.revision, &site.label, site.state));
        let _: Option<Change> = futures::StreamExt::next(&mut agent.changes()).await;
        let _: Result<_, RequestError> = agent.wait(&["a"], Duration::ZERO).await.map(|it| it == status);
        let _: String = agent.metrics();
        let _: Option<Preflight> = agent.preflight(&[], Some("1.34")).await.ok();
        let (): () = agent.stop().await;
        Ok(())
    }
}

/// Never run. The stream outlives the borrow of the agent.
fn _changes(agent: &Agent) -> impl Stream<Item = Change> + Send + Unpin + use<> {
    agent.changes()
}

/// Never run.
fn _status(status: Status, item: Item, change: Change) {
    fn plain<T: Debug + Clone + Eq + Send + Sync + 'static>(_: &T) {}
    plain(&(status.clone(), item.clone(), change.clone()));
    let _: bool = status.is_ready();
    let _: (Vec<String>, Vec<Item>) = (status.obstacles, status.items);
    let _: [String; 4] = [item.namespace, item.name, item.reason, item.message];
    let _: (Kind, State, bool, Option<String>) = (item.kind, item.state, item.permanent, item.file);
    if let Change::Updated(item) | Change::Removed(item) = change {
        let _: Item = item;
    }
}

/// Never run.
fn _preflight(preflight: Preflight, finding: Finding, remark: Remark) {
    fn report<T: Debug + Default + Serialize + DeserializeOwned + Send + Sync>() {}
    fn line<T: Debug + Ord + Serialize + DeserializeOwned + Send + Sync>() {}
    report::<Preflight>();
    line::<(Finding, Remark, Reason)>();
    let _: Vec<Finding> = preflight.findings;
    let _: [Vec<Remark>; 3] = [preflight.replaced, preflight.pruned, preflight.notes];
    let _: (String, usize, usize) = (preflight.kube_version, preflight.files, preflight.charts);
    let _: ([String; 3], Reason) = ([finding.subject, finding.object, finding.message], finding.reason);
    let _: [String; 3] = [remark.subject, remark.object, remark.message];
}

#[test]
fn settings_keep_their_fields_types_and_defaults() {
    fn is<T: PartialEq + Debug>(field: T, default: T) {
        assert_eq!(field, default);
    }
    fn plain<T: Clone + Debug + Default + Send + Sync>() -> T {
        T::default()
    }
    let settings: Settings = plain();
    is::<PathBuf>(settings.manifests_dir, "/var/lib/manifestd/manifests".into());
    is::<PathBuf>(settings.state_dir, "/var/lib/manifestd/state".into());
    is::<PathBuf>(settings.static_dir, "/var/lib/manifestd/static".into());
    is::<Option<PathBuf>>(settings.kubeconfig, None);
    is::<Vec<String>>(settings.disable, Vec::new());
    is::<FileRemoval>(settings.on_file_removal, FileRemoval::Keep);
    is::<DriftMode>(settings.drift, DriftMode::Correct);
    is::<BTreeMap<String, String>>(settings.vars, BTreeMap::new());
    is::<Option<PathBuf>>(settings.helm_binary, None);
    is::<HelmExecutor>(settings.helm_executor, HelmExecutor::Local);
    is::<bool>(settings.adopt, false);
    is::<Option<SocketAddr>>(settings.metrics_addr, None);
    is::<Vec<PathBuf>>(settings.vendor_dirs, vec!["/usr/share/manifestd".into()]);
    is::<Option<PathBuf>>(settings.beside_dir, None);
    is::<Duration>(settings.prune_delay, Duration::from_secs(10));
    is::<Option<PathBuf>>(settings.age_key_file, None);
    is::<Option<PathBuf>>(settings.registries, None);
    is::<u64>(settings.helm_memory, 2 << 30);
    is::<usize>(settings.helm_processes, 12);
    let names: [String; 2] = [settings.node_name, settings.job_image];
    assert!(names.iter().all(|name| !name.is_empty()));
}

#[test]
fn choices_keep_their_variants_and_words() {
    fn written<T: Copy + Eq + Debug + Serialize + DeserializeOwned>(choice: T, word: &str) {
        assert_eq!(json!(choice), word);
        assert_eq!(serde_json::from_value::<T>(json!(word)).unwrap(), choice);
    }
    written(FileRemoval::Keep, "keep");
    written(FileRemoval::Prune, "prune");
    written(DriftMode::Correct, "correct");
    written(DriftMode::Warn, "warn");
    written(DriftMode::Off, "off");
    written(HelmExecutor::Local, "local");
    written(HelmExecutor::Job, "job");
    written(HelmExecutor::None, "none");
    fn key<T: Ord + std::hash::Hash + Default>() {}
    key::<(Kind, State)>();
    written(Kind::Addon, "Addon");
    written(Kind::HelmChart, "HelmChart");
    written(State::Ready, "Ready");
    written(State::Pending, "Pending");
    written(State::Failed, "Failed");
    written(State::NoFile, "NoFile");
    written(State::Skipped, "Skipped");
    written(State::Disabled, "Disabled");
    written(State::Suspended, "Suspended");
    written(State::Superseded, "Superseded");
    written(State::Unmanaged, "Unmanaged");
    written(Reason::RemovedApi, "RemovedApi");
    written(Reason::KubeVersion, "KubeVersion");
    written(Reason::PatchLapses, "PatchLapses");
    written(Reason::ValueLapses, "ValueLapses");
    written(Reason::CrdDataLoss, "CrdDataLoss");
    written(Reason::RenderFailed, "RenderFailed");
    written(Reason::ChartUnavailable, "ChartUnavailable");
    written(Reason::ShadowedChanged, "ShadowedChanged");
    written(Reason::TakeoverChanges, "TakeoverChanges");
}

#[tokio::test]
async fn what_comes_from_memory_is_checked_and_never_printed() {
    let (dir, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
    settings.state_dir = dir.path().into();
    settings.set_kubeconfig("token: hunter2");
    settings.add_vendor_file("manifests/../../escape.yaml", "");
    assert!(!format!("{settings:?}").contains("hunter2"));
    let error = Agent::start(settings).await.err().unwrap().to_string();
    assert!(error.contains("escape.yaml must lie below manifests/ or static/"), "{error}");
}
