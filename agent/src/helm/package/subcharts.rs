//! A chart and its subcharts, and which of them its values enable.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::helm::values;
use crate::manifest::Room;

/// The few files that matter here, of a chart or subchart.
#[derive(Default)]
pub(super) struct Chart {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The paths of those that render objects.
    pub templates: Vec<String>,
    pub subcharts: BTreeMap<String, Chart>,
}

/// The templates of a chart, or of one use of a subchart.
pub struct Scope {
    /// The way there from the top, by the keys of their values.
    pub subcharts: Vec<String>,
    pub templates: Vec<String>,
}

/// Aliases multiply, level by level.
const MOST_SCOPES: usize = 200;

impl Chart {
    fn yaml(&self, name: &str) -> Value {
        self.files.get(name).and_then(|text| values::parse(name, text).ok()).unwrap_or_default()
    }

    /// A field of `Chart.yaml`, as text.
    pub fn metadata(&self, key: &str) -> String {
        match &self.yaml("Chart.yaml")[key] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }

    /// The name and text of each file in `crds/`, of the chart and of the subcharts that `given` enables.
    pub fn crds(&self, given: &Value) -> Vec<(&str, &[u8])> {
        let mut found = Vec::new();
        if self.has_crds() {
            let values = self.with_defaults(given);
            self.collect_crds(&values, &values["tags"], &mut found);
        }
        found
    }

    /// Whether [`crds`](Self::crds) stays within bounds. Aliases can multiply a subchart at every level.
    pub fn values_fit(&self) -> bool {
        !self.has_crds() || self.fits("", &mut Room::default())
    }

    /// `global` is the JSON of all that it gets a copy of from its parents.
    fn fits(&self, global: &str, room: &mut Room) -> bool {
        room.count(global);
        let mut global = global.to_owned();
        for name in ["Chart.yaml", "requirements.yaml", "values.yaml"] {
            let text = String::from_utf8_lossy(self.files.get(name).map_or(&[], Vec::as_slice));
            let documents = room.documents(text.trim_start_matches('\u{feff}')).unwrap_or_default();
            global.extend(documents.iter().filter_map(|it| it.get("global")).map(Value::to_string));
        }
        // Even a subchart with no files has values.
        room.count("{}");
        !room.is_exceeded() && self.dependencies().iter().all(|(.., subchart)| subchart.fits(&global, room))
    }

    /// None, if they would take too much memory.
    pub fn defaults(&self) -> Value {
        if self.fits("", &mut Room::default()) { self.with_defaults(&Value::Null) } else { Value::Null }
    }

    pub fn scopes(&self) -> Vec<Scope> {
        let (mut scopes, mut next) = (Vec::new(), std::collections::VecDeque::from([(Vec::new(), self)]));
        while let Some((way, chart)) = next.pop_front().filter(|_| scopes.len() < MOST_SCOPES) {
            next.extend(
                chart.dependencies().into_iter().map(|(key, _, inner)| ([&way[..], &[key]].concat(), inner)),
            );
            next.truncate(MOST_SCOPES);
            let templates =
                if chart.metadata("type") == "library" { Vec::new() } else { chart.templates.clone() };
            scopes.push(Scope { subcharts: way, templates });
        }
        scopes
    }

    pub fn has_crds(&self) -> bool {
        self.files.keys().any(|name| name.starts_with("crds/")) || self.subcharts.values().any(Self::has_crds)
    }

    /// Each use of a subchart: the key of its values, its entry in `dependencies`, and the subchart.
    fn dependencies(&self) -> Vec<(String, Value, &Chart)> {
        let lists = [self.yaml("Chart.yaml"), self.yaml("requirements.yaml")];
        let declared: Vec<_> =
            lists.iter().filter_map(|file| file["dependencies"].as_array()).flatten().collect();
        let mut uses = Vec::new();
        for subchart in self.subcharts.values() {
            let name = &subchart.yaml("Chart.yaml")["name"];
            let mut entries: Vec<_> =
                declared.iter().copied().filter(|entry| entry["name"] == *name).collect();
            if entries.is_empty() {
                entries.push(&Value::Null);
            }
            for entry in entries {
                let key = entry["alias"].as_str().or(name.as_str()).unwrap_or_default();
                uses.push((key.to_owned(), entry.clone(), subchart));
            }
        }
        uses
    }

    fn with_defaults(&self, given: &Value) -> Value {
        let mut all = Value::Object(Default::default());
        for layer in [self.yaml("values.yaml"), given.clone()].into_iter().filter(Value::is_object) {
            values::merge(&mut all, layer);
        }
        for (key, _, subchart) in self.dependencies() {
            let mut own = subchart.with_defaults(&all[&key]);
            if let Some(global) = all.get("global") {
                values::merge(&mut own["global"], global.clone());
            }
            all[&key] = own;
        }
        all
    }

    fn collect_crds<'a>(&'a self, values: &Value, tags: &Value, found: &mut Vec<(&'a str, &'a [u8])>) {
        let own = self.files.iter().filter(|(name, _)| name.starts_with("crds/"));
        found.extend(own.map(|(name, text)| (name.as_str(), text.as_slice())));
        for (key, entry, subchart) in self.dependencies() {
            if is_enabled(&entry, values, tags) {
                subchart.collect_crds(&values[&key], tags, found);
            }
        }
    }
}

/// The first condition that is set decides; without one, any true tag enables and false ones disable.
fn is_enabled(dependency: &Value, values: &Value, tags: &Value) -> bool {
    let mut conditions = dependency["condition"].as_str().unwrap_or_default().split(',');
    let condition =
        conditions.find_map(|path| path.trim().split('.').fold(values, |at, key| &at[key]).as_bool());
    let named = dependency["tags"].as_array().into_iter().flatten();
    condition.or_else(|| named.filter_map(|tag| tags[tag.as_str()?].as_bool()).max()).unwrap_or(true)
}
