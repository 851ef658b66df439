//! Name lookup in a static program, on a host whose `nsswitch.conf` names a module that would crash it.
//!
//! A static build of the whole agent takes minutes, so this links the agent's own code for it into a small program.

use std::path::Path;

use manifestd_integration::*;

/// As a module does that brings another libc along.
const MODULE: &str =
    "#include <unistd.h>\n__attribute__((constructor)) static void load(void) { _exit(99); }\n";
/// In namespaces of its own, so the only name server in reach is the program's.
const HOST: &str = r#"
ip link set lo up
mount --bind etc /etc
LD_LIBRARY_PATH=$PWD exec ./probe "$@"
"#;

fn has_static_glibc() -> bool {
    let found = run(programs::optional("cc").arg("-print-file-name=libc.a")).stdout;
    cfg!(target_env = "gnu") && Path::new(found.trim()).is_absolute()
}

#[test]
fn a_static_program_finds_hosts_users_and_groups_without_the_hosts_modules() {
    require!(
        programs::are_installed(&["cc", "ip"]) && has_static_glibc(),
        "needs iproute2 and a static glibc"
    );
    require!(Disk::is_possible(), Disk::NEEDS);
    let dir = Scratch::new("names");
    dir.write("etc/nsswitch.conf", "hosts: foreign files dns\npasswd: foreign files\ngroup: foreign files\n");
    dir.write("etc/hosts", "192.0.2.1 listed.test\n");
    dir.write("etc/resolv.conf", "nameserver 127.0.0.1\n");
    dir.write("etc/passwd", "operator:x:1234:1234::/:/bin/sh\n");
    dir.write("etc/group", "operators:x:1234:\n");
    dir.write("module.c", MODULE);
    let flags = ["-shared", "-fPIC", "-o", "libnss_foreign.so.2", "module.c"];
    run(programs::optional("cc").args(flags).current_dir(&*dir)).success();
    let mut rustc = programs::unrestricted("rustc");
    rustc.args(["--edition=2024", "-Ctarget-feature=+crt-static", "-o"]).arg(dir.join("probe"));
    run(rustc.arg(project_root().join("integration/rigs/name-lookup.rs"))).success();

    let probe = |args: &[&str]| {
        let mut unshare = programs::unrestricted("unshare");
        unshare.args(["--mount", "--net"]).args((!is_root()).then_some("--map-root-user"));
        run(unshare.args(["sh", "-ec", HOST, "sh"]).args(args).current_dir(&*dir))
    };
    for (kind, name, answer) in [
        ("host", "listed.test", "192.0.2.1"),
        ("host", "served.test", "192.0.2.2"),
        ("user", "operator", "found"),
        ("user", "unknown", "none"),
        ("group", "operators", "found"),
        ("group", "unknown", "none"),
    ] {
        probe(&["plain", kind, name]).exits(99);
        assert_eq!(probe(&["as-the-agent", kind, name]).success().stdout.trim(), answer, "{kind} {name}");
    }
}
