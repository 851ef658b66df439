//! What a proposal would create, change and delete.

use indexmap::IndexSet;

use super::change::FileDiff;
use super::foresee::{Foreseen, foresee};
use super::future::Future;
use super::placing::{Placed, place};
use super::proposal::Proposal;
use super::scene::{Premises, Scene};
use crate::addon::Addons;
use crate::chart::Charts;
use crate::context::Context;

/// Each draft, and then the other files that would change or be gone.
pub async fn diff(
    context: &Context,
    addons: &Addons,
    charts: &Charts,
    proposal: Proposal,
) -> Result<Vec<FileDiff>, String> {
    let names: Vec<_> = proposal.drafts.iter().map(|draft| draft.name.clone()).collect();
    let future = Future::of(context, addons, proposal).await?;
    let Future { site, context, has_archives, .. } = &future;
    let paths: IndexSet<_> =
        future.drafts.iter().flatten().chain(&future.touched).chain(&future.waiting).cloned().collect();
    let mut drafts = place(addons, site, paths);
    if future.directory.is_some() {
        let is_skipped = |draft: &&mut Placed| site.layout().skipped_by(&draft.path).is_some();
        drafts.iter_mut().filter(is_skipped).for_each(Placed::set_aside);
    }
    for draft in drafts.iter_mut().filter(|draft| draft.standing.hold.is_none()) {
        if let (None, Some(directory)) = (&draft.file, &future.directory) {
            draft.standing.hold = directory.doubt(&draft.path, None);
        } else if future.keyless.contains(&draft.path) {
            draft.standing.hold = Some("the daemon has no key for it".into());
        }
    }
    let premises = Premises { context, addons, charts, site, has_archives: *has_archives, inspection: None };
    let scene = Scene::new(premises, &drafts).await;
    let foreseen = Box::pin(foresee(&scene)).await.map_err(|failure| failure.message)?;
    let Foreseen { files: mut diffs, other_changes, .. } = foreseen;
    for Placed { path, standing, .. } in drafts.iter().filter(|it| it.is_set_aside) {
        let (addon, hold) = (standing.addon.clone(), standing.hold.clone());
        diffs.push(FileDiff { file: path.to_string(), addon, hold, ..FileDiff::default() });
    }
    if !other_changes.is_empty() {
        diffs.push(FileDiff { changes: other_changes, ..FileDiff::default() });
    }
    for (place, (file, draft)) in names.into_iter().zip(&future.drafts).enumerate() {
        if let Err(error) = draft {
            diffs.insert(
                place.min(diffs.len()),
                FileDiff { file, error: Some(error.clone()), ..FileDiff::default() },
            );
        }
    }
    Ok(diffs)
}
