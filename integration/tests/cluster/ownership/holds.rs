//! What might still be wanted is not deleted, and the status says why.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use super::*;

/// The three ways to delete. Each is a file with a ConfigMap of the same name.
const WAYS: [&str; 3] = ["dropped", "upgraded", "uninstalled"];

fn declare_all(node: &Node) -> Lasting {
    write(node, "dropped", &[map("dropped", "1")]);
    write(node, "upgraded", &[chart("upgraded", &[map("upgraded", "1"), map("stays", "1")])]);
    write(node, "uninstalled", &[chart("uninstalled", &[map("uninstalled", "1")])]);
    WAYS.iter().for_each(|name| wait(node, name));
    Lasting::new(&node.cluster, WAYS.map(cm))
}

fn drop_all(node: &Node) {
    write(node, "dropped", &[]);
    write(node, "upgraded", &[chart("upgraded", &[map("stays", "1")])]);
    write(node, "uninstalled", &[]);
}

#[track_caller]
fn assert_held(node: &Node, held: &Lasting, cause: &str) {
    for name in WAYS {
        wait_note(node, name, &["not pruned", cause]);
    }
    held.check_for(A_WHILE);
}

fn wait_all_gone(node: &Node) {
    WAYS.iter().for_each(|name| node.cluster.wait_gone(&cm(name)));
    node.cluster.wait_gone("HelmChart default/uninstalled");
}

fn broken_file_with(names: &[&str]) -> String {
    names.iter().map(|name| config_map(name, "1")).collect::<String>() + "oops: [\n"
}

#[test]
fn a_broken_file_holds_what_it_mentions_across_a_restart_until_overridden() {
    let node = &alone();
    let cluster = &node.cluster;
    write(node, "bystander", &[map("bystander", "1")]);
    node.start(&[]);
    node.settle();
    let held = declare_all(node);

    node.write("draft.yaml", broken_file_with(&WAYS));
    drop_all(node);
    write(node, "bystander", &[]);
    cluster.wait_gone(&cm("bystander"));
    assert_held(node, &held, "draft.yaml");
    node.kill();
    node.start(&[]);
    node.wait_listening();
    assert_held(node, &held, "draft.yaml");

    // Each order covers only what it names.
    let others = Lasting::new(cluster, [cm("upgraded"), cm("uninstalled")]);
    node.cli(&["prune", "dropped", "--yes"]).success();
    cluster.wait_gone(&cm("dropped"));
    others.check();
    node.cli(&["prune", "helmchart/default/upgraded", "--yes"]).success();
    cluster.wait_gone(&cm("upgraded"));
    assert!(cluster.exists(&cm("uninstalled")) && cluster.exists(&cm("stays")));
    node.cli(&["prune", "addon/uninstalled", "--yes"]).success();
    wait_all_gone(node);
}

#[test]
fn a_broken_file_that_loses_its_bytes_keeps_its_holds() {
    let node = &alone();
    node.start(&[]);
    let held = declare_all(node);
    node.write("draft.yaml", broken_file_with(&WAYS));
    drop_all(node);
    assert_held(node, &held, "draft.yaml, which is broken");

    node.kill();
    node.write("draft.yaml", "");
    node.start(&[]);
    node.wait_listening();
    assert_held(node, &held, "draft.yaml, which cannot be read");
    node.write("draft.yaml", "# withdrawn\n");
    wait_all_gone(node);
}

#[test]
fn a_dangling_link_holds_everything_until_its_target_is_there() {
    let node = &alone();
    node.start(&[]);
    let held = declare_all(node);
    let target = node.dir.join("target.yaml");
    symlink(&target, node.path("link.yaml")).unwrap();
    drop_all(node);
    assert_held(node, &held, "link.yaml");
    fs::write(&target, yaml(&[])).unwrap();
    wait_all_gone(node);
}

