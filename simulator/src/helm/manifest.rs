//! Renders a chart into its manifest and its hooks, and reads a manifest back.

use manifestd::host::PostRenderer;
use serde_json::{Value, json};

use super::chart::Chart;
use super::process::Abort;
use super::template;
use crate::api::{items, members, take, text};

/// Tells helm which template a document came from, once the post-renderer has returned it.
const FILE_NAME: &str = "postrenderer.helm.sh/postrender-filename";
/// Helm's order of the kinds that the model serves. Other kinds follow, by name.
const INSTALL_ORDER: [&str; 15] = [
    "Namespace",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Service",
    "Pod",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "Job",
    "APIService",
];

/// The place of a kind in an install. `None` for one that helm does not know.
pub fn install_rank(kind: &str) -> Option<usize> {
    INSTALL_ORDER.iter().position(|known| *known == kind)
}

pub struct Rendered {
    pub manifest: String,
    /// As they are kept in a release.
    pub hooks: Vec<Value>,
    /// Those that were given, without the chart's defaults.
    pub values: Value,
}

struct Document {
    path: String,
    text: String,
    object: Value,
}

impl Rendered {
    pub fn of(
        chart: &Chart,
        name: &str,
        namespace: &str,
        values: &[u8],
        post_renderer: Option<PostRenderer<'_>>,
    ) -> Result<Self, Abort> {
        let values = parse_values(values)?;
        let mut documents = Vec::new();
        for (path, output) in render(chart, name, namespace, &values)? {
            for text in split(&output) {
                let object = parse(text).map_err(|error| format!("YAML parse error on {path}: {error}"))?;
                documents.push(Document { path: path.clone(), text: text.into(), object });
            }
        }
        if let Some(post_renderer) = post_renderer {
            documents = post_render(documents, post_renderer)?;
        }
        documents.sort_by_cached_key(|document| {
            let kind = text(&document.object["kind"]);
            (install_rank(kind).unwrap_or(usize::MAX), kind.to_owned())
        });
        let mut rendered = Self { manifest: String::new(), hooks: Vec::new(), values };
        for document in documents {
            match hook(&document) {
                Some(hook) => rendered.hooks.push(hook),
                None => rendered.manifest += &with_source(&document.path, &document.text),
            }
        }
        Ok(rendered)
    }

    /// What `helm template --skip-tests` prints.
    pub fn with_hooks(self) -> String {
        let hooks =
            self.hooks.iter().filter(|hook| !items(&hook["events"]).iter().any(|event| event == "test"));
        hooks
            .fold(self.manifest, |all, hook| all + &with_source(text(&hook["path"]), text(&hook["manifest"])))
    }
}

fn with_source(path: &str, text: &str) -> String {
    format!("---\n# Source: {path}\n{text}\n")
}

/// What `helm template --debug` prints for a chart that does not yield valid YAML.
pub fn whole_files(chart: &Chart, name: &str, namespace: &str, values: &[u8]) -> Result<String, Abort> {
    let files = render(chart, name, namespace, &parse_values(values)?)?;
    let filled = files.iter().filter(|(_, output)| !output.trim().is_empty());
    Ok(filled.map(|(path, output)| with_source(path, output)).collect())
}

fn parse_values(values: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(values).map_err(|error| format!("failed to parse values: {error}"))
}

/// The path and the output of each template.
fn render(
    chart: &Chart,
    name: &str,
    namespace: &str,
    values: &Value,
) -> Result<Vec<(String, String)>, String> {
    let mut scope = json!({
        "Values": chart.defaults,
        "Capabilities": {"APIVersions": chart.api_versions},
        "Release": {"Name": name, "Namespace": namespace},
        "Chart": {"Name": chart.metadata["name"], "Version": chart.metadata["version"]},
    });
    json_patch::merge(&mut scope["Values"], values);
    let mut files = Vec::new();
    for (path, template) in chart.files.iter().filter(|(path, _)| path.starts_with("templates/")) {
        let path = format!("{}/{path}", text(&chart.metadata["name"]));
        let output = match path.rsplit('/').next().unwrap_or_default() {
            file if file.starts_with('_') || file == "NOTES.txt" => continue,
            // The templates that the agent adds are beyond the model, which knows only what they print.
            // When its probe finds nothing, the agent compares whole renders.
            "manifestd-set.yaml" | "manifestd-probe.yaml" => continue,
            "manifestd-stop.yaml" => "[".into(),
            _ => template::render(&path, template, &scope)?,
        };
        files.push((path, output));
    }
    files.sort();
    Ok(files)
}

/// Helm 4 passes hooks to the post-renderer too.
fn post_render(documents: Vec<Document>, post_renderer: PostRenderer<'_>) -> Result<Vec<Document>, Abort> {
    let mut given = Vec::new();
    for Document { path, mut object, .. } in
        documents.into_iter().filter(|it| it.object["metadata"].is_object())
    {
        object["metadata"]["annotations"][FILE_NAME] = path.into();
        given.push(yaml(&object));
    }
    let returned = post_renderer(&given.join("---\n")).map_err(Abort::PostRenderer)?;
    let mut documents = Vec::new();
    for mut object in objects(&returned)? {
        let annotations = &mut object["metadata"]["annotations"];
        let path = text(&take(annotations, FILE_NAME)).to_owned();
        if members(annotations).next().is_none() {
            take(&mut object["metadata"], "annotations");
        }
        documents.push(Document { path, text: yaml(&object).trim_end().into(), object });
    }
    documents.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(documents)
}

/// Each field on a line, as JSON, which every version of YAML reads alike.
fn yaml(object: &Value) -> String {
    members(object).map(|(name, value)| format!("{name}: {value}\n")).collect()
}

fn hook(Document { path, text: manifest, object }: &Document) -> Option<Value> {
    let annotations = &object["metadata"]["annotations"];
    let list = |key: &str| Some(annotations[key].as_str()?.split(',').map(str::trim).collect::<Vec<_>>());
    let mut hook = json!({"name": object["metadata"]["name"], "kind": object["kind"], "path": path,
        "manifest": manifest, "events": list("helm.sh/hook")?, "last_run": {"phase": ""}});
    if let Some(policies) = list("helm.sh/hook-delete-policy") {
        hook["delete_policies"] = policies.into();
    }
    if let Ok(weight) = text(&annotations["helm.sh/hook-weight"]).parse::<i64>() {
        hook["weight"] = weight.into();
    }
    Some(hook)
}

fn split(stream: &str) -> impl Iterator<Item = &str> {
    stream
        .trim_start()
        .trim_start_matches("---")
        .split("\n---")
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn parse(document: &str) -> Result<Value, String> {
    serde_yaml::from_str(document).map_err(|error| format!("error converting YAML to JSON: yaml: {error}"))
}

/// The objects of a manifest, in its order.
pub fn objects(manifest: &str) -> Result<Vec<Value>, String> {
    let mut objects = split(manifest).map(parse).collect::<Result<Vec<_>, _>>()?;
    objects.retain(Value::is_object);
    Ok(objects)
}
