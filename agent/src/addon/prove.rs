//! `manifestd.io/wait`: holds back Ready until objects work.

use std::time::Duration;

use tokio::time::Instant;

use super::concurrently::concurrently;
use super::pass::Pass;
use super::plan::{Step, Tally, chart_of};
use super::put::cleans_up_after_itself;
use crate::board::{Note, State};
use crate::health::{Health, judge};

/// For health that no watch reports.
const HEALTH_POLL: Duration = Duration::from_millis(200);

impl Pass<'_> {
    /// Judges the objects that `manifestd.io/wait` is set on, until each has been healthy once.
    pub async fn prove(&mut self, mut unproven: Vec<Step<'_>>, tally: &mut Tally) {
        unproven.retain(|step| self.ledger.objects.0.get(&step.id).is_some_and(|entry| !entry.pending));
        let verdicts = concurrently(unproven.iter().map(|step| self.health(step)).collect::<Vec<_>>()).await;
        for (step, (health, is_watched)) in unproven.iter().zip(verdicts) {
            self.memory.guard.set_eager(&step.id, health != Health::Healthy);
            tally.has_failed_workload |= matches!(health, Health::Failed(_));
            let (Health::Progressing(why) | Health::Failed(why)) = health else {
                self.ledger.objects.0.entry(step.id.clone()).and_modify(|entry| entry.healthy = true);
                continue;
            };
            tally.unhealthy.push(Note::new(&step.id, crate::text::brief(&why, 500)));
            if !is_watched {
                self.again_at(Instant::now() + HEALTH_POLL);
            }
        }
    }

    /// Also says whether a change of health will wake the addon.
    async fn health(&self, step: &Step<'_>) -> (Health, bool) {
        let context = &self.engine.context;
        if let Some(chart) = chart_of(step.object) {
            let health = match context.board.get(&chart) {
                Some(report) if report.state == State::Failed && report.permanent => {
                    Health::Failed(report.message)
                }
                Some(report) if report.state.is_finding() => Health::Progressing(report.message),
                _ => Health::Healthy,
            };
            return (health, false);
        }
        self.memory.guard.set_eager(&step.id, true);
        match context.cluster.get(&step.resource.path_of(&step.id)).await {
            Ok(Some(live)) => (judge(&live), step.resource.watchable),
            Ok(None) if cleans_up_after_itself(step.object) => (Health::Healthy, true),
            Ok(None) => (Health::Progressing("it does not exist".into()), true),
            Err(error) => (Health::Progressing(format!("cannot be read: {error}")), false),
        }
    }
}
