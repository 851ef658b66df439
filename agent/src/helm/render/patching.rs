//! Applies a chart's patches to what it renders, and keeps count of what each did. Pure.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rewrite::rewrite;
use crate::cluster::fields;
use crate::manifest::{Object, object_of};
use crate::patch::Patch;
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};
use crate::text::{brief, some_of};

pub const HOOK: &str = "helm.sh/hook";

/// What a revision records of its patches.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Patched {
    /// One for each patch, in order. Remarks follow them.
    pub effects: Vec<Note>,
    /// Those that drift repair needs, as a record holds `crds/` as the chart has it.
    pub of_crds: Vec<Patch>,
}

impl Patched {
    /// It travels in the chart as a template that is all comment. So helm stores it with the revision, and copies it
    /// in a rollback.
    pub const PATH: &str = "templates/_manifestd-patches.tpl";

    pub fn file(&self) -> (String, String) {
        let json = serde_json::to_vec(self).unwrap_or_default();
        (Self::PATH.into(), format!("{{{{/* {} */}}}}", BASE64_STANDARD.encode(json)))
    }

    pub fn read(file: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_STANDARD.decode(file.split(' ').nth(1)?).ok()?).ok()
    }
}

#[derive(Clone, Default)]
struct Tally {
    touched: Vec<String>,
    /// The first object that it matches and could not edit, and why.
    fault: Option<String>,
    remarks: Vec<String>,
}

#[derive(Clone)]
pub struct Patcher<'a> {
    patches: &'a [Patch],
    /// Of the release.
    namespace: &'a str,
    tallies: Vec<Tally>,
}

/// The agent runs no tests.
pub fn is_test(object: &Value) -> bool {
    fields::annotation(object, HOOK)
        .is_some_and(|events| events.split(',').all(|event| event.trim().starts_with("test")))
}

fn name_of(object: &Value) -> String {
    brief(&format!("{} {}", object["kind"].as_str().unwrap_or_default(), fields::name(object)), 300)
}

impl<'a> Patcher<'a> {
    pub fn new(patches: &'a [Patch], namespace: &'a str) -> Self {
        Self { patches, namespace, tallies: vec![Tally::default(); patches.len()] }
    }

    /// Says whether any patch edited `object`.
    fn edit(&mut self, object: &mut Value) -> bool {
        if is_test(object) {
            return false;
        }
        let mut is_edited = false;
        for (patch, tally) in self.patches.iter().zip(&mut self.tallies) {
            match patch.matches(object, self.namespace).then(|| patch.apply(object)) {
                Some(Ok(remarks)) => {
                    let said = remarks
                        .iter()
                        .map(|it| format!("on {}, {}", name_of(object), it.describe(|_| false)));
                    tally.remarks.extend(said);
                    tally.touched.push(name_of(object));
                    is_edited = true;
                }
                Some(Err(why)) => _ = tally.fault.get_or_insert(format!("on {}, {why}", name_of(object))),
                None => {}
            }
        }
        is_edited
    }

    pub fn edit_manifest(&mut self, manifest: &str) -> String {
        if self.patches.is_empty() {
            return manifest.into();
        }
        let (edited, unread) = rewrite(manifest, |object| self.edit(object));
        self.suspect(&unread);
        edited
    }

    /// The objects of a `manifest` that has hooks, patched. Hooks are only `is_reachable` under Helm 4.
    pub fn objects(&mut self, manifest: &str, is_reachable: bool) -> Vec<Object> {
        let mut objects = Vec::new();
        let (_, unread) = rewrite(manifest, |object| {
            match fields::annotation(object, HOOK) {
                Some(_) if !is_reachable => self.miss(object),
                _ => _ = self.edit(object),
            }
            objects.extend(object_of(object));
            false
        });
        self.suspect(&unread);
        objects
    }

    fn suspect(&mut self, unread: &[&str]) {
        for (patch, tally) in self.patches.iter().zip(&mut self.tallies) {
            if unread.iter().any(|text| text.contains(&patch.target.kind)) {
                let why = "the chart renders a document that may be its target, and is not valid YAML; correct the chart";
                tally.fault.get_or_insert(why.into());
            }
        }
    }

    /// For a hook under Helm 3, which no post-renderer gets to see.
    fn miss(&mut self, hook: &Value) {
        for (patch, tally) in self.patches.iter().zip(&mut self.tallies) {
            if !is_test(hook) && patch.matches(hook, self.namespace) {
                tally.fault.get_or_insert(format!(
                    "{} is a hook, which Helm 3 does not let anyone patch; use Helm 4, or narrow spec.target",
                    name_of(hook)
                ));
            }
        }
    }

