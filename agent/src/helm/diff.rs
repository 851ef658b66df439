//! What a draft HelmChart would change in its release.

use serde_json::Value;

use super::Charts;
use super::controller::configs;
use super::failure::{Failure, Result};
use super::inputs::{Declared, Reader, namespace, target_namespace};
use super::release::{Contents, Item, Release};
use crate::cluster::{ObjectId, fields};
use crate::manifest::kinds;
use crate::redact::{MASK, Redactor};

/// One object of a release, as rendered now and as it would be. Values and Secret data are masked.
pub struct RenderedChange {
    pub id: ObjectId,
    /// `None` if it would be created.
    pub before: Option<Value>,
    /// `None` if the chart would no longer have it.
    pub after: Option<Value>,
}

impl Charts {
    /// Renders `chart` in a dry run against the cluster. Without a draft `config`, the cluster's is used.
    pub async fn diff(&self, chart: &Value, config: Option<&Value>) -> Result<Vec<RenderedChange>, String> {
        self.render_changes(chart, config).await.map_err(|failure| failure.message)
    }

    async fn render_changes(&self, object: &Value, config: Option<&Value>) -> Result<Vec<RenderedChange>> {
        let (context, helm) = self.parts();
        let (cluster, name, home) = (&context.cluster, fields::name(object), namespace(object));
        let chart = Declared::read(object)?;
        let config = match config {
            Some(draft) => Some(draft.clone()),
            None => cluster.get(&configs().path(Some(home), name)).await?,
        };
        let wanted = Reader::new(cluster, home).read(&chart, config.as_ref(), &context.settings).await?;
        let release = Release {
            cluster: cluster.clone(),
            helm: helm.until(context.shutdown.clone()),
            name: name.into(),
            namespace: target_namespace(object).into(),
            driver: chart.spec.driver,
        };
        let history = release.history().await?;
        if history.is_deployed_at(&wanted) {
            return Ok(Vec::new());
        }
        let redactor = release.redactor(&history, &wanted).await;
        let rendered = release
            .render(&history, &wanted)
            .await
            .map_err(|failure: Failure| failure.redacted(&redactor))?;
        let (before, after) =
            (release.stored_contents(&history).await?, release.contents(&rendered.manifest()).await?);
        Ok(changes(&before, &after, &redactor))
    }
}

fn changes(before: &Contents, after: &Contents, redactor: &Redactor) -> Vec<RenderedChange> {
    let body = |contents: &Contents, id: &ObjectId| {
        contents.items.iter().find(|item| item.id == *id).map(|item| item.object.clone())
    };
    let dropped = before.items.iter().filter(|item| !after.contains(&item.id));
    let change = |Item { id, .. }: &Item| {
        let (old, new) = (body(before, id), body(after, id));
        let masked = |side: &Option<Value>, other: &Option<Value>, when| {
            let mut side = side.clone()?;
            for (key, part) in side
                .as_object_mut()?
                .iter_mut()
                .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind"))
            {
                let all = id.is(kinds::SECRET) && matches!(key.as_str(), "data" | "stringData");
                mask(part, other.as_ref().and_then(|other| other.get(key)), &Masking { redactor, all, when });
            }
            Some(side)
        };
        (old != new).then(|| RenderedChange {
            id: id.clone(),
            before: masked(&old, &new, "before"),
            after: masked(&new, &old, "after"),
        })
    };
    after.items.iter().chain(dropped).filter_map(change).collect()
}

struct Masking<'a> {
    redactor: &'a Redactor,
    /// Not only what holds a chart value.
    all: bool,
    when: &'a str,
}

/// A masked value that differs from `other` says so, or the change would not show.
fn mask(value: &mut Value, other: Option<&Value>, how: &Masking) {
    match value {
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, inner)| mask(inner, other.and_then(|o| o.get(key)), how))
        }
        Value::Array(list) => list
            .iter_mut()
            .enumerate()
            .for_each(|(at, inner)| mask(inner, other.and_then(|o| o.get(at)), how)),
        Value::Null => {}
        _ => {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let masked = if how.all { MASK.into() } else { how.redactor.redact(&text) };
            if masked != text {
                let changed = other.is_some_and(|other| other != value);
                *value = if changed { format!("{masked} ({})", how.when) } else { masked }.into();
            }
        }
    }
}
