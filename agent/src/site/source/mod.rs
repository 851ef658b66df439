//! From the layers' directories to bytes: what is in them, and when that changes. Nothing here writes to them.

mod directory;
mod files;
mod ignore;
mod layer;
mod quiet;
mod read;
mod scanner;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::Instant;

pub use directory::Directory;
pub use layer::{Layer, LayerId, LayerKind, Layout, static_dirs};
pub use quiet::{LONGEST_WAIT, Quiet};
pub use walk::{list, read_file, snapshot};

use crate::machine::Machine;
use crate::manifest::RelPath;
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
    /// The files to hand over again though they have not changed. `None` if there is no point in asking again soon.
    fn retries(&mut self) -> Option<Vec<RelPath>> {
        None
    }
}

/// A handle on the threads that follow the layers, one for each.
#[derive(Clone)]
pub struct Source {
    scanners: Arc<[UnboundedSender<Message>]>,
    pub quiet: Quiet,
}

/// Those threads, before they have started.
pub struct Unstarted(Source, Vec<(Layer, UnboundedReceiver<Message>)>);

impl Unstarted {
    /// `reader` gets the rank of a layer.
    pub fn start<R: Reader>(self, machine: &Machine, reader: impl Fn(usize) -> R) -> std::io::Result<()> {
        let Self(Source { scanners, quiet }, inboxes) = self;
        inboxes.into_iter().enumerate().try_for_each(|(rank, (layer, inbox))| {
            scanner::spawn(
                machine,
                layer,
                (scanners[rank].clone(), inbox),
                quiet.clone(),
                Box::new(reader(rank)),
            )
        })
    }
}

impl Source {
    pub fn new(layers: Vec<Layer>, prune_delay: Duration) -> (Self, Unstarted) {
        let (scanners, inboxes): (Vec<_>, Vec<_>) = layers.iter().map(|_| unbounded_channel()).unzip();
        let source = Self { scanners: scanners.into(), quiet: Quiet::new(prune_delay) };
        (source.clone(), Unstarted(source, layers.into_iter().zip(inboxes).collect()))
    }

    /// Returns once the layers as they are now have been published. False if a thread is gone.
    pub async fn catch_up(&self) -> bool {
        self.ask(Message::CatchUp).await
    }

    /// Whether the threads answer.
    pub async fn ping(&self) -> bool {
        self.ask(Message::Ping).await
    }

    async fn ask(&self, question: fn(oneshot::Sender<()>) -> Message) -> bool {
        let answers = self.scanners.iter().map(|scanner| {
            let (done, answer) = oneshot::channel();
            scanner.send(question(done)).ok();
            answer
        });
        futures::future::try_join_all(answers).await.is_ok()
    }

    /// Reads every file again, whatever its timestamps say.
    pub fn reread(&self) {
        self.scanners.iter().for_each(|scanner| drop(scanner.send(Message::Reread)));
    }

    pub fn stop(&self) {
        self.scanners.iter().for_each(|scanner| drop(scanner.send(Message::Stop)));
    }
}
