//! The operator's commands against a running daemon.

mod chart_diff;
mod diff;
mod offline;
mod previews;
mod tree_diff;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use manifestd_integration::*;

/// For tests that name what they ask about, and so cannot disturb each other.
static RUNNING: Shared<Node> = Shared::new(own_node);

/// For a test of what would be pruned. Any chart that another test is deploying would hold that.
fn own_node() -> Node {
    let node = Cluster::start().running_node(&[]);
    node.settle();
    node
}

fn wait(node: &Node, name: &str) {
    node.cli(&["wait", name, "--timeout", "120s"]).success();
}

#[test]
fn status_says_why_an_addon_is_not_applied() {
    let node = RUNNING.get();
    node.write(
        "why.yaml",
        config_map("why-good", "a") + &config_map("why-bad", "a").replace("\ndata:", "\ndada:"),
    );
    node.cli(&["wait", "why", "--timeout", "120s"]).exits(1).says("waiting longer cannot help");

    let table = node.cli(&["status"]).exits(1).stdout;
    let column = table.find("STATE").unwrap();
    assert!(
        table.lines().any(|row| row.starts_with("addon/why ") && row[column..].starts_with("Failed")),
        "{table}"
    );
    assert!(!table.contains('\x1b'));
    let detail = node.cli(&["status", "why.yaml"]).exits(1);
    detail.says("ConfigMap default/why-bad").says("dada").says("when the input changes").says(&node.name);
    let report = &node.cli(&["status", "why", "-o", "json"]).exits(1).json()["items"][0];
    assert_eq!(
        (&report["state"], &report["problems"][0]["object"]),
        (&json!("Failed"), &json!("ConfigMap default/why-bad"))
    );

    node.write("why.yaml", config_map("why-good", "a"));
    wait(&node, "why");
    node.cli(&["status", "why"]).success().says("Ready");
    node.cli(&["status", "whatever"]).exits(1).says("there is no addon or chart whatever");
}

#[test]
fn wait_is_about_the_file_as_it_is_now() {
    let node = RUNNING.get();
    for round in 0..10 {
        node.write_in_place("now.yaml", config_map("now", &round.to_string()));
        wait(&node, "now");
        assert_eq!(node.cluster.object("ConfigMap default/now")["data"]["key"], round.to_string());
    }
}

#[test]
fn wait_shows_progress_and_times_out_with_the_cause() {
    let node = RUNNING.get();
    node.write("late.yaml", config_map("late", "a").replace("default", "late"));
    let output = node.cli(&["wait", "late", "--timeout", "5s"]).exits(1).says("timed out after 5s");
    let elapsed = |line: &str| line.strip_prefix('[')?.split_once("s] ")?.0.parse::<u64>().ok();
    let shows_progress = output.stderr.lines().filter_map(elapsed).any(|seconds| seconds >= 1);
    assert!(shows_progress && output.stdout.contains("addon/late"), "{}", output.text());
    node.cluster.create_namespace("late");
    wait(&node, "late");
}

#[test]
fn a_chart_is_awaited_shown_and_suspended_with_its_addon() {
    let node = RUNNING.get();
    let chart = |key| Chart::simple("paused", "1.0.0").helm_chart("paused", json!({"set": {"key": key}}));
    node.write("paused.yaml", chart("hunter2-one"));
    wait(&node, "paused");
    assert_eq!(node.cluster.object("ConfigMap default/paused")["data"]["key"], "hunter2-one");
    let shown = node
        .cli(&["status", "paused"])
        .success()
        .says("helmchart/default/paused")
        .says("Revision:")
        .says("Value layers:");
    assert!(!shown.text().contains("hunter2"));

    node.cli(&["suspend", "paused"]).success().says("helmchart/default/paused suspended");
    node.write("paused.yaml", chart("hunter2-two"));
    node.cli(&["status", "helmchart/default/paused"]).success().says("Suspended");
    node.cli(&["resume", "paused"]).success();
    wait(&node, "paused");
    assert_eq!(node.cluster.object("ConfigMap default/paused")["data"]["key"], "hunter2-two");
    node.cli(&["reconcile", "default/paused"]).success().says("helmchart/default/paused queued");
    node.cli(&["prune", "default/paused"]).exits(1).says("its addon is paused");
}

