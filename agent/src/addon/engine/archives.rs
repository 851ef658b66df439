//! A file's static archives go back with it, and come forward with its next change.

use super::Engine;
use crate::addon::record::Rollback;
use crate::manifest::RelPath;

/// Goes before a pass, once the earlier content is loaded.
pub async fn follow_rollback(engine: &Engine, path: &RelPath) {
    let Some(record) = engine.registry.catalog.lock().record(path).cloned() else { return };
    let Some(ledger) = record.ledger() else { return };
    let earlier = {
        let catalog = engine.registry.catalog.lock();
        let own = catalog.file(path).and_then(|file| file.revision.as_ref()).map(|it| &it.checksum);
        let stands_in = ledger
            .copies
            .nodes
            .get(engine.here.name())
            .is_some_and(|it| it.stands_in && it.checksum.as_ref() == own);
        let is_set_aside =
            Rollback::in_force(ledger).is_some_and(|it| stands_in || own.is_none_or(|own| *own == it.from));
        if is_set_aside { catalog.slots.get(path).and_then(|slot| slot.earlier.clone()) } else { None }
    };
    let Some(earlier) = earlier else {
        return engine.history.uncover_archives(&record.name);
    };
    let history = engine.history.clone();
    let name = record.name.clone();
    let go_back = move || {
        if let Ok(earlier) = &*earlier {
            history.go_back_to_archives(&name, &earlier.entry, &earlier.revision);
        }
    };
    engine.context.threads().blocking(go_back).await.ok();
}
