//! The manifests of the soak test: what they should hold, and random edits to them.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use manifestd_integration::*;

use super::site::{PARTS, Site};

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
    /// The ConfigMaps that have moved into a chart's templates.
    pub templates: Vec<Item>,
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
                let templates: String = self.templates.iter().map(Self::document).collect();
                let chart = Chart::simple("app", &self.chart_version).template("moved.yaml", templates);
                chart.helm_chart(name, json!({"set": {"key": value}}))
            }
        }
    }
}

/// Where a ConfigMap can be: in a file, or in the chart at this index of the file.
type Home = (String, Option<usize>);

pub struct Files {
    rng: Rng,
    files: BTreeMap<String, Vec<Item>>,
    serial: usize,
    pub site: Site,
    /// The most time that passes before a file is saved.
    pub slowness: Duration,
    /// What was done since it was last cleared.
    pub story: Vec<String>,
}

const MOST_FILES: usize = 8;
const MOST_ITEMS: usize = 24;
const MOST_CHARTS: usize = 3;
const CROWD_OF_CHARTS: usize = 10;

impl Files {
    pub fn new(rng: Rng, node: &Node) -> Self {
        // Also keeps the directory from ever being empty, which would rightly stop all pruning.
        node.write("crd.yaml", WIDGET_CRD);
        let mut files = Self {
            rng,
            files: BTreeMap::new(),
            serial: 0,
            site: Site::new(node),
            slowness: Duration::ZERO,
            story: Vec::new(),
        };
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

    fn charts(&self) -> usize {
        self.items().filter(|item| item.kind == Kind::HelmChart).count()
    }

    /// Adds charts until there are enough of them to read together.
    pub fn crowd_with_charts(&mut self, node: &Node) {
        for _ in self.charts()..CROWD_OF_CHARTS {
            let path = self.some_path();
            self.add(node, &path, Kind::HelmChart);
        }
    }

    /// One random edit.
    pub fn edit(&mut self, node: &Node) {
        let (path, other) = (self.some_path(), self.some_path());
        let index = self.rng.choice(0..self.files[&path].len());
        match (self.rng.u8(..28), index) {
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
            (16..=19, _) => self.move_through_chart(node),
            (24.., _) => {
                let part = self.rng.choice(PARTS).unwrap();
                self.story.push(format!("change {part:?}"));
                self.site.edit(node, part);
            }
            (_, Some(index)) if self.items().count() >= MOST_ITEMS => self.change(node, &path, index),
            _ => {
                let kinds = [Kind::ConfigMap, Kind::Deployment, Kind::Widget, Kind::HelmChart];
                let choices = if self.charts() < MOST_CHARTS { 4 } else { 3 };
                let kind = kinds[self.rng.usize(..choices)];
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

    fn move_item(&mut self, node: &Node, from: &str, index: usize, to: &str) {
        let item = self.items_of(from).remove(index);
        self.story.push(format!("move {} from {from} to {to}", item.name));
        self.items_of(to).push(item);
        self.save_all(node, vec![from.into(), to.into()]);
    }

    /// Moves a ConfigMap from a file to a chart, from a chart to a file, or between charts.
    pub fn move_through_chart(&mut self, node: &Node) {
        let (mut homes, mut movable) = (Vec::<Home>::new(), Vec::new());
        for (path, items) in &self.files {
            homes.push((path.clone(), None));
            for (index, item) in items.iter().enumerate() {
                if item.kind == Kind::ConfigMap {
                    movable.push(((path.clone(), None), index));
                } else if item.kind == Kind::HelmChart {
                    let home = (path.clone(), Some(index));
                    movable.extend((0..item.templates.len()).map(|inner| (home.clone(), inner)));
                    homes.push(home);
                }
            }
        }
        // Few are in charts, and they would otherwise seldom leave.
        if self.rng.bool() && movable.iter().any(|(home, _)| home.1.is_some()) {
            movable.retain(|(home, _)| home.1.is_some());
        }
        let Some((from, index)) = self.rng.choice(movable) else {
            return self.edit_one(node, Kind::ConfigMap);
        };
        homes.retain(|to| *to != from && (from.1.is_some() || to.1.is_some()));
        let Some(to) = self.rng.choice(homes) else { return self.edit_one(node, Kind::HelmChart) };
        // A new value shows when the receiver has taken over.
        let item = Item { value: format!("v{}", self.next()), ..self.items_at(&from)[index].clone() };
        self.story.push(format!(
            "move {} from {} to {}",
            item.name,
            self.describe(&from),
            self.describe(&to)
        ));
        // Added first, since the removal may shift the chart's index.
        self.items_at(&to).push(item);
        self.items_at(&from).remove(index);
        self.save_all(node, vec![from.0, to.0]);
    }

    /// Empties the directory, and writes each file again.
    pub fn wipe_and_refill(&mut self, node: &Node) {
        self.story.push("wipe and refill".into());
        for entry in std::fs::read_dir(&node.manifests_dir).unwrap() {
            node.remove(entry.unwrap().file_name());
        }
        self.save_all(node, self.files.keys().cloned().collect());
        PARTS.iter().for_each(|part| self.site.save(node, *part));
        node.write("crd.yaml", WIDGET_CRD);
    }

    fn describe(&self, (path, chart): &Home) -> String {
        chart.map_or(path, |index| &self.files[path][index].name).clone()
    }

    fn items_at(&mut self, (path, chart): &Home) -> &mut Vec<Item> {
        let items = self.items_of(path);
        match chart {
            Some(index) => &mut items[*index].templates,
            None => items,
        }
    }

    /// In any order.
    fn save_all(&mut self, node: &Node, mut paths: Vec<String>) {
        paths.dedup();
        self.rng.shuffle(&mut paths);
        paths.iter().for_each(|path| self.save(node, path));
    }

    fn save(&mut self, node: &Node, path: &str) {
        sleep(self.slowness.mul_f32(self.rng.f32()));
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
        Item { kind, name, value: "v0".into(), chart_version: "1.0.0".into(), templates: Vec::new() }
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
