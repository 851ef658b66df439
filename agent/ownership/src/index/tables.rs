//! The data of the index. The other files of this folder update it and answer questions from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use manifestd_manifest::ObjectId;
use manifestd_manifest::subject::ChartName;

use super::claims::Claims;
use super::reading::Chart;
use crate::Owner;

/// The kinds that say which owners there are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    Addons,
    HelmCharts,
}

/// What changes to the index mean for the owners.
#[derive(Debug, Clone, Default)]
pub struct News {
    /// These need a pass.
    pub concerned: BTreeSet<Owner>,
    /// Whoever waits for another owner should look again.
    pub is_any: bool,
}

#[derive(Clone, Default)]
pub struct Index {
    pub(super) owners: HashMap<Owner, Claims>,
    /// Under both ids that a declaration may stand for, with its position among the owner's objects.
    pub(super) declarers: HashMap<ObjectId, Vec<(Owner, usize)>>,
    pub(super) holders: HashMap<ObjectId, Vec<Owner>>,
    /// The charts that take values from each config or Secret.
    pub(super) readers: HashMap<ObjectId, BTreeSet<ChartName>>,
    /// The owners whose wants are unknown.
    pub(super) unknown: BTreeSet<Owner>,
    pub(super) charts: BTreeMap<ChartName, Chart>,
    /// The kinds whose watch has listed them, and has not broken since.
    pub(super) listed: BTreeSet<Listing>,
    pub(super) ever_listed: BTreeSet<Listing>,
    pub(super) news: News,
    /// The Addons of other controllers.
    pub foreign_addons: BTreeSet<String>,
}
