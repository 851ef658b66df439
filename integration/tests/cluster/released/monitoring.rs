//! The released routes and metrics, and the bounds of the port that serves them. More may be added.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use super::*;

/// The start of a line for each series, after `manifestd_`.
const SERIES: [&str; 26] = [
    "api_server_up ",
    "applies_total ",
    "apply_failures_total ",
    "apply_seconds_bucket{le=",
    "apply_seconds_count ",
    "apply_seconds_sum ",
    "build_info{version=",
    "directory_readable ",
    "drift_found_total ",
    "drift_repairs_total ",
    "helm_failures_total ",
    "helm_leader ",
    "helm_operations_total ",
    "helm_seconds_bucket{le=",
    "helm_seconds_count ",
    "helm_seconds_sum ",
    r#"items{kind="Addon",state="Failed"} "#,
    r#"items{kind="Addon",state="Pending"} "#,
    r#"items{kind="Addon",state="Ready"} "#,
    r#"items{kind="HelmChart",state="Failed"} "#,
    r#"items{kind="HelmChart",state="Pending"} "#,
    r#"items{kind="HelmChart",state="Ready"} "#,
    "prunes_total ",
    r#"queue_depth{kind="Addon"} "#,
    r#"queue_depth{kind="HelmChart"} "#,
    "store_degraded ",
];

/// An agent whose API server never answers.
fn monitored() -> (Node, Port) {
    let (node, port) = (Cluster::stopped(Options::default()).node(), Port::reserve());
    node.start(&[&format!("--metrics-addr={port}")]);
    wait_until("/healthz to pass", || port.fetch("/healthz").starts_with("HTTP/1.1 200"));
    (node, port)
}

fn connect(port: &Port) -> TcpStream {
    let stream = TcpStream::connect(port.to_string()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Closes its side after the request, as `nc` does.
fn exchange(port: &Port, request: &str) -> String {
    let (mut stream, mut answer) = (connect(port), Vec::new());
    // The server resets a connection whose request it does not read to the end.
    stream.write_all(request.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write)).ok();
    stream.read_to_end(&mut answer).ok();
    String::from_utf8(answer).unwrap()
}

#[test]
fn routes_and_metrics() {
    let (_node, port) = monitored();
    let metrics = port.fetch("/metrics");
    for series in SERIES {
        assert!(metrics.contains(&format!("\nmanifestd_{series}")), "{series} is not in:\n{metrics}");
    }
    for (request, status, part, end) in [
        ("GET /metrics", 200, "Content-Type: application/openmetrics-text; version=1.0.0", "# EOF\n"),
        ("GET /healthz?verbose", 200, "Content-Type: text/plain", "\r\n\r\nok\n"),
        ("HEAD /healthz", 200, "Content-Length: 3\r\n", "\r\n\r\n"),
        ("GET /readyz", 503, "waiting for the API server", "\n"),
        ("GET /other", 404, "/metrics", "\n"),
        ("POST /healthz", 404, "/metrics", "\n"),
        ("not a request", 400, "", ""),
    ] {
        let answer = exchange(&port, &format!("{request} HTTP/1.1\r\nHost: a\r\n\r\n"));
        let has_status = answer.starts_with(&format!("HTTP/1.1 {status} "));
        assert!(has_status && answer.contains(part) && answer.ends_with(end), "{request}: {answer}");
    }
}

#[test]
fn a_long_request_is_refused_and_silent_clients_are_dropped() {
    let (_node, port) = monitored();
    let padded =
        |bytes| exchange(&port, &format!("GET /healthz HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(bytes)));
    assert!(padded(15 << 10).starts_with("HTTP/1.1 200"));
    assert!(!padded(17 << 10).starts_with("HTTP/1.1 200"));

    // These take every place, so the next client is served only once one of them has been dropped.
    let mut silent: Vec<_> = (0..32).map(|_| connect(&port)).collect();
    assert!(padded(1).starts_with("HTTP/1.1 200"));
    let is_closed = |stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let is_closed = stream.peek(&mut [0]).is_ok();
        stream.set_nonblocking(false).unwrap();
        is_closed
    };
    assert!(silent.iter().any(is_closed));
    silent.iter_mut().for_each(|stream| assert_eq!(stream.read(&mut [0]).unwrap(), 0));
}
