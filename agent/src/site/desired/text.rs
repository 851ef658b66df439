//! What one layer has at a path.

use std::sync::Arc;

use tokio::time::Instant;

use super::reading::KeyVersion;
use super::suspect::Suspect;
use super::{Condition, Original, Reading};
use crate::digest::Checksum;
use crate::manifest::{self, Encrypted, Mentions, RelPath};
use crate::site::source::{Content, LayerId};

#[derive(Debug, Clone)]
pub struct Text {
    pub condition: Condition,
    /// Exactly when the condition is `Good`.
    pub original: Option<Arc<Original>>,
    /// Of its bytes, if they are whole.
    pub(super) sha256: Option<Checksum>,
    pub(super) mentions: Option<Arc<Mentions>>,
    /// It cannot be read, and seems to have patches.
    pub(super) suspect: Option<Arc<Suspect>>,
    /// It is encrypted, and could not be read with these keys.
    pub(super) tried_keys: Option<KeyVersion>,
    pub(super) since: Instant,
    pub(super) settles_at: Instant,
}

impl Text {
    pub fn bare(condition: Condition) -> Self {
        let now = Instant::now();
        Self {
            condition,
            original: None,
            sha256: None,
            mentions: None,
            suspect: None,
            tried_keys: None,
            since: now,
            settles_at: now,
        }
    }

    pub(super) fn of(original: Arc<Original>) -> Self {
        Self { sha256: Some(original.sha256), original: Some(original), ..Self::bare(Condition::Good) }
    }

    pub fn read(content: Content, path: &RelPath, layer: &LayerId, reading: &Reading) -> Self {
        let keys = reading.key_version();
        let unread = |bytes: &[u8], condition| {
            let text = manifest::text(bytes, &reading.vars);
            let is_broken = matches!(condition, Condition::Broken(_));
            Self {
                mentions: (!Encrypted::hides_names(&text)).then(|| Mentions::of(&text).into()),
                sha256: is_broken.then(|| Checksum::of(bytes)),
                suspect: Suspect::of(&text).map(Arc::new),
                tried_keys: (is_broken && Encrypted::seems(&text)).then_some(keys),
                ..Self::bare(condition)
            }
        };
        let mentions = |bytes: &[u8], original: &Original| {
            let decrypted = original.objects.iter().filter(|it| it.secrets.is_some());
            let names: String = decrypted.flat_map(|it| [" ", &it.name]).collect();
            Arc::new(Mentions::of(&(manifest::text(bytes, &reading.vars) + &*names)))
        };
        match content {
            Content::Unreadable(cause) => Self::bare(Condition::Unreadable(cause)),
            Content::Dangling(cause) => Self::bare(Condition::Dangling(cause)),
            Content::Partial(bytes) => unread(&bytes, Condition::Unfinished),
            Content::Whole { bytes, settles_at, .. } if Original::is_blank(&bytes) => {
                Self { settles_at, sha256: Some(Checksum::of(bytes)), ..Self::bare(Condition::Empty) }
            }
            Content::Whole { bytes, settles_at, is_skipped } => {
                match Original::read(&bytes, path, layer, reading) {
                    Ok(original) => Self {
                        mentions: is_skipped.then(|| mentions(&bytes, &original)),
                        settles_at,
                        ..Self::of(original.into())
                    },
                    Err(error) => unread(&bytes, Condition::Broken(error)),
                }
            }
        }
    }
}
