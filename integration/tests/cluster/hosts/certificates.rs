//! Made by openssl, as operators make them.

use std::path::{Path, PathBuf};
use std::process::Command;

use manifestd_integration::*;

use super::edit_kubeconfig;

fn openssl(dir: &Path, args: &str) -> String {
    run(Command::new(tools::openssl()).args(args.split(' ')).current_dir(dir)).success().stdout
}

fn new_key(name: &str, curve: &str) -> String {
    format!("-newkey ec -pkeyopt ec_paramgen_curve:{curve} -nodes -keyout {name}.key")
}

fn authority(dir: &Path, name: &str, curve: &str) {
    openssl(dir, &format!("req -x509 {} -subj /CN={name} -out {name}.crt", new_key(name, curve)));
}

/// An administrator's certificate and key. Without `extensions` it is X.509 v1.
fn issue(dir: &Path, name: &str, curve: &str, issuer: &str, extensions: Option<&str>) -> [PathBuf; 2] {
    let subject = format!("-subj /CN={name}/O=system:masters");
    let request = format!("req -new {} {subject} -out {name}.crt", new_key(name, curve));
    let issuer = format!("-CA {issuer}.crt -CAkey {issuer}.key -config /dev/null");
    let version = match extensions {
        Some(extensions) => format!(" -addext {extensions}"),
        // From 3.2 on, openssl has to be asked for what was its default.
        None if run(Command::new(tools::openssl()).args(["req", "-help"])).text().contains("-x509v1") => {
            " -x509v1".into()
        }
        None => String::new(),
    };
    openssl(dir, &format!("{request} {issuer}{version}"));
    ["crt", "key"].map(|ending| dir.join(format!("{name}.{ending}")))
}

#[test]
fn a_v1_certificate_works_and_a_p521_key_is_named_wherever_it_is() {
    let dir = Scratch::new("certificates");
    authority(&dir, "ca", "P-256");
    authority(&dir, "ca521", "P-521");
    let mut flags = vec![format!("--client-ca-file={}", dir.join("ca.crt").display())];
    for (name, curve, issuer) in [("key521.test", "P-521", "ca"), ("ca521.test", "P-256", "ca521")] {
        let [certificate, key] =
            issue(&dir, name, curve, issuer, Some(&format!("subjectAltName=DNS:{name}")));
        flags.push(format!("--tls-sni-cert-key={},{}", certificate.display(), key.display()));
    }
    let cluster = Cluster::start_with(Options { api_server_flags: flags, ..Options::default() });
    let node = cluster.node();
    let log_in = |certificate: &Path, key: &Path| {
        edit_kubeconfig(&node, |_, user| {
            *user = json!({"client-certificate": certificate, "client-key": key})
        });
    };
    let kubectl_connects = || {
        cluster.kubectl(&["--kubeconfig", node.kubeconfig.to_str().unwrap(), "get", "namespaces"]).success();
    };
    node.write(
        "app.yaml",
        config_map("plain", "one") + &Chart::simple("app", "1.0.0").helm_chart("app", json!({})),
    );

    for (name, authority, cause) in [
        ("key521.test", "ca.crt", "the server's certificate has a P-521 key"),
        ("ca521.test", "ca521.crt", "certificate-authority has a P-521 key"),
    ] {
        edit_kubeconfig(&node, |cluster, _| {
            let server = cluster["server"].take();
            *cluster = json!({"server": server, "tls-server-name": name, "certificate-authority": dir.join(authority)});
        });
        kubectl_connects();
        if !node.is_running() {
            node.start(&[]);
        }
        assert!(node.wait_log(cause).contains("P-256"));
    }
    node.stop();

    node.connect();
    let [p521_certificate, p521_key] =
        issue(&dir, "p521", "P-521", "ca", Some("extendedKeyUsage=clientAuth"));
    log_in(&p521_certificate, &p521_key);
    kubectl_connects();
    node.start(&[]);
    assert!(node.wait_log("client-key is a P-521 key").contains("a token"));

    let [certificate, key] = issue(&dir, "v1", "P-256", "ca", None);
    assert!(openssl(&dir, "x509 -in v1.crt -noout -text").contains("Version: 1 "));
    log_in(&certificate, &dir.join("ca.key"));
    node.wait_log("client-key does not belong to its client-certificate");
    log_in(&certificate, &key);
    node.settle();
    cluster.wait_for("ConfigMap default/app");
}
