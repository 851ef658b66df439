//! Helm's release records: one Secret or ConfigMap for each revision.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::cluster::fields;
use crate::digest::Digest;
use crate::helm::render::patching::Patched;
use crate::helm::spec::{Driver, from_word, word};
use crate::helm::wanted::Wanted;

/// The inputs of a revision. helm-controller and klipper-helm use the same label.
pub const HASH_LABEL: &str = "helmcharts.helm.cattle.io/configHash";
/// `REVISION.HASH`. Helm copies labels to the next revision, where this one then gives a stranger away.
pub const MADE_LABEL: &str = "manifestd.io/made";
/// The namespace of the HelmChart.
pub const DECLARED_IN_LABEL: &str = "manifestd.io/declared-in";
/// The release may have worked once, though no status says so any more.
pub const WAS_DEPLOYED_LABEL: &str = "manifestd.io/was-deployed";
/// What only this failed revision created has been deleted.
pub const SWEPT_LABEL: &str = "manifestd.io/swept";
/// The number of a revision whose manifest lacks objects, or has live values, for the time of an operation. Also of
/// one for which helm lost the values.
pub const TRIMMED_LABEL: &str = "manifestd.io/trimmed";
/// The number of a revision that was rendered before an API appeared that its chart asks for.
pub const OUTDATED_LABEL: &str = "manifestd.io/outdated";
/// The number of a revision that took over objects which were there before it.
pub const TOOK_OVER_LABEL: &str = "manifestd.io/took-over";
/// The number of a revision that is rolled back unless it becomes healthy.
pub const UNPROVEN_LABEL: &str = "manifestd.io/unproven";
/// The number of a revision that was given up. Its inputs are not tried again.
pub const REJECTED_LABEL: &str = "manifestd.io/rejected";
const LARGEST: u64 = 128 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RevisionStatus {
    Deployed,
    Superseded,
    Failed,
    Uninstalled,
    Uninstalling,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Unknown,
}

/// What the metadata of a record says.
#[derive(Clone)]
pub struct Revision {
    pub number: u64,
    pub status: RevisionStatus,
    /// With nothing but its metadata.
    pub object: Value,
}

impl Revision {
    pub fn of(object: Value) -> Option<Self> {
        let labels = &object["metadata"]["labels"];
        let status = labels["status"].as_str().and_then(from_word).unwrap_or(RevisionStatus::Unknown);
        Some(Self { number: labels["version"].as_str()?.parse().ok()?, status, object })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.object["metadata"]["labels"][key].as_str()
    }

    /// For a label that holds a number, as helm copies labels to the next revision.
    pub fn is_marked(&self, key: &str) -> bool {
        self.label(key) == Some(&self.number.to_string())
    }

    /// Whether it is whole, not outdated, and made from `wanted`.
    pub fn is_at(&self, wanted: &Wanted) -> bool {
        wanted.has_hash(self.hash()) && !self.is_marked(TRIMMED_LABEL) && !self.is_marked(OUTDATED_LABEL)
    }

    pub fn hash(&self) -> &str {
        self.label(HASH_LABEL).unwrap_or_default()
    }

    pub fn is_ours(&self) -> bool {
        self.label(MADE_LABEL) == Some(&made(self.number, self.hash()))
    }

    /// Not helm-controller's hash, and not none.
    pub fn has_agents_hash(&self) -> bool {
        self.hash()
            .split('-')
            .next()
            .is_some_and(|digest| digest.len() == Digest::default().to_string().len())
    }

    /// The labels that it would have if the agent had made it.
    pub fn labels_as_made_from(&self, Wanted { hash, declared_in, .. }: &Wanted) -> Value {
        serde_json::json!({HASH_LABEL: hash, MADE_LABEL: made(self.number, hash), DECLARED_IN_LABEL: declared_in})
    }

    /// Made by hand on top of one of ours, whose labels it has.
    pub fn is_foreign(&self) -> bool {
        !self.is_ours() && self.label(MADE_LABEL).is_some_and(|made| made.ends_with(self.hash()))
    }

