//! One pass over one addon: decide this node's role, play it, and record the outcome.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use super::arbiter::{Local, Role};
use super::claims::Claims;
use super::engine::Engine;
use super::memory::Memory;
use super::naming::disabled_by;
use super::record::{Ledger, Origin, Record};
use super::status::{Outcome, Status};
use super::world::Orders;
use super::{registry, takeover};
use crate::board::{Report, State};
use crate::cluster::crds::Schemas;
use crate::cluster::{ApiError, Event, Need};
use crate::settings::FileRemoval;
use crate::source::{Condition, Directory, File, Manifest, RelPath};

/// Editors save by moving the old file away first.
const ABSENCE_GRACE: Duration = Duration::from_millis(200);

/// Why a pass ended early.
#[derive(Debug)]
pub enum Stop {
    /// What it was based on has changed. The next pass starts from the new state.
    Overtaken,
    /// Its bookkeeping can wait until other files are applied.
    Deferred,
    /// It waits for its intent to be written, and is woken then.
    Intending,
    /// It lacks facts that are on their way, and is woken by them.
    Undecided,
    Request(ApiError),
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Request(error)
    }
}

/// The world as it was when the pass began.
pub struct View {
    pub path: RelPath,
    pub file: Option<File>,
    pub directory: Arc<Directory>,
    pub revision: u64,
    pub changed: Instant,
    pub arrived_later: bool,
    /// Why the file's absence was in doubt at some time since it was last there.
    pub doubt: Option<String>,
    pub orders: Orders,
    pub is_bulk: bool,
}

/// What a pass asks of the engine when it ends.
#[derive(Default)]
pub struct Wishes {
    pub again_at: Option<Instant>,
    /// The next retry of something that failed.
    pub retry_at: Option<Instant>,
    pub needs: BTreeSet<Need>,
    pub waits_on_others: bool,
}

pub struct Pass<'a> {
    pub engine: &'a Engine,
    pub view: &'a View,
    pub memory: &'a mut Memory,
    pub wishes: &'a mut Wishes,
    /// The Addon as the cluster has it.
    pub saved: Arc<Record>,
    /// The working copies of its parts.
    pub ledger: Ledger,
    pub status: Status,
    pub applied_sha256: String,
    pub schemas: Schemas,
}

impl<'a> Pass<'a> {
    /// `None` if there is nothing left to report on.
    pub async fn run(
        engine: &'a Engine,
        view: &'a View,
        saved: Arc<Record>,
        memory: &'a mut Memory,
        wishes: &'a mut Wishes,
    ) -> Result<Option<Report>, Stop> {
        let ledger = match &saved.origin {
            Origin::Ours(ledger) => ledger.clone(),
            Origin::Foreign { .. } if view.file.is_none() => return Ok(None),
            Origin::Foreign { kinds } => {
                let mut ledger = Ledger::new(view.path.clone());
                ledger.objects = takeover::inventory(&engine.context.cluster, &saved.name, kinds).await?;
                if view.directory.skipped_by(&view.path).is_none() {
                    info!(
                        "taking over the Addon, with {}",
                        crate::text::count(ledger.objects.0.len(), "object")
                    );
                }
                ledger
            }
            Origin::Newer(_) => {
                let message = "a newer manifestd wrote this Addon, so it is left alone; upgrade this node";
                let mut status = Status::default();
                status.set(Outcome::failed_for_good("NewerFormat", message));
                return Ok(Some(status.report(&saved.name)));
            }
        };
        let schemas = engine.context.crds.installed().await;
        let (status, applied_sha256) = (saved.status.clone(), saved.checksum.clone());
        Self { engine, view, memory, wishes, saved, ledger, status, applied_sha256, schemas }.play().await
    }

