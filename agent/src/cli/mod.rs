//! The `manifestd` command.

mod args;
mod bundle;
mod changes;
mod check;
mod client;
mod config;
mod declared;
mod deploy;
mod deploy_options;
mod diff;
mod diff_options;
mod doubts;
mod exit;
mod files;
mod format;
mod health;
mod history;
mod images;
mod keyless;
mod layered;
mod manual;
mod options;
mod orders;
mod output;
mod preflight;
mod proposal;
mod render;
mod schema;
mod status;
mod vars;
mod wait;
mod watch;
mod yaml;

use std::process::ExitCode;

use self::args::{Command, TargetArgs};
use self::exit::{Exit, Outcome};
use crate::control::Request;
use crate::service;
use crate::suspension::Suspension;
use crate::text::printable;

/// Runs the `manifestd` command line, for a program that offers it under its own name.
pub fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    crate::machine::name_lookup::use_built_in_sources();
    let (code, message) = match config::parse(std::env::args_os().collect()).and_then(dispatch) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Exit::Finding) => return ExitCode::FAILURE,
        Err(Exit::Failed(message)) => (1, message),
        Err(Exit::Misuse(message)) => (2, message),
    };
    output::remark(format_args!("manifestd: {}", printable(&message)));
    ExitCode::from(code)
}

fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Run(options) => run(&options),
        Command::Check(options) => check::check(&options),
        Command::Status { name, failed, watch: true, client, .. } => watch::watch(&client, name, failed),
        Command::Status { name, failed, health: true, client, .. } => {
            health::health(client.state_dir(), name, failed, client.format())
        }
        Command::Status { name, failed, client, .. } => {
            status::status(client.state_dir(), name, failed, client.format())
        }
        Command::Deploy { options, client } => deploy::deploy(&options, &client),
        Command::Diff(options) => diff::diff(&options),
        Command::Render(options) => render::render(&options),
        Command::Bundle(options) => bundle::bundle(&options),
        Command::Wait { names, healthy, vendor, patience, client } => {
            let request =
                if healthy { Request::WaitHealthy { names, vendor } } else { Request::Wait { names } };
            wait::wait(client.state_dir(), &request, patience.timeout, client.format())
        }
        Command::Suspend { scope, period, reason, client } => {
            let until = period.and_then(|period| jiff::Timestamp::now().checked_add(period).ok());
            orders::suspend(&client, scope.name, Some(Suspension { until, reason }))
        }
        Command::Resume { scope, client } if scope.site => orders::resume_site(&client),
        Command::Resume { scope, client } => orders::suspend(&client, scope.name, None),
        Command::Reconcile { name, take, client } => {
            orders::order(&client, &Request::Reconcile { name, take }, "queued")
        }
        Command::Prune { yes, patience, addon: TargetArgs { name, client } } => {
            orders::prune(client.state_dir(), name, yes, patience.timeout, client.format())
        }
        Command::History { name: Some(name), client } => history::history(&client, name),
        Command::History { name: None, client } => history::revisions(&client),
        Command::Rollback { scope, to, patience, client } => {
            history::rollback(&client, scope.name, to, patience.timeout)
        }
        Command::Preflight(options) => preflight::preflight(&options),
        Command::ListVars { files, client } => vars::vars(&files, &client),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man_page(),
        Command::JobEntry { args } => crate::chart::job_entry(&args).then_some(()).ok_or(Exit::Finding),
    }
}

fn run(options: &options::RunOptions) -> Outcome {
    options.contradiction().map_or(Ok(()), |why| Err(Exit::Misuse(why.into())))?;
    let settings = options.settings();
    let as_json = options.log_format == format::Format::Json;
    service::log_to_journal_or_stderr(options.log_level.into(), as_json);
    let refusal = options.distro.and_then(|distro| distro.refuse_if_serving(&settings.manifests_dir).err());
    let run = || service::run(settings, options.once.then_some(options.timeout), options.distro);
    let reasons = refusal.map_or_else(|| run().err().unwrap_or_default(), |refusal| vec![refusal]);
    for reason in &reasons {
        if as_json {
            tracing::error!("{reason}");
        } else {
            output::remark(format_args!("manifestd: {}", printable(reason)));
        }
    }
    if reasons.is_empty() { Ok(()) } else { Err(Exit::Finding) }
}
