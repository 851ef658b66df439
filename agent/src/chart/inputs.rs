//! Reads everything that a HelmChart refers to. Secrets are fetched one by one, and not kept.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::archive_copies::{ArchiveCopies, checksum_of};
use super::k3s::{crd_compat, syntax};
use crate::cluster::{Cluster, Resource, fields};
use crate::helm::access::Access;
use crate::helm::carried;
use crate::helm::helmchart::{name_of, namespace, target_namespace};
use crate::helm::provenance::{Provenance, secret_fields};
use crate::helm::source::Source;
use crate::helm::spec::{self, Driver, FailurePolicy, Overrides, Spec, from_word};
use crate::helm::values::syntax::{as_helm_controller, expand};
use crate::helm::values::{self, Values};
use crate::helm::wanted::{Allowances, Policy, Wanted};
use crate::manifest::{Directives, DriftMode, Marks, Object, ObjectId, pointer_to};
use crate::objects::Objects;
use crate::patch::config::{clear_places, overridden_in};
use crate::runtime::{Failure, Note, Result, StatusReason};
use crate::settings::Settings;
use crate::text::{is_dns_subdomain, printable};

const LONGEST_RELEASE_NAME: usize = 53;

/// A HelmChart, decoded.
pub struct Declared<'a> {
    pub object: &'a Value,
    pub spec: Spec,
    pub directives: Directives,
}

impl<'a> Declared<'a> {
    pub fn read(object: &'a Value) -> Result<Self> {
        let invalid = |cause: String| Failure::invalid(StatusReason::InvalidSpec, cause);
        let spec: Spec = spec::decode("HelmChart", object)?;
        let target = target_namespace(object);
        if fields::name(object).len() > LONGEST_RELEASE_NAME {
            return Err(invalid("the name is longer than the 53 characters that a release may have".into()));
        } else if !is_dns_subdomain(target) || target.contains('.') || target.len() > 63 {
            return Err(invalid(format!("spec.targetNamespace {target:?} is not a valid namespace name")));
        } else if spec.helm_version == "v2" {
            return Err(invalid("Helm 2 is not supported; remove spec.helmVersion".into()));
        }
        Ok(Self { object, spec, directives: Directives::read(&object["metadata"]).map_err(invalid)? })
    }

    pub fn drift_mode(&self, settings: &Settings) -> DriftMode {
        self.directives.drift.unwrap_or(settings.drift)
    }
}

/// The chart's config and the Secrets that either names, whether or not they exist.
pub fn sources_of_values(chart: &Value, config: Option<&Value>) -> Vec<ObjectId> {
    let id = |resource: Resource, name: &Value| {
        resource.id_of_live(&serde_json::json!({"metadata": {"namespace": namespace(chart), "name": name}}))
    };
    let both = [chart, config.unwrap_or(&Value::Null)].map(carried::whole);
    let named = both.iter().flat_map(|object| fields::items(&object["spec"]["valuesSecrets"]));
    let secrets = named.map(|secret| id(Driver::Secret.resource(), &secret["name"]));
    secrets.chain([id(crate::helm::helmchart::configs(), &chart["metadata"]["name"])]).collect()
}

/// Where Secrets and ConfigMaps are looked for.
enum LookupScope<'a> {
    Cluster(&'a Cluster),
    Files(&'a [Object]),
}

/// Reads the inputs of one chart. What it learns on the way stays useful after a failure.
pub struct Reader<'a> {
    scope: LookupScope<'a>,
    /// These win over what the cluster has.
    drafts: &'a [Object],
    namespace: &'a str,
    /// The Secrets and ConfigMaps that were looked for.
    pub referenced: Vec<(Resource, String)>,
    /// The sources of values, lowest precedence first.
    pub layers: Vec<String>,
    pub notes: Vec<Note>,
    /// The Secrets that values came from.
    secrets: Vec<Value>,
    all: Values,
    /// Without the Secrets whose updates are ignored.
    tracked: Values,
    provenance: Provenance,
}

