//! `manifestd.io/wait` and `manifestd wait --healthy`.

use std::thread;

use super::*;
use crate::layers::Vendor;

#[test]
fn the_status_follows_the_reason_of_the_pod() {
    with_agent(1, |node, name| {
        for (via, name) in [(Via::File, &format!("{name}-file")), (Via::Chart, &format!("{name}-chart"))] {
            write(node, name, &awaited(via, name, &[workload("Deployment", name, "web")]));
            set_available(&node.cluster, name, false);
            wait_trouble(node, name, &["0 of 1 pods are available"]);
            // Only the pod changes.
            for reason in ["ImagePullBackOff", "CrashLoopBackOff"] {
                set_pod(&node.cluster, name, "elsewhere", waiting(reason));
                wait_trouble(node, name, &[&format!("pod {name}-pod: container web: {reason}")]);
            }
            set_available(&node.cluster, name, true);
            wait(node, name);
        }
    });
}

#[test]
fn pods_that_cannot_be_created_are_explained_and_nothing_polls() {
    let cluster = Cluster::with_controllers();
    let node = cluster.running_node(&[]);
    let refused = |kind: &str, name: &str| {
        with(
            workload(kind, name, "web"),
            json!({"spec": {"template": {"spec": {"priorityClassName": "absent"}}}}),
        )
    };
    write(&node, "set", &awaited(Via::File, "set", &[refused("StatefulSet", "set")]));
    let hopeless = with(refused("Deployment", "web"), json!({"spec": {"progressDeadlineSeconds": 1}}));
    write(&node, "web", &awaited(Via::Chart, "web", &[hopeless]));
    wait_trouble(&node, "set", &["FailedCreate", "no PriorityClass with name absent"]);
    wait_trouble(
        &node,
        "web",
        &["Failed Unhealthy", "cannot be created", "no PriorityClass with name absent"],
    );

    let looks = || node.requests().iter().filter(|it| it.uri.contains("/helmcharts/web")).count();
    wait_until("the agent to leave the failed chart alone", || {
        let before = looks();
        thread::sleep(A_WHILE * 3);
        looks() == before
    });
}

#[test]
fn the_gate_wants_every_workload_healthy_now() {
    with_agent(1, |node, name| {
        let (cluster, plain, charted) = (&node.cluster, &format!("{name}-plain"), &format!("{name}-charted"));
        put(
            node,
            name,
            &[workload("Deployment", plain, "web"), chart(name, &[workload("Deployment", charted, "web")])],
        );
        set_available(cluster, plain, true);
        set_available(cluster, charted, false);
        set_pod(cluster, charted, "elsewhere", waiting("ImagePullBackOff"));
        let said = gate(node, "2s", &[name]).exits(1).says(&format!("Deployment default/{charted}: 0 of 1"));
        assert!(!said.says("ImagePullBackOff").text().contains(plain));

        // The controller has yet to notice that the pod is down.
        set_available(cluster, charted, true);
        let status = gate(node, "2s", &[name, "-o", "json"]).exits(1).stdout;
        assert!(status.contains("NotHealthy") && status.contains("ImagePullBackOff"), "{status}");

        // A controller that has given up can still succeed.
        let overdue = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
        let gave_up = json!({"observedGeneration": 1, "conditions": [overdue]});
        set_status(cluster, &format!("/apis/apps/v1/namespaces/default/deployments/{plain}"), gave_up);
        thread::scope(|scope| {
            let waiter = scope.spawn(|| gate(node, "60s", &[name]));
            holds_for(A_WHILE, "that the gate waits", || waiter.is_finished(), |ended| !ended);
            set_available(cluster, plain, true);
            set_pod(cluster, charted, "elsewhere", json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}}));
            waiter.join().unwrap().success();
        });
    });
}

