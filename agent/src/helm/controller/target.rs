//! Which release a chart means: its namespace and driver, and whether another chart means it too.

use super::pass::Pass;
use super::{charts, claim};
use crate::board::Note;
use crate::cluster::fields;
use crate::helm::failure::{Failure, Result};
use crate::helm::inputs::target_namespace;
use crate::helm::release::{DECLARED_IN_LABEL, Release};
use crate::helm::spec::word;

pub const CLASH: &str = "ReleaseClash";

impl Pass<'_> {
    /// Two HelmCharts of one name in different namespaces can mean the same release. The one that made it
    /// keeps it; before that, the older.
    pub async fn check_clash(&self, release: &Release) -> Result<()> {
        for other in self.charts.namesakes(self.key) {
            let Some(rival) = self.cluster().get(&charts().path(Some(&other.namespace), &other.name)).await?
            else {
                continue;
            };
            if target_namespace(&rival) != release.namespace {
                continue;
            }
            let history = release.history().await?;
            let maker = history.latest.as_ref().and_then(|latest| latest.revision.label(DECLARED_IN_LABEL));
            let rank = |chart: &serde_json::Value, namespace: &str| {
                let created = fields::created(chart);
                (maker != Some(namespace), !claim::is_held(chart), created, fields::uid(chart).to_owned())
            };
            if rank(&rival, &other.namespace) < rank(&self.chart, &self.key.namespace) {
                let message = format!("{} manages the same release; rename one of the two", other.subject());
                return Err(Failure::invalid(CLASH, message));
            }
        }
        Ok(())
    }

    /// Remembers where the release is, and reports those that an edit of `targetNamespace` left behind.
    pub async fn track_target(&mut self, release: &Release) -> Result<()> {
        if let Some(driver) = self.status.release_driver.filter(|driver| *driver != release.driver)
            && self.release(&release.namespace, driver).exists().await?
        {
            let message = format!(
                "spec.driver cannot change while there is a release; set it back to {}",
                word(driver)
            );
            return Err(Failure::invalid("InvalidSpec", message));
        }
        let earlier = self.status.former_namespaces.iter().chain(&self.status.release_namespace);
        let mut former = Vec::new();
        for namespace in earlier.filter(|namespace| **namespace != release.namespace) {
            if self.release(namespace, release.driver).exists().await? {
                former.push(namespace.clone());
            }
        }
        let left = |namespace: &String| left_behind(namespace, &release.name);
        let news: Vec<_> =
            former.iter().filter(|name| !self.status.former_namespaces.contains(name)).map(left).collect();
        self.tell(&news, true);
        self.status.notes.extend(former.iter().map(left));
        self.status.former_namespaces = former;
        self.status.release_namespace = Some(release.namespace.clone());
        self.status.release_driver = Some(release.driver);
        Ok(())
    }
}

pub fn left_behind(namespace: &str, name: &str) -> Note {
    let message = format!(
        "left behind when targetNamespace changed; `helm uninstall -n {namespace} {name}` removes it"
    );
    Note::new(format!("release {namespace}/{name}"), message)
}
