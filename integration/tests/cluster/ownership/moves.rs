//! Objects and releases change their owner and keep their UIDs.

use super::*;

/// A ConfigMap and a Service on their way from one file or chart to another.
struct Move {
    name: &'static str,
    from: Via,
    to: Via,
}

const MOVES: [Move; 3] = [
    Move { name: "file-chart", from: Via::File, to: Via::Chart },
    Move { name: "chart-file", from: Via::Chart, to: Via::File },
    Move { name: "chart-chart", from: Via::Chart, to: Via::Chart },
];

impl Move {
    fn giver(&self) -> String {
        format!("{}-giver", self.name)
    }

    fn receiver(&self) -> String {
        format!("{}-receiver", self.name)
    }

    fn objects(&self) -> [String; 2] {
        [cm(self.name), format!("Service default/{}", self.name)]
    }

    /// The owner has one more object, which never moves.
    fn declare(&self, node: &Node, via: Via, owner: &str, has_them: bool) {
        let mut objects = vec![map(owner, "stays")];
        if has_them {
            objects.push(with(map(self.name, owner), json!({"data": {owner: "only here"}})));
            objects.push(service(self.name, json!({"type": "NodePort", "selector": {"app": owner}})));
        }
        write(node, owner, &via.wrap(owner, &objects));
    }

    fn node_port(&self, cluster: &Cluster) -> u64 {
        cluster.field(&self.objects()[1], "/spec/ports/0/nodePort").as_u64().unwrap()
    }

    fn assert_received(&self, cluster: &Cluster) {
        let receiver = self.receiver();
        assert_eq!(cluster.field(&cm(self.name), "/data"), json!({"key": receiver, &receiver: "only here"}));
        for object in self.objects() {
            let metadata = cluster.field(&object, "/metadata");
            let marks = ["manifestd.io/addon", "meta.helm.sh/release-name", "manifestd.io/borrowed"]
                .map(|key| text(&metadata["annotations"][key]));
            let managed_by = text(&metadata["labels"]["app.kubernetes.io/managed-by"]);
            let expected = match self.to {
                Via::File => ([&*receiver, "", ""], ""),
                Via::Chart => (["", &*receiver, ""], "Helm"),
            };
            assert_eq!((marks, managed_by), expected, "{object}");
        }
    }
}

/// Makes all moves side by side. `edits` changes the givers and the receivers.
fn move_all(helm: &str, edits: fn(&Node)) {
    let cluster = &Cluster::start();
    let node = &node_with(cluster, helm);
    delay_prunes(node);
    MOVES.iter().for_each(|it| it.declare(node, it.from, &it.giver(), true));
    node.start(&[]);
    node.settle();
    let lasting = Lasting::new(cluster, MOVES.iter().flat_map(Move::objects));
    let ports = MOVES.map(|it| it.node_port(cluster));

    edits(node);
    node.settle();
    lasting.check();
    assert_eq!(MOVES.map(|it| it.node_port(cluster)), ports);
    MOVES.iter().for_each(|it| it.assert_received(cluster));

    // The givers have no hold on them any more, and the receivers have.
    MOVES.iter().for_each(|it| write(node, &it.giver(), &[]));
    node.settle();
    assert_gone(cluster, MOVES.map(|it| cm(&it.giver())));
    lasting.check();
    MOVES.iter().for_each(|it| it.declare(node, it.to, &it.receiver(), false));
    node.settle();
    assert_gone(cluster, MOVES.iter().flat_map(Move::objects));
}

fn drop_then_add(node: &Node) {
    MOVES.iter().for_each(|it| it.declare(node, it.from, &it.giver(), false));
    MOVES.iter().for_each(|it| wait_reason(node, &it.giver(), "Pruning"));
    MOVES.iter().for_each(|it| it.declare(node, it.to, &it.receiver(), true));
}

fn add_then_drop(node: &Node) {
    MOVES.iter().for_each(|it| it.declare(node, it.to, &it.receiver(), true));
    for it in MOVES {
        wait_trouble(node, &it.receiver(), &["clash"]);
    }
    MOVES.iter().for_each(|it| it.declare(node, it.from, &it.giver(), false));
}

#[test]
fn objects_move_when_the_giver_drops_them_first() {
    move_all(tools::HELM_4, drop_then_add);
}

#[test]
fn objects_move_when_the_receiver_adds_them_first() {
    move_all(tools::HELM_4, add_then_drop);
}

#[test]
fn objects_move_with_helm_3() {
    move_all(tools::HELM_3, drop_then_add);
}

