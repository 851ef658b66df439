//! An upgrade that cannot work does not stay half applied.

use super::*;

fn with_memory(name: &str, memory: &str) -> Value {
    let mut deployment = workload("Deployment", name, "web");
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"limits": {"memory": memory}});
    deployment
}

on_both_helms!(a_refusal_that_can_be_foreseen_changes_nothing);
fn a_refusal_that_can_be_foreseen_changes_nothing(node: &Node, name: &str) {
    let (cluster, added) = (&node.cluster, &format!("{name}-added"));
    let set =
        |service: &str| with(workload("StatefulSet", name, "db"), json!({"spec": {"serviceName": service}}));
    let port = |port: u32| service(name, json!({"ports": [{"port": port}]}));
    let release = |value: &str, rest: &[Value]| [chart(name, &[&[map(name, value)], rest].concat())];
    let good = [port(80), with_memory(name, "64Mi"), set("a")];
    put(node, name, &release("1", &good));

    let memory = "spec.template.spec.containers[0].resources.limits.memory is not a quantity";
    for (objects, words) in [
        (
            vec![port(80), with_memory(name, "64MB"), set("a")],
            [&*format!("Deployment default/{name}:"), memory],
        ),
        (
            [&good[..], &[with_memory(added, "1K")]].concat(),
            [&*format!("Deployment default/{added}:"), memory],
        ),
        (vec![port(99999), good[1].clone(), set("a")], ["spec.ports[0].port", "between 1 and 65535"]),
        (
            vec![port(80), good[1].clone(), set("b")],
            [&*format!("StatefulSet default/{name}:"), "is immutable"],
        ),
    ] {
        write(node, name, &release("2", &objects));
        wait_trouble(node, name, &[&["Failed UpgradeFailed"], &words[..]].concat());
        assert_eq!(cluster.field(&cm(name), "/data/key"), "1");
        assert_eq!(revisions(cluster, name), ["deployed"]);
    }

    // The message says to delete it, so no repair may bring the old one back.
    cluster.delete(&format!("StatefulSet default/{name}"));
    node.cli(&["reconcile", &format!("helmchart/default/{name}")]).success();
    cluster.wait_field(&format!("StatefulSet default/{name}"), "/spec/serviceName", "b");
    wait(node, name);
}

#[test]
fn a_file_names_the_field_of_a_bad_quantity() {
    with_agent(1, |node, name| {
        write(node, name, &[with_memory(name, "64MB")]);
        wait_trouble(node, name, &["containers[0].resources.limits.memory is not a quantity"]);
        put(node, name, &[with_memory(name, "64M")]);
    });
}

#[test]
fn an_error_that_might_pass_goes_back_after_the_timeout() {
    let cluster = Cluster::start();
    let (node, proxy) = (cluster.node(), cluster.proxy());
    node.connect_through(&proxy);
    node.start(&[]);
    proxy.inject_when(Fault::Status(500), |request| request.is_write() && request.path.contains("/services"));
    let guarded = |via: Via, name: &str, objects: &[Value]| -> Vec<Value> {
        let directives = json!({"manifestd.io/on-failure": "rollback", "manifestd.io/timeout": "3s"});
        let guard = |object| with(object, json!({"metadata": {"annotations": directives}}));
        via.wrap(name, objects).into_iter().map(guard).collect()
    };
    for (via, name) in [(Via::File, "plain"), (Via::Chart, "charted")] {
        put(&node, name, &guarded(via, name, &[map(name, "1")]));
        write(&node, name, &guarded(via, name, &[map(name, "2"), service(name, json!({}))]));
        wait_trouble(&node, name, &["Failed RolledBack"]);
        cluster.wait_field(&cm(name), "/data/key", "1");
    }
    let history = revisions(&cluster, "charted");
    assert!(
        history.iter().filter(|status| *status == "failed").count() > 1,
        "it is retried first: {history:?}"
    );
    assert_eq!(history.last().unwrap(), "deployed");
}
