//! `manifestd bundle`.

use std::fs;

use super::*;

const BUNDLE: [&str; 4] = ["bundle", "files", "--into", "static"];

fn entries(dir: &Scratch) -> Vec<Value> {
    let index: Value =
        serde_yaml::from_str(&fs::read_to_string(dir.join("static/bundle.yaml")).unwrap()).unwrap();
    index["charts"].as_array().unwrap().clone()
}

/// The version that `render` finds for the chart `app`.
fn rendered_version(dir: &Scratch) -> Value {
    let objects = objects_in(&manifestd(dir, &["render", "files", "-o", "json"]).success());
    objects.iter().find(|it| it["kind"] == "ConfigMap").unwrap()["data"]["version"].clone()
}

#[test]
fn a_range_is_recorded_and_resolved_again_by_each_run() {
    let (dir, repo) = (Scratch::new("bundle"), ChartRepo::start());
    let [old, new] = ["1.0.0", "1.1.0"].map(|version| Chart::simple("app", version));
    repo.add(&old);
    let at =
        |version| yaml(&[remote("app", json!({"repo": repo.url(), "chart": "app", "version": version}))]);
    let (range, exact) = (at("^1"), at("1.0.0"));
    dir.write("files/app.yaml", &range);
    manifestd(&dir, &BUNDLE).success().says(&format!("^1: 1.0.0 sha256:{}", sha256(&old)));
    let first = entries(&dir);
    assert_eq!([&first[0]["requested"], &first[0]["version"]], ["^1", "1.0.0"]);
    manifestd(&dir, &BUNDLE).success();
    assert_eq!(entries(&dir), first);

    repo.add(&new);
    assert_eq!(rendered_version(&dir), "1.0.0");
    manifestd(&dir, &BUNDLE).success();
    drop(repo);
    assert_eq!(rendered_version(&dir), "1.1.0");
    manifestd(&dir, &BUNDLE).success().says("cannot be reached");

    dir.write("files/app.yaml", exact);
    assert_eq!(
        manifestd(&dir, &[&BUNDLE[..], &["-o", "json"]].concat()).success().json()["charts"][0]["version"],
        "1.0.0"
    );
    assert_eq!(rendered_version(&dir), "1.0.0");
}

#[test]
fn one_chart_fails_alone_and_damage_is_mended() {
    let (dir, repo) =
        (Scratch::new("bundle"), ChartRepo::start_with(None, Some(("reader", "correct-horse"))));
    let url = repo.add(&Chart::simple("app", "1.0.0")).replace("://", "://reader:correct-horse@");
    let unknown = json!({"repo": repo.url(), "chart": "app", "authSecret": {"name": "absent"}});
    let pinned = annotated(
        remote("pinned", json!({"chart": url})),
        "manifestd.io/chart-digest",
        &format!("sha256:{:064}", 0),
    );
    let local = remote("local", json!({"chart": "https://%{KUBERNETES_API}%/static/local.tgz"}));
    dir.write("files/app.yaml", yaml(&[remote("app", json!({"chart": url}))]));
    dir.write("files/bad.yaml", yaml(&[remote("unknown", unknown), pinned, local]));
    dir.write("files/broken.yaml", "a: b\n c: d");
    let output = manifestd(&dir, &BUNDLE)
        .exits(1)
        .says("bad.yaml:3:1: error: HelmChart unknown: the Secret default/absent")
        .says("error: HelmChart pinned: the chart archive has the digest")
        .says("warning: HelmChart local: its static archive is not at static/local.tgz")
        .says("broken.yaml:2:3: error")
        .says("1 chart in static");
    assert!(!(output.text() + &json!(entries(&dir)).to_string()).contains("correct-horse"));

    for file in ["bad", "broken"] {
        fs::remove_file(dir.join(format!("files/{file}.yaml"))).unwrap();
    }
    let archive = dir.join("static").join(text(&entries(&dir)[0]["file"]));
    fs::write(&archive, "damaged").unwrap();
    // The bundle's own index is no manifest.
    manifestd(&dir, &["bundle", ".", "--into", "static"]).success();
    drop(repo);
    assert_eq!(rendered_version(&dir), "1.0.0");
    fs::write(&archive, "damaged").unwrap();
    manifestd(&dir, &["render", "files"]).exits(1).says("copy the bundle again");
}

