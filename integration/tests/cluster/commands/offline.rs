//! The commands that need no daemon.

use std::process::Command;

use manifestd_integration::*;

fn manifestd(scratch: &Scratch, args: &[&str]) -> Output {
    let config = scratch.write(".config", "var: {NAME: filled}");
    run(Command::new(agent_binary())
        .env_clear()
        .env("MANIFESTD_CONFIG", config)
        .current_dir(&**scratch)
        .args(args))
}

#[test]
fn check_warns_of_traps_and_succeeds() {
    let scratch = Scratch::new("check");
    scratch.write(
        "a.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: '%{NAME}%'\ndata:\n  a: no\n  b: 1.10\n  b: c\n",
    );
    scratch.write(
        "b/c.YML",
        config_map("filled", "a") + "---\n{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}, spec: {env: [{name: A}, {name: A}]}}",
    );
    scratch
        .write("d.yaml", Chart::new("a", "1.0.0").helm_chart("a", json!({"valuesContent": "image.tag: x"})));
    let output = manifestd(&scratch, &["check", ".", "-o", "json"])
        .success()
        .says("a.yaml:6:6: warning: this word is read as a boolean")
        .says("a.yaml:7:6: warning: this is read as a number")
        .says("a.yaml:8:3: warning: duplicate key")
        .says("c.YML:2:1: warning: ConfigMap filled is also declared at ./a.yaml:1:1")
        .says("removed in Kubernetes 1.25; use batch/v1")
        .says("the same name twice")
        .says("has a dot");
    assert_eq!(output.stdout.lines().filter(|line| serde_json::from_str::<Value>(line).is_ok()).count(), 4);
}

#[test]
fn check_lets_each_bad_file_fail_alone() {
    let scratch = Scratch::new("check");
    scratch.write("broken.yaml", "a: b\n c: d");
    scratch.write("good.yaml", config_map("a", "a"));
    scratch.write("new\nline\x1b.yaml", config_map("b", "a"));
    scratch.write("skipped.yaml", "{");
    scratch.write("skipped.yaml.skip", "");
    nix::unistd::mkfifo(&scratch.join("fifo.yaml"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::os::unix::fs::symlink("nowhere", scratch.join("link.yaml")).unwrap();
    let output = manifestd(&scratch, &["check", "."]).exits(1).says("broken.yaml:2:3: error: ");
    let output =
        output.says("fifo.yaml: error: it is not a regular file").says("5 files, 1 object, 4 errors");
    assert!(output.stderr.lines().count() == 4 && !output.stderr.contains('\x1b'), "{}", output.stderr);
}

#[test]
fn misuse_exits_with_2() {
    let scratch = Scratch::new("misuse");
    manifestd(&scratch, &["check"]).exits(2);
    manifestd(&scratch, &["check", "absent.yaml"]).exits(2).says("absent.yaml");
    manifestd(&scratch, &["check", ".", "--config", "absent.yaml"]).exits(2).says("config file absent.yaml");
    manifestd(&scratch, &["wait", "--timeout", "soon"]).exits(2).says("like 90s");
}

#[test]
fn the_man_page_and_completions_cover_the_commands() {
    let scratch = Scratch::new("manual");
    manifestd(&scratch, &["man"])
        .success()
        .says(".TH manifestd 1")
        .says("manifestd reconcile")
        .says(r"\-\-on\-file\-removal");
    for shell in ["bash", "zsh", "fish"] {
        manifestd(&scratch, &["completions", shell]).success().says("reconcile").says("on-file-removal");
    }
}
