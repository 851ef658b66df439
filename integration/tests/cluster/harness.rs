//! The harness's own instruments, tried with kubectl and helm: a fault that is never injected, or a write
//! that is never counted, would let other tests pass for nothing.

use std::process::Command;

use manifestd_integration::*;

static CLUSTER: Shared<Cluster> = Shared::new(Cluster::start);

fn kubectl_as(node: &Node, args: &[&str]) -> Command {
    let mut kubectl = node.cluster.command(&tools::kubectl());
    kubectl.env("KUBECONFIG", &node.kubeconfig).args(args);
    kubectl
}

#[test]
fn a_nodes_writes_are_counted() {
    let node = CLUSTER.get().node();
    let writes = node.writes_during(|| {
        run(&mut kubectl_as(&node, &["create", "configmap", "counted", "--dry-run=server"])).success();
        run(&mut kubectl_as(&node, &["create", "configmap", "counted"])).success();
        node.cluster.patch("ConfigMap default/counted", json!({"data": {"by": "the administrator"}}));
        run(&mut kubectl_as(&node, &["get", "configmap", "counted"])).success();
    });
    let writes: Vec<_> = writes.iter().map(|write| (&*write.verb, &*write.name)).collect();
    assert_eq!(writes, [("create", "counted")]);
}

#[test]
fn the_proxy_injects_faults() {
    let cluster = CLUSTER.get();
    let (node, proxy) = (cluster.node(), cluster.proxy());
    node.connect_through(&proxy);
    let create = |name| run(&mut kubectl_as(&node, &["create", "configmap", name, "--request-timeout=3s"]));
    for (fault, symptom) in
        [(Fault::Status(500), "injected"), (Fault::Cut, "EOF"), (Fault::Timeout, "exceeded")]
    {
        proxy.inject_when(fault, Request::is_write);
        create("proxied").exits(1).says(symptom);
        proxy.heal();
    }
    assert!(!cluster.exists("ConfigMap default/proxied"));
    proxy.inject_when(Fault::LoseAnswer, Request::is_write);
    create("proxied").exits(1);
    assert!(cluster.exists("ConfigMap default/proxied"));
    proxy.heal();

    let watch = kubectl_as(&node, &["get", "--raw", "/api/v1/namespaces/default/configmaps?watch=true"]);
    let mut watch = Process::spawn(watch, &node.dir.join("watch.log"));
    wait_until("the watch to deliver", || watch.log().contains("proxied"));
    proxy.inject(Fault::ExpireWatches);
    watch.wait();
    assert!(watch.log().contains(r#""code":410"#), "{}", watch.log());
}

#[test]
fn the_webhook_rejects() {
    let cluster = CLUSTER.get();
    let webhook = Webhook::start(&cluster, &["services"]);
    let create = || cluster.kubectl(&["create", "service", "clusterip", "judged", "--tcp=80"]);
    webhook.reject_all("not today");
    create().exits(1).says("not today");
    webhook.admit_all();
    create().success();
}

#[test]
fn helm_installs_from_the_repo() {
    let (cluster, repo) = (CLUSTER.get(), ChartRepo::start());
    repo.add(&Chart::simple("app", "1.0.0"));
    repo.add(&Chart::simple("app", "1.1.0"));
    cluster.helm(&["install", "from-repo", "app", "--repo", repo.url(), "--set", "key=set"]).success();
    let data = cluster.field("ConfigMap default/from-repo", "/data");
    assert_eq!(data, json!({"key": "set", "version": "1.1.0", "values": r#"{"key":"set"}"#}));
}

/// Every Debian has perl, and no test declares it.
#[test]
fn a_program_that_is_neither_fetched_nor_asked_for_is_not_run() {
    let node = Cluster::stopped(Options::default()).node();
    for command in [node.cluster.command(&tools::kubectl()), node.command(&[])] {
        let mut look = Command::new("sh");
        look.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let found = run(look.args(["-c", "command -v sed; command -v perl"])).stdout;
        assert!(found.contains("sed") && !found.contains("perl"), "{found}");
    }
    let refusal =
        |attempt: fn()| *std::panic::catch_unwind(attempt).unwrap_err().downcast::<String>().unwrap();
    assert!(refusal(|| drop(run(Command::new("perl").env_clear().arg("-v")))).contains("may lack perl"));
    assert!(refusal(|| drop(programs::optional("perl"))).contains("may lack perl"));
}

#[test]
fn the_test_command_hides_the_other_programs_of_the_machine() {
    require!(programs::is_restricted(), "needs to be run by integration/test");
    assert_eq!(std::env::var_os("PATH"), Some(programs::test_path()));
    run(Command::new("sh").args(["-ec", "rsync --version; openssl version; ! command -v perl"])).success();
}
