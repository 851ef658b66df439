//! The two things that can own objects: a file and a chart.

use std::fmt;
use std::sync::Arc;

use crate::manifest::RelPath;
use crate::subject::ChartName;

/// Also the key of the work queue: each owner gets passes of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Owner {
    File(RelPath),
    Chart(Arc<ChartName>),
}

impl Owner {
    pub fn is_chart(&self) -> bool {
        matches!(self, Self::Chart(_))
    }
}

impl From<&RelPath> for Owner {
    fn from(path: &RelPath) -> Self {
        Self::File(path.clone())
    }
}

impl From<&ChartName> for Owner {
    fn from(chart: &ChartName) -> Self {
        Self::Chart(Arc::new(chart.clone()))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.fmt(f),
            Self::Chart(chart) => chart.fmt(f),
        }
    }
}
