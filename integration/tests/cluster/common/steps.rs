//! Starting agents, changing their files, and checking that objects last.

use std::time::Duration;

use manifestd_integration::*;

use super::yaml;

/// Long enough for a pass that should not happen, and for the tests' usual prune delay to run out.
pub const A_WHILE: Duration = Duration::from_secs(2);

/// A node that is not started. It runs this version of Helm.
pub fn node_with(cluster: &Cluster, helm: &str) -> Node {
    let node = cluster.node();
    node.set_env("MANIFESTD_HELM_BINARY", tools::helm_at(helm));
    // Keeps the directory from being wholly empty.
    node.write(".keep", "");
    node
}

/// Makes the node delete nothing within a test's time, unless `wait` or `--once` ends the delay.
pub fn delay_prunes(node: &Node) {
    node.set_env("MANIFESTD_PRUNE_DELAY", "4m");
}

/// Writes `NAME.yaml`.
pub fn write(node: &Node, name: &str, objects: &[Value]) {
    node.write(format!("{name}.yaml"), yaml(objects));
}

/// Writes `NAME.yaml`, and waits until it and its charts are Ready. That ends the prune delay.
#[track_caller]
pub fn put(node: &Node, name: &str, objects: &[Value]) {
    write(node, name, objects);
    wait(node, name);
}

#[track_caller]
pub fn wait(node: &Node, name: &str) {
    node.cli(&["wait", "--timeout", "60s", &format!("addon/{name}")]).success();
}

/// Objects that must be neither deleted nor made anew.
pub struct Lasting {
    cluster: Cluster,
    uids: Vec<(String, String)>,
}

impl Lasting {
    #[track_caller]
    pub fn new(cluster: &Cluster, objects: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let uids = objects.into_iter().map(Into::into).map(|object| (cluster.uid(&object), object));
        Self { cluster: cluster.clone(), uids: uids.collect() }
    }

    fn lost(&self) -> Vec<&String> {
        let lasts = |uid: &str, object| {
            let metadata = self.cluster.field(object, "/metadata");
            metadata["uid"] == uid && metadata["deletionTimestamp"].is_null()
        };
        self.uids.iter().filter(|(uid, object)| !lasts(uid, object)).map(|(_, object)| object).collect()
    }

    #[track_caller]
    pub fn check(&self) {
        let lost = self.lost();
        assert!(lost.is_empty(), "deleted or made anew: {lost:?}");
    }

    #[track_caller]
    pub fn check_for(&self, period: Duration) {
        holds_for(period, "that nothing is deleted or made anew", || self.lost(), Vec::is_empty);
    }
}

/// Asserts that nobody writes to these objects for a while.
#[track_caller]
pub fn assert_at_rest(cluster: &Cluster, objects: &[String]) {
    let version = |object: &String| cluster.object(object)["metadata"]["resourceVersion"].take();
    let versions = || objects.iter().map(version).collect::<Vec<_>>();
    let before = versions();
    holds_for(A_WHILE, &format!("that nobody writes to {objects:?}"), versions, |now| *now == before);
}
