//! The model API server beside kube-apiserver and kube-controller-manager.

use http::Method;
use manifestd_simulator::api::JSON;
use serde_json::{Value, json};

use crate::objects::*;
use crate::side::{Answer, accepting, conform};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const HOLD: &str = "example.com/hold";

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn names(page: &Value) -> Vec<Value> {
    list(&page["items"]).iter().map(|item| item["metadata"]["name"].clone()).collect()
}

fn is_terminating(answer: &Answer) -> bool {
    answer.body["metadata"]["deletionTimestamp"].is_string()
}

fn held(object: &Value) -> Value {
    with(object, metadata(json!({"finalizers": [HOLD]})))
}

fn let_go() -> Value {
    metadata(json!({"finalizers": null}))
}

#[test]
fn discovery() {
    conform("discovery", |side| {
        side.read("/version").note_only("the version", &["/gitVersion"]);
        let model = crate::side::Side::model("");
        let groups = model.read("/apis").success();
        let versions = list(&groups["groups"]).iter().map(|group| &group["versions"][0]["groupVersion"]);
        for root in versions.map(|it| format!("/apis/{}", it.as_str().unwrap())).chain(["/api/v1".into()]) {
            let served = side.read(&root).success();
            for modelled in list(&model.read(&root).success()["resources"]) {
                let found =
                    list(&served["resources"]).iter().find(|it| it["name"] == modelled["name"]).unwrap();
                let is_watchable = list(&found["verbs"]).contains(&json!("watch"));
                side.note(&root, json!([found["name"], found["kind"], found["namespaced"], is_watchable]));
            }
        }
        side.read("/apis/apps").note("a group");
        for path in [
            "/apis/none.test",
            "/apis/none.test/v1",
            "/apis/apps/v9",
            "/api/v1/namespaces/default/nothings/a",
        ] {
            side.read(path).note_only(path, &["/details/name"]);
        }
    });
}

#[test]
fn create_update_and_patch() {
    conform("updates", |side| {
        let map = config_map("a", json!({"one": "1", "two": "2"}));
        side.get(&map).note("absent");
        side.replace("x", &map).note("replacing what is absent");
        side.patch("x", &map, json!({})).note("patching what is absent");
        let first = side.create("maker", &map).note("created");
        side.create("maker", &map).note("created again");
        side.replace("editor", &first).note("replaced by itself");
        let second = side
            .replace("editor", &with(&first, json!({"data": {"one": "x", "two": null}})))
            .note("replaced");
        side.replace("editor", &first).note("replaced from an old version");
        side.replace("editor", &map).note("replaced without a version");
        let stranger = with(&map, metadata(json!({"uid": "other"})));
        side.replace("editor", &stranger).note_refusal("replaced with another UID", "Precondition failed");
        side.patch("patcher", &map, metadata(json!({"labels": {"a": "b"}}))).note("merge patch");
        side.patch("patcher", &map, metadata(json!({"labels": {"a": null}}))).note("the last label goes");
        let stale = metadata(json!({"resourceVersion": second["metadata"]["resourceVersion"]}));
        side.patch("patcher", &map, stale).note("a patch from an old version");
        side.patch("patcher", &map, metadata(json!({"uid": "other"}))).note("a patch for another UID");
        side.patch("patcher", &map, json!([{"op": "add", "path": "/data/three", "value": "3"}]))
            .note("JSON patch");
        side.patch("patcher", &map, json!([{"op": "test", "path": "/data/three", "value": "4"}]))
            .note_only("a test that fails", &["/reason"]);
        side.exchange(accepting(&side.path(&map), METADATA)).note("only metadata");
        side.create("x", &with(&map, metadata(json!({"name": "b", "resourceVersion": "5"}))))
            .note_refusal("created with a version", "resourceVersion should not be set");
        side.create("x", &with(&map, metadata(json!({"namespace": "nowhere"}))))
            .note("without its namespace");
        let unnamed = with(&map, metadata(json!({"name": null, "generateName": "made-"})));
        let name = side.create("x", &unnamed).success()["metadata"]["name"].take();
        side.note("a generated name", name.as_str().unwrap().strip_prefix("made-").map(str::len));

        let lease = object("coordination.k8s.io/v1", "Lease", "a", json!({"spec": {"holderIdentity": "a"}}));
        side.replace("x", &lease).note_only("a PUT creates a Lease", &["/spec"]);
        side.replace("x", &lease).note_refusal("a Lease needs a version", "must be specified for an update");
    });
}

