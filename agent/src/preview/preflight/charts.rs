//! Renders every chart of the site, whether or not a file declares it.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use serde_json::Value;

use super::{Preflight, Reason, Remark};
use crate::chart::Charts;
use crate::chart::k3s::syntax;
use crate::chart::preview::forecast::{self, Forecaster};
use crate::cluster::{Filter, Resource, fields};
use crate::context::Context;
use crate::helm::helmchart::{self, name_of};
use crate::manifest::kinds::{self, GroupKind};
use crate::manifest::{Object, ObjectId};
use crate::preview::chart::AT_ONCE;
use crate::runtime::{Result, RetryClass};
use crate::status::State;
use crate::subject::ChartName;

pub struct Scope<'a> {
    pub context: &'a Context,
    pub charts: &'a Charts,
    /// By all files, as they would be.
    pub declared: &'a [&'a Object],
    /// What files would drop.
    pub leaving: HashSet<&'a ObjectId>,
    pub adopt: bool,
    pub progress: &'a (dyn Fn(String) + Sync),
}

impl Scope<'_> {
    pub async fn look_at_all(&self, answer: &mut Preflight) -> Result<()> {
        let Context { cluster, settings, board, .. } = self.context;
        let mut all = self.objects(helmchart::charts(), kinds::HELM_CHART).await?;
        let configs = &self.objects(helmchart::configs(), kinds::HELM_CHART_CONFIG).await?;
        let is_anothers =
            |name: &ChartName| board.get(&name.subject()).is_some_and(|it| it.state == State::Unmanaged);
        all.retain(|name, _| self.adopt || !is_anothers(name));
        answer.charts = all.len();
        if all.is_empty() {
            return Ok(());
        }
        let is_input = |it: &&&Object| it.is(kinds::CRD) || it.is(kinds::SECRET) || &*it.kind == "ConfigMap";
        let inputs: Vec<_> = self.declared.iter().filter(is_input).map(|it| Object::clone(it)).collect();
        let forecaster = &Forecaster::new(cluster, settings, &inputs, Some(&answer.kube_version)).await?;
        let jobs: Vec<_> = (all.iter())
            .map(|(name, chart)| async move {
                let takeover = match is_anothers(name) {
                    true => self.charts.foresee_takeover(chart, configs.get(name)).await,
                    false => Ok(None),
                };
                (name, forecaster.forecast(chart, configs.get(name)).await, takeover)
            })
            .collect();
        (self.progress)(format!("rendering {}", crate::text::count(all.len(), "chart")));
        let mut done = futures::stream::iter(jobs).buffer_unordered(AT_ONCE).enumerate();
        while let Some((number, (name, forecast, takeover))) = done.next().await {
            let (subject, forecast) = (name.subject(), forecast?);
            (self.progress)(format!("{} of {}: {subject}", number + 1, all.len()));
            answer.find_removed_apis(&subject, forecast.crds.iter().chain(&forecast.templates));
            answer
                .notes
                .extend(forecast.notes.into_iter().map(|it| Remark::new(&subject, it.object, it.message)));
            match takeover {
                Ok(Some(changes)) => {
                    let message =
                        format!("{changes}; make the HelmChart say what runs, or accept the upgrade");
                    answer.find(Reason::TakeoverChanges, &subject, "", message);
                }
                Err(failure) if failure.retry_class == RetryClass::Outage || forecast.findings.is_empty() => {
                    return Err(failure.during(name));
                }
                _ => {}
            }
            for forecast::ChartFinding { reason, object, message } in forecast.findings {
                answer.find(reason_of(reason), &subject, object.unwrap_or_default(), message);
            }
        }
        Ok(())
    }

    /// The live ones that stay, and in their place those that files would declare.
    async fn objects(&self, resource: Resource, kind: GroupKind<'_>) -> Result<BTreeMap<ChartName, Value>> {
        let live = self.context.cluster.list(&resource.collection(None), &Filter::default()).await?;
        let stays =
            |it: &Value| !fields::is_terminating(it) && !self.leaving.contains(&resource.id_of_live(it));
        let mut all: BTreeMap<_, _> = live.into_iter().filter(stays).map(|it| (name_of(&it), it)).collect();
        for object in self.declared.iter().filter(|object| object.is(kind)) {
            let mut value = object.value();
            value["metadata"]["namespace"] = object.namespace_or_default().into();
            let name = name_of(&value);
            if let Some(live) = all.get(&name) {
                syntax::inherit(&mut value, live);
            }
            all.insert(name, value);
        }
        Ok(all)
    }
}

fn reason_of(reason: forecast::Reason) -> Reason {
    match reason {
        forecast::Reason::KubeVersion => Reason::KubeVersion,
        forecast::Reason::PatchLapses => Reason::PatchLapses,
        forecast::Reason::ValueLapses => Reason::ValueLapses,
        forecast::Reason::RenderFailed => Reason::RenderFailed,
        forecast::Reason::ChartUnavailable => Reason::ChartUnavailable,
    }
}
