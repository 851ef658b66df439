//! Ordering, waiting, suspending and deleting.

use manifestd_integration::*;

use super::bench::*;

on_both_helms!(
    deleting_uninstalls_without_the_repo_and_keeps_protected_kinds,
    a_delete_hook_runs_and_a_failing_one_is_shown
);

on_helm!(once, HELM_4:
    an_upgrade_keeps_a_claim_that_the_chart_dropped,
    deleting_the_namespace_is_never_wedged,
    a_slow_chart_holds_up_no_other,
    a_deletion_does_not_wait_for_an_install_hook,
    a_changed_target_reports_the_release_left_behind,
    a_missing_namespace_or_kind_is_waited_for,
    two_charts_cannot_share_a_release,
    the_configmap_driver_works,
    depends_on_orders_charts_and_reports_a_cycle,
    wait_holds_ready_back_until_workloads_are_healthy,
    a_suspended_chart_is_left_alone,
);

fn deleting_uninstalls_without_the_repo_and_keeps_protected_kinds(b: &Bench) {
    let (repo, claim_name) = (ChartRepo::start(), b.own("PersistentVolumeClaim", ""));
    let chart = simple("1.0.0").template("claim.yaml", claim(""));
    repo.add(&chart);
    b.declare(json!({"repo": repo.url(), "chart": "app"}));
    b.ready();
    let uid = b.uid(&claim_name);
    drop(repo);
    b.uninstall();
    assert!(!b.exists(&b.own("ConfigMap", "")) && b.history().is_empty());
    b.wait_event(&b.chart, &claim_name);

    b.deploy(&chart, json!({}));
    assert_eq!(b.uid(&claim_name), uid);
    b.annotate("prune", "true");
    b.uninstall();
    b.wait_gone(&claim_name);
}

fn a_delete_hook_runs_and_a_failing_one_is_shown(b: &Bench) {
    let chart = simple("1.0.0").template("claim.yaml", claim("")).template("hook.yaml", hook("pre-delete"));
    b.deploy(&chart, json!({}));
    b.delete(&b.chart);
    b.end_hook("Failed");
    assert!(b.not_ready("UninstallFailed").contains("manifestd.io/prune=false"));
    b.end_hook("Succeeded");
    b.wait_gone(&b.chart);
    assert!(!b.exists(&b.own("ConfigMap", "")));
    assert!(b.object(&b.own("PersistentVolumeClaim", ""))["metadata"]["deletionTimestamp"].is_null());

    b.deploy(&chart, json!({}));
    b.annotate("prune", "false");
    b.uninstall();
    assert_eq!(b.history(), ["1:deployed"]);
}

fn an_upgrade_keeps_a_claim_that_the_chart_dropped(b: &Bench) {
    b.deploy(&simple("1.0.0").template("a.yaml", claim("") + &service()), json!({}));
    b.deploy(&simple("2.0.0"), json!({}));
    assert!(b.object(&b.own("PersistentVolumeClaim", ""))["metadata"]["deletionTimestamp"].is_null());
    assert!(!b.exists(&b.own("Service", "")));
    b.wait_note("PersistentVolumeClaim");
}

fn deleting_the_namespace_is_never_wedged(b: &Bench) {
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "");
    b.deploy(&simple("1.0.0").template("a.yaml", role + &hook("pre-delete")), json!({}));
    b.delete(&format!("Namespace {}", b.name));
    b.wait_gone(&b.chart);
    assert!(!b.exists(&format!("ClusterRole {}", b.name)));
    b.wait_gone(&format!("Namespace {}", b.name));
}

fn a_slow_chart_holds_up_no_other(b: &Bench) {
    let slow: Vec<_> = (0..5).map(|_| b.neighbour()).collect();
    slow.iter()
        .for_each(|slow| slow.want(&simple("1.0.0").template("hook.yaml", hook("pre-install")), json!({})));
    slow.iter().for_each(|slow| drop(slow.await_hook()));
    b.deploy(&simple("1.0.0"), json!({}));
    for slow in &slow {
        slow.not_ready("Installing");
        slow.end_hook("Succeeded");
        slow.ready();
    }
}

fn a_deletion_does_not_wait_for_an_install_hook(b: &Bench) {
    b.want(&simple("1.0.0").template("hook.yaml", hook("post-install")), json!({"timeout": "1h"}));
    b.await_hook();
    b.uninstall();
    assert!(!b.exists(&b.own("ConfigMap", "")) && b.history().is_empty());
}

