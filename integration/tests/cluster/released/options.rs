//! The released commands, flags, variables and config keys. More may be added.

use super::*;

/// Each flag of `run` that takes a value, with values that it took. Its variable and config key follow from its name.
const SETTINGS: [(&str, &[&str]); 25] = [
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
    ("log-format", &["text", "json"]),
    ("vendor-dir", &["vendor"]),
    ("beside", &["k3s", "rke2"]),
    ("beside-dir", &["server"]),
    ("prune-delay", &["0", "10s", "5m"]),
    ("age-key-file", &["age-key"]),
    ("registries", &["registries.yaml"]),
    ("helm-memory", &["256Mi", "4Gi", "1.5GiB", "500M"]),
    ("helm-processes", &["2", "12"]),
];
const SWITCHES: [&str; 2] = ["once", "adopt"];

/// A node whose cluster never runs.
fn offline() -> Node {
    let node = Cluster::stopped(Options::default()).node();
    node.write("app.yaml", config_map("app", "1"));
    node.dir.write("vendor/manifests/dns.yaml", config_map("dns", "1"));
    node.dir.write("server/manifests/coredns.yaml", config_map("coredns", "1"));
    node.dir.write("registries.yaml", "mirrors: {}\n");
    node.dir.write_private("age-key", AgeKey::generate().private);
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
        node.cli(&["check", "manifests", "--config=config.yaml", "--beside-dir=server"])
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
    key("vendor-dir", json!(["vendor", "server"])).success();
    key("helm-processes", json!(4)).success();
    key("timeout", json!(90)).success();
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
        (0, "completions zsh"),
        (0, "completions fish"),
        (0, "check --strict --vendor-dir vendor --age-key-file age-key"),
        (0, "check manifests --beside k3s --beside-dir server"),
        (
            0,
            "render manifests --show-secrets --kube-version 1.34.0 --api-versions a.test/v1,b.test/v1 -o json",
        ),
        (
            0,
            "render manifests --images --var A=b --vendor-dir vendor --static-dir static --age-key-file age-key",
        ),
        (
            0,
            "render manifests --helm-binary helm --helm-memory 1Gi --helm-processes 2 --registries registries.yaml",
        ),
        (1, "render broken.yaml"),
        (0, "bundle manifests --into bundle --registries registries.yaml --age-key-file age-key -o json"),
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
        (1, "status --failed"),
        (1, "diff --tree manifests --summary --fail-on failures --age-key-file age-key"),
        (1, "diff manifests --full --fail-on changes"),
        (1, "wait --healthy app --timeout 100ms"),
        (1, "wait --healthy --vendor --timeout 100ms"),
        (1, "suspend --all --for 2h --reason deploy"),
        (1, "resume --all"),
        (1, "history app -o json"),
        (1, "rollback app --to 1 --timeout 1s -o json"),
        (
            1,
            "preflight --vendor-dir vendor --vendor-dir server --kube-version 1.35 --adopt --timeout 1s -o json",
        ),
        (2, "wait --vendor"),
        (2, "status --unknown"),
        (2, "unknown"),
        (2, "check absent.yaml"),
    ] {
        node.cli(&line.split(' ').collect::<Vec<_>>()).exits(code);
    }
}
