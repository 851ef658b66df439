//! A model of one server's machine: its disk, its store and its one thread.

mod disk;
mod store;

use std::io;

use futures::future::BoxFuture;
use manifestd::host::{Job, Scheduler};

pub use disk::{DiskAccess, ModelDisk};
pub use store::{ModelStore, StoreAccess};

/// Runs blocking work as tasks of the simulation's only thread.
pub struct OneThread;

impl Scheduler for OneThread {
    fn start_job(&self, job: Job) {
        tokio::spawn(async move { job() });
    }

    fn start_loop(&self, _: &str, work: BoxFuture<'static, ()>) -> io::Result<()> {
        tokio::spawn(work);
        Ok(())
    }
}
