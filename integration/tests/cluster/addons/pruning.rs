//! What is deleted, and above all what is not.

use std::fs;

use super::*;

#[test]
fn a_removed_file_keeps_its_objects_and_says_so() {
    let node = running(&[]);
    apply(&node, "kept", config_map("kept", "1"));
    node.remove("kept.yaml");
    node.cluster.wait_not_ready(&addon("kept"), "manifestd prune kept");
    drain(&node);
    assert!(node.cluster.exists(&cm("kept")));
    // With neither a file nor objects, the Addon goes.
    node.cluster.delete(&cm("kept"));
    node.cluster.wait_gone(&addon("kept"));
}

#[test]
fn a_removed_file_is_pruned_on_request_and_a_zero_byte_file_only_by_name() {
    let node = running(&["--on-file-removal", "prune"]);
    apply(&node, "gone", config_map("gone", "1"));
    apply(&node, "zeroed", config_map("zeroed", "1"));
    node.write_in_place("zeroed.yaml", "");
    node.remove("gone.yaml");
    node.cluster.wait_gone(&addon("gone"));
    node.cluster.wait_not_ready(&addon("zeroed"), "leave a comment in it");
    assert!(!node.cluster.exists(&cm("gone")) && node.cluster.exists(&cm("zeroed")));
    node.cli(&["prune", "zeroed", "--yes"]).success();
    assert!(!node.cluster.exists(&cm("zeroed")));
}

#[test]
fn a_file_of_comments_prunes_and_a_zero_byte_file_does_not() {
    let node = running(&[]);
    apply(&node, "blanked", document(deployment("blanked")));
    apply(&node, "truncated", config_map("truncated", "1"));
    node.write_in_place("truncated.yaml", "");
    node.cluster.wait_not_ready(&addon("truncated"), "is empty");
    apply(&node, "blanked", "# retired\n");
    assert!(!node.cluster.exists("Deployment default/blanked"));
    assert!(node.cluster.exists(&cm("truncated")));
    node.cluster.wait_event(&addon("blanked"), "DeletingManifest");
}

#[test]
fn disabling_deletes_by_inventory_whatever_the_file_says_now() {
    let node = node();
    node.write(
        "unused.yaml",
        document(namespace("unused")) + &config_map("unused", "1") + &document(service("unused")),
    );
    node.write("retired/old.yaml", config_map("retired", "1"));
    node.once(&[]).success();
    node.write("unused.yaml", document(namespace("unused")));
    node.remove("retired/old.yaml");
    node.once(&["--disable", "unused,retired"]).success();
    for gone in [&cm("unused"), "Service default/unused", &cm("retired"), &addon("old")] {
        assert!(!node.cluster.exists(gone), "{gone}");
    }
    assert!(is_alive(&node.cluster, "Namespace unused"));
    node.cluster.wait_not_ready(&addon("unused"), "Namespace unused: kept");
    assert!(node.path("unused.yaml").exists());
}

#[test]
fn an_empty_missing_or_dangling_source_deletes_nothing_until_the_operator_says_so() {
    let flags = ["--on-file-removal", "prune"];
    let node = lone_node();
    let elsewhere = node.dir.join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    fs::write(elsewhere.join("behind-link.yaml"), config_map("behind-link", "1")).unwrap();
    std::os::unix::fs::symlink(&elsewhere, node.path("link")).unwrap();
    node.write("dns.yaml", config_map("dns", "1"));
    node.once(&flags).success();
    fs::remove_dir_all(&elsewhere).unwrap();
    node.once(&flags).success();
    fs::remove_dir_all(&node.manifests_dir).unwrap();
    node.once(&flags).exits(1).says("cannot be read");
    fs::create_dir_all(node.path("still-empty")).unwrap();
    node.once(&flags).success();
    // The directory fills again, without the old files.
    node.start(&flags);
    drain(&node);
    assert!(node.cluster.exists(&cm("dns")) && node.cluster.exists(&cm("behind-link")));
    node.cli(&["prune", "dns", "--yes"]).success();
    node.cluster.wait_gone(&cm("dns"));
    assert!(node.cluster.exists(&cm("behind-link")));
}

