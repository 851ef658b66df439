//! A cluster with one real node: containerd, a kubelet and the scheduler, in namespaces of their own.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use serde_json::json;

use crate::{
    Cluster, Options, Process, Scratch, agent_binary, condition, is_root, programs, project_root, run, tools,
};

const INSIDE: &str = "MANIFESTD_TEST_ISOLATED";
const CNI_PLUGINS: &str = "/usr/lib/cni";
const SOCKET: &str = "/run/containerd/containerd.sock";
const PAUSE_IMAGE: &str = "images.test/pause:1";
const NODE: &str = "worker";

pub struct Kubelet {
    _processes: [Process; 3],
    pub cluster: Cluster,
    dir: Scratch,
}

impl Kubelet {
    /// Built from this checkout, and present on the node.
    pub const JOB_IMAGE: &str = "images.test/manifestd-job:1";

    /// Present on the node. It sleeps.
    pub const PAUSE_IMAGE: &str = PAUSE_IMAGE;

    /// Runs `test` with a node. The calling test starts again inside the namespaces, so it should do nothing
    /// else. It is skipped without root and the packages.
    #[track_caller]
    pub fn with(test: impl FnOnce(&Kubelet)) {
        Self::at_version(&tools::kubernetes_version(), test);
    }

    /// Like [`with`](Self::with), on this version of Kubernetes.
    #[track_caller]
    pub fn at_version(version: &str, test: impl FnOnce(&Kubelet)) {
        if env::var_os(INSIDE).is_some() {
            return test(&Self::start(version));
        }
        crate::require!(is_root(), "a kubelet needs root");
        crate::require!(
            programs::are_installed(&["containerd", "ctr", "runc", "iptables", "ip"])
                && Path::new(CNI_PLUGINS).exists(),
            "a kubelet needs the packages containerd, runc, containernetworking-plugins, iptables and iproute2"
        );
        // There is no network inside.
        let _ = (tools::etcd(), tools::helm(), tools::kubectl(), tools::helm_at(tools::HELM_3));
        let _ = ["kubelet", "kube-scheduler"].map(|name| tools::kubernetes(name, version));
        let mut again = programs::unrestricted(project_root().join("integration/rigs/isolate"));
        // Only the rig gets the machine's whole PATH.
        again.arg("env").arg(format!("PATH={}", env::var("PATH").unwrap_or_default()));
        again.arg(env::current_exe().expect("this program has a path"));
        again.args(["--exact", thread::current().name().expect("a test's thread has its name")]);
        again
            .env(INSIDE, "1")
            .env("MANIFESTD_BIN", agent_binary())
            .env("MANIFESTD_TEST_CACHE", tools::cache());
        let output = run(&mut again);
        assert!(output.code == Some(0) && output.stdout.contains(" 1 passed"), "{}", output.text());
    }

    /// Puts the stand-in for klipper-helm on the node, as `old` or `new`. Returns the image.
    pub fn import_klipper_helm(&self, era: &str) -> String {
        let (image, archive) = (format!("images.test/klipper-helm:{era}"), self.dir.join("klipper-helm.tar"));
        let mut pack = Command::new(project_root().join("packaging/job-image/pack"));
        pack.arg(&archive).arg(&image).arg(json!([format!("/usr/bin/{era}")]).to_string());
        pack.arg(format!(
            "/usr/bin/{era}={}",
            project_root().join("integration/rigs/klipper-helm").display()
        ));
        pack.arg(format!("/usr/bin/helm={}", tools::helm_at(tools::HELM_3).display()));
        run(pack.args(["/bin/bash=/bin/bash", "/usr/bin/base64=/usr/bin/base64"])).success();
        import(&archive);
        image
    }

