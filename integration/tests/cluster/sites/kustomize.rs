use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::offline::assert_no_plain_text;

/// A node with a script in kustomize's place. It prints the ConfigMap `built` with its process ID, unless the folder has
/// a file named `hang`.
fn node_that_stamps_builds(cluster: &Cluster) -> Node {
    let node = cluster.node();
    let script = "#!/bin/sh\n[ ! -e \"$3/hang\" ] || exec /bin/sleep 600\n\
                  echo \"{apiVersion: v1, kind: ConfigMap, metadata: {name: built}, data: {key: '$$'}}\"\n";
    let path = node.dir.write("kustomize", script);
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    node.set_env("MANIFESTD_KUSTOMIZE_BINARY", path);
    node
}

fn write_shop(node: &Node) {
    node.write(
        "shop/kustomization.yaml",
        "namePrefix: shop-\nresources: [../base, ../common.yaml]\n\
        patches: [{path: patch.yaml}]\nconfigMapGenerator: [{name: env, envs: [.env]}]\n",
    );
    node.write("shop/.env", "key=%{SITE}%\n");
    node.write("shop/patch.yaml", config_map("patched", "overlay"));
    node.write("shop/unlisted.yaml", config_map("unlisted", "1"));
    node.write("base/kustomization.yaml", "resources: [a.yaml]\n");
    node.write("base/a.yaml", config_map("a", "1") + &config_map("patched", "base"));
    node.write("common.yaml", config_map("common", "1"));
    write(node, "site", &[variables(json!({"SITE": "one"}))]);
}

/// Each ConfigMap as `NAME=VALUE`, without the hash of a generated one.
fn maps(cluster: &Cluster) -> Vec<String> {
    let entry = |map: &Value| {
        let name = text(&map["metadata"]["name"]);
        let name = if name.starts_with("shop-env-") { "shop-env" } else { name };
        format!("{name}={}", text(&map["data"]["key"]))
    };
    cluster.list("ConfigMap default").iter().map(entry).collect()
}

#[test]
fn a_folder_is_one_addon_that_follows_all_that_it_reads() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    write_shop(&node);
    node.start(&[]);
    node.settle();
    assert_eq!(cluster.names("Addon kube-system"), ["shop", "site"]);
    assert_eq!(maps(&cluster), ["shop-a=1", "shop-common=1", "shop-env=one", "shop-patched=overlay"]);

    node.write("common.yaml", config_map("common", "2"));
    cluster.wait_field(&cm("shop-common"), "/data/key", "2");
    node.write_in_place("shop/.env", "key=env-%{SITE}%\n");
    wait_until("the edit of .env", || maps(&cluster).contains(&"shop-env=env-one".into()));
    write(&node, "site", &[variables(json!({"SITE": "two"}))]);
    let merge =
        json!({"target": {"kind": "ConfigMap", "name": "shop-a"}, "merge": {"data": {"key": "patch"}}});
    write(&node, "patch", &[patch("patch", merge)]);
    node.settle();
    let good = ["shop-a=patch", "shop-common=2", "shop-env=env-two", "shop-patched=overlay"];
    assert_eq!(maps(&cluster), good);

    // A failed build is a broken file, also after a restart, and its base is not applied in its place.
    let kustomization = std::fs::read_to_string(node.path("shop/kustomization.yaml")).unwrap();
    for (broken, words) in [
        (kustomization.replace("../base", "../base, https://example.invalid/a.yaml"), "is remote"),
        (kustomization.replace("../base", "../bse"), "../bse does not exist"),
        (kustomization.replace("namePrefix", "namePrefx"), "unknown field"),
        ("resources: [".into(), "line "),
        (String::new(), "is empty"),
    ] {
        node.write("shop/kustomization.yaml", broken);
        rest(&node);
        wait_trouble(&node, "shop", &[words]);
        assert_eq!(maps(&cluster), good, "{words}");
    }
    node.restart(&[]);
    rest(&node);
    cluster.delete(&cm("shop-a"));
    cluster.wait_for(&cm("shop-a"));
    assert_eq!(maps(&cluster), good);

    // Its files are not applied raw while the kustomization is away for a moment.
    node.write("shop/kustomization.yaml", &kustomization);
    node.settle();
    node.remove("shop/kustomization.yaml");
    wait_trouble(&node, "unlisted", &["waits"]);
    node.write("shop/kustomization.yaml", &kustomization);
    node.settle();
    assert_eq!(maps(&cluster), good);

    node.write(
        "base/a.yaml",
        config_map("a", "1") + &config_map("patched", "base") + &config_map("new", "1"),
    );
    node.settle();
    assert!(cluster.exists(&cm("shop-new")));
    node.cli(&["rollback", "shop"]).success();
    rest(&node);
    assert_eq!(maps(&cluster), good);
}

