//! Sorts a file's objects into those to write, those to check, and those that cannot go yet.

use std::collections::{BTreeSet, HashMap, hash_map};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::fault::{Fault, Severity};
use super::inventory::Entry;
use super::order::{PATIENCE, needs};
use super::pass::Pass;
use crate::board::{Blocked, Note};
use crate::cluster::{ObjectId, Resource};
use crate::digest::Digest;
use crate::drift::{Suspicion, Target};
use crate::manifest::{Object, kinds};
use crate::settings::DriftMode;
use crate::source::Manifest;
use crate::subject::Subject;

/// An object that moves between files is in both for a moment. That is no clash yet.
const MOVE_GRACE: Duration = Duration::from_millis(100);
const MOVE_PATIENCE: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(25);

pub struct Step<'m> {
    pub object: &'m Object,
    pub resource: Resource,
    pub id: ObjectId,
    /// As it was before this pass.
    pub entry: Entry,
}

impl Step<'_> {
    pub fn target(&self, body: Value) -> Target<'_> {
        Target { resource: &self.resource, id: &self.id, body, ignore: &self.object.directives.drift_ignore }
    }
}

#[derive(Default)]
pub struct Plan<'m> {
    pub writes: Vec<Step<'m>>,
    /// Applied already, and possibly drifted.
    pub checks: Vec<Step<'m>>,
    /// Applied already, and not yet seen healthy.
    pub unproven: Vec<Step<'m>>,
}

/// What keeps a file from being Ready.
#[derive(Default)]
pub struct Tally {
    pub faults: Vec<(Severity, Note)>,
    /// Some object lets another file go first.
    pub is_deferring: bool,
    /// The watch has yet to show some object.
    pub awaits_listing: bool,
    pub blocked: Option<Blocked>,
    pub unhealthy: Vec<Note>,
    pub has_failed_workload: bool,
    /// The first declaration of each object.
    pub planned: HashMap<ObjectId, Digest>,
}

/// What `manifestd.io/depends-on` holds back.
pub struct Gate {
    blocked: Option<Blocked>,
    /// A file that depends on its own chart cannot wait as a whole.
    annotated_only: bool,
}

pub fn chart_of(object: &Object) -> Option<Subject> {
    let namespace = object.namespace_or_default();
    object
        .is(kinds::HELM_CHART)
        .then(|| Subject::Chart { namespace: namespace.into(), name: (*object.name).into() })
}

impl Tally {
    pub fn fault(&mut self, id: &ObjectId, fault: &Fault) {
        self.faults.push((fault.severity, Note::new(id, &fault.message)));
    }
}

