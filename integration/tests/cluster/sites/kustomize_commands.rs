use super::*;

fn write_tree(dir: &Scratch, value: &str) {
    dir.write("tree/base/kustomization.yaml", "resources: [a.yaml]\n");
    dir.write("tree/base/a.yaml", config_map("a", value));
    dir.write("tree/prod/kustomization.yaml", "namePrefix: prod-\nresources: [../base]\n");
    dir.write("tree/prod/unlisted.yaml", config_map("unlisted", "1"));
}

#[test]
fn check_and_render_build_a_folder() {
    let dir = Scratch::new("kustomize");
    write_tree(&dir, "%{A}%");
    for path in ["tree", "tree/prod", "tree/prod/", "tree/prod/kustomization.yaml"] {
        let output = offline(&dir, &["render", path, "--var", "A=filled"])
            .success()
            .says("name: prod-a")
            .says("filled");
        assert_eq!(output.stdout.matches("kind: ConfigMap").count(), 1, "{path}: {}", output.stdout);
    }
    offline(&dir, &["check", "tree"]).success().says("nothing fills %{A}%").says("1 file, 1 object");
    offline(&dir, &["check", "tree", "--kustomize-binary", "./absent"]).exits(1).says("install kustomize");

    dir.write("tree/base/a.yaml", "apiVersion: v1\nkind: [\n");
    offline(&dir, &["check", "tree"]).exits(1).says("../base/a.yaml: line ");
    for kustomization in [
        "secretGenerator: [{name: a, literals: [hunter2-without-a-name]}]",
        "secretGenerator: [{name: a, literals: [a=hunter2-one, a=hunter2-two]}]",
        "patches: [{patch: '{apiVersion: v1, kind: Secret, stringData: {a: hunter2-patch}}'}]",
    ] {
        dir.write("tree/prod/kustomization.yaml", kustomization);
        let said = offline(&dir, &["check", "tree/prod"]).exits(1).says("kustomize build failed").text();
        assert!(!said.contains(MARK), "{said}");
    }
}

#[test]
fn diff_shows_what_a_build_would_change() {
    let node = Cluster::start().node();
    write_tree(&node.dir, "one");
    let tree = node.dir.join("tree");
    node.copy_in(&tree, ".");
    node.start(&[]);
    node.settle();
    node.cli(&["diff", "--tree", arg(&tree)]).success();

    write_tree(&node.dir, "two");
    let prod = tree.join("prod");
    for args in [&["diff", "--tree", arg(&tree)][..], &["diff", arg(&tree)], &["diff", arg(&prod)]] {
        node.cli(args).exits(1).says("prod (addon prod)").says("+   key: two").says("1 to change");
    }
    node.cli(&["diff", arg(&node.path("base/a.yaml"))]).exits(1).says("is part of the kustomization prod");
}

#[test]
fn endless_output_is_refused_under_a_memory_cap() {
    let dir = Scratch::new("kustomize");
    write_tree(&dir, "one");
    let endless = dir.write("endless", "#!/bin/sh\nexec /bin/cat /dev/urandom\n");
    std::fs::set_permissions(&endless, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut capped = std::process::Command::new("prlimit");
    capped
        .arg("--data=300000000")
        .arg(agent_binary())
        .args(["check", "tree", "--kustomize-binary"])
        .arg(endless);
    run(capped.current_dir(&*dir)).exits(1).says("printed more than the limit of 64 MiB");
}
