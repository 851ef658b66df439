//! A strategic merge for built-in kinds, and a JSON merge for the rest. Unlike `kubectl patch`, it tells ports apart by
//! their protocol too, and keeps the order of a list.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::env::{count_unexpanded, put_definitions_first};
use super::identity::{ListKey, MOST_ALIKE, Places};
use super::remarks::{Remark, find_drops};
use crate::group_of;
use crate::text::brief;

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";
const ORDER: &str = "$setElementOrder/";

/// Other groups below k8s.io, such as the Gateway API, are custom resources.
fn is_built_in(group: &str) -> bool {
    const BELOW_K8S_IO: [&str; 14] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    ["", "apps", "autoscaling", "batch", "extensions", "policy"].contains(&group)
        || group.strip_suffix(".k8s.io").is_some_and(|name| BELOW_K8S_IO.contains(&name))
}

/// `None` for a list that is replaced and not merged. These are the `x-kubernetes-patch-merge-key`s of the server's
/// `/openapi/v3`.
fn merge_key(kind: &str, path: &[&str]) -> Option<ListKey> {
    use ListKey::{Field, Itself, Port, Topology};
    const CONTAINERS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
    Some(match (kind, path) {
        (_, [.., "metadata", "finalizers"]) | ("Node", ["spec", "podCIDRs"]) => Itself,
        (_, [.., "metadata", "ownerReferences"]) => Field("uid"),
        (_, [.., parent, field]) if CONTAINERS.contains(parent) => match *field {
            "env" => Field("name"),
            "ports" => Port("containerPort"),
            "volumeDevices" => Field("devicePath"),
            "volumeMounts" => Field("mountPath"),
            _ => return None,
        },
        ("Pod", ["spec", field]) | (_, [.., "template", "spec", field]) => match *field {
            "imagePullSecrets" | "resourceClaims" | "schedulingGates" | "volumes" => Field("name"),
            "hostAliases" => Field("ip"),
            "topologySpreadConstraints" => Topology,
            _ => return CONTAINERS.contains(field).then_some(Field("name")),
        },
        ("Service", ["spec", "ports"]) => Port("port"),
        ("ServiceAccount", ["secrets"])
        | ("CSINode", ["spec", "drivers"])
        | ("ValidatingAdmissionPolicy", ["spec", "variables"])
        | (_, ["webhooks"] | ["webhooks" | "spec", "matchConditions"]) => Field("name"),
        _ => return None,
    })
}

/// The order of a merged list.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ListOrder {
    /// As it was, with new entries at the end.
    Kept,
    /// The merge's own, with new entries first. What an older agent has applied has this order.
    Kubectl,
}

pub fn merge(object: &mut Value, patch: &Value, order: ListOrder) -> Result<Vec<Remark>, String> {
    let text = |key: &str| object[key].as_str().unwrap_or_default().to_owned();
    let (kind, api_version) = (text("kind"), text("apiVersion"));
    let mut remarks = Vec::new();
    if is_built_in(group_of(&api_version)) {
        FieldLocation { kind: &kind, path: Vec::new(), order }.merge(object, patch, &mut remarks)?;
    } else if has_directive(patch) {
        return Err(format!("{DIRECTIVE} and its like work only on built-in kinds; use null, or spec.json"));
    } else {
        find_drops(object, patch, "", &mut remarks);
        json_patch::merge(object, patch);
    }
    Ok(remarks)
}

fn is_directive(key: &str) -> bool {
    key == DIRECTIVE || key == RETAIN || key.starts_with(DELETE_FROM) || key.starts_with(ORDER)
}

fn has_directive(patch: &Value) -> bool {
    match patch {
        Value::Object(map) => map.iter().any(|(key, inner)| is_directive(key) || has_directive(inner)),
        Value::Array(list) => list.iter().any(has_directive),
        _ => false,
    }
}

