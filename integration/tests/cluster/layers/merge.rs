//! `merge` against `kubectl patch --local`, on generated objects and patches. The two differ in the order of a merged
//! list, which the unit tests of patches cover.

use fastrand::Rng;

use super::*;

/// Some entries of a list. In a patch, a few are to be deleted.
fn entries(random: &mut Rng, key: &str, is_patch: bool, mut fill: impl FnMut(&mut Rng) -> Value) -> Value {
    let mut numbers: Vec<_> = (1..5).filter(|_| random.bool()).collect();
    random.shuffle(&mut numbers);
    let entry = |number: u16| {
        let id =
            if key.to_lowercase().ends_with("port") { json!(number) } else { json!(format!("n{number}")) };
        let rest = if is_patch && random.u8(..6) == 0 { json!({"$patch": "delete"}) } else { fill(random) };
        with(rest, json!({key: id}))
    };
    numbers.into_iter().map(entry).collect()
}

/// Some of `fields`.
fn some(random: &mut Rng, mut fields: Value) -> Value {
    fields.as_object_mut().unwrap().retain(|_, value| random.u8(..4) > 0 && *value != json!([]));
    fields
}

fn word(random: &mut Rng) -> String {
    format!("w{}", random.u8(..4))
}

fn pod(random: &mut Rng, is_patch: bool) -> Value {
    let container = |random: &mut Rng| {
        let fields = json!({
            "image": word(random),
            "args": [word(random)],
            "env": entries(random, "name", false, |it| json!({"value": word(it)})),
            "ports": entries(random, "containerPort", false, |it| json!({"name": word(it)})),
            "volumeMounts": entries(random, "mountPath", false, |it| json!({"name": word(it)})),
        });
        some(random, fields)
    };
    let fields = json!({
        "containers": entries(random, "name", is_patch, container),
        "initContainers": entries(random, "name", false, container),
        "volumes": entries(random, "name", false, |it| json!({"configMap": {"name": word(it)}})),
        "imagePullSecrets": entries(random, "name", false, |_| json!({})),
        "tolerations": entries(random, "key", false, |it| json!({"value": word(it)})),
        "hostAliases": entries(random, "ip", false, |it| json!({"hostnames": [word(it)]})),
        "nodeSelector": {word(random): word(random)},
    });
    let mut pod = some(random, fields);
    if !is_patch {
        pod["containers"] = with_one(pod["containers"].take());
    }
    pod
}

fn with_one(mut containers: Value) -> Value {
    let mut all = containers.as_array_mut().map(std::mem::take).unwrap_or_default();
    all.push(json!({"name": "main", "image": "main"}));
    all.into()
}

fn body(kind: &str, random: &mut Rng, is_patch: bool) -> Value {
    let mut body = match kind {
        "Pod" => json!({"spec": pod(random, is_patch)}),
        "CronJob" => {
            json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod(random, is_patch)}}}}})
        }
        "Service" => {
            json!({"spec": {"ports": entries(random, "port", is_patch, |it| json!({"name": word(it)}))}})
        }
        "ServiceAccount" => json!({
            "secrets": entries(random, "name", is_patch, |_| json!({})),
            "imagePullSecrets": entries(random, "name", false, |_| json!({})),
        }),
        "ClusterRole" => json!({"rules": [{"verbs": [word(random)]}]}),
        "ConfigMap" => json!({"data": {word(random): word(random)}}),
        "Ingress" => json!({"spec": {"rules": entries(random, "host", false, |_| json!({}))}}),
        "ValidatingWebhookConfiguration" => {
            json!({"webhooks": entries(random, "name", is_patch, |it| json!({"failurePolicy": word(it)}))})
        }
        _ => json!({"spec": {"template": {"spec": pod(random, is_patch)}}}),
    };
    let label = if is_patch && random.bool() { Value::Null } else { word(random).into() };
    body["metadata"] = json!({"labels": {word(random): label, "kept": "yes"}, "finalizers": [word(random)]});
    body
}

fn sort_lists(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(sort_lists),
        Value::Array(list) => {
            list.iter_mut().for_each(sort_lists);
            list.sort_by_cached_key(Value::to_string);
        }
        _ => {}
    }
}

#[test]
fn merge_agrees_with_kubectl() {
    let kinds = [
        ("apps/v1", "Deployment"),
        ("apps/v1", "DaemonSet"),
        ("apps/v1", "StatefulSet"),
        ("batch/v1", "Job"),
        ("batch/v1", "CronJob"),
        ("v1", "Pod"),
        ("v1", "Service"),
        ("v1", "ServiceAccount"),
        ("v1", "ConfigMap"),
        ("rbac.authorization.k8s.io/v1", "ClusterRole"),
        ("networking.k8s.io/v1", "Ingress"),
        ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ];
    let (mut random, dir) = (Rng::with_seed(12), Scratch::new("merge"));
    let objects_of = |output: Output| -> Vec<Value> {
        let text = &output.success().stdout;
        let mut all: Vec<_> =
            serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect();
        all.iter_mut().for_each(sort_lists);
        all
    };
    for (api_version, kind) in kinds.into_iter().cycle().take(4 * kinds.len()) {
        let generate = |number| {
            let body = body(kind, &mut random, false);
            object(api_version, kind, &format!("o{number}"), body).to_string()
        };
        let file = dir.write("site/objects.json", (0..8).map(generate).collect::<String>());
        let merge = body(kind, &mut random, true);
        dir.write(
            "site/patch.json",
            patch("p", json!({"target": {"kind": kind}, "merge": merge})).to_string(),
        );
        let mut kubectl = std::process::Command::new(tools::kubectl());
        kubectl.env_clear().env("HOME", &*dir).env("KUBECONFIG", dir.write("kubeconfig", ""));
        kubectl.args(["patch", "--local", "-o", "json", "-p", &merge.to_string(), "-f"]).arg(file);
        let mut check = std::process::Command::new(agent_binary());
        check.env_clear().args(["check", "--show-secrets", "-o", "json"]).arg(dir.join("site"));
        let (theirs, ours) = (objects_of(run(&mut kubectl)), objects_of(run(&mut check)));
        assert_eq!((theirs.len(), ours.len()), (8, 8));
        theirs.iter().zip(&ours).for_each(|(theirs, ours)| assert_eq!(ours, theirs, "with {merge}"));
    }
}
