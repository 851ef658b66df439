//! `manifestd.io/restart-on-change`.

use super::*;

const RESTART: &str = "manifestd.io/restart-on-change";

/// It reads the Secret `NAME-db` and the ConfigMap `NAME-conf`.
fn app(kind: &str, name: &str, image: &str) -> Value {
    let container =
        json!({"name": "c", "image": image, "envFrom": [{"secretRef": {"name": format!("{name}-db")}}]});
    let volume = json!({"name": "conf", "configMap": {"name": format!("{name}-conf")}});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], "volumes": [volume]}});
    object(
        "apps/v1",
        kind,
        name,
        json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}),
    )
}

fn password(name: &str, value: &str) -> Value {
    object("v1", "Secret", &format!("{name}-db"), json!({"stringData": {"password": value}}))
}

/// Follows the mark on a pod template.
struct Pods<'a> {
    cluster: &'a Cluster,
    workload: String,
    mark: Value,
}

impl Pods<'_> {
    fn were_restarted(&mut self) -> bool {
        let mark =
            self.cluster.field(&self.workload, "/spec/template/metadata/annotations/manifestd.io~1restart");
        std::mem::replace(&mut self.mark, mark) != self.mark
    }
}

#[test]
fn a_workload_rolls_for_a_change_of_what_it_uses_and_for_nothing_else() {
    let (cluster, key) = (Cluster::start(), AgeKey::generate());
    let node = cluster.node();
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key.path);
    node.start(&[]);
    for (via, kind, name) in [(Via::File, "Deployment", "plain"), (Via::Chart, "DaemonSet", "charted")] {
        let conf = format!("{name}-conf");
        let deploy = |setting: &str, image: &str| {
            let objects =
                [map(&conf, setting), app(kind, name, image), app(kind, &format!("{name}-other"), "i:1")];
            let mut file = via.wrap(name, &objects);
            let marked = if via == Via::File { 1 } else { 0 };
            file[marked] = annotated(file[marked].take(), RESTART, "true");
            write(&node, name, &file);
            node.settle();
        };
        let write_secret = |text: &str| {
            node.write(format!("{name}-db.yaml"), text);
            node.settle();
        };
        let sealed =
            |value: &str| key.encrypt(&serde_yaml::to_string(&password(name, value)).unwrap(), AgeKey::DATA);
        let mut pods =
            Pods { cluster: &cluster, workload: format!("{kind} default/{name}"), mark: Value::Null };

        deploy("1", "i:1");
        write_secret(&sealed("first"));
        assert!(!pods.were_restarted(), "no pod can have started without the Secret");
        let second = sealed("second");
        write_secret(&second);
        assert!(pods.were_restarted());
        write_secret(&key.sops(&["rotate"], &second).success().stdout);
        write_secret(&yaml(&[annotated(password(name, "second"), "note", "plain now")]));
        assert!(!pods.were_restarted());

        let secret = format!("Secret default/{name}-db");
        let foreseen = |draft| diff(&node, &format!("{name}-db"), &[draft])[&secret]["message"].to_string();
        assert!(foreseen(password(name, "other")).contains(&pods.workload));
        assert!(!foreseen(password(name, "second")).contains("restarts"));
        cluster.patch(&secret, json!({"stringData": {"password": "drifted"}}));
        cluster.wait_field(&secret, "/data/password", "c2Vjb25k");
        node.settle();
        assert!(!pods.were_restarted());

        deploy("2", "i:1");
        assert!(pods.were_restarted());
        deploy("3", "i:2");
        assert!(!pods.were_restarted(), "the new image rolls it once");

        node.stop();
        write(&node, &format!("{name}-db"), &[password(name, "third")]);
        node.start(&[]);
        node.settle();
        assert!(pods.were_restarted());
        let other =
            cluster.field(&format!("{kind} default/{name}-other"), "/spec/template/metadata/annotations");
        assert_eq!(other, Value::Null);
    }
    assert_eq!(revisions(&cluster, "charted").len(), 3, "a restart makes no revision");
    cluster.wait_event(
        "Addon kube-system/plain",
        "restarted Deployment default/plain, as Secret plain-db changed",
    );

    let workloads = ["Deployment default/plain", "DaemonSet default/charted"];
    let templates = || workloads.map(|it| cluster.field(it, "/spec/template"));
    let before = templates();
    cluster.delete("Secret kube-system/manifestd-restart-key");
    node.restart(&[]);
    node.settle();
    assert_eq!(templates(), before);
}
