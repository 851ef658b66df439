//! How long one change takes.

use std::thread;
use std::time::Instant;

use manifestd_integration::{Chart, Value, condition, config_map, json, tools};

use super::Bench;
use super::measure::{Samples, timed};
use super::workload::*;

pub fn file(bench: &mut Bench) {
    let cluster = bench.cluster();
    let (node, watch) = (settled_node(&cluster, 1), cluster.watch(CONFIG_MAPS));
    let [mut kubectl, mut bare, mut renamed, mut written] = <[Samples; 4]>::default();
    // In turns, so that all meet the same conditions.
    for round in 0..bench.scaled(200) {
        let name = format!("kubectl-{round}");
        let draft = node.dir.write("draft.yaml", config_map(&name, "value"));
        kubectl.take(|| {
            timed(kubectl_apply(&cluster, &draft));
            arrival(&watch, &name, "value")
        });
        let name = format!("bare-{round}");
        bare.take(|| {
            bare_apply(&cluster, &name);
            arrival(&watch, &name, "value")
        });
        let name = format!("renamed-{round}");
        renamed.take(|| {
            node.write(format!("{name}.yaml"), config_map(&name, "value"));
            arrival(&watch, &name, "value")
        });
        let name = format!("written-{round}");
        written.take(|| {
            node.write_in_place(format!("{name}.yaml"), config_map(&name, "value"));
            arrival(&watch, &name, "value")
        });
    }
    bench.show(
        &format!("kubectl apply --server-side, median of {}", kubectl.count()),
        kubectl.median(),
        "ms",
    );
    bench.show("one bare request, median", bare.median(), "ms");
    for (how, samples, limit) in [("renamed in", renamed, 0.10), ("written in place", written, 0.25)] {
        bench.show(&format!("{how}, median"), samples.median(), "ms");
        bench.show(&format!("{how}, p99"), samples.percentile(99), "ms");
        bench.judge(&format!("{how}, against kubectl"), samples.median() / kubectl.median(), "x", limit);
    }
}

pub fn edit(bench: &mut Bench) {
    let (cluster, files) = (bench.cluster(), bench.scaled(1000));
    let node = settled_node(&cluster, 1);
    node.write("small.yaml", config_map("small", "first"));
    node.settle();
    let (watch, mut round) = (cluster.watch(CONFIG_MAPS), 0);
    let mut in_turns = |[bare, edited]: &mut [Samples; 2]| {
        round += 1;
        let value = format!("v{round}");
        let read = |name| {
            arrival(&watch, name, &value);
            assert_eq!(cluster.field(&format!("{CONFIG_MAPS}/{name}"), "/data/key"), value);
            Instant::now()
        };
        bare.take(|| {
            bare_apply_value(&cluster, "bare", &value);
            read("bare")
        });
        edited.take(|| {
            node.write("small.yaml", config_map("small", &value));
            read("small")
        });
    };
    let [mut idle, mut busy] = <[[Samples; 2]; 2]>::default();
    (0..bench.scaled(200)).for_each(|_| in_turns(&mut idle));
    write_bulk(&node, files);
    thread::scope(|scope| {
        let work = scope.spawn(|| node.cli(&["wait", "--timeout=1h"]).success());
        while busy[0].count() == 0 || !work.is_finished() {
            in_turns(&mut busy);
        }
    });
    for (which, [bare, edited], percent, limit) in
        [("median", idle, 50, 1.3), ("worst amid bulk", busy, 100, 2.0)]
    {
        let (by_hand, by_agent) = (bare.percentile(percent), edited.percentile(percent));
        bench.show(&format!("a bare apply and read, {which}, of {}", bare.count()), by_hand, "ms");
        bench.show(&format!("an edit, {which}"), by_agent, "ms");
        bench.judge("against the bare one", by_agent / by_hand, "x", limit);
    }
}

pub fn busy(bench: &mut Bench) {
    let (cluster, files) = (bench.cluster(), bench.scaled(1000));
    let node = settled_node(&cluster, 1);
    let (watch, mut samples) = (cluster.watch(CONFIG_MAPS), Samples::default());
    write_bulk(&node, files);
    thread::scope(|scope| {
        let work = scope.spawn(|| node.cli(&["wait", "--timeout=1h"]).success());
        while samples.count() == 0 || !work.is_finished() {
            let name = format!("small-{}", samples.count());
            samples.take(|| {
                node.write(format!("{name}.yaml"), config_map(&name, "value"));
                arrival(&watch, &name, "value")
            });
        }
    });
    bench.show(&format!("beside {files} files, median of {}", samples.count()), samples.median(), "ms");
    bench.judge("p99", samples.percentile(99), "ms", 1000.0);
}

