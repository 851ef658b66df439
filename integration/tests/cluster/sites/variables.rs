use super::*;
use crate::offline::assert_no_plain_text;

fn set(node: &Node, file: &str, data: Value) {
    write(node, file, &[variables(data)]);
}

/// What `manifestd vars` says of one.
fn listed(node: &Node, name: &str) -> Value {
    let all = node.cli(&["vars", "-o", "json"]).json();
    all["items"].as_array().unwrap().iter().find(|it| it["name"] == name).cloned().unwrap_or_default()
}

#[test]
fn the_highest_value_counts_and_a_change_needs_no_restart() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    let vendor = Vendor::of(&node);
    let defaults = variables(json!({"A": "vendor", "B": "vendor", "C": "vendor", "GRACE": 5}));
    vendor.ship(&[("defaults", &[defaults]), ("dns", &[map("dns", "%{A}%-%{B}%-%{C}% %%{A}%")])]);
    // It does not parse until its variable is filled in.
    let pod = "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: pod}\ntemplate:\n  spec:\n    \
               containers: [{name: c, image: c}]\n    terminationGracePeriodSeconds: %{GRACE}%\n";
    node.write("pod.yaml", pod);
    write(&node, "bystander", &[map("bystander", "plain")]);
    set(&node, "site", json!({"B": "site", "C": "site"}));
    let seen = cluster.watch("ConfigMap default");
    node.start(&["--var", "C=flag"]);
    node.settle();
    seen.until(|event| {
        let is_dns = event.to_string().contains("\"name\":\"dns\"");
        assert!(!is_dns || event.to_string().contains("vendor-site-flag %{A}%"), "{event}");
        is_dns
    });
    let grace = || cluster.field("PodTemplate default/pod", "/template/spec/terminationGracePeriodSeconds");
    assert_eq!(grace(), 5);
    assert_eq!(
        ["A", "B", "C"].map(|name| listed(&node, name)["layer"].clone()),
        [json!("vendor"), json!("operator"), json!(null)]
    );
    node.cli(&["vars"]).success().says("site.yaml:").says("defaults.yaml:").says("--var");

    let writes = node.writes_during(|| {
        set(&node, "site", json!({"B": "edited", "C": "site", "GRACE": 7}));
        cluster.wait_field(&cm("dns"), "/data/key", "vendor-edited-flag %{A}%");
        node.settle();
    });
    assert_eq!(grace(), 7);
    assert!(!format!("{writes:?}").contains("bystander"), "{writes:?}");

    // Between commits nothing goes away, so a move shows no default.
    let writes = node.writes_during(|| {
        node.remove("site.yaml");
        wait_until("the file to be missed", || {
            reports(&node, "site").iter().all(|it| it["state"] != "Ready")
        });
        set(&node, "moved", json!({"B": "edited", "GRACE": 7}));
        node.settle();
    });
    assert!(!format!("{writes:?}").contains("configmaps/dns"), "{writes:?}");

    node.remove("moved.yaml");
    node.settle();
    assert_eq!((value(&cluster, "dns"), grace()), (json!("vendor-vendor-flag %{A}%"), json!(5)));
}

