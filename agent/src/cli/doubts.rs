//! What `check` says of one object: what the agent would refuse, and what looks like a mistake.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::chart::inputs::Declared;
use crate::helm::package::Archive;
use crate::helm::source::Source;
use crate::helm::spec;
use crate::helm::values::{self, Values};
use crate::manifest::{self, Encrypted, Object, kinds};

/// Why the agent would refuse a HelmChart or a config, by the code that it reads them with.
pub fn refusals(object: &Object) -> Vec<String> {
    let is_chart = object.is(kinds::HELM_CHART);
    if !(is_chart || object.is(kinds::HELM_CHART_CONFIG)) || is_incomplete(object) {
        return Vec::new();
    }
    let value = object.value();
    let mut refusals = Vec::from_iter(refusal_of_values(&value));
    let has_readable_spec = !["chart", "repo", "chartContent", "targetNamespace", "timeout"]
        .iter()
        .any(|field| value["spec"][field] == Encrypted::STAND_IN);
    // A field of the wrong type has a warning that names it.
    if is_chart && has_readable_spec && spec::decode::<spec::Spec>("HelmChart", &value).is_ok() {
        refusals.extend(read_spec(&value).err().map(|failure| failure.message));
    }
    refusals.into_iter().map(|why| format!("{} {}: {why}", object.kind, object.name)).collect()
}

/// It has a variable that only the site may fill.
fn is_incomplete(object: &Object) -> bool {
    object.json.replace("%{KUBERNETES_API}%", "").contains("}%")
}

fn read_spec(chart: &Value) -> crate::runtime::Result<()> {
    let Declared { spec, .. } = Declared::read(chart)?;
    Source::of(&spec)?;
    spec::timeout(&spec.timeout)?;
    let mut values = Values::default();
    spec.set.iter().try_for_each(|(key, value)| values.set(key, value))
}

fn values_text(object: &Value) -> Option<&str> {
    object["spec"]["valuesContent"].as_str().filter(|text| *text != Encrypted::STAND_IN)
}

fn refusal_of_values(object: &Value) -> Option<String> {
    values::parse("spec.valuesContent", values_text(object)?.as_bytes()).err().map(|failure| failure.message)
}

/// What takes a whole object to see. The reader has warned of single values.
pub fn doubts(object: &Object) -> Vec<String> {
    let Object { api_version, kind, json, .. } = object;
    let mut doubts = Vec::new();
    doubts.extend(
        manifest::removed_api(api_version, kind).map(|advice| format!("{api_version} {kind} is {advice}")),
    );
    if json.contains(r#""ownerReferences":[{"#) && object.value()["metadata"]["ownerReferences"].is_array() {
        doubts.push(
            "Kubernetes deletes this object unless its owners exist with these UIDs; drop ownerReferences"
                .into(),
        );
    }
    if repeats_env_name(json) {
        doubts
            .push("an env list has the same name twice, which server-side apply refuses; remove one".into());
    }
    if object.is(kinds::HELM_CHART) || object.is(kinds::HELM_CHART_CONFIG) {
        doubts.extend(dotted_key(&object.value()));
        if is_incomplete(object) {
            doubts.extend(refusal_of_values(&object.value()));
        }
    }
    doubts.extend(super::schema::doubts(object));
    if object.is(kinds::HELM_CHART) {
        doubts.extend(crate::chart::k3s::syntax::doubts(&object.value()));
    }
    doubts
}

/// Reads only the names in those lists, as most of a site's bytes are in objects that have one.
fn repeats_env_name(json: &str) -> bool {
    #[derive(Deserialize)]
    struct Variable<'a> {
        #[serde(borrow)]
        name: Option<&'a RawValue>,
    }
    const KEY: &str = r#""env":["#;
    json.match_indices(KEY).any(|(at, _)| {
        let mut list = serde_json::Deserializer::from_str(&json[at + KEY.len() - 1..]);
        let env = Vec::<Variable<'_>>::deserialize(&mut list).unwrap_or_default();
        let mut names: Vec<_> = env.iter().filter_map(|it| it.name).map(RawValue::get).collect();
        names.sort_unstable();
        names.windows(2).any(|pair| pair[0] == pair[1])
    })
}

/// Unless the chart is in the file, and has that key itself.
fn dotted_key(object: &Value) -> Option<String> {
    let layer = values::parse("", values_text(object)?.as_bytes()).ok()?;
    let keys: Vec<_> = values::dotted_keys(&layer).collect();
    keys.first()?;
    let defaults = match spec::decode("HelmChart", object).and_then(|spec| Source::of(&spec)) {
        Ok(Source::Content(bytes)) => Archive::open(bytes).map(|it| it.defaults()).unwrap_or_default(),
        _ => Value::Null,
    };
    keys.iter().find(|key| defaults.get(key.as_str()).is_none())?;
    let way_out = "nest the keys, or use spec.set";
    Some(format!("a top-level key of spec.valuesContent has a dot, which Helm does not split; {way_out}"))
}
