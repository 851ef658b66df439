//! The files that hold age keys.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::manifest::Keys;

const CREDENTIAL: &str = "age-key";
const DEFAULT_PATH: &str = "/etc/manifestd/age-key";
const LARGEST: u64 = 1 << 20;

#[derive(Clone)]
pub struct Keyring(Vec<PathBuf>);

impl Keyring {
    /// systemd copies a credential only at start, so the default file counts beside it: a key can be added there.
    pub fn new(configured: Option<&Path>) -> Self {
        let credential =
            std::env::var_os("CREDENTIALS_DIRECTORY").map(|dir| Path::new(&dir).join(CREDENTIAL));
        let defaults =
            || credential.filter(|path| path.exists()).into_iter().chain([DEFAULT_PATH.into()]).collect();
        Self(configured.map_or_else(defaults, |path| vec![path.into()]))
    }

    /// A pipe can be read only once.
    pub fn can_be_reread(&self) -> bool {
        !self.0.iter().any(|path| path.metadata().is_ok_and(|it| it.file_type().is_fifo()))
    }

    /// What the files hold now, as far as they can be read.
    pub fn text(&self) -> String {
        let text = |bytes: Vec<u8>| crate::manifest::text(&bytes).into_owned() + "\n";
        self.0.iter().flat_map(|path| read(path)).map(text).collect()
    }

    /// The keys that the files hold now.
    pub fn read(&self) -> Keys {
        let mut keys = Keys::default();
        for path in &self.0 {
            keys.add(path, read(path).as_deref().map_err(ToString::to_string));
        }
        keys
    }
}

/// A pipe will do, as from a password manager. One that nobody writes to is empty.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
    let mut bytes = Vec::new();
    file.take(LARGEST + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST {
        Err(io::Error::other("it is larger than the limit of 1 MiB"))
    } else {
        Ok(bytes)
    }
}
