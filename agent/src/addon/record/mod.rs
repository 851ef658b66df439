//! An Addon object, decoded.

pub mod repository;
pub mod status;
pub mod trial;
pub mod way_back;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::status::AddonStatus;
use self::trial::TrialMark;
use self::way_back::WayBack;
use crate::cluster::{Regarding, Resource, SYSTEM_NAMESPACE, fields};
use crate::digest::Digest;
use crate::manifest::{ObjectId, RelPath};
use crate::nodes::copies::Copies;
use crate::objects::marks;
use crate::ownership::{Inventory, TrialKind, Unknown, is_false};
use crate::runtime::{Failure, StatusReason};
use crate::site::desired::FileRevision;
use crate::site::source::{Layer, LayerId, Layout};
use crate::suspension::Suspension;
use crate::text::brief;

const API_VERSION: &str = "k3s.cattle.io/v1";
pub const STATE_KEY: &str = "manifestd.io/state";
pub const K3S_KINDS_KEY: &str = "addon.k3s.cattle.io/gvks";
/// Raise this only for a change that an older agent would misread. New fields need no new format.
const FORMAT: u32 = 1;

pub fn addons() -> Resource {
    Resource::namespaced(API_VERSION, "Addon", "addons")
}

/// All that the cluster must know for any node to prune or take over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub format: u32,
    pub path: RelPath,
    #[serde(flatten)]
    pub copies: Copies,
    #[serde(default)]
    pub objects: Arc<Inventory>,
    /// The ConfigMaps that hold `objects` when it is too large for an annotation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub way_back: Option<WayBack>,
    /// The file is applied without patches, and its objects are being given back to the server.
    #[serde(default, rename = "returning", skip_serializing_if = "is_false")]
    pub is_returning: bool,
    /// The content asks for a rollback if it fails, and has not been Ready yet. That holds its charts' drops too.
    #[serde(default, skip_serializing_if = "is_false")]
    pub on_trial: bool,
    /// The vendor's upgrades and the deploys that have changed the file, and have not passed. The earliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<TrialMark>,
    /// What its objects' `depends-on` names. Deleting needs that after the file is gone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub depends_on: BTreeSet<String>,
    /// The files that patched an earlier content, for as long as an object that it dropped is on record.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub once_patched_by: BTreeSet<RelPath>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_inputs: Vec<FailedInput>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// A HelmChart, a config or a Secret with values that a node has not been able to apply or remove.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedInput {
    pub node: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    kind: String,
    namespace: String,
    name: String,
    /// Of what it was to become.
    pub digest: Digest,
    /// Every change that its chart holds has recorded that.
    #[serde(skip_serializing_if = "is_false")]
    pub marked: bool,
    #[serde(flatten)]
    unknown: Unknown,
}

impl FailedInput {
    pub fn new(node: &str, id: &ObjectId, digest: Digest) -> Self {
        Self {
            node: node.into(),
            group: id.group.to_string(),
            kind: id.kind.to_string(),
            namespace: id.namespace.as_deref().unwrap_or_default().into(),
            name: id.name.to_string(),
            digest,
            ..Self::default()
        }
    }

    pub fn id(&self) -> ObjectId {
        let [group, kind, namespace, name] =
            [&self.group, &self.kind, &self.namespace, &self.name].map(|part| part.as_str().into());
        ObjectId::new(group, kind, Some(namespace), name)
    }
}

impl Ledger {
    pub fn new(path: RelPath) -> Self {
        Self {
            format: FORMAT,
            path,
            copies: Copies::default(),
            objects: Arc::default(),
            shards: Vec::new(),
            rollback: None,
            way_back: None,
            is_returning: false,
            on_trial: false,
            trials: Vec::new(),
            depends_on: BTreeSet::new(),
            once_patched_by: BTreeSet::new(),
            failed_inputs: Vec::new(),
            unknown: Unknown::new(),
        }
    }

    /// That of the content in force.
    pub fn way_back(&self) -> Option<&WayBack> {
        self.way_back
            .as_ref()
            .filter(|it| self.copies.winner.as_deref().is_some_and(|winner| it.is_of(winner)))
    }

    /// Whether the content in force is known never to have been Ready.
    pub fn is_unproven(&self) -> bool {
        self.way_back().is_some_and(|way_back| !way_back.was_ready)
    }

    /// The files that may have a patch for an object on record.
    pub fn patch_files(&self) -> impl Iterator<Item = &RelPath> {
        self.copies.nodes.values().flat_map(|copy| &copy.patched_by).chain(&self.once_patched_by)
    }

