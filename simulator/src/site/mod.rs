//! A site as its operator means it: files, the objects and charts in them, and what is wrong with them.
//!
//! Every version of an object bears a `Stamp`, by which the oracle tells where a live object came from.

mod edit;
pub mod render;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use edit::{Draft, Edit, Place};

use crate::api::Key;

/// The operator's files. The last is on the last server only.
pub const OPERATORS_PATHS: [&str; 6] =
    ["a.yaml", "b.yaml", "c.yaml", "site/d.yaml", "site/e.yaml", LOCAL_PATH];
pub const VENDORS_PATHS: [&str; 3] = ["u.yaml", "v.yaml", "site/w.yaml"];
pub const LOCAL_PATH: &str = "local.yaml";
/// Lies on a disk of its own.
pub const MOUNTED_FOLDER: &str = "site";
/// The charts that are not `chartContent`.
pub const STATIC_CHART: u8 = 2;
pub const REMOTE_CHART: u8 = 3;
pub const WIDGET_GROUP: &str = "sim.test";

/// Grows with each edit.
pub type Stamp = u32;

/// An object that the oracle follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Thing {
    Map(u8),
    /// A resource of `Crd`.
    Widget(u8),
    Crd,
    Chart(u8),
    /// It makes that chart leave out its optional object.
    Config(u8),
}

impl Thing {
    pub fn key(self) -> Key {
        match self {
            Self::Map(_) => Key::new("", "ConfigMap", "default", &self.to_string()),
            Self::Widget(_) => Key::new(WIDGET_GROUP, "Widget", "default", &self.to_string()),
            Self::Crd => Key::new("apiextensions.k8s.io", "CustomResourceDefinition", "", "widgets.sim.test"),
            Self::Chart(_) => Key::new("helm.cattle.io", "HelmChart", "default", &self.to_string()),
            Self::Config(chart) => {
                Key::new("helm.cattle.io", "HelmChartConfig", "default", &Self::Chart(chart).to_string())
            }
        }
    }

    pub fn of(key: &Key) -> Option<Self> {
        match (key.kind.as_str(), key.name.parse()) {
            ("CustomResourceDefinition", _) => (*key == Self::Crd.key()).then_some(Self::Crd),
            ("HelmChartConfig", Ok(Self::Chart(chart))) => Some(Self::Config(chart)),
            (_, Ok(thing)) => (*key == Self::key(thing)).then_some(thing),
            _ => None,
        }
    }

    pub fn fits_in_a_chart(self) -> bool {
        matches!(self, Self::Map(_) | Self::Widget(_))
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Map(number) => write!(f, "map{number}"),
            Self::Widget(number) => write!(f, "widget{number}"),
            Self::Crd => write!(f, "crd"),
            Self::Chart(number) => write!(f, "chart{number}"),
            Self::Config(number) => write!(f, "config{number}"),
        }
    }
}

impl FromStr for Thing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let kind = text.trim_end_matches(|c: char| c.is_ascii_digit());
        match (kind, text[kind.len()..].parse()) {
            ("crd", _) => Ok(Self::Crd),
            ("map", Ok(number)) => Ok(Self::Map(number)),
            ("widget", Ok(number)) => Ok(Self::Widget(number)),
            ("chart", Ok(number)) => Ok(Self::Chart(number)),
            ("config", Ok(number)) => Ok(Self::Config(number)),
            _ => Err(format!("{text} is none of crd, mapN, widgetN, chartN and configN")),
        }
    }
}

impl From<Thing> for String {
    fn from(thing: Thing) -> Self {
        thing.to_string()
    }
}

impl TryFrom<String> for Thing {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A path in a layer. It is written `vendor/PATH` or `PATH`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Slot {
    pub is_vendors: bool,
    pub path: String,
}

impl Slot {
    pub fn operators(path: &str) -> Self {
        Self { is_vendors: false, path: path.into() }
    }

    pub fn vendors(path: &str) -> Self {
        Self { is_vendors: true, path: path.into() }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_vendors { "vendor/" } else { "" }, self.path)
    }
}

impl From<Slot> for String {
    fn from(slot: Slot) -> Self {
        slot.to_string()
    }
}

