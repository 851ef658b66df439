//! Bytes that are kept in memory for later, compressed if they are many.

use std::borrow::Cow;
use std::io::{Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

/// Below this, compressing costs more than it saves.
const WORTH_COMPRESSING: usize = 4 << 10;

#[derive(Clone)]
pub struct Packed {
    bytes: Arc<[u8]>,
    /// Of the unpacked bytes.
    size: usize,
}

impl Packed {
    pub fn of(bytes: &[u8]) -> Self {
        let size = bytes.len();
        if size >= WORTH_COMPRESSING {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            if let Ok(compressed) = encoder.write_all(bytes).and_then(|()| encoder.finish())
                && compressed.len() < size
            {
                return Self { bytes: compressed.into(), size };
            }
        }
        Self { bytes: bytes.into(), size }
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    pub fn unpack(&self) -> Option<Cow<'_, [u8]>> {
        if self.bytes.len() == self.size {
            return Some(Cow::Borrowed(&self.bytes));
        }
        let mut bytes = Vec::with_capacity(self.size);
        GzDecoder::new(&*self.bytes).read_to_end(&mut bytes).ok()?;
        Some(bytes.into())
    }

    pub(super) fn is_same_copy(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.bytes, &other.bytes)
    }
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Packed")
    }
}
