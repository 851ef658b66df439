//! `diff` foresees what the agent then deletes, adopts and refuses.

use super::*;

#[test]
fn diff_says_what_is_then_kept_and_pruned() {
    let node = &alone();
    let cluster = &node.cluster;
    let namespace = object("v1", "Namespace", "protected", json!({}));
    let pinned = annotated(map("pinned", "1"), "manifestd.io/prune", "false");
    let policy = annotated(map("policy", "1"), "helm.sh/resource-policy", "keep");
    let rendered = [namespace, pinned, policy, map("wanted", "1"), map("unwanted", "1"), map("stays", "1")];
    node.start(&[]);
    put(node, "app", &[chart("app", &rendered)]);
    put(node, "plain", &[map("wanted", "1"), map("moving", "1"), map("plain", "1")]);
    let kept = ["Namespace protected".into(), cm("pinned"), cm("policy"), cm("wanted")];
    let lasting = Lasting::new(cluster, kept.iter().chain([&cm("moving")]));
    let action = |name, draft: &[Value]| {
        let changes = diff(node, name, draft);
        move |object: &str| {
            changes.get(object).map(|change| text(&change["action"]).to_owned()).unwrap_or_default()
        }
    };

    let upgrade = [chart("app", &[map("stays", "1")])];
    let foreseen = action("app", &upgrade);
    assert_eq!(kept.each_ref().map(|object| foreseen(object)), ["keep"; 4]);
    assert_eq!(foreseen(&cm("unwanted")), "prune");
    put(node, "app", &upgrade);
    lasting.check();
    assert_gone(cluster, [cm("unwanted")]);

    let taking = [chart("app", &[map("stays", "1"), map("moving", "2")])];
    assert!(
        diff(node, "app", &taking)
            .values()
            .any(|it| it["action"] == "fail" && text(&it["message"]).contains("plain.yaml"))
    );
    write(node, "app", &taking);
    wait_trouble(node, "app", &["clash", "plain.yaml"]);

    let giving = [map("wanted", "1")];
    let foreseen = action("plain", &giving);
    assert_ne!(foreseen(&cm("moving")), "prune");
    assert_eq!(foreseen(&cm("plain")), "prune");
    write(node, "plain", &giving);
    node.settle();
    lasting.check();
    assert_gone(cluster, [cm("plain")]);
}

#[test]
fn diff_foresees_an_object_in_a_charts_way() {
    let node = &alone();
    node.start(&[]);
    put(node, "plain", &[map("moving", "1"), map("stays", "1")]);
    node.cluster.apply(with(map("theirs", "1"), json!({"metadata": {"namespace": "default"}})));
    let lasting = Lasting::new(&node.cluster, [cm("theirs"), cm("moving")]);

    let blocked = chart("app", &[map("theirs", "2"), map("new", "1")]);
    let foreseen = &diff(node, "app", std::slice::from_ref(&blocked))[&cm("theirs")];
    assert_eq!(foreseen["action"], "fail");
    write(node, "app", std::slice::from_ref(&blocked));
    wait_trouble(node, "app", &["belongs to no release", text(&foreseen["message"])]);
    assert!(revisions(&node.cluster, "app").is_empty());

    let taking = with(blocked, json!({"spec": {"takeOwnership": true}}));
    assert!(diff(node, "app", std::slice::from_ref(&taking)).values().all(|it| it["action"] != "fail"));
    put(node, "app", &[taking]);

    let heir = [chart("heir", &[map("moving", "2")]), map("stays", "1")];
    let draft = node.dir.write("drafts/plain.yaml", yaml(&heir));
    node.cli(&["diff", draft.to_str().unwrap(), "--summary"]).says(&format!("adopt {}", cm("moving")));
    put(node, "plain", &heir);
    lasting.check();
}
