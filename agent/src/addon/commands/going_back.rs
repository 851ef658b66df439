//! The operator's commands on an addon's history.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

use super::{CommandError, path_of};
use crate::addon::Addons;
use crate::addon::engine::pins;
use crate::addon::record::{Ledger, Origin, Record, Rollback, repository};
use crate::addon::state::draft::refresh;
use crate::digest::Digest;
use crate::manifest::{ObjectId, RelPath};
use crate::site::desired::FileRevision;
use crate::site::revisions::HistoryEntry;
use crate::text::{count, some_of};

/// Other nodes write to the Addon too.
const ATTEMPTS: usize = 5;

/// A line of `manifestd history`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub number: u64,
    pub time: Timestamp,
    pub checksum: String,
    pub in_force: bool,
    /// What it declares, or why it cannot be read.
    pub summary: String,
}

/// The oldest first.
pub async fn history(addons: &Addons, name: &str) -> Result<Vec<Listed>, CommandError> {
    let engine = &addons.0;
    let path = path_of(addons, name)?;
    let mut listed = Vec::new();
    let in_force = engine
        .registry
        .catalog
        .lock()
        .ledger(&path)
        .and_then(|ledger| checksum_in_force(ledger).map(String::from));
    let mut before = None::<(u64, Outline)>;
    for entry in engine.history.of(name) {
        let outline = pins::load(engine, name, &entry, &path).await.map(|it| Outline::of(&it));
        let summary = match (&outline, &before) {
            (Err(why), _) => format!("cannot be read: {why}"),
            (Ok(outline), None) => summary(outline, None),
            (Ok(outline), Some((number, old))) if number + 1 == entry.number => summary(outline, Some(old)),
            // The content that it followed has come back since, under a later number.
            (Ok(outline), Some((number, old))) => {
                format!("{} (against {number})", summary(outline, Some(old)))
            }
        };
        listed.push(Listed {
            number: entry.number,
            time: entry.time,
            checksum: entry.checksum.hex(),
            in_force: in_force.as_deref().is_some_and(|checksum| entry.is_of(checksum)),
            summary,
        });
        before = outline.ok().map(|outline| (entry.number, outline));
    }
    Ok(listed)
}

fn checksum_in_force(ledger: &Ledger) -> Option<&str> {
    Rollback::in_force(ledger).map(|rollback| &*rollback.to).or(ledger.copies.winner.as_deref())
}

/// What a summary needs of a content, which may be too large to hold two of.
struct Outline {
    documents: BTreeMap<ObjectId, Digest>,
    variables: BTreeSet<(String, String)>,
}

impl Outline {
    fn of(revision: &FileRevision) -> Self {
        let patches = revision.original.patches.iter().map(|(_, document)| document);
        let documents =
            revision.objects.iter().chain(patches).map(|it| (ObjectId::as_written(it), it.digest));
        let variables = revision.original.declared_fingerprints().map(|(name, mark)| (name.to_owned(), mark));
        Self { documents: documents.collect(), variables: variables.collect() }
    }
}

/// Names objects, and never values.
fn summary(outline: &Outline, before: Option<&Outline>) -> String {
    let new = &outline.documents;
    let old = before.map(|before| &before.documents);
    let changes = old.iter().flat_map(|old| {
        let changed = new.iter().filter(|(id, digest)| old.get(id).is_some_and(|it| it != *digest));
        let added = new.keys().filter(|id| !old.contains_key(id));
        let dropped = old.keys().filter(|id| !new.contains_key(id));
        [
            ("changes", some_of(changed.map(|(id, _)| id), 3)),
            ("adds", some_of(added, 3)),
            ("drops", some_of(dropped, 3)),
        ]
    });
    let changes = changes.filter(|(_, list)| !list.is_empty()).map(|(verb, list)| format!("; {verb} {list}"));
    count(new.len(), "object") + &changes.collect::<String>() + &variables_summary(outline, before)
}

fn variables_summary(outline: &Outline, before: Option<&Outline>) -> String {
    let new = &outline.variables;
    let old = before.map(|before| before.variables.clone()).unwrap_or_default();
    let changed: BTreeSet<_> = new.symmetric_difference(&old).map(|(name, _)| name).collect();
    match before {
        _ if changed.is_empty() => String::new(),
        None => format!("; {}", count(new.len(), "variable")),
        Some(_) => format!("; changes the variables {}", some_of(changed, 3)),
    }
}

