//! What a proposal would create, change and delete.

use indexmap::IndexSet;

use super::change::FileDiff;
use super::foresee::foresee;
use super::future::Future;
use super::placing::place;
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
    let paths: IndexSet<_> = future.drafts.iter().flatten().chain(&future.touched).cloned().collect();
    let mut drafts = place(addons, site, paths);
    for draft in drafts.iter_mut().filter(|draft| draft.standing.hold.is_none()) {
        if let (None, Some(directory)) = (&draft.file, &future.directory) {
            draft.standing.hold = directory.doubt(&draft.path, None);
        } else if future.keyless.contains(&draft.path) {
            draft.standing.hold = Some("the daemon has no key for it".into());
        }
    }
    let premises = Premises { context, addons, charts, site, has_archives: *has_archives, inspection: None };
    let scene = Scene::new(premises, &drafts).await;
    let mut diffs = Box::pin(foresee(&scene)).await.map_err(|failure| failure.message)?.files;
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