impl From<String> for Slot {
    fn from(text: String) -> Self {
        text.strip_prefix("vendor/").map_or_else(|| Self::operators(&text), Self::vendors)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileTrouble {
    Syntax,
    ZeroBytes,
    /// It has an object that the API server refuses.
    Refused,
    /// It has a Deployment whose image cannot be pulled.
    Unhealthy,
    Skipped,
    Ignored,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChartTrouble {
    /// It does not render.
    Template,
    /// The API server refuses its last object.
    Refused,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct File {
    /// Of the file's own ConfigMap, which carries its annotations.
    pub stamp: Stamp,
    pub things: BTreeMap<Thing, Stamp>,
    /// What each `Thing::Chart` among them installs.
    pub charts: BTreeMap<u8, Chart>,
    /// By target.
    pub patches: BTreeMap<Thing, Patch>,
    pub trouble: Option<FileTrouble>,
    pub rolls_back: bool,
    pub depends_on: Option<String>,
}

impl File {
    /// Whether the agent cannot or must not act on what it says.
    pub fn is_in_doubt(&self) -> bool {
        self.trouble.is_some() && !self.is_never_ready()
    }

    /// Whether it is applied, and then fails or stays unhealthy.
    pub fn is_never_ready(&self) -> bool {
        matches!(self.trouble, Some(FileTrouble::Refused | FileTrouble::Unhealthy))
    }

    /// The annotation on a HelmChart counts for its file too.
    pub fn asks_for_rollback(&self) -> bool {
        self.rolls_back || self.charts.values().any(|chart| chart.rolls_back)
    }

    pub fn has_failing_chart(&self) -> bool {
        self.charts.values().any(|chart| chart.trouble.is_some())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chart {
    /// Its version, and the stamp of all its objects.
    pub stamp: Stamp,
    pub things: Vec<Thing>,
    /// Among them, the one that its config turns off.
    pub optional: Option<Thing>,
    pub trouble: Option<ChartTrouble>,
    pub rolls_back: bool,
}

impl Chart {
    pub fn renders(&self, thing: Thing, has_config: bool) -> bool {
        self.things.contains(&thing) && !(has_config && self.optional == Some(thing))
    }
}

/// It adds its stamp to its target, and is optional.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Patch {
    pub stamp: Stamp,
    /// The chart that renders the target.
    pub chart: Option<u8>,
    /// It selects by a label, and does not name its target.
    pub by_label: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Site {
    pub files: BTreeMap<Slot, File>,
    /// The archive of `STATIC_CHART`. It stays when its HelmChart goes.
    pub archive: Option<Chart>,
}

impl Site {
    /// The file of the highest layer that has `path`.
    pub fn top(&self, path: &str) -> Option<&File> {
        self.files.get(&Slot::operators(path)).or_else(|| self.files.get(&Slot::vendors(path)))
    }

    /// The files that no other shadows.
    pub fn tops(&self) -> impl Iterator<Item = (&Slot, &File)> {
        self.files.iter().filter(|(slot, _)| !self.is_shadowed(slot))
    }

    pub fn is_shadowed(&self, slot: &Slot) -> bool {
        slot.is_vendors && self.files.contains_key(&Slot::operators(&slot.path))
    }

    pub fn declares(&self, thing: Thing) -> bool {
        self.tops().any(|(_, file)| file.things.contains_key(&thing))
    }

    /// The stamp of each object that the site wants, with the chart that renders it.
    pub fn wanted(&self) -> BTreeMap<Thing, (Stamp, Option<u8>)> {
        let mut wanted = BTreeMap::new();
        for (_, file) in self.tops() {
            wanted.extend(file.things.iter().map(|(thing, stamp)| (*thing, (*stamp, None))));
            for (number, chart) in &file.charts {
                let has_config = self.declares(Thing::Config(*number));
                let rendered = chart.things.iter().filter(|thing| chart.renders(**thing, has_config));
                wanted.extend(rendered.map(|thing| (*thing, (chart.stamp, Some(*number)))));
            }
        }
        wanted
    }

    /// The Patch that fits `thing` as a file declares it, or as `chart` renders it.
    pub fn patch_for(&self, thing: Thing, chart: Option<u8>) -> Option<(&Slot, &File, &Patch)> {
        let mut patches =
            self.tops().filter_map(|(slot, file)| Some((slot, file, file.patches.get(&thing)?)));
        patches.find(|(.., patch)| patch.chart == chart)
    }
}
