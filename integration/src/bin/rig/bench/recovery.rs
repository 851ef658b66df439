//! How long work stands still when a node or the API server goes away.

use std::thread::sleep;
use std::time::{Duration, Instant};

use manifestd_integration::{Chart, Node, config_map, json, wait_until};

use super::Bench;
use super::workload::*;

/// Long enough for a doubling backoff to pass ten seconds, and for the Leases to lapse.
const OUTAGE: Duration = Duration::from_secs(35);

pub fn failover(bench: &mut Bench) {
    for (how, end, limit) in [("a clean stop", Node::stop as fn(&Node), 2.0), ("SIGKILL", Node::kill, 20.0)] {
        let cluster = bench.cluster();
        let [first, _second] = [(); 2].map(|()| settled_node(&cluster, 1));
        let (watch, drifted) = (cluster.watch(CONFIG_MAPS), bulk_name(0));
        // Also lets the second node see the first renew.
        sleep(Duration::from_millis(fastrand::u64(5000..9000)));
        let start = Instant::now();
        end(&first);
        cluster.patch(&format!("{CONFIG_MAPS}/{drifted}"), json!({"data": {"key": "drifted"}}));
        cluster.apply(Chart::simple("app", "1.0.0").helm_chart("app", json!({"set": {"key": "value"}})));
        let mut missing = vec![drifted, "app".into()];
        let done = watch.until(|object| {
            missing.retain(|name| name != name_of(object) || object["data"]["key"] != "value");
            missing.is_empty()
        });
        bench.judge(&format!("after {how}"), (done - start).as_secs_f64(), "s", limit);
    }
}

pub fn outage(bench: &mut Bench) {
    let cluster = bench.cluster();
    let node = settled_node(&cluster, bench.scaled(100));
    let write = |value| {
        node.write("plain.yaml", config_map("plain", value));
        node.write(
            "app.yaml",
            Chart::simple("app", "1.0.0").helm_chart("app", json!({"set": {"key": value}})),
        );
    };
    write("before");
    node.settle();
    cluster.stop_api_server();
    write("after");
    sleep(OUTAGE);
    // From the launch: the server answers before it calls itself ready.
    let start = Instant::now();
    cluster.start_api_server();
    bench.show("until the server is ready", start.elapsed().as_secs_f64(), "s");
    let is_current = |name| cluster.field(&format!("{CONFIG_MAPS}/{name}"), "/data/key") == "after";
    wait_until("the agent to catch up", || ["plain", "app"].into_iter().all(is_current));
    bench.judge("until the agent has caught up too", start.elapsed().as_secs_f64(), "s", 10.0);
}
