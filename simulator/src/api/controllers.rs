//! What Kubernetes does by itself, a little after each change: cascades, garbage collection, and statuses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::delete::{CRD_FINALIZER, is_held};
use super::edit::Edit;
use super::kinds::{CRD, DEPLOYMENT, JOB, NAMESPACE, defined_by, group_of};
use super::request::{Call, Query};
use super::store::{Author, Form, State};
use super::{Actor, ApiServer, Key, Write, has_condition, is_terminating, items, take, text};

const PROMPTLY: Duration = Duration::from_millis(10);
/// Long enough for a client to meet a terminating namespace whose objects are still there.
const EMPTY_NAMESPACE: Duration = Duration::from_millis(500);
/// What a Deployment takes to become ready, and a Job to end.
const RUN_PODS: Duration = Duration::from_millis(200);

enum Task {
    Establish,
    /// Delete what a terminating Namespace or CRD holds, and let it go once that is gone.
    Empty,
    /// Delete the object if its owners are gone. `removed` is the UID of one that was seen to go, or null.
    Collect {
        author: Author,
        removed: Value,
    },
    /// Give this generation of a Deployment or a Job its status.
    Run {
        uid: Value,
        generation: Value,
    },
    /// Delete a Job whose `ttlSecondsAfterFinished` has passed.
    Expire {
        uid: Value,
    },
}

/// The tasks to come, by time and then in the order in which they were added.
#[derive(Default)]
pub struct Agenda {
    tasks: BTreeMap<(Instant, u64), (Key, Task)>,
    added: u64,
    wake: Arc<Notify>,
}

impl Agenda {
    fn add(&mut self, delay: Duration, key: &Key, task: Task) {
        self.added += 1;
        self.tasks.insert((Instant::now() + delay, self.added), (key.clone(), task));
        self.wake.notify_one();
    }
}

impl ApiServer {
    /// Never ends. Without it no CRD is served, and no Namespace or CRD ever goes.
    pub async fn run_controllers(self) {
        let wake = self.state.lock().agenda.wake.clone();
        loop {
            let next = self.state.lock().agenda.tasks.first_key_value().map(|((due, _), _)| *due);
            match next {
                Some(due) if due <= Instant::now() => self.change(State::run_next_task),
                Some(due) => drop(timeout_at(due, wake.notified()).await),
                None => wake.notified().await,
            }
        }
    }

    /// Whether the controllers have nothing left to do.
    pub fn is_idle(&self) -> bool {
        self.state.lock().agenda.tasks.is_empty()
    }
}

impl State {
    pub(super) fn plan_follow_ups(&mut self, author: &Author, write: &Write) {
        let key = &write.key;
        let old = write.before.as_deref().unwrap_or(&Value::Null);
        let Some(new) = write.after.as_deref() else {
            let deleter = self.deleters.remove(key).unwrap_or_else(|| author.clone());
            return self.plan_after_removal(&deleter.cascading_from(key), key, old);
        };
        let metadata = &new["metadata"];
        let differs = |field| metadata[field] != old["metadata"][field];
        if differs("ownerReferences") {
            let task = Task::Collect { author: Author::direct(&Actor::Kubernetes), removed: Value::Null };
            self.agenda.add(PROMPTLY, key, task);
        }
        if differs("deletionTimestamp") {
            self.plan_emptying(key);
        } else if differs("generation") && key.is(CRD) {
            self.agenda.add(PROMPTLY, key, Task::Establish);
        } else if differs("generation") && (key.is(DEPLOYMENT) || key.is(JOB)) {
            let task = Task::Run { uid: metadata["uid"].clone(), generation: metadata["generation"].clone() };
            self.agenda.add(RUN_PODS, key, task);
        }
    }

    fn plan_emptying(&mut self, key: &Key) {
        if key.is(NAMESPACE) {
            self.agenda.add(EMPTY_NAMESPACE, key, Task::Empty);
        } else if key.is(CRD) {
            self.agenda.add(PROMPTLY, key, Task::Empty);
        }
    }

    fn plan_after_removal(&mut self, cascade: &Author, key: &Key, removed: &Value) {
        for (other, stored) in &self.objects {
            let owners = items(&stored.value["metadata"]["ownerReferences"]);
            if owners.iter().any(|owner| owner["uid"] == removed["metadata"]["uid"]) {
                let task =
                    Task::Collect { author: cascade.clone(), removed: removed["metadata"]["uid"].clone() };
                self.agenda.add(PROMPTLY, other, task);
            }
        }
        // Only an object that was held can have kept its Namespace or CRD waiting.
        if is_terminating(removed) {
            let waiting = self.deleters.keys().filter(|holder| self.holds(holder, key));
            for holder in waiting.cloned().collect::<Vec<_>>() {
                self.plan_emptying(&holder);
            }
        }
    }

    /// Whether `holder` is the Namespace or the CRD of `key`.
    fn holds(&self, holder: &Key, key: &Key) -> bool {
        if holder.is(NAMESPACE) {
            return key.namespace == holder.name;
        }
        holder.is(CRD) && self.objects.get(holder).is_some_and(|crd| key.is(defined_by(&crd.value)))
    }

    fn run_next_task(&mut self) {
        let Some((_, (key, task))) = self.agenda.tasks.pop_first() else { return };
        let Some(object) = self.objects.get(&key).map(|stored| stored.value.clone()) else { return };
        let metadata = &object["metadata"];
        match task {
            Task::Establish if !is_terminating(&object) => self.establish(&key, &object),
            Task::Empty => self.empty(&key, &object),
            Task::Collect { author, removed } => self.collect(&author, &key, &object, &removed),
            Task::Run { uid, generation }
                if metadata["uid"] == uid && metadata["generation"] == generation =>
            {
                if key.is(JOB) {
                    self.run_job(&key, &object);
                } else {
                    self.set_status(&key, deployment_status(&object));
                }
            }
            Task::Expire { uid } if metadata["uid"] == uid => {
                self.delete(&Author::direct(&Actor::Kubernetes), &key);
            }
            _ => {}
        }
    }

