//! The operator's edits to a working copy of the site. One that does not fit does nothing, so that any part of a
//! story is a story too.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Chart, ChartTrouble, File, FileTrouble, LOCAL_PATH, Patch, STATIC_CHART, Site, Slot, Stamp, Thing,
    VENDORS_PATHS,
};

/// Where an object is declared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Place {
    /// A `Thing::Chart`.
    Chart(Thing),
    File(Slot),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Edit {
    /// Declares it there, and nowhere else.
    Put {
        thing: Thing,
        into: Place,
    },
    Change(Thing),
    Drop(Thing),
    Remove(Slot),
    Rename {
        from: Slot,
        to: Slot,
    },
    /// Copies a vendor's file into the operator's layer.
    Shadow(String),
    Spoil {
        file: Slot,
        with: FileTrouble,
    },
    Mend(Slot),
    SpoilChart {
        chart: u8,
        with: ChartTrouble,
    },
    MendChart(u8),
    /// Gives a file or a chart `on-failure: rollback`.
    Guard(Place),
    Depend {
        file: Slot,
        on: String,
    },
    /// Lets the config of its chart turn it off.
    MakeOptional(Thing),
    Patch {
        target: Thing,
        from: String,
        by_label: bool,
    },
    Unpatch(Thing),
}

#[derive(Clone, Default)]
pub struct Draft {
    pub site: Site,
    last_stamp: Stamp,
}

impl Draft {
    pub fn edit(&mut self, edit: &Edit) {
        self.last_stamp += 1;
        match edit {
            Edit::Put { thing, into: Place::File(slot) } => self.put_in_file(*thing, slot),
            Edit::Put { thing, into: Place::Chart(Thing::Chart(chart)) } => self.put_in_chart(*thing, *chart),
            Edit::Put { .. } => {}
            Edit::Change(thing) => self.change(*thing),
            Edit::Drop(thing) => drop(self.take(*thing, |_| true)),
            Edit::Remove(slot) => drop(self.site.files.remove(slot)),
            Edit::Rename { from, to } => self.rename(from, to),
            Edit::Shadow(path) => self.shadow(path),
            Edit::Spoil { file, with } => {
                let is_mark = matches!(with, FileTrouble::Skipped | FileTrouble::Ignored);
                if let Some(spoilt) = self.site.files.get_mut(file).filter(|_| !(file.is_vendors && is_mark))
                {
                    spoilt.trouble = Some(*with);
                }
            }
            Edit::Mend(slot) => {
                if let Some(file) = self.site.files.get_mut(slot) {
                    file.trouble = None;
                }
            }
            Edit::SpoilChart { chart, with } => self.edit_chart(*chart, |chart| chart.trouble = Some(*with)),
            Edit::MendChart(chart) => self.edit_chart(*chart, |chart| chart.trouble = None),
            Edit::Guard(Place::Chart(Thing::Chart(chart))) if *chart != STATIC_CHART => {
                self.edit_chart(*chart, |chart| chart.rolls_back = true);
            }
            Edit::Guard(Place::Chart(_)) => {}
            Edit::Guard(Place::File(slot)) => {
                if let Some(file) = self.site.files.get_mut(slot) {
                    file.rolls_back = true;
                }
            }
            Edit::Depend { file, on } => {
                // Only on a later path, which rules out cycles.
                let fits = file.path < *on && on != LOCAL_PATH && self.site.top(on).is_some();
                if let Some(file) = self.site.files.get_mut(file).filter(|_| fits) {
                    file.depends_on = Some(on.clone());
                }
            }
            Edit::MakeOptional(thing) => {
                if let Some(chart) = self.chart_with(*thing) {
                    self.edit_chart(chart, |chart| chart.optional = Some(*thing));
                }
            }
            Edit::Patch { target, from, by_label } => self.patch(*target, from, *by_label),
            Edit::Unpatch(target) => self.unpatch(*target),
        }
        self.keep_archive();
    }

