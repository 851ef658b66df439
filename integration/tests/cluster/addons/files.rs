//! File names, links, and the ways in which files are written.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::time::SystemTime;

use super::*;

fn source_of(cluster: &Cluster, name: &str) -> String {
    cluster.field(&addon(name), "/spec/source").as_str().unwrap().into()
}

#[test]
fn every_file_gets_an_addon_of_its_own_and_keeps_its_name() {
    let node = node();
    let files = [
        ("a/twin.yml", "twin"),
        ("b/twin.yml", "b-twin"),
        ("dotted.one.yaml", "dotted"),
        ("dotted.two.yaml", "dotted-two"),
        ("my_secret.yaml", "my-secret"),
        ("ingress-Config.YAML", "ingress-config"),
    ];
    files.iter().for_each(|(file, name)| node.write(file, config_map(name, file)));
    node.write(".hidden/unread.yaml", config_map("unread", "1"));
    node.write("unread.yaml.bak", config_map("unread", "1"));
    node.once(&[]).success();
    node.write("0/twin.yaml", config_map("third-twin", "1"));
    fs::remove_dir_all(&node.state_dir).unwrap();
    node.once(&[]).success();
    for (file, name) in files {
        assert_eq!(source_of(&node.cluster, name), node.path(file).to_str().unwrap());
        assert_eq!(node.cluster.field(&cm(name), "/data/key"), file);
    }
    assert!(node.cluster.exists(&addon("0-twin")) && !node.cluster.exists(&cm("unread")));
}

#[test]
fn a_broken_file_reports_its_place_once_while_its_neighbours_apply() {
    let node = node();
    node.write("broken.yaml", config_map("broken", "1") + " stray: 1\n");
    node.write("neighbour.yaml", config_map("neighbour", "1"));
    node.start(&[]);
    let ready = node.cluster.wait_not_ready(&addon("broken"), "line 9, column 2");
    assert_eq!(ready["reason"], "ParseManifestFailed");
    node.cluster.wait_ready(&addon("neighbour"));
    node.signal(Signal::SIGHUP);
    drain(&node);
    assert_eq!(node.log().matches("line 9, column 2").count(), 1, "{}", node.log());
    assert_eq!(node.cluster.events(&addon("broken")).len(), 1);
    assert!(!node.cluster.exists(&cm("broken")));
    node.stop();
    node.once(&["--timeout", "1h"]).exits(1).says("line 9, column 2");
}

#[test]
fn an_unpacked_chart_gives_one_error_a_file() {
    let node = node();
    node.write("unpacked/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    node.write("unpacked/templates/web-cm.yaml", "{{- if .Values.on }}\nkind: ConfigMap\n{{- end }}\n");
    node.write("beside-chart.yaml", config_map("beside-chart", "1"));
    node.once(&[]).exits(1).says("unpacked/Chart.yaml").says("unpacked/templates/web-cm.yaml");
    assert!(node.cluster.exists(&cm("beside-chart")));
}

#[test]
fn links_are_followed_without_looping() {
    let node = running(&[]);
    drain(&node);
    let outside = node.dir.join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("linked.yaml"), config_map("linked", "1")).unwrap();
    fs::write(node.dir.join("target"), config_map("link-target", "1")).unwrap();
    symlink(&node.manifests_dir, outside.join("back")).unwrap();
    symlink("..", node.path("up")).unwrap();
    symlink(&outside, node.path("folder")).unwrap();
    symlink(node.dir.join("target"), node.path("link-target.yaml")).unwrap();
    node.cluster.wait_for(&cm("linked"));
    node.cluster.wait_for(&cm("link-target"));
    // inotify says nothing of this one.
    fs::write(node.dir.join("target"), config_map("link-target", "2")).unwrap();
    node.cluster.wait_field(&cm("link-target"), "/data/key", "2");
    let own = |addon: &&Value| {
        addon["spec"]["source"].as_str().unwrap().starts_with(node.manifests_dir.to_str().unwrap())
    };
    assert_eq!(
        node.cluster.list("Addon kube-system").iter().filter(own).count(),
        3,
        "the two, and that of the drain"
    );
}

#[test]
fn content_decides_and_never_the_mtime() {
    let node = running(&[]);
    apply(&node, "mtime", config_map("mtime", "a"));
    let first = fs::metadata(node.path("mtime.yaml")).unwrap().modified().unwrap();
    let second = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1);
    for (value, mtime) in [("b", first), ("c", SystemTime::UNIX_EPOCH), ("d", second), ("e", second)] {
        let mut file = File::create(node.path("mtime.yaml")).unwrap();
        file.write_all(config_map("mtime", value).as_bytes()).unwrap();
        file.set_modified(mtime).unwrap();
        drop(file);
        wait_applied(&node.cluster, "mtime", config_map("mtime", value));
    }
    drain(&node);
    let touch = || {
        File::options()
            .append(true)
            .open(node.path("mtime.yaml"))
            .unwrap()
            .set_modified(SystemTime::now())
            .unwrap();
        drain(&node);
    };
    let writes = node.writes_during(touch);
    assert!(writes.iter().all(|write| write.name != "mtime"), "{writes:?}");
}

#[test]
fn a_file_that_is_open_for_writing_is_not_read() {
    let node = node();
    // Opened before the agent starts, so no event tells of it.
    let mut file = File::create(node.path("halves.yaml")).unwrap();
    file.write_all(config_map("half-1", "1").as_bytes()).unwrap();
    node.start(&[]);
    drain(&node);
    assert!(!node.cluster.exists(&cm("half-1")));
    file.write_all(config_map("half-2", "1").as_bytes()).unwrap();
    drop(file);
    wait_applied(&node.cluster, "halves", config_map("half-1", "1") + &config_map("half-2", "1"));
    let uid = node.cluster.uid(&cm("half-2"));

    let mut file = File::create(node.path("halves.yaml")).unwrap();
    file.write_all(config_map("half-1", "2").as_bytes()).unwrap();
    drain(&node);
    assert_eq!(node.cluster.field(&cm("half-1"), "/data/key"), "1");
    file.write_all(config_map("half-2", "2").as_bytes()).unwrap();
    drop(file);
    node.cluster.wait_field(&cm("half-2"), "/data/key", "2");
    assert_eq!(node.cluster.uid(&cm("half-2")), uid);
}