#[test]
fn owners_that_swap_objects_in_a_pair_or_a_ring_do_not_wait_for_each_other() {
    let node = &alone();
    let cluster = &node.cluster;
    let rings: [&[(&str, Via)]; 3] = [
        &[("pair-a", Via::Chart), ("pair-b", Via::Chart)],
        &[("mixed-a", Via::Chart), ("mixed-b", Via::File)],
        &[("ring-a", Via::Chart), ("ring-b", Via::Chart), ("ring-c", Via::Chart)],
    ];
    // Each owner, with the object that it has after so many turns of its ring.
    let places = |turns: usize| {
        rings.into_iter().flat_map(move |ring| {
            ring.iter()
                .zip(ring.iter().cycle().skip(turns))
                .map(|(&(owner, via), &(object, _))| (owner, via, object))
        })
    };
    let deploy = |turns| {
        places(turns)
            .for_each(|(owner, via, object)| write(node, owner, &via.wrap(owner, &[map(object, owner)])))
    };
    deploy(0);
    node.start(&[]);
    node.settle();
    let lasting = Lasting::new(cluster, places(0).map(|(.., object)| cm(object)));

    for (owner, via, object) in places(1) {
        node.dir.write(format!("tree/{owner}.yaml"), yaml(&via.wrap(owner, &[map(object, owner)])));
    }
    node.cli(&["diff", "--fail-on", "failures", "--tree", &node.dir.join("tree").display().to_string()])
        .success();

    deploy(1);
    node.settle();
    lasting.check();
    for (owner, _, object) in places(1) {
        assert_eq!(cluster.field(&cm(object), "/data/key"), owner);
    }

    places(1).for_each(|(owner, ..)| write(node, owner, &[]));
    node.settle();
    assert_gone(cluster, places(1).map(|(.., object)| cm(object)));
}

#[test]
fn an_upgrade_that_is_held_up_gives_nothing_to_a_chart_that_it_does_not_wait_for() {
    let node = &alone();
    node.start(&[]);
    for (name, via) in [("by-chart", Via::Chart), ("by-file", Via::File)] {
        let [keeper, taker, own] = ["keeper", "taker", "own"].map(|part| format!("{name}-{part}"));
        put(node, &keeper, &via.wrap(&keeper, &[map(&keeper, "1")]));
        put(node, name, &[chart(name, &[map(&own, name)])]);
        let lasting = Lasting::new(&node.cluster, [cm(&own)]);
        write(node, name, &[chart(name, &[map(&keeper, "2")])]);
        wait_trouble(node, name, &["clash"]);

        write(node, &taker, &[chart(&taker, &[map(&own, &taker)])]);
        wait_trouble(node, &taker, &["clash", &format!("helmchart/default/{name}")]);
        assert_eq!(node.cluster.field(&cm(&own), "/data/key"), name);

        write(node, &keeper, &via.wrap(&keeper, &[map(&format!("{keeper}-other"), "1")]));
        node.cluster.wait_field(&cm(&own), "/data/key", &*taker);
        lasting.check();
    }
}

#[test]
fn a_swap_that_was_held_up_and_is_called_off_gives_nothing_away() {
    let node = &alone();
    node.start(&[]);
    put(node, "keeper", &[chart("keeper", &[map("kept", "1")])]);
    let before = [chart("app", &[map("own", "app")])];
    put(node, "app", &before);
    write(node, "app", &[chart("app", &[map("kept", "2")])]);
    wait_trouble(node, "app", &["clash"]);
    put(node, "app", &before);

    write(node, "keeper", &[chart("keeper", &[map("own", "keeper")])]);
    wait_trouble(node, "keeper", &["clash", "helmchart/default/app"]);
    assert_eq!(node.cluster.field(&cm("own"), "/data/key"), "app");
}

#[test]
fn a_file_turns_into_a_chart_that_is_renamed_and_turns_back() {
    let node = &alone();
    let cluster = &node.cluster;
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "fixed", json!({}));
    let objects = |owner| [role.clone(), map("fixed", owner), map(owner, "named after its owner")];
    node.start(&[]);
    put(node, "app", &objects("plain"));
    let lasting = Lasting::new(cluster, ["ClusterRole fixed", &cm("fixed")]);

    let mut former = "plain";
    for (via, owner) in [(Via::Chart, "first"), (Via::Chart, "renamed"), (Via::File, "plain")] {
        write(node, "app", &via.wrap(owner, &objects(owner)));
        node.settle();
        lasting.check();
        assert_eq!(cluster.field(&cm("fixed"), "/data/key"), owner);
        assert_gone(cluster, [cm(former), format!("HelmChart default/{former}")]);
        assert!(revisions(cluster, former).is_empty(), "the release {former} is left");
        former = owner;
    }
    put(node, "app", &[]);
    assert_gone(cluster, ["ClusterRole fixed", &cm("fixed")]);
}

