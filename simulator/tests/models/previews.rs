//! What `diff` and `preflight` say of a drawn change is what a real API server and helm then do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use manifestd_integration::*;
use manifestd_simulator::previews::{Snapshot, deploys_of, judge};
use manifestd_simulator::story::{Feature, generate_for_previews};

type Files = BTreeMap<PathBuf, Bytes>;

/// Its first deploys create, change, prune and fail. `MANIFESTD_PREVIEWS_SEED` draws another story, and plays all of it.
const SEED: u64 = 30;
const DEPLOYS: usize = 7;
/// There is no repository here, and `wait` does not end while something waits for a file or a CRD.
const WITHOUT: [Feature; 3] = [Feature::RemoteCharts, Feature::DependsOn, Feature::Crds];

#[test]
fn a_real_cluster_does_what_was_foreseen() {
    let chosen = std::env::var("MANIFESTD_PREVIEWS_SEED").ok().map(|seed| seed.parse().unwrap());
    let story = generate_for_previews(chosen.unwrap_or(SEED), &WITHOUT);
    let mut deploys = deploys_of(&story);
    deploys.truncate(if chosen.is_some() { usize::MAX } else { DEPLOYS });
    for (number, files) in deploys.iter_mut().enumerate() {
        files.insert("manifests/frozen.yaml".into(), frozen(number / 2));
        files.insert("manifests/pinned.yaml".into(), pinned(number / 3));
    }
    let node = Cluster::start().node();
    node.set_env("MANIFESTD_VENDOR_DIR", node.dir.join("vendor"));
    node.set_env("MANIFESTD_ON_FILE_REMOVAL", if story.prunes_removed_files { "prune" } else { "keep" });
    deploy(&node, &Files::new(), &deploys[0]);

    let mut come_true = BTreeSet::new();
    for (number, pair) in deploys.windows(2).enumerate() {
        let before = snapshot(&node);
        let next = node.dir.join(format!("next-{number}"));
        let [tree, archives, vendor] = ["manifests", "static", "vendor"].map(|name| next.join(name));
        std::fs::create_dir_all(&archives).unwrap();
        for (path, content) in &pair[1] {
            node.dir.write(next.join(path), content);
        }
        // A release without manifests is taken for a mistake.
        node.dir.write(vendor.join("manifests/none.yaml"), "# Nothing.\n");
        let ask = |command| {
            let [tree, archives, vendor] = [&tree, &archives, &vendor].map(|it| it.to_str().unwrap());
            node.cli(&[command, "--tree", tree, "--static", archives, "--vendor-dir", vendor, "-o", "json"])
                .json()
        };
        let (diff, preflight) = (ask("diff"), ask("preflight"));
        deploy(&node, &pair[0], &pair[1]);
        let verdict = || judge(items(&diff["files"]), &preflight, &before, &snapshot(&node));
        let what = format!("deploy {} to do what was foreseen", number + 1);
        come_true.extend(eventually(&what, verdict, Result::is_ok).unwrap());
    }
    if chosen.is_none() {
        for action in ["create", "change", "replace", "prune", "keep", "fail"] {
            assert!(
                come_true.contains(action),
                "the story has no {action}, but {come_true:?}; pick another seed"
            );
        }
    }
}

/// The models have no immutable objects.
fn frozen(stamp: usize) -> Bytes {
    let annotations = json!({"sim.test/stamp": stamp.to_string(), "manifestd.io/replace": "true"});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "immutable": true,
        "metadata": {"name": "frozen", "annotations": annotations}, "data": {"stamp": stamp.to_string()}});
    object.to_string().into()
}

/// Few stories keep an object in their first deploys.
fn pinned(stamp: usize) -> Bytes {
    let annotations = json!({"sim.test/stamp": stamp.to_string(), "manifestd.io/prune": "false"});
    let metadata = json!({"name": format!("pinned-{stamp}"), "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string().into()
}

/// The agent is stopped meanwhile, as a loaded machine could stretch the copy past the prune delay.
fn deploy(node: &Node, old: &Files, new: &Files) {
    if node.is_running() {
        node.stop();
    }
    let place = |path: &Path| match (path.strip_prefix("manifests"), path.strip_prefix("static")) {
        (Ok(name), _) => node.path(name),
        (_, Ok(name)) => node.static_dir.join(name),
        _ => node.dir.join(path),
    };
    for path in old.keys().filter(|path| !new.contains_key(*path)) {
        std::fs::remove_file(place(path)).unwrap();
    }
    for (path, content) in new.iter().filter(|(path, content)| old.get(*path) != Some(content)) {
        node.dir.write(place(path), content);
    }
    node.start(&[]);
    node.wait_listening();
    let output = node.cli(&["wait", "--timeout", "100s"]);
    assert!(!output.text().contains("timed out"), "{}", output.text());
}

fn snapshot(node: &Node) -> Snapshot {
    let status = node.cli(&["status", "-o", "json"]).json();
    let mut objects = Vec::new();
    for kind in ["ConfigMap", "HelmChart", "HelmChartConfig"] {
        for mut object in node.cluster.list(&format!("{kind} default")) {
            object["kind"] = kind.into();
            objects.push(object);
        }
    }
    Snapshot::new(&objects, items(&status["items"]))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("it is a list")
}
