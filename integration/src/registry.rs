//! A real OCI registry on loopback: Debian's docker-registry.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{Chart, Pki, Port, Process, Scratch, programs, run, tools};

pub struct Registry {
    _process: Process,
    port: Port,
    is_secure: bool,
    dir: Scratch,
}

impl Registry {
    pub const USER: &str = "puller";
    pub const PASSWORD: &str = "registry-password";
    /// The registry reads only bcrypt.
    const HASHED: &str = "$2y$04$8RcgQmtF.HCbLj.lDfv8xOGXFIjTTOkCSitEAZNTgOddww1xZwmB2";

    pub fn is_installed() -> bool {
        programs::are_installed(&["docker-registry"])
    }

    /// Helm 3.17 speaks plain HTTP to every registry on loopback.
    pub fn can_use_tls() -> bool {
        !tools::helm_is_forced_to("3.17.")
    }

    /// With TLS from `pki` and a login; or else plain and open.
    pub fn start(pki: Option<&Pki>) -> Self {
        let (dir, port) = (Scratch::new("registry"), Port::reserve());
        let mut config = json!({
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": dir.join("data")}},
            "http": {"addr": port.to_string()},
        });
        if let Some(pki) = pki {
            let identity = pki.issue("registry", "servers");
            dir.write("ca.crt", &pki.ca);
            config["http"]["tls"] = json!({"certificate": dir.write("tls.crt", identity.certificate), "key": dir.write("tls.key", identity.key)});
            let users = dir.write("htpasswd", format!("{}:{}\n", Self::USER, Self::HASHED));
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": users}});
        }
        let mut serve = programs::optional("docker-registry");
        serve.arg("serve").arg(dir.write("config.yaml", config.to_string()));
        let mut process = Process::spawn(serve, &dir.join("registry.log"));
        crate::wait_until("the registry to listen", || {
            assert!(process.is_running(), "the registry ended:\n{}", process.log());
            std::net::TcpStream::connect(port.to_string()).is_ok()
        });
        Self { _process: process, port, is_secure: pki.is_some(), dir }
    }

    /// A Docker configuration that holds the login.
    pub fn docker_config(&self) -> String {
        let login = BASE64_STANDARD.encode(format!("{}:{}", Self::USER, Self::PASSWORD));
        json!({"auths": {self.port.to_string(): {"auth": login}}}).to_string()
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.port.to_string()
    }

    /// Returns the chart's `oci://` reference.
    pub fn push(&self, chart: &Chart) -> String {
        self.push_to("charts", chart)
    }

    pub fn push_to(&self, folder: &str, chart: &Chart) -> String {
        let folder = format!("oci://{}/{folder}", self.port);
        let mut helm = Command::new(tools::helm());
        helm.env_clear().env("HOME", &*self.dir).current_dir(&*self.dir);
        helm.arg("push").arg(self.dir.write(chart.file_name(), chart.archive())).arg(&folder);
        helm.arg("--registry-config").arg(self.dir.write("docker.json", self.docker_config()));
        run(helm.arg(if self.is_secure { "--ca-file=ca.crt" } else { "--plain-http" })).success();
        format!("{folder}/{}", chart.name)
    }
}
