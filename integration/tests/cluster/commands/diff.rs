use manifestd_integration::*;

use super::{RUNNING, own_node, wait};

fn diff(node: &Node, files: &[(&str, &str)], flags: &[&str]) -> Output {
    let drafts = Scratch::new("drafts");
    files.iter().for_each(|(name, content)| drop(drafts.write(name, content)));
    node.cli(&[&["diff", drafts.to_str().unwrap()], flags].concat())
}

fn actions(node: &Node, files: &[(&str, &str)]) -> Vec<String> {
    let answer = diff(node, files, &["-o", "json"]).json();
    let changes =
        answer["files"].as_array().unwrap().iter().flat_map(|file| file["changes"].as_array().unwrap());
    changes
        .map(|change| {
            format!("{} {}", change["action"].as_str().unwrap(), change["object"].as_str().unwrap())
        })
        .collect()
}

#[test]
fn shows_each_kind_of_change_and_makes_none() {
    let node = own_node();
    let fixed = |value| config_map("d-fixed", value) + "immutable: true\n";
    let namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: d-kept}}\n";
    let same = config_map("d-same", "a");
    let applied = same.clone()
        + &config_map("d-edited", "one\ntwo\n")
        + &fixed("a")
        + &config_map("d-dropped", "a")
        + namespace;
    node.write("deep/kinds.yaml", &applied);
    wait(&node, "kinds");
    node.cluster.create(config_map("d-theirs", "a"));
    diff(&node, &[("kinds.yaml", &applied)], &[]).success().says("no differences");

    let draft = same
        + &config_map("d-edited", "one\n2\n")
        + &fixed("b")
        + &config_map("d-new", "a")
        + &config_map("d-theirs", "a");
    let writes = node.writes_during(|| {
        let expected = [
            "change ConfigMap default/d-edited",
            "replace ConfigMap default/d-fixed",
            "create ConfigMap default/d-new",
            "adopt ConfigMap default/d-theirs",
            "prune ConfigMap default/d-dropped",
            "keep Namespace d-kept",
        ];
        assert_eq!(actions(&node, &[("kinds.yaml", &draft)]), expected);
        let text = diff(&node, &[("kinds.yaml", &draft)], &[]).exits(1);
        text.says("deep/kinds.yaml (addon kinds)").says("        one\n  -     two\n  +     2\n");
    });
    assert!(
        writes.iter().all(|write| write.resource != "configmaps" && write.resource != "namespaces"),
        "{writes:?}"
    );
}

#[test]
fn judges_drafts_together_and_names_what_would_fail() {
    let node = RUNNING.get();
    node.write("owner.yaml", config_map("d-moved", "a"));
    wait(&node, "owner");
    let taker = config_map("d-moved", "a");
    diff(&node, &[("taker.yaml", &taker)], &[]).exits(1).says("clash: owner.yaml");
    diff(&node, &[("taker.yaml", &taker), ("owner.yaml", "# moved")], &[]).success();

    let inside = config_map("a", "a").replace("default", "d-fresh");
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: d-fresh}}";
    assert_eq!(actions(&node, &[("in.yaml", &inside)]), ["fail ConfigMap d-fresh/a"]);
    assert_eq!(
        actions(&node, &[("in.yaml", &inside), ("ns.yaml", namespace)]),
        ["create ConfigMap d-fresh/a", "create Namespace d-fresh"]
    );
    diff(&node, &[("typo.yaml", &config_map("d-typo", "a").replace("\ndata:", "\ndada:"))], &[])
        .exits(1)
        .says("dada");
    diff(&node, &[("broken.yaml", "a: b\n c: d")], &[]).exits(1).says("line 2, column 3");
}

#[test]
fn renders_charts_and_masks_secrets() {
    let node = RUNNING.get();
    let file = |version, password: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "d-secret"}, "stringData": {"password": password}});
        let chart =
            Chart::simple("drafted", version).helm_chart("drafted", json!({"set": {"key": password}}));
        format!("{chart}\n---\n{secret}\n")
    };
    node.write("drafted.yaml", file("1.0.0", "hunter2-old"));
    wait(&node, "drafted");
    diff(&node, &[("drafted.yaml", &file("1.0.0", "hunter2-old"))], &[]).success();

    let draft = file("1.1.0", "hunter2-new");
    let text = diff(&node, &[("drafted.yaml", &draft)], &[]).exits(1);
    let text = text
        .says("change Secret default/d-secret")
        .says("(in helmchart/default/drafted)")
        .says("+   version: 1.1.0");
    let everything = text.text() + &diff(&node, &[("drafted.yaml", &draft)], &["-o", "json"]).text();
    // The second is the first in base64.
    assert!(!everything.contains("hunter2") && !everything.contains("aHVudGVy"), "{everything}");

    let config = "{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: drafted}, spec: {valuesContent: 'more: 1'}}";
    let expected = ["create HelmChartConfig default/drafted", "change ConfigMap default/drafted"];
    assert_eq!(actions(&node, &[("config.yaml", config)]), expected);
}
