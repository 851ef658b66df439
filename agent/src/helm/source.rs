//! Reads `chart`, `repo`, `version` and `chartContent`. No text in them can name a file on the node.

use std::io;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use bytes::Bytes;
use serde::Serialize;

use super::spec::Spec;
use crate::digest::Digest;
use crate::machine::Disk;
use crate::runtime::{Failure, Result, StatusReason};
use crate::settings::Settings;
use crate::site::archives;
pub use crate::site::archives::LARGEST;
use crate::subject::ChartName;

const STABLE: &str = "https://charts.helm.sh/stable";

/// A URL can hold a password, so no `Debug`.
#[derive(Clone, PartialEq, Serialize)]
pub enum Source {
    Content(#[serde(serialize_with = "checksum")] Bytes),
    /// Relative to the static directory.
    Static(PathBuf),
    Repo {
        url: String,
        chart: String,
        version: String,
    },
    Url(String),
    Oci {
        reference: String,
        version: String,
    },
}

fn checksum<S: serde::Serializer>(content: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    Digest::of(content).serialize(serializer)
}

impl Source {
    pub fn of(spec: &Spec) -> Result<Self> {
        Self::read(spec).map_err(|cause| Failure::invalid(StatusReason::InvalidSpec, cause))
    }

    fn read(spec: &Spec) -> Result<Self, &'static str> {
        let (chart, repo, version) = (spec.chart.trim(), spec.repo.trim(), spec.version.trim().to_owned());
        let is_http = |url: &str| url.starts_with("https://") || url.starts_with("http://");
        if !spec.chart_content.is_empty() {
            let text: String = spec.chart_content.split_ascii_whitespace().collect();
            let content = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='));
            return Ok(Self::Content(content.map_err(|_| "spec.chartContent is not base64")?.into()));
        }
        if [chart, repo, &version].iter().any(|text| text.contains(char::is_control)) {
            return Err("spec.chart, spec.repo and spec.version must each be one line");
        }
        if let Some(rest) = chart.strip_prefix(archives::URL) {
            return archives::path_of(rest)
                .map(Self::Static)
                .ok_or("spec.chart leads out of the static directory");
        }
        if [chart, repo].iter().any(|text| text.contains("%{KUBERNETES_API}%")) {
            return Err(
                "%{KUBERNETES_API}% works only in spec.chart, as https://%{KUBERNETES_API}%/static/PATH",
            );
        }
        let oci = |reference: String| {
            let host = reference.split('/').nth(2).unwrap_or_default();
            if host.contains('@') {
                return Err("an oci:// reference cannot hold credentials; use spec.authSecret");
            }
            Ok(Self::Oci { reference, version: version.clone() })
        };
        let named = |url: &str, chart: &str| {
            let plain =
                chart.starts_with(char::is_alphanumeric) && !chart.contains(['\\', '%', '?', '#', ' ']);
            if !plain || chart.contains("..") {
                Err("spec.chart must be the name of a chart in spec.repo")
            } else if url.starts_with("oci://") {
                oci(format!("{}/{chart}", url.trim_end_matches('/')))
            } else if is_http(url) {
                Ok(Self::Repo { url: url.into(), chart: chart.into(), version: version.clone() })
            } else {
                Err("spec.repo must begin with https://, http:// or oci://")
            }
        };
        match (chart, repo) {
            ("", _) => Err("set spec.chart or spec.chartContent"),
            _ if chart.starts_with("oci://") => oci(chart.into()),
            _ if is_http(chart) => Ok(Self::Url(chart.into())),
            (_, "") => named(
                STABLE,
                chart.strip_prefix("stable/").ok_or(
                    "spec.chart must be a URL, or a name with spec.repo; for an archive on the node, put it \
                     in the static directory and write https://%{KUBERNETES_API}%/static/PATH",
                )?,
            ),
            _ => named(repo, chart),
        }
    }

    /// The same chart at exactly this version, where the source leaves a choice.
    pub fn pinned(&self, exact: &str) -> Self {
        let mut pinned = self.clone();
        match &mut pinned {
            Self::Repo { version, .. } => *version = exact.into(),
            Self::Oci { reference, version } if !reference.rsplit('/').next().unwrap_or("").contains(':') => {
                *version = exact.into();
            }
            _ => {}
        }
        pinned
    }

    /// The content of the static archive that is in force for `chart` on this node.
    pub fn read_static(settings: &Settings, chart: &ChartName, path: &Path) -> Result<Bytes> {
        let node = &settings.node_name;
        archives::read(settings, Some(chart), path).map_err(|(path, error)| {
            let message = format!(
                "node {node} lacks the static archive {path:?}: {error}; copy it to every server \
                 (k3s keeps its own in /var/lib/rancher/k3s/server/static)"
            );
            Failure::retry(StatusReason::StaticArchiveMissing, message)
        })
    }
}

/// A regular file, cut off just past the size of the largest archive. A pipe in its place does not block.
pub fn read_file(disk: &Disk, path: &Path) -> io::Result<Bytes> {
    disk.read_up_to(path, LARGEST + 1).map(Bytes::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(chart: &str, repo: &str) -> Result<Source> {
        Source::of(&Spec { chart: chart.into(), repo: repo.into(), version: "1".into(), ..Spec::default() })
    }

    #[test]
    fn every_kind_of_source_is_read() {
        let repo = |url: &str| Source::Repo { url: url.into(), chart: "a".into(), version: "1".into() };
        let oci = Source::Oci { reference: "oci://r.test/x/a".into(), version: "1".into() };
        for (chart, url, expected) in [
            ("a", "https://r.test", repo("https://r.test")),
            ("stable/a", "", repo(STABLE)),
            ("http://r.test/a.tgz", "", Source::Url("http://r.test/a.tgz".into())),
            ("oci://r.test/x/a", "", oci.clone()),
            ("a", "oci://r.test/x/", oci),
            ("https://%{KUBERNETES_API}%/static/c/a%2B1.tgz", "", Source::Static("c/a+1.tgz".into())),
        ] {
            assert!(source(chart, url).unwrap() == expected, "{chart}");
        }
    }

    #[test]
    fn local_paths_and_flags_are_refused() {
        for (chart, repo) in [
            ("/srv/chart", ""),
            ("./chart", ""),
            ("chart", ""),
            ("file:///srv/a.tgz", ""),
            ("a", "file:///srv"),
            ("../a", "https://r.test"),
            ("--post-renderer=x", "https://r.test"),
            ("a", "--debug"),
            ("oci://user:pw@r.test/a", ""),
            ("https://%{KUBERNETES_API}%/static/../state/db", ""),
            ("https://%{KUBERNETES_API}%/static/%2e%2e/state/db", ""),
            ("https://%{KUBERNETES_API}%/static//srv/a.tgz", ""),
        ] {
            assert!(source(chart, repo).is_err(), "{chart} {repo}");
        }
    }
}
