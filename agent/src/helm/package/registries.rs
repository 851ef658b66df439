//! Where to look for an `oci://` chart, and with which credentials, by k3s's `registries.yaml`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde_json::json;

use super::oci::{Endpoint, Login, Reference, Scheme};
use super::registries_file::{Config, Mirror, RegistriesFile};
use crate::helm::access::Access;
use crate::helm::source::read_file;
use crate::machine::Disk;
use crate::manifest;

const DOCKER_HUB: [&str; 3] = ["docker.io", "registry-1.docker.io", "index.docker.io"];

/// By default, it configures nothing.
#[derive(Default)]
pub struct Registries {
    disk: Disk,
    path: PathBuf,
    file: RegistriesFile,
}

/// One place to try.
pub struct Route {
    pub host: String,
    /// Or what is wrong with its entry.
    pub endpoint: Result<Endpoint, String>,
}

impl Registries {
    /// A file that does not exist configures nothing, as in k3s.
    pub fn read(disk: &Disk, path: &Path) -> Result<Self, String> {
        let file = match read_file(disk, path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(RegistriesFile::default()),
            Err(error) => Err(error.to_string()),
            Ok(bytes) => RegistriesFile::parse(&manifest::text(&bytes)),
        };
        let file = file.map_err(|cause| format!("cannot use {}: {cause}", path.display()))?;
        Ok(Self { disk: disk.clone(), path: path.into(), file })
    }

    /// In the order in which they are tried.
    pub fn mirrors(&self, reference: &Reference<'_>, own: &Access) -> Vec<Route> {
        let Some(mirror) = entry(&self.file.mirrors, reference.host) else { return Vec::new() };
        let route = |address: &String| {
            let (scheme, rest) = match address.trim().split_once("://") {
                Some((scheme, rest)) => (Some(scheme), rest),
                None => (None, address.trim()),
            };
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            // As for containerd, a login in the address counts for nothing.
            let host = authority.rsplit('@').next().unwrap_or_default();
            let endpoint = at_mirror(reference, own, mirror, (scheme, host, path));
            self.route(host, endpoint)
        };
        mirror.endpoints.iter().map(route).collect()
    }

    /// It is tried last, and its name is not rewritten.
    pub fn origin(&self, reference: &Reference<'_>, own: &Access) -> Route {
        self.route(reference.host, Ok(Endpoint::of_origin(reference, own)))
    }

    fn route(&self, host: &str, endpoint: Result<Endpoint, String>) -> Route {
        let endpoint = endpoint.and_then(|endpoint| match entry(&self.file.configs, host) {
            Some(config) => self.configure(endpoint, config),
            None => Ok(endpoint),
        });
        Route {
            host: host.into(),
            endpoint: endpoint.map_err(|cause| format!("in {}, {cause}", self.path.display())),
        }
    }

    /// Adds what the HelmChart does not say itself.
    fn configure(&self, mut endpoint: Endpoint, config: &Config) -> Result<Endpoint, String> {
        if Login::of(&endpoint).is_empty() {
            let Config { username, password, auth, identity_token, .. } = config;
            let auth = if username.is_empty() { auth } else { "" };
            endpoint.access.registry_auths = json!({&endpoint.host: {
                "username": username, "password": password, "auth": auth, "identitytoken": identity_token}});
        }
        let pem = |path: &Path| {
            if path.as_os_str().is_empty() {
                return Ok(String::new());
            }
            match read_file(&self.disk, path) {
                Ok(pem) => Ok(String::from_utf8_lossy(&pem).into_owned()),
                // Plain HTTP needs it only for a redirect.
                Err(_) if endpoint.scheme == Scheme::Http => Ok(String::new()),
                Err(error) => Err(format!("cannot read {}: {error}", path.display())),
            }
        };
        let ca = pem(&config.ca_file)?;
        if endpoint.access.client_key.is_empty() {
            let (certificate, key) = (pem(&config.cert_file)?, pem(&config.key_file)?);
            endpoint.access.client_certificate = certificate;
            endpoint.access.client_key = key;
        }
        endpoint.access.trust(ca.as_bytes());
        endpoint.access.insecure |= config.insecure_skip_verify;
        Ok(endpoint)
    }
}

fn at_mirror(
    reference: &Reference<'_>,
    own: &Access,
    mirror: &Mirror,
    (scheme, host, path): (Option<&str>, &str, &str),
) -> Result<Endpoint, String> {
    let scheme = match scheme.map(str::to_lowercase).as_deref() {
        None => Scheme::of_host(host),
        Some("https") => Scheme::Https,
        Some("http") => Scheme::Http,
        Some(_) => return Err("an endpoint must begin with https://, http:// or its host".into()),
    };
    let root = match path.trim_end_matches('/') {
        "" => "/v2",
        root => root,
    };
    // A registry is listed as its own mirror to reach it by http. No other host gets the chart's credentials.
    let is_origin = canonical(host) == canonical(reference.host);
    let access = if is_origin { own.clone() } else { Access::default() };
    Ok(Endpoint {
        scheme,
        host: host.into(),
        root: root.into(),
        name: rewritten(mirror, reference.name)?,
        origin: (!is_origin).then(|| canonical(reference.host).into()),
        trusts_system: access.ca.is_empty(),
        access,
    })
}

