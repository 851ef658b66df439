//! The scanner on a real folder and a paused clock. The tests send the events themselves.

use std::collections::BTreeMap;
use std::io;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::*;
use crate::machine::{FileEvent, Job, Scheduler, Threads};
use crate::manifest::RelPath;

struct OnThisThread;

impl Scheduler for OnThisThread {
    fn start_job(&self, job: Job) {
        job();
    }

    fn start_loop(&self, _: &str, work: BoxFuture<'static, ()>) -> io::Result<()> {
        tokio::spawn(work);
        Ok(())
    }
}

/// Whether each file was whole when it was last handed on.
#[derive(Clone, Default)]
struct Wholeness(Arc<Mutex<BTreeMap<RelPath, bool>>>);

impl Reader for Wholeness {
    fn changed(&mut self, path: RelPath, content: Option<Content>) {
        self.0.lock().insert(path, matches!(content, Some(Content::Whole { .. })));
    }

    fn publish(&mut self, _: Arc<Directory>) {}
}

#[tokio::test(start_paused = true)]
async fn a_command_waits_for_a_file_that_is_settling_but_not_for_ever() {
    // The scanner also watches the folder above, which must have no events either.
    let dir = tempfile::tempdir().unwrap();
    let manifests = dir.path().join("manifests");
    let file = manifests.join("patch.yaml");
    std::fs::create_dir(&manifests).unwrap();
    std::fs::write(&file, "# a patch").unwrap();
    let layer = Layer { id: LayerId::Operator, manifests, archives: dir.path().join("static") };
    let (source, unstarted) = Source::new(vec![layer], Duration::from_secs(10));
    let machine = Machine { threads: Threads::new(Arc::new(OnThisThread)), ..Machine::default() };
    let seen = Wholeness::default();
    unstarted.start(&machine, |_| seen.clone()).unwrap();
    let is_whole = || seen.0.lock()[&RelPath::from("patch.yaml")];
    let close = || assert!(source.scanners[0].send(Message::Event(FileEvent::Closed(file.clone()))).is_ok());
    let settle = async || {
        let asked = Instant::now();
        assert!(source.catch_up_and_settle().await);
        asked.elapsed().as_millis()
    };
    assert_eq!((settle().await, is_whole()), (0, true));

    close();
    source.catch_up().await;
    assert!(!is_whole());
    assert_eq!((settle().await, is_whole()), (20, true));

    let keep_writing = async {
        loop {
            close();
            sleep(Duration::from_millis(7)).await;
        }
    };
    tokio::select! {
        biased;
        () = keep_writing => {}
        waited = settle() => assert_eq!((waited, is_whole()), (250, false)),
    }
}
