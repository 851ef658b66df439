//! Annotations that keep an object, or that cannot be understood.

use super::*;

const POLICY: &str = "helm.sh/resource-policy";
const PRUNE: &str = "manifestd.io/prune";

#[test]
fn any_resource_policy_and_any_unclear_prune_annotation_keep() {
    let node = &alone();
    let cluster = &node.cluster;
    let marks =
        [(POLICY, "keep"), (POLICY, " Keep "), (POLICY, "delete"), (PRUNE, "False"), (PRUNE, "never")];
    let marked = |prefix: &str| -> Vec<_> {
        let one = |(index, (key, value))| annotated(map(&format!("{prefix}-{index}"), "1"), key, value);
        marks.into_iter().enumerate().map(one).collect()
    };
    let content = |name| [marked(name), vec![map(name, "unmarked")]].concat();
    write(node, "upgraded", &[chart("upgraded", &content("upgraded"))]);
    write(node, "uninstalled", &[chart("uninstalled", &content("uninstalled"))]);
    write(node, "dropped", &[map("dropped", "unmarked"), map("marked-live", "1")]);
    node.start(&[]);
    node.settle();
    cluster.patch(&cm("marked-live"), annotated(json!({}), PRUNE, "False"));
    cluster.apply(chart("release", &[map("release", "1")]));
    cluster.wait_ready("HelmChart default/release");
    cluster.patch("HelmChart default/release", annotated(json!({}), PRUNE, "no"));
    let in_charts = [marked("upgraded"), marked("uninstalled")].concat();
    let names = in_charts.iter().map(|it| text(&it["metadata"]["name"])).chain(["marked-live", "release"]);
    let kept = Lasting::new(cluster, names.map(cm));

    cluster.delete("HelmChart default/release");
    write(node, "upgraded", &[chart("upgraded", &[map("new", "1")])]);
    write(node, "uninstalled", &[]);
    write(node, "dropped", &[]);
    for unmarked in ["upgraded", "uninstalled", "dropped"] {
        cluster.wait_gone(&cm(unmarked));
    }
    cluster.wait_gone("HelmChart default/uninstalled");
    kept.check_for(A_WHILE);
    assert_eq!(revisions(cluster, "release"), ["deployed"]);
}
