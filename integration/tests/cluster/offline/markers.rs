//! A marker in every secret input of a chart. Every output and state file is searched for it.

use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// In what is encrypted, which must not reach the state directory either.
const SEALED: &str = "hunter2";
/// In the secrets of plain files, which the store holds as they are.
const OPEN: &str = "tiger77";

/// No search for known encodings finds a text with a dot after each letter.
const TEMPLATE: &str = r#"{{- $dotted := .Values.given | replace "" "." }}
{{- if .Values.fail }}{{ fail (printf "cannot use %s here" $dotted) }}{{ end }}
{{- if and .Values.picky (not (hasPrefix "hun" .Values.given)) }}{{ fail "refused" }}{{ end }}
{{- if and .Values.branch (hasPrefix "hun" .Values.given) }}{{ fail $dotted }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  {{- if .Values.refuse }}
  labels: {a: "!{{ $dotted }}", b: "!{{ .Values.plain }}-label", c: "!{{ .Values.hashed }}"}
  {{- end }}
data:
  plain: {{ .Values.plain }}
  file: "level = {{ .Values.plain }}\nlogin = {{ $dotted }}"
  {{- range list "given" "inline" "entry" "configured" "adminPassword" "url" "stored" "hashed" }}
  {{ . }}: {{ index $.Values . | default "" | replace "" "." | quote }}
  {{ . }}64: {{ index $.Values . | printf "u:%v" | b64enc | b64enc }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {a: {{ b64enc .Values.stored }}, b: {{ sha256sum .Values.hashed | b64enc }}}
"#;

fn app() -> Chart {
    Chart::new("app", "1.0.0").template("app.yaml", TEMPLATE)
}

/// A file with every kind of secret input. `edition` is part of each, and `switches` are plain values.
fn site(key: &AgeKey, edition: &str, switches: Value) -> String {
    let (sealed, open) = (format!("{SEALED}-{edition}"), format!("{OPEN}-{edition}"));
    let values = json!({
        "plain": format!("{edition}-plain"), "adminPassword": format!("{open}-a"), "url": format!("pg://me:{open}-b@db"),
        "stored": format!("{open}-c"), "hashed": format!("{open}-d"),
    });
    let spec = json!({
        "values": with(values, switches), "valuesContent": format!("inline: {sealed}-e"),
        "set": {"entry": format!("{sealed}-f")}, "valuesSecrets": [{"name": "given", "keys": ["v"]}],
    });
    let config = json!({"spec": {"valuesContent": format!("configured: {sealed}-g")}});
    let objects = [
        secret("given", json!({"v": format!("given: {sealed}-h")})),
        object("helm.cattle.io/v1", "HelmChartConfig", "app", config),
        with(helm_chart("app", &app()), json!({"spec": spec})),
    ];
    key.encrypt(&yaml(&objects), &["--encrypted-regex", "^(stringData|valuesContent|entry)$"])
}

fn patch_file(key: &AgeKey, merge: Value) -> String {
    let spec = json!({"chart": "default/app", "target": {"kind": "ConfigMap"}, "merge": merge});
    key.encrypt(
        &yaml(&[object("manifestd.io/v1", "Patch", "p", json!({"spec": spec}))]),
        &["--encrypted-regex", "^merge$"],
    )
}

/// As it is, dotted, and at each offset in one or two rounds of base64.
fn spellings(marker: &str) -> Vec<String> {
    let in_base64 = |text: &String| {
        let whole_groups =
            |skip: usize| BASE64_STANDARD.encode(&text[skip..skip + (text.len() - skip) / 3 * 3]);
        [0, 1, 2].map(whole_groups)
    };
    let once = in_base64(&format!("{marker}-"));
    let dotted = marker.chars().map(String::from).collect::<Vec<_>>().join(".");
    once.iter().flat_map(in_base64).chain(once.clone()).chain([marker.into(), dotted]).collect()
}

#[track_caller]
fn assert_lacks(place: &str, text: &str, markers: &[&str]) {
    for form in markers.iter().flat_map(|marker| spellings(marker)) {
        let around = text.find(&form).and_then(|at| text.get(at.saturating_sub(300)..at + form.len()));
        assert!(!text.contains(&form), "{place} has a secret: {around:?}");
    }
}

/// With archives unpacked.
fn text_under(dir: &Path) -> String {
    let read = |file| {
        let (bytes, mut unpacked) = (std::fs::read(file).unwrap_or_default(), Vec::new());
        flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut unpacked).ok();
        String::from_utf8_lossy(&[bytes, unpacked].concat()).into_owned()
    };
    crate::common::files_under(dir).into_iter().map(read).collect()
}

#[track_caller]
fn assert_nothing_leaked(node: &Node) {
    let cluster = &node.cluster;
    let statuses: Vec<_> = cluster.list("HelmChart default").iter().map(|it| it["status"].clone()).collect();
    let told = ["Addon kube-system", "Event kube-system", "Event default"].map(|it| cluster.list(it));
    assert_lacks("the cluster", &json!([statuses, told]).to_string(), &[SEALED, OPEN]);
    assert_lacks("the log", &node.log(), &[SEALED, OPEN]);
    assert_lacks("the state directory", &text_under(&node.state_dir), &[SEALED]);
    let last_status = std::fs::read_to_string(node.state_dir.join("status.json")).unwrap_or_default();
    assert_lacks("status.json", &last_status, &[SEALED, OPEN]);
}

/// Runs a command, whose output must have no marker.
#[track_caller]
fn said(node: &Node, args: &[&str]) -> Output {
    let output = node.cli(args);
    assert_lacks(&args.join(" "), &output.text(), &[SEALED, OPEN]);
    output
}

#[track_caller]
fn diff_of(node: &Node, file: &str, text: &str) -> Output {
    let draft = node.dir.write(format!("drafts/{file}"), text);
    said(node, &["diff", "--full", draft.to_str().unwrap()]).exits(1)
}

#[test]
fn no_command_shows_a_secret_and_each_shows_plain_values() {
    let (cluster, key) = (Cluster::start(), AgeKey::generate());
    let node = &node_with(&cluster, tools::HELM_4);
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    node.write("app.yaml", site(&key, "first", json!({})));
    node.write("patch.yaml", patch_file(&key, json!({"data": {"patched": format!("{SEALED}-i")}})));
    node.start(&[]);
    wait(node, "app");
    // The search would find each of them.
    let live = cluster.field(&cm("app"), "/data");
    for (name, value) in live.as_object().unwrap().iter().filter(|(name, _)| *name != "plain") {
        let mut forms = [SEALED, OPEN].into_iter().flat_map(spellings);
        assert!(forms.any(|form| text(value).contains(&form)), "{name}: {value}");
    }

    let shown = diff_of(node, "app.yaml", &site(&key, "second", json!({})));
    let shown = shown.says("-   plain: first").says("+   plain: second").says("level = second");
    shown.says("given: \"[redacted] (after)\"").says("+     plain: second");
    // The old side has secrets that the draft knows nothing of.
    let plain = with(helm_chart("app", &archive(&[map("app", "open")])), json!({"spec": {"set": {"a": 1}}}));
    diff_of(node, "app.yaml", &yaml(&[plain])).says("-   plain: first").says("+   key: open");
    diff_of(node, "patch.yaml", "# None.\n").says("patched: \"[redacted]\"");
    diff_of(node, "app.yaml", &site(&key, "third", json!({"picky": true})))
        .says("cannot be rendered without");
    diff_of(node, "app.yaml", &site(&key, "third", json!({"fail": true}))).says("cannot use [redacted] here");

    let dir = node.manifests_dir.to_str().unwrap();
    said(node, &["render", dir]).success().says("level = first");
    said(node, &["check", dir, "-o", "json"]).success().says("--show-secrets");
    node.cli(&["check", dir, "-o", "json", "--show-secrets"]).says(SEALED).says(OPEN);
    node.write("app.yaml", site(&key, "third", json!({"fail": true})));
    wait_trouble(node, "app", &["cannot use [redacted] here"]);
    said(node, &["render", dir]).exits(1).says("cannot use [redacted] here");
    said(node, &["preflight"]).exits(1).says("cannot use [redacted] here");
    said(node, &["history", "app"]).success();
    node.remove("app.yaml");
    node.cli(&["wait", "--timeout", "2s"]);
    said(node, &["prune", "app"]).says("HelmChart default/app");
    node.stop();
    assert_nothing_leaked(node);
}

#[test]
fn failures_are_masked_by_a_server_that_has_neither_the_files_nor_the_key() {
    let (cluster, key) = (Cluster::start(), AgeKey::generate());
    let [with_helm, with_files] = &[(); 2].map(|()| node_with(&cluster, tools::HELM_3));
    with_helm.start(&[]);
    put(with_helm, "first", &[chart("first", &[map("first", "1")])]);
    with_files.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    with_files.start(&[]);
    let fails_with = |words: &[&str]| {
        wait_trouble(with_helm, "app", words);
        for node in [with_helm, with_files] {
            said(node, &["status", "-o", "json"]);
            assert_nothing_leaked(node);
        }
    };

    with_files.write("app.yaml", site(&key, "first", json!({"fail": true})));
    fails_with(&["templates/app.yaml:2", "cannot use [redacted] here"]);
    with_files.write("app.yaml", site(&key, "first", json!({"branch": true})));
    fails_with(&["templates/app.yaml:4", "[redacted]"]);
    with_files.write("app.yaml", site(&key, "first", json!({"refuse": true})));
    fails_with(&["\"app\" is invalid", "\"!first-plain-label\"", "[redacted]"]);
    said(with_files, &["wait", "app", "--timeout", "2s"]).exits(1);

    with_files.write(
        "patch.yaml",
        patch_file(
            &key,
            json!({"metadata": {"annotations": {"ok": "1"}, "finalizers": [format!("{SEALED}-!")]}}),
        ),
    );
    with_files.write("app.yaml", site(&key, "second", json!({})));
    fails_with(&["metadata.finalizers", "[redacted]"]);
    assert_eq!(cluster.field("HelmChart default/app", "/status/node"), with_helm.name.as_str());
    with_files.stop();
    with_helm.restart(&[]);
    with_helm.wait_listening();
    with_helm.cli(&["reconcile", "helmchart/default/app"]);
    wait_trouble(with_helm, "app", &["metadata.finalizers", "[redacted]"]);
    with_helm.stop();
    assert_nothing_leaked(with_helm);
}

#[test]
fn what_a_controller_says_is_masked_and_its_names_are_not() {
    let (cluster, key) = (Cluster::start(), AgeKey::generate());
    let node = &node_with(&cluster, tools::HELM_4);
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    let pod = |name: &str, command: &str| {
        let container = json!({"name": "main", "image": "images.test/till:v2-typo", "command": [command]});
        let labels = json!({"app": name});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        object(
            "apps/v1",
            "Deployment",
            name,
            json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
        )
    };
    let awaited = |object| yaml(&[annotated(object, "manifestd.io/wait", "true")]);
    let in_chart = with(
        chart("in-chart", &[pod("in-chart", "{{ .Values.given | replace `` `.` }}")]),
        json!({"spec": {"valuesContent": format!("{{given: {SEALED}-a, name: till}}")}}),
    );
    node.write("in-chart.yaml", key.encrypt(&awaited(in_chart), &["--encrypted-regex", "^valuesContent$"]));
    node.write(
        "in-file.yaml",
        key.encrypt(&awaited(pod("in-file", &format!("{SEALED}-b"))), &["--encrypted-regex", "^containers$"]),
    );
    node.start(&[]);

    let shown = "cannot run \"[redacted]\" in \"images.test/till:v2-typo\"";
    for name in ["in-chart", "in-file"] {
        let deployment = format!("Deployment default/{name}");
        let container = &cluster.wait_for(&deployment)["spec"]["template"]["spec"]["containers"][0];
        let message = format!("cannot run {} in {}", container["command"][0], container["image"]);
        let failure =
            json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message});
        cluster.patch(
            &format!("{deployment}/status"),
            json!({"status": {"observedGeneration": 1, "conditions": [failure]}}),
        );
        wait_trouble(node, name, &[&deployment, shown]);
    }
    assert_nothing_leaked(node);

    // Without `wait`, only the gate looks at health.
    let plain_chart = cluster.object("HelmChart default/in-chart")["spec"].take();
    let unawaited = yaml(&[remote("in-chart", plain_chart)]);
    node.write("in-chart.yaml", key.encrypt(&unawaited, &["--encrypted-regex", "^valuesContent$"]));
    let unawaited = yaml(&[pod("in-file", &format!("{SEALED}-b"))]);
    node.write("in-file.yaml", key.encrypt(&unawaited, &["--encrypted-regex", "^containers$"]));
    for name in ["in-chart", "in-file"] {
        wait(node, name);
        let at_the_gate = || said(node, &["wait", "--healthy", "--timeout", "2s", name]).exits(1).text();
        eventually("the gate's reason", at_the_gate, |text| text.contains(shown));
    }
}