#[test]
fn an_unreadable_file_or_folder_holds_everything_until_it_can_be_read() {
    let node = &plain_node(&Cluster::start());
    // Root reads anything, unless it gives that right up. It then cannot run Helm, so this has no charts.
    let mut confined = Command::new(if is_root() { "setpriv" } else { "env" });
    confined.args(is_root().then_some("--bounding-set=-dac_override,-dac_read_search"));
    node.start_command(wrapped(confined, &node.command(&["run"])));
    let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    node.dir.write("locked.yaml", yaml(&[]));
    fs::create_dir(node.dir.join("vault")).unwrap();

    for cause in ["locked.yaml", "vault"] {
        put(node, "dropped", &[map("dropped", "1")]);
        let held = Lasting::new(&node.cluster, [cm("dropped")]);
        // It arrives locked, so the agent has never seen what is in it.
        set_mode(&node.dir.join(cause), 0o200);
        fs::rename(node.dir.join(cause), node.path(cause)).unwrap();
        write(node, "dropped", &[]);
        wait_note(node, "dropped", &["not pruned", cause]);
        held.check_for(A_WHILE);
        set_mode(&node.path(cause), 0o700);
        node.cluster.wait_gone(&cm("dropped"));
    }
}

#[test]
fn a_chart_of_the_same_change_holds_until_it_is_deployed_and_an_old_failure_does_not() {
    let node = &alone();
    let cluster = &node.cluster;
    let unrenderable = |name| [helm_chart(name, &archive(&[]).template("bad.yaml", "{{ nope }}"))];
    write(node, "hopeless", &unrenderable("hopeless"));
    node.start(&[]);
    wait_trouble(node, "hopeless", &["nope"]);
    let held = declare_all(node);
    let received = Lasting::new(cluster, [cm("dropped")]);
    // The quiet sets the old failure apart from the change.
    held.check_for(A_WHILE);

    write(node, "successor", &unrenderable("successor"));
    drop_all(node);
    wait_trouble(node, "successor", &["nope"]);
    assert_held(node, &held, "successor");
    node.restart(&[]);
    node.wait_listening();
    assert_held(node, &held, "successor");

    put(node, "successor", &[chart("successor", &[map("dropped", "2")])]);
    cluster.wait_gone(&cm("upgraded"));
    cluster.wait_gone(&cm("uninstalled"));
    received.check();
    assert_eq!(cluster.field(&cm("dropped"), "/data/key"), "2");
}

#[test]
fn a_chart_holds_what_an_outage_keeps_from_being_judged_until_a_later_deploy() {
    let is_recording = |request: &Request| request.method != "GET";
    let is_reading = |request: &Request| request.method == "GET" && request.path.contains("/configmaps/");
    for is_cut_off in [is_recording, is_reading] {
        let node = &alone();
        let proxy = node.cluster.proxy();
        node.connect_through(&proxy);
        node.start(&[]);
        let held = declare_all(node);
        let is_givers = |path: &str| WAYS.iter().any(|name| path.contains(&format!("/{name}")));
        proxy.inject_when(Fault::Status(500), move |request| is_givers(&request.path) && is_cut_off(request));

        write(
            node,
            "successor",
            &[helm_chart("successor", &archive(&[]).template("bad.yaml", "{{ nope }}"))],
        );
        drop_all(node);
        wait_trouble(node, "successor", &["nope"]);
        wait_until("the outage to meet the agent", || proxy.hits() > 0);
        // The quiet ends the deploy.
        held.check_for(A_WHILE);
        put(node, "later", &[map("later", "1")]);
        proxy.heal();
        assert_held(node, &held, "successor");

        put(node, "successor", &[chart("successor", &[map("successor", "1")])]);
        wait_all_gone(node);
    }
}

