//! One request and its answer, directly or through the daemon's proxy.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, LINK, LOCATION, PROXY_AUTHORIZATION, USER_AGENT};
use http::uri::Scheme;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::ClientConfig;
use tower::ServiceExt;

use super::endpoint::is_loopback;
use super::{Endpoint, Fault, tls};
use crate::helm::access::{Access, proxy_variables};

const CONNECTING: Duration = Duration::from_secs(20);
/// Of an answer that is not a success.
const LARGEST_REFUSAL: usize = 1 << 20;

type AnyError = Box<dyn Error + Send + Sync>;

trait Stream: hyper::rt::Read + hyper::rt::Write + Send + Unpin {}
impl<T: hyper::rt::Read + hyper::rt::Write + Send + Unpin> Stream for T {}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    /// Where a redirect of a request for `from` leads.
    pub fn location(&self, from: &Uri) -> Option<Uri> {
        let location = self.headers.get(LOCATION)?.to_str().ok()?;
        let (scheme, host) = (from.scheme_str()?, from.authority()?);
        let whole = if location.starts_with("http://") || location.starts_with("https://") {
            location.to_owned()
        } else if location.starts_with("//") {
            format!("{scheme}:{location}")
        } else if location.starts_with('/') {
            format!("{scheme}://{host}{location}")
        } else {
            format!("{scheme}://{host}{}/{location}", from.path().rsplit_once('/')?.0)
        };
        whole.parse().ok()
    }

    /// Only the query, since a mirror may give the link of the registry behind it.
    pub fn query_of_next_page(&self) -> Option<&str> {
        let mut links = self.headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
        let next = links.find_map(|links| {
            let mut links = links.split('<').filter_map(|link| link.split_once('>'));
            links.find(|(_, parameters)| parameters.contains("next"))
        })?;
        Some(next.0.split_once('?')?.1)
    }
}

pub struct Client<'a> {
    endpoint: &'a Endpoint,
    /// Made on first use, so that no TLS setting can get in the way of plain HTTP.
    tls: Option<Arc<ClientConfig>>,
}

impl<'a> Client<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Self {
        Self { endpoint, tls: None }
    }

    /// Whether the server at `uri` answers a TLS greeting in kind, whatever its certificate.
    pub async fn speaks_tls(&self, uri: &Uri) -> Result<bool, Fault> {
        let mut lenient = self.endpoint.clone();
        lenient.access = Access { insecure: true, ..Default::default() };
        let connector = HttpsConnector::from((tcp(), tls::config(&lenient)?));
        Ok(match tokio::time::timeout(CONNECTING, connector.oneshot(uri.clone())).await {
            Ok(Ok(_)) => true,
            Ok(Err(error)) => matches!(tls_error(&*error), Some(rustls::Error::AlertReceived(_))),
            Err(_) => false,
        })
    }

    /// `limit` bounds the body of a success.
    pub async fn send(&mut self, request: Request<Full<Bytes>>, limit: usize) -> Result<Answer, Fault> {
        let (mut head, body) = request.into_parts();
        let uri = head.uri.clone();
        let host = host_of(&uri).to_owned();
        let lost = |error: &(dyn Error + 'static)| Fault::Unreachable(explain(&host, error));
        let proxy = proxy_for(&uri, &proxy_variables());
        let forwarder = proxy.as_ref().filter(|proxy| !is_https(&uri) && !is_socks(proxy));
        let mut set =
            |name: HeaderName, value: Option<HeaderValue>| head.headers.extend(value.map(|it| (name, it)));
        set(HOST, host.parse().ok());
        set(USER_AGENT, concat!("manifestd/", env!("CARGO_PKG_VERSION")).parse().ok());
        set(PROXY_AUTHORIZATION, forwarder.and_then(Intercept::basic_auth).cloned());
        if let (None, Some(path)) = (forwarder, uri.path_and_query()) {
            head.uri = path.clone().into();
        }

        let needs_tls = is_https(&uri) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri()));
        let tls = if needs_tls { Some(self.tls()?) } else { None };
        let stream = match tokio::time::timeout(CONNECTING, connect(uri, proxy, tls)).await {
            Ok(connected) => connected.map_err(|error| lost(&*error))?,
            Err(_) => {
                return Err(Fault::Unreachable(format!(
                    "no connection to {host} in {}s",
                    CONNECTING.as_secs()
                )));
            }
        };
        match exchange(stream, Request::from_parts(head, body), limit).await {
            Err(error) if error.is::<LengthLimitError>() => Err(Fault::Refused(format!(
                "the answer of {host} passes the limit of {} MiB",
                limit.div_ceil(1 << 20)
            ))),
            answer => answer.map_err(|error| lost(&*error)),
        }
    }

    fn tls(&mut self) -> Result<Arc<ClientConfig>, Fault> {
        match &self.tls {
            Some(tls) => Ok(tls.clone()),
            None => Ok(self.tls.insert(tls::config(self.endpoint)?).clone()),
        }
    }
}

