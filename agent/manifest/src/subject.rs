//! The things that have a status: addons and charts.

use std::fmt;
use std::str::FromStr;

use crate::RelPath;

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

/// An entry of `manifestd.io/depends-on`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dependency {
    Subject(Subject),
    /// Of a file, or of a folder of them, within the layers.
    Path(RelPath),
}

impl FromStr for Dependency {
    type Err = NotASubject;

    /// A path has an extension or a slash, so that a name which lacks its `addon/` is not taken for one.
    fn from_str(text: &str) -> Result<Self, NotASubject> {
        text.parse().map(Self::Subject).or_else(|error| {
            let path = RelPath::from(text.trim_start_matches("./").trim_end_matches('/'));
            let is_subject = text.starts_with("addon/") || text.starts_with("helmchart/");
            let is_path = path.without_extension() != path.as_str()
                || (text.contains('/') && !is_subject)
                || (text.ends_with('/') && !matches!(text, "addon/" | "helmchart/"));
            let is_plain = path.as_str().split('/').all(|part| !matches!(part, "" | "." | ".."));
            if is_path && is_plain { Ok(Self::Path(path)) } else { Err(error) }
        })
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(subject) => subject.fmt(f),
            Self::Path(path) => {
                let dot = if path.as_str().parse::<Subject>().is_ok() { "./" } else { "" };
                let slash = if path.without_extension() == path.as_str() { "/" } else { "" };
                write!(f, "{dot}{path}{slash}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_is_a_subject_or_plainly_a_path() {
        for (text, path) in [
            ("db.yaml", "db.yaml"),
            ("./infra/db.JSON", "infra/db.JSON"),
            ("infra/", "infra"),
            ("apps/shop", "apps/shop"),
            ("./addon/db.yaml", "addon/db.yaml"),
        ] {
            let dependency: Dependency = text.parse().unwrap();
            assert_eq!(dependency, Dependency::Path(path.into()));
            assert_eq!(dependency.to_string().parse::<Dependency>().unwrap(), dependency);
        }
        assert!(matches!("addon/db.yaml".parse(), Ok(Dependency::Subject(_))));
        for text in ["db", "addon/", "helmchart/db", "/etc/db.yaml", "../db.yaml", "./", "a//b.yaml"] {
            assert!(text.parse::<Dependency>().is_err(), "{text}");
        }
    }
}