impl Pass<'_> {
    pub fn gate(&self, manifest: &Manifest) -> Gate {
        // A HelmChart's own dependencies hold back its release, not the object.
        let (charts, others): (Vec<_>, Vec<_>) =
            manifest.objects.iter().partition(|object| chart_of(object).is_some());
        let on: BTreeSet<_> =
            others.iter().flat_map(|object| &object.directives.depends_on).cloned().collect();
        let blocked =
            self.engine.context.board.check_dependencies(&Subject::Addon(self.saved.name.clone()), &on).err();
        Gate {
            blocked,
            annotated_only: charts.into_iter().filter_map(chart_of).any(|chart| on.contains(&chart)),
        }
    }

    pub fn drift_mode(&self, object: &Object) -> DriftMode {
        object.directives.drift.unwrap_or(self.engine.context.settings.drift)
    }

    pub async fn plan<'m>(&mut self, objects: &[&'m Object], gate: &Gate, tally: &mut Tally) -> Plan<'m> {
        let mut kinds = HashMap::new();
        let mut plan = Plan::default();
        for &object in objects {
            let key = (&*object.api_version, &*object.kind);
            if let hash_map::Entry::Vacant(kind) = kinds.entry(key) {
                kind.insert(self.engine.context.cluster.resolve(key.0, key.1).await);
            }
            let is_gated =
                gate.blocked.is_some() && !(gate.annotated_only && object.directives.depends_on.is_empty());
            match &kinds[&key] {
                Ok(Some(resource)) => {
                    self.place(object, resource, is_gated.then_some(gate), tally, &mut plan)
                }
                Ok(None) if is_gated => tally.blocked.clone_from(&gate.blocked),
                Ok(None) => self.fail(object, &ObjectId::as_written(object), Fault::unserved(object), tally),
                Err(error) => {
                    let fault = Fault::new(Severity::Outage, format!("cannot discover {}: {error}", key.0));
                    self.fail(object, &ObjectId::as_written(object), fault, tally);
                }
            }
        }
        plan
    }

    fn place<'m>(
        &mut self,
        object: &'m Object,
        resource: &Resource,
        gate: Option<&Gate>,
        tally: &mut Tally,
        plan: &mut Plan<'m>,
    ) {
        let id = resource.id_of(object);
        if let Some(first) = tally.planned.get(&id) {
            if *first != object.digest {
                let message = format!(
                    "it is declared twice in this file; remove the one at line {}",
                    object.position.line
                );
                tally.fault(&id, &Fault::new(Severity::Permanent, message));
            }
            return;
        }
        tally.planned.insert(id.clone(), object.digest);
        let pinned = object.directives.prune == Some(false);
        self.ledger.objects.0.entry(id.clone()).and_modify(|entry| entry.pinned = pinned);
        let Some(entry) = self.claim(object, &id, tally).map(|entry| Entry { pinned, ..entry }) else {
            return;
        };
        let is_applied = entry.digest == Some(object.digest) && !entry.pending;
        if !is_applied && let Some(gate) = gate {
            return tally.blocked.clone_from(&gate.blocked);
        }
        if !is_applied
            && self.engine.order.must_wait(&self.view.path, object)
            && self.defer(&id, PATIENCE, tally)
        {
            return;
        }
        self.memory.deferring.remove(&id);
        let (guard, mode) = (&self.memory.guard, self.drift_mode(object));
        let is_unproven = object.directives.wait && !(is_applied && entry.healthy);
        if mode != DriftMode::Off || is_unproven {
            let seen_before =
                self.memory.seen_before.remove(&object.digest).filter(|_| is_applied && !entry.dropped);
            guard.watch(resource, &id, seen_before);
        }
        if self.memory.remaining.remove(&id).is_some() || entry.dropped {
            guard.begin(&id);
        }
        let suspicion = guard.suspicion(&id);
        if self.is_backing_off(object, &id, suspicion, tally) {
            return;
        }
        let recorded = Entry {
            dropped: false,
            pending: !is_applied,
            api_version: object.api_version.clone(),
            ..entry.clone()
        };
        self.ledger.objects.0.insert(id.clone(), recorded);
        let step = || Step { object, resource: resource.clone(), id: id.clone(), entry: entry.clone() };
        match suspicion {
            _ if !is_applied => plan.writes.push(step()),
            _ if mode == DriftMode::Off => drop(self.memory.troubles.remove(&id)),
            Suspicion::None if !self.memory.troubles.contains_key(&id) => {}
            Suspicion::Undecided => tally.awaits_listing = true,
            _ => plan.checks.push(step()),
        }
        plan.unproven.extend(is_unproven.then(step));
    }

    /// The object's entry, if this file has the right to it. One that moves here brings its entry along.
    fn claim(&mut self, object: &Object, id: &ObjectId, tally: &mut Tally) -> Option<Entry> {
        let own = self.ledger.objects.0.get(id);
        let held = own.is_some_and(|entry| !entry.dropped);
        let claim = self.with_claims(|claims| match claims.rival(id, held) {
            Some(rival) => Err((claims.is_unsettled(&rival), rival)),
            None if held => Ok(None),
            None => Ok(claims
                .world
                .holders(id)
                .find(|(other, _)| *other != claims.path)
                .map(|(_, entry)| entry.clone())),
        });
        match claim {
            Ok(Some(moved)) => Some(Entry { pending: true, ..moved }),
            Ok(None) => Some(own.cloned().unwrap_or_default()),
            Err((is_unsettled, rival)) => {
                self.wishes.waits_on_others = true;
                if !self.defer(id, if is_unsettled { MOVE_PATIENCE } else { MOVE_GRACE }, tally) {
                    self.ledger.objects.0.remove(id);
                    let message = format!(
                        "clash: {rival} declares it too, and keeps it; remove it from one of the two files"
                    );
                    self.fail(object, id, Fault::new(Severity::Permanent, message), tally);
                    // A clash is worked out afresh in each pass, so it must not hold back the pass that finds it gone.
                    self.memory
                        .troubles
                        .entry(id.clone())
                        .and_modify(|trouble| trouble.digest = Digest::default());
                }
                None
            }
        }
    }

    /// Lets others go first, for at most `patience`. False once that has run out.
    fn defer(&mut self, id: &ObjectId, patience: Duration, tally: &mut Tally) -> bool {
        let is_patient =
            self.memory.deferring.entry(id.clone()).or_insert_with(Instant::now).elapsed() < patience;
        if is_patient {
            tally.is_deferring = true;
            self.again_at(Instant::now() + LOOK_AGAIN);
        }
        is_patient
    }

    fn is_backing_off(
        &mut self,
        object: &Object,
        id: &ObjectId,
        suspicion: Suspicion,
        tally: &mut Tally,
    ) -> bool {
        let Some(trouble) = self.memory.troubles.get(id) else { return false };
        if trouble.digest != object.digest || trouble.retry_at <= Instant::now() {
            return false;
        }
        // A change to the live object can be the way out.
        if suspicion != Suspicion::None && self.memory.guard.seen(id).is_some() {
            return false;
        }
        self.note_trouble(object, id, tally);
        true
    }

    /// Records a failed attempt, and logs it if it is news.
    pub fn fail(&mut self, object: &Object, id: &ObjectId, fault: Fault, tally: &mut Tally) {
        let earlier = self.memory.troubles.get(id);
        if earlier.is_none_or(|earlier| earlier.fault != fault) {
            tracing::warn!(object = %id, "{}:{}: {id}: {}", self.view.path, object.position.line, fault.message);
        }
        if earlier.is_none_or(|earlier| earlier.fault != fault || earlier.retry_at <= Instant::now()) {
            self.engine.context.metrics.apply_failures.inc();
            let trouble = super::fault::Trouble::after(earlier, fault, object.digest);
            self.memory.troubles.insert(id.clone(), trouble);
        }
        tally.planned.entry(id.clone()).or_insert(object.digest);
        self.note_trouble(object, id, tally);
    }

    fn note_trouble(&mut self, object: &Object, id: &ObjectId, tally: &mut Tally) {
        let Some(trouble) = self.memory.troubles.get(id) else { return };
        tally.fault(id, &trouble.fault);
        self.wishes.retry_at =
            Some(self.wishes.retry_at.map_or(trouble.retry_at, |sooner| sooner.min(trouble.retry_at)));
        self.wishes.needs.extend(needs(object));
    }
}