#[test]
fn reconcile_retries_what_would_wait_for_minutes() {
    let node = RUNNING.get();
    let frozen = |value| config_map("frozen", value) + "immutable: true\n";
    node.cluster.create(frozen("theirs"));
    node.write(
        "frozen.yaml",
        frozen("ours").replace("metadata:", "metadata:\n  annotations: {manifestd.io/drift: \"off\"}"),
    );
    node.cli(&["wait", "frozen"]).exits(1).says("immutable");
    node.cluster.delete("ConfigMap default/frozen");
    node.cli(&["reconcile", "frozen"]).success();
    wait(&node, "frozen");
    assert_eq!(node.cluster.object("ConfigMap default/frozen")["data"]["key"], "ours");
}

#[test]
fn prune_lists_asks_and_keeps_protected_kinds() {
    let node = own_node();
    node.write(
        "gone.yaml",
        config_map("gone", "a") + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: gone}}\n",
    );
    wait(&node, "gone");
    node.cli(&["prune", "gone", "--yes"]).exits(1).says("still has its file");

    node.remove("gone.yaml");
    node.cli(&["prune", "gone"])
        .exits(2)
        .says("delete  ConfigMap default/gone")
        .says("keep    Namespace gone")
        .says("--yes");
    assert!(node.cluster.exists("ConfigMap default/gone"));
    let result = node.cli(&["prune", "gone", "--yes", "-o", "json"]).success().json();
    assert_eq!(
        (&result["deleted"], &result["kept"][0]["object"]),
        (&json!(["ConfigMap default/gone"]), &json!("Namespace gone"))
    );
    assert!(!node.cluster.exists("ConfigMap default/gone") && node.cluster.exists("Namespace gone"));
}

#[test]
fn a_suspension_and_the_last_status_outlive_the_daemon() {
    let node = Cluster::start().node();
    let state_dir = node.state_dir.join("long".repeat(40));
    let flag = format!("--state-dir={}", state_dir.display());
    let cli = |args: &[&str]| node.cli(&[args, &[&flag]].concat());
    cli(&["status"]).exits(1).says("no daemon is running");

    node.write("app.yaml", config_map("app", "one"));
    node.start(&[&flag]);
    cli(&["wait"]).success().says("1 ready");
    assert_eq!(fs::metadata(state_dir.join("control.sock")).unwrap().permissions().mode() & 0o777, 0o600);
    cli(&["suspend", "app"]).success();
    node.write("app.yaml", config_map("app", "two"));
    node.stop();
    cli(&["status"]).exits(1).says("last known state").says("Suspended");
    assert_eq!(cli(&["status", "-o", "json"]).json()["running"], false);

    node.start(&[&flag]);
    cli(&["wait"]).success().says("Suspended");
    assert_eq!(node.cluster.object("ConfigMap default/app")["data"]["key"], "one");
    cli(&["resume", "app"]).success();
    cli(&["wait"]).success();
    assert_eq!(node.cluster.object("ConfigMap default/app")["data"]["key"], "two");

    node.remove("app.yaml");
    cli(&["prune", "app", "--yes"]).success().says("1 object deleted");
    cli(&["status"]).success().says("No addons");
}

#[test]
fn an_addon_that_is_set_aside_is_not_pending_while_it_awaits_a_look() {
    let node = Cluster::start().node();
    let files = ["disabled", "emptied", "skipped", "suspended"];
    files.iter().for_each(|name| node.write(format!("{name}.yaml"), config_map(name, "one")));
    node.start(&["--disable=disabled"]);
    node.settle();
    node.write("emptied.yaml", "");
    node.write("skipped.yaml.skip", "");
    node.cli(&["suspend", "suspended"]).success();
    node.settle();

    // No pass runs during an outage.
    node.cluster.stop_api_server();
    node.wait_log("waiting for the API server");
    for name in files {
        node.write(
            format!("{name}.yaml"),
            if name == "emptied" { "\n".into() } else { config_map(name, "two") },
        );
    }
    let states = || {
        let status = node.cli(&["status", "-o", "json"]).json();
        let items = status["items"].as_array().cloned().unwrap_or_default();
        items.iter().map(|item| json!([item["state"], item["busy"]])).collect::<Vec<_>>()
    };
    let expected = ["Disabled", "NoFile", "Skipped", "Suspended"].map(|state| json!([state, true]));
    eventually("each edit to be noticed", states, |states| *states == expected);
    node.stop();
    assert_eq!(states(), expected);
}
