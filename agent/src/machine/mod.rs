//! What the agent uses of the machine that it runs on. The simulator has a model of each part.

mod clock;
mod disk;
#[cfg(target_env = "gnu")]
pub mod name_lookup;
pub mod programs;
mod real_disk;
pub mod sandbox;
pub mod system_files;
mod threads;

pub use clock::Clock;
pub use disk::{Disk, Durability, FileEvent, FileKind, FileSystem, FolderWatcher, Metadata, OpenFile};
pub use threads::{Job, Scheduler, Threads};

/// By default, the real one.
#[derive(Clone, Default)]
pub struct Machine {
    pub clock: Clock,
    pub disk: Disk,
    pub threads: Threads,
}

impl Default for Disk {
    fn default() -> Self {
        Self::new(std::sync::Arc::new(real_disk::RealDisk))
    }
}

impl std::fmt::Debug for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Machine")
    }
}
