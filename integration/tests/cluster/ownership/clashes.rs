//! Two owners want one object: the first keeps it, and each names the other.

use super::*;

/// How a status names the owner.
fn title(via: Via, name: &str) -> String {
    match via {
        Via::File => format!("{name}.yaml"),
        Via::Chart => format!("helmchart/default/{name}"),
    }
}

#[test]
fn the_first_keeps_an_object_and_both_name_the_other() {
    let node = &alone();
    let cluster = &node.cluster;
    let pairs = [
        ("file-file", Via::File, Via::File),
        ("file-chart", Via::File, Via::Chart),
        ("file-taker", Via::File, Via::Chart),
        ("chart-file", Via::Chart, Via::File),
        ("chart-chart", Via::Chart, Via::Chart),
    ];
    // The second sorts first, so that a restart that went by name would swap them.
    let owners = |name| (format!("old-{name}"), format!("new-{name}"));
    for (name, via, _) in pairs {
        let (first, _) = owners(name);
        write(node, &first, &via.wrap(&first, &[map(name, "first")]));
    }
    node.start(&[]);
    node.settle();
    let objects = pairs.map(|(name, ..)| cm(name));
    let versions = || objects.each_ref().map(|object| cluster.field(object, "/metadata/resourceVersion"));
    let before = versions();

    for (name, _, via) in pairs {
        let (_, second) = owners(name);
        let mut content = via.wrap(&second, &[map(name, "second")]);
        if name == "file-taker" {
            content[0]["spec"]["takeOwnership"] = true.into();
        }
        write(node, &second, &content);
    }
    let assert_clashing = || {
        for (name, first_via, second_via) in pairs {
            let (first, second) = owners(name);
            wait_trouble(node, &second, &["clash", &title(first_via, &first)]);
            wait_note(node, &first, &[&title(second_via, &second)]);
            wait(node, &first);
        }
        holds_for(A_WHILE, "that nobody writes to the objects", versions, |now| *now == before);
    };
    assert_clashing();
    node.restart(&[]);
    node.wait_listening();
    assert_clashing();

    // The losers take nothing along when they go.
    pairs.iter().for_each(|(name, ..)| write(node, &owners(name).1, &[]));
    node.settle();
    assert_eq!(versions(), before);
    for (name, ..) in pairs {
        let (first, second) = owners(name);
        let is_clear = |notes: &Vec<String>| notes.iter().all(|note| !note.contains(&second));
        eventually("the note to go", || notes(node, &first), is_clear);
    }
}

#[test]
fn a_file_that_is_out_of_sight_keeps_what_another_wants() {
    let node = &plain_node(&Cluster::start());
    let vendor = node.dir.join("vendor");
    let away = node.dir.join("away");
    std::fs::create_dir_all(vendor.join("manifests")).unwrap();
    std::fs::write(vendor.join("manifests/first.yaml"), yaml(&[map("contested", "first")])).unwrap();
    let flags = ["--vendor-dir", vendor.to_str().unwrap()];
    node.once(&flags).success();
    write(node, "second", &[map("contested", "second")]);

    std::fs::rename(&vendor, &away).unwrap();
    for _ in 0..2 {
        node.once(&flags).exits(1).says("clash");
        assert_eq!(node.cluster.field(&cm("contested"), "/data/key"), "first");
    }
    node.start(&flags);
    wait_trouble(node, "second", &["kubectl -n kube-system delete addon first"]);
    node.cluster.kubectl(&["-n", "kube-system", "delete", "addon", "first"]).success();
    node.cluster.wait_field(&cm("contested"), "/data/key", "second");
}

#[test]
fn a_file_that_loses_to_one_that_never_applies_still_prunes() {
    let node = &plain_node(&Cluster::start());
    write(node, "old", &[map("contested", "old"), map("other", "1")]);
    node.start(&[]);
    node.settle();

    // While its file is away, the object is free for one that sorts first, but that one is held back.
    node.remove("old.yaml");
    eventually(
        "the object to count as dropped",
        || ledger_of(&node.cluster, "old").to_string(),
        |ledger| ledger.contains("dropped"),
    );
    write(node, "new", &[annotated(map("contested", "new"), "manifestd.io/depends-on", "addon/absent")]);
    wait_trouble(node, "new", &["addon/absent"]);
    write(node, "old", &[map("contested", "old"), map("other", "2")]);
    wait_trouble(node, "old", &["clash", "new.yaml"]);

    write(node, "old", &[map("other", "2")]);
    wait(node, "old");
    write(node, "new", &[]);
    node.settle();
    assert_gone(&node.cluster, [cm("contested")]);
}

#[test]
fn a_file_borrows_from_a_release_while_the_two_agree() {
    let node = &alone();
    let cluster = &node.cluster;
    let lender = |value| [chart("lender", &[map("lent", value)])];
    let borrower = [with(map("lent", "agreed"), json!({"data": {"extra": "from the file"}}))];
    node.start(&[]);
    put(node, "lender", &lender("agreed"));
    let lasting = Lasting::new(cluster, [cm("lent")]);
    put(node, "borrower", &borrower);
    assert_eq!(cluster.field(&cm("lent"), "/data"), borrower[0]["data"]);
    assert_eq!(cluster.field(&cm("lent"), "/metadata/annotations/meta.helm.sh~1release-name"), "lender");

    put(node, "lender", &lender("changed"));
    wait_trouble(node, "borrower", &["clash", "helmchart/default/lender"]);
    wait_note(node, "lender", &["borrower.yaml"]);
    assert_at_rest(cluster, &[cm("lent")]);
    assert_eq!(cluster.field(&cm("lent"), "/data/key"), "changed");
    assert!(!node.log().contains("repaired ConfigMap default/lent"), "it undid its own write");

    put(node, "lender", &lender("agreed"));
    cluster.wait_ready(&addon("borrower"));

    // Once the release is gone, the object is the file's own.
    write(node, "lender", &[]);
    node.settle();
    lasting.check();
    put(node, "borrower", &[]);
    assert_gone(cluster, [cm("lent")]);
}
