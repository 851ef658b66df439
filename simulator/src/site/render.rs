//! From a site to the bytes on a server's disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{
    Chart, ChartTrouble, File, FileTrouble, LOCAL_PATH, Patch, REMOTE_CHART, STATIC_CHART, Site, Stamp,
    Thing, WIDGET_GROUP,
};
use crate::server::{MANIFESTS, STATIC, VENDOR};

pub const STAMP: &str = "sim.test/stamp";
pub const PATCH_STAMP: &str = "sim.test/patch";
pub const REPOSITORY: &str = "https://charts.test";
/// Begins the names of the objects that come with a file or chart, and that no edit names.
pub const EXTRA: &str = "x-";

/// The files of the vendor's layer, or of the operator's.
pub fn tree(site: &Site, of_vendor: bool, has_local_file: bool) -> BTreeMap<PathBuf, Bytes> {
    let root = if of_vendor { Path::new(VENDOR).join("manifests") } else { MANIFESTS.into() };
    let mut tree = BTreeMap::from([(root.join(".keep"), Bytes::new())]);
    let mut ignored = String::new();
    for (slot, file) in &site.files {
        if slot.is_vendors != of_vendor || (slot.path == LOCAL_PATH && !has_local_file) {
            continue;
        }
        tree.insert(root.join(&slot.path), text(&slot.path, file).into());
        match file.trouble {
            Some(FileTrouble::Skipped) => {
                drop(tree.insert(root.join(format!("{}.skip", slot.path)), Bytes::new()))
            }
            Some(FileTrouble::Ignored) => ignored += &format!("/{}\n", slot.path),
            _ => {}
        }
    }
    if !ignored.is_empty() {
        tree.insert(root.join(".manifestdignore"), ignored.into());
    }
    if let Some(chart) = site.archive.as_ref().filter(|_| !of_vendor) {
        tree.insert(Path::new(STATIC).join("chart.tgz"), archive(STATIC_CHART, chart).into());
    }
    tree
}

pub fn addon_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path).trim_end_matches(".yaml")
}

pub fn text(path: &str, file: &File) -> String {
    let name = format!("{EXTRA}{}", addon_name(path));
    let mut own = object("v1", "ConfigMap", &name, file.stamp);
    if file.rolls_back {
        own["metadata"]["annotations"]["manifestd.io/on-failure"] = "rollback".into();
        own["metadata"]["annotations"]["manifestd.io/timeout"] = "20s".into();
    }
    if let Some(path) = &file.depends_on {
        own["metadata"]["annotations"]["manifestd.io/depends-on"] =
            format!("addon/{}", addon_name(path)).into();
    }
    let mut documents = vec![own];
    documents.extend(file.things.iter().map(|(thing, stamp)| match thing {
        Thing::Chart(number) => helm_chart(*number, *stamp, &file.charts[number]),
        _ => plain(*thing, *stamp),
    }));
    documents.extend(file.patches.iter().map(|(target, edit)| patch(*target, edit)));
    match file.trouble {
        Some(FileTrouble::ZeroBytes) => return String::new(),
        Some(FileTrouble::Refused) => documents.push(refused(&name)),
        Some(FileTrouble::Unhealthy) => documents.push(unhealthy(&name, file.rolls_back)),
        _ => {}
    }
    let mut text = documents.iter().map(block).collect::<Vec<_>>().join("---\n");
    if file.trouble == Some(FileTrouble::Syntax) {
        text += "---\noops: [\n";
    }
    text
}

pub fn version(chart: &Chart) -> String {
    format!("1.0.{}", chart.stamp)
}

