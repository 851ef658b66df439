use super::*;

/// Debian's rpm does not know that there is a shell.
const RPM: &str = "rpm --nodeps";

pub fn from_install_to_removal(machine: &Machine, node: &Node, helm: &Path) {
    build(machine, "rpm", "1", Some(helm));
    build(machine, "rpm", "2", Some(helm));
    assert_eq!(machine.sh("rpm -qp --requires /share/rpm/1/*.rpm | grep -v ^rpmlib | sort -u"), "/bin/sh");
    assert_eq!(
        machine.sh("rpm -qp --list /share/rpm/1/*.rpm | sed s/site-functions/vendor-completions/ | sort"),
        machine.sh("dpkg-deb --fsys-tarfile /share/deb/1/*.deb | tar -t | sed -n '/manifestd/{s/^.//; s,/$,,; p}' | sort")
    );

    machine.sh(&format!("{RPM} -i /share/rpm/1/*.rpm; {WAIT}; rpm --verify --nodeps manifestd"));
    assert_fresh_install(machine);
    assert_eq!(machine.sh("stat -c '%U %a' /etc/manifestd/config.yaml"), "root 600");
    gate::ship_a_vendor_file(machine, "");
    machine
        .write(&format!("{MANIFESTS}/rpm.yaml"), &Chart::simple("rpm", "1.0.0").helm_chart("rpm", json!({})));
    machine.sh(&format!("{WAIT}; echo '# mine' >/etc/manifestd/config.yaml; manifestd suspend rpm"));
    node.cluster.object("ConfigMap default/rpm");
    node.cluster.wait_event("Addon kube-system/rpm", "Suspended");

    gate::turn_on(machine, "/usr");
    gate::both_pass(machine);
    let process = unit(machine, "MainPID");
    let writes = node.writes_during(|| drop(machine.sh(&format!("{RPM} -U /share/rpm/2/*.rpm; {WAIT}"))));
    assert!(writes.is_empty(), "the upgrade wrote: {writes:#?}");
    assert_ne!(unit(machine, "MainPID"), process);
    assert_eq!([unit(machine, "ActiveState"), unit(machine, "UnitFileState")], ["active", "enabled"]);
    assert_eq!(gate::links(machine).lines().count(), 2);
    assert_eq!(machine.sh("cat /etc/manifestd/config.yaml"), "# mine");

    let writes = node.writes_during(|| drop(machine.sh("rpm -e manifestd")));
    assert!(writes.is_empty(), "the removal wrote: {writes:#?}");
    machine.sh("rm -r /usr/share/manifestd");
    assert_eq!([unit(machine, "ActiveState"), unit(machine, "LoadState")], ["inactive", "not-found"]);
    assert_eq!(
        machine.sh("find /usr /etc -path '*manifestd*' ! -type d"),
        "/etc/manifestd/config.yaml.rpmsave"
    );
    machine.sh(&format!("ls {MANIFESTS}/rpm.yaml /var/lib/manifestd/state/*; test ! -e /usr/lib/manifestd"));
}
