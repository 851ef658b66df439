//! Many charts on one node.

use crate::common::*;

#[test]
fn many_charts_each_get_their_own_spec_config_and_release() {
    let cluster = Cluster::start();
    let node = cluster.node();
    cluster.create_namespace("other");
    // Each name is in both namespaces.
    let charts = || (0..8).flat_map(|n| ["default", "other"].map(|space| (space, format!("app{n}"))));
    let has_config = |space: &str, name: &str| (space == "other") == (name < "app4");
    let declare = |space: &str, name: &str, value: &str| {
        let driver = if space == "other" && name == "app0" { "configmap" } else { "secret" };
        let placed = |object, spec| with(object, json!({"metadata": {"namespace": space}, "spec": spec}));
        let values = json!({"valuesContent": format!("key: {space}-{name}-{value}")});
        let chart = placed(helm_chart(name, &Chart::simple("app", "1.0.0")), json!({"driver": driver}));
        let config = object("helm.cattle.io/v1", "HelmChartConfig", name, json!({}));
        let objects = match has_config(space, name) {
            true => vec![chart, placed(config, values)],
            false => vec![placed(chart, values)],
        };
        objects.into_iter().for_each(|object| drop(cluster.apply(object)));
    };
    let assert_deployed = |space: &str, name: &str, value: &str, revision: u64| {
        let key = cluster.field(&format!("ConfigMap {space}/{name}"), "/data/key");
        assert_eq!(key, format!("{space}-{name}-{value}"));
        assert_eq!(cluster.field(&format!("HelmChart {space}/{name}"), "/status/revision"), revision);
    };
    node.once(&[]).success();
    charts().for_each(|(space, name)| declare(space, &name, "first"));
    node.once(&[]).success();

    let edited = [("default", "app1"), ("other", "app2"), ("other", "app0")];
    edited.iter().for_each(|(space, name)| declare(space, name, "second"));
    node.once(&[]).success();
    for (space, name) in charts() {
        let (value, revision) = if edited.contains(&(space, &name)) { ("second", 2) } else { ("first", 1) };
        assert_deployed(space, &name, value, revision);
    }

    let requests = node.requests_during(|| drop(node.once(&[]).success()));
    assert!(!requests.iter().any(Audited::is_write), "{requests:#?}");
}
