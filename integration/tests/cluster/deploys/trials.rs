//! What a change on trial drops stays until all that it changed is healthy.

use super::*;

#[test]
fn what_a_vendor_drops_stays_until_its_workloads_run() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let vendor = Vendor::of(&node);
    let ship = |image: &str, charted: &[Value], rest: &[(&str, &[Value])]| {
        let own: [(&str, &[Value]); 2] =
            [("dns", &[deployment("dns", image)]), ("app", &[chart("app", charted)])];
        vendor.ship(&[&own, rest].concat());
    };
    let app = [map("app", "1"), map("charted", "1")];
    ship("one", &app, &[("old", &[map("old", "1")]), ("later", &[map("later", "1")])]);
    write(&node, "mine", &[map("mine", "1"), map("mine-old", "1")]);
    node.start(&[]);
    make_healthy(&cluster, "dns", "one");
    node.settle();
    let lasting = Lasting::new(&cluster, [cm("old"), cm("charted")]);

    ship("two", &app[..1], &[("later", &[map("later", "1")])]);
    node.settle();
    wait_site(&node, "OnTrial", "Deployment default/dns");
    wait_note(&node, "old", &[&cm("old"), "on trial"]);
    lasting.check();

    // It outlasts the daemon, its store and later commits, and holds no other change.
    node.kill();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.start(&[]);
    node.settle();
    put(&node, "mine", &[map("mine", "1")]);
    ship("two", &app[..1], &[]);
    node.settle();
    cluster.wait_gone(&cm("mine-old"));
    cluster.wait_gone(&cm("later"));
    lasting.check();

    ship("three", &app[..1], &[]);
    node.settle();
    lasting.check();
    make_healthy(&cluster, "dns", "three");
    cluster.wait_gone(&cm("old"));
    cluster.wait_gone(&cm("charted"));
    wait_site(&node, "Ready", "");
}

#[test]
fn a_deploy_holds_the_drops_of_a_chart_on_the_server_that_runs_helm() {
    let cluster = Cluster::start();
    let [helm, other] = [cluster.node(), cluster.node()];
    let first = [chart("app", &[map("app", "1"), map("old", "1")])];
    for (node, flags) in [(&helm, &[][..]), (&other, &["--helm-executor=none"])] {
        write(node, "app", &first);
        node.start(flags);
        node.settle();
    }
    let lasting = Lasting::new(&cluster, [cm("old")]);

    let second =
        site(&other, &[("app", &[chart("app", &[map("app", "2")])]), ("web", &[deployment("web", "one")])]);
    let mut command = deploy_in_background(&other, &second, &[]);
    cluster.wait_field(&cm("app"), "/data/key", "2");
    rest(&helm);
    wait_note(&helm, "app", &[&cm("old"), "on trial"]);
    lasting.check();

    make_healthy(&cluster, "web", "one");
    assert!(command.wait().success(), "{}", command.log());
    cluster.wait_gone(&cm("old"));
}

#[test]
fn a_workload_that_changes_only_through_a_variable_is_on_trial_too() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let with_image = |image: &str| {
        let variables = object("manifestd.io/v1", "Variables", "site", json!({"data": {"IMAGE": image}}));
        site(&node, &[("vars", &[variables]), ("web", &[deployment("web", "%{IMAGE}%")])])
    };
    let mut first = deploy_in_background(&node, &with_image("one"), &[]);
    make_healthy(&cluster, "web", "one");
    assert!(first.wait().success(), "{}", first.log());

    let second = node.cli(&["deploy", &with_image("absent"), "--timeout=2s"]);
    second.exits(1).says("rolled back to").says("addon/web");
    assert_eq!(cluster.field("Deployment default/web", "/spec/template/spec/containers/0/image"), "one");
}

#[test]
fn a_failed_deploy_that_is_kept_holds_its_drops_until_a_later_one_mends_it() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let web = |image| [deployment("web", image)];
    let first = deploy(&node, &[("web", &web("one"))], &["--timeout=1s"]);
    first.exits(1).says("failed: revision").says("no earlier revision");
    make_healthy(&cluster, "web", "one");
    wait_site(&node, "Ready", "");

    let old = [map("app", "1"), map("old", "1")];
    deploy(&node, &[("web", &web("one")), ("app", &old)], &[]).success();
    let lasting = Lasting::new(&cluster, [cm("old")]);
    let bad = site(&node, &[("web", &web("two")), ("app", &old[..1])]);
    for _ in 0..2 {
        node.cli(&["deploy", &bad, "--timeout=4s", "--no-rollback"]).exits(1).says("stays in force");
        rest(&node);
        lasting.check();
    }
    wait_site(&node, "Failed", "Deployment default/web");

    let mended = site(&node, &[("web", &web("three")), ("app", &old[..1])]);
    let mut command = deploy_in_background(&node, &mended, &[]);
    make_healthy(&cluster, "web", "three");
    assert!(command.wait().success(), "{}", command.log());
    assert!(!cluster.exists(&cm("old")));
}
