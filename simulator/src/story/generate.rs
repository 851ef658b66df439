//! Draws a story from a seed. Each seed has a mix of its own: a few features, each of them often.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::{Command, DeployRun, Fault, Manner, Step, Story};
use crate::faults::{Death, Mishap};
use crate::site::{
    ChartTrouble, Draft, Edit, FileTrouble, LOCAL_PATH, OPERATORS_PATHS, Place, REMOTE_CHART, STATIC_CHART,
    Slot, Thing, VENDORS_PATHS,
};

/// What a story may have, besides ConfigMaps that are added, changed, moved and dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    Servers,
    StaleServer,
    LocalFile,
    NoHelm,
    Charts,
    StaticArchives,
    RemoteCharts,
    FailingCharts,
    Configs,
    Crds,
    Patches,
    Vendor,
    Shadows,
    BrokenFiles,
    ZeroBytes,
    FailingFiles,
    UnhealthyFiles,
    Skips,
    Ignores,
    AutomaticRollback,
    DependsOn,
    Removals,
    SlowCopies,
    Wipes,
    Wait,
    Once,
    Suspend,
    Prune,
    Rollback,
    LostMounts,
    Kills,
    Stops,
    Requests,
    Outages,
    Watches,
    Clocks,
    Disks,
    LostState,
    Tampering,
    DeployCommand,
}

const ROUNDS: usize = 14;
/// How often each kind of edit comes on average, in the order of `Author::try_edit`.
const EDITS: [u32; 17] = [6, 3, 3, 1, 1, 2, 1, 2, 2, 2, 1, 2, 2, 2, 3, 1, 2];

/// The story has no mix of features that is `avoided`.
pub fn generate(seed: u64, avoided: &[&[Feature]]) -> Story {
    let mut random = Rng::with_seed(seed);
    let share = 0.2 + random.f64() * 0.45;
    let mut features = BTreeSet::new();
    for feature in Feature::value_variants() {
        let is_common = matches!(feature, Feature::Charts | Feature::Kills | Feature::Requests);
        if random.f64() < (if is_common { 0.8 } else { share }) {
            features.insert(*feature);
        }
    }
    for mix in avoided {
        if mix.iter().all(|feature| features.contains(feature)) {
            features.remove(&mix[random.usize(..mix.len())]);
        }
    }
    let servers = if features.contains(&Feature::Servers) { random.usize(2..=3) } else { 1 };
    let mut story = Story {
        seed,
        servers,
        prunes_removed_files: random.bool(),
        first_runs_no_helm: servers > 1 && features.contains(&Feature::NoHelm),
        steps: Vec::new(),
    };
    // Most kinds of edit are rare in any one story, and a few are frequent.
    let weights = EDITS.map(|usual| usual * [1, 1, 2, 8][random.usize(..4)]);
    let edits = weights
        .iter()
        .zip(0..)
        .flat_map(|(weight, kind)| std::iter::repeat_n(kind, *weight as usize))
        .collect();
    let mut author = Author { random, features, edits, servers, draft: Draft::default(), steps: Vec::new() };
    author.first_deploy();
    for _ in 0..ROUNDS {
        author.round();
    }
    story.steps = author.steps;
    story
}

struct Author {
    random: Rng,
    features: BTreeSet<Feature>,
    /// The kinds of edit to draw from, each as often as its weight.
    edits: Vec<u8>,
    servers: usize,
    /// Follows the edits, so that most of them fit.
    draft: Draft,
    steps: Vec<Step>,
}