#[test]
fn only_an_edit_of_an_input_builds_and_a_slow_build_delays_nothing_else() {
    let cluster = Cluster::start();
    let node = node_that_stamps_builds(&cluster);
    node.write("app/kustomization.yaml", "configMapGenerator: [{name: a, files: [a.txt]}]\n");
    node.write("app/a.txt", "%{USED}%");
    write(&node, "site", &[variables(json!({"USED": "1", "OTHER": "1"}))]);
    node.start(&[]);
    node.settle();
    let first = value(&cluster, "built");

    node.write("app/a.txt", "%{USED}%");
    node.write("app/unlisted.yaml", config_map("unlisted", "1"));
    write(&node, "site", &[variables(json!({"USED": "1", "OTHER": "2"}))]);
    node.signal(Signal::SIGHUP);
    node.settle();
    assert_eq!(node.log().matches("building app").count(), 1, "{}", node.log());
    assert_eq!(value(&cluster, "built"), first);

    node.write("slow/hang", "");
    node.write("slow/kustomization.yaml", "configMapGenerator: [{name: a, files: [hang]}]\n");
    node.wait_log("building slow");
    node.write("app/a.txt", "edited");
    cluster.wait_object(&cm("built"), "another build", |it| it["data"]["key"] != first);
    node.restart(&[]);
    node.write("plain.yaml", config_map("plain", "1"));
    cluster.wait_for(&cm("plain"));
}

#[test]
fn what_was_applied_raw_is_pruned_only_if_it_was_never_committed() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    node.write("old/same.yaml", config_map("same", "1"));
    node.write("old/unlisted.yaml", config_map("unlisted", "1"));
    node.start(&["--on-file-removal=prune"]);
    node.settle();
    let uid = cluster.uid(&cm("same"));
    node.write("old/kustomization.yaml", "resources: [same.yaml]\n");
    node.settle();
    assert_eq!(maps(&cluster), ["same=1", "unlisted=1"]);
    assert_eq!(cluster.uid(&cm("same")), uid);

    // A copy brings a file, then its base, and then the overlay.
    node.restart(&[]);
    node.settle();
    node.write("base/a.yaml", config_map("a", "1"));
    cluster.wait_for(&cm("a"));
    node.write("base/kustomization.yaml", "namePrefix: base-\nresources: [a.yaml]\n");
    cluster.wait_for(&cm("base-a"));
    node.write("prod/kustomization.yaml", "namePrefix: prod-\nresources: [../base]\n");
    node.settle();
    assert_eq!(maps(&cluster), ["prod-base-a=1", "same=1", "unlisted=1"]);
}

#[test]
fn what_the_released_agent_applied_raw_stays() {
    require!(RELEASE_199F3BE.is_in_history(), Release::NEEDS);
    let cluster = Cluster::start();
    let node = cluster.node();
    node.write("same/kustomization.yaml", "resources: [a.yaml]\n");
    node.write("same/a.yaml", config_map("a", "1"));
    node.write("renamed/kustomization.yaml", "namePrefix: new-\nresources: [b.yaml]\n");
    node.write("renamed/b.yaml", config_map("b", "1"));
    node.set_binary(RELEASE_199F3BE.binary());
    node.once(&["--on-file-removal=prune"]).exits(1);
    let uids = || ["a", "b"].map(|name| cluster.uid(&cm(name)));
    let before = uids();

    node.set_binary(agent_binary());
    node.once(&["--on-file-removal=prune"]).success();
    assert_eq!(uids(), before);
    assert!(cluster.exists(&cm("new-b")));
}

