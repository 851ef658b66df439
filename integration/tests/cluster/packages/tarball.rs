//! Without helm, on a host like SUSE's immutable ones: /usr is read-only, and /usr/local is mounted on it.

use super::*;

const INSTALL: &str = "/share/tar/1/*/install.sh";
const UNIT: &str = "/etc/systemd/system/manifestd.service";
/// It is mounted after systemd has read its units, and no target waits for it.
const LATE_MOUNT: &str = "/srv/local /usr/local none bind,rw,nofail,x-systemd.requires=late.service 0 0\n";
const LATE: &str = "[Unit]\nDefaultDependencies=no\nAfter=basic.target\n\
    [Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/mount --bind -o ro /usr /usr\n";

pub fn from_install_to_removal(machine: &mut Machine, cluster: &Cluster) {
    build(machine, "tar", "1", None);
    machine.write("/etc/systemd/system/late.service", LATE);
    machine.write("/etc/fstab", LATE_MOUNT);
    machine.sh(
        "mkdir /srv/local; systemctl daemon-reload; systemctl start late; cd /share/tar/1; tar -xf *.tar.gz",
    );
    machine.try_sh(INSTALL).exits(2).says("PREFIX=/opt/manifestd");

    machine.sh(&format!("systemctl start usr-local.mount; {INSTALL}"));
    assert_fresh_install(machine);
    let more = config_map("more", "one") + &Chart::simple("app", "1.0.0").helm_chart("other", json!({}));
    machine.write(&format!("{MANIFESTS}/more.yaml"), &more);
    cluster.wait_for("ConfigMap default/more");
    cluster.wait_not_ready("HelmChart default/other", "install Helm");

    // Where the first release put the unit.
    machine.sh(&format!(
        "systemctl disable manifestd; mkdir /usr/local/lib/systemd/system; mv {UNIT} /usr/local/lib/systemd/system
        systemctl enable manifestd"
    ));
    let process = unit(machine, "MainPID");
    machine.sh(&format!("echo '# mine' >/etc/manifestd/config.yaml; {INSTALL}"));
    assert_ne!(unit(machine, "MainPID"), process);
    assert_eq!(machine.sh("find /etc/systemd -lname '/usr/local/*'"), "");

    // As at the first boot of an image, which brings nothing in /var.
    machine.sh("systemctl stop manifestd; mv /var/lib/manifestd /srv/before");
    machine.sh("mkdir /srv/image; mount --bind / /srv/image");
    gate::ship_a_vendor_file(machine, "/srv/image");
    machine.reboot();
    assert_eq!([unit(machine, "ActiveState"), unit(machine, "NRestarts")], ["active", "0"]);
    machine.sh("test ! -w /usr");
    assert_eq!(machine.sh(&format!("stat -c %a {MANIFESTS}")), "700");
    it_reads_the_folders_of_distributions(machine, cluster);

    gate::turn_on(machine, "/usr/local");
    gate::both_pass(machine);
    machine.sh("grep -q ' /usr/local/bin/manifestd wait' /etc/greenboot/check/required.d/*");
    machine.sh("/usr/local/lib/manifestd/uninstall.sh");
    assert_eq!([unit(machine, "ActiveState"), unit(machine, "LoadState")], ["inactive", "not-found"]);
    assert_eq!(machine.sh("find /usr/local /etc/systemd /etc/greenboot -path '*manifestd*'"), "");
    assert_eq!(
        machine.sh(&format!("cat /etc/manifestd/config.yaml; ls {MANIFESTS}")),
        "# mine\nrancher.yaml"
    );

    machine.write(UNIT, "[Service]\nExecStart=/bin/true\n");
    machine.try_sh(&format!("PREFIX=/opt/manifestd {INSTALL}")).success().says("Kept your own");
    machine.sh(&format!("/opt/manifestd/lib/manifestd/uninstall.sh --purge; grep /bin/true {UNIT}"));
}

fn it_reads_the_folders_of_distributions(machine: &Machine, cluster: &Cluster) {
    let file = "/var/lib/rancher/k3s/server/manifests/rancher.yaml";
    machine.write(file, &config_map("rancher", "one"));
    machine
        .sh(&format!("chown -R 1000 /var/lib/rancher; chmod 700 /var/lib/rancher; ln -s {file} {MANIFESTS}"));
    cluster.wait_for("ConfigMap default/rancher");
}