#[test]
fn server_side_apply() {
    conform("applies", |side| {
        let map =
            with(&config_map("a", json!({"one": "1", "two": "2"})), metadata(json!({"labels": {"l": "1"}})));
        let only_if_absent = with(&map, metadata(json!({"resourceVersion": "1"})));
        side.apply("a", &with(&map, metadata(json!({"uid": "other"})))).note("absent, with a UID");
        side.apply_with("fieldManager=a&dryRun=All", &map).note("a dry run of creating");
        side.apply("a", &only_if_absent).note("created only if absent");
        side.apply("a", &only_if_absent).note("no longer absent");
        side.apply("a", &map).note("the same again");
        side.apply("a", &with(&map, metadata(json!({"uid": "other"})))).note("with another UID");
        side.apply_with("fieldManager=a&dryRun=All", &config_map("a", json!({"dry": "1"}))).note("a dry run");
        side.apply("b", &config_map("a", json!({"one": "1"}))).note("a second owner of one value");
        side.apply("a", &config_map("a", json!({"three": "3"}))).note("dropped fields go unless shared");
        side.apply_with("fieldManager=b", &config_map("a", json!({"three": "x"}))).note("a conflict");
        side.patch("editor", &map, json!({"data": {"three": "edited", "own": "1"}}))
            .note("an edit takes a field");
        side.apply_with("fieldManager=a", &config_map("a", json!({"three": "3", "own": "2"})))
            .note("two conflicts");
        side.apply("a", &config_map("a", json!({"three": "3"}))).note("forced");
        side.apply("a", &with(&map, json!({"bogus": 1}))).note("an unknown field");
        side.apply("a", &config_map("a", json!({"n": 1})))
            .note_refusal("a wrong type", "failed to create typed patch");
        side.apply("a", &with(&map, metadata(json!({"managedFields": [{"manager": "a"}]}))))
            .note("with managedFields");

        let finalized = |finalizers: Value| {
            with(&config_map("f", json!({})), metadata(json!({"finalizers": finalizers})))
        };
        side.apply("a", &finalized(json!(["x.test/a"]))).note("one finalizer");
        side.apply("b", &finalized(json!(["x.test/b"]))).note("finalizers are a set");
        side.apply("a", &finalized(json!(["x.test/a"]))).note("their order stays");
        side.apply("a", &finalized(Value::Null)).note("each removes its own");

        let secret = |content| object("v1", "Secret", "s", content);
        side.apply("a", &secret(json!({"stringData": {"k": "v"}}))).note("stringData");
        side.apply("a", &secret(json!({"stringData": {"k": "v"}}))).note("stringData again");
        side.apply("a", &secret(json!({"stringData": {"l": "w"}})))
            .note("a key dropped from stringData stays");
    });
}

/// As the agent does when it takes an object over, and when it lets one go.
#[test]
fn edits_of_managed_fields() {
    conform("handovers", |side| {
        let map = config_map("a", json!({"one": "1", "two": "2"}));
        let made = side.create("deploy@node", &map).success();
        let entry = with(
            &made["metadata"]["managedFields"][0],
            json!({"manager": "heir", "operation": "Apply", "time": null}),
        );
        side.patch("heir", &map, metadata(json!({"managedFields": [entry]}))).note("handed over");
        let marked =
            with(&config_map("a", json!({"one": "1"})), metadata(json!({"annotations": {"mark": "1"}})));
        side.apply("heir", &marked).note("the heir drops a field");
        side.patch("heir", &map, metadata(json!({"annotations": {"mark": null}, "managedFields": [{}]})))
            .note("let go");
        side.patch("editor", &map, json!({"data": {"three": "3"}})).note("an edit starts no entries");
        side.apply("next", &config_map("a", json!({"four": "4"}))).note("an apply does");
    });
}

