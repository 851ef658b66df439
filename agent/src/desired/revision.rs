//! One good content of a file.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::digest::sha256;
use crate::manifest::{self, Object, ParseError, Warning};

#[derive(Debug)]
pub struct Revision {
    pub objects: Arc<[Object]>,
    pub warnings: Vec<Warning>,
    /// Of the bytes on disk.
    pub sha256: String,
    /// What nodes compare: the same as `sha256`, unless variables were filled in.
    pub checksum: String,
    /// The last good content from an earlier run.
    pub is_from_store: bool,
}

impl Revision {
    /// Every step from the bytes of a file to its final objects is here, for the daemon and for previews alike.
    pub fn build(bytes: &[u8], vars: &BTreeMap<String, String>) -> Result<Self, ParseError> {
        let manifest::Parsed { objects, warnings } = manifest::parse(bytes, vars)?;
        let on_disk = sha256(bytes);
        let filled = (!vars.is_empty()).then(|| manifest::text(bytes, vars));
        let filled = filled.filter(|filled| *filled != manifest::text(bytes, &BTreeMap::new()));
        Ok(Self {
            objects: objects.into(),
            warnings,
            checksum: filled.map_or_else(|| on_disk.clone(), sha256),
            sha256: on_disk,
            is_from_store: false,
        })
    }

    /// Whether a file has nothing but white space, in any encoding.
    pub fn is_blank(bytes: &[u8]) -> bool {
        let may_be =
            |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, 0 | 0xbb | 0xbf | 0xef | 0xfe | 0xff);
        bytes.iter().all(may_be) && manifest::text(bytes, &BTreeMap::new()).trim().is_empty()
    }
}
