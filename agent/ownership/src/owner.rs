//! The two things that can own objects: a file and a chart.

use std::fmt;

use manifestd_manifest::RelPath;
use manifestd_manifest::subject::ChartName;

/// Also the key of the work queue: each owner gets passes of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Owner {
    File(RelPath),
    Chart(ChartName),
}

impl Owner {
    pub fn is_chart(&self) -> bool {
        self.chart().is_some()
    }

    pub fn chart(&self) -> Option<&ChartName> {
        match self {
            Self::File(_) => None,
            Self::Chart(chart) => Some(chart),
        }
    }
}

impl From<&RelPath> for Owner {
    fn from(path: &RelPath) -> Self {
        Self::File(path.clone())
    }
}

impl From<&ChartName> for Owner {
    fn from(chart: &ChartName) -> Self {
        Self::Chart(chart.clone())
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
