//! What applying one object would do. Mirrors `put`, with its decisions and without its effects.

use serde_json::Value;

use super::shown::{self, Sides};
use super::{Action, Change, Placed, Preview};
use crate::addon::adopt::{self, Adoption};
use crate::addon::fault::Fault;
use crate::addon::inventory::Entry;
use crate::addon::{put, replace};
use crate::cluster::{ApiError, MANAGER, ObjectId, Resource, fields};
use crate::drift::yield_to_others;
use crate::manifest::Object;

/// An object in the place that it would take.
struct Target<'a> {
    object: &'a Object,
    id: ObjectId,
    resource: Resource,
    entry: Entry,
    addon: &'a str,
}

impl Preview<'_> {
    /// `None` if nothing would change.
    pub(super) async fn object(&self, draft: &Placed, object: &Object) -> Option<Change> {
        let Object { kind, namespace, name, .. } = object.clone();
        let as_written = ObjectId { group: object.group().into(), kind, namespace, name };
        let resource = match self.engine.context.cluster.resolve(&object.api_version, &object.kind).await {
            Ok(Some(resource)) => resource,
            Ok(None) if self.defines_kind_of(object) => return Some(unchecked(&as_written, object, "CRD")),
            Ok(None) => {
                return Some(Change::new(Action::Fail, as_written).because(Fault::unserved(object).message));
            }
            Err(error) => return Some(Change::new(Action::Fail, as_written).because(error)),
        };
        let id = resource.id_of(object, "default");
        let own = draft.inventory.0.get(&id);
        let (rival, moved) = self.engine.with_claims(&draft.path, |claims| {
            let rival = claims.rival(&id, own.is_some_and(|entry| !entry.dropped));
            (rival, claims.world.holders(&id).next().map(|(_, entry)| entry.clone()))
        });
        let lets_go = |other: &&Placed| !other.objects.iter().any(|object| id.is_declared_by(object));
        if let Some(rival) =
            rival.filter(|rival| !self.drafts.iter().any(|other| other.path == *rival && lets_go(other)))
        {
            return Some(
                Change::new(Action::Fail, id)
                    .because(format!("clash: {rival} declares it too, and keeps it")),
            );
        }
        let entry = own.cloned().or(moved).unwrap_or_default();
        let target = Target { object, id, resource, entry, addon: draft.addon.as_deref().unwrap_or("new") };
        self.dry_run(&target).await.unwrap_or_else(|error| {
            Some(
                Change::new(Action::Fail, &target.id)
                    .because(Fault::of_request(&error, &target.id, &object.value()).message),
            )
        })
    }

    async fn dry_run(&self, target: &Target<'_>) -> Result<Option<Change>, ApiError> {
        let Target { object, id, resource, entry, .. } = target;
        let (cluster, path) = (self.engine.context.cluster.dry_run(), resource.path_of(id));
        let Some(live) = cluster.get(&path).await? else { return self.creation(target).await };
        if object.directives.create_only {
            return Ok(None);
        }
        let is_tracked = entry.uid.as_deref() == Some(fields::uid(&live));
        if let Some(owner) =
            adopt::k3s_owner(&live).filter(|owner| !is_tracked && self.engine.world.lock().is_foreign(owner))
        {
            return Ok(Some(
                Change::new(Action::Fail, id)
                    .because(format!("clash: it belongs to the Addon {owner} of another controller")),
            ));
        }
        let adoption = if is_tracked { Adoption::Ours } else { adopt::adoption(&live) };
        let borrowed = entry.borrowed || adoption == Adoption::Borrowed;
        let mut body = self.body(target, borrowed).await;
        yield_to_others(&cluster, MANAGER, id, &object.directives.drift_ignore, &mut body, &live).await?;
        let immutable = match cluster.apply_manifest(&path, MANAGER, &body).await {
            Ok(applied) if replace::stays_headless(id, &body, &applied) => {
                if object.directives.replace != Some(true) {
                    let why = "it stays headless, as clusterIP: None cannot be taken away without manifestd.io/replace";
                    return Ok(Some(Change::new(Action::Fail, id).because(why)));
                }
                "spec.clusterIP".into()
            }
            Ok(applied) => return Ok(update(id, shown::sides(id, Some(live), applied), adoption)),
            Err(error) => replace::immutable_fields(&error).ok_or(error)?,
        };
        let change = match replace::allowed(id, &object.directives, borrowed, &live) {
            Ok(()) => Change::new(Action::Replace, id).because(format!("{immutable} is immutable")),
            Err(why) => Change::new(Action::Fail, id).because(format!("{immutable} is immutable, and {why}")),
        };
        if change.action == Action::Replace {
            let collection =
                format!("{}?fieldValidation=Strict", resource.collection(id.namespace.as_deref()));
            match cluster.create(&collection, &body).await {
                Err(error) if !replace::only_old_object_is_in_the_way(&error, &live) => return Err(error),
                _ => {}
            }
        }
        Ok(Some(change.showing(shown::sides(id, Some(shown::within(live, &body)), body))))
    }

    async fn creation(&self, target: &Target<'_>) -> Result<Option<Change>, ApiError> {
        let Target { object, id, resource, entry, .. } = target;
        if entry.digest == Some(object.digest) && put::cleans_up_after_itself(object) {
            return Ok(None);
        }
        let body = self.body(target, false).await;
        let is_its_namespace =
            |other: &Object| other.is("", "Namespace") && id.namespace.as_ref() == Some(&other.name);
        match self.engine.context.cluster.dry_run().apply(&resource.path_of(id), MANAGER, &body).await {
            Ok(_) => Ok(Some(Change::new(Action::Create, id).showing(shown::sides(id, None, body)))),
            Err(error) if error.missing_namespace() && self.objects().any(is_its_namespace) => {
                Ok(Some(unchecked(id, object, "namespace")))
            }
            Err(error) => Err(error),
        }
    }

    async fn body(&self, Target { object, id, addon, .. }: &Target<'_>, borrowed: bool) -> Value {
        let (context, mut body) = (&self.engine.context, put::body(object, id, addon, borrowed));
        if id.is("helm.cattle.io", "HelmChart") {
            crate::helm::prepare_for_apply(
                &mut body,
                &context.settings,
                context.crds.installed().await.own_helm_chart,
            );
        }
        body
    }

    fn defines_kind_of(&self, object: &Object) -> bool {
        let crds =
            self.objects().filter(|other| other.is("apiextensions.k8s.io", "CustomResourceDefinition"));
        let defines = |crd: Value| {
            crd["spec"]["group"] == object.group() && crd["spec"]["names"]["kind"] == *object.kind
        };
        crds.filter(|crd| crd.name.ends_with(object.group())).map(Object::value).any(defines)
    }
}

impl Change {
    fn showing(self, Sides { before, after }: Sides) -> Self {
        Self { before, after: Some(after), ..self }
    }
}

fn unchecked(id: &ObjectId, object: &Object, missing: &str) -> Change {
    let change = Change::new(Action::Create, id)
        .because(format!("not validated, as its {missing} does not exist yet"));
    change.showing(shown::sides(id, None, object.value()))
}

fn update(id: &ObjectId, sides: Sides, adoption: Adoption) -> Option<Change> {
    let change = match adoption {
        Adoption::Ours if sides.before.as_ref() == Some(&sides.after) => return None,
        Adoption::Ours => Change::new(Action::Change, id),
        Adoption::Borrowed => {
            Change::new(Action::Adopt, id).because("someone else made it, so it is borrowed and never pruned")
        }
        Adoption::Inherited => Change::new(Action::Adopt, id)
            .because("fields that k3s or kubectl apply set, and the file does not, go too"),
    };
    Some(change.showing(sides))
}
