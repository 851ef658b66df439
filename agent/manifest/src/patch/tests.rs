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
    outcome.map(|_| object)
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
        (json!({"json": doubling.collect::<Value>()}), "twice the object"),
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

/// The `spec` of an object of `kind` after a merge into it, with the remarks.
fn merged(kind: &str, spec: Value, change: Value) -> (Value, Vec<String>) {
    let api_version = if kind == "Gadget" { "example.test/v1" } else { "v1" };
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let patch = read(json!({"target": {"kind": kind}, "merge": {"spec": change}})).unwrap();
    let remarks = patch.apply(&mut object).unwrap();
    (object["spec"].take(), remarks.iter().map(|it| it.describe(|name| name == "hunter2")).collect())
}

#[test]
fn ports_are_told_apart_by_number_and_protocol() {
    let udp = json!({"name": "dns", "port": 53, "protocol": "UDP"});
    let tcp = json!({"name": "dns-tcp", "port": 53, "protocol": "TCP"});
    let bare = json!({"name": "dns-tcp", "port": 53});
    let aimed = |port: &Value| {
        let mut port = port.clone();
        port["targetPort"] = 5353.into();
        port
    };
    for (ports, change, expected) in [
        (json!([tcp]), json!([udp]), json!([tcp, udp])),
        (json!([bare]), json!([udp]), json!([bare, udp])),
        (json!([udp]), json!([bare]), json!([udp, bare])),
        (json!([]), json!([udp, {"port": 53}]), json!([udp, {"port": 53}])),
        (json!([udp, tcp]), json!([aimed(&tcp), aimed(&udp)]), json!([aimed(&udp), aimed(&tcp)])),
        (json!([udp, bare]), json!([aimed(&tcp)]), json!([udp, aimed(&tcp)])),
        (json!([udp, tcp]), json!([{"port": 53, "targetPort": 5353}]), json!([udp, aimed(&tcp)])),
        (
            json!([udp, tcp]),
            json!([{"port": 53, "name": "dns", "targetPort": 5353}]),
            json!([aimed(&udp), tcp]),
        ),
        (json!([udp]), json!([{"port": 53, "targetPort": 5353}]), json!([aimed(&udp)])),
        (json!([udp, tcp]), json!([{"port": 53, "protocol": "UDP", "$patch": "delete"}]), json!([tcp])),
        (json!([udp, tcp]), json!([{"port": 53, "$patch": "delete"}]), json!([udp])),
        (json!([tcp]), json!([{"port": 53, "protocol": "UDP", "$patch": "delete"}]), json!([tcp])),
    ] {
        let (spec, _) = merged("Service", json!({"ports": ports}), json!({"ports": change}));
        assert_eq!(spec["ports"], expected, "{change} on {ports}");
        let in_pod = |ports: &Value| {
            let ports: Value =
                serde_json::from_str(&ports.to_string().replace(r#""port""#, r#""containerPort""#)).unwrap();
            json!({"containers": [{"name": "c", "ports": ports}]})
        };
        assert_eq!(merged("Pod", in_pod(&ports), in_pod(&change)).0, in_pod(&expected));
    }
}

#[test]
fn spread_constraints_that_share_a_topology_stay_apart() {
    let spread =
        |when: &str, skew: u8| json!({"topologyKey": "zone", "whenUnsatisfiable": when, "maxSkew": skew});
    let pod = |all: &[Value]| json!({"topologySpreadConstraints": all});
    let both = pod(&[spread("DoNotSchedule", 1), spread("ScheduleAnyway", 1)]);
    let (spec, _) = merged("Pod", both, pod(&[spread("ScheduleAnyway", 2)]));
    assert_eq!(spec, pod(&[spread("DoNotSchedule", 1), spread("ScheduleAnyway", 2)]));
    let (spec, _) = merged("Pod", pod(&[spread("DoNotSchedule", 1)]), pod(&[spread("ScheduleAnyway", 1)]));
    assert_eq!(spec, pod(&[spread("ScheduleAnyway", 1)]));
}

#[test]
fn a_merge_keeps_the_order_and_lets_variables_expand() {
    let pod = |env: &str| {
        let pairs = env.split(' ').filter_map(|pair| pair.split_once('='));
        let env: Value = pairs.map(|(name, value)| json!({"name": name, "value": value})).collect();
        json!({"containers": [{"name": "c", "env": env}]})
    };
    for (env, change, expected, remarks) in [
        ("A=1 B=2", "C=$(A)", "A=1 B=2 C=$(A)", 0),
        ("A=1 B=$(A)", "D=4 B=$(A)x C=3 A=0", "A=0 B=$(A)x D=4 C=3", 0),
        ("A=1 B=2", "C=3 D=$(C) B=$(D)", "A=1 C=3 D=$(C) B=$(D)", 0),
        ("A=$(C)", "C=3", "A=$(C) C=3", 0),
        ("A=1", "A=$$(C) C=3", "A=$$(C) C=3", 0),
        ("A=1 B=2", "A=$(B)", "A=$(B) B=2", 1),
    ] {
        let (spec, said) = merged("Pod", pod(env), pod(change));
        assert_eq!((spec, said.len()), (pod(expected), remarks), "{change} on {env}");
    }
    let named = |names: &str| names.chars().map(|name| json!({"name": name})).collect::<Value>();
    let init = json!({"initContainers": named("ab")});
    assert_eq!(
        merged("Pod", init.clone(), json!({"initContainers": named("c")})).0["initContainers"],
        named("abc")
    );
    let first = json!({"initContainers": named("c"), "$setElementOrder/initContainers": named("cab")});
    assert_eq!(merged("Pod", init, first).0["initContainers"], named("cab"));
}

#[test]
fn a_replaced_list_says_which_named_entries_it_drops() {
    let app = json!({"name": "app", "env": [{"name": "A"}, {"name": "B"}], "args": ["x"]});
    let spec = json!({"items": [app, {"name": "side"}, {"name": "hunter2"}]});
    for (kind, change, expected) in [
        ("Gadget", json!([app]), vec![".spec.items is replaced whole, which drops side, [redacted];"]),
        ("Pod", json!([app]), vec![".spec.items is replaced whole, which drops side, [redacted];"]),
        (
            "Gadget",
            json!([{"name": "app", "env": [{"name": "B"}]}]),
            vec!["items[].env is replaced whole, which drops A;", "side"],
        ),
        ("Gadget", json!([{"name": "hunter2"}, {"name": "side", "x": 1}, app, {"name": "new"}]), vec![]),
        ("Gadget", json!(null), vec![]),
        ("Pod", json!([{"$patch": "replace"}, app]), vec![]),
    ] {
        let (_, said) = merged(kind, spec.clone(), json!({"items": change}));
        assert_eq!(said.len(), expected.len(), "{said:?}");
        assert!(said.iter().zip(expected).all(|(said, part)| said.contains(part)), "{said:?}");
    }
}

/// Each of these would take minutes if every entry were searched for in the whole list.
#[test]
fn long_lists_are_merged_whole() {
    const LENGTH: usize = 4000;
    let name = |prefix, number| format!("{prefix}{number}");
    let present: Vec<_> = (0..10 * LENGTH).map(|number| json!({"name": name("A", number)})).collect();
    let chained =
        |number| json!({"name": name("B", number), "value": format!("$({})", name("B", number + 1))});
    let deleted = |number| json!({"name": name("A", number), "$patch": "delete"});
    let pod = |env: Vec<Value>| json!({"spec": {"containers": [{"name": "c", "env": env}]}});
    for (changes, first, last) in [
        (Vec::from_iter((0..LENGTH).map(chained)), "A0", "B0"),
        (Vec::from_iter((0..LENGTH).map(deleted)), "A4000", "A39999"),
    ] {
        let mut object = pod(present.clone());
        object["apiVersion"] = json!("v1");
        object["kind"] = json!("Pod");
        let patch = read(json!({"target": {"kind": "Pod"}, "merge": pod(changes)})).unwrap();
        assert_eq!(patch.apply(&mut object), Ok(vec![]));
        let env = object["spec"]["containers"][0]["env"].as_array().unwrap();
        assert_eq!([&env[0]["name"], &env[env.len() - 1]["name"]], [first, last]);
    }
}

#[test]
fn copies_and_repeats_are_bounded_before_they_are_made() {
    let mut copies = vec![json!({"op": "add", "path": "/x", "value": [{"": {"": {"": {}}}}]})];
    copies.extend(vec![json!({"op": "copy", "from": "/x", "path": "/x/-"}); 20]);
    assert!(edit(json!({"json": copies[..4]})).is_ok());
    assert!(edit(json!({"json": copies})).unwrap_err().contains("twice the object"));

    let mut large = map();
    large["data"]["text"] = json!("x".repeat(2 << 20));
    let copy = json!([{"op": "copy", "from": "/data/text", "path": "/data/again"}]);
    let patch = read(json!({"target": {"kind": "ConfigMap"}, "json": copy})).unwrap();
    assert!(patch.apply(&mut large).unwrap_err().contains("limit of 3 MiB"));

    let mut object = map();
    object["metadata"]["finalizers"] = json!(["a"]);
    let merge = json!({"metadata": {"finalizers": vec!["b"; 17]}});
    let patch = read(json!({"target": {"kind": "ConfigMap"}, "merge": merge})).unwrap();
    assert!(patch.apply(&mut object).unwrap_err().contains("more than 16 times"));
}
