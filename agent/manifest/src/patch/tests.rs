use serde_json::{Value, json};

use super::*;
use crate::object_of;

fn read(spec: Value) -> Result<Patch, Invalid> {
    let document =
        json!({"apiVersion": "manifestd.io/v1", "kind": "Patch", "metadata": {"name": "p"}, "spec": spec});
    Patch::read(&object_of(&document).unwrap(), &"p.yaml".into())
}

fn map() -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "m", "labels": {"app": "web", "tier": "a"}},
        "data": {"text": "one two two aaa"},
    })
}

fn edit(mut spec: Value) -> Result<Value, String> {
    spec["target"] = json!({"kind": "ConfigMap"});
    let mut object = map();
    let outcome = read(spec).unwrap().apply(&mut object);
    assert!(outcome.is_ok() || object == map(), "a failed patch changes nothing");
    outcome.map(|()| object)
}

#[test]
fn a_bad_document_names_the_cause() {
    let (target, merge) = (json!({"kind": "ConfigMap"}), json!({"data": {}}));
    let many = vec![json!({"op": "remove", "path": "/a"}); 101];
    for (spec, expected) in [
        (json!({"target": target}), "no edit"),
        (json!({"target": target, "merge": {}, "json": []}), "no edit"),
        (json!({"merge": merge}), "spec lacks target"),
        (json!({"target": target, "marge": merge}), "did you mean merge?"),
        (json!({"target": {"name": "m"}, "merge": merge}), "lacks kind"),
        (json!({"target": {"kind": "A", "name": ""}, "merge": merge}), "name is empty"),
        (json!({"target": {"kind": "A", "group": "apps/v1"}, "merge": merge}), "has a version"),
        (json!({"target": {"kind": "A", "labelSelector": "a b"}, "merge": merge}), "labelSelector"),
        (json!({"target": {"kind": "A", "labelSelector": ""}, "merge": merge}), "labelSelector"),
        (json!({"target": target, "merge": "data: {}"}), "not a mapping"),
        (json!({"target": target, "merge": merge, "optional": "yes"}), "true or false"),
        (json!({"target": target, "merge": merge, "chart": "traefik"}), "NAMESPACE/NAME"),
        (json!({"target": target, "json": [{"op": "add", "path": "/a"}]}), "lacks value"),
        (json!({"target": target, "json": [{"op": "delete", "path": "/a"}]}), "op is unknown"),
        (json!({"target": target, "json": [{"op": "remove", "path": "data.a"}]}), "not a JSON pointer"),
        (json!({"target": target, "json": many}), "limit of 100 edits"),
        (json!({"target": target, "text": [{"path": "/a", "find": "", "replace": ""}]}), "find is empty"),
        (json!({"target": target, "text": [{"path": "/a", "find": 30, "replace": ""}]}), "quote it"),
        (json!({"target": target, "text": [{"path": "/a", "find": "a"}]}), "lacks replace"),
        (json!({"target": target, "merge": {"a": "x".repeat(LARGEST)}}), "limit of 256 KiB"),
    ] {
        let message = read(spec).unwrap_err().message;
        assert!(message.contains(expected), "{message} lacks {expected}");
    }
}

#[test]
fn the_edits_run_in_order() {
    let patched = edit(json!({
        "text": [{"path": "/data/moved", "find": "new", "replace": "newer"}],
        "json": [{"op": "move", "from": "/data/added", "path": "/data/moved"}],
        "merge": {"data": {"added": "a new line", "text": null}},
    }));
    assert_eq!(patched.unwrap()["data"], json!({"moved": "a newer line"}));
}

#[test]
fn a_failed_edit_names_the_cause() {
    let text = |path: &str, find: &str| json!({"text": [{"path": path, "find": find, "replace": ""}]});
    let doubling = (0..100).map(|n| json!({"op": "copy", "from": "/data", "path": format!("/data/{n}")}));
    for (spec, expected) in [
        (text("/data/text", "two"), "more than once"),
        (text("/data/text", "aa"), "more than once"),
        (text("/data/text", "three"), "does not occur"),
        (text("/data/none", "one"), "/data/none points to nothing"),
        (text("/data", "one"), "not a string"),
        (
            json!({"merge": {"data": {"a": "b"}}, "json": [{"op": "remove", "path": "/x/0"}]}),
            "/x/0 points to",
        ),
        (json!({"json": [{"op": "test", "path": "/kind", "value": "Secret"}]}), "another value"),
        (json!({"json": [{"op": "replace", "path": "", "value": 1}]}), "would delete the object"),
        (json!({"json": doubling.collect::<Value>()}), "limit of 3 MiB"),
        (json!({"merge": {"metadata": {"name": "other"}}}), "or name"),
        (json!({"merge": {"$patch": "delete"}}), "would delete the object"),
        (json!({"merge": {"metadata": {"labels": {"$patch": "drop"}}}}), "unknown $patch"),
    ] {
        let message = edit(spec).unwrap_err();
        assert!(message.contains(expected), "{message} lacks {expected}");
    }
}

#[test]
fn a_target_narrows_by_each_of_its_fields() {
    let expression = |operator: &str, values: Value| json!({"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]});
    for (mut target, expected) in [
        (json!({}), true),
        (json!({"name": "m", "namespace": "here", "group": ""}), true),
        (json!({"name": "n"}), false),
        (json!({"namespace": "default"}), false),
        (json!({"group": "apps"}), false),
        (json!({"labelSelector": "app=web, tier in (a, b),!canary,app"}), true),
        (json!({"labelSelector": "app==web,x!=y,x notin (y)"}), true),
        (json!({"labelSelector": "app!=web"}), false),
        (json!({"labelSelector": "tier notin (a,b)"}), false),
        (json!({"labelSelector": "canary"}), false),
        (json!({"labelSelector": {"matchLabels": {"app": "web"}}}), true),
        (json!({"labelSelector": {"matchLabels": {"app": "db"}}}), false),
        (json!({"labelSelector": expression("In", json!(["a"]))}), true),
        (json!({"labelSelector": expression("DoesNotExist", json!([]))}), false),
    ] {
        target["kind"] = "ConfigMap".into();
        let patch = read(json!({"target": target, "merge": {"data": {}}})).unwrap();
        assert_eq!(patch.matches(&map(), "here"), expected, "{target}");
    }
}

#[test]
fn a_chart_carries_its_patches_once() {
    let patch = read(json!({"target": {"kind": "A"}, "chart": "ns/web", "merge": {"a": 1}})).unwrap();
    let mut chart = json!({"metadata": {"name": "web"}});
    patch.attach_to(&mut chart).unwrap();
    patch.attach_to(&mut chart).unwrap();
    let carried: Vec<_> = of_chart(&chart).unwrap().iter().map(|it| (it.to_string(), it.digest)).collect();
    assert_eq!(carried, [("Patch p (p.yaml)".to_owned(), patch.digest)]);
}
