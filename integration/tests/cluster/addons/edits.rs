//! The order of an edit's writes. Only a sole server sends objects ahead of their Addon, so each test has its own cluster.

use super::*;

/// The resources that `content` has written to, in order, without events.
fn writes_of(node: &Node, name: &str, content: &str) -> Vec<String> {
    let writes = node.writes_during(|| {
        apply(node, name, content);
        node.settle();
    });
    let done = writes.into_iter().filter(|write| write.resource != "events" && write.status < 300);
    done.map(|write| write.resource).collect()
}

#[test]
fn only_an_edit_with_nothing_to_record_goes_ahead_of_its_addon() {
    let node = lone_node();
    let cluster = &node.cluster;
    let map = |value: &str| data("web", json!({"key": value}));
    node.start(&[]);
    apply(&node, "web", document(map("1")));
    node.settle();
    let ahead = ["configmaps", "addons"];
    let behind = ["addons", "configmaps", "addons"];
    // The Addon is saved meanwhile if the server is slow.
    let edits =
        (1..=10).find(|round| writes_of(&node, "web", &document(map(&format!("2.{round}")))) == ahead);
    let contents = 1 + edits.expect("an edit of two writes");
    let applying =
        |events: &Vec<Value>| events.iter().filter(|it| it["reason"] == "ApplyingManifest").count();
    eventually(
        "an event for each content",
        || cluster.events(&addon("web")),
        |events| applying(events) == contents,
    );

    // Neither from nor to a form whose drift is left alone.
    assert_eq!(writes_of(&node, "web", &document(annotated(map("3"), "drift", "off"))), behind);
    assert_eq!(writes_of(&node, "web", &document(map("4"))), behind);

    // A replacement brings a new UID, which must not come before its record.
    let frozen = |value: &str| {
        let mut object = annotated(map(value), "replace", "true");
        object["immutable"] = true.into();
        document(object)
    };
    writes_of(&node, "web", &frozen("5"));
    assert_eq!(writes_of(&node, "web", &frozen("6"))[..2], ["addons", "configmaps"]);
    assert_eq!(writes_of(&node, "web", &(frozen("6") + &config_map("added", "1"))), behind);

    let second = node_of(cluster);
    second.write("other.yaml", config_map("other", "1"));
    second.start(&[]);
    second.settle();
    wait_until("the first node to hear of the second", || node.cli(&["status"]).stdout.contains("other"));
    assert_eq!(writes_of(&node, "web", &(frozen("6") + &config_map("added", "2"))), behind);
}

#[test]
fn an_edit_that_its_addon_never_heard_of_is_undone_and_rolled_back_like_any_other() {
    let node = lone_node();
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    node.connect_through(&proxy);
    node.start(&[]);
    let first = document(data("web", json!({"key": "1"})));
    apply(&node, "web", &first);
    node.settle();
    // A clean stop puts the history on disk.
    node.restart(&[]);
    node.settle();
    let killed_after = |value: &str| {
        proxy.inject_when(Fault::Timeout, |request| {
            request.method == "PATCH" && request.path.contains("/addons/")
        });
        node.write("web.yaml", document(data("web", json!({"key": value, "more": "x"}))));
        cluster.wait_field(&cm("web"), "/data/key", value);
        node.kill();
        proxy.heal();
        assert_eq!(cluster.field(&addon("web"), "/spec/checksum"), sha256(&first));
    };

    killed_after("2");
    node.write("web.yaml", &first);
    node.start(&[]);
    node.settle();
    assert_eq!(cluster.field(&cm("web"), "/data"), json!({"key": "1"}));

    killed_after("3");
    node.start(&[]);
    node.settle();
    node.cli(&["rollback", "web"]);
    cluster.wait_field(&cm("web"), "/data", json!({"key": "1"}));

    // While a write hangs, the Addon does not stay Ready.
    apply(&node, "slow", config_map("slow", "1"));
    node.cli(&["wait", "slow"]).success();
    proxy.inject_when(Fault::Hold, |request| {
        request.method == "PATCH" && request.path.contains("/configmaps/")
    });
    node.write("slow.yaml", config_map("slow", "2"));
    wait_message(cluster, "slow", "being applied");
    proxy.heal();
    wait_applied(cluster, "slow", config_map("slow", "2"));
}
