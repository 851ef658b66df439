//! How a chart's source is reached: credentials, certificates and the proxy.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Value, json};

use super::source::Source;
use super::values::merge;
use crate::redact::Redactor;

pub const SHORTEST_LIMIT: Duration = Duration::from_secs(30);

/// How to reach a chart's source. Credentials, so no `Debug`.
#[derive(Clone, Default, Serialize)]
pub struct Access {
    /// PEM.
    pub ca: String,
    pub username: String,
    pub password: String,
    pub client_certificate: String,
    pub client_key: String,
    /// The `auths` of a Docker configuration. Its other keys can name programs to run.
    pub registry_auths: Value,
    pub pass_credentials: bool,
    pub insecure: bool,
    pub plain_http: bool,
    /// The HelmChart's namespace, and the Secrets there that the credentials are from. The cache knows them by these.
    #[serde(skip)]
    pub namespace: String,
    #[serde(skip)]
    pub secrets: Vec<String>,
}

impl Access {
    pub fn trust(&mut self, pem: &[u8]) {
        if !pem.is_empty() {
            self.ca.push_str(&String::from_utf8_lossy(pem));
            self.ca.push('\n');
        }
    }

    /// Takes a password or a client certificate from the keys of a Secret, and says if there was either.
    pub fn authenticate(&mut self, key: impl Fn(&str) -> Option<Vec<u8>>) -> bool {
        let text = |name| String::from_utf8_lossy(&key(name).unwrap_or_default()).into_owned();
        // A file made by `echo` ends in a newline, which klipper-helm drops too.
        let line = |name| text(name).trim_end_matches('\n').to_owned();
        (self.username, self.password) = (line("username"), line("password"));
        (self.client_certificate, self.client_key) = (text("tls.crt"), text("tls.key"));
        !self.password.is_empty() || !self.client_key.is_empty()
    }

    /// Takes the logins of a Docker configuration, and says if it was one.
    pub fn use_docker_config(&mut self, config: &[u8]) -> bool {
        let config: Value = serde_json::from_slice(config).unwrap_or_default();
        self.registry_auths = config["auths"].clone();
        self.registry_auths.is_object()
    }

    pub fn hide_in(&self, redactor: &mut Redactor) {
        [&self.username, &self.password, &self.client_key].iter().for_each(|secret| redactor.add(secret));
        redactor.add_values(&self.registry_auths);
    }
}

/// The daemon's proxy settings.
pub fn proxy_variables() -> Vec<(String, String)> {
    let names = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];
    let names = names.into_iter().flat_map(|name| [name.to_owned(), name.to_uppercase()]);
    names
        .filter_map(|name| Some((name.clone(), std::env::var(name).ok().filter(|value| !value.is_empty())?)))
        .map(|(name, value)| (name, crate::cluster::escape_login(&value)))
        .collect()
}

/// What a Docker configuration calls the registry at `host`.
pub fn login_key(host: &str) -> &str {
    match host {
        "docker.io" | "registry-1.docker.io" | "index.docker.io" => "https://index.docker.io/v1/",
        host => host,
    }
}

/// A Docker configuration with the logins of `access`.
pub fn registry_config(source: &Source, access: &Access) -> String {
    let mut config = json!({"auths": access.registry_auths.as_object().cloned().unwrap_or_default()});
    if let Source::Oci { reference, .. } = source
        && !access.password.is_empty()
    {
        let host = login_key(reference.split('/').nth(2).unwrap_or_default());
        let login = BASE64_STANDARD.encode(format!("{}:{}", access.username, access.password));
        merge(&mut config, json!({"auths": {host: {"auth": login}}}));
    }
    config.to_string()
}
