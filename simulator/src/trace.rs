//! What happens in a run, line by line, and the count of its faults.

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::faults::{Struck, Tally};
use crate::story::server_name;

/// How much a run prints.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Detail {
    /// Nothing
    None,
    /// The steps, the faults, the agent's log and each change to an object
    Changes,
    /// Also each request
    Requests,
}

#[derive(Clone)]
pub struct Trace {
    detail: Detail,
    start: Instant,
    tally: Arc<Mutex<Tally>>,
}

impl Trace {
    pub fn new(detail: Detail) -> Self {
        Self { detail, start: Instant::now(), tally: Arc::default() }
    }

    pub fn shows(&self, detail: Detail) -> bool {
        detail <= self.detail
    }

    /// To standard error, as the outcome has standard output.
    pub fn say(&self, detail: Detail, line: impl Display) {
        if self.shows(detail) {
            eprintln!("{:9.3}  {line}", self.start.elapsed().as_secs_f64());
        }
    }

    pub fn fault(&self, server: Option<usize>, fault: Struck) {
        *self.tally.lock().entry(fault).or_default() += 1;
        self.say(Detail::Changes, format_args!("FAULT {fault:?} {}", server.map_or("", server_name)));
    }

    pub fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }
}
