//! The .deb and the tarball, under a real systemd and against a real API server.

mod machine;

use std::path::Path;
use std::process::Command;

use machine::Machine;
use manifestd_integration::*;

const MANIFESTS: &str = "/var/lib/manifestd/manifests";
const WAIT: &str = "manifestd wait --timeout 120s";
const NEEDS: &str = "needs root, mmdebstrap, systemd-container and a conda client";

/// Packages the binary under test into `/share/REVISION`.
fn build(machine: &Machine, revision: &str, helm: Option<&Path>) {
    let mut build = Command::new(project_root().join("packaging/build"));
    build.args(["--quick", "--revision", revision, "--binary"]).arg(agent_binary());
    match helm {
        Some(helm) => build.arg("--helm").arg(helm),
        None => build.arg("--no-helm"),
    };
    run(build.arg("--out").arg(machine.share.join(revision))).success();
}

/// Puts the node's kubeconfig where kubeadm would.
fn connect(machine: &Machine, node: &Node) {
    machine.write("/etc/kubernetes/admin.conf", &std::fs::read_to_string(&node.kubeconfig).unwrap());
}

fn unit(machine: &Machine, property: &str) -> String {
    machine.sh(&format!("systemctl show --value --property {property} manifestd"))
}

#[test]
fn the_deb_from_install_to_purge() {
    require!(Machine::is_possible() && tools::pinned(), NEEDS);
    let (machine, cluster) = (Machine::boot(), Cluster::start());
    let (node, proxy, helm) = (cluster.node(), cluster.proxy(), tools::helm_at(tools::HELM_4));
    build(&machine, "1", Some(&helm));
    build(&machine, "2", Some(&helm));

    // It is ready before there is a kubeconfig.
    machine.sh("dpkg -i /share/1/*.deb");
    assert_eq!([unit(&machine, "ActiveState"), unit(&machine, "UnitFileState")], ["active", "enabled"]);
    machine.sh("systemd-analyze verify --man=no --recursive-errors=no manifestd.service");
    machine.sh("systemd-analyze security --threshold=25 manifestd.service");
    machine.sh("cd /usr/share; ls man/man1/manifestd.1.gz bash-completion/completions/manifestd doc/manifestd/helm-licenses");

    node.connect_through(&proxy);
    connect(&machine, &node);
    machine.write(&format!("{MANIFESTS}/plain.yaml"), &config_map("plain", "one"));
    machine.write(&format!("{MANIFESTS}/wrong.yaml"), &(config_map("wrong", "one") + "unknown: field\n"));
    cluster.wait_for("ConfigMap default/plain");
    the_journal_has_fields(&machine);
    machine.write(&format!("{MANIFESTS}/wrong.yaml"), &config_map("wrong", "one"));

    proxy.inject_when(Fault::Hold, |request| {
        request.is_write() && request.header("user-agent").starts_with("Helm")
    });
    machine.write(
        &format!("{MANIFESTS}/chart.yaml"),
        &Chart::simple("app", "1.0.0").helm_chart("app", json!({})),
    );
    wait_until("helm to write", || proxy.hits() > 0);
    helm_is_confined(&machine);
    proxy.heal();
    machine.sh(WAIT);
    let objects = || ["plain", "app"].map(|name| cluster.object(&format!("ConfigMap default/{name}")));
    let before = objects();

    machine.sh("systemctl reload manifestd");
    machine.wait_output("journalctl -u manifestd", "SIGHUP");
    the_watchdog_restarts_a_stuck_agent(&machine);

    machine.sh("echo 'on-file-removal: prune' >>/etc/manifestd/config.yaml; manifestd suspend wrong");
    cluster.wait_event("Addon kube-system/wrong", "Suspended");
    let (process, store) = (unit(&machine, "MainPID"), "stat -c %i /var/lib/manifestd/state");
    let state = machine.sh(store);
    let writes = node.writes_during(|| drop(machine.sh(&format!("dpkg -i /share/2/*.deb; {WAIT}"))));
    assert!(writes.is_empty(), "the upgrade wrote: {writes:#?}");
    assert_ne!(unit(&machine, "MainPID"), process);
    assert_eq!(machine.sh(store), state);
    assert_eq!(machine.sh("tail -n 1 /etc/manifestd/config.yaml"), "on-file-removal: prune");
    machine.try_sh("manifestd status wrong").says("Suspended");

    let writes = node.writes_during(|| {
        machine.sh("dpkg -r manifestd; ls /etc/manifestd/config.yaml /var/lib/manifestd/state");
        assert_eq!(unit(&machine, "ActiveState"), "inactive");
        machine.sh("dpkg -P manifestd; test ! -e /etc/manifestd; test ! -e /var/lib/manifestd/state");
    });
    assert!(writes.is_empty(), "the removal wrote: {writes:#?}");
    assert_eq!(machine.sh(&format!("ls {MANIFESTS}")), "chart.yaml\nplain.yaml\nwrong.yaml");
    assert_eq!(objects(), before);

    the_tarball_without_helm(&machine, &cluster);
    assert_eq!(objects(), before);
}

