//! A Helm operation that waits for a hook says so, and gives way unless the hook's pod runs.

use super::*;

const HOOK: &str = "Job default/migrate";

fn plain(app: &App, value: &str) -> [Value; 1] {
    [map(&app.name, value)]
}

/// Starts an upgrade, and returns the pod of its hook. No kubelet ever starts that.
fn begin_upgrade(app: &App, value: &str) -> String {
    let hook = with(
        job("migrate", json!({})),
        json!({"spec": {"template": {"metadata": {"labels": {"for": value}}}}}),
    );
    app.write(&[map(&app.name, value), annotated(hook, "helm.sh/hook", "pre-upgrade")]);
    let pods = || app.names(&format!("Pod default?labelSelector=for={value}"));
    format!("Pod default/{}", eventually("the hook's pod", pods, |pods| !pods.is_empty())[0])
}

/// Stands in for the kubelet.
fn report(app: &App, pod: &str, phase: &str, state: Value) {
    let container = json!({"name": "main", "image": "images.test/app:1", "imageID": "", "ready": false,
        "restartCount": 0, "state": state});
    let path = format!("{pod}/status");
    app.patch(&path, json!({"status": {"phase": phase, "containerStatuses": [container]}}));
}

run!(a_revert_an_edit_or_suspend_interrupts_a_hook_that_does_not_run on controllers: helm3, helm4);
fn a_revert_an_edit_or_suspend_interrupts_a_hook_that_does_not_run(app: &App) {
    let (node, value) = (&app.node, || app.field(&cm(&app.name), "/data/key"));
    app.put(&plain(app, "good"));
    let lasting = Lasting::new(app, [cm(&app.name)]);

    let pod = begin_upgrade(app, "reverted");
    app.wait_trouble(&["migrate"]);
    report(
        app,
        &pod,
        "Pending",
        json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}),
    );
    app.wait_trouble(&["migrate", "ImagePullBackOff"]);
    app.put(&plain(app, "good"));
    assert_eq!(value(), "good");

    begin_upgrade(app, "edited");
    app.put(&plain(app, "better"));
    assert_eq!(value(), "better");

    begin_upgrade(app, "suspended");
    let subject = format!("helmchart/default/{}", app.name);
    node.cli(&["suspend", &subject]).success();
    app.wait_trouble(&["Suspended"]);
    eventually("helm to end", || node.children(), Vec::is_empty);
    app.write(&plain(app, "best"));
    node.cli(&["resume", &subject]).success();
    wait(node, &app.name);
    assert_eq!(value(), "best");
    lasting.check();
}

run!(a_running_hook_finishes_and_a_restart_runs_no_stale_inputs on controllers: helm4);
fn a_running_hook_finishes_and_a_restart_runs_no_stale_inputs(app: &App) {
    let node = &app.node;
    app.put(&plain(app, "good"));
    let pod = begin_upgrade(app, "running");
    report(app, &pod, "Running", json!({"running": {}}));
    let helm = node.children();
    app.write(&plain(app, "next"));
    app.wait_field(&app.own("HelmChart"), "/metadata/generation", 3);
    holds_for(A_WHILE, "that helm goes on", || node.children(), |now| *now == helm);
    report(app, &pod, "Succeeded", json!({"terminated": {"exitCode": 0}}));
    wait(node, &app.name);
    assert_eq!(app.revisions(), ["superseded", "superseded", "deployed"]);

    begin_upgrade(app, "stale");
    node.kill();
    app.delete(HOOK);
    app.write(&plain(app, "fresh"));
    // The HelmChart keeps its stale inputs for as long as the file's write is held up.
    let proxy = app.proxy();
    proxy.inject_when(Fault::Hold, |request| {
        request.path.contains("/helmcharts/")
            && String::from_utf8_lossy(&request.body).contains("chartContent")
    });
    node.connect_through(&proxy);
    node.start(&[]);
    wait_until("the file to be applied", || proxy.hits() > 0);
    holds_for(2 * A_WHILE, "that no revision is made", || app.revisions(), |all| all.len() == 4);
    proxy.heal();
    wait(node, &app.name);
    assert_eq!(app.field(&cm(&app.name), "/data/key"), "fresh");
    assert!(!app.exists(HOOK), "the stale hook ran again");
}
