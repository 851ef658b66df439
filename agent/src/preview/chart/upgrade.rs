//! Plans an install or upgrade that is not carried out.

use tokio_util::sync::CancellationToken;

use super::outcome::Rendered;
use crate::helm::execute::{self, Operation, Planned};
use crate::helm::inventory::ReleaseInventory;
use crate::helm::plan::RefusalReason;
use crate::helm::release::{Body, Contents, Item, contents};
use crate::helm::secrecy::{Screen, Upgrade, mask_failure};
use crate::helm::wanted::Wanted;
use crate::manifest::{ObjectId, kinds};
use crate::objects::{ApplyTarget, Effect, Writer};
use crate::ownership::PrunePolicy;
use crate::preview::change::{Action, PlannedChange};
use crate::preview::provided::apis_of;
use crate::preview::release::{bundled, hooks};
use crate::preview::rendered;
use crate::preview::scene::Scene;
use crate::runtime::{Failure, Result, StatusReason, concurrently};

const BLIND: &str = "plain fields may be masked too, as the chart cannot be rendered without its secrets";

pub(super) struct NextRevision<'a> {
    pub scene: &'a Scene<'a>,
    pub operation: &'a Operation<'a>,
    pub body: &'a Body,
    /// From `crds/`.
    pub crds: &'a Contents,
    /// The inputs as the cluster has them.
    pub live: &'a Wanted,
    /// Cancelled once the charts before this one are done.
    pub turn: &'a CancellationToken,
}