    /// Since helm last wrote it.
    pub fn age(&self, now: Timestamp) -> Duration {
        let modified = self.label("modifiedAt").and_then(|at| Timestamp::from_second(at.parse().ok()?).ok());
        let written = modified.max(fields::created(&self.object)).unwrap_or_default();
        now.duration_since(written).unsigned_abs()
    }
}

pub fn made(revision: u64, hash: &str) -> String {
    // helm-controller's hashes are as long as a label may be.
    format!("{revision}.{hash:.41}")
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    /// Of its template.
    pub path: String,
    pub manifest: String,
    events: Option<Vec<String>>,
    delete_policies: Option<Vec<String>>,
    last_run: Value,
}

impl Hook {
    /// `operation` is `upgrade`, `delete` or the like.
    pub fn runs_on(&self, operation: &str) -> bool {
        self.events().any(|event| event.ends_with(operation))
    }

    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.events.iter().flatten().map(String::as_str)
    }

    pub fn is_awaited(&self) -> bool {
        self.last_run["phase"] == "Running"
    }

    /// Whether helm deletes an object of this name before it creates the hook.
    pub fn replaces(&self) -> bool {
        let policies = self.delete_policies.as_deref().unwrap_or_default();
        policies.is_empty() || policies.iter().any(|policy| policy == "before-hook-creation")
    }
}

/// One revision, as stored or as a dry run prints it. Keys that are not known here are kept as they are.
#[derive(Clone, Default, Deserialize)]
pub struct Body(BTreeMap<String, Box<RawValue>>);

impl Body {
    fn field<T: DeserializeOwned + Default>(&self, key: &str) -> T {
        self.0.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub fn set(&mut self, key: &str, value: impl Serialize) {
        self.0.extend(to_raw_value(&value).map(|raw| (key.into(), raw)));
    }

    pub fn status(&self) -> RevisionStatus {
        self.field::<Value>("info")["status"].as_str().and_then(from_word).unwrap_or(RevisionStatus::Unknown)
    }

    /// Of a failed revision, Helm's error. It can quote values.
    pub fn description(&self) -> String {
        self.field::<Value>("info")["description"].as_str().unwrap_or_default().into()
    }

    pub fn manifest(&self) -> String {
        self.field("manifest")
    }

    pub fn hooks(&self) -> Vec<Hook> {
        self.field("hooks")
    }

    pub fn retain_hooks(&mut self, keep: &[bool]) {
        let hooks = self.field::<Vec<Value>>("hooks").into_iter().zip(keep);
        self.set("hooks", hooks.filter_map(|(hook, keep)| keep.then_some(hook)).collect::<Vec<_>>());
    }

    pub fn values(&self) -> Value {
        self.field("config")
    }

    pub fn is_applied_server_side(&self) -> bool {
        self.field::<String>("apply_method") == "ssa"
    }

    /// The manifests in the chart's `crds/`. A record has no subcharts.
    pub fn crds(&self) -> Vec<String> {
        #[derive(Default, Deserialize)]
        struct Chart {
            files: Option<Vec<BTreeMap<String, Value>>>,
        }
        let text = |file: BTreeMap<String, Value>| {
            let name = file.get("name")?.as_str()?;
            let is_crd =
                name.starts_with("crds/") && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
            String::from_utf8(BASE64_STANDARD.decode(file.get("data").filter(|_| is_crd)?.as_str()?).ok()?)
                .ok()
        };
        self.field::<Chart>("chart").files.into_iter().flatten().filter_map(text).collect()
    }

    pub fn patched(&self) -> Patched {
        let read = || {
            let chart = self
                .0
                .get("chart")
                .is_some_and(|raw| raw.get().contains(Patched::PATH))
                .then(|| self.chart())?;
            let file =
                fields::items(&chart["templates"]).iter().find(|file| file["name"] == Patched::PATH)?;
            Patched::read(str::from_utf8(&BASE64_STANDARD.decode(file["data"].as_str()?).ok()?).ok()?)
        };
        read().unwrap_or_default()
    }

    /// Whether the chart may read objects with `lookup`. A record does not show what subcharts do.
    pub fn may_look_up(&self) -> bool {
        let chart = self.chart();
        let mentions_it = |file: &Value| {
            let text = BASE64_STANDARD.decode(file["data"].as_str().unwrap_or_default()).unwrap_or_default();
            String::from_utf8_lossy(&text).contains("lookup")
        };
        !fields::items(&chart["metadata"]["dependencies"]).is_empty()
            || fields::items(&chart["templates"]).iter().any(mentions_it)
    }

    pub fn is_rollback(&self) -> bool {
        self.description().starts_with("Rollback to ")
    }

    /// Without its subcharts.
    pub fn chart(&self) -> Value {
        self.field("chart")
    }

    pub fn chart_version(&self) -> String {
        #[derive(Default, Deserialize)]
        struct Chart {
            metadata: Value,
        }
        self.field::<Chart>("chart").metadata["version"].as_str().unwrap_or_default().into()
    }
}

/// A whole record.
#[derive(Clone)]
pub struct Record {
    pub revision: Revision,
    pub body: Body,
}

impl Record {
    pub fn decode(mut object: Value, driver: Driver) -> Option<Self> {
        let data = object.as_object_mut()?.remove("data")?;
        let mut packed = BASE64_STANDARD.decode(data["release"].as_str()?).ok()?;
        if driver == Driver::Secret {
            packed = BASE64_STANDARD.decode(packed).ok()?;
        }
        let mut json = Vec::new();
        let gzipped = GzDecoder::new(&packed[..]).take(LARGEST).read_to_end(&mut json).is_ok();
        let body: Body = serde_json::from_slice(if gzipped { &json } else { &packed }).ok()?;
        // Helm goes by the body.
        Some(Self { revision: Revision { status: body.status(), ..Revision::of(object)? }, body })
    }

