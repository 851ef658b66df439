//! Bytes that are kept in memory for later: compressed if they are many, and only until they are stored if very many.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use parking_lot::Mutex;

/// Below this, compressing costs more than it saves.
const WORTH_COMPRESSING: usize = 4 << 10;
/// From here on, a second copy in memory is too dear.
const LARGE: usize = 2 << 20;

#[derive(Clone)]
pub struct Packed {
    form: Form,
    /// Of the unpacked bytes.
    size: usize,
}

#[derive(Clone)]
enum Form {
    Plain(Arc<[u8]>),
    Gzip(Arc<[u8]>),
    UntilStored(Arc<Mutex<Option<Arc<[u8]>>>>),
}

impl Packed {
    pub fn of(bytes: &[u8]) -> Self {
        let size = bytes.len();
        if size >= WORTH_COMPRESSING {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            if let Ok(compressed) = encoder.write_all(bytes).and_then(|()| encoder.finish()) {
                return Self { form: Form::Gzip(compressed.into()), size };
            }
        }
        Self { form: Form::Plain(bytes.into()), size }
    }

    /// For bytes that nothing but the store needs.
    pub fn for_the_store(bytes: &[u8]) -> Self {
        if bytes.len() < LARGE {
            return Self::of(bytes);
        }
        Self { form: Form::UntilStored(Arc::new(Some(bytes.into()).into())), size: bytes.len() }
    }

    /// Says that the store has them.
    pub fn release(&self) {
        if let Form::UntilStored(bytes) = &self.form {
            bytes.lock().take();
        }
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    /// `None` once they have been released.
    pub fn unpack(&self) -> Option<Cow<'_, [u8]>> {
        if let Form::Plain(bytes) = &self.form {
            return Some(Cow::Borrowed(bytes));
        }
        let mut bytes = Vec::with_capacity(self.size);
        self.reader()?.read_to_end(&mut bytes).ok()?;
        Some(bytes.into())
    }

    /// `None` once they have been released.
    pub(super) fn reader(&self) -> Option<Box<dyn Read + '_>> {
        Some(match &self.form {
            Form::Plain(bytes) => Box::new(&**bytes),
            Form::Gzip(bytes) => Box::new(GzDecoder::new(&**bytes)),
            Form::UntilStored(bytes) => Box::new(io::Cursor::new(bytes.lock().clone()?)),
        })
    }

    pub fn is_released(&self) -> bool {
        matches!(&self.form, Form::UntilStored(bytes) if bytes.lock().is_none())
    }
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Packed")
    }
}
