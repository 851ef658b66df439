//! The health of any other kind, by the conventions that controllers share. No rule here is for one kind. Pure.
//!
//! A false alarm undoes a good release, so a word that could mean anything counts for nothing.

use serde_json::Value;

use super::status::{self, UNSEEN, describe, is_stale, text};
use super::verdict::{Health, idle, waiting};
use crate::cluster::fields;

/// Conditions that have to be true, if they are there.
const GOOD: [&str; 9] = [
    "Ready",
    "Available",
    "Accepted",
    "Programmed",
    "Established",
    "Healthy",
    "Synced",
    "Admitted",
    "ResolvedRefs",
];
/// Conditions that say, when true, that the controller has given up.
const FINAL: [&str; 2] = ["Stalled", "Failed"];
/// Conditions that say, when true, that something is amiss which may pass.
const BAD: [&str; 3] = ["Degraded", "Reconciling", "NotReady"];
/// The last words of conditions about a part of the object. They count unless the whole is `Ready`.
const GOOD_ENDINGS: [&str; 4] = ["ready", "available", "healthy", "synced"];
const BAD_ENDINGS: [&str; 6] = ["failed", "failure", "error", "errors", "degraded", "unhealthy"];
/// Words that turn the meaning of a name round, as in `NoErrors`.
const NEGATIONS: [&str; 4] = ["no", "not", "without", "on"];

/// The fields of a status that hold a phase.
const PHASES: [&str; 4] = ["phase", "state", "status", "health"];
/// A phase with one of these words means failure.
const FAILING: [&str; 11] = [
    "failed",
    "failure",
    "failing",
    "error",
    "errored",
    "degraded",
    "unhealthy",
    "unavailable",
    "invalid",
    "rejected",
    "red",
];
/// A phase that begins with one of these means waiting.
const WAITING: [&str; 14] = [
    "pending",
    "waiting",
    "progressing",
    "inprogress",
    "notready",
    "provisioning",
    "creating",
    "initializing",
    "installing",
    "deploying",
    "starting",
    "restarting",
    "updating",
    "upgrading",
];
/// A longer one is a sentence, and its words say nothing by themselves.
const MOST_WORDS_OF_A_PHASE: usize = 4;

/// Whether `crd` shows that a controller reports on each of its objects at `version`.
pub fn promises_status(crd: &Value, version: &str) -> bool {
    let Some(version) = fields::items(&crd["spec"]["versions"]).iter().find(|it| it["name"] == version)
    else {
        return false;
    };
    let is_ready_column = |column: &Value| {
        text(&column["name"]).eq_ignore_ascii_case("ready") && text(&column["jsonPath"]).contains("status")
    };
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    let has_conditions = |schema: &Value| schema["properties"]["conditions"].is_object();
    // Conditions within an optional list may never be written.
    let mut required = fields::items(&status["required"]).iter().map(|key| &status["properties"][text(key)]);
    fields::items(&version["additionalPrinterColumns"]).iter().any(is_ready_column)
        || has_conditions(status)
        || required.any(|list| has_conditions(&list["items"]))
}

/// `is_status_promised` is what [`promises_status`] says of its kind.
pub fn judge(live: &Value, is_status_promised: bool) -> Health {
    let (spec, status) = (&live["spec"], &live["status"]);
    // Its controller passes it over, so its status may never catch up.
    if spec["suspend"] == true || spec["suspended"] == true {
        return idle("it is suspended");
    }
    if spec["paused"] == true {
        return idle("it is paused");
    }
    if is_status_promised && status::is_blank(status) {
        return waiting("no controller has reported on it");
    }
    if status::is_behind(live) || awaits_conditions(live) {
        return waiting(UNSEEN);
    }
    let conditions: Vec<_> =
        fields::items(&status["conditions"]).iter().filter(|it| !is_stale(it, live)).collect();
    if let Some(last_word) = conditions.iter().find(|it| is_one_of(it, &FINAL) && holds(it)) {
        return given_up(live, status::named_generation(last_word).is_some(), describe(last_word));
    }
    if let Some(key) = PHASES.iter().find(|key| text(&status[**key]).eq_ignore_ascii_case("failed")) {
        return given_up(live, false, describe_phase(status, key));
    }
    if spec["replicas"] == 0 {
        return idle("it is scaled to zero");
    }
    let is_ready = conditions.iter().any(|it| it["type"] == "Ready" && holds(it));
    let trouble = conditions
        .iter()
        .find(|it| is_alarm(it))
        .map(|it| describe(it))
        .or_else(|| trouble_in_fields(status))
        .or_else(|| trouble_in_lists(live))
        .or_else(|| if is_ready { None } else { trouble_in_parts(status, &conditions) });
    trouble.map_or(Health::Healthy, Health::Progressing)
}

