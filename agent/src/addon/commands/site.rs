//! Changes the site as a whole: a deploy, the outcome of its trial, and going back. Every function here blocks.
//!
//! Each step is stored first and taken then. [`carry_on`] takes it, and does so again after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tracing::{info, warn};

use super::revisions::{changed_paths, has_file, is_within, named, naming_any, operators_paths, with_folder};
use crate::addon::Addons;
use crate::addon::site_record::{Deploy, DeployPhase, DeployTerms, GoingBack, SiteRecord};
use crate::manifest::RelPath;
use crate::runtime::Priority;
use crate::site::desired::Stage;
use crate::site::revisions::{Commit, RevisionId, SiteRevision, Why};
use crate::site::source::LayerId;
use crate::text::{count, some_of};

/// A directory that is to take the place of the operator's.
pub struct NewSite {
    pub files: Vec<(RelPath, Vec<u8>)>,
    pub skips: BTreeSet<String>,
    /// The static archives that come with it and differ from the node's, by their path below the static directory. Each
    /// that is not on disk yet has its content.
    pub archives: BTreeMap<String, Option<Vec<u8>>>,
}

/// Puts `site` in force, on trial. Unless `is_forced`, it refuses a change that could not be applied.
pub fn deploy(addons: &Addons, site: NewSite, terms: DeployTerms, is_forced: bool) -> Result<Deploy, String> {
    let _turn = addons.0.site_turn.lock();
    let stage = addons.stage();
    let before = addons.site_record();
    let mut paths = naming_any(&site.files, &site.archives);
    let brought = site.archives.into_iter().filter_map(|(path, bytes)| Some((path, bytes?.into())));
    let brought: BTreeMap<_, _> = brought.collect();
    stage.keep_archives(&brought.keys().cloned().collect());
    let (in_force, current) = in_force(stage)?;
    let mut skips = site.skips;
    // The command removes no mark.
    let layout = addons.0.registry.catalog.lock().layout.clone();
    skips.extend(layout.directory(&LayerId::Operator).into_iter().flat_map(|it| it.skips.clone()));
    let revision = stage.propose(site.files, skips, &brought);
    let new = load(stage, revision)?;
    paths.extend(changed_files(stage, &current, &new));
    if !is_forced {
        refuse_if_suspended(addons, &paths)?;
    }

    // What going back has spared counts as dropped by this deploy, which ends that.
    if let Some(going_back) = &before.going_back {
        let catalog = addons.0.registry.catalog.lock();
        let has_spared = |path: &&RelPath| {
            catalog.file(path).is_some()
                && catalog.ledger(path).is_some_and(|it| it.objects.dropped().next().is_some())
        };
        paths.extend(going_back.paths.iter().filter(has_spared).cloned());
    }

    let is_unproven = |it: &&Deploy| it.phase == DeployPhase::Failed && it.revision == in_force;
    let taken_over = before.running().or(before.deploy.as_ref().filter(is_unproven));
    let has_site = current.layers.iter().any(|layer| !layer.files.is_empty());
    let (change, way_back) = match taken_over {
        Some(earlier) => {
            paths.extend(earlier.paths.iter().cloned());
            (earlier.change.clone(), earlier.way_back)
        }
        None => (revision.to_string(), has_site.then_some(in_force)),
    };
    let mut to_prune = BTreeSet::new();
    if terms.prunes {
        to_prune.extend(operators_paths(&current).cloned().chain(removed_earlier(addons)));
        to_prune.retain(|path| !has_file(&new, path));
        paths.extend(to_prune.iter().cloned());
    }
    let phase = DeployPhase::Starting;
    let deploy = Deploy { revision, terms, change, paths, to_prune, way_back, phase, cause: String::new() };

    way_back.into_iter().for_each(|id| stage.amend(id, |commit| commit.is_way_back = true));
    let record = SiteRecord { deploy: Some(deploy.clone()), going_back: before.going_back.clone() };
    if !store(addons, record) {
        store(addons, SiteRecord::clone(&before));
        return Err(
            "the state directory takes no writes, so a restart would lose the trial; free some space".into(),
        );
    }
    if let Err(error) = take_steps(addons) {
        store(addons, SiteRecord::clone(&before));
        return Err(error);
    }
    Ok(addons.site_record().deploy.clone().unwrap_or(deploy))
}

