//! Finds the Secrets of a revision that may hold the generated password of a volume. Pure.
//!
//! An uninstall cannot render the chart twice, so this goes by the record, and errs towards keeping.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::contents::Item;
use super::record::Body;
use crate::cluster::fields;
use crate::manifest::{kinds, normalize};
use crate::objects::prune_mark;
use crate::ownership::Credentials;

const CLAIM: &str = "PersistentVolumeClaim";
/// The template functions whose result the inputs do not decide.
const GENERATORS: [&str; 6] = ["rand", "uuidv4", "genPrivateKey", "shuffle", "lookup", "htpasswd"];

pub fn mark(items: &mut [Item], revision: &Body) {
    let with_claims: Vec<_> = items.iter().filter_map(|item| Some((item, claim_of(item, items)?))).collect();
    if with_claims.is_empty() || !items.iter().any(may_hold_passwords) {
        return;
    }
    let Some(inputs) = inputs_if_it_generates(revision) else { return };
    let is_generated = |item: &Item| may_hold_passwords(item) && has_value_beyond(item, &inputs);
    let generated: Vec<_> = (0..items.len()).filter(|at| is_generated(&items[*at])).collect();
    let used_with = |secret: &Item| {
        let users = with_claims.iter().filter(|(user, _)| mentions(&user.object["spec"], &secret.id.name));
        users.map(|(_, claim)| *claim).max()
    };
    let mut marks: Vec<_> = generated.iter().map(|at| used_with(&items[*at])).collect();
    // No workload says which Secret goes with its volume, so any of them may.
    if marks.iter().all(Option::is_none) {
        marks.fill(with_claims.iter().map(|(_, claim)| *claim).max());
    }
    for (at, mark) in generated.into_iter().zip(marks) {
        items[at].credentials = mark;
    }
}

/// What becomes of the claims that `item` is, makes or mounts. `None` if there is none, or they go with it.
fn claim_of(item: &Item, all: &[Item]) -> Option<Credentials> {
    let of_claim = |claim: Option<&Item>| match claim.map(|claim| prune_mark(&claim.object)) {
        Some(Ok(Some(true))) => None,
        Some(Ok(None)) => Some(Credentials::OwnClaim),
        _ => Some(Credentials::LastingClaim),
    };
    let spec = &item.object["spec"];
    if &*item.id.kind == CLAIM {
        return of_claim(Some(item));
    }
    let has_templates = !fields::items(&spec["volumeClaimTemplates"]).is_empty();
    if has_templates && spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] != "Delete" {
        return Some(Credentials::LastingClaim);
    }
    let mut mounted = Vec::new();
    claim_names(spec, &mut mounted);
    let rendered = |name: &str| all.iter().find(|it| &*it.id.kind == CLAIM && *it.id.name == *name);
    mounted.into_iter().filter_map(|name| of_claim(rendered(name))).max()
}

fn claim_names<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    found.extend(value["persistentVolumeClaim"]["claimName"].as_str());
    match value {
        Value::Object(map) => map.values().for_each(|inner| claim_names(inner, found)),
        Value::Array(items) => items.iter().for_each(|inner| claim_names(inner, found)),
        _ => {}
    }
}

fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::Object(map) => map.values().any(|inner| mentions(inner, name)),
        Value::Array(items) => items.iter().any(|inner| mentions(inner, name)),
        leaf => leaf == name,
    }
}

fn may_hold_passwords(item: &Item) -> bool {
    let kind = item.object["type"].as_str().unwrap_or_default();
    item.id.is(kinds::SECRET) && !matches!(kind, "kubernetes.io/tls" | "kubernetes.io/dockerconfigjson")
}

/// The text of the values and templates. `None` if the chart generates nothing. A record lacks the subcharts.
fn inputs_if_it_generates(revision: &Body) -> Option<String> {
    let (chart, mut text) = (revision.chart(), String::new());
    for template in fields::items(&chart["templates"]) {
        let bytes = BASE64_STANDARD.decode(template["data"].as_str().unwrap_or_default()).unwrap_or_default();
        text += &String::from_utf8_lossy(&bytes);
    }
    let has_subcharts = !fields::items(&chart["metadata"]["dependencies"]).is_empty();
    if !has_subcharts && !GENERATORS.iter().any(|function| text.contains(function)) {
        return None;
    }
    Some(format!("{text}{}{}", chart["values"], revision.values()))
}

/// Whether the Secret has a value that does not stand in `inputs`.
fn has_value_beyond(secret: &Item, inputs: &str) -> bool {
    let mut object = secret.object.clone();
    normalize(&mut object, &secret.id);
    let mut values = object["data"].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
    values.any(|encoded| {
        let plain = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        !inputs.contains(encoded) && !inputs.contains(&*String::from_utf8_lossy(&plain))
    })
}