fn holds(condition: &Value) -> bool {
    condition["status"] == true || text(&condition["status"]).eq_ignore_ascii_case("true")
}

fn is_one_of(condition: &Value, names: &[&str]) -> bool {
    names.contains(&text(&condition["type"]))
}

fn is_alarm(condition: &Value) -> bool {
    if holds(condition) {
        is_one_of(condition, &BAD)
    } else {
        is_one_of(condition, &GOOD) || condition["reason"] == "ProgressDeadlineExceeded"
    }
}

/// Whether what its conditions say of its health is about an earlier generation.
fn awaits_conditions(live: &Value) -> bool {
    let conditions = fields::items(&live["status"]["conditions"]);
    let (stale, current): (Vec<_>, Vec<_>) = conditions.iter().partition(|it| is_stale(it, live));
    let has_nothing_newer = current.is_empty() && status::observed_generation(live).is_none();
    stale.iter().any(|it| is_one_of(it, &GOOD)) || (!stale.is_empty() && has_nothing_newer)
}

/// A failure ends the wait only if it is known to be about the latest change, which may be the fix.
fn given_up(live: &Value, names_generation: bool, why: String) -> Health {
    let is_of_latest_change = names_generation
        || status::observed_generation(live).is_some()
        || fields::generation(live) <= Some(1)
        || status::last_write(live, "f:status") > status::last_write(live, "f:spec");
    if is_of_latest_change { Health::Failed(why) } else { Health::Progressing(why) }
}

/// `UpdateFailed`, `UPDATE_FAILED` and `update failed` all give `update` and `failed`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for c in name.chars() {
        if c.is_uppercase() && follows_lowercase {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        follows_lowercase = c.is_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}

fn has_any(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}

fn is_bad_phase(phase: &str) -> bool {
    let words = words_of(phase);
    let joined = words.concat();
    words.len() <= MOST_WORDS_OF_A_PHASE
        && ((has_any(&words, &FAILING) && !has_any(&words, &NEGATIONS))
            || WAITING.iter().any(|word| joined.starts_with(word)))
}

fn describe_phase(status: &Value, key: &str) -> String {
    let stated = format!("its {key} is {}", text(&status[key]));
    match status::words(status) {
        words if words.is_empty() => stated,
        words => format!("{stated}: {words}"),
    }
}

fn trouble_in_fields(status: &Value) -> Option<String> {
    if let Some(key) = PHASES.iter().find(|key| is_bad_phase(text(&status[**key]))) {
        return Some(describe_phase(status, key));
    }
    ["ready", "healthy"].iter().find(|key| status[**key] == false).map(|key| format!("it is not {key}"))
}

/// Some statuses list conditions for each parent, listener or router.
fn trouble_in_lists(live: &Value) -> Option<String> {
    for (key, list) in live["status"].as_object()? {
        let conditions = fields::items(list).iter().flat_map(|item| fields::items(&item["conditions"]));
        let (stale, current): (Vec<_>, Vec<_>) =
            conditions.filter(|it| is_one_of(it, &GOOD)).partition(|it| is_stale(it, live));
        // The entry for a parent that the object no longer names can stay for good.
        if current.is_empty() && !stale.is_empty() {
            return Some(UNSEEN.into());
        }
        if let Some(unmet) = current.into_iter().find(|it| !holds(it)) {
            return Some(format!("in its {key}, {}", describe(unmet)));
        }
    }
    None
}

/// For an object that does not say that it is Ready as a whole.
fn trouble_in_parts(status: &Value, conditions: &[&Value]) -> Option<String> {
    let is_amiss = |condition: &Value| {
        let words = words_of(text(&condition["type"]));
        let Some((last, before)) = words.split_last() else { return false };
        let is_false = text(&condition["status"]).eq_ignore_ascii_case("false");
        let is_amiss = (holds(condition) && BAD_ENDINGS.contains(&last.as_str()))
            || (is_false
                && GOOD_ENDINGS.contains(&last.as_str())
                && !has_any(before, &["update", "upgrade"]));
        is_amiss && !has_any(before, &NEGATIONS)
    };
    if let Some(amiss) = conditions.iter().find(|it| is_amiss(it)) {
        return Some(describe(amiss));
    }
    let (ready, all) = (status["readyReplicas"].as_i64()?, status["replicas"].as_i64()?);
    if ready < all { Some(format!("{ready} of {all} replicas are ready")) } else { None }
}
