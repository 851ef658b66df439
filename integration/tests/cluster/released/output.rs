//! The released JSON of each command, with its exit code. Fields may be added.

use super::*;
use crate::common::{object, yaml};
use crate::layers::replacing;

/// Asserts that `found` has all of `wanted`. `"*"` stands for any string, `"#"` for any number
/// and `"?"` for either boolean.
#[track_caller]
fn assert_has(found: &Value, wanted: Value) {
    assert!(has(found, &wanted), "wanted at least {wanted:#}\nfound {found:#}");
}

fn has(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| found.get(key).is_some_and(|found| has(found, wanted)))
        }
        (Value::Array(found), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| found.iter().any(|found| has(found, wanted)))
        }
        (Value::String(_), _) if wanted == "*" => true,
        (Value::Number(_), _) if wanted == "#" => true,
        (Value::Bool(_), _) if wanted == "?" => true,
        _ => found == wanted,
    }
}

fn json_of(node: &Node, line: &str, code: i32) -> Value {
    node.cli(&line.split(' ').chain(["-o", "json"]).collect::<Vec<_>>()).exits(code).json()
}

fn running() -> Node {
    let node = Cluster::start().node();
    node.write(".keep", "");
    node.start(&["--log-format=json"]);
    node.settle();
    node
}

#[test]
fn status_and_wait() {
    let node = running();
    node.write("web.yaml", Chart::simple("simple", "1.0.0").helm_chart("web", json!({"set": {"key": "1"}})));
    let addon = json!({
        "kind": "Addon", "namespace": "*", "name": "web", "state": "Ready", "reason": "AppliedManifest",
        "message": "*", "since": "*", "permanent": false, "busy": "?", "nextRetry": null, "node": "node-1",
        "file": "web.yaml", "objects": 1, "problems": [], "notes": [], "charts": ["helmchart/default/web"],
        "generation": null, "revision": null, "valueLayers": [],
        "layer": "operator", "source": "*", "shadows": null, "patches": [], "patchedFiles": [],
    });
    let chart = json!({
        "kind": "HelmChart", "namespace": "default", "name": "web", "state": "Ready", "reason": "*",
        "generation": "#", "revision": 1, "valueLayers": ["*"],
    });
    let status = json!({
        "running": true, "node": "node-1", "time": "*", "helmLeader": "node-1", "obstacles": [],
        "manifestsDir": node.manifests_dir, "notes": [], "items": [addon, chart],
    });
    assert_has(&json_of(&node, "wait web", 0), status.clone());
    assert_has(&json_of(&node, "wait --healthy web", 0), status.clone());
    assert_has(&json_of(&node, "status web", 0), status);
    assert_has(&json_of(&node, "status web", 0), json!({"items": [{"inventory": ["*"]}]}));

    let watch =
        Process::spawn(node.command(&["status", "--watch", "-o", "json"]), &node.dir.join("watch.log"));
    let wait_line = |wanted: Value| {
        let fits = |line: &str| serde_json::from_str(line).is_ok_and(|item| has(&item, &wanted));
        eventually(&format!("a line with {wanted}"), || watch.log(), |log| log.lines().any(fits));
    };
    node.write("brief.yaml", "a: [\n");
    wait_line(json!({"kind": "Addon", "name": "brief", "state": "Failed", "reason": "ParseManifestFailed"}));
    node.remove("brief.yaml");
    wait_line(json!({"kind": "Addon", "namespace": "*", "name": "brief", "removed": true}));

    node.write("bad.yaml", config_map("bad", "1").replace("\ndata:", "\ndada:"));
    let failed = json!({"state": "Failed", "reason": "ApplyManifestFailed", "permanent": true,
        "problems": [{"object": cm("bad"), "message": "*"}]});
    for command in ["wait bad", "status bad"] {
        assert_has(&json_of(&node, command, 1), json!({"items": [failed]}));
    }
}

#[test]
fn diff_and_check() {
    let node = running();
    let frozen = |value| config_map("frozen", value) + "immutable: true\n";
    let before = config_map("changed", "1") + &config_map("pruned", "1") + &frozen("1") + &namespace("stays");
    node.cluster.create(config_map("adopted", "1"));
    node.write("draft.yaml", before);
    json_of(&node, "wait draft", 0);
    assert_has(&json_of(&node, "diff manifests/draft.yaml", 0), json!({"files": []}));

    let diff = |name: &str, draft: String, file: Value| {
        node.dir.write(format!("drafts/{name}"), draft);
        assert_has(&json_of(&node, &format!("diff drafts/{name}"), 1), json!({"files": [file]}));
    };
    let draft = ["changed", "created", "adopted"].map(|name| config_map(name, "2")).concat() + &frozen("2");
    let changes = json!([
        {"action": "change", "object": cm("changed"), "chart": null, "message": null,
            "before": {"data": {"key": "1"}}, "after": {"data": {"key": "2"}}},
        {"action": "create", "object": cm("created"), "before": null},
        {"action": "replace", "object": cm("frozen")},
        {"action": "adopt", "object": cm("adopted")},
        {"action": "prune", "object": cm("pruned")},
        {"action": "keep", "object": "Namespace stays", "message": "*"},
    ]);
    let file =
        json!({"file": "draft.yaml", "addon": "draft", "error": null, "hold": null, "changes": changes});
    diff("draft.yaml", draft, file);
    let changes = json!([{"action": "create", "object": cm("rendered"), "chart": "*"}]);
    let chart = Chart::simple("simple", "1.0.0").helm_chart("rendered", json!({}));
    diff("chart.yaml", chart, json!({"changes": changes}));
    let changes = json!([{"action": "fail", "object": cm("failed"), "message": "*"}]);
    diff("failed.yaml", config_map("failed", "1").replace("\ndata:", "\ndada:"), json!({"changes": changes}));
    diff("broken.yaml", "a: [\n".into(), json!({"file": "broken.yaml", "addon": null, "error": "*"}));

    node.dir.write("one.yaml", config_map("one", "1"));
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "one", "namespace": "default"}, "data": {"key": "1"}});
    assert_eq!(json_of(&node, "check one.yaml", 0), object);
}

