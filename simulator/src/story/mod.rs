//! A story: some servers, and what the operator and bad luck do to them. It can be saved, replayed and shortened.

mod generate;
mod previews;
mod shrink;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use generate::{Feature, generate};
pub use previews::generate_for_previews;
pub use shrink::shrink;

use crate::faults::{Death, Mishap};
use crate::site::{Edit, Thing};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Story {
    /// For all that the steps leave open: the delays of requests, the agent's jitter, the order of hash maps.
    pub seed: u64,
    pub servers: usize,
    /// `--on-file-removal prune`
    pub prunes_removed_files: bool,
    /// `--helm-executor none` on the first server
    pub first_runs_no_helm: bool,
    #[serde(with = "serde_yaml::with::singleton_map_recursive")]
    pub steps: Vec<Step>,
}

/// A step that names a server takes that number modulo the count of servers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Step {
    /// Changes the working copy only.
    Edit(Edit),
    Deploy(Manner),
    /// After a rest. It is a plain copy unless the cluster matches then, and the vendor's files stay as they are.
    DeployByCommand(DeployRun),
    /// On one server at rest: `diff` and `preflight`, a deploy and a rest. What they have said must come true.
    ForeseenDeploy,
    Pause(#[serde(with = "time")] Duration),
    /// All faults end, and every agent has the time to catch up.
    Rest,
    /// The operator mends the site, and the cluster must then come to match it. Every story ends so.
    Heal,
    Run {
        server: usize,
        command: Command,
    },
    /// After a rest, a folder is without its mount for a while.
    LoseMount {
        server: usize,
        whole_directory: bool,
        reboot: bool,
    },
    Fault {
        server: usize,
        fault: Fault,
    },
}

/// How the working copy gets onto the servers, one after the other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Manner {
    /// As `cp`, and not as `rsync`.
    pub in_place: bool,
    pub wipe_first: bool,
    /// Between two files. Always shorter than the prune delay.
    #[serde(with = "time")]
    pub gap: Duration,
    #[serde(with = "time")]
    pub between_servers: Duration,
    /// Shuffles the files and the servers, unless it is 0.
    pub order: u64,
    /// After a rest, one server is left with its old files.
    pub leaves_out: Option<usize>,
}

/// How `manifestd deploy` goes, on each server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct DeployRun {
    /// Between two files. It can be longer than the prune delay.
    #[serde(with = "time")]
    pub gap: Duration,
    /// The command is killed after this many files.
    pub killed_after: Option<usize>,
    /// They are set going as it begins, each on its server.
    pub faults: Vec<(usize, Fault)>,
}

