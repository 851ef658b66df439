//! From the packages of the last release, made by its own scripts, to today's.

use super::*;

#[test]
fn the_packages_upgrade_over_the_release() {
    require!(Machine::is_possible(), NEEDS);
    require!(RELEASE_199F3BE.is_in_history(), Release::NEEDS);
    let (machine, node) = (&Machine::boot(), Cluster::start().node());
    connect(machine, &node);
    machine.write(&format!("{MANIFESTS}/app.yaml"), &config_map("app", "one"));
    let source = Scratch::new("source");
    RELEASE_199F3BE.check_out(&source);

    // Both refuse a package that is not newer. Debian's rpm does not know that there is a shell.
    let deb = ("deb", "dpkg -i --refuse-downgrade --skip-same-version", "dpkg -P");
    for (format, install, remove) in [deb, ("rpm", "rpm --nodeps -U", "rpm -e")] {
        // With the higher revision, so that only the version makes today's the newer one.
        let mut old = programs::unrestricted(source.join("packaging/build"));
        old.args(["--quick", "--no-helm", "--only", format, "--revision", "9", "--binary"]);
        run(old.arg(RELEASE_199F3BE.binary()).arg("--out").arg(machine.share.join(format).join("9")))
            .success();
        build(machine, format, "1", None);

        machine.sh(&format!("{install} /share/{format}/9/*; {WAIT}"));
        assert_eq!(running_version(machine), "manifestd 0.1.0");
        let writes =
            node.writes_during(|| drop(machine.sh(&format!("{install} /share/{format}/1/*; {WAIT}"))));
        assert!(
            writes.iter().all(|write| write.name.ends_with(".cattle.io")),
            "the upgrade wrote: {writes:#?}"
        );
        assert_eq!(running_version(machine), concat!("manifestd ", env!("CARGO_PKG_VERSION")));
        assert_eq!(unit(machine, "ProcSubset"), "all");
        let has_changelog = machine.try_sh("test -s /usr/share/doc/manifestd/CHANGELOG.md").code == Some(0);
        assert_eq!(has_changelog, project_root().join("CHANGELOG.md").exists());
        machine.sh(&format!("{remove} manifestd"));
    }
}

fn running_version(machine: &Machine) -> String {
    machine.sh(&format!("/proc/{}/exe --version", unit(machine, "MainPID")))
}
