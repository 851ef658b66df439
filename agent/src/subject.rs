//! The things that have a status: addons and charts.

use std::fmt;
use std::str::FromStr;

/// An addon or a chart, written `addon/NAME` or `helmchart/NAMESPACE/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    Addon(String),
    Chart { namespace: String, name: String },
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Addon(name) => write!(f, "addon/{name}"),
            Self::Chart { namespace, name } => write!(f, "helmchart/{namespace}/{name}"),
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
                Ok(Self::Chart { namespace: namespace.into(), name: name.into() })
            }
            _ => Err(NotASubject(text.into())),
        }
    }
}
