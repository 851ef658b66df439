//! Fixed values that requests carry.

/// The field manager of everything that the agent writes in its own name.
pub const MANAGER: &str = "manifestd";
/// Where Addons and Leases live.
pub const SYSTEM_NAMESPACE: &str = "kube-system";
/// No object has this version. An apply that names it creates the object, or ends in a conflict.
pub const ONLY_IF_ABSENT: &str = "1";
