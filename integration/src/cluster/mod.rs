//! A real control plane on loopback: etcd, kube-apiserver and, if asked for, kube-controller-manager.

mod audit;
mod servers;

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use audit::Audited;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use servers::Servers;

use crate::net::pki::random_secret;
use crate::scratch::copy_tree;
use crate::{Api, Node, Output, Pki, Proxy, Scratch, eventually_within, run, tools};

#[derive(Debug, Clone)]
pub struct Options {
    pub version: String,
    /// Runs kube-controller-manager, which namespace deletion, garbage collection and pods need.
    pub controllers: bool,
    /// Records the agents' requests.
    pub audit: bool,
    /// Keeps etcd on disk and Go's runtime at its defaults, as a benchmark should.
    pub stock: bool,
    pub api_server_flags: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        let version = tools::kubernetes_version();
        Self { version, controllers: false, audit: true, stock: false, api_server_flags: Vec::new() }
    }
}

/// A handle to a control plane, and through `Deref` its administrator's [`Api`]. The last one stops it.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    servers: Mutex<Servers>,
    api: Api,
    pki: Pki,
    admin_token: String,
    /// Part of every other user's token.
    secret: Mutex<String>,
    nodes: AtomicUsize,
    dir: Scratch,
}

/// A copy of etcd's data.
pub struct Snapshot(Scratch);

