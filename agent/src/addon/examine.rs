//! Looks at applied objects that may have drifted.

use super::adopt::Adoption;
use super::concurrently::concurrently;
use super::fault::Fault;
use super::pass::Pass;
use super::plan::{Step, Tally};
use super::put::{Failure, cleans_up_after_itself};
use crate::cluster::fields;
use crate::drift::{Finding, Response, Suspicion};
use crate::settings::DriftMode;

impl Pass<'_> {
    /// Looks at the objects that may have drifted, and returns those to repair.
    pub async fn examine<'m>(
        &mut self,
        checks: Vec<Step<'m>>,
        tally: &mut Tally,
    ) -> Vec<(Step<'m>, Finding)> {
        let this = &*self;
        let examine = |mut step: Step<'m>| async move { (Box::pin(this.examine_one(&mut step)).await, step) };
        let examined = concurrently(checks.into_iter().map(examine).collect()).await;
        let mut repairs = Vec::new();
        for (finding, step) in examined {
            let (id, metrics) = (&step.id, &self.engine.context.metrics);
            let finding = match finding {
                Ok(finding) => finding,
                Err(fault) => {
                    self.fail(step.object, id, fault, tally);
                    continue;
                }
            };
            // Only a repair that succeeds ends a row of failed ones.
            let earlier = self.memory.troubles.remove(id);
            let Some(entry) = self.ledger.objects.0.get_mut(id) else { continue };
            (entry.uid, entry.borrowed) = (step.entry.uid.clone(), step.entry.borrowed);
            let Some(finding) = finding else { continue };
            let mode = step.object.directives.drift.unwrap_or(self.engine.context.settings.drift);
            match self.memory.guard.respond(id, &finding, mode) {
                Response::Repair => {
                    // The new object will have a UID that the inventory lacks.
                    (entry.pending, entry.digest) =
                        if finding.is_deletion() { (true, None) } else { (false, entry.digest) };
                    self.memory.troubles.extend(earlier.map(|trouble| (id.clone(), trouble)));
                    repairs.push((step, finding));
                }
                Response::Report => self.emit(finding.tell_left(id, mode)),
                Response::Leave => continue,
            }
            metrics.drift_found.inc();
        }
        repairs
    }

    /// Updates the step's entry if someone has made the object anew.
    async fn examine_one(&self, step: &mut Step<'_>) -> Result<Option<Finding>, Fault> {
        let guard = &self.memory.guard;
        let was_cut_short = guard.suspicion(&step.id) == Suspicion::Missing { unfinished: true };
        let put = self.put(step);
        let attempt = async {
            let mut entry = step.entry.clone();
            let mut live = guard.fetch(&step.resource, &step.id).await?;
            let has_run = live.is_none() && !was_cut_short && cleans_up_after_itself(step.object);
            if let Some(found) = live.take_if(|_| self.drift_mode(step.object) == DriftMode::Correct) {
                let (found, adoption) = put.adopt(found).await?;
                entry.borrowed |= adoption == Some(Adoption::Borrowed);
                entry.uid = Some(fields::uid(&found).into());
                live = Some(found);
            }
            if has_run || (live.is_some() && step.object.directives.create_only) {
                guard.accept_as_found(&step.id, live.as_ref());
                return Ok((entry, None));
            }
            let finding = guard.examine(&step.target(put.body(entry.borrowed)), live).await?;
            Ok::<_, Failure>((entry, finding))
        };
        let (entry, finding) = match attempt.await {
            Ok(examined) => examined,
            Err(failure) => return Err(self.give_up(step, failure).await),
        };
        step.entry = entry;
        Ok(finding)
    }
}
