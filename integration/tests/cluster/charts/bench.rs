//! One test's HelmChart, in a namespace of its own.

use std::io::{Read, Write};
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use manifestd_integration::*;

/// An agent and cluster for each version of Helm. They are held together, or the one that is not in use
/// would be stopped and started again for every module.
static AGENTS: Shared<[OnceLock<Arc<Node>>; 2]> = Shared::new(Default::default);

pub fn run_shared(helm: &str, test: fn(&Bench)) {
    let agents = AGENTS.get();
    let node = agents[usize::from(helm == tools::HELM_4)].get_or_init(|| {
        let node = Cluster::with_controllers().running_node(&[&helm_flag(helm)]);
        await_crds(&node.cluster);
        node.into()
    });
    test(&Bench::on(node.clone()));
}

pub fn helm_flag(version: &str) -> String {
    format!("--helm-binary={}", tools::helm_at(version).display())
}

pub fn await_crds(cluster: &Cluster) {
    for plural in ["helmcharts", "helmchartconfigs"] {
        wait_until("the CRDs", || cluster.exists(&format!("/apis/helm.cattle.io/v1/{plural}")));
    }
}

pub struct Bench {
    pub node: Arc<Node>,
    /// Of the namespace, the HelmChart and the release.
    pub name: String,
    /// `HelmChart NAME/NAME`.
    pub chart: String,
}

impl Deref for Bench {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.node.cluster
    }
}

impl Bench {
    pub fn on(node: Arc<Node>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(100);
        let name = format!("app{}", NEXT.fetch_add(1, Ordering::Relaxed));
        node.cluster.create_namespace(&name);
        node.cluster.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}));
        Self { chart: format!("HelmChart {name}/{name}"), node, name }
    }

    /// With a cluster and a running agent that no other test uses.
    pub fn alone(flags: &[&str]) -> Self {
        Self::with_agent(Cluster::start().node(), flags)
    }

    pub fn with_agent(node: Node, flags: &[&str]) -> Self {
        node.start(flags);
        await_crds(&node.cluster);
        Self::on(node.into())
    }

    /// Another chart for the same agent.
    pub fn neighbour(&self) -> Self {
        Self::on(self.node.clone())
    }

    /// `Kind NAME/NAME` followed by `suffix`.
    pub fn own(&self, kind: &str, suffix: &str) -> String {
        format!("{kind} {0}/{0}{suffix}", self.name)
    }

    /// An object that has the bench's name and namespace, and the rest of `fields`.
    pub fn named(&self, api_version: &str, kind: &str, suffix: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
        fields["metadata"]["name"] = format!("{}{suffix}", self.name).into();
        fields["metadata"]["namespace"] = self.name.as_str().into();
        fields
    }

    pub fn helm_chart(&self, spec: Value) -> Value {
        self.named("helm.cattle.io/v1", "HelmChart", "", json!({"spec": spec}))
    }

    pub fn declare(&self, spec: Value) {
        self.apply(self.helm_chart(spec));
    }

    /// Declares `chart` as `chartContent`.
    pub fn want(&self, chart: &Chart, mut spec: Value) {
        spec["chartContent"] = chart.base64().into();
        self.declare(spec);
    }

    #[track_caller]
    pub fn deploy(&self, chart: &Chart, spec: Value) {
        self.want(chart, spec);
        self.ready();
    }

    pub fn configure(&self, spec: Value) {
        self.apply(self.named("helm.cattle.io/v1", "HelmChartConfig", "", json!({"spec": spec})));
    }

    /// Returns its name.
    pub fn secret(&self, suffix: &str, data: Value) -> String {
        self.apply(self.named("v1", "Secret", suffix, json!({"stringData": data})));
        format!("{}{suffix}", self.name)
    }

    /// Sets, or with null removes, an annotation under `manifestd.io/`.
    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch_as(
            "annotator",
            &self.chart,
            json!({"metadata": {"annotations": {format!("manifestd.io/{key}"): value.into()}}}),
        );
    }

    /// Annotates a chart that is Ready, and waits until the agent has seen it.
    #[track_caller]
    pub fn direct(&self, key: &str, value: impl Into<Value>) {
        self.annotate(key, value);
        let generation = self.field(&self.chart, "/metadata/generation");
        self.patch_as("annotator", &self.chart, json!({"spec": {"backOffLimit": generation}}));
        self.ready();
    }

    #[track_caller]
    pub fn ready(&self) -> Value {
        self.wait_ready(&self.chart)
    }

    /// Returns the message.
    #[track_caller]
    pub fn not_ready(&self, text: &str) -> String {
        self.wait_not_ready(&self.chart, text)["message"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_note(&self, text: &str) {
        self.wait_object(&self.chart, &format!("note {text:?}"), |chart| {
            ["notes", "leftAlone"].iter().any(|list| chart["status"][list].to_string().contains(text))
        });
    }

    #[track_caller]
    pub fn uninstall(&self) {
        self.delete(&self.chart);
        self.wait_gone(&self.chart);
    }

    /// Waits until the ConfigMap of `Chart::simple` has `value` at `key`.
    #[track_caller]
    pub fn wait_data(&self, key: &str, value: &str) {
        self.wait_field(&self.own("ConfigMap", ""), &format!("/data/{key}"), value);
    }

    /// The values that `Chart::simple` was rendered with.
    pub fn values(&self) -> Value {
        serde_json::from_str(self.field(&self.own("ConfigMap", ""), "/data/values").as_str().unwrap())
            .unwrap()
    }

    /// `REVISION:STATUS` of each record, oldest first.
    pub fn history(&self) -> Vec<String> {
        let records = self.list(&format!("Secret {}?labelSelector=owner=helm", self.name));
        let label =
            |record: &Value, key: &str| record["metadata"]["labels"][key].as_str().unwrap().to_owned();
        let mut history: Vec<_> = records
            .iter()
            .map(|r| (label(r, "version").parse::<u32>().unwrap(), label(r, "status")))
            .collect();
        history.sort();
        history.iter().map(|(revision, status)| format!("{revision}:{status}")).collect()
    }

    #[track_caller]
    pub fn wait_revision(&self, entry: &str) {
        eventually(
            &format!("revision {entry}"),
            || self.history(),
            |history| history.iter().any(|found| found == entry),
        );
    }

    pub fn record(&self, revision: u64) -> String {
        format!("Secret {0}/sh.helm.release.v1.{0}.v{revision}", self.name)
    }

    /// Stores a copy of the record `from` as revision `to`, with `status` and whatever `edit` changes.
    pub fn seed(&self, from: u64, to: u64, status: &str, edit: impl FnOnce(&mut Value)) {
        let mut record = self.object(&self.record(from));
        let packed = BASE64_STANDARD
            .decode(BASE64_STANDARD.decode(record["data"]["release"].as_str().unwrap()).unwrap())
            .unwrap();
        let mut text = String::new();
        flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
        let mut body: Value = serde_json::from_str(&text).unwrap();
        (body["version"], body["info"]["status"]) = (to.into(), status.into());
        edit(&mut body);
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(body.to_string().as_bytes()).unwrap();
        record["data"]["release"] =
            BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed.finish().unwrap())).into();
        let mut labels = record["metadata"]["labels"].take();
        (labels["version"], labels["status"]) = (to.to_string().into(), status.into());
        record["metadata"] = json!({"name": format!("sh.helm.release.v1.{}.v{to}", self.name), "namespace": self.name, "labels": labels});
        self.apply(record);
    }

    /// Waits for the pod of [`hook`], and returns its UID.
    #[track_caller]
    pub fn await_hook(&self) -> String {
        let pod = self
            .wait_object(&self.own("Pod", "-hook"), "be pending", |pod| pod["status"]["phase"] == "Pending");
        pod["metadata"]["uid"].as_str().unwrap().into()
    }

    /// Stands in for the kubelet. `phase` is `Succeeded` or `Failed`.
    #[track_caller]
    pub fn end_hook(&self, phase: &str) {
        self.await_hook();
        self.patch(&self.own("Pod", "-hook/status"), json!({"status": {"phase": phase}}));
    }

    /// The CRD of [`crd`].
    pub fn crd(&self) -> String {
        format!("CustomResourceDefinition widgets.{}.test", self.name)
    }
}

