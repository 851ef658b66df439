//! Keeps what a chart has generated together with its data. A volume outlasts every recovery, and is of no use
//! without the password that it was set up with.

use serde_json::Value;

use super::generated::Generated;
use super::operation::Operation;
use super::plain::with_hooks;
use crate::cluster::{Filter, Resource, fields};
use crate::helm::release::Release;
use crate::helm::release::contents::{self, Contents, Item};
use crate::helm::release::record::Body;
use crate::helm::render::rewrite::objects;
use crate::manifest::kinds::{self, GroupKind};
use crate::manifest::normalize;
use crate::runtime::{Failure, Note, Result, RetryClass, StatusReason};

const CLAIM: &str = "PersistentVolumeClaim";
const CONFIG_MAP: GroupKind = GroupKind { group: "", kind: "ConfigMap" };
/// The fields by which a pod gets storage that outlasts it.
const STORAGE_FIELDS: [&str; 4] = ["volumeClaimTemplates", "persistentVolumeClaim", "hostPath", "nfs"];

/// Whether any of `items` may have data that outlasts it. An operator can make volumes for any custom resource.
pub fn has_storage(items: &[Item]) -> bool {
    items.iter().any(|item| {
        let is_custom = item.id.group.contains('.') && !item.id.group.ends_with(".k8s.io");
        is_custom
            || matches!(&*item.id.kind, CLAIM | "PersistentVolume")
            || names_storage(&item.object["spec"])
    })
}

fn names_storage(value: &Value) -> bool {
    match value {
        Value::Object(map) => {
            map.iter().any(|(key, inner)| STORAGE_FIELDS.contains(&key.as_str()) || names_storage(inner))
        }
        Value::Array(items) => items.iter().any(names_storage),
        _ => false,
    }
}

/// Takes out of `items` those in which the chart of `revision` may keep what it has generated.
pub fn take_holders(items: &mut Vec<Item>, revision: &Body) -> Vec<Item> {
    let may_look_up = revision.may_look_up();
    items
        .extract_if(.., |item| item.id.is(kinds::SECRET) || (may_look_up && item.id.is(CONFIG_MAP)))
        .collect()
}

/// For a rollback: gives the Secrets in `stays` the keys that only the revision `tried` has. Says whether there was one.
pub async fn keep_added_keys(release: &Release, stays: &mut Contents, tried: &Contents) -> Result<bool> {
    let data_of = |item: &Item| {
        let mut object = item.object.clone();
        normalize(&mut object, &item.id);
        object["data"].as_object().cloned().unwrap_or_default()
    };
    let mut is_any = false;
    for secret in stays.items.iter_mut().filter(|item| item.id.is(kinds::SECRET)) {
        let (Some(later), Some(path)) = (tried.items.iter().find(|it| it.id == secret.id), secret.path())
        else {
            continue;
        };
        let (own, mut added) = (data_of(secret), data_of(later));
        added.retain(|key, _| !own.contains_key(key));
        if added.is_empty() {
            continue;
        }
        let live = release.cluster.get(&path).await?.unwrap_or_default();
        let mut data = secret.object["data"].as_object().cloned().unwrap_or_default();
        data.extend(
            added.into_iter().filter_map(|(key, _)| live["data"].get(&key).map(|it| (key, it.clone()))),
        );
        secret.set("data", data.into());
        is_any = true;
    }
    Ok(is_any)
}

impl Operation<'_> {
    fn verb(&self) -> &'static str {
        if self.is_upgrade { "upgrade" } else { "install" }
    }

    /// What an earlier attempt has generated, if the dry run `rendered` has storage and other values.
    pub(super) async fn find_generated(&self, rendered: &Body) -> Result<Option<Generated>> {
        let Self { release, history, failed, .. } = *self;
        let mut holders = contents::of(release, &rendered.manifest()).await?.items;
        if !has_storage(&holders) {
            return Ok(None);
        }
        // A record has all the values of one render, also of the objects that helm did not get to.
        let recorded = match failed.or(history.deployed()) {
            Some(record) => contents::of(release, &record.body.manifest()).await?,
            None => Contents::default(),
        };
        holders.retain(|item| !recorded.contains(&item.id));
        let mut earlier = Vec::new();
        if history.deployed().is_none() {
            earlier.extend(recorded.items.into_iter().map(|item| item.object));
            let hooks = rendered.hooks();
            let hooks = hooks.iter().filter(|hook| hook.runs_on(self.verb())).collect::<Vec<_>>();
            holders.extend(contents::of_hooks(release, hooks).await?.items);
        }
        // Those that a reinstall or a rollback has kept, and hooks.
        holders.retain(|item| item.id.is(kinds::SECRET) || item.id.is(CONFIG_MAP));
        earlier.extend(contents::live(release, &holders).await?.into_iter().map(|(_, live)| live));
        if earlier.is_empty() {
            return Ok(None);
        }
        Ok(Generated::new(&release.namespace, &with_hooks(rendered), earlier))
    }

    /// Helm 3 lets nobody edit a hook. Fails if one would replace a generated Secret while a claim has data.
    pub(super) async fn check_hooks_of_helm_3(&self, generated: &Generated, rendered: &Body) -> Result<()> {
        let mut hooks = rendered.hooks();
        hooks.retain(|hook| {
            let is_secret = objects(&hook.manifest).iter().any(|object| object["kind"] == "Secret");
            is_secret && hook.runs_on("install") && hook.replaces() && generated.would_restore(&hook.manifest)
        });
        if self.is_upgrade || hooks.is_empty() {
            return Ok(());
        }
        let Some(claim) = self.existing_claim(rendered).await? else { return Ok(()) };
        let why = format!(
            "Helm 3 would run this hook again and make new credentials, while the {CLAIM} {claim} keeps its data; \
             use Helm 4, set the credentials in the values, or delete this Secret to start afresh"
        );
        let secrets = contents::of_hooks(self.release, &hooks).await?.items;
        let problems = secrets.iter().map(|secret| Note::new(&secret.id, &why)).collect();
        Err(Failure::of_objects(RetryClass::Refused, StatusReason::CredentialsAtRisk, problems))
    }

    /// One that the chart renders, or that a StatefulSet of it has made.
    async fn existing_claim(&self, rendered: &Body) -> Result<Option<String>> {
        let items = contents::of(self.release, &rendered.manifest()).await?.items;
        let is_from = |item: &Item, claim: &str| {
            let mut templates = fields::items(&item.object["spec"]["volumeClaimTemplates"]).iter();
            (&*item.id.kind == CLAIM && &*item.id.name == claim)
                || templates.any(|it| claim.starts_with(&format!("{}-{}-", fields::name(it), item.id.name)))
        };
        let claims = Resource::namespaced("v1", CLAIM, "persistentvolumeclaims");
        let claims = claims.collection(Some(&self.release.namespace));
        let claims = self.release.cluster.list(&claims, &Filter::metadata()).await?;
        let mut names = claims.iter().map(fields::name);
        Ok(names.find(|name| items.iter().any(|item| is_from(item, name))).map(String::from))
    }
}
