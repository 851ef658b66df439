//! Drift of a release's objects. Repairs are made as helm and with its marks, so the next upgrade finds
//! nothing amiss, and they make no revision.

use std::time::Duration;

use futures::future::join_all;

use super::pass::Pass;
use crate::board::Note;
use crate::cluster::{ApiError, Resource, normalize};
use crate::drift::{Guard, Response, Suspicion, Target};
use crate::helm::inputs::Declared;
use crate::helm::release::{Contents, Item, MANAGER, Owner, Record, Release};
use crate::manifest::{Directives, Object, Position};
use crate::redact::Redactor;
use crate::settings::DriftMode;
use crate::text::brief;

const AFTER_ERROR: Duration = Duration::from_secs(10);

/// The watch over one revision's objects.
pub struct Guarded {
    guard: Guard,
    /// The revision, and the annotations that say what counts as drift.
    terms: (String, Directives),
}

impl Pass<'_> {
    /// For a release whose latest revision is deployed.
    pub async fn repair_drift(
        &mut self,
        chart: &Declared<'_>,
        release: &Release,
        deployed: &Record,
        contents: &Contents,
    ) {
        let terms = (deployed.uid().to_owned(), chart.directives.clone());
        let guarded =
            self.memo.guarded.take().filter(|guarded| guarded.terms == terms).unwrap_or_else(|| {
                let (wake, key) = (self.charts.waker(), self.key.clone());
                Guarded { guard: Guard::new(&self.context.watches, MANAGER, move || wake(&key)), terms }
            });
        let guard = &guarded.guard;
        let served = contents.items.iter().filter(|item| item.is_served());
        let checks =
            served.filter_map(|item| Some(self.check(guard, chart, release, item, item.resource.as_ref()?)));
        let checks: Vec<_> = checks.collect();
        let mut notes = Vec::new();
        for (item, error) in join_all(checks).await.into_iter().filter_map(Result::err) {
            let mut redactor = Redactor::for_object(&item.object);
            redactor.add_values(&deployed.body.values());
            let message = brief(&redactor.redact(&error.to_string()), 600);
            notes.push(Note::new(&item.id, format!("cannot be checked or repaired: {message}")));
            self.look_again(AFTER_ERROR);
        }
        let news: Vec<Note> =
            notes.iter().filter(|note| !self.before.notes.contains(note)).cloned().collect();
        self.tell(&news, true);
        notes.extend(guard.notes());
        self.status.set_drift(&notes);
        if let Some(delay) = guard.next_turn() {
            self.look_again(delay);
        }
        self.memo.guarded = Some(guarded);
    }

    async fn check<'i>(
        &self,
        guard: &Guard,
        chart: &Declared<'_>,
        release: &Release,
        item: &'i Item,
        resource: &Resource,
    ) -> Result<(), (&'i Item, ApiError)> {
        let (id, own) = (&item.id, Directives::read(&item.object["metadata"]).unwrap_or_default());
        let mode = own.drift.unwrap_or(chart.drift_mode(&self.context.settings));
        if mode == DriftMode::Off {
            return Ok(());
        }
        guard.watch(resource, id, None);
        let suspicion = guard.suspicion(id);
        if matches!(suspicion, Suspicion::None | Suspicion::Undecided) {
            return Ok(());
        }
        let failed = |error| (item, error);
        let live = guard.fetch(resource, id).await.map_err(failed)?;
        let leave = match &live {
            Some(live) => own.create_only || matches!(release.owner_of(live), Owner::Other(_)),
            None => {
                item.object["spec"]["ttlSecondsAfterFinished"].is_number()
                    && suspicion != Suspicion::Missing { unfinished: true }
            }
        };
        let Some(object) =
            Object::from_value(item.object.clone(), Position::default()).ok().filter(|_| !leave)
        else {
            guard.accept_as_found(id, live.as_ref());
            return Ok(());
        };
        let mut body = object.value();
        normalize(&mut body, id);
        release.mark(&mut body);
        let ignore = [own.drift_ignore, chart.directives.drift_ignore.clone()].concat();
        let target = Target { resource, id, body, ignore: &ignore };
        let Some(finding) = guard.examine(&target, live).await.map_err(failed)? else { return Ok(()) };
        match guard.respond(id, &finding, mode) {
            Response::Leave => return Ok(()),
            Response::Report => self.emit(finding.tell_left(id, mode)),
            Response::Repair => {
                match guard.repair(&target, &finding).await {
                    // It changed again, which brings on another look; or its namespace is going.
                    Err(error) if error.is_conflict() || error.missing_namespace() => return Ok(()),
                    repaired => repaired.map_err(failed)?,
                };
                self.context.metrics.drift_repairs.inc();
                self.emit(finding.tell_repaired(id));
            }
        }
        self.context.metrics.drift_found.inc();
        Ok(())
    }
}
