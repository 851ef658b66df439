use super::*;

#[test]
fn a_higher_layer_shadows_and_skips_and_an_upgrade_is_noted() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    let archive =
        |text| Chart::new("app", "1.0.0").template("a.yaml", yaml(&[map("charted", text)])).archive();
    let spec = json!({"spec": {"chart": "https://%{KUBERNETES_API}%/static/app.tgz"}});
    let app = yaml(&[object("helm.cattle.io/v1", "HelmChart", "app", spec)]);
    let release = |dns| {
        let (dns, off) = (yaml(&[map("dns", dns)]), yaml(&[map("off", "on")]));
        let files =
            [("manifests/dns.yaml", &dns), ("manifests/off.yaml", &off), ("manifests/app.yaml", &app)];
        vendor.release(
            &[
                &files.map(|(path, text)| (path, text.as_bytes()))[..],
                &[("static/app.tgz", &archive("theirs"))],
            ]
            .concat(),
        )
    };
    vendor.switch_to(&release("1"));
    node.write("off.yaml.skip", "");
    node.start(&[]);
    node.settle();
    let lasting = Lasting::new(&cluster, [cm("dns")]);
    assert_eq!([value(&cluster, "dns"), value(&cluster, "charted")], ["1", "theirs"]);
    assert_eq!(reports(&node, "dns")[0]["layer"], "vendor");
    assert!(!cluster.exists(&cm("off")));

    put(&node, "dns", &[map("dns", "mine")]);
    node.write_static("app.tgz", archive("mine"));
    node.cli(&["reconcile", "app"]).success();
    cluster.wait_field(&cm("charted"), "/data/key", "mine");
    node.cli(&["status", "dns"]).says("operator").says("vendor/manifests/dns.yaml");
    assert_eq!(notes(&node, "dns"), [""; 0]);

    node.stop();
    vendor.switch_to(&release("2"));
    node.start(&[]);
    wait_note(&node, "dns", &["vendor/manifests/dns.yaml", "has changed"]);
    assert_eq!(value(&cluster, "dns"), "mine");

    node.remove("dns.yaml");
    node.settle();
    assert_eq!(value(&cluster, "dns"), "2");
    lasting.check();
}

#[test]
fn what_a_vendor_drops_goes_only_after_a_good_upgrade() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    let first = vendor.release_of(&[("old", &[map("old", "1")]), ("app", &[map("app", "1")])]);
    vendor.switch_to(&first);
    node.start(&[]);
    node.settle();
    let lasting = Lasting::new(&cluster, [cm("old"), cm("app")]);

    for broken in [map("app", "%{UNSET}%"), chart("app", &[map("Not A Name", "2")])] {
        vendor.ship(&[("app", &[map("app", "1"), with(broken, json!({"metadata": {"name": "extra"}}))])]);
        wait_note(&node, "old", &[&cm("old"), "upgrade is not complete"]);
        lasting.check_for(A_WHILE);
        vendor.switch_to(&first);
        node.settle();
    }
    let empty = vendor.release(&[("static/.keep", b"")]);
    std::fs::create_dir(empty.join("manifests")).unwrap();
    for nothing in [empty, node.dir.join("absent")] {
        vendor.switch_to(&nothing);
        node.settle();
        node.cli(&["status", "old"]).says("missing or empty");
        lasting.check();
    }
    vendor.ship(&[("app", &[chart("app", &[map("app", "2")])])]);
    node.settle();
    assert!(!cluster.exists(&cm("old")));
    assert_eq!(value(&cluster, "app"), "2");
}

#[test]
fn a_prune_that_waits_for_a_vendors_file_goes_on_when_that_is_withdrawn() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    vendor.ship(&[("old", &[map("old", "1")]), ("app", &[map("app", "1")])]);
    node.start(&[]);
    node.settle();
    vendor.ship(&[("app", &[map("app", "1")]), ("bad", &[map("Not A Name", "1")])]);
    wait_note(&node, "old", &[&cm("old"), "addon/bad is not Ready"]);

    vendor.ship(&[("app", &[map("app", "1")])]);
    cluster.wait_gone(&cm("old"));
}

