//! Ledgers that a newer agent wrote, or that cannot be fetched.

use super::*;

fn store(cluster: &Cluster, name: &str, ledger: &Value) {
    cluster.patch(&addon(name), annotated(json!({}), LEDGER, &ledger.to_string()));
}

#[test]
fn unknown_fields_are_written_back_and_an_unknown_stance_stops_its_addon() {
    let cluster = &Cluster::start();
    let node = &plain_node(cluster);
    write(node, "fields", &[map("fields", "1")]);
    write(node, "stance", &[map("stance", "1"), map("stance-dropped", "1")]);
    node.once(&[]).success();

    let later = json!({"list": [1, "two"]});
    let own_entry = format!("/nodes/{}", node.name);
    let places = ["", &own_entry, "/objects/v1/ConfigMap/default/fields"];
    let mut extended = ledger_of(cluster, "fields");
    for place in places {
        extended.pointer_mut(place).unwrap()["later"] = later.clone();
    }
    store(cluster, "fields", &extended);
    let known = ledger_of(cluster, "stance");
    let unknown = with(known.clone(), json!({"nodes": {"newer-node": {"stance": "lent"}}}));
    store(cluster, "stance", &unknown);

    write(node, "fields", &[map("fields", "2")]);
    write(node, "stance", &[map("stance", "2")]);
    node.start(&[]);
    wait(node, "fields");
    let rewritten = ledger_of(cluster, "fields");
    assert_ne!(rewritten["winner"], extended["winner"]);
    for place in places {
        assert_eq!(rewritten.pointer(place).unwrap()["later"], later, "at {place:?} in {rewritten}");
    }
    wait_trouble(node, "stance", &["Failed"]);
    assert_at_rest(cluster, &[cm("stance"), cm("stance-dropped")]);
    assert_eq!(cluster.field(&cm("stance"), "/data/key"), "1");
    assert_eq!(ledger_of(cluster, "stance"), unknown);

    // It has lost track of nothing.
    store(cluster, "stance", &known);
    cluster.wait_field(&cm("stance"), "/data/key", "2");
    cluster.wait_gone(&cm("stance-dropped"));
}

#[test]
fn a_shard_that_cannot_be_fetched_fails_only_its_addon() {
    let cluster = &Cluster::start();
    let (node, proxy) = (&plain_node(cluster), cluster.proxy());
    // Long names fill the annotation with few objects.
    let names: Vec<_> = (0..450).map(|index| format!("{}-{index}", "n".repeat(240))).collect();
    let maps: Vec<_> = names.iter().map(|name| map(name, "1")).collect();
    write(node, "big", &maps);
    write(node, "small", &[map("small", "1")]);
    node.once(&[]).success();
    let shard = text(&ledger_of(cluster, "big")["shards"][0]).to_owned();
    let path = format!("/configmaps/{shard}");
    let lasting = Lasting::new(cluster, [cm(&names[0]), format!("ConfigMap kube-system/{shard}")]);

    proxy.inject_when(Fault::Status(500), move |request| request.path.contains(&path));
    node.connect_through(&proxy);
    write(node, "big", &maps[1..]);
    write(node, "small", &[map("small", "2")]);
    node.start(&[]);
    wait(node, "small");
    assert_eq!(cluster.field(&cm("small"), "/data/key"), "2");
    wait_trouble(node, "big", &["Failed"]);
    node.wait_log(&shard);
    lasting.check_for(A_WHILE);

    proxy.heal();
    cluster.wait_gone(&cm(&names[0]));
    assert!(cluster.exists(&cm(&names[1])));
}
