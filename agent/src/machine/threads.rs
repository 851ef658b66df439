//! Where work runs that would hold up the async runtime.

use std::io;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::oneshot;

pub type Job = Box<dyn FnOnce() + Send>;

pub trait Scheduler: Send + Sync {
    fn start_job(&self, job: Job);
    /// `work` may block, and may use timers.
    fn start_loop(&self, name: &str, work: BoxFuture<'static, ()>) -> io::Result<()>;
}

#[derive(Clone)]
pub struct Threads(Arc<dyn Scheduler>);

impl Threads {
    pub fn new(scheduler: Arc<dyn Scheduler>) -> Self {
        Self(scheduler)
    }

    /// Fails if `job` panics, or the runtime shuts down first.
    pub async fn blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let (done, result) = oneshot::channel();
        self.0.start_job(Box::new(move || drop(done.send(job()))));
        result.await.map_err(|_| io::Error::other("a background job ended early"))
    }

    /// Gives `work` a thread of its own.
    pub fn start_loop(&self, name: &str, work: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        self.0.start_loop(name, Box::pin(work))
    }
}

impl Default for Threads {
    fn default() -> Self {
        Self(Arc::new(SystemThreads))
    }
}

struct SystemThreads;

impl Scheduler for SystemThreads {
    fn start_job(&self, job: Job) {
        tokio::task::spawn_blocking(job);
    }

    fn start_loop(&self, name: &str, work: BoxFuture<'static, ()>) -> io::Result<()> {
        let thread = std::thread::Builder::new().name(name.into());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        thread.spawn(move || runtime.block_on(work)).map(drop)
    }
}