/// Without `to`, it goes to the content before the one in force. Returns that number.
pub async fn roll_back(addons: &Addons, name: &str, to: Option<u64>) -> Result<u64, CommandError> {
    let engine = &addons.0;
    let path = path_of(addons, name)?;
    let me = &engine.context.settings.node_name;
    let refused = CommandError::Refused;
    if let Some(why) = addons.standing(&path).hold {
        return Err(refused(format!("{name} cannot be rolled back while {why}")));
    }
    let (record, current) = {
        let catalog = engine.registry.catalog.lock();
        (catalog.record(&path).cloned(), catalog.file(&path).and_then(|file| file.revision.clone()))
    };
    let Some((ledger, current)) = record.as_ref().and_then(|record| record.ledger()).zip(current) else {
        return Err(refused(format!("this node has no good copy of {path}; put one there")));
    };
    let entry = choose(&engine.history.of(name), ledger, to).map_err(|why| {
        let name = crate::addon::naming::in_commands(name, &path);
        refused(format!("{name} {why}; `manifestd history {name}` lists what this node has"))
    })?;
    if let Err(why) = pins::load(engine, name, &entry, &path).await {
        return Err(refused(format!(
            "content {} of {name} cannot be read: {why}; pick another with --to",
            entry.number
        )));
    }
    let order = |ledger: &mut Ledger| {
        if ledger.copies.winner.as_ref() != Some(&current.checksum) {
            return Err(format!("another copy of {path} is in force; run this on a node that has it"));
        }
        let rollback = Rollback::new(&current, entry.checksum.hex(), "the operator asked for that");
        ledger.rollback = Some(Rollback { resumed: entry.is_of(&current.checksum), ..rollback });
        // Other nodes may lack that content.
        ledger.copies.forget_earlier();
        ledger.copies.driver = Some(me.clone());
        Ok(())
    };
    amend(addons, name, &path, order).await.map(|()| entry.number)
}

fn choose(entries: &[HistoryEntry], ledger: &Ledger, to: Option<u64>) -> Result<HistoryEntry, String> {
    let in_force = checksum_in_force(ledger);
    let last_ready =
        ledger.way_back().and_then(|it| it.to.as_ref()).filter(|_| Rollback::in_force(ledger).is_none());
    let now = entries.iter().position(|entry| in_force.is_some_and(|checksum| entry.is_of(checksum)));
    match (to, last_ready) {
        (Some(number), _) => {
            entries.iter().find(|entry| entry.number == number).ok_or(format!("has no content {number}"))
        }
        (None, Some(checksum)) => entries.iter().find(|entry| entry.is_of(checksum)).ok_or(
            "was last Ready with a content that this node lacks; copy the file to a server that had that and run \
             this there, or pick a content with --to"
                .into(),
        ),
        (None, None) => entries[..now.unwrap_or(entries.len())]
            .last()
            .ok_or("has no earlier content that was Ready".into()),
    }
    .cloned()
}

/// False if it is not rolled back.
pub async fn end_rollback(addons: &Addons, name: &str, path: &RelPath) -> Result<bool, CommandError> {
    let is_rolled_back = |record: &Record| {
        !addons.0.here.is_suspended(record) && record.ledger().and_then(Rollback::in_force).is_some()
    };
    if !addons.0.registry.catalog.lock().record(path).is_some_and(|record| is_rolled_back(record)) {
        return Ok(false);
    }
    let end = |ledger: &mut Ledger| {
        ledger.rollback.iter_mut().for_each(|rollback| rollback.resumed = true);
        Ok(())
    };
    amend(addons, name, path, end).await.map(|()| true)
}

async fn amend(
    addons: &Addons,
    name: &str,
    path: &RelPath,
    change: impl Fn(&mut Ledger) -> Result<(), String>,
) -> Result<(), CommandError> {
    let engine = &addons.0;
    let context = &addons.0.context;
    for _ in 0..ATTEMPTS {
        let Some(before) = engine.registry.catalog.lock().record(path).cloned() else { break };
        let mut record = Record::clone(&before);
        let Origin::Ours(ledger) = &mut record.origin else { break };
        change(ledger).map_err(CommandError::Refused)?;
        match repository::save(&context.cluster, &before, record, context.crds.installed().await).await {
            Err(error) if error.is_conflict() => {
                drop(refresh(&context.cluster, &engine.registry, name).await)
            }
            saved => {
                engine.registry.set_record(name, Some(saved?), Some(path));
                engine.registry.command(path, |_| {});
                return Ok(());
            }
        }
    }
    Err(CommandError::Refused(format!("the Addon {name} keeps changing; try again")))
}
