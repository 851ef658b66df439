//! A proxy before the API server that injects faults.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::http::{Connection, Request, Response, Server};
use super::pki::{self, Pki};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// Closes the connection without an answer. Open watches break too.
    Cut,
    /// Passes the request on, then closes the connection: the write happens, and the client never learns it.
    LoseAnswer,
    /// Answers with this status code. 429 comes with `Retry-After: 1`.
    Status(u16),
    /// Says nothing until the fault is lifted, then closes the connection. Open watches go silent.
    Timeout,
    /// Holds the request until the fault is lifted, then passes it on.
    Hold,
    /// Ends open and new watches with `410 Gone`. Other requests pass.
    ExpireWatches,
}

/// Give it to a node with [`Node::connect_through`](crate::Node::connect_through).
pub struct Proxy {
    server: Server,
    rules: Arc<Rules>,
}

#[derive(Default)]
struct Rules {
    list: Mutex<Vec<Rule>>,
    hits: AtomicUsize,
}

struct Rule {
    fault: Fault,
    matches: Box<dyn Fn(&Request) -> bool + Send>,
}

const POLL: Duration = Duration::from_millis(50);

impl Proxy {
    pub(crate) fn start(upstream: String, pki: &Pki) -> Self {
        let rules = Arc::new(Rules::default());
        let relay = Relay { upstream, client: pki::client(&pki.ca), rules: Arc::downgrade(&rules) };
        let server =
            Server::streaming(Some(pki.server_tls(false)), move |request, to| relay.handle(request, to));
        Self { server, rules }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Injects a fault into every request, until [`heal`](Self::heal).
    pub fn inject(&self, fault: Fault) {
        self.inject_when(fault, |_| true);
        if fault == Fault::Cut {
            self.server.disconnect();
        }
    }

    /// Injects a fault into the requests that match. Of several rules, the first that matches holds.
    /// Open watches and held requests are matched again and again.
    pub fn inject_when(&self, fault: Fault, matches: impl Fn(&Request) -> bool + Send + 'static) {
        self.rules.list.lock().push(Rule { fault, matches: Box::new(matches) });
    }

    /// Lifts all faults.
    pub fn heal(&self) {
        self.rules.list.lock().clear();
    }

    /// How many requests have met a fault so far.
    pub fn hits(&self) -> usize {
        self.rules.hits.load(Ordering::SeqCst)
    }
}

struct Relay {
    upstream: String,
    client: ureq::Agent,
    rules: Weak<Rules>,
}

impl Relay {
    fn fault(&self, request: &Request) -> Option<Fault> {
        let Some(rules) = self.rules.upgrade() else { return Some(Fault::Cut) };
        let applies = |rule: &&Rule| {
            (rule.fault != Fault::ExpireWatches || request.is_watch()) && (rule.matches)(request)
        };
        rules.list.lock().iter().find(applies).map(|rule| rule.fault)
    }

    fn count_hit(&self) {
        if let Some(rules) = self.rules.upgrade() {
            rules.hits.fetch_add(1, Ordering::SeqCst);
        }
    }

    fn outlast(&self, fault: Fault, request: &Request) {
        while self.fault(request) == Some(fault) {
            thread::sleep(POLL);
        }
    }

    fn handle(&self, request: &Request, client: &mut Connection) -> io::Result<()> {
        let Some(fault) = self.fault(request) else { return self.pass(request, client) };
        self.count_hit();
        match fault {
            Fault::Cut => {}
            Fault::LoseAnswer => drop(self.send(request)),
            Fault::Timeout => self.outlast(fault, request),
            Fault::Hold => {
                self.outlast(fault, request);
                return self.handle(request, client);
            }
            Fault::Status(429) => {
                return client.respond(&Response::json(429, &status(429)).header("retry-after", "1"));
            }
            Fault::Status(code) => return client.respond(&Response::json(code, &status(code))),
            Fault::ExpireWatches => {
                client.begin(&Response::new(200, "").header("content-type", "application/json"))?;
                return expire(client);
            }
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    fn send(&self, request: &Request) -> io::Result<ureq::http::Response<ureq::Body>> {
        let uri = format!("{}{}", self.upstream, request.path);
        let mut outgoing = ureq::http::Request::builder().method(request.method.as_str()).uri(uri);
        for (name, value) in request.headers.iter().filter(|(name, _)| is_end_to_end(name)) {
            outgoing = outgoing.header(name, value);
        }
        crate::api::send(&self.client, outgoing, &request.body).map_err(io::Error::other)
    }

    fn pass(&self, request: &Request, client: &mut Connection) -> io::Result<()> {
        let (parts, body) = self.send(request)?.into_parts();
        let mut response = Response::new(parts.status.as_u16(), "");
        for (name, value) in parts.headers.iter().filter(|(name, _)| is_end_to_end(name.as_str())) {
            response = response.header(name.as_str(), value.to_str().unwrap_or_default());
        }
        if request.is_watch() {
            client.begin(&response)?;
            return self.stream(request, body.into_reader(), client);
        }
        body.into_reader().read_to_end(&mut response.body)?;
        client.respond(&response)
    }

    /// Relays a watch while looking out for faults. Reading blocks, so it has a thread of its own.
    fn stream(
        &self,
        request: &Request,
        mut from: impl Read + Send + 'static,
        to: &mut Connection,
    ) -> io::Result<()> {
        let (sender, pieces) = mpsc::channel();
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length) = from.read(&mut buffer) {
                if sender.send(buffer[..length].to_vec()).is_err() || length == 0 {
                    return;
                }
            }
        });
        let mut between_events = true;
        loop {
            let piece = pieces.recv_timeout(POLL);
            match self.fault(request) {
                Some(Fault::ExpireWatches) if between_events => {
                    self.count_hit();
                    return expire(to);
                }
                Some(Fault::Hold) => self.outlast(Fault::Hold, request),
                Some(fault @ (Fault::Cut | Fault::Timeout)) => {
                    self.outlast(Fault::Timeout, request);
                    return Err(io::Error::other(format!("{fault:?}")));
                }
                _ => {}
            }
            match piece {
                Ok(piece) if piece.is_empty() => return to.chunk(&[]),
                Ok(piece) => {
                    between_events = piece.ends_with(b"\n");
                    to.chunk(&piece)?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(io::ErrorKind::ConnectionReset.into()),
            }
        }
    }
}

fn is_end_to_end(header: &str) -> bool {
    !["host", "connection", "content-length", "transfer-encoding"].contains(&header)
}

fn expire(client: &mut Connection) -> io::Result<()> {
    client.chunk(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).as_bytes())?;
    client.chunk(&[])
}

fn status(code: u16) -> Value {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": format!("injected fault: {reason}"),
    })
}
