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

use serde_json::Value;

pub use self::inputs::SecretInputs;
pub use self::messages::{mask_failure, mask_notes};
pub use self::probe::Prober;
pub use self::screen::{PlainValues, Screen};
pub use self::upgrade::Upgrade;
use super::helmchart::{charts, configs};
use super::provenance::Provenance;
use super::wanted::Wanted;
use crate::manifest::decrypted_in;
use crate::objects::Objects;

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
