//! Another writer's field that cannot stand beside ours is removed. One that can, stays.

use super::*;

fn objects(name: &str, version: &str, drift: &str) -> [Value; 2] {
    let container = json!({
        "image": format!("images.test/app:{version}"),
        "env": [{"name": "MODE", "value": "fast"}],
        "ports": [{"name": "web", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"port": 8080}},
    });
    let spec = json!({
        "strategy": {"type": "Recreate"},
        "template": {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}},
    });
    [service(name, json!({"selector": {"version": version}})), deployment(name, container, spec)]
        .map(|object| annotated(object, "manifestd.io/drift", drift))
}

/// Edits the keys of list items, and swaps the halves of one-ofs. Also adds items of its own.
fn displace(app: &App) {
    let extra_port = json!({"name": "extra", "port": 90});
    app.by_hand(
        &app.own("Service"),
        json!([set("/spec/ports/0/port", 81), set("/spec/ports/-", extra_port)]),
    );
    let edits = json!([
        set(&format!("{CONTAINER}/ports/0/containerPort"), 8081),
        unset(&format!("{CONTAINER}/env/0/value")),
        set(&format!("{CONTAINER}/env/0/valueFrom"), json!({"fieldRef": {"fieldPath": "metadata.name"}})),
        set(&format!("{CONTAINER}/env/-"), json!({"name": "EXTRA", "value": "mine"})),
        set(&format!("{CONTAINER}/readinessProbe"), json!({"tcpSocket": {"port": 8080}, "periodSeconds": 7})),
        set(&format!("{POD}/volumes"), json!([{"name": "data", "configMap": {"name": "other"}}])),
        set("/spec/strategy", json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}})),
    ]);
    app.by_hand(&app.own("Deployment"), edits);
}

fn look(app: &App) -> Value {
    let (service, deployment) = (app.object(&app.own("Service")), app.object(&app.own("Deployment")));
    let container = deployment.pointer(CONTAINER).unwrap();
    let by_name = |list: &Value, key: &str| -> Value {
        list.as_array().unwrap().iter().map(|item| (text(&item["name"]), item[key].clone())).collect()
    };
    let probe = &container["readinessProbe"];
    json!({
        "ports": by_name(&service["spec"]["ports"], "port"),
        "containerPorts": container["ports"],
        "env": by_name(&container["env"], "value"),
        "probe": [probe["httpGet"]["port"], probe["tcpSocket"], probe["periodSeconds"]],
        "volumes": deployment.pointer(POD).unwrap()["volumes"],
        "strategy": deployment["spec"]["strategy"],
    })
}

fn restored() -> Value {
    json!({
        "ports": {"web": 80, "extra": 90},
        "containerPorts": [{"name": "web", "containerPort": 8080, "protocol": "TCP"}],
        "env": {"MODE": "fast", "EXTRA": "mine"},
        "probe": [8080, null, 7],
        "volumes": [{"name": "data", "emptyDir": {}}],
        "strategy": {"type": "Recreate"},
    })
}

run!(a_repair_removes_what_displaces_a_field on shared: file, helm3, helm4);
fn a_repair_removes_what_displaces_a_field(app: &App) {
    app.put(&objects(&app.name, "v1", "correct"));
    let lasting = Lasting::new(app, [app.own("Service"), app.own("Deployment")]);
    displace(app);
    eventually("the repair", || look(app), |seen| *seen == restored());
    app.put(&objects(&app.name, "v2", "correct"));
    assert_eq!(look(app), restored());
    lasting.check();
}

run!(an_edit_removes_what_displaces_a_field on shared: file, helm3, helm4);
fn an_edit_removes_what_displaces_a_field(app: &App) {
    app.put(&objects(&app.name, "v1", "warn"));
    let lasting = Lasting::new(app, [app.own("Service"), app.own("Deployment")]);
    displace(app);
    let (displaced, edited) = (look(app), objects(&app.name, "v2", "warn"));
    assert_eq!(app.diff_applies(&edited)[&app.own("Deployment")]["action"], "change");
    assert_eq!(look(app), displaced, "diff changed something");
    app.put(&edited);
    assert_eq!(look(app), restored());
    lasting.check();
}
