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
        config_map("twice", "a").repeat(2) + "---\n{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}, spec: {env: [{name: A}, {name: A}]}}",
    );
    scratch
        .write("d.yaml", Chart::new("a", "1.0.0").helm_chart("a", json!({"valuesContent": "image.tag: x"})));
    let output = manifestd(&scratch, &["check", ".", "-o", "json"])
        .success()
        .says("a.yaml:6:6: warning: this word is read as a boolean")
        .says("a.yaml:7:6: warning: this is read as a number")
        .says("a.yaml:8:3: warning: duplicate key")
        .says("warning: ConfigMap twice is also declared at ./b/c.YML:2:1")
        .says("removed in Kubernetes 1.25; use batch/v1")
        .says("the same name twice")
        .says("has a dot");
    assert_eq!(output.stdout.lines().filter(|line| serde_json::from_str::<Value>(line).is_ok()).count(), 5);
}

#[test]
fn check_fails_what_the_agent_would_refuse() {
    let chart = |spec| Chart::new("a", "1.0.0").helm_chart("a", spec);
    let config = "{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: a}, spec: {valuesContent: '[1]'}}";
    let after = |name: &str, other: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {{manifestd.io/depends-on: {other}}}}}}}"
        )
    };
    for (a, b, cause) in [
        (
            chart(json!({"valuesContent": "a: 1\n b: 2"})),
            String::new(),
            "spec.valuesContent is not valid YAML",
        ),
        (config.into(), String::new(), "must be a map of values"),
        (chart(json!({"targetNamespace": "Not_Valid"})), String::new(), "not a valid namespace name"),
        (config_map("same", "1"), config_map("same", "1"), "ConfigMap same is also declared at ./a.yaml"),
        (config_map("same", "1") + &config_map("same", "2"), String::new(), "is also declared"),
        (after("a", "addon/b"), after("b", "addon/a"), "dependency cycle"),
    ] {
        let scratch = Scratch::new("check");
        scratch.write("a.yaml", a);
        scratch.write("b.yaml", b);
        manifestd(&scratch, &["check", "."]).exits(1).says(cause);
    }

    let scratch = Scratch::new("check");
    scratch.write("a.yaml", after("a", "addon/certs"));
    manifestd(&scratch, &["check", "--strict", "a.yaml"]).success();
    manifestd(&scratch, &["check", "--strict", "."]).exits(1).says("addon/certs, which does not exist");
    scratch.write("pki/certs.yaml", config_map("certs", "1"));
    manifestd(&scratch, &["check", "--strict", "."]).success();
    // Only the site knows this value.
    scratch.write("b.yaml", chart(json!({"valuesContent": "host: %{HOST}%"})));
    manifestd(&scratch, &["check", "."]).success().says("nothing fills %{HOST}%");
}

#[test]
fn check_knows_keys_that_really_have_a_dot() {
    let scratch = Scratch::new("check");
    let chart = Chart::new("a", "1.0.0").file("values.yaml", "log.level: info");
    let values = "grafana.ini: {server: {domain: a}}\nlog.level: debug";
    scratch.write("a.yaml", chart.helm_chart("a", json!({"valuesContent": values})));
    manifestd(&scratch, &["check", "--strict", "."]).success();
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
