//! Finds the values that have an effect on one version of a chart and none on another, by rendering both.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::leaves::{Leaf, another};
use super::output::Lines;
use super::probe::{self, Answer};
use crate::helm::package::Archive;
use crate::helm::template::Template;
use crate::helm::values::Values;
use crate::runtime::{Failure, Result, RetryClass, StatusReason};

const MOST_RENDERS: usize = 100;
const LONGEST: Duration = Duration::from_secs(120);
const MOST_PROBES: usize = 8;
const MOST_IN_A_PROBE: usize = 500;

/// One version of a chart, with its values.
pub struct Side<'a> {
    template: Template<'a>,
    archive: &'a Archive,
    values: &'a Values,
    /// What it renders with those, each time that it was asked.
    bases: Vec<Lines>,
    text: String,
}

impl<'a> Side<'a> {
    pub fn new(template: Template<'a>, archive: &'a Archive, values: &'a Values) -> Self {
        Self { template, archive, values, bases: Vec::new(), text: String::new() }
    }
}

/// What stands in for a value, to see whether that matters.
#[derive(Clone, Copy)]
enum ValueChange<'a> {
    Remove,
    Vary,
    /// What these defaults have.
    Revert(&'a Value),
}

pub struct Search {
    renders: usize,
    deadline: Instant,
    /// Keys in the syntax of `set`.
    pub lapsed: Vec<String>,
}

impl Search {
    pub fn start() -> Self {
        Self { renders: 0, deadline: Instant::now() + LONGEST, lapsed: Vec::new() }
    }

    /// After a failure, `lapsed` has those that were found until then.
    pub async fn run(&mut self, mut old: Side<'_>, mut new: Side<'_>) -> Result<()> {
        let mut suspects = shared(old.values.tree(), new.values.tree());
        self.probe(&new, &mut suspects).await?;
        // Most of the rest mean nothing to either version, such as globals that all charts are given.
        let (old_defaults, new_defaults) = (old.archive.defaults(), new.archive.defaults());
        suspects.retain(|leaf| !(leaf.is_in(&old_defaults) && leaf.is_in(&new_defaults)));
        let as_install = Template { is_upgrade: false, cluster: None, ..new.template };
        let mut first_install = Side::new(as_install, new.archive, new.values);
        let mut groups = vec![&suspects[..]];
        while let Some(group) = groups.pop() {
            if group.is_empty() || !self.has_effect(&mut old, group, ValueChange::Remove).await? {
                continue;
            }
            let [leaf] = group else {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
                continue;
            };
            let mut is_read = self.reads(&mut new, leaf, &old_defaults).await?;
            // A chart that prefers what it looks up still reads the value where it finds nothing.
            if !is_read && new.archive.hints.looks_up {
                is_read = self.reads(&mut first_install, leaf, &old_defaults).await.unwrap_or(false);
            }
            if !is_read {
                self.lapsed.push(leaf.to_string());
            }
        }
        Ok(())
    }

    async fn reads(&mut self, side: &mut Side<'_>, leaf: &Leaf, old_defaults: &Value) -> Result<bool> {
        let alone = std::slice::from_ref(leaf);
        if self.has_effect(side, alone, ValueChange::Remove).await?
            || self.has_effect(side, alone, ValueChange::Vary).await?
        {
            return Ok(true);
        }
        // It may equal the new default, and be one of a few words that the chart compares with.
        Ok(!leaf.value.is_boolean()
            && self.has_effect(side, alone, ValueChange::Revert(old_defaults)).await?)
    }

    /// Takes from `suspects` those that `side` is proven to read.
    async fn probe(&mut self, side: &Side<'_>, suspects: &mut Vec<Leaf>) -> Result<()> {
        let (scopes, mut done) = (side.archive.scopes(), 0);
        for _ in 0..MOST_PROBES {
            let asked: Vec<_> = suspects.iter().skip(done).take(MOST_IN_A_PROBE).collect();
            let (count, file) = (asked.len(), probe::template(&scopes, &asked));
            if count == 0 {
                break;
            }
            let error = self.render(side, side.values, Some(file)).await?.err();
            let (read, is_whole) = match probe::answer(&error.map(|it| it.message).unwrap_or_default(), count)
            {
                Answer::Read(places) => (places, true),
                Answer::Refused(place) => (vec![place], false),
                Answer::Unclear => break,
            };
            let (mut places, before) = (0usize.., suspects.len());
            suspects.retain(|_| {
                !places.next().and_then(|at| at.checked_sub(done)).is_some_and(|at| read.contains(&at))
            });
            done += if is_whole { count.saturating_sub(before - suspects.len()) } else { 0 };
        }
        Ok(())
    }

    async fn has_effect(
        &mut self,
        side: &mut Side<'_>,
        leaves: &[Leaf],
        change: ValueChange<'_>,
    ) -> Result<bool> {
        let (mut tree, mut tracers) = (side.values.tree().clone(), Vec::new());
        for leaf in leaves {
            let value = match change {
                ValueChange::Remove => None,
                ValueChange::Vary => another(&leaf.value),
                ValueChange::Revert(defaults) => Some(leaf.get(defaults).cloned().unwrap_or_default()),
            };
            tracers.extend(
                value
                    .iter()
                    .filter(|_| matches!(change, ValueChange::Vary))
                    .filter_map(|it| it.as_str().map(String::from)),
            );
            leaf.put(&mut tree, value);
        }
        if side.bases.is_empty() {
            self.add_base(side).await?;
        }
        // To be refused is an effect.
        let Ok(text) = self.render(side, &side.values.with_tree(tree), None).await? else {
            return Ok(true);
        };
        // It may stand on a line that is random otherwise.
        if tracers.iter().any(|it| it.len() > 3 && text.contains(it) && !side.text.contains(it)) {
            return Ok(true);
        }
        let lines = Lines::of(&text);
        // Afterwards, so that a time of day which has moved on shows among the bases too.
        if lines.differs_from(&side.bases) && (leaves.len() == 1 || side.bases.len() == 1) {
            self.add_base(side).await?;
        }
        Ok(lines.differs_from(&side.bases))
    }

    async fn add_base(&mut self, side: &mut Side<'_>) -> Result<()> {
        let rendered = self.render(side, side.values, None).await?;
        side.text = rendered
            .map_err(|it| it.during(format!("version {} does not render", side.archive.version())))?;
        let lines = Lines::of(&side.text);
        // The first two tell what is random, and the last what has changed since.
        side.bases.truncate(2);
        side.bases.push(lines);
        Ok(())
    }

    /// The inner failure is the chart's.
    async fn render(
        &mut self,
        side: &Side<'_>,
        values: &Values,
        file: Option<(String, String)>,
    ) -> Result<Result<String>> {
        self.renders += 1;
        if self.renders > MOST_RENDERS || Instant::now() > self.deadline {
            let limit =
                format!("the search ends after {MOST_RENDERS} renders or {} seconds", LONGEST.as_secs());
            return Err(Failure::new(RetryClass::Invalid, StatusReason::ValueLapses, limit));
        }
        side.template.attempt(side.archive, values, file, false).await
    }
}

/// The values of `new` that `old` sets too.
pub fn shared(old: &Value, new: &Value) -> Vec<Leaf> {
    Leaf::all(new).into_iter().filter(|leaf| leaf.get(old).is_some()).collect()
}