    async fn play(mut self) -> Result<Option<Report>, Stop> {
        if !self.has_file() && self.view.changed.elapsed() < ABSENCE_GRACE {
            self.again_at(self.view.changed + ABSENCE_GRACE);
            return Err(Stop::Undecided);
        }
        let is_unfinished = self.condition() == Some(&Condition::Unfinished);
        if is_unfinished && self.manifest().is_none() {
            return Ok(Some(self.unfinished_report()));
        }
        let role = if self.saved.suspended { None } else { Some(self.arbitrate()) };
        self.honour_intent(role.as_ref()).await?;
        if role != Some(Role::Remove) {
            self.memory.removing_since = None;
        }
        let is_undecided = self.hangs_on_undecided_node(role.as_ref());
        let is_working = self.is_driver() && matches!(role, Some(Role::Apply | Role::Keep | Role::Remove));
        let outcome = match &role {
            Some(Role::Apply) => self.converge().await?,
            Some(role @ (Role::Keep | Role::Remove)) if is_working => self.retire(role).await?,
            role => self.standing_by(role.as_ref()),
        };
        if !is_working {
            self.memory.let_go();
        }
        if self.is_spent(role.as_ref()) {
            return self.close(outcome).await;
        }
        if role.is_some() && !self.ledger.copies.nodes.contains_key(self.node()) {
            return Ok(Some(self.local_report(outcome)));
        }
        self.accept_device();
        let speaks = if role.is_none() { self.speaks_for_suspended() } else { self.is_driver() }
            && !is_unfinished
            && !is_undecided;
        let before = self.saved.status.clone();
        if speaks {
            self.set_status(outcome.clone());
        }
        self.save().await?;
        self.memory.store(
            &self.engine.context.store,
            &self.view.path,
            &self.saved.name,
            &self.ledger.objects,
        );
        if is_unfinished {
            return Ok(Some(self.unfinished_report()));
        }
        self.announce(&outcome, speaks.then_some(&before));
        let mirrors = speaks || (role == Some(Role::Follow) && outcome.state != State::Failed);
        let report = if mirrors { self.mirrored_report() } else { self.local_report(outcome) };
        Ok(Some(Report { busy: report.busy || is_undecided, ..report }))
    }

    /// Whether this node stands by for one that may turn out to be gone. `run --once` must wait for that.
    fn hangs_on_undecided_node(&self, role: Option<&Role>) -> bool {
        let copies = &self.ledger.copies;
        let is_undecided =
            |node: &String| node != self.node() && self.engine.context.peers.is_undecided(node);
        match role {
            Some(Role::Outvoted(node)) => is_undecided(node),
            Some(Role::Follow) => copies.driver.as_ref().is_some_and(is_undecided),
            Some(Role::Superseded) if copies.nodes.get(self.node()).is_some_and(|copy| copy.candidate) => {
                copies.nodes.iter().any(|(node, copy)| copies.holds_winner(copy) && is_undecided(node))
            }
            _ => false,
        }
    }

    fn arbitrate(&mut self) -> Role {
        let (view, context) = (self.view, &self.engine.context);
        let device = self.ledger.copies.nodes.get(self.node()).and_then(|copy| copy.device);
        let local = if self.disabled_by().is_some() {
            Local::Disabled { has_file: self.has_file() || view.orders.prune }
        } else if view.directory.skipped_by(&view.path).is_some() {
            Local::Skipped
        } else if self.has_file() {
            Local::File {
                checksum: self.manifest().map(|manifest| manifest.checksum.as_str()),
                broken: matches!(self.condition(), Some(Condition::Broken(_) | Condition::Unreadable(_))),
                arrived_later: view.arrived_later,
                take: view.orders.take,
            }
        } else {
            let prune = context.settings.on_file_removal == FileRemoval::Prune;
            Local::Absent {
                prune,
                doubt: view.doubt.clone().or_else(|| view.directory.doubt(&view.path, device)),
                confirmed: view.orders.prune,
            }
        };
        let (me, has_file) = (self.node(), self.has_file());
        let role = self.ledger.copies.arbitrate(me, local, |node| context.peers.liveness(node));
        if let Some(copy) = self
            .ledger
            .copies
            .nodes
            .get_mut(me)
            .filter(|copy| has_file && (copy.device.is_none() || view.orders.prune))
        {
            copy.device = view.directory.device(&view.path);
        }
        role
    }

