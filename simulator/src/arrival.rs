//! The same files give the same objects, in whatever order they arrive.
//!
//! The files are those that a generated story ends with, and some whose result could depend on their order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use fastrand::Rng;
use manifestd::Settings;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::{ApiServer, Key};
use crate::helm::{Repository, archive};
use crate::server::{MANIFESTS, Server, VENDOR};
use crate::site::{Draft, REMOTE_CHART, render};
use crate::story::{Step, generate};
use crate::trace::{Detail, Trace};

/// Between two files: none, less than the prune delay, and more.
const GAPS: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(5), Duration::from_secs(2), Duration::from_secs(20)];
/// Longer than the longest pause between two tries of helm.
const CATCHING_UP: Duration = Duration::from_secs(6 * 60);

/// The objects, by name, that the site of `seed` ends in. With the `order` 0 all files are there at the start.
pub fn objects_after(seed: u64, order: u64) -> BTreeMap<String, Value> {
    fastrand::seed(order);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O can be built").block_on(async {
        let (api, repository) = (ApiServer::new(), Repository::default());
        tokio::spawn(api.clone().run_controllers());
        let mut settings = Settings::default();
        settings.disable = vec!["ingress".into(), "pos".into()];
        let server = Server::new(0, settings, &api, &repository, &Trace::new(Detail::None));
        let mut files = generated_files(seed, &repository);
        files.extend(entangled_files());
        let mut random = Rng::with_seed(order);
        if order != 0 {
            random.shuffle(&mut files);
            server.start();
        }
        for (path, content) in files {
            server.disk.rename_in(&path, content);
            if order != 0 {
                sleep(GAPS[random.usize(..GAPS.len())]).await;
            }
        }
        server.start();
        sleep(CATCHING_UP).await;
        let objects = api.all().into_iter().filter(|(key, _)| is_the_sites(key));
        let objects = objects.map(|(key, object)| (key.to_string(), without_history(&object))).collect();
        server.stop().await;
        objects
    })
}

fn generated_files(seed: u64, repository: &Repository) -> Vec<(PathBuf, Bytes)> {
    let mut draft = Draft::default();
    for step in generate(seed, &[]).steps {
        if let Step::Edit(edit) = step {
            draft.edit(&edit);
        }
    }
    draft.heal();
    for chart in draft.site.files.values().filter_map(|file| file.charts.get(&REMOTE_CHART)) {
        repository.publish("app", &render::version(chart), render::archive(REMOTE_CHART, chart));
    }
    [true, false].into_iter().flat_map(|of_vendor| render::tree(&draft.site, of_vendor, true)).collect()
}

const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: echo}
data:
  vendor: {{ .Values.vendor | quote }}
  both: {{ .Values.both | quote }}
{{ if .Capabilities.APIVersions.Has "late.test/v1" }}
---
apiVersion: late.test/v1
kind: Monitor
metadata: {name: echo}
{{ end }}
"#;

/// Names that collide, `--disable`, layered configs, patches that build on each other, and an API that a chart asks for.
fn entangled_files() -> Vec<(PathBuf, Bytes)> {
    let object = |api_version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    let config = |values: &str| {
        object("helm.cattle.io/v1", "HelmChartConfig", "echo", json!({"valuesContent": values}))
    };
    let port =
        |name: &str, protocol: &str| json!({"ports": [{"name": name, "port": 443, "protocol": protocol}]});
    let adding = |name, protocol| {
        let spec =
            json!({"target": {"kind": "Service", "name": "edge"}, "merge": {"spec": port(name, protocol)}});
        object("manifestd.io/v1", "Patch", name, spec)
    };
    let chart = BASE64_STANDARD.encode(archive("echo", "1.0.0", &[("templates/all.yaml", TEMPLATE)]));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "group": "late.test", "scope": "Namespaced", "names": {"kind": "Monitor", "plural": "monitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let mut dependent = map("after-db");
    dependent["metadata"]["annotations"] = json!({"manifestd.io/depends-on": "db.yaml"});
    let (vendor, operator) = (&Path::new(VENDOR).join("manifests"), Path::new(MANIFESTS));
    let files = [
        (&**vendor, "ingress.yaml", map("vendors-ingress")),
        (operator, "net/ingress.yaml", map("own-ingress")),
        (operator, "pos.yaml", map("pos")),
        (operator, "pos.sops.yaml", map("pos-sops")),
        (operator, "db.yaml", map("db")),
        (operator, "db.sops.yaml", dependent),
        (
            vendor,
            "echo.yaml",
            object("helm.cattle.io/v1", "HelmChart", "echo", json!({"chartContent": chart})),
        ),
        (vendor, "echo-defaults.yaml", config("vendor: vendor\nboth: vendor")),
        (operator, "echo-values.yaml", config("both: site")),
        (
            operator,
            "late.yaml",
            object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "monitors.late.test", crd),
        ),
        (vendor, "edge.yaml", object("v1", "Service", "edge", port("https", "TCP"))),
        (operator, "edge-1.yaml", adding("quic", "UDP")),
        (operator, "edge-2.yaml", adding("stream", "SCTP")),
    ];
    files.map(|(root, path, document)| (root.join(path), document.to_string().into())).into()
}

/// Not the records of the agent and of Helm, which tell how it came about.
fn is_the_sites(key: &Key) -> bool {
    key.namespace != "kube-system" && key.kind != "Event" && !key.name.starts_with("sh.helm.release.")
}

/// Without what the server assigns, and without the agent's marks.
fn without_history(object: &Value) -> Value {
    let mut rest = object.clone();
    let metadata = &object["metadata"];
    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with("manifestd.io/"));
    rest["metadata"] = json!({"labels": metadata["labels"], "annotations": annotations});
    rest["status"] = Value::Null;
    for assigned in ["/spec/clusterIP", "/spec/clusterIPs"] {
        rest.pointer_mut(assigned).map(Value::take);
    }
    rest
}
