//! How a Job's pod reaches the API server and the cluster's Services.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use crate::cluster::{Cluster, Credentials, Resource, fields};
use crate::helm::access::proxy_variables;
use crate::runtime::Result;

/// Where a pod on the host's network finds the API server, under a name that its certificate has.
#[derive(Debug, PartialEq)]
pub struct ApiAddress {
    pub host: String,
    pub port: u16,
    /// What `host` has to resolve to, if it is only the name in the certificate.
    pub alias_of: Option<IpAddr>,
}

impl ApiAddress {
    /// As the agent reaches it. kubeadm's certificate does not name 127.0.0.1.
    pub fn of(credentials: &Credentials) -> Option<Self> {
        Self::parse(&credentials.server, credentials.tls_server_name())
    }

    fn parse(server: &str, certified: Option<String>) -> Option<Self> {
        let server: http::Uri = server.parse().ok()?;
        let (host, port) = (server.host()?.trim_matches(['[', ']']), server.port_u16().unwrap_or(443));
        Some(match certified.filter(|name| name.parse::<IpAddr>().is_err()).zip(host.parse().ok()) {
            Some((name, address)) => Self { host: name, port, alias_of: Some(address) },
            None => Self { host: host.into(), port, alias_of: None },
        })
    }
}

/// What has to be added to `NO_PROXY`, as k3s adds it. Nothing if the agent has no proxy.
pub async fn unproxied(cluster: &Cluster) -> Result<BTreeSet<String>> {
    if proxy_variables().iter().all(|(name, _)| name.eq_ignore_ascii_case("no_proxy")) {
        return Ok(BTreeSet::new());
    }
    let mut direct = BTreeSet::from([".svc", ".cluster.local"].map(String::from));
    let services = Resource::namespaced("v1", "Service", "services");
    let sources = [
        (
            format!("{}?fieldSelector=metadata.name%3Dkubernetes", services.collection(Some("default"))),
            "clusterIPs",
        ),
        ("/apis/networking.k8s.io/v1/servicecidrs".into(), "cidrs"),
        ("/api/v1/nodes?limit=100".into(), "podCIDRs"),
    ];
    for (collection, field) in sources {
        let listed = match cluster.get(&collection).await {
            Err(error) if error.code() == Some(403) => None,
            listed => listed?,
        };
        let objects = listed.iter().flat_map(|list| fields::items(&list["items"]));
        let addresses = objects.flat_map(|object| fields::items(&object["spec"][field]));
        direct.extend(addresses.filter_map(Value::as_str).map(String::from));
    }
    Ok(direct)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_one_that_the_certificate_names() {
        for (server, certified, host, port, alias_of) in [
            ("https://127.0.0.1:6443", None, "127.0.0.1", 6443, None),
            ("https://[2001:db8::1]:6443", None, "2001:db8::1", 6443, None),
            ("https://api.test", None, "api.test", 443, None),
            ("https://127.0.0.1:6443", Some("kubernetes"), "kubernetes", 6443, Some([127, 0, 0, 1].into())),
        ] {
            let expected = ApiAddress { host: host.into(), port, alias_of };
            assert_eq!(ApiAddress::parse(server, certified.map(String::from)), Some(expected));
        }
    }
}
