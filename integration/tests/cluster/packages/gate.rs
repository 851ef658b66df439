//! The health gate, as a unit and as a greenboot check.

use super::*;

const VENDOR: &str = "/usr/share/manifestd/manifests";
const BOOT_IS_GOOD: &str = "systemctl is-active boot-complete.target";
const CHECK: &str = "/etc/greenboot/check/required.d/50-manifestd.sh";

/// As the manual says.
pub fn turn_on(machine: &Machine, prefix: &str) {
    machine.sh(&format!(
        "systemctl enable manifestd-health; mkdir -p /etc/greenboot/check/required.d
        ln -s {prefix}/lib/manifestd/greenboot-check.sh {CHECK}"
    ));
    assert_eq!(links(machine).lines().count(), 2);
}

/// Those that turn a gate on.
pub fn links(machine: &Machine) -> String {
    machine.sh(r"find /etc -type l \( -name manifestd-health.service -o -name 50-manifestd.sh \)")
}

/// The packages ship no manifests, and a gate that has nothing to judge fails.
pub fn ship_a_vendor_file(machine: &Machine, root: &str) {
    machine.write(&format!("{root}{VENDOR}/shipped.yaml"), &config_map("shipped", "one"));
}

pub fn both_pass(machine: &Machine) {
    machine.sh(&format!(
        "systemctl stop manifestd-health; systemctl start boot-complete.target
        systemctl is-active manifestd-health; {CHECK}"
    ));
}

#[test]
fn only_a_healthy_distribution_completes_the_boot() {
    require!(Machine::is_possible(), NEEDS);
    let (machine, cluster) = (&mut Machine::boot(), Cluster::start());
    build(machine, "deb", "1", None);
    connect(machine, &cluster.node());
    machine.sh("dpkg -i /share/deb/1/*.deb");
    turn_on(machine, "/usr");
    let file = format!("{VENDOR}/component.yaml");
    machine.write(&file, &config_map("component", "one"));
    machine.write(&format!("{MANIFESTS}/operators.yaml"), "broken: [");
    // As systemd-boot's generator does for a boot that is counted.
    machine.sh("systemctl add-wants multi-user.target boot-complete.target");
    machine.reboot();
    machine.sh(&format!("{BOOT_IS_GOOD}; systemctl is-active manifestd-health; {CHECK}"));
    cluster.object("ConfigMap default/component");

    // It is applied and Ready, but this cluster has no node to run it.
    let labels = json!({"app": "component"});
    let pod =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "none"}]}});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "component"},
        "spec": {"selector": {"matchLabels": labels}, "template": pod},
    });
    machine.write(&file, &deployment.to_string());
    machine.sh(&format!("{WAIT} component"));
    let drop_in = "/run/systemd/system/manifestd-health.service.d/short.conf";
    let command = "/usr/bin/manifestd wait --healthy --vendor --timeout 5s";
    machine.write(drop_in, &format!("[Service]\nExecStart=\nExecStart={command}\n"));
    machine.sh("systemctl daemon-reload; systemctl stop manifestd-health");
    machine.try_sh("systemctl start boot-complete.target").exits(1);
    machine.wait_output("journalctl -b -u manifestd-health", "Deployment default/component");

    // With the packaged commands, a failure that cannot pass ends the wait at once.
    machine.sh(&format!("rm {drop_in}; systemctl daemon-reload"));
    machine.write(&file, "broken: [");
    machine.try_sh("systemctl start boot-complete.target").exits(1);
    machine.try_sh(BOOT_IS_GOOD).exits(3);
    machine.try_sh(CHECK).exits(1).says("component");

    // The previous image is back.
    machine.write(&file, &config_map("component", "one"));
    both_pass(machine);
}

#[test]
fn the_packaged_gate_passes_on_a_node_with_a_real_pod() {
    require!(Machine::is_possible(), NEEDS);
    Machine::prepare();
    Kubelet::with(|Kubelet { cluster, .. }| {
        let machine = &Machine::boot();
        build(machine, "deb", "1", None);
        connect(machine, &cluster.node());
        let labels = json!({"app": "component"});
        let containers = json!([{"name": "c", "image": Kubelet::PAUSE_IMAGE}]);
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "component"},
            "spec": {"selector": {"matchLabels": labels}, "template": pod},
        });
        machine.write(&format!("{VENDOR}/component.yaml"), &deployment.to_string());
        // Under the kubelet's name, the agent takes the pod for one of its own machine.
        let node = &cluster.names("Node")[0];
        machine.write("/etc/default/manifestd", &format!("MANIFESTD_NODE_NAME={node}\n"));
        machine.sh("dpkg -i /share/deb/1/*.deb");
        turn_on(machine, "/usr");
        cluster.wait_field("Deployment default/component", "/status/availableReplicas", 1);
        machine.sh("manifestd wait --healthy --vendor --timeout 60s");
        both_pass(machine);

        // An operator's own unit may still hide the boot ID. Files then apply, and the gate names the cause.
        let drop_in = "/run/systemd/system/manifestd.service.d/hide.conf";
        machine.write(drop_in, "[Service]\nProcSubset=pid\n");
        machine.sh(&format!("systemctl daemon-reload; systemctl restart manifestd; {WAIT}"));
        let cause = "cannot read /proc/sys/kernel/random/boot_id";
        machine.wait_output("journalctl -u manifestd --priority err", cause);
        machine
            .try_sh("manifestd wait --healthy --vendor --timeout 5s")
            .exits(1)
            .says(cause)
            .says("ProcSubset");
    });
}
