//! What rightly belongs to others stays theirs in an edit, an upgrade and a diff, as in a repair.

use super::*;

fn autoscaler(name: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let spec = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9}});
    object("autoscaling/v1", "HorizontalPodAutoscaler", name, spec)
}

/// Asserts that the change, if `diff` shows one, leaves this field as it is.
#[track_caller]
fn assert_shown_unchanged(change: Option<&Value>, pointer: &str) {
    let side = |side: &str| change.and_then(|change| change[side].pointer(pointer));
    assert_eq!(side("before"), side("after"), "{pointer} in the diff");
}

run!(an_autoscaler_keeps_its_replicas on shared: file, helm3, helm4);
fn an_autoscaler_keeps_its_replicas(app: &App) {
    // One is scaled, one has an autoscaler that has yet to act, and one has none.
    let [scaled, idle, fixed] = ["scaled", "idle", "fixed"].map(|role| format!("{}-{role}", app.name));
    let path = |name: &str| format!("Deployment default/{name}");
    let objects = |version: u8, replicas: Option<u8>| {
        let container = json!({"image": format!("images.test/app:{version}")});
        let one = |name: &String| deployment(name, container.clone(), json!({"replicas": replicas}));
        [one(&scaled), one(&idle), one(&fixed), autoscaler(&scaled), autoscaler(&idle)]
    };
    let replicas = || [&scaled, &idle, &fixed].map(|name| app.field(&path(name), "/spec/replicas"));
    app.put(&objects(1, Some(3)));
    app.patch_as("kube-controller-manager", &(path(&scaled) + "/scale"), json!({"spec": {"replicas": 7}}));

    app.put(&objects(2, Some(3)));
    assert_eq!(replicas(), [7, 3, 3]);

    let changes = app.diff_applies(&objects(3, None));
    for name in [&scaled, &idle] {
        assert_shown_unchanged(changes.get(&path(name)), "/spec/replicas");
    }
    app.put(&objects(3, None));
    assert_eq!(replicas(), [7, 3, 1]);

    // Nor does a repair of another field take them.
    let image = format!("{CONTAINER}/image");
    for name in [&scaled, &idle] {
        app.by_hand(&path(name), json!([set(&image, "edited")]));
        app.wait_field(&path(name), &image, "images.test/app:3");
    }
    assert_eq!(replicas(), [7, 3, 1]);
}

run!(what_a_controller_filled_in_stays on shared: file, helm3, helm4);
fn what_a_controller_filled_in_stays(app: &App) {
    const BUNDLE: &str = "/webhooks/0/clientConfig/caBundle";
    let (name, kind) = (&app.name, "ValidatingWebhookConfiguration");
    let (webhook, config, keys) = (format!("{kind} {name}"), cm(name), app.own("Secret"));
    let objects = |version: &str, token: &str| {
        // With no rules it is never called.
        let hook = json!({"name": "a.filled.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"caBundle": "Cg==", "service": {"namespace": "default", "name": "none"}}});
        [
            object("admissionregistration.k8s.io/v1", kind, name, json!({"webhooks": [hook]})),
            secret(name, json!({"type": "kubernetes.io/tls", "data": {"tls.crt": "", "tls.key": ""}})),
            with(map(name, "ours"), json!({"data": {"token": token}})),
        ]
        .map(|object| with(object, json!({"metadata": {"labels": {"version": version}}})))
    };
    let filled =
        [(&webhook, BUNDLE), (&keys, "/data/tls.crt"), (&keys, "/data/tls.key"), (&config, "/data/token")];
    let look = || filled.map(|(object, pointer)| app.field(object, pointer));
    app.put(&objects("v1", ""));

    for (object, pointer) in filled {
        app.patch_as("some-operator", object, json!([set(pointer, "aXNzdWVk")]));
    }
    // Fields with real values are still repaired, and that takes nothing else along.
    for object in [&webhook, &keys, &config] {
        app.patch_as("some-operator", object, json!({"metadata": {"labels": {"version": "theirs"}}}));
        app.wait_field(object, "/metadata/labels/version", "v1");
    }
    assert_eq!(look(), ["aXNzdWVk"; 4]);

    let changes = app.diff_applies(&objects("v2", ""));
    filled.iter().for_each(|(object, pointer)| assert_shown_unchanged(changes.get(*object), pointer));
    app.put(&objects("v2", ""));
    assert_eq!(look(), ["aXNzdWVk"; 4]);

    app.put(&objects("v2", "a real value"));
    assert_eq!(app.field(&config, "/data/token"), "a real value");
}
