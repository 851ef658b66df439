//! A webhook from a file that rejects every write, those of Leases and Addons too.

use std::time::Duration;

use super::*;

const POLICY: &str = "ValidatingWebhookConfiguration policy";

fn rejecting_server(cluster: &Cluster) -> Server {
    Server::start(Some(cluster.pki().server_tls(false)), |request| {
        let mut review: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        review["response"] = json!({"uid": review["request"].take()["uid"], "allowed": false});
        Response::json(200, &review)
    })
}

fn policy(cluster: &Cluster, server: &Server, resource: &str) -> Value {
    let webhook = json!({
        "name": "policy.manifestd.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": server.url, "caBundle": cluster.pki().ca_base64()},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": ["*"]}],
    });
    let kind = "ValidatingWebhookConfiguration";
    object("admissionregistration.k8s.io/v1", kind, "policy", json!({"webhooks": [webhook]}))
}

fn is_locked(cluster: &Cluster) -> bool {
    cluster.request("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", &map("probe", "1")).status
        >= 400
}

/// Applies the webhook, and returns once the node's Lease has run out under it.
fn lock_out(node: &Node, server: &Server) {
    let cluster = &node.cluster;
    node.start(&[]);
    put(node, "policy", &[map("beside", "1")]);
    write(node, "policy", &[map("beside", "1"), policy(cluster, server, "*/*")]);
    wait_until("the webhook to reject", || is_locked(cluster));
    holds_for(Duration::from_secs(16), "the webhook to reject", || is_locked(cluster), |locked| *locked);
}

/// The rest of the file applies too, and the agent is back at work.
fn assert_recovers(node: &Node) {
    node.cluster.wait_field(&cm("beside"), "/data/key", "2");
    node.settle();
    node.cluster.wait_ready(&addon("policy"));
}

#[test]
fn it_is_corrected_through_its_file() {
    let cluster = &Cluster::start();
    let (node, server) = (&plain_node(cluster), &rejecting_server(cluster));
    lock_out(node, server);
    write(node, "policy", &[map("beside", "2"), policy(cluster, server, "pods")]);
    cluster.wait_field(POLICY, "/webhooks/0/rules/0/resources", json!(["pods"]));
    assert_recovers(node);
    // The ledger has caught up with what was written without it.
    put(node, "policy", &[]);
    assert_gone(cluster, [POLICY]);
}

#[test]
fn it_is_removed_through_its_file_even_after_a_restart() {
    let cluster = &Cluster::start();
    let (node, server) = (&plain_node(cluster), &rejecting_server(cluster));
    lock_out(node, server);
    node.kill();
    node.start(&[]);
    write(node, "policy", &[map("beside", "2")]);
    cluster.wait_gone(POLICY);
    assert_recovers(node);
}
