//! The two sides that a scenario runs on, and the notes that it takes.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use http::Method;
use manifestd::Settings;
use manifestd::host::{HelmProcess, HelmProgram};
use manifestd_integration::{Cluster, Options, PATIENCE, Scratch, Shared, tools};
use manifestd_simulator::api::{
    APPLY, Actor, ApiServer, JSON, JSON_PATCH, MERGE_PATCH, Reply, build_request,
};
use manifestd_simulator::helm::{ModelHelm, Repository, Transport};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, sleep};

use crate::objects;

/// The versions that the models stand for, whichever the other tests are told to use.
static CLUSTER: Shared<Cluster> = Shared::new(|| {
    let version = tools::KUBERNETES.into();
    Cluster::start_with(Options { version, controllers: true, audit: false, ..Options::default() })
});

/// Runs `scenario` in the new namespace `name` on both sides, and compares their notes.
pub fn conform(name: &'static str, scenario: impl Fn(&Side)) {
    let [model, real] = [Side::model, Side::real].map(|side| {
        let side = side(name);
        side.apply("test", &objects::namespace(name)).success();
        scenario(&side);
        side.notes.take()
    });
    assert!(!real.is_empty(), "the scenario noted nothing");
    let differing = model.iter().zip(&real).filter(|(model, real)| model != real);
    let report: Vec<_> = differing
        .map(|((what, model), (_, real))| format!("{what}\n  model: {model}\n  real:  {real}"))
        .collect();
    assert!(report.is_empty(), "the model differs:\n{}", report.join("\n"));
    assert_eq!(model.len(), real.len());
}

enum Server {
    Model(ApiServer),
    Real { cluster: Arc<Cluster>, _work_dir: Scratch },
}

pub struct Side {
    server: Server,
    pub namespace: &'static str,
    pub helm: Arc<dyn HelmProgram>,
    pub kubeconfig: String,
    pub runtime: Runtime,
    notes: RefCell<Vec<(String, Value)>>,
    /// The UIDs and versions that were seen, in order. A note has their places here instead.
    uids: RefCell<Vec<String>>,
    versions: RefCell<Vec<String>>,
}

/// Takes helm's requests straight to `api`.
pub fn direct(api: &ApiServer) -> Transport {
    let api = api.clone();
    Arc::new(move |request| std::future::ready(Ok(api.exchange(&Actor::Helm(0), request))).boxed())
}

impl Side {
    pub fn model(namespace: &'static str) -> Self {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let api = runtime.block_on(async { ApiServer::new() });
        runtime.spawn(api.clone().run_controllers());
        let helm = Arc::new(ModelHelm::new(direct(&api), Repository::default()));
        Self::new(Server::Model(api), namespace, helm, String::new(), runtime)
    }

    fn real(namespace: &'static str) -> Self {
        let (cluster, work_dir) = (CLUSTER.get(), Scratch::new("helm"));
        let mut settings = Settings::default();
        settings.helm_binary = Some(tools::helm_at(tools::HELM_4));
        let helm = Arc::new(HelmProcess::new(&settings, work_dir.to_path_buf()));
        let kubeconfig = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self::new(Server::Real { cluster, _work_dir: work_dir }, namespace, helm, kubeconfig, runtime)
    }

    fn new(
        server: Server,
        namespace: &'static str,
        helm: Arc<dyn HelmProgram>,
        kubeconfig: String,
        runtime: Runtime,
    ) -> Self {
        let (notes, uids, versions) = Default::default();
        Self { server, namespace, helm, kubeconfig, runtime, notes, uids, versions }
    }

    /// `None` on the real side.
    pub fn model_api(&self) -> Option<&ApiServer> {
        match &self.server {
            Server::Model(api) => Some(api),
            Server::Real { .. } => None,
        }
    }