fn canonical(host: &str) -> &str {
    if DOCKER_HUB.contains(&host) { DOCKER_HUB[0] } else { host }
}

fn entry<'a, T>(section: &'a BTreeMap<String, T>, host: &str) -> Option<&'a T> {
    let aliases = DOCKER_HUB.into_iter().filter(|_| DOCKER_HUB.contains(&host));
    [host].into_iter().chain(aliases).chain(["*"]).find_map(|key| section.get(key))
}

/// By the first pattern that matches.
fn rewritten(mirror: &Mirror, name: &str) -> Result<String, String> {
    for (pattern, replacement) in &mirror.rewrites {
        let regex =
            Regex::new(pattern).map_err(|error| format!("the rewrite {pattern:?} is invalid: {error}"))?;
        if regex.is_match(name) {
            return Ok(regex.replace_all(name, replacement.as_str()).into());
        }
    }
    Ok(name.into())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    const FILE: &str = r#"
mirrors:
  r.test:
    endpoint: ["https://one.test:5000/", "http://two.test/v2/proxy", three.test, "http://r.test"]
    rewrite: {"^charts/(.*)": "mirrored/$1", ".*": never}
  docker.io: {endpoint: [hub.test/artifactory/api/docker/r/v2/, "localhost:5000", "localhost:443"]}
  direct.test:
  "*": {endpoint: [any.test]}
configs:
  "one.test:5000":
    auth: {username: me, password: 12345}
    tls: {insecure_skip_verify: true}
  two.test:
    tls: {ca_file: /nonexistent/ca.pem}
  r.test:
    auth: {auth: bm9kZTpwdw==}
"#;

    fn endpoints(reference: &str, own: &Access) -> Vec<Endpoint> {
        let registries = Registries { file: RegistriesFile::parse(FILE).unwrap(), ..Registries::default() };
        let reference = Reference::parse(reference);
        let routes =
            registries.mirrors(&reference, own).into_iter().chain([registries.origin(&reference, own)]);
        routes.map(|route| route.endpoint.unwrap()).collect()
    }

    #[test]
    fn mirrors_come_in_order_and_the_origin_last() {
        for (reference, expected) in [
            (
                "oci://r.test/charts/a:1.0.0",
                &[
                    "Https one.test:5000/v2/mirrored/a for r.test",
                    "Http two.test/v2/proxy/mirrored/a for r.test",
                    "Https three.test/v2/mirrored/a for r.test",
                    "Http r.test/v2/mirrored/a",
                    "Https r.test/v2/charts/a",
                ][..],
            ),
            (
                "oci://registry-1.docker.io/x/a",
                &[
                    "Https hub.test/artifactory/api/docker/r/v2/x/a for docker.io",
                    "Either localhost:5000/v2/x/a for docker.io",
                    "Https localhost:443/v2/x/a for docker.io",
                    "Https registry-1.docker.io/v2/x/a",
                ],
            ),
            (
                "oci://other.test/a@sha256:00",
                &["Https any.test/v2/a for other.test", "Https other.test/v2/a"],
            ),
            ("oci://direct.test/a", &["Https direct.test/v2/a"]),
        ] {
            let show = |Endpoint { scheme, host, root, name, origin, .. }| {
                format!(
                    "{scheme:?} {host}{root}/{name}{}",
                    origin.map(|it| format!(" for {it}")).unwrap_or_default()
                )
            };
            assert_eq!(
                Vec::from_iter(endpoints(reference, &Access::default()).into_iter().map(show)),
                expected
            );
        }
    }

    #[test]
    fn each_host_gets_its_own_credentials() {
        let logins = |own: &Access| {
            let login =
                |endpoint: &Endpoint| BASE64_STANDARD.decode(Login::of(endpoint).basic.unwrap_or_default());
            let all = endpoints("oci://r.test/charts/a", own);
            Vec::from_iter(all.iter().map(|endpoint| String::from_utf8(login(endpoint).unwrap()).unwrap()))
        };
        let own = Access { username: "chart".into(), password: "secret".into(), ..Access::default() };
        assert_eq!(logins(&own), ["me:12345", "", "", "chart:secret", "chart:secret"]);
        assert_eq!(logins(&Access::default()), ["me:12345", "", "", "node:pw", "node:pw"]);
        let insecure = endpoints("oci://r.test/charts/a", &own).into_iter().map(|it| it.access.insecure);
        assert_eq!(Vec::from_iter(insecure), [true, false, false, false, false]);
    }
}