#[test]
fn a_chart_that_was_being_deployed_holds_though_it_fails_before_the_drop_is_judged() {
    let node = &alone();
    let proxy = node.cluster.proxy();
    node.connect_through(&proxy);
    node.start(&[]);
    put(node, "plain", &[map("dropped", "1")]);
    let held = Lasting::new(&node.cluster, [cm("dropped")]);
    proxy.inject_when(Fault::Hold, |request| request.path.contains("/configmaps/dropped"));
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let spec = json!({"repo": format!("http://{}", silent.local_addr().unwrap()), "chart": "app"});
    let rest = json!({"metadata": {"namespace": "default"}, "spec": spec});
    write(node, "successor", &[object("helm.cattle.io/v1", "HelmChart", "successor", rest)]);
    wait_reason(node, "successor", "Installing");
    node.cli(&["wait", "plain"]).success();

    write(node, "plain", &[]);
    wait_until("the look at the dropped object", || proxy.hits() > 0);
    drop(silent);
    let has_failed = |all: &Vec<Value>| all.iter().any(|report| report["state"] == "Failed");
    eventually("the chart to fail", || reports(node, "successor"), has_failed);
    proxy.heal();
    wait_note(node, "plain", &["not pruned", "successor"]);
    held.check_for(A_WHILE);
}

#[test]
fn a_chart_that_is_still_being_deployed_holds_in_a_later_deploy_and_after_a_kill() {
    for is_killed in [false, true] {
        let node = &alone();
        node.start(&[]);
        let held = declare_all(node);
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let spec = json!({"repo": format!("http://{}", silent.local_addr().unwrap()), "chart": "app"});
        let rest = json!({"metadata": {"namespace": "default"}, "spec": spec});
        write(node, "successor", &[object("helm.cattle.io/v1", "HelmChart", "successor", rest)]);
        wait_reason(node, "successor", "Installing");
        node.cli(&["wait", "dropped"]).success();

        is_killed.then(|| node.kill());
        drop_all(node);
        is_killed.then(|| node.start(&[]));
        node.wait_listening();
        assert_held(node, &held, "successor");
        drop(silent);
        put(node, "successor", &[chart("successor", &WAYS.map(|name| map(name, "2")))]);
        node.cluster.wait_gone("HelmChart default/uninstalled");
        held.check();
    }
}

#[test]
fn a_chart_that_changes_during_an_upgrade_keeps_what_it_wants_back() {
    let template = format!("{{{{ if .Values.keep }}}}\n{}\n{{{{ end }}}}", yaml(&[map("back", "1")]));
    let archive = archive(&[map("stays", "1")]).template("back.yaml", template);
    let sources = json!({"spec": {"valuesSecrets": [{"name": "values", "keys": ["values.yaml"]}]}});
    let app = with(helm_chart("app", &archive), sources);
    let values = |line: &str| {
        object(
            "v1",
            "Secret",
            "values",
            json!({"metadata": {"namespace": "default"}, "stringData": {"values.yaml": line}}),
        )
    };
    let keeping = with(app.clone(), json!({"spec": {"set": {"keep": "true"}}}));
    let config = object(
        "helm.cattle.io/v1",
        "HelmChartConfig",
        "app",
        json!({"metadata": {"namespace": "default"}, "spec": {"valuesContent": "keep: true"}}),
    );
    let edits = [("app", keeping.clone()), ("config", config), ("values", values("keep: true"))];

    for ((file, edit), is_refused) in edits.iter().flat_map(|edit| [(edit, false), (edit, true)]) {
        let node = &alone();
        let proxy = node.cluster.proxy();
        node.connect_through(&proxy);
        node.start(&[]);
        put(node, "values", &[values("other: 1")]);
        put(node, "app", std::slice::from_ref(&keeping));
        let held = Lasting::new(&node.cluster, [cm("back")]);
        proxy.inject_when(Fault::Hold, |request| request.path.contains("/configmaps/back"));
        write(node, "app", std::slice::from_ref(&app));
        wait_until("the upgrade to begin", || proxy.hits() > 0);

        let label = if is_refused { "not a label" } else { "fine" };
        write(node, file, &[with(edit.clone(), json!({"metadata": {"labels": {"label": label}}}))]);
        // The quiet ends the deploy.
        held.check_for(A_WHILE);
        proxy.heal();
        if is_refused {
            wait_note(node, "app", &["not pruned", &format!("{file}.yaml")]);
            write(node, file, std::slice::from_ref(edit));
        }
        let manifest = || node.cluster.helm(&["get", "manifest", "app", "--revision=3"]).stdout;
        eventually("the edit to be deployed", manifest, |manifest| manifest.contains("back"));
        held.check();
    }
}