    pub fn exchange(&self, request: http::Request<Bytes>) -> Answer<'_> {
        let (code, body) = match &self.server {
            Server::Model(api) => {
                let _clock = self.runtime.enter();
                api.exchange(&Actor::Operator, request)
            }
            Server::Real { cluster, .. } => {
                let reply = cluster.exchange(request.map(Vec::from)).unwrap();
                (reply.status, reply.body)
            }
        };
        Answer { side: self, code, body }
    }

    pub fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Answer<'_> {
        self.exchange(build_request(method, path, content_type, body))
    }

    /// The collection of the kind of `object`, in its namespace or else in the scenario's.
    pub fn collection(&self, object: &Value) -> String {
        let (api_version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let root = if api_version == "v1" { "/api/v1".into() } else { format!("/apis/{api_version}") };
        let plural = format!("{}s", kind.to_lowercase());
        if matches!(kind, "Namespace" | "CustomResourceDefinition") {
            return format!("{root}/{plural}");
        }
        format!(
            "{root}/namespaces/{}/{plural}",
            object["metadata"]["namespace"].as_str().unwrap_or(self.namespace)
        )
    }

    pub fn path(&self, object: &Value) -> String {
        format!("{}/{}", self.collection(object), object["metadata"]["name"].as_str().unwrap())
    }

    pub fn read(&self, path: &str) -> Answer<'_> {
        self.send(Method::GET, path, JSON, &Value::Null)
    }

    pub fn get(&self, object: &Value) -> Answer<'_> {
        self.read(&self.path(object))
    }

    pub fn create(&self, manager: &str, object: &Value) -> Answer<'_> {
        self.send(Method::POST, &format!("{}?fieldManager={manager}", self.collection(object)), JSON, object)
    }

    pub fn replace(&self, manager: &str, object: &Value) -> Answer<'_> {
        self.send(Method::PUT, &format!("{}?fieldManager={manager}", self.path(object)), JSON, object)
    }

    /// Forced.
    pub fn apply(&self, manager: &str, object: &Value) -> Answer<'_> {
        self.apply_with(&format!("fieldManager={manager}&force=true"), object)
    }

    pub fn apply_with(&self, query: &str, object: &Value) -> Answer<'_> {
        self.send(Method::PATCH, &format!("{}?{query}", self.path(object)), APPLY, object)
    }

    /// A JSON patch if `patch` is a list, else a merge patch.
    pub fn patch(&self, manager: &str, object: &Value, patch: Value) -> Answer<'_> {
        self.patch_at(manager, &self.path(object), patch)
    }

    pub fn patch_at(&self, manager: &str, path: &str, patch: Value) -> Answer<'_> {
        let content_type = if patch.is_array() { JSON_PATCH } else { MERGE_PATCH };
        self.send(Method::PATCH, &format!("{path}?fieldManager={manager}"), content_type, &patch)
    }

    pub fn delete(&self, object: &Value) -> Answer<'_> {
        self.delete_with(object, json!({}))
    }

    pub fn delete_with(&self, object: &Value, mut options: Value) -> Answer<'_> {
        options["propagationPolicy"] = "Background".into();
        self.send(Method::DELETE, &self.path(object), JSON, &options)
    }

    /// The events of the first second of a watch. `path` has a query.
    pub fn events(&self, path: &str, accept: &str) -> Vec<Value> {
        let request = accepting(&format!("{path}&watch=true&timeoutSeconds=1"), accept);
        let text = match &self.server {
            Server::Model(api) => self.runtime.block_on(async {
                let Reply::Watch(watch) = api.handle(&Actor::Operator, request) else { panic!("{path}") };
                String::from_utf8(watch.collect::<Vec<_>>().await.concat()).unwrap()
            }),
            Server::Real { .. } => {
                // A consistent list waits for the server's cache, which feeds the watch.
                self.read(path.split('?').next().unwrap()).success();
                match self.exchange(request).success() {
                    Value::String(lines) => lines,
                    only_event => only_event.to_string(),
                }
            }
        };
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits until the answer at `path` is as `wanted`.
    pub async fn until(&self, path: &str, wanted: impl Fn(&Answer) -> bool) -> Answer<'_> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answer = self.read(path);
            if wanted(&answer) {
                return answer;
            }
            assert!(Instant::now() < deadline, "{path} is still {}", answer.body);
            sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn wait(&self, path: &str, wanted: impl Fn(&Answer) -> bool) -> Answer<'_> {
        self.runtime.block_on(self.until(path, wanted))
    }

    pub fn wait_gone(&self, object: &Value) {
        self.wait(&self.path(object), |answer| answer.code == 404);
    }

    /// Applies a CRD of `objects::crd`, and waits until it is served.
    pub fn establish(&self, crd: &Value) {
        self.apply("test", crd).success();
        self.wait(&format!("/apis/{}/v1", crd["spec"]["group"].as_str().unwrap()), |answer| {
            answer.code == 200
        });
        self.wait(&format!("/apis/{}/v1/widgets", crd["spec"]["group"].as_str().unwrap()), |answer| {
            answer.code == 200
        });
    }

    pub fn note(&self, what: &str, seen: impl Into<Value>) {
        let mut seen = seen.into();
        self.generalize(&mut seen);
        self.notes.borrow_mut().push((what.into(), seen));
    }

    /// Replaces what differs from cluster to cluster. Equal UIDs stay equal, and so do versions.
    fn generalize(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.generalize(item)),
            Value::Object(map) => {
                for (name, field) in map {
                    // Their order depends on the second in which each was written.
                    if let ("managedFields", Some(entries)) = (name.as_str(), field.as_array_mut()) {
                        entries.sort_by_key(|entry| format!("{} {}", entry["manager"], entry["operation"]));
                    }
                    // The real server validates metadata twice.
                    if let ("causes", Some(causes)) = (name.as_str(), field.as_array_mut()) {
                        causes.dedup();
                    }
                    match (name.as_str(), field.as_str()) {
                        ("uid", Some(uid)) => *field = place_in(&self.uids, uid).into(),
                        ("resourceVersion", Some(version)) => {
                            *field = place_in(&self.versions, version).into()
                        }
                        ("time" | "creationTimestamp" | "deletionTimestamp", Some(_)) => {
                            *field = "TIME".into()
                        }
                        _ => self.generalize(field),
                    }
                }
            }
            Value::String(text) => {
                for uid in self.uids.borrow().iter() {
                    *text = text.replace(uid, "UID");
                }
            }
            _ => {}
        }
    }
}