impl<'a> Reader<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str) -> Self {
        Self::at(LookupScope::Cluster(cluster), namespace)
    }

    pub fn of_files(declared: &'a [Object], namespace: &'a str) -> Self {
        Self::at(LookupScope::Files(declared), namespace)
    }

    fn at(scope: LookupScope<'a>, namespace: &'a str) -> Self {
        let (referenced, layers, notes, secrets, all, tracked, provenance) = Default::default();
        Self { scope, drafts: &[], namespace, referenced, layers, notes, secrets, all, tracked, provenance }
    }

    pub fn with_drafts(self, drafts: &'a [Object]) -> Self {
        Self { drafts, ..self }
    }

    pub async fn read(
        &mut self,
        chart: &Declared<'_>,
        config: Option<&Value>,
        settings: &Settings,
    ) -> Result<Wanted> {
        let (spec, own) = (&chart.spec, &chart.spec.overrides);
        if let LookupScope::Cluster(cluster) = self.scope {
            for object in config.into_iter().chain([chart.object]) {
                crd_compat::check_nothing_is_hidden(cluster, object).await?;
            }
        }
        let holds_lapsed_values = holds_lapsed_values(chart, config)?;
        self.provenance = Provenance::of_chart(chart.object);
        let (in_chart, in_config) =
            (secret_fields(chart.object), config.map(secret_fields).unwrap_or_default());
        let overridden = config.map(overridden_in).unwrap_or_default();
        let config: Overrides = spec::decode("HelmChartConfig", config.unwrap_or(&Value::Null))?;
        let source = Source::of(spec)?;
        self.add_layers("HelmChart", own, &in_chart, &[]).await?;
        self.add_layers("HelmChartConfig", &config, &in_config, &overridden).await?;
        self.add_set(chart, &in_chart).await?;

        // The published CRD fills in `reinstall` on every config, so there it says nothing.
        let overriding = config.failure_policy.filter(|policy| *policy != FailurePolicy::Reinstall);
        let mut winner = None;
        let mut static_archive = None;
        if let Source::Static(path) = &source {
            let copies = ArchiveCopies::on(chart.object, path).unwrap_or_default();
            static_archive = Some(
                copies
                    .usable(&settings.node_name, Source::read_static(settings, &name_of(chart.object), path)),
            );
            winner = copies.copies.winner;
        }
        let mut wanted = Wanted {
            static_archive,
            access: match source {
                Source::Content(_) | Source::Static(_) => Access::default(),
                _ => self.access(spec).await?,
            },
            source,
            pin: chart.directives.chart_digest,
            values: std::mem::take(&mut self.all),
            patches: crate::patch::of_chart(chart.object)
                .map_err(|why| Failure::invalid(StatusReason::InvalidSpec, why))?,
            provenance: std::mem::take(&mut self.provenance),
            hash: String::new(),
            declared_in: self.namespace.into(),
            create_namespace: spec.create_namespace,
            take_ownership: spec.take_ownership,
            server_side: config.server_side.or(own.server_side).unwrap_or_default(),
            force_conflicts: config.force_conflicts.or(own.force_conflicts).unwrap_or(true),
            timeout: spec::timeout(&spec.timeout)?,
            policy: Policy {
                failure_policy: overriding.or(own.failure_policy).unwrap_or_default(),
                on_failure: fields::annotation(chart.object, "manifestd.io/on-failure").and_then(from_word),
                retry_now: false,
            },
            allowances: Allowances {
                replace: chart.directives.replace,
                data_loss: chart.directives.allows_data_loss,
                ignore: chart.directives.drift_ignore.clone(),
            },
            holds_lapsed_values,
            needs_proof: chart.directives.rolls_back && chart.directives.wait,
            staleness: None,
            prune_protected: chart.directives.prune == Some(true),
            undo_foreign_revisions: chart.drift_mode(settings) == DriftMode::Correct,
        };
        wanted.seal(&self.tracked);
        match (&wanted.static_archive, winner) {
            (Some(Err(_)), Some(winner)) => wanted.hash = format!("{}-{winner}", wanted.hash),
            (Some(Ok(own)), Some(winner)) if checksum_of(own) != winner => {
                let why = "this node's static archive has changed, and counts once its directories are quiet";
                wanted.staleness = Some(why.into());
            }
            _ => {}
        }
        Ok(wanted)
    }

    /// Says which of the objects that were read differs from its file: by drift, or as the file has just changed.
    pub fn lagging(
        &self,
        objects: &Objects,
        drift: DriftMode,
        chart: &Value,
        config: Option<&Value>,
    ) -> Option<String> {
        let secrets =
            self.secrets.iter().map(|secret| (Driver::Secret.resource().id_of_live(secret), Some(secret)));
        let own = [
            (crate::helm::helmchart::charts().id_of_live(chart), Some(chart)),
            (crate::helm::helmchart::configs().id_of_live(chart), config),
        ];
        own.into_iter().chain(secrets).find_map(|(id, live)| {
            let live = live.map(carried::whole);
            let file = objects.lagging_file(&id, live.as_deref(), drift)?;
            Some(format!("waiting for {file} to be applied, as {id} differs from it"))
        })
    }

    async fn add_set(&mut self, Declared { object, spec, .. }: &Declared<'_>, secret: &Marks) -> Result<()> {
        let mut variables = syntax::is_helm_controllers(object).then(|| syntax::variables(object, spec));
        if let (Some(variables), LookupScope::Cluster(cluster)) = (&mut variables, &self.scope) {
            syntax::add_api_address(cluster, spec, variables).await?;
        }
        let mut secret_entries = Values::default();
        for (key, value) in &spec.set {
            let is_secret = !secret.below(&pointer_to("/spec/set", key)).is_empty();
            let (key, value) = match &variables {
                Some(variables) => (expand(key, variables), as_helm_controller(value, variables)),
                None => (key.clone(), Ok(values::set::typed(value))),
            };
            self.all.put(&key, value.clone())?;
            if is_secret {
                secret_entries.put(&key, value.clone())?;
            }
            self.tracked.put(&key, value)?;
        }
        self.provenance.add_layer(secret_entries.tree(), &Marks::everything());
        self.layers.extend((!spec.set.is_empty()).then(|| "HelmChart set".into()));
        Ok(())
    }

    /// `secret` are places in the object that has `spec`. `overridden` are those that do not count in each of its Secrets.
    async fn add_layers(
        &mut self,
        kind: &str,
        spec: &Overrides,
        secret: &Marks,
        overridden: &[Vec<String>],
    ) -> Result<()> {
        if !spec.values_content.is_empty() {
            let name = format!("{kind} valuesContent");
            self.add(
                values::parse(&name, spec.values_content.as_bytes())?,
                name,
                true,
                &secret.below("/spec/valuesContent"),
            );
        }
        if !spec.values.is_null() {
            let name = format!("{kind} values");
            self.add(
                values::structured(&name, spec.values.clone())?,
                name,
                true,
                &secret.below("/spec/values"),
            );
        }
        for (place, entry) in
            spec.values_secrets.iter().enumerate().filter(|(_, entry)| !entry.keys.is_empty())
        {
            if entry.ignore_updates {
                // Also if the Secret is gone: the release may have values from it.
                self.all.ignore_updates(Value::Object(Default::default()));
            }
            let field = format!("the {kind}'s valuesSecrets");
            let secret = match self.fetch(Driver::Secret.resource(), &entry.name, &field).await {
                Err(failure) if entry.ignore_updates && failure.reason == StatusReason::ReferenceMissing => {
                    continue;
                }
                secret => secret?,
            };
            for key in &entry.keys {
                let name = format!("{kind} Secret {} key {}", entry.name, printable(key));
                match data(&secret, key) {
                    Some(text) => {
                        let mut layer = values::parse(&name, &text)?;
                        clear_places(&mut layer, overridden.get(place).map_or(&[], Vec::as_slice));
                        self.add(layer, name, !entry.ignore_updates, &Marks::everything());
                    }
                    None if entry.ignore_updates => {}
                    None => return Err(lacks(&entry.name, &format!("the key {key:?} that {field} names"))),
                }
            }
            self.secrets.push(secret);
        }
        Ok(())
    }

    fn add(&mut self, layer: Value, name: String, tracked: bool, secret: &Marks) {
        self.provenance.add_layer(&layer, secret);
        // In a Secret, the keys are secret data too.
        let named = |key: &String| {
            if name.contains(" Secret ") { "a key".into() } else { format!("the key {key:?}") }
        };
        self.notes.extend(values::dotted_keys(&layer).next().map(|key| {
            Note::new(
                &name,
                format!("{} has a dot, which Helm takes literally; nest it, or use spec.set", named(key)),
            )
        }));
        if tracked {
            self.tracked.merge(layer.clone());
        } else {
            self.all.ignore_updates(layer.clone());
        }
        self.all.merge(layer);
        self.layers.push(name);
    }

    pub async fn access(&mut self, spec: &Spec) -> Result<Access> {
        let mut access = Access {
            pass_credentials: spec.auth_pass_credentials,
            insecure: spec.insecure_skip_tls_verify,
            plain_http: spec.plain_http,
            namespace: self.namespace.into(),
            secrets: [&spec.auth_secret, &spec.docker_registry_secret]
                .iter()
                .flat_map(|it| it.name())
                .map(Into::into)
                .collect(),
            ..Access::default()
        };
        access.trust(spec.repo_ca.as_bytes());
        if let Some(name) = spec.repo_ca_config_map.name() {
            let map = self.fetch(Resource::config_maps(), name, "spec.repoCAConfigMap").await?;
            let entries = map["data"].as_object().into_iter().flat_map(|data| data.values());
            entries.filter_map(Value::as_str).for_each(|pem| access.trust(pem.as_bytes()));
        }
        if let Some(name) = spec.auth_secret.name() {
            let secret = self.fetch(Driver::Secret.resource(), name, "spec.authSecret").await?;
            if !access.authenticate(|key| data(&secret, key)) {
                return Err(lacks(name, "username and password, or tls.crt and tls.key"));
            }
        }
        if let Some(name) = spec.docker_registry_secret.name() {
            let secret = self.fetch(Driver::Secret.resource(), name, "spec.dockerRegistrySecret").await?;
            if !access.use_docker_config(&data(&secret, ".dockerconfigjson").unwrap_or_default()) {
                return Err(lacks(name, "a .dockerconfigjson with auths"));
            }
        }
        Ok(access)
    }

    async fn fetch(&mut self, resource: Resource, name: &str, field: &str) -> Result<Value> {
        let (kind, namespace) = (resource.kind.clone(), self.namespace);
        if !is_dns_subdomain(name) {
            return Err(Failure::invalid(
                StatusReason::InvalidSpec,
                format!("{name:?} in {field} is not a valid {kind} name"),
            ));
        }
        let path = resource.path(Some(namespace), name);
        self.referenced.push((resource, name.into()));
        let is_it = |it: &&Object| {
            (it.group(), &*it.kind, it.namespace_or_default(), &*it.name) == ("", &*kind, namespace, name)
        };
        if let Some(draft) = self.drafts.iter().find(is_it) {
            return Ok(draft.value());
        }
        let (found, lack) = match self.scope {
            LookupScope::Cluster(cluster) => (cluster.get(&path).await?, "does not exist; create it"),
            LookupScope::Files(all) => {
                (all.iter().find(is_it).map(Object::value), "is in none of the files; name one that has it")
            }
        };
        found.ok_or_else(|| {
            Failure::retry(
                StatusReason::ReferenceMissing,
                format!("the {kind} {namespace}/{name} of {field} {lack}"),
            )
        })
    }
}

/// The config has the last word, if it says anything.
fn holds_lapsed_values(chart: &Declared<'_>, config: Option<&Value>) -> Result<bool> {
    let Some(config) = config.filter(|it| fields::annotation(it, "manifestd.io/lapsed-values").is_some())
    else {
        return Ok(chart.directives.holds_lapsed_values);
    };
    let directives = Directives::read(&config["metadata"]);
    Ok(directives
        .map_err(|why| Failure::invalid(StatusReason::InvalidSpec, why).during("the HelmChartConfig"))?
        .holds_lapsed_values)
}

fn lacks(secret: &str, what: &str) -> Failure {
    Failure::retry(StatusReason::ReferenceMissing, format!("the Secret {secret} lacks {what}"))
}

fn data(secret: &Value, key: &str) -> Option<Vec<u8>> {
    // Only a file has `stringData`, or line breaks in `data`.
    let plain = secret["stringData"][key].as_str().map(Into::into);
    plain.or_else(|| BASE64_STANDARD.decode(secret["data"][key].as_str()?.replace(['\r', '\n'], "")).ok())
}