    fn start(version: &str) -> Self {
        let dir = Scratch::new("kubelet");
        let containerd = start_containerd(&dir);
        let cluster = thread::scope(|scope| {
            scope.spawn(|| import_images(&dir));
            let api_server_flags =
                ["--bind-address=0.0.0.0".into(), "--kubelet-preferred-address-types=InternalIP".into()];
            Cluster::start_with(Options {
                version: version.into(),
                controllers: true,
                api_server_flags: api_server_flags.into(),
                ..Options::default()
            })
        });
        // In place of kube-proxy, for the one Service that pods need.
        let port = cluster.url().rsplit(':').next().expect("a port");
        let rule =
            format!("-t nat -A PREROUTING -d 10.43.0.1 -p tcp --dport 443 -j DNAT --to 10.42.0.1:{port}");
        run(programs::unrestricted("iptables").args(rule.split(' '))).success();

        let mut scheduler = cluster.command(&tools::kubernetes("kube-scheduler", version));
        scheduler
            .arg("--kubeconfig")
            .arg(cluster.kubeconfig())
            .args(["--secure-port=0", "--leader-elect=false"]);
        let scheduler = Process::spawn(scheduler, &dir.join("scheduler.log"));
        let kubelet = start_kubelet(&cluster, version, &dir);
        let node = format!("Node {NODE}");
        cluster.wait_object(&node, "be ready", |node| {
            condition(node, "Ready")["status"] == "True" && node["spec"]["taints"].is_null()
        });
        cluster.patch(&node, json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}));
        Self { _processes: [kubelet, scheduler, containerd], cluster, dir }
    }
}

fn start_containerd(dir: &Scratch) -> Process {
    let ipam = json!({"type": "host-local", "subnet": "10.42.0.0/24"});
    let bridge = json!({"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": ipam});
    dir.write(
        "cni/pods.conflist",
        json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string(),
    );
    // The test may lack CAP_SYS_RESOURCE, and the resource controllers stay the machine's.
    let config = format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_cgroup = true
disable_apparmor = true
cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = {:?} }}
"#,
        dir.join("cni")
    );
    let mut containerd = programs::unrestricted("containerd");
    containerd.arg("--config").arg(dir.write("containerd.toml", config));
    Process::spawn(containerd, &dir.join("containerd.log"))
}

fn import_images(dir: &Scratch) {
    let (scripts, pause, job) =
        (project_root().join("packaging/job-image"), dir.join("pause.tar"), dir.join("job.tar"));
    let pause_args = [PAUSE_IMAGE, r#"["/usr/bin/sleep", "infinity"]"#, "/usr/bin/sleep=/bin/sleep"];
    run(Command::new(scripts.join("pack")).arg(&pause).args(pause_args)).success();
    run(Command::new(scripts.join("build"))
        .arg(agent_binary())
        .arg(tools::helm())
        .arg(&job)
        .arg(Kubelet::JOB_IMAGE))
    .success();
    crate::wait_until("containerd to listen", || Path::new(SOCKET).exists());
    [pause, job].iter().for_each(|archive| import(archive));
}

fn import(archive: &Path) {
    run(programs::unrestricted("ctr")
        .args(["--address", SOCKET, "--namespace=k8s.io", "images", "import"])
        .arg(archive))
    .success();
    fs::remove_file(archive).expect("the archive can be removed");
}

fn start_kubelet(cluster: &Cluster, version: &str, dir: &Scratch) -> Process {
    let open_files = run(Command::new("sh").args(["-c", "ulimit -Hn"])).stdout;
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        // Fail rather than change a setting of the machine.
        "protectKernelDefaults": true,
        "makeIPTablesUtilChains": false,
        "oomScoreAdj": 0,
        "maxOpenFiles": open_files.trim().parse::<u64>().expect("a limit"),
        "resolvConf": dir.write("resolv.conf", ""),
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        // An image that is collected cannot be pulled again.
        "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
    });
    let mut kubelet = cluster.command(&tools::kubernetes("kubelet", version));
    kubelet.arg("--config").arg(dir.write("kubelet.json", config.to_string()));
    // Before 1.27, the configuration cannot hold it.
    kubelet.arg(format!("--container-runtime-endpoint=unix://{SOCKET}"));
    kubelet.arg("--kubeconfig").arg(cluster.kubeconfig()).args([
        "--node-ip=10.42.0.1",
        "--hostname-override",
        NODE,
    ]);
    let log = dir.join("kubelet.log");
    crate::show_on_failure(&log);
    Process::spawn(kubelet, &log)
}
