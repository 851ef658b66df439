//! Taking charts from helm-controller, and handing them back.

use super::*;

const DB: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {password: {{ randAlphaNum 12 | quote }}, size: {{ .Values.size | quote }}, version: {{ .Chart.Version }} }
"#;

fn db(version: &str) -> Chart {
    Chart::new("db", version).template("db.yaml", DB)
}

#[test]
fn a_takeover_changes_nothing_that_runs_and_handing_back_neither() {
    let (cluster, repo) = (cluster_of(Era::Current), ChartRepo::start());
    repo.add(&db("1.0.0"));
    repo.add(&db("2.0.0"));
    let from_repo =
        |name, size: u32| declared(name, json!({"repo": repo.url(), "chart": "db", "set": {"size": size}}));
    for (name, size) in [("same", 1), ("differs", 2)] {
        helm_upgrade(&cluster, name, &db("1.0.0"), &["--set", "size=1"]);
        cluster.create(claimed(from_repo(name, size)));
    }
    helm_upgrade(
        &cluster,
        "shop",
        &Chart::simple("app", "1.0.0"),
        &["--set-string", "hosts={a.test},own=shop"],
    );
    cluster.create(claimed(echo("shop", json!({"set": {"hosts": "{a.test}", "own": "$(NAME)"}}))));
    cluster.patch_as("by-hand", &cm("same"), json!({"data": {"size": "fixed"}}));
    let names = ["same", "differs", "shop"];
    let (lasting, data) = (Lasting::new(&cluster, names.map(cm)), |name| cluster.field(&cm(name), "/data"));
    let (before, lengths) = (data("same"), || names.map(|name| revisions(&cluster, name).len()));

    let node = cluster.running_node(&["--adopt"]);
    names.iter().for_each(|name| drop(cluster.wait_ready(&hc(name))));
    assert_eq!((data("same"), lengths()), (before.clone(), [1, 2, 1]));
    assert_eq!((&data("differs")["size"], &data("differs")["version"]), (&json!("2"), &json!("1.0.0")));
    cluster.wait_event(&hc("differs"), "differ at size");
    wait_note(&node, "same", &["ConfigMap default/same", "before the takeover"]);
    node.restart(&["--adopt"]);
    node.settle();
    assert_eq!((data("same"), lengths()), (before, [1, 2, 1]));
    node.cli(&["reconcile", "default/same"]).success();
    cluster.wait_field(&cm("same"), "/data/size", "1");

    cluster.patch(&hc("shop"), json!({"spec": {"set": {"size": 2}}}));
    let edited = json!({"hosts": ["a.test"], "own": "shop", "size": 2});
    eventually("the edit", || echoed(&cluster, "shop"), |values| *values == edited);
    put(&node, "filed", &[echo("filed", json!({}))]);

    node.restart(&["--helm-executor=none"]);
    for name in names.into_iter().chain(["filed"]) {
        cluster.wait_object(&hc(name), "be let go of", |chart| {
            let metadata = &chart["metadata"];
            metadata["annotations"][MANAGED_BY].is_null()
                && metadata["finalizers"].is_null()
                && condition(chart, "Ready").is_null()
        });
    }
    assert_eq!(lengths(), [1, 2, 2]);

    // helm-controller runs its Job once, and the agent then takes the chart a second time.
    let claim = claimed(json!({}));
    cluster.patch_as("helm-controller", &hc("differs"), claim);
    let force = if tools::helm_is_forced_to("3.") { None } else { Some("--force-conflicts") };
    helm_upgrade(&cluster, "differs", &db("1.0.0"), &[&["--set", "size=2"], force.as_slice()].concat());
    let before = data("differs");
    node.restart(&["--adopt"]);
    names.iter().for_each(|name| drop(cluster.wait_ready(&hc(name))));
    assert_eq!((data("differs"), lengths()), (before, [1, 3, 2]));
    lasting.check();
}

#[test]
fn beside_helm_controller_its_charts_are_its_own_and_wait_follows_their_configs() {
    let (cluster, app) = (cluster_of(Era::Old), Chart::simple("app", "1.0.0"));
    let early = json!({"metadata": {"finalizers": ["wrangler.cattle.io/helm-controller"]}});
    cluster.create(with(echo("early", json!({})), early));
    cluster.create(claimed(echo("theirs", json!({}))));
    cluster.create(claimed(declared(
        "static",
        json!({"chart": "https://%{KUBERNETES_API}%/static/charts/app.tgz"}),
    )));
    helm_upgrade(&cluster, "theirs", &app, &[]);
    let node = cluster.running_node(&[]);
    node.settle();
    let config = |spec| with(declared("theirs", spec), json!({"kind": "HelmChartConfig"}));

    write(&node, "tuning", &[config(json!({"valuesContent": "key: tuned"}))]);
    wait_trouble(&node, "theirs", &["Pending", "helm-controller runs it"]);
    node.cli(&["wait", "tuning.yaml", "--timeout=1s"]).exits(1);
    helm_upgrade(&cluster, "theirs", &app, &["--set", "key=tuned"]);
    node.cli(&["wait", "tuning.yaml"]).success().says("helm-controller has claimed it");
    write(&node, "tuning", &[config(json!({"values": {"key": "unknown to it"}}))]);
    node.cli(&["wait", "tuning.yaml"]).exits(1).says("does not know the spec.values");
    assert!(revisions(&cluster, "early").is_empty());
    assert_eq!(reports(&node, "early")[0]["state"], "Unmanaged");

    node.restart(&["--adopt"]);
    cluster.wait_ready(&hc("early"));
    assert_eq!(cluster.field(&hc("early"), "/metadata/finalizers"), json!(["manifestd.io/uninstall"]));
    wait_trouble(&node, "static", &["StaticArchiveMissing", "/var/lib/rancher/k3s/server/static"]);
}

#[test]
fn prune_and_diff_list_what_helm_controller_would_uninstall() {
    let cluster = cluster_of(Era::Current);
    let kept = annotated(map("kept", "1"), "helm.sh/resource-policy", "keep");
    let release =
        archive(&[map("theirs", "1"), kept, annotated(map("wipe", "1"), "helm.sh/hook", "pre-delete")]);
    helm_upgrade(&cluster, "theirs", &release, &[]);
    let node = node_with(&cluster, tools::HELM_4);
    write(&node, "theirs", &[claimed(helm_chart("theirs", &release))]);
    node.start(&["--helm-executor=none"]);
    node.settle();

    let foreseen = diff(&node, "theirs", &[]);
    assert_eq!(
        ["theirs", "kept", "wipe"].map(|name| text(&foreseen[&cm(name)]["action"])),
        ["prune", "keep", "run"]
    );
    node.remove("theirs.yaml");
    crate::layers::rest(&node);
    node.cli(&["prune", "addon/theirs"])
        .exits(2)
        .says("delete  ConfigMap default/theirs")
        .says("keep    ConfigMap default/kept")
        .says("run     ConfigMap default/wipe: pre-delete hook");
}
