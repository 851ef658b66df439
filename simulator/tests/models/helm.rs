//! The model helm beside Helm 4, as the agent runs it.

use std::time::Duration;

use manifestd::host::{
    ApplyMethod, Deploy, Driver, Exit, Failure, Rollback, RunKind, StatusReason, Step, Target, Template,
};
use manifestd_simulator::api::JSON;
use manifestd_simulator::helm::{archive, decode_record};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::objects::*;
use crate::side::{Side, conform};

pub const INSTALL: Step = Step::Install { replace: false, create_namespace: false };
pub const REPLACE: Step = Step::Install { replace: true, create_namespace: false };
pub const UPGRADE: Step = Step::Upgrade { history_max: 10 };
const METHOD: ApplyMethod = ApplyMethod { server_side: true, force_conflicts: false };

/// One template for each object.
pub fn chart(objects: &[Value]) -> Vec<u8> {
    let template = |object: &Value| {
        let path = format!("templates/{}.yaml", object["metadata"]["name"].as_str().unwrap());
        (path, serde_yaml::to_string(object).unwrap())
    };
    let templates: Vec<_> = objects.iter().map(template).collect();
    archive("app", "1.0.0", &templates.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>())
}

pub fn map(name: &str, value: &str) -> Value {
    config_map(name, json!({"key": value}))
}

fn annotated(object: &Value, annotations: Value) -> Value {
    with(object, metadata(json!({"annotations": annotations})))
}

pub fn hook(object: &Value, event: &str) -> Value {
    annotated(object, json!({"helm.sh/hook": event}))
}

fn target(side: &Side) -> Target<'_> {
    Target {
        name: "app",
        namespace: side.namespace,
        driver: Driver::Secret,
        kubeconfig: side.kubeconfig.clone(),
        timeout: Duration::from_secs(60),
        hooks: 1,
    }
}

pub fn verb(side: &Side, step: Step, chart: Vec<u8>) -> Deploy<'_> {
    Deploy {
        target: target(side),
        step,
        run: RunKind::Real,
        chart,
        values: "{}".into(),
        labels: vec![("made", "yes".into())],
        method: METHOD,
        take_ownership: false,
        check_values_schema: true,
        check_objects: false,
        post_renderer: None,
    }
}

fn outcome(exit: Result<Exit, Failure>) -> Result<String, String> {
    match exit {
        Ok(Exit::Printed(output)) => Ok(String::from_utf8(output).unwrap()),
        Ok(Exit::Failed(error)) => Err(error),
        Err(failure) => Err(format!("{}: {failure}", failure.reason)),
    }
}

fn deploy(side: &Side, verb: Deploy<'_>) -> Result<String, String> {
    outcome(side.runtime.block_on(side.helm.deploy(verb, &CancellationToken::new())))
}

/// Notes helm's error, and the state that it leaves.
fn run(side: &Side, what: &str, verb: Deploy<'_>) {
    note_end(side, what, deploy(side, verb));
}

fn roll_back(side: &Side, what: &str, to: u64) {
    let verb = Rollback { target: target(side), to, method: METHOD, history_max: 10 };
    note_end(side, what, outcome(side.runtime.block_on(side.helm.rollback(verb, &CancellationToken::new()))));
}

fn uninstall(side: &Side, what: &str) {
    note_end(
        side,
        what,
        outcome(side.runtime.block_on(side.helm.uninstall(target(side), &CancellationToken::new()))),
    );
}

fn collection(side: &Side, plural: &str) -> String {
    // Kubernetes puts this one into every namespace.
    format!("/api/v1/namespaces/{}/{plural}?fieldSelector=metadata.name!%3Dkube-root-ca.crt", side.namespace)
}

fn note_end(side: &Side, what: &str, outcome: Result<String, String>) {
    side.note(what, outcome.err());
    for plural in ["secrets", "configmaps"] {
        let mut list = side.read(&collection(side, plural)).success();
        let names: Vec<_> =
            list["items"].as_array().unwrap().iter().map(|it| it["metadata"]["name"].clone()).collect();
        side.note(&format!("{what}: {plural}"), names);
        for object in list["items"].as_array_mut().unwrap() {
            let what = format!("{what}: {}", object["metadata"]["name"]);
            let Some(release) = decode_record(object) else {
                side.note(&what, object.take());
                continue;
            };
            let labels = with(&object["metadata"]["labels"], json!({"createdAt": null, "modifiedAt": null}));
            side.note(&what, json!([labels, object["type"], summary(&release)]));
        }
    }
}

