//! What a vendor's layer and the operator's make of each other, whichever came first.

use super::*;

#[test]
fn the_configs_of_all_layers_merge_and_the_higher_wins() {
    let cluster = Cluster::start();
    let node = cluster.node();
    node.write(".keep", "");
    let vendor = Vendor::of(&node);
    let config = |spec: Value| object("helm.cattle.io/v1", "HelmChartConfig", "app", json!({"spec": spec}));
    let secret = object("v1", "Secret", "defaults", json!({"stringData": {"v": "{b: secret, c: secret}"}}));
    let echo = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {key: '{{ toJson .Values }}'}";
    let app = [helm_chart("app", &Chart::new("app", "1.0.0").template("echo.yaml", echo))];
    let ship = |a: &str| {
        let spec = json!({"values": {"a": a, "d": "vendor"}, "valuesSecrets": [{"name": "defaults", "keys": ["v"]}]});
        vendor.ship(&[("app", &app), ("appliance", &[secret.clone(), config(spec)])]);
    };
    let values = || {
        node.settle();
        serde_json::from_str::<Value>(text(&cluster.field(&cm("app"), "/data/key"))).unwrap()
    };
    ship("1");
    node.start(&[]);
    let vendors = json!({"a": "1", "b": "secret", "c": "secret", "d": "vendor"});
    assert_eq!(values(), vendors);
    let lasting = Lasting::new(&cluster, ["HelmChartConfig default/app"]);

    write(&node, "site", &[config(json!({"valuesContent": "c: site\nd: site"}))]);
    assert_eq!(values(), json!({"a": "1", "b": "secret", "c": "site", "d": "site"}));
    node.cli(&["status", "site"]).says("HelmChartConfig default/app (appliance.yaml)");
    ship("2");
    assert_eq!(values(), json!({"a": "2", "b": "secret", "c": "site", "d": "site"}));
    node.restart(&[]);
    node.settle();
    assert_eq!(revisions(&cluster, "app").len(), 3);

    write(&node, "site", &[]);
    assert_eq!(values(), with(vendors, json!({"a": "2"})));
    assert_eq!(revisions(&cluster, "app").len(), 4);
    lasting.check();
}

#[test]
fn a_merge_that_replaces_a_list_names_what_it_drops() {
    let cluster = Cluster::start();
    let node = cluster.node();
    node.start(&[]);
    for (via, name) in [(Via::File, "plain"), (Via::Chart, "charted")] {
        let pulling = |secrets: &[&str]| json!({"imagePullSecrets": Vec::from_iter(secrets.iter().map(|it| json!({"name": it})))});
        put(&node, name, &via.wrap(name, &[object("v1", "ServiceAccount", name, pulling(&["one", "two"]))]));
        let chart = (via == Via::Chart).then(|| format!("default/{name}"));
        let spec = json!({"target": {"kind": "ServiceAccount", "name": name}, "chart": chart, "merge": pulling(&["one"])});
        let file = format!("{name}-tuning");
        put(&node, &file, &[patch("p", spec)]);
        wait_note(&node, &file, &["Patch p", ".imagePullSecrets is replaced whole, which drops two;"]);
    }
}

#[test]
fn disabling_a_vendors_file_never_reaches_the_operators() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    node.write("ingress/traefik.yaml", yaml(&[map("mine", "1"), replacing("dns", "1", "2")]));
    let dns = [map("dns", "1")];
    vendor.ship(&[("dns", &dns)]);
    node.start(&[]);
    node.settle();
    vendor.ship(&[("dns", &dns), ("traefik", &[map("theirs", "1")])]);
    cluster.wait_for(&cm("theirs"));
    node.settle();
    node.cli(&["status", "traefik"]).says("ingress/traefik.yaml or traefik.yaml");
    let mine = Lasting::new(&cluster, [cm("mine")]);

    let flags = ["--disable", "traefik"];
    node.restart(&flags);
    node.settle();
    cluster.wait_gone(&cm("theirs"));
    wait_note(&node, "traefik", &["--disable traefik", "lower layer"]);

    // Nor after the vendor has dropped its file, and the state directory is lost.
    vendor.ship(&[("dns", &dns)]);
    node.settle();
    node.stop();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.start(&flags);
    node.settle();
    mine.check();
    assert_eq!(cluster.field(&cm("dns"), "/data/key"), "2");

    node.restart(&["--disable", "traefik,ingress/traefik.yaml"]);
    cluster.wait_gone(&cm("mine"));
}
