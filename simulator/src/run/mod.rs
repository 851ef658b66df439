//! Plays one story: the real agents on the models, with the oracle looking at every write.

mod commands;
mod deploy;
mod deploy_command;
mod foresee;
mod inject;
mod log;
mod rest;

use std::sync::Arc;
use std::time::Duration;

use manifestd::{FileRemoval, HelmExecutor, Settings};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::api::{Actor, ApiServer, Write};
use crate::faults::Tally;
use crate::helm::Repository;
use crate::oracle::{Breach, Oracle, Violation, patch_stamp_of, stamp_of};
use crate::server::Server;
use crate::site::Draft;
use crate::story::{Step, Story, server_name};
use crate::trace::{Detail, Trace};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub violation: Option<Violation>,
    /// How many steps were begun.
    pub steps: usize,
    pub faults: Tally,
    pub simulated: Duration,
}

/// The cluster, the servers and the operator's working copy.
struct World {
    api: ApiServer,
    servers: Vec<Server>,
    repository: Repository,
    oracle: Arc<Mutex<Oracle>>,
    trace: Trace,
    draft: Draft,
    /// Faults that end by themselves.
    passing_faults: Vec<tokio::task::JoinHandle<()>>,
    /// Then the manual has the operator run `prune` for a removed file.
    keeps_removed_files: bool,
    /// The last write but those of Leases.
    last_write: Arc<Mutex<Option<(Instant, String)>>>,
}

/// The same story gives the same run only as the first of a process, on a thread whose hash maps are seeded.
pub fn play(story: &Story, detail: Detail) -> Outcome {
    fastrand::seed(story.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.expect("a runtime without I/O can be built");
    let outcome = runtime.block_on(async {
        let (start, trace) = (Instant::now(), Trace::new(detail));
        let _log = log::forward_to(&trace);
        let (report, mut violations) = mpsc::unbounded_channel();
        let panics = report.clone();
        std::panic::set_hook(Box::new(move |panic| {
            drop(panics.send(Violation::new(Breach::Panic, panic.to_string())))
        }));
        let mut world = World::new(story, &trace, report);
        let mut steps = 0;
        let all_steps = async {
            for step in story.steps.iter().chain([&Step::Heal]) {
                steps += 1;
                trace.say(Detail::Changes, format_args!("== {steps}. {}", step.sentence(story.servers)));
                world.take(step).await?;
            }
            Ok(())
        };
        let violation = tokio::select! {
            biased;
            violation = violations.recv() => violation,
            ended = all_steps => ended.err(),
        };
        Outcome { violation, steps, faults: trace.tally(), simulated: start.elapsed() }
    });
    // The process ends next, so nothing needs to be taken down.
    std::mem::forget(runtime);
    outcome
}

impl World {
    fn new(story: &Story, trace: &Trace, report: mpsc::UnboundedSender<Violation>) -> Self {
        let (api, repository) = (ApiServer::new(), Repository::default());
        tokio::spawn(api.clone().run_controllers());
        let server = |number| {
            let mut settings = Settings::default();
            if story.prunes_removed_files {
                settings.on_file_removal = FileRemoval::Prune;
            }
            if story.first_runs_no_helm && number == 0 && story.servers > 1 {
                settings.helm_executor = HelmExecutor::None;
            }
            Server::new(number, settings, &api, &repository, trace)
        };
        let world = Self {
            servers: (0..story.servers).map(server).collect(),
            oracle: Arc::new(Mutex::new(Oracle::new(api.clone(), story.servers, story.prunes_removed_files))),
            api,
            repository,
            trace: trace.clone(),
            draft: Draft::default(),
            passing_faults: Vec::new(),
            keeps_removed_files: !story.prunes_removed_files,
            last_write: Arc::default(),
        };
        let (oracle, last_write, trace) = (world.oracle.clone(), world.last_write.clone(), trace.clone());
        world.api.on_write(move |write| {
            if write.key.kind == "Lease" {
                return;
            }
            *last_write.lock() = Some((Instant::now(), write.key.to_string()));
            if trace.shows(Detail::Changes) && write.key.kind != "Event" {
                trace.say(Detail::Changes, describe(write));
            }
            if let Some(ledger) = write
                .after
                .as_ref()
                .and_then(|it| it["metadata"]["annotations"]["manifestd.io/state"].as_str())
            {
                trace.say(Detail::Requests, format_args!("    ledger: {ledger}"));
            }
            if let Err(violation) = oracle.lock().check(write) {
                report.send(violation).ok();
            }
        });
        world
    }

    async fn take(&mut self, step: &Step) -> Result<(), Violation> {
        match step {
            Step::Edit(edit) => self.draft.edit(edit),
            Step::Deploy(manner) => self.deploy(manner).await,
            Step::ForeseenDeploy => self.foreseen_deploy().await?,
            Step::DeployByCommand(run) => self.deploy_by_command(run).await?,
            Step::Pause(time) => sleep(*time).await,
            Step::Rest => self.rest().await,
            Step::Heal => self.heal().await?,
            Step::Run { server, command } => self.run(self.server(*server), command).await?,
            Step::LoseMount { server, whole_directory, reboot } => {
                self.lose_mount(self.server(*server), *whole_directory, *reboot).await;
            }
            Step::Fault { server, fault } => self.inject(self.server(*server), fault),
        }
        self.api.take_writes();
        Ok(())
    }

    fn server(&self, number: usize) -> Server {
        self.servers[number % self.servers.len()].clone()
    }
}

fn describe(write: &Write) -> String {
    let actor = match write.actor {
        Actor::Agent(server) => server_name(server).into(),
        Actor::Helm(server) => format!("helm on {}", server_name(server)),
        Actor::Operator => "someone".into(),
        Actor::Kubernetes => "Kubernetes".into(),
    };
    let Some(object) = &write.after else { return format!("{actor} DELETES {}", write.key) };
    let mut facts = Vec::new();
    facts.extend(stamp_of(object).map(|stamp| format!("stamp {stamp}")));
    facts.extend(patch_stamp_of(object).map(|stamp| format!("patch {stamp}")));
    facts.extend(object["metadata"]["labels"]["status"].as_str().map(String::from));
    facts.extend(object["metadata"]["deletionTimestamp"].as_str().map(|_| "TERMINATING".into()));
    let ready = crate::api::items(&object["status"]["conditions"]).iter().find(|it| it["type"] == "Ready");
    facts.extend(ready.map(|ready| format!("{}: {}", ready["reason"], ready["message"])));
    let verb = if write.before.is_some() { "writes" } else { "creates" };
    format!("{actor} {verb} {} ({})", write.key, facts.join(", "))
}
