//! What the releases stored and promised. A failure here means that an upgrade would break a site.

mod downgrade;
mod embedding;
pub mod fixture;
mod kills;
mod layered;
mod monitoring;
mod options;
mod output;
mod remake;
mod upgrade;

use manifestd_integration::*;

/// Makes a test of each of these functions for each release.
macro_rules! for_each_release {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn of_895b1f1() {
                super::$test(&manifestd_integration::RELEASE_895B1F1);
            }

            #[test]
            fn of_199f3be() {
                super::$test(&manifestd_integration::RELEASE_199F3BE);
            }
        }
    )+};
}
use for_each_release;

fn cm(name: &str) -> String {
    format!("ConfigMap default/{name}")
}

/// A ConfigMap with the annotation `manifestd.io/KEY`.
fn annotated(name: &str, key: &str, value: &str) -> String {
    let metadata = format!("metadata:\n  annotations: {{manifestd.io/{key}: {value:?}}}");
    config_map(name, "1").replace("metadata:", &metadata)
}

fn namespace(name: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}\n")
}

/// With names this long, [`SHARDED`] objects are too many for the annotation of an Addon.
fn long_name(index: usize) -> String {
    format!("{index:n>253}")
}

const SHARDED: usize = 400;
const SHARDS: &str = "ConfigMap kube-system?labelSelector=manifestd.io/inventory-of";
const RELEASE_RECORDS: &str = "Secret default?labelSelector=owner=helm";

fn long_file(objects: usize) -> String {
    (0..objects).map(|index| config_map(&long_name(index), "1")).collect()
}

/// Asserts that the node writes only the agent's own records while `action` runs: no object of a file or a
/// chart, and no release record.
#[track_caller]
fn assert_changes_nothing(node: &Node, action: impl FnOnce()) {
    let writes = changes_during(node, action);
    assert!(writes.is_empty(), "{} writes, such as {:#?}", writes.len(), &writes[..writes.len().min(5)]);
}

fn changes_during(node: &Node, action: impl FnOnce()) -> Vec<Audited> {
    let is_bookkeeping = |write: &Audited| match &*write.resource {
        "addons" | "events" => true,
        "customresourcedefinitions" => write.name.ends_with(".cattle.io"),
        "configmaps" => write.namespace == "kube-system" && write.name != "manifestd-suspend",
        "helmcharts" => write.uri.contains("/status"),
        _ => false,
    };
    let mut writes = node.writes_during(action);
    writes.retain(|write| !is_bookkeeping(write));
    writes
}

/// `NAME=STATE` for each addon and chart in the output of `status -o json`.
fn states(status: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let items = status["items"].as_array().unwrap();
    let mut states: Vec<_> =
        items.iter().map(|item| text(&item["name"]) + "=" + &text(&item["state"])).collect();
    states.sort();
    states
}
