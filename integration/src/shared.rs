//! A fixture that neighbouring tests share.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

/// A value that is made on first use and dropped once no test has held it for a few seconds.
///
/// ```no_run
/// # use manifestd_integration::*;
/// static RUNNING: Shared<Node> = Shared::new(|| Cluster::start().running_node(&[]));
///
/// let node = RUNNING.get();
/// node.write("mine.yaml", config_map("mine", "one"));
/// node.cluster.wait_for("ConfigMap default/mine");
/// ```
pub struct Shared<T> {
    make: fn() -> T,
    slot: Mutex<Option<Held<T>>>,
}

struct Held<T> {
    value: Arc<T>,
    idle_seconds: u32,
}

const LINGER_SECONDS: u32 = 10;

impl<T: Send + Sync> Shared<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, slot: Mutex::new(None) }
    }

    pub fn get(&'static self) -> Arc<T> {
        let mut slot = self.slot.lock();
        let held = slot.get_or_insert_with(|| {
            let value = Arc::new((self.make)());
            thread::spawn(|| self.drop_when_idle());
            Held { value, idle_seconds: 0 }
        });
        held.idle_seconds = 0;
        held.value.clone()
    }

    fn drop_when_idle(&self) {
        loop {
            thread::sleep(Duration::from_secs(1));
            let mut slot = self.slot.lock();
            let Some(held) = slot.as_mut() else { return };
            held.idle_seconds = if Arc::strong_count(&held.value) == 1 { held.idle_seconds + 1 } else { 0 };
            if held.idle_seconds >= LINGER_SECONDS {
                *slot = None;
                return;
            }
        }
    }
}