/// What the agent reads of a release.
fn summary(release: &Value) -> Value {
    let pick = |value: &Value, pointers: &[&str]| {
        json!(pointers.iter().map(|it| value.pointer(it)).collect::<Vec<_>>())
    };
    let each = |list: &Value, pointers: &[&str]| -> Vec<_> {
        list.as_array().into_iter().flatten().map(|item| pick(item, pointers)).collect()
    };
    let plain =
        ["/name", "/namespace", "/version", "/config", "/apply_method", "/info/status", "/info/description"];
    json!([
        pick(release, &plain),
        pick(&release["chart"], &["/metadata", "/values"]),
        each(&release["chart"]["templates"], &["/name", "/data"]),
        each(&release["chart"]["files"], &["/name", "/data"]),
        each(
            &release["hooks"],
            &["/name", "/kind", "/path", "/events", "/delete_policies", "/last_run/phase"]
        ),
        read(release["manifest"].as_str().unwrap_or_default()),
    ])
}

/// The sources and the objects of a manifest.
fn read(manifest: &str) -> Value {
    let sources: Vec<_> = manifest.lines().filter(|line| line.starts_with("# Source: ")).collect();
    let objects =
        serde_yaml::Deserializer::from_str(manifest).map(|document| Value::deserialize(document).unwrap());
    json!([sources, objects.filter(Value::is_object).collect::<Vec<_>>()])
}