/// With its port, and without a login.
pub fn host_of(uri: &Uri) -> &str {
    uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

pub fn is_https(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// Reads the variables as helm does: the name in upper case wins, loopback has no proxy, and an entry of `NO_PROXY`
/// may begin with `*.` and name a port.
fn proxy_for(uri: &Uri, variables: &[(String, String)]) -> Option<Intercept> {
    if is_loopback(host_of(uri)) {
        return None;
    }
    let variable = |wanted: &str| {
        let found = variables.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map_or("", |(_, value)| value)
    };
    let port = format!(":{}", uri.port_u16().unwrap_or(if is_https(uri) { 443 } else { 80 }));
    let exempt = variable("no_proxy").split(',').map(|entry| {
        let entry = entry.trim();
        entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches("*.").trim_matches(['[', ']'])
    });
    let proxies = Matcher::builder().http(variable("http_proxy")).https(variable("https_proxy"));
    proxies.no(Vec::from_iter(exempt).join(",")).build().intercept(uri)
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}

/// `tls` is there if the target or the proxy is https.
async fn connect(
    target: Uri,
    proxy: Option<Intercept>,
    tls: Option<Arc<ClientConfig>>,
) -> Result<Box<dyn Stream>, AnyError> {
    let Some(proxy) = proxy else { return open(tcp(), target, tls).await };
    if is_socks(&proxy) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp());
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return open(socks, target, tls).await;
    }
    match tls {
        Some(tls) if is_https(&target) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpsConnector::from((tcp(), tls.clone())));
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            open(tunnel, target, Some(tls)).await
        }
        tls => open(tcp(), proxy.uri().clone(), tls).await,
    }
}

async fn open<C>(connector: C, uri: Uri, tls: Option<Arc<ClientConfig>>) -> Result<Box<dyn Stream>, AnyError>
where
    C: tower::Service<Uri, Error: Into<AnyError>, Future: Send + 'static>,
    C::Response: Stream + hyper_util::client::legacy::connect::Connection + 'static,
{
    Ok(match tls {
        Some(tls) => Box::new(HttpsConnector::from((connector, tls)).oneshot(uri).await?),
        None => Box::new(connector.oneshot(uri).await.map_err(Into::into)?),
    })
}

async fn exchange(
    stream: Box<dyn Stream>,
    request: Request<Full<Bytes>>,
    limit: usize,
) -> Result<Answer, AnyError> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let answer = async {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let limit = if head.status.is_success() { limit } else { LARGEST_REFUSAL };
        let body = Limited::new(body, limit).collect().await?.to_bytes();
        Ok(Answer { status: head.status, headers: head.headers, body })
    };
    // If the connection fails, so does the answer, with the same cause.
    let driving = async {
        connection.await.ok();
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => answer,
        never = driving => never,
    }
}

fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // The `source` of an I/O error skips what it wraps.
    let inner = match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => Some(wrapped as &(dyn Error + 'static)),
        None => error.source(),
    };
    error.downcast_ref().or_else(|| tls_error(inner?))
}

fn explain(host: &str, error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    let advice = match tls_error(error) {
        Some(rustls::Error::InvalidMessage(_)) => {
            "; if it speaks plain HTTP, set spec.plainHTTP, or begin its endpoint with http://"
        }
        Some(rustls::Error::InvalidCertificate(_)) => "; check its certificate, and spec.repoCA or ca_file",
        _ => "",
    };
    format!("cannot reach {host}: {}{advice}", causes.join(": "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(name: HeaderName, value: &str) -> Answer {
        let headers = HeaderMap::from_iter([(name, value.parse().unwrap())]);
        Answer { status: StatusCode::OK, headers, body: Bytes::new() }
    }

    #[test]
    fn a_redirect_may_be_relative() {
        let from = "https://r.test/v2/a/blobs/x?ns=o".parse().unwrap();
        for (location, expected) in [
            ("http://s.test/b?sig=1", "http://s.test/b?sig=1"),
            ("//s.test/b", "https://s.test/b"),
            ("/b?u=http://x", "https://r.test/b?u=http://x"),
            ("y", "https://r.test/v2/a/blobs/y"),
        ] {
            assert_eq!(answer(LOCATION, location).location(&from).unwrap(), expected);
        }
    }

    #[test]
    fn no_proxy_is_read_as_helm_reads_it() {
        let variables = [
            ("https_proxy", "lower.test:1"),
            ("HTTPS_PROXY", "upper.test:1"),
            ("NO_PROXY", "a.test:5000, *.b.test,192.0.2.0/24"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        for (host, is_proxied) in [
            ("a.test", true),
            ("a.test:5000", false),
            ("r.b.test", false),
            ("192.0.2.7", false),
            ("localhost", false),
        ] {
            let proxy = proxy_for(&format!("https://{host}/v2").parse().unwrap(), &variables);
            let through = proxy.as_ref().map(|proxy| host_of(proxy.uri()));
            assert_eq!(through, is_proxied.then_some("upper.test:1"), "{host}");
        }
    }

    #[test]
    fn the_next_page_is_found_among_links() {
        let links =
            answer(LINK, r#"</v2/a/tags/list?last=1>; rel="prev", </v2/a/tags/list?last=9&n=5>; rel="next""#);
        assert_eq!(links.query_of_next_page(), Some("last=9&n=5"));
        assert_eq!(answer(LINK, r#"</x?a=1>; rel="prev""#).query_of_next_page(), None);
    }
}
