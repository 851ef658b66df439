//! The key that makes a mark useless for guessing a secret. All servers of a cluster share it, in a Secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Resource, SYSTEM_NAMESPACE, fields};
use crate::digest::Digest;
use crate::manifest::ObjectId;

const NAME: &str = "manifestd-restart-key";

pub struct Key([u8; 32]);

impl Key {
    /// Makes one if there is none.
    pub async fn of_cluster(cluster: &Cluster) -> Result<Self, ApiError> {
        let secrets = Resource::namespaced("v1", "Secret", "secrets");
        let path = secrets.path(Some(SYSTEM_NAMESPACE), NAME);
        let secret = match cluster.get(&path).await? {
            Some(secret) => secret,
            None => match cluster.create(&secrets.collection(Some(SYSTEM_NAMESPACE)), &fresh()).await {
                Err(error) if error.is_conflict() => cluster.read(&path).await?,
                created => created?,
            },
        };
        let material = json!([secret["data"], fields::uid(&secret)]).to_string();
        Ok(Self(blake3::derive_key("manifestd mark of a restart", material.as_bytes())))
    }

    /// Tells it from another key.
    pub fn id(&self) -> String {
        Digest::of(self.0).suffix()
    }

    /// Stands for what a pod can read of the ConfigMap or Secret `live`.
    pub fn mark(&self, id: &ObjectId, live: &Value) -> Digest {
        let content = json!([id.to_string(), live["data"], live["binaryData"]]).to_string();
        Digest::of(blake3::keyed_hash(&self.0, content.as_bytes()).as_bytes())
    }
}

fn fresh() -> Value {
    let random = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    let key = random.expect("the kernel gives random bytes").expose();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": NAME},
        "immutable": true,
        "data": {"key": BASE64_STANDARD.encode(key)},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_depends_on_the_key_the_name_and_the_data_alone() {
        let id = |name: &str| ObjectId::new("".into(), "Secret".into(), None, name.into());
        let secret = |value: &str, version: &str| json!({"metadata": {"resourceVersion": version}, "data": {"a": value}});
        let mark = Key([1; 32]).mark(&id("db"), &secret("x", "1"));
        assert_eq!(mark, Key([1; 32]).mark(&id("db"), &secret("x", "2")));
        assert_ne!(mark, Key([1; 32]).mark(&id("db"), &secret("y", "1")));
        assert_ne!(mark, Key([1; 32]).mark(&id("other"), &secret("x", "1")));
        assert_ne!(mark, Key([2; 32]).mark(&id("db"), &secret("x", "1")));
    }
}