    /// The trials that hold what the file and its charts drop.
    pub fn trial_kinds(&self) -> BTreeSet<TrialKind> {
        let own = self.on_trial.then_some(TrialKind::OnFailure);
        self.trials.iter().map(|mark| mark.kind).chain(own).collect()
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every Addon has a ledger, so a box would save nothing")]
pub enum Origin {
    Ours(Ledger),
    /// Another controller's, with the kinds that it recorded.
    Foreign {
        kinds: String,
    },
    Unusable(Unusable),
}

/// A ledger that cannot be understood or fetched. Its objects are all left as they are.
#[derive(Debug, Clone, PartialEq)]
pub struct Unusable {
    pub path: RelPath,
    /// Who may say so in the Addon's status.
    pub driver: Option<String>,
    pub failure: Failure,
}

impl Origin {
    /// `None` if the text does not hold a ledger.
    pub fn decode(ledger: &str) -> Option<Self> {
        let unclear = match serde_json::from_str::<Ledger>(ledger) {
            Ok(ledger) if ledger.format <= FORMAT => return Some(Self::Ours(ledger)),
            other => other.err().map(|error| crate::text::brief(&error.to_string(), 200)).unwrap_or_default(),
        };
        let header: Value = serde_json::from_str(ledger).ok()?;
        let path = header["path"].as_str()?.into();
        let driver = header["driver"].as_str().map(String::from);
        Some(Self::Unusable(if header["format"].as_u64() > Some(FORMAT.into()) {
            let message = "a newer manifestd wrote this Addon, so it is left alone; upgrade this node";
            Unusable { path, driver: None, failure: Failure::invalid(StatusReason::NewerFormat, message) }
        } else {
            let way_out = "upgrade this node, correct the annotation, or delete the Addon to start afresh";
            let message = format!(
                "{path}: the Addon's {STATE_KEY} is unclear, so its objects are left alone: {unclear}; {way_out}"
            );
            Unusable { path, driver, failure: Failure::invalid(StatusReason::UnclearLedger, message) }
        }))
    }
}

/// Where the object is in the cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub uid: String,
    pub version: String,
    pub generation: i64,
    pub has_status_field: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub name: String,
    /// `None` before it is created, and after someone deleted it.
    pub stored: Option<Stored>,
    pub source: String,
    pub checksum: String,
    pub suspended: Option<Suspension>,
    pub origin: Origin,
    /// k3s's deploy controller has had it at some time.
    pub is_from_k3s: bool,
    pub status: AddonStatus,
}

impl Record {
    pub fn new(name: &str, path: &RelPath) -> Self {
        Self::unstored(name, Origin::Ours(Ledger::new(path.clone())))
    }

    pub fn unstored(name: &str, origin: Origin) -> Self {
        Self {
            name: name.into(),
            stored: None,
            source: String::new(),
            checksum: String::new(),
            suspended: None,
            origin,
            is_from_k3s: false,
            status: AddonStatus::default(),
        }
    }

    /// The inventory of a sharded ledger is still to be loaded. A mangled ledger reads as foreign, and is rebuilt.
    pub fn decode(addon: &Value) -> Self {
        let origin = fields::annotation(addon, STATE_KEY).and_then(Origin::decode).unwrap_or_else(|| {
            Origin::Foreign { kinds: fields::annotation(addon, K3S_KINDS_KEY).unwrap_or_default().into() }
        });
        let status = match fields::annotation(addon, marks::STATUS) {
            Some(text) => serde_json::from_str(text),
            None => AddonStatus::deserialize(&addon["status"]),
        };
        let text = |key: &str| addon["spec"][key].as_str().unwrap_or_default().to_owned();
        Self {
            name: fields::name(addon).into(),
            stored: Some(Stored::of(addon)),
            source: text("source"),
            checksum: text("checksum"),
            suspended: Suspension::of(addon),
            origin,
            is_from_k3s: fields::annotation(addon, K3S_KINDS_KEY).is_some(),
            status: status.unwrap_or_default(),
        }
    }

    /// The object, without its ledger. Nulls clear what an earlier write left, in a merge patch.
    pub fn encode(&self, has_status_field: bool) -> Value {
        let mut addon = json!({
            "apiVersion": API_VERSION, "kind": "Addon",
            "metadata": {"name": self.name},
            "spec": {"source": self.source, "checksum": self.checksum},
        });
        if !has_status_field {
            addon["metadata"]["annotations"][marks::STATUS] = json!(self.status).to_string().into();
            return addon;
        }
        addon["status"] = json!(self.status);
        if self.stored.is_some() {
            addon["metadata"]["annotations"][marks::STATUS] = Value::Null;
        }
        addon
    }

    /// Whether the stored object needs a write although nothing in it is to change.
    pub fn is_behind(&self, has_status_field: bool) -> bool {
        self.stored.as_ref().is_none_or(|stored| {
            has_status_field
                && (!stored.has_status_field || stored.generation != self.status.observed_generation)
        })
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        match &self.origin {
            Origin::Ours(ledger) => Some(ledger),
            Origin::Foreign { .. } | Origin::Unusable(_) => None,
        }
    }

    /// The file that it stands for. For a foreign Addon, only one in a layer that its controller leaves alone.
    pub fn path(&self, layout: &Layout) -> Option<RelPath> {
        match &self.origin {
            Origin::Ours(Ledger { path, .. }) | Origin::Unusable(Unusable { path, .. }) => Some(path.clone()),
            Origin::Foreign { .. } => layout.0.iter().rev().find_map(|(layer, _)| {
                let path = self.source_in(layer)?;
                (layer.id != LayerId::Server || layout.server_skips(&path)).then_some(path)
            }),
        }
    }