    /// Those that have edited something so far.
    pub fn used(&self) -> Vec<Patch> {
        self.all().filter(|(_, tally)| !tally.touched.is_empty()).map(|(patch, _)| patch.clone()).collect()
    }

    fn all(&self) -> impl Iterator<Item = (&Patch, &Tally)> {
        self.patches.iter().zip(&self.tallies)
    }

    /// Fails if an edit has failed, though more objects are to come.
    pub fn check_edits(&self) -> Result<()> {
        let required = self.all().filter(|(patch, _)| !patch.is_optional);
        lapse(required.filter_map(|(patch, tally)| Some(Note::new(patch, tally.fault.as_ref()?))).collect())
    }

    /// Fails if a patch lapses, now that it has seen all objects.
    pub fn check(&self) -> Result<()> {
        let why = |(patch, tally): (&Patch, &Tally)| {
            let unmatched = tally.touched.is_empty().then(|| {
                format!(
                    "the chart renders no {}; correct spec.target, remove the patch, or set spec.optional",
                    patch.target
                )
            });
            Some(Note::new(patch, tally.fault.clone().or(unmatched)?))
        };
        lapse(self.all().filter(|(patch, _)| !patch.is_optional).filter_map(why).collect())
    }

    /// What each patch did, and then the remarks on that.
    pub fn effects(&self) -> Vec<Note> {
        let effect = |(patch, Tally { touched, fault, .. }): (&Patch, &Tally)| {
            let parts =
                (!touched.is_empty()).then(|| format!("patches {}", some_of(touched, 10))).into_iter();
            let parts: Vec<_> =
                parts.chain(fault.iter().map(|why| format!("is passed over: {why}"))).collect();
            Note::new(patch, if parts.is_empty() { "matches nothing".into() } else { parts.join("; ") })
        };
        let remarks =
            self.all().flat_map(|(patch, tally)| tally.remarks.iter().map(move |it| Note::new(patch, it)));
        self.all().map(effect).chain(remarks.take(Note::MOST)).collect()
    }
}

/// `problems` each name a patch.
pub fn lapse(problems: Vec<Note>) -> Result<()> {
    if problems.is_empty() {
        Ok(())
    } else {
        Err(Failure::of_objects(RetryClass::Refused, StatusReason::PatchLapses, problems))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::documents;

    fn patch(spec: Value) -> Patch {
        serde_json::from_value(json!({"file": "p.yaml", "line": 1, "name": "p", "spec": spec})).unwrap()
    }

    #[test]
    fn a_patch_leaves_other_fields_and_documents_as_they_are() {
        let other = "# Source: b\nkind: Secret\nmetadata: {name: b}";
        let target = "kind: ConfigMap\nmetadata: {name: a, annotations: {}}\ndata:\n  k: |\n    x";
        let edit = json!([{"op": "add", "path": "/metadata/labels", "value": {"x": "y"}}]);
        let patches = [patch(json!({"target": {"kind": "ConfigMap"}, "json": edit}))];
        let mut patcher = Patcher::new(&patches, "default");
        let edited = patcher.edit_manifest(&format!("{target}\n---\n{other}"));
        assert!(edited.contains(other) && patcher.check().is_ok());
        let metadata = json!({"name": "a", "annotations": {}, "labels": {"x": "y"}});
        assert_eq!(
            documents(&edited).unwrap()[0],
            json!({"kind": "ConfigMap", "metadata": metadata, "data": {"k": "x\n"}})
        );
    }

    #[test]
    fn only_an_optional_patch_may_lapse() {
        let test = "kind: ConfigMap\nmetadata: {name: a, annotations: {helm.sh/hook: test}}";
        for (manifest, cause) in [
            ("kind: ConfigMap\nmetadata: {name: a}", "on ConfigMap a, spec.json[0]"),
            ("kind: List\nitems: [{kind: ConfigMap, metadata: {name: a}}]", "on ConfigMap a"),
            ("kind: ConfigMap\nmetadata: [", "not valid YAML"),
            (test, "renders no ConfigMap"),
        ] {
            for optional in [false, true] {
                let edit = json!([{"op": "remove", "path": "/data"}]);
                let patches =
                    [patch(json!({"target": {"kind": "ConfigMap"}, "json": edit, "optional": optional}))];
                let mut patcher = Patcher::new(&patches, "default");
                patcher.edit_manifest(manifest);
                let says_why = patcher.check().err().map(|failure| failure.message.contains(cause));
                assert_eq!(says_why, (!optional).then_some(true), "{manifest}");
            }
        }
    }
}
