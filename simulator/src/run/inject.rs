//! Sets a fault going. The story does not wait for it.

use std::path::Path;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::World;
use crate::api::{Actor, MERGE_PATCH};
use crate::faults::Struck;
use crate::server::{MANIFESTS, STATE, Server};
use crate::site::MOUNTED_FOLDER;
use crate::story::Fault;

const WITHOUT_MOUNT: Duration = Duration::from_secs(35);

impl World {
    pub(super) fn inject(&mut self, server: Server, fault: &Fault) {
        self.oracle.lock().note_fault();
        let (trace, number) = (self.trace.clone(), server.number);
        let count = |fault| trace.fault(Some(number), fault);
        match *fault {
            Fault::Kill { after, death } => server.ambush.lock().kill = Some((after, death)),
            Fault::KillHelm { after } => {
                // Which server runs helm is the agents' choice.
                self.servers.iter().for_each(|server| server.ambush.lock().helm_kill = Some(after));
            }
            Fault::Requests { mishap, after, times } => {
                let once = std::iter::repeat_n(None, after as usize).chain([Some(mishap)]);
                server.ambush.lock().mishaps.extend((0..times).flat_map(|_| once.clone()));
            }
            Fault::FullDisk(time) => server.disk.fill_for(time),
            Fault::LoseEvents(lost) => {
                count(Struck::LostEvents);
                server.disk.lose_events(lost);
            }
            Fault::Stop { down } => {
                count(Struck::Stop);
                self.pass_by_itself(async move {
                    server.stop().await;
                    sleep(down).await;
                    server.start();
                });
            }
            Fault::LoseState => {
                count(Struck::LostState);
                self.oracle.lock().note_lost_store();
                self.pass_by_itself(async move {
                    server.stop().await;
                    server.erase_state();
                    server.start();
                });
            }
            Fault::Outage { of_all, lasting } => {
                count(Struck::Outage);
                for other in self.servers.iter().filter(|other| of_all || other.number == number) {
                    other.ambush.lock().cut_off_until = Some(Instant::now() + lasting);
                }
                if of_all {
                    self.api.close_watches();
                }
            }
            Fault::ExpireWatches => {
                count(Struck::Watches);
                self.api.expire_watches();
            }
            Fault::LagWatches(lag) => {
                if !lag.is_zero() {
                    count(Struck::Watches);
                }
                self.api.lag_watches(lag);
            }
            Fault::Clock { seconds_ahead } => {
                if seconds_ahead != 0 {
                    count(Struck::Clock);
                }
                server.set_clock_error(seconds_ahead);
            }
            Fault::RepositoryOutage(time) => {
                count(Struck::RepositoryOutage);
                let repository = self.repository.clone();
                repository.set_reachable(false);
                self.pass_by_itself(async move {
                    sleep(time).await;
                    repository.set_reachable(true);
                });
            }
            Fault::Blunder(thing) => {
                let path = self.api.path_of(&thing.key()).unwrap_or_default();
                self.api.call(&Actor::Agent(number), Method::DELETE, &path, MERGE_PATCH, &Value::Null);
            }
            Fault::Tamper { thing, deletes } => {
                let Some(path) =
                    self.api.path_of(&thing.key()).filter(|_| self.api.get(&thing.key()).is_some())
                else {
                    return;
                };
                count(Struck::Tampering);
                self.oracle.lock().note_tampering(thing);
                if deletes {
                    self.api.call(&Actor::Operator, Method::DELETE, &path, MERGE_PATCH, &Value::Null);
                } else {
                    let (path, edit) =
                        (format!("{path}?fieldManager=kubectl-edit"), json!({"data": {"stamp": "edited"}}));
                    self.api.call(&Actor::Operator, Method::PATCH, &path, MERGE_PATCH, &edit);
                }
            }
        }
    }

    fn pass_by_itself(&mut self, fault: impl Future<Output = ()> + Send + 'static) {
        self.passing_faults.push(tokio::spawn(fault));
    }

    /// A rest comes first, as nobody can miss a file that they have never seen.
    pub(super) async fn lose_mount(&mut self, server: Server, whole_directory: bool, reboot: bool) {
        self.rest().await;
        self.trace.fault(Some(server.number), Struck::LostMount);
        self.keeps_removed_files = true;
        let folder = Path::new(MANIFESTS).join(if whole_directory { "" } else { MOUNTED_FOLDER });
        let folder = folder.components().as_path();
        if reboot {
            server.stop().await;
        }
        server.disk.unmount(folder);
        server.start();
        sleep(WITHOUT_MOUNT).await;
        server.disk.mount_again(folder);
        // No event tells of a mount, so it takes a rescan.
        sleep(Duration::from_secs(6)).await;
    }
}

impl Server {
    fn erase_state(&self) {
        self.store.erase();
        self.disk.remove(Path::new(STATE));
        self.disk.make_folder(Path::new(STATE));
    }
}
