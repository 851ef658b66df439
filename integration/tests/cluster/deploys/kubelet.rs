//! With a real kubelet.

use super::*;

#[test]
fn a_site_returns_by_itself_though_the_command_and_the_daemon_are_killed() {
    Kubelet::with(|Kubelet { cluster, .. }| {
        let node = cluster.node();
        let repo = ChartRepo::start();
        let key = AgeKey::generate();
        node.start(&["--age-key-file", key.path.to_str().unwrap()]);
        node.wait_listening();
        let store = |version: &str, objects: &[Value]| {
            repo.add(&Chart::new("store", version).template("all.yaml", yaml(objects)));
            let spec = json!({"repo": repo.url(), "chart": "store", "version": version});
            object(
                "helm.cattle.io/v1",
                "HelmChart",
                "store",
                json!({"metadata": {"namespace": "default"}, "spec": spec}),
            )
        };
        let with_secret = |folder: String, file: &str, password: &str| {
            let secret = object("v1", "Secret", "login", json!({"stringData": {"password": password}}));
            let encrypted = key.encrypt(&serde_yaml::to_string(&secret).unwrap(), AgeKey::DATA);
            std::fs::write(format!("{folder}/{file}"), encrypted).unwrap();
            folder
        };
        let running = |name| deployment(name, Kubelet::PAUSE_IMAGE);
        let first = site(
            &node,
            &[
                ("web", &[running("web"), map("page", "cache 30"), map("legacy", "1")]),
                ("tuning", &[replacing("page", "30", "300")]),
                ("store", &[store("1.0.0", &[running("store"), map("store", "1"), map("store-old", "1")])]),
            ],
        );
        node.cli(&["deploy", &with_secret(first, "login.yaml", "one"), "--label=first", "--timeout=2m"])
            .success();
        let good = site_status(&node);
        let uids = || {
            let kinds = ["ConfigMap", "Deployment", "HelmChart", "Pod"];
            let mut all: Vec<_> =
                kinds.iter().flat_map(|kind| cluster.list(&format!("{kind} default"))).collect();
            all.push(cluster.object("Secret default/login"));
            Vec::from_iter(
                all.iter().map(|it| (it["metadata"]["name"].clone(), it["metadata"]["uid"].clone())),
            )
        };
        let before = uids();

        let second = site(
            &node,
            &[
                ("shop/front", &[deployment("web", "images.test/absent:1"), map("page", "cache 30, new")]),
                ("shop/patches", &[replacing("page", "30", "600")]),
                (
                    "shop/charts",
                    &[store("2.0.0", &[running("store"), map("store", "2"), map("store-new", "1")])],
                ),
            ],
        );
        let second = with_secret(second, "shop/credentials.yaml", "two");
        let command = deploy_in_background(&node, &second, &["--label=second", "--prune", "--timeout=35s"]);
        cluster.wait_field(&cm("store"), "/data/key", "2");
        cluster.wait_field(&cm("page"), "/data/key", "cache 600, new");
        cluster.wait_field("Secret default/login", "/data/password", "dHdv");
        assert_eq!(site_status(&node)["state"], "OnTrial");
        drop(command);
        node.kill();
        drop(repo);
        node.start(&["--age-key-file", key.path.to_str().unwrap()]);

        let site = wait_site(&node, "RolledBack", "Image");
        assert_eq!([&site["revision"], &site["label"]], [&good["revision"], &json!("first")]);
        node.cli(&["wait", "--healthy", "--timeout=2m"]).success();
        assert_eq!([value(cluster, "page"), value(cluster, "store")], ["cache 300", "1"]);
        assert_eq!(cluster.field("Secret default/login", "/data/password"), "b25l");
        eventually("the same objects and pods as before", uids, |now| *now == before);
    });
}
