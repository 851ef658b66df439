//! Taking a server's files with `--beside`, and handing them back.

use std::path::PathBuf;

use super::*;
use crate::layers::{patch, replacing, value};

const HASH: &str = "/metadata/labels/objectset.rio.cattle.io~1hash";

/// A node with a k3s server beside it, which the test plays.
struct Site {
    node: Node,
    server: PathBuf,
}

impl Site {
    fn new(cluster: &Cluster) -> Self {
        let node = node_with(cluster, tools::HELM_4);
        let server = node.dir.join("server");
        node.set_env("MANIFESTD_BESIDE_DIR", &server);
        let site = Self { node, server };
        site.ship("ccm", &[map("ccm", "1")]);
        site
    }

    fn file(&self, name: &str) -> PathBuf {
        self.server.join(format!("manifests/{name}.yaml"))
    }

    fn ship(&self, name: &str, objects: &[Value]) {
        self.node.dir.write(format!("server/manifests/{name}.yaml"), yaml(objects));
    }

    /// Ships the file, and does what the deploy controller does with it.
    fn deploy(&self, name: &str, objects: &[Value]) {
        self.ship(name, objects);
        let kind = |object: &Value| {
            let version = text(&object["apiVersion"]);
            format!("{}{version}, Kind={}", if version == "v1" { "/" } else { "" }, text(&object["kind"]))
        };
        let kinds = Vec::from_iter(objects.iter().map(kind)).join(";");
        let rest = json!({"spec": {"source": self.file(name), "checksum": "theirs"},
            "metadata": {"namespace": "kube-system", "annotations": {"addon.k3s.cattle.io/gvks": kinds}}});
        self.node.cluster.create_as("deploy@a", object("k3s.cattle.io/v1", "Addon", name, rest));
        let marks = json!({"metadata": {"namespace": "default", "labels": {"objectset.rio.cattle.io/hash": "0"},
            "annotations": {
                "objectset.rio.cattle.io/owner-gvk": "k3s.cattle.io/v1, Kind=Addon",
                "objectset.rio.cattle.io/owner-name": name,
                "objectset.rio.cattle.io/owner-namespace": "kube-system"}}});
        for object in objects {
            self.node.cluster.create_as("deploy@a", with(object.clone(), marks.clone()));
        }
    }

    fn skip(&self, name: &str) {
        std::fs::write(self.file(name).with_added_extension("skip"), "").unwrap();
    }

    fn unskip(&self, name: &str) {
        std::fs::remove_file(self.file(name).with_added_extension("skip")).unwrap();
    }

    /// Waits until the Addon is the server's, and no mark of the agent's is left on `objects`.
    #[track_caller]
    fn wait_handed_back(&self, name: &str, objects: &[String]) {
        let cluster = &self.node.cluster;
        cluster.wait_field(&addon(name), "/spec/checksum", "");
        for object in objects.iter().chain([&addon(name)]) {
            cluster.wait_object(object, "lose the agent's marks", |live| {
                let metadata = &live["metadata"];
                !json!([metadata["annotations"], metadata["finalizers"]]).to_string().contains("manifestd")
            });
        }
        let is_listed = |all: &Vec<Value>| all.iter().any(|report| report["kind"] == "Addon");
        eventually("the addon to leave the status", || reports(&self.node, name), |all| !is_listed(all));
    }
}

fn addon(name: &str) -> String {
    format!("Addon kube-system/{name}")
}

fn adding(target: &str) -> Value {
    let target = json!({"kind": "ConfigMap", "name": target});
    patch("adding", json!({"target": target, "merge": {"data": {"extra": "x"}}}))
}