#[test]
fn a_directory_on_another_device_deletes_nothing() {
    use std::os::unix::fs::MetadataExt;
    let node = node();
    let device = |path: &std::path::Path| fs::metadata(path).map(|meta| meta.dev()).ok();
    let bases = ["/dev/shm", "/var/tmp"].map(std::path::Path::new);
    let base =
        bases.into_iter().find(|base| device(base).is_some() && device(base) != device(&node.manifests_dir));
    require!(base.is_some(), "no second file system");
    node.write("mounted.yaml", config_map("mounted-a", "1") + &config_map("mounted-b", "1"));
    node.write("unmounted.yaml", config_map("unmounted", "1"));
    node.once(&[]).success();
    let other = tempfile::tempdir_in(base.unwrap()).unwrap();
    fs::write(other.path().join("mounted.yaml"), config_map("mounted-a", "1")).unwrap();
    node.once(&["--on-file-removal", "prune", "--manifests-dir", other.path().to_str().unwrap()]).success();
    assert!(node.cluster.exists(&cm("mounted-b")) && node.cluster.exists(&cm("unmounted")));
    wait_message(&node.cluster, "mounted", "another device");
}

#[test]
fn an_object_moves_between_files_with_its_uid() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let moving = document(claim("moving")) + &config_map("moving", "1");
    let (a, b) = (config_map("stays-a", "1"), config_map("stays-b", "1"));
    apply(&node, "move-a", a.clone() + &moving);
    let uids = || (cluster.uid("PersistentVolumeClaim default/moving"), cluster.uid(&cm("moving")));
    let before = uids();
    // Dropped first, added second.
    node.write("move-a.yaml", &a);
    apply(&node, "move-b", b.clone() + &moving);
    wait_applied(cluster, "move-a", &a);
    // Added first, which clashes until it is dropped.
    node.write("move-a.yaml", a.clone() + &moving);
    cluster.wait_not_ready(&addon("move-a"), "move-b.yaml declares it too");
    node.write("move-b.yaml", &b);
    wait_applied(cluster, "move-a", a.clone() + &moving);
    node.rename("move-a.yaml", "move-c.yaml");
    cluster.wait_gone(&addon("move-a"));
    drain(&node);
    assert_eq!(uids(), before);
    assert!(cluster.events(&addon("move-c")).iter().all(|event| event["type"] == "Normal"));
    apply(&node, "move-c", a);
    assert!(!cluster.exists(&cm("moving")));
}

#[test]
fn a_prune_is_held_while_an_unclear_file_mentions_the_name() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let names = ["in-broken", "in-skipped", "in-open"];
    apply(&node, "holder", names.map(|name| config_map(name, "1")).concat() + &config_map("in-none", "1"));
    node.write("held-broken.yaml", config_map("in-broken", "1") + "  bad: [\n");
    node.write("held-skipped.yaml.skip", "");
    node.write("held-skipped.yaml", "# in-skipped moves here\n");
    let mut open = fs::File::create(node.path("held-open.yaml")).unwrap();
    std::io::Write::write_all(&mut open, b"# in-open\n").unwrap();
    apply(&node, "holder", "# all moved\n");
    assert!(!cluster.exists(&cm("in-none")));
    assert!(names.iter().all(|name| cluster.exists(&cm(name))));
    wait_message(cluster, "holder", "held-broken.yaml");
    drop(open);
    node.remove("held-broken.yaml");
    node.remove("held-skipped.yaml.skip");
    names.iter().for_each(|name| cluster.wait_gone(&cm(name)));
}

