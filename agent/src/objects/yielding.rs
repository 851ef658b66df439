//! Fields that are rightly someone else's, whatever the manifest says: an autoscaler's replicas, an injected CA
//! bundle, a placeholder that a controller has filled, and whatever `manifestd.io/drift-ignore` names.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::marks::HELM;
use super::{ApplyTarget, Writer, adopt};
use crate::cluster::fields::{self, Managed};
use crate::cluster::{ApiError, Filter, MANAGER, Resource};
use crate::manifest::{ObjectId, group_of};

const REPLICAS: &str = "/spec/replicas";
const SCALER: &str = "HorizontalPodAutoscaler";
/// Without case, spaces, dashes and brackets.
const PLACEHOLDERS: [&str; 6] = ["", "placeholder", "changeme", "replaceme", "dummy", "tbd"];

/// One field that is sent with its live value.
#[derive(Debug, Clone)]
pub struct Pin {
    pointer: String,
    declared: Option<Value>,
    live: Value,
}

impl Pin {
    pub fn set(&self, body: &mut Value) {
        self.put(body, &self.live);
    }

    pub fn undo(&self, body: &mut Value) {
        match &self.declared {
            Some(declared) => self.put(body, declared),
            None => _ = fields::remove(body, &self.pointer),
        }
    }

    fn put(&self, body: &mut Value, value: &Value) {
        if let Some(field) = body.pointer_mut(&self.pointer) {
            field.clone_from(value);
        } else if self.pointer == REPLICAS && body["spec"].is_object() {
            body["spec"]["replicas"] = value.clone();
        }
    }
}

/// Whether applying `body` has to look at the live object first.
pub fn may_yield(writer: &Writer<'_>, target: &ApplyTarget<'_>, body: &Value) -> bool {
    // Any kind but these may have a scale.
    let may_scale = body["spec"].is_object()
        && !matches!(&*target.id.kind, "Service" | "Job" | "HelmChart" | "HelmChartConfig");
    let mut open = Vec::new();
    open_fields(body, body, ("", ""), &mut open);
    may_scale || !open.is_empty() || !writer.ignored(target.object).is_empty()
}

/// Puts the live value into `body` for each such field. Returns those.
pub async fn yield_to_others(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    body: &mut Value,
    live: &Value,
) -> Result<Vec<Pin>, ApiError> {
    let holders = |pointer: &str| {
        let is_other =
            |entry: &Managed| ![MANAGER, HELM].contains(&entry.manager()) && !adopt::is_k3s(*entry);
        Managed::all(live).filter(is_other).filter(|entry| entry.holds(live, pointer)).collect::<Vec<_>>()
    };
    let mut yielded = Vec::new();
    open_fields(body, live, ("", ""), &mut yielded);
    // A person's edit is drift like any other, but for filling an empty bundle.
    yielded.retain(|(ours, theirs)| {
        let is_empty_bundle = ours.ends_with("/caBundle") && body.pointer(ours).is_some_and(is_placeholder);
        // Of a list that is not held as a whole, their items stay anyway.
        let field = if live.pointer(theirs).is_some_and(Value::is_array) {
            format!("{theirs}/0/whole")
        } else {
            theirs.clone()
        };
        holders(&field).iter().any(|holder| is_empty_bundle || !holder.manager().starts_with("kubectl"))
    });
    let ignored = writer
        .ignored(target.object)
        .into_iter()
        .filter(|pointer| body.pointer(pointer).is_some() && !holders(pointer).is_empty());
    yielded.extend(ignored.map(|pointer| (pointer.clone(), pointer)));
    let is_own =
        |entry: Managed| entry.manager() == writer.signature.manager() && entry.holds(live, REPLICAS);
    // Dropped from the manifest, it would fall back to one.
    let would_change = match (body.pointer(REPLICAS), live.pointer(REPLICAS)) {
        (Some(ours), Some(theirs)) => ours != theirs,
        (None, Some(_)) => Managed::all(live).any(is_own) || writer.signature.is_release(),
        (_, None) => false,
    };
    if would_change && is_autoscaled(writer, &target.id).await? {
        yielded.push((REPLICAS.into(), REPLICAS.into()));
    }
    let pin = |(pointer, theirs): (String, String)| {
        let declared = body.pointer(&pointer).cloned();
        let live = live.pointer(&theirs)?.clone();
        (declared.as_ref() != Some(&live)).then_some(Pin { pointer, declared, live })
    };
    let pins: Vec<_> = yielded.into_iter().filter_map(pin).collect();
    pins.iter().for_each(|pin| pin.set(body));
    Ok(pins)
}