/// Ends the trial of `deploy`, unless a later command has replaced it. `failure` is why it has not passed.
pub fn conclude(addons: &Addons, deploy: &Deploy, failure: Option<String>) {
    let _turn = addons.0.site_turn.lock();
    let mut record = SiteRecord::clone(&addons.site_record());
    if record.deploy.as_ref() != Some(deploy) {
        return;
    }
    let stage = addons.stage();
    let revision = deploy.revision;
    let Some(mut cause) = failure else {
        info!("revision {revision} has passed its trial");
        if !deploy.paths.is_empty() {
            stage.amend(revision, |commit| commit.was_ready = true);
        }
        record.deploy = Some(Deploy { phase: DeployPhase::Passed, ..deploy.clone() });
        store(addons, record);
        return release_ways_back(addons);
    };
    let mut phase = DeployPhase::Failed;
    match deploy.way_back {
        _ if !deploy.terms.rolls_back => {}
        None => cause += "; there is no earlier revision to go back to",
        Some(to) => {
            let why = format!("revision {revision} failed its trial: {cause}");
            let to = with_edits_of_others(stage, deploy, to);
            match to.and_then(|to| plan_going_back(stage, &record, to, None, why)) {
                Ok(going_back) => {
                    record.going_back = Some(going_back);
                    phase = DeployPhase::RolledBack;
                }
                Err(obstacle) => cause += &format!("; the site cannot go back: {obstacle}"),
            }
        }
    }
    warn!("revision {revision} has failed its trial: {cause}");
    record.deploy = Some(Deploy { phase, cause, ..deploy.clone() });
    store(addons, record);
    take_steps(addons).ok();
}

/// Puts an earlier revision in force, or with `folder` only its files in that. `to` is an ID, the start of one, or a
/// label. Returns the files that this changes.
pub fn go_back(
    addons: &Addons,
    folder: Option<String>,
    to: Option<&str>,
) -> Result<BTreeSet<RelPath>, String> {
    let _turn = addons.0.site_turn.lock();
    let stage = addons.stage();
    let mut record = SiteRecord::clone(&addons.site_record());
    let (in_force, current) = in_force(stage)?;
    let outcome = |id: RevisionId| -> Result<SiteRevision, String> {
        let earlier = load(stage, id)?;
        let Some(folder) = &folder else { return Ok(earlier) };
        let mut mixed = with_folder(&current, &earlier, folder);
        stage.list_archives(&mut mixed, &earlier, |path| is_within(path.as_str(), folder));
        Ok(mixed)
    };
    let commits = stage.commits();
    let id = match to {
        Some(to) => named(&commits, to)?,
        None => {
            let set_aside = record.going_back.as_ref().map(|it| it.set_aside.clone()).unwrap_or_default();
            let way_back = record.running().and_then(|deploy| deploy.way_back);
            // One file that keeps failing elsewhere must not take the way back from the others.
            let has_failed = |id| {
                record.deploy.as_ref().is_some_and(|it| it.revision == id && it.phase != DeployPhase::Passed)
            };
            let has_worked = |commit: &&Commit| {
                commit.was_ready
                    || (!has_failed(commit.id)
                        && outcome(commit.id).is_ok_and(|it| were_ready(addons, &it, &current)))
            };
            let whole = commits.iter().rev().filter(|it| it.was_ready && folder.is_none());
            let ready = whole.chain(commits.iter().rev().filter(has_worked)).map(|it| it.id);
            let mut candidates = way_back.into_iter().chain(ready).filter(|id| !set_aside.contains(id));
            candidates.find(|id| outcome(*id).is_ok_and(|it| it.id() != in_force)).ok_or(
                "no earlier revision that differs was Ready; pick one from `manifestd history` with --to",
            )?
        }
    };
    let target = outcome(id)?;
    if target.id() == in_force {
        return Err(format!("what revision {id} has is in force already"));
    }
    let mut paths = changed_files(stage, &current, &target);
    refuse_if_suspended(addons, &paths)?;
    let to = if folder.is_some() { stage.propose_revision(target) } else { id };
    let why = "the operator asked for that".to_owned();
    let is_whole = folder.is_none();
    record.going_back = Some(plan_going_back(stage, &record, to, folder, why.clone())?);
    if let Some(deploy) = record.running().filter(|_| is_whole) {
        record.deploy = Some(Deploy { phase: DeployPhase::RolledBack, cause: why, ..deploy.clone() });
    }
    store(addons, record);
    take_steps(addons)?;
    // Only now is it known which files a variable or a patch has changed.
    paths.extend(addons.site_record().going_back.iter().flat_map(|it| it.paths.iter().cloned()));
    Ok(paths)
}

