//! The paths in one kustomization, or in the configuration of one built-in plugin.

use serde_json::Value;

use crate::fill::with_stand_ins;
use crate::{ParseError, decode};

/// What kustomize looks for in a folder.
pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Of a kustomization, or a plugin's configuration.
const LARGEST: usize = 1 << 20;
const NO_CHARTS: &str = "it asks for a Helm chart, which a build cannot render; declare that in a HelmChart";

/// What a build takes a file for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Kustomization,
    /// Objects.
    Resource,
    /// The configuration of a generator, a transformer or a validator.
    Plugin,
    /// Any other YAML, such as a patch.
    Yaml,
    /// It goes into a ConfigMap, and may hold anything.
    Data,
    /// It goes into a Secret.
    SecretData,
}

impl Role {
    pub fn is_yaml(self) -> bool {
        !matches!(self, Self::Data | Self::SecretData)
    }
}

#[derive(Debug, Default)]
pub(super) struct References {
    /// As written. A `Resource` or a `Plugin` may be a folder.
    pub paths: Vec<(String, Role)>,
    /// What no build can do here, with the way out.
    pub refusal: Option<String>,
    pub is_component: bool,
    pub name_prefixes: Vec<String>,
    pub name_suffixes: Vec<String>,
    /// The `literals` of its secret generators.
    pub secret_literals: Vec<String>,
}

pub(super) fn documents(bytes: &[u8]) -> Result<Vec<Value>, ParseError> {
    if bytes.len() > LARGEST {
        let message =
            format!("it is larger than the limit of {} MiB; move its patches into files", LARGEST >> 20);
        return Err(ParseError { position: None, message });
    }
    let text = decode::strictly(bytes)?;
    crate::documents(&with_stand_ins(&text)).map_err(|error| error.explained_by(&text))
}

/// False for an object that only shares the file name, as Flux's `Kustomization` often does.
pub fn is_kustomization(bytes: &[u8]) -> bool {
    let Ok(documents) = documents(bytes) else {
        return !decode::leniently(bytes).contains("apiVersion: kustomize.toolkit.fluxcd.io/");
    };
    let is_object = |document: &Value| {
        let is_foreign = |version: &str| !version.starts_with("kustomize.config.k8s.io");
        document["apiVersion"].as_str().is_some_and(is_foreign) && document["metadata"]["name"].is_string()
    };
    !documents.first().is_some_and(is_object)
}

/// Go reads field names in any case.
fn field<'a>(parent: &'a Value, name: &str) -> &'a Value {
    let found =
        parent.as_object().and_then(|fields| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)));
    found.map_or(&Value::Null, |(_, value)| value)
}

/// The items of a list, or a lone value.
fn items<'a>(parent: &'a Value, name: &str) -> &'a [Value] {
    match field(parent, name) {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn texts<'a>(parent: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    items(parent, name).iter().filter_map(Value::as_str).filter(|text| !text.is_empty())
}

/// Some lists take a document in the place of a path.
fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.trim_start().starts_with('{')
}

impl References {
    pub fn of_kustomization(document: &Value) -> Self {
        let mut all = Self { is_component: field(document, "kind") == "Component", ..Self::default() };
        all.name_prefixes.extend(texts(document, "namePrefix").map(String::from));
        all.name_suffixes.extend(texts(document, "nameSuffix").map(String::from));
        for name in ["resources", "bases", "components"] {
            all.add(document, name, Role::Resource);
        }
        for name in ["crds", "configurations", "patchesStrategicMerge"] {
            all.add(document, name, Role::Yaml);
        }
        for name in ["openapi", "patches", "patchesJson6902", "replacements"] {
            items(document, name).iter().for_each(|entry| all.add(entry, "path", Role::Yaml));
        }
        items(document, "configMapGenerator").iter().for_each(|entry| all.add_generator(entry, Role::Data));
        items(document, "secretGenerator")
            .iter()
            .for_each(|entry| all.add_generator(entry, Role::SecretData));
        for name in ["generators", "transformers", "validators"] {
            all.add(document, name, Role::Plugin);
            for inline in texts(document, name).filter(|entry| is_inline(entry)) {
                crate::documents(inline).unwrap_or_default().iter().for_each(|plugin| all.add_plugin(plugin));
            }
        }
        if ["helmCharts", "helmChartInflationGenerator"].iter().any(|name| !items(document, name).is_empty())
        {
            all.refusal = Some(NO_CHARTS.into());
        }
        all
    }

    pub fn of_plugins(documents: &[Value]) -> Self {
        let mut all = Self::default();
        documents.iter().for_each(|plugin| all.add_plugin(plugin));
        all
    }

    fn add(&mut self, parent: &Value, name: &str, role: Role) {
        self.paths
            .extend(texts(parent, name).filter(|entry| !is_inline(entry)).map(|path| (path.into(), role)));
    }

    fn add_generator(&mut self, generator: &Value, role: Role) {
        self.add(generator, "env", role);
        self.add(generator, "envs", role);
        for source in texts(generator, "files") {
            let path = source.split_once('=').map_or(source, |(_key, path)| path);
            self.paths.push((path.into(), role));
        }
        if role == Role::SecretData {
            self.secret_literals.extend(texts(generator, "literals").map(String::from));
        }
    }

    fn add_plugin(&mut self, plugin: &Value) {
        if plugin["apiVersion"].as_str().is_some_and(|version| version != "builtin") {
            let kind = crate::text::brief(plugin["kind"].as_str().unwrap_or_default(), 100);
            self.refusal =
                Some(format!("{kind} is a plugin, and a build runs none; list its output as a resource"));
            return;
        }
        match plugin["kind"].as_str().unwrap_or_default() {
            "ConfigMapGenerator" => self.add_generator(plugin, Role::Data),
            "SecretGenerator" => self.add_generator(plugin, Role::SecretData),
            "HelmChartInflationGenerator" => self.refusal = Some(NO_CHARTS.into()),
            "PatchTransformer" | "PatchJson6902Transformer" => self.add(plugin, "path", Role::Yaml),
            "PatchStrategicMergeTransformer" => self.add(plugin, "paths", Role::Yaml),
            "ValueAddTransformer" => self.add(plugin, "targetFilePath", Role::Yaml),
            "ReplacementTransformer" => {
                items(plugin, "replacements").iter().for_each(|entry| self.add(entry, "path", Role::Yaml));
            }
            _ => {
                self.name_prefixes.extend(texts(plugin, "prefix").map(String::from));
                self.name_suffixes.extend(texts(plugin, "suffix").map(String::from));
            }
        }
    }

    /// For a text that does not parse: each of its words may be a path.
    pub fn guessed_from(bytes: &[u8]) -> Self {
        let text = decode::leniently(&bytes[..bytes.len().min(LARGEST)]);
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default());
        let words = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "[]{},\"'=".contains(c)));
        // What lies in its own folder is covered anyway.
        let paths = words.filter_map(|word| Some((word[word.find("../")?..].to_owned(), Role::Resource)));
        Self { paths: paths.collect(), ..Self::default() }
    }
}
