//! Requests to one repository: logs in when asked to, and follows redirects.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{Request, StatusCode, Uri};
use http_body_util::Full;
use serde_json::Value;

use super::http::{Answer, Client, host_of, is_https};
use super::login::{Challenge, Login};
use super::{Endpoint, Fault, Scheme};
use crate::digest::Checksum;
use crate::text::brief;

const MOST_REDIRECTS: usize = 10;
const LARGEST_TOKEN: usize = 1 << 20;

pub struct Session<'a> {
    endpoint: &'a Endpoint,
    client: Client<'a>,
    scheme: Scheme,
    /// The `Authorization` header that the last login gave.
    authorization: Option<String>,
}

impl<'a> Session<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Self {
        Self { endpoint, client: Client::new(endpoint), scheme: endpoint.scheme, authorization: None }
    }

    /// A blob or a manifest, checked against its digest.
    pub async fn by_digest(
        &mut self,
        kind: &str,
        digest: &str,
        accept: &str,
        limit: usize,
    ) -> Result<Bytes, Fault> {
        let Some(wanted) = Checksum::parse(digest) else {
            return Err(Fault::Refused(format!(
                "the digest {} is not sha256: and 64 hex digits",
                brief(digest, 80)
            )));
        };
        let body = self.get(&format!("{kind}/{wanted}"), "", accept, limit).await?.body;
        if Checksum::of(&body) != wanted {
            return Err(Fault::Refused(format!(
                "what it sent for {wanted} has another digest; push the chart again"
            )));
        }
        Ok(body)
    }

    /// `path` is below the repository. Anything but a success is a fault.
    pub async fn get(
        &mut self,
        path: &str,
        query: &str,
        accept: &str,
        limit: usize,
    ) -> Result<Answer, Fault> {
        if self.scheme == Scheme::Either {
            let speaks_tls = self.client.speaks_tls(&self.uri(path, query)?).await?;
            self.scheme = if speaks_tls { Scheme::Https } else { Scheme::Http };
        }
        let uri = self.uri(path, query)?;
        let (mut answer, answered_by) = self.follow(&uri, self.authorization.clone(), accept, limit).await?;
        if answer.status == StatusCode::UNAUTHORIZED && is_same_site(&answered_by, &uri) {
            self.authorization = self.log_in(&answer, &answered_by).await?;
            if self.authorization.is_some() {
                answer = self.follow(&answered_by, self.authorization.clone(), accept, limit).await?.0;
            }
        }
        success(answer, &format!("{}/{}/{path}", self.endpoint.host, self.endpoint.name))
    }

    fn uri(&self, path: &str, query: &str) -> Result<Uri, Fault> {
        let Endpoint { root, name, origin, .. } = self.endpoint;
        let mut parameters: Vec<_> = query
            .split('&')
            .filter(|it| !it.is_empty() && !it.starts_with("ns="))
            .map(String::from)
            .collect();
        parameters.extend(origin.iter().map(|origin| form(&[("ns", origin)])));
        let scheme = if self.scheme == Scheme::Http { "http" } else { "https" };
        let mut text = format!("{scheme}://{}{root}/{name}/{path}", self.endpoint.address());
        if !parameters.is_empty() {
            text = format!("{text}?{}", parameters.join("&"));
        }
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        text.parse().ok().filter(|_| name.split('/').all(is_name)).ok_or_else(|| {
            let place = brief(&format!("{}/{name}", self.endpoint.host), 300);
            Fault::Refused(format!("{place} is not a valid host and repository name; correct it"))
        })
    }

    /// Returns the last answer, and where it came from. `authorization` goes only to the site of `first`.
    async fn follow(
        &mut self,
        first: &Uri,
        authorization: Option<String>,
        accept: &str,
        limit: usize,
    ) -> Result<(Answer, Uri), Fault> {
        let mut uri = first.clone();
        for _ in 0..=MOST_REDIRECTS {
            let mut request = Request::get(&uri).header(ACCEPT, accept);
            if let Some(authorization) = &authorization
                && is_same_site(&uri, first)
            {
                request = request.header(AUTHORIZATION, authorization);
            }
            let answer = self.client.send(request.body(Full::default()).map_err(unsendable)?, limit).await?;
            match answer.location(&uri) {
                Some(next) if answer.status.is_redirection() => uri = next,
                _ => return Ok((answer, uri)),
            }
        }
        Err(Fault::Refused(format!("{} redirects more than {MOST_REDIRECTS} times", host_of(first))))
    }

    /// The header that answers `refusal`, if there is one to give.
    async fn log_in(&mut self, refusal: &Answer, registry: &Uri) -> Result<Option<String>, Fault> {
        let login = Login::of(self.endpoint);
        let headers = refusal.headers.get_all(WWW_AUTHENTICATE);
        match headers.iter().find_map(|header| Challenge::parse(header.to_str().ok()?)) {
            None => Ok(None),
            Some(Challenge::Basic) => Ok(login.basic.map(|basic| format!("Basic {basic}"))),
            Some(Challenge::Bearer(parameters)) => {
                let token = match &login.registry_token {
                    Some(token) => token.clone(),
                    None => self.fetch_token(&parameters, login, registry).await?,
                };
                Ok(Some(format!("Bearer {token}")))
            }
        }
    }

    async fn fetch_token(
        &mut self,
        challenge: &BTreeMap<String, String>,
        login: Login,
        registry: &Uri,
    ) -> Result<String, Fault> {
        let unusable = || Fault::Refused("it asks for a token, and names no usable place to get one".into());
        let realm = challenge.get("realm").and_then(|realm| realm.parse::<Uri>().ok());
        let realm = realm
            .filter(|realm| matches!(realm.scheme_str(), Some("http" | "https")))
            .ok_or_else(unusable)?;
        let has_secret = login.basic.is_some() || login.identity_token.is_some();
        if has_secret && is_https(registry) && !is_https(&realm) {
            let host = host_of(&realm);
            return Err(Fault::Refused(format!(
                "it wants the login sent to {host} without TLS; correct its realm"
            )));
        }
        let own_scope = format!("repository:{}:pull", self.endpoint.name);
        let mut fields = vec![("scope", challenge.get("scope").unwrap_or(&own_scope).as_str())];
        fields.extend(challenge.get("service").map(|service| ("service", service.as_str())));
        let answer = match &login.identity_token {
            Some(token) => {
                fields.extend([
                    ("grant_type", "refresh_token"),
                    ("refresh_token", token),
                    ("client_id", "manifestd"),
                ]);
                let request = Request::post(&realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
                self.client
                    .send(request.body(form(&fields).into()).map_err(unsendable)?, LARGEST_TOKEN)
                    .await?
            }
            None => {
                let joint = if realm.query().is_some() { '&' } else { '?' };
                let uri = format!("{realm}{joint}{}", form(&fields)).parse().map_err(|_| unusable())?;
                let basic = login.basic.map(|basic| format!("Basic {basic}"));
                self.follow(&uri, basic, "application/json", LARGEST_TOKEN).await?.0
            }
        };
        let place = format!("the login at {}", host_of(&realm));
        let body: Value = super::fault::parse(&success(answer, &place)?.body, "token")?;
        let token = ["token", "access_token"]
            .into_iter()
            .find_map(|key| body[key].as_str().filter(|it| !it.is_empty()));
        token.map(String::from).ok_or_else(|| Fault::Refused(format!("{place} gave no token")))
    }
}

