//! The last step of settling: what is in force at a path, and what is said of it. Pure.

use super::site::Site;
use super::stack::{Choice, Custody, Patches, Stack};
use super::{Condition, File, FileRevision, Original, Shadowed, Text, Update};
use crate::manifest::RelPath;
use crate::runtime::Note;
use crate::site::source::LayerId;
use std::sync::Arc;
use tokio::time::Instant;

impl Site {
    /// Adds the file to `update`, unless it is as it was handed on.
    pub(super) fn conclude(
        &mut self,
        path: RelPath,
        patches: &Patches<'_>,
        is_commit: bool,
        update: &mut Update,
    ) {
        let Some(mut stack) = self.stacks.remove(&path) else { return };
        let custody = self.custody(&path, &stack);
        let is_left = matches!(custody, Custody::Server | Custody::Nobody);
        let choice = match custody {
            Custody::Returning => stack.without_patches(),
            _ if self.budget.put_off.contains(&path) => stack.awaiting_patches(),
            _ => stack.decide(patches, is_commit),
        };
        if choice.waits.is_some() && !is_left {
            self.committed.note_change(&path);
        }
        // A patched file that is gone may come back in a form that its patches no longer fit.
        let is_awaited = |last: &Arc<FileRevision>| last.patches().any(|by| patches.finding(by).is_some());
        let is_kept = stack.carried().is_some() || stack.last_good.as_ref().is_some_and(is_awaited);
        let last_good = match &choice.revision {
            _ if is_left => None,
            None if is_kept => stack.last_good.clone(),
            revision => revision.clone(),
        };
        if !FileRevision::are_alike(&stack.last_good, &last_good) {
            self.unsaved.entry(path.clone()).or_insert_with(|| stack.last_good.clone());
        }
        let described = self.describe(&path, &stack, choice, custody, patches);
        let file = if is_left { None } else { described };
        let is_news = match (&stack.file, &file) {
            (Some(old), Some(new)) => new.differs_from(old),
            (old, new) => old.is_some() != new.is_some(),
        };
        stack.let_go.take_if(|gone| last_good.as_ref().is_none_or(|last| !Arc::ptr_eq(gone, &last.original)));
        stack.last_good = last_good;
        if stack.trial.is_none() && stack.last_good.as_ref().is_none_or(|last| last.hits.is_empty()) {
            self.involved.remove(&path);
        } else {
            self.involved.insert(path.clone());
        }
        if is_news {
            if let Some(old) = &stack.file {
                let revisions =
                    old.revision.as_ref().zip(file.as_ref().and_then(|new| new.revision.as_ref()));
                update.may_drop_objects |= revisions.is_none_or(|(old, new)| new.may_drop_from(old));
            }
            stack.file.clone_from(&file);
            update.files.push((path.clone(), file));
        }
        if !stack.texts.is_empty() || stack.last_good.is_some() || stack.pin.is_some() {
            self.stacks.insert(path, stack);
        }
    }

    fn describe(
        &mut self,
        path: &RelPath,
        stack: &Stack,
        choice: Choice,
        custody: Custody,
        patches: &Patches<'_>,
    ) -> Option<File> {
        let is_shadowed = |(rank, _): &&(usize, Text)| stack.top.as_ref().is_some_and(|(top, _)| rank < top);
        let below = stack.texts.iter().rfind(is_shadowed);
        let has_changed =
            self.layer_history.has_shadowed_changed(path, stack.top.as_ref(), below, &self.layout);
        let (rank, text) = stack.top.as_ref()?;
        let Choice { revision, obstacle, waits, awaits_commit } = choice;
        let awaits_commit = awaits_commit || matches!(text.condition, Condition::Uncommitted(_));
        let mut condition = text.condition.clone();
        let mut mentions = text.mentions.clone();
        let mut notes = Vec::new();
        let is_in_force =
            |new: &&Arc<Original>| revision.as_ref().is_some_and(|it| it.original.checksum == new.checksum);
        let withheld = text.original.as_ref().filter(|new| !is_in_force(new));
        match (obstacle, waits, withheld) {
            (Some(why), _, Some(new)) => (condition, mentions) = (Condition::Held(why), Some(new.names())),
            (None, Some(why), Some(new)) => {
                (condition, mentions) = (Condition::Uncommitted(why), Some(new.names()))
            }
            (Some(why), _, None) => notes.push(Note::new("stays as it was", why)),
            (None, ..) => {}
        }
        let is_over_the_server =
            |(lowest, _): &(usize, Text)| lowest < rank && self.layout.0[*lowest].0.id == LayerId::Server;
        if stack.texts.first().is_some_and(is_over_the_server)
            && stack.is_taken()
            && !self.layout.server_skips(path)
        {
            let why = "is gone, so the server applies its own file too; create it again, or remove this file to hand \
                       the addon back";
            notes.push(Note::new(crate::text::printable(&self.server_mark(path).to_string_lossy()), why));
        }
        let mut findings = self.findings.get(path).cloned().unwrap_or_default();
        if let Some(vanished) = patches.vanished.get(path) {
            findings = findings.iter().filter(|it| !vanished.contains(&*it.patch.name)).cloned().collect();
        }
        // A patch that was written in place may be only its first part, too.
        let patch_files =
            revision.iter().flat_map(|it| it.patches()).filter_map(|by| self.stacks.get(by.identity().0));
        let settling = patch_files.filter_map(|stack| stack.top.as_ref()).map(|(_, text)| text.settles_at);
        let held = withheld.filter(|_| matches!(condition, Condition::Held(_)));
        Some(File {
            is_wanted_back: custody == Custody::Returning,
            is_gone_back: self.gone_back.contains(path),
            layer: self.layout.0[*rank].0.clone(),
            since: text.since,
            settles_at: settling.fold(text.settles_at, Instant::max),
            shadows: below.map(|(rank, _)| Shadowed { file: self.layout.0[*rank].0.file(path), has_changed }),
            held_by: held
                .and_then(|held| stack.suspects_for(patches, held).next())
                .map(|(file, _)| file.clone()),
            held: held.cloned(),
            condition,
            mentions,
            findings,
            notes,
            revision,
            awaits_commit,
        })
    }
}
