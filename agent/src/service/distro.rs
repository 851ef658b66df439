//! `--distro`: the paths of k3s and RKE2, and whether their own server still uses them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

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
                None => self.server_dir()?,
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
        Ok(Some((unit.into(), self.server_dir()?.join("manifests"))))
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

    /// Where its server keeps `manifests` and `static`, by that server's configuration.
    pub fn server_dir(self) -> Result<PathBuf, Unreadable> {
        let config = format!("/etc/rancher/{}/config.yaml", self.name());
        Ok(configured_data_dir(config.as_ref())?.unwrap_or_else(|| self.data_dir()).join("server"))
    }
}

/// The last `data-dir` in `config` and in the YAML files of `config`.d, which count in the order of their names.
fn configured_data_dir(config: &Path) -> Result<Option<PathBuf>, Unreadable> {
    let folder = config.with_added_extension("d");
    let entries = fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = if_present(&folder, entries)?.unwrap_or_default();
    let is_yaml = |extension: &OsStr| ["yaml", "yml"].iter().any(|it| extension.eq_ignore_ascii_case(it));
    files.retain(|file| file.extension().is_some_and(is_yaml) && !file.is_dir());
    files.sort();
    let mut found = None;
    for file in std::iter::once(config).chain(files.iter().map(PathBuf::as_path)) {
        let Some(bytes) = if_present(file, fs::read(file))? else { continue };
        let documents = manifest::documents(&manifest::text(&bytes)).map_err(|error| {
            Unreadable::new(file, io::Error::new(io::ErrorKind::InvalidData, error.to_string()))
        })?;
        let Some(settings) = documents.first() else { continue };
        if let Some(dir) = ["data-dir", "d"].into_iter().find_map(|key| settings[key].as_str()) {
            // A service starts in the root.
            found = (!dir.is_empty()).then(|| Path::new("/").join(dir));
        }
    }
    Ok(found)
}

fn is_subcommand(word: &str) -> bool {
    matches!(word, "server" | "agent" | "kubectl" | "crictl" | "ctr")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_file_that_names_a_data_directory_counts() {
        let dir = tempfile::tempdir().unwrap();
        let config = dir.path().join("config.yaml");
        fs::create_dir_all(dir.path().join("config.yaml.d/folder.yaml")).unwrap();
        assert_eq!(configured_data_dir(&config).unwrap(), None);
        for (file, text, expected) in [
            ("config.yaml", "\u{feff}token: a\r\ndata-dir: /main\r\n", "/main"),
            ("config.yaml.d/50-b.YML", "data-dir: \"/b\"", "/b"),
            ("config.yaml.d/10-a.yaml", "data-dir: /a", "/b"),
            ("config.yaml.d/60-c.yaml", "# Nothing.", "/b"),
            ("config.yaml.d/70-d.yaml.bak", "data-dir: /d", "/b"),
            ("config.yaml.d/80-e.yaml", "d: e", "/e"),
        ] {
            fs::write(dir.path().join(file), text).unwrap();
            assert_eq!(configured_data_dir(&config).unwrap(), Some(expected.into()), "{file}");
        }
    }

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
