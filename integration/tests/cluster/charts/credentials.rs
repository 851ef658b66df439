//! No recovery parts a generated password from the volume that it keeps.

use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use manifestd_integration::*;

use super::bench::*;

/// Not the agents of the other modules, which are expected to watch no Secrets.
static AGENTS: Shared<[OnceLock<Arc<Node>>; 2]> = Shared::new(Default::default);

fn on(helm: &str, test: fn(&Bench)) {
    let agents = AGENTS.get();
    let node = agents[usize::from(helm == tools::HELM_4)].get_or_init(|| {
        let node = Cluster::start().running_node(&[&helm_flag(helm)]);
        await_crds(&node.cluster);
        node.into()
    });
    test(&Bench::on(node.clone()));
}

macro_rules! tests_on {
    ($module:ident, $helm:ident: $($test:ident),+ $(,)?) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::on(manifestd_integration::tools::$helm, super::$test);
            })+
        }
    };
}

tests_on!(helm3, HELM_3:
    a_retried_install_keeps_generated_passwords,
    a_rollback_keeps_the_passwords_of_new_volumes,
    helm_3_does_not_run_a_hook_that_would_replace_a_password,
);

tests_on!(helm4, HELM_4:
    a_retried_install_keeps_generated_passwords,
    a_rollback_keeps_the_passwords_of_new_volumes,
    an_interrupted_install_keeps_a_generated_password,
    reinstall_on_request_keeps_generated_passwords,
    helm_4_gives_a_hook_its_earlier_password,
);