#[test]
fn a_job_masks_its_own_output() {
    // There is no network on the node.
    let _ = (tools::sops(), tools::age_keygen());
    Kubelet::with(|kubelet| {
        let (cluster, key) = (&kubelet.cluster, AgeKey::generate());
        let node = &cluster.node();
        node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
        node.write("app.yaml", site(&key, "first", json!({"fail": true})));
        node.start(&["--helm-executor=job", "--job-image", Kubelet::JOB_IMAGE, "--helm-binary=/absent"]);
        wait_trouble(node, "app", &["templates/app.yaml:2", "[redacted]"]);
        // A pod's status has the end of its log.
        let statuses =
            || json!(Vec::from_iter(cluster.list("Pod default").iter().map(|it| &it["status"]))).to_string();
        let output = eventually("the Job's error", statuses, |it| it.contains("cannot use [redacted] here"));
        assert_lacks("the Job's output", &output, &[SEALED, OPEN]);
        assert_nothing_leaked(node);
    });
}

#[test]
fn an_encrypted_archive_is_not_cached_and_is_erased_if_it_was() {
    let (cluster, key) = (Cluster::start(), AgeKey::generate());
    let node = &node_with(&cluster, tools::HELM_4);
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    let content = |edition: &str| archive(&[map("app", &format!("{SEALED}-{edition}"))]);
    let file = |edition| {
        key.encrypt(&yaml(&[helm_chart("app", &content(edition))]), &["--encrypted-regex", "^chartContent$"])
    };
    node.write("app.yaml", file("first"));
    node.start(&[]);
    wait(node, "app");
    diff_of(node, "app.yaml", &file("second")).says("key: \"[redacted] (after)\"");
    said(node, &["render", node.manifests_dir.to_str().unwrap()]).success().says("kind: ConfigMap");
    node.stop();
    assert_nothing_leaked(node);

    // As an older agent left it: one archive that the release needs, and a spare one.
    let cache = node.state_dir.join("charts");
    std::fs::create_dir_all(&cache).unwrap();
    for chart in ["first", "earlier"].map(content) {
        std::fs::write(cache.join(format!("{}.tgz", sha256(&chart))), chart.archive()).unwrap();
    }
    let index = json!({"fetched": [], "needed": {"helmchart/default/app": [format!("sha256:{}", sha256(&content("first")))]}});
    std::fs::write(cache.join("index.json"), index.to_string()).unwrap();
    assert!(text_under(&cache).contains(SEALED));
    node.start(&[]);
    wait(node, "app");
    assert_nothing_leaked(node);
    assert_eq!(revisions(&cluster, "app"), ["deployed"]);
}
