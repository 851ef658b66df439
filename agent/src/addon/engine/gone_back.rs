//! Makes a file that has gone back with the site safe to apply, by the exceptions of a file's own rollback.

use std::sync::Arc;

use super::Engine;
use crate::addon::earlier::guard_data;
use crate::manifest::RelPath;
use crate::runtime::{Requeue, RetryClass};
use crate::site::desired::FileRevision;

/// Goes before a pass, which does not begin while its file is unguarded.
pub async fn guard(engine: &Engine, path: &RelPath, requeue: &mut Requeue) {
    let revision = {
        let mut catalog = engine.registry.catalog.lock();
        let Some(slot) = catalog.slots.get_mut(path).filter(|slot| slot.is_unguarded) else { return };
        let revision = slot.file.as_ref().and_then(|file| file.revision.clone());
        slot.is_unguarded = revision.is_some();
        revision
    };
    let Some(revision) = revision else { return };
    let mut objects = revision.objects.to_vec();
    let Ok(spared) = guard_data(&engine.context.cluster, &mut objects).await else {
        return requeue.after(RetryClass::Outage.delay(4));
    };
    let mut guarded = FileRevision::clone(&revision);
    guarded.objects = objects.into();

    let mut catalog = engine.registry.catalog.lock();
    let Some(slot) = catalog.slots.get_mut(path).filter(|slot| slot.is_unguarded) else { return };
    // News of the file has queued another pass.
    let Some(file) = &mut slot.file else { return };
    if file.revision.as_ref().is_some_and(|now| Arc::ptr_eq(now, &revision)) {
        file.revision = Some(Arc::new(guarded));
        file.notes.extend(spared);
        slot.is_unguarded = false;
    }
}
