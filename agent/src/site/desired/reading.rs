//! What it takes to read a file, besides its bytes: variables and keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::keyring::Keyring;
use crate::manifest::{self, Encrypted, Keys, ParseError, Parsed, Warning};
use crate::settings::Settings;

/// What to do with an encrypted file when there is no key.
#[derive(Clone, Copy, PartialEq)]
pub enum Locked {
    Fail,
    /// Take what is not encrypted.
    Outline,
}

/// Grows whenever the keys are found changed.
pub(super) type KeyVersion = u64;

pub struct Reading {
    pub vars: BTreeMap<String, String>,
    /// `None` if the keys are fixed.
    keyring: Option<Keyring>,
    keys: Mutex<(KeyVersion, Arc<Keys>)>,
    locked: Locked,
}

impl Reading {
    /// For the daemon, which looks at its key files for each encrypted file.
    pub fn of(settings: &Settings) -> Self {
        let keyring = Keyring::new(settings.age_key_file.as_deref());
        let fixed = Self::once(settings.vars.clone(), keyring.read(), Locked::Fail);
        Self { keyring: Some(keyring).filter(Keyring::can_be_reread), ..fixed }
    }

    /// For a command, whose keys may have come through a pipe.
    pub fn once(vars: BTreeMap<String, String>, keys: Keys, locked: Locked) -> Self {
        Self { vars, keyring: None, keys: Mutex::new((0, keys.into())), locked }
    }

    /// With the same keys.
    pub(super) fn with_vars(&self, vars: BTreeMap<String, String>) -> Self {
        Self { vars, keyring: None, keys: Mutex::new(self.look_at_keys()), locked: self.locked }
    }

    /// As of the last look at the key files.
    pub(super) fn key_version(&self) -> KeyVersion {
        self.keys.lock().0
    }

    pub(super) fn look_at_keys(&self) -> (KeyVersion, Arc<Keys>) {
        let mut known = self.keys.lock();
        if let Some(keys) = self.keyring.as_ref().map(Keyring::read).filter(|keys| *keys != *known.1) {
            *known = (known.0 + 1, keys.into());
        }
        known.clone()
    }

    /// With whether that is only the outline of an encrypted file.
    pub(super) fn parse(&self, bytes: &[u8]) -> Result<(Parsed, bool), ParseError> {
        let Some(file) = Encrypted::find(bytes)? else {
            return Ok((manifest::parse(bytes, &self.vars)?, false));
        };
        let (_, keys) = self.look_at_keys();
        if self.locked == Locked::Fail || !keys.is_empty() {
            return Ok((file.open(&keys, &self.vars)?, false));
        }
        let mut parsed = file.outline(&self.vars)?;
        let message = format!(
            "its encrypted values and its MAC were not read, as {}; name a key with --age-key-file",
            keys.account()
        );
        parsed.warnings.push(Warning { position: None, message });
        Ok((parsed, true))
    }
}
