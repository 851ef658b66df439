//! A small HTTP/1.1 server with a thread per connection, whose handlers may misbehave on purpose.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// The header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.path.split_once('?')?.1.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.query("watch"), Some("true" | "1"))
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.query("dryRun").is_none()
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

/// The client's end of a request.
pub struct Connection(BufReader<Box<dyn Stream>>);

impl Connection {
    pub fn respond(&mut self, response: &Response) -> io::Result<()> {
        let length = format!("content-length: {}", response.body.len());
        self.send(&[head(response, &length).as_bytes(), &response.body].concat())
    }

    /// Sends the status and headers of a response whose body follows in [`chunk`](Self::chunk)s.
    pub fn begin(&mut self, response: &Response) -> io::Result<()> {
        self.send(head(response, "transfer-encoding: chunked").as_bytes())
    }

    /// An empty chunk ends the body.
    pub fn chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.send(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        self.0.get_mut().flush()
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line),
        }
    }

    fn request(&mut self) -> io::Result<Request> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &self.line()?;
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(head.as_bytes()).map_err(io::Error::other)?;
        let pair = |it: &httparse::Header| (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into());
        let mut request = Request {
            method: parsed.method.unwrap_or_default().into(),
            path: parsed.path.unwrap_or_default().into(),
            headers: parsed.headers.iter().map(pair).collect(),
            body: Vec::new(),
        };
        let length = request.header("content-length").parse().unwrap_or(0);
        self.0.by_ref().take(length).read_to_end(&mut request.body)?;
        while request.header("transfer-encoding") == "chunked" {
            let length = u64::from_str_radix(self.line()?.trim(), 16).map_err(io::Error::other)?;
            self.0.by_ref().take(length).read_to_end(&mut request.body)?;
            self.line()?;
            if length == 0 {
                break;
            }
        }
        Ok(request)
    }
}

fn head(response: &Response, framing: &str) -> String {
    let headers: String =
        response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("HTTP/1.1 {} -\r\n{headers}{framing}\r\n\r\n", response.status)
}

/// Listens on loopback until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    /// `http://127.0.0.1:PORT`, or `https://`.
    pub url: String,
    sockets: Arc<Mutex<HashMap<usize, TcpStream>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::streaming(tls, move |request, connection| connection.respond(&answer(request)))
    }

    /// A handler that returns an error closes the connection.
    pub fn streaming(
        tls: Option<Arc<ServerConfig>>,
        handle: impl Fn(&Request, &mut Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
        let address = listener.local_addr().expect("it is bound");
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let server = Self { address, url, sockets: Arc::default(), stopped: Arc::default() };
        let (sockets, stopped, handle) = (server.sockets.clone(), server.stopped.clone(), Arc::new(handle));
        thread::spawn(move || {
            for (id, socket) in listener.incoming().flatten().enumerate() {
                if stopped.load(Ordering::SeqCst) {
                    return;
                }
                let (sockets, tls, handle) = (sockets.clone(), tls.clone(), handle.clone());
                sockets.lock().extend(socket.try_clone().map(|clone| (id, clone)));
                thread::spawn(move || {
                    let _ = serve(socket, tls, &*handle);
                    sockets.lock().remove(&id);
                });
            }
        });
        server
    }

    /// Breaks every open connection.
    pub fn disconnect(&self) {
        for socket in self.sockets.lock().values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
        self.disconnect();
    }
}

fn serve(
    socket: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    handle: &impl Fn(&Request, &mut Connection) -> io::Result<()>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => {
            Box::new(StreamOwned::new(ServerConnection::new(tls).map_err(io::Error::other)?, socket))
        }
        None => Box::new(socket),
    };
    let mut connection = Connection(BufReader::new(stream));
    loop {
        handle(&connection.request()?, &mut connection)?;
    }
}
