//! A validating admission webhook on loopback.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::http::{Response, Server};
use crate::{Cluster, wait_until};

type Judge = Box<dyn Fn(&Value) -> Option<String> + Send>;

/// Sees every create, update and delete of some resources. It admits all until told otherwise.
pub struct Webhook {
    cluster: Cluster,
    name: String,
    judge: Arc<Mutex<Option<Judge>>>,
    _server: Server,
}

const PROBE: &str = "webhook-probe";

impl Webhook {
    /// `resources` are plurals of any group, such as `configmaps`. Returns once the API server calls it.
    pub fn start(cluster: &Cluster, resources: &[&str]) -> Self {
        let judge = Arc::new(Mutex::new(None::<Judge>));
        let name = format!("hook-{:08x}", fastrand::u32(..));
        let (current, probe) = (judge.clone(), format!("{PROBE}-{name}"));
        let probe_object = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": probe},
            "template": {"spec": {"containers": [{"name": "c", "image": "none"}]}}});
        let server = Server::start(Some(cluster.pki().server_tls(false)), move |request| {
            let mut review: Value = serde_json::from_slice(&request.body).unwrap_or_default();
            let request = review["request"].take();
            let refusal = match request["name"].as_str() {
                Some(name) if name.starts_with(PROBE) => (name == probe).then(|| PROBE.to_owned()),
                _ => current.lock().as_ref().and_then(|judge| judge(&request)),
            };
            review["response"] =
                json!({"uid": request["uid"], "allowed": refusal.is_none(), "status": {"message": refusal}});
            Response::json(200, &review)
        });
        let resources = [resources, &["podtemplates"]].concat();
        cluster.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": "reject.manifestd.test",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": server.url, "caBundle": cluster.pki().ca_base64()},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": resources,
                    "operations": ["CREATE", "UPDATE", "DELETE"]}],
            }],
        }));
        wait_until("the API server to call the webhook", || {
            let reply =
                cluster.request("POST", "/api/v1/namespaces/default/podtemplates?dryRun=All", &probe_object);
            reply.body["message"].as_str().is_some_and(|message| message.contains(PROBE))
        });
        Self { cluster: cluster.clone(), name, judge, _server: server }
    }

    /// Rejects the requests for which `judge` returns a message. It gets the `AdmissionRequest`, with
    /// `operation`, `name`, `namespace`, `object`, `dryRun` and `userInfo`.
    pub fn reject_when(&self, judge: impl Fn(&Value) -> Option<String> + Send + 'static) {
        *self.judge.lock() = Some(Box::new(judge));
    }

    pub fn reject_all(&self, message: &'static str) {
        self.reject_when(move |_| Some(message.into()));
    }

    pub fn admit_all(&self) {
        *self.judge.lock() = None;
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let path =
            format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{}", self.name);
        let _ = self.cluster.try_request("DELETE", &path, "application/json", &[]);
    }
}
