//! Jobs that their TTL removes, the stuck pods of StatefulSets, and claims, under the real controllers.

use super::*;

const BOTH: [(Via, &str); 2] = [(Via::File, "plain"), (Via::Chart, "charted")];

fn dependant_of(via: Via, name: &str) -> [Value; 1] {
    let on = if via == Via::File { format!("addon/{name}") } else { format!("helmchart/default/{name}") };
    [annotated(map(&format!("{name}-app"), "1"), "manifestd.io/depends-on", &on)]
}

/// Stands in for the kubelet.
fn end_pod_of(cluster: &Cluster, job: &str, phase: &str) {
    let pods = || cluster.list(&format!("Pod default?labelSelector=job-name={job}"));
    let is_pending = |pod: &Value| pod["status"]["phase"] == "Pending";
    let pods = eventually("the Job's pod", pods, |pods| pods.iter().any(is_pending));
    let name = text(&pods.iter().find(|pod| is_pending(pod)).unwrap()["metadata"]["name"]);
    cluster.patch(&format!("Pod default/{name}/status"), json!({"status": {"phase": phase}}));
    cluster.wait_gone(&format!("Job default/{job}"));
}

#[test]
fn how_a_job_ended_outlasts_it() {
    let cluster = Cluster::with_controllers();
    let node = cluster.running_node(&[]);
    let fleeting = |name: &str, image| job(name, image, json!({"ttlSecondsAfterFinished": 0}));
    for (via, name) in BOTH {
        write(&node, name, &awaited(via, name, &[fleeting(name, "one")]));
        write(&node, &format!("{name}-app"), &dependant_of(via, name));
        wait_trouble(&node, name, &["has not completed"]);
        end_pod_of(&cluster, name, "Failed");
        wait_trouble(&node, name, &["Failed Unhealthy", "change the Job to run it again"]);
    }
    // These two end while the agent is away. Without `wait`, only the gate asks how.
    put(&node, "lucky", &[fleeting("lucky", "one")]);
    put(&node, "unlucky", &[chart("unlucky", &[fleeting("unlucky", "one")])]);
    node.stop();
    for (name, phase, event) in
        [("lucky", "Succeeded", "Completed"), ("unlucky", "Failed", "BackoffLimitExceeded")]
    {
        end_pod_of(&cluster, name, phase);
        let events = || {
            cluster.names(&format!("Event default?fieldSelector=involvedObject.name={name},reason={event}"))
        };
        eventually("the Job's last event", events, |events| !events.is_empty());
    }
    node.start(&[]);
    gate(&node, "60s", &["lucky"]).success();
    let shown = || node.cli(&["status", "--health", "unlucky"]).text();
    eventually("the failure", shown, |shown| shown.contains("it failed with BackoffLimitExceeded"));

    // Events go after an hour.
    node.stop();
    cluster.request("DELETE", "/api/v1/namespaces/default/events", &Value::Null).success();
    node.start(&[]);
    gate(&node, "60s", &["lucky"]).success();
    gate(&node, "2s", &["unlucky"]).exits(1).says("it failed with BackoffLimitExceeded");
    for (via, name) in BOTH {
        node.cli(&["wait", "--timeout", "2s", &format!("addon/{name}")]).exits(1).says("to run it again");
        assert!(
            !cluster.exists(&cm(&format!("{name}-app"))) && !cluster.exists(&format!("Job default/{name}"))
        );
        write(&node, name, &awaited(via, name, &[fleeting(name, "two")]));
        wait_trouble(&node, name, &["has not completed"]);
        end_pod_of(&cluster, name, "Succeeded");
        cluster.wait_for(&cm(&format!("{name}-app")));
    }
}