    /// The server's file that it stands for, whoever has it now.
    pub fn server_file(&self, server: &Layer) -> Option<RelPath> {
        let Some(ledger) = self.ledger() else { return self.source_in(server) };
        let is_servers =
            self.is_from_k3s || ledger.copies.nodes.values().any(|it| it.layer == LayerId::Server);
        is_servers.then(|| ledger.path.clone())
    }

    fn source_in(&self, layer: &Layer) -> Option<RelPath> {
        let below =
            |root: &Path| Path::new(&self.source).strip_prefix(root).ok()?.to_str().map(RelPath::from);
        below(&layer.manifests).or_else(|| below(&layer.manifests.canonicalize().ok()?))
    }

    pub fn regarding(&self) -> Regarding {
        let uid = self.stored.as_ref().map(|stored| stored.uid.clone()).unwrap_or_default();
        Regarding {
            api_version: API_VERSION.into(),
            kind: "Addon".into(),
            namespace: SYSTEM_NAMESPACE.into(),
            name: self.name.clone(),
            uid,
        }
    }
}

impl Stored {
    pub fn of(addon: &Value) -> Self {
        let generation = fields::generation(addon).unwrap_or(1);
        Self {
            uid: fields::uid(addon).into(),
            version: fields::version(addon).into(),
            generation,
            has_status_field: addon["status"].is_object(),
        }
    }

    /// Versions of one kind are ordered integers.
    pub fn is_at_least(&self, version: &str) -> bool {
        (self.version.len(), self.version.as_str()) >= (version.len(), version)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollback {
    /// The checksum of the revision that is set aside.
    pub from: String,
    /// That of its file alone, without patches.
    pub file: String,
    pub to: String,
    pub why: String,
    /// The operator has ended it. It stays on record, so that the same content is not rolled back again.
    #[serde(skip_serializing_if = "is_false")]
    pub resumed: bool,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Rollback {
    pub fn new(from: &FileRevision, to: String, why: &str) -> Self {
        let file = from.original.checksum.clone();
        Self { from: from.checksum.clone(), file, to, why: brief(why, 700), ..Self::default() }
    }

    pub fn in_force(ledger: &Ledger) -> Option<&Self> {
        ledger.rollback.as_ref().filter(|it| !it.resumed && ledger.copies.winner.as_ref() == Some(&it.from))
    }

    /// It is kept while any node has that content, whose patches would else come back.
    pub fn forget_if_spent(ledger: &mut Ledger) {
        let copies = &ledger.copies.nodes;
        ledger.rollback.take_if(|it| copies.values().all(|copy| copy.checksum.as_ref() != Some(&it.from)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clusters hold ledgers in this form. It must always decode to the same.
    const FORMAT_1: &str = concat!(
        r#"{"format":1,"path":"apps/web.yaml","nodes":{"a":{"stance":"wanted","checksum":"c2","device":7},"#,
        r#""b":{"stance":"kept","checksum":"c1","doubt":"empty"}},"winner":"c2","former_winners":["c1"],"driver":"a","#,
        r#""objects":{"apps/v1":{"Deployment":{"web":{"web":{"uid":"u1","digest":"000000000000000000000000000000ff"}}}},"#,
        r#""v1":{"Namespace":{"":{"web":{"uid":"u2","pending":true,"borrowed":true,"dropped":true}}}}}}"#,
    );

    fn origin(state: &str) -> Origin {
        Record::decode(&json!({"metadata": {"name": "web", "annotations": {STATE_KEY: state}}})).origin
    }

    #[test]
    fn format_1_opens_whole() {
        let Origin::Ours(ledger) = origin(FORMAT_1) else { panic!("not decoded") };
        let ids: Vec<_> = ledger.objects.0.keys().map(ToString::to_string).collect();
        assert_eq!(ids, ["Namespace web", "Deployment web/web"]);
        assert_eq!(serde_json::to_string(&ledger).unwrap(), FORMAT_1);
    }

    #[test]
    fn fields_of_a_newer_agent_are_written_back() {
        let state = FORMAT_1
            .replace("\"uid\"", "\"a\":1,\"uid\"")
            .replace("\"stance\"", "\"b\":[2],\"stance\"")
            .replacen('{', "{\"c\":{},", 1);
        let Origin::Ours(ledger) = origin(&state) else { panic!("not decoded") };
        assert_eq!(ledger.encode().parse::<Value>().unwrap(), state.parse::<Value>().unwrap());
    }

    #[test]
    fn an_unknown_ledger_is_not_guessed_at() {
        let newer = (r#"{"format":2,"path":"apps/web.yaml","objects":7}"#.into(), StatusReason::NewerFormat);
        for (state, reason) in [newer, (FORMAT_1.replace("kept", "parked"), StatusReason::UnclearLedger)] {
            let Origin::Unusable(unusable) = origin(&state) else { panic!("{state} was used") };
            assert_eq!((unusable.path.as_str(), unusable.failure.reason), ("apps/web.yaml", reason));
        }
        assert_eq!(origin("{"), Origin::Foreign { kinds: String::new() });
    }
}
