//! Finds the container images that objects name. Pure.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cluster::fields;
use crate::manifest::{Object, kinds};
use crate::redact::credentials;

#[derive(Default)]
pub struct Images {
    /// In a field that is meant for one.
    pub declared: BTreeSet<String>,
    /// Other text that looks like one, as operators take theirs from arguments, variables and ConfigMaps.
    pub guessed: BTreeSet<String>,
}

impl Images {
    pub fn of(objects: &[Object]) -> Self {
        let mut images = Self::default();
        for object in objects.iter().filter(|it| !it.is(kinds::CRD)) {
            let mut value = object.value();
            images.find_declared(&value);
            // A chart's values count where they are rendered, and a guess must not print a secret.
            if [kinds::SECRET, kinds::HELM_CHART, kinds::HELM_CHART_CONFIG]
                .into_iter()
                .any(|it| object.is(it))
            {
                continue;
            }
            value["metadata"].take();
            let credentials = credentials::in_object(&value);
            let is_secret = |pointer: &str, leaf: &Value| {
                credentials.cover(pointer) || object.secrets.as_ref().is_some_and(|it| it.cover(leaf))
            };
            images.guess(&value, "", "", &is_secret);
        }
        images.guessed = &images.guessed - &images.declared;
        images
    }

    /// In a pod's spec wherever that stands, and where a custom resource names one for its operator.
    fn find_declared(&mut self, value: &Value) {
        let containers =
            ["containers", "initContainers", "ephemeralContainers"].map(|key| fields::items(&value[key]));
        let named = containers.into_iter().flatten().chain([&value["spec"]]).map(|it| &it["image"]);
        let mounted = fields::items(&value["volumes"]).iter().map(|volume| &volume["image"]["reference"]);
        let texts = named.chain(mounted).filter_map(Value::as_str).map(str::trim);
        self.declared.extend(texts.filter(|it| !it.is_empty()).map(Into::into));
        let children = value.as_object().into_iter().flat_map(|map| map.values()).chain(fields::items(value));
        children.for_each(|child| self.find_declared(child));
    }

    /// `key` is what `value` stands behind: its field, the name of its variable, or the argument before it.
    fn guess(&mut self, value: &Value, key: &str, pointer: &str, is_secret: &dyn Fn(&str, &Value) -> bool) {
        match value {
            Value::String(text) if !is_secret(pointer, value) => self.guess_in_text(key, text),
            Value::Array(items) => {
                let mut before = key;
                for (index, item) in items.iter().enumerate() {
                    self.guess(item, before, &format!("{pointer}/{index}"), is_secret);
                    before =
                        item.as_str().filter(|it| it.starts_with('-') && !it.contains('=')).unwrap_or(key);
                }
            }
            Value::Object(map) => {
                let parts = ["registry", "repository", "image", "tag"];
                let is_open =
                    |part: &&str| !is_secret(&crate::manifest::pointer_to(pointer, part), &value[*part]);
                let whole = in_parts(value, key).filter(|_| parts.iter().all(is_open));
                for (field, inner) in
                    map.iter().filter(|(it, _)| whole.is_none() || !parts.contains(&it.as_str()))
                {
                    let name = value["name"].as_str().filter(|_| field == "value").unwrap_or(field);
                    self.guess(inner, name, &crate::manifest::pointer_to(pointer, field), is_secret);
                }
                self.guessed.extend(whole);
            }
            _ => {}
        }
    }

    fn guess_in_text(&mut self, key: &str, text: &str) {
        let mut before = key;
        let words = text.split(|c: char| c.is_whitespace() || "=,;\"'`()[]{}<>\\".contains(c));
        for word in words.filter(|word| !matches!(*word, "" | ":" | "-")) {
            let is_key = before == key || before.starts_with('-') || before.ends_with(':');
            // In prose, any word can follow "image".
            let is_announced = names_image(before) && (is_key || word.contains([':', '/']));
            if is_image(word, is_announced) {
                self.guessed.insert(word.into());
            }
            before = word;
        }
    }
}

/// As in `image: {repository: acme/app, tag: v1}`, or `{image: acme/app, tag: v1}`.
fn in_parts(map: &Value, key: &str) -> Option<String> {
    let name = map["image"].as_str().or(map["repository"].as_str().filter(|_| names_image(key)))?;
    let registry = map["registry"].as_str().filter(|it| !it.is_empty()).map(|it| format!("{it}/"));
    let whole = format!("{}{name}:{}", registry.unwrap_or_default(), map["tag"].as_str()?);
    is_image(&whole, true).then_some(whole)
}

