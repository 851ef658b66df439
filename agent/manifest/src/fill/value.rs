//! What a variable stands for.

use std::collections::BTreeMap;
use std::fmt;

use crate::secrets::Salt;

/// The value of each variable, by its name.
pub type Values = BTreeMap<String, VariableValue>;

#[derive(Clone, PartialEq, Eq)]
pub struct VariableValue {
    pub text: String,
    /// Of the file in which it was encrypted.
    pub(crate) salt: Option<Salt>,
}

impl VariableValue {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), salt: None }
    }

    pub fn is_secret(&self) -> bool {
        self.salt.is_some()
    }

    /// Differs whenever the value does, and is no help in guessing a secret one.
    pub fn fingerprint(&self) -> String {
        blake3::keyed_hash(&self.salt.unwrap_or_default(), self.text.as_bytes()).to_hex().to_string()
    }
}

impl fmt::Debug for VariableValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("VariableValue")
    }
}