#[test]
fn a_patch_outlasts_an_empty_directory_until_that_has_any_file() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    vendor.ship(&[("dns", &[map("dns", "cache 30")])]);
    write(&node, "tuning", &[replacing("dns", "30", "300")]);
    node.start(&[]);
    node.settle();

    // As when a bind mount from the same device goes away.
    let away = node.dir.join("away");
    std::fs::rename(&node.manifests_dir, &away).unwrap();
    std::fs::create_dir(&node.manifests_dir).unwrap();
    rest(&node);
    assert_eq!(value(&cluster, "dns"), "cache 300");
    wait_trouble(&node, "tuning", &["stays as it was", "wholly empty"]);

    std::fs::rename(&away, &node.manifests_dir).unwrap();
    node.settle();
    node.remove("tuning.yaml");
    rest(&node);
    wait_trouble(&node, "tuning", &["stays as it was", "such as .keep"]);
    assert_eq!(value(&cluster, "dns"), "cache 300");
    node.write(".keep", "");
    cluster.wait_field(&cm("dns"), "/data/key", "cache 30");
}

#[test]
fn nothing_goes_back_to_the_vendors_form_while_the_operators_layer_is_away() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    let ship = |text| vendor.ship(&[("dns", &[map("dns", text)]), ("fork", &[map("fork", text)])]);
    ship("cache 30");
    write(&node, "fork", &[map("fork", "mine")]);
    write(&node, "tuning", &[replacing("dns", "30", "300")]);
    node.start(&[]);
    node.settle();

    let away = node.dir.join("away");
    node.stop();
    std::fs::rename(&node.manifests_dir, &away).unwrap();
    ship("cache 30 new");
    node.start(&[]);
    cluster.wait_field(&cm("dns"), "/data/key", "cache 300 new");
    rest(&node);
    assert_eq!(value(&cluster, "fork"), "mine");

    // Both on a disk that is not mounted.
    node.stop();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.start(&["--prune-delay=1m"]);
    wait_trouble(&node, "dns", &["missing or empty", "reconcile --take dns"]);
    rest(&node);
    assert_eq!([value(&cluster, "dns"), value(&cluster, "fork")], ["cache 300 new", "mine"]);

    // It comes back file by file.
    std::fs::create_dir_all(&node.manifests_dir).unwrap();
    write(&node, "first", &[map("first", "1")]);
    cluster.wait_for(&cm("first"));
    Lasting::new(&cluster, [cm("dns")]).check_for(A_WHILE);
    assert_eq!([value(&cluster, "dns"), value(&cluster, "fork")], ["cache 300 new", "mine"]);
    for file in ["fork.yaml", "tuning.yaml"] {
        std::fs::rename(away.join(file), node.path(file)).unwrap();
    }
    node.settle();
    assert_eq!([value(&cluster, "dns"), value(&cluster, "fork")], ["cache 300 new", "mine"]);
}

#[test]
fn a_later_vendor_wins_and_a_removed_one_deletes_nothing() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    let base = vendor.release_of(&[("a", &[map("a", "base")]), ("b", &[map("b", "base")])]);
    let board =
        vendor.release_of(&[("a", &[map("a", "board")]), ("tune", &[replacing("b", "base", "tuned")])]);
    let [base, board] = [base, board].map(|dir| format!("--vendor-dir={}", dir.display()));
    node.once(&[&base, &board]).success();
    assert_eq!([value(&cluster, "a"), value(&cluster, "b")], ["board", "tuned"]);
    let lasting = Lasting::new(&cluster, [cm("a"), cm("b")]);
    node.once(&[&board]);
    lasting.check();
}
