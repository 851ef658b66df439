//! k3s's `registries.yaml`: where to look for an `oci://` chart, and with which credentials.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::archive::read_file;
use super::fetch::{Access, login_key};
use crate::chart::values::merge;
use crate::manifest;

const DOCKER_HUB: [&str; 3] = ["docker.io", "registry-1.docker.io", "index.docker.io"];

/// An empty section or entry is null in YAML, hence the options.
#[derive(Default, Deserialize)]
pub struct Registries {
    mirrors: Option<BTreeMap<String, Option<Mirror>>>,
    configs: Option<BTreeMap<String, Option<Config>>>,
}

#[derive(Deserialize)]
struct Mirror {
    endpoint: Option<Vec<String>>,
    rewrite: Option<IndexMap<String, String>>,
}

#[derive(Deserialize)]
struct Config {
    auth: Option<Auth>,
    tls: Option<Tls>,
}

#[derive(Deserialize)]
struct Auth {
    username: Option<String>,
    password: Option<String>,
    auth: Option<String>,
    identity_token: Option<String>,
}

#[derive(Deserialize)]
struct Tls {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    insecure_skip_verify: Option<bool>,
}

/// One place to try.
pub struct Route {
    pub host: String,
    /// The reference and how to reach it, or what is wrong with its entry.
    pub way: Result<(String, Access), String>,
}

impl Registries {
    /// A file that does not exist configures nothing, as in k3s.
    pub fn read(path: &Path) -> Result<Self, String> {
        match read_file(&Default::default(), path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
            Ok(bytes) => Self::parse(&manifest::text(&bytes, &Default::default())),
        }
        .map_err(|cause| format!("cannot use {}: {cause}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        // serde_yaml quotes a value of the wrong type, which may be a password. This reader does not.
        manifest::documents(text).map_err(|error| error.to_string())?;
        let registries = serde_yaml::from_str::<Option<Self>>(text).map_err(|error| {
            let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            let expected =
                error.to_string().contains("expected a sequence").then_some(", which must be a list");
            let (place, expected) = (place.unwrap_or_default(), expected.unwrap_or_default());
            format!("the value{place}{expected} does not fit the format of k3s's registries.yaml; correct it")
        })?;
        Ok(registries.unwrap_or_default())
    }

    /// The mirrors of an `oci://` reference in order, and then the origin. A chart's own credentials go only there.
    pub fn routes(&self, reference: &str, own: &Access) -> Vec<Route> {
        let rest = reference.trim_start_matches("oci://");
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (name, tag) = path.split_at(path.find([':', '@']).unwrap_or(path.len()));
        let mut routes = Vec::new();
        if let Some(mirror) = entry(&self.mirrors, host) {
            for endpoint in mirror.endpoint.iter().flatten() {
                let (scheme, address) =
                    endpoint.trim().split_once("://").unwrap_or(("https", endpoint.trim()));
                let (host, path) = address
                    .trim_end_matches('/')
                    .split_once('/')
                    .unwrap_or((address.trim_end_matches('/'), "v2"));
                let way = || {
                    let prefix =
                        path.strip_prefix("v2").filter(|rest| rest.is_empty() || rest.starts_with('/'));
                    let prefix = prefix.ok_or("the path of an endpoint must begin with /v2")?;
                    let plain = Access { plain_http: scheme == "http", ..Access::default() };
                    let name = mirror.rewritten(name)?;
                    Ok((format!("oci://{host}{prefix}/{name}{tag}"), self.configured(host, plain)?))
                };
                routes.push(Route { host: host.into(), way: way() });
            }
        }
        let way = self.configured(host, own.clone()).map(|access| (reference.into(), access));
        routes.push(Route { host: host.into(), way });
        routes
    }

    /// Adds what `access` does not say itself.
    fn configured(&self, host: &str, mut access: Access) -> Result<Access, String> {
        let Some(Config { auth, tls }) = entry(&self.configs, host) else { return Ok(access) };
        if let Some(auth) = auth.as_ref().filter(|_| access.password.is_empty()) {
            let own = std::mem::replace(&mut access.registry_auths, json!({login_key(host): auth.login()}));
            own.is_object().then(|| merge(&mut access.registry_auths, own));
        }
        let Some(tls) = tls else { return Ok(access) };
        let pem = |path: &Option<PathBuf>| match path.as_ref().filter(|path| !path.as_os_str().is_empty()) {
            None => Ok(String::new()),
            Some(path) => read_file(&Default::default(), path)
                .map(|pem| String::from_utf8_lossy(&pem).into_owned())
                .map_err(|error| format!("cannot read {}: {error}", path.display())),
        };
        access.trust(pem(&tls.ca_file)?.as_bytes());
        if access.client_key.is_empty() {
            (access.client_certificate, access.client_key) = (pem(&tls.cert_file)?, pem(&tls.key_file)?);
        }
        access.insecure |= tls.insecure_skip_verify == Some(true);
        Ok(access)
    }
}

fn entry<'a, T>(section: &'a Option<BTreeMap<String, Option<T>>>, host: &str) -> Option<&'a T> {
    let aliases = DOCKER_HUB.into_iter().filter(|_| DOCKER_HUB.contains(&host));
    [host].into_iter().chain(aliases).chain(["*"]).find_map(|key| section.as_ref()?.get(key))?.as_ref()
}

