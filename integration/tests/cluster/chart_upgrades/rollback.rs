//! `manifestd.io/on-failure: rollback` on a chart.

use super::*;

on_both_helms!(an_unhealthy_revision_is_rolled_back_and_nothing_is_lost);
fn an_unhealthy_revision_is_rolled_back_and_nothing_is_lost(node: &Node, name: &str) {
    let (cluster, [old, new, bundled]) =
        (&node.cluster, ["old", "new", "bundled"].map(|it| format!("{name}-{it}")));
    let release = |image: &str, fields: &[&str], rest: &[Value], timeout: &str| {
        let objects = [&[workload("Deployment", name, image), crd(name, fields)], rest].concat();
        let archive = archive(&objects).file("crds/a.yaml", yaml(&[crd(&bundled, fields)]));
        rolling_back(helm_chart(name, &archive), timeout)
    };
    let (deployment, image) =
        (format!("Deployment default/{name}"), "/spec/template/spec/containers/0/image");
    let good = release("good", &["a"], &[map(&old, "x")], "1m");
    write(node, name, &good);
    set_available(cluster, name, true);
    wait(node, name);
    let lasting = Lasting::new(cluster, [deployment.clone(), cm(&old)]);

    // A revision that never became healthy is nothing to go back to.
    write(node, name, &release("worse", &["a"], &[], "1h"));
    wait_trouble(node, name, &["NotHealthy"]);
    set_pod(cluster, name, "elsewhere", waiting("ImagePullBackOff"));
    let storage =
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let added = [map(&new, "x"), object("v1", "PersistentVolumeClaim", name, storage)];
    write(node, name, &release("bad", &["a", "b"], &added, "3s"));
    cluster.wait_field(&deployment, image, "bad");
    set_available(cluster, name, false);
    wait_trouble(node, name, &["Failed RolledBack", "not healthy within 3s", "ImagePullBackOff"]);
    cluster.wait_event(&format!("HelmChart default/{name}"), "rolled back");
    assert!(cluster.field(&deployment, image) == "good" && !cluster.exists(&cm(&new)));
    let claim = cluster.object(&format!("PersistentVolumeClaim default/{name}"));
    assert!(claim["metadata"]["deletionTimestamp"].is_null());
    let history = ["superseded", "superseded", "failed", "deployed"];
    let state =
        || (revisions(cluster, name), has_field(cluster, name, "b") && has_field(cluster, &bundled, "b"));
    holds_for(A_WHILE, "one rollback, and wide CRDs", state, |(now, are_wide)| *now == history && *are_wide);

    write(node, name, &good);
    set_available(cluster, name, true);
    wait(node, name);
    assert_eq!(state(), (history.map(String::from).into(), true));
    lasting.check();
}

#[test]
fn a_refused_change_is_tried_once_whatever_the_server_and_with_no_repository() {
    let (cluster, repo) = (Cluster::start(), ChartRepo::start());
    let (first, url) = (cluster.running_node(&[]), repo.url().to_owned());
    let release = |version: &str| {
        let spec = json!({"chartContent": null, "repo": url, "chart": "app", "version": version});
        annotated(with(chart("web", &[]), json!({"spec": spec})), "manifestd.io/on-failure", "rollback")
    };
    for (version, port) in [("1.0.0", 80), ("2.0.0", 99999)] {
        // No dry run foresees how a hook fares.
        let hook =
            annotated(service("web", json!({"ports": [{"port": port}]})), "helm.sh/hook", "post-upgrade");
        let objects = [map("web", version), hook];
        repo.add(&Chart::new("app", version).template("objects.yaml", yaml(&objects)));
    }
    put(&first, "web", &[release("1.0.0")]);
    let report = put_failing(&first, "web", &[release("2.0.0")], "RolledBack");
    assert!(text(&report["message"]).contains("must be between 1 and 65535"), "{report}");
    assert_eq!(cluster.field(&cm("web"), "/data/key"), "1.0.0");

    drop(repo);
    first.cli(&["reconcile", "helmchart/default/web"]).success();
    let twice = ["superseded", "failed", "superseded", "failed", "deployed"];
    eventually("another try and its rollback", || revisions(&cluster, "web"), |now| *now == twice);
    wait_trouble(&first, "web", &["Failed RolledBack", "revision 4"]);

    first.stop();
    let second = cluster.running_node(&[]);
    cluster.wait_field("HelmChart default/web", "/status/node", second.name.as_str());
    wait_trouble(&second, "web", &["Failed RolledBack", "must be between 1 and 65535"]);
    holds_for(A_WHILE, "that it is not tried again", || revisions(&cluster, "web"), |now| *now == twice);
}

#[test]
fn a_first_install_has_nowhere_to_go() {
    with_agent(1, |node, name| {
        write(node, name, &rolling_back(chart(name, &[workload("Deployment", name, "web")]), "1s"));
        wait_trouble(node, name, &["Failed Unhealthy", "there is no rollback"]);
        set_available(&node.cluster, name, true);
        wait(node, name);
        assert_eq!(revisions(&node.cluster, name), ["deployed"]);
    });
}

#[test]
fn an_object_of_a_chart_can_ask_for_the_trial_by_itself() {
    with_agent(1, |node, name| {
        let release = |image: &str, timeout: &str| {
            let objects = [annotated(workload("Deployment", name, image), "manifestd.io/wait", "true")];
            let guarded = annotated(chart(name, &objects), "manifestd.io/on-failure", "rollback");
            [annotated(guarded, "manifestd.io/timeout", timeout)]
        };
        write(node, name, &release("good", "1h"));
        set_available(&node.cluster, name, true);
        wait(node, name);
        put_failing(node, name, &release("bad", "1s"), "RolledBack");
        assert_eq!(revisions(&node.cluster, name), ["superseded", "failed", "deployed"]);
    });
}

#[test]
fn a_later_change_that_fails_does_not_leave_an_unhealthy_revision_in_force() {
    with_agent(1, |node, name| {
        let (cluster, deployment) = (&node.cluster, format!("Deployment default/{name}"));
        let image = "/spec/template/spec/containers/0/image";
        let release = |image: &str, rest: &[Value], timeout| {
            rolling_back(chart(name, &[&[workload("Deployment", name, image)], rest].concat()), timeout)
        };
        write(node, name, &release("good", &[], "1h"));
        set_available(cluster, name, true);
        wait(node, name);

        // The first fails before helm runs, and the second once it has made a revision.
        let invalid = service(name, json!({"ports": [{"port": 99999}]}));
        let hook = annotated(invalid.clone(), "helm.sh/hook", "post-upgrade");
        for (bad, refused, reason) in
            [("bad", invalid, "Failed UpgradeFailed"), ("worse", hook, "Failed RolledBack")]
        {
            write(node, name, &release(bad, &[], "1h"));
            cluster.wait_field(&deployment, image, bad);
            wait_trouble(node, name, &["NotHealthy"]);
            write(node, name, &release(bad, &[refused], "2s"));
            cluster.wait_field(&deployment, image, "good");
            wait_trouble(node, name, &[reason, "between 1 and 65535"]);
        }
    });
}