/// Such as `image:`, `--reloader-image`, `sidecarImage` and `RELATED_IMAGE_PROXY`.
fn names_image(key: &str) -> bool {
    let key = key.trim_end_matches(':').to_lowercase();
    key.ends_with("image") || key.ends_with("images") || key.starts_with("related_image")
}

/// Whether `word` has the form of a reference, and more of one than other words have by chance.
fn is_image(word: &str, is_announced: bool) -> bool {
    let (rest, digest) =
        word.split_once("@sha256:").map_or((word, None), |(rest, digest)| (rest, Some(digest)));
    let (name, tag) = match rest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (rest, None),
    };
    let (host, path) = match name.split_once('/') {
        Some((first, path)) if first.contains(['.', ':']) || first == "localhost" => (Some(first), path),
        _ => (None, name),
    };
    let is_word = |text: &str, is_letter: fn(&char) -> bool| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| is_letter(&c) || c.is_ascii_digit() || "._-".contains(c))
    };
    let is_host = |host: &str| {
        let (name, port) = host.split_once(':').unwrap_or((host, "443"));
        is_word(name, char::is_ascii_lowercase) && port.parse::<u16>().is_ok()
    };
    let is_reference = host.is_none_or(is_host)
        && path.split('/').all(|part| is_word(part, char::is_ascii_lowercase))
        && path.contains(|c: char| c.is_ascii_lowercase())
        && tag.is_none_or(|tag| is_word(tag, char::is_ascii_alphabetic))
        && digest.is_none_or(|hex| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let is_version =
        |tag: &str| tag == "latest" || tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let is_plain_word = matches!(word, "true" | "false" | "null" | "none");
    is_reference
        && (digest.is_some()
            || (host.is_some() && tag.is_some())
            || (path.contains('/') && tag.is_some_and(is_version))
            || (is_announced && !is_plain_word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::object_of;

    fn guessed(kind: &str, spec: Value) -> Vec<String> {
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "data": spec});
        Images::of(&[object_of(&object).unwrap()]).guessed.into_iter().collect()
    }

    #[test]
    fn an_image_is_guessed_wherever_an_operator_takes_one() {
        let pinned = format!("app@sha256:{}", "ab".repeat(32));
        for (spec, image) in [
            (json!({"args": ["--reloader=quay.io/acme/reloader:v0.82.0"]}), "quay.io/acme/reloader:v0.82.0"),
            (json!({"args": ["--helper-image", "busybox:1.36"]}), "busybox:1.36"),
            (json!({"args": ["--engine", "longhornio/engine:v1.7.2"]}), "longhornio/engine:v1.7.2"),
            (json!({"env": [{"name": "PROXY_IMAGE", "value": "acme/proxy"}]}), "acme/proxy"),
            (
                json!({"env": [{"name": "A", "value": "registry.test:5000/a:edge"}]}),
                "registry.test:5000/a:edge",
            ),
            (json!({"pod.yaml": "spec:\n  containers:\n  - image: busybox\n    name: helper\n"}), "busybox"),
            (json!({"config.json": r#"{"image":"nginx:1.27","port":"80"}"#}), "nginx:1.27"),
            (json!({"image": {"registry": "r.test", "repository": "acme/a", "tag": "1"}}), "r.test/acme/a:1"),
            (json!({"any": pinned}), &pinned),
        ] {
            assert_eq!(guessed("ConfigMap", spec), [image]);
        }
    }

    #[test]
    fn addresses_paths_and_secrets_are_not() {
        let words = [
            "https://charts.test/acme/a:1",
            "db.default.svc:5432",
            "redis:6379",
            "/var/run/a.sock:1",
            "10.0.0.0/8:53",
            "cert-manager.io/v1",
            "user:hunter2@db.test/a:1",
            "--pull-image=true",
            "this image is large",
            "2024/01/02:12",
        ];
        assert_eq!(guessed("ConfigMap", json!({"args": words})), [""; 0]);
        assert_eq!(guessed("ConfigMap", json!({"password": "acme/hunter:2"})), [""; 0]);
        assert_eq!(guessed("Secret", json!({"a": "acme/hunter:2"})), [""; 0]);
    }
}