/// The bundles and placeholders of `body`, each with where `live` has it.
fn open_fields(body: &Value, live: &Value, (ours, theirs): (&str, &str), found: &mut Vec<(String, String)>) {
    match body {
        _ if live.is_null() => {}
        _ if is_placeholder(body) || (body.is_string() && ours.ends_with("/caBundle")) => {
            found.push((ours.into(), theirs.into()))
        }
        Value::Object(map) => {
            for (key, inner) in map {
                open_fields(
                    inner,
                    &live[key],
                    (&fields::below(ours, key), &fields::below(theirs, key)),
                    found,
                );
            }
        }
        // A list of plain values is one value.
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
                let namesake = || fields::items(live).iter().position(|other| other["name"] == item["name"]);
                let Some(twin) = (if item["name"].is_null() { Some(index) } else { namesake() }) else {
                    continue;
                };
                open_fields(
                    item,
                    &live[twin],
                    (&format!("{ours}/{index}"), &format!("{theirs}/{twin}")),
                    found,
                );
            }
        }
        _ => {}
    }
}

pub fn is_placeholder(value: &Value) -> bool {
    let is_word = |text: &[u8]| {
        let letters = text.iter().filter(|byte| !b" \n-_<>".contains(byte)).map(u8::to_ascii_lowercase);
        PLACEHOLDERS.iter().any(|word| word.bytes().eq(letters.clone()))
    };
    match value {
        Value::String(text) if text.len() < 32 => {
            is_word(text.as_bytes()) || STANDARD.decode(text).is_ok_and(|plain| is_word(&plain))
        }
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

/// By an autoscaler that exists and stays, or that comes with this change.
async fn is_autoscaled(writer: &Writer<'_>, id: &ObjectId) -> Result<bool, ApiError> {
    let Some(namespace) = id.namespace.as_deref() else { return Ok(false) };
    let scales_it = |scaler: &Value| {
        let target = &scaler["spec"]["scaleTargetRef"];
        let same_group =
            target["apiVersion"].as_str().is_none_or(|api_version| group_of(api_version) == &*id.group);
        same_group && target["kind"] == *id.kind && target["name"] == *id.name
    };
    let mut declared =
        writer.siblings.iter().filter(|it| &*it.kind == SCALER && it.namespace_or_default() == namespace);
    if declared.any(|scaler| scales_it(&scaler.value())) {
        return Ok(true);
    }
    let scalers = Resource::namespaced("autoscaling/v1", SCALER, "horizontalpodautoscalers");
    let stays = |scaler: &Value| {
        let (scaler_id, index) = (scalers.id_of_live(scaler), writer.objects.index());
        !writer.signature.is_on(scaler) || index.declarers(&scaler_id).any(|(other, _)| other != writer.owner)
    };
    match writer.cluster.list(&scalers.collection(Some(namespace)), &Filter::default()).await {
        Err(error) if error.is_not_found() => Ok(false),
        listed => Ok(listed?.iter().any(|scaler| scales_it(scaler) && stays(scaler))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn placeholders_are_found_where_the_live_object_has_them() {
        let body = json!({"data": {"a": "", "b": "Cg==", "c": "Q0hBTkdFX01F", "d": "real"}, "args": [""],
            "env": [{"name": "A", "value": "<placeholder>"}, {"name": "B", "value": ""}]});
        let live = json!({"data": {"a": "x", "b": "x", "c": "x", "d": "x"}, "args": ["x"],
            "env": [{"name": "Z"}, {"name": "A", "value": "x"}]});
        let mut found = Vec::new();
        open_fields(&body, &live, ("", ""), &mut found);
        let expected = [
            ("/data/a", "/data/a"),
            ("/data/b", "/data/b"),
            ("/data/c", "/data/c"),
            ("/env/0/value", "/env/1/value"),
        ];
        assert_eq!(found, expected.map(|(ours, theirs)| (ours.to_owned(), theirs.to_owned())));
    }
}