/// Whether credentials for `first` may go to `uri`: the same host, and no step down from TLS.
fn is_same_site(uri: &Uri, first: &Uri) -> bool {
    let bare = |uri| {
        let default_port = if is_https(uri) { ":443" } else { ":80" };
        host_of(uri).trim_end_matches(default_port)
    };
    bare(uri).eq_ignore_ascii_case(bare(first)) && (is_https(uri) || !is_https(first))
}

fn form(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn unsendable(_: http::Error) -> Fault {
    Fault::Refused("the login or token has characters that no header can hold; correct it".into())
}

/// Of the body it quotes only the registry's error code, as the rest could repeat a credential.
fn success(answer: Answer, place: &str) -> Result<Answer, Fault> {
    let status = answer.status;
    if status.is_success() {
        return Ok(answer);
    }
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let is_code =
        |code: &&str| code.len() <= 40 && code.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
    let code = body["errors"][0]["code"].as_str().filter(is_code).map(|code| format!(" ({code})"));
    let text = format!("{place}: {status}{}", code.unwrap_or_default());
    Err(match status {
        StatusCode::NOT_FOUND => Fault::NotFound(text),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            Fault::Refused(format!("{text}; check the chart's name and the login"))
        }
        _ => Fault::Unreachable(text),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_stay_with_their_site() {
        for (first, next, is_same) in [
            ("https://r.test/a", "https://R.test:443/b", true),
            ("http://r.test/a", "https://r.test/a", true),
            ("https://r.test/a", "http://r.test/a", false),
            ("https://r.test/a", "https://r.test:5000/a", false),
            ("https://r.test/a", "https://cdn.r.test/a", false),
            ("https://r.test/a", "https://r.test@other.test/a", false),
        ] {
            assert_eq!(is_same_site(&next.parse().unwrap(), &first.parse().unwrap()), is_same, "{next}");
        }
    }
}
