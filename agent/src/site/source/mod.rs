//! From the layers' directories to bytes: what is in them, and when that changes. Nothing here writes to them.

mod builds;
mod directory;
mod files;
mod ignore;
mod layer;
mod read;
mod reader;
mod scanner;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

pub use self::directory::{Directory, Folder};
pub use self::layer::{Layer, LayerId, LayerKind, Layout, static_dirs};
pub use self::reader::{Content, Reader};
use self::scanner::Message;
pub use self::walk::{Listed, build_at, files_on_disk, list, read_file, snapshot};
use crate::machine::Machine;
use crate::runtime::Quiet;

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

    /// The same, but files that have just been written get a moment to be finished.
    pub async fn catch_up_and_settle(&self) -> bool {
        self.ask(Message::Settle).await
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