/// Each node has a user of its own, and the API server reads its users only at start.
const MAX_NODES: usize = 200;

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0.api
    }
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    pub fn with_controllers() -> Self {
        Self::start_with(Options { controllers: true, ..Options::default() })
    }

    pub fn at_version(version: &str) -> Self {
        Self::start_with(Options { version: version.into(), ..Options::default() })
    }

    pub fn start_with(options: Options) -> Self {
        let cluster = Self::stopped(options);
        cluster.start_api_server();
        cluster
    }

    /// Has an address and credentials, but nothing runs until [`start_api_server`](Self::start_api_server).
    pub fn stopped(options: Options) -> Self {
        let (dir, pki, admin_token) = (Scratch::new("cluster"), Pki::generate(), random_secret());
        let servers = Servers::new(options, &dir, &pki);
        let api = Api::new(&format!("https://{}", servers.api_port), &pki.ca, &admin_token);
        let (servers, secret) = (Mutex::new(servers), Mutex::new(random_secret()));
        let cluster = Self(Arc::new(Inner { servers, api, pki, admin_token, secret, nodes: 0.into(), dir }));
        cluster
            .0
            .dir
            .write_private("kubeconfig", cluster.kubeconfig_text(cluster.url(), &cluster.0.admin_token));
        cluster
    }

    /// A node whose agent is not started. They are named `node-1`, `node-2` and so on.
    pub fn node(&self) -> Node {
        let number = self.0.nodes.fetch_add(1, Ordering::SeqCst) + 1;
        assert!(number <= MAX_NODES, "a cluster has users for {MAX_NODES} nodes");
        Node::new(self.clone(), node_name(number))
    }

    /// A node whose agent is started with these flags.
    pub fn running_node(&self, flags: &[&str]) -> Node {
        let node = self.node();
        node.start(flags);
        node
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.url().into(), self.pki())
    }

    /// The authority of the serving certificate. The API server also accepts its client certificates.
    pub fn pki(&self) -> &Pki {
        &self.0.pki
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.0.dir.join("kubeconfig")
    }

    /// The current token of a node's user.
    pub fn token(&self, user: &str) -> String {
        format!("{user}-{}", self.0.secret.lock())
    }

    pub fn kubeconfig_text(&self, server: &str, token: &str) -> String {
        let cluster = json!({"server": server, "certificate-authority-data": self.pki().ca_base64()});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        serde_yaml::to_string(&config).expect("JSON is YAML")
    }

    /// kubectl as the administrator. Follow with `.success()`.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.command(&tools::kubectl()).args(args))
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Output {
        run(self.command(&tools::helm()).args(args))
    }

    /// A program with the administrator's `KUBECONFIG`, a private home and little else in its environment.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", crate::programs::basic_folder()).env("KUBECONFIG", self.kubeconfig());
        command.env("HOME", self.0.dir.join("home"));
        command
    }

    /// All requests so far by the users of nodes, oldest first.
    pub fn requests(&self) -> Vec<Audited> {
        assert!(self.0.servers.lock().options.audit, "this cluster keeps no audit log");
        audit::read(&self.0.dir.join("audit.log"))
    }

    /// Kills the API server. etcd runs on.
    pub fn stop_api_server(&self) {
        self.0.servers.lock().api_server = None;
    }

    /// Starts what is not running, on the same address as before, and waits until it is ready.
    pub fn start_api_server(&self) {
        let mut servers = self.0.servers.lock();
        assert!(servers.api_server.is_none(), "the API server is running already");
        self.write_tokens();
        servers.start_etcd();
        servers.start_api_server();
        let readiness = || {
            let server = servers.api_server.as_mut().expect("it was started");
            assert!(server.is_running(), "kube-apiserver ended:\n{}", crate::report::tail(&server.log(), 20));
            // The namespaces are made after the server calls itself ready.
            ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"]
                .into_iter()
                .map(|path| self.try_request("GET", path, "application/json", &[]))
                .find(|reply| !reply.as_ref().is_ok_and(|reply| reply.status == 200))
        };
        eventually_within(Duration::from_secs(180), "the API server to be ready", readiness, Option::is_none);
        self.forget_kinds();
        servers.start_controllers();
        if servers.options.controllers {
            self.wait_for("ServiceAccount default/default");
        }
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    /// Runs another version of Kubernetes on the same etcd.
    pub fn swap_api_server(&self, version: &str) {
        // Installed first, to keep the outage short.
        tools::kubernetes("kube-apiserver", version);
        self.0.servers.lock().options.version = version.into();
        self.0.servers.lock().stop_controllers();
        self.restart_api_server();
    }

    /// Restarts the API server with new tokens for all nodes. Their kubeconfigs are stale until
    /// [`Node::connect`] rewrites them.
    pub fn rotate_tokens(&self) {
        *self.0.secret.lock() = random_secret();
        self.restart_api_server();
    }

    /// Copies etcd's data. The API server keeps running, and waits for etcd meanwhile.
    pub fn snapshot(&self) -> Snapshot {
        let (snapshot, mut servers) = (Snapshot(Scratch::in_memory("snapshot")), self.0.servers.lock());
        servers.stop_etcd();
        copy_tree(&servers.etcd_data(), &snapshot.0.join("data"));
        servers.start_etcd();
        drop(servers);
        crate::wait_until("etcd to answer", || {
            self.request("GET", "/readyz/etcd", &json!(null)).status == 200
        });
        snapshot
    }

    /// Takes the cluster back in time, resource versions included.
    pub fn restore(&self, snapshot: &Snapshot) {
        copy_tree(&snapshot.0.join("data"), &self.wipe());
        self.start_api_server();
    }

    /// Writes an object straight into etcd, at `/registry/KEY`. Unlike a create, this keeps its UID, its times, its
    /// field managers and its status.
    pub fn plant(&self, key: &str, object: &Value) {
        let url = format!("http://{}/v3/kv/put", self.0.servers.lock().etcd_port);
        let [key, value] =
            [format!("/registry/{key}"), object.to_string()].map(|it| BASE64_STANDARD.encode(it));
        let put = crate::net::pki::client(&self.pki().ca)
            .post(url)
            .send(json!({"key": key, "value": value}).to_string());
        assert_eq!(put.expect("etcd answers").status(), 200, "the status of etcd's answer");
    }

    /// Puts a new, empty cluster at the same address, with the same credentials.
    pub fn replace(&self) {
        self.wipe();
        self.start_api_server();
    }

    fn wipe(&self) -> PathBuf {
        self.stop_api_server();
        let mut servers = self.0.servers.lock();
        servers.stop_controllers();
        servers.stop_etcd();
        fs::remove_dir_all(servers.etcd_data()).expect("etcd's data can be removed");
        servers.etcd_data()
    }

    fn write_tokens(&self) {
        let line = |token: &str, user: &str, groups: &str| format!("{token},{user},{user},\"{groups}\"\n");
        let mut tokens = line(&self.0.admin_token, "admin", "system:masters");
        for user in (1..=MAX_NODES).map(node_name) {
            tokens += &line(&self.token(&user), &user, &format!("system:masters,{}", audit::GROUP));
        }
        self.0.dir.write_private("tokens.csv", tokens);
    }
}

fn node_name(number: usize) -> String {
    format!("node-{number}")
}
