//! Every command as an operator runs it, on sites of several sizes. `$MANIFESTD_BENCH_SITES` picks some, such as
//! `10,real`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use manifestd_integration::{AgeKey, Node, agent_binary, config_map};

use super::Bench;
use super::measure::{cpu_seconds, timed_to_exit};
use super::sites::{Recipe, TREE, set_region, write};

/// Times the steps on one site.
struct Tour<'a> {
    node: &'a Node,
    /// In seconds.
    times: Vec<(&'static str, f64)>,
}

pub fn commands(bench: &mut Bench) {
    let usual = bench.scaled(100);
    let recipe = |word: &str| word.parse().map_or(Recipe::Real, Recipe::Apps);
    let recipes = match std::env::var("MANIFESTD_BENCH_SITES") {
        Ok(words) => words.split(',').map(recipe).collect(),
        Err(_) => {
            vec![Recipe::Apps(bench.scaled(10)), Recipe::Apps(usual), Recipe::Apps(usual * 10), Recipe::Real]
        }
    };
    let mut by_size = BTreeMap::new();
    for recipe in recipes {
        println!("  {:54}{:>9}    {:>12}", recipe.title(), "took", "daemon's CPU");
        let times = visit(bench, &recipe);
        if let Recipe::Apps(count) = recipe {
            by_size.insert(count, times);
        }
    }
    if let (Some(small), Some(big)) = (by_size.get(&usual), by_size.get(&(usual * 10))) {
        println!("  growth with ten times the apps");
        for ((step, small), (_, big)) in small.iter().zip(big) {
            bench.judge(step, big / small, "x", 10.0);
        }
    }
}

fn visit(bench: &Bench, recipe: &Recipe) -> Vec<(&'static str, f64)> {
    let node = &bench.cluster().node();
    let key = AgeKey::generate();
    let _repositories = recipe.write(node, &key);
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    let mut tour = Tour { node, times: Vec::new() };
    tour.without_a_daemon();
    node.copy_in(&node.dir.join(TREE), ".");
    tour.start("the first start, until wait returns");
    tour.at_rest();
    tour.change_one_file();
    // Without a kubelet, the workloads of real charts pass no trial.
    tour.change_a_variable(matches!(recipe, Recipe::Apps(_)));
    tour.remove_a_file();
    node.stop();
    tour.start("a restart, until wait returns");
    node.stop();
    tour.embed();
    tour.times
}

impl Tour<'_> {
    fn without_a_daemon(&mut self) {
        self.run("check", &["check", TREE], 0);
        self.run("bundle", &["bundle", TREE, "--into", "bundle"], 0);
        self.run("render", &["render", TREE, "--static-dir", "bundle", "--offline"], 0);
        self.run("render --images", &["render", TREE, "--images", "--static-dir", "bundle", "--offline"], 0);
    }

    fn at_rest(&mut self) {
        // The routine events and outcomes of the start come behind `wait`.
        std::thread::sleep(Duration::from_secs(3));
        self.run("wait", &["wait"], 0);
        self.run("status", &["status"], 0);
        self.run("status of one", &["status", "edited"], 0);
        self.run_to_any_end("status --health", &["status", "--health"]);
        self.run("vars", &["vars"], 0);
        self.run("diff --tree, no change", &["diff", "--tree", TREE], 0);
        self.run("preflight of all", &["preflight"], 0);
        self.run("deploy, no change", &["deploy", TREE], 0);
        self.run("suspend --all", &["suspend", "--all"], 0);
        self.run("resume --all", &["resume", "--all"], 0);
        self.run("wait after that", &["wait"], 0);
    }

    fn change_one_file(&mut self) {
        write(self.node, "edited.yaml", &config_map("edited", "second"));
        self.run("one file: diff", &["diff", &format!("{TREE}/edited.yaml")], 1);
        self.run("one file: diff --tree", &["diff", "--tree", TREE], 1);
        self.run("one file: preflight --tree", &["preflight", "--tree", TREE], 0);
        self.run("one file: deploy", &["deploy", TREE], 0);
        self.expect("edited", "second");
        self.run("history", &["history"], 0);
        self.run("history of one", &["history", "edited"], 0);
        self.run("one file: rollback", &["rollback", "edited"], 0);
        self.expect("edited", "first");
        self.run("one file: resume", &["resume", "edited"], 0);
        self.run("one file: wait", &["wait"], 0);
        self.expect("edited", "second");
    }

    fn change_a_variable(&mut self, can_pass_a_trial: bool) {
        set_region(self.node, "south");
        self.run("a variable: diff --tree", &["diff", "--tree", TREE], 1);
        self.run("a variable: preflight --tree", &["preflight", "--tree", TREE], 0);
        if can_pass_a_trial {
            self.run("a variable: deploy", &["deploy", TREE], 0);
            self.expect("chart-0", "south");
        } else {
            self.node.copy_in(&self.node.dir.join(TREE).join("variables.yaml"), "variables.yaml");
            self.run("a variable: wait after an edit", &["wait"], 0);
        }
        self.run("a variable: rollback --all", &["rollback", "--all"], 0);
        self.run("a variable: resume --site", &["resume", "--site"], 0);
        self.run("a variable: wait", &["wait"], 0);
    }

    fn remove_a_file(&mut self) {
        self.node.remove("removed.yaml");
        self.run("a removed file: wait", &["wait"], 0);
        self.run("a removed file: prune", &["prune", "removed", "--yes"], 0);
        assert!(!self.node.cluster.exists("ConfigMap default/removed"));
    }

    /// Through the example of the Rust API, if that lies beside the agent.
    fn embed(&mut self) {
        let example = agent_binary().with_file_name("examples").join("embed");
        if !example.exists() {
            return println!("    no Rust API: build the example `embed` with the agent's profile");
        }
        let node = self.node;
        node.set_binary(&example);
        let started = Instant::now();
        node.start_command(node.command(&[&node.dir.to_string_lossy()]));
        node.wait_log("up, with");
        self.note(
            "Agent::start, until Agent::wait for one returns",
            started.elapsed().as_secs_f64(),
            cpu_seconds(node.pid()),
        );
    }

    fn start(&mut self, step: &'static str) {
        let started = Instant::now();
        self.node.start(&[]);
        self.node.wait_listening();
        timed_to_exit(self.node.command(&["wait", "--timeout=1h"]), &[0]);
        self.note(step, started.elapsed().as_secs_f64(), cpu_seconds(self.node.pid()));
    }

    fn run(&mut self, step: &'static str, args: &[&str], code: i32) {
        self.time(step, args, &[code]);
    }

    fn run_to_any_end(&mut self, step: &'static str, args: &[&str]) {
        self.time(step, args, &[0, 1]);
    }

    fn time(&mut self, step: &'static str, args: &[&str], codes: &[i32]) {
        let spent = || if self.node.is_running() { cpu_seconds(self.node.pid()) } else { 0.0 };
        let before = spent();
        let seconds = timed_to_exit(self.node.command(args), codes).seconds;
        self.note(step, seconds, spent() - before);
    }

    /// `cpu` includes the daemon's helm and kustomize.
    fn note(&mut self, step: &'static str, seconds: f64, cpu: f64) {
        println!("    {step:52}{:9.0} ms {:9.0} ms", seconds * 1000.0, cpu * 1000.0);
        self.times.push((step, seconds));
    }

    fn expect(&self, name: &str, value: &str) {
        assert_eq!(self.node.cluster.field(&format!("ConfigMap default/{name}"), "/data/key"), value);
    }
}
