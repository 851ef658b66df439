//! Pinned programs from conda-forge, installed on first use into a cache that processes share.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::programs;

/// The Kubernetes version of a cluster that asks for none.
pub const KUBERNETES: &str = "1.34.3";
/// The oldest supported version, and the last with `policy/v1beta1`.
pub const KUBERNETES_1_24: &str = "1.24.3";
pub const KUBERNETES_1_25: &str = "1.25.3";
pub const HELM_4: &str = "4.2.0";
/// It differs from 4.2 in how it cuts a template into documents.
pub const HELM_4_1: &str = "4.1.3";
pub const HELM_3: &str = "3.19.0";
const KUSTOMIZE: &str = "5.8.1";
const SOPS: &str = "3.13.1";
const AGE: &str = "1.3.1";
const ETCD: &str = "3.4.16";
const RSYNC: &str = "3.4.4";
const OPENSSL: &str = "3.5.9";
/// These load libraries of other packages. The rest are Go programs, which need none.
const WITH_DEPENDENCIES: [&str; 2] = ["rsync", "openssl"];

/// `$MANIFESTD_TEST_KUBERNETES`, or the default.
pub fn kubernetes_version() -> String {
    env::var("MANIFESTD_TEST_KUBERNETES").unwrap_or_else(|_| KUBERNETES.into())
}

/// `kube-apiserver`, `kube-controller-manager`, `kube-scheduler` or `kubelet`.
pub fn kubernetes(program: &str, version: &str) -> PathBuf {
    let package = if program == "kubelet" { "kubernetes-node" } else { "kubernetes-server" };
    find(package, version, program)
}

pub fn kubectl() -> PathBuf {
    find("kubernetes-client", KUBERNETES, "kubectl")
}

pub fn helm() -> PathBuf {
    helm_at(HELM_4)
}

/// `$MANIFESTD_TEST_HELM` stands in for every version, so that a whole run can be on one.
pub fn helm_at(version: &str) -> PathBuf {
    find("kubernetes-helm", &env::var("MANIFESTD_TEST_HELM").unwrap_or_else(|_| version.into()), "helm")
}

/// Whether `$MANIFESTD_TEST_HELM` puts a version that starts with `prefix` in place of all.
pub fn helm_is_forced_to(prefix: &str) -> bool {
    env::var("MANIFESTD_TEST_HELM").is_ok_and(|version| version.starts_with(prefix))
}

/// The helm that goes into the packages. `platform` is conda's name for another machine, such as `linux-aarch64`.
pub fn bundled_helm(platform: Option<&str>) -> PathBuf {
    find_for(platform, "kubernetes-helm", HELM_4, "helm")
}

pub fn kustomize() -> PathBuf {
    bundled_kustomize(None)
}

/// The kustomize that goes into the packages. `platform` is as for helm.
pub fn bundled_kustomize(platform: Option<&str>) -> PathBuf {
    find_for(platform, "kustomize", KUSTOMIZE, "kustomize")
}

pub fn etcd() -> PathBuf {
    find("etcd", ETCD, "etcd")
}

pub fn sops() -> PathBuf {
    find("go-sops", SOPS, "sops")
}

pub fn age_keygen() -> PathBuf {
    find("age", AGE, "age-keygen")
}

pub fn rsync() -> PathBuf {
    find("rsync", RSYNC, "rsync")
}

pub fn openssl() -> PathBuf {
    find("openssl", OPENSSL, "openssl")
}

/// Whether exact versions can be had. Without a conda client, whatever is on `PATH` stands in for all.
pub fn pinned() -> bool {
    conda_client().is_some()
}

/// `$MANIFESTD_TEST_CACHE`, or `manifestd` in the user's cache folder.
pub fn cache() -> PathBuf {
    let path = |name| env::var_os(name).map(PathBuf::from);
    path("MANIFESTD_TEST_CACHE").unwrap_or_else(|| {
        let home = || path("HOME").unwrap_or_else(env::temp_dir).join(".cache");
        path("XDG_CACHE_HOME").unwrap_or_else(home).join("manifestd")
    })
}

fn conda_client() -> Option<PathBuf> {
    // `micromamba shell init` defines a shell function and these variables, not an entry on PATH.
    let named = || ["MAMBA_EXE", "CONDA_EXE"].into_iter().find_map(env::var_os).map(PathBuf::from);
    ["micromamba", "mamba", "conda"].into_iter().find_map(programs::find).or_else(named)
}

fn find(package: &str, version: &str, program: &str) -> PathBuf {
    find_for(None, package, version, program)
}

fn find_for(platform: Option<&str>, package: &str, version: &str, program: &str) -> PathBuf {
    let prefix =
        cache().join("tools").join(platform.unwrap_or_default()).join(format!("{package}-{version}"));
    if !is_installed(&prefix) {
        let Some(client) = conda_client() else {
            return programs::find(program).unwrap_or_else(|| {
                panic!("{program} is missing: install micromamba, or put etcd, kube-apiserver, kube-controller-manager, kubectl, helm, kustomize, sops, age-keygen, rsync and openssl on PATH")
            });
        };
        install(&client, platform, package, version, &prefix);
    }
    prefix.join("bin").join(program)
}

const MARKER: &str = ".complete";

fn is_installed(prefix: &Path) -> bool {
    prefix.join(MARKER).exists()
}

fn install(client: &Path, platform: Option<&str>, package: &str, version: &str, prefix: &Path) {
    let spec = format!("{package}={version}");
    let tools = cache().join("tools");
    fs::create_dir_all(&tools).expect("the tool cache can be created");
    let lock = File::create(tools.join(".lock")).expect("the tool cache is writable");
    lock.lock().expect("the tool cache can be locked");
    if is_installed(prefix) {
        return;
    }
    eprintln!("Installing {spec} into {}", prefix.display());
    // What an interrupted installation left behind.
    let _ = fs::remove_dir_all(prefix);
    let mut create = programs::unrestricted(client);
    create.envs(platform.map(|platform| ("CONDA_SUBDIR", platform)));
    create.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
    if !WITH_DEPENDENCIES.contains(&package) {
        create.arg("--no-deps");
    }
    crate::run(create.arg("-p").arg(prefix).arg(spec)).success();
    if let Some(licenses) = licenses_in_package_cache(prefix) {
        crate::scratch::copy_tree(&licenses, &prefix.join("licenses"));
    }
    fs::write(prefix.join(MARKER), "").expect("the tool cache is writable");
}

/// Conda does not install a package's licence texts, which whoever ships the program needs.
fn licenses_in_package_cache(prefix: &Path) -> Option<PathBuf> {
    fs::read_dir(prefix.join("conda-meta")).ok()?.flatten().find_map(|record| {
        let record: serde_json::Value = serde_json::from_slice(&fs::read(record.path()).ok()?).ok()?;
        Some(Path::new(record["extracted_package_dir"].as_str()?).join("info/licenses"))
            .filter(|it| it.exists())
    })
}
