//! The Job and its helpers, as objects.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::jobs::{CHART_LABEL, FINGERPRINT, FOUND_REVISION, Jobs, MADE_FOR, Verb, jobs};
use super::network::ApiAddress;
use crate::digest::Digest;
use crate::helm::access::{proxy_variables, registry_config};
use crate::helm::execute::Removal;
use crate::helm::release::archives::ForJob;
use crate::helm::release::{History, Release, RevisionStatus};
use crate::helm::source::Source;
use crate::helm::spec::{FailurePolicy, OnFailure, Spec, word};
use crate::helm::values::merge;
use crate::helm::wanted::{Allowances, Wanted};
use crate::runtime::{Failure, Result, StatusReason};

pub const HOME: &str = "/home/klipper-helm";
pub const EXTRAS: &str = "MANIFESTD_JOB";
pub const UNKNOWN_FLAG: &str = "an argument is not one of klipper-helm's flags";
const LOGINS: &str = "docker-config.json";
/// Says that the mount of the values has patches. An image that knows no patches refuses it.
pub const PATCHED: &str = "--patched";
pub const PATCHES_FILE: &str = "patches.json";
/// Says which inputs are secret. Without it, the job image takes them all for secret.
pub const PROVENANCE_FILE: &str = "provenance.json";
/// It must not crowd the values out of their Secret.
const LARGEST_PROVENANCE: usize = 16 << 10;
const LARGEST_CONFIG_MAP: usize = 1 << 20;
const DEFAULT_RETRIES: i32 = 1000;

/// What klipper-helm's interface cannot say. Other images ignore it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Extras {
    pub failure_policy: Option<FailurePolicy>,
    pub on_failure: Option<OnFailure>,
    #[serde(skip_serializing_if = "Allowances::are_none")]
    pub allowances: Allowances,
    pub prune_protected: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_proof: bool,
    /// A failure up to this revision came before the Job, which is the next try. Only the agent sets it.
    pub found_revision: Option<u64>,
}

pub struct Plan<'a> {
    jobs: Jobs<'a>,
    spec: &'a Spec,
    image: &'a str,
    verb: Verb,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    extras: Extras,
    /// Stands for the content of the mounts.
    mounted: Digest,
    /// For a pod on the host's network.
    api: Option<ApiAddress>,
    /// The Docker configuration, where `authSecret` is for a registry. klipper-helm uses that for repositories only.
    logins: Option<String>,
    unproxied: BTreeSet<String>,
}

impl<'a> Plan<'a> {
    pub fn new(jobs: Jobs<'a>, spec: &'a Spec, release: &Release, default_image: &'a str) -> Self {
        let image = Some(spec.job_image.trim()).filter(|image| !image.is_empty()).unwrap_or(default_image);
        let (args, env, extras, mounted, api, logins, unproxied) = Default::default();
        let mut plan = Self {
            jobs,
            spec,
            image,
            verb: Verb::Install,
            args,
            env,
            extras,
            mounted,
            api,
            logins,
            unproxied,
        };
        plan.env.extend(proxy_variables());
        plan.set("NAME", &release.name);
        plan.set("CHART_NAMESPACE", jobs.namespace);
        plan.set("TARGET_NAMESPACE", &release.namespace);
        plan.set("HELM_DRIVER", word(release.driver));
        plan.set("HELM_VERSION", &spec.helm_version);
        let credentials = jobs.cluster.credentials().ok().filter(|_| spec.bootstrap);
        if let Some(api) = credentials.and_then(|credentials| ApiAddress::of(&credentials)) {
            plan.set("KUBERNETES_SERVICE_HOST", &api.host);
            plan.set("KUBERNETES_SERVICE_PORT", api.port);
            plan.set("BOOTSTRAP", true);
            plan.api = Some(api);
        }
        plan
    }

    /// Keeps the requests to these hosts and ranges from the proxy. They are no part of the fingerprint.
    pub fn bypassing(self, unproxied: BTreeSet<String>) -> Self {
        Self { unproxied, ..self }
    }

