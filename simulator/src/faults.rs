//! The faults that lie in wait for one server, and the count of those that have struck.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::trace::Trace;

/// What becomes of one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mishap {
    /// The server carries it out, and the connection breaks.
    LostAnswer,
    /// The connection breaks before the server has it.
    LostRequest,
    /// The server carries it out, and never answers.
    Hang,
    ServerError,
    TooManyRequests,
}

/// A fault that has met the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Struck {
    Request,
    Kill,
    PowerCut,
    Stop,
    HelmKill,
    Outage,
    Watches,
    Clock,
    FullDisk,
    LostEvents,
    LostMount,
    LostState,
    RepositoryOutage,
    Tampering,
}

pub type Tally = BTreeMap<Struck, u64>;

/// How a run of the agent ends, and for how long the server is then down.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Death {
    pub power_cut: bool,
    #[serde(with = "crate::story::time")]
    pub down: Duration,
}

#[derive(Default)]
pub struct Ambush {
    /// After this many more requests or disk writes.
    pub kill: Option<(u32, Death)>,
    /// After this many more requests of helm.
    pub helm_kill: Option<u32>,
    /// For the next requests, in turn.
    pub mishaps: VecDeque<Option<Mishap>>,
    pub cut_off_until: Option<Instant>,
}

/// One run of an agent, from its start to its end.
#[derive(Clone)]
pub struct Life {
    pub server: usize,
    pub ambush: Arc<Mutex<Ambush>>,
    pub trace: Trace,
    ended: CancellationToken,
    death: Arc<Mutex<Option<Death>>>,
}

impl Life {
    pub fn new(server: usize, ambush: Arc<Mutex<Ambush>>, trace: Trace) -> Self {
        Self { server, ambush, trace, ended: CancellationToken::new(), death: Arc::default() }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub fn ending(&self) -> CancellationToken {
        self.ended.clone()
    }

    /// From now on nothing that the agent does has any effect.
    pub fn end(&self) {
        self.ended.cancel();
    }

    /// `None` unless it was killed.
    pub fn death(&self) -> Option<Death> {
        *self.death.lock()
    }

    /// Says that a request or a disk write has just been carried out, which may be the last.
    pub fn step(&self) {
        let mut ambush = self.ambush.lock();
        let Some((left, death)) = ambush.kill.as_mut().filter(|_| !self.has_ended()) else { return };
        *left = left.saturating_sub(1);
        if *left == 0 {
            self.count(if death.power_cut { Struck::PowerCut } else { Struck::Kill });
            *self.death.lock() = Some(*death);
            ambush.kill = None;
            self.end();
        }
    }

    pub fn count(&self, fault: Struck) {
        self.trace.fault(Some(self.server), fault);
    }

    pub fn is_cut_off(&self) -> bool {
        self.ambush.lock().cut_off_until.is_some_and(|end| Instant::now() < end)
    }
}
