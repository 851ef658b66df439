//! Turns a content into documents: with the keys if it is encrypted, and with kustomize if it is a folder's.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::keyring::Keyring;
use crate::manifest::kustomize::{Bundle, Prepared};
use crate::manifest::variables::{self, Declaration, Filler};
use crate::manifest::{self, Encrypted, Keys, ParseError, Parsed, Warning};
use crate::site::kustomize::{BuildError, KustomizeProgram, explain};

/// What to do with an encrypted file when there is no key.
#[derive(Clone, Copy, PartialEq)]
pub enum Locked {
    Fail,
    /// Take what is not encrypted.
    Outline,
}

/// Grows whenever the keys are found changed.
pub(super) type KeyVersion = u64;

pub(super) struct Opener {
    /// `None` if the keys are fixed.
    pub keyring: Option<Keyring>,
    pub keys: Mutex<(KeyVersion, Arc<Keys>)>,
    pub locked: Locked,
    /// A command stores nothing, and may use all cores.
    pub is_for_command: bool,
    pub kustomize: Arc<dyn KustomizeProgram>,
}

/// Why a content cannot be read.
pub(super) struct ReadError {
    pub error: ParseError,
    /// kustomize did not run to its end, which is no fault of the content.
    pub may_pass: bool,
}

impl From<ParseError> for ReadError {
    fn from(error: ParseError) -> Self {
        Self { error, may_pass: false }
    }
}

impl Opener {
    /// As of the last look at the key files.
    pub fn key_version(&self) -> KeyVersion {
        self.keys.lock().0
    }

    pub fn look_at_keys(&self) -> (KeyVersion, Arc<Keys>) {
        let mut known = self.keys.lock();
        if let Some(keys) = self.keyring.as_ref().map(Keyring::read).filter(|keys| *keys != *known.1) {
            *known = (known.0 + 1, keys.into());
        }
        known.clone()
    }

    /// `None` if only outlines can be read. The key files are not looked at for a plain content.
    fn keys_if(&self, is_encrypted: bool) -> Option<Arc<Keys>> {
        if !is_encrypted {
            return Some(self.keys.lock().1.clone());
        }
        let (_, keys) = self.look_at_keys();
        (self.locked == Locked::Fail || !keys.is_empty()).then_some(keys)
    }

    fn threads(&self) -> usize {
        const MOST: usize = 4;
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        if self.is_for_command { CORES.min(MOST) } else { 1 }
    }

    /// With whether that is only the outline of what is encrypted. Blocks.
    pub fn parse(&self, bytes: &[u8], filler: &mut Filler<'_>) -> Result<(Parsed, bool), ReadError> {
        let (mut parsed, keys) = if let Some(bundle) = Bundle::unpack(bytes) {
            let keys = self.keys_if(Encrypted::seems(&manifest::text(bytes)));
            (self.build(&bundle, keys.as_deref(), filler)?, keys)
        } else if let Some(file) = Encrypted::find(bytes)? {
            let keys = self.keys_if(true);
            (file.open(keys.as_deref(), filler)?, keys)
        } else {
            return Ok((filler.parse_on(self.threads(), bytes)?, false));
        };
        if keys.is_none() {
            let message = format!(
                "its encrypted values and its MAC were not read, as {}; name a key with --age-key-file",
                self.keys.lock().1.account()
            );
            parsed.warnings.push(Warning { position: None, message });
        }
        Ok((parsed, keys.is_none()))
    }

    fn build(
        &self,
        bundle: &Bundle<'_>,
        keys: Option<&Keys>,
        filler: &mut Filler<'_>,
    ) -> Result<Parsed, ReadError> {
        let inputs = Prepared::of(bundle, keys, filler)?;
        match self.kustomize.build(&inputs) {
            Ok(output) => Ok(inputs.read_output(&output, &filler.usage)?),
            Err(BuildError::Refused(error)) => Err(explain(&error, &inputs, &filler.usage).into()),
            Err(BuildError::NotRun(message)) => {
                Err(ReadError { error: ParseError { position: None, message }, may_pass: true })
            }
        }
    }

    /// The variables that a content declares. `text` is that of `bytes`, as it is written.
    pub fn declarations(&self, bytes: &[u8], text: &str) -> Result<Vec<Declaration>, ParseError> {
        if !text.contains(variables::KIND) && !Encrypted::hides_names(text) {
            return Ok(Vec::new());
        }
        let keys = self.keys_if(Encrypted::seems(text));
        match Bundle::unpack(bytes) {
            Some(bundle) => bundle.variables(keys.as_deref()),
            None => variables::declared_in(bytes, keys.as_deref()),
        }
    }
}
