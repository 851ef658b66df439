//! The handle that the rest of the agent has on the controller of files.

use std::sync::{Arc, OnceLock, Weak};

use super::engine::{Engine, PrepareForApply, dispatch, triggers};
use super::naming;
use super::record::Ledger;
use super::state::catalog::Catalog;
use crate::context::Context;
use crate::manifest::RelPath;
use crate::nodes::Liveness;
use crate::ownership::Inventory;
use crate::runtime::{Priority, Requeue};
use crate::settings::Settings;
use crate::site::Committer;
use crate::site::archives::Archives;
use crate::site::desired::{Reading, Site, Stage};
use crate::site::revisions::{OlderAgent, Shelf, migrate};
use crate::site::source::{Layer, LayerId, Layout, Unstarted};
use crate::subject::Subject;

/// A handle on the running engine.
#[derive(Clone)]
pub struct Addons(pub(super) Arc<Engine>);

/// What a preview needs to know of a path.
#[derive(Default)]
pub struct Standing {
    pub addon: Option<String>,
    pub inventory: Arc<Inventory>,
    /// That has the file now, or had it last.
    pub layer: LayerId,
    /// Why changes to it would wait.
    pub hold: Option<String>,
}

impl Addons {
    /// Blocks while it reads the store.
    pub fn start(
        context: &Context,
        source: Unstarted,
        reading: Reading,
        older_agent: Option<OlderAgent>,
        prepare_for_apply: PrepareForApply,
    ) -> std::io::Result<Self> {
        let (receiver, settings) = (Arc::new(OnceLock::<Weak<Engine>>::new()), &context.settings);
        let deliver = {
            let receiver = receiver.clone();
            move |update| {
                if let Some(engine) = receiver.get().and_then(Weak::upgrade) {
                    engine.deliver(update);
                }
            }
        };
        let shelf = Arc::new(Shelf::open(context.store.clone(), older_agent));
        migrate(&shelf);
        let objects = context.objects.clone();
        let archives =
            Archives::open(settings.clone(), shelf.clone(), move || _ = objects.look_at_archives());
        let surroundings = (&settings.machine, context.source.quiet.clone());
        let stage = Stage::start(site_of(settings), reading, (shelf, archives), surroundings, deliver)?;
        let engine = Arc::new(Engine::new(context.clone(), stage, prepare_for_apply));
        receiver.get_or_init(|| Arc::downgrade(&engine));
        source.start(&settings.machine, |rank| engine.stage.reader(rank))?;
        context.spawn_vital("Addon watch", triggers::follow_addons(engine.clone()));
        context.spawn_vital("node watch", triggers::follow_nodes(engine.clone()));
        context.spawn_vital("addon CRD watch", triggers::follow_limits(engine.clone()));
        let addons = Self(engine);
        context.spawn_vital("committer", addons.committer().keep_committing());
        Ok(addons)
    }

    pub fn committer(&self) -> Committer {
        let context = &self.0.context;
        let objects = context.objects.clone();
        Committer {
            look_at_archives: Arc::new(move || objects.catch_up_with_archives()),
            source: context.source.clone(),
            stage: self.0.stage.clone(),
            threads: context.threads().clone(),
            queue: context.queue.clone(),
        }
    }

    pub fn pass(&self, path: RelPath, retry_now: bool) -> impl Future<Output = Requeue> + use<> {
        dispatch::run_pass(self.0.clone(), path, retry_now)
    }

    /// Reads every file again, and retries whatever failed.
    pub fn rescan(&self) {
        self.0.context.source.reread();
        self.paths().iter().for_each(|path| self.0.context.queue.retry_now(path, Priority::Background));
    }

    /// Gives every addon a pass, which `wait` waits for.
    pub fn touch_all(&self) {
        let paths = self.paths();
        let mut catalog = self.0.registry.catalog.lock();
        paths.iter().for_each(|path| self.0.registry.touch(&mut catalog, path, Priority::Background));
    }

    /// A remark on each entry of `--disable` that covers no addon.
    pub fn idle_disables(&self) -> Vec<String> {
        self.0.registry.catalog.lock().idle_disables(self.0.here.name())
    }

    /// Of every file, and of every Addon without one.
    pub fn paths(&self) -> Vec<RelPath> {
        self.0.registry.catalog.lock().slots.keys().cloned().collect()
    }

    pub fn standing(&self, path: &RelPath) -> Standing {
        let catalog = self.0.registry.catalog.lock();
        let hold = self.hold(&catalog, &catalog.layout, catalog.disabled_by(path, self.0.here.name()), path);
        let ledger = catalog.ledger(path);
        let me = &self.0.context.settings.node_name;
        let copy = ledger.and_then(|it| it.copies.nodes.get(me).or(it.copies.nodes.values().next()));
        Standing {
            addon: catalog.slots.get(path).and_then(|slot| slot.name.clone()),
            inventory: ledger.map(|ledger| ledger.objects.clone()).unwrap_or_default(),
            layer: copy.map(|copy| copy.layer.clone()).unwrap_or_default(),
            hold,
        }
    }

    /// Why changes to `path` would wait, if the layers were those of `site`.
    pub fn hold_in(&self, site: &Site, path: &RelPath) -> Option<String> {
        let catalog = self.0.registry.catalog.lock();
        let disabled_by = site.disabled_by(catalog.candidate(path, self.0.here.name()));
        self.hold(&catalog, site.layout(), disabled_by, path)
    }

    fn hold(
        &self,
        catalog: &Catalog,
        layout: &Layout,
        disabled_by: Option<&str>,
        path: &RelPath,
    ) -> Option<String> {
        if let Some(entry) = disabled_by {
            return Some(format!("it is disabled by --disable {entry}"));
        }
        if let Some(mark) = layout.skipped_by(path) {
            return Some(format!("it is skipped by {mark}.skip"));
        }
        let is_suspended = catalog.record(path).is_some_and(|record| self.0.here.is_suspended(record));
        is_suspended.then(|| "it is suspended".into())
    }

    /// For a file that has no addon yet, by the name that it would likely get.
    pub fn subject_of(&self, path: &RelPath) -> Subject {
        let known = self.0.registry.catalog.lock().slots.get(path).and_then(|slot| slot.name.clone());
        let likely = || path.k3s_name().map_or_else(|| naming::other_name(path, |_| true), String::from);
        Subject::Addon(known.unwrap_or_else(likely))
    }

    /// Whether some node has `path` in its manifests directory.
    pub fn is_an_operators_file(&self, path: &RelPath) -> bool {
        self.0.registry.catalog.lock().ledger(path).is_some_and(|Ledger { copies, .. }| {
            copies.wanted_by(|_| Liveness::Live).any(|node| copies.nodes[node].layer.is_operators())
        })
    }

    /// Why layers cannot be read.
    pub fn directory_failures(&self) -> Vec<String> {
        self.0.registry.catalog.lock().layout.failures().collect()
    }

    /// Has what the layers hold now.
    pub fn stage(&self) -> &Stage {
        &self.0.stage
    }
}

/// With these settings' layers, and nothing in them yet.
pub fn site_of(settings: &Settings) -> Site {
    Site::new(Layer::all(settings))
        .with_flags(settings.vars.clone(), settings.disable.iter().cloned().collect())
}
