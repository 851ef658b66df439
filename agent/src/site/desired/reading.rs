//! What it takes to read a file, besides its bytes: variables, keys and kustomize.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::filling::Filling;
use super::opener::{Locked, Opener};
use crate::keyring::Keyring;
use crate::manifest::Keys;
use crate::settings::Settings;
use crate::site::kustomize::{KustomizeProcess, KustomizeProgram};

pub struct Reading {
    /// Those of the flags.
    pub vars: BTreeMap<String, String>,
    pub(super) opener: Arc<Opener>,
    /// The site's variables as last known. The site reads a file again if they turn out to be others.
    filling: Mutex<Arc<Filling>>,
}

impl Reading {
    /// For the daemon, which looks at its key files for each encrypted file.
    pub fn of(settings: &Settings, kustomize: Arc<dyn KustomizeProgram>) -> Self {
        let keyring = Keyring::new(settings.age_key_file.as_deref());
        let keys = Mutex::new((0, keyring.read().into()));
        let keyring = Some(keyring).filter(Keyring::can_be_reread);
        Self::new(
            settings.vars.clone(),
            Opener { keyring, keys, locked: Locked::Fail, is_for_command: false, kustomize },
        )
    }

    /// For a command, whose keys may have come through a pipe.
    pub fn once(settings: &Settings, keys: Keys, locked: Locked) -> Self {
        let kustomize = Arc::new(KustomizeProcess::of_command(settings));
        Self::new(
            settings.vars.clone(),
            Opener {
                keyring: None,
                keys: Mutex::new((0, keys.into())),
                locked,
                is_for_command: true,
                kustomize,
            },
        )
    }

    fn new(vars: BTreeMap<String, String>, opener: Opener) -> Self {
        Self { filling: Mutex::new(Filling::of(&vars, []).into()), vars, opener: opener.into() }
    }

    pub(super) fn filling(&self) -> Arc<Filling> {
        self.filling.lock().clone()
    }

    pub(super) fn set_filling(&self, filling: Arc<Filling>) {
        *self.filling.lock() = filling;
    }
}
