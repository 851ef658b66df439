//! Charts across restarts, kills, outages and changes of the agent's surroundings. Each test has its own cluster.

use std::path::Path;

use manifestd_integration::*;

use super::bench::*;

/// A helm that fails whatever it is asked, so that any use of it shows.
fn broken_helm() -> &'static str {
    if Path::new("/usr/bin/false").exists() {
        "--helm-binary=/usr/bin/false"
    } else {
        "--helm-binary=/bin/false"
    }
}

#[test]
fn a_file_installs_upgrades_and_uninstalls_and_a_restart_does_nothing() {
    let (cluster, chart) = (Cluster::start(), simple("1.0.0"));
    let node = cluster.node();
    let config = |key: &str| {
        let metadata = json!({"name": "app", "namespace": "default"});
        let spec = json!({"valuesContent": format!("key: {key}")});
        json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChartConfig", "metadata": metadata, "spec": spec}).to_string()
    };
    let revision = || cluster.field("HelmChart default/app", "/status/revision");
    node.write("app.yaml", format!("{}---\n{}\n", chart.helm_chart("app", json!({})), config("one")));
    node.once(&[]).success();
    assert_eq!((cluster.field("ConfigMap default/app", "/data/key"), revision()), (json!("one"), json!(1)));

    let writes = node.writes_during(|| drop(node.once(&[broken_helm()]).success()));
    assert!(writes.is_empty(), "{writes:#?}");

    node.write("app.yaml", format!("{}---\n{}\n", chart.helm_chart("app", json!({})), config("two")));
    node.once(&[]).success();
    assert_eq!((cluster.field("ConfigMap default/app", "/data/key"), revision()), (json!("two"), json!(2)));

    cluster.delete("ConfigMap default/app");
    node.once(&[broken_helm()]).success();
    assert!(cluster.exists("ConfigMap default/app"), "drift from while it was down is repaired");

    node.write("bad.yaml", chart.template("bad.yaml", "{{ nonsense }}").helm_chart("bad", json!({})));
    node.once(&["--timeout=1h"]).exits(1).says("function \"nonsense\" not defined");
    node.once(&["--disable=app,bad"]).success();
    assert!(!cluster.exists("ConfigMap default/app") && cluster.list("HelmChart").is_empty());
}

#[test]
fn fault_2_a_changed_proxy_makes_no_upgrade_and_carries_only_chart_traffic() {
    let (cluster, proxies) = (Cluster::start(), [ChartRepo::start(), ChartRepo::start()]);
    let node = cluster.node();
    let use_proxy = |node: &Node, proxy: &ChartRepo| {
        proxy.add(&simple("1.0.0"));
        ["HTTP_PROXY", "HTTPS_PROXY"].iter().for_each(|name| node.set_env(name, proxy.url()));
    };
    use_proxy(&node, &proxies[0]);
    let b = Bench::with_agent(node, &[]);
    // Go sends nothing for loopback through a proxy, so the repo has a name that only the proxy knows.
    b.declare(json!({"repo": "http://charts.test", "chart": "app"}));
    b.ready();
    assert!(proxies[0].requests().iter().all(|request| request.header("host") == "charts.test"));

    b.node.stop();
    use_proxy(&b.node, &proxies[1]);
    b.node.once(&[]).success();
    assert_eq!((b.history(), proxies[1].requests().len()), (vec!["1:deployed".into()], 0));
}

#[test]
fn an_interrupted_operation_resumes_in_place_and_helm_dies_with_the_daemon() {
    let b = Bench::alone(&[&helm_flag(tools::HELM_3)]);
    let chart = |version| simple(version).template("hook.yaml", hook("post-install,post-upgrade"));
    let mut uid = None;
    // The release also passes from Helm 3 to 4 and back.
    for (version, signal, next_helm) in [
        ("1.0.0", Signal::SIGKILL, tools::HELM_3),
        ("2.0.0", Signal::SIGTERM, tools::HELM_4),
        ("3.0.0", Signal::SIGKILL, tools::HELM_3),
    ] {
        b.want(&chart(version), json!({"failurePolicy": "abort", "forceConflicts": true}));
        let (hook, helm) = (b.await_hook(), b.node.children()[0]);
        let uid = uid.get_or_insert_with(|| b.uid(&b.own("ConfigMap", "")));
        b.node.signal(signal);
        b.node.wait_exit();
        wait_until("helm to end", || !is_running(helm));

        b.node.start(&[&helm_flag(next_helm)]);
        b.wait_object(&b.own("Pod", "-hook"), "be run again", |pod| pod["metadata"]["uid"] != hook);
        b.end_hook("Succeeded");
        b.ready();
        assert_eq!(&b.uid(&b.own("ConfigMap", "")), uid);
    }
    assert_eq!(
        b.history(),
        ["1:failed", "2:superseded", "3:failed", "4:superseded", "5:failed", "6:deployed"]
    );
    assert_eq!(
        std::fs::read_dir(b.node.state_dir.join("helm")).unwrap().count(),
        0,
        "no values stay on disk"
    );
}