#[test]
fn validation() {
    conform("validation", |side| {
        side.apply("a", &config_map("a", json!({"a b": "1"}))).note("a key with a space");
        side.apply("a", &config_map("a", json!({"a!": "1"}))).note("a key with a mark");
        side.apply("a", &config_map("A_", json!({}))).note_refusal("a bad name", "RFC 1123");
        let label =
            |value: &str| with(&config_map("a", json!({})), metadata(json!({"labels": {"l": value}})));
        side.apply("a", &label("a b")).note_refusal("a bad label", "a valid label must be");
        side.apply("a", &label(&"a".repeat(64))).note_refusal("a long label", "must be no more than 63");
        side.apply("a", &service("s", 99999)).note("a port too high");
        side.apply("a", &service("s", 80)).note_only("a Service", &["/spec/type", "/spec/ports/0/protocol"]);
        let frozen = |value| with(&config_map("i", json!({"k": value})), json!({"immutable": true}));
        side.apply("a", &frozen("1")).success();
        side.apply("a", &frozen("2")).note("immutable data");
        let strict = format!("{}?dryRun=All&fieldValidation=Strict", side.collection(&frozen("2")));
        side.send(Method::POST, &strict, JSON, &frozen("2")).note("a dry run of its replacement");
        side.send(Method::POST, &strict, JSON, &config_map("i", json!({"a b": "1"})))
            .note("of an invalid replacement");
        side.apply("a", &job("j", "missing:1")).success();
        side.apply("a", &job("j", "missing:2")).note_refusal("a Job's template", "field is immutable");
        side.apply("a", &object("v1", "Secret", "s", json!({}))).success();
        side.apply("a", &object("v1", "Secret", "s", json!({"type": "x.test/other"})))
            .note("a Secret's type");
    });
}

#[test]
fn generations() {
    conform("generations", |side| {
        let seen = ["/metadata/generation", "/spec/replicas", "/spec/template/spec/containers/0/image"];
        let web = deployment("web", "missing:1");
        side.apply("a", &web).note_only("created", &seen);
        side.wait(&side.path(&web), |answer| answer.body["status"]["updatedReplicas"] == 1)
            .note_only("never ready", &["/status/observedGeneration", "/status/availableReplicas"]);
        side.apply("a", &with(&web, metadata(json!({"labels": {"l": "1"}})))).note_only("a label", &seen);
        side.apply("a", &with(&web, metadata(json!({"annotations": {"a": "1"}}))))
            .note_only("an annotation", &seen);
        side.apply("a", &with(&web, json!({"spec": {"replicas": 2}}))).note_only("scaled", &seen);
        side.apply("a", &deployment("web", "missing:2")).note_only("dropped replicas fall back", &seen);
        let reselected = with(&deployment("other", "missing:2"), metadata(json!({"name": "web"})));
        side.apply("a", &reselected).note_refusal("its selector", "field is immutable");
    });
}

#[test]
fn lists() {
    conform("lists", |side| {
        for (name, tier) in [("a", "web"), ("b", "db"), ("c", "web"), ("d", "")] {
            let labels = json!({"tier": (!tier.is_empty()).then_some(tier), "all": "yes"});
            side.apply(
                "a",
                &with(&object("v1", "Secret", name, json!({})), metadata(json!({"labels": labels}))),
            )
            .success();
        }
        let secrets = format!("/api/v1/namespaces/{}/secrets", side.namespace);
        for query in [
            "labelSelector=tier%3Dweb",
            "labelSelector=tier!%3Dweb",
            "labelSelector=tier,all%3D%3Dyes",
            "labelSelector=!tier",
            "labelSelector=tier+in+(db,none),all",
            "labelSelector=tier%20notin%20(db)",
            "fieldSelector=metadata.name%3Db",
            "fieldSelector=type%3DOpaque,metadata.name!%3Db",
        ] {
            side.note(query, names(&side.read(&format!("{secrets}?{query}")).success()));
        }
        let one = format!("{secrets}?labelSelector=tier%3Ddb");
        side.read(&one).note_only("whole", &["/kind", "/apiVersion", "/items"]);
        side.exchange(accepting(&one, METADATA_LIST))
            .note_only("metadata", &["/kind", "/apiVersion", "/items"]);
        side.read("/api/v1/namespaces/nowhere/secrets").note_only("no namespace", &["/items"]);
        side.note("all namespaces", names(&side.read("/api/v1/secrets?labelSelector=all%3Dyes").success()));

        let first = side.read(&format!("{secrets}?limit=3")).success();
        side.delete(&object("v1", "Secret", "d", json!({}))).success();
        side.apply("a", &object("v1", "Secret", "e", json!({}))).success();
        let token = first["metadata"]["continue"].as_str().unwrap();
        let second = side.read(&format!("{secrets}?limit=3&continue={token}")).success();
        side.note(
            "pages show one moment",
            json!([names(&first), names(&second), second["metadata"]["continue"]]),
        );
    });
}

