//! Which objects a Patch is for.

use std::fmt;

use serde_json::Value;

use super::fields::{Fields, Invalid};
use super::selector::Selector;
use crate::text::brief;
use crate::{Object, ObjectId, group_of};

#[derive(Debug, Clone)]
pub struct PatchTarget {
    pub kind: String,
    group: Option<String>,
    namespace: Option<String>,
    pub name: Option<String>,
    labels: Option<Selector>,
}

impl PatchTarget {
    pub(super) fn read(value: &Value) -> Result<Self, Invalid> {
        let fields =
            Fields::of("spec.target", value, &["kind", "name", "namespace", "group", "labelSelector"])?;
        // An empty name would widen the patch to every object of the kind.
        let word = |key| match fields.text(key)? {
            Some("") => Err(fields.wrong(key, "is empty; fill it in, or remove it")),
            text => Ok(text.map(String::from)),
        };
        let group = fields.text("group")?;
        if group.is_some_and(|group| group.contains('/') || group == "v1") {
            return Err(
                fields.wrong("group", "has a version; write it like apps, or \"\" for the core group")
            );
        }
        fields.required("kind")?;
        Ok(Self {
            kind: word("kind")?.unwrap_or_default(),
            group: group.map(String::from),
            namespace: word("namespace")?,
            name: word("name")?,
            labels: fields.get("labelSelector").map(Selector::read).transpose()?,
        })
    }

    pub(super) fn just(object: &Object) -> Self {
        Self {
            kind: object.kind.to_string(),
            group: Some(object.group().into()),
            namespace: Some(object.namespace_or_default().into()),
            name: Some(object.name.to_string()),
            labels: None,
        }
    }

    /// Whether it matches, labels aside.
    pub fn names(&self, group: &str, kind: &str, namespace: &str, name: &str) -> bool {
        let admits = |wanted: &Option<String>, found| wanted.as_deref().is_none_or(|wanted| wanted == found);
        self.kind == kind
            && admits(&self.name, name)
            && admits(&self.namespace, namespace)
            && admits(&self.group, group)
    }

    pub fn names_id(&self, id: &ObjectId) -> bool {
        self.names(&id.group, &id.kind, id.namespace.as_deref().unwrap_or("default"), &id.name)
    }

    pub(super) fn matches(&self, object: &Value, namespace: &str) -> bool {
        let (metadata, text) = (&object["metadata"], |key| object[key].as_str().unwrap_or_default());
        let namespace = metadata["namespace"].as_str().filter(|own| !own.is_empty()).unwrap_or(namespace);
        self.names(
            group_of(text("apiVersion")),
            text("kind"),
            namespace,
            object["metadata"]["name"].as_str().unwrap_or_default(),
        ) && self.labels.as_ref().is_none_or(|selector| selector.matches(&metadata["labels"]))
    }
}

impl fmt::Display for PatchTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&brief(&self.kind, 100))?;
        for (label, part) in [("named", &self.name), ("in", &self.namespace), ("of the group", &self.group)] {
            if let Some(part) = part {
                write!(f, " {label} {}", brief(if part.is_empty() { "core" } else { part }, 260))?;
            }
        }
        f.write_str(if self.labels.is_some() { " with those labels" } else { "" })
    }
}
