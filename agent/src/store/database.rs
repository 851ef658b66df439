//! One store directory: sled, with the checks that it lacks. It opens a damaged file without complaint.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use nix::sys::prctl;
use tracing::warn;

use super::state_dir::create_private;

/// sled rewrites a value with its neighbours, so a larger one gets a file of its own.
const INLINE_BYTES: usize = 4 << 10;
/// No table has this prefix.
const SEAL_KEY: &[u8] = &[0];
const INLINE: u8 = 0;
const IN_FILE: u8 = 1;

/// New values by key. `None` removes.
pub type Changes = BTreeMap<Vec<u8>, Option<Arc<Vec<u8>>>>;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the store is still open elsewhere")]
    Busy,
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub fn new(cause: impl Display) -> Self {
        Self::Other(cause.to_string())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Self {
        match error {
            // sled gives this error no type.
            sled::Error::Io(error) if error.to_string().contains("could not acquire lock") => Self::Busy,
            sled::Error::Io(error) => error.into(),
            other => Self::new(other),
        }
    }
}

/// Written with every batch, to show that no record has gone missing.
#[derive(Clone, Copy, Default)]
struct Seal {
    commits: u128,
    /// The XOR of the checksums of all records.
    total: u128,
}

struct Record<'a> {
    checksum: u128,
    /// `None` if the value is in a file.
    inline: Option<&'a [u8]>,
}

impl<'a> Record<'a> {
    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, rest) = bytes.split_first_chunk()?;
        let (&place, value) = rest.split_first()?;
        Some(Self { checksum: u128::from_be_bytes(*checksum), inline: (place == INLINE).then_some(value) })
    }

    fn encode(&self) -> Vec<u8> {
        let place = if self.inline.is_some() { INLINE } else { IN_FILE };
        [&self.checksum.to_be_bytes()[..], &[place], self.inline.unwrap_or_default()].concat()
    }
}

pub struct Database {
    path: PathBuf,
    db: sled::Db,
    seal: Seal,
}

impl Database {
    /// Creates the store, or opens and verifies it.
    pub fn open(path: &Path) -> Result<Self, Fault> {
        create_private(&path.join("values"))?;
        // sled's threads let go of its lock a moment after it is dropped.
        for _ in 0..50 {
            match with_drowsy_threads(|| without_panic(|| Self::open_once(path))) {
                Err(Fault::Busy) => std::thread::sleep(Duration::from_millis(10)),
                outcome => return outcome,
            }
        }
        Err(Fault::Busy)
    }

    fn open_once(path: &Path) -> Result<Self, Fault> {
        let config = sled::Config::new().path(path.join("sled")).mode(sled::Mode::LowSpace);
        let db = config.cache_capacity(1 << 20).flush_every_ms(None).open()?;
        // In a new store this is what starts the threads.
        db.flush()?;
        let seal = db.get(SEAL_KEY)?.and_then(|bytes| {
            let (commits, total) = bytes.split_first_chunk()?;
            Some(Seal {
                commits: u128::from_be_bytes(*commits),
                total: u128::from_be_bytes(total.try_into().ok()?),
            })
        });
        let database = Self { path: path.into(), db, seal: seal.unwrap_or_default() };
        database.verify()?;
        Ok(database)
    }

    /// Also deletes the files that a kill left behind.
    fn verify(&self) -> Result<(), Fault> {
        let counted =
            fs::read_to_string(self.path.join("commits")).ok().and_then(|text| text.trim().parse().ok());
        if counted > Some(self.seal.commits) {
            return Err(Fault::new("its latest changes are gone"));
        }
        let (mut total, mut files) = (0, HashSet::new());
        for entry in self.records(self.db.range([1]..)) {
            let (key, bytes) = entry?;
            let record = Record::decode(&bytes)
                .filter(|record| record.inline.is_none_or(|value| checksum(&key, value) == record.checksum))
                .ok_or_else(|| Fault::new("a record fails its checksum"))?;
            total ^= record.checksum;
            files.extend(record.inline.is_none().then(|| self.file(record.checksum)));
        }
        if total != self.seal.total {
            return Err(Fault::new("records are missing"));
        }
        for entry in fs::read_dir(self.path.join("values"))?.flatten() {
            if !files.contains(&entry.path()) {
                fs::remove_file(entry.path()).ok();
            }
        }
        Ok(())
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        let bytes = without_panic(|| Ok(self.db.get(key)?)).ok()??;
        self.value(key, &bytes)
    }

