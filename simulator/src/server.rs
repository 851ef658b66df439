//! One server: its machine, and the agent that is started on it again whenever it has ended.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::SignedDuration;
use manifestd::host::{BuildError, KustomizeProgram, Prepared};
use manifestd::host::{Clock, Disk, Host, Machine, Threads};
use manifestd::{Agent, Settings};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::api::ApiServer;
use crate::faults::{Ambush, Life};
use crate::helm::{ModelHelm, Repository};
use crate::machine::{DiskAccess, ModelDisk, ModelStore, OneThread, StoreAccess};
use crate::network::Network;
use crate::story::server_name;
use crate::trace::{Detail, Trace};

pub const MANIFESTS: &str = "/srv/manifests";
pub const STATIC: &str = "/srv/static";
pub const VENDOR: &str = "/usr/share/vendor";
pub const STATE: &str = "/var/state";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

struct Order {
    request: Value,
    reply_to: oneshot::Sender<Value>,
}

/// A running daemon, and the task that restarts it. It stops when `orders` is dropped.
struct Service {
    orders: mpsc::UnboundedSender<Order>,
    supervisor: JoinHandle<()>,
}

#[derive(Clone)]
pub struct Server {
    pub number: usize,
    pub disk: ModelDisk,
    pub store: ModelStore,
    pub ambush: Arc<Mutex<Ambush>>,
    /// Seconds by which its wall clock is ahead.
    clock_error: Arc<AtomicI64>,
    clock: Clock,
    settings: Settings,
    api: ApiServer,
    repository: Repository,
    trace: Trace,
    service: Arc<Mutex<Option<Service>>>,
    /// Ends a time of being down early.
    revive: Arc<tokio::sync::Notify>,
    /// As the lock on the state directory, which lets one agent run at a time.
    state_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Server {
    pub fn new(
        number: usize,
        mut settings: Settings,
        api: &ApiServer,
        repository: &Repository,
        trace: &Trace,
    ) -> Self {
        settings.node_name = server_name(number).into();
        settings.manifests_dir = MANIFESTS.into();
        settings.static_dir = STATIC.into();
        settings.vendor_dirs = vec![VENDOR.into()];
        settings.state_dir = STATE.into();
        let clock_error = Arc::new(AtomicI64::new(0));
        let (true_time, error) = (api.clone(), clock_error.clone());
        let clock =
            Clock::new(move || true_time.now() + SignedDuration::from_secs(error.load(Ordering::Relaxed)));
        let server = Self {
            number,
            disk: ModelDisk::new(clock.clone()),
            store: ModelStore::default(),
            ambush: Arc::default(),
            clock_error,
            clock,
            settings,
            api: api.clone(),
            repository: repository.clone(),
            trace: trace.clone(),
            service: Arc::default(),
            revive: Arc::default(),
            state_lock: Arc::default(),
        };
        server.disk.make_mount(Path::new(MANIFESTS), 2);
        server.disk.make_mount(&Path::new(MANIFESTS).join(crate::site::MOUNTED_FOLDER), 3);
        server.disk.make_folder(Path::new(STATE));
        server.boot();
        server
    }

    pub fn set_clock_error(&self, seconds: i64) {
        self.clock_error.store(seconds, Ordering::Relaxed);
    }

    /// Does nothing if the service runs, but ends a wait for its restart.
    pub fn start(&self) {
        self.revive.notify_waiters();
        self.service.lock().get_or_insert_with(|| {
            let (orders, inbox) = mpsc::unbounded_channel();
            Service { orders, supervisor: tokio::spawn(self.clone().supervise(inbox)) }
        });
    }

    /// As `systemctl stop`.
    pub async fn stop(&self) {
        let Some(Service { orders, supervisor }) = self.service.lock().take() else { return };
        drop(orders);
        supervisor.await.expect("the supervisor does not panic");
    }

    /// The last reply. `None` if the daemon is down, dies or takes longer than `limit`.
    pub async fn command(&self, request: Value, limit: Duration) -> Option<Value> {
        let (reply_to, reply) = oneshot::channel();
        self.service.lock().as_ref()?.orders.send(Order { request, reply_to }).ok()?;
        tokio::time::timeout(limit, reply).await.ok()?.ok()
    }

    /// As `run --once`, while the service is stopped. Returns the status if it converged.
    pub async fn run_once(&self, limit: Duration) -> Option<Value> {
        let _running = self.state_lock.try_lock().ok()?;
        let life = self.new_life();
        let agent = self.start_agent(&life);
        let work = async {
            let converged = agent.converge(limit).await;
            let status = agent.command(&"Status".into()).await;
            agent.stop().await;
            converged.ok().map(|()| status)
        };
        let status = life.ending().run_until_cancelled(work).await.flatten();
        self.bury(&life);
        status
    }

    async fn supervise(self, mut inbox: mpsc::UnboundedReceiver<Order>) {
        let _running = self.state_lock.lock().await;
        loop {
            let life = self.new_life();
            let has_stopped =
                life.ending().run_until_cancelled(serve(self.start_agent(&life), &life, &mut inbox)).await;
            self.bury(&life);
            let Some(death) = life.death().filter(|_| has_stopped.is_none()) else { return };
            let refuse_commands = async { while inbox.recv().await.is_some() {} };
            tokio::select! {
                () = sleep(death.down) => {}
                () = self.revive.notified() => {}
                () = refuse_commands => return,
            }
        }
    }

    fn new_life(&self) -> Life {
        self.trace.say(Detail::Changes, format_args!("the agent starts on {}", server_name(self.number)));
        Life::new(self.number, self.ambush.clone(), self.trace.clone())
    }

    fn bury(&self, life: &Life) {
        life.end();
        if life.death().is_some_and(|death| death.power_cut) {
            self.disk.cut_power();
            self.boot();
        }
    }

    fn boot(&self) {
        self.disk.rename_in(Path::new("/proc/uptime"), "100.00 100.00\n".into());
        self.disk.rename_in(Path::new(BOOT_ID), format!("{:032x}\n", fastrand::u128(..)).into());
    }

    fn start_agent(&self, life: &Life) -> Agent {
        let network = Network { api: self.api.clone(), life: life.clone() };
        let helms = network.clone();
        let send = Arc::new(move |request| helms.clone().serve_helm(request).boxed());
        let host = Host {
            machine: Machine {
                clock: self.clock.clone(),
                disk: Disk::new(Arc::new(DiskAccess { disk: self.disk.clone(), life: life.clone() })),
                threads: Threads::new(Arc::new(OneThread)),
            },
            connector: Arc::new(network),
            helm: Arc::new(ModelHelm::new(send, self.repository.clone())),
            kustomize: Arc::new(NoKustomize),
            store: Arc::new(StoreAccess::new(self.store.clone(), self.disk.clone(), life.clone())),
        };
        Agent::start_on(self.settings.clone(), host)
            .expect("nothing keeps an agent from starting on the models")
    }
}

/// Answers commands until the service stops.
async fn serve(agent: Agent, life: &Life, inbox: &mut mpsc::UnboundedReceiver<Order>) {
    let mut commands = FuturesUnordered::new();
    loop {
        tokio::select! {
            order = inbox.recv() => match order {
                Some(Order { request, reply_to }) => commands.push(answer(&agent, life, request, reply_to)),
                None => break,
            },
            Some(()) = commands.next() => {}
            part = agent.failed() => panic!("the agent's {part} task died"),
        }
    }
    drop(commands);
    agent.stop().await;
}

/// As on the socket, a command ends when its client goes.
async fn answer(agent: &Agent, life: &Life, request: Value, mut reply_to: oneshot::Sender<Value>) {
    tokio::select! {
        reply = agent.command(&request) => {
            // A killed agent runs on until its next pause.
            if !life.has_ended() {
                reply_to.send(reply).ok();
            }
        }
        () = reply_to.closed() => {}
    }
}

/// No story has a kustomize folder.
struct NoKustomize;

impl KustomizeProgram for NoKustomize {
    fn build(&self, _: &Prepared) -> Result<Vec<u8>, BuildError> {
        Err(BuildError::Refused("the simulator has no model of kustomize".into()))
    }
}
