//! The .deb, the .rpm and the tarball, under a real systemd and against a real API server.

mod gate;
mod machine;
mod rpm;
mod tarball;
mod upgrade;

use std::path::Path;
use std::process::Command;

use machine::Machine;
use manifestd_integration::*;

const MANIFESTS: &str = "/var/lib/manifestd/manifests";
const WAIT: &str = "manifestd wait --timeout 120s";
const NEEDS: &str = "needs root, mmdebstrap, systemd-container, rpm and a conda client";

/// Packages the binary under test into `/share/FORMAT/REVISION`. With a helm, kustomize is bundled too.
fn build(machine: &Machine, format: &str, revision: &str, helm: Option<&Path>) {
    let mut build = programs::unrestricted(project_root().join("packaging/build"));
    build.args(["--quick", "--only", format, "--revision", revision, "--binary"]).arg(agent_binary());
    match helm {
        Some(helm) => build.arg("--helm").arg(helm).arg("--kustomize").arg(tools::kustomize()),
        None => build.args(["--no-helm", "--no-kustomize"]),
    };
    run(build.arg("--out").arg(machine.share.join(format).join(revision))).success();
}

/// Puts the node's kubeconfig where kubeadm would.
fn connect(machine: &Machine, node: &Node) {
    machine.write("/etc/kubernetes/admin.conf", &std::fs::read_to_string(&node.kubeconfig).unwrap());
}

fn unit(machine: &Machine, property: &str) -> String {
    machine.sh(&format!("systemctl show --value --property {property} manifestd"))
}

#[track_caller]
fn assert_fresh_install(machine: &Machine) {
    assert_eq!([unit(machine, "ActiveState"), unit(machine, "UnitFileState")], ["active", "enabled"]);
    // As the first boot of an image does.
    machine.sh("systemctl preset manifestd manifestd-health");
    assert_eq!(gate::links(machine), "");
    machine.sh("test ! -e /usr/share/manifestd; test ! -e /usr/local/share/manifestd");
}