#[test]
fn a_chart_that_another_server_has_changed_holds_too() {
    let cluster = &Cluster::start();
    let (dropping, other) = (&cluster.node(), &cluster.node());
    write(dropping, "plain", &[map("running", "1"), map("restarted", "1")]);
    for node in [other, dropping] {
        node.write(".keep", "");
        node.start(&[]);
        node.settle();
    }
    let lasting = Lasting::new(cluster, [cm("running"), cm("restarted")]);
    let fail = |name| {
        write(other, name, &[helm_chart(name, &archive(&[]).template("bad.yaml", "{{ nope }}"))]);
        wait_trouble(other, name, &["nope"]);
    };
    dropping.stop();
    write(dropping, "plain", &[map("running", "1")]);
    fail("first");
    dropping.start(&[]);
    wait_note(dropping, "plain", &["restarted", "not pruned", "first"]);
    put(other, "first", &[chart("first", &[map("restarted", "2")])]);

    dropping.restart(&["--prune-delay=1m"]);
    dropping.settle();
    write(dropping, "plain", &[]);
    fail("second");
    dropping.cli(&["wait", "plain"]);
    wait_note(dropping, "plain", &["running", "not pruned", "second"]);
    lasting.check_for(A_WHILE);
}

#[test]
fn a_hold_binds_the_other_servers_even_while_its_own_is_down() {
    let cluster = &Cluster::start();
    // Only the first runs Helm, and it sees nothing wrong in its own directory.
    let (acting, holding) = (&cluster.node(), &plain_node(cluster));
    acting.start(&[]);
    let held = declare_all(acting);
    holding.copy_in(&acting.manifests_dir, ".");
    holding.start(&[]);
    for name in WAYS {
        wait_until("the second server's copy", || {
            ledger_of(cluster, name)["nodes"][&holding.name].is_object()
        });
    }

    holding.write("draft.yaml", broken_file_with(&WAYS));
    cluster.wait_not_ready(&addon("draft"), "ParseManifestFailed");
    drop_all(acting);
    drop_all(holding);
    assert_held(acting, &held, "draft.yaml");

    holding.stop();
    acting.restart(&[]);
    // A server that has stopped counts as live for 15 seconds.
    held.check_for(std::time::Duration::from_secs(16) + A_WHILE);
    assert_held(acting, &held, "draft.yaml");
    holding.start(&[]);
    holding.wait_listening();
    held.check_for(A_WHILE);

    holding.remove("draft.yaml");
    wait_all_gone(acting);
}

#[test]
fn a_failed_chart_holds_what_another_one_drops_once_that_is_mended_after_a_restart() {
    let node = &alone();
    let unrenderable = |name| [helm_chart(name, &archive(&[]).template("bad.yaml", "{{ nope }}"))];
    node.start(&[]);
    put(node, "giver", &[chart("giver", &[map("moving", "1"), map("stays", "1")])]);
    let held = Lasting::new(&node.cluster, [cm("moving")]);

    write(node, "giver", &unrenderable("giver"));
    write(node, "taker", &unrenderable("taker"));
    let attempt = || {
        node.cluster.field("HelmChart default/taker", "/metadata/annotations/manifestd.io~1failed-attempt")
    };
    eventually("the attempt to be marked", attempt, |it| text(it).contains("marked"));
    node.restart(&[]);
    node.wait_listening();
    put(node, "giver", &[chart("giver", &[map("stays", "2")])]);
    wait_note(node, "giver", &["moving", "not pruned", "taker"]);
    held.check();

    put(node, "taker", &[chart("taker", &[map("other", "1")])]);
    node.cluster.wait_gone(&cm("moving"));
}
