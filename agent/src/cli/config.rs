//! The config file. Its entries become the defaults of the flags, so that flags and variables win over it and
//! one parser judges all three.

use std::error::Error;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser};
use serde_json::Value;

use super::Exit;
use super::args::{Cli, Command};
use super::diff_options::Typed;
use super::options::RunOptions;
use crate::manifest;

const DEFAULT_PATH: &str = "/etc/manifestd/config.yaml";

/// A flag's name and its values.
type Setting = (String, Vec<String>);

/// Exits by itself for `--help` and for a wrong flag.
pub fn parse(arguments: Vec<OsString>) -> Result<Command, Exit> {
    let mut command = parse_with_file(arguments.clone())?;
    if let Command::Diff(options) = &mut command {
        options.typed = Typed::of(&Cli::command().get_matches_from(arguments))?;
    }
    let is_run = matches!(command, Command::Run(_));
    let layers = match &mut command {
        Command::Run(options) => &mut options.layers,
        Command::Diff(options) => &mut options.run.layers,
        Command::Check(options) => &mut options.files.layers,
        Command::ListVars { files, .. } => &mut files.layers,
        Command::Render(options) => &mut options.files.layers,
        Command::Bundle(options) => &mut options.files.layers,
        _ => return Ok(command),
    };
    match layers.find_server_dir() {
        Ok(()) => Ok(command),
        // Anyone may run `check`, and who cannot read the server's configuration cannot read its files either.
        Err(error) if error.is_denied() && !is_run => Ok(command),
        Err(error) => Err(Exit::Misuse(format!("{error}, or name the server's directory with --beside-dir"))),
    }
}

fn parse_with_file(arguments: Vec<OsString>) -> Result<Command, Exit> {
    let Cli { config, command } = Cli::parse_from(&arguments);
    if matches!(command, Command::Completions { .. } | Command::Man) {
        return Ok(command);
    }
    let path = config.as_deref().unwrap_or(Path::new(DEFAULT_PATH));
    let misuse = |cause: String| Exit::Misuse(format!("config file {}: {cause}", path.display()));
    let bytes = match super::files::read(path) {
        Ok(bytes) => bytes,
        Err(error) if config.is_none() && error.kind() == ErrorKind::NotFound => return Ok(command),
        // Anyone may run `check`, also where only root can read the daemon's configuration.
        Err(error)
            if config.is_none()
                && error.kind() == ErrorKind::PermissionDenied
                && !matches!(command, Command::Run(_)) =>
        {
            return Ok(command);
        }
        Err(error) => return Err(misuse(error.to_string())),
    };
    let settings = read(&manifest::text(&bytes)).map_err(misuse)?;
    let is_run = |subcommand: &clap::Command| subcommand.get_name() == "run";
    let matches = Cli::command()
        .mut_subcommands(|subcommand| {
            // The timeout of `wait` is another matter than that of `run`, and so is the kubeconfig of `diff`.
            let shared = settings
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "timeout" | "kubeconfig") || is_run(&subcommand))
                .filter(|(key, _)| key == "state-dir" || subcommand.get_name() != "preflight")
                .collect::<Vec<_>>();
            subcommand.mut_args(|arg| match shared.iter().find(|(key, _)| arg.get_long() == Some(key)) {
                Some((_, values)) => arg.default_values(values),
                None => arg,
            })
        })
        .get_matches_from(arguments);
    Cli::from_arg_matches(&matches).map(|cli| cli.command).map_err(|error| misuse(error.to_string()))
}

fn read(text: &str) -> Result<Vec<Setting>, String> {
    match &manifest::documents(text).map_err(|error| error.to_string())?[..] {
        [] => Ok(Vec::new()),
        [Value::Object(entries)] => {
            entries.iter().map(|(key, value)| setting(key, value)).filter_map(Result::transpose).collect()
        }
        _ => Err("expected one document of `flag: value` lines".into()),
    }
}