#[test]
fn a_lost_broken_or_clashing_variable_overwrites_nothing() {
    let cluster = Cluster::start();
    let node = cluster.node();
    delay_prunes(&node);
    write(&node, "app", &[map("app", "%{DB}%")]);
    write(&node, "target", &[map("target", "unpatched")]);
    let merge =
        json!({"target": {"kind": "ConfigMap", "name": "target"}, "merge": {"data": {"key": "%{DB}%"}}});
    write(&node, "patch", &[patch("patch", merge)]);
    set(&node, "site", json!({"DB": "db-1"}));
    node.start(&[]);
    node.settle();
    let fails = |name: &str, words: &[&str]| {
        rest(&node);
        wait_trouble(&node, name, words);
        assert_eq!([value(&cluster, "app"), value(&cluster, "target")], ["db-1", "db-1"]);
    };

    set(&node, "twin", json!({"DB": "db-2"}));
    fails("app", &["DB", "site.yaml:", "twin.yaml:"]);
    fails("twin", &["DB", "site.yaml:"]);
    assert_eq!(listed(&node, "DB")["state"], "clash");
    node.remove("twin.yaml");

    node.write("site.yaml", "apiVersion: manifestd.io/v1\nkind: Variables\ndata: {DB: db-3");
    fails("site", &["line"]);
    wait(&node, "app");
    node.write("site.yaml", "");
    rest(&node);
    wait(&node, "app");

    node.write("site.yaml", "# none\n");
    fails("app", &["%{DB}%", "is gone"]);
    node.restart(&[]);
    fails("app", &["%{DB}%", "is gone"]);
    // Its last content is still repaired.
    cluster.delete(&cm("app"));
    cluster.wait_field(&cm("app"), "/data/key", "db-1");

    // Only the Addon knows by now.
    node.stop();
    std::fs::remove_dir_all(&node.state_dir).unwrap();
    node.start(&[]);
    fails("app", &["%{DB}%", "is gone"]);

    node.restart(&["--var", "DB=db-4"]);
    node.settle();
    assert_eq!([value(&cluster, "app"), value(&cluster, "target")], ["db-4", "db-4"]);

    // A file that comes before its variable does not send the bare name.
    write(&node, "app", &[map("app", "%{LATE}%")]);
    wait_trouble(&node, "app", &["waits", "a variable"]);
    assert_eq!(value(&cluster, "app"), "db-4");
    set(&node, "site", json!({"LATE": "late"}));
    cluster.wait_field(&cm("app"), "/data/key", "late");
}

#[test]
fn diff_and_rollback_cover_variables() {
    let cluster = Cluster::start();
    let node = cluster.node();
    write(&node, "app", &[map("app", "%{DB}%")]);
    set(&node, "site", json!({"DB": "good"}));
    node.start(&[]);
    node.settle();

    let draft = node.dir.write("draft/site.yaml", yaml(&[variables(json!({"DB": "typo", "NEW": "new"}))]));
    node.cli(&["diff", arg(&draft)]).exits(1).says("app.yaml").says("-   key: good").says("+   key: typo");
    node.dir.write("draft/new.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %{NEW}%\n");
    node.cli(&["diff", arg(draft.parent().unwrap())]).exits(1).says("create ConfigMap default/new");
    node.dir.write("draft/site.yaml", yaml(&[variables(json!({}))]));
    node.cli(&["diff", arg(&draft)]).exits(1).says("is gone");

    set(&node, "site", json!({"DB": "typo"}));
    node.settle();
    node.restart(&[]);
    node.settle();
    for name in ["app", "site"] {
        node.cli(&["rollback", name]).success();
        cluster.wait_field(&cm("app"), "/data/key", "good");
        node.cli(&["resume", name]).success();
        cluster.wait_field(&cm("app"), "/data/key", "typo");
        node.settle();
    }
}

#[test]
fn a_file_that_uses_its_own_variables_goes_back_and_stays_there() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    write(&node, "app", &[map("app", "%{DB}%")]);
    for db in ["good", "typo"] {
        write(&node, "site", &[variables(json!({"DB": db})), map("own", "%{DB}%")]);
        node.settle();
    }
    let values = || [value(&cluster, "app"), value(&cluster, "own")];

    node.cli(&["rollback", "site"]).success();
    cluster.wait_field(&cm("app"), "/data/key", "good");
    assert_eq!(values(), ["good"; 2]);
    node.restart(&[]);
    node.cli(&["wait"]).exits(1).says("is rolled back");
    assert_eq!(values(), ["good"; 2]);

    node.cli(&["resume", "site"]).success();
    node.settle();
    assert_eq!(values(), ["typo"; 2]);
}

#[test]
fn a_deploy_and_going_back_take_files_and_their_variables_together() {
    let cluster = Cluster::start();
    let node = cluster.running_node(&[]);
    node.settle();
    // Neither version of the files can be read with the other's variables.
    for (name, value_of_key) in [("OLD", "one"), ("NEW", "two")] {
        let app =
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app}}\ndata:\n  key: %{{{name}}}%\n");
        node.dir.write("tree/app.yaml", &app);
        node.dir.write("tree/built/app.yaml", &app);
        node.dir.write("tree/built/kustomization.yaml", "namePrefix: built-\nresources: [app.yaml]\n");
        node.dir.write("tree/site.yaml", yaml(&[variables(json!({name: value_of_key}))]));
        node.cli(&["deploy", arg(&node.dir.join("tree"))]).success();
        assert_eq!([value(&cluster, "app"), value(&cluster, "built-app")], [value_of_key; 2]);
    }
    node.cli(&["rollback", "--all"]).success();
    assert_eq!([value(&cluster, "app"), value(&cluster, "built-app")], ["one"; 2]);
}

