//! Usage: name-lookup plain|as-the-agent host|user|group NAME
//!
//! Looks one name up, and is its own name server. The test `hosts::names` links it statically.

#[path = "../../agent/src/machine/name_lookup.rs"]
mod name_lookup;

use std::ffi::{CString, c_char, c_void};
use std::net::{ToSocketAddrs, UdpSocket};

unsafe extern "C" {
    fn getpwnam(name: *const c_char) -> *const c_void;
    fn getgrnam(name: *const c_char) -> *const c_void;
}

fn main() {
    let [_, mode, kind, name] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("see the usage") };
    if mode == "as-the-agent" {
        name_lookup::use_built_in_sources();
    }
    if kind == "host" {
        let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
        std::thread::spawn(move || serve_names(&socket));
        return println!("{}", (name.as_str(), 443).to_socket_addrs().unwrap().next().unwrap().ip());
    }
    let name = CString::new(name.as_str()).unwrap();
    // SAFETY: the name ends in a NUL, and the answer is not read.
    let entry = unsafe { if kind == "user" { getpwnam(name.as_ptr()) } else { getgrnam(name.as_ptr()) } };
    println!("{}", if entry.is_null() { "none" } else { "found" });
}

/// Every name has the address 192.0.2.2, and no other record.
fn serve_names(socket: &UdpSocket) {
    let mut query = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut query) {
        let mut reply = query[..length].to_vec();
        // The flags of an answer with no error.
        reply[2..4].copy_from_slice(&[0x81, 0x80]);
        let asks_for_ipv4 = reply.ends_with(&[0, 1, 0, 1]);
        if asks_for_ipv4 {
            // One record: the name of the question, type A, class IN, 60 seconds, and four bytes.
            reply[7] = 1;
            reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 192, 0, 2, 2]);
        }
        socket.send_to(&reply, client).unwrap();
    }
}
