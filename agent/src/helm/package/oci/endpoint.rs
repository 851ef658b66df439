//! What an `oci://` reference names, and one place to ask for it.

use std::net::IpAddr;

use super::Fault;
use crate::helm::access::Access;
use crate::text::brief;

/// `oci://HOST/NAME:TAG@DIGEST`, of which the last two may be missing.
#[derive(Debug, PartialEq)]
pub struct Reference<'a> {
    pub host: &'a str,
    pub name: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Self {
        let split_off = |text: &'a str, sign| match text.split_once(sign) {
            Some((before, after)) => (before, Some(after)),
            None => (text, None),
        };
        let (host, path) = split_off(text.trim_start_matches("oci://"), '/');
        let (tagged, digest) = split_off(path.unwrap_or_default(), '@');
        let (name, tag) = split_off(tagged, ':');
        Self { host, name: name.trim_matches('/'), tag, digest }
    }

    /// Its tag or `spec.version`, which must not disagree.
    pub(super) fn version(&self, in_spec: &'a str) -> Result<&'a str, Fault> {
        let bare = |version: &str| version.trim_start_matches('v').replace('_', "+");
        match self.tag {
            Some(tag) if in_spec.is_empty() || bare(tag) == bare(in_spec) => Ok(tag),
            Some(tag) => Err(Fault::Refused(format!(
                "spec.chart has the tag {}, and spec.version is {}; remove one of the two",
                brief(tag, 130),
                brief(in_spec, 130)
            ))),
            None => Ok(in_spec),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scheme {
    Https,
    Http,
    /// On loopback: https if the server speaks it, and else http.
    Either,
}

impl Scheme {
    /// For an address that names none.
    pub fn of_host(host: &str) -> Self {
        if is_loopback(host) && !host.ends_with(":443") { Self::Either } else { Self::Https }
    }
}

/// `host` may have a port.
pub(super) fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<http::uri::Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A repository in a registry or in one of its mirrors. Credentials, so no `Debug`.
#[derive(Clone)]
pub struct Endpoint {
    pub scheme: Scheme,
    /// With its port.
    pub host: String,
    /// The path of the API, which is `/v2` unless a mirror has another.
    pub root: String,
    pub name: String,
    /// The registry that a mirror stands in for.
    pub origin: Option<String>,
    /// Its `plain_http` is not looked at: `scheme` decides.
    pub access: Access,
    /// The system's authorities count beside those of `access`.
    pub trusts_system: bool,
}

impl Endpoint {
    /// The registry that `reference` names, as its HelmChart says to reach it.
    pub fn of_origin(reference: &Reference<'_>, access: &Access) -> Self {
        Self {
            scheme: if access.plain_http { Scheme::Http } else { Scheme::of_host(reference.host) },
            host: reference.host.into(),
            root: "/v2".into(),
            name: reference.name.into(),
            origin: None,
            access: access.clone(),
            trusts_system: access.ca.is_empty(),
        }
    }

    /// The host to connect to. Docker Hub's registry is not at the name that it goes by.
    pub(super) fn address(&self) -> &str {
        if self.host == "docker.io" { "registry-1.docker.io" } else { &self.host }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_taken_apart() {
        for (text, host, name, tag, digest) in [
            ("oci://r.test:5000/x/a", "r.test:5000", "x/a", None, None),
            ("oci://r.test/a:v1.0.0", "r.test", "a", Some("v1.0.0"), None),
            ("oci://r.test/a@sha256:00", "r.test", "a", None, Some("sha256:00")),
            ("oci://[::1]:5000/a:1@sha256:00", "[::1]:5000", "a", Some("1"), Some("sha256:00")),
        ] {
            assert_eq!(Reference::parse(text), Reference { host, name, tag, digest });
        }
    }

    #[test]
    fn a_tag_and_a_version_must_agree() {
        let tagged = Reference::parse("oci://r.test/a:v1.0.0_up1");
        assert_eq!([tagged.version(""), tagged.version("1.0.0+up1")], [Ok("v1.0.0_up1"), Ok("v1.0.0_up1")]);
        assert!(tagged.version("2.0.0").is_err());
    }

    #[test]
    fn only_loopback_may_be_plain_unasked() {
        for host in ["localhost:5000", "127.0.0.1:5000", "127.1.2.3", "[::1]:80"] {
            assert_eq!(Scheme::of_host(host), Scheme::Either, "{host}");
        }
        for host in
            ["localhost:443", "r.test:5000", "192.0.2.1:80", "localhost.r.test", "127.0.0.1.r.test", ""]
        {
            assert_eq!(Scheme::of_host(host), Scheme::Https, "{host}");
        }
    }
}
