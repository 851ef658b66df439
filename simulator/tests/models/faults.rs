//! What the models can do and the real servers cannot be made to: lag, expire, die, and tell who wrote what.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use manifestd::host::{Access, HelmProgram, Pull, Source};
use manifestd_simulator::api::{Actor, JSON, Key, Reply, Watch, Write};
use manifestd_simulator::helm::{Lost, ModelHelm, Repository, Transport};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::helm::{INSTALL, UPGRADE, chart, hook, map, verb};
use crate::objects::*;
use crate::side::{Side, accepting, direct};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn watch(side: &Side, query: &str) -> Watch {
    let _clock = side.runtime.enter();
    let request = accepting(&format!("{MAPS}?watch=true&{query}"), JSON);
    let Reply::Watch(watch) = side.model_api().unwrap().handle(&Actor::Agent(0), request) else {
        panic!("refused")
    };
    watch
}

fn next(side: &Side, watch: &mut Watch) -> Option<Value> {
    side.runtime.block_on(watch.next()).map(|event| serde_json::from_slice(&event).unwrap())
}

fn version(object: &Value) -> String {
    format!("resourceVersion={}", object["metadata"]["resourceVersion"].as_str().unwrap())
}

fn line(write: &Write) -> String {
    let what = match &write.after {
        None => "removes",
        Some(after) if after["metadata"]["deletionTimestamp"].is_string() => "deletes",
        Some(_) => "writes",
    };
    let cause = write.cascade_of.as_ref().map(|key| format!(" with {key}")).unwrap_or_default();
    format!("{:?} {what} {}{cause}", write.actor, write.key)
}

#[test]
fn a_lag_delays_watches_and_cached_lists_in_order() {
    let side = Side::model("default");
    let (api, mut watch) = (side.model_api().unwrap(), watch(&side, ""));
    let count =
        |query: &str| side.read(&format!("{MAPS}?{query}")).success()["items"].as_array().unwrap().len();
    let now = || side.runtime.block_on(async { Instant::now() });
    let started = now();
    api.lag_watches(Duration::from_secs(5));
    side.apply("a", &map("late", "1")).success();
    api.lag_watches(Duration::ZERO);
    side.apply("a", &map("behind-it", "1")).success();
    assert_eq!((count("resourceVersion=0"), count("")), (0, 2));
    for name in ["late", "behind-it"] {
        assert_eq!(next(&side, &mut watch).unwrap()["object"]["metadata"]["name"], name);
        assert_eq!(now() - started, Duration::from_secs(5));
    }
    assert_eq!(count("resourceVersion=0"), 2);
}

#[test]
fn a_closed_watch_can_resume_and_an_expired_one_cannot() {
    let side = Side::model("default");
    let api = side.model_api().unwrap();
    let first = version(&side.apply("a", &map("a", "1")).success());
    let mut closed = watch(&side, &first);
    let second = version(&side.apply("a", &map("a", "2")).success());
    api.close_watches();
    assert_eq!(next(&side, &mut closed), None);
    let mut resumed = watch(&side, &first);
    assert_eq!(next(&side, &mut resumed).unwrap()["object"]["data"]["key"], "2");
    side.runtime.block_on(async { api.expire_watches() });
    for mut expired in [resumed, watch(&side, &first)] {
        let event = next(&side, &mut expired).unwrap();
        assert_eq!((&event["type"], &event["object"]["code"]), (&json!("ERROR"), &json!(410)));
        assert_eq!(next(&side, &mut expired), None);
    }
    let mut quiet = watch(&side, &format!("{second}&allowWatchBookmarks=true&timeoutSeconds=9"));
    let elsewhere = side.apply("a", &namespace("other")).success();
    let bookmark = next(&side, &mut quiet).unwrap();
    assert_eq!((&bookmark["type"], version(&bookmark["object"])), (&json!("BOOKMARK"), version(&elsewhere)));
    assert_eq!(next(&side, &mut quiet), None);
}

