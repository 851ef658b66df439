//! The `Patch` document: which objects it is for, and what it does to one. Pure.

pub mod config;
mod edits;
mod env;
mod fields;
mod identity;
mod remarks;
mod selector;
mod strategic;
mod target;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::edits::Edits;
use self::fields::Fields;
pub use self::fields::Invalid;
pub use self::remarks::Remark;
pub use self::strategic::ListOrder;
pub use self::target::PatchTarget;
use crate::digest::Digest;
use crate::subject::ChartName;
use crate::{Object, RelPath};

pub const GROUP: &str = "manifestd.io";
/// On a HelmChart: the patches of what it renders, as JSON.
pub const OF_CHART: &str = "manifestd.io/patches";
pub const MOST_IN_A_FILE: usize = 1000;
const LARGEST: usize = 256 << 10;
/// The API server allows 256 KiB for all annotations of an object.
const LARGEST_FOR_A_CHART: usize = 128 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Patch {
    pub file: RelPath,
    pub line: usize,
    pub name: String,
    pub target: PatchTarget,
    /// The target is among what this chart renders.
    pub chart: Option<ChartName>,
    pub is_optional: bool,
    /// It stands for a HelmChartConfig, which merges with those of other layers. It has no edits.
    pub is_config: bool,
    /// Of all that decides its effect, so not of where it stands.
    pub digest: Digest,
    /// Of its spec, as JSON.
    bytes: usize,
    edits: Edits,
    spec: Value,
}

#[derive(Serialize, Deserialize)]
struct Written {
    file: RelPath,
    #[serde(default)]
    line: usize,
    name: String,
    spec: Value,
}

impl From<Patch> for Written {
    fn from(Patch { file, line, name, spec, .. }: Patch) -> Self {
        Self { file, line, name, spec }
    }
}

impl TryFrom<Written> for Patch {
    type Error = Invalid;

    fn try_from(Written { file, line, name, spec }: Written) -> Result<Self, Invalid> {
        let fields = Fields::of("spec", &spec, &["target", "chart", "merge", "json", "text", "optional"])?;
        let target = PatchTarget::read(fields.required("target")?)?;
        let chart = fields.text("chart")?.map(chart_name).transpose()?;
        let is_optional = fields.flag("optional")?;
        let edits = Edits::read(&fields)?;
        let json = spec.to_string();
        Ok(Self {
            bytes: json.len(),
            digest: Digest::of(json),
            target,
            chart,
            is_optional,
            is_config: false,
            edits,
            file,
            line,
            name,
            spec,
        })
    }
}

fn chart_name(text: &str) -> Result<ChartName, Invalid> {
    let is_name = crate::text::is_dns_subdomain;
    match text.strip_prefix("helmchart/").filter(|rest| rest.contains('/')).unwrap_or(text).split_once('/') {
        Some((namespace, name)) if is_name(namespace) && is_name(name) => Ok(ChartName::new(namespace, name)),
        _ => Err(Invalid::at("chart", "spec.chart is not valid; write the HelmChart's NAMESPACE/NAME")),
    }
}

impl Patch {
    /// For a document of the group [`GROUP`].
    pub fn read(document: &Object, file: &RelPath) -> Result<Self, Invalid> {
        if (&*document.api_version, &*document.kind) != ("manifestd.io/v1", "Patch") {
            return Err(Invalid::new(
                "the group manifestd.io has only kind: Patch and kind: Variables, in manifestd.io/v1",
            ));
        } else if document.json.len() > LARGEST {
            let limit = LARGEST >> 10;
            return Err(Invalid::new(format!("it is larger than the limit of {limit} KiB; split it")));
        }
        let value = document.value();
        let fields = Fields::of("the document", &value, &["apiVersion", "kind", "metadata", "spec"])?;
        let (name, spec) = (document.name.to_string(), fields.required("spec")?.clone());
        Written { file: file.clone(), line: document.position.line, name, spec }.try_into()
    }

    /// A config changes the objects of other files as a Patch does, so it is on offer to them as one.
    pub fn of_config(config: &Object, file: &RelPath) -> Self {
        Self {
            file: file.clone(),
            line: config.position.line,
            name: format!(
                "{} {}/{}",
                config.kind,
                config.namespace_or_default(),
                crate::text::printable(&config.name)
            ),
            target: PatchTarget::just(config),
            chart: None,
            is_optional: false,
            is_config: true,
            digest: config.digest,
            bytes: config.json.len(),
            edits: Edits::default(),
            spec: Value::Null,
        }
    }

    /// `namespace` is where an object lands that names none.
    pub fn matches(&self, object: &Value, namespace: &str) -> bool {
        self.target.matches(object, namespace)
    }

    /// About the most that it can add to an object of this many bytes.
    pub fn growth(&self, object: usize) -> usize {
        self.bytes + self.edits.most_copied(object)
    }

    /// Makes all edits or none. The error has the cause and the way out, and quotes no value.
    pub fn apply(&self, object: &mut Value) -> Result<Vec<Remark>, String> {
        self.apply_in(ListOrder::Kept, object)
    }

    pub fn apply_in(&self, order: ListOrder, object: &mut Value) -> Result<Vec<Remark>, String> {
        let mut edited = object.clone();
        let remarks = self.edits.apply(&mut edited, order)?;
        let identity = |object: &Value| {
            let group = object["apiVersion"].as_str().map(|version| crate::group_of(version).into());
            let metadata = &object["metadata"];
            [&group.unwrap_or(Value::Null), &object["kind"], &metadata["namespace"], &metadata["name"]]
                .map(Value::clone)
        };
        if identity(&edited) != identity(object) {
            return Err("it would delete the object, or change its group, kind, namespace or name; \
                        shadow the file for that"
                .into());
        }
        *object = edited;
        Ok(remarks)
    }

    /// Adds itself to the patches that a HelmChart carries to whichever node runs Helm.
    pub fn attach_to(&self, chart: &mut Value) -> Result<(), String> {
        let mut patches = of_chart(chart)?;
        // A HelmChart that was exported from the cluster has it already.
        patches.retain(|other| !other.is_same_as(self));
        // Or a line added above it would rewrite the HelmChart.
        patches.push(Self { line: 0, ..self.clone() });
        let text = serde_json::to_string(&patches).unwrap_or_default();
        if text.len() > LARGEST_FOR_A_CHART {
            let limit = LARGEST_FOR_A_CHART >> 10;
            return Err(format!("the patches of one chart pass the limit of {limit} KiB; use its values"));
        }
        json_patch::merge(chart, &serde_json::json!({"metadata": {"annotations": {OF_CHART: text}}}));
        Ok(())
    }

    /// Its name without the line, which an edit of another patch can change.
    pub fn label(&self) -> String {
        format!("{} ({})", self.title(), self.file)
    }

    fn title(&self) -> String {
        if self.is_config { self.name.clone() } else { format!("Patch {}", self.name) }
    }

    /// Whether the two are versions of one patch.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.file, &self.name) == (&other.file, &other.name)
    }
}

impl fmt::Display for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.label()),
            line => write!(f, "{} ({}:{line})", self.title(), self.file),
        }
    }
}

/// The patches of what a HelmChart renders, in order.
pub fn of_chart(chart: &Value) -> Result<Vec<Patch>, String> {
    serde_json::from_str(chart["metadata"]["annotations"][OF_CHART].as_str().unwrap_or("[]"))
        .map_err(|_| format!("the annotation {OF_CHART} is unclear; remove it, and write Patch documents"))
}
