//! Why a file's text must not come into force as it is, because of other files. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::declarations::Declarations;
use super::filling::Filling;
use super::{Condition, Original, Text};
use crate::manifest::kustomize::is_within;
use crate::manifest::{ParseError, RelPath};

/// A kustomization whose last good build stands in for it. What that build read is not applied on its own.
#[derive(Clone)]
pub(super) struct CarriedBuild {
    pub rank: usize,
    pub original: Arc<Original>,
    /// It is gone or unfinished, and not broken.
    pub is_passing: bool,
}

impl CarriedBuild {
    pub fn has(&self, path: &RelPath) -> bool {
        self.original.parts.iter().any(|part| is_within(path.as_str(), part))
    }

    pub fn objection(&self, own_path: &RelPath) -> Condition {
        if self.is_passing {
            Condition::Uncommitted("the kustomization that has used it may yet come back")
        } else {
            broken(format!(
                "it is part of the last good build of {own_path}; repair or remove that kustomization"
            ))
        }
    }
}

impl PartialEq for CarriedBuild {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.original, &other.original) && self.is_passing == other.is_passing
    }
}

fn broken(message: String) -> Condition {
    Condition::Broken(ParseError { position: None, message })
}

/// For a file that had `name` filled, when nothing does any more.
pub fn lost_variable(name: &str) -> String {
    format!(
        "the variable in %{{{name}}}% is gone; set it again, in a Variables document or with --var, or write \
         %%{{{name}}}% to keep the text"
    )
}

pub(super) struct VariableScreen<'a> {
    pub filling: &'a Filling,
    pub declarations: &'a Declarations,
    pub is_commit: bool,
}

impl VariableScreen<'_> {
    pub fn objection(&self, path: &RelPath, text: &Text, last_good: Option<&Original>) -> Option<Condition> {
        let variables = &self.filling.variables;
        if let Some(clash) = self.declarations.names_at(path).find_map(|name| variables.clash(name)) {
            return Some(broken(clash));
        }
        let usage = &text.filled()?.usage;
        let missing: &BTreeSet<_> =
            text.original.as_ref().map_or(&usage.unfilled_outside_comments, |it| &it.unfilled);
        if let Some(clash) = missing.iter().find_map(|name| variables.clash(name)) {
            return Some(broken(clash));
        }
        let is_new = text
            .original
            .as_ref()
            .is_some_and(|new| last_good.is_none_or(|last| last.checksum != new.checksum));
        // Nothing overrides a flag.
        let overridable =
            usage.filled.keys().filter(|name| is_new && self.filling.sources.contains_key(*name));
        let mut at_stake = missing.iter().filter(|_| is_new || text.original.is_none()).chain(overridable);
        if let Some(file) =
            at_stake.find_map(|name| self.declarations.might_set(name).filter(|file| *file != path))
        {
            return Some(broken(format!(
                "{file} cannot be read, and may set its variables; correct or remove that file"
            )));
        }
        let had = last_good.and_then(|last| last.filled.as_ref());
        if let Some(name) =
            missing.iter().find(|name| had.is_some_and(|had| had.usage.filled.contains_key(*name)))
        {
            return Some(broken(lost_variable(name)));
        }
        if is_new && !missing.is_empty() && !self.is_commit {
            return Some(Condition::Uncommitted("a variable in it may yet be set"));
        }
        None
    }
}