/// What a part of a patch becomes where there is nothing to merge it with. Null for nothing.
fn on_its_own(patch: &Value) -> Value {
    match patch {
        Value::Object(map)
            if map.contains_key(DIRECTIVE) && (map.len() == 1 || map[DIRECTIVE] == "delete") =>
        {
            Value::Null
        }
        Value::Object(map) => {
            let plain = map.iter().filter(|(key, _)| !is_directive(key));
            plain
                .map(|(key, inner)| (key.clone(), on_its_own(inner)))
                .filter(|(_, it)| !it.is_null())
                .collect()
        }
        Value::Array(list) => list.iter().map(on_its_own).filter(|entry| !entry.is_null()).collect(),
        plain => plain.clone(),
    }
}

struct FieldLocation<'a> {
    kind: &'a str,
    /// The keys that lead here. Entries of lists add nothing.
    path: Vec<&'a str>,
    order: ListOrder,
}

impl<'a> FieldLocation<'a> {
    fn below(&self, key: &'a str) -> Self {
        Self { path: self.path.iter().copied().chain([key]).collect(), ..*self }
    }

    fn fault(&self, what: &str) -> String {
        format!("{} {what}", brief(&self.place(), 200))
    }

    fn place(&self) -> String {
        format!(".{}", self.path.join("."))
    }

    fn merge(&self, original: &mut Value, patch: &'a Value, remarks: &mut Vec<Remark>) -> Result<(), String> {
        let is_replaced = (self.kind, &self.path[..]) == ("PodDisruptionBudget", &["spec", "selector"]);
        match (&mut *original, patch, merge_key(self.kind, &self.path)) {
            (Value::Object(map), Value::Object(changes), _) if !is_replaced => {
                match changes.get(DIRECTIVE).map(Value::as_str) {
                    None => return self.merge_maps(map, changes, remarks),
                    Some(Some("delete")) => map.clear(),
                    Some(Some("replace")) => {
                        *map = on_its_own(patch).as_object().cloned().unwrap_or_default()
                    }
                    Some(_) => return Err(self.fault("has an unknown $patch; write delete or replace")),
                }
            }
            (Value::Array(list), Value::Array(changes), Some(key)) => {
                self.merge_lists(list, changes, key, remarks)?
            }
            (_, Value::Array(changes), None) if changes.iter().any(|entry| entry[DIRECTIVE] == "delete") => {
                return Err(self.fault("is replaced whole, so $patch: delete does not work; use spec.json"));
            }
            _ => {
                if !has_directive(patch) {
                    find_drops(original, patch, &self.place(), remarks);
                }
                *original = on_its_own(patch);
            }
        }
        Ok(())
    }

