//! The processes of a control plane, and the flags that make them start quickly.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Options, audit};
use crate::{Pki, Port, Process, Scratch, tools};

pub(super) struct Servers {
    // In the order in which they are dropped.
    controllers: Option<Process>,
    pub api_server: Option<Process>,
    etcd: Option<Process>,
    pub options: Options,
    pub api_port: Port,
    pub etcd_port: Port,
    peer_port: Port,
    dir: PathBuf,
    data: Scratch,
}

impl Servers {
    /// `dir` takes keys and logs, and must hold `tokens.csv` and `kubeconfig` by the time a server starts.
    pub fn new(options: Options, dir: &Scratch, pki: &Pki) -> Self {
        let identity = pki.issue("kube-apiserver", "servers");
        dir.write("ca.crt", &pki.ca);
        dir.write("server.crt", identity.certificate);
        dir.write_private("server.key", identity.key);
        dir.write("audit-policy.json", audit::policy().to_string());
        Self {
            controllers: None,
            api_server: None,
            etcd: None,
            data: if options.stock { Scratch::new("etcd") } else { Scratch::in_memory("etcd") },
            options,
            api_port: Port::reserve(),
            etcd_port: Port::reserve(),
            peer_port: Port::reserve(),
            dir: dir.to_path_buf(),
        }
    }

    pub fn etcd_data(&self) -> PathBuf {
        self.data.join("data")
    }

    pub fn stop_etcd(&mut self) {
        self.etcd = None;
    }

    pub fn stop_controllers(&mut self) {
        self.controllers = None;
    }

    pub fn start_etcd(&mut self) {
        if self.etcd.is_some() {
            return;
        }
        let mut etcd = self.command(&tools::etcd());
        let (client, peer) = (format!("http://{}", self.etcd_port), format!("http://{}", self.peer_port));
        etcd.arg("--data-dir").arg(self.etcd_data());
        etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        etcd.args(["--initial-cluster", &format!("default={peer}")]);
        etcd.args(["--heartbeat-interval=50", "--election-timeout=250"]);
        let mut etcd = Process::spawn(etcd, &self.dir.join("etcd.log"));
        // An API server that finds the port closed backs off for a second.
        crate::wait_until("etcd to listen", || {
            assert!(etcd.is_running(), "etcd ended:\n{}", etcd.log());
            std::net::TcpStream::connect(self.etcd_port.to_string()).is_ok()
        });
        self.etcd = Some(etcd);
    }

    pub fn start_api_server(&mut self) {
        let mut server = self.command(&tools::kubernetes("kube-apiserver", &self.options.version));
        server.arg(format!("--etcd-servers=http://{}", self.etcd_port));
        server.arg(format!("--secure-port={}", self.api_port.number)).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.43.0.0/16",
            // A webhook's Service then fails for want of endpoints, and its cluster IP is never dialled.
            "--enable-aggregator-routing",
            "--allow-privileged",
            "--profiling=false",
        ]);
        if self.options.audit {
            server.args(["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log"]);
            server.arg("--audit-log-maxsize=100000");
        }
        if !self.options.controllers {
            // Only a controller makes the account that pods need, or lifts the finalizers that these add.
            server.arg("--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection");
        }
        server.args(&self.options.api_server_flags);
        self.api_server = Some(Process::spawn(server, &self.dir.join("kube-apiserver.log")));
    }

    pub fn start_controllers(&mut self) {
        if !self.options.controllers || self.controllers.is_some() {
            return;
        }
        let mut manager = self.command(&tools::kubernetes("kube-controller-manager", &self.options.version));
        manager.args([
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            "--service-account-private-key-file=server.key",
            "--root-ca-file=ca.crt",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]);
        self.controllers = Some(Process::spawn(manager, &self.dir.join("kube-controller-manager.log")));
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.dir);
        if !self.options.stock {
            // Trades memory for the CPU time of collecting garbage.
            command.env("GOGC", "400");
            // Several control planes share the cores, where idle threads that look for work are a waste.
            command.env("GOMAXPROCS", "1");
        }
        command
    }
}
