//! The name of a remote chart, in a form that can be stored and shown.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::helm::source::Source;

/// It holds no password, and of a query, which may be a token, only a checksum.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    /// Empty for the URL of an archive, and for an `oci://` reference.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub repo: String,
    pub chart: String,
    /// `spec.version`: a version, a range, or nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub requested: String,
}

impl Origin {
    /// `None` for an archive that is on the node.
    pub fn of(source: &Source) -> Option<Self> {
        let (repo, chart, requested) = match source {
            Source::Repo { url, chart, version } => (public(url), chart.clone(), version.clone()),
            Source::Url(url) => (String::new(), public(url), String::new()),
            Source::Oci { reference, version } => (String::new(), reference.clone(), version.clone()),
            Source::Content(_) | Source::Static(_) => return None,
        };
        Some(Self { repo, chart, requested })
    }

    /// Whether it always means the same version. What a URL serves can change.
    pub fn is_exact(&self) -> bool {
        let name = self.chart.rsplit('/').next().unwrap_or_default();
        let tag = name.split_once(':').filter(|_| self.chart.starts_with("oci://"));
        tag.is_some_and(|(name, tag)| name.contains('@') || exact(tag).is_some())
            || exact(&self.requested).is_some()
    }

    /// Whether an archive of `version`, which was fetched for `other`, will do for this.
    pub fn is_met_by(&self, other: &Self, version: &str) -> bool {
        let is_that_version = exact(&self.requested).is_some_and(|wanted| Some(wanted) == exact(version));
        (&self.repo, &self.chart) == (&other.repo, &other.chart)
            && (self.requested == other.requested || is_that_version)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.repo, &self.chart, &self.requested];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).map(String::as_str).collect();
        f.write_str(&parts.join(" "))
    }
}

/// The one version that `text` names. To Helm, `1.2` is a range.
fn exact(text: &str) -> Option<&str> {
    let version = text.trim_start_matches(['=', ' ']).trim_start_matches('v');
    let numbers: Vec<_> = version.split(['-', '+', '_']).next()?.split('.').collect();
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_one_word = !version.contains([' ', ',', '|']);
    (numbers.len() == 3 && numbers.iter().all(is_number) && is_one_word).then_some(version)
}

/// The `user:password` of a URL.
pub(super) fn login_in(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split(['/', '?']).next()?;
    Some(authority.rsplit_once('@')?.0)
}

/// The host and port that a chart comes from, without a login.
pub fn host_of(source: &Source) -> &str {
    let (Source::Repo { url, .. } | Source::Url(url) | Source::Oci { reference: url, .. }) = source else {
        return "";
    };
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next());
    authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or_default()
}

fn public(url: &str) -> String {
    let url = login_in(url).map_or_else(|| url.into(), |login| url.replacen(&format!("{login}@"), "", 1));
    match url.split_once('?') {
        Some((path, query)) => format!("{path}?{}", Digest::of(query)),
        None => url.trim_end_matches('/').into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_repo(url: &str, version: &str) -> Origin {
        Origin::of(&Source::Repo { url: url.into(), chart: "a".into(), version: version.into() }).unwrap()
    }

    #[test]
    fn only_a_whole_version_is_exact() {
        for version in ["1.2.3", "v1.2.3", "=1.2.3", "1.2.3-rc.1", "1.2.3+up4"] {
            assert!(in_repo("https://r.test", version).is_exact(), "{version}");
        }
        for version in ["", "1", "1.2", "1.2.x", "^1.2.3", "~1.2.3", "1.2.3 - 1.4.0", "1.2.3-a || 2", "*"] {
            assert!(!in_repo("https://r.test", version).is_exact(), "{version}");
        }
        for (reference, is_exact) in [
            ("oci://r.test:5000/a", false),
            ("oci://r.test/a:latest", false),
            ("oci://r.test/a:1.2.3", true),
            ("oci://r.test/a@sha256:00", true),
        ] {
            let source = Source::Oci { reference: reference.into(), version: String::new() };
            assert_eq!(Origin::of(&source).unwrap().is_exact(), is_exact, "{reference}");
        }
    }

    #[test]
    fn a_version_is_met_by_what_a_range_resolved_to() {
        let range = in_repo("https://r.test/", "^1");
        assert!(in_repo("https://r.test", "1.2.3").is_met_by(&range, "v1.2.3"));
        assert!(!in_repo("https://r.test", "1.2.4").is_met_by(&range, "1.2.3"));
        assert!(!in_repo("https://r.test", "^2").is_met_by(&range, "1.2.3"));
        assert!(!in_repo("https://other.test", "1.2.3").is_met_by(&range, "1.2.3"));
    }

    #[test]
    fn passwords_and_queries_are_left_out() {
        let origin = |url: &str| Origin::of(&Source::Url(url.into())).unwrap().to_string();
        assert_eq!(origin("https://me:p@ss@r.test/a@1.tgz"), "https://r.test/a@1.tgz");
        assert!(!origin("https://r.test/a?token=abc").contains("token"));
        assert_ne!(origin("https://r.test/get?a"), origin("https://r.test/get?b"));
    }
}
