//! `manifestd vars`: each variable with its source.

use std::time::Duration;

use serde_json::json;

use super::args::{ClientOptions, FileOptions};
use super::client::{ClientError, ask};
use super::format::Format;
use super::output::{Colour, say, say_json, table};
use super::{Exit, Outcome, layered};
use crate::control::{Reply, Request};
use crate::site::desired::{ListedVariable, VariableState};
use crate::text::{brief, printable, some_of};

const LONGEST_VALUE: usize = 60;

pub fn vars(files: &FileOptions, client: &ClientOptions) -> Outcome {
    let all = if files.paths.is_empty() {
        let Reply::Vars(all) = ask(client.state_dir(), &Request::Vars, Duration::from_secs(120))? else {
            return Err(ClientError::Garbled.into());
        };
        all
    } else {
        layered::variables(files)?
    };
    let header = ["NAME", "VALUE", "SOURCE", "USED BY"].map(|title| (title.into(), Colour::Bold));
    match client.format() {
        Format::Json => say_json(&json!({"items": all})),
        Format::Text if all.is_empty() => say("No variable is set or used."),
        Format::Text => table(&[header].into_iter().chain(all.iter().map(row)).collect::<Vec<_>>()),
    }
    if all.iter().all(|it| it.state == VariableState::Set) { Ok(()) } else { Err(Exit::Finding) }
}

fn row(variable: &ListedVariable) -> [(String, Colour); 4] {
    let value = match variable.state {
        VariableState::Set => {
            (brief(variable.value.as_deref().unwrap_or_default(), LONGEST_VALUE), Colour::Plain)
        }
        VariableState::Clash => ("(clash)".into(), Colour::Red),
        VariableState::Unset => ("(not set)".into(), Colour::Red),
    };
    let sources = variable.sources.iter().map(|source| match source.as_str() {
        ListedVariable::FLAG => "--var or the config file".into(),
        place => printable(place),
    });
    let plain = |text| (text, Colour::Plain);
    [
        plain(brief(&variable.name, 200)),
        value,
        plain(some_of(sources, 3)),
        plain(some_of(&variable.used_by, 3)),
    ]
}
