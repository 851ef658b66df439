//! The benchmarks. Each contender gets an equal cluster and is timed by the same instrument.

mod commands;
mod footprint;
mod latency;
mod layers;
mod measure;
mod recovery;
mod revisions;
mod sites;
mod throughput;
mod workload;

use std::fs;
use std::process::ExitCode;

use manifestd_integration::{Cluster, Options, agent_binary, tools};

/// A name, what it measures, and how.
type Row = (&'static str, &'static str, fn(&mut Bench));

const ROWS: [Row; 25] = [
    ("file", "One small file, until its object can be read", latency::file),
    ("edit", "An edit of a small file, until it can be read; then the same amid bulk work", latency::edit),
    ("busy", "One small file, while files of five ConfigMaps are applied in bulk", latency::busy),
    ("bulk", "Files of five ConfigMaps, cold and then unchanged", throughput::bulk),
    ("prometheus", "kube-prometheus, cold", throughput::prometheus),
    ("change", "One object changed in a big file", latency::change),
    ("patch", "One of 50 patches on 500 vendor objects is edited", layers::patch),
    ("preflight", "Preflight of an upgrade of 20 charts", layers::preflight),
    ("commit", "An edit of one of many files, with its commit", revisions::commit),
    ("deploy", "A deploy of many files, of which one has changed", revisions::deploy),
    ("diff", "A diff of the files of the bulk row, all unchanged", throughput::diff),
    ("check", "A check of 57 MiB of YAML", throughput::check),
    ("commands", "Each command, on small, large and real sites", commands::commands),
    ("drift", "An edited or deleted object, until it is repaired", latency::drift),
    ("chart", "A small chart, until it is Ready", latency::chart),
    ("charts", "Many small charts, cold, and then a restart", throughput::charts),
    ("failover", "A node ends, until another has repaired drift and installed a chart", recovery::failover),
    ("outage", "The API server is launched again, until a file and a chart have caught up", recovery::outage),
    ("memory", "Resident memory at rest", footprint::memory),
    ("peak", "Resident memory during and after an upgrade of eight large charts", footprint::peak),
    ("rest", "Writes and CPU at rest", footprint::rest),
    ("size", "The stripped binary", footprint::size),
    ("tenfold", "Ten times the files of the bulk row", throughput::tenfold),
    ("unmanaged", "Memory beside objects that others manage", footprint::unmanaged),
    ("edits", "Memory and store over many edits", footprint::edits),
];

pub struct Bench {
    scale: f64,
    missed: usize,
}

/// Exits with 1 if a target is missed.
pub fn run(mut args: &[&str]) -> ExitCode {
    let (mut bench, mut rows) = (Bench { scale: 1.0, missed: 0 }, Vec::new());
    while let [arg, rest @ ..] = args {
        args = rest;
        if let Some(row) = ROWS.iter().find(|row| row.0 == *arg) {
            rows.push(*row);
        } else if *arg == "--list" {
            ROWS.iter().for_each(|(name, what, _)| println!("{name:12}{what}"));
            return ExitCode::SUCCESS;
        } else if let ("--scale", Some(Ok(scale @ 0.001..=100.0))) = (*arg, rest.first().map(|it| it.parse()))
        {
            (bench.scale, args) = (scale, &rest[1..]);
        } else {
            eprintln!(
                "bench: {arg} is neither a row (see --list) nor --scale with a factor from 0.001 to 100"
            );
            return ExitCode::from(2);
        }
    }
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    println!(
        "{} on Kubernetes {}, {} cores of {}, scale {}",
        agent_binary().display(),
        tools::kubernetes_version(),
        std::thread::available_parallelism().map_or(1, usize::from),
        model.map_or("an unknown processor", |(_, name)| name),
        bench.scale,
    );
    for (name, what, row) in if rows.is_empty() { ROWS.to_vec() } else { rows } {
        println!("\n{name}: {what}");
        row(&mut bench);
    }
    println!("\nTargets missed: {}", bench.missed);
    ExitCode::from(u8::from(bench.missed > 0))
}

impl Bench {
    /// An amount of work, at this run's scale.
    fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale).round() as usize).max(2)
    }

    fn cluster(&self) -> Cluster {
        Cluster::start_with(Options { stock: true, ..Options::default() })
    }

    /// A figure with no target.
    fn show(&self, what: &str, value: f64, unit: &str) {
        println!("  {what:54}{} {unit}", figure(value, unit));
    }

    /// A figure that should not exceed `limit`.
    fn judge(&mut self, what: &str, value: f64, unit: &str, limit: f64) {
        self.missed += usize::from(value > limit);
        let verdict = if value > limit { "MISSED" } else { "met" };
        println!("  {what:54}{} {unit:9}target {limit} {unit}: {verdict}", figure(value, unit));
    }
}

fn figure(value: f64, unit: &str) -> String {
    let decimals = match unit {
        "writes" => 0,
        "x" | "%" => 3,
        "s" => 2,
        _ => 1,
    };
    format!("{value:9.decimals$}")
}
