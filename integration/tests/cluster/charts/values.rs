//! Layers of values.

use manifestd_integration::*;

use super::bench::*;

on_both_helms!(
    layers_apply_in_upstreams_order,
    integers_in_set_are_typed_as_by_helm_itself,
    awkward_values_arrive_and_count_as_recorded,
);

on_helm!(once, HELM_4:
    secrets_are_watched_unless_updates_are_ignored,
    dotted_keys_and_bad_yaml_are_pointed_out,
    a_revision_that_lacks_its_values_is_made_again,
    defaults_that_end_in_a_line_of_4096_bytes_count,
);

fn awkward_values_arrive_and_count_as_recorded(b: &Bench) {
    let chart = simple("1.0.0")
        .file("values.yaml", "gone: default")
        .file("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}")
        .file("charts/sub/values.yaml", "gone: default");
    let mut values = json!({
        "gone": null, "sub": {"gone": null}, "global": {"a": null}, "<<": {"y": "no"}, "empty": [{}, [], "", null],
        "numbers": [0.1 + 0.2, 1e21, 1e-7, u64::MAX], "text": "\u{2028}\u{1f600}", "pad": "",
    });
    // Helm 4 reads in blocks of 4096 bytes. The file has the line separator escaped, in 3 more bytes.
    let unpadded = values.to_string().len() + 3;
    for length in [4096, 8192, 4095] {
        values["pad"] = "x".repeat(length - unpadded).into();
        let text = values.to_string().replace('\u{2028}', "\\u2028");
        assert_eq!(text.len(), length);
        b.deploy(&chart, json!({"valuesContent": text}));
        assert_eq!(b.values()["pad"], values["pad"]);
    }
    assert_eq!(b.history(), ["1:superseded", "2:superseded", "3:deployed"]);
}

fn defaults_that_end_in_a_line_of_4096_bytes_count(b: &Bench) {
    let defaults = format!("first: line\n{:4096}", "last: line");
    let chart = simple("1.0.0")
        .file("values.yaml", defaults.clone())
        .file(
            "charts/packed.tgz",
            Chart::new("packed", "1.0.0").file("values.yaml", defaults.clone()).archive(),
        )
        .file("charts/loose/Chart.yaml", "{apiVersion: v2, name: loose, version: 1.0.0}")
        .file("charts/loose/values.yaml", defaults);
    b.deploy(&chart, json!({"set": {"n": 1}}));
    let values = b.values();
    assert_eq!([&values["last"], &values["packed"]["last"], &values["loose"]["last"]], ["line"; 3]);
}

fn a_revision_that_lacks_its_values_is_made_again(b: &Bench) {
    b.deploy(&simple("1.0.0"), json!({"set": {"key": "wanted"}}));
    b.seed(1, 1, "deployed", |body| body["config"] = Value::Null);
    b.wait_revision("2:deployed");
    b.ready();
    assert_eq!(b.history(), ["1:superseded", "2:deployed"]);
}

fn layers_apply_in_upstreams_order(b: &Bench) {
    // Layer N sets the keys from N up, so each key ends up with the layer of its own number.
    let layer =
        |n: u32| (n..=7).map(|key| (format!("k{key}"), json!(format!("layer{n}")))).collect::<Value>();
    let secret =
        |n| json!([{"name": b.secret(&format!("-{n}"), json!({"a": layer(n).to_string()})), "keys": ["a"]}]);
    let chart = simple("1.0.0").file("values.yaml", layer(0).to_string());
    b.configure(
        json!({"valuesContent": layer(4).to_string(), "values": layer(5), "valuesSecrets": secret(6)}),
    );
    b.deploy(&chart, json!({"valuesContent": layer(1).to_string(), "values": layer(2), "valuesSecrets": secret(3), "set": layer(7)}));
    assert_eq!(b.values(), (0..=7).map(|n| (format!("k{n}"), json!(format!("layer{n}")))).collect::<Value>());
    let layers = b.field(&b.chart, "/status/valueLayers");
    assert_eq!((&layers[0], &layers[6]), (&json!("HelmChart valuesContent"), &json!("HelmChart set")));
    assert_eq!(b.history(), ["1:deployed"]);

    b.delete(&b.own("HelmChartConfig", ""));
    eventually("the config's values to go", || b.values(), |values| values["k6"] == "layer3");
    b.deploy(&chart, json!({}));
    assert_eq!(b.values(), layer(0), "no values are not the old values");
}