#[test]
fn a_helm_chart_moves_between_files_and_namespaces_without_a_revision() {
    let node = &alone();
    let cluster = &node.cluster;
    let shop = |namespace: &str| {
        let place = json!({"metadata": {"namespace": namespace}, "spec": {"targetNamespace": "default"}});
        [with(chart("shop", &[map("shop", "1")]), place)]
    };
    delay_prunes(node);
    node.start(&[]);
    put(node, "a", &shop("default"));
    let release = Lasting::new(cluster, [&cm("shop"), "Secret default/sh.helm.release.v1.shop.v1"]);
    let declaration = Lasting::new(cluster, ["HelmChart default/shop"]);
    let assert_untouched = || {
        node.settle();
        release.check();
        assert_eq!(revisions(cluster, "shop"), ["deployed"]);
    };
    let drop_first = |from, to, namespace| {
        write(node, from, &[]);
        wait_reason(node, from, "Pruning");
        write(node, to, &shop(namespace));
        assert_untouched();
    };
    let add_first = |from, to, namespace, second| {
        write(node, to, &shop(namespace));
        wait_trouble(node, second, &["clash"]);
        write(node, from, &[]);
        assert_untouched();
    };

    drop_first("a", "b", "default");
    add_first("b", "c", "default", "c");
    declaration.check();
    drop_first("c", "d", "kube-system");
    add_first("d", "e", "kube-public", "shop");
    put(node, "e", &shop("default"));
    assert_untouched();
    assert_gone(cluster, ["HelmChart kube-system/shop", "HelmChart kube-public/shop"]);

    // The last HelmChart is in full charge of the release.
    cluster.patch(&cm("shop"), json!({"data": {"key": "edited"}}));
    cluster.wait_field(&cm("shop"), "/data/key", "1");
    put(node, "e", &[]);
    cluster.wait_gone(&cm("shop"));
}

#[test]
fn what_a_chart_has_adopted_goes_with_it_though_no_revision_has_it() {
    let node = &alone();
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    proxy.inject_when(Fault::Hold, |request| {
        String::from_utf8_lossy(&request.body).contains("sh.helm.release.v1.taker")
    });
    node.connect_through(&proxy);
    node.start(&[]);
    put(node, "app", &[map("adopted", "1")]);

    write(node, "app", &[chart("taker", &[map("adopted", "2")])]);
    cluster.wait_field(&cm("adopted"), "/metadata/annotations/meta.helm.sh~1release-name", "taker");
    wait_until("helm to be held up", || proxy.hits() > 0);
    write(node, "app", &[]);
    cluster.wait_gone("HelmChart default/taker");
    cluster.wait_gone(&cm("adopted"));
}

/// Helm supersedes the old revision before it marks the new one as deployed.
#[test]
fn what_a_chart_drops_is_pruned_or_handed_over_though_helm_ends_with_no_revision_deployed() {
    let node = &alone();
    let cluster = &node.cluster;
    let webhook = Webhook::start(cluster, &["secrets"]);
    webhook.reject_when(|request| {
        let labels = &request["object"]["metadata"]["labels"];
        (labels["version"] == "2" && labels["status"] == "deployed").then(|| "not now".into())
    });
    node.start(&[]);
    put(node, "app", &[chart("app", &[map("stays", "1"), map("moved", "1"), map("dropped", "1")])]);
    let uids = || ["stays", "moved"].map(|name| cluster.uid(&cm(name)));
    let before = uids();

    write(node, "taker", &[map("moved", "1")]);
    write(node, "app", &[chart("app", &[map("stays", "2")])]);
    cluster.wait_field("Secret default/sh.helm.release.v1.app.v3", "/metadata/labels/status", "deployed");
    cluster.wait_gone(&cm("dropped"));
    node.settle();
    assert_eq!(uids(), before);

    write(node, "taker", &[]);
    cluster.wait_gone(&cm("moved"));
}

#[test]
fn a_chart_with_no_revision_deployed_does_not_want_back_what_it_gave_away() {
    let node = &alone();
    let cluster = &node.cluster;
    let webhook = Webhook::start(cluster, &["secrets"]);
    webhook.reject_when(|request| {
        let labels = &request["object"]["metadata"]["labels"];
        let is_early = labels["version"] == "1" || labels["version"] == "2";
        (!is_early && labels["status"] == "deployed").then(|| "not now".into())
    });
    node.start(&[]);
    put(node, "app", &[chart("app", &[map("stays", "1"), map("moved", "1")])]);
    write(node, "taker", &[map("moved", "1")]);
    put(node, "app", &[chart("app", &[map("stays", "2")])]);

    write(node, "app", &[chart("app", &[map("stays", "3")])]);
    cluster.wait_field("Secret default/sh.helm.release.v1.app.v2", "/metadata/labels/status", "superseded");
    cluster.wait_field("Secret default/sh.helm.release.v1.app.v4", "/metadata/labels/version", "4");
    write(node, "taker", &[]);
    let is_gone = || {
        node.cli(&["prune", "taker"]);
        cluster.get(&cm("moved")).is_none()
    };
    eventually("what the file dropped to be pruned", is_gone, |is_gone| *is_gone);
}