#[test]
fn a_fix_replaces_the_pod_of_a_stateful_set_only_if_it_was_never_ready() {
    let cluster = Cluster::with_controllers();
    let node = cluster.running_node(&["--drift=off"]);
    let image = "/spec/containers/0/image";
    for (via, name) in BOTH {
        let pod = format!("Pod default/{name}-0");
        let release = |image| via.wrap(name, &[workload("StatefulSet", name, image)]);
        put(&node, name, &release("broken"));
        cluster.wait_field(&pod, image, "broken");
        put(&node, name, &release("fixed"));
        cluster.wait_field(&pod, image, "fixed");

        let fell_over =
            json!({"type": "Ready", "status": "False", "lastTransitionTime": "2026-01-02T00:00:00Z"});
        let status =
            json!({"phase": "Running", "startTime": "2026-01-01T00:00:00Z", "conditions": [fell_over]});
        cluster.patch(&format!("{pod}/status"), json!({"status": status}));
        let lasting = Lasting::new(&cluster, [&pod]);
        put(&node, name, &release("newer"));
        wait_note(&node, name, &[&format!("kubectl -n default delete pod {name}-0")]);
        lasting.check();
        cluster.delete(&pod);
        eventually("the note to go", || notes(&node, name), Vec::is_empty);

        // A rollout that no file or revision begins, as with `restart-on-change`.
        let set = format!("StatefulSet default/{name}");
        cluster.wait_field(&set, "/status/updatedReplicas", 1);
        wait(&node, name);
        cluster.patch(&set, json!({"spec": {"template": {"metadata": {"annotations": {"restart": "1"}}}}}));
        cluster.wait_field(&pod, "/metadata/annotations/restart", "1");
    }
}

#[test]
fn jobs_stateful_sets_and_claims_on_a_real_node() {
    Kubelet::with(|Kubelet { cluster, .. }| {
        let node = &cluster.running_node(&[]);
        let pod_spec = |object: &mut Value, patch: Value| {
            let container = &mut object["spec"]["template"]["spec"]["containers"][0];
            *container = with(container.take(), patch);
            object["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0.into();
        };
        let migration = |seconds: &str| {
            let mut job = job("migrate", Kubelet::PAUSE_IMAGE, json!({"ttlSecondsAfterFinished": 0}));
            pod_spec(&mut job, json!({"command": ["/usr/bin/sleep", seconds]}));
            awaited(Via::File, "migrate", &[job])
        };
        write(node, "migrate", &migration("no number"));
        write(node, "migrate-app", &dependant_of(Via::File, "migrate"));

        let late = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
        cluster.create(object("storage.k8s.io/v1", "StorageClass", "late", late));
        let volume = json!({"spec": {"storageClassName": "late", "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/var/lib/dumps", "type": "DirectoryOrCreate"}}});
        cluster.create(object("v1", "PersistentVolume", "dumps", volume));
        let database = |image: &str, uses_claim: bool| {
            let mut set = workload("StatefulSet", "db", image);
            pod_spec(&mut set, json!({"imagePullPolicy": "Never"}));
            if uses_claim {
                set["spec"]["template"]["spec"]["volumes"] =
                    json!([{"name": "dumps", "persistentVolumeClaim": {"claimName": "dumps"}}]);
            }
            chart("db", &[set, claim("dumps", "late")])
        };
        put(node, "db", &rolling_back(database(Kubelet::PAUSE_IMAGE, false), "5m"));
        wait_note(node, "db", &["PersistentVolumeClaim default/dumps", "first consumer"]);

        write(node, "db", &rolling_back(database("images.test/absent:1", false), "10s"));
        wait_trouble(node, "db", &["Failed RolledBack"]);
        cluster.wait_event("HelmChart default/db", "deleted the pod db-0");
        cluster.wait_object("Pod default/db-0", "run the earlier image", |pod| {
            pod["spec"]["containers"][0]["image"] == Kubelet::PAUSE_IMAGE
                && condition(pod, "Ready")["status"] == "True"
        });

        put(node, "db", &rolling_back(database(Kubelet::PAUSE_IMAGE, true), "5m"));
        assert_eq!(cluster.field("PersistentVolumeClaim default/dumps", "/status/phase"), "Bound");

        wait_trouble(node, "migrate", &["Failed Unhealthy", "change the Job to run it again"]);
        assert!(!cluster.exists(&cm("migrate-app")));
        write(node, "migrate", &migration("0"));
        gate(node, "120s", &[]).success();
        assert!(cluster.exists(&cm("migrate-app")));
    });
}
