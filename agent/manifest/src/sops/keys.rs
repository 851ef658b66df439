//! The private keys in files as `age-keygen` writes them.

use std::collections::BTreeMap;
use std::path::Path;

use age::{pq, x25519};

enum Identity {
    Classic(x25519::Identity),
    PostQuantum(Box<pq::Identity>),
}

/// No `Debug`.
#[derive(Default)]
pub struct Keys {
    /// By public key.
    identities: BTreeMap<String, Identity>,
    /// What each file gave, in words.
    sources: Vec<String>,
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.sources == other.sources && self.identities.keys().eq(other.identities.keys())
    }
}

impl Keys {
    /// `content` is that of the file at `path`, or why it cannot be read.
    pub fn add(&mut self, path: &Path, content: Result<&[u8], String>) {
        let outcome = match content {
            Ok(bytes) => self.add_text(&crate::text(bytes)).into(),
            Err(cause) => format!("cannot be read: {cause}"),
        };
        self.sources.push(format!("{} {outcome}", path.display()));
    }

    fn add_text(&mut self, text: &str) -> &'static str {
        let identity = |line: &str| match line.parse::<x25519::Identity>() {
            Ok(key) => Some((key.to_public().to_string(), Identity::Classic(key))),
            Err(_) => {
                let key: pq::Identity = line.parse().ok()?;
                Some((key.to_public().to_string(), Identity::PostQuantum(key.into())))
            }
        };
        let found: Vec<_> = text.lines().map(str::trim).filter_map(identity).collect();
        let outcome = match () {
            () if !found.is_empty() => "has other keys",
            () if text.contains("AGE-SECRET-KEY-") => {
                "has a key that is damaged, or not on a line of its own"
            }
            () if text.contains("AGE ENCRYPTED FILE") || text.starts_with("age-encryption.org/") => {
                "is locked by a passphrase, which is not supported"
            }
            () if text.contains("AGE-PLUGIN-") || text.contains("PRIVATE KEY") => {
                "has an SSH or plugin key, which is not supported"
            }
            () => "has no line that begins with AGE-SECRET-KEY-",
        };
        self.identities.extend(found);
        outcome
    }

    pub fn is_empty(&self) -> bool {
        self.identities.is_empty()
    }

    /// Why none of them fits.
    pub fn account(&self) -> String {
        if self.sources.is_empty() { "no key file is set".into() } else { self.sources.join(", and ") }
    }

    /// `None` without the key of `recipient`.
    pub(super) fn unwrap(
        &self,
        recipient: &str,
        armoured: &str,
    ) -> Option<Result<Vec<u8>, age::DecryptError>> {
        Some(match self.identities.get(recipient.trim())? {
            Identity::Classic(key) => age::decrypt(key, armoured.as_bytes()),
            Identity::PostQuantum(key) => age::decrypt(&**key, armoured.as_bytes()),
        })
    }
}
