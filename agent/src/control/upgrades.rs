//! The daemon's side of `preflight`, `history` and `rollback`.

use tokio::sync::mpsc::Sender;

use super::handle::current;
use super::{Control, Reply};
use crate::addon::commands::going_back;
use crate::preview::preflight::{self, Preflight, Question};
use crate::status::Kind;
use crate::subject::Subject;

pub async fn preflight(
    control: &Control,
    question: Question,
    replies: &Sender<Reply>,
) -> Result<Preflight, String> {
    current(control).await?;
    let progress = |step| drop(replies.try_send(Reply::Step(step)));
    let Control { context, addons, charts } = control;
    Box::pin(preflight::preflight(context, addons, charts, question, &progress)).await
}

pub async fn history(control: &Control, name: &str) -> Result<Reply, String> {
    let addon = addon_named(control, name).await?;
    let entries = going_back::history(&control.addons, &addon).await.map_err(|error| error.to_string())?;
    Ok(Reply::History { addon, entries })
}

pub async fn rollback(
    control: &Control,
    name: &str,
    to: Option<u64>,
    replies: &Sender<Reply>,
) -> Result<Reply, String> {
    if let Some(folder) = super::site::folder_named(&current(control).await?, name) {
        return super::site::go_back(control, Some(folder), to.map(|to| to.to_string()), replies).await;
    }
    let addon = addon_named(control, name).await?;
    let number =
        going_back::roll_back(&control.addons, &addon, to).await.map_err(|error| error.to_string())?;
    tracing::info!(addon, "rolling back to content {number}, as the operator asked");
    super::wait::wait(control, &[Subject::Addon(addon).to_string()], replies).await.map(Reply::Status)
}

async fn addon_named(control: &Control, name: &str) -> Result<String, String> {
    match current(control).await?.find_all(name)?[..] {
        [only] if only.kind == Kind::Addon => Ok(only.name.clone()),
        [_] => Err(format!("{name} is a chart; name the file that declares it")),
        _ => Err(format!("{name} holds several files; name one of them")),
    }
}