fn place_in(seen: &RefCell<Vec<String>>, text: &str) -> usize {
    let mut seen = seen.borrow_mut();
    seen.iter().position(|known| known == text).unwrap_or_else(|| {
        seen.push(text.into());
        seen.len() - 1
    })
}

pub fn accepting(path: &str, accept: &str) -> http::Request<Bytes> {
    http::Request::get(path).header("accept", accept).body(Bytes::new()).unwrap()
}

pub struct Answer<'a> {
    side: &'a Side,
    pub code: u16,
    pub body: Value,
}

impl Answer<'_> {
    #[track_caller]
    pub fn success(self) -> Value {
        assert!(self.code < 300, "{}", self.body);
        self.body
    }

    /// Notes all of it. Returns the body.
    pub fn note(self, what: &str) -> Value {
        self.side.note(what, json!([self.code, self.body]));
        self.body
    }

    /// Notes the code, and the fields at these JSON pointers. Returns the body.
    pub fn note_only(self, what: &str, pointers: &[&str]) -> Value {
        let fields: Vec<_> = pointers.iter().map(|pointer| self.body.pointer(pointer)).collect();
        self.side.note(what, json!([self.code, fields]));
        self.body
    }

    /// For a refusal whose message quotes what differs from cluster to cluster, or has advice that the model lacks.
    pub fn note_refusal(self, what: &str, words: &str) {
        assert!(self.body["message"].as_str().is_some_and(|it| it.contains(words)), "{what}: {}", self.body);
        let details = [
            "/reason",
            "/details/kind",
            "/details/name",
            "/details/causes/0/reason",
            "/details/causes/0/field",
        ];
        self.note_only(what, &details);
    }
}
