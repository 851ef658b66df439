//! Keeps `$(NAME)` working in a merged `env`. The kubelet expands only the variables that come earlier.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::remarks::Remark;

/// Moves each of the variables that the merge has added, from `added_from` on, ahead of the first one that the merge
/// has made refer to it. `changes` are the entries of the merge.
pub fn put_definitions_first(
    env: &mut Vec<Value>,
    added_from: usize,
    changes: &[Value],
    remarks: &mut Vec<Remark>,
) {
    let set: HashSet<_> = changes.iter().filter(|it| it["value"].is_string()).map(|it| &it["name"]).collect();
    let places: HashMap<_, _> =
        env.iter().enumerate().rev().map(|(at, it)| (it["name"].as_str(), at)).collect();
    let definitions_for = |entry: &Value| {
        let names = if set.contains(&entry["name"]) { references(entry) } else { Vec::new() };
        let mut found: Vec<_> =
            names.into_iter().filter_map(|name| places.get(&Some(name)).copied()).collect();
        found.sort_unstable();
        found
    };
    let definitions: Vec<_> = env.iter().map(definitions_for).collect();
    let order = order_with_definitions_first(&definitions, added_from);

    let mut rank = vec![0; env.len()];
    order.iter().enumerate().for_each(|(new, old)| rank[*old] = new);
    for &at in &order {
        if let Some(&later) = definitions[at].iter().find(|definition| rank[**definition] > rank[at]) {
            remarks.push(Remark::Unexpanded {
                name: env[at]["name"].clone(),
                later: env[later]["name"].clone(),
            });
        }
    }
    *env = order.into_iter().map(|at| env[at].take()).collect();
}

/// The places in their new order. Only those from `movable_from` on move.
fn order_with_definitions_first(definitions: &[Vec<usize>], movable_from: usize) -> Vec<usize> {
    let mut order = Vec::new();
    let mut is_reached = vec![false; definitions.len()];
    for first in 0..definitions.len() {
        if std::mem::replace(&mut is_reached[first], true) {
            continue;
        }
        let mut trail = vec![(first, definitions[first].iter())];
        while let Some((at, rest)) = trail.last_mut() {
            if let Some(&next) = rest.find(|next| **next >= movable_from && !is_reached[**next]) {
                is_reached[next] = true;
                trail.push((next, definitions[next].iter()));
            } else {
                order.push(*at);
                trail.pop();
            }
        }
    }
    order
}

/// How often a variable of `env` refers to one that comes after it.
pub fn count_unexpanded(env: &[Value]) -> usize {
    let mut later = HashSet::new();
    let mut count = 0;
    for entry in env.iter().rev() {
        count += references(entry).into_iter().filter(|name| later.contains(name)).count();
        later.extend(entry["name"].as_str());
    }
    count
}

fn references(entry: &Value) -> Vec<&str> {
    // `$$` stands for a dollar sign.
    let parts = entry["value"].as_str().unwrap_or_default().split("$$");
    parts.flat_map(|part| part.split("$(").skip(1)).filter_map(|rest| Some(rest.split_once(')')?.0)).collect()
}