    /// Takes away all that keeps the site from becoming Ready.
    pub fn heal(&mut self) {
        for file in self.site.files.values_mut() {
            file.trouble = None;
            // It may name a file that is gone, or one that waits for an object which this one has to drop.
            file.depends_on = None;
            for (number, chart) in file.charts.iter_mut().filter(|(_, chart)| chart.trouble.is_some()) {
                self.last_stamp += 2;
                chart.trouble = None;
                chart.stamp = self.last_stamp - 1;
                file.things.insert(Thing::Chart(*number), self.last_stamp);
            }
        }
        let has_widgets = self.site.wanted().keys().any(|thing| matches!(thing, Thing::Widget(_)));
        if has_widgets {
            // In a file of its own, as a CRD could otherwise wait for a file that needs it.
            self.edit(&Edit::Put { thing: Thing::Crd, into: Place::File(Slot::operators("crd.yaml")) });
        }
        self.keep_archive();
    }

    /// A vendor's release changes all its files.
    pub fn release_vendor_files(&mut self) {
        for (_, file) in self.site.files.iter_mut().filter(|(slot, _)| slot.is_vendors) {
            restamp(file, &mut self.last_stamp);
        }
    }

    fn keep_archive(&mut self) {
        let chart = self.site.files.values().find_map(|file| file.charts.get(&STATIC_CHART));
        self.site.archive = chart.cloned().or(self.site.archive.take());
    }

    fn stamp(&mut self) -> Stamp {
        self.last_stamp += 1;
        self.last_stamp
    }

    fn file(&mut self, slot: &Slot) -> &mut File {
        let stamp = self.stamp();
        self.site.files.entry(slot.clone()).or_insert_with(|| File { stamp, ..File::default() })
    }

    fn slot_of(&self, thing: Thing) -> Option<Slot> {
        self.site.tops().find(|(_, file)| file.things.contains_key(&thing)).map(|(slot, _)| slot.clone())
    }

    fn chart_with(&self, thing: Thing) -> Option<u8> {
        let mut charts = self.site.tops().flat_map(|(_, file)| &file.charts);
        charts.find(|(_, chart)| chart.things.contains(&thing)).map(|(number, _)| *number)
    }

    /// Out of the files that `is_concerned`, and their charts. Returns what it installed, if it is a chart.
    fn take(&mut self, thing: Thing, is_concerned: impl Fn(&Slot) -> bool) -> Option<Chart> {
        let mut taken = None;
        for (_, file) in self.site.files.iter_mut().filter(|(slot, _)| is_concerned(slot)) {
            file.things.remove(&thing);
            if let Thing::Chart(number) = thing {
                taken = taken.or(file.charts.remove(&number));
            }
            for (number, chart) in file.charts.iter_mut().filter(|(_, chart)| chart.things.contains(&thing)) {
                chart.things.retain(|other| *other != thing);
                chart.optional.take_if(|optional| *optional == thing);
                new_version(*number, chart, &mut file.things, &mut self.last_stamp);
            }
        }
        taken
    }

    fn put_in_file(&mut self, thing: Thing, slot: &Slot) {
        let needs_static_folder = thing == Thing::Chart(STATIC_CHART);
        if needs_static_folder && VENDORS_PATHS.contains(&slot.path.as_str()) {
            return;
        }
        if self.slot_of(thing).as_ref() == Some(slot) {
            return;
        }
        // A shadow and the file below it may both have it. Of a chart, both would have its objects too.
        let is_chart = matches!(thing, Thing::Chart(_));
        let chart = self.take(thing, |other| is_chart || other.path != slot.path || other == slot);
        let stamp = self.stamp();
        self.file(slot).things.insert(thing, stamp);
        if let Thing::Chart(number) = thing {
            let chart = chart.unwrap_or_else(|| Chart { stamp: self.stamp(), ..Chart::default() });
            for rendered in &chart.things {
                self.take(*rendered, |_| true);
            }
            self.file(slot).charts.insert(number, chart);
        }
    }

    fn put_in_chart(&mut self, thing: Thing, number: u8) {
        let Some(slot) = self.slot_of(Thing::Chart(number)).filter(|_| thing.fits_in_a_chart()) else {
            return;
        };
        self.take(thing, |other| other.path != slot.path || *other == slot);
        self.edit_chart(number, |chart| chart.things.push(thing));
    }

    fn edit_chart(&mut self, number: u8, change: impl FnOnce(&mut Chart)) {
        let Some(file) = self.slot_of(Thing::Chart(number)).and_then(|slot| self.site.files.get_mut(&slot))
        else {
            return;
        };
        if let Some(chart) = file.charts.get_mut(&number) {
            change(chart);
            new_version(number, chart, &mut file.things, &mut self.last_stamp);
        }
    }

