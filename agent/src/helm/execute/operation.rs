//! One install or upgrade, with all that helm is given for it.

use super::generated::Generated;
use crate::helm::package::Archive;
use crate::helm::release::{History, Record, Release};
use crate::helm::render::patching::Patcher;
use crate::helm::wanted::Wanted;
use crate::runtime::Note;

pub struct Operation<'a> {
    pub release: &'a Release,
    pub wanted: &'a Wanted,
    pub history: &'a History,
    pub archive: &'a Archive,
    pub is_upgrade: bool,
    /// The failed revision before this attempt. A reinstall may have deleted its record.
    pub failed: Option<&'a Record>,
    /// It has already patched `crds/`.
    pub patcher: &'a Patcher<'a>,
    /// These three are from the `Rehearsal`, once there has been one.
    pub(super) effects: &'a [Note],
    pub(super) plain: Option<&'a str>,
    pub(super) generated: Option<&'a Generated>,
    /// Some object of the revision has `manifestd.io/wait` of its own.
    pub(super) awaits_objects: bool,
}

impl<'a> Operation<'a> {
    /// An upgrade if the release has ever been deployed, and else an install.
    pub fn new(
        release: &'a Release,
        history: &'a History,
        wanted: &'a Wanted,
        archive: &'a Archive,
        patcher: &'a Patcher<'a>,
    ) -> Self {
        Self {
            release,
            wanted,
            history,
            archive,
            is_upgrade: history.ever_deployed(),
            failed: history.failed(),
            patcher,
            effects: &[],
            plain: None,
            generated: None,
            awaits_objects: false,
        }
    }
}
