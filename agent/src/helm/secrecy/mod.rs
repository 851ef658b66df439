//! What is secret about a release, and how that is kept out of messages and diffs.
//!
//! `inputs` says which inputs are secret. A template can make anything of those, so searching for them is not enough.
//! The `probe` renders the chart again with stand-ins in their place, and only what comes out the same is public.
//! `messages` masks the rest in failures, and the `screen` in objects. With no probe, nothing is known to be public.

mod inputs;
mod messages;
mod probe;
mod rendered;
mod screen;
mod stand_in;
mod upgrade;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::inputs::SecretInputs;
pub use self::messages::{mask_failure, mask_notes};
pub use self::probe::Prober;
pub use self::screen::{PlainValues, Screen};
pub use self::upgrade::Upgrade;
use super::helmchart::{charts, configs};
use super::wanted::Wanted;
use crate::manifest::{Marks, PATCHES_POINTER, decrypted_in, leaves};
use crate::objects::{Objects, Signature};

/// Which inputs of a release are secret for where they came from. It holds none of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// In the merged values: those from a Secret or an encrypted file.
    values: Marks,
    /// In the list of patches: what was decrypted.
    patches: Marks,
    /// The archive was decrypted.
    archive: bool,
}

impl Provenance {
    /// Any input may be secret.
    pub fn unknown() -> Self {
        Self { values: Marks::everything(), patches: Marks::everything(), archive: true }
    }

    /// Without the values, which come layer by layer.
    pub fn of_chart(chart: &Value) -> Self {
        let marks = secret_fields(chart);
        Self {
            values: Marks::default(),
            patches: marks.below(PATCHES_POINTER),
            archive: marks.cover("/spec/chartContent"),
        }
    }

    /// For a layer of values that is laid over the earlier ones. `secret` are places in it.
    pub fn add_layer(&mut self, layer: &Value, secret: &Marks) {
        if secret.is_empty() && self.values.is_empty() {
            return;
        }
        for (pointer, _) in leaves(layer) {
            if secret.cover(&pointer) {
                self.values.insert(pointer);
            } else {
                self.values.remove(&pointer);
            }
        }
    }

    pub fn has_secret_archive(&self) -> bool {
        self.archive
    }
}

/// The places in a HelmChart or a HelmChartConfig that hold secrets.
pub fn secret_fields(object: &Value) -> Marks {
    let mut marks = decrypted_in(object).unwrap_or_default();
    // The chart that rendered it may have passed on its own secrets.
    if Signature::release_of(object).is_some() {
        ["values", "valuesContent", "set"].iter().for_each(|field| marks.insert(format!("/spec/{field}")));
    }
    marks
}

/// Takes every input for secret if a file on this node has the live `chart` or its `config` encrypted, and the object
/// does not say so. An older agent has applied it, and the file is yet to be applied again.
pub fn distrust_unmarked(wanted: &mut Wanted, objects: &Objects, chart: &Value, config: Option<&Value>) {
    for (resource, live) in [(charts(), Some(chart)), (configs(), config)] {
        let Some(live) = live.filter(|live| decrypted_in(live).is_none()) else { continue };
        if objects.index().declarers(&resource.id_of_live(live)).any(|(_, object)| object.secrets.is_some()) {
            wanted.provenance = Provenance::unknown();
        }
    }
}