pub fn change(bench: &mut Bench) {
    let (cluster, objects) = (bench.cluster(), bench.scaled(1000));
    let content = |value: &str| -> String {
        (0..objects)
            .map(|index| config_map(&bulk_name(index), if index == objects / 2 { value } else { "value" }))
            .collect()
    };
    let node = cluster.node();
    node.write("big.yaml", content("before"));
    node.start(&[]);
    node.settle();
    let (watch, mut samples, changed) = (cluster.watch(CONFIG_MAPS), Samples::default(), content("after"));
    let writes = node.writes_during(|| {
        samples.take(|| {
            node.write("big.yaml", changed);
            arrival(&watch, &bulk_name(objects / 2), "after")
        });
        node.settle();
    });
    let of_objects = writes.iter().filter(|write| write.namespace == "default").count();
    bench.show(&format!("one of {objects}, until it can be read"), samples.median(), "ms");
    bench.judge("to the file's objects", of_objects as f64, "writes", 1.0);
    bench.show("to its Addon and events", (writes.len() - of_objects) as f64, "writes");
}

pub fn drift(bench: &mut Bench) {
    let (cluster, files) = (bench.cluster(), bench.scaled(100));
    let _node = settled_node(&cluster, files);
    let (watch, [mut edited, mut deleted]) = (cluster.watch(CONFIG_MAPS), <[Samples; 2]>::default());
    // Each object once: the agent backs off from a writer that keeps undoing its repairs.
    for file in 0..files {
        let [first, second] = [0, 1].map(|index| bulk_name(file * PER_FILE + index));
        edited.take(|| {
            cluster.patch(&format!("{CONFIG_MAPS}/{first}"), json!({"data": {"key": "drifted"}}));
            arrival(&watch, &first, "value")
        });
        let old = cluster.uid(&format!("{CONFIG_MAPS}/{second}"));
        deleted.take(|| {
            cluster.delete(&format!("{CONFIG_MAPS}/{second}"));
            watch.until(|object| name_of(object) == second && object["metadata"]["uid"] != old)
        });
    }
    for (how, samples) in [("edited", edited), ("deleted", deleted)] {
        bench.judge(&format!("{how}, median of {files}"), samples.median(), "ms", 100.0);
        bench.show(&format!("{how}, p99"), samples.percentile(99), "ms");
    }
}

pub fn chart(bench: &mut Bench) {
    let (cluster, chart, rounds) = (bench.cluster(), Chart::simple("app", "1.0.0"), bench.scaled(20));
    let node = settled_node(&cluster, 1);
    let (watch, archive) = (cluster.watch("HelmChart default"), node.dir.write("app.tgz", chart.archive()));
    let mut steps =
        [("install", 1.5), ("upgrade", 1.5)].map(|(verb, limit)| (verb, limit, <[Samples; 2]>::default()));
    let mut helm_mib = 0.0_f64;
    for round in 0..rounds {
        for (generation, (verb, _, [by_helm, by_agent])) in (1..).zip(&mut steps) {
            let mut helm = cluster.command(&tools::helm());
            helm.arg(&verb).arg(format!("helm-{round}")).arg(&archive).arg(format!("--set=key={verb}"));
            by_helm.take(|| {
                helm_mib = helm_mib.max(timed(helm).peak_mib);
                Instant::now()
            });
            let name = format!("agent-{round}");
            let content = chart.helm_chart(&name, json!({"set": {"key": verb}}));
            by_agent.take(|| {
                node.write(format!("{name}.yaml"), content);
                watch.until(|object| name_of(object) == name && is_ready_at(object, generation))
            });
            assert_eq!(cluster.field(&format!("{CONFIG_MAPS}/{name}"), "/data/key"), *verb);
        }
    }
    for (verb, limit, [by_helm, by_agent]) in steps {
        bench.show(&format!("helm {verb}, median of {rounds}"), by_helm.median(), "ms");
        bench.show(&format!("manifestd {verb}, median"), by_agent.median(), "ms");
        bench.judge(&format!("{verb}, against helm"), by_agent.median() / by_helm.median(), "x", limit);
    }
    bench.show("peak memory of one helm process", helm_mib, "MiB");
}

fn is_ready_at(chart: &Value, generation: u64) -> bool {
    condition(chart, "Ready")["status"] == "True" && chart["status"]["observedGeneration"] == generation
}
