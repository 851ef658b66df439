//! Why a registry gave no chart.

/// The text holds no credential.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// It gave no answer, or one that says to come back later.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Refused(String),
}

pub fn parse<T: serde::de::DeserializeOwned>(body: &[u8], what: &str) -> Result<T, Fault> {
    // A captive portal answers like this, so the registry itself has not been reached.
    serde_json::from_slice(body).map_err(|_| {
        Fault::Unreachable(format!(
            "its answer is not a {what}; check that the address is that of a registry"
        ))
    })
}