#[test]
fn encrypted_inputs_are_built_and_stay_secret() {
    let (cluster, key) = (Cluster::start(), AgeKey::generate());
    let node = cluster.node();
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    let secret = |password: &str| {
        let plain = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{key: '{password}'}}\n"
        );
        key.encrypt(&plain, AgeKey::DATA)
    };
    let of_type = |format, text| key.encrypt(text, &["--input-type", format, "--output-type", format]);
    let kustomization = "namePrefix: app-\nresources: [db.yaml]\ngeneratorOptions: {disableNameSuffixHash: true}\n\
        secretGenerator: [{name: env, envs: [s.env], files: [token]}]\n\
        configMapGenerator: [{name: url, literals: ['key=db/%{PASSWORD}%']}]\n";
    node.write("app/kustomization.yaml", kustomization);
    node.write("app/db.yaml", secret("hunter2-db"));
    node.write("app/s.env", of_type("dotenv", "# a comment\nZ=hunter2-env\nA=a=b\n"));
    node.write("app/token", of_type("binary", "hunter2-token\n"));
    node.write(
        "site.json",
        key.encrypt(&variables(json!({"PASSWORD": "hunter2-variable"})).to_string(), &[]),
    );
    node.start(&[]);
    node.settle();
    assert_eq!(cluster.field("Secret default/app-db", "/data/key"), "aHVudGVyMi1kYg==");
    let generated = json!({"A": "YT1i", "Z": "aHVudGVyMi1lbnY=", "token": "aHVudGVyMi10b2tlbgo="});
    assert_eq!(cluster.field("Secret default/app-env", "/data"), generated);
    assert_eq!(value(&cluster, "app-url"), "db/hunter2-variable");

    let mut said = node.cli(&["render", arg(&node.manifests_dir)]).success().says("app-url").text();
    node.write("app/kustomization.yaml", kustomization.replace("'key=db/", "'db/"));
    said += &wait_trouble(&node, "app", &["invalid literal source"]);

    // A lost variable is noticed where kustomize would hide it in base64, and within an encrypted value.
    node.write("app/kustomization.yaml", kustomization);
    node.write("app/token", "%{TOKEN}%");
    node.write("plain.yaml", secret("x%{TOKEN}%"));
    write(&node, "token", &[variables(json!({"TOKEN": "set"}))]);
    node.settle();
    node.remove("token.yaml");
    rest(&node);
    for name in ["app", "plain"] {
        wait_trouble(&node, name, &["%{TOKEN}%", "is gone"]);
    }
    assert_eq!(cluster.field("Secret default/app-env", "/data/token"), "c2V0");
    assert_eq!(cluster.field("Secret default/db", "/data/key"), "eHNldA==");
    node.stop();
    assert_no_plain_text(&node, &said);
}

#[test]
fn a_missing_program_or_a_way_out_of_the_layer_fails_its_folder_alone() {
    let cluster = Cluster::start();
    let node = cluster.node();
    let program = node.dir.join("kustomize");
    node.write("app/kustomization.yaml", "resources: [a.yaml]\n");
    node.write("app/a.yaml", config_map("a", "1"));
    node.write("link/kustomization.yaml", "configMapGenerator: [{name: link, files: [outside]}]\n");
    symlink(node.dir.write("outside", MARK), node.path("link/outside")).unwrap();
    // Flux's object of that name is a manifest like any other.
    let flux = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux", json!({}));
    node.write("flux/kustomization.yaml", yaml(&[flux]));
    node.write("flux/plain.yaml", config_map("plain", "1"));
    node.start(&["--kustomize-binary", arg(&program)]);
    wait_trouble(&node, "app", &["--kustomize-binary"]);
    wait_trouble(&node, "link", &["outside is a link that leads out of the layer"]);
    cluster.wait_for(&cm("plain"));
    assert_eq!(maps(&cluster), ["plain=1"]);

    symlink(tools::kustomize(), &program).unwrap();
    cluster.wait_for(&cm("a"));
}

