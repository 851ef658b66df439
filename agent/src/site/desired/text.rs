//! What one layer has at a path.

use std::sync::Arc;

use tokio::time::Instant;

use super::declarations::MightSet;
use super::filling::{Declared, FREE_BYTES, Filled, Filling, site_is_full};
use super::opener::{KeyVersion, Opener, ReadError};
use super::original::Written;
use super::suspect::Suspect;
use super::{Condition, Original, Reading};
use crate::digest::{Checksum, Digest};
use crate::manifest::kustomize::Bundle;
use crate::manifest::variables::{Filler, MOST_ADDED_BYTES};
use crate::manifest::{self, Encrypted, Mentions, RelPath};
use crate::site::source::{Content, LayerId};
use crate::store::Packed;

/// Reading a larger file must delay no others.
const LARGE_FILE: usize = 2 << 20;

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
    pub(super) declares: Declares,
    /// For one whose bytes alone do not decide what it is: it names variables, or is to be built.
    pub(super) again: Option<Arc<Again>>,
    /// It is encrypted, and could not be read with these keys.
    pub(super) tried_keys: Option<KeyVersion>,
    pub(super) since: Instant,
    pub(super) settles_at: Instant,
}

/// The variables that a text declares. That does not depend on how its own are filled.
#[derive(Debug, Clone)]
pub(super) enum Declares {
    Known(Option<Arc<Declared>>),
    Unknown(Option<Arc<MightSet>>),
}

/// All that it takes to read a text again.
#[derive(Clone)]
pub(super) struct Again {
    bytes: Packed,
    opener: Arc<Opener>,
    is_skipped: bool,
    settles_at: Instant,
    pub is_slow: bool,
    pub last: LastReading,
}

#[derive(Clone)]
pub(super) enum LastReading {
    /// It has yet to be read.
    Due,
    /// kustomize did not run to its end.
    Stalled,
    /// Values of these lengths add more than `room`.
    OutOfRoom {
        room: usize,
        lengths: Digest,
    },
    Done(Option<Arc<Filled>>),
}

impl std::fmt::Debug for Again {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Again")
    }
}

/// A whole content, and what it is read with.
struct Whole<'a> {
    written: Written<'a>,
    opener: &'a Arc<Opener>,
    is_skipped: bool,
    settles_at: Instant,
}

impl Text {
    pub fn bare(condition: Condition) -> Self {
        let now = Instant::now();
        let declares =
            if condition == Condition::Empty { Declares::Known(None) } else { Declares::Unknown(None) };
        Self {
            condition,
            original: None,
            sha256: None,
            mentions: None,
            suspect: None,
            declares,
            again: None,
            tried_keys: None,
            since: now,
            settles_at: now,
        }
    }

    pub(super) fn of(original: Arc<Original>) -> Self {
        Self {
            sha256: Some(original.sha256),
            declares: Declares::Known(original.declared.clone()),
            original: Some(original),
            ..Self::bare(Condition::Good)
        }
    }

    /// Blocks. One to which variables add much is left for the site to read.
    pub fn read(content: Content, path: &RelPath, layer: &LayerId, reading: &Reading) -> Self {
        Self::take(content, reading, |whole| whole.read(path, layer, &reading.filling(), FREE_BYTES))
    }

    /// Like `read`, but a kustomization is built when the site settles, and so only once.
    pub fn read_for_site(content: Content, path: &RelPath, layer: &LayerId, reading: &Reading) -> Self {
        match &content {
            Content::Whole { bytes, .. } if Bundle::is_one(bytes) => Self::for_later(content, reading),
            _ => Self::read(content, path, layer, reading),
        }
    }

    /// Leaves the reading to the site, which does it when it knows all variables.
    pub(super) fn for_later(content: Content, reading: &Reading) -> Self {
        Self::take(content, reading, |whole| Self {
            sha256: Some(Checksum::of(whole.written.bytes)),
            again: Some(whole.again(Packed::of(whole.written.bytes), LastReading::Due)),
            ..whole.unread(Condition::Unfinished, &reading.filling())
        })
    }

