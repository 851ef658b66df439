//! An air-gapped site, as docs/guides/offline.md and docs/guides/secrets.md describe it.

use super::*;

#[test]
fn an_empty_cluster_becomes_ready_from_a_bundle_alone() {
    require!(Registry::is_installed(), "needs docker-registry");
    let (dir, key, pki) = (Scratch::new("site"), AgeKey::generate(), Pki::generate());
    let (repo, downloads) =
        (ChartRepo::start_with(None, Some(("reader", "hunter2-login"))), ChartRepo::start());
    let registry = Registry::start(Registry::can_use_tls().then_some(&pki));
    repo.add(&Chart::simple("ranged", "1.2.0"));
    let ranged = json!({
        "repo": repo.url(), "chart": "ranged", "version": "^1", "authSecret": {"name": "login"},
        "valuesSecrets": [{"name": "login", "keys": ["values.yaml"]}],
    });
    let pushed = json!({
        "chart": registry.push(&Chart::simple("pushed", "3.0.0")), "version": "3.0.0", "repoCA": pki.ca,
        "dockerRegistrySecret": {"name": "docker"},
    });
    let charts = [
        remote("ranged", ranged),
        remote("linked", json!({"chart": downloads.add(&Chart::simple("linked", "2.0.0"))})),
        remote("pushed", pushed),
    ];
    let secrets = [
        secret(
            "login",
            json!({"username": "reader", "password": "hunter2-login", "values.yaml": "key: hunter2-value"}),
        ),
        secret("docker", json!({".dockerconfigjson": registry.docker_config()})),
    ];
    dir.write("manifests/charts.yaml", yaml(&charts));
    dir.write("manifests/secrets.yaml", key.encrypt(&yaml(&secrets), AgeKey::DATA));
    let bundle = ["bundle", "manifests", "--into", "static"];
    manifestd(&dir, &bundle).exits(1).says("--age-key-file").says("1 chart in static");
    dir.write("key", &key.private);
    let mut said = manifestd(&dir, &bundle).success().says("3 charts in static").text();
    drop((repo, downloads, registry));
    said += &manifestd(&dir, &["render", "manifests"]).success().says("version: 1.2.0").text();
    said += &std::fs::read_to_string(dir.join("static/bundle.yaml")).unwrap();

    let cluster = Cluster::start();
    let node = &node_with(&cluster, tools::HELM_4);
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    for (from, to) in [("static/.", &node.static_dir), ("manifests/.", &node.manifests_dir)] {
        run(Command::new("cp").arg("-r").arg(dir.join(from)).arg(to)).success();
    }
    said += &node.once(&[]).success().text();
    let versions = ["ranged", "linked", "pushed"].map(|name| cluster.field(&cm(name), "/data/version"));
    assert_eq!(versions, ["1.2.0", "2.0.0", "3.0.0"]);
    assert_eq!(cluster.field(&cm("ranged"), "/data/key"), "hunter2-value");
    secrets::assert_no_plain_text(node, &(said + &json!(cluster.list("HelmChart default")).to_string()));
}
