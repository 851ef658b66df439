//! Where a rollback goes, and what it leaves.

use super::servers::from_static;
use super::*;

fn guarded(text: &str) -> Value {
    annotated(map("app", text), "manifestd.io/on-failure", "rollback")
}

fn refused() -> Value {
    service("web", json!({"type": "Unheard"}))
}

#[test]
fn a_rollback_deletes_only_what_the_change_has_created() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    node.start(&[]);
    let db = chart("db", &[map("db", "1")]);
    let givers =
        [map("old", "1"), map("moved", "1"), map("to-chart", "1"), map("unreached", "1"), db.clone()];
    put(&node, "old", &givers);
    put(&node, "app", &[map("app", "1"), chart("taker", &[map("taker", "1")])]);
    let lasting = Lasting::new(&cluster, ["moved", "to-chart", "db"].map(cm));

    write(&node, "old", &[map("old", "1"), map("unreached", "1")]);
    let taker = chart("taker", &[map("taker", "2"), map("to-chart", "1"), map("chart-made", "1")]);
    put(&node, "app", &[guarded("2"), map("moved", "1"), map("made", "1"), db, taker]);
    node.restart(&[]);
    rest(&node);
    node.cli(&["rollback", "app"]).success();
    rest(&node);
    assert_eq!([value(&cluster, "app"), value(&cluster, "taker")], ["1"; 2]);
    ["made", "chart-made"].into_iter().for_each(|name| cluster.wait_gone(&cm(name)));
    wait_note(&node, "app", &["ConfigMap default/moved", "was there before the change"]);
    lasting.check();

    // The first owner takes them back. Then a change fails, in a chart that was to take an object.
    write(&node, "old", &givers);
    put(&node, "app", &[guarded("3")]);
    wait(&node, "old");
    lasting.check();
    let lasting = Lasting::new(&cluster, ["moved", "to-chart", "db", "unreached"].map(cm));
    let blocked = annotated(chart("late", &[map("unreached", "1")]), "manifestd.io/depends-on", "addon/app");
    write(&node, "old", &[map("old", "1"), map("to-chart", "1")]);
    write(&node, "app", &[guarded("4"), map("moved", "1"), givers[4].clone(), blocked, refused()]);
    rest(&node);
    wait_trouble(&node, "app", &["Failed RolledBack"]);
    rest(&node);
    lasting.check_for(A_WHILE);

    // Once the file is changed, what nobody declares goes.
    put(&node, "app", &[guarded("5")]);
    node.settle();
    ["moved", "db", "unreached"].into_iter().for_each(|name| cluster.wait_gone(&cm(name)));
}

#[test]
fn a_rollback_goes_to_what_was_ready_on_another_server() {
    let cluster = Cluster::start();
    let [a, b] = [cluster.running_node(&[]), cluster.running_node(&[])];
    for node in [&a, &b] {
        put(node, "app", &[guarded("1")]);
    }
    put(&b, "app", &[guarded("2"), map("data", "2")]);
    let lasting = Lasting::new(&cluster, [cm("data")]);
    a.wait_log("is superseded");

    write(&a, "app", &[guarded("3"), map("data", "3"), map("made", "3"), refused()]);
    wait_trouble(&a, "app", &["Failed RolledBack", "rolled back to its content 2"]);
    cluster.wait_gone(&cm("made"));
    assert_eq!([value(&cluster, "app"), value(&cluster, "data")], ["2"; 2]);
    assert_eq!(cluster.field("Addon kube-system/app", "/status/node"), b.name);
    assert_at_rest(&cluster, &["Addon kube-system/app".into()]);

    put(&a, "app", &[guarded("4"), map("data", "4")]);
    a.cli(&["rollback", "app"]).exits(1).says("a content that this node lacks");
    assert_eq!(value(&cluster, "app"), "4");
    lasting.check();
}

#[test]
fn a_rollback_brings_back_a_static_archive_that_was_replaced() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let version = |text| archive(&[map("app", text)]).archive();
    let file = |text| [from_static("app.tgz"), map("plain", text)];
    for text in ["1", "2"] {
        node.write_static("app.tgz", version(text));
        put(&node, "app", &file("first"));
    }
    let revision = || node.cli(&["status", "-o", "json"]).json()["site"]["revision"].take();
    let good = revision();
    node.write_static("app.tgz", version("3"));
    put(&node, "app", &file("second"));
    assert_ne!(revision(), good);

    node.cli(&["rollback", "app"]).success();
    assert_eq!([value(&cluster, "app"), value(&cluster, "plain")], ["2", "first"]);
    let writes = node.writes_during(|| {
        node.restart(&[]);
        rest(&node);
    });
    assert!(writes.is_empty(), "{writes:?}");
    node.cli(&["resume", "app"]).success();
    wait(&node, "app");
    assert_eq!(value(&cluster, "app"), "3");

    // A chart that has moved on stays as it is.
    write(&node, "taker", &[from_static("app.tgz")]);
    put(&node, "app", &[map("plain", "third")]);
    rest(&node);
    node.cli(&["rollback", "app", "--to", "1"]).exits(1).says("clash");
    node.cli(&["wait", "taker"]).success();
    assert_eq!([value(&cluster, "app"), value(&cluster, "plain")], ["3", "first"]);
}