#[test]
fn watches() {
    conform("watches", |side| {
        let labelled = |name, value: &str| {
            with(&config_map(name, json!({"k": "1"})), metadata(json!({"labels": {"in": value}})))
        };
        side.apply("a", &labelled("earlier", "yes")).success();
        let selected = format!("/api/v1/namespaces/{}/configmaps?labelSelector=in%3Dyes", side.namespace);
        let version = side.read(&selected).success()["metadata"]["resourceVersion"].take();
        for value in ["no", "yes", "yes", "no", "yes"] {
            side.apply("a", &labelled("a", value)).success();
        }
        side.apply("a", &held(&labelled("a", "yes"))).success();
        side.delete(&labelled("a", "")).success();
        side.patch("a", &labelled("a", ""), let_go()).success();
        let resumed = format!("{selected}&resourceVersion={}", version.as_str().unwrap());
        side.note("from a version", side.events(&resumed, JSON));
        side.note("only metadata", side.events(&resumed, METADATA));
        side.note("from now", side.events(&selected, JSON));
    });
}

#[test]
fn deletion() {
    conform("deletion", |side| {
        let map = config_map("a", json!({"k": "1"}));
        side.delete(&map).note("absent");
        let uid = side.apply("a", &map).note("created")["metadata"]["uid"].take();
        side.delete_with(&map, json!({"preconditions": {"uid": "other"}})).note("another UID");
        side.delete_with(&map, json!({"preconditions": {"uid": uid, "resourceVersion": "1"}}))
            .note_refusal("another version", "does not match the ResourceVersion");
        side.delete_with(&map, json!({"dryRun": ["All"]})).note("a dry run");
        side.delete_with(
            &map,
            json!({"preconditions": {"uid": uid, "resourceVersion": null}, "dryRun": null}),
        )
        .note("deleted");
        side.apply("a", &held(&map)).note("again, with a finalizer");
        side.delete(&map).note("held");
        side.delete(&map).note("deleted twice");
        side.create("a", &map).note("its name is taken");
        side.apply("b", &config_map("a", json!({"l": "2"}))).note("it can still change");
        side.patch("a", &map, metadata(json!({"finalizers": [HOLD, "x.test/new"]}))).note("a new finalizer");
        side.patch("a", &map, let_go()).note_only("let go", &["/data"]);
        side.get(&map).note("gone");
        side.delete(&namespace("default")).note("the default namespace");
    });
}

#[test]
fn garbage_collection() {
    conform("garbage", |side| {
        let owned_by = |name, owners: &[&Value]| {
            let references: Vec<_> = owners.iter().copied().map(reference).collect();
            side.apply(
                "a",
                &with(&config_map(name, json!({"k": "1"})), metadata(json!({"ownerReferences": references}))),
            )
            .success()
        };
        let (first, second) = (owned_by("first", &[]), owned_by("second", &[]));
        let (child, shared) = (owned_by("child", &[&first]), owned_by("shared", &[&first, &second]));
        let grandchild = owned_by("grandchild", &[&child]);
        side.delete(&first).success();
        side.wait_gone(&grandchild);
        side.wait(&side.path(&shared), |answer| list(&answer.body["metadata"]["ownerReferences"]).len() == 1)
            .note_only("another owner keeps it", &["/metadata/ownerReferences"]);
        owned_by("first", &[]);
        side.wait_gone(&owned_by("late", &[&first]));
    });
}

#[test]
fn a_namespace_takes_its_objects() {
    conform("doomed", |side| {
        let (plain, stuck) = (config_map("plain", json!({})), held(&config_map("stuck", json!({}))));
        side.apply("a", &plain).success();
        side.apply("a", &stuck).success();
        let home = namespace(side.namespace);
        let seen = ["/metadata/labels", "/metadata/finalizers", "/spec", "/status/phase"];
        side.get(&home).note_only("active", &seen);
        side.delete(&home).note_only("deleted", &seen);
        side.wait_gone(&plain);
        side.wait(&side.path(&stuck), is_terminating);
        side.apply("a", &plain).note("nothing new");
        side.delete(&home).note_only("deleted twice", &seen);
        side.apply("a", &home).note_only("held up, and applied", &seen);
        side.patch("a", &stuck, let_go()).success();
        side.wait_gone(&home);
    });
}