#[test]
fn fault_4_an_unreachable_cluster_is_said_so_and_passing_errors_only_retry() {
    let cluster = Cluster::start();
    let (node, proxy) = (cluster.node(), cluster.proxy());
    node.connect_through(&proxy);
    let b = Bench::with_agent(node, &[]);
    b.deploy(&simple("1.0.0"), json!({}));
    b.annotate("on-failure", "reinstall");
    let uid = b.uid(&b.own("ConfigMap", ""));

    proxy.inject_when(Fault::Cut, |request| !request.header("user-agent").starts_with("manifestd"));
    b.want(&simple("2.0.0"), json!({}));
    assert!(b.not_ready("ClusterUnreachable").contains("unreachable"));
    assert_eq!(b.history(), ["1:deployed"]);

    proxy.heal();
    proxy.inject_when(Fault::Status(500), |request| {
        request.is_write() && request.path.contains("/configmaps/")
    });
    b.wait_revision("2:failed");
    proxy.heal();
    b.ready();
    assert_eq!((b.uid(&b.own("ConfigMap", "")), b.history()[0].as_str()), (uid, "1:superseded"));
}

#[test]
fn a_missing_helm_says_what_to_install_and_files_still_apply() {
    let node = Cluster::start().node();
    node.set_env("PATH", node.dir.join("bin"));
    node.write("plain.yaml", config_map("plain", "one"));
    let b = Bench::with_agent(node, &[]);
    b.want(&simple("1.0.0"), json!({}));
    assert!(b.not_ready("HelmMissing").contains("install Helm"));
    b.wait_for("ConfigMap default/plain");
    std::fs::create_dir(b.node.dir.join("bin")).unwrap();
    std::os::unix::fs::symlink(tools::helm(), b.node.dir.join("bin/helm")).unwrap();
    b.ready();
}

#[test]
fn a_leader_that_is_cut_off_stops_helm_before_another_starts() {
    let cluster = Cluster::start();
    let (first, proxy) = (cluster.node(), cluster.proxy());
    first.connect_through(&proxy);
    let b = Bench::with_agent(first, &[]);
    let settled = b.neighbour();
    settled.deploy(&simple("1.0.0"), json!({}));
    let second = cluster.running_node(&[]);
    b.want(&simple("1.0.0").template("hook.yaml", hook("post-install")), json!({}));
    let (hook, helm) = (b.await_hook(), b.node.children()[0]);
    second.wait_listening();
    let status = || second.cli(&["status", "-o", "json"]).stdout;
    eventually("the follower to report from the cluster", status, |said| said.contains("Installing"));

    proxy.inject(Fault::Timeout);
    wait_until("the second node to run helm", || !second.children().is_empty());
    assert!(!is_running(helm));
    b.wait_object(&b.own("Pod", "-hook"), "be run again", |pod| pod["metadata"]["uid"] != hook);
    b.end_hook("Succeeded");
    assert_eq!(b.ready()["status"]["node"], second.name);
    assert_eq!(settled.history(), ["1:deployed"]);
}

#[test]
fn a_release_outlives_the_removal_of_its_apis() {
    require!(tools::pinned(), "needs a conda client for Kubernetes 1.24 and 1.25");
    let b =
        Bench::with_agent(Cluster::at_version(tools::KUBERNETES_1_24).node(), &[&helm_flag(tools::HELM_3)]);
    let removed = b.neighbour();
    let any = "{rule: RunAsAny}";
    let policy =
        format!("spec: {{seLinux: {any}, runAsUser: {any}, supplementalGroups: {any}, fsGroup: {any} }}");
    let budget = |api_version| object(api_version, "PodDisruptionBudget", "", "spec: {minAvailable: 1}");
    let old = simple("1.0.0").template(
        "a.yaml",
        budget("policy/v1beta1") + &object("policy/v1beta1", "PodSecurityPolicy", "", &policy),
    );
    b.deploy(&old, json!({"set": {"on": true}}));
    removed.deploy(&old, json!({}));
    let budget_of = |b: &Bench| format!("/apis/policy/v1/namespaces/{0}/poddisruptionbudgets/{0}", b.name);
    let uid = b.uid(&budget_of(&b));

    b.swap_api_server(tools::KUBERNETES_1_25);
    b.deploy(&simple("2.0.0").template("a.yaml", budget("policy/v1")), json!({}));
    assert_eq!(b.uid(&budget_of(&b)), uid);
    removed.uninstall();
    assert!(!b.exists(&budget_of(&removed)));
}