fn the_journal_has_fields(machine: &Machine) {
    let entries = machine.wait_output("journalctl -o json -u manifestd ADDON=wrong", r#""OBJECT""#);
    let entry: Value =
        serde_json::from_str(entries.lines().find(|line| line.contains(r#""OBJECT""#)).unwrap()).unwrap();
    assert_eq!([&entry["FILE"], &entry["OBJECT"]], ["wrong.yaml", "ConfigMap default/wrong"], "{entry}");
    machine.wait_output("journalctl -o json ADDON=plain", r#""FILE":"plain.yaml""#);
}

fn helm_is_confined(machine: &Machine) {
    let status = machine.sh(r"cat $(grep -ls '^Name:.helm$' /proc/[0-9]*/status)");
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    assert!(!field("Uid:").split('\t').any(|id| id == "0"), "{status}");
    assert_eq!([field("CapEff:"), field("NoNewPrivs:")], ["0000000000000000", "1"]);
    let journal = machine.sh("journalctl -u manifestd");
    let is_in_kernel =
        std::fs::read_to_string("/proc/kallsyms").is_ok_and(|all| all.contains("landlock_restrict_self"));
    assert!(!(is_in_kernel && journal.contains("Landlock")), "the unit blocks Landlock:\n{journal}");
}

fn the_watchdog_restarts_a_stuck_agent(machine: &Machine) {
    let drop_in = "/run/systemd/system/manifestd.service.d/watchdog.conf";
    machine.write(drop_in, "[Service]\nWatchdogSec=4\nRestartSec=0\nWatchdogSignal=KILL\n");
    machine.sh("systemctl daemon-reload; systemctl restart manifestd");
    let fed = unit(machine, "WatchdogTimestampMonotonic");
    wait_until("the agent to feed the watchdog", || unit(machine, "WatchdogTimestampMonotonic") != fed);
    assert_eq!(unit(machine, "NRestarts"), "0");
    machine.sh(&format!("kill -STOP {}; rm {drop_in}; systemctl daemon-reload", unit(machine, "MainPID")));
    machine.wait_output("journalctl -u manifestd", "Failed with result 'watchdog'");
    wait_until("the restart", || {
        unit(machine, "NRestarts") == "1" && unit(machine, "ActiveState") == "active"
    });
    machine.sh(WAIT);
}

fn the_tarball_without_helm(machine: &Machine, cluster: &Cluster) {
    build(machine, "3", None);
    machine.sh("cd /share/3; tar -xf *.tar.gz; */install.sh");
    assert_eq!([unit(machine, "ActiveState"), unit(machine, "UnitFileState")], ["active", "enabled"]);
    let more = config_map("more", "one") + &Chart::simple("app", "1.0.0").helm_chart("other", json!({}));
    machine.write(&format!("{MANIFESTS}/more.yaml"), &more);
    cluster.wait_for("ConfigMap default/more");
    cluster.wait_not_ready("HelmChart default/other", "install Helm");

    let process = unit(machine, "MainPID");
    machine.sh("echo '# mine' >/etc/manifestd/config.yaml; /share/3/*/install.sh");
    assert_ne!(unit(machine, "MainPID"), process);
    machine.sh("/usr/local/lib/manifestd/uninstall.sh");
    assert_eq!(unit(machine, "LoadState"), "not-found");
    assert_eq!(machine.sh("find /usr/local /etc/systemd -path '*manifestd*'"), "");
    assert_eq!(machine.sh(&format!("cat /etc/manifestd/config.yaml; ls {MANIFESTS} | wc -l")), "# mine\n4");
}

#[test]
fn every_setting_in_the_shipped_config_is_valid() {
    let shipped = std::fs::read_to_string(project_root().join("systemd/config.yaml")).unwrap();
    let settings =
        shipped.lines().filter_map(|line| line.strip_prefix('#')).filter(|line| !line.starts_with(' '));
    let (dir, config) = (Scratch::new("config"), settings.collect::<Vec<_>>().join("\n"));
    let check = |config: &str| {
        let mut check = Command::new(agent_binary());
        check.env_clear().arg("check").arg(project_root().join("manifests/examples"));
        run(check.arg("--config").arg(dir.write("config.yaml", config)))
    };
    check(&config).success();
    check(&(config + "\nmisspelt: x")).exits(2);
}
