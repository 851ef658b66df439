//! Charts get the corrections that files have.

use super::*;

const REPLACE: &str = "manifestd.io/replace";

run!(dropped_secret_keys_go_and_a_strategy_changes_in_place on shared: helm3, helm4);
fn dropped_secret_keys_go_and_a_strategy_changes_in_place(app: &App) {
    let objects = |keys: Value, spec| {
        [secret(&app.name, json!({"stringData": keys})), deployment(&app.name, json!({}), spec)]
    };
    app.put(&objects(json!({"kept": "a", "dropped": "b"}), json!({})));
    app.patch_as("some-operator", &app.own("Secret"), json!({"data": {"theirs": "Yw=="}}));
    let lasting = Lasting::new(app, [app.own("Secret"), app.own("Deployment")]);

    let upgraded = objects(json!({"kept": "a"}), json!({"strategy": {"type": "Recreate"}}));
    app.diff_applies(&upgraded);
    app.put(&upgraded);
    assert_eq!(app.field(&app.own("Secret"), "/data"), json!({"kept": "YQ==", "theirs": "Yw=="}));
    assert_eq!(app.field(&app.own("Deployment"), "/spec/strategy"), json!({"type": "Recreate"}));
    lasting.check();
}

fn selecting(kind: &str, name: &str, tier: &str) -> Value {
    let labels = json!({"tier": tier});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    // Helm asks for it on Kubernetes 1.24.
    let service = (kind == "StatefulSet").then_some(name);
    with(deployment(name, json!({}), spec), json!({"kind": kind, "spec": {"serviceName": service}}))
}

run!(an_immutable_change_follows_the_replace_rules on shared: helm3, helm4);
fn an_immutable_change_follows_the_replace_rules(app: &App) {
    let name = &app.name;
    let tier = |kind| app.field(&app.own(kind), "/spec/selector/matchLabels/tier");
    let claim = |mode| {
        let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        annotated(object("v1", "PersistentVolumeClaim", name, json!({"spec": spec})), REPLACE, "true")
    };
    let mut objects =
        [selecting("Deployment", name, "a"), selecting("StatefulSet", name, "a"), claim("ReadWriteOnce")];
    app.put(&objects);
    let claimed = Lasting::new(app, [app.own("PersistentVolumeClaim")]);

    objects[0] = selecting("Deployment", name, "b");
    assert_eq!(app.diff_applies(&objects)[&app.own("Deployment")]["action"], "replace");
    app.put(&objects);
    assert_eq!(tier("Deployment"), "b");

    objects[1] = selecting("StatefulSet", name, "b");
    app.write(&objects);
    app.wait_trouble(&[&app.own("StatefulSet"), REPLACE]);
    assert_eq!(tier("StatefulSet"), "a");
    objects[1] = annotated(objects[1].take(), REPLACE, "true");
    app.put(&objects);
    assert_eq!(tier("StatefulSet"), "b");

    // Nothing is deleted for a replacement that the server would refuse, and no protected kind at all.
    let running = Lasting::new(app, [app.own("Deployment")]);
    let invalid = with(selecting("Deployment", name, "c"), json!({"spec": {"minReadySeconds": -1}}));
    app.write(&[invalid, objects[1].clone(), objects[2].clone()]);
    app.wait_trouble(&["minReadySeconds"]);
    app.write(&[objects[0].clone(), objects[1].clone(), claim("ReadWriteMany")]);
    app.wait_trouble(&[&app.own("PersistentVolumeClaim")]);
    app.put(&objects);
    running.check();
    claimed.check();
}

run!(nothing_is_left_of_a_failed_revision on alone: helm3, helm4);
fn nothing_is_left_of_a_failed_revision(app: &App) {
    let (name, command) = (&app.name, format!("{CONTAINER}/command"));
    let good = [deployment(name, json!({}), json!({})), map(name, "1")];
    // A hook fails a revision after all its objects were written.
    let refusing = |port: u32| {
        annotated(
            service("hook", json!({"ports": [{"port": port}]})),
            "helm.sh/hook",
            "post-install,post-upgrade",
        )
    };
    for (port, made) in [(99997, "first"), (99998, "second")] {
        app.write(&[map(made, "1"), refusing(port)]);
        app.wait_trouble(&[&port.to_string()]);
    }
    app.put(&good);
    assert!(!app.exists(&cm("first")) && !app.exists(&cm("second")));
    let lasting = Lasting::new(app, [app.own("Deployment"), cm(name)]);

    let refused = refusing(99999);
    let more = with(map(name, "1"), json!({"data": {"added": "2"}}));
    app.write(&[
        deployment(name, json!({"command": ["broken"]}), json!({})),
        more,
        map("extra", "1"),
        refused,
    ]);
    app.wait_trouble(&["99999"]);
    app.wait_field(&app.own("Deployment"), &command, json!(["broken"]));
    app.wait_for(&cm("extra"));

    app.put(&good);
    assert_eq!(app.field(&app.own("Deployment"), &command), Value::Null);
    assert_eq!(app.field(&cm(name), "/data"), json!({"key": "1"}));
    assert!(!app.exists(&cm("extra")));
    lasting.check();
}

run!(a_client_side_release_is_repaired on shared: helm3, helm4);
fn a_client_side_release_is_repaired(app: &App) {
    // A server-side apply refuses the repeated name.
    let env = json!({"env": [{"name": "MODE", "value": "default"}, {"name": "MODE", "value": "mine"}]});
    let chart = chart(&app.name, &[deployment(&app.name, env, json!({}))]);
    app.put_plain(&[with(chart, json!({"spec": {"serverSide": "false"}}))]);
    let (path, image) = (app.own("Deployment"), format!("{CONTAINER}/image"));
    let mode =
        || app.field(&path, &format!("{CONTAINER}/env")).as_array().unwrap().last().unwrap()["value"].clone();

    app.by_hand(&path, json!([set(&image, "edited")]));
    app.wait_field(&path, &image, "images.test/app:1");
    assert_eq!(mode(), "mine");
    app.delete(&path);
    app.wait_for(&path);
    assert_eq!(mode(), "mine");
    assert_eq!(app.revisions(), ["deployed"]);
}

run!(a_templated_crd_comes_with_a_resource_of_it on shared: helm3, helm4);
fn a_templated_crd_comes_with_a_resource_of_it(app: &App) {
    let objects = |name: &str, field: &str| {
        let schema = fields(json!({"old": {"type": "string"}, field: {"type": "string"}}));
        [widget(name, json!({field: "set"})), crd(name, &["v1"], schema)]
    };
    let (name, later) = (&app.name, &format!("{}-later", app.name));
    app.put(&objects(name, "old"));
    assert_eq!(app.field(&widget_of(name, "v1"), "/spec"), json!({"old": "set"}));

    // An upgrade brings a new field with its first use, and a new kind with its first resource.
    app.put(&[objects(name, "new"), objects(later, "old")].concat());
    assert_eq!(app.field(&widget_of(name, "v1"), "/spec"), json!({"new": "set"}));
    assert!(app.exists(&widget_of(later, "v1")));
}
