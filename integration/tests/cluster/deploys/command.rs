//! What `manifestd deploy` checks, copies and prints.

use std::fs;

use super::*;

#[test]
fn a_deploy_copies_the_site_and_leaves_all_else_alone() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    node.write("notes.txt", "mine");
    node.write("off.yaml.skip", "");
    let app = |text| [map("app", text)];
    let first =
        site(&node, &[("app", &app("1")), ("sub/old", &[map("old", "1")]), ("off", &[map("off", "1")])]);
    fs::write(format!("{first}/.manifestdignore"), "renovate.json\n").unwrap();
    fs::write(format!("{first}/renovate.json"), "{}").unwrap();
    let done = node.cli(&["deploy", &first, "--label", "v1", "-o", "json"]).success().json();
    assert_eq!(
        [&done["result"], &done["label"], &done["inForce"]],
        [&json!("Deployed"), &json!("v1"), &done["revision"]]
    );
    assert_eq!(value(&cluster, "app"), "1");
    assert!(!cluster.exists(&cm("off")) && !node.path("renovate.json").exists());
    assert!(node.path("sub/old.yaml").exists() && node.path(".manifestdignore").exists());
    let status = site_status(&node);
    assert_eq!(
        [&status["revision"], &status["label"], &status["state"]],
        [&done["revision"], &json!("v1"), &json!("Ready")]
    );
    let writes = node.writes_during(|| drop(node.cli(&["deploy", &first]).success().says("unchanged")));
    assert!(writes.is_empty(), "{writes:?}");

    let bad = site(&node, &[("app", &[map("app", "2"), service("web", json!({"type": "Unheard"}))])]);
    let refused = node.cli(&["deploy", &bad]).exits(1).says("Unheard");
    assert!(refused.stdout.lines().last().unwrap().starts_with("not deployed"), "{}", refused.text());
    let second = site(&node, &[("app", &app("2"))]);
    node.cli(&["deploy", &second, "--dry-run"]).success().says("change ConfigMap default/app");
    node.cli(&["deploy", node.manifests_dir.to_str().unwrap()]).exits(2).says("overlaps");
    node.cli(&["deploy", node.static_dir.to_str().unwrap()]).exits(1).says("has no manifests");
    let emptied = site(&node, &[("sub/old", &[map("old", "1")])]);
    fs::write(format!("{emptied}/app.yaml"), "").unwrap();
    node.cli(&["deploy", &emptied, "--dry-run", "--prune"]).says("keep ConfigMap default/app");
    node.cli(&["suspend", "app"]).success();
    node.cli(&["deploy", &second]).exits(1).says("resume it first");
    for (folder, cause) in
        [(&*second, "resume it first"), (node.static_dir.to_str().unwrap(), "has no manifests")]
    {
        let refused = node.cli(&["deploy", folder, "-o", "json"]).exits(1).json();
        assert!(refused["result"] == "Refused" && text(&refused["message"]).contains(cause), "{refused}");
    }
    node.cli(&["resume", "app"]).success();
    assert_eq!(site_status(&node)["revision"], done["revision"]);
    assert_eq!(fs::read_to_string(node.path("app.yaml")).unwrap(), yaml(&app("1")));

    node.cli(&["deploy", &second]).success().says("deployed: revision");
    assert_eq!(value(&cluster, "app"), "2");
    assert!(cluster.exists(&cm("old")) && !node.path("sub").exists());
    assert!(node.path("notes.txt").exists() && node.path("off.yaml.skip").exists());
    node.cli(&["deploy", &second, "--prune"]).success();
    assert!(!cluster.exists(&cm("old")));

    let lasting = Lasting::new(&cluster, [cm("app")]);
    let forced = node.cli(&["deploy", &bad, "--force", "-o", "json"]).exits(1).json();
    assert_eq!(forced["result"], "RolledBack", "{forced}");
    assert!(
        text(&forced["message"]).contains("Unheard") && forced["inForce"] != forced["revision"],
        "{forced}"
    );
    assert_eq!(value(&cluster, "app"), "2");
    let broken = site(&node, &[("app", &app("3"))]);
    fs::write(format!("{broken}/new.yaml"), "a: [").unwrap();
    node.cli(&["deploy", &broken, "--force"]).exits(1).says("rolled back to").says("new.yaml");
    assert_eq!(value(&cluster, "app"), "2");
    lasting.check();
}

