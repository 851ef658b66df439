//! The released commands, flags, variables and config keys. More may be added.

use super::*;

/// Each flag of `run` that takes a value, with values that it took. Its variable and config key follow from its name.
const SETTINGS: [(&str, &[&str]); 16] = [
    ("manifests-dir", &["manifests"]),
    ("state-dir", &["state"]),
    ("static-dir", &["static"]),
    ("kubeconfig", &["kubeconfig"]),
    ("node-name", &["node-1"]),
    ("timeout", &["90", "90s", "1h30m"]),
    ("disable", &["a", "a,b"]),
    ("on-file-removal", &["keep", "prune"]),
    ("drift", &["correct", "warn", "off"]),
    ("var", &["A=b"]),
    ("helm-binary", &["helm"]),
    ("job-image", &["image:1"]),
    ("helm-executor", &["local", "job", "none"]),
    ("distro", &["k3s", "rke2"]),
    ("metrics-addr", &["127.0.0.1:9464", "[::1]:9464", "localhost:9464", ":9464"]),
    ("log-level", &["error", "warn", "info", "debug"]),
];
const SWITCHES: [&str; 2] = ["once", "adopt"];

/// A node whose cluster never runs.
fn offline() -> Node {
    let node = Cluster::stopped(Options::default()).node();
    node.write("app.yaml", config_map("app", "1"));
    node
}

#[test]
fn each_setting_has_its_flag_variable_and_config_key() {
    let node = offline();
    let help = node.cli(&["run", "--help"]).success().stdout;
    // Neither starts a daemon. The config file is looked for only once the flags have been accepted.
    let flag = |flag: &str| node.cli(&["run", flag, "--config=absent"]).exits(2).says("config file absent");
    let key = |key: &str, value: Value| {
        node.dir.write("config.yaml", json!({key: value}).to_string());
        node.cli(&["check", "manifests", "--config=config.yaml"])
    };
    for (name, values) in SETTINGS {
        for value in values {
            flag(&format!("--{name}={value}"));
            key(name, json!(value)).success();
        }
    }
    for name in SWITCHES {
        flag(&format!("--{name}"));
        key(name, json!(true)).success();
    }
    key("disable", json!(["a", "b"])).success();
    key("var", json!({"A": "b"})).success();
    key("var", json!(["A=b"])).success();
    key("drift", json!(false)).success();
    key("unknown", json!("a")).exits(2);
    for name in SETTINGS.map(|(name, _)| name).iter().chain(&SWITCHES).chain(&["config"]) {
        let variable = format!("MANIFESTD_{}", name.to_uppercase().replace('-', "_"));
        assert!(help.split([' ', '=', ']']).any(|word| word == variable), "{variable} is not in:\n{help}");
    }
}

#[test]
fn each_command_takes_its_flags_and_keeps_its_exit_code() {
    let node = offline();
    node.dir.write("broken.yaml", "a: [\n");
    for (code, line) in [
        (0, "--version"),
        (0, "-V"),
        (0, "--help"),
        (0, "man"),
        (0, "completions bash"),
        (0, "check manifests manifests/app.yaml --var A=b --var C=d --output text"),
        (1, "check broken.yaml -o json"),
        (1, "run --once --timeout 100ms"),
        // No daemon runs, which is a failure. A flag that is not known would be misuse.
        (1, "status"),
        (1, "status app --output json"),
        (1, "diff manifests broken.yaml -o json"),
        (1, "wait app other --timeout 100ms -o json"),
        (1, "suspend app -o json"),
        (1, "resume app -o json"),
        (1, "reconcile app --take -o json"),
        (1, "prune app --yes --timeout 1s -o json"),
        (1, "prune app -y"),
        (2, "status --unknown"),
        (2, "unknown"),
        (2, "check absent.yaml"),
    ] {
        node.cli(&line.split(' ').collect::<Vec<_>>()).exits(code);
    }
}