#[test]
fn custom_resources() {
    conform("customs", |side| {
        let group = "customs.test";
        let widget = |spec| widget(group, "w", spec);
        side.apply("a", &widget(json!({}))).note_only("not served", &["/details/name"]);
        side.establish(&crd(group));
        let seen = ["/metadata/generation", "/spec", "/status/acceptedNames", "/status/storedVersions"];
        side.get(&crd(group)).note_only("established", &seen);
        side.apply("test", &crd(group)).note_only("applied again", &seen);
        let first =
            with(&widget(json!({"size": 1, "whole": {"a": 1}})), json!({"status": {"ignored": true}}));
        side.apply("a", &with(&first, metadata(json!({"resourceVersion": "1"}))))
            .note("created, with a default");
        side.apply("a", &first).note("the same again");
        side.apply("b", &widget(json!({"whole": {"b": 1}}))).note("an atomic map");
        side.apply("a", &widget(json!({"mode": "odd"}))).note_refusal("not in the enum", "Unsupported value");
        side.apply("a", &widget(json!({"bogus": 1}))).note("an unknown field, applied");
        side.patch("c", &first, json!({"spec": {"bogus": 1, "size": 2}})).note("an unknown field, patched");
        side.patch("c", &first, metadata(json!({"annotations": {"a": "1"}})))
            .note("metadata is no generation");
        let status = format!("{}/status", side.path(&first));
        side.patch_at("d", &status, json!({"spec": {"size": 9}, "status": {"ready": true}}))
            .note("the status");
        let on_condition = json!([{"op": "replace", "path": "/metadata/resourceVersion", "value": "1"},
            {"op": "add", "path": "/status", "value": {}}]);
        side.patch_at("d", &status, on_condition).note("the status, from an old version");
        side.replace("c", &widget(json!({})))
            .note_refusal("a PUT needs a version", "must be specified for an update");
        side.read(&side.collection(&first)).note_only("a list", &["/kind", "/items"]);

        let v1 = crd(group)["spec"]["versions"][0].clone();
        let v2 = with(&v1, json!({"name": "v2", "subresources": null}));
        let versions = |versions: Value| with(&crd(group), json!({"spec": {"versions": versions}}));
        side.apply("test", &versions(json!([v2]))).note_refusal("without a stored version", "spec.versions");
        let v1 = with(&v1, json!({"served": false, "storage": false}));
        side.apply("test", &versions(json!([v1, v2]))).note_only("a new version", &seen);
        let converted = with(&first, json!({"apiVersion": format!("{group}/v2")}));
        side.wait(&side.path(&converted), |answer| answer.code == 200)
            .note_only("converted", &["/apiVersion", "/spec"]);
        side.wait(&side.path(&first), |answer| answer.code == 404)
            .note_only("no longer served", &["/details/name"]);
        side.patch("c", &converted, json!({"status": {"ready": false}}))
            .note_only("a plain status is a generation", &["/metadata/generation", "/status"]);
    });
}

#[test]
fn a_crd_takes_its_objects() {
    conform("definitions", |side| {
        let group = "definitions.test";
        let (plain, stuck) = (widget(group, "plain", json!({})), held(&widget(group, "stuck", json!({}))));
        side.establish(&crd(group));
        side.apply("a", &plain).success();
        side.apply("a", &stuck).success();
        side.delete(&crd(group)).note_only("deleted", &["/metadata/finalizers", "/metadata/generation"]);
        side.wait_gone(&plain);
        side.wait(&side.path(&stuck), is_terminating).note("held");
        side.apply("a", &plain)
            .note_refusal("nothing new", "while custom resource definition is terminating");
        side.patch("a", &stuck, let_go()).success();
        side.wait_gone(&crd(group));
        side.wait(&format!("/apis/{group}/v1"), |answer| answer.code == 404);
        side.establish(&crd(group));
        side.get(&stuck).note("a new CRD has no objects");
    });
}
