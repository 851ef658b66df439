//! A chart that is suspended.

use serde_json::Value;

use crate::chart::inputs::{Declared, Reader};
use crate::chart::status::reporter::Reporter;
use crate::context::Context;
use crate::helm::helmchart::configs;
use crate::helm::release::History;
use crate::runtime::Note;
use crate::suspension::Suspension;

/// What the status says of it, if it is suspended by itself or with everything.
pub fn why(context: &Context, chart: &Value) -> Option<String> {
    let own = Suspension::of(chart).map(|terms| format!("{terms}; `manifestd resume` continues"));
    own.or_else(|| context.global_suspend.message())
}

/// Says so, and whether the deployed release is behind its inputs.
pub async fn report(reporter: &mut Reporter<'_>, message: &str, history: Option<History>) {
    reporter.status.set_suspended(message);
    let (context, name, chart) = (reporter.context, reporter.name, &reporter.chart);
    let wanted = async {
        let config = context.cluster.get(&configs().path(Some(&name.namespace), &name.name)).await?;
        let mut reader = Reader::new(&context.cluster, &name.namespace);
        reader.read(&Declared::read(chart)?, config.as_ref(), &context.settings).await
    };
    if history.zip(wanted.await.ok()).is_some_and(|(history, wanted)| !history.is_deployed_at(&wanted)) {
        reporter.note(vec![Note::unapplied_change("HelmChart")]);
    }
}
