//! What real hosts put between the agent and its servers: proxies, unusual certificates, large repositories.

mod certificates;
mod memory;
mod names;
pub mod proxies;
mod system_files;

use manifestd_integration::*;

/// Changes the cluster and the user of the node's kubeconfig.
fn edit_kubeconfig(node: &Node, edit: impl FnOnce(&mut Value, &mut Value)) {
    let mut config: Value = serde_yaml::from_slice(&std::fs::read(&node.kubeconfig).unwrap()).unwrap();
    let mut user = config["users"][0]["user"].take();
    edit(&mut config["clusters"][0]["cluster"], &mut user);
    config["users"][0]["user"] = user;
    node.dir.write_private("kubeconfig", config.to_string());
}

/// The HelmChart `default/app`, for the chart `app` of a repository.
fn chart_from(repository: &str) -> String {
    json!({
        "apiVersion": "helm.cattle.io/v1", "kind": "HelmChart",
        "metadata": {"name": "app", "namespace": "default"},
        "spec": {"repo": repository, "chart": "app"},
    })
    .to_string()
}
