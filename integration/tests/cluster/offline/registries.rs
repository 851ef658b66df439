//! `oci://` charts through `render` and `bundle`, against registries that the tests play.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::*;
use crate::hosts::proxies;

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", String::from_iter(Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}"))))
}

/// The repository `charts/app`, below any path. It lists its tags two at a time.
struct Repository {
    tags: Vec<String>,
    pages: HashMap<String, Vec<u8>>,
}

impl Repository {
    fn of(tags: &[&str]) -> Self {
        let mut pages = HashMap::new();
        for tag in tags {
            let archive = Chart::simple("app", &tag.replace('_', "+")).archive();
            let kind = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
            let manifest = json!({"layers": [{"mediaType": kind, "digest": digest(&archive)}]}).to_string();
            pages.insert(format!("manifests/{}", digest(manifest.as_bytes())), manifest.clone().into());
            pages.insert(format!("manifests/{tag}"), manifest.into());
            pages.insert(format!("blobs/{}", digest(&archive)), archive);
        }
        Self { tags: tags.iter().map(ToString::to_string).collect(), pages }
    }

    fn answer(&self, root: &str, request: &Request) -> Response {
        let path = request.path.split('?').next().unwrap();
        let page = path.strip_prefix(&format!("{root}/charts/app/")).unwrap_or_default();
        if page != "tags/list" {
            return self.pages.get(page).map_or(Response::new(404, ""), |it| Response::new(200, it.clone()));
        }
        let start: usize = request.query("last").map_or(0, |last| last.parse().unwrap());
        let tags = Response::json(200, &json!({"tags": self.tags[start..self.tags.len().min(start + 2)]}));
        if start + 2 >= self.tags.len() {
            return tags;
        }
        tags.header("link", &format!("</v2/charts/app/tags/list?last={}>; rel=\"next\"", start + 2))
    }
}

fn serving(tls: Option<Arc<rustls::ServerConfig>>, tags: &[&str]) -> Server {
    let repository = Repository::of(tags);
    Server::start(tls, move |request| repository.answer("/v2", request))
}

fn at(server: &Server) -> String {
    format!("oci://{}/charts/app", server.address)
}

/// The version that `render` finds, or what it says.
fn render(spec: Value, registries: &str, env: &[(&str, &str)]) -> Result<String, String> {
    let dir = Scratch::new("registries");
    let login = secret("login", json!({"username": "chart", "password": "chart-password"}));
    dir.write("files/app.yaml", yaml(&[remote("app", spec), login]));
    dir.write("registries.yaml", registries);
    let mut render = command(&dir, &["render", "files", "-o", "json", "--registries", "registries.yaml"]);
    let output = run(render.envs(env.iter().copied()));
    let map = objects_in(&output).into_iter().find(|it| it["kind"] == "ConfigMap");
    map.map(|map| text(&map["data"]["version"]).into()).ok_or(output.stderr)
}

#[track_caller]
fn assert_fails(outcome: Result<String, String>, words: &str) {
    let said = outcome.unwrap_err();
    assert!(said.contains(words) && !said.contains("-password"), "{said}");
}

#[test]
fn tags_count_with_and_without_a_v() {
    let registry = serving(None, &["0.9.0", "v1.1.0", "v1.2.0_up1", "v2.0.0", "v3.0.0-rc.1"]);
    let found = |version: &str| render(json!({"chart": at(&registry), "version": version}), "", &[]);
    for (version, expected) in [
        ("", "v2.0.0"),
        ("^1.1", "v1.2.0+up1"),
        ("1.1.0", "v1.1.0"),
        ("v1.1.0", "v1.1.0"),
        ("v0.9.0", "0.9.0"),
        ("1.2.0", "v1.2.0+up1"),
    ] {
        assert_eq!(found(version).as_deref(), Ok(expected), "{version}");
    }
    assert_fails(found("^4"), "the newest are v3.0.0-rc.1, v2.0.0");

    let dir = Scratch::new("bundle");
    let declare = |version| {
        dir.write(
            "files/app.yaml",
            yaml(&[remote("app", json!({"chart": at(&registry), "version": version}))]),
        )
    };
    declare("^2");
    manifestd(&dir, &["bundle", "files", "--into", "static"]).success().says("^2: v2.0.0");
    declare("2.0.0");
    drop(registry);
    manifestd(&dir, &["render", "files"]).success().says("v2.0.0");
}

