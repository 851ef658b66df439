//! The site, or a folder of it, goes back to an earlier revision.

use super::*;

#[test]
fn a_failed_deploy_goes_back_by_itself_and_deletes_only_what_it_made() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let daring =
        |it| annotated(annotated(it, "manifestd.io/prune", "true"), "manifestd.io/crd-data-loss", "allow");
    let crd = |fields| daring(crate::upgrades::widgets(fields));
    put(&node, "left", &[map("left", "1")]);
    let db = chart("db", &[map("db", "1"), map("db-old", "1")]);
    let first: [(&str, &[Value]); 3] =
        [("app", &[map("app", "1"), map("old", "1")]), ("db", &[db]), ("crd", &[crd(&["size"])])];
    deploy(&node, &first, &["--label=good"]).success();
    let good = site_status(&node);
    let objects = ["app", "old", "db", "db-old", "left"].map(cm);
    let lasting = Lasting::new(&cluster, objects.into_iter().chain(["HelmChart default/db".into()]));

    let added = [
        deployment("web", "absent"),
        map("new", "1"),
        map("left", "2"),
        daring(object("v1", "Namespace", "data", json!({}))),
    ];
    let second = site(
        &node,
        &[
            ("renamed/shop", &[map("app", "2")]),
            ("database", &[chart("db", &[map("db", "2"), map("db-new", "1")])]),
            ("crd", &[crd(&["size", "colour"])]),
            ("added", &added),
        ],
    );
    let command = deploy_in_background(&node, &second, &["--prune", "--timeout=15s"]);
    cluster.wait_for(&cm("new"));
    cluster.wait_for("Namespace data");
    drop(command);
    node.kill();
    node.start(&[]);
    let site = wait_site(&node, "RolledBack", "Deployment default/web");
    assert_eq!([&site["revision"], &site["label"]], [&good["revision"], &good["label"]]);
    for made in [cm("new"), cm("db-new"), "Deployment default/web".into()] {
        cluster.wait_gone(&made);
    }
    rest(&node);
    assert_eq!([value(&cluster, "app"), value(&cluster, "db")], ["1", "1"]);
    lasting.check();
    assert!(cluster.object("Namespace data")["metadata"]["deletionTimestamp"].is_null());
    let schema = cluster.field("CustomResourceDefinition widgets.upgrades.test", "/spec/versions");
    assert!(schema.to_string().contains("colour"), "{schema}");
    wait_note(&node, "crd", &["would narrow it"]);

    // It lasts, and a file that is edited applies alone.
    node.cli(&["resume", "--all"]).success();
    node.restart(&[]);
    put(&node, "extra", &[map("extra", "1")]);
    assert_eq!(value(&cluster, "app"), "1");
    assert_eq!(site_status(&node)["state"], "RolledBack");
    lasting.check();

    deploy(&node, &first[..2], &[]).success();
    assert_eq!(site_status(&node)["state"], "Ready");
    lasting.check();
}

#[test]
fn a_chart_takes_back_what_a_file_had_taken_from_it() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    deploy(&node, &[("db", &[chart("db", &[map("shared", "1")])])], &[]).success();
    let lasting = Lasting::new(&cluster, [cm("shared"), "HelmChart default/db".into()]);

    let taken = with(map("shared", "2"), json!({"data": {"extra": "of the file"}}));
    let second = site(&node, &[("db", &[deployment("web", "absent")]), ("plain", &[taken])]);
    let command = deploy_in_background(&node, &second, &["--force"]);
    cluster.wait_field(&cm("shared"), "/data/extra", "of the file");
    drop(command);
    node.cli(&["rollback", "--all"]).success();

    cluster.wait_field(&cm("shared"), "/data", json!({"key": "1"}));
    cluster.wait_gone("Addon kube-system/plain");
    let marks = cluster.field(&cm("shared"), "/metadata/annotations");
    assert_eq!([text(&marks["meta.helm.sh/release-name"]), text(&marks["manifestd.io/addon"])], ["db", ""]);
    lasting.check();
}

