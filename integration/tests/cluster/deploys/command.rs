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
    node.cli(&["suspend", "app"]).success();
    node.cli(&["deploy", &second]).exits(1).says("resume it first");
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