/// A name is a file's path, or a chart's name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    Wait,
    /// Stops the service, runs `run --once`, and starts the service again.
    Once,
    Suspend(String),
    Resume(String),
    SuspendAll,
    ResumeAll,
    Prune(String),
    Rollback(String),
    Reconcile(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Fault {
    /// After that many requests or disk writes.
    Kill {
        after: u32,
        death: Death,
    },
    KillHelm {
        after: u32,
    },
    Stop {
        #[serde(with = "time")]
        down: Duration,
    },
    /// It strikes `times` requests: the one after `after` others, each time.
    Requests {
        mishap: Mishap,
        after: u32,
        times: u32,
    },
    /// For this server, or for all.
    Outage {
        of_all: bool,
        #[serde(with = "time")]
        lasting: Duration,
    },
    ExpireWatches,
    LagWatches(#[serde(with = "time")] Duration),
    Clock {
        seconds_ahead: i64,
    },
    FullDisk(#[serde(with = "time")] Duration),
    LoseEvents(u32),
    /// It restarts with an empty state directory.
    LoseState,
    RepositoryOutage(#[serde(with = "time")] Duration),
    /// Someone edits or deletes the object by hand.
    Tamper {
        thing: Thing,
        deletes: bool,
    },
    /// The object is deleted in an agent's name. No seed draws this: it shows that the oracle can fail.
    Blunder(Thing),
}

pub fn server_name(number: usize) -> &'static str {
    ["a", "b", "c"][number]
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let removal = if self.prunes_removed_files { "prune" } else { "keep" };
        let helm = if self.first_runs_no_helm { ", no helm on a" } else { "" };
        writeln!(f, "Servers: {}, with --on-file-removal {removal}{helm}", self.servers)?;
        for (index, step) in self.steps.iter().enumerate() {
            writeln!(f, "{:3}. {}", index + 1, step.sentence(self.servers))?;
        }
        Ok(())
    }
}

impl Step {
    pub fn sentence(&self, servers: usize) -> String {
        let name = |server: &usize| server_name(server % servers);
        match self {
            Self::Edit(edit) => format!("  {edit}"),
            Self::Deploy(manner) => manner.sentence(servers),
            Self::ForeseenDeploy => "Run `diff` and `preflight`, deploy, and compare.".into(),
            Self::DeployByCommand(run) => run.sentence(servers),
            Self::Pause(time) => format!("Let {time:?} pass."),
            Self::Rest => "Let all come to rest.".into(),
            Self::Heal => "Mend all, and expect the cluster to match.".into(),
            Self::Run { server, command } => format!("On {}, run `manifestd {command}`.", name(server)),
            Self::LoseMount { server, whole_directory, reboot } => format!(
                "After a rest, {} {} without the mount of {}, for a while.",
                name(server),
                if *reboot { "reboots" } else { "is left" },
                if *whole_directory { "its manifests" } else { "site/" },
            ),
            Self::Fault { server, fault } => format!("On {}: {fault}.", name(server)),
        }
    }
}

impl DeployRun {
    fn sentence(&self, servers: usize) -> String {
        let mut sentence = format!("After a rest, run `manifestd deploy`, with {:?} between files", self.gap);
        if let Some(files) = self.killed_after {
            sentence += &format!(", and kill it after {files}");
        }
        for (server, fault) in &self.faults {
            sentence += &format!("; on {}, {fault}", server_name(server % servers));
        }
        sentence + "."
    }
}

impl Manner {
    fn sentence(&self, servers: usize) -> String {
        let mut parts = vec![format!("Deploy with {}", if self.in_place { "cp" } else { "rsync" })];
        if self.wipe_first {
            parts.push("after a wipe".into());
        }
        if !self.gap.is_zero() {
            parts.push(format!("{:?} between files", self.gap));
        }
        if servers > 1 && !self.between_servers.is_zero() {
            parts.push(format!("{:?} between servers", self.between_servers));
        }
        if self.order != 0 {
            parts.push("shuffled".into());
        }
        if let Some(server) = self.leaves_out.filter(|_| servers > 1) {
            parts.push(format!("after a rest and not to {}", server_name(server % servers)));
        }
        parts.join(", ") + "."
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wait => write!(f, "wait"),
            Self::Once => write!(f, "run --once"),
            Self::Suspend(name) => write!(f, "suspend {name}"),
            Self::Resume(name) => write!(f, "resume {name}"),
            Self::SuspendAll => write!(f, "suspend --all"),
            Self::ResumeAll => write!(f, "resume --all"),
            Self::Prune(name) => write!(f, "prune {name}"),
            Self::Rollback(name) => write!(f, "rollback {name}"),
            Self::Reconcile(name) => write!(f, "reconcile {name}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kill { after, death } => {
                let what = if death.power_cut { "the power fails" } else { "the agent is killed" };
                write!(
                    f,
                    "{what} after {after} more requests or disk writes, and it is down for {:?}",
                    death.down
                )
            }
            Self::KillHelm { after } => write!(f, "helm is killed after {after} more requests"),
            Self::Stop { down } => write!(f, "the agent is stopped for {down:?}"),
            Self::Requests { mishap, after, times } => {
                write!(f, "{mishap:?} strikes a request after {after} good ones, {times} times")
            }
            Self::Outage { of_all: true, lasting } => write!(f, "the API server is down for {lasting:?}"),
            Self::Outage { of_all: false, lasting } => write!(f, "the network is down for {lasting:?}"),
            Self::ExpireWatches => write!(f, "all watches expire"),
            Self::LagWatches(lag) => write!(f, "all watches lag by {lag:?}"),
            Self::Clock { seconds_ahead } => write!(f, "the clock is set {seconds_ahead} s ahead"),
            Self::FullDisk(time) => write!(f, "the disk is full for {time:?}"),
            Self::LoseEvents(count) => write!(f, "inotify loses {count} events"),
            Self::LoseState => write!(f, "the agent restarts with an empty state directory"),
            Self::RepositoryOutage(time) => write!(f, "the chart repository is down for {time:?}"),
            Self::Blunder(thing) => write!(f, "the agent deletes {thing} for no reason"),
            Self::Tamper { thing, deletes } => {
                write!(f, "someone {} {thing} by hand", if *deletes { "deletes" } else { "edits" })
            }
        }
    }
}

/// A duration as people write it.
pub mod time {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        humantime::parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
