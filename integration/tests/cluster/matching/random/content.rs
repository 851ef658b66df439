//! Random manifests, and hand edits of the fields that they set.

use fastrand::Rng;

use crate::common::*;
use crate::matching::objects::*;

/// One of the items of a list. A null leaves the field out.
fn pick(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

pub fn widget_crd(name: &str) -> Value {
    let number = json!({"type": "integer"});
    let properties = json!({
        "size": number,
        "mode": {"type": "string", "default": "plain"},
        "limits": fields(json!({"least": number, "most": number})),
        "steps": {"type": "array", "items": number},
    });
    crd(name, &["v1"], fields(properties))
}

/// A Deployment, a Service, a Secret and a Widget.
pub fn objects(name: &str, rng: &mut Rng) -> [Value; 4] {
    let mut pick = |choices| pick(rng, choices);
    let from_field = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let container = json!({
        "image": pick(json!(["images.test/app:1", "images.test/app:2"])),
        "args": pick(json!([null, ["a"], ["a", "b"]])),
        "env": pick(json!([null, [{"name": "A", "value": "1"}], [from_field, {"name": "B", "value": "2"}]])),
        "ports": pick(json!([null, [{"name": "web", "containerPort": 80}], [{"name": "web", "containerPort": 88}]])),
        "readinessProbe": pick(json!([null, {"httpGet": {"port": 80}}, {"exec": {"command": ["true"]}}])),
        "resources": pick(json!([null, {}, {"limits": {"cpu": "0.5"}}])),
    });
    let source =
        pick(json!([{"emptyDir": {}}, {"emptyDir": {"medium": "Memory"}}, {"configMap": {"name": "a"}}]));
    let workload = json!({
        "replicas": pick(json!([null, 2, 3])),
        "strategy": pick(json!([null, {"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 2}}])),
        "template": {"spec": {"volumes": [with(source, json!({"name": "data"}))]}},
    });
    let web = |port| json!({"name": "web", "port": port, "targetPort": 80});
    let exposure = json!({
        "type": pick(json!([null, "ClusterIP", "NodePort"])),
        "selector": pick(json!([null, {"app": "a"}, {"app": "b", "tier": "c"}])),
        "ports": pick(json!([[web(80)], [web(88)], [web(80), {"name": "admin", "port": 90}]])),
    });
    let keys = pick(json!([
        {"data": {"a": "MQ=="}},
        {"data": {"a": "Mg==", "b": "Mg=="}},
        {"stringData": {"a": "3", "b": "3"}},
        {"data": {"a": "NA=="}, "stringData": {"c": "4"}},
    ]));
    let custom = json!({
        "size": pick(json!([1, 2])),
        "mode": pick(json!([null, "fancy"])),
        "limits": pick(json!([null, {}, {"most": 2}, {"least": 1, "most": 3}])),
        "steps": pick(json!([null, [], [1, 2]])),
    });
    [
        deployment(name, container, workload),
        service(name, exposure),
        secret(name, keys),
        widget(name, with(json!({}), custom)),
    ]
    .map(|object| with(object, json!({"metadata": {"labels": {"tier": pick(json!([null, "a", "b"]))}}})))
}

/// A JSON patch of a field that both contents set. Any other field would rightly stay the editor's.
pub fn hand_edit(old: &Value, new: &Value, rng: &mut Rng) -> Option<Value> {
    let change = |pointer: &str, value: Value| (pointer.to_owned(), json!([set(pointer, value)]));
    let remove = |pointer: &str| (pointer.to_owned(), json!([unset(pointer)]));
    let swap = |parent: &str, ours: &str, theirs: &str, value: Value| {
        let ours = format!("{parent}/{ours}");
        (ours.clone(), json!([unset(&ours), set(&format!("{parent}/{theirs}"), value)]))
    };
    let container = |field: &str| format!("{CONTAINER}/{field}");
    let edits = [
        change("/metadata/labels/tier", json!("hand")),
        change("/spec/replicas", json!(9)),
        change(&container("image"), json!("hand")),
        change(&container("args"), json!(["hand"])),
        change(&container("ports/0/containerPort"), json!(81)),
        swap(&container("env/0"), "value", "valueFrom", json!({"fieldRef": {"fieldPath": "metadata.uid"}})),
        swap(&container("readinessProbe"), "httpGet", "tcpSocket", json!({"port": 80})),
        swap(&format!("{POD}/volumes/0"), "emptyDir", "secret", json!({"secretName": "hand"})),
        change("/spec/ports/0/port", json!(81)),
        change("/spec/ports/0/targetPort", json!(81)),
        change("/spec/selector/app", json!("hand")),
        change("/data/a", json!("aGFuZA==")),
        remove("/data/a"),
        change("/spec/size", json!(9)),
        change("/spec/steps", json!([9])),
        remove("/spec/limits"),
        remove("/spec/mode"),
    ];
    let is_set = |pointer: &str| old.pointer(pointer).and(new.pointer(pointer)).is_some();
    let possible: Vec<_> = edits.into_iter().filter(|(pointer, _)| is_set(pointer)).collect();
    rng.choice(possible).map(|(_, patch)| patch).filter(|_| rng.bool())
}