#[test]
fn kube_prometheus_is_built_with_an_overlay() {
    let manifests = shared_path!("reference/kube-prometheus/manifests");
    let cluster = Cluster::start();
    let node = cluster.node();
    node.copy_in(&manifests, "kube-prometheus");
    let mut files = Vec::new();
    for folder in ["", "setup/"] {
        let names =
            std::fs::read_dir(manifests.join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
        files.extend(
            names.map(|name| format!("{folder}{}", name.display())).filter(|it| it.ends_with(".yaml")),
        );
    }
    node.write("kube-prometheus/kustomization.yaml", json!({"resources": files}).to_string());
    let overlay = "resources: [../kube-prometheus]\nlabels: [{pairs: {site: '%{SITE}%'}}]\n\
        images: [{name: grafana/grafana, newName: mirror.example/grafana}]\npatches: [{path: replicas.yaml}]\n";
    node.write("monitoring/kustomization.yaml", overlay);
    node.write(
        "monitoring/replicas.yaml",
        "apiVersion: monitoring.coreos.com/v1\nkind: Prometheus\nmetadata: {name: k8s, namespace: monitoring}\n\
         spec:\n  replicas: %{REPLICAS}%\n",
    );
    write(&node, "site", &[variables(json!({"SITE": "edge-7", "REPLICAS": 1}))]);
    node.once(&[]).success();

    assert_eq!(cluster.names("Addon kube-system"), ["monitoring", "site"]);
    let found = cluster.kubectl(&[
        "get",
        "-R",
        "-f",
        arg(&manifests),
        "-o",
        "jsonpath={.items[*].metadata.labels.site}",
    ]);
    assert_eq!(found.success().stdout.split_whitespace().filter(|site| *site == "edge-7").count(), 131);
    let image = cluster.field("Deployment monitoring/grafana", "/spec/template/spec/containers/0/image");
    assert!(text(&image).starts_with("mirror.example/grafana:"), "{image}");
    let replicas =
        cluster.kubectl(&["get", "prometheus", "k8s", "-n", "monitoring", "-o", "jsonpath={.spec.replicas}"]);
    assert_eq!(replicas.success().stdout, "1");
    let writes = node.writes_during(|| drop(node.once(&[]).success()));
    assert!(writes.is_empty(), "{writes:?}");
}

/// A node with a script in kustomize's place. It prints the folder's `a.json`, but not while the file `hang` is in the
/// node's folder.
fn node_whose_builds_can_hang(cluster: &Cluster) -> Node {
    let node = cluster.node();
    let hang = node.dir.join("hang");
    let script = format!(
        "#!/bin/sh\nwhile [ -e {} ]; do /bin/sleep 0.1; done\nread -r line <\"$3/a.json\"\necho \"$line\"\n",
        hang.display()
    );
    let path = node.dir.write("kustomize", script);
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    node.set_env("MANIFESTD_KUSTOMIZE_BINARY", path);
    node
}

#[test]
fn no_build_delays_other_files_be_it_of_patches_or_for_the_whole_site() {
    let cluster = Cluster::start();
    let node = node_whose_builds_can_hang(&cluster);
    // `begin` starts a build, and a new file must be applied before that ends.
    let during_a_build = |file: &str, begin: &dyn Fn() -> Option<Process>, look: &dyn Fn()| {
        let hang = node.dir.write("hang", "");
        let command = begin();
        wait_until("a build", || !node.children().is_empty());
        write(&node, file, &[map(file, "1")]);
        cluster.wait_for(&cm(file));
        look();
        std::fs::remove_file(hang).unwrap();
        if let Some(mut command) = command {
            assert!(command.wait().success(), "{}", command.log());
        }
        node.settle();
    };
    let start = || {
        node.start(&[]);
        None
    };
    let in_background =
        |args: &[&str]| Some(Process::spawn(node.command(args), &node.dir.join("command.log")));
    let is = |expected: &str| assert_eq!(value(&cluster, "target"), expected);
    let merge =
        json!({"target": {"kind": "ConfigMap", "name": "target"}, "merge": {"data": {"key": "%{V}%"}}});
    node.write("folder/kustomization.yaml", "resources: [a.json]\n");
    node.write("folder/a.json", format!("{}\n", patch("patch", merge)));
    write(&node, "site", &[variables(json!({"V": "one"}))]);
    write(&node, "target", &[map("target", "plain")]);
    during_a_build("first", &start, &|| {
        wait_trouble(&node, "target", &["Pending", "is being built"]);
        assert!(!cluster.exists(&cm("target")));
    });
    is("one");

    node.stop();
    let writes = node.writes_during(|| during_a_build("restarted", &start, &|| is("one")));
    assert!(
        writes.iter().all(|write| (&*write.namespace, &*write.name) != ("default", "target")),
        "{writes:?}"
    );

    let earlier = node.cli(&["status", "-o", "json"]).json()["site"]["revision"].take();
    let edit = || {
        write(&node, "site", &[variables(json!({"V": "two"}))]);
        None
    };
    during_a_build("filled", &edit, &|| is("one"));
    is("two");
    during_a_build("going-back", &|| in_background(&["rollback", "--all", "--to", text(&earlier)]), &|| {
        is("two")
    });
    is("one");
    assert!(cluster.exists(&cm("going-back")) && !cluster.exists(&cm("filled")));
    during_a_build("resumed", &|| in_background(&["resume", "--site"]), &|| is("one"));
    is("two");
}