#[test]
fn an_encrypted_value_is_secret_wherever_it_goes() {
    let (cluster, key) = (Cluster::start(), AgeKey::generate());
    let node = cluster.node();
    let key_file = node.dir.write_private("key", &key.private);
    node.set_env("MANIFESTD_AGE_KEY_FILE", &key_file);
    let vendor = Vendor::of(&node);
    vendor.ship(&[("defaults", &[variables(json!({"DB": "default"}))])]);
    let seal = |password: &str, flags| key.encrypt(&variables(json!({"DB": password})).to_string(), flags);
    write(&node, "app", &[map("app", "db://host/%{DB}%")]);
    write(
        &node,
        "refused",
        &[with(map("refused", "x"), json!({"metadata": {"labels": {"a": "not a label %{DB}%"}}}))],
    );
    // Its plain form is erased from the store once it is encrypted.
    node.write("site.json", variables(json!({"DB": "hunter2-one"})).to_string());
    let refused = std::fs::read(node.path("refused.yaml")).unwrap();
    node.remove("refused.yaml");
    node.start(&[]);
    node.settle();
    node.write("site.json", seal("hunter2-one", AgeKey::DATA));
    node.settle();
    node.write("refused.yaml", refused);
    rest(&node);
    assert_eq!(value(&cluster, "app"), "db://host/hunter2-one");

    let draft = node.dir.write("draft/site.json", seal("hunter2-two", &[]));
    let mut said = node.cli(&["diff", arg(&draft)]).exits(1).says("app.yaml").text();
    node.write("site.json", seal("hunter2-two", &[]));
    cluster.wait_field(&cm("app"), "/data/key", "db://host/hunter2-two");
    rest(&node);
    said += &node.cli(&["vars"]).says("DB").text();
    said += &node.cli(&["vars", "-o", "json"]).text();
    said += &node.cli(&["render", arg(&node.manifests_dir)]).success().text();
    said += &node.cli(&["check", "-o", "json", arg(&node.manifests_dir)]).success().text();

    // Without the key, the vendor's default does not take its place.
    std::fs::remove_file(&key_file).unwrap();
    node.restart(&[]);
    rest(&node);
    wait_trouble(&node, "app", &["site.json cannot be read"]);
    assert_eq!(value(&cluster, "app"), "db://host/hunter2-two");
    node.dir.write_private("key", &key.private);
    cluster.wait_ready("Addon kube-system/app");

    node.cli(&["rollback", "app"]).success();
    assert_eq!(value(&cluster, "app"), "db://host/hunter2-one");
    node.stop();
    assert!(!said.contains(MARK), "{said}");
    assert_no_plain_text(&node, &said);
}

#[test]
fn the_commands_without_a_daemon_read_variables() {
    let dir = Scratch::new("variables");
    let data = json!({"A": "site", "DB_PASSWORD": MARK, "URL": "postgres://app:hunter2@db"});
    dir.write("site/z.yaml", yaml(&[variables(data)]));
    dir.write(
        "site/app.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %{A}%\ndata: {key: 'x%{UNSET}%'}\n",
    );
    offline(&dir, &["render", "site"]).success().says("name: site");
    offline(&dir, &["render", "site", "--var", "A=flag"]).success().says("name: flag");
    offline(&dir, &["check", "site"]).success().says("nothing fills %{UNSET}%").says("1 warning");
    let listing = offline(&dir, &["vars", "site"])
        .exits(1)
        .says("z.yaml:")
        .says("UNSET")
        .says("postgres://app:")
        .text();
    assert!(!listing.contains(MARK), "{listing}");

    dir.write("site/twin.yaml", yaml(&[variables(json!({"A": "twin"}))]));
    offline(&dir, &["check", "site"]).exits(1).says("the variable A has different values");
}
