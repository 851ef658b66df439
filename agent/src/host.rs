//! The seams between the agent and what is around it. They serve the simulator, and are no stable interface.

use std::sync::Arc;

pub use crate::cluster::{Connector, Credentials};
pub use crate::digest::Checksum;
pub use crate::helm::access::Access;
pub use crate::helm::process::HelmProcess;
pub use crate::helm::program::{
    ApplyMethod, Deploy, Exit, HelmProgram, PostRenderer, Pull, Rollback, RunKind, Step, Target, Template,
};
pub use crate::helm::source::Source;
pub use crate::helm::spec::Driver;
pub use crate::machine::{
    Clock, Disk, Durability, FileEvent, FileKind, FileSystem, FolderWatcher, Job, Machine, Metadata,
    OpenFile, Scheduler, Threads,
};
pub use crate::manifest::kustomize::Prepared;
pub use crate::runtime::{Failure, StatusReason};
pub use crate::site::kustomize::{BuildError, KustomizeProgram};
pub use crate::store::{Packed, Storage, Table};

/// All that an agent acts on. Randomness is not here: it comes from `fastrand`, which is seeded for each thread.
pub struct Host {
    pub machine: Machine,
    pub connector: Arc<dyn Connector>,
    pub helm: Arc<dyn HelmProgram>,
    pub kustomize: Arc<dyn KustomizeProgram>,
    pub store: Arc<dyn Storage>,
}