    fn establish(&mut self, key: &Key, crd: &Value) {
        let conditions = json!([
            {"type": "NamesAccepted", "status": "True", "reason": "NoConflicts", "message": "no conflicts found"},
            {"type": "Established", "status": "True", "reason": "InitialNamesAccepted",
                "message": "the initial names have been accepted"},
        ]);
        self.set_status(key, json!({"acceptedNames": crd["spec"]["names"], "conditions": conditions}));
    }

    fn empty(&mut self, holder: &Key, object: &Value) {
        let Some(deleter) = self.deleters.get(holder) else { return };
        let cascade = deleter.cascading_from(holder);
        let contents: Vec<_> = self.objects.keys().filter(|key| self.holds(holder, key)).cloned().collect();
        let mut is_empty = true;
        for key in &contents {
            is_empty &= self.delete(&cascade, key).is_none();
        }
        if !is_empty {
            return;
        }
        let mut released = object.clone();
        if holder.is(NAMESPACE) {
            take(&mut released["spec"], "finalizers");
        } else if let Some(finalizers) = released["metadata"]["finalizers"].as_array_mut() {
            finalizers.retain(|finalizer| finalizer != CRD_FINALIZER);
        }
        let author = Author::direct(&Actor::Kubernetes);
        if !is_held(holder, &released) {
            self.commit(&author, holder, None);
        } else if released != *object {
            self.commit(&author, holder, Some(released));
        }
    }

    fn collect(&mut self, author: &Author, key: &Key, object: &Value, removed: &Value) {
        let owners = items(&object["metadata"]["ownerReferences"]);
        let living: Vec<_> = owners
            .iter()
            .filter(|owner| owner["uid"] != *removed && self.may_exist(owner, &key.namespace))
            .collect();
        if living.len() == owners.len() {
            return;
        }
        if living.is_empty() {
            self.delete(author, key);
        } else {
            self.patch_as_controller(key, false, json!({"metadata": {"ownerReferences": living}}));
        }
    }

    /// An owner of a kind that is not served cannot be looked up, so its dependents stay.
    fn may_exist(&self, owner: &Value, namespace: &str) -> bool {
        let (group, name) = (group_of(text(&owner["apiVersion"])), text(&owner["kind"]));
        let Some(kind) = self.kinds.named((group, name)) else { return true };
        if kind.is_namespaced && namespace.is_empty() {
            return true;
        }
        let key =
            Key::new(group, name, if kind.is_namespaced { namespace } else { "" }, text(&owner["name"]));
        self.objects.get(&key).is_some_and(|stored| stored.value["metadata"]["uid"] == owner["uid"])
    }

    fn run_job(&mut self, key: &Key, job: &Value) {
        if has_condition(job, "Complete") || has_condition(job, "Failed") || job["spec"]["suspend"] == true {
            return;
        }
        if has_image(job, "missing") {
            return self.set_status(key, json!({"active": 1}));
        }
        let status = if has_image(job, "fails") {
            json!({"failed": 1, "conditions": [{"type": "Failed", "status": "True",
                "reason": "BackoffLimitExceeded", "message": "Job has reached the specified backoff limit"}]})
        } else {
            json!({"succeeded": 1, "completionTime": self.timestamp(),
                "conditions": [{"type": "Complete", "status": "True", "reason": "CompletionsReached"}]})
        };
        self.set_status(key, status);
        if let Some(seconds) = job["spec"]["ttlSecondsAfterFinished"].as_u64() {
            let task = Task::Expire { uid: job["metadata"]["uid"].clone() };
            self.agenda.add(Duration::from_secs(seconds) + PROMPTLY, key, task);
        }
    }

    fn set_status(&mut self, key: &Key, status: Value) {
        self.patch_as_controller(key, true, json!({"status": status}));
    }

    fn patch_as_controller(&mut self, key: &Key, is_status: bool, patch: Value) {
        let Some(kind) = self.kinds.of(key) else { return };
        let manager = key.is(CRD).then(|| "kube-apiserver".to_owned());
        let query = Query { manager, ..Query::default() };
        let call = Call { kind, key: key.clone(), is_status, form: Form::Whole, query };
        self.write(&Actor::Kubernetes, &call, Edit::MergePatch(patch))
            .expect("a controller's patch is valid");
    }
}

fn has_image(workload: &Value, prefix: &str) -> bool {
    let containers = items(&workload["spec"]["template"]["spec"]["containers"]);
    containers.iter().any(|container| text(&container["image"]).starts_with(prefix))
}

fn deployment_status(deployment: &Value) -> Value {
    let replicas = &deployment["spec"]["replicas"];
    let never_starts = *replicas != 0 && (has_image(deployment, "missing") || has_image(deployment, "fails"));
    let (ready, is_available, availability, progress) = if never_starts {
        (&Value::Null, "False", "MinimumReplicasUnavailable", "ReplicaSetUpdated")
    } else {
        (replicas, "True", "MinimumReplicasAvailable", "NewReplicaSetAvailable")
    };
    json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": ready, "availableReplicas": ready,
        "conditions": [
            {"type": "Available", "status": is_available, "reason": availability},
            {"type": "Progressing", "status": "True", "reason": progress},
        ],
    })
}