#[test]
fn an_interrupted_run_keeps_what_it_has() {
    let (dir, repo) = (Scratch::new("bundle"), ChartRepo::start());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let app = remote("app", json!({"repo": repo.url(), "chart": "app", "version": "1.0.0"}));
    let stuck = remote("stuck", json!({"chart": format!("http://{}/a.tgz", silent.local_addr().unwrap())}));
    repo.add(&Chart::simple("app", "1.0.0"));
    dir.write("files/app.yaml", yaml(&[stuck, app.clone()]));
    fs::create_dir(dir.join("tmp")).unwrap();
    let mut bundle = command(&dir, &BUNDLE);
    bundle.env("TMPDIR", dir.join("tmp"));
    let mut process = Process::spawn(bundle, &dir.join("log"));
    wait_until("the first chart", || process.log().contains("1.0.0 sha256:"));
    process.signal(Signal::SIGINT);
    assert_eq!(process.wait().code(), Some(1));
    assert_eq!(fs::read_dir(dir.join("tmp")).unwrap().count(), 0);

    drop(repo);
    dir.write("files/app.yaml", yaml(&[app]));
    assert_eq!(manifestd(&dir, &BUNDLE).success().stderr, "");
}

#[test]
fn a_terminal_shows_progress() {
    require!(programs::are_installed(&["script"]), "needs script, from util-linux");
    let (dir, repo) = (Scratch::new("bundle"), ChartRepo::start());
    dir.write(
        "files/app.yaml",
        yaml(&[remote("app", json!({"chart": repo.add(&Chart::simple("app", "1.0.0"))}))]),
    );
    let mut script = programs::optional("script");
    script.args(["-qec", &format!("{} {}", agent_binary().display(), BUNDLE.join(" ")), "/dev/null"]);
    let bundle = command(&dir, &[]);
    script.env_clear().envs(bundle.get_envs().filter_map(|(name, value)| Some((name, value?))));
    run(script.env("TERM", "xterm").current_dir(&*dir))
        .success()
        .says("0/1 charts")
        .says("1 chart in static");
}

#[test]
fn offline_proves_a_bundle_complete() {
    let (dir, repo) = (Scratch::new("bundle"), ChartRepo::start());
    for version in ["1.0.0", "1.1.0"] {
        repo.add(&Chart::simple("app", version));
    }
    let at = |version| remote("app", json!({"repo": repo.url(), "chart": "app", "version": version}));
    let offline = || ["check", "render"].map(|command| manifestd(&dir, &[command, "files", "--offline"]));
    dir.write("files/app.yaml", yaml(&[at("1.0.0")]));
    for output in offline() {
        output.exits(1).says("is in no bundle");
    }
    assert!(repo.requests().is_empty());

    // A Patch for one of the server's files is no business of a bundle's.
    dir.write("files/dns.yaml", yaml(&[crate::layers::replacing("coredns", "30", "300")]));
    manifestd(&dir, &BUNDLE).success().says("1 chart in static");
    fs::remove_file(dir.join("files/dns.yaml")).unwrap();
    for output in offline() {
        output.success();
    }

    dir.write("files/app.yaml", yaml(&[at("1.1.0")]));
    for output in offline() {
        output.exits(1).says("app 1.1.0 is missing from the bundle in static (bundled: 1.0.0)");
    }
    repo.withdraw_all();
    manifestd(&dir, &["render", "files"]).exits(1).says("is missing from the bundle");
    dir.write("files/app.yaml", "a: [");
    assert!(!manifestd(&dir, &BUNDLE).exits(1).says("correct the errors").text().contains("again"));
}
