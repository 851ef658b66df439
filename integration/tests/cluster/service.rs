//! The daemon as a process: its configuration, signals, systemd's protocol, monitoring and its state directory.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;

use manifestd_integration::*;

fn fetch(port: &Port, path: &str) -> String {
    let mut answer = String::new();
    if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", port.number)) {
        write!(stream, "GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
    }
    answer
}

#[test]
fn is_ready_and_feeds_the_watchdog_without_an_api_server() {
    let node = Cluster::stopped(Options::default()).node();
    let systemd = UnixDatagram::bind(node.dir.join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = |word: &str| loop {
        let mut message = [0; 1024];
        let length = systemd.recv(&mut message).unwrap();
        if String::from_utf8_lossy(&message[..length]).contains(word) {
            break;
        }
    };
    node.set_env("NOTIFY_SOCKET", node.dir.join("notify"));
    node.set_env("WATCHDOG_USEC", "1000000");
    node.start(&[]);
    hear("READY=1");
    node.cli(&["status"]).exits(1).says("waiting for the API server");
    node.cli(&["run"]).exits(1).says("another manifestd is already running");
    node.signal(Signal::SIGHUP);
    node.wait_log("SIGHUP");
    (0..3).for_each(|_| hear("WATCHDOG=1"));
    node.stop();
    hear("STOPPING=1");
}

#[test]
fn flags_win_over_variables_and_those_over_the_file() {
    let node = Cluster::stopped(Options::default()).node();
    let config = node.dir.write("config.yaml", "once: true\ntimeout: 100ms\n");
    node.set_env("MANIFESTD_CONFIG", &config);
    node.cli(&["run"]).exits(1).says("INFO").says("waiting for the API server");
    fs::write(&config, "once: true\ntimeout: 100ms\nlog-level: info\n").unwrap();
    node.set_env("MANIFESTD_LOG_LEVEL", "error");
    assert!(!node.cli(&["run"]).exits(1).text().contains("INFO"));
    node.cli(&["run", "--log-level", "info"]).exits(1).says("INFO");
}

#[test]
fn distro_refuses_a_directory_that_its_server_applies() {
    let node = Cluster::stopped(Options::default()).node();
    let theirs = node.dir.join("data/server/manifests");
    fs::create_dir_all(&theirs).unwrap();
    // Stands in for k3s with the same command line: a shell that runs the script `server`.
    nix::unistd::mkfifo(&node.dir.join("server"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut server = Command::new("sh");
    server.arg0("k3s").args(["server", "--data-dir", "data"]).current_dir(&*node.dir);
    let _server = Process::spawn(server, &node.dir.join("k3s.log"));

    let flags = ["--distro", "k3s", "--timeout", "100ms"];
    node.once(&[&flags[..], &["--manifests-dir", theirs.to_str().unwrap()]].concat())
        .exits(1)
        .says("the k3s server (process");
    node.once(&flags).exits(1).says("waiting for the API server");
}

#[test]
fn monitors_see_health_readiness_and_every_metric_of_the_alert_rules() {
    let (node, port) = (Cluster::stopped(Options::default()).node(), Port::reserve());
    let address = format!("--metrics-addr=127.0.0.1:{}", port.number);
    node.write("good.yaml", config_map("good", "a"));
    node.write("bad.yaml", "{");
    node.start(&[&address]);
    wait_until("/healthz to pass", || fetch(&port, "/healthz").starts_with("HTTP/1.1 200"));
    assert!(fetch(&port, "/readyz").starts_with("HTTP/1.1 503"));
    assert!(fetch(&port, "/metrics").contains("\nmanifestd_api_server_up 0\n"));
    node.cluster.node().once(&[&address]).exits(1).says("pass another --metrics-addr");

    node.cluster.start_api_server();
    node.cli(&["wait", "good"]).success();
    node.cluster.delete("ConfigMap default/good");
    let expected = [
        "manifestd_items{kind=\"Addon\",state=\"Failed\"} 1",
        "manifestd_items{kind=\"Addon\",state=\"Ready\"} 1",
        "manifestd_drift_repairs_total 1",
        "manifestd_helm_leader 1",
        "manifestd_queue_depth{kind=\"Addon\"} 0",
    ];
    let has_all = |text: &String| expected.iter().all(|line| text.lines().any(|found| found == *line));
    let metrics = eventually("the metrics", || fetch(&port, "/metrics"), has_all);
    assert!(
        !metrics.contains("manifestd_applies_total 0")
            && !metrics.contains("manifestd_apply_seconds_count 0")
    );
    assert!(fetch(&port, "/readyz").starts_with("HTTP/1.1 200"));
    assert!(fetch(&port, "/other").starts_with("HTTP/1.1 404"));

    let rules = fs::read_to_string(project_root().join("docs/alerts.yaml")).unwrap();
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with("manifestd_"))
        .for_each(|name| assert!(metrics.contains(name), "{name}"));
}

#[test]
fn a_full_or_read_only_state_directory_does_not_stop_applying() {
    let can_mount = Command::new("unshare")
        .args(["--mount", "true"])
        .output()
        .is_ok_and(|output| output.status.success());
    require!(can_mount, "mounting a small file system takes root");
    let node = Cluster::start().node();
    fs::create_dir_all(&node.state_dir).unwrap();
    let agent = node.command(&["run"]);
    let mut command = Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=4m,mode=700,ro none "$0" && exec "$@""#;
    command
        .args(["--mount", "sh", "-c", script])
        .arg(&node.state_dir)
        .arg(agent.get_program())
        .args(agent.get_args());
    node.start_command(command);
    let in_its_mounts = |script: &str| {
        let target = format!("--target={}", node.pid());
        run(Command::new("nsenter")
            .args([&target, "--mount", "sh", "-c", script])
            .arg(&node.state_dir)
            .arg(agent_binary()))
    };
    let applies = |value: &str| {
        node.write("app.yaml", config_map("app", &value.repeat(20_000)));
        node.cluster.wait_field("ConfigMap default/app", "/data/key", value.repeat(20_000));
    };
    let logged = |text: &str, times| wait_until(text, || node.log().matches(text).count() >= times);

    applies("a");
    logged("cannot use the state directory", 1);
    in_its_mounts(r#"mount -o remount,rw "$0""#).success();
    logged("is usable again", 1);

    // Small values go through sled, and large ones into files.
    for (round, value) in [(2, "b"), (3, "")] {
        in_its_mounts(r#"cat /dev/zero > "$0/filler""#).exits(1);
        wait_until("the store to run out of space", || {
            node.write("other.yaml", config_map("other", &fastrand::u64(..).to_string().repeat(150)));
            applies(value);
            node.log().matches("cannot use the state directory").count() >= round
        });
        in_its_mounts(r#"rm "$0/filler""#).success();
        logged("is usable again", round);
    }
    in_its_mounts(r#""$1" wait --state-dir "$0""#).success();
    node.stop();
}
