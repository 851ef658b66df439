//! System files that the agent cannot read.

use std::process::Command;

use crate::common::*;

/// In a mount namespace, after `script` has run there.
fn after(script: &str, command: &Command) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.arg("--mount").args((!is_root()).then_some("--map-root-user"));
    unshare.args(["sh", "-ec", &format!(r#"{script}; exec "$@""#), "sh"]);
    wrapped(unshare, command)
}

/// Clones have one node name, and their state directories one path and one device.
#[test]
fn clones_that_cannot_read_the_boot_id_are_told_apart() {
    require!(Disk::is_possible(), Disk::NEEDS);
    let cluster = Cluster::start();
    let (first, second, shared) = (cluster.node(), cluster.node(), Scratch::new("state"));
    for node in [&first, &second] {
        write(node, "app", &[map("app", &node.name)]);
        std::fs::create_dir(&node.state_dir).unwrap();
    }
    let start = |node: &Node| {
        let script = format!(
            "mount --bind {} {}; mount -t tmpfs none /proc/sys/kernel/random",
            node.state_dir.display(),
            shared.display()
        );
        let flags = ["run", "--node-name=clone", "--state-dir", shared.to_str().unwrap()];
        node.start_command(after(&script, &node.command(&flags)));
        node.wait_log("cannot read /proc/sys/kernel/random/boot_id");
    };
    start(&first);
    first.settle();
    start(&second);
    second.wait_log("another agent runs as the node clone");
    assert_eq!(cluster.field(&cm("app"), "/data/key"), first.name);
}

#[test]
fn a_file_or_folder_that_cannot_be_read_is_not_taken_for_an_empty_one() {
    let (node, repo) = (Cluster::stopped(Options::default()).node(), ChartRepo::start());
    let url = repo.add(&Chart::simple("app", "1.0.0"));
    write(&node, "app", &[object("helm.cattle.io/v1", "HelmChart", "app", json!({"spec": {"chart": url}}))]);
    // Not even root can read a link to itself.
    let knot = |path: &str| {
        std::os::unix::fs::symlink(node.dir.join(path), node.dir.join(path)).unwrap();
        node.dir.join(path)
    };

    node.dir.write("next/manifests/dns.yaml", config_map("dns", "1"));
    knot("next/static");
    let output = node.cli(&["preflight", "--vendor-dir", "next"]);
    assert_ne!(output.says("cannot read").says("next/static").code, Some(0));

    let bundle = || node.cli(&["bundle", "manifests", "--into", "static"]);
    node.set_env("SSL_CERT_FILE", knot("roots.pem"));
    bundle().exits(1).says("SSL_CERT_FILE: cannot read").says("roots.pem");
    node.set_env("SSL_CERT_FILE", "absent.pem");
    bundle().success();
}

/// Its `data-dir` might be the agent's directory.
#[test]
fn the_config_of_a_running_server_is_not_taken_for_an_empty_one() {
    require!(Disk::is_possible(), Disk::NEEDS);
    let node = Cluster::stopped(Options::default()).node();
    node.dir.write("etc/rancher/k3s/config.yaml/makes-it-a-folder", "");
    let script = "mount -t tmpfs none /run; mkdir -p /run/systemd/units
        ln -s id /run/systemd/units/invocation:k3s.service; mount --bind etc /etc";
    let agent = node.command(&["run", "--distro=k3s", "--once", "--timeout=1s"]);
    run(after(script, &agent).current_dir(&*node.dir))
        .exits(1)
        .says("cannot read /etc/rancher/k3s/config.yaml");
}

#[test]
fn beside_a_server_its_config_names_its_directory() {
    require!(Disk::is_possible(), Disk::NEEDS);
    let node = Cluster::stopped(Options::default()).node();
    let data = node.dir.join("data");
    node.dir.write("etc/rancher/rke2/config.yaml", "data-dir: /nonexistent\n");
    let drop_in = "etc/rancher/rke2/config.yaml.d/50-disk.yaml";
    node.dir.write(drop_in, format!("data-dir: {}\n", data.display()));
    node.dir.write("data/server/manifests/dns.yaml", yaml(&[map("dns", "cache 30")]));
    node.dir.write("data/server/manifests/dns.yaml.skip", "");
    write(&node, "cache", &[crate::layers::replacing("dns", "30", "300")]);
    let render = |flags: &[&str]| {
        let render = node
            .command(&[&["render", node.manifests_dir.to_str().unwrap(), "--beside=rke2"], flags].concat());
        run(after("mount --bind etc /etc", &render).current_dir(&*node.dir))
    };
    render(&[]).success().says("cache 300");

    node.dir.write(drop_in, "token: \"hunter2\n");
    let refusal = render(&[]).exits(2).says("50-disk.yaml").says("--beside-dir");
    assert!(!refusal.text().contains("hunter2"));
    render(&["--beside-dir", data.join("server").to_str().unwrap()]).success().says("cache 300");
}
