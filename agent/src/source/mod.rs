//! From the manifests directory to bytes: what is in it, and when that changes. Nothing here writes to it.

mod directory;
mod files;
mod quiet;
mod read;
mod scanner;
mod walk;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

pub use directory::Directory;
pub use quiet::{LONGEST_WAIT, Quiet};
pub use walk::list;

use crate::owner::RelPath;
use scanner::Message;

/// What was found at a path.
pub enum Content {
    /// A file that was written in place may yet be appended to, until `settles_at`.
    Whole {
        bytes: Vec<u8>,
        settles_at: Instant,
        is_skipped: bool,
    },
    /// It is still being written.
    Partial(Vec<u8>),
    Unreadable(String),
    /// A link that leads nowhere, and may stand for a folder of manifests.
    Dangling(String),
}

/// The next stage. It is called on the thread that follows the directory.
pub trait Reader: Send + 'static {
    /// `None` for a file that is gone.
    fn changed(&mut self, path: RelPath, content: Option<Content>);
    /// Ends a batch of changes. The first batch has every file.
    fn publish(&mut self, directory: Arc<Directory>);
}

/// A handle on the thread that follows the directory.
#[derive(Clone)]
pub struct Source {
    messages: Sender<Message>,
    pub quiet: Quiet,
}

/// That thread, before it has started.
pub struct Unstarted(Source, Receiver<Message>);

impl Unstarted {
    pub fn start(self, root: PathBuf, reader: impl Reader) -> std::io::Result<()> {
        scanner::spawn(root, self.0, self.1, Box::new(reader))
    }
}

impl Source {
    pub fn new(prune_delay: Duration) -> (Self, Unstarted) {
        let (messages, inbox) = channel();
        let source = Self { messages, quiet: Quiet::new(prune_delay) };
        (source.clone(), Unstarted(source, inbox))
    }

    /// Returns once the directory as it is now has been published. False if the thread is gone.
    pub async fn catch_up(&self) -> bool {
        self.ask(Message::CatchUp).await
    }

    /// Whether the thread answers.
    pub async fn ping(&self) -> bool {
        self.ask(Message::Ping).await
    }

    async fn ask(&self, question: fn(oneshot::Sender<()>) -> Message) -> bool {
        let (done, answer) = oneshot::channel();
        self.messages.send(question(done)).is_ok() && answer.await.is_ok()
    }

    /// Reads every file again, whatever its timestamps say.
    pub fn reread(&self) {
        self.messages.send(Message::Reread).ok();
    }

    pub fn stop(&self) {
        self.messages.send(Message::Stop).ok();
    }
}
