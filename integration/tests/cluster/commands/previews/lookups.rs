//! Charts that keep their password by `lookup`.

use super::*;

const SECRET: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: store}
data:
  {{- if .Release.IsInstall }}
  password: {{ .Values.seed | default (randAlphaNum 16) | b64enc }}
  {{- else }}
  password: {{ index (lookup "v1" "Secret" .Release.Namespace "store").data "password" }}
  {{- end }}
"#;

/// It reads the value `key`, and takes its first password from the value `seed`.
fn store(version: &str, key: &str, more: &[Value]) -> [Value; 1] {
    let config = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: store}}\ndata: {{key: '{{{{ .Values.{key} }}}}'}}\n"
    );
    let chart = Chart::new("store", version)
        .template("secret.yaml", SECRET)
        .template("config.yaml", config)
        .template("more.yaml", yaml(more));
    let chart =
        with(helm_chart("store", &chart), json!({"spec": {"valuesContent": "size: large\nseed: hunter2"}}));
    [annotated(chart, "manifestd.io/lapsed-values", "hold")]
}

fn is_judged_as_it_is_deployed(helm: &str) {
    let node = &node_with(&Cluster::start(), helm);
    write(node, "store", &store("1.0.0", "size", &[]));
    node.start(&[]);
    node.settle();
    node.cli(&["preflight"]).success().says("1 chart");
    node.cli(&["preflight", "--kube-version", "1.37"]).success().says("0 findings");

    // Helm cannot make a dry run of a resource that comes with its CRD.
    let more = [gadgets("store.test", &[]), gadget("store.test", "own", json!({}))];
    passes(node, &[("store", &store("2.0.0", "size", &more))]).says("create Gadget default/own");
    assert_eq!(node.cluster.field("Secret default/store", "/data/password"), "aHVudGVyMg==");

    let lapsing = tree(node, &[("store", &store("3.0.0", "scale", &more))]);
    let found = preflight(node, &lapsing, &[]).exits(1).says("ValueLapses helmchart/default/store, size");
    assert!(!found.says("would be held").says("1 finding").text().contains("not all were checked"));
    diff_tree(node, &lapsing, &[]).exits(1).says("fail helmchart/default/store: the upgrade is held");
    node.copy_in(&lapsing, ".");
    wait_trouble(node, "store", &["the upgrade is held", "ignores size, which"]);
}

#[test]
fn a_chart_with_lookup_under_helm3() {
    is_judged_as_it_is_deployed(tools::HELM_3);
}

#[test]
fn a_chart_with_lookup_under_helm4() {
    is_judged_as_it_is_deployed(tools::HELM_4);
}
