//! Sites to try changes on.

mod commits;
mod patches;
mod variables;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::settings::Settings;
use crate::site::kustomize::KustomizeProcess;
use crate::site::source::{Content, Directory, Folder, Layer};

const VENDOR: usize = 0;
const OPERATOR: usize = 1;

fn reading() -> Reading {
    let settings = Settings::default();
    Reading::of(&settings, Arc::new(KustomizeProcess::of_command(&settings)))
}

fn site() -> Site {
    let mut site = Site::new(Layer::all(&Settings::default()));
    [VENDOR, OPERATOR].into_iter().for_each(|rank| site.set_directory(rank, directory(&[])));
    site
}

fn directory(skips: &[&str]) -> Arc<Directory> {
    let skips = skips.iter().map(ToString::to_string).collect();
    let mut directory = Directory { has_entries: true, skips, ..empty_directory(1, 1) };
    directory.folders.values_mut().for_each(|folder| folder.is_empty = false);
    directory.into()
}

fn empty_directory(device: u64, inode: u64) -> Directory {
    let folders = [(String::new(), Folder { device, inode, is_mount: false, is_empty: true })].into();
    Directory { devices: [(String::new(), device)].into(), folders, ..Directory::default() }
}

/// With the folder `site`.
fn with_folder(folder: Folder) -> Directory {
    let mut directory = Arc::unwrap_or_clone(directory(&[]));
    directory.devices.insert("site".into(), folder.device);
    directory.folders.insert("site".into(), folder);
    directory
}

fn set(site: &mut Site, rank: usize, path: &str, documents: Option<&[Value]>) {
    let text = documents.map(|documents| {
        let bytes = documents.iter().map(|it| format!("---\n{it}\n")).collect::<String>().into();
        let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
        Text::read(content, &path.into(), &site.layout().0[rank].0.id, &reading())
    });
    site.set_text(rank, &path.into(), text);
}

/// Returns the paths that changed.
fn put(site: &mut Site, rank: usize, path: &str, documents: &[Value]) -> Vec<String> {
    set(site, rank, path, Some(documents));
    site.settle(false).files.iter().map(|(path, _)| path.to_string()).collect()
}

fn map(name: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}})
}

fn patch(name: &str, target: &str, find: &str, replace: &str) -> Value {
    json!({"apiVersion": "manifestd.io/v1", "kind": "Patch", "metadata": {"name": name}, "spec": {
        "target": {"kind": "ConfigMap", "name": target},
        "text": [{"path": "/data/text", "find": find, "replace": replace}]}})
}

/// The texts that are in force, and whether newer ones are held.
fn shown(site: &Site, path: &str) -> (String, bool) {
    let file = site.file(&path.into()).unwrap();
    let objects = file.revision.iter().flat_map(|revision| revision.objects.iter());
    let texts: Vec<_> = objects.map(|it| it.value()["data"]["text"].as_str().unwrap().to_owned()).collect();
    (texts.join(","), matches!(file.condition, Condition::Held(_)))
}

fn faults(site: &Site, path: &str) -> usize {
    site.file(&path.into()).unwrap().findings.iter().filter_map(PatchFinding::fault).count()
}

fn patched_site() -> Site {
    let mut site = site();
    set(&mut site, OPERATOR, "p.yaml", Some(&[patch("one", "dns", "a", "A"), patch("two", "dns", "b", "B")]));
    put(&mut site, VENDOR, "dns.yaml", &[map("dns", "a b c")]);
    assert_eq!(shown(&site, "dns.yaml"), ("A B c".into(), false));
    site
}
