//! The annotations that the agent puts on what it applies. They say where an object came from, and prove nothing.

/// The name of the Addon whose file declares the object.
pub const ADDON: &str = "manifestd.io/addon";
/// Of the object as its file declares it. Makes another node's write visible to a metadata-only watch.
pub const CHECKSUM: &str = "manifestd.io/checksum";
/// Someone else made the object, so it is released and not deleted.
pub const BORROWED: &str = "manifestd.io/borrowed";
/// On an Addon or a HelmChart: leave it as it is.
pub const SUSPEND: &str = "manifestd.io/suspend";
/// On an Addon or a HelmChart: its status, under a published CRD that has no place for it.
pub const STATUS: &str = "manifestd.io/status";
