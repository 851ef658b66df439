//! Small objects. Those with a namespace go to `default`.

use manifestd_integration::*;

/// `object` after a JSON merge patch.
pub fn with(mut object: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    if !object.is_object() {
        object = json!({});
    }
    let fields = object.as_object_mut().unwrap();
    for (key, value) in patch {
        let old = fields.remove(&key).unwrap_or_default();
        if !value.is_null() {
            fields.insert(key, with(old, value));
        }
    }
    object
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    with(rest, json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// A ConfigMap with `value` at `data.key`.
pub fn map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"key": value}}))
}

pub fn cm(name: &str) -> String {
    format!("ConfigMap default/{name}")
}

pub fn service(name: &str, spec: Value) -> Value {
    object(
        "v1",
        "Service",
        name,
        json!({"spec": with(json!({"ports": [{"name": "web", "port": 80}]}), spec)}),
    )
}

pub fn yaml(objects: &[Value]) -> String {
    let document = |object| format!("---\n{}", serde_yaml::to_string(object).unwrap());
    // With no objects, the comment makes it a file that prunes and not one that counts as removed.
    "# Made by a test.\n".to_owned() + &objects.iter().map(document).collect::<String>()
}

/// A chart that renders just these objects.
pub fn archive(objects: &[Value]) -> Chart {
    Chart::new("app", "1.0.0").template("objects.yaml", yaml(objects))
}

pub fn helm_chart(name: &str, archive: &Chart) -> Value {
    let rest = json!({"metadata": {"namespace": "default"}, "spec": {"chartContent": archive.base64()}});
    object("helm.cattle.io/v1", "HelmChart", name, rest)
}

/// A HelmChart that renders just these objects.
pub fn chart(name: &str, objects: &[Value]) -> Value {
    helm_chart(name, &archive(objects))
}

/// How a file declares objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Via {
    File,
    Chart,
}

impl Via {
    /// What `NAME.yaml` then holds.
    pub fn wrap(self, name: &str, objects: &[Value]) -> Vec<Value> {
        match self {
            Self::File => objects.to_vec(),
            Self::Chart => vec![chart(name, objects)],
        }
    }
}
