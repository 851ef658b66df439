//! The daemon as a process: its configuration, signals, systemd's protocol and monitoring.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc;

use manifestd_integration::*;

#[test]
fn is_ready_and_feeds_the_watchdog_without_an_api_server() {
    let node = Cluster::stopped(Options::default()).node();
    let systemd = UnixDatagram::bind(node.dir.join("notify")).unwrap();
    // Always reading, as systemd is: a full socket would block the agent.
    let (sender, messages) = mpsc::channel();
    std::thread::spawn(move || {
        let mut message = [0; 1024];
        while let Ok(length) = systemd.recv(&mut message)
            && sender.send(String::from_utf8_lossy(&message[..length]).into_owned()).is_ok()
        {}
    });
    let hear = |word: &str| while !messages.recv_timeout(PATIENCE).unwrap().contains(word) {};
    node.set_env("NOTIFY_SOCKET", node.dir.join("notify"));
    node.set_env("WATCHDOG_USEC", "1000000");
    node.start(&[]);
    hear("READY=1");
    node.cli(&["status"]).exits(1).says("waiting for the API server");
    node.cli(&["run"]).exits(1).says("another manifestd is already running");
    node.signal(Signal::SIGHUP);
    node.wait_log("SIGHUP");
    messages.try_iter().for_each(drop);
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
    wait_until("/healthz to pass", || port.fetch("/healthz").starts_with("HTTP/1.1 200"));
    assert!(port.fetch("/readyz").starts_with("HTTP/1.1 503"));
    assert!(port.fetch("/metrics").contains("\nmanifestd_api_server_up 0\n"));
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
    let metrics = eventually("the metrics", || port.fetch("/metrics"), has_all);
    assert!(
        !metrics.contains("manifestd_applies_total 0")
            && !metrics.contains("manifestd_apply_seconds_count 0")
    );
    assert!(port.fetch("/readyz").starts_with("HTTP/1.1 200"));
    assert!(port.fetch("/other").starts_with("HTTP/1.1 404"));

    let rules = fs::read_to_string(project_root().join("docs/alerts.yaml")).unwrap();
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with("manifestd_"))
        .for_each(|name| assert!(metrics.contains(name), "{name}"));
}
