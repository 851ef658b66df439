//! What `manifestd vars` says of each variable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Site;
use crate::manifest::variables::{Binding, Offer, Origin, VariableValue};
use crate::manifest::{RelPath, pointer_to};
use crate::redact::{MASK, credentials};
use crate::site::source::{Layer, LayerKind, Layout};

type Locate<'a> = dyn Fn(&Layer, &RelPath) -> PathBuf + 'a;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VariableState {
    Set,
    Clash,
    /// A file uses it, and nothing sets it.
    Unset,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedVariable {
    pub name: String,
    pub state: VariableState,
    /// Masked as far as it is secret.
    pub value: Option<String>,
    /// Each is [`ListedVariable::FLAG`] or `FILE:LINE`.
    pub sources: Vec<String>,
    pub layer: Option<LayerKind>,
    pub overrides: Vec<String>,
    pub used_by: BTreeSet<RelPath>,
}

impl ListedVariable {
    pub const FLAG: &str = "flag";

    /// By name. `file` says where a layer has a path.
    pub fn all_of(site: &Site, file: &Locate<'_>) -> Vec<Self> {
        let layout = site.layout();
        let bindings = site.refills.filling.variables.bindings();
        let mut all: BTreeMap<_, _> =
            bindings.iter().map(|(name, it)| (name, Self::of(name, Some(it), layout, file))).collect();
        for (path, _) in site.files().filter(|(path, _)| !site.is_off(path)) {
            let Some((_, text)) = site.texts(path).last() else { continue };
            let Some(usage) = text.filled().map(|filled| &filled.usage) else { continue };
            let missing = text.original.as_ref().map_or(&usage.unfilled_outside_comments, |it| &it.unfilled);
            // A password may look like a variable.
            let is_encrypted =
                text.tried_keys.is_some() || text.original.as_ref().is_some_and(|it| it.is_encrypted);
            let missing = missing.iter().filter(|name| !is_encrypted || bindings.contains_key(*name));
            for name in usage.filled.keys().chain(missing) {
                all.entry(name)
                    .or_insert_with(|| Self::of(name, None, layout, file))
                    .used_by
                    .insert(path.clone());
            }
        }
        all.into_values().collect()
    }

    fn of(name: &str, binding: Option<&Binding>, layout: &Layout, file: &Locate<'_>) -> Self {
        let (leading, overridden) = binding.map_or((&[][..], &[][..]), |it| (&it.leading, &it.overridden));
        let place = |offer: &Offer| match &offer.origin {
            Origin::Flag => Self::FLAG.to_owned(),
            Origin::File { rank, path, line } => {
                format!("{}:{line}", file(&layout.0[*rank].0, path).display())
            }
        };
        let value = binding.and_then(Binding::value);
        Self {
            name: name.into(),
            state: match (binding, value) {
                (None, _) => VariableState::Unset,
                (Some(_), None) => VariableState::Clash,
                (Some(_), Some(_)) => VariableState::Set,
            },
            value: value.map(|value| masked(name, value)),
            sources: leading.iter().map(place).collect(),
            layer: leading.first().and_then(|offer| match offer.origin {
                Origin::Flag => None,
                Origin::File { rank, .. } => Some(layout.0[rank].0.id.kind()),
            }),
            overrides: overridden.iter().map(place).collect(),
            used_by: BTreeSet::new(),
        }
    }
}

fn masked(name: &str, value: &VariableValue) -> String {
    if value.is_secret() || credentials::in_values(&json!({name: value.text})).cover(&pointer_to("", name)) {
        return MASK.into();
    }
    credentials::replace(&value.text, &credentials::in_text(&value.text), |_| MASK.into())
}