#[test]
fn the_gate_does_not_believe_a_status_from_before_the_boot() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    let report_boot = |id: &str| {
        let status = json!({"nodeInfo": {"bootID": id}, "conditions": [{"type": "Ready", "status": "True"}]});
        set_status(&cluster, &format!("/api/v1/nodes/{}", node.name), status);
    };
    cluster.create(object("v1", "Node", &node.name, json!({})));
    report_boot("earlier");
    put(&node, "web", &[workload("Deployment", "web", "web")]);
    set_available(&cluster, "web", true);
    gate(&node, "2s", &[]).exits(1).says("0 of 1 pods are ready");
    set_pod(&cluster, "web", &node.name, json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}}));
    gate(&node, "2s", &[]).exits(1).says("has not reported Ready since this machine booted");
    report_boot(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap().trim());
    gate(&node, "2s", &[]).exits(1).says("have not been started since this machine booted");
    let lately = cluster.field("Deployment default/web", "/metadata/creationTimestamp");
    set_pod(&cluster, "web", &node.name, json!({"running": {"startedAt": lately}}));
    gate(&node, "60s", &[]).success();

    node.write("broken.yaml", "kind: [");
    gate(&node, "60s", &[]).exits(1).says("waiting longer cannot help");
}

#[test]
fn the_gate_passes_only_on_evidence() {
    let cluster = Cluster::start();
    let node = &cluster.node();
    let vendor = Vendor::of(node);
    let verdict = |timeout| gate(node, timeout, &["--vendor"]);
    let fails_with = |words: &str| {
        eventually(words, || verdict("1s"), |said| said.code == Some(1) && said.text().contains(words));
    };
    let ship = |value| vendor.ship(&[("dns", &[map("dns", value)]), ("proxy", &[map("proxy", "1")])]);
    let server = node.dir.join("server");
    node.dir.write("server/manifests/coredns.yaml", yaml(&[workload("Deployment", "coredns", "dns")]));
    node.start(&["--beside", "k3s", "--beside-dir", server.to_str().unwrap()]);
    put(node, "site", &[map("site", "1")]);
    fails_with("nothing to judge");
    ship("1");
    verdict("60s").success();

    node.cli(&["suspend", "dns"]).success();
    verdict("60s").success();
    ship("2");
    fails_with("the change is not applied");
    node.cli(&["resume", "dns"]).success();
    verdict("60s").success();

    vendor.switch_to(&node.dir.join("an-image-without-manifests"));
    fails_with("only carried over");
    vendor.switch_to(&vendor.release(&[
        ("manifests/dns.yaml", b""),
        ("manifests/proxy.yaml", yaml(&[map("proxy", "1")]).as_bytes()),
    ]));
    fails_with("dns.yaml");
    ship("2");
    verdict("60s").success();

    let tune = json!({"target": {"kind": "Deployment", "name": "coredns"}, "merge": {"spec": {"minReadySeconds": 1}}});
    write(node, "tune", &[crate::layers::patch("tune", tune)]);
    node.dir.write("server/manifests/coredns.yaml.skip", "");
    set_available(&cluster, "coredns", false);
    fails_with("Deployment default/coredns: 0 of 1");
    set_available(&cluster, "coredns", true);
    verdict("60s").success();
}

#[test]
fn the_gate_judges_the_release_that_another_controller_runs() {
    with_agent(1, |node, name| {
        let (cluster, archive) = (&node.cluster, archive(&[workload("Deployment", name, "web")]));
        put(
            node,
            name,
            &[annotated(helm_chart(name, &archive), "helmcharts.helm.cattle.io/unmanaged", "true")],
        );
        gate(node, "1s", &[name]).exits(1).says("its release is not deployed");
        let repo = ChartRepo::start();
        cluster.helm(&["install", name, &repo.add(&archive), "--namespace=default"]).success();
        set_available(cluster, name, false);
        gate(node, "1s", &[name]).exits(1).says(&format!("Deployment default/{name}: 0 of 1"));
        set_available(cluster, name, true);
        gate(node, "60s", &[name]).success();
    });
}