#[test]
fn archives_come_along_and_go_back() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let spec = json!({"spec": {"chart": "https://%{KUBERNETES_API}%/static/charts/app.tgz"}});
    let folder = site(&node, &[("app", &[object("helm.cattle.io/v1", "HelmChart", "app", spec)])]);
    let bring = |objects: &[Value], timeout| {
        node.dir.write("brought/charts/app.tgz", archive(objects).archive());
        node.cli(&["deploy", &folder, "--static", "brought", "--timeout", timeout])
    };
    bring(&[map("app", "1"), map("old", "1")], "2m").success();
    let lasting = Lasting::new(&cluster, [cm("app"), cm("old")]);

    bring(&[map("app", "2"), deployment("web", "absent")], "8s").exits(1).says("rolled back to");
    assert_eq!(value(&cluster, "app"), "1");
    lasting.check();
    cluster.wait_gone("Deployment default/web");

    let done = bring(&[map("app", "3")], "2m").success();
    assert_eq!(value(&cluster, "app"), "3");
    assert!(!cluster.exists(&cm("old")));
    done.says(text(&site_status(&node)["revision"]));
}

#[test]
fn an_archive_goes_back_though_only_a_chart_from_elsewhere_reads_it() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    node.dir.write("brought/app.tgz", archive(&[map("app", "1")]).archive());
    let good = site(&node, &[("own", &[map("own", "1")])]);
    node.cli(&["deploy", &good, "--static", "brought"]).success();
    let spec = json!({"spec": {"chart": "https://%{KUBERNETES_API}%/static/app.tgz"}});
    cluster.apply(object("helm.cattle.io/v1", "HelmChart", "app", spec));
    cluster.wait_for(&cm("app"));

    node.dir.write("brought/app.tgz", archive(&[map("app", "2")]).archive());
    let bad = site(&node, &[("own", &[map("own", "2"), deployment("web", "absent")])]);
    node.cli(&["deploy", &bad, "--static", "brought", "--timeout", "5s"]).exits(1).says("rolled back to");
    node.restart(&[]);
    node.cli(&["wait"]).success();
    assert_eq!(value(&cluster, "app"), "1");
}

/// The test plays a command that is killed after the first file.
#[test]
fn half_a_copy_changes_nothing_not_even_of_a_kustomization() {
    use std::io::{BufRead, BufReader, Write};

    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let build = |version: &str, more: &[(&str, &[Value])]| {
        let own: [(&str, &[Value]); 2] =
            [("shop/a", &[map("a", version)]), ("plain", &[map("plain", version)])];
        let folder = site(&node, &[&own, more].concat());
        let resources = if more.is_empty() { "[a.yaml]" } else { "[a.yaml, b.yaml]" };
        let kustomization = format!("namePrefix: shop-\nnamespace: default\nresources: {resources}\n");
        fs::write(format!("{folder}/shop/kustomization.yaml"), kustomization).unwrap();
        folder
    };
    let first = build("1", &[]);
    node.cli(&["deploy", &first]).success();
    let second = build("2", &[("shop/b", &[map("b", "2")])]);

    // A socket in between takes the command's order, and keeps the answer from it.
    let relay = Scratch::new("relay");
    let listener = std::os::unix::net::UnixListener::bind(relay.join("control.sock")).unwrap();
    let command = node.command(&["deploy", &second, "--state-dir", relay.to_str().unwrap()]);
    let command = Process::spawn(command, &relay.join("log"));
    let _unanswered = loop {
        let (mut client, _) = listener.accept().unwrap();
        let request = BufReader::new(&client).lines().next().unwrap().unwrap();
        let mut daemon =
            std::os::unix::net::UnixStream::connect(node.state_dir.join("control.sock")).unwrap();
        writeln!(daemon, "{request}").unwrap();
        if request.starts_with(r#"{"Deploy""#) {
            assert!(BufReader::new(&daemon).lines().next().unwrap().unwrap().contains("OnTrial"));
            break client;
        }
        std::io::copy(&mut daemon, &mut client).unwrap();
    };
    drop(command);
    let values = || ["shop-a", "shop-b", "plain"].map(|name| value(&cluster, name));
    node.settle();
    assert_eq!(values(), ["2"; 3]);
    let lasting = Lasting::new(&cluster, ["shop-a", "shop-b", "plain"].map(cm));

    node.write("shop/b.yaml", yaml(&[map("b", "2")]));
    node.write("shop/kustomization.yaml", fs::read(format!("{second}/shop/kustomization.yaml")).unwrap());
    node.settle();
    node.restart(&[]);
    node.settle();
    assert_eq!(values(), ["2"; 3]);
    assert!(!cluster.exists(&cm("b")));
    wait_site(&node, "Ready", "run the deploy again");

    node.cli(&["deploy", &second]).success();
    run(std::process::Command::new("diff").args(["-r", &second]).arg(&node.manifests_dir)).success();
    assert!(site_status(&node)["message"].is_null());
    node.write("shop/a.yaml", yaml(&[map("a", "edited")]));
    cluster.wait_field(&cm("shop-a"), "/data/key", "edited");
    lasting.check();
}
