//! What applying one object would do: the decisions of `put`, on a handle that stores nothing.

use serde_json::Value;

use super::shown::{self, Sides};
use super::{Action, Change, Placed, Preview};
use crate::addon::adopt::Adoption;
use crate::addon::fault::Fault;
use crate::addon::put::{self, Failure, Put, Update};
use crate::cluster::{MANAGER, ObjectId};
use crate::manifest::{Object, kinds};

impl Preview<'_> {
    /// `None` if nothing would change.
    pub(super) async fn object(&self, draft: &Placed, object: &Object) -> Option<Change> {
        let (context, as_written) = (&self.engine.context, ObjectId::as_written(object));
        let resource = match context.cluster.resolve(&object.api_version, &object.kind).await {
            Ok(Some(resource)) => resource,
            Ok(None) if self.defines_kind_of(object) => return Some(unchecked(&as_written, object, "CRD")),
            Ok(None) => {
                return Some(Change::new(Action::Fail, as_written).because(Fault::unserved(object).message));
            }
            Err(error) => return Some(Change::new(Action::Fail, as_written).because(error)),
        };
        let id = resource.id_of(object);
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
        let put = Put {
            engine: self.engine,
            schemas: context.crds.installed().await,
            cluster: &context.cluster.dry_run(),
            addon: draft.addon.as_deref().unwrap_or("new"),
            resource: &resource,
            id: &id,
            object,
            entry: &own.cloned().or(moved).unwrap_or_default(),
        };
        let mut outcome = self.dry_run(&put).await;
        for _ in 1..put::ATTEMPTS {
            if matches!(&outcome, Err(Failure::Request(error)) if error.is_conflict()) {
                outcome = self.dry_run(&put).await;
            }
        }
        outcome.unwrap_or_else(|failure| {
            Some(Change::new(Action::Fail, &id).because(put.explain(failure).message))
        })
    }

    async fn dry_run(&self, put: &Put<'_>) -> Result<Option<Change>, Failure> {
        let Some(live) = put.cluster.get(&put.path()).await? else { return self.creation(put).await };
        let (id, adoption) = (put.id, put.adoption(&live)?);
        if put.object.directives.create_only {
            return Ok(None);
        }
        let borrowed = put.is_borrowed(adoption);
        let change = match put.update(&live, borrowed).await {
            Ok(Update::Applied(applied)) => {
                return Ok(update(id, shown::sides(id, Some(live), applied), adoption));
            }
            Ok(Update::Replace(fields)) => {
                Change::new(Action::Replace, id).because(format!("{fields} is immutable"))
            }
            Err(Failure::Fault(fault)) => Change::new(Action::Fail, id).because(fault.message),
            Err(failure) => return Err(failure),
        };
        let body = put.body(borrowed);
        Ok(Some(change.showing(shown::sides(id, Some(shown::within(live, &body)), body))))
    }

    async fn creation(&self, put: &Put<'_>) -> Result<Option<Change>, Failure> {
        if put.has_run() {
            return Ok(None);
        }
        let (id, body) = (put.id, put.body(false));
        let is_its_namespace =
            |other: &Object| other.is(kinds::NAMESPACE) && id.namespace.as_ref() == Some(&other.name);
        match put.cluster.apply(&put.path(), MANAGER, &body).await {
            Ok(_) => Ok(Some(Change::new(Action::Create, id).showing(shown::sides(id, None, body)))),
            Err(error) if error.missing_namespace() && self.objects().any(is_its_namespace) => {
                Ok(Some(unchecked(id, put.object, "namespace")))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn defines_kind_of(&self, object: &Object) -> bool {
        let crds = self.objects().filter(|other| other.is(kinds::CRD));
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

fn update(id: &ObjectId, sides: Sides, adoption: Option<Adoption>) -> Option<Change> {
    let change = match adoption.unwrap_or(Adoption::Ours) {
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
