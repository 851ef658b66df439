//! Tries the patches on each file, and finds what became of each patch. Pure.

use super::PatchFinding;
use super::by_name::PatchesByName;
use super::findings::Treatment;
use super::original::Original;
use super::patching::{Offered, Trial};
use super::site::Site;
use super::stack::{Custody, Stack};
use super::trials::Attempt;
use crate::manifest::RelPath;
use crate::site::source::Layout;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

impl Site {
    /// Whether each patch has met all that it may be for.
    pub(super) fn is_complete(&self) -> bool {
        self.unread.is_empty() && self.budget.put_off.is_empty()
    }

    pub(super) fn try_patches(&mut self, path: &RelPath, offered: &PatchesByName<'_>, may_put_off: bool) {
        let Some(stack) = self.stacks.get_mut(path) else { return };
        let before = stack.attempt.take();
        before.iter().for_each(|before| self.budget.refund(before));
        let mut attempt = stack.base().and_then(|base| attempt_on(path, base, stack, offered, &self.layout));
        attempt.iter_mut().for_each(|attempt| self.budget.admit(attempt));
        let is_repeated =
            attempt.as_ref().zip(before).is_some_and(|(attempt, before)| attempt.repeats(&before));
        let rehearsed = self.refills.rehearsed.as_ref().and_then(|stacks| stacks.get(path));
        let is_the_same =
            |other: &&Stack| attempt.as_ref().zip(other.attempt.as_ref()).is_some_and(|(a, b)| a.repeats(b));
        let was_put_off = self.budget.put_off.remove(path);
        if let Some(rehearsed) = rehearsed.map(Box::as_ref).filter(is_the_same) {
            stack.trial.clone_from(&rehearsed.trial);
        } else if !is_repeated || was_put_off {
            if may_put_off && attempt.as_ref().is_some_and(|it| !self.budget.has_time_for(it)) {
                self.budget.put_off.insert(path.clone());
            } else {
                stack.trial = attempt.as_ref().and_then(Attempt::run);
            }
        }
        stack.attempt = attempt.map(Box::new);
        if stack.trial.is_some() {
            self.involved.insert(path.clone());
        }
    }

    /// The attempts that are too slow to make while other files wait.
    pub(super) fn put_off_attempts(&self) -> Vec<(RelPath, Attempt)> {
        let attempt =
            |path: &RelPath| Some((path.clone(), self.stacks.get(path)?.attempt.as_deref()?.clone()));
        self.budget.put_off.iter().filter_map(attempt).collect()
    }

    pub(super) fn has_put_off_attempts(&self) -> bool {
        !self.budget.put_off.is_empty()
    }

    /// The outcome counts unless the file or its patches have changed meanwhile.
    pub(super) fn finish_attempt(&mut self, path: &RelPath, attempt: &Attempt, trial: Option<Trial>) {
        let Some(stack) = self.stacks.get_mut(path) else { return };
        if stack.attempt.as_ref().is_some_and(|wanted| wanted.repeats(attempt)) {
            stack.trial = trial;
            self.budget.put_off.remove(path);
            // The patches are judged again even if none has hit, as the site may be complete now.
            self.involved.insert(path.clone());
            self.dirty.insert(path.clone());
        }
    }

    pub(super) fn judge(&self, offered: &[Offered]) -> BTreeMap<RelPath, Arc<[PatchFinding]>> {
        let tried = self.involved.iter().filter_map(|path| {
            let stack = self.stacks.get(path)?;
            Some((path, self.treatment(path, stack), stack.trial.as_ref()?))
        });
        let (tried, mut hits): (Vec<_>, HashMap<_, Vec<_>>) = (tried.collect(), HashMap::new());
        for (path, treatment, trial) in &tried {
            trial
                .hits
                .iter()
                .for_each(|hit| hits.entry(hit.by.identity()).or_default().push((*path, treatment, hit)));
        }
        let finding = |by: &Offered| {
            let hits = hits.get(&by.identity()).map_or(&[][..], Vec::as_slice);
            let is_turned_off =
                |path: &&RelPath| self.stacks.get(*path).is_some_and(|it| it.was_turned_off_under(by));
            let turned_off = if hits.is_empty() { self.involved.iter().find(is_turned_off) } else { None };
            PatchFinding::of(by.patch().clone(), hits, turned_off, self.is_complete())
        };
        let files = offered.chunk_by(|a, b| a.identity().0 == b.identity().0);
        files
            .map(|of_file| (of_file[0].identity().0.clone(), of_file.iter().map(finding).collect()))
            .collect()
    }

    fn treatment(&self, path: &RelPath, stack: &Stack) -> Treatment {
        match (self.custody(path, stack), self.layout.skipped_by(path)) {
            (Custody::Server | Custody::Returning, _) => Treatment::LeftToServer(self.server_mark(path)),
            (Custody::Nobody, _) => Treatment::KeptOut,
            (_, Some(mark)) => Treatment::SetAside(format!("skipped by {mark}.skip")),
            _ if self.is_disabled(path) => Treatment::SetAside("disabled".into()),
            _ => Treatment::Applied,
        }
    }
}

/// A pin puts earlier patches on offer to other files. On the file itself they would make another content of it, and so
/// end its rollback.
fn attempt_on(
    path: &RelPath,
    base: &Arc<Original>,
    stack: &Stack,
    offered: &PatchesByName<'_>,
    layout: &Layout,
) -> Option<Attempt> {
    if stack.pinned().is_none() {
        return Attempt::of(base, offered.naming(base));
    }
    let own: Vec<_> = Offered::all(base).collect();
    let of_others = offered.naming(base).filter(|by| by.identity().0 != path);
    let mut patches: Vec<_> = of_others.chain(PatchesByName::of(&own).naming(base)).collect();
    patches.sort_by_key(|by| (layout.rank(&by.from.layer), by.identity().0.clone()));
    Attempt::of(base, patches.into_iter())
}
