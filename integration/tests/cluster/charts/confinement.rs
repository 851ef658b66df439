//! Whoever can write a HelmChart gains nothing on the node, and no secret comes out.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use manifestd_integration::*;

use super::bench::*;

on_both_helms!(a_schema_reads_no_file_and_fetches_nothing, a_chart_cannot_take_all_memory);

on_helm!(once, HELM_4: local_paths_and_flags_are_refused);

fn local_paths_and_flags_are_refused(b: &Bench) {
    let archive = b.node.dir.write(format!("{}.tgz", b.name), simple("1.0.0").archive());
    let repo = ChartRepo::start();
    repo.add(&simple("1.0.0"));
    for (spec, reason) in [
        (json!({"chart": archive}), "InvalidSpec"),
        (json!({"chart": format!("https://%{{KUBERNETES_API}}%/static/../{}.tgz", b.name)}), "InvalidSpec"),
        (json!({"chart": format!("--values={}", archive.display()), "repo": repo.url()}), "InvalidSpec"),
        (json!({"chart": "app", "repo": repo.url(), "targetNamespace": "--debug"}), "InvalidSpec"),
        (json!({"chart": "app", "repo": repo.url(), "version": "--untar"}), "FetchFailed"),
        (json!({"chartContent": BASE64_STANDARD.encode("no archive")}), "InvalidChart"),
    ] {
        b.declare(spec);
        b.not_ready(reason);
    }
    assert!(b.history().is_empty());
    b.uninstall();
}

fn a_schema_reads_no_file_and_fetches_nothing(b: &Bench) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let server = Server::start(None, move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        Response::json(200, &json!(false))
    });
    let file = b.node.dir.write(format!("{}.json", b.name), "false");
    let schema = json!({"allOf": [{"$ref": format!("{}/schema.json", server.url)}, {"$ref": format!("file://{}", file.display())}]});
    b.deploy(&simple("1.0.0").file("values.schema.json", schema.to_string()), json!({}));
    b.wait_note("values.schema.json");
    assert_eq!(requests.load(Ordering::SeqCst), 0);

    b.want(&simple("2.0.0").file("values.schema.json", r#"{"required": ["needed"]}"#), json!({}));
    b.not_ready("needed");
}

fn a_chart_cannot_take_all_memory(b: &Bench) {
    b.want(&simple("1.0.0").template("big.yaml", r#"# {{ repeat 4000000000 "x" | len }}"#), json!({}));
    b.not_ready("out of memory");
}

const MARKER: &str = "xq7-marker-zk4";

fn assert_clean(place: &str, text: &str) {
    assert!(
        !text.contains(MARKER) && !text.contains(&BASE64_STANDARD.encode(MARKER)[..16]),
        "in {place}: {text}"
    );
}

/// Every file with the marker that someone but its owner could reach.
fn exposed(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let open = entries
        .filter(|entry| entry.metadata().is_ok_and(|found| found.mode() & 0o077 != 0 && !found.is_symlink()));
    let look = |path: std::path::PathBuf| match fs::read(&path) {
        Ok(content) if String::from_utf8_lossy(&content).contains(MARKER) => vec![path],
        _ => exposed(&path),
    };
    open.flat_map(|entry| look(entry.path())).collect()
}

#[test]
fn no_failure_lets_a_secret_out() {
    let (node, metrics) = (Cluster::start().node(), Port::reserve());
    node.set_env("PRIVATE_TO_THE_DAEMON", "1");
    let running = Bench::with_agent(node, &[&format!("--metrics-addr={metrics}")]);
    let repo = ChartRepo::start_with(None, Some(("reader", "other")));
    let with_login = repo.url().replace("://", &format!("://reader:{MARKER}@"));
    let template = |text: String| simple("1.0.0").template("leak.yaml", text).base64();
    let port = |value: &str| {
        object("v1", "Service", "", &format!("spec: {{ports: [{{port: 80, name: '!{{{{ {value} }}}}'}}]}}"))
    };
    let schema =
        simple("1.0.0").file("values.schema.json", r#"{"properties": {"key": {"pattern": "^a$"}}}"#).base64();
    let secret = json!([{"name": "values", "keys": ["good"]}]);
    let cases = [
        json!({"chartContent": template("{{ fail .Values.key }}".into()), "set": {"key": MARKER}}),
        json!({"chartContent": template("{{ fail (b64enc .Values.key) }}".into()), "values": {"key": MARKER}}),
        json!({"chartContent": template(port(".Values.key")), "valuesSecrets": secret}),
        json!({"chartContent": template("a: *{{ .Values.key }}".into()), "valuesContent": format!("key: {MARKER}")}),
        json!({"chartContent": schema, "valuesSecrets": secret}),
        json!({"chartContent": schema, "valuesContent": format!("key: [{MARKER}")}),
        json!({"chartContent": schema, "valuesSecrets": [{"name": "values", "keys": ["bad"]}]}),
        json!({"repo": repo.url(), "chart": "app", "authSecret": {"name": "values"}}),
        json!({"repo": with_login, "chart": "app"}),
        json!({"chart": format!("{with_login}/app.tgz?token={MARKER}")}),
    ];
    let benches = cases.map(|spec| {
        let b = running.neighbour();
        let data = json!({"good": format!("key: {MARKER}"), "bad": format!("key: *{MARKER}"), "username": "reader", "password": MARKER});
        b.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values", "namespace": b.name}, "stringData": data}));
        b.declare(spec);
        b
    });
    let node = &running.node;
    let command_lines = || {
        node.children().into_iter().filter_map(|id| fs::read_to_string(format!("/proc/{id}/cmdline")).ok())
    };
    for b in &benches {
        wait_until("the chart to fail", || {
            command_lines().for_each(|line| assert_clean("a command line", &line));
            condition(&b.object(&b.chart), "Failed")["status"] == "True"
        });
        b.wait_event(&b.chart, b.ready_condition(&b.chart)["reason"].as_str().unwrap());
        assert_clean("the status", &b.field(&b.chart, "/status").to_string());
        assert_clean("an event", &json!(b.events(&b.chart)).to_string());
    }
    drop(benches);

    running.want(
        &simple("1.0.0").template("hook.yaml", hook("post-install")),
        json!({"set": {"key": MARKER, "pin": 90_210_457}}),
    );
    running.await_hook();
    let helm = eventually("helm alone", || node.children(), |children| children.len() == 1)[0];
    let read = |file| fs::read_to_string(format!("/proc/{helm}/{file}")).unwrap();
    assert_clean("helm's arguments or environment", &(read("cmdline") + &read("environ")));
    assert!(!read("cmdline").contains("90210457") && !read("environ").contains("PRIVATE_TO_THE_DAEMON"));
    assert!(!read("status").contains("\nUid:\t0\t") && read("status").contains("NoNewPrivs:\t1"));
    assert_eq!(exposed(&node.dir), Vec::<std::path::PathBuf>::new());
    running.end_hook("Succeeded");
    running.ready();

    running.patch(&running.own("ConfigMap", ""), json!({"data": {"key": "edited"}}));
    running.wait_event(&running.chart, "DriftRepaired");
    assert_clean("an event", &json!(running.events(&running.chart)).to_string());
    assert_clean("the output of status", &node.cli(&["status", "-o", "json"]).text());
    let metrics = metrics.fetch("/metrics");
    assert!(metrics.contains("manifestd_helm_failures_total"), "{metrics}");
    assert_clean("the metrics", &metrics);
    assert_clean("the log", &node.log());
}
