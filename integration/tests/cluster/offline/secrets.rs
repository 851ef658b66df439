//! Encrypted files in a running agent.

use std::path::Path;

use super::*;

/// Every secret value in these tests has this in it.
const MARK: &str = "hunter2";

fn patch(name: &str, spec: Value) -> Value {
    object("manifestd.io/v1", "Patch", name, json!({"spec": spec}))
}

fn bytes_under(dir: &Path) -> Vec<u8> {
    crate::common::files_under(dir)
        .into_iter()
        .flat_map(|file| std::fs::read(file).unwrap_or_default())
        .collect()
}

/// In what the agent has stored, logged and told the cluster, and in `said`.
#[track_caller]
pub fn assert_no_plain_text(node: &Node, said: &str) {
    let cluster = &node.cluster;
    let told = ["Addon kube-system", "ConfigMap kube-system", "Event kube-system", "Event default"];
    let stored = String::from_utf8_lossy(&bytes_under(&node.state_dir)).into_owned();
    assert!(stored.contains("ENC[AES256_GCM"));
    for (place, text) in [
        ("the cluster", json!(told.map(|collection| cluster.list(collection))).to_string()),
        ("the log", node.log()),
        ("the state directory", stored),
        ("the output", said.to_owned() + &node.cli(&["status", "-o", "json"]).text()),
    ] {
        // In base64, it has one of these three spellings.
        for form in [MARK, "aHVudGVy", "bnRlcj", "dW50ZXIy"] {
            let around = text.find(form).and_then(|at| text.get(at.saturating_sub(200)..at + form.len()));
            assert!(!text.contains(form), "{place} has a secret: {around:?}");
        }
    }
}

#[test]
fn a_file_waits_for_its_key_alone_and_leaves_no_plain_text() {
    let (cluster, key, other) = (Cluster::start(), AgeKey::generate(), AgeKey::generate());
    let node = &node_with(&cluster, tools::HELM_4);
    node.set_env("MANIFESTD_AGE_KEY_FILE", node.dir.join("key"));
    let db =
        |password: &str| yaml(&[secret("db", json!({"password": password})), map("moving", "hunter2-a")]);
    node.start(&[]);
    put(node, "plain", &[map("plain", "1"), map("moving", "1")]);
    let lasting = Lasting::new(&cluster, [cm("moving")]);

    // Not even its names can be seen.
    node.write("db.yaml", key.encrypt(&db("hunter2-one"), &[]));
    write(node, "plain", &[map("plain", "2")]);
    wait_trouble(node, "db", &["no age key fits", &key.recipient]);
    cluster.wait_field(&cm("plain"), "/data/key", "2");
    wait_note(node, "plain", &["moving", "db.yaml"]);
    node.dir.write("key", &other.private);
    wait_trouble(node, "db", &["has other keys"]);
    node.dir.write("key", other.private.clone() + &key.private);
    cluster.wait_field(&cm("moving"), "/data/key", "hunter2-a");
    node.settle();
    lasting.check();
    assert_eq!(cluster.field("Secret default/db", "/data/password"), "aHVudGVyMi1vbmU=");

    // The same text under another data key has other checksums.
    let checksum = || cluster.field("Secret default/db", "/metadata/annotations/manifestd.io~1checksum");
    let (first, sealed) = (checksum(), key.encrypt(&db("hunter2-one"), AgeKey::DATA));
    node.write("db.yaml", &sealed);
    node.settle();
    assert!(first.is_string() && checksum() != first);

    let diff = |name: &str, text: &str, flags: &[&str]| {
        let draft = node.dir.write(format!("drafts/{name}.yaml"), text);
        node.cli(&[&["diff", draft.to_str().unwrap()], flags].concat())
    };
    let stranger = AgeKey::generate();
    let edited = stranger.encrypt(&db("hunter2-two").replace("-a", "-b"), AgeKey::DATA);
    let mut said = diff("db", &edited, &[]).exits(1).says("no age key fits").text();
    said += &diff("db", &edited, &["--age-key-file", stranger.path.to_str().unwrap()])
        .says("the daemon has no key")
        .says("key: \"[redacted] (after)\"")
        .text();
    said += &diff("db", &yaml(&[map("moving", "open")]), &["-o", "json"]).says("(before)").text();

    // The server quotes what it refuses.
    let refused = service("refused", json!({"type": "hunter2-type"}));
    node.write("refused.yaml", key.encrypt(&yaml(&[refused]), &["--encrypted-regex", "^type$"]));
    wait_trouble(node, "refused", &["spec.type", "[redacted]"]);
    node.remove("refused.yaml");

    let merge = json!({"data": {"more": "hunter2-patched"}});
    let patches = [patch("more", json!({"target": {"kind": "ConfigMap"}, "merge": merge}))];
    node.write("patches.yaml", key.encrypt(&yaml(&patches), &[]));
    for name in ["plain", "moving"] {
        cluster.wait_field(&cm(name), "/data/more", "hunter2-patched");
    }
    said += &diff("patches", "# None.\n", &["-o", "json"]).says("[redacted]").text();
    said += &diff("plain", &yaml(&[map("plain", "3")]), &["-o", "json"]).says("[redacted]").text();
    let [dir, key_file] = [&node.manifests_dir, &key.path].map(|path| path.to_str().unwrap());
    for command in ["check", "render"] {
        said += &node.cli(&[command, dir, "-o", "json", "--age-key-file", key_file]).success().text();
    }

    // A changed file keeps its last good content. Without the key, so does what a Patch had a part in.
    node.write("db.yaml", sealed.replace("name: db", "name: renamed"));
    wait_trouble(node, "db", &["MAC does not match"]);
    node.stop();
    node.dir.write("key", "");
    node.start(&[]);
    wait_trouble(node, "patches", &["no age key fits"]);
    wait_trouble(node, "plain", &["patches.yaml"]);
    assert_eq!(cluster.field(&cm("plain"), "/data/more"), "hunter2-patched");
    node.dir.write("key", &key.private);
    wait(node, "plain");
    cluster.delete("Secret default/db");
    cluster.wait_field("Secret default/db", "/data/password", "aHVudGVyMi1vbmU=");
    node.stop();
    assert_no_plain_text(node, &said);
}

