//! What is known of each file, and whether a new look changes that. Content decides.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::builds;
use super::walk::{Activity, Found, Obstacle, content};
use super::{Content, Directory, Reader};
use crate::digest::Digest;
use crate::machine::{Machine, Metadata};
use crate::manifest::RelPath;
use crate::manifest::kustomize::Inputs;
use crate::runtime::Quiet;

/// Two writes this close can leave the same timestamps on some file systems.
pub(super) const STAMP_RESOLUTION: Duration = Duration::from_secs(2);

struct Known {
    /// Of the bytes, or of why there are none.
    digest: Digest,
    /// Whether it was whole, and if so whether it was skipped.
    whole: Option<bool>,
    is_partial: bool,
    /// With when it was first seen.
    stamp: Option<(Metadata, Instant)>,
    /// Whether the same stamp means the same bytes.
    stamp_is_proof: bool,
}

pub(super) struct Files {
    machine: Machine,
    reader: Box<dyn Reader>,
    quiet: Quiet,
    known: BTreeMap<RelPath, Known>,
    has_news: bool,
    /// To look at again, since no event may come for them.
    pub unfinished: Vec<RelPath>,
    /// When a file last had an event, or was found to have changed.
    pub last_write: Instant,
}

impl Files {
    pub fn new(machine: Machine, reader: Box<dyn Reader>, quiet: Quiet) -> Self {
        Self {
            machine,
            reader,
            quiet,
            known: BTreeMap::new(),
            has_news: true,
            unfinished: Vec::new(),
            last_write: Instant::now(),
        }
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        self.known.contains_key(path)
    }

    pub fn has_unfinished(&self) -> bool {
        self.known.values().any(|known| known.is_partial)
    }

    pub fn retain(&mut self, exists: impl Fn(&RelPath) -> bool) {
        for (path, _) in self.known.extract_if(.., |path, _| !exists(path)) {
            self.quiet.disturb();
            self.has_news = true;
            self.reader.changed(path, None);
        }
    }

    /// Makes news of the files that the reader wants again, and says whether there are any.
    pub fn retry(&mut self) -> Option<bool> {
        let paths = self.reader.retries()?;
        for path in &paths {
            self.known
                .entry(path.clone())
                .and_modify(|it| (it.digest, it.stamp, it.stamp_is_proof) = Default::default());
        }
        Some(!paths.is_empty())
    }

    pub fn distrust_stamps(&mut self) {
        self.known.values_mut().for_each(|known| known.stamp_is_proof = false);
    }

    pub fn look(&mut self, root: &Path, path: &RelPath, found: Found, activity: Activity, is_skipped: bool) {
        let stamp = found.as_ref().ok().copied();
        let before = self.known.get(path);
        let same_since = before.and_then(|known| known.stamp).filter(|(known, _)| Some(*known) == stamp);
        if same_since.is_some() && before.is_some_and(|it| it.stamp_is_proof && it.whole == Some(is_skipped))
        {
            return;
        }
        let content = content(&self.machine, &root.join(path.as_str()), found, activity, is_skipped);
        let stamp = same_since.or(stamp.map(|stamp| (stamp, Instant::now())));
        let stamp_is_proof = same_since.is_some_and(|(_, since)| since.elapsed() > STAMP_RESOLUTION);
        self.take(path, content, stamp, stamp_is_proof);
    }

    /// `stamps_are_proof` says that the build's files look as they did a while ago. `activity` is that of one of them.
    pub fn look_at_build(
        &mut self,
        root: &Path,
        (path, inputs): (&RelPath, &Inputs),
        activity: impl Fn(&str) -> Activity,
        is_skipped: bool,
        stamps_are_proof: bool,
    ) {
        if stamps_are_proof
            && self.known.get(path).is_some_and(|it| it.stamp_is_proof && it.whole == Some(is_skipped))
        {
            return;
        }
        let content = builds::content(inputs, is_skipped, |file| {
            let full = root.join(file);
            let found = self.machine.disk.metadata(&full);
            let found = found.map_err(|error| Obstacle::Unreadable(format!("cannot be read: {error}")));
            content(&self.machine, &full, found, activity(file), is_skipped)
        });
        self.take(path, content, None, stamps_are_proof);
    }

    fn take(
        &mut self,
        path: &RelPath,
        content: Content,
        stamp: Option<(Metadata, Instant)>,
        stamp_is_proof: bool,
    ) {
        let before = self.known.get(path);
        let (digest, whole) = match &content {
            Content::Whole { bytes, is_skipped, .. } => (Digest::of(bytes), Some(*is_skipped)),
            Content::Partial(bytes) => (Digest::of(bytes), None),
            Content::Unreadable(cause) | Content::Dangling(cause) => (Digest::of(cause), None),
        };
        let is_partial = matches!(content, Content::Partial(_));
        if is_partial {
            self.unfinished.push(path.clone());
        }
        // The mere closing of a file is no change, or it would undo a `manifestd wait` that came just before.
        if before.is_none_or(|known| known.digest != digest) {
            self.quiet.extend();
        }
        if before.is_none_or(|known| (known.digest, known.whole) != (digest, whole)) {
            self.has_news = true;
            self.last_write = Instant::now();
            self.reader.changed(path.clone(), Some(content));
        }
        self.known.insert(path.clone(), Known { digest, whole, is_partial, stamp, stamp_is_proof });
    }

    pub fn publish(&mut self, directory: &Arc<Directory>, has_changed: bool) {
        if has_changed {
            self.quiet.disturb();
        }
        if std::mem::take(&mut self.has_news) || has_changed {
            self.reader.publish(directory.clone());
        }
    }
}