#[test]
fn protected_kinds_stay_and_so_does_a_namespace_that_is_needed() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let inside = document(object("v1", "ConfigMap", "inside", json!({"metadata": {"namespace": "needed"}})));
    let dropped = [
        annotated(namespace("needed"), "prune", "true"),
        namespace("guarded"),
        claim("guarded"),
        crd("guarded.test"),
        annotated(data("pinned", json!({})), "prune", "false"),
        annotated(claim("expendable"), "prune", "true"),
    ];
    apply(&node, "guarded", dropped.map(document).concat() + &inside);
    let addon = apply(&node, "guarded", &inside);
    cluster.wait_gone("PersistentVolumeClaim default/expendable");
    let kept = [
        "Namespace needed",
        "Namespace guarded",
        "PersistentVolumeClaim default/guarded",
        "CustomResourceDefinition widgets.guarded.test",
        "ConfigMap default/pinned",
    ];
    for object in kept {
        assert!(is_alive(cluster, object), "{object}");
        assert!(addon["status"]["notes"].to_string().contains(object), "{object}: {addon}");
    }
    apply(&node, "guarded", "# nothing needs it\n");
    assert!(!is_alive(cluster, "Namespace needed"));
    cluster.patch("Namespace guarded", json!({"metadata": {"annotations": {"manifestd.io/prune": "true"}}}));
    wait_until("the namespace to be deleted", || !is_alive(cluster, "Namespace guarded"));
}

#[test]
fn nothing_is_pruned_until_the_rest_has_applied() {
    let node = running(&[]);
    apply(&node, "rest", config_map("rest-old", "1"));
    node.write("rest.yaml", document(data("rest-new", json!({"key": 1}))));
    node.cluster.wait_not_ready(&addon("rest"), "rest-old: not pruned");
    drain(&node);
    assert!(node.cluster.exists(&cm("rest-old")));
    apply(&node, "rest", config_map("rest-new", "1"));
    assert!(!node.cluster.exists(&cm("rest-old")));
}

#[test]
fn copied_marks_prove_nothing() {
    let node = node();
    node.write("marks.yaml", config_map("marks", "1"));
    node.once(&[]).success();
    let mut copy = node.cluster.object(&cm("marks"));
    node.cluster.delete(&cm("marks"));
    (copy["metadata"]["resourceVersion"], copy["metadata"]["uid"]) = (Value::Null, Value::Null);
    node.cluster.create(copy.clone());
    copy["metadata"]["name"] = "marks-copy".into();
    node.cluster.create(copy);
    node.write("marks.yaml", "# dropped\n");
    node.once(&[]).success();
    assert!(node.cluster.exists(&cm("marks")) && node.cluster.exists(&cm("marks-copy")));
}

#[test]
fn a_borrowed_object_is_released_and_one_that_kubectl_applied_is_pruned() {
    let node = running(&[]);
    let cluster = &node.cluster;
    cluster.create_as("an-operator", data("borrowed", json!({"theirs": "1", "key": "0"})));
    cluster.create_as("kubectl-client-side-apply", data("inherited", json!({"key": "0"})));
    apply(&node, "lent", config_map("borrowed", "1") + &config_map("inherited", "1"));
    apply(&node, "lent", "# dropped\n");
    let released = cluster.object(&cm("borrowed"));
    assert_eq!(released["data"], json!({"theirs": "1", "key": "1"}));
    assert!(!released["metadata"].to_string().contains("manifestd"), "{released}");
    assert!(!cluster.exists(&cm("inherited")));
}

#[test]
fn a_kind_that_is_gone_counts_as_pruned_and_a_failed_discovery_does_not() {
    let node = node();
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    cluster.apply(document(crd("gone.test")) + &document(crd("away.test")));
    node.write("kinds.yaml", document(widget("gone.test", "w")) + &document(widget("away.test", "w")));
    node.once(&[]).success();
    cluster.delete("CustomResourceDefinition widgets.gone.test");
    cluster.wait_gone("CustomResourceDefinition widgets.gone.test");
    node.write("kinds.yaml", "# dropped\n");
    proxy.inject_when(Fault::Status(503), |request| request.path.starts_with("/apis/away.test"));
    node.connect_through(&proxy);
    node.start(&[]);
    cluster.wait_not_ready(&addon("kinds"), "cannot be pruned");
    cluster.wait_field(&addon("kinds"), "/status/objects", 1);
    assert!(cluster.exists(&widget_path("away.test", "w")));
    proxy.heal();
    cluster.wait_gone(&widget_path("away.test", "w"));
    cluster.wait_ready(&addon("kinds"));
}

