use std::fs;
use std::path::PathBuf;

use super::*;

fn files_with(node: &Node, text: &str) -> Vec<PathBuf> {
    let has_it =
        |file: &PathBuf| fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text));
    files_under(&node.state_dir).into_iter().filter(has_it).collect()
}

fn wait_for_history(node: &Node, name: &str, numbers: &[u64]) {
    let listed = || {
        let items = node.cli(&["history", name, "-o", "json"]).success().json()["items"].clone();
        items.as_array().unwrap().iter().map(|entry| entry["number"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    eventually("the history", listed, |listed| listed == numbers);
}

#[test]
fn each_content_is_stored_once_mended_from_the_disk_and_read_with_its_variables() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let label =
        json!({"target": {"kind": "ConfigMap"}, "merge": {"metadata": {"labels": {"site": "patched-once"}}}});
    write(&node, "patch", &[patch("all", label)]);
    (0..5).for_each(|number| write(&node, &format!("f{number}"), &[map(&format!("f{number}"), "%{DB}%")]));
    node.start(&["--var", "DB=good"]);
    node.settle();
    wait_for_history(&node, "f0", &[1]);
    node.stop();
    assert_eq!(files_with(&node, "patched-once").len(), 1);

    for file in files_under(&node.state_dir.join("store-2/contents")) {
        fs::write(&file, vec![0; fs::read(&file).unwrap().len()]).unwrap();
    }
    node.start(&["--var", "DB=typo"]);
    node.settle();
    wait_for_history(&node, "f0", &[1, 2]);
    node.cli(&["rollback", "f0"]).success();
    assert_eq!([value(&cluster, "f0"), value(&cluster, "f1")], ["good", "typo"]);
    assert_eq!(cluster.field(&cm("f0"), "/metadata/labels/site"), "patched-once");
}

#[test]
fn encrypting_a_file_erases_its_plain_contents_from_every_store() {
    require!(RELEASE_199F3BE.is_in_history(), Release::NEEDS);
    let cluster = Cluster::start();
    let node = cluster.node();
    let key = AgeKey::generate();
    node.set_env("MANIFESTD_AGE_KEY_FILE", node.dir.write_private("age-key", &key.private));
    let secret = |password: &str| {
        serde_yaml::to_string(&object("v1", "Secret", "db", json!({"stringData": {"password": password}})))
            .unwrap()
    };
    write(&node, "other", &[map("other", "kept-as-it-is")]);
    for (number, binary) in [(1, RELEASE_199F3BE.binary()), (2, agent_binary())] {
        node.set_binary(binary);
        node.write("db.yaml", secret(&format!("hunter2-{number}")));
        node.start(&[]);
        node.settle();
        wait_for_history(&node, "db", &Vec::from_iter(1..=number));
        node.stop();
    }
    let older_history = || files_under(&node.state_dir.join("history")).len();
    assert!(files_with(&node, "hunter2").len() >= 3 && older_history() == 2);

    node.start(&[]);
    node.write("db.yaml", key.encrypt(&secret("hunter2-2"), AgeKey::DATA));
    node.settle();
    wait_for_history(&node, "db", &[3]);
    wait_until("the plain text to go", || files_with(&node, "hunter2").is_empty());
    node.restart(&[]);
    node.settle();
    node.stop();
    assert_eq!((files_with(&node, "hunter2"), older_history()), (vec![], 1));
    assert!(files_with(&node, "kept-as-it-is").iter().any(|file| file.to_string_lossy().contains("store-1")));
}
