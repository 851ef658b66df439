//! Holds what `diff` and `preflight` have said of a change against what then happened. It knows only their JSON and
//! the objects in the cluster, so it serves a real API server too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use bytes::Bytes;
use serde_json::Value;

use crate::api::{items, text};
use crate::oracle::{patch_stamp_of, stamp_of};
use crate::server::{MANIFESTS, STATIC, VENDOR};
use crate::site::{Draft, Site, Stamp, render};
use crate::story::{Step, Story};

/// These findings are about another site or another day, and keep nothing from becoming Ready.
const ADVICE: [&str; 3] = ["CrdDropped", "ShadowedChanged", "ValueLapses"];

/// The objects that come from a site, each by its kind and name, and whether the agent calls all of it Ready.
pub struct Snapshot {
    objects: BTreeMap<String, Version>,
    is_ready: bool,
}

#[derive(PartialEq)]
struct Version {
    uid: String,
    stamps: (Stamp, Option<Stamp>),
    /// The edits that make no new stamp.
    directives: [Value; 2],
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Event {
    Created,
    Changed,
    Replaced,
    Deleted,
    Nothing,
}

impl Snapshot {
    /// `reports` are the items of `status -o json`.
    pub fn new<'a>(objects: impl IntoIterator<Item = &'a Value>, reports: &[Value]) -> Self {
        let entry = |object: &Value| {
            let metadata = &object["metadata"];
            let version = Version {
                uid: text(&metadata["uid"]).into(),
                stamps: (stamp_of(object)?, patch_stamp_of(object)),
                directives: ["manifestd.io/depends-on", "manifestd.io/patches"]
                    .map(|key| metadata["annotations"][key].clone()),
            };
            let name = format!("{} {}", text(&object["kind"]), text(&metadata["name"]));
            metadata["deletionTimestamp"].is_null().then_some((name, version))
        };
        let is_ready = reports.iter().all(|report| !matches!(text(&report["state"]), "Pending" | "Failed"));
        Self { objects: objects.into_iter().filter_map(entry).collect(), is_ready }
    }

    fn event(&self, after: &Self, object: &str) -> Event {
        match (self.objects.get(object), after.objects.get(object)) {
            (None, Some(_)) => Event::Created,
            (Some(_), None) => Event::Deleted,
            (Some(old), Some(new)) if old.uid != new.uid => Event::Replaced,
            (Some(old), Some(new)) if old != new => Event::Changed,
            _ => Event::Nothing,
        }
    }
}

/// One line of a diff.
struct Said<'a> {
    object: String,
    action: &'a str,
    /// It names a condition, or its file is held.
    is_conditional: bool,
}

impl Said<'_> {
    fn announces(&self, event: Event) -> bool {
        matches!(
            (self.action, event),
            ("create", Event::Created)
                | ("change" | "adopt", Event::Changed)
                | ("adopt" | "keep" | "fail", Event::Nothing)
                | ("replace", Event::Replaced)
                | ("prune", Event::Deleted)
        )
    }
}

/// `Kind namespace/name` without the namespace, which an object whose kind is not served yet lacks.
fn short(object: &Value) -> String {
    let (kind, name) = text(object).split_once(' ').unwrap_or_default();
    format!("{kind} {}", name.rsplit('/').next().unwrap_or_default())
}

fn lines(files: &[Value]) -> Vec<Said<'_>> {
    let mut lines = Vec::new();
    for file in files {
        for change in items(&file["changes"]) {
            let is_conditional = file["hold"].is_string() || text(&change["message"]).starts_with("once ");
            lines.push(Said {
                object: short(&change["object"]),
                action: text(&change["action"]),
                is_conditional,
            });
        }
    }
    lines
}

