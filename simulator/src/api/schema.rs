//! The part of an OpenAPI schema that the model acts on: types, defaults, and how lists and maps merge.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::refusal::Cause;
use super::{items, members, text};

/// The server sets these, or they name the object, so no manager owns them.
const UNOWNED_METADATA: [&str; 9] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

static ANYTHING: LazyLock<Schema> = LazyLock::new(Schema::default);

/// The default allows anything.
#[derive(Clone, Default)]
pub struct Schema {
    json_type: Option<JsonType>,
    properties: BTreeMap<String, Schema>,
    /// Of the items of a list, or of the values of a map.
    element: Option<Box<Schema>>,
    /// It has no fields but `properties`.
    is_closed: bool,
    default: Option<Value>,
    allowed: Vec<Value>,
    required: Vec<String>,
    pub is_unowned: bool,
    pub is_atomic_map: bool,
    pub list: List,
}

#[derive(Clone, Default)]
pub enum List {
    #[default]
    Atomic,
    Set,
    Keyed(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
enum JsonType {
    Object,
    Array,
    String,
    Boolean,
    Number,
}

impl JsonType {
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::Bool(_) => Some(Self::Boolean),
            Value::Number(_) => Some(Self::Number),
            Value::String(_) => Some(Self::String),
            Value::Array(_) => Some(Self::Array),
            Value::Object(_) => Some(Self::Object),
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Object => "map",
            Self::Array => "list",
            Self::String => "string",
            Self::Boolean => "boolean",
            Self::Number => "numeric (int or float)",
        }
    }
}

/// A value that does not fit its schema. `path` is such as `.data.a`.
pub struct Misfit {
    pub path: String,
    pub why: String,
}

impl Schema {
    pub fn of(schema: &Value) -> Self {
        let words = |list: &Value| items(list).iter().map(|word| text(word).to_owned()).collect::<Vec<_>>();
        let element = schema.get("items").or(schema.get("additionalProperties"));
        let list = match schema.get("x-kubernetes-list-map-keys") {
            Some(keys) => List::Keyed(words(keys)),
            None if schema["x-kubernetes-list-type"] == "set" => List::Set,
            None => List::Atomic,
        };
        Self {
            json_type: match text(&schema["type"]) {
                "object" => Some(JsonType::Object),
                "array" => Some(JsonType::Array),
                "string" => Some(JsonType::String),
                "boolean" => Some(JsonType::Boolean),
                "integer" | "number" => Some(JsonType::Number),
                _ => None,
            },
            properties: members(&schema["properties"])
                .map(|(name, it)| (name.clone(), Self::of(it)))
                .collect(),
            element: element.map(|element| Box::new(Self::of(element))),
            is_closed: schema["type"] == "object"
                && element.is_none()
                && schema["x-kubernetes-preserve-unknown-fields"] != true,
            default: schema.get("default").cloned(),
            allowed: items(&schema["enum"]).to_vec(),
            required: words(&schema["required"]),
            is_unowned: false,
            is_atomic_map: schema["x-kubernetes-map-type"] == "atomic",
            list,
        }
    }

    /// Adds the fields that every object has.
    pub fn with_metadata(mut self, metadata: &Self) -> Self {
        let mut metadata = metadata.clone();
        for (name, field) in &mut metadata.properties {
            field.is_unowned = UNOWNED_METADATA.contains(&name.as_str());
        }
        self.properties.insert("metadata".into(), metadata);
        for name in ["apiVersion", "kind"] {
            self.properties.insert(name.into(), Self { is_unowned: true, ..Self::default() });
        }
        self.json_type = Some(JsonType::Object);
        self
    }

    pub fn field(&self, name: &str) -> &Self {
        self.properties.get(name).unwrap_or_else(|| self.element())
    }

    pub fn element(&self) -> &Self {
        self.element.as_deref().unwrap_or(&ANYTHING)
    }

    /// The value of a field of `object`, or else its default.
    pub fn value_of<'a>(&'a self, object: &'a Value, name: &str) -> &'a Value {
        object.get(name).or(self.field(name).default.as_ref()).unwrap_or(&Value::Null)
    }

    /// Whether there is nothing to check or fill in below this place.
    fn is_leaf(&self) -> bool {
        self.properties.is_empty() && self.element.is_none() && !self.is_closed
    }

    /// The first value of the wrong type or, if `is_strict`, the first unknown field.
    pub fn misfit(&self, value: &Value, is_strict: bool) -> Option<Misfit> {
        let found = JsonType::of(value)?;
        if let Some(expected) = self.json_type.filter(|expected| *expected != found) {
            let why = format!("expected {}, got {value}", expected.word());
            return Some(Misfit { path: String::new(), why });
        }
        if self.is_leaf() {
            return None;
        }
        for (name, inner) in members(value) {
            if is_strict && self.is_closed && !self.properties.contains_key(name) {
                return Some(Misfit { path: format!(".{name}"), why: "field not declared in schema".into() });
            }
            if let Some(Misfit { path, why }) = self.field(name).misfit(inner, is_strict) {
                return Some(Misfit { path: format!(".{name}{path}"), why });
            }
        }
        items(value).iter().enumerate().find_map(|(index, item)| {
            let Misfit { path, why } = self.element().misfit(item, is_strict)?;
            Some(Misfit { path: format!("[{index}]{path}"), why })
        })
    }

    /// Drops unknown fields and known ones that are null, and fills in defaults.
    pub fn normalize(&self, value: &mut Value) {
        if self.is_leaf() {
            return;
        }
        match value {
            Value::Array(list) => list.iter_mut().for_each(|item| self.element().normalize(item)),
            Value::Object(map) => {
                map.retain(|name, inner| {
                    let is_known = self.element.is_some() || self.properties.contains_key(name);
                    if is_known { !inner.is_null() } else { !self.is_closed }
                });
                for (name, field) in &self.properties {
                    if let Some(default) = &field.default {
                        map.entry(name).or_insert_with(|| default.clone());
                    }
                }
                map.iter_mut().for_each(|(name, inner)| self.field(name).normalize(inner));
            }
            _ => {}
        }
    }

    /// Checks `enum` and `required`. `path` is empty, or ends in a dot.
    pub fn validate(&self, value: &Value, path: &str, causes: &mut Vec<Cause>) {
        let missing = self.required.iter().filter(|name| value.get(name).is_none());
        causes.extend(missing.map(|name| Cause::required(format!("{path}{name}"))));
        for (name, inner) in members(value) {
            let field = self.field(name);
            if !field.allowed.is_empty() && !field.allowed.contains(inner) {
                causes.push(Cause::unsupported(format!("{path}{name}"), inner, &field.allowed));
            }
            if inner.is_object() && !field.is_leaf() {
                field.validate(inner, &format!("{path}{name}."), causes);
            }
            for (index, item) in items(inner).iter().enumerate().filter(|(_, item)| item.is_object()) {
                field.element().validate(item, &format!("{path}{name}[{index}]."), causes);
            }
        }
    }
}
