//! Prints what would change, as a unified diff of YAML that stays short enough to be read.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::output::{Colour, paint, say};
use super::yaml::yaml;
use crate::manifest::kinds;
use crate::preview::{Action, FileDiff, PlannedChange};
use crate::site::source::LayerKind;
use crate::text::count;

const CONTEXT_LINES: usize = 3;
const MOST_LINES: usize = 60;
/// A new version of a chart changes these on all its objects.
const VERSION_LABELS: [&str; 3] = ["helm.sh/chart", "app.kubernetes.io/version", "chart"];

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// One line an object.
    Summary,
    Usual,
    Full,
}

fn word(action: Action) -> String {
    format!("{action:?}").to_lowercase()
}

pub fn totals(diffs: &[FileDiff]) -> String {
    let actions = diffs.iter().flat_map(|diff| {
        diff.changes.iter().map(|change| change.action).chain(diff.error.as_ref().map(|_| Action::Fail))
    });
    let mut counts = BTreeMap::<_, usize>::new();
    actions.for_each(|action| *counts.entry(action).or_default() += 1);
    let parts: Vec<_> =
        counts.into_iter().map(|(action, number)| format!("{number} to {}", word(action))).collect();
    if parts.is_empty() { "no differences".into() } else { parts.join(", ") }
}

pub fn print_file(diff: &FileDiff, detail: Detail) {
    let title = match (&diff.addon, &diff.error) {
        (Some(addon), _) if let Some(layer) = diff.layer.filter(|layer| *layer != LayerKind::Operator) => {
            format!("{} (addon {addon}, in the {layer} layer)", diff.file)
        }
        (Some(addon), _) => format!("{} (addon {addon})", diff.file),
        (None, None) if diff.file.is_empty() => "Charts without a file here".into(),
        (None, None) => format!("{} (new)", diff.file),
        (None, Some(_)) => diff.file.clone(),
    };
    let fate = diff.from.as_ref().map(|from| format!(" moves here from {from}"));
    let title = title + fate.as_deref().unwrap_or(if diff.removed { " is removed" } else { "" });
    say(paint(&title, Colour::Bold));
    diff.error.iter().for_each(|error| say(paint(&format!("fail: {error}"), Colour::Red)));
    diff.hold
        .iter()
        .for_each(|hold| say(paint(&format!("none of this happens while {hold}"), Colour::Yellow)));
    let patches = diff.patches.iter().filter(|_| detail != Detail::Summary);
    patches.for_each(|note| say(paint(&note.to_string(), Colour::Dim)));
    let mut relabelled = IndexMap::<_, Vec<_>>::new();
    for change in &diff.changes {
        match &change.chart {
            Some(chart) if detail != Detail::Full && is_only_relabelled(change) => {
                relabelled.entry((chart, &change.message)).or_default().push(change);
            }
            _ => print_change(change, detail),
        }
    }
    relabelled.values().for_each(|alike| print_relabelled(alike));
    say("");
}

/// One line for all of a chart's objects that change only so.
fn print_relabelled(alike: &[&PlannedChange]) {
    let Some(first) = alike.first() else { return };
    let line = match alike.len() {
        1 => format!("{}: only its version labels", headline(first, &first.object)),
        number => format!("{}: only their version labels", headline(first, &count(number, "object"))),
    };
    say(paint(&line, Colour::Yellow));
}

fn headline(change: &PlannedChange, object: &str) -> String {
    let chart = change.chart.as_ref().map(|chart| format!(" (in {chart})")).unwrap_or_default();
    let message = change.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    format!("{} {object}{chart}{message}", word(change.action))
}

fn print_change(change: &PlannedChange, detail: Detail) {
    let colour = match change.action {
        Action::Create => Colour::Green,
        Action::Prune | Action::Fail => Colour::Red,
        _ => Colour::Yellow,
    };
    say(paint(&headline(change, &change.object), colour));
    let Some(after) = change.after.as_ref().filter(|_| detail != Detail::Summary) else {
        return;
    };
    let lines = lines(change.before.as_ref(), after);
    let shown = match detail {
        Detail::Usual if lines.len() > MOST_LINES && after["kind"] == kinds::CRD.kind => 0,
        Detail::Usual => lines.len().min(MOST_LINES),
        _ => lines.len(),
    };
    lines[..shown].iter().for_each(|(line, colour)| say(paint(line, *colour)));
    let [added, removed] =
        ["  +", "  -"].map(|sign| lines[shown..].iter().filter(|(line, _)| line.starts_with(sign)).count());
    if added + removed > 0 {
        let rest =
            format!("    ... {} added and {removed} removed; --full prints them", count(added, "line"));
        say(paint(&rest, Colour::Dim));
    }
}

fn lines(before: Option<&Value>, after: &Value) -> Vec<(String, Colour)> {
    let (before, after, mut all) = (before.map(yaml).unwrap_or_default(), yaml(after), Vec::new());
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&before, &after);
    for (index, hunk) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        all.extend((index > 0).then(|| ("    ...".into(), Colour::Dim)));
        for line in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
            let (sign, colour) = match line.tag() {
                ChangeTag::Equal => (' ', Colour::Plain),
                ChangeTag::Delete => ('-', Colour::Red),
                ChangeTag::Insert => ('+', Colour::Green),
            };
            all.push((format!("  {sign} {}", line.value().trim_end_matches('\n')), colour));
        }
    }
    all
}

/// Not so for the labels of a pod template, which restart its pods.
fn is_only_relabelled(change: &PlannedChange) -> bool {
    let unlabelled = |side: &Option<Value>| {
        let mut object = side.clone()?;
        let labels = object.pointer_mut("/metadata/labels")?.as_object_mut()?;
        labels.retain(|key, _| !VERSION_LABELS.contains(&key.as_str()));
        Some(object)
    };
    let before = unlabelled(&change.before);
    change.action == Action::Change && before.is_some() && before == unlabelled(&change.after)
}