    fn take(content: Content, reading: &Reading, read: impl FnOnce(Whole<'_>) -> Self) -> Self {
        match content {
            Content::Unreadable(cause) => Self::bare(Condition::Unreadable(cause)),
            Content::Dangling(cause) => Self::bare(Condition::Dangling(cause)),
            Content::Partial(bytes) => Self::unread(&bytes, Condition::Unfinished, &reading.filling()),
            Content::Whole { bytes, settles_at, .. } if Original::is_blank(&bytes) => {
                Self { settles_at, sha256: Some(Checksum::of(bytes)), ..Self::bare(Condition::Empty) }
            }
            Content::Whole { bytes, settles_at, is_skipped } => {
                let opener = &reading.opener;
                read(Whole { written: Written::of(&bytes, opener), opener, is_skipped, settles_at })
            }
        }
    }

    fn unread(bytes: &[u8], condition: Condition, filling: &Filling) -> Self {
        let text = filling.text_for_names(bytes);
        Self {
            mentions: (!Encrypted::hides_names(&text)).then(|| mentions(bytes, &text)),
            suspect: Suspect::of(&text).map(Arc::new),
            declares: Declares::Unknown(MightSet::of(&text)),
            ..Self::bare(condition)
        }
    }

    /// Whether a file is so large that it is read after others. One with patches or variables is not, as they would go
    /// ahead without those.
    pub(super) fn can_wait(bytes: &[u8]) -> bool {
        let may_patch = |text: &str| {
            text.contains("manifestd.io/v1") || (Encrypted::seems(text) && text.contains("target"))
        };
        bytes.len() > LARGE_FILE && !may_patch(&manifest::text(bytes))
    }

    pub(super) fn filled(&self) -> Option<&Filled> {
        match &self.again.as_ref()?.last {
            LastReading::Done(filled) => filled.as_deref(),
            LastReading::Due | LastReading::Stalled | LastReading::OutOfRoom { .. } => None,
        }
    }

    pub fn names_variables(&self) -> bool {
        self.filled().is_some() || self.is_out_of_room()
    }

    pub(super) fn is_out_of_room(&self) -> bool {
        self.again.as_ref().is_some_and(|again| matches!(again.last, LastReading::OutOfRoom { .. }))
    }

    /// Whether it has lacked room, and may not with `filling` and `room`.
    pub(super) fn may_fit_now(&self, filling: &Filling, room: usize) -> bool {
        match self.again.as_deref().map(|again| &again.last) {
            Some(LastReading::OutOfRoom { room: tried, lengths }) => {
                room > *tried || *lengths != filling.lengths
            }
            _ => false,
        }
    }

    /// Whether `other` is a reading of the same bytes, with all that this one would have.
    pub(super) fn is_served_by(&self, other: &Self) -> bool {
        let is_skipped = self.again.as_ref().is_some_and(|again| again.is_skipped);
        self.sha256 == other.sha256 && (!is_skipped || other.mentions.is_some())
    }

    pub(super) fn is_due(&self) -> bool {
        self.again.as_ref().is_some_and(|again| matches!(again.last, LastReading::Due))
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.again.as_ref().is_some_and(|again| matches!(again.last, LastReading::Stalled))
    }

    /// Whether it is not what `filling` makes of its bytes.
    pub(super) fn is_stale(&self, filling: &Filling) -> bool {
        self.is_due() || self.filled().is_some_and(|filled| !filled.holds_for(filling))
    }

    /// The same, marked as yet to be read.
    pub(super) fn put_off(&self) -> Self {
        let again =
            self.again.as_deref().map(|again| Again { last: LastReading::Due, ..again.clone() }.into());
        let mentions = self.original.as_ref().map(|it| it.names()).or(self.mentions.clone());
        Self { condition: Condition::Unfinished, original: None, mentions, again, ..self.clone() }
    }

    /// The same, if `original` is what reading it with `filling` would give.
    pub(super) fn known_as(&self, original: &Arc<Original>, filling: &Filling) -> Option<Self> {
        let again = self.again.as_deref().filter(|again| !again.is_skipped)?;
        if self.sha256 != Some(original.sha256)
            || original.filled.as_ref().is_some_and(|it| !it.holds_for(filling))
        {
            return None;
        }
        let last = LastReading::Done(original.filled.clone());
        let settles_at = again.settles_at;
        Some(Self {
            again: Some(Again { last, ..again.clone() }.into()),
            settles_at,
            ..Self::of(original.clone())
        })
    }

    /// Blocks.
    pub(super) fn read_again(&self, path: &RelPath, layer: &LayerId, filling: &Filling, room: usize) -> Self {
        let Some((again, bytes)) = self.again.as_deref().and_then(|it| Some((it, it.bytes.unpack()?))) else {
            return Self::bare(Condition::Unreadable("cannot be read again; save it once more".into()));
        };
        let Again { opener, is_skipped, settles_at, .. } = again;
        let whole = Whole {
            written: Written::of(&bytes, opener),
            opener,
            is_skipped: *is_skipped,
            settles_at: *settles_at,
        };
        let mut text = whole.read(path, layer, filling, room);
        if matches!(self.declares, Declares::Known(_)) {
            text.declares = self.declares.clone();
        }
        text
    }
}

impl Whole<'_> {
    fn read(&self, path: &RelPath, layer: &LayerId, filling: &Filling, room: usize) -> Text {
        let bytes = self.written.bytes;
        let keys = self.opener.key_version();
        let mut filler = Filler::within(room, filling.variables.values());
        match Original::read_with(&self.written, (path, layer), self.opener, &mut filler, filling) {
            Ok(original) => {
                let with_decrypted_names = || {
                    let decrypted = original.objects.iter().filter(|it| it.secrets.is_some());
                    let names: String = decrypted.flat_map(|it| [" ", &it.name]).collect();
                    mentions(
                        bytes,
                        &(Filler::within(room, filling.variables.values()).text(bytes).into_owned()
                            + &*names),
                    )
                };
                let mentions = self.is_skipped.then(with_decrypted_names);
                let filled = original.filled.clone();
                let again = filled.map(|it| self.again(Packed::of(bytes), LastReading::Done(Some(it))));
                Text { mentions, again, settles_at: self.settles_at, ..Text::of(original.into()) }
            }
            Err(ReadError { mut error, may_pass }) => {
                let last = if may_pass {
                    Some(LastReading::Stalled)
                } else if filler.is_out_of_room() {
                    if filler.usage.added_bytes <= MOST_ADDED_BYTES {
                        error.message = site_is_full();
                    }
                    Some(LastReading::OutOfRoom { room, lengths: filling.lengths })
                } else {
                    Filled::of(filler.usage, filling).map(|filled| LastReading::Done(Some(filled)))
                };
                Text {
                    sha256: Some(Checksum::of(bytes)),
                    again: last.map(|last| self.again(Packed::of(bytes), last)),
                    tried_keys: Encrypted::seems(&self.written.text).then_some(keys),
                    ..self.unread(Condition::Broken(error), filling)
                }
            }
        }
    }

    fn unread(&self, condition: Condition, filling: &Filling) -> Text {
        let mut text = Text::unread(self.written.bytes, condition, filling);
        // A text that seems to have none may only have them misspelt.
        if let Ok(Some(declared)) = &self.written.declared {
            text.declares = Declares::Known(Some(declared.clone()));
        }
        text
    }

    fn again(&self, bytes: Packed, last: LastReading) -> Arc<Again> {
        let is_slow = Bundle::is_one(self.written.bytes) || self.written.bytes.len() > LARGE_FILE;
        let opener = self.opener.clone();
        Arc::new(Again {
            bytes,
            opener,
            is_skipped: self.is_skipped,
            settles_at: self.settles_at,
            is_slow,
            last,
        })
    }
}

/// `text` is that of `bytes`, with its variables filled in.
fn mentions(bytes: &[u8], text: &str) -> Arc<Mentions> {
    Bundle::unpack(bytes).map_or_else(|| Mentions::of(text), |bundle| bundle.mentions(text)).into()
}
