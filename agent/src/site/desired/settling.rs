//! Works out what a change of the `Site` comes to: commits, then variables, texts and patches. Pure.

use super::by_name::PatchesByName;
use super::declarations::Statement;
use super::filling::Source;
use super::offers::{PatchSource, Presence};
use super::patching::Offered;
use super::refill::Refills;
use super::screen::VariableScreen;
use super::site::Site;
use super::stack::Patches;
use super::{Condition, Original, PatchFinding, Update};
use crate::manifest::RelPath;
use crate::site::source::LayerId;
use indexmap::IndexSet;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::time::Instant;

impl Site {
    /// Works out what has changed. With `is_commit`, what is gone stops counting, and what has waited comes into force.
    pub fn settle(&mut self, is_commit: bool) -> Update {
        if is_commit { self.commit_some(|_| true) } else { self.work_out(|_| false) }
    }

    /// Commits each change for whose time `is_due` holds.
    pub(super) fn commit_some(&mut self, is_due: impl Fn(Instant) -> bool) -> Update {
        let is_whole = is_due(Instant::now());
        if self.committed.marks_waiting.take_if(|since| is_due(*since)).is_some() || is_whole {
            for rank in 0..self.directories.len() {
                self.complete_directory(rank, true);
                self.committed.revision.layers[rank].skips.clone_from(&self.layout.0[rank].1.skips);
            }
        }
        if is_whole {
            self.strays.found_at_start([]);
        }
        let mut due = self.committed.take_due(is_due);
        for path in &due {
            self.stacks.entry(path.clone()).or_default().let_go_if_gone(path, &self.layout);
            self.dirty.insert(path.clone());
        }
        // Whether a text is good can depend on the variables of this very commit.
        let mut dirty = std::mem::take(&mut self.dirty);
        self.fill_variables(&mut dirty, &|path| is_whole || due.contains(path));
        self.dirty = dirty;
        if is_whole {
            due.extend(self.committed.take_due(|_| true));
        }
        // The list keeps the last good build of a broken kustomization, so it must not have that build's files too.
        let builds = self
            .carried_builds
            .iter()
            .filter(|(own, _)| self.stacks.get(*own).is_some_and(|it| it.carried().is_some()));
        let builds: Vec<_> = builds.collect();
        for (own, build) in
            self.carried_builds.iter().filter(|(own, _)| !builds.iter().any(|(kept, _)| kept == own))
        {
            // It has just been let go, so its files count from this commit on.
            due.extend(self.stacks.keys().filter(|path| *path != own && build.has(path)).cloned());
        }
        for path in
            due.iter().filter(|path| !builds.iter().any(|(own, build)| own != path && build.has(path)))
        {
            self.committed.enter(path, &self.stacks[path], &self.layout);
        }
        self.work_out(|path| is_whole || due.contains(path))
    }

