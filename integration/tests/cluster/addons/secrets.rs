//! The data of a Secret shows nowhere, whatever goes wrong with it.

use std::os::unix::fs::PermissionsExt;

use super::*;

const MARKER: &str = "s3cr3t-m4rker";
const ENCODED: &str = "czNjcjN0LW00cmtlcg==";

#[test]
fn secret_data_is_in_no_log_event_or_status() {
    let node = node();
    let cluster = &node.cluster;
    let secret = |name: &str, rest: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\n{rest}\n")
    };
    let failing = [
        format!("stringData: {{a: \"{MARKER}}}"),
        format!("stringData: {{a: !!int {MARKER}}}"),
        format!("stringData: {{a: [{MARKER}]}}"),
        format!("stringData: {MARKER}"),
        format!("data: {{a: {MARKER}}}"),
        format!("data: {{a: {{b: {ENCODED}}}}}"),
        format!("type: kubernetes.io/dockerconfigjson\ndata: {{.dockerconfigjson: {ENCODED}}}"),
    ];
    for (index, rest) in failing.iter().enumerate() {
        node.write(format!("leak-{index}.yaml"), secret(&format!("leak-{index}"), rest));
    }
    node.start(&[]);
    for index in 0..failing.len() {
        cluster.wait_event(&addon(&format!("leak-{index}")), "Failed");
    }
    apply(&node, "leak-drift", secret("leak-drift", &format!("stringData: {{a: {MARKER}}}")));
    cluster.patch("Secret default/leak-drift", json!({"stringData": {"a": format!("{MARKER}-2")}}));
    cluster.wait_event(&addon("leak-drift"), "DriftRepaired");
    let status = node.cli(&["status", "-o", "json"]).exits(1).text();
    let published = json!([cluster.list("Addon kube-system"), cluster.list("Event kube-system")]).to_string();
    for text in [node.log(), status, published] {
        assert!(
            text.contains("leak-0") && !text.contains(MARKER) && !text.contains(&ENCODED[..16]),
            "{text}"
        );
    }
    assert_eq!(std::fs::metadata(&node.state_dir).unwrap().permissions().mode() & 0o077, 0);
}
