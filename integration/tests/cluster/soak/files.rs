//! The manifests of the soak test: what they should hold, and random edits to them.

use std::collections::BTreeMap;

use fastrand::Rng;
use manifestd_integration::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Deployment,
    /// Of a CRD that is among the files.
    Widget,
    HelmChart,
}

/// An object in a file. No name is used twice, so one that is wanted at two times was wanted in between.
#[derive(Debug, Clone)]
pub struct Item {
    pub kind: Kind,
    pub name: String,
    pub value: String,
    pub chart_version: String,
}

const WIDGET_CRD: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.soak.test}
spec:
  group: soak.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

impl Item {
    fn document(&self) -> String {
        let Self { name, value, .. } = self;
        let head = format!("metadata: {{name: {name}, namespace: default}}");
        match self.kind {
            Kind::ConfigMap => config_map(name, value),
            Kind::Widget => {
                format!("---\napiVersion: soak.test/v1\nkind: Widget\n{head}\ndata: {{key: {value}}}\n")
            }
            Kind::Deployment => format!(
                "---\napiVersion: apps/v1\nkind: Deployment\n{head}\nspec:\n  selector: {{matchLabels: {{app: a}}}}\n  \
                 template: {{metadata: {{labels: {{app: a}}}}, spec: {{containers: [{{name: a, image: {value}}}]}}}}\n"
            ),
            Kind::HelmChart => {
                Chart::simple("app", &self.chart_version).helm_chart(name, json!({"set": {"key": value}}))
            }
        }
    }
}

pub struct Files {
    rng: Rng,
    files: BTreeMap<String, Vec<Item>>,
    serial: usize,
    /// What was done since it was last cleared.
    pub story: Vec<String>,
}

const MOST_FILES: usize = 8;
const MOST_ITEMS: usize = 24;
const MOST_CHARTS: usize = 3;

impl Files {
    pub fn new(rng: Rng, node: &Node) -> Self {
        // Also keeps the directory from ever being empty, which would rightly stop all pruning.
        node.write("crd.yaml", WIDGET_CRD);
        let mut files = Self { rng, files: BTreeMap::new(), serial: 0, story: Vec::new() };
        for kind in [Kind::ConfigMap, Kind::Deployment, Kind::Widget, Kind::HelmChart] {
            let (path, items) =
                (files.new_path(), vec![files.new_item(kind), files.new_item(Kind::ConfigMap)]);
            files.files.insert(path.clone(), items);
            files.save(node, &path);
        }
        files
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.files.values().flatten()
    }

    /// One random edit.
    pub fn edit(&mut self, node: &Node) {
        let (path, other) = (self.some_path(), self.some_path());
        let index = self.rng.choice(0..self.files[&path].len());
        match (self.rng.u8(..20), index) {
            (0..=3, Some(index)) => self.change(node, &path, index),
            (4..=6, Some(index)) => {
                let item = self.items_of(&path).remove(index);
                self.story.push(format!("drop {} from {path}", item.name));
                self.save(node, &path);
            }
            (7..=10, Some(index)) if other != path => self.move_item(node, &path, index, &other),
            (11..=12, _) => {
                let (to, items) = (self.new_path(), self.files.remove(&path).unwrap());
                self.story.push(format!("rename {path} to {to}"));
                node.rename(&path, &to);
                self.files.insert(to, items);
            }
            (13, _) if self.files.len() > 2 => {
                self.story.push(format!("remove {path}"));
                self.files.remove(&path);
                node.remove(&path);
            }
            (14..=15, _) if self.files.len() < MOST_FILES => {
                let path = self.new_path();
                self.add(node, &path, Kind::ConfigMap);
            }
            (_, Some(index)) if self.items().count() >= MOST_ITEMS => self.change(node, &path, index),
            _ => {
                let kinds = [Kind::ConfigMap, Kind::Deployment, Kind::Widget, Kind::HelmChart];
                let charts = self.items().filter(|item| item.kind == Kind::HelmChart).count();
                let kind = kinds[self.rng.usize(..if charts < MOST_CHARTS { 4 } else { 3 })];
                self.add(node, &path, kind);
            }
        }
    }

    /// An edit that certainly needs a write of this kind.
    pub fn edit_one(&mut self, node: &Node, kind: Kind) {
        let places = self.files.iter().flat_map(|(path, items)| {
            items
                .iter()
                .enumerate()
                .filter(|(_, item)| item.kind == kind)
                .map(|(index, _)| (path.clone(), index))
        });
        match self.rng.choice(places.collect::<Vec<_>>()) {
            Some((path, index)) => self.change(node, &path, index),
            None => {
                let path = self.some_path();
                self.add(node, &path, kind);
            }
        }
    }

    fn add(&mut self, node: &Node, path: &str, kind: Kind) {
        let item = self.new_item(kind);
        self.story.push(format!("add {} to {path}", item.name));
        self.items_of(path).push(item);
        self.save(node, path);
    }

    fn change(&mut self, node: &Node, path: &str, index: usize) {
        let (serial, new_version) = (self.next(), self.rng.bool());
        let item = &mut self.items_of(path)[index];
        if item.kind == Kind::HelmChart && new_version {
            item.chart_version = format!("1.0.{serial}");
        } else {
            item.value = format!("v{serial}");
        }
        let name = item.name.clone();
        self.story.push(format!("change {name} in {path} ({serial})"));
        self.save(node, path);
    }

    /// Either file may be saved first.
    fn move_item(&mut self, node: &Node, from: &str, index: usize, to: &str) {
        let item = self.items_of(from).remove(index);
        self.story.push(format!("move {} from {from} to {to}", item.name));
        self.items_of(to).push(item);
        let mut paths = [from, to];
        self.rng.shuffle(&mut paths);
        paths.into_iter().for_each(|path| self.save(node, path));
    }

    fn save(&mut self, node: &Node, path: &str) {
        let content = self.files[path]
            .iter()
            .fold("# A file of the soak test.\n".to_owned(), |text, item| text + &item.document());
        if self.rng.bool() { node.write(path, content) } else { node.write_in_place(path, content) }
    }

    fn items_of(&mut self, path: &str) -> &mut Vec<Item> {
        self.files.entry(path.into()).or_default()
    }

    fn new_item(&mut self, kind: Kind) -> Item {
        let name = format!("{kind:?}-{}", self.next()).to_lowercase();
        Item { kind, name, value: "v0".into(), chart_version: "1.0.0".into() }
    }

    fn some_path(&mut self) -> String {
        self.rng.choice(self.files.keys()).unwrap().clone()
    }

    /// From few names, so that paths come back and stems collide across folders.
    fn new_path(&mut self) -> String {
        loop {
            let folder = self.rng.choice(["", "a/", "a/b/"]).unwrap();
            let path = format!("{folder}file-{}.yaml", self.rng.u8(..6));
            if !self.files.contains_key(&path) {
                return path;
            }
        }
    }

    fn next(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }
}