#[test]
fn the_operator_takes_the_site_or_a_folder_back() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let port = Port::reserve();
    node.start(&[&format!("--metrics-addr=127.0.0.1:{}", port.number)]);
    node.wait_listening();
    let values = || ["a", "b", "top"].map(|name| value(&cluster, name));
    for version in ["1", "2", "3"] {
        let [a, b, top] = ["a", "b", "top"].map(|name| [map(name, version)]);
        let new = [map("new", version)];
        let files: [(&str, &[Value]); 4] =
            [("apps/a", &a), ("apps/b", &b), ("top", &top), ("apps/new", &new)];
        deploy(&node, &files[..if version == "3" { 4 } else { 3 }], &["--label", &format!("v{version}")])
            .success();
    }
    let listed = node.cli(&["history", "-o", "json"]).success().json();
    let labelled = listed["items"].as_array().unwrap().iter().filter(|it| it["label"].is_string());
    assert_eq!(Vec::from_iter(labelled.map(|it| text(&it["label"]))), ["v1", "v2", "v3"]);
    node.cli(&["history"]).says("adds apps/new.yaml").says("(in force)");
    let lasting = Lasting::new(&cluster, ["a", "b", "top"].map(cm));

    node.cli(&["rollback", "apps"]).success().says("apps/ is rolled back");
    assert_eq!(values(), ["2", "2", "3"]);
    assert!(!cluster.exists(&cm("new")));
    node.cli(&["resume", "apps"]).success();
    node.settle();
    assert_eq!(values(), ["3"; 3]);

    node.cli(&["rollback", "--all", "--to", "v2"]).success();
    assert_eq!(values(), ["2"; 3]);
    assert!(node.path("apps/new.yaml").exists() && !cluster.exists(&cm("new")));
    let revision = site_status(&node)["revision"].take();
    let series = format!(r#"manifestd_site_info{{revision={revision},label="v2",state="RolledBack"}} 1"#);
    let metrics = port.fetch("/metrics");
    assert!(metrics.contains(&series), "{metrics}");
    node.cli(&["rollback", "--all", "--to", "v9"]).exits(1).says("has no revision v9");
    node.cli(&["resume", "--site"]).success();
    node.settle();
    assert_eq!(values(), ["3"; 3]);

    // Plain copies are revisions too, and each rollback goes further back.
    for version in ["4", "5"] {
        write(&node, "top", &[map("top", version)]);
        node.settle();
    }
    for expected in ["4", "3"] {
        node.cli(&["rollback", "--all"]).success();
        assert_eq!(value(&cluster, "top"), expected);
    }

    // A file that fails elsewhere does not keep a folder from going back by one step.
    node.cli(&["resume", "--site"]).success();
    write(&node, "refused", &[map("Not A Name", "1")]);
    for version in ["6", "7"] {
        write(&node, "apps/a", &[map("a", version)]);
        wait(&node, "a");
    }
    node.cli(&["rollback", "apps"]).success();
    assert_eq!(values(), ["6", "3", "5"]);
    lasting.check();
}

#[test]
fn a_file_that_is_added_in_the_trial_does_not_go_back_with_the_deploy() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    put(&node, "app", &[map("app", "1")]);
    let failing = site(&node, &[("app", &[map("app", "2"), deployment("web", "absent")])]);
    let mut command = deploy_in_background(&node, &failing, &["--timeout=8s"]);
    put(&node, "other", &[map("other", "1")]);
    let lasting = Lasting::new(&cluster, [cm("other")]);
    assert_eq!(command.wait().code(), Some(1), "{}", command.log());
    assert_eq!(value(&cluster, "app"), "1");
    assert_eq!(reports(&node, "other")[0]["state"], "Ready");
    lasting.check();
}

