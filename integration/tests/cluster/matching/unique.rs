//! A renamed object takes what only one may hold.

use super::*;

fn exposed(name: &str) -> Value {
    service(name, json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}))
}

run!(a_renamed_service_takes_its_node_port_once_the_old_one_may_go on alone: file, helm3, helm4);
fn a_renamed_service_takes_its_node_port_once_the_old_one_may_go(app: &App) {
    let path = |name| format!("Service default/{name}");
    let assert_holder = |name, former| {
        app.wait_field(&path(name), "/spec/ports/0/nodePort", 30080);
        assert!(!app.exists(&path(former)));
    };
    app.put(&[exposed("first")]);
    let changes = app.diff_applies(&[exposed("second")]);
    assert_eq!(["first", "second"].map(|name| &changes[&path(name)]["action"]), ["prune", "create"]);
    app.write(&[exposed("second")]);
    assert_holder("second", "first");
    wait(&app.node, &app.name);

    // Not before the prune delay is over.
    delay_prunes(&app.node);
    app.node.restart(&[]);
    app.node.settle();
    let old = Lasting::new(app, [path("second")]);
    app.write(&[exposed("third")]);
    old.check_for(A_WHILE);
    wait(&app.node, &app.name);
    assert_holder("third", "second");

    // And never if the old one is to be kept.
    app.put(&[annotated(exposed("third"), "manifestd.io/prune", "false")]);
    let old = Lasting::new(app, [path("third")]);
    app.write(&[exposed("fourth")]);
    app.node.cli(&["wait", "--timeout", "3s"]).exits(1);
    app.wait_trouble(&["default/third"]);
    old.check();
    app.delete(&path("third"));
    app.node.cli(&["reconcile", &format!("addon/{}", app.name)]).success();
    assert_holder("fourth", "third");
}