    fn work_out(&mut self, is_committed: impl Fn(&RelPath) -> bool) -> Update {
        for rank in self.strays.sort_out(&self.directories) {
            self.complete_directory(rank, false);
        }
        let mut dirty = std::mem::take(&mut self.dirty);
        let may_put_off = std::mem::replace(&mut self.has_settled, true) && self.refills.puts_off;
        if !may_put_off {
            dirty.extend(self.budget.put_off.iter().cloned());
        }
        dirty.extend(self.find_disabled());
        self.fill_variables(&mut dirty, &is_committed);
        self.carry_builds(&mut dirty, &is_committed);
        let suspects_before = self.suspects.clone();
        let was_complete = self.is_complete();
        let mut moved = Vec::new();
        let mut concerns_patches = false;
        for path in &dirty {
            concerns_patches |= self.offers.has(path);
            moved.extend(self.choose(path, is_committed(path)));
            concerns_patches |= self.offers.has(path);
        }
        if !moved.is_empty() {
            let moved = PatchesByName::of(&moved);
            let is_named = |base: &Arc<Original>| moved.naming(base).next().is_some();
            let named = self.stacks.iter().filter(|(_, stack)| stack.base().is_some_and(is_named));
            dirty.extend(named.map(|(path, _)| path.clone()));
        }
        let on_offer = self.offers.all();
        let offered: Vec<_> = on_offer.iter().map(|(by, _)| by.clone()).collect();
        let has_patch_file = concerns_patches;
        let by_name = PatchesByName::of(&offered);
        self.budget.begin_settling();
        for path in &dirty {
            self.try_patches(path, &by_name, may_put_off);
            concerns_patches |= self.involved.contains(path);
        }
        if concerns_patches || was_complete != self.is_complete() {
            let findings = self.judge(&offered);
            // What a patch does to one file matters to the others only if it begins or ceases to fail.
            if has_patch_file || !faults(&findings).eq(faults(&self.findings)) {
                dirty.extend(self.involved.iter().cloned());
            }
            dirty.extend(findings.keys().cloned());
            self.findings = findings;
        }
        if suspects_before != self.suspects {
            dirty.extend(self.stacks.keys().cloned());
        }

        let findings = self.findings.clone();
        let suspects = self.suspects.clone();
        let mut patches = Patches::default();
        for (path, of_file) in &findings {
            patches.findings.insert(path, of_file.iter().map(|it| (&*it.patch.name, it)).collect());
        }
        for (by, _) in on_offer.iter().filter(|(_, presence)| *presence == Presence::Vanished) {
            let (file, name) = by.identity();
            patches.vanished.entry(file).or_default().insert(name);
        }
        patches.suspects.extend(suspects.iter().map(|(path, suspect)| (path, &**suspect)));
        let mut update = Update {
            files: Vec::new(),
            layout: self.layout.clone(),
            disabling: self.disabling.clone(),
            may_drop_objects: false,
        };
        for path in dirty {
            let is_commit = is_committed(&path);
            self.conclude(path, &patches, is_commit, &mut update);
        }
        update
    }

    /// Works out which variables count, and reads again the texts that they change.
    fn fill_variables(&mut self, dirty: &mut IndexSet<RelPath>, is_committed: &impl Fn(&RelPath) -> bool) {
        let mut changed: Vec<_> = dirty.iter().cloned().collect();
        // A second round follows only a text that has turned out to declare nothing, which it does once.
        loop {
            changed.iter().for_each(|path| self.declare(path, is_committed(path)));
            let flags = self.vars_gone_back_to.as_ref().unwrap_or(&self.flags.vars);
            changed = self.refills.bring_up_to_date(flags, &self.layout, &mut self.stacks, dirty);
            if changed.is_empty() {
                return;
            }
            changed.iter().for_each(|path| self.committed.note_change(path));
        }
    }

    fn pick_text(&mut self, path: &RelPath) {
        let stack = self.stacks.get(path);
        let stand_in = stack.and_then(|it| it.stand_in(path, &self.layout));
        self.stacks.entry(path.clone()).or_default().choose(stand_in);
    }

    fn declare(&mut self, path: &RelPath, is_commit: bool) {
        let is_off = self.is_off(path);
        self.pick_text(path);
        let stack = &self.stacks[path];
        let counts = !is_off && stack.layer(&self.layout) != Some(&LayerId::Server);
        let statement = if counts { stack.statement(path, &self.layout) } else { Statement::Declares(None) };
        self.refills.is_outdated |=
            self.refills.declarations.set(path, statement, is_commit || stack.pinned().is_some());
        let before = self.refills.set_aside.remove(path);
        let own = stack.declared_aside(path).filter(|_| counts);
        let content = |own: &Option<Option<Source>>| Some(own.as_ref()?.as_ref().map(|it| it.content.sha256));
        self.refills.is_outdated |= content(&before) != content(&own);
        self.refills.set_aside.extend(own.map(|own| (path.clone(), own)));
        if self.refills.declarations.has_vanished(path) {
            self.committed.note_change(path);
        }
    }