#[test]
fn a_failed_deploy_leaves_a_file_rolled_back_as_it_was() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    put(&node, "app", &[map("app", "good")]);
    put(&node, "app", &[map("app", "bad")]);
    node.cli(&["rollback", "app"]).success();
    let worse = [map("app", "worse"), service("web", json!({"type": "Unheard"}))];
    deploy(&node, &[("app", &worse)], &["--force"]).exits(1).says("rolled back to");
    assert_eq!(value(&cluster, "app"), "good");
}

#[test]
fn resuming_everything_ends_no_rollback_of_a_file() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    put(&node, "app", &[map("app", "good")]);
    put(&node, "app", &[map("app", "bad")]);
    node.cli(&["rollback", "app"]).success();
    for scope in ["--all", "app"] {
        node.cli(&["suspend", scope]).success();
        node.cli(&["resume", "--all"]).success();
        rest(&node);
        assert_eq!(value(&cluster, "app"), "good");
    }
}

#[test]
fn a_folder_takes_its_archive_back_and_the_bad_one_is_on_trial_again() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let version = |objects: &[Value]| archive(objects).archive();
    let spec = json!({"spec": {"chart": "https://%{KUBERNETES_API}%/static/app.tgz"}});
    node.dir.write("site/apps/app.yaml", yaml(&[object("helm.cattle.io/v1", "HelmChart", "app", spec)]));
    node.dir.write("site/apps/other.yaml", yaml(&[map("other", "1")]));
    let deploy = |more: &[&str]| node.cli(&[&["deploy", "site", "--force"], more].concat());
    node.write_static("app.tgz", version(&[map("app", "1")]));
    deploy(&[]).success();
    node.write_static("app.tgz", version(&[map("app", "2"), deployment("web", "absent")]));
    wait(&node, "app");
    assert_eq!(value(&cluster, "app"), "2");

    node.cli(&["rollback", "apps"]).success();
    assert_eq!(value(&cluster, "app"), "1");
    // The archive on disk counts again, though the deploy copies nothing.
    deploy(&["--timeout", "5s"]).exits(1).says("rolled back to");
    assert_eq!(value(&cluster, "app"), "1");
}

#[test]
fn going_back_by_a_variable_is_awaited_and_history_says_what_each_revision_changed() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let variables = |value| [object("manifestd.io/v1", "Variables", "site", json!({"data": {"V": value}}))];
    let spec = json!({"valuesContent": "key: '%{V}%'"});
    node.dir.write("site/db.yaml", Chart::simple("db", "1.0.0").helm_chart("db", spec));
    for version in ["v1", "v2"] {
        node.dir.write("site/vars.yaml", yaml(&variables(version)));
        node.cli(&["deploy", "site", "--label", version]).success();
    }
    node.cli(&["rollback", "--all"]).success();
    assert_eq!(value(&cluster, "db"), "v1");
    let listed = node.cli(&["history", "-o", "json"]).success().json();
    let labelled = listed["items"].as_array().unwrap().iter().filter(|it| it["label"].is_string());
    assert_eq!(
        Vec::from_iter(labelled.map(|it| [text(&it["label"]), text(&it["summary"])])),
        [["v2", "2 files; changes vars.yaml"], ["v1", "2 files; adds db.yaml, vars.yaml"]]
    );

    // A content that comes back leaves a gap in the history of its file.
    for name in ["a", "b", "c", "b"] {
        put(&node, "app", &[map(name, "1")]);
    }
    let history = || node.cli(&["history", "app"]).success().stdout;
    eventually("the gap", history, |listed| listed.contains("drops ConfigMap a (against 1)"));

    // A chart that a change touches counts, even if it then needs no rendering.
    node.dir.write("site/vars.yaml", yaml(&variables("v1")));
    let chart = std::fs::read_to_string(node.dir.join("site/db.yaml")).unwrap();
    node.dir.write("site/db.yaml", chart + &yaml(&[map("beside", "1")]));
    node.cli(&["preflight", "--tree", "site"]).success().says("checking 1 chart").says("and 1 chart on");
}