fn integers_in_set_are_typed_as_by_helm_itself(b: &Bench) {
    let shown = "data: {shown: '{{ .Values.n }} {{ eq .Values.n 1000000 }} {{ .Values.global.g }} {{ .Values.list }}'}";
    let chart = Chart::new("app", "1.0.0")
        .template("a.yaml", object("v1", "ConfigMap", "", shown))
        .file("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}")
        .file("charts/sub/templates/a.yaml", object("v1", "ConfigMap", "-sub", shown));
    let set = json!({"n": 1_000_000, "global.g": 2_000_000, "list[1][0]": 9_007_199_254_740_993_i64, "sub": {"n": 1_000_000, "list": [3_000_000]}});
    b.deploy(&chart, json!({"valuesContent": "list: [4000000, [0, x]]", "set": set}));
    b.wait_data("shown", "1000000 true 2000000 [4e+06 [9007199254740993 x]]");
    assert_eq!(b.field(&b.own("ConfigMap", "-sub"), "/data/shown"), "1000000 true 2000000 [3000000]");
}

fn secrets_are_watched_unless_updates_are_ignored(b: &Bench) {
    let (watched, ignored) = (format!("{}-watched", b.name), format!("{}-ignored", b.name));
    let secrets = json!([{"name": watched, "keys": ["a", "b"]}, {"name": ignored, "keys": ["a"], "ignoreUpdates": true}]);
    b.want(&simple("1.0.0"), json!({"valuesSecrets": secrets}));
    assert!(b.not_ready("ReferenceMissing").contains(&watched));
    b.secret("-watched", json!({"a": "key: overridden", "b": "key: one"}));
    b.wait_data("key", "one");
    b.secret("-ignored", json!({"a": "late: true"}));
    holds_for(A_WHILE, "one revision", || b.history().len(), |revisions| *revisions == 1);
    b.secret("-watched", json!({"a": "", "b": "key: two"}));
    b.wait_data("key", "two");
    assert_eq!(b.values()["late"], true);

    let lists = b
        .node
        .requests()
        .into_iter()
        .filter(|r| r.resource == "secrets" && matches!(&*r.verb, "list" | "watch"));
    let unfiltered: Vec<_> = lists.filter(|request| !request.uri.contains("Selector=")).collect();
    assert!(unfiltered.is_empty(), "{unfiltered:?}");
}

fn dotted_keys_and_bad_yaml_are_pointed_out(b: &Bench) {
    b.want(&simple("1.0.0"), json!({"valuesContent": "a: 1\nb: [\n"}));
    assert!(b.not_ready("InvalidValues").contains("HelmChart valuesContent"));
    b.deploy(&simple("1.0.0"), json!({"valuesContent": "controller.replicaCount: 3"}));
    b.wait_note("controller.replicaCount");
}

#[test]
fn a_helm_that_loses_values_gets_no_further_than_the_dry_run() {
    use std::os::unix::fs::PermissionsExt;
    let node = Cluster::start().node();
    let script =
        "#!/bin/sh\ncase $* in version*) echo v4.2.0 ;; *--dry-run*) echo '{}' ;; *) exit 1 ;; esac\n";
    let helm = node.dir.write("helm", script);
    std::fs::set_permissions(&helm, std::fs::Permissions::from_mode(0o755)).unwrap();
    let b = Bench::with_agent(node, &[&format!("--helm-binary={}", helm.display())]);
    b.want(&simple("1.0.0").template("claim.yaml", claim("")), json!({"set": {"key": "wanted"}}));
    b.not_ready("ValuesLost");
}
