//! The order of applying across files.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::manifest::{Object, RelPath, kinds};
use crate::objects::Stage;
use crate::runtime::Topic;

/// What an object cannot be applied without.
pub fn needs(object: &Object) -> [Topic; 2] {
    [Topic::Group(object.group().into()), Topic::Namespace(object.namespace_or_default().into())]
}

fn provides(object: &Object) -> Option<Topic> {
    match Stage::of_object(object) {
        Stage::Foundations if object.is(kinds::NAMESPACE) => Some(Topic::Namespace(object.name.clone())),
        Stage::Foundations => Some(Topic::Group(object.name.split_once('.')?.1.into())),
        _ => None,
    }
}

/// Content that has had no attempt yet.
#[derive(Default)]
pub struct Untried {
    foundations: HashMap<RelPath, BTreeSet<Topic>>,
    /// Files that hold a HelmChartConfig.
    chart_inputs: HashSet<RelPath>,
    files: HashSet<RelPath>,
}

impl Untried {
    /// Says that `path` has new content. True if other files may come to wait for its foundations.
    pub fn announce(&mut self, path: &RelPath, objects: &[Object]) -> bool {
        let provided: BTreeSet<_> = objects.iter().filter_map(provides).collect();
        let has_foundations = !provided.is_empty();
        self.files.insert(path.clone());
        self.foundations.extend(has_foundations.then(|| (path.clone(), provided)));
        self.chart_inputs
            .extend(objects.iter().any(|object| object.is(kinds::HELM_CHART_CONFIG)).then(|| path.clone()));
        has_foundations
    }

    pub fn has_foundations(&self, path: &RelPath) -> bool {
        self.foundations.contains_key(path)
    }

    /// Says that `path` has had an attempt at everything before `stage`. True if that may end another's wait.
    pub fn tried_before(&mut self, path: &RelPath, stage: Stage) -> bool {
        (stage > Stage::Foundations && self.foundations.remove(path).is_some())
            | (stage > Stage::Settings && self.chart_inputs.remove(path))
            | (stage > Stage::Workloads && self.files.remove(path) && self.files.len() <= 1)
    }

    /// Whether other files have untried content that should go before `object`.
    pub fn must_wait(&self, path: &RelPath, object: &Object) -> bool {
        let lacks_foundations = || {
            let mut others = self.foundations.iter().filter(|(other, _)| *other != path);
            others.any(|(_, provided)| needs(object).iter().any(|need| provided.contains(need)))
        };
        match Stage::of_object(object) {
            Stage::Foundations => false,
            Stage::Webhooks => self.files.iter().any(|other| other != path),
            // Or the chart would be installed without its config, and upgraded a moment later.
            _ if object.is(kinds::HELM_CHART) && self.chart_inputs.iter().any(|other| other != path) => true,
            _ => lacks_foundations(),
        }
    }
}
