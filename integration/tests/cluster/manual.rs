//! Runs the commands of the tutorial and the how-tos, from their own text.

use std::process::Command;

use crate::common::*;

/// The `sh` blocks between `heading` and `end` have to succeed. In a `console` block, each line of output has to appear, with
/// `...` for anything.
fn follow(node: &Node, page: &str, (heading, end): (&str, &str)) {
    let text = std::fs::read_to_string(project_root().join(page)).unwrap();
    let (_, rest) = text.split_once(&format!("{heading}\n")).unwrap();
    let section = rest.split(&format!("\n{end}")).next().unwrap();
    let mut commands = 0;
    for block in section.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) if !script.starts_with("integration/demo") => {
                drop(run(&mut shell(node, script)).success())
            }
            ("console", session) => {
                for step in format!("\n{session}").split("\n$ ").skip(1) {
                    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                    let printed = || run(&mut shell(node, command)).text();
                    let has_all =
                        |printed: &String| shown.lines().all(|line| printed.lines().any(|it| fits(line, it)));
                    // What only looks may be repeated until the agent has caught up.
                    if command.contains(" get ") || command.starts_with("manifestd status") {
                        eventually(&format!("{command} to print:\n{shown}"), printed, has_all);
                    } else {
                        let printed = printed();
                        assert!(has_all(&printed), "{command} printed:\n{printed}\nand not:\n{shown}");
                    }
                }
            }
            _ => continue,
        }
        commands += 1;
    }
    assert!(commands > 0, "{page} has no commands below {heading}");
}

fn fits(shown: &str, printed: &str) -> bool {
    let [shown, printed] = [shown, printed].map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut pieces = shown.split("...");
    let rest = printed.strip_prefix(pieces.next().unwrap());
    let rest = pieces.fold(rest, |rest, piece| Some(rest?.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.is_empty() || shown.ends_with("...")) || shown.is_empty()
}

fn shell(node: &Node, script: &str) -> Command {
    // The pages say `manifestd`, and the binary under test can have any name.
    let agent = node.dir.join("agent/manifestd");
    if !agent.exists() {
        std::fs::create_dir(node.dir.join("agent")).unwrap();
        std::os::unix::fs::symlink(agent_binary(), &agent).unwrap();
    }
    let folders = [agent, tools::kubectl(), tools::helm()].map(|it| it.with_file_name(""));
    let mut shell = node.cluster.command("/bin/bash".as_ref());
    shell
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(&*node.dir)
        .env("MANIFESTS", &node.manifests_dir)
        .env("STAGING", node.dir.join("staging"))
        .env("STICK", node.dir.join("stick"));
    shell.env(
        "PATH",
        std::env::join_paths(
            folders
                .into_iter()
                .chain([node.dir.join("bin")])
                .chain(std::env::split_paths(&programs::test_path())),
        )
        .unwrap(),
    );
    shell.env("MANIFESTD_STATE_DIR", &node.state_dir);
    shell
}

/// As `integration/demo` leaves it.
fn demo() -> Node {
    let node = Cluster::start().node();
    node.copy_in(&project_root().join("manifests/examples"), ".");
    node.remove("distribution");
    node.start(&[]);
    node.settle();
    node
}

#[test]
fn the_tutorial_does_what_it_shows() {
    let node = demo();
    follow(&node, "docs/guides/tutorial.md", ("# Tutorial", "Ctrl-C in the first"));
    assert!(!node.cluster.exists("ConfigMap default/shop"));
}

#[test]
fn the_readme_shows_real_output() {
    let cluster = Cluster::with_controllers();
    let node = cluster.running_node(&[]);
    node.settle();
    node.dir.write("site/shop.yaml", config_map("shop", "41"));
    run(&mut shell(&node, "manifestd deploy site --label v41")).success();
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "migrate", "image": "shop:42"}]});
    let job =
        object("batch/v1", "Job", "migrate", json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}));
    node.dir.write("site/migrate.yaml", yaml(&[job]));
    node.dir.write("site/shop.yaml", config_map("shop", "42"));
    std::thread::scope(|scope| {
        // Stands in for the kubelet.
        scope.spawn(|| {
            let pods = eventually("the Job's pod", || cluster.names("Pod default"), |pods| !pods.is_empty());
            let container = json!({"name": "migrate", "image": "shop:42", "imageID": "", "ready": false,
                "restartCount": 0, "state": {"terminated": {"exitCode": 1, "reason": "Error"}}});
            let status = json!({"status": {"phase": "Failed", "containerStatuses": [container]}});
            cluster.patch(&format!("Pod default/{}/status", pods[0]), status);
        });
        follow(&node, "README.md", ("# manifestd", "To try it"));
    });
    assert_eq!(cluster.field(&cm("shop"), "/data/key"), "41");
}

