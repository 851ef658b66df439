//! Which inputs of a release are secret. Pure.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Value, json};

use super::{rendered, stand_in};
use crate::helm::release::Record;
use crate::helm::source::Source;
use crate::helm::values::{Values, is_within, merge};
use crate::helm::wanted::Wanted;
use crate::manifest::{Marks, leaf_text, leaves};
use crate::patch::Patch;
use crate::redact::{Redactor, SHORTEST, credentials};

/// The inputs of one revision, with what is known of their secrets.
#[derive(Clone)]
pub struct SecretInputs {
    /// `None` if the inputs are not known.
    hash: Option<String>,
    values: Values,
    /// Values that are secret whatever their keys are.
    marks: Marks,
    pub(super) plain_patches: Vec<Patch>,
    /// What the other patches have in their edits.
    patch_secrets: Vec<String>,
    pub(super) has_secret_patches: bool,
    pub(super) has_secret_archive: bool,
    /// Knows the credentials for the chart's source.
    access: Redactor,
}

/// One string, number or boolean among the values.
pub(super) struct Leaf {
    pub pointer: String,
    pub text: String,
    pub is_marked: bool,
    /// The parts of `text` that are credentials: all of it, or the password in a URL, or none.
    pub credentials: Vec<Range<usize>>,
}

impl Leaf {
    pub fn is_secret(&self) -> bool {
        self.is_marked || !self.credentials.is_empty()
    }

    /// A shorter text, or `true`, is found everywhere.
    pub fn is_distinct(&self) -> bool {
        self.text.len() >= SHORTEST && !matches!(self.text.as_str(), "true" | "false")
    }
}

/// For a chart whose inputs cannot be read. All that its revisions were made from counts as secret.
impl Default for SecretInputs {
    fn default() -> Self {
        Self {
            hash: None,
            values: Values::default(),
            marks: Marks::everything(),
            plain_patches: Vec::new(),
            patch_secrets: Vec::new(),
            has_secret_patches: true,
            has_secret_archive: false,
            access: Redactor::default(),
        }
    }
}

impl SecretInputs {
    pub fn of(wanted: &Wanted) -> Self {
        let (mut plain_patches, mut patch_secrets) = (Vec::new(), Vec::new());
        for (index, patch) in wanted.patches.iter().enumerate() {
            let marks = wanted.provenance.patches.below(&format!("/{index}/spec"));
            let spec = json!(patch)["spec"].take();
            let named = credentials::in_object(&spec);
            let is_secret =
                |pointer: &str| marks.cover(pointer) || named.cover(pointer) || patch.target.kind == "Secret";
            let mut secrets = leaves(&spec);
            secrets.retain(|(pointer, _)| is_content_of_edit(pointer) && is_secret(pointer));
            if secrets.is_empty() {
                plain_patches.push(patch.clone());
            }
            patch_secrets.extend(secrets.into_iter().map(|(_, leaf)| leaf_text(leaf)));
        }
        Self {
            hash: Some(wanted.hash.clone()),
            values: wanted.values.clone(),
            marks: wanted.provenance.values.clone(),
            has_secret_patches: !patch_secrets.is_empty(),
            plain_patches,
            patch_secrets,
            has_secret_archive: wanted.provenance.archive && matches!(wanted.source, Source::Content(_)),
            access: wanted.order().redactor(),
        }
    }

    /// Whether `record` was made from these. A node that lacks a static archive has only the start of the hash.
    pub fn are_of(&self, record: &Record) -> bool {
        let is_its_hash = |hash: &String| record.revision.hash().starts_with(hash.as_str());
        self.hash.as_ref().is_some_and(is_its_hash) && !record.revision.is_foreign()
    }

    /// The inputs of `record`. Nothing stores where they came from, so only what these have too can be plain.
    pub fn of_record(&self, record: &Record) -> Self {
        let mut old = Self { values: self.values.with_tree(record.body.values()), ..self.clone() };
        for (pointer, leaf) in leaves(old.values.tree()) {
            if !self.values.tree().pointer(&pointer).is_some_and(|now| is_within(now, leaf)) {
                old.marks.insert(pointer);
            }
        }
        old.has_secret_patches |= !self.are_of(record);
        old
    }

    /// Adds the credentials among a chart's `defaults`, which templates get like any other value.
    pub fn add_defaults(&mut self, mut defaults: Value) {
        let named = credentials::in_values(&defaults);
        keep_only(&mut defaults, "", &named);
        if defaults.is_object() {
            merge(&mut defaults, self.values.tree().clone());
            self.values = self.values.with_tree(defaults);
        }
    }

    /// Marks the values that stand in the data of a Secret among `objects`.
    pub fn mark_stored(&mut self, objects: &[Value]) {
        let data = rendered::secret_data(objects);
        for leaf in self.leaves() {
            if leaf.is_distinct() && data.iter().any(|(_, text)| text.contains(&leaf.text)) {
                self.marks.insert(leaf.pointer);
            }
        }
    }

    /// Marks the values that have the key or the text of a secret one in `other`.
    pub fn mark_like(&mut self, other: &Self) {
        let mut secrets = other.leaves();
        secrets.retain(|leaf| leaf.is_marked);
        let texts: HashSet<_> = secrets.iter().filter(|it| it.is_distinct()).map(|it| &it.text).collect();
        for leaf in self.leaves().into_iter().filter(|leaf| texts.contains(&leaf.text)) {
            self.marks.insert(leaf.pointer);
        }
        secrets.into_iter().for_each(|leaf| self.marks.insert(leaf.pointer));
    }