pub fn archive(number: u8, chart: &Chart) -> Vec<u8> {
    let mut templates = Vec::new();
    for thing in &chart.things {
        let mut text = block(&plain(*thing, chart.stamp));
        if chart.optional == Some(*thing) {
            text = format!("{{{{ if not .Values.slim }}}}\n{text}{{{{ end }}}}\n");
        }
        templates.push((format!("templates/{thing}.yaml"), text));
    }
    let name = format!("{EXTRA}{}", Thing::Chart(number));
    templates.push(("templates/own.yaml".into(), block(&object("v1", "ConfigMap", &name, chart.stamp))));
    match chart.trouble {
        Some(ChartTrouble::Template) => {
            templates.push(("templates/bad.yaml".into(), "{{ fail \"no\" }}\n".into()))
        }
        Some(ChartTrouble::Refused) => templates.push(("templates/bad.yaml".into(), block(&refused(&name)))),
        None => {}
    }
    let files: Vec<_> = templates.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
    crate::helm::archive("app", &version(chart), &files)
}

/// Block style at the top, so that a file is YAML and not JSON.
fn block(document: &Value) -> String {
    crate::api::members(document).map(|(key, value)| format!("{key}: {value}\n")).collect()
}

fn object(api_version: &str, kind: &str, name: &str, stamp: Stamp) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "annotations": {STAMP: stamp.to_string()}}})
}

fn plain(thing: Thing, stamp: Stamp) -> Value {
    let key = thing.key();
    let api_version = if key.group.is_empty() { "v1".into() } else { format!("{}/v1", key.group) };
    let mut document = object(&api_version, &key.kind, &key.name, stamp);
    document["metadata"]["labels"] = json!({"slot": slot_label(thing)});
    match thing {
        Thing::Map(_) => document["data"] = json!({"stamp": stamp.to_string()}),
        Thing::Widget(_) => document["spec"] = json!({"stamp": stamp}),
        Thing::Config(_) => document["spec"] = json!({"valuesContent": "slim: true"}),
        Thing::Chart(_) => {}
        Thing::Crd => {
            let schema =
                json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            document["metadata"]["annotations"]["manifestd.io/prune"] = "true".into();
            document["spec"] = json!({
                "group": WIDGET_GROUP, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            });
        }
    }
    document
}

/// Tells objects of one kind apart, and has none of their names in it.
fn slot_label(thing: Thing) -> String {
    format!("s{}", thing.to_string().trim_start_matches(char::is_alphabetic))
}

fn helm_chart(number: u8, stamp: Stamp, chart: &Chart) -> Value {
    let mut document = plain(Thing::Chart(number), stamp);
    document["spec"] = match number {
        STATIC_CHART => json!({"chart": "https://%{KUBERNETES_API}%/static/chart.tgz"}),
        REMOTE_CHART => json!({"repo": REPOSITORY, "chart": "app", "version": version(chart)}),
        _ => json!({"chartContent": BASE64_STANDARD.encode(archive(number, chart))}),
    };
    if chart.rolls_back {
        document["metadata"]["annotations"]["manifestd.io/on-failure"] = "rollback".into();
    }
    document
}

fn patch(target: Thing, patch: &Patch) -> Value {
    let key = target.key();
    let mut spec = json!({
        "target": {"kind": key.kind},
        "optional": true,
        "merge": {"metadata": {"annotations": {PATCH_STAMP: patch.stamp.to_string()}}},
    });
    if patch.by_label {
        spec["target"]["labelSelector"] = format!("slot={}", slot_label(target)).into();
    } else {
        spec["target"]["name"] = key.name.into();
    }
    if let Some(chart) = patch.chart {
        spec["chart"] = format!("default/{}", Thing::Chart(chart)).into();
    }
    let name = format!("on-{}-{}", key.kind.to_lowercase(), slot_label(target));
    json!({"apiVersion": "manifestd.io/v1", "kind": "Patch", "metadata": {"name": name}, "spec": spec})
}

fn refused(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": 99999}]}})
}

fn unhealthy(name: &str, is_awaited: bool) -> Value {
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "c", "image": "missing:1"}]}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "annotations": {"manifestd.io/wait": is_awaited.to_string()}},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod},
    })
}
