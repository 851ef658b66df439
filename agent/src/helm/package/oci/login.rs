//! The credentials for a registry, and what its refusal asks for. Pure.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Endpoint;
use crate::helm::access::login_key;

/// Credentials, so no `Debug`.
#[derive(Default)]
pub struct Login {
    /// `user:password` in base64.
    pub basic: Option<String>,
    /// Buys a token.
    pub identity_token: Option<String>,
    /// Is the token.
    pub registry_token: Option<String>,
}

impl Login {
    /// A password of the chart's own wins over a Docker configuration.
    pub fn of(Endpoint { access, host, .. }: &Endpoint) -> Self {
        let basic = |user: &str, password: &str| BASE64_STANDARD.encode(format!("{user}:{password}"));
        if !access.password.is_empty() {
            return Self { basic: Some(basic(&access.username, &access.password)), ..Self::default() };
        }
        let Some(all) = access.registry_auths.as_object() else { return Self::default() };
        // `docker login` has also written keys as URLs.
        let host_in = |key: &'_ str| {
            let bare = key.split_once("://").map_or(key, |(_, rest)| rest);
            login_key(bare.split('/').next().unwrap_or_default()).to_owned()
        };
        let by_url = || all.iter().find(|(key, _)| host_in(key) == login_key(host)).map(|(_, entry)| entry);
        let Some(entry) = all.get(host).or_else(by_url) else { return Self::default() };
        let field = |name| entry[name].as_str().filter(|text| !text.is_empty());
        let spelled_out =
            field("password").map(|password| basic(field("username").unwrap_or_default(), password));
        Self {
            basic: field("auth").map(|auth| auth.split_ascii_whitespace().collect()).or(spelled_out),
            identity_token: field("identitytoken").map(String::from),
            registry_token: field("registrytoken").map(String::from),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.basic.is_none() && self.identity_token.is_none() && self.registry_token.is_none()
    }
}

/// A `WWW-Authenticate` header.
#[derive(Debug, PartialEq)]
pub enum Challenge {
    Basic,
    /// With `realm`, `service` and `scope`.
    Bearer(BTreeMap<String, String>),
}

impl Challenge {
    pub fn parse(header: &str) -> Option<Self> {
        let (scheme, mut rest) = header.trim().split_once(' ').unwrap_or((header.trim(), ""));
        if scheme.eq_ignore_ascii_case("basic") {
            return Some(Self::Basic);
        }
        let mut parameters = BTreeMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let (value, tail) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after.split_once(',').unwrap_or((after, "")),
            };
            parameters.entry(name.trim_matches([',', ' ']).to_lowercase()).or_insert_with(|| value.into());
            rest = tail;
        }
        scheme.eq_ignore_ascii_case("bearer").then_some(Self::Bearer(parameters))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::access::Access;
    use crate::helm::package::oci::Reference;

    #[test]
    fn a_challenge_is_read() {
        let header = r#"Bearer realm="https://a.test/t?x=1", service=r.test,Scope="repository:a:pull,push""#;
        let expected =
            [("realm", "https://a.test/t?x=1"), ("service", "r.test"), ("scope", "repository:a:pull,push")];
        let expected = expected.map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(Challenge::parse(header), Some(Challenge::Bearer(expected.into())));
        assert_eq!(Challenge::parse(r#"BASIC realm="x""#), Some(Challenge::Basic));
        assert_eq!([Challenge::parse("Negotiate"), Challenge::parse(r#"Bearer realm="x"#)], [None, None]);
    }

    #[test]
    fn a_docker_configuration_serves_only_the_host_that_it_names() {
        for (key, host, is_used) in [
            ("r.test", "r.test", true),
            ("https://r.test/v2/", "r.test", true),
            ("https://index.docker.io/v1/", "registry-1.docker.io", true),
            ("docker.io", "registry-1.docker.io", true),
            ("r.test", "r.test:5000", false),
            ("r.test.example", "r.test", false),
        ] {
            let access = Access {
                registry_auths: json!({key: {"username": "u", "password": "p"}}),
                ..Access::default()
            };
            let endpoint = Endpoint::of_origin(&Reference::parse(&format!("oci://{host}/a")), &access);
            assert_eq!(Login::of(&endpoint).basic.as_deref(), is_used.then_some("dTpw"), "{key} for {host}");
        }
    }
}