#[test]
fn suspend_resume_reconcile_and_prune() {
    let node = running();
    node.write("gone.yaml", config_map("gone", "1") + &namespace("gone"));
    json_of(&node, "wait gone", 0);
    for (command, result) in [("suspend", "suspended"), ("resume", "resumed"), ("reconcile", "queued")] {
        let wanted = json!({"result": result, "subjects": ["addon/gone"]});
        assert_has(&json_of(&node, &format!("{command} gone"), 0), wanted);
    }
    node.remove("gone.yaml");
    let kept = json!([{"object": "Namespace gone", "message": "*"}]);
    let wanted = json!({"addon": "gone", "deleted": [cm("gone")], "kept": kept, "left": []});
    assert_has(&json_of(&node, "prune gone --yes", 0), wanted);

    let entries: Vec<Value> = node.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let entry = json!({"time": "*", "level": "*", "message": "*", "addon": "gone", "file": "gone.yaml"});
    assert_has(&json!(entries), json!([entry, {"object": cm("gone")}]));
}

#[test]
fn layers_history_rollback_and_preflight() {
    let node = fixture::load(&RELEASE_199F3BE, "layered");
    let _repo = layered::configure(&node);
    node.start(&[]);
    layered::settle(&node);
    let note = json!({"object": "*", "message": "*"});
    let items = json!([
        {"name": "dns", "layer": "vendor", "source": "*", "patches": [note]},
        {"name": "coredns", "layer": "server"},
        {"name": "shadowed", "layer": "operator", "shadows": "*"},
        {"name": "patches", "patchedFiles": ["dns.yaml"]},
        {"name": "timed", "state": "Suspended", "suspendedUntil": "2200-01-01T00:00:00Z"},
        {"name": "rolled", "state": "Failed", "reason": "RolledBack"},
    ]);
    assert_has(&json_of(&node, "status", 1), json!({"items": items}));

    node.dir.write("drafts/patches.yaml", yaml(&[replacing("dns", "30", "5")]));
    let file =
        json!({"file": "dns.yaml", "layer": "vendor", "patches": [note], "removed": false, "from": null});
    assert_has(&json_of(&node, "diff drafts/patches.yaml", 1), json!({"files": [file]}));

    node.dir.write("next/manifests/dns.yaml", config_map("dns", "no cache"));
    let preflight = json!({
        "findings": [{"reason": "PatchLapses", "subject": "*", "object": "*", "message": "*"}],
        "pruned": [{"subject": "addon/legacy", "object": cm("legacy"), "message": "*"}],
        "replaced": [], "notes": [], "kubeVersion": "v1.35.0", "files": "#", "charts": "#",
    });
    assert_has(&json_of(&node, "preflight --vendor-dir next --kube-version 1.35", 1), preflight);

    let entry = |number, in_force| json!({"number": number, "time": "*", "checksum": "*", "inForce": in_force, "summary": "*"});
    let history = json!({"addon": "rolled", "items": [entry(1, true), entry(2, false)]});
    assert_has(&json_of(&node, "history rolled", 0), history);
    let rolled_back = json!({"running": true, "items": [{"name": "cached", "reason": "RolledBack"}]});
    assert_has(&json_of(&node, "rollback cached --to 1", 0), rolled_back);
}

#[test]
fn render_and_bundle() {
    let node = Cluster::stopped(Options::default()).node();
    let repo = ChartRepo::start();
    repo.add(&Chart::simple("web", "1.2.0"));
    let spec = json!({"spec": {"repo": repo.url(), "chart": "web", "version": "^1"}});
    node.write("web.yaml", yaml(&[object("helm.cattle.io/v1", "HelmChart", "web", spec)]));
    let chart = json!({"repo": repo.url(), "chart": "web", "requested": "^1", "version": "1.2.0", "digest": "*", "file": "*"});
    assert_has(&json_of(&node, "bundle manifests --into static", 0), json!({"charts": [chart]}));

    let lines = node.cli(&["render", "manifests", "--static-dir", "static", "-o", "json"]).success().stdout;
    let objects: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let rendered = json!({"kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"version": "1.2.0"}});
    assert_has(&json!(objects), json!([rendered]));
}