impl Author {
    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn sometimes(&mut self, feature: Feature, percent: u8) -> bool {
        self.has(feature) && self.chance(percent)
    }

    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.random.choice(Vec::from_iter(choices))
    }

    /// One of the choices whose feature this story has.
    fn pick_enabled<T>(&mut self, choices: impl IntoIterator<Item = (Feature, T)>) -> Option<T> {
        let enabled: Vec<_> = choices.into_iter().filter(|(feature, _)| self.has(*feature)).collect();
        self.pick(enabled).map(|(_, choice)| choice)
    }

    fn millis(&mut self, choices: &[u64]) -> Duration {
        let most = self.pick(choices.iter().copied()).unwrap_or_default();
        Duration::from_millis(self.random.u64(most / 2..=most))
    }

    fn server(&mut self) -> usize {
        self.random.usize(..self.servers)
    }

    fn first_deploy(&mut self) {
        if self.has(Feature::Crds) {
            let into = Place::File(self.slot());
            self.edit(Edit::Put { thing: Thing::Crd, into });
        }
        for _ in 0..self.random.u8(4..10) {
            self.put();
        }
        self.steps.extend([Step::Deploy(Manner::default()), Step::Rest]);
    }

    /// From a site that is whole. Its own checks cannot allow for a lost way back, or for an object deleted by hand.
    fn deploy_by_command(&mut self) {
        self.draft.heal();
        self.steps.push(Step::Heal);
        for _ in 0..self.random.u8(1..=6) {
            self.any_edit();
        }
        let mut faults = Vec::new();
        for _ in 0..self.random.u8(..5) {
            let fault = self.fault().filter(|it| !matches!(it, Fault::LoseState | Fault::Tamper { .. }));
            faults.extend(fault.map(|fault| (self.server(), fault)));
        }
        let gap = self.millis(&[0, 0, 30, 25_000]);
        let killed_after = self.chance(30).then(|| self.random.usize(..3));
        self.steps.push(Step::DeployByCommand(DeployRun { gap, killed_after, faults }));
    }

    fn round(&mut self) {
        if self.sometimes(Feature::DeployCommand, 20) {
            return self.deploy_by_command();
        }
        self.faults();
        self.command();
        for _ in 0..self.random.u8(1..=4) {
            self.any_edit();
        }
        let manner = self.manner();
        self.steps.push(Step::Deploy(manner));
        for _ in 0..self.random.u8(..3) {
            let pause = self.millis(&[0, 100, 2000, 14_000, 30_000]);
            self.steps.push(Step::Pause(pause));
            self.faults();
            self.command();
        }
        if self.sometimes(Feature::LostMounts, 12) {
            let (server, whole_directory, reboot) = (self.server(), self.chance(30), self.random.bool());
            self.steps.push(Step::LoseMount { server, whole_directory, reboot });
        }
        if self.chance(12) {
            self.draft.heal();
            self.steps.push(Step::Heal);
        } else if self.chance(25) {
            self.steps.push(Step::Rest);
        }
    }

    fn manner(&mut self) -> Manner {
        let is_slow = self.sometimes(Feature::SlowCopies, 60);
        let is_partial = self.servers > 1 && self.sometimes(Feature::StaleServer, 25);
        Manner {
            in_place: self.random.bool(),
            wipe_first: self.sometimes(Feature::Wipes, 30),
            gap: self.millis(if is_slow { &[1500, 3000, 7000] } else { &[0, 0, 30] }),
            between_servers: self.millis(&[0, 2000, 20_000]),
            order: self.random.u64(..1000),
            leaves_out: is_partial.then(|| self.server()),
        }
    }

    fn edit(&mut self, edit: Edit) {
        let before = self.draft.site.clone();
        self.draft.edit(&edit);
        if self.draft.site != before {
            self.steps.push(Step::Edit(edit));
        }
    }

    fn slot(&mut self) -> Slot {
        if self.sometimes(Feature::Vendor, 40) {
            let path = VENDORS_PATHS[self.random.usize(..VENDORS_PATHS.len())];
            let is_shadowed = self.draft.site.is_shadowed(&Slot::vendors(path));
            return if is_shadowed && self.chance(70) { Slot::operators(path) } else { Slot::vendors(path) };
        }
        if self.servers > 1 && self.sometimes(Feature::LocalFile, 30) {
            return Slot::operators(LOCAL_PATH);
        }
        Slot::operators(self.shared_path())
    }

    fn shared_path(&mut self) -> &'static str {
        OPERATORS_PATHS[self.random.usize(..OPERATORS_PATHS.len() - 1)]
    }

    fn existing_slot(&mut self) -> Option<Slot> {
        self.pick(self.draft.site.files.keys().cloned().collect::<Vec<_>>())
    }

    fn existing_thing(&mut self) -> Option<Thing> {
        self.pick(self.draft.site.wanted().into_keys())
    }

    fn existing_chart(&mut self) -> Option<u8> {
        let charts = self.draft.site.tops().flat_map(|(_, file)| file.charts.keys().copied());
        self.pick(charts.collect::<Vec<_>>())
    }

    fn thing(&mut self) -> Thing {
        if self.sometimes(Feature::Charts, 25) {
            let special = [(Feature::StaticArchives, STATIC_CHART), (Feature::RemoteCharts, REMOTE_CHART)];
            let special = self.pick_enabled(special).filter(|_| self.random.bool());
            return Thing::Chart(special.unwrap_or_else(|| self.random.u8(..2)));
        }
        if self.sometimes(Feature::Crds, 25) {
            return Thing::Widget(self.random.u8(..2));
        }
        Thing::Map(self.random.u8(..6))
    }

    /// Adds or moves. The receiver is often spoilt at once, as that is when a move is at risk.
    fn put(&mut self) {
        let thing = self.thing();
        match self.existing_chart().filter(|_| thing.fits_in_a_chart() && self.random.bool()) {
            Some(chart) => {
                self.edit(Edit::Put { thing, into: Place::Chart(Thing::Chart(chart)) });
                if self.chance(25) && !self.is_first_deploy() {
                    self.spoil_chart(chart);
                }
            }
            None => {
                let slot = self.slot();
                self.edit(Edit::Put { thing, into: Place::File(slot.clone()) });
                if self.chance(25) && !self.is_first_deploy() {
                    self.spoil(slot);
                }
            }
        }
    }

    fn is_first_deploy(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Step::Edit(_)))
    }

    fn spoil(&mut self, file: Slot) {
        let trouble = self.pick_enabled([
            (Feature::BrokenFiles, FileTrouble::Syntax),
            (Feature::ZeroBytes, FileTrouble::ZeroBytes),
            (Feature::FailingFiles, FileTrouble::Refused),
            (Feature::UnhealthyFiles, FileTrouble::Unhealthy),
            (Feature::Skips, FileTrouble::Skipped),
            (Feature::Ignores, FileTrouble::Ignored),
        ]);
        if let Some(with) = trouble {
            self.edit(Edit::Spoil { file, with });
        }
    }

    fn spoil_chart(&mut self, chart: u8) {
        if self.has(Feature::FailingCharts) {
            let with = if self.chance(60) { ChartTrouble::Template } else { ChartTrouble::Refused };
            self.edit(Edit::SpoilChart { chart, with });
        }
    }

    fn any_edit(&mut self) {
        let count = self.steps.len();
        for _ in 0..20 {
            if self.steps.len() == count {
                self.try_edit();
            }
        }
    }

    /// `None` if the site has nothing that the drawn edit needs.
    fn try_edit(&mut self) -> Option<()> {
        let kind = self.edits[self.random.usize(..self.edits.len())];
        let edit = match kind {
            0 => return Some(()).inspect(|()| self.put()),
            1 => Edit::Change(self.existing_thing()?),
            2 => Edit::Drop(self.existing_thing()?),
            3 if self.has(Feature::Removals) => Edit::Remove(self.existing_slot()?),
            4 if self.has(Feature::Removals) => {
                Edit::Rename { from: self.existing_slot()?, to: Slot::operators(self.shared_path()) }
            }
            5 => return self.existing_slot().map(|slot| self.spoil(slot)),
            6 => return self.existing_chart().map(|chart| self.spoil_chart(chart)),
            7 => Edit::Mend(self.existing_slot()?),
            8 => {
                let chart = self.existing_chart()?;
                let mut charts = self.draft.site.files.values().filter_map(|file| file.charts.get(&chart));
                charts.find_map(|chart| chart.trouble).map(|_| Edit::MendChart(chart))?
            }
            9 if self.has(Feature::Shadows) => Edit::Shadow(self.pick(VENDORS_PATHS)?.into()),
            10 if self.has(Feature::AutomaticRollback) && self.chance(30) => {
                Edit::Guard(Place::Chart(Thing::Chart(self.existing_chart()?)))
            }
            10 if self.has(Feature::AutomaticRollback) => Edit::Guard(Place::File(self.existing_slot()?)),
            11 if self.has(Feature::DependsOn) => {
                Edit::Depend { file: self.existing_slot()?, on: self.existing_slot()?.path }
            }
            12 if self.has(Feature::Configs) => Edit::MakeOptional(self.existing_thing()?),
            13 if self.has(Feature::Configs) => {
                let config = Thing::Config(self.existing_chart()?);
                if self.draft.site.declares(config) && self.chance(70) {
                    Edit::Drop(config)
                } else {
                    Edit::Put { thing: config, into: Place::File(self.slot()) }
                }
            }
            14 if self.has(Feature::Patches) => Edit::Patch {
                target: self.existing_thing()?,
                from: self.shared_path().into(),
                by_label: self.random.bool(),
            },
            15 if self.has(Feature::Patches) => Edit::Unpatch(self.existing_thing()?),
            16 if self.has(Feature::Crds) && self.chance(30) => Edit::Drop(Thing::Crd),
            _ => return None,
        };
        self.edit(edit);
        Some(())
    }

    fn command(&mut self) {
        let path = self.existing_slot().map_or_else(|| self.shared_path().into(), |slot| slot.path);
        let any_name = match self.existing_chart().filter(|_| self.random.bool()) {
            Some(chart) => Thing::Chart(chart).to_string(),
            None => self.slot().path,
        };
        let everything = if self.random.bool() { Command::SuspendAll } else { Command::ResumeAll };
        let command = self.pick_enabled([
            (Feature::Wait, Command::Wait),
            (Feature::Wait, Command::Reconcile(any_name.clone())),
            (Feature::Once, Command::Once),
            (Feature::Suspend, Command::Suspend(path.clone())),
            (Feature::Suspend, Command::Resume(path.clone())),
            (Feature::Suspend, Command::ResumeAll),
            (Feature::Suspend, everything),
            (Feature::Prune, Command::Prune(any_name)),
            (Feature::Rollback, Command::Rollback(path)),
        ]);
        if let Some(command) = command.filter(|_| self.chance(45)) {
            let server = self.server();
            // There is nothing to go back from while the change is still on its way.
            if matches!(command, Command::Rollback(_)) {
                self.steps.push(Step::Rest);
            }
            self.steps.push(Step::Run { server, command });
        }
    }

    fn faults(&mut self) {
        for _ in 0..self.random.u8(..4) {
            if let Some(fault) = self.fault() {
                let server = self.server();
                self.steps.push(Step::Fault { server, fault });
            }
        }
    }

    fn fault(&mut self) -> Option<Fault> {
        let death = Death { power_cut: self.chance(25), down: self.millis(&[200, 200, 3000, 40_000]) };
        let mishaps = [Mishap::LostAnswer, Mishap::LostRequest, Mishap::ServerError, Mishap::TooManyRequests];
        let mishap = if self.chance(4) { Mishap::Hang } else { self.pick(mishaps)? };
        let requests = Fault::Requests { mishap, after: self.random.u32(..8), times: self.random.u32(1..=6) };
        let day = 24 * 60 * 60;
        let choices = [
            (Feature::Kills, Fault::Kill { after: self.random.u32(1..12), death }),
            (Feature::Kills, Fault::Kill { after: self.random.u32(1..70), death }),
            (Feature::Kills, Fault::KillHelm { after: self.random.u32(..20) }),
            (Feature::Stops, Fault::Stop { down: death.down }),
            (Feature::Requests, requests.clone()),
            (Feature::Requests, requests.clone()),
            (Feature::Requests, requests),
            (
                Feature::Outages,
                Fault::Outage { of_all: self.random.bool(), lasting: self.millis(&[1000, 30_000]) },
            ),
            (Feature::Watches, Fault::ExpireWatches),
            (Feature::Watches, Fault::LagWatches(self.millis(&[0, 300, 4000]))),
            (Feature::Clocks, Fault::Clock { seconds_ahead: self.pick([-2 * day, -300, 0, 300, 2 * day])? }),
            (Feature::Disks, Fault::FullDisk(self.millis(&[2000, 30_000]))),
            (Feature::Disks, Fault::LoseEvents(self.random.u32(1..4))),
            (Feature::LostState, Fault::LoseState),
            (Feature::RemoteCharts, Fault::RepositoryOutage(self.millis(&[5000, 60_000]))),
            (
                Feature::Tampering,
                Fault::Tamper { thing: Thing::Map(self.random.u8(..6)), deletes: self.random.bool() },
            ),
        ];
        self.pick_enabled(choices)
    }
}
