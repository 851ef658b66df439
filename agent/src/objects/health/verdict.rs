//! How an object is doing.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// It does nothing, on purpose. That counts as healthy, and the status has this note.
    Idle(String),
    /// Not yet, and why.
    Progressing(String),
    /// Its controller has given up.
    Failed(String),
}

impl Health {
    /// Why it is not healthy. `None` if it is.
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Healthy | Self::Idle(_) => None,
            Self::Progressing(why) | Self::Failed(why) => Some(why),
        }
    }

    /// The same verdict in other words.
    pub fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        match self {
            Self::Healthy => Self::Healthy,
            Self::Idle(note) => Self::Idle(reword(&note)),
            Self::Progressing(why) => Self::Progressing(reword(&why)),
            Self::Failed(why) => Self::Failed(reword(&why)),
        }
    }
}

pub(super) fn waiting(why: impl Into<String>) -> Health {
    Health::Progressing(why.into())
}

pub(super) fn idle(note: &str) -> Health {
    Health::Idle(note.into())
}
