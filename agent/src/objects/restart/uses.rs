//! Which ConfigMaps and Secrets the pods of a workload read. Pure.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cluster::fields::items;
use crate::manifest::Object;
use crate::text::is_dns_subdomain;

/// Whether it replaces its pods when their template changes.
pub fn is_workload(object: &Object) -> bool {
    object.group() == "apps" && matches!(&*object.kind, "DaemonSet" | "Deployment" | "StatefulSet")
}

/// The kind and name of each, and whether the pods start without it.
pub fn uses(workload: &Value) -> BTreeMap<(&'static str, String), bool> {
    let pod = &workload["spec"]["template"]["spec"];
    let mut pairs = Vec::new();
    for volume in items(&pod["volumes"]) {
        for source in items(&volume["projected"]["sources"]).iter().chain([volume]) {
            pairs.push([&source["configMap"], &source["secret"]]);
        }
    }
    for container in items(&pod["containers"]).iter().chain(items(&pod["initContainers"])) {
        for source in items(&container["envFrom"]) {
            pairs.push([&source["configMapRef"], &source["secretRef"]]);
        }
        for source in items(&container["env"]).iter().map(|variable| &variable["valueFrom"]) {
            pairs.push([&source["configMapKeyRef"], &source["secretKeyRef"]]);
        }
    }
    let mut used = BTreeMap::new();
    for (kind, reference) in pairs.into_iter().flat_map(|pair| ["ConfigMap", "Secret"].into_iter().zip(pair))
    {
        let name = reference["name"].as_str().or(reference["secretName"].as_str());
        if let Some(name) = name.filter(|name| is_dns_subdomain(name)) {
            *used.entry((kind, name.to_owned())).or_insert(true) &= reference["optional"] == true;
        }
    }
    used
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_read_one_counts() {
        let pod = json!({
            "imagePullSecrets": [{"name": "registry"}],
            "volumes": [
                {"name": "a", "configMap": {"name": "a", "optional": true}},
                {"name": "b", "secret": {"secretName": "b", "optional": true}},
                {"name": "c", "projected": {"sources": [{"secret": {"name": "c"}}, {"configMap": {"name": "d"}}]}},
            ],
            "initContainers": [{"envFrom": [{"secretRef": {"name": "b"}}, {"configMapRef": {"name": "e"}}]}],
            "containers": [{"env": [
                {"name": "X", "valueFrom": {"secretKeyRef": {"name": "f"}}},
                {"name": "Y", "valueFrom": {"configMapKeyRef": {"name": "g"}}},
                {"name": "Z", "value": "z"},
            ]}],
        });
        let found = uses(&json!({"spec": {"template": {"spec": pod}}}));
        let line = |((kind, name), is_optional): (&(&str, String), &bool)| {
            format!("{kind:.1}:{name}{}", if *is_optional { "?" } else { "" })
        };
        assert_eq!(found.iter().map(line).collect::<Vec<_>>().join(" "), "C:a? C:d C:e C:g S:b S:c S:f");
    }
}