impl Drop for Bench {
    /// A chart that was left failing would keep a shared agent busy.
    fn drop(&mut self) {
        let path = format!("/apis/helm.cattle.io/v1/namespaces/{0}/helmcharts/{0}", self.name);
        let suspend = json!({"metadata": {"annotations": {"manifestd.io/suspend": "true"}}}).to_string();
        self.try_request("PATCH", &path, "application/merge-patch+json", suspend.as_bytes()).ok();
    }
}

pub fn simple(version: &str) -> Chart {
    Chart::simple("app", version)
}

/// A template for one object, named after the release and `suffix`. `rest` follows its name in `metadata`.
pub fn object(api_version: &str, kind: &str, suffix: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {{{{ .Release.Name }}}}{suffix}\n{rest}\n"
    )
}

/// A hook that lasts until the test ends it.
pub fn hook(events: &str) -> String {
    let spec = "spec: {restartPolicy: Never, containers: [{name: c, image: images.test/none}]}";
    object("v1", "Pod", "-hook", &format!("  annotations: {{helm.sh/hook: '{events}'}}\n{spec}"))
}

pub fn claim(suffix: &str) -> String {
    let spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    object("v1", "PersistentVolumeClaim", suffix, spec)
}

/// The API server rejects it if the value `port` is 99999.
pub fn service() -> String {
    object("v1", "Service", "", "spec: {ports: [{port: {{ .Values.port | default 80 }}}]}")
}

/// Fails a revision once its objects are written, which no dry run foresees.
pub fn refused_hook() -> String {
    let rest = "  annotations: {helm.sh/hook: 'post-install,post-upgrade'}\nspec: {ports: [{port: 99999}]}";
    object("v1", "Service", "-hook", rest)
}

pub fn deployment() -> String {
    let pod = "{metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: images.test/none}]}}";
    let spec = format!(
        "spec: {{replicas: {{{{ .Values.replicas | default 1 }}}}, selector: {{matchLabels: {{a: b}} }}, template: {pod} }}"
    );
    object("apps/v1", "Deployment", "", &spec)
}

/// Defines `Widget` in the group `NAME.test`, with these string fields.
pub fn crd(name: &str, fields: &[&str]) -> String {
    let properties: serde_json::Map<_, _> =
        fields.iter().map(|field| ((*field).into(), json!({"type": "string"}))).collect();
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{name}.test")},
        "spec": {
            "group": format!("{name}.test"),
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    serde_yaml::to_string(&crd).unwrap()
}

pub fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

/// Long enough for a pass that should not happen.
pub const A_WHILE: std::time::Duration = std::time::Duration::from_millis(1500);
