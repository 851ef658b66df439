//! A state directory that is full or read-only.

use manifestd_integration::*;

#[test]
fn a_full_disk_does_not_stop_applying() {
    require!(Disk::is_possible(), Disk::NEEDS);
    let disk = Disk::mount();
    let node = disk.node();
    let cluster = &node.cluster;
    // Too big for the room that the store has already taken.
    let padding =
        format!("# {}\n", std::iter::repeat_with(fastrand::alphanumeric).take(2 << 20).collect::<String>());
    let converge_on = |value: &str| {
        let chart = Chart::simple("app", "1.0.0").helm_chart("chart", json!({"set": {"key": value}}));
        node.write(
            "app.yaml",
            config_map(value, value) + &chart + if value == "first" { "" } else { &padding },
        );
        node.settle();
        assert_eq!(cluster.names("ConfigMap default"), ["chart", value]);
        assert_eq!(cluster.field("ConfigMap default/chart", "/data/key"), value);
    };
    disk.start_agent(&node, &[]);
    converge_on("first");

    disk.fill();
    converge_on("full");
    node.wait_log("No space left on device");
    node.stop();
    disk.start_agent(&node, &[]);
    converge_on("restarted");

    disk.free();
    converge_on("freed");
    node.stop();
    disk.start_agent(&node, &[]);
    converge_on("freed");
}

#[test]
fn the_store_is_used_again_once_its_disk_takes_writes() {
    require!(Disk::is_possible(), Disk::NEEDS);
    let disk = Disk::mount();
    let node = disk.node();
    std::fs::create_dir(&node.state_dir).unwrap();
    disk.remount("ro");
    disk.start_agent(&node, &[]);
    let applies = |value: &str| {
        node.write("app.yaml", config_map("app", &value.repeat(20_000)));
        node.cluster.wait_field("ConfigMap default/app", "/data/key", value.repeat(20_000));
    };
    let logged = |text: &str, times| wait_until(text, || node.log().matches(text).count() >= times);

    applies("a");
    logged("cannot use the state directory", 1);
    disk.remount("rw");
    logged("is usable again", 1);

    // Small values go through sled, and large ones into files.
    for (round, value) in [(2, "b"), (3, "")] {
        disk.fill();
        wait_until("the store to run out of space", || {
            node.write("other.yaml", config_map("other", &fastrand::u64(..).to_string().repeat(150)));
            applies(value);
            node.log().matches("cannot use the state directory").count() >= round
        });
        disk.free();
        logged("is usable again", round);
    }
    node.settle();
    node.stop();
}