#[test]
fn the_page_on_upgrades_shows_real_output() {
    let (node, example) = (Cluster::start().node(), crate::layers::distribution());
    node.set_env("MANIFESTD_VENDOR_DIR", example.join("release-1"));
    node.copy_in(&example.join("site"), ".");
    node.start(&["--var=IMAGE=pause", "--var=METRICS_IMAGE=pause"]);
    wait_trouble(&node, "gateway", &["Deployment"]);
    std::os::unix::fs::symlink(example.join("release-2"), node.dir.join("release-2")).unwrap();
    follow(&node, "docs/guides/upgrades.md", ("## 1. Before: preflight", "## "));
}

#[test]
fn a_site_is_deployed_from_git_and_from_a_signed_archive() {
    require!(programs::are_installed(&["git", "ssh-keygen"]), "these how-tos need git and ssh-keygen");
    let node = Cluster::start().running_node(&[]);
    for folder in ["bin", "stick"] {
        std::fs::create_dir(node.dir.join(folder)).unwrap();
    }
    for program in ["git", "ssh-keygen"] {
        let found = programs::optional(program).get_program().to_owned();
        std::os::unix::fs::symlink(found, node.dir.join("bin").join(program)).unwrap();
    }
    let sh = |script: &str| run(&mut shell(&node, script)).success().stdout;
    let commit = "git -C site add .; git -C site -c user.name=test -c user.email=test@test commit -qm change";
    node.dir.write("site/app.yaml", config_map("app", "1"));
    sh(&format!("git init -q site; {commit}; git clone -q site $STAGING"));
    node.dir.write("site/app.yaml", config_map("app", "2"));
    sh(commit);
    follow(&node, "docs/guides/howto.md", ("### With git", "##"));
    assert_eq!(node.cluster.field(&cm("app"), "/data/key"), "2");
    node.cli(&["status"]).says(sh("git -C site describe --always").trim());

    node.dir.write("site/app.yaml", config_map("app", "3"));
    follow(&node, "docs/guides/howto.md", ("### From a USB stick", "##"));
    assert_eq!(node.cluster.field(&cm("app"), "/data/key"), "3");

    node.dir.write("site/app.yaml", config_map("app", "unsigned"));
    sh("tar -czf $STICK/site.tar.gz site static");
    let page = std::fs::read_to_string(project_root().join("docs/guides/howto.md")).unwrap();
    let script = page.split("```").find(|block| block.contains("-Y verify")).unwrap();
    assert_ne!(run(&mut shell(&node, script.trim_start_matches("sh"))).code, Some(0));
    assert_eq!(node.cluster.field(&cm("app"), "/data/key"), "3");
}

#[test]
fn the_how_tos_keep_what_they_should() {
    let node = demo();
    let (cluster, how_to) = (&node.cluster, |heading| follow(&node, "docs/guides/howto.md", (heading, "##")));
    let lasting =
        Lasting::new(cluster, ["Deployment hello/web", "ConfigMap hello/page", "ConfigMap hello/banner"]);
    run(Command::new("cp").arg("-R").arg(&node.manifests_dir).arg(node.dir.join("site"))).success();
    node.dir.write("site/new.yaml", config_map("new", "1"));
    node.dir.write("ci.kubeconfig", std::fs::read(cluster.kubeconfig()).unwrap());
    how_to("## Check in CI");
    assert!(!cluster.exists(&cm("new")));
    how_to("### With rsync");
    assert!(cluster.exists(&cm("new")));

    node.dir.write("site/newer.yaml", config_map("newer", "1"));
    how_to("### Without `deploy`");
    assert!(cluster.exists(&cm("newer")));

    how_to("## Make an emergency edit");
    cluster.wait_field("ConfigMap hello/page", "/data/index.html", "Hello from manifestd.");

    how_to("## Remove an add-on completely");
    cluster.wait_gone("CustomResourceDefinition greetings.example.manifestd.io");
    cluster.wait_gone("Addon kube-system/greetings");

    how_to("## Turn a manifest into a chart");
    let owner = cluster.field("Deployment hello/web", "/metadata/annotations/meta.helm.sh~1release-name");
    assert_eq!(owner, "web");

    how_to("## Hand a chart to Flux");
    assert!(!cluster.exists("HelmChart hello/banner"));
    let managers = cluster.field("ConfigMap hello/banner", "/metadata/managedFields");
    let managers: Vec<_> = managers.as_array().unwrap().iter().map(|entry| &entry["manager"]).collect();
    assert_eq!(managers, ["helm-controller"]);
    cluster.helm(&["status", "banner", "--namespace=hello"]).success().says("STATUS: deployed");
    lasting.check_for(A_WHILE);
}
