//! Whole sites as operators keep them, with variables, patches, encrypted files, kustomize folders and charts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use manifestd_integration::{
    AgeKey, Chart, ChartRepo, Node, Response, Server, config_map, json, reference, run,
};

/// The operator's copy, in the node's folder.
pub const TREE: &str = "site";

/// What a site is made of.
pub enum Recipe {
    /// So many applications. Each tenth has an encrypted file and a Patch, and each fiftieth a kustomize folder and a
    /// chart.
    Apps(usize),
    /// kube-prometheus, and the chart archives in `$MANIFESTD_BENCH_CHARTS`.
    Real,
}

/// Serves the site's charts for as long as it is kept.
pub struct Repositories {
    made: ChartRepo,
    _real: Option<Server>,
}

impl Recipe {
    pub fn title(&self) -> String {
        match self {
            Self::Apps(count) => format!("{count} apps"),
            Self::Real => "real".into(),
        }
    }

    /// Every site has `edited.yaml`, `removed.yaml`, and the variable `REGION`, which all its charts use.
    pub fn write(&self, node: &Node, key: &AgeKey) -> Repositories {
        let mut repositories = Repositories { made: ChartRepo::start(), _real: None };
        write(node, "edited.yaml", &config_map("edited", "first"));
        write(node, "removed.yaml", &config_map("removed", "first"));
        set_region(node, "north");
        match self {
            Self::Apps(count) => {
                (0..*count).for_each(|number| write_app(node, number, key, &repositories.made))
            }
            Self::Real => repositories._real = write_real(node),
        }
        repositories
    }
}

pub fn write(node: &Node, file: &str, content: &str) {
    node.dir.write(format!("{TREE}/{file}"), content);
}

pub fn set_region(node: &Node, region: &str) {
    let data = format!("{{REGION: {region}, DOMAIN: shop.example}}");
    let document =
        format!("apiVersion: manifestd.io/v1\nkind: Variables\nmetadata: {{name: site}}\ndata: {data}\n");
    write(node, "variables.yaml", &document);
}

fn write_app(node: &Node, number: usize, key: &AgeKey, repository: &ChartRepo) {
    let name = format!("app-{number}");
    let folder = format!("team-{}", number / 20);
    // Each fifth uses the variable that changes.
    let region = if number.is_multiple_of(5) { "%{REGION}%" } else { "anywhere" };
    write(node, &format!("{folder}/{name}.yaml"), &app(&name, region));
    if number.is_multiple_of(10) {
        let secret = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\nstringData: {{token: t0ken-{number}}}\n"
        );
        write(node, &format!("{folder}/{name}-secret.yaml"), &key.encrypt(&secret, AgeKey::DATA));
        let spec = json!({"target": {"kind": "CronJob", "name": name}, "merge": {"spec": {"schedule": "5 4 * * *"}}});
        let patch = json!({"apiVersion": "manifestd.io/v1", "kind": "Patch", "metadata": {"name": name}, "spec": spec});
        write(node, &format!("patches/{name}.yaml"), &patch.to_string());
    }
    if number.is_multiple_of(50) {
        write(node, &format!("overlay-{number}/app.yaml"), &app(&name, region));
        write(
            node,
            &format!("overlay-{number}/kustomization.yaml"),
            "namePrefix: built-\nresources: [app.yaml]\n",
        );
        let url = repository.add(&Chart::simple(&name, "1.0.0"));
        write_chart(node, &format!("chart-{number}"), &url);
    }
}

fn write_chart(node: &Node, name: &str, url: &str) {
    let spec =
        json!({"chart": url, "valuesContent": "key: '%{REGION}%'\npodAnnotations: {region: '%{REGION}%'}\n"});
    let metadata = json!({"name": name, "namespace": "default"});
    let chart =
        json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": metadata, "spec": spec});
    write(node, &format!("charts/{name}.yaml"), &chart.to_string());
}

fn write_real(node: &Node) -> Option<Server> {
    match reference("reference/kube-prometheus/manifests") {
        Some(tree) => {
            let mut copy = Command::new("cp");
            run(copy
                .args(["-RL", "--no-preserve=mode"])
                .arg(tree)
                .arg(node.dir.join(TREE).join("prometheus")))
            .success();
        }
        None => println!("  no kube-prometheus: put a checkout at ../shared/reference/kube-prometheus"),
    }
    let Some(folder) = std::env::var_os("MANIFESTD_BENCH_CHARTS").map(PathBuf::from) else {
        println!("  no real charts: name a folder of NAME.tgz in MANIFESTD_BENCH_CHARTS");
        return None;
    };
    let archives = fs::read_dir(&folder).expect("MANIFESTD_BENCH_CHARTS is a folder");
    let server =
        Server::start(None, move |request| match fs::read(folder.join(request.path.trim_matches('/'))) {
            Ok(archive) => Response::new(200, archive),
            Err(_) => Response::new(404, "not found"),
        });
    for file in archives.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
        if let Some(name) = file.strip_suffix(".tgz") {
            write_chart(node, name, &format!("{}/{file}", server.url));
        }
    }
    Some(server)
}

/// Four objects that are healthy without a kubelet.
fn app(name: &str, region: &str) -> String {
    format!(
        "apiVersion: v1
kind: ServiceAccount
metadata:
  name: {name}
  labels: {{app.kubernetes.io/name: {name}}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
data:
  app.toml: |
    region = \"{region}\"
    url = \"https://{name}.%{{DOMAIN}}%/\"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {name}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {name}
spec:
  schedule: '0 3 * * *'
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: {name}
          restartPolicy: OnFailure
          containers:
            - name: report
              image: registry.test/{name}:1.4
              args: [--config, /etc/app/app.toml]
              resources:
                requests: {{cpu: 50m, memory: 64Mi}}
              volumeMounts:
                - {{name: config, mountPath: /etc/app}}
          volumes:
            - name: config
              configMap: {{name: {name}}}
"
    )
}