#[test]
fn a_file_its_chart_and_their_patches_go_there_and_back_across_kills() {
    let cluster = cluster_of(Era::Current);
    let (site, proxy) = (Site::new(&cluster), cluster.proxy());
    let node = &site.node;
    site.deploy("mix", &[map("plain", "30"), echo("app", json!({"set": {"key": "shipped"}}))]);
    helm_upgrade(&cluster, "app", &Chart::simple("app", "1.0.0"), &["--set", "key=shipped"]);
    cluster.patch_as("helm-controller", &hc("app"), claimed(json!({})));
    let objects = [cm("plain"), hc("app")];
    let lasting = Lasting::new(&cluster, [cm("plain"), cm("app"), hc("app"), addon("mix")]);
    let data = || [cm("plain"), cm("app")].map(|object| cluster.field(&object, "/data"));
    let shipped = data();

    // Only the patch sets the release apart from what helm-controller deployed.
    let rendered =
        with(adding("app"), json!({"metadata": {"name": "rendered"}, "spec": {"chart": "default/app"}}));
    let mut patches = vec![rendered, adding("plain"), replacing("plain", "30", "300")];
    write(node, "tuning", &patches);
    site.skip("mix");
    node.connect_through(&proxy);
    node.start(&[]);
    node.settle();
    assert_eq!((&data()[0], &data()[1]["extra"]), (&json!({"key": "300", "extra": "x"}), &json!("x")));
    let target = json!({"kind": "HelmChart", "name": "app"});
    patches.push(patch("values", json!({"target": target, "merge": {"spec": {"set": {"tuned": "well"}}}})));
    put(node, "tuning", &patches);
    node.settle();
    let patched = data();
    assert_eq!(echoed(&cluster, "app")["tuned"], "well");

    let kill_at = |is_it: fn(&str, &str) -> bool, act: &dyn Fn()| {
        let hits = proxy.hits();
        proxy.inject_when(Fault::Timeout, move |it| is_it(&it.path, &String::from_utf8_lossy(&it.body)));
        act();
        wait_until("the write to be on its way", || proxy.hits() > hits);
        node.kill();
        proxy.heal();
    };
    let returns_the_addon =
        |path: &str, body: &str| path.contains("/addons/") && body.contains("k3s.cattle.io/gvks");
    let returns_the_chart = |path: &str, _: &str| path.contains("/helmcharts/") && path.contains("=deploy");

    // The mark comes back while the objects are the server's and the Addon is not.
    kill_at(returns_the_addon, &|| site.unskip("mix"));
    assert_eq!(data(), shipped);
    site.skip("mix");
    node.start(&[]);
    node.settle();
    assert_eq!(data(), patched);
    assert!(objects.iter().all(|object| cluster.field(object, HASH).is_null()));
    assert_eq!(cluster.field(&hc("app"), "/metadata/finalizers"), json!(["manifestd.io/uninstall"]));

    kill_at(returns_the_chart, &|| site.unskip("mix"));
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    let count = revisions(&cluster, "app").len();
    node.start(&[]);
    site.wait_handed_back("mix", &objects);
    assert_eq!((data(), revisions(&cluster, "app").len()), (shipped, count));
    let chart = cluster.object(&hc("app"));
    assert_eq!(chart["metadata"]["annotations"][MANAGED_BY], "helm-controller");
    assert_eq!(chart["spec"]["set"], json!({"key": "shipped"}));
    assert!(objects.iter().all(|object| text(&cluster.field(object, HASH)).len() == 40));
    assert_at_rest(&cluster, &[cm("plain"), hc("app"), addon("mix")]);

    // What was handed back is taken like what the server made: its fields are the agent's to remove.
    let target = json!({"kind": "ConfigMap", "name": "plain"});
    write(
        node,
        "tuning",
        &[patch("removing", json!({"target": target, "merge": {"data": {"key": null, "a": "b"}}}))],
    );
    // The patches that the file had count until the commit.
    crate::layers::rest(node);
    site.skip("mix");
    cluster.wait_field(&cm("plain"), "/data", json!({"a": "b"}));
    node.settle();
    assert_eq!(revisions(&cluster, "app").len(), count);
    lasting.check();
}

#[test]
fn a_release_that_was_recorded_without_its_patches_gets_them() {
    let cluster = cluster_of(Era::Current);
    let node = cluster.running_node(&[]);
    let rendered = with(adding("app"), json!({"spec": {"chart": "default/app"}}));
    put(&node, "app", &[echo("app", json!({})), rendered]);
    node.stop();
    // As version 0.1.0 left a takeover: klipper-helm's revision, with the labels of the patched inputs.
    let record = "Secret default/sh.helm.release.v1.app.v1";
    let labels = cluster.field(record, "/metadata/labels");
    cluster.helm(&["uninstall", "app"]).success();
    helm_upgrade(&cluster, "app", &Chart::simple("app", "1.0.0"), &[]);
    cluster.patch(record, json!({"metadata": {"labels": labels}}));
    for _ in 0..2 {
        node.start(&[]);
        node.settle();
        assert_eq!(
            (cluster.field(&cm("app"), "/data/extra"), revisions(&cluster, "app").len()),
            (json!("x"), 2)
        );
        node.stop();
    }
}

