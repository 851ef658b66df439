use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn writes_to_objects(writes: Vec<Audited>) -> Vec<Audited> {
    writes.into_iter().filter(|write| ["configmaps", "helmcharts"].contains(&&*write.resource)).collect()
}

#[test]
fn a_wipe_and_refill_writes_no_object_even_across_a_restart() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    Vendor::of(&node).ship(&[("dns", &[map("dns", "vendor")]), ("idle", &[map("idle", "1")])]);
    let in_chart =
        json!({"chart": "default/db", "target": {"kind": "ConfigMap"}, "merge": {"data": {"key": "safe"}}});
    let files = [
        ("app.yaml", yaml(&[map("app", "open"), chart("db", &[map("db", "open")])])),
        ("dns.yaml", yaml(&[map("dns", "mine")])),
        ("idle.yaml.skip", String::new()),
        ("patch.yaml", yaml(&[replacing("app", "open", "safe"), patch("db", in_chart)])),
    ];
    node.write(".keep", "");
    files.iter().for_each(|(path, text)| node.write(path, text));
    node.start(&[]);
    node.settle();

    // A file that is written after a change, and is applied, shows that the agent has seen that change.
    let mut beats = 0..;
    let mut catch_up = || {
        let beat = beats.next().unwrap();
        let secret =
            object("v1", "Secret", "beat", json!({"metadata": {"labels": {"beat": beat.to_string()}}}));
        write(&node, "beat", &[secret]);
        cluster.wait_field("Secret default/beat", "/metadata/labels/beat", beat.to_string());
    };
    let writes = node.writes_during(|| {
        files.iter().for_each(|(path, _)| node.remove(path));
        catch_up();
        node.restart(&[]);
        for (path, text) in &files {
            node.write(path, text);
            catch_up();
        }
        node.settle();
    });
    assert_eq!(writes_to_objects(writes).len(), 0, "{}", node.log());
    assert_eq!(["app", "db", "dns"].map(|name| value(&cluster, name)), ["safe", "safe", "mine"]);

    ["patch.yaml", "dns.yaml", "idle.yaml.skip"].iter().for_each(|path| node.remove(path));
    node.settle();
    assert_eq!(
        ["app", "db", "dns", "idle"].map(|name| value(&cluster, name)),
        ["open", "open", "vendor", "1"]
    );
}

#[test]
fn depends_on_waits_for_the_commit_and_wait_commits_a_directory_that_never_rests() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    let app = |version| [annotated(map("app", version), "manifestd.io/depends-on", "addon/first")];
    write(&node, "app", &app("1"));
    write(
        &node,
        "first",
        &[map("first", "1"), map("dropped", "1"), chart("db", &[map("db", "1"), map("old", "1")])],
    );
    node.start(&[]);
    node.settle();

    write(&node, "app", &app("2"));
    let status = || node.cli(&["status", "app"]).text();
    eventually("the change to wait", status, |text| text.contains("what it depends on may yet change"));
    write(&node, "first", &[map("first", "2"), map("Refused!", "1")]);
    rest(&node);
    assert_eq!([value(&cluster, "first"), value(&cluster, "app")], ["2", "1"]);

    let is_over = AtomicBool::new(false);
    write(&node, "first", &[map("first", "2"), chart("db", &[map("db", "1")])]);
    let waited = std::thread::scope(|threads| {
        threads.spawn(|| {
            for tick in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                write(&node, "clock", &[map("clock", &tick.to_string())]);
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
        });
        let waited = node.cli(&["wait", "first", "app", "--timeout", "100s"]);
        is_over.store(true, Ordering::Relaxed);
        waited
    });
    waited.success();
    assert!(value(&cluster, "app") == "2" && !cluster.exists(&cm("dropped")) && !cluster.exists(&cm("old")));
}

#[test]
fn a_lost_mount_lifts_and_deletes_nothing_with_or_without_the_store() {
    require!(Disk::is_possible(), Disk::NEEDS);
    let cluster = Cluster::start();
    let node = cluster.node();
    node.set_env("MANIFESTD_ON_FILE_REMOVAL", "prune");
    Vendor::of(&node).ship(&[("dns", &[map("dns", "theirs")]), ("site/db", &[map("db", "theirs")])]);
    write(&node, "app", &[map("app", "open")]);
    node.dir.write(
        "disk/patch.yaml",
        yaml(&[replacing("dns", "theirs", "mine"), replacing("app", "open", "safe")]),
    );
    node.dir.write("disk/db.yaml", yaml(&[map("db", "mine"), map("extra", "1")]));
    std::fs::create_dir(node.path("site")).unwrap();
    let mut mounted = Command::new("unshare");
    mounted.arg("--mount").args((!is_root()).then_some("--map-root-user"));
    mounted.args(["sh", "-ec", r#"mount -t tmpfs disk "$0"; cp "$1"/* "$0"; shift; exec "$@""#]);
    mounted.arg(node.path("site")).arg(node.dir.join("disk"));
    node.start_command(wrapped(mounted, &node.command(&["run"])));
    node.settle();
    node.stop();

    for says in ["site has lost its mount", "another device"] {
        let writes = node.writes_during(|| {
            node.start(&[]);
            rest(&node);
            wait_trouble(&node, "db", &["Failed", says]);
            node.stop();
        });
        assert_eq!(writes_to_objects(writes).len(), 0, "{}", node.log());
        std::fs::remove_dir_all(&node.state_dir).unwrap();
    }
    assert_eq!(
        ["dns", "app", "db", "extra"].map(|name| value(&cluster, name)),
        ["mine", "safe", "mine", "1"]
    );

    std::fs::remove_dir(node.path("site")).unwrap();
    node.start(&[]);
    cluster.wait_field(&cm("app"), "/data/key", "open");
    cluster.wait_gone(&cm("extra"));
}

#[test]
fn a_file_of_zero_bytes_keeps_its_objects_in_any_layer_until_it_has_a_comment() {
    let cluster = Cluster::start();
    let node = cluster.node();
    node.set_env("MANIFESTD_ON_FILE_REMOVAL", "prune");
    let vendor = Vendor::of(&node);
    vendor.ship(&[("theirs", &[map("theirs", "1")])]);
    write(&node, "mine", &[map("mine", "1")]);
    node.start(&[]);
    node.settle();
    let files = [node.path("mine.yaml"), vendor.link.join("manifests/theirs.yaml")];
    files.iter().for_each(|file| std::fs::write(file, "").unwrap());
    node.restart(&[]);
    rest(&node);
    node.cli(&["status", "mine"]).says("leave a comment in it");
    wait_trouble(&node, "theirs", &["Failed", "it is empty"]);
    assert!(cluster.exists(&cm("mine")) && cluster.exists(&cm("theirs")));

    files.iter().for_each(|file| std::fs::write(file, "# nothing\n").unwrap());
    ["mine", "theirs"].iter().for_each(|name| cluster.wait_gone(&cm(name)));
}