    pub(super) fn mark(&mut self, pointers: &[String]) {
        pointers.iter().for_each(|pointer| self.marks.insert(pointer.clone()));
    }

    pub(super) fn leaves(&self) -> Vec<Leaf> {
        let named = credentials::in_values(self.values.tree());
        let leaf = |(pointer, value): (String, &Value)| {
            let text = leaf_text(value);
            let is_named = named.cover(&pointer);
            let credentials = if is_named {
                vec![Range { start: 0, end: text.len() }]
            } else {
                credentials::in_text(&text)
            };
            Leaf { is_marked: is_named || self.marks.cover(&pointer), pointer, text, credentials }
        };
        leaves(self.values.tree()).into_iter().filter(|(_, value)| *value != "").map(leaf).collect()
    }

    /// The texts that no name of an image or an object may show.
    pub(super) fn credentials(&self) -> Vec<String> {
        let of_leaf = |leaf: &Leaf| {
            leaf.credentials.iter().map(|part| leaf.text[part.clone()].to_owned()).collect::<Vec<_>>()
        };
        self.leaves().iter().flat_map(of_leaf).filter(|text| text.len() >= SHORTEST).collect()
    }

    /// Whether a template has a secret to make something of.
    pub(super) fn reach_templates(&self) -> bool {
        self.has_secret_archive || self.leaves().iter().any(Leaf::is_secret)
    }

    /// Whether the objects can hold a secret.
    pub fn reach_objects(&self) -> bool {
        self.has_secret_patches || self.reach_templates()
    }

    /// Whether the chart's `crds/`, which are no templates, can hold a secret.
    pub fn reach_crds(&self) -> bool {
        self.has_secret_patches || self.has_secret_archive
    }

    pub(super) fn values(&self) -> &Values {
        &self.values
    }

    /// The values, with stand-ins for the secret ones and for those at the pointers `also`.
    pub(super) fn stand_ins(&self, also: &[String]) -> Values {
        let mut tree = self.values.tree().clone();
        for leaf in self.leaves() {
            let Some(value) = tree.pointer_mut(&leaf.pointer) else { continue };
            if leaf.is_marked || also.contains(&leaf.pointer) {
                *value = stand_in::for_value(value);
            } else if leaf.is_secret() {
                *value = credentials::replace(&leaf.text, &leaf.credentials, stand_in::for_text).into();
            }
        }
        self.values.with_tree(tree)
    }

    /// Masks the secret inputs where a text has them as they are.
    pub(super) fn verbatim(&self) -> Redactor {
        let mut redactor = self.access.clone();
        self.patch_secrets.iter().for_each(|secret| redactor.add(secret));
        for leaf in self.leaves() {
            if leaf.is_marked {
                redactor.add(&leaf.text);
            }
            leaf.credentials.into_iter().for_each(|part| redactor.add(&leaf.text[part]));
        }
        redactor
    }
}

/// Whether the place in a Patch's spec holds what it writes or looks for, rather than a path or a target.
fn is_content_of_edit(pointer: &str) -> bool {
    let keys: Vec<_> = pointer.split('/').skip(1).collect();
    matches!(keys[..], ["merge", ..] | ["json", _, "value", ..] | ["text", _, "find" | "replace"])
}

/// Removes from `tree` all but the `marked` values in its maps.
fn keep_only(tree: &mut Value, pointer: &str, marked: &Marks) {
    let Some(map) = tree.as_object_mut() else { return };
    map.retain(|key, inner| {
        let pointer = crate::manifest::pointer_to(pointer, key);
        keep_only(inner, &pointer, marked);
        match inner {
            Value::Object(map) => !map.is_empty(),
            _ => marked.cover(&pointer) && *inner != "",
        }
    });
}

#[cfg(test)]
impl SecretInputs {
    /// With these values, of which those at the pointers `secret` are from a Secret.
    pub(super) fn for_test(values: Value, secret: &[&str]) -> Self {
        Self {
            values: Values::default().with_tree(values),
            marks: secret.iter().map(|pointer| pointer.to_string()).collect(),
            has_secret_patches: false,
            ..Self::default()
        }
    }
}

impl Wanted {
    /// For a message that is not about rendered objects.
    pub fn redactor(&self) -> Redactor {
        SecretInputs::of(self).redactor(&[])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secret_values_get_stand_ins() {
        let values =
            json!({"tag": "v1", "given": "aa", "password": "bb", "url": "pg://me:cc@db", "seed": "dddd"});
        let mut inputs = SecretInputs::for_test(values, &["/given"]);
        inputs
            .add_defaults(json!({"port": 80, "admin": {"token": "ee", "user": "me"}, "password": "unused"}));
        inputs.mark_stored(&[json!({"kind": "Secret", "data": {"a": "eD1kZGRk"}})]);
        let expected = json!({"tag": "v1", "given": "bb", "password": "cc", "url": "pg://me:dd@db", "seed": "eeee",
            "admin": {"token": "ff"}});
        assert_eq!(inputs.stand_ins(&[]).tree(), &expected);
    }
}
