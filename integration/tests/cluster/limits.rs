//! One bad thing fails alone, in bounded memory. See docs/reference/limits.md.

use std::net::TcpListener;
use std::process::Command;

use crate::common::*;

/// Of the daemon. Each input below would take several times as much, were it expanded.
const MEMORY_CAP_MIB: u64 = 300;

fn peak_mib(node: &Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

/// An object with `count` small mappings, as JSON.
fn dense(name: &str, count: usize) -> String {
    let maps = r#"{"a":0},"#.repeat(count);
    format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"{name}"}},"x":[{maps}0]}}"#)
}

#[test]
fn inputs_that_would_expand_are_refused() {
    let node = Cluster::start().node();
    node.start(&[]);
    // A daemon that misses the cap by far dies, and spares the machine.
    run(Command::new("prlimit").args(["--data=1500000000", &format!("--pid={}", node.pid())])).success();
    let refused = |name: &str, content: String, says: &str| {
        node.write(format!("{name}.yaml"), content);
        wait_trouble(&node, name, &["Failed", says]);
        assert!(peak_mib(&node) < MEMORY_CAP_MIB, "{name}: {} MiB", peak_mib(&node));
    };
    refused("long", dense("long", 600_000), "limit of 4 MiB");
    refused("dense", dense("dense", 200_000), "limit of 64 MiB in memory");

    let variables = |data: &str| {
        format!("apiVersion: manifestd.io/v1\nkind: Variables\nmetadata: {{name: v}}\ndata: {data}\n")
    };
    node.write("values.yaml", variables(&format!("{{LONG: {}}}", "x".repeat(1 << 20))));
    refused("filled", config_map("filled", &"%{LONG}%".repeat(2000)), "limit of 8 MiB");
    // Each of these is within the limit of a file. They take 420 MiB together.
    for number in 0..60 {
        node.dir.write(
            format!("many/{number}.yaml"),
            (0..7).map(|at| config_map(&format!("many-{number}-{at}"), "%{LONG}%")).collect::<String>(),
        );
    }
    std::fs::rename(node.dir.join("many"), node.path("many")).unwrap();
    let failures = || {
        let status: Value = serde_json::from_str(&node.cli(&["status", "-o", "json"]).stdout).unwrap();
        status["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| text(&it["message"]).contains("the whole site"))
            .count()
    };
    eventually("all but four to be refused", failures, |count| *count == 56);
    assert!(peak_mib(&node) < MEMORY_CAP_MIB, "{} MiB", peak_mib(&node));
    node.remove("many");
    refused(
        "names",
        (0..20_000).map(|number| format!("# %{{N{number}}}%\n")).collect(),
        "limit of 10000 names",
    );
    refused("heavy", variables(&format!("[{}0]", "{a: 0},".repeat(200_000))), "limit of 64 MiB in memory");
    node.write("wide/kustomization.yaml", format!("resources: [{}]", "a,".repeat(1 << 20)));
    wait_trouble(&node, "wide", &["Failed", "limit of 1 MiB"]);
    assert!(peak_mib(&node) < MEMORY_CAP_MIB, "{} MiB", peak_mib(&node));

    let patch = |name: &str, kind: &str, mut spec: Value| {
        spec["target"] = json!({"kind": kind});
        crate::layers::patch(name, spec)
    };
    // Each file has the only objects of its kind.
    let with_objects = |kind: &str, count: usize, patches: Vec<Value>| {
        let objects = (0..count).map(|number| object("v1", kind, &format!("o{number}"), json!({})));
        yaml(&Vec::from_iter(objects.chain(patches)))
    };
    let mut copies = vec![json!({"op": "add", "path": "/x", "value": [{"": {"": {"": {}}}}]})];
    copies.extend(vec![json!({"op": "copy", "from": "/x", "path": "/x/-"}); 20]);
    let doubling = patch("p", "LimitRange", json!({"json": copies}));
    refused("doubling", with_objects("LimitRange", 1, vec![doubling]), "twice the object");
    let many =
        (0..1000).map(|number| patch(&format!("p{number}"), "Endpoints", json!({"merge": {"a": "b"}})));
    refused("product", with_objects("Endpoints", 2000, many.collect()), "limit of 100000 edits");
    let wide = patch("p", "PodTemplate", json!({"merge": {"a": "b".repeat(250 << 10)}}));
    refused("growth", with_objects("PodTemplate", 5000, vec![wide]), "limit of 32 MiB");

    let schema = |count: usize| format!(r#"{{"enum":[{}0]}}"#, "0,".repeat(count));
    for (name, file, content, says) in [
        ("schema", "values.schema.json", schema(8 << 20), "larger than 16 MiB"),
        ("names", &*"n".repeat(1 << 20), "x".into(), "more than 16 KiB"),
        ("crds", "crds/a.json", dense("a", 200_000), "128 MiB in memory"),
        ("values", "values.yaml", dense("a", 200_000), "128 MiB in memory"),
    ] {
        let chart = Chart::simple("app", "1.0.0").file("crds/none.yaml", "# none").file(file, content);
        refused(name, chart.helm_chart(name, json!({})), says);
    }
    put(&node, "good", &[map("good", "one"), chart("good", &[map("of-chart", "one")])]);
}

#[test]
fn a_file_near_the_limit_is_edited_listed_and_rolled_back_within_the_cap() {
    let node = Cluster::start().running_node(&[]);
    // Comments weigh as much in the store as objects do, and spare the API server.
    let mut random = fastrand::Rng::with_seed(1);
    let line: String = std::iter::repeat_with(|| random.alphanumeric()).take(1 << 20).collect();
    let ballast = format!("# {line}\n").repeat(60);
    for version in ["1", "2"] {
        node.write("large.yaml", config_map("large", version) + &ballast);
        wait(&node, "large");
    }
    let history = || node.cli(&["history", "large"]).success().stdout;
    eventually("both contents", history, |listed| listed.contains("changes ConfigMap"));
    node.cli(&["rollback", "large"]).success();
    assert_eq!(node.cluster.field(&cm("large"), "/data/key"), "1");
    assert!(peak_mib(&node) < MEMORY_CAP_MIB, "{} MiB", peak_mib(&node));
}

#[test]
fn what_hangs_delays_nothing_else() {
    let cluster = Cluster::start();
    let (node, proxy, repository) = (cluster.node(), cluster.proxy(), ChartRepo::start());
    node.connect_through(&proxy);
    node.once(&["--helm-processes", "1"]).exits(2);
    node.start(&["--helm-processes", "6"]);
    node.wait_listening();
    put(&node, "old", &[map("old", "one")]);

    // As behind a webhook that never answers.
    proxy.inject_when(Fault::Hold, |request| request.is_write() && request.path.contains("/secrets/hung"));
    for file in 0..40 {
        let secret = |number| object("v1", "Secret", &format!("hung-{file}-{number}"), json!({}));
        write(&node, &format!("secrets-{file}"), &Vec::from_iter((0..10).map(secret)));
    }
    let remote = |name: &str, url: &str| {
        let spec = json!({"metadata": {"namespace": "default"}, "spec": {"repo": url, "chart": "app"}});
        object("helm.cattle.io/v1", "HelmChart", name, spec)
    };
    let silent = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let url = |number: usize| format!("http://{}", silent[number % 3].local_addr().unwrap());
    write(
        &node,
        "hung",
        &Vec::from_iter((0..15).map(|number| remote(&format!("hung-{number}"), &url(number)))),
    );
    wait_until("writes and downloads to hang", || proxy.hits() >= 24 && node.children().len() >= 2);

    repository.add(&Chart::simple("app", "1.0.0"));
    write(&node, "new", &[map("new", "one"), remote("fetched", repository.url())]);
    cluster.patch(&cm("old"), json!({"data": {"key": "drift"}}));
    wait_until("a new file, a new chart and a repair", || {
        assert!(node.children().len() <= 6, "{:?}", node.children());
        ["new", "fetched"].iter().all(|name| cluster.exists(&cm(name)))
            && cluster.field(&cm("old"), "/data/key") == "one"
    });
    assert!(peak_mib(&node) < MEMORY_CAP_MIB, "{} MiB", peak_mib(&node));
}
