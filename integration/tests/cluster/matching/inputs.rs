//! Drift in a chart's inputs is repaired, and never deployed.

use super::*;

run!(a_hand_edit_of_a_managed_input_makes_no_revision on alone: helm4);
fn a_hand_edit_of_a_managed_input_makes_no_revision(app: &App) {
    let (node, name, proxy) = (&app.node, &app.name, app.proxy());
    let values = |name, line: &str| secret(name, json!({"stringData": {"values.yaml": line}}));
    let content = |line| {
        let secrets = ["managed", "unmanaged"].map(|name| json!({"name": name, "keys": ["values.yaml"]}));
        let spec = json!({"spec": {"valuesSecrets": secrets, "set": {"set": "file"}}});
        let config = json!({"spec": {"valuesContent": "config: file"}});
        [
            values("managed", line),
            object("helm.cattle.io/v1", "HelmChartConfig", name, config),
            with(helm_chart(name, &Chart::simple("app", "1.0.0")), spec),
        ]
    };
    app.apply(values("unmanaged", "other: one"));
    node.connect_through(&proxy);
    node.restart(&[]);
    app.put_plain(&content("key: one"));

    let edits = [
        ("Secret default/managed".into(), "/secrets/managed", "/data/values.yaml", "a2V5OiBoYW5k"),
        (app.own("HelmChartConfig"), "/helmchartconfigs/", "/spec/valuesContent", "config: hand"),
        (app.own("HelmChart"), "/helmcharts/", "/spec/set/set", "hand"),
    ];
    for (object, path, pointer, edited) in edits {
        // The repair is held up, or it would mostly win the race against the upgrade.
        let (declared, hits) = (app.field(&object, pointer), proxy.hits());
        proxy.inject_when(Fault::Hold, move |request| {
            request.path.contains(path)
                && request.query("fieldManager") == Some("manifestd")
                && !request.path.contains("/status")
        });
        app.by_hand(&object, json!([set(pointer, edited)]));
        wait_until("the repair to begin", || proxy.hits() > hits);
        holds_for(
            A_WHILE,
            &format!("one revision after an edit of {object}"),
            || app.revisions(),
            |all| all.len() == 1,
        );
        proxy.heal();
        app.wait_field(&object, pointer, declared);
    }
    wait(node, name);
    assert_eq!(app.revisions(), ["deployed"]);

    // An edit of the file is no drift, nor is one of a Secret that no file declares.
    app.put_plain(&content("key: two"));
    assert_eq!(app.field(&cm(name), "/data/key"), "two");
    app.apply(values("unmanaged", "key: three"));
    app.wait_field(&cm(name), "/data/key", "three");
}