#[test]
fn a_skipped_file_and_its_objects_are_left_alone() {
    let node = running(&["--on-file-removal", "prune"]);
    let cluster = &node.cluster;
    apply(&node, "skipped", config_map("skipped", "1"));
    node.write("skipped.yaml.skip", "");
    cluster.wait_not_ready(&addon("skipped"), "skipped.yaml.skip");
    cluster.patch(&cm("skipped"), json!({"data": {"key": "edited"}}));
    node.write("skipped.yaml", config_map("skipped", "2"));
    drain(&node);
    node.remove("skipped.yaml");
    drain(&node);
    assert_eq!(cluster.field(&cm("skipped"), "/data/key"), "edited");
    node.write("skipped.yaml", config_map("skipped", "2"));
    node.remove("skipped.yaml.skip");
    cluster.wait_field(&cm("skipped"), "/data/key", "2");
    // Disable beats skip, and the status says which holds.
    node.write("skipped.yaml.skip", "");
    node.restart(&["--disable", "skipped"]);
    cluster.wait_gone(&cm("skipped"));
    node.wait_log("pruned ConfigMap default/skipped");
}

#[test]
fn what_is_pinned_or_taken_by_helm_stays_and_a_create_only_object_moves() {
    let node = running(&[]);
    let cluster = &node.cluster;
    let once = |name| annotated(data(name, json!({})), "create-only", "true");
    apply(
        &node,
        "pins",
        document(once("pinned-late")) + &document(once("moves-once")) + &config_map("helm-took", "1"),
    );
    cluster.patch_as(
        "helm",
        &cm("helm-took"),
        json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "x"}}}),
    );
    node.write("pins-2.yaml", document(once("moves-once")));
    apply(&node, "pins", document(annotated(once("pinned-late"), "prune", "false")));
    cluster.wait_ready(&addon("pins-2"));
    node.write("pins-2.yaml", "# dropped\n");
    apply(&node, "pins", "# dropped\n");
    cluster.wait_gone(&cm("moves-once"));
    assert!(cluster.exists(&cm("pinned-late")) && cluster.exists(&cm("helm-took")));
}

#[test]
fn a_directory_that_was_empty_before_the_server_answered_deletes_nothing() {
    let node = node();
    node.write("slow-mount.yaml", config_map("slow-mount", "1"));
    node.once(&[]).success();
    node.remove("slow-mount.yaml");
    node.remove(".keep");
    fs::remove_file(&node.kubeconfig).unwrap();
    node.start(&["--on-file-removal", "prune"]);
    // Only a daemon that has read its directory answers a wait.
    wait_until("the empty directory to be seen", || {
        node.cli(&["wait", "--timeout", "1s"]).text().contains("timed out")
    });
    node.write("first-to-arrive.yaml", "# nothing\n");
    node.connect();
    drain(&node);
    assert!(node.cluster.exists(&cm("slow-mount")));
}

#[test]
fn the_new_checksum_is_not_ready_before_its_prune() {
    let node = node();
    let (cluster, proxy) = (&node.cluster, node.cluster.proxy());
    node.connect_through(&proxy);
    node.write("late-prune.yaml", config_map("late-prune", "1"));
    node.once(&[]).success();
    // Without its Lease the node makes no pass, so its first comes when the prune is already due.
    proxy.inject_when(Fault::Status(500), |request| request.is_write() && request.path.contains("/leases"));
    node.write("late-prune.yaml", "# nothing\n");
    node.start(&[]);
    wait_until("some seconds of trying", || proxy.hits() > 5);
    proxy.heal();
    proxy.inject_when(Fault::Hold, |request| request.method == "DELETE");
    let saved = cluster.wait_field(&addon("late-prune"), "/spec/checksum", sha256("# nothing\n"));
    assert_ne!(condition(&saved, "Ready")["status"], "True");
}