/// Lets the directories count again. False if they do already.
pub fn resume(addons: &Addons) -> Result<bool, String> {
    let _turn = addons.0.site_turn.lock();
    let record = addons.site_record();
    let overlay = addons.stage().overlay();
    if let Some(deploy) = record.running()
        && record.going_back.is_none()
    {
        return Err(format!(
            "revision {} is on trial; wait for that, or end it with `manifestd rollback --all`",
            deploy.revision
        ));
    }
    if overlay.is_none() && record.going_back.is_none() {
        return Ok(false);
    }
    // This comes first: a record that outlasted the rollback would have files pruned that are only removed.
    store(addons, SiteRecord { going_back: None, ..SiteRecord::clone(&record) });
    addons.stage().lift();
    let is_stored = addons.0.context.store.flush();
    touch(addons, record.going_back.iter().flat_map(|it| &it.paths));
    info!("the site's rollback is ended, as the operator asked");
    if !is_stored {
        return Err(
            "the rollback is ended, but a restart would bring it back: the state directory takes no writes; \
                    free some space"
                .into(),
        );
    }
    Ok(true)
}

/// Whether [`carry_on`] has work to do. Does not block.
pub fn is_behind(addons: &Addons) -> bool {
    let catalog = addons.0.registry.catalog.lock();
    let SiteRecord { deploy, going_back } = &*catalog.site;
    let is_behind =
        |it: &GoingBack| !it.is_in_force || it.lacking.iter().any(|path| catalog.file(path).is_some());
    deploy.as_ref().is_some_and(|it| it.phase == DeployPhase::Starting)
        || going_back.as_ref().is_some_and(is_behind)
}

/// Takes the step that is stored and not taken.
pub fn carry_on(addons: &Addons) {
    let _turn = addons.0.site_turn.lock();
    take_steps(addons).ok();
}

fn take_steps(addons: &Addons) -> Result<(), String> {
    let before = addons.site_record();
    let mut record = SiteRecord::clone(&before);
    let outcome = match &record.deploy {
        Some(deploy) if deploy.phase == DeployPhase::Starting => start(addons, &mut record),
        _ => return_to_earlier(addons, &mut record),
    };
    if record != *before {
        let paths = |record: &SiteRecord| {
            let of_deploy = record.running().into_iter().flat_map(|it| &it.paths);
            of_deploy.chain(record.going_back.iter().flat_map(|it| &it.paths)).cloned().collect::<Vec<_>>()
        };
        let concerned = [paths(&before), paths(&record)].concat();
        // The files show as busy before the judge can see that the trial has begun.
        touch(addons, &concerned);
        store(addons, record);
        touch(addons, &concerned);
        release_ways_back(addons);
    }
    outcome.inspect_err(|error| warn!("{error}"))
}

fn start(addons: &Addons, record: &mut SiteRecord) -> Result<(), String> {
    let stage = addons.stage();
    let Some(deploy) = &mut record.deploy else { return Ok(()) };
    let revision = deploy.revision;
    match put_in_force(addons, revision, Why::Deploy) {
        Ok(changed) => deploy.paths.extend(changed),
        Err(error) => {
            deploy.phase = DeployPhase::Failed;
            deploy.cause = format!("revision {revision} cannot be put in force: {error}");
            return Err(deploy.cause.clone());
        }
    }
    // In place of a file that is empty or broken, the commit has its last good content.
    let revision = stage.commits().pop().map_or(revision, |commit| commit.id);
    deploy.revision = revision;
    if let Some(label) = deploy.terms.label.clone() {
        stage.amend(revision, |commit| commit.label = Some(label));
    }
    info!("revision {revision} is on trial, with {}", count(deploy.paths.len(), "changed file"));
    deploy.phase = DeployPhase::OnTrial;
    record.going_back = None;
    Ok(())
}