/// Returns the actions that it has seen come true. `files` are those of `diff -o json`.
pub fn judge(
    files: &[Value],
    preflight: &Value,
    before: &Snapshot,
    after: &Snapshot,
) -> Result<BTreeSet<String>, String> {
    let lines = lines(files);
    let objects: BTreeSet<_> = before.objects.keys().chain(after.objects.keys()).collect();
    let listed =
        |list: &str, object: &str| items(&preflight[list]).iter().any(|it| short(&it["object"]) == object);
    for object in objects {
        let event = before.event(after, object);
        let said: Vec<_> = lines.iter().filter(|line| line.object == *object).collect();
        if event != Event::Nothing && !said.iter().any(|line| line.announces(event)) {
            let actions: Vec<_> = said.iter().map(|line| line.action).collect();
            return Err(format!("{object} was {event:?}, and diff said {actions:?}"));
        }
        // What an earlier failure has held up is no part of this change.
        let list = if event == Event::Replaced { "replaced" } else { "pruned" };
        if before.is_ready && matches!(event, Event::Deleted | Event::Replaced) && !listed(list, object) {
            return Err(format!("{object} was {event:?}, and preflight did not list it"));
        }
    }

    let is_in_force = |file: &&Value| file["hold"].is_null();
    let fails = |file: &Value| {
        file["error"].is_string() || items(&file["changes"]).iter().any(|it| it["action"] == "fail")
    };
    let foresees_failure = files.iter().filter(is_in_force).any(fails);
    if foresees_failure && after.is_ready {
        return Err("diff foresaw a failure, and all is Ready".into());
    }
    if !foresees_failure && !after.is_ready && before.is_ready {
        return Err("diff foresaw no failure, and not all is Ready".into());
    }
    let has_finding = items(&preflight["findings"]).iter().any(|it| !ADVICE.contains(&text(&it["reason"])));
    if has_finding && after.is_ready {
        return Err(format!("all is Ready, and preflight found {}", preflight["findings"]));
    }
    if !has_finding && !after.is_ready && before.is_ready {
        return Err("preflight found nothing, and not all is Ready".into());
    }

    let mut come_true = BTreeSet::new();
    for line in &lines {
        let event = before.event(after, &line.object);
        // An object that moves is kept by one owner, and written by the other.
        let is_handed_over = line.action == "keep" && event == Event::Changed;
        // A failure can hold up the rest of its chart, and what needs that. Of a deletion, diff has to say so.
        let is_held_up = !after.is_ready && (line.action != "prune" || !before.is_ready);
        let may_wait = event == Event::Nothing && (line.is_conditional || is_held_up);
        if line.announces(event) {
            come_true.insert(line.action.to_owned());
        } else if !is_handed_over && !may_wait {
            return Err(format!("diff said {} {}, and it was {event:?}", line.action, line.object));
        }
    }
    Ok(come_true)
}

/// The files of a site, by their paths below `manifests`, `static` and `vendor`.
pub fn files_of(site: &Site) -> BTreeMap<PathBuf, Bytes> {
    let roots = [(MANIFESTS, "manifests"), (STATIC, "static"), (VENDOR, "vendor")];
    let all = render::tree(site, true, false).into_iter().chain(render::tree(site, false, true));
    let relative = |path: PathBuf| {
        let below =
            |(root, name): (&str, &str)| Some(PathBuf::from(name).join(path.strip_prefix(root).ok()?));
        roots.into_iter().find_map(below).unwrap_or(path.clone())
    };
    all.map(|(path, content)| (relative(path), content)).collect()
}

/// The files of each deploy in `story`, for a node that is not simulated.
pub fn deploys_of(story: &Story) -> Vec<BTreeMap<PathBuf, Bytes>> {
    let mut draft = Draft::default();
    let mut deploys = Vec::new();
    for step in &story.steps {
        match step {
            Step::Edit(edit) => draft.edit(edit),
            Step::Deploy(_) | Step::ForeseenDeploy => deploys.push(files_of(&draft.site)),
            Step::Heal => {
                draft.heal();
                deploys.push(files_of(&draft.site));
            }
            _ => {}
        }
    }
    deploys
}
