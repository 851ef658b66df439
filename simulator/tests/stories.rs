//! Runs the simulator as `integration/simulate` does.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::thread;

/// Within two minutes on two cores, in a debug build.
const SEEDS: &str = "12";

fn simulate(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_simulate")).args(arguments).output().unwrap()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn stories_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "yaml")).collect()
}

fn replay(story: &Path) -> Output {
    simulate(&["replay", story.to_str().unwrap(), "--show", "none"])
}

#[test]
fn a_seed_gives_the_same_trace_every_time() {
    let trace = |seed| String::from_utf8(simulate(&["replay", seed, "--show", "requests"]).stderr).unwrap();
    let first = trace("5");
    for sign in ["a: PATCH", "b: PATCH", "helm on", "FAULT Kill", "FAULT Request"] {
        assert!(first.contains(sign), "the story has no {sign:?}, and proves little; pick another seed");
    }
    let second = trace("5");
    let difference = first.lines().zip(second.lines()).find(|(one, other)| one != other);
    assert_eq!((difference, first.len()), (None, second.len()));
}

#[test]
fn the_fixed_seeds_pass() {
    let output = simulate(&["search", "--seeds", SEEDS, "--no-shrink"]);
    assert!(said(&output).contains(&format!("{SEEDS} passed, 0 failed")), "{}", said(&output));
}

#[test]
fn what_diff_and_preflight_say_comes_true() {
    let output = simulate(&["search", "--previews", "--seeds", "4", "--no-shrink"]);
    assert!(said(&output).contains("4 passed, 0 failed"), "{}", said(&output));
}

#[test]
fn the_stories_of_mended_faults_pass() {
    let stories = stories_in("stories");
    assert!(!stories.is_empty());
    let cores = thread::available_parallelism().unwrap().get();
    thread::scope(|scope| {
        for share in stories.chunks(stories.len().div_ceil(cores)) {
            scope.spawn(move || {
                for story in share {
                    let output = replay(story);
                    assert!(output.status.success(), "{}: {}", story.display(), said(&output));
                }
            });
        }
    });
}

#[test]
fn the_oracle_sees_a_wrong_deletion() {
    let story = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/blunder.yaml");
    let output = replay(&story);
    assert!(!output.status.success() && said(&output).starts_with("DeletedWanted"), "{}", said(&output));
}

/// A story that has come to pass belongs in `stories/`.
#[test]
fn the_known_failures_fail_as_they_say() {
    for story in stories_in("known") {
        let output = replay(&story);
        let verdict = format!("# {}", said(&output).split(':').next().unwrap());
        let is_as_stated = fs::read_to_string(&story).unwrap().contains(&verdict);
        assert!(!output.status.success() && is_as_stated, "{}: {}", story.display(), said(&output));
    }
}