#[test]
fn check_validates_what_it_can_see_without_a_key() {
    let (dir, key) = (Scratch::new("check"), AgeKey::generate());
    let twice = yaml(&[secret("a", json!({"a": MARK})), secret("a", json!({"b": MARK}))]);
    let sealed = key.encrypt(&twice, AgeKey::DATA);
    dir.write("files/data.yaml", sealed.replace("lastmodified: \"2", "lastmodified: \"3"));
    dir.write("files/whole.yaml", key.encrypt(&twice, &[]));
    manifestd(&dir, &["check", "files"])
        .exits(1)
        .says("whole.yaml: note: its encrypted values and its MAC were not read")
        .says("Secret a is also declared")
        .says("2 files, 2 objects, 1 error, 0 warnings");
    dir.write("key", &key.private);
    manifestd(&dir, &["check", "files"]).exits(1).says("MAC does not match").says("2 objects, 2 errors");
}

#[test]
fn a_strict_check_and_the_list_of_images_need_no_key() {
    let (dir, key) = (Scratch::new("check"), AgeKey::generate());
    let pod = r#"apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers:
    - name: db
      image: "db:{{ .Values.tag }}"
      args: [--backup-image=registry.test/backup:2, "--password={{ required "set it" .Values.auth.password }}"]
"#;
    let spec = json!({"valuesContent": "tag: '16'", "valuesSecrets": [{"name": "values", "keys": ["v"]}]});
    dir.write("files/db.yaml", Chart::new("db", "1.0.0").template("pod.yaml", pod).helm_chart("db", spec));
    let values = secret("values", json!({"v": format!("auth: {{password: {MARK}}}")}));
    dir.write("files/values.yaml", key.encrypt(&yaml(&[values]), AgeKey::DATA));
    dir.write("files/whole.yaml", key.encrypt(&yaml(&[map("hidden", MARK)]), &[]));
    dir.write("files/patch.yaml", yaml(&[crate::layers::replacing("hidden", MARK, "other")]));
    manifestd(&dir, &["check", "--strict", "files"]).success().says("note: its encrypted values");
    let images = || manifestd(&dir, &["render", "--images", "files"]).success();
    let without = images().says("its encrypted values are left out").says("guesses");
    assert_eq!(without.stdout, "db:16\nregistry.test/backup:2\n");
    manifestd(&dir, &["render", "files"]).exits(1);
    dir.write("key", &key.private);
    assert_eq!(images().stdout, without.stdout);
}