#[test]
fn only_what_is_asked_for_is_taken_and_what_the_server_turns_off_is_told() {
    let cluster = cluster_of(Era::Current);
    let site = Site::new(&cluster);
    let node = &site.node;
    for name in ["applied", "disabled", "emptied", "shadowed"] {
        site.deploy(name, &[map(name, "1")]);
        site.skip(name);
    }
    for name in ["unwanted", "replaced"] {
        site.ship(name, &[map(name, "1")]);
        site.skip(name);
    }
    let everywhere =
        json!({"target": {"kind": "ConfigMap"}, "merge": {"data": {"global": "x"}}, "optional": true});
    write(node, "global", &[patch("global", everywhere)]);
    for name in ["disabled", "emptied"] {
        write(node, &format!("for-{name}"), &[replacing(name, "1", "2")]);
    }
    write(node, "replaced", &[map("own", "1")]);
    write(node, "shadowed", &[with(map("shadowed", "own"), json!({"data": {"extra": "x"}}))]);
    node.start(&[]);
    node.settle();
    assert_eq!(cluster.field(&cm("applied"), "/data/global"), "x");
    wait_note(node, "global", &["passes over unwanted.yaml", "name its object"]);
    node.remove("replaced.yaml");
    node.restart(&[]);
    node.settle();
    assert!(!cluster.exists(&cm("unwanted")) && !cluster.exists(&cm("replaced")));
    write(node, "wanted", &[replacing("unwanted", "1", "2")]);
    cluster.wait_field(&cm("unwanted"), "/data", json!({"key": "2", "global": "x"}));

    site.unskip("shadowed");
    wait_note(node, "shadowed", &["shadowed.yaml.skip", "is gone"]);
    node.remove("shadowed.yaml");
    site.wait_handed_back("shadowed", &[cm("shadowed")]);
    assert_eq!(cluster.field(&cm("shadowed"), "/data"), json!({"key": "1"}));

    // As RKE2 turns an ingress controller off.
    site.ship("emptied", &[]);
    wait_trouble(node, "emptied", &["has turned emptied.yaml off", "remove the Patch"]);
    assert_eq!(value(&cluster, "emptied"), "2");
    node.remove("for-emptied.yaml");
    cluster.wait_gone(&cm("emptied"));

    // As k3s's `--disable` does.
    std::fs::remove_file(site.file("disabled")).unwrap();
    cluster.delete(&addon("disabled"));
    wait_trouble(node, "for-disabled", &["has turned disabled.yaml off", "remove the Patch"]);
    cluster.wait_for(&addon("disabled"));
    node.restart(&[]);
    node.wait_listening();
    wait_trouble(node, "disabled", &["1 object kept", "`manifestd prune disabled`"]);
    node.remove("for-disabled.yaml");
    node.cli(&["prune", "addon/disabled", "--yes"]).success();
    cluster.wait_gone(&cm("disabled"));
}

#[test]
fn the_last_server_to_lose_its_mark_hands_the_file_back() {
    let cluster = cluster_of(Era::Current);
    let sites = [Site::new(&cluster), Site::new(&cluster)];
    sites[0].deploy("dns", &[map("dns", "30")]);
    sites[1].ship("dns", &[map("dns", "30")]);
    let everywhere = json!({"target": {"kind": "ConfigMap"}, "merge": {"data": {"key": "300"}}});
    for site in &sites {
        write(&site.node, "cache", &[patch("cache", everywhere.clone())]);
        site.skip("dns");
        site.node.start(&[]);
        site.node.settle();
    }
    let version = cluster.field(&cm("dns"), "/metadata/resourceVersion");
    sites[0].unskip("dns");
    wait_trouble(&sites[0].node, "dns", &["goes back once dns.yaml.skip is gone on node"]);
    wait(&sites[1].node, "dns");
    assert_eq!(cluster.field(&cm("dns"), "/metadata/resourceVersion"), version);

    sites[1].node.cli(&["suspend", "addon/dns"]).success();
    sites[1].unskip("dns");
    wait_note(&sites[1].node, "dns", &["once it is resumed"]);
    assert_eq!(value(&cluster, "dns"), "300");
    sites[1].node.cli(&["resume", "addon/dns"]).success();
    sites.iter().for_each(|site| site.wait_handed_back("dns", &[cm("dns")]));
    assert_eq!(value(&cluster, "dns"), "30");
}
