//! A chart that is suspended.

use serde_json::Value;

use super::context::{PassContext, unless_outage};
use super::state::Next;
use crate::chart::inputs::{Declared, Reader};
use crate::chart::status::reporter::Reporter;
use crate::helm::release::History;
use crate::runtime::{Note, Result};
use crate::suspension::{GlobalSuspend, Suspension};

/// What the status says of it, if it is suspended by itself or with everything.
pub fn why(global_suspend: &GlobalSuspend, chart: &Value) -> Option<String> {
    let own = Suspension::of(chart).map(|terms| format!("{terms}; `manifestd resume` continues"));
    own.or_else(|| global_suspend.message())
}

/// Says so, and whether the deployed release is behind its inputs.
pub async fn report(
    pass_context: &PassContext<'_>,
    reporter: &mut Reporter<'_>,
    message: &str,
    config: Option<&Value>,
    history: Option<History>,
    next: &mut Next,
) -> Result<()> {
    reporter.status.set_suspended(message);
    let (name, chart) = (reporter.name, &reporter.chart);
    let mut reader = Reader::new(pass_context.cluster, &name.namespace);
    let wanted = async { reader.read(&Declared::read(chart)?, config, pass_context.settings).await };
    let wanted = unless_outage(wanted.await)?;
    next.follow_inputs(name, reader.referenced, wanted.as_ref());
    let Some((history, wanted)) = history.zip(wanted) else { return Ok(()) };
    reporter.attempt.note_wanted(&wanted);
    if history.is_deployed_at(&wanted) {
        return reporter.attempt.set_deployed().await;
    }
    reporter.note(vec![Note::unapplied_change("HelmChart")]);
    Ok(())
}
