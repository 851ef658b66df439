//! The things that have a status: addons and charts.

use std::fmt;
use std::str::FromStr;

/// An addon or a chart, written `addon/NAME` or `helmchart/NAMESPACE/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    Addon(String),
    Chart(ChartName),
}

/// Of a HelmChart.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct ChartName {
    pub namespace: String,
    pub name: String,
}

impl ChartName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn subject(&self) -> Subject {
        Subject::Chart(self.clone())
    }
}

impl fmt::Display for ChartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "helmchart/{}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Addon(name) => write!(f, "addon/{name}"),
            Self::Chart(chart) => chart.fmt(f),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither addon/NAME nor helmchart/NAMESPACE/NAME")]
pub struct NotASubject(String);

impl FromStr for Subject {
    type Err = NotASubject;

    fn from_str(text: &str) -> Result<Self, NotASubject> {
        match text.split('/').collect::<Vec<_>>()[..] {
            ["addon", name] if !name.is_empty() => Ok(Self::Addon(name.into())),
            ["helmchart", namespace, name] if !namespace.is_empty() && !name.is_empty() => {
                Ok(Self::Chart(ChartName::new(namespace, name)))
            }
            _ => Err(NotASubject(text.into())),
        }
    }
}