    /// The object to store. It fails if the record has changed since it was read.
    pub fn encode(&self, driver: Driver) -> std::io::Result<Value> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::best());
        packed.write_all(&serde_json::to_vec(&self.body.0)?)?;
        let mut text = BASE64_STANDARD.encode(packed.finish()?);
        if driver == Driver::Secret {
            text = BASE64_STANDARD.encode(text);
        }
        let mut object = self.revision.object.clone();
        object["data"] = serde_json::json!({"release": text});
        Ok(object)
    }

    pub fn name(&self) -> &str {
        fields::name(&self.revision.object)
    }

    pub fn uid(&self) -> &str {
        fields::uid(&self.revision.object)
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        self.revision.object["metadata"]["labels"][key] = value.into();
    }

    pub fn set_status(&mut self, status: RevisionStatus, description: &str) {
        let mut info: serde_json::Map<_, _> = self.body.field("info");
        info.extend([("status".into(), word(status).into()), ("description".into(), description.into())]);
        self.body.set("info", info);
        self.set_label("status", &word(status));
        self.revision.status = status;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(version: &str, made: &str) -> Record {
        let labels =
            json!({"version": version, "status": "pending-upgrade", HASH_LABEL: "abc", MADE_LABEL: made});
        let body = r#"{"info": {"status": "pending-upgrade", "notes": "n"}, "future": [1.50]}"#;
        let revision = Revision::of(json!({"metadata": {"labels": labels}})).unwrap();
        Record { revision, body: serde_json::from_str(body).unwrap() }
    }

    #[test]
    fn an_edit_keeps_unknown_keys() {
        for driver in [Driver::Secret, Driver::ConfigMap] {
            let mut edited = record("2", "2.abc");
            edited.set_status(RevisionStatus::Failed, "why");
            let read = Record::decode(edited.encode(driver).unwrap(), driver).unwrap();
            assert_eq!(
                (read.revision.status, read.revision.label("status")),
                (RevisionStatus::Failed, Some("failed"))
            );
            assert_eq!((read.body.0["future"].get(), read.body.description().as_str()), ("[1.50]", "why"));
            assert_eq!(read.body.field::<Value>("info")["notes"], "n");
        }
    }

    #[test]
    fn inherited_labels_give_a_stranger_away() {
        let whose = |record: Record| (record.revision.is_ours(), record.revision.is_foreign());
        assert_eq!(whose(record("2", "2.abc")), (true, false));
        assert_eq!(whose(record("3", "2.abc")), (false, true));
        assert_eq!(whose(record("3", "2.older")), (false, false), "as klipper-helm leaves it");
    }
}