#[test]
fn each_format_from_install_to_removal() {
    require!(Machine::is_possible() && tools::pinned(), NEEDS);
    let (mut machine, cluster) = (Machine::boot(), Cluster::start());
    let (node, proxy, helm) = (cluster.node(), cluster.proxy(), tools::helm());
    build(&machine, "deb", "1", Some(&helm));
    build(&machine, "deb", "2", Some(&helm));

    // It is ready before there is a kubeconfig.
    machine.sh("dpkg -i /share/deb/1/*.deb");
    assert_fresh_install(&machine);
    machine.sh(
        "systemd-analyze verify --man=no --recursive-errors=no manifestd.service manifestd-health.service",
    );
    machine.sh("systemd-analyze security --threshold=25 manifestd.service");
    machine.sh("cd /usr/share; ls man/man1/manifestd.1.gz bash-completion/completions/manifestd doc/manifestd/helm-licenses");
    machine.sh("ls /usr/share/doc/manifestd/kustomize-licenses");

    node.connect_through(&proxy);
    connect(&machine, &node);
    gate::ship_a_vendor_file(&machine, "");
    machine.write(&format!("{MANIFESTS}/plain.yaml"), &config_map("plain", "one"));
    machine.write(&format!("{MANIFESTS}/wrong.yaml"), &(config_map("wrong", "one") + "unknown: field\n"));
    cluster.wait_for("ConfigMap default/plain");
    machine.sh(&format!("mkdir {MANIFESTS}/built"));
    machine
        .write(&format!("{MANIFESTS}/built/kustomization.yaml"), "namePrefix: built-\nresources: [a.yaml]\n");
    machine.write(&format!("{MANIFESTS}/built/a.yaml"), &config_map("a", "one"));
    cluster.wait_for("ConfigMap default/built-a");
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

    keys_come_as_credentials_and_from_etc(&machine, &cluster);
    it_runs_under_the_filter_of_systemd_239(&machine, &cluster);
    machine.sh("systemctl reload manifestd");
    machine.wait_output("journalctl -u manifestd", "SIGHUP");
    the_watchdog_restarts_a_stuck_agent(&machine);

    machine.sh("echo 'on-file-removal: prune' >>/etc/manifestd/config.yaml; manifestd suspend wrong");
    cluster.wait_event("Addon kube-system/wrong", "Suspended");
    let (process, store) = (unit(&machine, "MainPID"), "stat -c %i /var/lib/manifestd/state");
    let state = machine.sh(store);
    let writes = node.writes_during(|| drop(machine.sh(&format!("dpkg -i /share/deb/2/*.deb; {WAIT}"))));
    assert!(writes.is_empty(), "the upgrade wrote: {writes:#?}");
    assert_ne!(unit(&machine, "MainPID"), process);
    assert_eq!(machine.sh(store), state);
    assert_eq!(machine.sh("tail -n 1 /etc/manifestd/config.yaml"), "on-file-removal: prune");
    machine.try_sh("manifestd status wrong").says("Suspended");

    gate::turn_on(&machine, "/usr");
    gate::both_pass(&machine);
    let writes = node.writes_during(|| {
        machine.sh("dpkg -r manifestd; ls /etc/manifestd/config.yaml /var/lib/manifestd/state");
        assert_eq!(unit(&machine, "ActiveState"), "inactive");
        assert_eq!(gate::links(&machine), "");
        machine.sh("dpkg -P manifestd; test ! -e /etc/manifestd; test ! -e /var/lib/manifestd/state");
    });
    assert!(writes.is_empty(), "the removal wrote: {writes:#?}");
    let kept = machine.sh(&format!("ls {MANIFESTS}"));
    assert_eq!(kept, "built\nchart.yaml\nold-host.yaml\nplain.yaml\nwrong.yaml");
    assert_eq!(objects(), before);
    machine.sh("rm -r /usr/share/manifestd");

    rpm::from_install_to_removal(&machine, &node, &helm);
    tarball::from_install_to_removal(&mut machine, &cluster);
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

/// Each of the three places that the manual gives.
fn keys_come_as_credentials_and_from_etc(machine: &Machine, cluster: &Cluster) {
    let (file, drop_in) =
        (format!("{MANIFESTS}/sealed.yaml"), "/run/systemd/system/manifestd.service.d/key.conf");
    let deploy = |value: &str, install: &str| {
        let key = AgeKey::generate();
        machine.write(&file, &key.encrypt(&config_map("sealed", value), AgeKey::DATA));
        machine.try_sh(WAIT).exits(1).says(&key.recipient);
        machine.write("/root/site.key", &key.private);
        machine.sh(&format!("{install}; rm /root/site.key; {WAIT}"));
        assert_eq!(cluster.field("ConfigMap default/sealed", "/data/key"), value);
    };
    deploy("stored", "install -D -m 600 /root/site.key /etc/credstore/age-key; systemctl restart manifestd");
    machine.write(drop_in, "[Service]\nLoadCredentialEncrypted=age-key:/etc/manifestd/age-key.cred\n");
    deploy(
        "sealed",
        "systemd-creds encrypt --with-key=host --name=age-key /root/site.key /etc/manifestd/age-key.cred
        systemctl daemon-reload; systemctl restart manifestd",
    );
    let process = unit(machine, "MainPID");
    deploy("added", "install -m 600 /root/site.key /etc/manifestd/age-key");
    assert_eq!(unit(machine, "MainPID"), process);
    machine.sh(&format!(
        "rm -r {file} {drop_in} /etc/credstore /etc/manifestd/age-key*; systemctl daemon-reload"
    ));
    machine.sh("manifestd prune sealed --yes");
}

/// That version knows none of these calls, so its filter refuses them.
fn it_runs_under_the_filter_of_systemd_239(machine: &Machine, cluster: &Cluster) {
    let unknown = "clone3 close_range epoll_pwait2 faccessat2 futex_waitv openat2 pidfd_open pidfd_send_signal rseq \
        landlock_create_ruleset landlock_add_rule landlock_restrict_self";
    let drop_in = "/run/systemd/system/manifestd.service.d/239.conf";
    machine.write(drop_in, &format!("[Service]\nSystemCallFilter=~{unknown}\n"));
    machine.sh("systemctl daemon-reload; systemctl restart manifestd");
    machine.write(
        &format!("{MANIFESTS}/old-host.yaml"),
        &Chart::simple("old", "1.0.0").helm_chart("old", json!({})),
    );
    machine.sh(WAIT);
    cluster.object("ConfigMap default/old");
    machine.wait_output("journalctl -u manifestd", "Landlock is not available");
    machine.sh(&format!("rm {drop_in}; systemctl daemon-reload"));
}

#[test]
fn a_program_for_another_machine_is_not_packaged() {
    let dir = Scratch::new("packages");
    let mut header = std::fs::read("/bin/sh").unwrap();
    // The ELF header's machine is now s390.
    header[18] = 22;
    let mut build = Command::new(project_root().join("packaging/build"));
    build.arg("--binary").arg(agent_binary()).arg("--helm").arg(dir.write("helm", header));
    run(build.arg("--out").arg(dir.join("out"))).exits(2).says("helm is not a program for");
    assert!(!dir.join("out").exists());
}

#[test]
fn every_setting_in_the_shipped_config_is_valid() {
    let shipped = std::fs::read_to_string(project_root().join("systemd/config.yaml")).unwrap();
    let settings =
        shipped.lines().filter_map(|line| line.strip_prefix('#')).filter(|line| !line.starts_with(' '));
    let (dir, config) = (Scratch::new("config"), settings.collect::<Vec<_>>().join("\n"));
    dir.write("vendor/manifests/none.yaml", "# Nothing.");
    let config = config.replace("/usr/share/manifestd", dir.join("vendor").to_str().unwrap());
    let check = |config: &str| {
        let mut check = Command::new(agent_binary());
        check.env_clear().arg("check").arg(project_root().join("manifests/examples/hello.yaml"));
        run(check.arg("--config").arg(dir.write("config.yaml", config)))
    };
    check(&config).success();
    check(&(config + "\nmisspelt: x")).exits(2);
}