#[test]
fn what_is_sent_must_have_its_digest() {
    let mut repository = Repository::of(&["1.0.0", "2.0.0"]);
    let pinned = digest(&repository.pages["manifests/1.0.0"]);
    let index = json!({"manifests": [{"digest": pinned}]});
    repository.pages.insert("manifests/indexed".into(), index.to_string().into());
    repository.pages.insert("manifests/image".into(), r#"{"layers": []}"#.into());
    repository.pages.insert("manifests/huge".into(), vec![b' '; 5 << 20]);
    let [one, two] = ["1.0.0", "2.0.0"].map(|version| Chart::simple("app", version).archive());
    repository.pages.insert(format!("blobs/{}", digest(&two)), one);
    let registry = Server::start(None, move |request| repository.answer("/v2", request));
    let found =
        |suffix: &str, version| render(json!({"chart": at(&registry) + suffix, "version": version}), "", &[]);
    assert_eq!(found(&format!("@{pinned}"), "").as_deref(), Ok("1.0.0"));
    assert_eq!(found(":indexed", "").as_deref(), Ok("1.0.0"));
    assert_fails(found(&format!("@{pinned}"), "2.0.0"), "not the one in spec.chart");
    assert_fails(found("", "2.0.0"), "has another digest");
    assert_fails(found(":image", ""), "not a Helm chart");
    assert_fails(found(":huge", ""), "limit of 4 MiB");
}

#[test]
fn endpoints_are_read_as_k3s_reads_them() {
    let (origin, plain) = (serving(None, &[]), serving(None, &["v1.0.0"]));
    let (repository, named) = (Repository::of(&["2.0.0"]), origin.address.to_string().replace(':', "%3A"));
    let deep = Server::start(None, move |request| match request.query("ns") {
        Some(origin) if origin == named => repository.answer("/artifactory/api/docker/r/v2", request),
        _ => Response::new(400, ""),
    });
    let (host, mirror) = (origin.address, plain.address);
    let tls = "configs:\n  '*':\n    tls: {insecure_skip_verify: yes, ca_file: /nonexistent}";
    for (file, expected) in [
        (format!("mirrors:\n  {host}:\n    endpoint: ['{mirror}']"), "v1.0.0"),
        (format!("mirrors:\n  {host}:\n    endpoint: ['http://{mirror}']\n{tls}"), "v1.0.0"),
        (format!("mirrors:\n  a.test: &m\n    endpoint: ['{mirror}']\n  {host}:\n    <<: *m"), "v1.0.0"),
        (format!("mirrors:\n  '*':\n    endpoint: ['{}/artifactory/api/docker/r/v2']", deep.url), "2.0.0"),
    ] {
        assert_eq!(render(json!({"chart": at(&origin)}), &file, &[]).as_deref(), Ok(expected), "{file}");
    }
    let strict = format!("mirrors:\n  {host}:\n    endpoint: ['https://{mirror}']");
    let hurried = json!({"chart": at(&origin), "version": "1.0.0"});
    assert_fails(render(hurried, &strict, &[]), &format!("at the mirror {mirror}: cannot reach"));
    let own = json!({"chart": at(&plain), "plainHTTP": true, "insecureSkipTLSVerify": true, "repoCA": Pki::generate().ca});
    assert_eq!(render(own, "", &[]).as_deref(), Ok("v1.0.0"));
}

#[test]
fn a_ca_file_adds_to_the_systems_authorities() {
    let (public, site, dir) = (Pki::generate(), Pki::generate(), Scratch::new("pki"));
    let [outside, inside] = [(&public, false), (&site, true)]
        .map(|(pki, mutual)| serving(Some(pki.server_tls(mutual)), &["1.0.0"]));
    let (system, client) = (dir.write("system.crt", &public.ca), site.issue("node", "nodes"));
    let tls = json!({
        "ca_file": dir.write("site.crt", &site.ca),
        "cert_file": dir.write("tls.crt", client.certificate),
        "key_file": dir.write("tls.key", client.key),
    });
    let (file, env) =
        (json!({"configs": {"*": {"tls": tls}}}).to_string(), [("SSL_CERT_FILE", system.to_str().unwrap())]);
    for registry in [&outside, &inside] {
        assert_eq!(render(json!({"chart": at(registry)}), &file, &env).as_deref(), Ok("1.0.0"));
    }
    assert_fails(render(json!({"chart": at(&outside)}), &file, &[]), "invalid peer certificate");
    assert_fails(render(json!({"chart": at(&outside), "repoCA": site.ca}), "", &env), "certificate");
    assert!(render(json!({"chart": at(&outside), "insecureSkipTLSVerify": true}), "", &[]).is_ok());
}

#[test]
fn a_self_signed_certificate_serves_only_where_it_is_trusted_and_valid() {
    let self_signed = |name: &str, until: i32| {
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        // As `openssl req -x509` makes it.
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(until, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap();
        let provider = Pki::generate().server_tls(false).crypto_provider().clone();
        let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let key = key.serialize_der().try_into().unwrap();
        let tls = tls.unwrap().with_no_client_auth().with_single_cert(vec![certificate.der().clone()], key);
        (serving(Some(tls.unwrap().into()), &["1.0.0"]), certificate.pem())
    };
    let trusting =
        |registry: &Server, pem: &str| render(json!({"chart": at(registry), "repoCA": pem}), "", &[]);
    let [good, expired, misnamed] = [("127.0.0.1", 4000), ("127.0.0.1", 2000), ("other.test", 4000)]
        .map(|(name, until)| self_signed(name, until));
    assert_eq!(trusting(&good.0, &good.1).as_deref(), Ok("1.0.0"));
    assert_fails(trusting(&good.0, &expired.1), "certificate");
    assert_fails(trusting(&expired.0, &expired.1), "expired");
    assert_fails(trusting(&misnamed.0, &misnamed.1), "not valid for name");
}

#[test]
fn a_token_is_bought_with_the_login_and_follows_no_redirect() {
    let (repository, seen) = (Arc::new(Repository::of(&["1.0.0"])), Arc::new(Mutex::new(Vec::new())));
    let (blobs, at_storage) = (repository.clone(), seen.clone());
    let storage = Server::start(None, move |request| {
        at_storage.lock().push(request.header("authorization").to_owned());
        blobs.answer("/v2", request)
    });
    let tokens = Server::start(None, |request| {
        let logins =
            ["node:0123", "chart:chart-password"].map(|it| format!("Basic {}", BASE64_STANDARD.encode(it)));
        let is_scoped = request.query("scope") == Some("repository%3Acharts%2Fapp%3Apull");
        if is_scoped && logins.iter().any(|login| login == request.header("authorization")) {
            Response::json(200, &json!({"token": "granted"}))
        } else if String::from_utf8_lossy(&request.body).contains("refresh_token=identity") {
            Response::json(200, &json!({"access_token": "granted"}))
        } else {
            Response::json(401, &json!({"errors": [{"code": "DENIED", "message": "bad wrong-password"}]}))
        }
    });
    let (challenge, storage_url) =
        (format!(r#"Bearer realm="{}/token",service="test""#, tokens.url), storage.url.clone());
    let registry = Server::start(None, move |request| match request.header("authorization") {
        "Bearer granted" if request.path.contains("/blobs/") => {
            Response::new(307, "").header("location", &format!("{storage_url}{}", request.path))
        }
        "Bearer granted" => repository.answer("/v2", request),
        _ => Response::new(401, "").header("www-authenticate", &challenge),
    });
    let with_auth = |auth: &str| {
        render(json!({"chart": at(&registry)}), &format!("configs:\n  '*':\n    auth: {auth}"), &[])
    };
    assert_eq!(with_auth("{username: node, password: 0123}").as_deref(), Ok("1.0.0"));
    assert_eq!(with_auth("{identity_token: identity}").as_deref(), Ok("1.0.0"));
    assert!(render(json!({"chart": at(&registry), "authSecret": {"name": "login"}}), "", &[]).is_ok());
    assert_fails(with_auth("{username: node, password: wrong-password}"), "401 Unauthorized (DENIED)");
    assert_eq!(*seen.lock(), ["", "", ""]);
}

#[test]
fn the_proxy_variables_serve() {
    let (repository, nobody) = (Repository::of(&["1.0.0"]), Port::reserve());
    let secure = serving(Some(Pki::generate().server_tls(false)), &["2.0.0"]);
    // Nothing listens there, so only a proxy leads to a registry.
    let host = format!("charts.localhost:{}", nobody.number);
    let root = format!("http://{host}/v2");
    let forwarder = Server::start(None, move |request| {
        if request.header("proxy-authorization") != proxies::authorization() {
            return Response::new(407, "");
        }
        repository.answer(&root, request)
    });
    let (tunnel, _) = proxies::tunnel(secure.address, proxies::http_with_login);
    let (socks, _) = proxies::tunnel(secure.address, proxies::socks5);
    for (variable, url, expected) in [
        ("HTTP_PROXY", format!("http://{}@{}", proxies::LOGIN, forwarder.address), "1.0.0"),
        ("https_proxy", format!("http://{}@{tunnel}", proxies::LOGIN), "2.0.0"),
        ("HTTPS_PROXY", format!("socks5://{socks}"), "2.0.0"),
    ] {
        let is_plain = variable == "HTTP_PROXY";
        let spec = json!({"chart": format!("oci://{host}/charts/app"), "plainHTTP": is_plain, "insecureSkipTLSVerify": true});
        assert_eq!(render(spec, "", &[(variable, &url)]).as_deref(), Ok(expected), "{variable}");
    }
}

#[test]
fn the_daemon_and_its_jobs_get_the_tag_with_a_v() {
    let (node, registry) = (agent(), serving(None, &["0.9.0", "v1.1.0", "v2.0.0"]));
    let spec = json!({"chart": at(&registry), "plainHTTP": true, "insecureSkipTLSVerify": true, "repoCA": Pki::generate().ca});
    let chart = |name, version| remote(name, with(spec.clone(), json!({"version": version})));
    deploy(&node, &chart("tagged", ""), "a", "v2.0.0");
    for (name, version) in [("job-any", ""), ("job-range", "^2"), ("job-exact", "2.0.0")] {
        node.cluster.apply(annotated(chart(name, version), "manifestd.io/helm-executor", "job"));
        let job = node.cluster.wait_for(&format!("Job default/helm-install-{name}"));
        let container = &job["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["args"], json!(["install", "--namespace", "default", "--version", "v2.0.0"]));
        let env = |name: &str| {
            container["env"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["value"]
                .clone()
        };
        assert_eq!(
            ["VERSION", "PLAIN_HTTP", "INSECURE_SKIP_TLS_VERIFY"].map(env),
            ["v2.0.0", "true", "false"]
        );
        assert!(
            node.cluster.field(&format!("Secret default/chart-values-{name}"), "/data/ca-file.pem").is_null()
        );
        node.cluster.delete(&format!("HelmChart default/{name}"));
    }
}

#[test]
fn an_index_that_points_into_a_plain_registry_is_followed_beside_tls_settings() {
    require!(Registry::is_installed(), "needs docker-registry");
    let (registry, pki) = (Registry::start(None), Pki::generate());
    let url = registry.push(&Chart::simple("app", "1.0.0")) + ":1.0.0";
    let index =
        json!({"apiVersion": "v1", "entries": {"app": [{"name": "app", "version": "1.0.0", "urls": [url]}]}});
    for tls in [None, Some(pki.server_tls(false))] {
        let (is_plain, index) = (tls.is_none(), index.clone());
        let repo = Server::start(tls, move |_| Response::json(200, &index));
        let spec = json!({"repo": repo.url, "chart": "app", "plainHTTP": true, "repoCA": pki.ca, "insecureSkipTLSVerify": is_plain});
        assert_eq!(render(spec, "", &[]).as_deref(), Ok("1.0.0"));
    }
    let secure = ChartRepo::start_with(Some(pki.server_tls(false)), None);
    secure.add(&Chart::simple("app", "2.0.0"));
    let spec = json!({"repo": secure.url(), "chart": "app", "plainHTTP": true, "repoCA": pki.ca});
    assert_eq!(render(spec, "", &[]).as_deref(), Ok("2.0.0"));
}