fn a_changed_target_reports_the_release_left_behind(b: &Bench) {
    let elsewhere = format!("{}-new", b.name);
    b.deploy(&simple("1.0.0"), json!({}));
    b.deploy(&simple("1.0.0"), json!({"targetNamespace": elsewhere, "createNamespace": true}));
    b.wait_note(&format!("helm uninstall -n {0} {0}", b.name));
    let moved = format!("ConfigMap {elsewhere}/{}", b.name);
    assert!(b.exists(&moved));
    b.uninstall();
    assert!(!b.exists(&moved) && b.exists(&b.own("ConfigMap", "")));
}

fn a_missing_namespace_or_kind_is_waited_for(b: &Bench) {
    let target = format!("{}-later", b.name);
    let chart =
        simple("1.0.0").template("widget.yaml", object(&format!("{}.test/v1", b.name), "Widget", "", ""));
    b.want(&chart, json!({"targetNamespace": target}));
    b.not_ready("createNamespace");
    b.create_namespace(&target);
    b.not_ready("MissingKind");
    b.create(crd(&b.name, &[]));
    b.ready();
}

fn two_charts_cannot_share_a_release(b: &Bench) {
    b.deploy(&simple("1.0.0"), json!({}));
    let mut rival =
        b.helm_chart(json!({"targetNamespace": b.name, "chartContent": simple("2.0.0").base64()}));
    rival["metadata"]["namespace"] = "default".into();
    b.apply(rival);
    let rival = format!("HelmChart default/{}", b.name);
    b.wait_not_ready(&rival, "ReleaseClash");
    b.delete(&rival);
    b.wait_gone(&rival);
    assert_eq!(b.history(), ["1:deployed"]);
}

fn the_configmap_driver_works(b: &Bench) {
    let records = || b.names(&format!("ConfigMap {}?labelSelector=owner=helm", b.name)).len();
    b.deploy(&simple("1.0.0"), json!({"driver": "configmap"}));
    b.deploy(&simple("2.0.0"), json!({"driver": "configmap"}));
    assert_eq!((records(), b.history().len()), (2, 0));
    b.uninstall();
    assert!(records() == 0 && !b.exists(&b.own("ConfigMap", "")));
}

fn depends_on_orders_charts_and_reports_a_cycle(b: &Bench) {
    let other = b.neighbour();
    for (from, on) in [(b, &other), (&other, b)] {
        let mut chart = from.helm_chart(json!({"chartContent": simple("1.0.0").base64()}));
        chart["metadata"]["annotations"] =
            json!({"manifestd.io/depends-on": format!("helmchart/{0}/{0}", on.name)});
        b.apply(chart);
    }
    b.not_ready("DependencyCycle");
    other.want(&simple("1.0.0").template("hook.yaml", hook("post-install")), json!({}));
    other.await_hook();
    b.not_ready("DependencyNotReady");
    assert!(b.history().is_empty());
    other.end_hook("Succeeded");
    b.ready();
}

fn wait_holds_ready_back_until_workloads_are_healthy(b: &Bench) {
    let widget = object("v1", "Pod", "", "spec: {containers: [{name: c, image: images.test/none}]}");
    let mut chart =
        b.helm_chart(json!({"chartContent": simple("1.0.0").template("pod.yaml", widget).base64()}));
    chart["metadata"]["annotations"] = json!({"manifestd.io/wait": "true"});
    b.apply(chart);
    assert!(b.not_ready("NotHealthy").contains(&b.own("Pod", "")));
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    b.patch(&b.own("Pod", "/status"), json!({"status": ready}));
    b.kubectl(&["wait", "--for=condition=Ready", "--timeout=60s", "-n", &b.name, "helmchart", &b.name])
        .success();
    assert_eq!(b.history(), ["1:deployed"]);
}

fn a_suspended_chart_is_left_alone(b: &Bench) {
    b.deploy(&simple("1.0.0"), json!({}));
    b.annotate("suspend", "true");
    b.want(&simple("2.0.0"), json!({}));
    b.not_ready("Suspended");
    b.delete(&b.own("ConfigMap", ""));
    holds_for(A_WHILE, "no repair and no upgrade", || b.exists(&b.own("ConfigMap", "")), |exists| !exists);
    b.annotate("suspend", Value::Null);
    b.wait_data("version", "2.0.0");
}