#[test]
fn editors_rsync_and_mounted_config_maps_are_followed() {
    let node = running(&["--on-file-removal", "prune"]);
    let version = |value| config_map("saved", value);
    node.write("new/deep/saved.yaml", version("0"));
    wait_applied(&node.cluster, "saved", version("0"));
    let uid = node.cluster.uid(&cm("saved"));
    // vim
    node.rename("new/deep/saved.yaml", "new/deep/saved.yaml~");
    node.write_in_place("new/deep/saved.yaml", version("vim"));
    node.remove("new/deep/saved.yaml~");
    wait_applied(&node.cluster, "saved", version("vim"));
    // rsync
    node.write_in_place("new/deep/.saved.yaml.Xq3b", version("rsync"));
    node.rename("new/deep/.saved.yaml.Xq3b", "new/deep/saved.yaml");
    wait_applied(&node.cluster, "saved", version("rsync"));
    // The kubelet
    node.remove("new/deep/saved.yaml");
    for value in ["one", "two"] {
        node.write(format!("new/deep/..{value}/saved.yaml"), version(value));
        symlink(format!("..{value}"), node.path("new/deep/..data_tmp")).unwrap();
        node.rename("new/deep/..data_tmp", "new/deep/..data");
        symlink("..data/saved.yaml", node.path("new/deep/saved.yaml")).ok();
        wait_applied(&node.cluster, "saved", version(value));
    }
    // The whole directory is swapped.
    fs::rename(&node.manifests_dir, node.dir.join("old")).unwrap();
    node.write("new/deep/saved.yaml", version("swapped"));
    wait_applied(&node.cluster, "saved", version("swapped"));
    assert_eq!(node.cluster.uid(&cm("saved")), uid);
}

#[test]
fn odd_files_each_fail_alone_and_their_names_stay_text() {
    let node = lone_node();
    run(std::process::Command::new("mkfifo").arg(node.path("odd-fifo.yaml"))).success();
    symlink("/dev/zero", node.path("odd-device.yaml")).unwrap();
    symlink("nowhere", node.path("odd-dangling.yaml")).unwrap();
    symlink("odd-loop.yaml", node.path("odd-loop.yaml")).unwrap();
    File::create(node.path("odd-huge.yaml")).unwrap().set_len(65 << 20).unwrap();
    node.write(OsStr::from_bytes(b"odd-\xff.yaml"), config_map("odd-bytes", "1"));
    node.write("odd-\nFORGED\x1b[2J.yaml", config_map("odd-newline", "1"));
    node.write("odd-neighbour.yaml", config_map("odd-neighbour", "1"));
    let output = node.once(&[]).exits(1);
    for (name, cause) in [
        ("odd-fifo", "not a regular file"),
        ("odd-device", "not a regular file"),
        ("odd-dangling", "link that cannot be followed"),
        ("odd-loop", "link that cannot be followed"),
        ("odd-huge", "64 MiB"),
        ("odd-xff", "rename it"),
        ("odd-nforged-x1b-2j", "rename it"),
    ] {
        assert_eq!(node.cluster.wait_not_ready(&addon(name), cause)["reason"], "ReadManifestFailed");
    }
    assert!(node.cluster.exists(&cm("odd-neighbour")));
    assert!(!output.text().contains("\nFORGED") && !output.text().contains('\x1b'), "{}", output.text());
}

#[test]
fn an_unreadable_file_fails_alone_and_deletes_nothing() {
    use std::os::unix::fs::PermissionsExt;
    let node = lone_node();
    node.write("locked.yaml", config_map("locked", "1"));
    node.write("locked-folder/locked-in.yaml", config_map("locked-in", "1"));
    node.once(&[]).success();
    let set_mode = |mode| {
        for path in ["locked.yaml", "locked-folder"] {
            fs::set_permissions(node.path(path), fs::Permissions::from_mode(mode)).unwrap();
        }
    };
    set_mode(0);
    let agent = node.command(&["run", "--once", "--on-file-removal", "prune"]);
    // Root reads anything, unless it gives that right up.
    let mut confined = std::process::Command::new(if is_root() { "setpriv" } else { "env" });
    confined.args(is_root().then_some("--bounding-set=-dac_override,-dac_read_search"));
    let output = run(&mut wrapped(confined, &agent));
    set_mode(0o700);
    output
        .exits(1)
        .says("locked.yaml cannot be read")
        .says("locked-folder is a folder that cannot be listed");
    assert!(node.cluster.exists(&cm("locked")) && node.cluster.exists(&cm("locked-in")));
}

#[test]
fn variables_are_filled_in_memory_and_files_are_never_written() {
    let node = node();
    let content = config_map("filled", "%{DOMAIN}% %{OTHER}%");
    node.write("filled.yaml", &content);
    for domain in ["a.local", "b.local"] {
        node.once(&["--var", &format!("DOMAIN={domain}")]).success();
        assert_eq!(node.cluster.field(&cm("filled"), "/data/key"), format!("{domain} %{{OTHER}}%"));
    }
    assert_eq!(fs::read_to_string(node.path("filled.yaml")).unwrap(), content);
    assert_eq!(node.cluster.field(&addon("filled"), "/spec/checksum"), sha256(content));
}