impl NextRevision<'_> {
    /// Prints the plan. Returns what the release would have in place of `before`.
    pub async fn plan(
        &self,
        before: &Contents,
        inventory: &mut ReleaseInventory,
        out: &mut Rendered,
    ) -> Result<Contents> {
        let Self { scene, operation, body, crds, live, turn } = *self;
        let Operation { release, history, wanted, archive, .. } = *operation;
        let upgrade =
            Upgrade { release, history, live, wanted, archive, rendered: body, coming: &out.assumed.coming };
        let has_secret_crds = upgrade.may_have_secret_crds();
        let screen = &match scene.inspection {
            Some(_) => Screen::default(),
            None => Box::pin(upgrade.screen()).await?,
        };
        scene.plain_values.lock().insert(out.name.clone(), screen.values.clone());
        turn.cancelled().await;
        out.add(bundled(scene, release, wanted, crds, inventory, has_secret_crds.then_some(screen)).await?);
        let after = contents::of_next(release, body).await?;
        let planned = Box::pin(execute::plan_deploy(operation, body, after, inventory)).await?;
        self.print(&planned, before, screen, out);
        for (id, failure) in self.refusals(&planned, before).await {
            out.refusals.push((id, mask_failure(release, wanted, failure).await));
        }
        let Planned { facts, plan, .. } = planned;
        let verb = if facts.is_upgrade { "upgrade" } else { "install" };
        let earlier = history.latest.as_ref().map(|latest| latest.body.hooks()).unwrap_or_default();
        out.add(hooks(&plan.hooks, verb, &contents::of_hooks(release, &earlier).await?.items, screen));

        // The charts and files after this one are judged as if it were deployed.
        let after = facts.rendered;
        let mut staying = after.clone();
        staying.items.retain(|item| before.contains(&item.id));
        inventory.set_contents(&staying);
        inventory.set_wanted(&after.items);
        inventory.mark_for_prune(&plan.drop);
        if !facts.is_upgrade {
            // What a failed install has made is swept after the first success.
            inventory.mark_for_prune(before.items.iter().filter(|item| !after.contains(&item.id)));
        }
        inventory.publish();
        let policy = PrunePolicy { includes_protected: wanted.prune_protected, ..PrunePolicy::default() };
        out.dropping = Some((release.signature(), inventory.tracked(), policy));

        // A hook can make a CRD or a namespace too.
        let of_hooks = plan.hooks.iter().filter(|it| it.hook.runs_on(verb)).flat_map(|it| &it.items);
        let items = crds.items.iter().chain(&after.items).chain(of_hooks);
        let objects: Vec<_> = items.filter_map(Item::declared).collect();
        // A Secret that exists keeps its place as an input: what is rendered for it may be drawn at random.
        scene.provided.add(&scene.cluster, &objects, |it| !before.contains(&ObjectId::as_written(it))).await;
        out.assumed.coming.extend(objects.iter().flat_map(apis_of));
        let charts = after.items.iter().filter(|item| item.id.is(kinds::HELM_CHART));
        out.charts = charts.filter_map(|item| item.id.chart()).collect();
        Ok(after)
    }

    /// The plan tries only what helm may get wrong. This adds what the server would refuse when helm sends it.
    async fn refusals(&self, planned: &Planned, before: &Contents) -> Vec<(ObjectId, Failure)> {
        let Planned { facts, plan, author, .. } = planned;
        let writer = &Writer { cluster: &self.scene.cluster, ..author.writer() };
        let is_sent_anew = |target: &ApplyTarget<'_>| {
            let old = before.items.iter().find(|item| item.id == target.id).and_then(Item::declared);
            let was_tried = facts.dry_runs.iter().any(|(id, _)| *id == target.id);
            !was_tried && old.is_none_or(|old| old.digest != target.object.digest)
        };
        let targets: Vec<_> = author.targets().filter(is_sent_anew).collect();
        let tries = concurrently(&targets, |target| {
            Box::pin(async move {
                let body = writer.body(target, false);
                let error =
                    writer.cluster.apply(&target.path(), writer.signature.manager(), &body).await.err()?;
                let failure = writer.explain(target, &error);
                let counts = match error.code() {
                    // The plan has tried an object that exists, with the live values that helm would send.
                    Some(422) => error.is_permanent() && !facts.live.contains_key(&target.id),
                    // A client-side apply passes over unknown fields.
                    _ => error.is_permanent() && !facts.is_client_side,
                };
                (counts || failure.reason == StatusReason::NamespaceMissing)
                    .then(|| (target.id.clone(), failure))
            })
        });
        let mut refusals = plan.corrections.failing.clone();
        refusals.extend(tries.await.into_iter().flatten());
        refusals
    }

    /// Adds what becomes of each object of the two manifests.
    fn print(
        &self,
        Planned { facts, plan, pins, .. }: &Planned,
        before: &Contents,
        screen: &Screen,
        out: &mut Rendered,
    ) {
        for (id, mut change) in rendered::changes(&pins.set_in(before), &pins.set_in(&facts.rendered), screen)
        {
            let write = plan.corrections.write_ahead.iter().find(|(other, _)| *other == id).map(|(_, it)| it);
            let reason = plan.adopt.iter().find(|(other, _)| *other == id).map(|(_, it)| it);
            if let Some(Effect::Replaced(fields)) = write {
                change.action = Action::Replace;
                change = change.because(format!("{fields} is immutable"));
            } else if let Some(reason) = reason {
                change.action = Action::Adopt;
                change = change.because(reason);
            } else if change.action == Action::Create && facts.live.contains_key(&id) {
                change.action = Action::Change;
                change = change.because("it exists already");
            } else if screen.is_partly_blind && change.action == Action::Change {
                change = change.because(BLIND);
            }
            out.changes.push(((change.action == Action::Prune).then_some(id), change));
        }
        for refusal in &plan.refuse {
            let said = |action| PlannedChange::new(action, &refusal.id).because(&refusal.reason);
            match refusal.reason {
                RefusalReason::AwaitsHandover(_) | RefusalReason::Clash(..) => {
                    out.clashes.push((refusal.id.clone(), said(Action::Fail)))
                }
                RefusalReason::OtherRelease(_) | RefusalReason::Stranger => {
                    out.say_instead(said(Action::Fail))
                }
                RefusalReason::Terminating { .. } => out.say_instead(said(Action::Create)),
            }
        }
    }
}
