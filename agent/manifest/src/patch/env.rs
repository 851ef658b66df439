//! Keeps `$(NAME)` working in a merged `env`. The kubelet expands only the variables that come earlier.

use serde_json::Value;

use super::remarks::Remark;

/// Moves each of the variables that the merge has added, from `added_from` on, ahead of the first one that the merge
/// has made refer to it. `changes` are the entries of the merge.
pub fn put_definitions_first(
    env: &mut [Value],
    added_from: usize,
    changes: &[Value],
    remarks: &mut Vec<Remark>,
) {
    let is_set =
        |entry: &Value| changes.iter().any(|it| it["name"] == entry["name"] && it["value"].is_string());
    let added: Vec<_> = env[added_from..].iter().map(|entry| entry["name"].clone()).collect();
    for name in added.iter().rev() {
        let Some(at) = env.iter().position(|entry| entry["name"] == *name) else { continue };
        if let Some(user) = env[..at].iter().position(|entry| refers_to(entry, name) && is_set(entry)) {
            env[user..=at].rotate_right(1);
        }
    }
    for (at, entry) in env.iter().enumerate().filter(|(_, entry)| is_set(entry)) {
        if let Some(later) = env[at + 1..].iter().find(|later| refers_to(entry, &later["name"])) {
            remarks.push(Remark::Unexpanded { name: entry["name"].clone(), later: later["name"].clone() });
        }
    }
}

fn refers_to(entry: &Value, name: &Value) -> bool {
    let (Some(value), Some(name)) = (entry["value"].as_str(), name.as_str()) else { return false };
    // `$$` stands for a dollar sign.
    value.contains("$(") && value.split("$$").any(|part| part.contains(&format!("$({name})")))
}
