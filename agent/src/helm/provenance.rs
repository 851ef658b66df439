//! Which inputs of a release came from a Secret or an encrypted file.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::{Marks, PATCHES_POINTER, decrypted_in, leaves};
use crate::objects::Signature;

/// Which inputs of a release are secret for where they came from. It holds none of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// In the merged values: those from a Secret or an encrypted file.
    pub(super) values: Marks,
    /// In the list of patches: what was decrypted.
    pub(super) patches: Marks,
    /// The archive was decrypted.
    pub(super) archive: bool,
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
