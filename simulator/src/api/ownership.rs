//! `managedFields`: who owns which field, and how updates and applies change that.

use serde_json::{Value, json};

use super::fields::{self, Difference, Fields};
use super::refusal::Refusal;
use super::schema::Schema;
use super::{items, put, text};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Apply,
    Update,
}

/// Tells the entries of `managedFields` apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manager {
    pub name: String,
    pub operation: Operation,
    pub is_status: bool,
}

struct Entry {
    manager: Manager,
    api_version: String,
    time: Value,
    fields: Fields,
}

#[derive(Default)]
pub struct Ownership(Vec<Entry>);

impl Ownership {
    pub fn decode(managed_fields: &Value) -> Self {
        let decode = |entry: &Value| Entry {
            manager: Manager {
                name: text(&entry["manager"]).into(),
                operation: if entry["operation"] == "Apply" { Operation::Apply } else { Operation::Update },
                is_status: entry["subresource"] == "status",
            },
            api_version: text(&entry["apiVersion"]).into(),
            time: entry["time"].clone(),
            fields: Fields::decode(&entry["fieldsV1"]),
        };
        let mut ownership = Self(items(managed_fields).iter().map(decode).collect());
        ownership.0.retain(|entry| !entry.fields.0.is_empty());
        ownership
    }

    /// Null if nobody owns anything.
    pub fn encode(mut self) -> Value {
        self.0.retain(|entry| !entry.fields.0.is_empty());
        self.0.sort_by(|a, b| {
            (a.manager.operation, text(&a.time), &a.manager).cmp(&(
                b.manager.operation,
                text(&b.time),
                &b.manager,
            ))
        });
        let encode = |Entry { manager, api_version, time, fields }| {
            let operation = if manager.operation == Operation::Apply { "Apply" } else { "Update" };
            let mut entry = json!({"manager": manager.name, "operation": operation, "apiVersion": api_version,
                "fieldsType": "FieldsV1"});
            entry["fieldsV1"] = fields.encode();
            put(&mut entry, "time", &time);
            if manager.is_status {
                entry["subresource"] = "status".into();
            }
            entry
        };
        if self.0.is_empty() { Value::Null } else { self.0.into_iter().map(encode).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn entry(&mut self, manager: &Manager, api_version: &str) -> &mut Entry {
        let place = self.0.iter().position(|entry| entry.manager == *manager).unwrap_or_else(|| {
            let (manager, fields) = (manager.clone(), Fields::default());
            self.0.push(Entry { manager, api_version: String::new(), time: Value::Null, fields });
            self.0.len() - 1
        });
        self.0[place].api_version = api_version.into();
        &mut self.0[place]
    }

    pub fn set_time(&mut self, manager: &Manager, time: Value) {
        if let Some(entry) = self.0.iter_mut().find(|entry| entry.manager == *manager) {
            entry.time = time;
        }
    }

    /// Gives `manager` what it has changed. False if it has added or modified nothing.
    pub fn update(&mut self, manager: &Manager, api_version: &str, difference: Difference) -> bool {
        for entry in &mut self.0 {
            entry.fields.subtract(&difference.changed);
            entry.fields.subtract(&difference.removed);
        }
        if difference.changed.0.is_empty() {
            return false;
        }
        self.entry(manager, api_version).fields.0.extend(difference.changed.0);
        true
    }

    /// The object that results from applying `config` to `live`.
    pub fn apply(
        &mut self,
        manager: &Manager,
        live: &Value,
        config: Value,
        schema: &Schema,
        force: bool,
    ) -> Result<Value, Refusal> {
        let own = &mut self.entry(manager, text(&config["apiVersion"])).fields;
        let mut dropped = std::mem::replace(own, Fields::set_by(&config, schema));
        dropped.subtract(own);
        let mut object = live.clone();
        fields::merge(&mut object, config, schema);
        for path in &dropped.0 {
            let is_owned = |path: &str| self.0.iter().any(|entry| entry.fields.reaches(path));
            fields::remove_unowned(&mut object, schema, path, is_owned);
        }
        if self.0.len() == 1 {
            return Ok(object);
        }
        let difference = Difference::between(live, &object, schema);
        let mut conflicts = Vec::new();
        for entry in self.0.iter_mut().filter(|entry| entry.manager != *manager) {
            let taken = entry.fields.0.intersection(&difference.changed.0);
            conflicts.extend(taken.map(|path| (entry.describe(), fields::describe(path))));
            entry.fields.subtract(&difference.changed);
            entry.fields.subtract(&difference.removed);
        }
        if force || conflicts.is_empty() { Ok(object) } else { Err(refuse(&conflicts)) }
    }
}

impl Entry {
    fn describe(&self) -> String {
        match self.manager.operation {
            Operation::Apply => format!("\"{}\"", self.manager.name),
            Operation::Update => format!("\"{}\" using {}", self.manager.name, self.api_version),
        }
    }
}

/// Each conflict is a manager and a field.
fn refuse(conflicts: &[(String, String)]) -> Refusal {
    let message = if let [(manager, field)] = conflicts {
        format!("Apply failed with 1 conflict: conflict with {manager}: {field}")
    } else {
        let mut lines = Vec::new();
        for of_manager in conflicts.chunk_by(|a, b| a.0 == b.0) {
            lines.push(format!("conflicts with {}:", of_manager[0].0));
            lines.extend(of_manager.iter().map(|(_, field)| format!("- {field}")));
        }
        format!("Apply failed with {} conflicts: {}", conflicts.len(), lines.join("\n"))
    };
    conflicts.iter().fold(Refusal::new(409, "Conflict", message), |refusal, (manager, field)| {
        refusal.because("FieldManagerConflict", field, &format!("conflict with {manager}"))
    })
}
