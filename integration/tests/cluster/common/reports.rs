//! What the agent and Helm say about an addon or a chart.

use manifestd_integration::*;

/// The items of `manifestd status` with this name: an addon, a chart, or both.
pub fn reports(node: &Node, name: &str) -> Vec<Value> {
    let status: Value = serde_json::from_str(&node.cli(&["status", "-o", "json"]).stdout).unwrap_or_default();
    status["items"].as_array().into_iter().flatten().filter(|item| item["name"] == name).cloned().collect()
}

/// The notes of those items, as `OBJECT: MESSAGE`.
pub fn notes(node: &Node, name: &str) -> Vec<String> {
    reports(node, name).iter().flat_map(|report| lines(&report["notes"])).collect()
}

fn lines(notes: &Value) -> Vec<String> {
    let line = |note: &Value| format!("{}: {}", text(&note["object"]), text(&note["message"]));
    notes.as_array().into_iter().flatten().map(line).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn has_all(text: &str, words: &[&str]) -> bool {
    words.iter().all(|word| text.contains(word))
}

/// Waits for one note that has all these words.
#[track_caller]
pub fn wait_note(node: &Node, name: &str, words: &[&str]) {
    let has_it = |report: &Value| lines(&report["notes"]).iter().any(|note| has_all(note, words));
    let what = format!("a note of {name} with {words:?}");
    eventually(&what, || reports(node, name), |all| all.iter().any(has_it));
}

/// Waits until an item is not Ready and has all these words in its state, reason, message and problems.
/// Returns that text.
#[track_caller]
pub fn wait_trouble(node: &Node, name: &str, words: &[&str]) -> String {
    let trouble = |report: &Value| {
        let [state, reason, message] = ["state", "reason", "message"].map(|key| text(&report[key]));
        let said = format!("{state} {reason}: {message}\n{}", lines(&report["problems"]).join("\n"));
        (state != "Ready" && has_all(&said, words)).then_some(said)
    };
    let what = format!("{name} to be not Ready with {words:?}");
    let all = eventually(&what, || reports(node, name), |all| all.iter().any(|it| trouble(it).is_some()));
    all.iter().find_map(trouble).unwrap()
}

/// Each change that `manifestd diff` shows for a draft of `NAME.yaml`, by object.
#[track_caller]
pub fn diff(node: &Node, name: &str, objects: &[Value]) -> std::collections::BTreeMap<String, Value> {
    let drafts = Scratch::new("drafts");
    let draft = drafts.write(format!("{name}.yaml"), super::yaml(objects));
    let answer = node.cli(&["diff", "-o", "json", draft.to_str().unwrap()]).json();
    let file = &answer["files"][0];
    assert!(file["error"].is_null(), "{file}");
    file["changes"].as_array().unwrap().iter().map(|it| (text(&it["object"]).into(), it.clone())).collect()
}

/// The status of each revision of a release in `default`, oldest first.
pub fn revisions(cluster: &Cluster, release: &str) -> Vec<String> {
    let mut records = cluster.list(&format!("Secret default?labelSelector=owner=helm,name={release}"));
    records.sort_by_key(|record| text(&record["metadata"]["labels"]["version"]).parse::<u32>().unwrap());
    records.iter().map(|record| text(&record["metadata"]["labels"]["status"]).into()).collect()
}
