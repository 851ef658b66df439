//! Servers on loopback, and what they need.

pub mod http;
pub mod pki;
pub mod port;
pub mod proxy;
pub mod webhook;