#[test]
fn a_cascade_is_put_down_to_who_began_it() {
    let side = Side::model("home");
    let (api, observed) = (side.model_api().unwrap(), Arc::new(Mutex::new(Vec::new())));
    side.apply("a", &namespace("home")).success();
    side.establish(&crd("x.test"));
    let owner = side.apply("a", &widget("x.test", "owner", json!({}))).success();
    side.apply("a", &with(&map("owned", "1"), metadata(json!({"ownerReferences": [reference(&owner)]}))))
        .success();
    side.apply("a", &map("plain", "1")).success();
    side.runtime.block_on(async { sleep(Duration::from_secs(1)).await });
    api.take_writes();
    let (log, server) = (observed.clone(), api.clone());
    api.on_write(move |write| {
        assert_eq!(server.get(&write.key), write.after);
        log.lock().push(line(write));
    });
    side.apply("a", &map("plain", "1")).success();
    side.delete_with(&map("plain", ""), json!({"dryRun": ["All"]})).success();
    side.delete(&crd("x.test")).success();
    side.delete(&namespace("home")).success();
    side.wait_gone(&namespace("home"));
    let expected = [
        "Operator deletes CustomResourceDefinition widgets.x.test",
        "Operator deletes Namespace home",
        "Operator removes Widget home/owner with CustomResourceDefinition widgets.x.test",
        "Kubernetes removes CustomResourceDefinition widgets.x.test",
        "Operator removes ConfigMap home/owned with CustomResourceDefinition widgets.x.test",
        "Operator removes ConfigMap home/plain with Namespace home",
        "Kubernetes removes Namespace home",
    ];
    assert_eq!(api.take_writes().iter().map(line).collect::<Vec<_>>(), expected);
    assert_eq!(*observed.lock(), expected);
}

#[test]
fn the_image_decides_how_a_workload_ends() {
    let side = Side::model("default");
    let brief = with(&job("brief", "good:1"), json!({"spec": {"ttlSecondsAfterFinished": 5}}));
    let cases = [
        (deployment("good", "good:1"), "/status/availableReplicas", json!(1)),
        (deployment("missing", "missing:1"), "/status/conditions/0/status", json!("False")),
        (job("good", "good:1"), "/status/conditions/0/type", json!("Complete")),
        (job("fails", "fails:1"), "/status/conditions/0/type", json!("Failed")),
        (job("missing", "missing:1"), "/status", json!({"active": 1})),
        (brief, "/code", json!(404)),
    ];
    for (object, ..) in &cases {
        side.apply("a", object).success();
    }
    side.runtime.block_on(async { sleep(Duration::from_secs(60)).await });
    for (object, pointer, expected) in &cases {
        assert_eq!(side.get(object).body.pointer(pointer), Some(expected), "{object}");
    }
    assert!(side.model_api().unwrap().is_idle());
}

/// The writes of an upgrade whose helm is killed after `requests`.
fn killed_upgrade(requests: usize) -> Vec<(Key, Option<Arc<Value>>)> {
    let (side, stop) = (Side::model("default"), CancellationToken::new());
    let api = side.model_api().unwrap();
    side.runtime
        .block_on(side.helm.deploy(verb(&side, INSTALL, chart(&[map("a", "1"), map("b", "1")])), &stop))
        .unwrap();
    api.take_writes();
    let (sent, direct) = (AtomicUsize::new(0), direct(api));
    // Only one request is refused, so a helm that went on would be found out.
    let transport: Transport = Arc::new(move |request| {
        if sent.fetch_add(1, Ordering::Relaxed) == requests {
            async { Err(Lost::Killed) }.boxed()
        } else {
            direct(request)
        }
    });
    let upgrade = verb(
        &side,
        UPGRADE,
        chart(&[map("a", "2"), map("c", "2"), hook(&job("j", "good:1"), "pre-upgrade")]),
    );
    side.runtime.block_on(ModelHelm::new(transport, Repository::default()).deploy(upgrade, &stop)).unwrap();
    let of_helm = api.take_writes().into_iter().filter(|write| write.actor == Actor::Helm(0));
    of_helm.map(|write| (write.key, write.after)).collect()
}

#[test]
fn helm_can_die_between_any_two_writes() {
    let whole = killed_upgrade(usize::MAX);
    let mut lengths = Vec::new();
    for requests in 0..30 {
        let part = killed_upgrade(requests);
        assert_eq!(part, whole[..part.len()], "after {requests} requests");
        lengths.push(part.len());
    }
    lengths.dedup();
    assert_eq!(lengths, (0..=8).collect::<Vec<_>>());
}

#[test]
fn pull_serves_what_is_published_and_reachable() {
    let (side, repository) = (Side::model("default"), Repository::default());
    let helm = ModelHelm::new(direct(side.model_api().unwrap()), repository.clone());
    let pull = |version: &str| {
        let source =
            Source::Repo { url: "https://charts.test".into(), chart: "app".into(), version: version.into() };
        let verb = Pull { source: &source, access: &Access::default(), timeout: Duration::ZERO };
        side.runtime.block_on(helm.pull(verb, &CancellationToken::new())).ok()
    };
    repository.publish("app", "1.9.0", "old");
    repository.publish("app", "1.10.0", "new");
    assert_eq!([pull("1.9.0"), pull(""), pull("2.0.0")], [Some("old".into()), Some("new".into()), None]);
    repository.set_reachable(false);
    assert_eq!(pull(""), None);
}
