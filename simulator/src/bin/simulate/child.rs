//! Plays a story in a process of its own, as tokio and others keep counters that a second run would inherit.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use clap::ValueEnum;
use manifestd_simulator::oracle::{Breach, Violation};
use manifestd_simulator::run::{self, Outcome};
use manifestd_simulator::story::Story;
use manifestd_simulator::trace::Detail;
use nix::sys::resource::{Resource, setrlimit};

/// A story takes a few seconds. One that takes this long spins, as simulated time passes only while all tasks wait.
const MOST_CPU_SECONDS: u64 = 60;

/// The trace goes to standard error.
pub fn play(story: &Story, detail: Detail) -> Outcome {
    let detail = detail.to_possible_value().expect("every detail has a name");
    let mut child = Command::new("/proc/self/exe");
    child.args(["play", detail.get_name()]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = child.spawn().expect("the simulator can start itself");
    let story = serde_json::to_vec(story).expect("a story is JSON");
    child.stdin.take().expect("the input is piped").write_all(&story).expect("the child reads its story");
    let output = child.wait_with_output().expect("the child can be waited for");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| Outcome {
        violation: Some(Violation::new(Breach::Panic, format!("the run ended with {}", output.status))),
        steps: usize::MAX,
        faults: Default::default(),
        simulated: Default::default(),
    })
}

/// The other side of `play`.
pub fn serve(detail: Detail) -> Result<(), String> {
    let mut text = String::new();
    std::io::stdin().read_to_string(&mut text).map_err(|error| error.to_string())?;
    let story: Story = serde_json::from_str(&text).map_err(|error| error.to_string())?;
    setrlimit(Resource::RLIMIT_CPU, MOST_CPU_SECONDS, MOST_CPU_SECONDS).map_err(|error| error.to_string())?;
    let outcome = crate::randomness::on_seeded_thread(story.seed, move || run::play(&story, detail));
    println!("{}", serde_json::json!(outcome.ok_or("the simulator panicked")?));
    Ok(())
}
