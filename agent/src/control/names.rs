//! What a `NAME` on the command line stands for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::Overview;
use crate::status::{Kind, Report};

impl Overview {
    /// What `name` stands for: a subject, an addon's name or file, or a chart's name, in that order.
    pub fn find(&self, name: &str) -> Result<&Arc<Report>, String> {
        let fits = |report: &Report, way| match (way, report.kind) {
            (0, _) => name.contains('/') && report.subject().to_string() == name,
            (1, Kind::Addon) => report.name == name,
            (2, Kind::Addon) => report.file.as_deref() == Some(name),
            (3, Kind::HelmChart) => {
                report.name == name || name.split_once('/') == Some((&report.namespace, &report.name))
            }
            _ => false,
        };
        for way in 0..4 {
            match self.items.iter().filter(|report| fits(report, way)).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok(only),
                [first, second, ..] => {
                    return Err(format!(
                        "{name} is ambiguous; write {} or {}",
                        first.subject(),
                        second.subject()
                    ));
                }
            }
        }
        Err(format!("there is no addon or chart {name}; `manifestd status` lists them"))
    }

    /// Like `find`, and else the addons at a full path or below a folder.
    pub fn find_all(&self, name: &str) -> Result<Vec<&Arc<Report>>, String> {
        let unknown = match self.find(name) {
            Ok(report) => return Ok(vec![report]),
            Err(unknown) => unknown,
        };
        let path = Path::new(name);
        let root = Path::new(&self.manifests_dir);
        let real_root = path.is_absolute().then(|| root.canonicalize().ok()).flatten();
        let below =
            path.strip_prefix(root).ok().or_else(|| path.strip_prefix(real_root?).ok()).unwrap_or(path);
        let is_covered = |report: &&Arc<Report>| {
            let starts = |file: &Option<String>, start| {
                file.as_ref().is_some_and(|it| Path::new(it).starts_with(start))
            };
            let is_in_any_layer = path.is_absolute() && starts(&report.source, path);
            is_in_any_layer || (!name.is_empty() && starts(&report.file, below))
        };
        Some(Vec::from_iter(self.items.iter().filter(is_covered)))
            .filter(|found| !found.is_empty())
            .ok_or(unknown)
    }

    /// The reports on `names`, each addon followed by its charts.
    pub fn select(&self, names: &[String]) -> Result<Vec<Arc<Report>>, String> {
        if names.is_empty() {
            return Ok(self.items.clone());
        }
        let mut selected = BTreeMap::new();
        for report in names.iter().map(|name| self.find_all(name)).collect::<Result<Vec<_>, _>>()?.concat() {
            let charts = report.charts.iter().filter_map(|chart| self.find(chart).ok());
            selected.extend(charts.chain([report]).map(|report| (report.subject(), report.clone())));
        }
        Ok(selected.into_values().collect())
    }

    /// Like `select`, with the files that those addons patch, and the charts that any of them configure.
    pub fn select_awaited(&self, names: &[String]) -> Result<Vec<Arc<Report>>, String> {
        let patched = self
            .select(names)?
            .into_iter()
            .filter(|_| !names.is_empty())
            .flat_map(|it| it.patched_files.clone());
        let names = &Vec::from_iter(names.iter().cloned().chain(patched.filter(|it| self.find(it).is_ok())));
        let selected = self.select(names)?;
        let configured = selected.iter().flat_map(|it| &it.configured).filter(|it| self.find(it).is_ok());
        if names.is_empty() {
            Ok(selected)
        } else {
            self.select(&Vec::from_iter(names.iter().chain(configured).cloned()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_an_addon_before_a_chart() {
        let chart = |namespace: &str, name: &str| Report {
            kind: Kind::HelmChart,
            namespace: namespace.into(),
            name: name.into(),
            ..Report::default()
        };
        let addon = Report {
            name: "web".into(),
            file: Some("apps/web.yaml".into()),
            charts: vec!["helmchart/a/web".into()],
            ..Report::default()
        };
        let status = Overview {
            items: [addon, chart("a", "web"), chart("a", "db"), chart("b", "db")].map(Arc::new).into(),
            manifests_dir: "/srv/files".into(),
            ..Overview::default()
        };
        let select = |name: &str| {
            let subjects = |reports: Vec<Arc<Report>>| {
                reports.iter().map(|report| report.subject().to_string()).collect::<Vec<_>>().join(" ")
            };
            status.select(&[name.into()]).map_or_else(|error| error, subjects)
        };
        for name in ["web", "addon/web", "apps/web.yaml"] {
            assert_eq!(select(name), "addon/web helmchart/a/web");
        }
        for name in ["apps", "apps/", "/srv/files", "/srv/files/apps/", "/srv/files/apps/web.yaml"] {
            assert_eq!(select(name), "addon/web helmchart/a/web");
        }
        for name in ["", "app", "/apps", "/srv/files/web.yaml"] {
            assert!(select(name).starts_with("there is no"), "{name}");
        }
        assert_eq!(select("b/db"), "helmchart/b/db");
        assert_eq!(select("db"), "db is ambiguous; write helmchart/a/db or helmchart/b/db");
        assert!(select("other").starts_with("there is no addon or chart other"));
    }
}