/// `None` for a key without a value.
fn setting(key: &str, value: &Value) -> Result<Option<Setting>, String> {
    let flags = RunOptions::augment_args(clap::Command::new("run"));
    let Some(flag) = flags.get_arguments().find(|arg| arg.get_long() == Some(key)) else {
        let known = flags.get_arguments().filter_map(Arg::get_long);
        let nearest = known.min_by_key(|known| strsim::osa_distance(key, known)).unwrap_or_default();
        return Err(format!(
            "unknown key {key:?}; did you mean {nearest}? The keys are the flags of `manifestd run`"
        ));
    };
    let is_switch = !flag.get_action().takes_values();
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        // YAML reads a bare `off` as false.
        Value::Bool(false) if key == "drift" => Ok("off".into()),
        Value::Bool(_) if is_switch => Ok(value.to_string()),
        Value::Number(_) if matches!(key, "timeout" | "helm-processes") => Ok(value.to_string()),
        _ => Err(format!("a value of {key} is not a string; quote it")),
    };
    let values: Vec<String> = match (key, value) {
        (_, Value::Null) => Vec::new(),
        ("var", Value::Object(vars)) => vars
            .iter()
            .map(|(name, value)| text(value).map(|value| format!("{name}={value}")))
            .collect::<Result<_, _>>()?,
        ("var" | "disable" | "vendor-dir", Value::Array(items)) => {
            items.iter().map(text).collect::<Result<_, _>>()?
        }
        _ => vec![text(value)?],
    };
    values.iter().try_for_each(|value| {
        validate(flag, value).map_err(|way_out| format!("{key} is invalid; {way_out}"))
    })?;
    Ok((!values.is_empty()).then(|| (key.into(), values)))
}

/// Unlike clap's own message, this does not quote the value.
fn validate(flag: &Arg, value: &str) -> Result<(), String> {
    let alone = Arg::new("value").long("value").value_parser(flag.get_value_parser().clone());
    let parsed =
        clap::Command::new("run").arg(alone).try_get_matches_from(["run", &format!("--value={value}")]);
    parsed.map(drop).map_err(|error| {
        let possible = flag.get_value_parser().possible_values().into_iter().flatten();
        let names: Vec<_> =
            possible.filter(|value| !value.is_hide_set()).map(|value| value.get_name().to_owned()).collect();
        match error.source() {
            _ if !names.is_empty() => format!("write one of: {}", names.join(", ")),
            Some(cause) => cause.to_string(),
            None => "it cannot be empty".into(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::DriftMode;
    use crate::settings::Settings;

    fn settings(config: &str, flags: &str) -> Result<Settings, Exit> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let line = format!("manifestd run --config {} {flags}", file.path().display());
        match parse(line.split_whitespace().map(Into::into).collect())? {
            Command::Run(options) => Ok(options.settings()),
            _ => unreachable!(),
        }
    }

    #[test]
    fn the_file_fills_in_what_flags_leave_open() {
        let config =
            "drift: off\nadopt: true\nnode-name: a\ndisable: [b, 'c, d']\nvar: {A: 'x=1,y'}\nkubeconfig:\n";
        let settings = settings(config, "--node-name z").unwrap();
        assert_eq!((settings.drift, settings.adopt, &*settings.node_name), (DriftMode::Off, true, "z"));
        assert_eq!(settings.disable, ["b", "c", "d"]);
        assert_eq!(settings.vars["A"], "x=1,y");
        assert_eq!(settings.kubeconfig, None);
    }

    #[test]
    fn a_distro_presets_only_what_is_not_given() {
        let settings = settings("distro: rke2\nstatic-dir: /charts", "").unwrap();
        assert_eq!(settings.manifests_dir, Path::new("/var/lib/rancher/rke2/server/manifests"));
        assert_eq!(settings.kubeconfig.unwrap(), Path::new("/etc/rancher/rke2/rke2.yaml"));
        assert_eq!(settings.static_dir, Path::new("/charts"));
        assert!(settings.adopt);
    }

    #[test]
    fn a_wrong_file_is_refused_with_the_way_out() {
        for (config, expected) in [
            ("manifest_dir: /x", "did you mean manifests-dir?"),
            ("drift: maybe", "drift is invalid; write one of: correct, warn, off"),
            ("timeout: soon", "timeout is invalid; write it like 90s"),
            ("var: {VERSION: 1.10}", "quote it"),
            ("a: b\n c: d", "line 2, column 3"),
            ("- drift", "expected one document"),
        ] {
            let Err(Exit::Misuse(message)) = settings(config, "") else { panic!("{config} was accepted") };
            assert!(message.starts_with("config file /") && message.contains(expected), "{message}");
        }
    }
}
