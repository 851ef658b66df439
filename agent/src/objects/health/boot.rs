//! Tells what a pod's status says of now from what it said before this machine booted.
//!
//! A status outlasts a reboot, and reads Ready until a kubelet says otherwise. Times settle most cases at once. But many
//! small machines set their clock only after they have started pods, so no time alone may fail a pod for good.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{pods, status};
use crate::cluster::{ApiError, Cluster, Filter, Resource, fields};
use crate::machine::system_files::{self, Unreadable};
use crate::settings::Settings;

/// A kubelet that has been Ready for this long has reported on all its pods.
const KUBELET_CATCHES_UP: Duration = Duration::from_secs(60);

/// Why no pod's status can be judged.
#[derive(Debug, thiserror::Error)]
pub enum BootError {
    #[error("cannot tell its pods from those of an earlier boot: {0}")]
    Machine(#[from] Unreadable),
    #[error("the nodes cannot be read: {0}")]
    Nodes(#[from] ApiError),
}

#[derive(Default)]
pub struct Boot {
    id: String,
    /// By the clock as it is set now.
    time: Timestamp,
    /// The name of this machine's Node, if it has one.
    node: Option<String>,
    /// Since when that Node has been seen Ready in this boot.
    ready_since: Option<Instant>,
    /// The nodes that have not renewed their Lease since this boot, with the version of the Lease.
    silent: HashMap<String, String>,
    heard: HashSet<String>,
}

impl Boot {
    /// Reads when this machine booted, and what the kubelets have said since.
    pub async fn refresh(&mut self, cluster: &Cluster, settings: &Settings) -> Result<(), BootError> {
        let disk = &settings.machine.disk;
        self.id = system_files::boot_id(disk)?;
        let machine = system_files::machine_id(disk)?;
        // The time of a start is cut to the second, like the uptime.
        let uptime = system_files::uptime(disk)? + Duration::from_secs(2);
        self.time = cluster.clock().now().checked_sub(uptime).unwrap_or_default();
        let nodes = Resource::global("v1", "Node", "nodes").collection(None);
        let all = Filter::default();
        let leases = Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases")
            .collection(Some("kube-node-lease"));
        let (nodes, leases) = futures::try_join!(cluster.list(&nodes, &all), cluster.list(&leases, &all))?;
        self.note(&nodes, &leases, &settings.node_name, machine.as_deref());
        Ok(())
    }

    fn note(&mut self, nodes: &[Value], leases: &[Value], name: &str, machine: Option<&str>) {
        let only = |key: &str, ours: &str| {
            let mut fitting = nodes.iter().filter(|node| node["status"]["nodeInfo"][key] == ours);
            // Machines made from one image can share their ID.
            let first = fitting.next()?;
            if fitting.next().is_none() { Some(first) } else { None }
        };
        let named = nodes.iter().find(|node| fields::name(node) == name);
        let own = named.or_else(|| only("bootID", &self.id)).or_else(|| only("machineID", machine?));
        let has_reported = own.is_some_and(|node| {
            node["status"]["nodeInfo"]["bootID"] == self.id
                && status::condition(node, "Ready", "True").is_some()
        });
        self.node = own.map(|node| fields::name(node).into());
        self.ready_since = has_reported.then(|| self.ready_since.unwrap_or_else(Instant::now));
        for lease in leases {
            let node = fields::name(lease).to_owned();
            let version = fields::version(lease);
            let is_renewed = fields::time(&lease["spec"]["renewTime"]).is_none_or(|time| time >= self.time)
                || self.silent.get(&node).is_some_and(|first| first != version);
            if is_renewed || self.heard.contains(&node) {
                self.silent.remove(&node);
                self.heard.insert(node);
            } else {
                self.silent.insert(node, version.into());
            }
        }
    }

    pub(super) fn is_a_node(&self) -> bool {
        self.node.is_some()
    }

    /// Why the status of `pod` may be from before the boot.
    pub(super) fn doubt(&self, pod: &Value, now: Timestamp) -> Option<String> {
        let node = pod["spec"]["nodeName"].as_str()?;
        let is_from_before = |container: &Value| {
            fields::time(&container["state"]["running"]["startedAt"])
                .is_some_and(|time| time < self.time || time > now)
        };
        let why = match self.ready_since {
            _ if self.node.as_deref() != Some(node) => {
                self.silent.contains_key(node).then(|| format!("its node {node} has not been heard from"))?
            }
            None => format!("the kubelet of {node} has not reported Ready"),
            Some(since)
                if since.elapsed() < KUBELET_CATCHES_UP && pods::containers(pod).any(is_from_before) =>
            {
                "its containers have not been started".into()
            }
            Some(_) => return None,
        };
        Some(format!("pod {} was ready, but {why} since this machine booted", fields::name(pod)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_status_from_before_the_boot_is_doubted_but_no_clock_fails_a_pod_for_good() {
        let at = |second: i64| Timestamp::from_second(second).unwrap();
        let mut boot = Boot { id: "new".into(), time: at(1000), ..Boot::default() };
        let node = |boot: &str| {
            let status = json!({"nodeInfo": {"bootID": boot, "machineID": "m"}, "conditions": [{"type": "Ready", "status": "True"}]});
            [json!({"metadata": {"name": "here"}, "status": status})]
        };
        let lease = |version: &str| {
            [
                json!({"metadata": {"name": "there", "resourceVersion": version}, "spec": {"renewTime": at(900)}}),
            ]
        };
        let doubts = |boot: &Boot| {
            [("here", 900), ("here", 1010), ("here", 5000), ("there", 900)].map(|(node, started)| {
                let containers = json!([{"state": {"running": {"startedAt": at(started)}}}]);
                let pod = json!({"spec": {"nodeName": node}, "status": {"containerStatuses": containers}});
                boot.doubt(&pod, at(1100)).is_some()
            })
        };
        boot.note(&node("old"), &lease("1"), "other-name", Some("m"));
        assert_eq!(doubts(&boot), [true; 4]);
        boot.note(&node("new"), &lease("1"), "here", None);
        assert_eq!(doubts(&boot), [true, false, true, true]);
        tokio::time::advance(KUBELET_CATCHES_UP).await;
        for _ in 0..2 {
            boot.note(&node("new"), &lease("2"), "here", None);
            assert_eq!(doubts(&boot), [false; 4]);
        }
    }
}
