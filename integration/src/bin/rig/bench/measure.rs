//! Clocks, and what `/proc` says of a process.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use manifestd_integration::{Process, Scratch};

/// A command that ran to its end.
pub struct Timed {
    pub started: Instant,
    pub seconds: f64,
    pub peak_mib: f64,
}

/// Runs a command that must succeed.
pub fn timed(command: Command) -> Timed {
    timed_to_exit(command, &[0])
}

/// Runs a command that must exit with one of `codes`.
pub fn timed_to_exit(command: Command, codes: &[i32]) -> Timed {
    let (dir, line) = (Scratch::new("timed"), format!("{command:?}"));
    let (started, mut peak_mib) = (Instant::now(), 0.0_f64);
    let mut process = Process::spawn(command, &dir.join("output"));
    while process.is_running() {
        peak_mib = peak_mib.max(status_mib(process.id(), "VmHWM:").unwrap_or_default());
        // Keeps the error at half a percent, without taking CPU from what is measured.
        sleep((started.elapsed() / 200).max(Duration::from_millis(1)));
    }
    let seconds = started.elapsed().as_secs_f64();
    let status = process.wait();
    assert!(
        status.code().is_some_and(|code| codes.contains(&code)),
        "{line} ended with {status}:\n{}",
        process.log()
    );
    Timed { started, seconds, peak_mib }
}

pub fn resident_mib(process: u32) -> f64 {
    status_mib(process, "VmRSS:").expect("the agent runs")
}

pub fn peak_mib(process: u32) -> f64 {
    status_mib(process, "VmHWM:").expect("the agent runs")
}

fn status_mib(process: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// Its own and that of its children that have ended, to a hundredth of a second.
pub fn cpu_seconds(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("the agent runs");
    let after_name = stat.rsplit(") ").next().unwrap_or_default();
    after_name.split(' ').skip(11).take(4).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}

/// Whether a child of it has run and ended: any program takes page faults.
pub fn has_had_children(process: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("the agent runs");
    stat.rsplit(") ").next().and_then(|after_name| after_name.split(' ').nth(8)) != Some("0")
}

/// Durations in milliseconds.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// Times `action` until the instant that it returns.
    pub fn take(&mut self, action: impl FnOnce() -> Instant) {
        let start = Instant::now();
        self.0.push(action().duration_since(start).as_secs_f64() * 1000.0);
        // Lets what follows the measured step finish, and varies the phase against any timer.
        sleep(Duration::from_millis(fastrand::u64(40..80)));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}
