//! Lists: of the present, of the lagging cache, or of the moment at which a first page was read.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::json;
use tokio::time::Instant;

use super::Key;
use super::refusal::Refusal;
use super::request::Call;
use super::store::{Form, State, Stored, is_within};

impl State {
    pub(super) fn list(&self, call: &Call) -> Result<Bytes, Refusal> {
        let Call { kind, query, .. } = call;
        let is_cached = query.version == Some(0);
        let (version, after) = match &query.continue_token {
            Some(token) => self.resume(call, token).map(|(version, key)| (version, Some(key)))?,
            None if is_cached => (self.cached_version(), None),
            None => (self.version, None),
        };
        let mut page = self.selected_at(call, version);
        page.retain(|(key, _)| after.as_ref().is_none_or(|after| *key > after));
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if let Some(limit) = query.limit.filter(|limit| !is_cached && *limit < page.len()) {
            page.truncate(limit);
            let (last, _) = page[limit - 1];
            metadata["continue"] = format!("{version}_{}_{}", last.namespace, last.name).into();
        }
        let (api_version, name, form) = match call.form {
            Form::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata", Form::Metadata),
            _ if kind.is_custom => (&*kind.api_version, &*kind.name, Form::Whole),
            _ => (&*kind.api_version, &*kind.name, Form::Untyped),
        };
        let head =
            format!(r#"{{"kind":"{name}List","apiVersion":"{api_version}","metadata":{metadata},"items":["#);
        let mut body = head.into_bytes();
        for (index, (_, stored)) in page.iter().enumerate() {
            if index > 0 {
                body.push(b',');
            }
            body.extend_from_slice(&stored.json(kind, form));
        }
        body.extend_from_slice(b"]}");
        Ok(body.into())
    }

    /// The version of the first page, and the last key that was sent.
    fn resume(&self, call: &Call, token: &str) -> Result<(u64, Key), Refusal> {
        let malformed = || Refusal::bad_request("continue key is not valid");
        let [version, namespace, name] = token.splitn(3, '_').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        let version = version.parse().map_err(|_| malformed())?;
        if version < self.oldest_version() {
            return Err(Refusal::expired(version, self.oldest_version()));
        }
        Ok((version, Key::new(&call.key.group, &call.key.kind, namespace, name)))
    }

    /// How far the server's cache has come.
    pub(super) fn cached_version(&self) -> u64 {
        let now = Instant::now();
        self.oldest_version() + self.changes.partition_point(|change| change.visible_at <= now) as u64
    }

    /// The objects that `call` selects, as they were at `version`.
    pub(super) fn selected_at<'a>(&'a self, call: &'a Call, version: u64) -> Vec<(&'a Key, &'a Arc<Stored>)> {
        let (kind, namespace) = (call.kind.id(), &call.key.namespace);
        let mut objects: BTreeMap<_, _> = self.of_kind(kind, namespace).collect();
        for change in self.changes_after(version).rev().filter(|it| is_within(&it.key, kind, namespace)) {
            match &change.before {
                Some(before) => objects.insert(&change.key, before),
                None => objects.remove(&change.key),
            };
        }
        objects.into_iter().filter(|(_, stored)| call.query.selector.matches(&stored.value)).collect()
    }
}
