//! Random edits under random faults and on three servers, and a long outage on its own.

mod faults;
mod files;
mod judge;
mod servers;
mod site;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use faults::FAULTS;
use files::Files;
use judge::Judge;
use manifestd_integration::*;
use servers::{DEPLOYS, Servers};

use crate::neighbours::{Era, publish_crds};

struct Soak {
    node: Node,
    webhook: Webhook,
    proxy: Proxy,
    disk: Disk,
    files: Files,
    judge: Judge,
    rng: Rng,
}

/// Faults follow each other without a pause for the agent to recover, so their effects pile up.
const FAULTS_PER_ROUND: usize = 4;

/// Long enough that a busy machine does not stretch a slow deploy's pauses beyond it.
const PRUNE_DELAY: Duration = Duration::from_secs(2);

fn set_prune_delay(node: &Node) {
    node.set_env("MANIFESTD_PRUNE_DELAY", format!("{}s", PRUNE_DELAY.as_secs()));
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// The seed fixes the edits and the faults, though not what the agent is doing when one strikes.
#[test]
fn random_edits_under_random_faults() {
    require!(Disk::is_possible(), Disk::NEEDS);
    let seed = setting("MANIFESTD_SOAK_SEED").unwrap_or(1);
    let goal = setting("MANIFESTD_SOAK_FAULTS").map_or(FAULTS.len(), |faults| faults as usize);
    let (disk, mut rng, start) = (Disk::mount(), Rng::with_seed(seed), Instant::now());
    let node = disk.node();
    set_prune_delay(&node);
    seed.is_multiple_of(2).then(|| publish_crds(&node.cluster, Era::Current));
    let proxy = node.cluster.proxy();
    node.connect_through(&proxy);
    let judged = ["configmaps", "deployments", "widgets", "helmcharts", "addons", "secrets"];
    let (webhook, files) = (Webhook::start(&node.cluster, &judged), Files::new(rng.fork(), &node));
    let mut soak = Soak { node, webhook, proxy, disk, files, judge: Judge::default(), rng };
    soak.start_agent();
    soak.judge.check(&soak.node, &soak.files);

    // Dealt like cards. The first deck has one of each, so that even a short run tries every kind.
    let is_one_run = setting("MANIFESTD_SOAK_ONE_RUN").is_some();
    let kinds: Vec<_> =
        FAULTS.into_iter().filter(|fault| !is_one_run || !faults::restarts(fault.0)).collect();
    let mut memory = Vec::new();
    let (mut deck, mut counts, mut round) = (kinds.clone(), BTreeMap::<_, usize>::new(), 0);
    soak.rng.shuffle(&mut deck);
    while counts.values().sum::<usize>() < goal {
        round += 1;
        println!(
            "seed {seed}, round {round}, {} faults, {:.0?}",
            counts.values().sum::<usize>(),
            start.elapsed()
        );
        seed.is_multiple_of(5).then(|| soak.files.crowd_with_charts(&soak.node));
        for _ in 0..FAULTS_PER_ROUND {
            if deck.is_empty() {
                deck = kinds.iter().flat_map(|fault| std::iter::repeat_n(*fault, fault.1)).collect();
                soak.rng.shuffle(&mut deck);
            }
            let (name, _, inject) = deck.pop().unwrap();
            let met = inject(&mut soak);
            *counts.entry(name).or_default() += usize::from(met);
            let story = std::mem::take(&mut soak.files.story).join("; ");
            println!("  {name}{}: {story}", if met { "" } else { " (missed)" });
        }
        soak.judge.check(&soak.node, &soak.files);
        soak.node.settle();
        memory.push(resident_kib(&soak.node));
    }
    is_one_run.then(|| assert_flat(&mut memory));
    soak.judge.check(&soak.node, &soak.files);
    soak.node.stop();
    assert!(!soak.node.log().contains("panicked"), "the agent panicked");
    let faults: usize = counts.values().sum();
    println!("seed {seed}: {faults} faults in {round} rounds and {:.0?}: {counts:#?}", start.elapsed());
}

fn resident_kib(node: &Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// The first quarter is for warming up.
fn assert_flat(memory: &mut [u64]) {
    let median = |part: &mut [u64]| *part.select_nth_unstable(part.len() / 2).1;
    let quarters: Vec<_> = memory.chunks_mut(memory.len().div_ceil(4)).map(median).collect();
    println!("anonymous memory in KiB, by quarter: {quarters:?}");
    assert!(quarters.iter().skip(2).all(|late| *late <= quarters[1] + 4096), "memory grows");
}

#[test]
fn a_kill_while_the_history_is_written_leaves_it_whole() {
    let node = Cluster::start().running_node(&[]);
    node.write("ballast.yaml", "# first\n");
    let history = || node.cli(&["history", "ballast"]).success().stdout;
    node.settle();
    eventually("the first content to be kept", history, |it| it.contains("(in force)"));
    // A clean stop flushes the store.
    node.restart(&[]);
    let mut rng = Rng::with_seed(1);
    wait_until("a kill to meet a write", || {
        node.settle();
        let met = faults::kill_while_history_is_written(&node, &mut rng);
        node.start(&[]);
        met
    });
    node.settle();
    let history = eventually("the content to be kept after all", history, |it| it.contains("(in force)"));
    assert!(history.lines().count() > 2 && !history.contains("cannot be read"), "{history}");
    let sizes = || {
        let files = crate::common::files_under(&node.state_dir.join("store-2/contents"));
        files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).collect::<Vec<_>>()
    };
    eventually("no half-written content", sizes, |sizes| {
        sizes.iter().all(|size| *size == 8 || *size > 1 << 20)
    });
}

#[test]
fn random_edits_on_three_servers() {
    let seed = setting("MANIFESTD_SOAK_SEED").unwrap_or(1);
    // A round that waits for a Lease to expire takes as long as some 25 faults.
    let rounds = setting("MANIFESTD_SOAK_FAULTS").map_or(0, |faults| faults as usize / 25).max(DEPLOYS.len());
    let (mut rng, mut judge) = (Rng::with_seed(seed), Judge::default());
    let cluster = Cluster::start_with(Options { audit: false, ..Options::default() });
    (!seed.is_multiple_of(2)).then(|| publish_crds(&cluster, Era::Current));
    // It never runs. Its directory is what gets deployed.
    let source = cluster.node();
    let mut files = Files::new(rng.fork(), &source);
    let mut servers = Servers::start(&source, &files.site, rng.fork());
    judge.check(&servers.nodes[0], &files);

    for (round, (name, deploy)) in (1..=rounds).zip(DEPLOYS.iter().cycle()) {
        files.move_through_chart(&source);
        if rng.bool() {
            files.site.upgrade(&source);
            files.story.push("vendor upgrade".into());
            servers.release = files.site.release().into();
        }
        for _ in 0..rng.u8(2..=5) {
            files.edit(&source);
        }
        let story = std::mem::take(&mut files.story).join("; ");
        println!("seed {seed}, three servers, round {round}, {name}: {story}");
        deploy(&mut servers, &mut |running| judge.check(running, &files));
        judge.check(&servers.nodes[0], &files);
        servers.wait_agreed();
    }
    judge.check(&servers.nodes[0], &files);
    for node in &servers.nodes {
        node.stop();
        assert!(!node.log().contains("panicked"), "the agent of {} panicked", node.name);
    }
}

#[test]
fn catches_up_after_an_outage_that_outlasts_the_leases() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let chart = |value| Chart::simple("app", "1.0.0").helm_chart("chart", json!({"set": {"key": value}}));
    node.write("plain.yaml", config_map("edited", "before") + &config_map("dropped", "before"));
    node.write("chart.yaml", chart("before"));
    node.start(&[]);
    node.settle();

    cluster.stop_api_server();
    node.write("plain.yaml", config_map("edited", "after"));
    node.write("new.yaml", config_map("new", "after"));
    node.write("chart.yaml", chart("after"));
    node.wait_log("lost the Lease");
    cluster.start_api_server();

    let keys = || -> Vec<_> {
        cluster.list("ConfigMap default").iter().map(|it| it["data"]["key"].clone()).collect()
    };
    eventually("the agent to catch up", keys, |keys| keys == &["after"; 3]);
}
