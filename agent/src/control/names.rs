//! What a `NAME` on the command line stands for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::Overview;
use crate::manifest::RelPath;
use crate::status::{Kind, Report};

/// A name that stands for nothing else.
fn exact_name(report: &Report) -> String {
    match report.file.as_deref() {
        Some(file) if RelPath::from(file).stem() == file => format!("{file}/"),
        Some(file) => file.into(),
        None => report.subject().to_string(),
    }
}

impl Overview {
    /// What `name` stands for: a subject, a path, a file's name without its extension, an Addon's name or a chart's,
    /// in that order. Files go before Addons, whose names depend on which file came first.
    pub fn find(&self, name: &str) -> Result<&Arc<Report>, String> {
        let has_stem = |file: &str| file.contains(name) && RelPath::from(file).stem() == name;
        let is_bare = !name.contains('/');
        let ways: [&dyn Fn(&Report) -> bool; 5] = [
            &|it| !is_bare && it.subject().to_string() == name,
            // The path of a kustomize folder can be a bare name too.
            &|it| it.file.as_deref() == Some(name) && !has_stem(name),
            &|it| it.file.as_deref().is_some_and(has_stem),
            &|it| it.kind == Kind::Addon && it.name == name,
            &|it| {
                it.kind == Kind::HelmChart
                    && (it.name == name || name.split_once('/') == Some((&it.namespace, &it.name)))
            },
        ];
        for fits in ways {
            match &self.items.iter().filter(|report| fits(report)).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok(*only),
                several => {
                    let mut choices: Vec<_> = several.iter().map(|report| exact_name(report)).collect();
                    choices.sort();
                    return Err(format!("{name} is ambiguous; write {}", choices.join(" or ")));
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
        let is_stem = |file: &str| RelPath::from(file).stem() == name;
        if self.items.iter().any(|report| report.file.as_deref().is_some_and(is_stem)) {
            return Err(unknown);
        }
        let path = Path::new(name.trim_start_matches("./"));
        let root = Path::new(&self.manifests_dir);
        let real_root = path.is_absolute().then(|| root.canonicalize().ok()).flatten();
        let below =
            path.strip_prefix(root).ok().or_else(|| path.strip_prefix(real_root?).ok()).unwrap_or(path);
        let is_covered = |report: &&Arc<Report>| {
            let starts = |file: &Option<String>, start| {
                file.as_ref().is_some_and(|it| Path::new(it).starts_with(start))
            };
            let is_in_any_layer = path.is_absolute() && starts(&report.source, path);
            is_in_any_layer || (!path.as_os_str().is_empty() && starts(&report.file, below))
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
            .flat_map(|it| it.patched_files.clone())
            .filter_map(|file| self.items.iter().find(|it| it.file.as_ref() == Some(&file)));
        let names = &Vec::from_iter(names.iter().cloned().chain(patched.map(|it| it.subject().to_string())));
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
    fn a_bare_name_means_the_file_whatever_its_addon_is_called() {
        let addon = |(name, file): (&str, &str)| {
            Arc::new(Report { name: name.into(), file: Some(file.into()), ..Report::default() })
        };
        let addons = [
            ("pos", "pos.sops.yaml"),
            ("pos-1", "pos.yaml"),
            ("ns", "b/ns.yaml"),
            ("a-ns", "a/ns.yml"),
            ("inside", "ns/inside.yaml"),
            ("db", "db.sops.yaml"),
            ("shop", "shop"),
            ("shop-1", "shop.yaml"),
        ];
        let status = Overview { items: addons.map(addon).into(), ..Overview::default() };
        for (name, expected) in [
            ("pos", "pos.yaml"),
            ("pos.sops", "pos.sops.yaml"),
            ("addon/pos", "pos.sops.yaml"),
            ("pos-1", "pos.yaml"),
            ("./pos.yaml", "pos.yaml"),
            ("db", "db.sops.yaml"),
            ("ns", "ns is ambiguous; write a/ns.yml or b/ns.yaml"),
            ("ns/", "ns/inside.yaml"),
            ("shop", "shop is ambiguous; write shop.yaml or shop/"),
            ("shop/", "shop"),
        ] {
            let found =
                status.find_all(name).map(|found| found.iter().flat_map(|it| it.file.clone()).collect());
            assert_eq!(found.unwrap_or_else(|error| error), expected);
        }
    }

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