    fn merge_maps(
        &self,
        map: &mut Map<String, Value>,
        changes: &'a Map<String, Value>,
        remarks: &mut Vec<Remark>,
    ) -> Result<(), String> {
        let listed = |prefix: &'static str| {
            let lists = changes.iter().filter_map(|(key, value)| Some((key, value.as_array()?)));
            lists.filter_map(move |(key, list)| Some((key.strip_prefix(prefix)?, list)))
        };
        for (_, kept) in listed(RETAIN) {
            let kept: HashSet<_> = kept.iter().filter_map(Value::as_str).collect();
            map.retain(|key, _| kept.contains(key.as_str()));
        }
        let before: Vec<_> =
            listed(ORDER).map(|(key, _)| map.get(key).cloned().unwrap_or_default()).collect();
        for (key, change) in changes.iter().filter(|(key, _)| !is_directive(key)) {
            let value = map.entry(key).or_insert(Value::Null);
            self.below(key).merge(value, change, remarks)?;
            if value.is_null() {
                map.remove(key);
            }
        }
        for (key, unwanted) in listed(DELETE_FROM) {
            if let Some(Value::Array(list)) = map.get_mut(key) {
                let unwanted: HashSet<_> = unwanted.iter().collect();
                list.retain(|entry| !unwanted.contains(entry));
            }
        }
        for ((field, order), before) in listed(ORDER).zip(before) {
            let key = merge_key(self.kind, &self.below(field).path);
            if let (Some(Value::Array(list)), Some(key)) = (map.get_mut(field), key) {
                arrange(list, order, before.as_array().map_or(&[], Vec::as_slice), key);
            }
        }
        Ok(())
    }

    fn merge_lists(
        &self,
        list: &mut Vec<Value>,
        changes: &'a [Value],
        key: ListKey,
        remarks: &mut Vec<Remark>,
    ) -> Result<(), String> {
        let (special, plain): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.get(DIRECTIVE).is_some());
        if special.iter().any(|entry| entry[DIRECTIVE] == "replace") {
            *list = plain.into_iter().map(on_its_own).collect();
            return Ok(());
        } else if changes.iter().any(|entry| key.of(entry).is_null()) {
            let field = key.field().unwrap_or("value");
            return Err(self.fault(&format!("is merged by {field}, which an entry lacks; add it")));
        } else if special.iter().any(|entry| entry[DIRECTIVE] != "delete") {
            return Err(self.fault("has an unknown $patch; write delete or replace"));
        }
        let in_changes = Places::of(changes, key);
        if changes.iter().any(|change| in_changes.alike(change).len() > MOST_ALIKE) {
            return Err(self.fault(&format!("names one entry more than {MOST_ALIKE} times; join those")));
        }
        let find = |list: &[Value], places: &Places, change: &Value| {
            let alike_changes: Vec<_> = in_changes.alike(change).iter().map(|at| &changes[*at]).collect();
            key.find(list, places.alike(change), change, &alike_changes)
        };
        let mut places = Places::of(list, key);
        let mut deleted = HashSet::new();
        for change in special {
            if let Some(at) = find(list, &places, change) {
                places.remove(change, at);
                deleted.insert(at);
            }
        }
        if !deleted.is_empty() {
            let kept = list.drain(..).enumerate().filter(|(at, _)| !deleted.contains(at));
            *list = kept.map(|(_, entry)| entry).collect();
            places = Places::of(list, key);
        }
        let added_from = list.len();
        let before = (self.order == ListOrder::Kubectl).then(|| list.clone());
        for change in plain.iter().copied() {
            if let Some(at) = find(list, &places, change) {
                self.merge(&mut list[at], change, remarks)?;
            } else {
                places.add(change, list.len());
                list.push(on_its_own(change));
            }
        }
        if self.path.last() == Some(&"env") {
            put_definitions_first(list, added_from, changes, remarks);
        }
        if let Some(before) = before {
            let mut arranged = list.clone();
            arrange(&mut arranged, &Vec::from_iter(plain.into_iter().cloned()), &before, key);
            // An order that breaks a variable is not worth keeping.
            if count_unexpanded(&arranged) <= count_unexpanded(list) {
                *list = arranged;
            }
        }
        Ok(())
    }
}

/// The entries that `order` names come in that order. Any other stays ahead of those that it was ahead of `before`.
fn arrange(list: &mut Vec<Value>, order: &[Value], before: &[Value], key: ListKey) {
    let ranks_in = |among| {
        let places = Places::of(among, key);
        move |entry: &Value| {
            let alike = places.alike(entry);
            key.find(among, alike, entry, &[]).or(alike.first().copied())
        }
    };
    let wanted_rank = ranks_in(order);
    let rank_before = ranks_in(before);
    let (mut named, mut others): (Vec<_>, Vec<_>) = list.drain(..).partition(|it| wanted_rank(it).is_some());
    named.sort_by_cached_key(&wanted_rank);
    others.sort_by_cached_key(&rank_before);
    let mut others = others.into_iter().peekable();
    for entry in named {
        let place = rank_before(&entry);
        list.extend(std::iter::from_fn(|| others.next_if(|other| rank_before(other) < place)));
        list.push(entry);
    }
    list.extend(others);
}
