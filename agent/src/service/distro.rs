//! `--distro`: the paths of k3s and RKE2, and whether their own server still uses them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::machine::system_files::{Unreadable, if_present};
use crate::manifest;
use crate::settings::Settings;

/// Well under the time that a server takes to start its deploy controller.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Resolves with the refusal once the server of `distro` runs on `manifests`. At boot it starts after the agent.
pub(super) async fn await_rival(distro: Option<Distro>, manifests: PathBuf) -> String {
    let Some(distro) = distro else { return std::future::pending().await };
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let manifests = manifests.clone();
        if let Ok(Err(refusal)) =
            tokio::task::spawn_blocking(move || distro.refuse_if_serving(&manifests)).await
        {
            return refusal;
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Distro {
    K3s,
    Rke2,
}

impl Distro {
    fn name(self) -> &'static str {
        match self {
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
        }
    }

    fn data_dir(self) -> PathBuf {
        Path::new("/var/lib/rancher").join(self.name())
    }

    pub fn registries(self) -> PathBuf {
        format!("/etc/rancher/{}/registries.yaml", self.name()).into()
    }

    pub fn settings(self) -> Settings {
        Settings {
            manifests_dir: self.data_dir().join("server/manifests"),
            static_dir: self.data_dir().join("server/static"),
            kubeconfig: Some(format!("/etc/rancher/{0}/{0}.yaml", self.name()).into()),
            registries: Some(self.registries()),
            adopt: true,
            ..Settings::default()
        }
    }

    /// For a node on which its server runs.
    pub fn settings_beside(self) -> Settings {
        let Settings { kubeconfig, registries, .. } = self.settings();
        Settings {
            beside_dir: Some(self.data_dir().join("server")),
            kubeconfig,
            registries,
            ..Settings::default()
        }
    }

    /// Its deploy controller cannot be turned off, and two on one directory would undo each other's work.
    pub fn refuse_if_serving(self, manifests: &Path) -> Result<(), String> {
        let resolved = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let unknown =
            |error: Unreadable| format!("cannot tell what a {} server applies: {error}", self.name());
        let mut servers = self.server_processes().map_err(unknown)?;
        servers.extend(self.server_unit().map_err(unknown)?);
        match servers.into_iter().find(|(_, theirs)| resolved(manifests).starts_with(resolved(theirs))) {
            None => Ok(()),
            Some((server, _)) => Err(format!(
                "the {0} server ({server}) is running and applies {1} itself; stop it, or run beside it: drop \
                 --distro and use another --manifests-dir",
                self.name(),
                manifests.display()
            )),
        }
    }

    /// Each with the directory that it applies.
    fn server_processes(self) -> Result<Vec<(String, PathBuf)>, Unreadable> {
        let mut servers = Vec::new();
        for process in fs::read_dir("/proc").map_err(|error| Unreadable::new("/proc", error))?.flatten() {
            // It is no process, or it has just ended.
            let Ok(command) = fs::read(process.path().join("cmdline")) else { continue };
            let Some(given) = self.server_data_dir(&String::from_utf8_lossy(&command)) else { continue };
            // k3s hides its arguments once it runs, but then works in the `server` folder of its data.
            let cwd = fs::read_link(process.path().join("cwd")).unwrap_or_default();
            let server = match given {
                _ if cwd.ends_with("server") && cwd.join("manifests").is_dir() => cwd,
                Some(data) => cwd.join(data).join("server"),
                None => self.configured_data_dir()?.join("server"),
            };
            servers.push((format!("process {}", process.file_name().display()), server.join("manifests")));
        }
        Ok(servers)
    }

    /// A hardened service cannot see other processes, but it can see which units run.
    fn server_unit(self) -> Result<Option<(String, PathBuf)>, Unreadable> {
        let unit = if self == Self::K3s { "k3s.service" } else { "rke2-server.service" };
        if !Path::new(&format!("/run/systemd/units/invocation:{unit}")).is_symlink() {
            return Ok(None);
        }
        Ok(Some((unit.into(), self.configured_data_dir()?.join("server/manifests"))))
    }

    /// `None` unless `command` runs this distribution's server; then its `--data-dir`, if it has one.
    fn server_data_dir(self, command: &str) -> Option<Option<PathBuf>> {
        let words: Vec<_> = command.split(['\0', ' ', '=']).collect();
        let program = words.first()?.rsplit('/').next()?.strip_prefix(self.name())?;
        let is_server = program == "-server"
            || (program.is_empty() && words.iter().find(|w| is_subcommand(w)) == Some(&"server"));
        let data = words.iter().skip_while(|word| !matches!(**word, "--data-dir" | "-d")).nth(1);
        is_server.then(|| data.map(PathBuf::from))
    }

    fn configured_data_dir(self) -> Result<PathBuf, Unreadable> {
        let path = PathBuf::from(format!("/etc/rancher/{}/config.yaml", self.name()));
        let config = if_present(&path, fs::read_to_string(&path))?.unwrap_or_default();
        let documents = manifest::documents(&config).unwrap_or_default();
        let configured = documents.first().and_then(|config| config["data-dir"].as_str());
        Ok(configured.map_or_else(|| self.data_dir(), Into::into))
    }
}

fn is_subcommand(word: &str) -> bool {
    matches!(word, "server" | "agent" | "kubectl" | "crictl" | "ctr")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_counts() {
        for (command, expected) in [
            ("/usr/local/bin/k3s server", Some(None)),
            ("k3s-server\0", Some(None)),
            ("k3s\0--debug\0server\0--data-dir=/data\0", Some(Some("/data".into()))),
            ("k3s\0server\0-d\0/data\0", Some(Some("/data".into()))),
            ("k3s\0agent\0--server\0https://a\0", None),
            ("k3s\0kubectl\0logs\0server\0", None),
            ("rke2\0server\0", None),
            ("less\0k3s\0server\0", None),
        ] {
            assert_eq!(Distro::K3s.server_data_dir(command), expected, "{command:?}");
        }
    }
}
