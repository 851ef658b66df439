//! Bytes that are kept for later, compressed if they are many.

use std::borrow::Cow;
use std::io::{Read, Write};
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::manifest::MAX_FILE_BYTES;

/// Below this, compressing costs more than it saves.
const WORTH_COMPRESSING: usize = 4 << 10;

/// The bytes of a file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Packed {
    Plain(#[serde(serialize_with = "to_base64", deserialize_with = "from_base64")] Arc<[u8]>),
    Gzip(#[serde(serialize_with = "to_base64", deserialize_with = "from_base64")] Arc<[u8]>),
}

impl Packed {
    pub fn of(bytes: &[u8]) -> Self {
        let compress = || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(bytes).and_then(|()| encoder.finish()).ok()
        };
        let compressed = (bytes.len() >= WORTH_COMPRESSING).then(compress).flatten();
        compressed.map_or_else(|| Self::Plain(bytes.into()), |compressed| Self::Gzip(compressed.into()))
    }

    pub fn unpack(&self) -> Option<Cow<'_, [u8]>> {
        let mut bytes = Vec::new();
        match self {
            Self::Plain(plain) => return Some(Cow::Borrowed(plain)),
            Self::Gzip(packed) => {
                GzDecoder::new(&**packed).take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes).ok()?
            }
        };
        Some(bytes.into())
    }
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Packed")
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map(Into::into).map_err(serde::de::Error::custom)
}
