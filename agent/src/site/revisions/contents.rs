//! Which contents are stored, and which of them anything still refers to.

use std::collections::HashMap;
use std::sync::Arc;

use crate::digest::Checksum;
use crate::store::{Packed, Storage};

pub(super) struct Stored {
    pub checksum: Checksum,
    pub size: u64,
}

/// Keeps its contents stored until it is dropped.
#[derive(Default)]
pub(super) struct Hold(pub Box<[Arc<Stored>]>);

pub(super) struct Contents {
    store: Arc<dyn Storage>,
    stored: HashMap<Checksum, Arc<Stored>>,
    bytes: u64,
}

impl Contents {
    /// Blocks.
    pub fn open(store: Arc<dyn Storage>) -> Self {
        let mut contents = Self { stored: HashMap::new(), bytes: 0, store };
        for (checksum, size) in contents.store.contents() {
            contents.note(checksum, size);
        }
        contents
    }

    /// It stays until the next sweep, unless it is held by then.
    pub fn put(&mut self, checksum: Checksum, content: &Packed) {
        self.store.put_content(checksum, content.clone());
        self.note(checksum, content.size());
    }

    fn note(&mut self, checksum: Checksum, size: u64) {
        self.stored.entry(checksum).or_insert_with(|| {
            self.bytes += size;
            Arc::new(Stored { checksum, size })
        });
    }

    /// Also those that are missing, so that they stay if they are stored again.
    pub fn hold(&mut self, checksums: impl Iterator<Item = Checksum>) -> Hold {
        let missing = |checksum| Arc::new(Stored { checksum, size: 0 });
        Hold(checksums.map(|it| self.stored.entry(it).or_insert_with(|| missing(it)).clone()).collect())
    }

    /// Whatever holds it.
    pub fn erase(&self, checksum: Checksum) {
        self.store.remove_content(checksum);
    }

    /// Removes what nothing holds.
    pub fn sweep(&mut self) {
        for (checksum, stored) in self.stored.extract_if(|_, stored| Arc::strong_count(stored) == 1) {
            self.bytes -= stored.size;
            self.store.remove_content(checksum);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Hold {
    pub fn checksums(&self) -> impl Iterator<Item = Checksum> {
        self.0.iter().map(|stored| stored.checksum)
    }
}
