use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use manifestd_integration::*;

use super::{chart_from, edit_kubeconfig};

pub const LOGIN: &str = r"DOM\user:p^w@rd";

pub fn authorization() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(LOGIN))
}

/// A proxy that takes every client to `target`, whatever it asks for, once `greet` has accepted it.
pub fn tunnel(
    target: SocketAddr,
    greet: fn(&mut TcpStream) -> io::Result<()>,
) -> (SocketAddr, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, served) = (listener.local_addr().unwrap(), Arc::<AtomicUsize>::default());
    let counter = served.clone();
    let pipe = |mut from: TcpStream, mut to: TcpStream| {
        thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)))
    };
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            if let Ok(server) = greet(&mut client).and_then(|()| TcpStream::connect(target)) {
                counter.fetch_add(1, Ordering::SeqCst);
                pipe(client.try_clone().unwrap(), server.try_clone().unwrap());
                pipe(server, client);
            }
        }
    });
    (address, served)
}

fn take(client: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes).map(|()| bytes)
}

pub fn http_with_login(client: &mut TcpStream) -> io::Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(take(client, 1)?);
    }
    if String::from_utf8_lossy(&head).contains(&authorization()) {
        return client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
    }
    client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")?;
    Err(io::ErrorKind::PermissionDenied.into())
}

/// For an IPv4 address or a name, without a login.
pub fn socks5(client: &mut TcpStream) -> io::Result<()> {
    let methods = take(client, 2)?[1];
    take(client, methods.into())?;
    client.write_all(&[5, 0])?;
    let is_name = take(client, 4)?[3] == 3;
    let length = if is_name { take(client, 1)?[0].into() } else { 4 };
    take(client, length + 2)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
}

#[test]
fn the_proxy_of_a_kubeconfig_carries_the_agent_and_helm() {
    let cluster = Cluster::start();
    let (node, nobody) = (cluster.node(), Port::reserve());
    let target = cluster.url().trim_start_matches("https://").parse().unwrap();
    let ((http, _), (socks, served)) = (tunnel(target, http_with_login), tunnel(target, socks5));
    // Nothing listens at the server's address, so only the proxy leads to the cluster.
    let use_proxy = |url: String| {
        edit_kubeconfig(&node, |cluster, _| {
            cluster["server"] = format!("https://{nobody}").into();
            cluster["proxy-url"] = url.into();
        });
    };
    let deploy = |value: &str| {
        let chart = Chart::simple("app", "1.0.0").helm_chart("app", json!({"set": {"key": value}}));
        node.write("app.yaml", chart);
        cluster.wait_field("ConfigMap default/app", "/data/key", value);
    };
    // As with kubectl, it does not exempt a server from the kubeconfig's own proxy.
    node.set_env("NO_PROXY", "127.0.0.1");

    use_proxy(format!("http://user:wrong-password@{http}"));
    node.start(&[]);
    assert!(node.wait_log(&format!("through the proxy {http}")).contains("authorization required"));
    use_proxy(format!("http://{LOGIN}@{http}"));
    deploy("http");
    node.stop();

    use_proxy(format!("socks5://{socks}"));
    node.start(&[]);
    deploy("socks");
    assert!(served.load(Ordering::SeqCst) >= 2);
    assert!(!node.log().contains("wrong-password") && !node.log().contains("p^w"));
}

#[test]
fn proxy_variables_with_any_password_serve_downloads_and_not_the_api() {
    let cluster = Cluster::start();
    let (node, chart) = (cluster.node(), Chart::simple("app", "1.0.0"));
    let entry = json!({"name": "app", "version": "1.0.0", "urls": [chart.file_name()]});
    // It answers in the repository's place.
    let proxy = Server::start(None, move |request| match request.path.as_str() {
        _ if request.header("proxy-authorization") != authorization() => Response::new(407, ""),
        path if path.ends_with("/index.yaml") => {
            Response::json(200, &json!({"apiVersion": "v1", "entries": {"app": [entry]}}))
        }
        _ => Response::new(200, chart.archive()),
    });
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        node.set_env(name, format!("http://{LOGIN}@{}", proxy.address));
    }
    node.set_env("NO_PROXY", ",");
    // Go uses no proxy for the name `localhost`, but does for those below it.
    node.write("app.yaml", chart_from(&format!("http://charts.localhost:{}", Port::reserve().number)));
    node.once(&[]).success();
    cluster.wait_for("ConfigMap default/app");
}