    fn extend_no_proxy(&mut self) {
        if self.unproxied.is_empty() {
            return;
        }
        let given = ["NO_PROXY", "no_proxy"].into_iter().find_map(|name| self.env.get(name));
        let all = given.into_iter().chain(&self.unproxied).chain(self.api.as_ref().map(|api| &api.host));
        let all = all.map(String::as_str).collect::<Vec<_>>().join(",");
        ["NO_PROXY", "no_proxy"].into_iter().for_each(|name| self.set(name, &all));
    }

    pub fn is_for_klipper_helm(&self) -> bool {
        self.image.contains("klipper-helm")
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.into(), value.to_string());
    }

    fn pin_version(&mut self, version: &str) {
        self.set("VERSION", version);
        if let Some(flag) = self.args.iter().position(|arg| arg == "--version") {
            self.args.drain(flag..=flag + 1);
        }
        self.args.extend(["--version".into(), version.into()]);
    }

    pub fn delete(mut self, removal: &Removal<'_>) -> Self {
        self.set("TIMEOUT", format!("{}ms", removal.timeout.as_millis()));
        self.extras.prune_protected = removal.policy.includes_protected;
        Self { verb: Verb::Delete, args: vec!["delete".into()], ..self }
    }

    pub fn install(mut self, wanted: &Wanted) -> Self {
        let name = self.jobs.chart;
        let (repo, chart, version) = match &wanted.source {
            Source::Repo { url, chart, version } => {
                (url.as_str(), format!("{name}/{chart}"), version.as_str())
            }
            Source::Oci { reference, version } => ("", reference.clone(), version.as_str()),
            Source::Url(url) => ("", url.clone(), ""),
            Source::Content(_) | Source::Static(_) => ("", String::new(), ""),
        };
        self.set("REPO", repo);
        self.set("CHART", chart);
        self.set("VERSION", version);
        self.set("TIMEOUT", format!("{}ms", wanted.timeout.as_millis()));
        self.set("CONFIG_HASH", &wanted.hash);
        self.set("SERVER_SIDE", word(wanted.server_side));
        self.set("AUTH_PASS_CREDENTIALS", wanted.access.pass_credentials);
        self.set("INSECURE_SKIP_TLS_VERIFY", wanted.access.insecure && !is_plain(wanted));
        self.set("PLAIN_HTTP", wanted.access.plain_http);

        let mut args = vec!["install".into(), "--namespace".into(), self.env["TARGET_NAMESPACE"].clone()];
        args.extend(wanted.create_namespace.then(|| "--create-namespace".into()));
        args.extend(wanted.take_ownership.then(|| "--take-ownership".into()));
        args.extend((!wanted.patches.is_empty()).then(|| PATCHED.into()));
        if !version.is_empty() {
            args.extend(["--version".into(), version.into()]);
        }
        // All values are in a file. This only tells helm which of them are integers.
        args.extend(
            wanted.values.integers().flat_map(|(path, number)| ["--set".into(), format!("{path}={number}")]),
        );
        let extras = Extras {
            failure_policy: Some(wanted.policy.failure_policy),
            on_failure: wanted.policy.on_failure,
            allowances: wanted.allowances.clone(),
            prune_protected: wanted.prune_protected,
            needs_proof: wanted.needs_proof,
            found_revision: None,
        };
        let mounted = match &wanted.patches[..] {
            [] => Digest::of_json(&wanted.access),
            patches => Digest::of_json(&(&wanted.access, patches)),
        };
        let has_login = matches!(wanted.source, Source::Oci { .. }) && !wanted.access.password.is_empty();
        let logins = has_login.then(|| registry_config(&wanted.source, &wanted.access));
        Self { args, extras, logins, mounted, ..self }
    }

    /// Differs between Jobs that might end differently.
    pub fn fingerprint(&self) -> String {
        let retries = self.spec.back_off_limit;
        Digest::of_json(&(self.pod(&self.env), &self.extras, self.mounted, retries)).to_string()
    }

    /// In the order of `Jobs::helpers`, then the Job. `wanted` is `None` for an uninstall.
    pub fn objects(
        mut self,
        wanted: Option<&Wanted>,
        chart: &ForJob,
        history: &History,
    ) -> Result<Vec<Value>> {
        let (fingerprint, found) = (self.fingerprint(), history.number().unwrap_or(0));
        let (mut config, mut content) = (json!({}), json!({}));
        if let Some(wanted) = wanted {
            config["values-0-000-HelmChart.yaml"] = BASE64_STANDARD.encode(wanted.values.file()).into();
            if !wanted.patches.is_empty() {
                config[PATCHES_FILE] = BASE64_STANDARD.encode(json!(wanted.patches).to_string()).into();
            }
            let provenance = json!(wanted.provenance).to_string();
            if provenance.len() <= LARGEST_PROVENANCE {
                config[PROVENANCE_FILE] = BASE64_STANDARD.encode(provenance).into();
            }
            if let Some(logins) = &self.logins {
                config[LOGINS] = BASE64_STANDARD.encode(logins).into();
            }
            // Given no values, an upgrade keeps the old ones. An install does not know this flag.
            if wanted.values.tree() == &json!({}) && history.may_hold_values() {
                self.args.push("--reset-values".into());
            }
            if !wanted.access.ca.is_empty() && !is_plain(wanted) {
                config["ca-file.pem"] = BASE64_STANDARD.encode(&wanted.access.ca).into();
            }
            match chart {
                ForJob::Archive(archive) => {
                    ["REPO", "CHART", "VERSION"].into_iter().for_each(|name| self.set(name, ""));
                    content[format!("{}.tgz.base64", self.jobs.chart)] = encode_archive(archive)?.into();
                }
                ForJob::Tag(tag) => self.pin_version(&tag.replace('_', "+")),
                ForJob::Download => {}
            }
            // Never `reinstall`, on which klipper-helm uninstalls whatever has failed. With `abort` it would
            // not touch a release that failed before this Job.
            let has_failed = history
                .latest
                .as_ref()
                .is_some_and(|latest| latest.revision.status == RevisionStatus::Failed);
            let aborts = wanted.policy.failure_policy == FailurePolicy::Abort && !has_failed;
            self.set("FAILURE_POLICY", if aborts { "abort" } else { "retry" });
            self.set("FORCE_CONFLICTS", wanted.force_conflicts && history.is_server_side(wanted));
        }
        self.extend_no_proxy();
        self.extras.found_revision = Some(found);
        self.set(EXTRAS, json!(self.extras));

        let [account, ..] = self.jobs.helpers().map(|(_, name)| name);
        let bodies = [
            json!({"automountServiceAccountToken": true}),
            json!({
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.jobs.namespace}],
            }),
            json!({"type": "Opaque", "data": config}),
            json!({"data": content}),
            json!({
                "metadata": {
                    "labels": {CHART_LABEL: self.jobs.chart},
                    "annotations": {FINGERPRINT: fingerprint, FOUND_REVISION: found.to_string()},
                },
                "spec": {
                    "backoffLimit": self.spec.back_off_limit.unwrap_or(DEFAULT_RETRIES),
                    "template": {"metadata": {"labels": {CHART_LABEL: self.jobs.chart}}, "spec": self.pod(&self.env)},
                },
            }),
        ];
        let named = self.jobs.helpers().into_iter().chain([(jobs(), self.jobs.name(self.verb))]);
        let objects = named.zip(bodies).map(|((resource, name), mut object)| {
            let metadata = json!({"name": name, "annotations": {MADE_FOR: self.jobs.mark()}});
            merge(
                &mut object,
                json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}),
            );
            object
        });
        Ok(objects.collect())
    }

    fn pod(&self, env: &BTreeMap<String, String>) -> Value {
        let spec = self.spec;
        let [account, _, values, content] = self.jobs.helpers().map(|(_, name)| name);
        let scratch = || json!({"emptyDir": {"medium": "Memory"}});
        let mut volumes = vec![
            ("klipper-helm", format!("{HOME}/.helm"), scratch()),
            ("klipper-cache", format!("{HOME}/.cache"), scratch()),
            ("klipper-config", format!("{HOME}/.config"), scratch()),
            ("tmp", "/tmp".into(), scratch()),
            ("values", "/config".into(), json!({"secret": {"secretName": values}})),
            ("content", "/chart".into(), json!({"configMap": {"name": content}})),
        ];
        let fetches = self.env.get("CHART").is_some_and(|chart| !chart.is_empty());
        if let Some(name) = spec.auth_secret.name().filter(|_| fetches) {
            volumes.push(("auth", "/auth".into(), json!({"secret": {"secretName": name}})));
        }
        let own_logins = self.logins.as_ref().map(|_| (&*values, LOGINS));
        let logins =
            own_logins.or(spec.docker_registry_secret.name().map(|name| (name, ".dockerconfigjson")));
        if let Some((name, key)) = logins.filter(|_| fetches) {
            let items = json!([{"key": key, "path": "config.json"}]);
            volumes.push((
                "dockerconfig",
                format!("{HOME}/.docker"),
                json!({"secret": {"secretName": name, "items": items}}),
            ));
        }
        let mounts: Vec<_> =
            volumes.iter().map(|(name, path, _)| json!({"name": name, "mountPath": path})).collect();
        let volumes = volumes.into_iter().map(|(name, _, mut volume)| {
            volume["name"] = name.into();
            volume
        });
        let confined = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true});
        let non_root = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
        // The kubelet expands $(NAME).
        let literal = |text: &String| text.replace('$', "$$");
        let mut pod = json!({
            "restartPolicy": "OnFailure",
            "serviceAccountName": account,
            "priorityClassName": "system-cluster-critical",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "securityContext": spec.pod_security_context.clone().map_or(non_root, Value::Object),
            "volumes": volumes.collect::<Vec<_>>(),
            "containers": [{
                "name": "helm",
                "image": self.image,
                "imagePullPolicy": "IfNotPresent",
                "args": self.args.iter().map(literal).collect::<Vec<_>>(),
                "env": env.iter().map(|(name, value)| json!({"name": name, "value": literal(value)})).collect::<Vec<_>>(),
                "securityContext": spec.security_context.clone().map_or(confined, Value::Object),
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": mounts,
            }],
        });
        // No other image has this program, so none gets to install the chart without its patches.
        if self.args.iter().any(|arg| arg == PATCHED) {
            pod["containers"][0]["command"] = json!(["/usr/bin/manifestd", "job-entry"]);
        }
        if spec.bootstrap {
            merge(&mut pod, bootstrap());
        }
        if let Some(ApiAddress { host, alias_of: Some(address), .. }) = &self.api {
            pod["hostAliases"] = json!([{"ip": address, "hostnames": [host]}]);
        }
        pod
    }
}

/// Beside any TLS flag helm ignores `--plain-http`, so a Job for such a registry gets none.
fn is_plain(wanted: &Wanted) -> bool {
    wanted.access.plain_http && matches!(wanted.source, Source::Oci { .. })
}

/// Lets the pod run on a control-plane node before the cluster has a network.
fn bootstrap() -> Value {
    let taints = [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "CriticalAddonsOnly",
        "node-role.kubernetes.io/etcd",
        "node-role.kubernetes.io/control-plane",
    ];
    // k3s gives the label a value and kubeadm does not.
    let on_control_plane =
        json!({"matchExpressions": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]});
    json!({
        "hostNetwork": true,
        "tolerations": taints.map(|key| json!({"key": key, "operator": "Exists"})),
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_control_plane]}}},
    })
}

fn encode_archive(archive: &[u8]) -> Result<String> {
    let text = BASE64_STANDARD.encode(archive);
    if text.len() > LARGEST_CONFIG_MAP {
        let message = format!(
            "the chart is {} KiB in base64, over the limit of 1024 KiB for passing it to a Job; \
             use the local executor or a repository",
            text.len() >> 10
        );
        return Err(Failure::invalid(StatusReason::ChartTooLarge, message));
    }
    Ok(text)
}