/// Notes the order in which `work` changes records and ConfigMaps. That is what a killed helm leaves part of.
fn note_order(side: &Side, work: impl FnOnce()) {
    let start = side.read(&collection(side, "secrets")).success()["metadata"]["resourceVersion"].take();
    work();
    let watch = |plural| {
        side.events(
            &format!("{}&resourceVersion={}", collection(side, plural), start.as_str().unwrap()),
            JSON,
        )
    };
    let mut events = [watch("secrets"), watch("configmaps")].concat();
    events.sort_by_key(|event| {
        event["object"]["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap()
    });
    let mut order: Vec<(Value, Value, Value)> = Vec::new();
    for event in events {
        let metadata = &event["object"]["metadata"];
        let (name, status) = (metadata["name"].clone(), metadata["labels"]["status"].clone());
        // The real helm changes a record's time whenever it writes it.
        let last_status = order.iter().rfind(|earlier| earlier.0 == name).map(|earlier| &earlier.2);
        if event["type"] != "MODIFIED" || status.is_null() || last_status != Some(&status) {
            order.push((name, event["type"].clone(), status));
        }
    }
    side.note("the order of writes", json!(order));
}

#[test]
fn install_upgrade_roll_back_uninstall() {
    conform("lifecycle", |side| {
        note_order(side, || {
            let secret = object("v1", "Secret", "z", json!({"data": {"k": "dg=="}}));
            run(side, "nothing to upgrade", verb(side, UPGRADE, chart(&[])));
            let first = Deploy {
                values: r#"{"a":1}"#.into(),
                ..verb(side, INSTALL, chart(&[map("a", "1"), secret.clone()]))
            };
            run(
                side,
                "installed",
                Deploy { labels: vec![("first", "1".into()), ("both", "1".into())], ..first },
            );
            run(side, "installed twice", verb(side, REPLACE, chart(&[])));
            let second = verb(side, UPGRADE, chart(&[map("c", "2"), map("b", "2"), secret]));
            run(side, "upgraded", Deploy { labels: vec![("both", "2".into())], ..second });
            roll_back(side, "rolled back", 1);
            roll_back(side, "no such revision", 7);
            run(
                side,
                "a short history",
                verb(side, Step::Upgrade { history_max: 2 }, chart(&[map("a", "4")])),
            );
            uninstall(side, "uninstalled");
            uninstall(side, "uninstalled twice");
        });
    });
}

#[test]
fn failures() {
    conform("failures", |side| {
        note_order(side, || {
            let refused = service("refused", 99999);
            run(side, "a failed install", verb(side, INSTALL, chart(&[map("a", "1"), refused.clone()])));
            run(side, "replaced", verb(side, REPLACE, chart(&[map("a", "2"), map("b", "2")])));
            run(
                side,
                "a failed upgrade",
                verb(side, UPGRADE, chart(&[map("b", "3"), map("c", "3"), refused])),
            );
            let invalid = config_map("a", json!({"a b": "1"}));
            run(side, "a refused update", verb(side, UPGRADE, chart(&[invalid, map("d", "4")])));
            run(
                side,
                "it starts from the deployed one",
                verb(side, Step::Upgrade { history_max: 2 }, chart(&[map("a", "5")])),
            );
        });
        let unknown = chart(&[widget("none.test", "w", json!({}))]);
        side.note("a missing kind", deploy(side, verb(side, UPGRADE, unknown)).err());
    });
}

#[test]
fn ownership() {
    conform("ownership", |side| {
        let marks =
            json!({"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": side.namespace});
        side.apply("someone", &annotated(&map("theirs", "0"), marks)).success();
        let (keep, theirs) = (json!({"helm.sh/resource-policy": "keep"}), map("theirs", "1"));
        run(side, "not imported", verb(side, INSTALL, chart(std::slice::from_ref(&theirs))));
        let force = ApplyMethod { force_conflicts: true, ..METHOD };
        let objects = [
            theirs,
            map("kept-live", "1"),
            map("given-away", "1"),
            annotated(&map("kept", "1"), keep.clone()),
        ];
        run(
            side,
            "taken",
            Deploy { take_ownership: true, method: force, ..verb(side, INSTALL, chart(&objects)) },
        );
        side.patch("someone", &objects[0], json!({"data": {"key": "edited"}})).success();
        run(side, "a conflict", verb(side, UPGRADE, chart(&objects)));
        side.apply("someone", &map("stranger", "0")).success();
        run(side, "not imported later", verb(side, UPGRADE, chart(&[map("stranger", "1")])));
        side.patch("someone", &objects[1], metadata(json!({"annotations": keep}))).success();
        side.patch("someone", &objects[2], metadata(json!({"annotations": null, "labels": null}))).success();
        run(side, "dropped", verb(side, UPGRADE, chart(&[objects[3].clone(), map("last", "1")])));
        side.patch("someone", &map("last", ""), metadata(json!({"annotations": null, "labels": null})))
            .success();
        uninstall(side, "uninstalled");
    });
}

#[test]
fn namespaces_drivers_and_client_side_applies() {
    conform("options", |side| {
        let elsewhere = |step| {
            let mut verb = verb(side, step, chart(&[map("a", "1")]));
            verb.target.namespace = "options-new";
            deploy(side, verb).err()
        };
        side.note("no namespace", elsewhere(INSTALL));
        side.note("a new namespace", elsewhere(Step::Install { replace: false, create_namespace: true }));
        side.get(&namespace("options-new"))
            .note_only("its marks", &["/metadata/labels", "/metadata/managedFields/0/manager"]);
        let create = Step::Install { replace: false, create_namespace: true };
        for (what, step, data) in
            [("installed", create, json!({"a": "1", "b": "1"})), ("upgraded", UPGRADE, json!({"a": "2"}))]
        {
            let mut verb = verb(side, step, chart(&[config_map("a", data)]));
            verb.target.driver = Driver::ConfigMap;
            verb.method.server_side = false;
            run(side, what, verb);
        }
        let mut beside = verb(side, create, chart(&[]));
        beside.target.name = "second";
        side.note("the namespace exists", deploy(side, beside).err());
        side.get(&namespace(side.namespace)).note_only("the old namespace", &["/metadata/labels"]);
    });
}

#[test]
fn hooks() {
    conform("hooks", |side| {
        note_order(side, || {
            let passing = annotated(
                &hook(&map("passing", "1"), "post-install"),
                json!({"helm.sh/hook-delete-policy": "hook-succeeded"}),
            );
            let first = annotated(
                &hook(&map("z-first", "1"), "pre-install,pre-upgrade"),
                json!({"helm.sh/hook-weight": "-1"}),
            );
            let objects = [
                map("a", "1"),
                passing,
                first,
                hook(&map("second", "1"), "pre-install"),
                hook(&map("farewell", "1"), "pre-delete"),
            ];
            run(side, "installed", verb(side, INSTALL, chart(&objects)));
            run(side, "upgraded", verb(side, UPGRADE, chart(&objects)));
            uninstall(side, "uninstalled");
        });
    });
}

/// No kubelet runs on the real side, so a Job never ends unless its deadline passes.
#[test]
fn hook_jobs_that_fail_hang_or_are_stopped() {
    conform("hook-jobs", |side| {
        let failing = with(&job("fails", "fails:1"), json!({"spec": {"activeDeadlineSeconds": 1}}));
        run(side, "failed", verb(side, INSTALL, chart(&[map("a", "1"), hook(&failing, "post-install")])));
        let mut impatient =
            verb(side, UPGRADE, chart(&[map("a", "2"), hook(&job("slow", "missing:1"), "pre-upgrade")]));
        impatient.target.timeout = Duration::from_secs(2);
        let error = deploy(side, impatient).unwrap_err();
        let words = [
            "UPGRADE FAILED: pre-upgrade hooks failed: resource Job/hook-jobs/slow not ready",
            "context deadline exceeded",
        ];
        assert!(words.iter().all(|words| error.contains(words)), "{error}");
        side.delete(&object("v1", "Secret", "sh.helm.release.v1.app.v2", json!({}))).success();

        let (stop, hanging) = (CancellationToken::new(), job("hangs", "missing:1"));
        let stopped = side
            .helm
            .deploy(verb(side, UPGRADE, chart(&[map("a", "3"), hook(&hanging, "post-upgrade")])), &stop);
        let meanwhile = async {
            side.until(&side.path(&hanging), |answer| answer.code == 200).await;
            note_end(
                side,
                "meanwhile",
                outcome(side.helm.deploy(verb(side, UPGRADE, chart(&[])), &stop).await),
            );
            stop.cancel();
        };
        let (stopped, ()) = side.runtime.block_on(async { tokio::join!(biased; stopped, meanwhile) });
        note_end(side, "stopped", outcome(stopped));
    });
}

#[test]
fn rendering() {
    conform("rendering", |side| {
        let text = "{{/* a comment */}}\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  \
            name: {{ .Release.Name }}-a\ndata:\n  \
            a: {{ .Values.a | quote }}\n  b: v{{ .Values.deep.b }}{{ .Values.none }}\n  v: v{{ .Chart.Version }}\n\
            {{- if .Values.on }}\n  is: there\n{{- else }}\n  is: away\n{{- end }}\n\
            {{ if not .Values.slim }}---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: b\n{{ end }}\
            {{ if .Values.broken }}{{ fail \"it is broken\" }}{{ end }}";
        let hook = serde_yaml::to_string(&hook(&map("hook", "1"), "pre-install")).unwrap();
        let files = [
            ("crds/README.md", "none"),
            ("templates/_helpers.tpl", "{{/* none */}}"),
            ("templates/a.yaml", text),
            ("templates/hook.yaml", &hook),
            ("values.yaml", "a: default\ndeep: {b: 1}\n"),
        ];
        let chart = archive("app", "1.2.3", &files);
        for values in [json!({}), json!({"a": 2, "on": true, "slim": "yes"}), json!({"broken": true})] {
            let verb = Template {
                name: "app",
                namespace: side.namespace,
                chart: chart.clone(),
                values: values.to_string().into(),
                is_upgrade: false,
                check_values_schema: true,
                kube_version: None,
                api_versions: &[],
                kubeconfig: None,
            };
            let printed = outcome(side.runtime.block_on(side.helm.template(verb, &CancellationToken::new())));
            side.note(
                &format!("template {values}"),
                printed.map_or_else(|error| json!(error.lines().next()), |it| read(&it)),
            );
        }
        let preview = |run| Deploy { run, ..verb(side, INSTALL, chart.clone()) };
        let dry_run = deploy(side, preview(RunKind::DryRun)).unwrap();
        side.note("a dry run", summary(&serde_json::from_str(&dry_run).unwrap()));
        let stopped = archive("app", "1.0.0", &[("templates/_/manifestd-stop.yaml", "["), files[3]]);
        let printed = deploy(side, Deploy { chart: stopped, ..preview(RunKind::Files) }).unwrap();
        let mut whole_files: Vec<_> = printed.split("---\n").map(str::trim).collect();
        whole_files.sort_unstable();
        side.note("whole files", whole_files);
        let unknown = archive("app", "1.0.0", &[("templates/a.yaml", "\n{{ nothing }}")]);
        run(side, "a parse error", verb(side, INSTALL, unknown));

        let refuse =
            Box::new(|_: &str| Err(Failure::invalid(StatusReason::PatchLapses, "by the post-renderer")));
        run(side, "refused", Deploy { post_renderer: Some(refuse), ..preview(RunKind::Real) });
        let mut shown = Value::Null;
        let edit = Box::new(|manifest: &str| {
            shown = read(manifest);
            Ok(manifest.replace("away", "edited"))
        });
        run(side, "post-rendered", Deploy { post_renderer: Some(edit), ..preview(RunKind::Real) });
        side.note("what the post-renderer sees", shown);
    });
}
