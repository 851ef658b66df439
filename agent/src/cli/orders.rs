//! The commands that tell the daemon to do something: `suspend`, `resume`, `reconcile` and `prune`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::args::ClientOptions;
use super::client::{ClientError, ask};
use super::format::Format;
use super::output::{remark, say, say_json};
use super::wait::{Followed, follow, gave_up};
use super::{Exit, Outcome};
use crate::control::{Orders, Reply, Request};
use crate::runtime::Note;
use crate::suspension::Suspension;
use crate::text::{count, printable};

const PATIENCE: Duration = Duration::from_secs(120);

/// `result` is what the subjects then are.
pub fn order(client: &ClientOptions, request: &Request, result: &str) -> Outcome {
    let Reply::Done(subjects) = ask(client.state_dir(), request, PATIENCE)? else {
        return Err(ClientError::Garbled.into());
    };
    match client.format() {
        Format::Json => say_json(&json!({"result": result, "subjects": subjects})),
        Format::Text => subjects.iter().for_each(|subject| say(printable(&format!("{subject} {result}")))),
    }
    Ok(())
}

/// No name means everything. No terms means to resume.
pub fn suspend(client: &ClientOptions, name: Option<String>, terms: Option<Suspension>) -> Outcome {
    let (suspended, is_plain) =
        (terms.is_some(), terms.as_ref().is_none_or(|it| *it == Suspension::default()));
    let is_for_all = name.is_none();
    let request = match name {
        Some(name) if is_plain => Request::Suspend { name, suspended },
        name => Request::SuspendOn { name, terms },
    };
    order(client, &request, if suspended { "suspended" } else { "resumed" })?;
    if is_for_all && suspended {
        remark("manifestd: files that come from now on wait too; continue with `manifestd resume --all`");
    }
    Ok(())
}

pub fn resume_site(client: &ClientOptions) -> Outcome {
    order(client, &Request::ResumeSite, "resumed")
}

pub fn prune(state_dir: &Path, name: String, yes: bool, timeout: Duration, format: Format) -> Outcome {
    let Leftovers { addon, delete, keep, run, overrides, order } = leftovers(state_dir, name)?;
    // With JSON on stdout, the list that the question is about goes to stderr.
    let show = |line: String| match format {
        Format::Text => say(printable(&line)),
        Format::Json if !yes => remark(printable(&line)),
        Format::Json => {}
    };
    run.iter().for_each(|hook| show(format!("run     {hook}")));
    delete.iter().for_each(|object| show(format!("delete  {object}")));
    overrides.iter().for_each(|note| show(format!("despite {note}")));
    keep.iter().for_each(|note| show(format!("keep    {note}")));
    let is_harmless = delete.is_empty() && run.is_empty();
    if !yes && !is_harmless {
        confirm(delete.len())?;
        let now = leftovers(state_dir, addon.clone())?;
        if now.delete.iter().any(|object| !delete.contains(object))
            || now.run.iter().any(|hook| !run.contains(hook))
        {
            return Err(Exit::Failed(
                "the list grew while you were reading; nothing was deleted, run it again".into(),
            ));
        }
    }
    let Followed { status, timed_out } =
        follow(state_dir, &Request::Prune { name: addon.clone(), order }, timeout)?;
    let notes: Vec<_> =
        status.items.iter().flat_map(|report| report.problems.iter().chain(&report.notes)).collect();
    // What the daemon still tracks was not deleted, whatever the reason.
    let (still_wanted, still_kept) = match leftovers(state_dir, addon.clone()) {
        Ok(Leftovers { delete, keep, .. }) => (delete, keep),
        // The addon is gone, or has nothing left to prune.
        Err(ClientError::Refused(_)) if !timed_out => Default::default(),
        Err(error) => return Err(error.into()),
    };
    let is_noted =
        |object: &String| still_kept.iter().chain(notes.iter().copied()).any(|note| note.object == *object);
    let remains = |object: &String| still_wanted.contains(object) || is_noted(object);
    let (left, deleted): (Vec<_>, Vec<_>) = delete.into_iter().partition(remains);
    let explain = |object: String| {
        let message =
            notes.iter().find(|note| note.object == object).map_or("not deleted yet", |note| &note.message);
        Note::new(&object, message)
    };
    let left: Vec<_> = left.into_iter().map(explain).collect();
    match format {
        Format::Json => {
            say_json(&json!({"addon": addon, "deleted": deleted, "kept": keep, "left": left, "hooks": run}))
        }
        Format::Text => {
            left.iter().for_each(|note| show(format!("left    {note}")));
            let kept = if keep.is_empty() { String::new() } else { format!(", {} left behind", keep.len()) };
            say(format_args!("{} deleted{kept}", count(deleted.len(), "object")));
        }
    }
    match (timed_out, left.is_empty()) {
        (true, _) => Err(gave_up(timeout)),
        (false, true) => Ok(()),
        (false, false) => Err(Exit::Finding),
    }
}

/// What the daemon says that a prune would do.
struct Leftovers {
    addon: String,
    delete: Vec<String>,
    keep: Vec<Note>,
    run: Vec<Note>,
    overrides: Vec<Note>,
    order: Option<Orders>,
}

fn leftovers(state_dir: &Path, name: String) -> Result<Leftovers, ClientError> {
    match ask(state_dir, &Request::Leftovers { name }, PATIENCE)? {
        Reply::Leftovers { addon, delete, keep, run, overrides, order } => {
            Ok(Leftovers { addon, delete, keep, run, overrides, order })
        }
        _ => Err(ClientError::Garbled),
    }
}

fn confirm(objects: usize) -> Outcome {
    if !io::stdin().is_terminal() {
        return Err(Exit::Misuse("nothing was deleted: there is no terminal to ask on; pass --yes".into()));
    }
    eprint!("Delete {}? [y/N] ", count(objects, "object"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).ok();
    match &*answer.trim().to_lowercase() {
        "y" | "yes" => Ok(()),
        _ => Err(Exit::Failed("nothing was deleted".into())),
    }
}
