//! Loopback ports that stay ours while the server on them restarts.

use std::fmt;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// A port that was free, and that no other user of this harness takes until it is dropped.
pub struct Port {
    pub number: u16,
    _claim: UnixDatagram,
}

impl Port {
    pub fn reserve() -> Self {
        // Below the range that the kernel hands to outgoing connections.
        let claim = |number: u16| {
            let name = SocketAddr::from_abstract_name(format!("manifestd-test-port-{number}")).ok()?;
            let claim = UnixDatagram::bind_addr(&name).ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok()?;
            Some(Self { number, _claim: claim })
        };
        (0..1000).find_map(|_| claim(fastrand::u16(22_000..30_000))).expect("a loopback port is free")
    }

    /// The whole answer to a plain HTTP GET. Empty if nothing listens.
    pub fn fetch(&self, path: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.number)) {
            write!(stream, "GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").expect("the request is sent");
            stream.read_to_string(&mut answer).expect("the answer is text");
        }
        answer
    }
}

/// `127.0.0.1:PORT`.
impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "127.0.0.1:{}", self.number)
    }
}
