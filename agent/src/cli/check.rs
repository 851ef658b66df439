//! `manifestd check`: all that can be said of files without a cluster.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;

use super::args::FileOptions;
use super::format::Format;
use super::output::{remark, say};
use super::{Exit, Outcome, layered};
use crate::cluster::fields;
use crate::manifest::{self, Encrypted, Object, Position, Warning, kinds};
use crate::preview::masked;
use crate::site::desired::Locked;
use crate::text::{count, printable};

/// The built-in kinds that most often carry a namespace which does not count.
const CLUSTER_SCOPED: [&str; 10] = [
    "APIService",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

pub fn check(options: &FileOptions, is_strict: bool, show_secrets: bool, format: Format) -> Outcome {
    let mut inputs = layered::read(options, Locked::Outline, &|_| false)?;
    let mut declared = HashMap::new();
    let (mut objects, mut errors, mut warnings) = (0, 0, 0);
    let mut has_masks = false;
    for input in &mut inputs {
        errors += input.errors.len();
        input
            .errors
            .iter()
            .for_each(|error| remark(diagnostic(&input.path, error.position, "error", &error.message)));
        if input.objects.is_empty()
            && input.patches + input.variables == 0
            && input.errors.is_empty()
            && !input.is_outline
        {
            let message = "it declares no objects; in place of a file that did, that can prune them".into();
            input.warnings.push(Warning { position: None, message });
        }
        for object in input.objects.iter() {
            let mut doubts = doubts(object);
            if let Some(first) = declared.insert(identity(object), place(&input.path, Some(object.position)))
            {
                doubts
                    .push(format!("{} {} is also declared at {first}; remove one", object.kind, object.name));
            }
            input.warnings.extend(doubts.into_iter().map(|message| Warning::at(object.position, message)));
            if format == Format::Json {
                let plain = object.value();
                let shown = if show_secrets {
                    plain.clone()
                } else {
                    masked(object, plain.clone(), &Default::default())
                };
                if shown == plain {
                    say(&object.json);
                } else {
                    has_masks = true;
                    say(shown);
                }
            }
        }
        input.warnings.sort_by_key(|warning| warning.position.map(|at| (at.line, at.column)));
        for warning in &input.warnings {
            remark(diagnostic(&input.path, warning.position, "warning", &warning.message));
        }
        for fact in input.facts.iter().filter(|_| format == Format::Text) {
            say(printable(&format!("{}: {fact}", input.path.display())));
        }
        objects += input.objects.len();
        warnings += input.warnings.len();
    }
    if has_masks {
        remark(crate::cli::output::MASKED);
    }
    if format == Format::Text {
        let counts = [(inputs.len(), "file"), (objects, "object"), (errors, "error"), (warnings, "warning")];
        say(counts.map(|(number, noun)| count(number, noun)).join(", "));
    }
    if errors == 0 && !(is_strict && warnings > 0) { Ok(()) } else { Err(Exit::Finding) }
}

fn place(path: &Path, position: Option<Position>) -> String {
    position.map_or_else(|| path.display().to_string(), |at| format!("{}:{at}", path.display()))
}

pub fn diagnostic(path: &Path, position: Option<Position>, severity: &str, message: &str) -> String {
    printable(&format!("{}: {severity}: {message}", place(path, position))).into()
}

fn identity(object: &Object) -> [String; 4] {
    let namespace = object.namespace.as_deref().filter(|_| !CLUSTER_SCOPED.contains(&&*object.kind));
    [object.group(), &object.kind, namespace.unwrap_or("default"), &object.name].map(Into::into)
}

/// What takes a whole object to see. The reader has warned of single values.
fn doubts(object: &Object) -> Vec<String> {
    let Object { api_version, kind, json, .. } = object;
    let mut doubts = Vec::new();
    doubts.extend(
        manifest::removed_api(api_version, kind).map(|advice| format!("{api_version} {kind} was {advice}")),
    );
    if json.contains(r#""ownerReferences":[{"#) && object.value()["metadata"]["ownerReferences"].is_array() {
        doubts.push(
            "Kubernetes deletes this object unless its owners exist with these UIDs; drop ownerReferences"
                .into(),
        );
    }
    if json.contains(r#""env":[{"#) && repeats_env_name(&object.value()) {
        doubts
            .push("an env list has the same name twice, which server-side apply refuses; remove one".into());
    }
    if object.is(kinds::HELM_CHART) || object.is(kinds::HELM_CHART_CONFIG) {
        let values = &object.value()["spec"]["valuesContent"];
        doubts
            .extend(values.as_str().filter(|text| *text != Encrypted::STAND_IN).and_then(doubt_about_values));
    }
    doubts.extend(super::schema::doubts(object));
    if object.is(kinds::HELM_CHART) {
        doubts.extend(crate::chart::k3s::syntax::doubts(&object.value()));
    }
    doubts
}

fn repeats_env_name(value: &Value) -> bool {
    let mut names = HashSet::new();
    let mut env = fields::items(&value["env"]).iter().filter_map(|entry| entry["name"].as_str());
    let mut children = value.as_object().into_iter().flat_map(|map| map.values()).chain(fields::items(value));
    env.any(|name| !names.insert(name)) || children.any(repeats_env_name)
}

fn doubt_about_values(text: &str) -> Option<String> {
    let documents = match manifest::documents(text) {
        Ok(documents) => documents,
        Err(error) => return Some(format!("within spec.valuesContent, {error}")),
    };
    documents.iter().find_map(|values| match values.as_object() {
        None => Some("spec.valuesContent is not a mapping; write it as key: value lines".into()),
        Some(values) => values.keys().any(|key| key.contains('.')).then(|| {
            "a top-level key of spec.valuesContent has a dot, which Helm does not split; nest the keys, or use spec.set".into()
        }),
    })
}
