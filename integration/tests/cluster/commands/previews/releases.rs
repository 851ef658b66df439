//! A distribution's next release.

use super::*;

#[test]
fn a_release_is_judged_with_the_sites_files_and_variables() {
    let cluster = Cluster::start();
    let node = &node_with(&cluster, tools::HELM_4);
    let vendor = Vendor::of(node);
    let labelled = |version: &str| {
        let labels = json!({"metadata": {"labels": {"helm.sh/chart": version}}});
        archive(&["a", "b", "c"].map(|name| with(map(name, "1"), labels.clone())))
    };
    let proxy = |version| {
        [helm_chart("proxy", &labelled(version).file("crds/a.yaml", yaml(&[gadgets("proxy.test", &[])])))]
    };
    vendor.ship(&[("dns", &[map("dns", "1")]), ("old", &[map("old", "1")]), ("proxy", &proxy("one"))]);
    write(node, "routes", &[gadget("proxy.test", "lan", json!({}))]);
    node.start(&[]);
    wait_until("the site to be Ready", || node.cli(&["wait", "--timeout", "60s"]).code == Some(0));

    let next = vendor.release_of(&[
        ("dns", &[map("dns", "%{ZONE}%")]),
        ("new", &[map("new", "1")]),
        ("proxy", &proxy("two")),
    ]);
    let release = ["--vendor-dir", next.to_str().unwrap()];
    let filled = [&release[..], &["--var", "ZONE=lan"]].concat();
    let same = tree(node, &[]);
    preflight(node, &same, &release).exits(1).says("nothing fills %{ZONE}%");
    preflight(node, &same, &filled).success().says("prune addon/old, ConfigMap default/old");

    let kubeconfig = node.dir.join("kubeconfig");
    let alone =
        [&filled[..], &["--kubeconfig", kubeconfig.to_str().unwrap(), "--manifests-dir", "absent"]].concat();
    let with_daemon = node.cli(&[&["diff", "--summary", "--fail-on", "failures"], &filled[..]].concat());
    for output in [with_daemon, diff_tree(node, &same, &alone)] {
        output
            .success()
            .says("change ConfigMap default/dns")
            .says("create ConfigMap default/new")
            .says("prune ConfigMap default/old")
            .says("change 3 objects (in helmchart/default/proxy): only their version labels");
    }

    // The CRD stays in this cluster, but a new site would lack it.
    let without_crd = [helm_chart("proxy", &labelled("two"))];
    for files in [&[("proxy", &without_crd[..])], &[("dns", &[map("dns", "1")][..])]] {
        let dropping = vendor.release_of(files);
        let release = ["--vendor-dir", dropping.to_str().unwrap()];
        node.cli(&[&["preflight"], &release[..]].concat())
            .exits(1)
            .says("CrdDropped addon/routes, CustomResourceDefinition gadgets.proxy.test")
            .says("Gadget lan");
        preflight(node, &tree(node, &[("routes", &[])]), &release).success();
        preflight(node, &tree(node, &[("kinds", &[gadgets("proxy.test", &[])])]), &release).success();
    }
}

#[test]
fn kept_crds_share_one_warning() {
    let node = &node_with(&Cluster::start(), tools::HELM_4);
    let crds = ["a.test", "b.test", "c.test", "d.test"].map(|group| gadgets(group, &[]));
    write(node, "operator", &[chart("operator", &crds)]);
    node.start(&[]);
    node.settle();
    write(node, "operator", &[chart("operator", &[map("rest", "1")])]);
    node.wait_log("3 more are left alone too");
    node.settle();
    let log = node.log();
    assert_eq!(log.lines().filter(|it| it.contains("WARN") && it.contains("gadgets.")).count(), 1, "{log}");
}