impl Mirror {
    /// By the first pattern that matches.
    fn rewritten(&self, name: &str) -> Result<String, String> {
        for (pattern, replacement) in self.rewrite.iter().flatten() {
            let regex = Regex::new(pattern)
                .map_err(|error| format!("the rewrite {pattern:?} is invalid: {error}"))?;
            if regex.is_match(name) {
                return Ok(regex.replace_all(name, replacement.as_str()).into());
            }
        }
        Ok(name.into())
    }
}

impl Auth {
    /// As an entry of a Docker configuration.
    fn login(&self) -> Value {
        let [username, password, auth, token] =
            [&self.username, &self.password, &self.auth, &self.identity_token]
                .map(|field| field.as_deref().unwrap_or_default());
        let auth = if username.is_empty() {
            auth.into()
        } else {
            BASE64_STANDARD.encode(format!("{username}:{password}"))
        };
        json!({"auth": auth, "identitytoken": token})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"
mirrors:
  r.test:
    endpoint: ["https://one.test:5000/", "http://two.test/v2/proxy", three.test]
    rewrite: {"^charts/(.*)": "mirrored/$1", ".*": never}
  docker.io: {endpoint: [hub.test]}
  direct.test:
  "*": {endpoint: [any.test]}
configs:
  "one.test:5000":
    auth: {username: me, password: 12345}
    tls: {insecure_skip_verify: true}
  r.test:
    auth: {auth: bm9kZTpwdw==}
"#;

    fn ways(reference: &str, own: &Access) -> Vec<(String, Access)> {
        let routes = Registries::parse(FILE).unwrap().routes(reference, own);
        routes.into_iter().map(|route| route.way.unwrap()).collect()
    }

    #[test]
    fn mirrors_come_in_order_and_the_origin_last() {
        for (reference, mirrors) in [
            (
                "oci://r.test/charts/a:1.0.0",
                &[
                    "oci://one.test:5000/mirrored/a:1.0.0",
                    "oci://two.test/proxy/mirrored/a:1.0.0",
                    "oci://three.test/mirrored/a:1.0.0",
                ][..],
            ),
            ("oci://registry-1.docker.io/x/a", &["oci://hub.test/x/a"]),
            ("oci://other.test/a@sha256:00", &["oci://any.test/a@sha256:00"]),
            ("oci://direct.test/a", &[]),
        ] {
            let found: Vec<_> = ways(reference, &Access::default()).into_iter().map(|way| way.0).collect();
            assert_eq!(found, [mirrors, &[reference]].concat());
        }
    }

    #[test]
    fn each_host_gets_its_own_credentials() {
        let own = Access { username: "chart".into(), password: "secret".into(), ..Access::default() };
        let found = ways("oci://r.test/charts/a", &own);
        assert_eq!(found[0].1.registry_auths["one.test:5000"]["auth"], BASE64_STANDARD.encode("me:12345"));
        assert!(found[0].1.insecure && !found[0].1.plain_http && found[1].1.plain_http);
        assert!(found[..3].iter().all(|(_, access)| access.password.is_empty()));
        assert!(found[3].1.password == "secret" && found[3].1.registry_auths.is_null());
        let anonymous = ways("oci://r.test/charts/a", &Access::default());
        assert_eq!(anonymous[3].1.registry_auths["r.test"]["auth"], "bm9kZTpwdw==");
    }

    #[test]
    fn an_error_gives_the_place_and_no_value() {
        assert!(["", "# none\n", "mirrors:\nconfigs:\n"].iter().all(|text| Registries::parse(text).is_ok()));
        let error = Registries::parse("configs:\n  r.test:\n    auth: hunter2\n").err().unwrap();
        assert!(error.contains("line 3") && !error.contains("hunter2"), "{error}");
    }
}
