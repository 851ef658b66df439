//! One test's file, which holds its objects either plainly or as a chart.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::common::*;

pub struct Form {
    via: Via,
    helm: &'static str,
}

pub fn file() -> Form {
    Form { via: Via::File, helm: tools::HELM_4 }
}

pub fn helm3() -> Form {
    Form { via: Via::Chart, helm: tools::HELM_3 }
}

pub fn helm4() -> Form {
    Form { via: Via::Chart, helm: tools::HELM_4 }
}

/// An agent and cluster for each version of Helm.
static AGENTS: Shared<[OnceLock<Arc<Node>>; 2]> = Shared::new(Default::default);

pub struct App {
    pub node: Arc<Node>,
    pub via: Via,
    /// Of the file and the chart, and of most objects.
    pub name: String,
    _agents: Option<Arc<[OnceLock<Arc<Node>>; 2]>>,
}

impl Deref for App {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.node.cluster
    }
}

impl App {
    /// Not for tests that need a prune: a neighbour's failing chart may hold it, and its `wait` hastens it.
    pub fn shared(form: Form) -> Self {
        let agents = AGENTS.get();
        let slot = &agents[usize::from(form.helm == tools::HELM_4)];
        let node = slot.get_or_init(|| start(node_with(&Cluster::start(), form.helm))).clone();
        Self { _agents: Some(agents), ..Self::on(node, form.via) }
    }

    /// With a cluster and an agent of its own.
    pub fn alone(form: Form) -> Self {
        Self::on(start(node_with(&Cluster::start(), form.helm)), form.via)
    }

    /// Alone, on a cluster that makes pods and collects garbage.
    pub fn controllers(form: Form) -> Self {
        Self::on(start(node_with(&Cluster::with_controllers(), form.helm)), form.via)
    }

    fn on(node: Arc<Node>, via: Via) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(100);
        Self { node, via, name: format!("app{}", NEXT.fetch_add(1, Ordering::Relaxed)), _agents: None }
    }

    /// Another file for the same agent.
    pub fn neighbour(&self, via: Via) -> Self {
        Self::on(self.node.clone(), via)
    }

    /// `Kind default/NAME`.
    pub fn own(&self, kind: &str) -> String {
        format!("{kind} default/{}", self.name)
    }

    pub fn write(&self, objects: &[Value]) {
        write(&self.node, &self.name, &self.via.wrap(&self.name, objects));
    }

    #[track_caller]
    pub fn put(&self, objects: &[Value]) {
        self.put_plain(&self.via.wrap(&self.name, objects));
    }

    /// For content that is not to be wrapped in a chart, such as a HelmChart.
    #[track_caller]
    pub fn put_plain(&self, content: &[Value]) {
        put(&self.node, &self.name, content);
    }

    #[track_caller]
    pub fn wait_trouble(&self, words: &[&str]) -> String {
        wait_trouble(&self.node, &self.name, words)
    }

    #[track_caller]
    pub fn diff(&self, objects: &[Value]) -> BTreeMap<String, Value> {
        diff(&self.node, &self.name, &self.via.wrap(&self.name, objects))
    }

    /// Asserts that `diff` expects no failure, and returns its changes.
    #[track_caller]
    pub fn diff_applies(&self, objects: &[Value]) -> BTreeMap<String, Value> {
        let changes = self.diff(objects);
        assert!(changes.values().all(|change| change["action"] != "fail"), "{changes:?}");
        changes
    }

    /// A merge patch, or a JSON patch if it is an array.
    #[track_caller]
    pub fn by_hand(&self, object: &str, patch: Value) {
        self.patch_as("kubectl-edit", object, patch);
    }

    pub fn revisions(&self) -> Vec<String> {
        revisions(self, &self.name)
    }
}

fn start(node: Node) -> Arc<Node> {
    node.start(&[]);
    node.settle();
    node.into()
}
