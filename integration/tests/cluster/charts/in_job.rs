//! The Job executor: its interface, on a cluster where no pod starts; and the job image, on a real node.

use manifestd_integration::*;

use super::bench::*;

on_helm!(once, HELM_4:
    the_job_follows_klipper_helms_interface,
    fault_2_an_edit_replaces_a_job_that_has_not_started_and_waits_for_one_that_has,
    a_new_job_is_not_judged_by_the_pod_of_an_earlier_one,
    an_image_is_judged_by_the_release_record,
    a_job_whose_helm_loses_values_has_failed,
    an_archive_too_large_for_a_job_is_reported,
    a_job_that_used_up_its_retries_waits_for_an_edit,
);

const IMAGE: &str = "images.test/klipper-helm:1";

fn job(b: &Bench) -> String {
    format!("Job {0}/helm-install-{0}", b.name)
}

fn env(job: &Value, name: &str) -> Value {
    let all = job["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    all.iter().find(|variable| variable["name"] == name).map_or(Value::Null, |found| found["value"].clone())
}

fn pod(b: &Bench) -> String {
    let owner = b.wait_for(&job(b))["metadata"]["uid"].clone();
    let find = || {
        b.list(&format!("Pod {}", b.name))
            .into_iter()
            .find(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == owner)
    };
    let pod = eventually("the Job's pod", find, Option::is_some).unwrap();
    format!("Pod {}/{}", b.name, pod["metadata"]["name"].as_str().unwrap())
}

/// Stands in for the kubelet.
fn set_pod_status(b: &Bench, status: Value) {
    b.patch(&format!("{}/status", pod(b)), json!({"status": status}));
}

fn declare_version(b: &Bench, version: &str) {
    b.declare(json!({"jobImage": IMAGE, "repo": "https://charts.test", "chart": "app", "version": version}));
}

fn await_job(b: &Bench, version: &str) {
    b.wait_object(&job(b), "be replaced", |job| env(job, "VERSION") == version);
}

fn the_job_follows_klipper_helms_interface(b: &Bench) {
    let login =
        json!({"name": b.secret("-login", json!({"username": "reader", "password": "correct-horse"}))});
    b.declare(json!({
        "jobImage": IMAGE, "repo": "https://charts.test", "chart": "app", "version": "1.0.0", "authSecret": login,
        "bootstrap": true, "backOffLimit": 3, "podSecurityContext": {"runAsUser": 7}, "securityContext": {"runAsGroup": 8},
        "failurePolicy": "reinstall", "createNamespace": true, "set": {"n": 3, "text": "private-value"},
    }));
    let created = b.wait_for(&job(b));
    let (pod, name) = (&created["spec"]["template"]["spec"], b.name.as_str());
    for (variable, value) in [
        ("NAME", name),
        ("TARGET_NAMESPACE", name),
        ("REPO", "https://charts.test"),
        ("CHART", &format!("{name}/app")),
        ("FAILURE_POLICY", "retry"),
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
    ] {
        assert_eq!(env(&created, variable), value, "{variable}");
    }
    let args =
        json!(["install", "--namespace", name, "--create-namespace", "--version", "1.0.0", "--set", "n=3"]);
    assert_eq!((&pod["containers"][0]["args"], &created["spec"]["backoffLimit"]), (&args, &json!(3)));
    assert_eq!((&pod["hostNetwork"], &pod["securityContext"]), (&json!(true), &json!({"runAsUser": 7})));
    assert_eq!(pod["containers"][0]["securityContext"], json!({"runAsGroup": 8}));
    assert!(
        pod["containers"][0]["volumeMounts"].to_string().contains("\"/auth\"")
            && !created.to_string().contains("private-value")
    );
    b.not_ready("JobRunning");
    let chart = b.object(&b.chart);
    assert_eq!(chart["status"]["jobName"], format!("helm-install-{name}"));
    assert_eq!(condition(&chart, "JobCreated")["status"], "True");

    b.uninstall();
    assert!(!b.exists(&job(b)) && !b.exists(&format!("ClusterRoleBinding helm-{name}-{name}")));
}

fn fault_2_an_edit_replaces_a_job_that_has_not_started_and_waits_for_one_that_has(b: &Bench) {
    for version in ["1.0.0", "2.0.0"] {
        declare_version(b, version);
        await_job(b, version);
    }
    let running = json!({"name": "helm", "image": IMAGE, "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    set_pod_status(b, json!({"phase": "Running", "containerStatuses": [running]}));
    declare_version(b, "3.0.0");
    b.not_ready("finishes first");
    assert_eq!(env(&b.object(&job(b)), "VERSION"), "2.0.0");
    set_pod_status(b, json!({"phase": "Succeeded", "containerStatuses": null}));
    await_job(b, "3.0.0");
}

fn a_new_job_is_not_judged_by_the_pod_of_an_earlier_one(b: &Bench) {
    let waiting = |reason: &str, last_state: Value| {
        let state = json!({"waiting": {"reason": reason}});
        let container = json!({"name": "helm", "image": IMAGE, "imageID": "", "ready": false, "restartCount": 0, "state": state, "lastState": last_state});
        json!({"containerStatuses": [container]})
    };
    declare_version(b, "1.0.0");
    let earlier = pod(b);
    b.patch(&earlier, json!({"metadata": {"finalizers": ["example.com/linger"]}}));
    let crash = json!({"terminated": {"exitCode": 2, "message": "Error: no version 1.0.0"}});
    set_pod_status(b, waiting("CrashLoopBackOff", crash));
    b.not_ready("no version 1.0.0");

    declare_version(b, "2.0.0");
    await_job(b, "2.0.0");
    set_pod_status(b, waiting("ImagePullBackOff", Value::Null));
    b.not_ready("has not started: ImagePullBackOff");
    b.patch(&earlier, json!({"metadata": {"finalizers": null}}));
}

fn an_image_is_judged_by_the_release_record(b: &Bench) {
    b.want(&simple("1.0.0"), json!({"jobImage": IMAGE}));
    let first = b.wait_for(&job(b))["metadata"]["uid"].clone();
    set_pod_status(b, json!({"phase": "Succeeded"}));
    b.wait_event(&b.chart, "the release is not deployed");

    // As an older klipper-helm does it, without the label.
    b.wait_object(&job(b), "be tried again", |job| job["metadata"]["uid"] != first);
    let archive = b.node.dir.write(format!("{}.tgz", b.name), simple("1.0.0").archive());
    b.helm(&["install", "-n", &b.name, &b.name, archive.to_str().unwrap()]).success();
    set_pod_status(b, json!({"phase": "Succeeded"}));
    b.ready();

    b.deploy(&simple("1.0.0"), json!({}));
    assert!(
        b.history() == ["1:deployed"] && !b.exists(&job(b)),
        "a change of executor is no change of inputs"
    );
}

fn a_job_whose_helm_loses_values_has_failed(b: &Bench) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let pad = "x".repeat(4096 - r#"{"n":3,"pad":""}"#.len());
    b.want(&simple("1.0.0"), json!({"jobImage": IMAGE, "set": {"n": 3, "pad": pad}}));
    let first = b.wait_for(&job(b));
    let archive = b.node.dir.write(format!("{}.tgz", b.name), simple("1.0.0").archive());
    let label = format!(
        "--labels=helmcharts.helm.cattle.io/configHash={}",
        env(&first, "CONFIG_HASH").as_str().unwrap()
    );
    let play_the_job = |values: &[&str]| {
        let command =
            ["upgrade", "--install", "-n", &b.name, &b.name, archive.to_str().unwrap(), &label, "--set=n=3"];
        b.helm(&[&command, values].concat()).success();
        set_pod_status(b, json!({"phase": "Succeeded"}));
    };
    play_the_job(&[]);
    b.wait_event(&b.chart, "did not take the values");

    b.wait_object(&job(b), "be tried again", |job| job["metadata"]["uid"] != first["metadata"]["uid"]);
    let mounted =
        b.field(&format!("Secret {0}/chart-values-{0}", b.name), "/data/values-0-000-HelmChart.yaml");
    let file = b
        .node
        .dir
        .write(format!("{}.yaml", b.name), BASE64_STANDARD.decode(mounted.as_str().unwrap()).unwrap());
    play_the_job(&["--values", file.to_str().unwrap()]);
    b.ready();
    assert_eq!(b.values()["pad"], pad);
}

fn a_job_that_used_up_its_retries_waits_for_an_edit(b: &Bench) {
    b.want(&simple("1.0.0"), json!({"jobImage": IMAGE, "backOffLimit": 0}));
    let first = b.wait_for(&job(b))["metadata"]["uid"].clone();
    set_pod_status(b, json!({"phase": "Failed"}));
    b.not_ready("gave up");
    assert_eq!(condition(&b.object(&b.chart), "Failed")["status"], "True");
    holds_for(A_WHILE, "the Job to stay", || b.uid(&job(b)), |uid| *uid == first);
    b.want(&simple("2.0.0"), json!({"jobImage": IMAGE, "backOffLimit": 0}));
    b.wait_object(&job(b), "be replaced", |job| job["metadata"]["uid"] != first);
}

fn an_archive_too_large_for_a_job_is_reported(b: &Bench) {
    let filler: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(830 << 10).collect();
    let chart = simple("1.0.0").file("charts/_unused", filler);
    b.want(&chart, json!({"jobImage": IMAGE}));
    assert!(b.not_ready("ChartTooLarge").contains("1024 KiB"));
    b.deploy(&chart, json!({}));
}

#[test]
fn the_job_image_installs_upgrades_and_uninstalls_on_a_real_node() {
    Kubelet::with(|kubelet| {
        let flags = ["--helm-executor=job", "--job-image", Kubelet::JOB_IMAGE, "--helm-binary=/absent"];
        let b = Bench::with_agent(kubelet.cluster.node(), &flags);
        let (bootstrap, repo) =
            (b.neighbour(), ChartRepo::start_with(None, Some(("reader", "correct-horse"))));
        repo.add(&simple("1.0.0"));
        let login = json!({"name": bootstrap.secret("-login", json!({"username": "reader", "password": "correct-horse"}))});
        bootstrap
            .declare(json!({"repo": repo.url(), "chart": "app", "authSecret": login, "bootstrap": true}));

        let farewell = object("v1", "ConfigMap", "-farewell", "  annotations: {helm.sh/hook: post-delete}");
        let chart = |version| simple(version).template("a.yaml", service() + &claim("") + &farewell);
        b.deploy(&chart("1.0.0"), json!({"set": {"key": 1_000_000}}));
        b.wait_data("key", "1000000");
        b.kubectl(&[
            "wait",
            "--for=condition=Complete",
            "--timeout=60s",
            "-n",
            &b.name,
            &format!("job/helm-install-{}", b.name),
        ])
        .success();
        let uid = b.uid(&b.own("ConfigMap", ""));
        bootstrap.ready();

        b.want(&chart("2.0.0"), json!({"set": {"port": 99999}, "failurePolicy": "reinstall"}));
        b.not_ready("must be between 1 and 65535");
        b.deploy(&chart("2.0.0"), json!({}));
        b.wait_data("version", "2.0.0");
        assert_eq!(b.uid(&b.own("ConfigMap", "")), uid);

        b.uninstall();
        assert!(b.history().is_empty() && !b.exists(&b.own("ConfigMap", "")));
        assert!(
            b.exists(&b.own("ConfigMap", "-farewell")),
            "the Job ran the delete hook, as the node has no helm"
        );
        assert!(b.object(&b.own("PersistentVolumeClaim", ""))["metadata"]["deletionTimestamp"].is_null());
    });
}