    fn change(&mut self, thing: Thing) {
        if let Thing::Chart(number) = thing {
            self.edit_chart(number, |_| {});
        } else if let Some(slot) = self.slot_of(thing) {
            let stamp = self.stamp();
            self.file(&slot).things.insert(thing, stamp);
        } else if let Some(number) = self.chart_with(thing) {
            self.edit_chart(number, |_| {});
        }
    }

    fn rename(&mut self, from: &Slot, to: &Slot) {
        let is_plain = |slot: &Slot| !VENDORS_PATHS.contains(&slot.path.as_str());
        if is_plain(from)
            && is_plain(to)
            && !self.site.files.contains_key(to)
            && let Some(mut file) = self.site.files.remove(from)
        {
            file.depends_on = None;
            restamp(&mut file, &mut self.last_stamp);
            self.site.files.insert(to.clone(), file);
        }
    }

    fn shadow(&mut self, path: &str) {
        let below = self.site.files.get(&Slot::vendors(path));
        if let Some(mut file) = below.filter(|_| !self.site.is_shadowed(&Slot::vendors(path))).cloned() {
            file.trouble = None;
            restamp(&mut file, &mut self.last_stamp);
            self.site.files.insert(Slot::operators(path), file);
        }
    }

    fn patch(&mut self, target: Thing, from: &str, by_label: bool) {
        // Servers with different patches have different copies, of which one is superseded for good.
        if target.fits_in_a_chart() && from != LOCAL_PATH {
            self.unpatch(target);
            let patch = Patch { stamp: self.stamp(), chart: self.chart_with(target), by_label };
            self.file(&Slot::operators(from)).patches.insert(target, patch);
        }
    }

    fn unpatch(&mut self, target: Thing) {
        for file in self.site.files.values_mut() {
            file.patches.remove(&target);
        }
    }
}

/// A static archive changes without its HelmChart.
fn new_version(
    number: u8,
    chart: &mut Chart,
    things: &mut std::collections::BTreeMap<Thing, Stamp>,
    last: &mut Stamp,
) {
    *last += 2;
    chart.stamp = *last - 1;
    if number != STATIC_CHART {
        things.insert(Thing::Chart(number), *last);
    }
}

fn restamp(file: &mut File, last: &mut Stamp) {
    let of_charts = file.charts.values_mut().map(|chart| &mut chart.stamp);
    for stamp in file.things.values_mut().chain(of_charts).chain([&mut file.stamp]) {
        *last += 1;
        *stamp = *last;
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chart(chart) => chart.fmt(f),
            Self::File(slot) => slot.fmt(f),
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Put { thing, into } => write!(f, "put {thing} into {into}"),
            Self::Change(thing) => write!(f, "change {thing}"),
            Self::Drop(thing) => write!(f, "drop {thing}"),
            Self::Remove(slot) => write!(f, "remove {slot}"),
            Self::Rename { from, to } => write!(f, "rename {from} to {to}"),
            Self::Shadow(path) => write!(f, "shadow the vendor's {path}"),
            Self::Spoil { file, with } => match with {
                FileTrouble::Syntax => write!(f, "give {file} a syntax error"),
                FileTrouble::ZeroBytes => write!(f, "cut {file} to zero bytes"),
                FileTrouble::Refused => write!(f, "give {file} an object that the server refuses"),
                FileTrouble::Unhealthy => write!(f, "give {file} a Deployment that never runs"),
                FileTrouble::Skipped => write!(f, "skip {file}"),
                FileTrouble::Ignored => write!(f, "ignore {file}"),
            },
            Self::Mend(slot) => write!(f, "mend {slot}"),
            Self::SpoilChart { chart, with: ChartTrouble::Template } => {
                write!(f, "break a template of chart{chart}")
            }
            Self::SpoilChart { chart, with: ChartTrouble::Refused } => {
                write!(f, "give chart{chart} an object that the server refuses")
            }
            Self::MendChart(chart) => write!(f, "mend chart{chart}"),
            Self::Guard(place) => write!(f, "give {place} on-failure: rollback"),
            Self::Depend { file, on } => write!(f, "make {file} depend on {on}"),
            Self::MakeOptional(thing) => write!(f, "let the config of its chart turn {thing} off"),
            Self::Patch { target, from, by_label } => {
                write!(f, "patch {target} from {from}, by {}", if *by_label { "label" } else { "name" })
            }
            Self::Unpatch(target) => write!(f, "remove the Patch on {target}"),
        }
    }
}
