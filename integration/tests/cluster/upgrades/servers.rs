//! A deploy or an upgrade that reaches one server after another.

use super::*;

pub(super) fn from_static(file: &str) -> Value {
    let spec = json!({"chart": format!("https://%{{KUBERNETES_API}}%/static/{file}")});
    object("helm.cattle.io/v1", "HelmChart", "app", json!({"spec": spec}))
}

fn helm_node(cluster: &Cluster) -> Value {
    cluster.field("Lease kube-system/manifestd-helm", "/spec/holderIdentity")
}

fn revision(cluster: &Cluster) -> Value {
    cluster.field("HelmChart default/app", "/status/revision")
}

#[test]
fn a_server_that_catches_up_sends_no_mix_of_old_and_new_files() {
    let cluster = Cluster::start();
    let [a, b] = [cluster.node(), cluster.node()];
    let patch_for = |version| [replacing("app", "site", version)];
    let app = |version: &str| [map("app", &format!("site {version}"))];
    for node in [&a, &b] {
        delay_prunes(node);
        write(node, "tuning", &patch_for("1"));
        write(node, "app", &app("1"));
        node.start(&[]);
        node.settle();
    }
    write(&a, "tuning", &patch_for("2"));
    put(&a, "app", &app("2"));

    let is_bidding = |addon: &Value| addon["metadata"]["annotations"].to_string().contains("bid");
    let copy_on_b = |addon: &Value| {
        let ledger = text(&addon["metadata"]["annotations"]["manifestd.io/state"]);
        serde_json::from_str::<Value>(ledger).unwrap()["nodes"][&b.name]["checksum"].take()
    };
    let old_copy = copy_on_b(&cluster.object("Addon kube-system/app"));
    let writes = b.writes_during(|| {
        write(&b, "tuning", &patch_for("2"));
        let mixed =
            cluster.wait_object("Addon kube-system/app", "have the mix", |it| copy_on_b(it) != old_copy);
        assert!(!is_bidding(&mixed), "a Patch must not bring the old file into force: {mixed}");
        put(&b, "app", &app("2"));
    });
    assert!(!format!("{writes:?}").contains("configmaps"), "{writes:?}");
    assert_eq!(value(&cluster, "app"), "2 2");

    // A real change on a superseded server outlasts a restart, and wins at the commit.
    put(&a, "app", &app("3"));
    write(&b, "app", &app("4"));
    cluster.wait_object("Addon kube-system/app", "have a bid", is_bidding);
    b.restart(&[]);
    assert_eq!(value(&cluster, "app"), "2 3");
    wait(&b, "app");
    assert_eq!(value(&cluster, "app"), "2 4");
}

#[test]
fn helm_follows_the_winning_static_archive() {
    let cluster = Cluster::start();
    let [a, b] = [cluster.node(), cluster.node()];
    let version = |text, more: &[Value]| archive(&[&[map("app", text)], more].concat()).archive();
    for node in [&a, &b] {
        node.write_static("app.tgz", version("1", &[]));
        node.start(&[]);
        put(node, "app", &[from_static("app.tgz")]);
    }
    assert_eq!(helm_node(&cluster), a.name);

    b.write_static("app.tgz", version("2", &[map("data", "2")]));
    wait(&b, "app");
    assert_eq!((value(&cluster, "app"), helm_node(&cluster)), ("2".into(), b.name.as_str().into()));

    // The server with the old copy takes over, and restarts.
    let lasting = Lasting::new(&cluster, [cm("app"), cm("data")]);
    b.stop();
    a.restart(&[]);
    wait(&a, "app");
    a.cli(&["status", "helmchart/default/app"]).says("is superseded by that on");
    assert_eq!((revision(&cluster), helm_node(&cluster)), (2.into(), a.name.as_str().into()));
    lasting.check();

    // An upgrade of the other server brings an archive that this one lacks.
    b.write_static("next.tgz", version("3", &[]));
    write(&b, "app", &[from_static("next.tgz")]);
    b.start(&[]);
    b.cli(&["wait", "--healthy", "--timeout", "60s"]).success();
    assert_eq!(value(&cluster, "app"), "3");
    a.write_static("next.tgz", version("3", &[]));
    put(&a, "app", &[from_static("next.tgz")]);
    assert_eq!(revision(&cluster), 3);

    // The old copy at the old path has still lost, until the operator says otherwise.
    put(&a, "app", &[from_static("app.tgz")]);
    assert_eq!(value(&cluster, "app"), "2");
    a.cli(&["reconcile", "--take", "helmchart/default/app"]).success();
    cluster.wait_field(&cm("app"), "/data/key", "1");
}

#[test]
fn an_archive_that_is_left_over_on_another_server_never_wins() {
    let cluster = Cluster::start();
    let [a, b] = [cluster.node(), cluster.node()];
    for (node, text) in [(&a, "left over"), (&b, "new")] {
        node.write_static("app.tgz", archive(&[map("app", text)]).archive());
        node.start(&[]);
        put(node, "other", &[map("other", "1")]);
    }
    put(&b, "app", &[from_static("app.tgz")]);
    assert_eq!(value(&cluster, "app"), "new");

    b.stop();
    cluster.delete(&format!("Lease kube-system/manifestd-node-{}", b.name));
    a.restart(&[]);
    a.cli(&["wait", "helmchart/default/app"]).success();
    assert_eq!(value(&cluster, "app"), "new");
}

#[test]
fn the_release_of_an_older_agent_says_which_archive_has_won() {
    const COPIES: &str = "manifestd.io/archive-copies";
    let cluster = Cluster::start();
    let [a, b] = [cluster.node(), cluster.node()];
    let version = |text| archive(&[map("app", text)]).archive();
    a.start(&[]);
    for text in ["1", "2"] {
        a.write_static("app.tgz", version(text));
        put(&a, "app", &[from_static("app.tgz")]);
    }
    a.stop();
    cluster.patch("HelmChart default/app", json!({"metadata": {"annotations": {COPIES: null}}}));
    let writes = a.writes_during(|| {
        a.start(&[]);
        a.settle();
    });
    assert!(writes.is_empty(), "{writes:?}");
    a.stop();

    b.write_static("app.tgz", version("1"));
    b.start(&[]);
    put(&b, "app", &[from_static("app.tgz")]);
    assert_eq!(helm_node(&cluster), b.name);
    assert_eq!((value(&cluster, "app"), revision(&cluster)), ("2".into(), 2.into()));
}
