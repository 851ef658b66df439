//! The health of custom resources, and of what is idle on purpose.

use super::*;

/// Creates a kind of the group `NAME.test` whose CRD has a Ready column. Returns what makes its object `name`.
fn reporting_kind(cluster: &Cluster, name: &str) -> impl Fn(u32) -> Value + use<> {
    let mut definition = crd(name, &[]);
    let version = &mut definition["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    version["subresources"] = json!({"status": {}});
    version["additionalPrinterColumns"] =
        json!([{"name": "Ready", "type": "string", "jsonPath": ".status.up"}]);
    cluster.create(definition);
    cluster
        .wait_object(&crd_of(name), "be established", |it| condition(it, "Established")["status"] == "True");
    let name = name.to_owned();
    move |size| object(&format!("{name}.test/v1"), "Widget", &name, json!({"spec": {"size": size}}))
}

/// Waits for `generation` of the object, and gives it a status with this one condition.
fn report(cluster: &Cluster, name: &str, generation: u32, condition: Value) {
    let path = format!("/apis/{name}.test/v1/widgets/{name}");
    let live = || cluster.request("GET", &path, &Value::Null).body;
    eventually("the generation", live, |live| live["metadata"]["generation"] == generation);
    let patch = json!({"status": {"conditions": [condition]}}).to_string();
    let sent = cluster.try_request(
        "PATCH",
        &format!("{path}/status"),
        "application/merge-patch+json",
        patch.as_bytes(),
    );
    sent.unwrap().success();
}

fn is(name: &str, status: &str, generation: u32) -> Value {
    json!({"type": name, "status": status, "observedGeneration": generation})
}

#[test]
fn a_custom_resource_is_awaited_until_its_controller_reports_on_this_generation() {
    with_agent(1, |node, name| {
        for (via, name) in [(Via::File, &format!("{name}-file")), (Via::Chart, &format!("{name}-chart"))] {
            let (cluster, widget) = (&node.cluster, reporting_kind(&node.cluster, name));
            write(node, name, &awaited(via, name, &[widget(1)]));
            wait_trouble(node, name, &["no controller has reported on it"]);
            report(cluster, name, 1, is("Ready", "True", 1));
            wait(node, name);

            write(node, name, &awaited(via, name, &[widget(2)]));
            wait_trouble(node, name, &["has not seen the latest change"]);
            report(cluster, name, 2, is("Programmed", "True", 2));
            wait(node, name);

            // Ready stays, and the gate looks again.
            report(cluster, name, 2, is("Programmed", "False", 2));
            gate(node, "1s", &[name]).exits(1).says("Programmed is False");
            let shown = node.cli(&["status", "--health", name]).exits(1);
            shown.says(&format!("Widget {name}")).says("Progressing").says("Programmed is False");

            // On an object, also in a chart, it needs no `wait`.
            let exact = annotated(widget(3), "manifestd.io/wait-for", "condition=Programmed=False");
            write(node, name, &via.wrap(name, &[exact]));
            report(cluster, name, 3, is("Programmed", "True", 3));
            wait_trouble(node, name, &["Programmed is True"]);
            report(cluster, name, 3, is("Programmed", "False", 3));
            gate(node, "60s", &[name]).success();
        }
    });
}

#[test]
fn only_a_stall_of_the_latest_generation_rolls_back() {
    with_agent(1, |node, name| {
        let (cluster, widget) = (&node.cluster, reporting_kind(&node.cluster, name));
        write(node, name, &rolling_back(widget(1), "1h"));
        report(cluster, name, 1, is("Ready", "True", 1));
        wait(node, name);
        report(cluster, name, 1, is("Stalled", "True", 1));

        write(node, name, &rolling_back(widget(2), "1h"));
        wait_trouble(node, name, &["Pending Progressing", "has not seen the latest change"]);
        holds_for(
            A_WHILE,
            "that the fix stays",
            || reports(node, name),
            |all| all[0]["reason"] == "Progressing",
        );
        report(cluster, name, 2, is("Stalled", "True", 2));
        wait_trouble(node, name, &["Failed RolledBack", "Stalled is True"]);
    });
}

#[test]
fn what_is_idle_on_purpose_is_healthy_with_a_note() {
    with_agent(1, |node, name| {
        let cluster = &node.cluster;
        let late = json!({"provisioner": "example.com/local", "volumeBindingMode": "WaitForFirstConsumer"});
        cluster.create(object("storage.k8s.io/v1", "StorageClass", name, late));
        let class = name;
        for (via, name) in [(Via::File, &format!("{name}-file")), (Via::Chart, &format!("{name}-chart"))] {
            let parked = job(name, "none", json!({"suspend": true}));
            let paused = with(workload("Deployment", name, "web"), json!({"spec": {"paused": true}}));
            write(node, name, &awaited(via, name, &[claim(name, class), parked, paused]));
            set_available(cluster, name, false);
            wait_trouble(node, name, &["0 of 1 pods are available, and it is paused"]);
            set_available(cluster, name, true);
            wait(node, name);
            node.cli(&["reconcile", &format!("addon/{name}")]).success();
            gate(node, "60s", &[name]).success();
            for words in
                [["PersistentVolumeClaim", "first consumer"], ["Job", "suspended"], ["Deployment", "paused"]]
            {
                wait_note(node, name, &words);
            }
            let shown = node.cli(&["status", "--health", name, "-o", "json"]).success().json();
            let rows =
                shown["items"].as_array().unwrap().iter().filter_map(|it| it["health"].as_array()).flatten();
            assert_eq!(rows.map(|row| text(&row["health"])).collect::<Vec<_>>(), ["Idle"; 3], "{shown}");

            let path = format!("/api/v1/namespaces/default/persistentvolumeclaims/{name}");
            set_status(cluster, &path, json!({"phase": "Bound"}));
            eventually("the claim's note to go", || notes(node, name), |notes| notes.len() == 2);
        }
    });
}