#[test]
fn a_file_inherits_from_a_chart_whose_uninstall_it_learns_of_late() {
    let node = &alone();
    let cluster = &node.cluster;
    node.start(&[]);
    put(node, "app", &[chart("app", &[map("moved", "1")])]);
    let uid = cluster.uid(&cm("moved"));
    node.stop();

    write(node, "app", &[]);
    write(node, "taker", &[map("moved", "2")]);
    cluster.kubectl(&["delete", "helmchart", "app", "--wait=false"]).success();
    node.start(&[]);
    cluster.wait_gone("HelmChart default/app");
    node.settle();
    assert_eq!(cluster.uid(&cm("moved")), uid);
    assert!(!node.log().contains("borrowed"), "{}", node.log());

    write(node, "taker", &[]);
    cluster.wait_gone(&cm("moved"));
}

#[test]
fn a_file_inherits_from_a_chart_that_an_order_has_uninstalled_before_the_file_applies() {
    let node = &alone();
    let cluster = &node.cluster;
    node.start(&[]);
    put(node, "app", &[chart("app", &[map("moved", "1")])]);
    put(node, "taker", &[map("taker", "1")]);
    let uid = cluster.uid(&cm("moved"));

    node.cli(&["suspend", "taker"]).success();
    write(node, "taker", &[map("moved", "2")]);
    write(node, "app", &[]);
    let is_gone = || {
        node.cli(&["prune", "addon/app", "--yes", "--timeout", "2s"]);
        cluster.get("HelmChart default/app").is_none()
    };
    eventually("the chart to be uninstalled", is_gone, |is_gone| *is_gone);
    node.cli(&["resume", "taker"]).success();
    cluster.wait_field(&cm("moved"), "/data/key", "2");
    assert_eq!(cluster.uid(&cm("moved")), uid);
    assert!(cluster.field(&cm("moved"), "/metadata/annotations/meta.helm.sh~1release-name").is_null());

    write(node, "taker", &[]);
    cluster.wait_gone(&cm("moved"));
}

#[test]
fn a_chart_takes_what_an_uninstall_has_left_to_a_file_that_never_applied_it() {
    let node = &alone();
    let cluster = &node.cluster;
    node.start(&[]);
    put(node, "app", &[chart("app", &[map("moved", "1")])]);
    put(node, "heir", &[map("heir", "1")]);
    let uid = cluster.uid(&cm("moved"));

    node.cli(&["suspend", "heir"]).success();
    write(node, "heir", &[map("heir", "1"), map("moved", "2")]);
    write(node, "app", &[]);
    let is_gone = || {
        node.cli(&["prune", "addon/app", "--yes", "--timeout", "2s"]);
        cluster.get("HelmChart default/app").is_none()
    };
    eventually("the chart to be uninstalled", is_gone, |is_gone| *is_gone);
    write(node, "heir", &[map("heir", "2")]);
    node.cli(&["resume", "heir"]).success();
    cluster.wait_field(&cm("heir"), "/data/key", "2");

    put(node, "next", &[chart("next", &[map("moved", "3")])]);
    cluster.wait_field(&cm("moved"), "/data/key", "3");
    assert_eq!(cluster.uid(&cm("moved")), uid);
    assert_eq!(cluster.field(&cm("moved"), "/metadata/annotations/meta.helm.sh~1release-name"), "next");
}

#[test]
fn a_file_leaves_a_releases_object_alone_while_an_outage_keeps_the_chart_unread() {
    let node = &alone();
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    node.start(&[]);
    put(node, "app", &[chart("app", &[map("kept", "1")])]);
    node.stop();

    proxy.inject_when(Fault::Status(500), |request| request.path.ends_with("/helmcharts/app"));
    node.connect_through(&proxy);
    node.start(&[]);
    wait_until("a second attempt at the chart", || proxy.hits() > 1);
    write(node, "rival", &[map("kept", "2")]);
    wait_trouble(node, "rival", &["still being read"]);
    assert_eq!(cluster.field(&cm("kept"), "/data/key"), "1");

    proxy.heal();
    wait_trouble(node, "rival", &["clash"]);
    assert_eq!(cluster.field(&cm("kept"), "/data/key"), "1");
}