fn return_to_earlier(addons: &Addons, record: &mut SiteRecord) -> Result<(), String> {
    let Some(going_back) = &mut record.going_back else { return Ok(()) };
    let to = going_back.to;
    if going_back.is_in_force {
        // A file that is edited applies alone. If it is removed later, that is no going back.
        let catalog = addons.0.registry.catalog.lock();
        going_back.lacking.retain(|path| catalog.file(path).is_none());
        return Ok(());
    }
    let changed = put_in_force(addons, to, Why::Rollback);
    if let Err(error) = &changed {
        let error = format!("the site cannot go back to revision {to}: {error}");
        record.going_back = None;
        if let Some(deploy) = record.deploy.as_mut().filter(|it| it.phase == DeployPhase::RolledBack) {
            deploy.phase = DeployPhase::Failed;
            deploy.cause += &format!("; {error}");
        }
        return Err(error);
    }
    info!("going back to revision {to}, as {}", going_back.why);
    going_back.is_in_force = true;
    going_back.paths.extend(changed.unwrap_or_default());
    let target = addons.stage().revision(to).unwrap_or_default();
    // A higher layer comes later, and wins.
    let files = target.layers.into_iter().flat_map(|layer| layer.files);
    going_back.contents = files.filter(|(path, _)| going_back.paths.contains(path)).collect();
    Ok(())
}

/// Returns the files whose objects this has changed, be it only through a patch or a variable.
fn put_in_force(addons: &Addons, id: RevisionId, why: Why) -> Result<Vec<RelPath>, String> {
    let contents = || -> BTreeMap<_, _> {
        let catalog = addons.0.registry.catalog.lock();
        let files = catalog.slots.iter().filter_map(|(path, slot)| Some((path, slot.file.as_ref()?)));
        files
            .map(|(path, file)| {
                (path.clone(), (file.condition.clone(), file.revision.as_ref().map(|it| it.checksum.clone())))
            })
            .collect()
    };
    let before = contents();
    addons.stage().put_in_force(id, why)?;
    Ok(contents()
        .into_iter()
        .filter(|(path, now)| before.get(path) != Some(now))
        .map(|(path, _)| path)
        .collect())
}

/// `way_back`, with the files that someone else has changed since. Those are not the deploy's to take back.
fn with_edits_of_others(stage: &Stage, deploy: &Deploy, way_back: RevisionId) -> Result<RevisionId, String> {
    stage.commit();
    let (_, current) = in_force(stage)?;
    let mut target = load(stage, way_back)?;
    let edited = &changed_paths(&target, &current) - &deploy.paths;
    if edited.is_empty() {
        return Ok(way_back);
    }
    for layer in &mut target.layers {
        for path in &edited {
            match current.file(&layer.id, path) {
                Some(checksum) => layer.files.insert(path.clone(), checksum),
                None => layer.files.remove(path),
            };
        }
    }
    for (name, checksum) in current.archives {
        target.archives.entry(name).or_insert(checksum);
    }
    Ok(stage.propose_revision(target))
}

fn plan_going_back(
    stage: &Stage,
    record: &SiteRecord,
    to: RevisionId,
    folder: Option<String>,
    why: String,
) -> Result<GoingBack, String> {
    let (in_force, current) = in_force(stage)?;
    let target = load(stage, to)?;
    let mut paths = changed_files(stage, &current, &target);
    let mut lacking = paths.clone();
    let mut set_aside = BTreeSet::from([in_force]);
    let mut folder = folder;
    if let Some(deploy) = record.running().filter(|_| folder.is_none()) {
        paths.extend(deploy.paths.iter().cloned());
    }
    if let Some(earlier) = &record.going_back {
        paths.extend(earlier.paths.iter().cloned());
        lacking.extend(earlier.lacking.iter().cloned());
        set_aside.extend(&earlier.set_aside);
        folder.take_if(|folder| earlier.folder.as_ref() != Some(folder));
    }
    lacking.retain(|path| !has_file(&target, path));
    Ok(GoingBack {
        to,
        folder,
        why,
        is_in_force: false,
        paths,
        lacking,
        contents: BTreeMap::new(),
        set_aside,
    })
}

