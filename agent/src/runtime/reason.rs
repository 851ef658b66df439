//! The reasons in the conditions of Addons and HelmCharts. A variant's name is its text, which users match on.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! status_reasons {
    ($($name:ident,)*) => {
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum StatusReason {
            $($name,)*
            /// From a newer agent or another controller, and written back as it was read. Empty if there is no reason.
            Other(Box<str>),
        }

        impl StatusReason {
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Other(text) => text,
                }
            }

            fn read(text: &str) -> Self {
                match text {
                    $(stringify!($name) => Self::$name,)*
                    _ => Self::Other(text.into()),
                }
            }
        }
    };
}

status_reasons! {
    // Of files and charts alike
    Pending,
    Suspended,
    DependencyNotReady,
    DependencyCycle,
    BeingWritten,
    Pruning,
    PruneFailed,
    DriftNotRepaired,
    NotApplied,
    NotHealthy,
    Unhealthy,
    RollingBack,
    RolledBack,
    PatchLapses,
    RestartFailed,
    CrdDataLoss,
    NamespaceMissing,
    ClusterUnreachable,
    ApiError,

    // Of files
    AppliedManifest,
    Applying,
    Waiting,
    Progressing,
    ApplyManifestFailed,
    ParseManifestFailed,
    ReadManifestFailed,
    DanglingLink,
    NoFile,
    Skipped,
    Disabled,
    Superseded,
    PatchNotApplied,
    InventoryUnavailable,
    UnclearLedger,
    NewerFormat,

    // Of a chart's inputs
    InvalidSpec,
    InvalidValues,
    InvalidChart,
    ReferenceMissing,
    AwaitingFile,
    ValueLapses,
    FetchFailed,
    DigestMismatch,
    BundleDamaged,
    StaticArchiveMissing,
    ReleaseClash,

    // Of a release
    Deployed,
    NotDeployed,
    Installing,
    InstallFailed,
    Upgrading,
    UpgradeFailed,
    Uninstalling,
    UninstallFailed,
    UninstallHeld,
    RollbackFailed,
    RenderFailed,
    RepairFailed,
    MissingKind,
    CrdFailed,
    OwnershipConflict,
    Occupied,
    AwaitingDeletion,
    CredentialsAtRisk,
    ValuesLost,
    DamagedRelease,
    OperationInProgress,

    // Of what runs helm
    HelmMissing,
    HelmNotStarted,
    Interrupted,
    JobCreated,
    JobRunning,
    JobFailed,
    ChartTooLarge,

    // Beside helm-controller
    Unmanaged,
    Unclaimed,
    AwaitingHelmController,
    FieldHidden,
    FieldUnsupported,
}

impl Default for StatusReason {
    fn default() -> Self {
        Self::Other(Box::default())
    }
}

impl fmt::Display for StatusReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for StatusReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for StatusReason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::read(&text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reason_is_written_back_as_it_was_read() {
        for (text, reason) in [
            ("AppliedManifest", StatusReason::AppliedManifest),
            ("OwnershipConflict", StatusReason::OwnershipConflict),
            ("FromTheFuture", StatusReason::Other("FromTheFuture".into())),
            ("", StatusReason::default()),
        ] {
            assert_eq!(StatusReason::deserialize(json!(text)).unwrap(), reason);
            assert_eq!(json!(reason), text);
        }
    }
}
