//! What the URL and the headers of a request ask for.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use percent_encoding::percent_decode_str;

use super::Key;
use super::kinds::{Kind, Kinds};
use super::refusal::Refusal;
use super::selector::Selector;
use super::store::Form;

pub enum Route<'a> {
    /// `/version`, or a discovery document.
    Document(&'a str),
    Objects(Box<Call>),
}

pub struct Call {
    pub kind: Arc<Kind>,
    /// The name is empty for a collection, and the namespace for one that spans them all.
    pub key: Key,
    pub is_status: bool,
    pub form: Form,
    pub query: Query,
}

#[derive(Default)]
pub struct Query {
    pub selector: Selector,
    pub watch: bool,
    pub bookmarks: bool,
    pub timeout: Option<Duration>,
    pub version: Option<u64>,
    pub limit: Option<usize>,
    pub continue_token: Option<String>,
    pub manager: Option<String>,
    pub force: bool,
    pub dry_run: bool,
    pub is_strict: bool,
}

impl<'a> Route<'a> {
    pub fn of(request: &'a http::Request<Bytes>, kinds: &Kinds) -> Result<Self, Refusal> {
        let path = request.uri().path();
        let steps: Vec<_> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match &steps[..] {
            ["api", version, rest @ ..] if !rest.is_empty() => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => (*group, *version, rest),
            _ => return Ok(Self::Document(path)),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, is_status) = match rest {
            [plural] => (plural, "", false),
            [plural, name] => (plural, *name, false),
            [plural, name, "status"] => (plural, *name, true),
            _ => return Err(Refusal::no_such_path()),
        };
        let kind = kinds.at(group, version, plural).ok_or_else(Refusal::no_such_path)?;
        let is_in_scope =
            if namespace.is_empty() { !kind.is_namespaced || name.is_empty() } else { kind.is_namespaced };
        if !is_in_scope || (is_status && !kind.has_status) {
            return Err(Refusal::no_such_path());
        }
        let accepted = request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
        let wants_metadata = accepted.is_some_and(|accepted| accepted.contains("as=PartialObjectMetadata"));
        Ok(Self::Objects(Box::new(Call {
            key: Key::new(group, &kind.name, namespace, &percent_decode_str(name).decode_utf8_lossy()),
            kind,
            is_status,
            form: if wants_metadata { Form::Metadata } else { Form::Whole },
            query: Query::parse(request.uri().query().unwrap_or_default())?,
        })))
    }
}

impl Query {
    fn parse(text: &str) -> Result<Self, Refusal> {
        let mut query = Self::default();
        for (name, value) in text.split('&').filter_map(|pair| pair.split_once('=')) {
            let value = value.replace('+', " ");
            let value = percent_decode_str(&value).decode_utf8_lossy();
            let is_on = matches!(&*value, "true" | "1");
            match name {
                "labelSelector" => query.selector.add_labels(&value)?,
                "fieldSelector" => query.selector.add_fields(&value)?,
                "watch" => query.watch = is_on,
                "allowWatchBookmarks" => query.bookmarks = is_on,
                "timeoutSeconds" => query.timeout = value.parse().ok().map(Duration::from_secs),
                "resourceVersion" => query.version = value.parse().ok(),
                "limit" => query.limit = value.parse().ok().filter(|limit| *limit > 0),
                "continue" if !value.is_empty() => query.continue_token = Some(value.into()),
                "fieldManager" => query.manager = Some(value.into()),
                "force" => query.force = is_on,
                "dryRun" => query.dry_run = true,
                "fieldValidation" => query.is_strict = value == "Strict",
                "sendInitialEvents" => return Err(Refusal::bad_request("the model has no streaming lists")),
                _ => {}
            }
        }
        Ok(query)
    }
}
