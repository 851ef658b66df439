//! The verbs of the API.

use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};

use super::error::ApiError;
use super::filter::Filter;
use super::handle::{JSON, TEXT};
use super::id::escape;
use super::{Cluster, MANAGER, ONLY_IF_ABSENT, fields, transport};

const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

impl Cluster {
    /// Like `get`, but a missing object is an error.
    pub async fn read(&self, path: &str) -> Result<Value, ApiError> {
        transport::send(self, Method::GET, path, JSON, Bytes::new()).await
    }

    /// For a pod's log.
    pub async fn read_text(&self, path: &str) -> Result<String, ApiError> {
        Ok(self.accepting(TEXT).read(path).await?.as_str().unwrap_or_default().into())
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        absent_is_none(self.read(path).await)
    }

    /// Every object at `collection` that passes `filter`.
    pub async fn list(&self, collection: &str, filter: &Filter) -> Result<Vec<Value>, ApiError> {
        let mut query = format!("{collection}?limit={}", filter.page_size());
        for (key, selector) in [("labelSelector", &filter.labels), ("fieldSelector", &filter.fields)] {
            query.extend(selector.as_ref().map(|selector| format!("&{key}={}", escape(selector))));
        }
        let reader = self.accepting(if filter.metadata_only { METADATA_LIST } else { JSON });
        let version = if filter.from_cache { "&resourceVersion=0" } else { "" };
        let mut items = Vec::new();
        let mut path = format!("{query}{version}");
        loop {
            let mut page = reader.read(&path).await?;
            if let Some(Value::Array(more)) = page.get_mut("items") {
                items.append(more);
            }
            match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => path = format!("{query}&continue={}", escape(token)),
                None => return Ok(items),
            }
        }
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value, ApiError> {
        self.write(Method::POST, collection, MANAGER, JSON, object).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.replace_as(path, MANAGER, object).await
    }

    pub async fn replace_as(&self, path: &str, manager: &str, object: &Value) -> Result<Value, ApiError> {
        self.write(Method::PUT, path, manager, JSON, object).await
    }

    /// A JSON patch if `patch` is a list, else a merge patch.
    pub async fn patch(&self, path: &str, manager: &str, patch: &Value) -> Result<Value, ApiError> {
        let media =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.write(Method::PATCH, path, manager, media, patch).await
    }

    /// Server-side apply, forced.
    pub async fn apply(&self, path: &str, manager: &str, object: &Value) -> Result<Value, ApiError> {
        // Validation would parse the body twice, to find duplicate keys. Unknown fields are refused either way.
        let forced = format!("{path}?force=true&fieldValidation=Ignore");
        let send = |body| self.write(Method::PATCH, &forced, manager, "application/apply-patch+yaml", body);
        let mut unversioned;
        match send(object).await {
            // An aggregated server such as Calico's refuses a version on a new object. A look has to do instead.
            Err(error) if fields::version(object) == ONLY_IF_ABSENT && error.may_be_about_a_version() => {
                if !matches!(self.metadata_only().get(path).await, Ok(None)) {
                    return Err(error);
                }
                unversioned = object.clone();
                fields::remove(&mut unversioned, "/metadata/resourceVersion");
                send(&unversioned).await
            }
            answer => answer,
        }
    }

    /// Deletes the object if it still has `uid` and, if given, `version`. Its dependents go in the background.
    /// Returns the object if finalizers hold it.
    pub async fn delete(
        &self,
        path: &str,
        uid: &str,
        version: Option<&str>,
    ) -> Result<Option<Value>, ApiError> {
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid, "resourceVersion": version},
            "dryRun": self.1.dry_run.then_some(["All"]),
        });
        let answer = absent_is_none(
            transport::send(self, Method::DELETE, path, JSON, options.to_string().into()).await,
        )?;
        Ok(answer.filter(fields::is_terminating))
    }

    pub(super) async fn write(
        &self,
        method: Method,
        path: &str,
        manager: &str,
        media: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let dry_run = if self.1.dry_run { "&dryRun=All" } else { "" };
        transport::send(
            self,
            method,
            &format!("{path}{joint}fieldManager={manager}{dry_run}"),
            media,
            encode(body),
        )
        .await
    }
}

/// JSON that is also YAML: the server reads an apply as YAML, which allows these characters only escaped.
pub fn encode(body: &Value) -> Bytes {
    let json = serde_json::to_string(body).unwrap_or_default();
    let is_special = crate::text::is_special_in_yaml;
    if (json.is_ascii() && !json.contains('\x7f')) || !json.contains(is_special) {
        return json.into();
    }
    let escaped = |c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escaped).collect::<String>().into()
}

fn absent_is_none(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