    /// The sound records whose keys start with `prefix`.
    pub fn scan(&self, prefix: &[u8]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let mut records = self.records(self.db.scan_prefix(prefix));
        std::iter::from_fn(move || without_panic(|| Ok(records.next().transpose()?)).ok()?)
            .filter(|(key, _)| key != SEAL_KEY)
            .filter_map(|(key, bytes)| Some((key.to_vec(), self.value(&key, &bytes)?)))
    }

    /// sled trims its cache only after many reads by key, so a bare scan would leave the whole store in memory.
    fn records(&self, scan: sled::Iter) -> impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>> {
        scan.inspect(|record| record.iter().for_each(|(key, _)| drop(self.db.get(key))))
    }

    fn value(&self, key: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
        let record = Record::decode(bytes)?;
        let file = self.file(record.checksum);
        let value = record.inline.map_or_else(|| fs::read(&file).ok(), |value| Some(value.to_vec()))?;
        if checksum(key, &value) == record.checksum {
            return Some(value);
        }
        warn!("a value in the store {} is damaged, and will be rebuilt", self.path.display());
        fs::remove_file(file).ok();
        None
    }

    /// Stores all of `changes` or none. A value that is already there costs no write.
    pub fn commit(&mut self, changes: &Changes) -> Result<(), Fault> {
        without_panic(|| {
            let (mut batch, mut obsolete) = (sled::Batch::default(), Vec::new());
            let mut seal = Seal { commits: self.seal.commits + 1, ..self.seal };
            for (key, value) in changes {
                let stored = self.db.get(key)?;
                let old = stored.as_deref().and_then(Record::decode);
                let new = value.as_ref().map(|value| self.prepare(key, value)).transpose()?;
                let [old_sum, new_sum] = [&old, &new].map(|record| record.as_ref().map_or(0, |r| r.checksum));
                if old_sum == new_sum {
                    continue;
                }
                seal.total ^= old_sum ^ new_sum;
                obsolete.extend(old.filter(|old| old.inline.is_none()).map(|_| self.file(old_sum)));
                match new {
                    Some(record) => batch.insert(&key[..], record.encode()),
                    None => batch.remove(&key[..]),
                }
            }
            if seal.total == self.seal.total {
                return Ok(());
            }
            batch.insert(SEAL_KEY, [seal.commits.to_be_bytes(), seal.total.to_be_bytes()].concat());
            self.db.apply_batch(batch)?;
            self.db.flush()?;
            self.seal = seal;
            fs::write(self.path.join("commits"), format!("{}\n", seal.commits))?;
            obsolete.iter().for_each(|file| drop(fs::remove_file(file)));
            Ok(())
        })
    }

    /// Writes and syncs the value's file, if it needs one.
    fn prepare<'a>(&self, key: &[u8], value: &'a [u8]) -> io::Result<Record<'a>> {
        let record =
            Record { checksum: checksum(key, value), inline: (value.len() <= INLINE_BYTES).then_some(value) };
        let file = self.file(record.checksum);
        if record.inline.is_none() && !fs::read(&file).is_ok_and(|present| present == value) {
            fs::write(&file, value).inspect_err(|_| drop(fs::remove_file(&file)))?;
            fs::File::open(&file)?.sync_all()?;
        }
        Ok(record)
    }

    fn file(&self, checksum: u128) -> PathBuf {
        self.path.join(format!("values/{checksum:032x}"))
    }
}

fn checksum(key: &[u8], value: &[u8]) -> u128 {
    let mut short = [0; 16];
    blake3::Hasher::new()
        .update(&(key.len() as u64).to_be_bytes())
        .update(key)
        .update(value)
        .finalize_xof()
        .fill(&mut short);
    u128::from_be_bytes(short)
}

/// sled starts seven threads when it first needs one, and each then wakes every second to find no work. They inherit
/// this timer slack, which lets those timeouts come late. Work still wakes them at once.
fn with_drowsy_threads<T>(work: impl FnOnce() -> T) -> T {
    const SLACK: Duration = Duration::from_secs(60);
    const DEFAULT: libc::c_ulong = 0;
    prctl::set_timerslack(SLACK.as_nanos().try_into().unwrap_or(libc::c_ulong::MAX)).ok();
    let result = work();
    prctl::set_timerslack(DEFAULT).ok();
    result
}

/// sled asserts on some kinds of damage.
fn without_panic<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Fault::new("sled cannot read it")))
}
