//! `diff --tree`, with a daemon and without one.

use crate::common::*;

/// As `FILE: ACTION OBJECT`.
fn actions(output: &Output) -> Vec<String> {
    let of_file = |file: &Value| {
        let line =
            |it: &Value| format!("{}: {} {}", text(&file["file"]), text(&it["action"]), text(&it["object"]));
        file["changes"].as_array().unwrap().iter().map(line).collect::<Vec<_>>()
    };
    output.json()["files"].as_array().unwrap().iter().flat_map(of_file).collect()
}

#[test]
fn a_tree_shows_removals_and_moves_as_they_then_happen() {
    let cluster = Cluster::start();
    let node = &node_with(&cluster, tools::HELM_4);
    let [tree, kubeconfig] = ["tree", "kubeconfig"].map(|name| node.dir.join(name).display().to_string());
    let with_daemon = |flags: &[&str]| node.cli(&[&["diff", "--tree", &tree], flags].concat());
    // As in CI, it has none of the files that the servers have.
    let alone = ["--kubeconfig", &kubeconfig, "--manifests-dir", "absent"];
    let without = |flags: &[&str]| with_daemon(&[&alone, flags].concat());
    let draft = |name: &str, objects: &[Value]| node.dir.write(format!("tree/{name}.yaml"), yaml(objects));

    // No agent has ever run here.
    let app = [chart("app", &[map("app", "1"), map("taken", "1")])];
    draft("app", &app);
    let foreseen = actions(&without(&["-o", "json", "--fail-on", "failures"]).success());
    let created = ["HelmChart default/app".into(), cm("app"), cm("taken")];
    assert_eq!(foreseen, created.map(|object| format!("app.yaml: create {object}")));

    write(node, "app", &app);
    write(node, "old/moved", &[map("moved", "1"), map("shed", "1")]);
    write(node, "gone", &[map("gone", "1"), chart("ended", &[map("ended", "1")])]);
    write(node, "same", &[map("same", "1")]);
    node.start(&["--on-file-removal", "prune"]);
    node.settle();
    let lasting = Lasting::new(&cluster, [cm("moved"), cm("taken"), cm("same")]);
    draft("app", &[chart("app", &[map("app", "1")])]);
    draft("new/moved", &[map("moved", "2"), map("taken", "1")]);
    draft("same", &[map("same", "1")]);
    let expected = [
        "app.yaml: change HelmChart default/app",
        "app.yaml: keep ConfigMap default/taken",
        "new/moved.yaml: change ConfigMap default/moved",
        "new/moved.yaml: adopt ConfigMap default/taken",
        "new/moved.yaml: prune ConfigMap default/shed",
        "gone.yaml: prune ConfigMap default/gone",
        "gone.yaml: prune HelmChart default/ended",
        "gone.yaml: prune ConfigMap default/ended",
    ];
    assert_eq!(actions(&with_daemon(&["-o", "json"]).exits(1)), expected);
    with_daemon(&["--summary", "--fail-on", "failures"])
        .success()
        .says("new/moved.yaml (addon moved) moves here from old/moved.yaml")
        .says("gone.yaml (addon gone) is removed");
    with_daemon(&["--disable", "a"]).exits(2).says("--kubeconfig");

    node.stop();
    let writes = node.writes_during(|| {
        assert_eq!(actions(&without(&["-o", "json", "--on-file-removal", "prune"]).exits(1)), expected);
        without(&[]).says("keep ConfigMap default/gone: its file is removed");
        let rival = node.dir.write("rival.yaml", yaml(&[map("same", "2"), map("app", "2")]));
        node.cli(&[&["diff", rival.to_str().unwrap(), "--fail-on", "failures"], &alone[..]].concat())
            .exits(1)
            .says("clash: same.yaml")
            .says("clash: helmchart/default/app");
    });
    assert!(writes.is_empty(), "{writes:#?}");

    ["old", "gone.yaml"].iter().for_each(|path| node.remove(path));
    node.copy_in(tree.as_ref(), ".");
    node.start(&["--on-file-removal", "prune"]);
    node.settle();
    lasting.check();
    assert!(["shed", "gone", "ended"].iter().all(|name| !cluster.exists(&cm(name))));
    with_daemon(&[]).success().says("no differences");
}
