//! The annotations that say where an object came from, and how each kind of owner signs what it writes.

use serde_json::{Value, json};

use crate::cluster::{MANAGER, fields};
use crate::digest::Digest;

/// The name of the Addon whose file declares the object.
pub const ADDON: &str = "manifestd.io/addon";
/// Of the object as its file declares it. Makes another node's write visible to a metadata-only watch.
pub const CHECKSUM: &str = "manifestd.io/checksum";
/// Someone else made the object, so it is released and not deleted.
pub const BORROWED: &str = "manifestd.io/borrowed";
/// On a HelmChart: its file has gone back to the server, and the chart has yet to follow.
pub const HANDED_BACK: &str = "manifestd.io/handed-back";
/// On an Addon or a HelmChart: leave it as it is.
pub const SUSPEND: &str = "manifestd.io/suspend";
/// On an Addon or a HelmChart: its status, under a published CRD that has no place for it.
pub const STATUS: &str = "manifestd.io/status";

/// The field manager that helm writes as.
pub const HELM: &str = "helm";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signature {
    /// With the name of the Addon.
    Addon(String),
    /// Writing as helm and with its marks, a repair leaves nothing for the next upgrade to stumble on.
    Release { namespace: String, name: String },
}

impl Signature {
    /// The release whose marks `live` carries.
    pub fn release_of(live: &Value) -> Option<Self> {
        let namespace = fields::annotation(live, RELEASE_NAMESPACE).unwrap_or_default().into();
        Some(Self::Release { namespace, name: fields::annotation(live, RELEASE_NAME)?.into() })
    }

    /// The signature of the same kind that `live` carries.
    pub fn found_on(&self, live: &Value) -> Option<Self> {
        match self {
            Self::Addon(_) => fields::annotation(live, ADDON).map(|name| Self::Addon(name.into())),
            Self::Release { .. } => Self::release_of(live),
        }
    }

    pub fn is_on(&self, live: &Value) -> bool {
        self.found_on(live).as_ref() == Some(self)
    }

    pub fn is_release(&self) -> bool {
        matches!(self, Self::Release { .. })
    }

    pub fn manager(&self) -> &'static str {
        if self.is_release() { HELM } else { MANAGER }
    }

    pub fn sign(&self, body: &mut Value, digest: Digest, borrowed: bool) {
        let mut set = |map: &str, key: &str, value: &str| {
            // A map of another type is left for the server to refuse.
            if let map @ (Value::Null | Value::Object(_)) = &mut body["metadata"][map] {
                map[key] = value.into();
            }
        };
        match self {
            Self::Addon(name) => {
                set("annotations", ADDON, name);
                set("annotations", CHECKSUM, &digest.to_string());
                if borrowed {
                    set("annotations", BORROWED, "true");
                }
            }
            Self::Release { namespace, name } => {
                set("annotations", RELEASE_NAME, name);
                set("annotations", RELEASE_NAMESPACE, namespace);
                set("labels", MANAGED_BY, "Helm");
            }
        }
    }

    /// A merge patch that takes the marks off.
    pub fn erasure(&self) -> Value {
        match self {
            Self::Addon(_) => {
                json!({"metadata": {"annotations": {ADDON: null, CHECKSUM: null, BORROWED: null}}})
            }
            Self::Release { .. } => {
                json!({"metadata": {"annotations": {RELEASE_NAME: null, RELEASE_NAMESPACE: null}}})
            }
        }
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Addon(name) => write!(f, "the addon {name}"),
            Self::Release { namespace, name } => write!(f, "the release {namespace}/{name}"),
        }
    }
}
