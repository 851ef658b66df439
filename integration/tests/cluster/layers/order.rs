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