/// Returns whether the record is on disk.
fn store(addons: &Addons, record: SiteRecord) -> bool {
    let is_saved = record.save(&*addons.0.context.store);
    let registry = &addons.0.registry;
    let mut catalog = registry.catalog.lock();
    let before = std::mem::replace(&mut catalog.site, Arc::new(record));
    for path in before.running().into_iter().chain(catalog.site.running()).flat_map(|it| &it.paths) {
        registry.publish_claims(&catalog, path);
    }
    drop(catalog);
    addons.0.context.board.announce();
    is_saved
}

fn touch<'a>(addons: &Addons, paths: impl IntoIterator<Item = &'a RelPath>) {
    let registry = &addons.0.registry;
    let mut catalog = registry.catalog.lock();
    paths.into_iter().for_each(|path| registry.touch(&mut catalog, path, Priority::Fresh));
}

/// Lets the store drop the revisions that no trial can return to any more.
fn release_ways_back(addons: &Addons) {
    let record = addons.site_record();
    let unproven = record.running().or(record.deploy.as_ref().filter(|it| it.phase == DeployPhase::Failed));
    let needed = unproven.and_then(|deploy| deploy.way_back);
    for commit in addons.stage().commits().iter().filter(|it| it.is_way_back && Some(it.id) != needed) {
        addons.stage().amend(commit.id, |commit| commit.is_way_back = false);
    }
}

fn refuse_if_suspended(addons: &Addons, paths: &BTreeSet<RelPath>) -> Result<(), String> {
    let engine = &addons.0;
    if let Some(message) = engine.context.global_suspend.message() {
        return Err(format!("no change would be applied: {message}"));
    }
    let catalog = engine.registry.catalog.lock();
    let is_suspended = |path: &&RelPath| catalog.record(path).is_some_and(|it| engine.here.is_suspended(it));
    let suspended = some_of(paths.iter().filter(is_suspended), 5);
    if suspended.is_empty() {
        return Ok(());
    }
    Err(format!("the change of {suspended} would not be applied, as that is suspended; resume it first"))
}

/// The operator's files that are gone from this node beyond doubt, and whose objects were kept.
fn removed_earlier(addons: &Addons) -> Vec<RelPath> {
    let catalog = addons.0.registry.catalog.lock();
    let me = &addons.0.context.settings.node_name;
    let is_removed = |path: &&RelPath| {
        let copy = catalog.ledger(path).and_then(|ledger| ledger.copies.nodes.get(me));
        catalog.file(path).is_none()
            && copy.is_some_and(|it| it.layer.is_operators() && it.doubt.is_none() && !it.confirmed)
    };
    catalog.slots.keys().filter(is_removed).cloned().collect()
}

/// Whether `earlier` brings some file back, and each that it does has been Ready with that content.
fn were_ready(addons: &Addons, earlier: &SiteRevision, current: &SiteRevision) -> bool {
    let mut returning = Vec::new();
    for layer in &earlier.layers {
        returning.extend(layer.files.iter().filter(|(path, it)| current.file(&layer.id, path) != Some(**it)));
    }
    !returning.is_empty()
        && returning.into_iter().all(|(path, checksum)| {
            addons
                .standing(path)
                .addon
                .is_some_and(|name| addons.0.history.find(&name, &checksum.hex()).is_some())
        })
}

fn in_force(stage: &Stage) -> Result<(RevisionId, SiteRevision), String> {
    let last = stage.commits().pop().ok_or("the daemon has not read its directories yet; try again")?;
    Ok((last.id, load(stage, last.id)?))
}

fn load(stage: &Stage, id: RevisionId) -> Result<SiteRevision, String> {
    stage.revision(id).ok_or_else(|| format!("revision {id} is no longer stored"))
}

/// The files that differ, or whose static archive does.
fn changed_files(stage: &Stage, old: &SiteRevision, new: &SiteRevision) -> BTreeSet<RelPath> {
    &changed_paths(old, new) | &stage.files_with_other_archives(old, new)
}