/// Keeps its `password` by `lookup`.
fn looked_up(kind: &str, suffix: &str) -> String {
    let old = format!(r#"(lookup "v1" "{kind}" .Release.Namespace (print .Release.Name "{suffix}"))"#);
    let password = format!(r#"{{{{ dig "data" "password" (randAlphaNum 16 | b64enc) {old} | quote }}}}"#);
    object("v1", kind, suffix, &format!("data:\n  password: {password}"))
}

/// Draws its `password` anew at each render. The ConfigMap `-url` quotes it, with the value `host`.
fn drawn(annotations: &str) -> String {
    let secret = format!("  annotations: {annotations}\nstringData:\n  password: '{{{{ $password }}}}'");
    let url = "data:\n  url: db://me:{{ $password }}@{{ .Values.host }}/db";
    "{{ $password := randAlphaNum 16 }}\n".to_owned()
        + &object("v1", "Secret", "-drawn", &secret)
        + &object("v1", "ConfigMap", "-url", url)
}

fn stateful_set() -> String {
    let spec = json!({
        "serviceName": "db", "selector": {"matchLabels": {"a": "b"}},
        "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "images.test/none"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}],
    });
    object("apps/v1", "StatefulSet", "", &format!("spec: {spec}"))
}

/// While the value `port` is 99999, the server rejects its Ingress, which helm sends last.
fn database(templates: &[String]) -> Chart {
    let backend =
        "spec: {defaultBackend: {service: {name: db, port: {number: {{ .Values.port | default 80 }} } } } }";
    let ingress = object("networking.k8s.io/v1", "Ingress", "", backend);
    simple("1.0.0").template("db.yaml", templates.concat() + &ingress)
}

fn password(b: &Bench, kind: &str, suffix: &str) -> String {
    b.wait_for(&b.own(kind, suffix))["data"]["password"].as_str().unwrap().into()
}

fn assert_url_has_the_password(b: &Bench, host: &str) {
    let password =
        String::from_utf8(BASE64_STANDARD.decode(password(b, "Secret", "-drawn")).unwrap()).unwrap();
    assert_eq!(b.field(&b.own("ConfigMap", "-url"), "/data/url"), format!("db://me:{password}@{host}/db"));
}

fn retry(b: &Bench) {
    b.node.cli(&["reconcile", &format!("helmchart/{0}/{0}", b.name)]).success();
}

/// Has the chart, which is failing, uninstalled and installed. That shows on its object of this `kind`.
#[track_caller]
fn await_reinstall(b: &Bench, kind: &str) {
    let before = b.uid(&b.own(kind, ""));
    retry(b);
    b.wait_object(&b.own(kind, ""), "be made anew", |object| object["metadata"]["uid"] != before);
}

fn a_retried_install_keeps_generated_passwords(b: &Bench) {
    let chart = database(&[looked_up("Secret", "-kept"), drawn("{}"), stateful_set()]);
    let passwords = || ["-kept", "-drawn"].map(|suffix| password(b, "Secret", suffix));
    b.want(&chart, json!({"set": {"port": 99999, "host": "old"}}));
    let before = passwords();
    b.not_ready("InstallFailed");
    await_reinstall(b, "StatefulSet");
    assert_eq!(passwords(), before, "after the reinstall");

    b.deploy(&chart, json!({"set": {"host": "edited"}}));
    assert_eq!(passwords(), before, "after the edit");
    assert_url_has_the_password(b, "edited");
}

fn an_interrupted_install_keeps_a_generated_password(b: &Bench) {
    b.deploy(&database(&[drawn("{}"), claim("")]), json!({"set": {"host": "a"}}));
    let before = password(b, "Secret", "-drawn");
    b.seed(1, 1, "pending-install", |_| {});
    b.wait_revision("2:deployed");
    assert_eq!(password(b, "Secret", "-drawn"), before);
    assert_url_has_the_password(b, "a");
}

fn reinstall_on_request_keeps_generated_passwords(b: &Bench) {
    let chart =
        database(&[looked_up("Secret", "-kept"), looked_up("ConfigMap", "-kept"), claim(""), deployment()]);
    let passwords = || ["Secret", "ConfigMap"].map(|kind| password(b, kind, "-kept"));
    b.deploy(&chart, json!({}));
    let (before, first) = (passwords(), b.uid(&b.own("Deployment", "")));
    b.annotate("on-failure", "reinstall");
    b.want(&chart.clone().template("hook.yaml", refused_hook()), json!({}));
    b.not_ready("UpgradeFailed");
    retry(b);
    b.wait_object(&b.own("Deployment", ""), "be made anew", |it| it["metadata"]["uid"] != first);
    b.deploy(&chart, json!({}));
    assert_eq!(passwords(), before);

    // Or the claim would stay, and its password with it.
    b.annotate("prune", "true");
    b.uninstall();
    assert!(!b.exists(&b.own("Secret", "-kept")), "it is the release's as before");
}

/// Returns the chart and its password.
fn fail_with_a_secret_in_a_hook(b: &Bench) -> (Chart, String) {
    let chart = database(&[drawn("{helm.sh/hook: pre-install}"), claim("")]);
    b.want(&chart, json!({"set": {"port": 99999, "host": "a"}}));
    let first = password(b, "Secret", "-drawn");
    b.not_ready("InstallFailed");
    (chart, first)
}

fn helm_4_gives_a_hook_its_earlier_password(b: &Bench) {
    require!(!tools::helm_is_forced_to("3."), "needs Helm 4");
    let (chart, before) = fail_with_a_secret_in_a_hook(b);
    await_reinstall(b, "ConfigMap");
    b.deploy(&chart, json!({"set": {"host": "a"}}));
    assert_eq!(password(b, "Secret", "-drawn"), before);
    assert_url_has_the_password(b, "a");
}

fn helm_3_does_not_run_a_hook_that_would_replace_a_password(b: &Bench) {
    require!(!tools::helm_is_forced_to("4."), "needs Helm 3");
    let (chart, before) = fail_with_a_secret_in_a_hook(b);
    b.want(&chart, json!({"set": {"host": "a"}}));
    assert!(b.not_ready("CredentialsAtRisk").contains("delete this Secret"));
    assert_eq!(password(b, "Secret", "-drawn"), before);
    b.delete(&b.own("Secret", "-drawn"));
    retry(b);
    b.ready();
}

fn a_rollback_keeps_the_passwords_of_new_volumes(b: &Bench) {
    let first = database(&[object("v1", "Secret", "-shared", "stringData: {other: x}")]);
    let second = database(&[looked_up("Secret", "-shared"), drawn("{}"), claim("")]);
    let passwords = || ["-shared", "-drawn"].map(|suffix| password(b, "Secret", suffix));
    b.deploy(&first, json!({}));
    b.annotate("on-failure", "rollback");
    b.want(&second.clone().template("hook.yaml", hook("post-upgrade")), json!({"set": {"host": "a"}}));
    b.await_hook();
    let before = passwords();
    b.end_hook("Failed");
    b.not_ready("rolled back");
    // Undoing the edit prunes what the failed revision has left.
    b.deploy(&first, json!({}));
    assert!(b.exists(&b.own("Secret", "-drawn")));

    b.deploy(&second, json!({"set": {"host": "a"}}));
    assert_eq!(passwords(), before);
    assert_url_has_the_password(b, "a");
}
