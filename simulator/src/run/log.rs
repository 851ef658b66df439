//! Puts the agents' log into the trace.

use std::fmt::{Debug, Write};

use tracing::field::{Field, Visit};
use tracing::subscriber::DefaultGuard;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::trace::{Detail, Trace};

pub fn forward_to(trace: &Trace) -> Option<DefaultGuard> {
    let subscriber = || tracing_subscriber::registry().with(Log(trace.clone()));
    trace.shows(Detail::Changes).then(|| tracing::subscriber::set_default(subscriber()))
}

struct Log(Trace);

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target().starts_with("manifestd") {
            let mut line = Line("    log:".into());
            event.record(&mut line);
            let detail =
                if *event.metadata().level() <= Level::INFO { Detail::Changes } else { Detail::Requests };
            self.0.say(detail, line.0);
        }
    }
}

struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" {
            write!(self.0, " {value:?}").ok();
        }
    }
}
