//! A chart follows the APIs that it asks for in `.Capabilities`.

use super::*;

fn crd(group: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Monitor", "plural": "monitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("monitors.{group}"),
        json!({"spec": spec}),
    )
}

const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  chance: "{{ randAlpha 12 }}"
  field: "{{ .Capabilities.APIVersions.Has (printf "%s.test/v1/Monitor" "field") }}"
  unused: "{{ and (.Capabilities.APIVersions.Has "unused.test/v1") false }}"
{{ if .Capabilities.APIVersions.Has "object.test/v1" }}
---
apiVersion: object.test/v1
kind: Monitor
metadata: {name: app}
spec: {revision: {{ .Release.Revision }}}
{{ end }}
"#;

fn a_chart_is_upgraded_once_for_each_api_that_changes_it(helm: &str) {
    let cluster = Cluster::start();
    let node = node_with(&cluster, helm);
    node.start(&[]);
    put(&node, "app", &[helm_chart("app", &Chart::new("app", "1.0.0").template("all.yaml", TEMPLATE))]);
    let count = || revisions(&cluster, "app").len();

    write(&node, "object", &[crd("object.test")]);
    cluster.wait_for("Monitor default/app");
    cluster.wait_event("HelmChart default/app", "an API that the chart asks for appeared");
    write(&node, "unused", &[crd("unused.test")]);
    node.settle();
    holds_for(A_WHILE, "that there is one upgrade", count, |count| *count == 2);

    node.stop();
    cluster.apply(crd("field.test"));
    node.start(&[]);
    cluster.wait_field(&cm("app"), "/data/field", "true");
    node.settle();
    node.restart(&[]);
    node.settle();
    assert_eq!(count(), 3);
}

#[test]
fn helm3() {
    a_chart_is_upgraded_once_for_each_api_that_changes_it(tools::HELM_3);
}

#[test]
fn helm4() {
    a_chart_is_upgraded_once_for_each_api_that_changes_it(tools::HELM_4);
}