    /// Another device is believed once that can delete nothing.
    fn accept_device(&mut self) {
        if self.condition() == Some(&Condition::Good)
            && !self.ledger.objects.0.values().any(|entry| entry.dropped)
            && let Some(copy) = self.ledger.copies.nodes.get_mut(&self.engine.context.settings.node_name)
        {
            copy.device = self.view.directory.device(&self.view.path);
        }
    }

    /// Whether the Addon has no file anywhere and no objects.
    fn is_spent(&self, role: Option<&Role>) -> bool {
        let is_gone =
            |node: &String| self.engine.context.peers.liveness(node) == crate::lease::Liveness::Gone;
        match role {
            Some(Role::Keep | Role::Remove) if self.is_driver() => {
                // Deleting the Addon of a removed file is the way to let its objects go.
                self.ledger.objects.0.is_empty() || (self.saved.stored.is_none() && role == Some(&Role::Keep))
            }
            Some(Role::Bystander) | None if self.saved.stored.is_none() => !self.has_file(),
            Some(Role::Outvoted(_) | Role::Keep | Role::Remove) => self.saved.stored.is_none(),
            Some(Role::Bystander) => {
                self.ledger.objects.0.is_empty() && self.ledger.copies.nodes.keys().all(is_gone)
            }
            _ => false,
        }
    }

    async fn close(self, outcome: Outcome) -> Result<Option<Report>, Stop> {
        if self.saved.stored.is_some() {
            match registry::delete(&self.engine.context.cluster, &self.saved).await {
                Err(error) if error.is_conflict() => return Err(self.refresh().await),
                deleted => deleted?,
            }
            info!("removed the Addon: nothing of it is left");
        }
        self.engine.set_record(&self.saved.name, None, Some(&self.view.path));
        self.memory.let_go();
        Ok(self.view.file.is_some().then(|| self.local_report(outcome)))
    }

    pub fn set_status(&mut self, outcome: Outcome) {
        self.status.node = self.node().into();
        self.status.content = self.ledger.copies.winner.clone().unwrap_or_default();
        self.status.objects = self.ledger.objects.0.len();
        self.status.set(outcome);
    }

    pub fn emit(&self, event: Event) {
        self.engine.context.events.emit(self.saved.regarding(), event);
    }

    pub fn again_at(&mut self, when: Instant) {
        self.wishes.again_at = Some(self.wishes.again_at.map_or(when, |sooner| sooner.min(when)));
    }

    pub fn with_claims<T>(&self, ask: impl FnOnce(&Claims<'_>) -> T) -> T {
        self.engine.with_claims(&self.view.path, ask)
    }

    pub fn node(&self) -> &'a str {
        &self.engine.context.settings.node_name
    }

    pub fn is_driver(&self) -> bool {
        self.ledger.copies.driver.as_deref() == Some(self.node())
    }

    fn speaks_for_suspended(&self) -> bool {
        let is_live =
            |node: &String| self.engine.context.peers.liveness(node) == crate::lease::Liveness::Live;
        self.is_driver()
            || (self.status.state != State::Suspended
                && !self.ledger.copies.driver.as_ref().is_some_and(is_live))
    }

    pub fn condition(&self) -> Option<&'a Condition> {
        self.view.file.as_ref().map(|file| &file.condition)
    }

    pub fn has_file(&self) -> bool {
        self.condition().is_some_and(|condition| *condition != Condition::Empty)
    }

    pub fn manifest(&self) -> Option<&'a Manifest> {
        let recorded = self.ledger.copies.nodes.get(self.node()).and_then(|copy| copy.checksum.as_ref());
        // The store can be behind the cluster, and must not roll it back.
        let is_in_force =
            |manifest: &&Manifest| !manifest.is_from_store || recorded == Some(&manifest.checksum);
        self.view.file.as_ref()?.manifest.as_deref().filter(is_in_force)
    }

    pub fn disabled_by(&self) -> Option<&'a str> {
        disabled_by(&self.engine.context.settings.disable, &self.view.path, &self.saved.name)
    }
}