    /// Follows which kustomizations have only their last good build, and adds to `dirty` the files that those used.
    fn carry_builds(&mut self, dirty: &mut IndexSet<RelPath>, is_committed: &impl Fn(&RelPath) -> bool) {
        let mut changed = Vec::new();
        for path in dirty.iter() {
            let now = self.stacks.get(path).and_then(|stack| stack.carried_build(path, &self.layout));
            let before = self.carried_builds.remove(path);
            if now != before {
                changed.extend(before.into_iter().chain(now.clone()));
            }
            self.carried_builds.extend(now.map(|build| (path.clone(), build)));
        }
        if changed.is_empty() {
            return;
        }
        for path in self.stacks.keys().filter(|path| changed.iter().any(|build| build.has(path))) {
            if !self.carried_builds.contains_key(path) && !is_committed(path) {
                self.committed.note_change(path);
            }
            dirty.insert(path.clone());
        }
    }

    /// Why the text that counts at `path` must not come into force.
    fn objection(&self, path: &RelPath, is_commit: bool) -> Option<Condition> {
        let stack = self.stacks.get(path)?;
        let (rank, text) = stack.top.as_ref().filter(|_| stack.presence == Some(Presence::Present))?;
        let mut builds =
            self.carried_builds.iter().filter(|(own, _)| *own != path && text.condition != Condition::Empty);
        if let Some((own, build)) = builds.find(|(_, build)| build.rank == *rank && build.has(path)) {
            return Some(build.objection(own));
        }
        let Refills { filling, declarations, .. } = &self.refills;
        let last_good = stack.last_good.as_ref().map(|last| &*last.original);
        VariableScreen { filling, declarations, is_commit }.objection(path, text, last_good)
    }

    /// Picks the text of `path`, and puts its patches on offer. Returns each of them that is new, changed or gone.
    fn choose(&mut self, path: &RelPath, is_commit: bool) -> Vec<Offered> {
        let is_off = self.is_off(path);
        self.pick_text(path);
        let objection = if is_off { None } else { self.objection(path, is_commit) };
        if matches!(objection, Some(Condition::Uncommitted(_))) && !is_commit {
            self.committed.note_change(path);
        }
        let stack = self.stacks.entry(path.clone()).or_default();
        objection.into_iter().for_each(|condition| stack.withhold(condition));
        let counts = !is_off && stack.layer(&self.layout) != Some(&LayerId::Server);
        let is_due = stack.top.as_ref().is_some_and(|(_, text)| text.is_due());
        match stack.suspicion() {
            Some(suspect) if counts && is_due => {
                self.suspects.insert(path.clone(), suspect.being_built().into())
            }
            Some(suspect) if counts => self.suspects.insert(path.clone(), suspect.clone()),
            _ => self.suspects.remove(path),
        };
        if stack.top.as_ref().is_some_and(|(_, text)| text.condition == Condition::Unfinished) {
            self.unread.insert(path.clone());
        } else {
            self.unread.remove(path);
        }
        let original = if counts { stack.pinned().or(stack.base()) } else { None };
        let source = original.map(|original| PatchSource {
            rank: self.layout.rank(&original.layer).unwrap_or(0),
            presence: if stack.presence == Some(Presence::InDoubt) {
                Presence::InDoubt
            } else {
                Presence::Present
            },
            original,
        });
        // A rollback is no deploy, and brings nothing back later.
        let is_rolled_back = stack.pinned().is_some();
        let moved = self.offers.set(path, source, is_commit || is_rolled_back);
        if self.offers.has_vanished(path) {
            self.committed.note_change(path);
        }
        moved
    }
}

/// All that the files which a patch is for can learn from its findings.
fn faults(
    findings: &BTreeMap<RelPath, Arc<[PatchFinding]>>,
) -> impl Iterator<Item = (&str, Option<&str>, bool)> {
    findings.values().flat_map(|of_file| &**of_file).map(|it| (&*it.patch.name, it.fault(), it.is_orphaned()))
}
