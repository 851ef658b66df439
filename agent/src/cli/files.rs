//! The files that the paths on a command line stand for.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Exit;
use crate::manifest::{MAX_FILE_BYTES, ParseError};
use crate::site::source;

pub struct Input {
    pub path: PathBuf,
    /// Its path below the folder that was named, or else its file name.
    pub name: String,
    /// Why the daemon would not open it.
    obstacle: Option<String>,
}

impl Input {
    pub fn bytes(&self) -> Result<Vec<u8>, String> {
        self.obstacle.clone().map_or_else(|| read(&self.path).map_err(|error| error.to_string()), Err)
    }
}

/// A folder is listed as the daemon lists its directory. A file is taken whatever its name.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<Input>, Exit> {
    let mut inputs = Vec::new();
    for path in paths {
        if path != Path::new("-") {
            fs::symlink_metadata(path)
                .map_err(|error| Exit::Misuse(format!("{}: {error}", path.display())))?;
        }
        if path.is_dir() {
            for (name, obstacle) in source::list(path).map_err(Exit::Failed)? {
                let obstacle = obstacle.map(|cause| format!("it {cause}"));
                inputs.push(Input { path: path.join(name.as_str()), name: name.to_string(), obstacle });
            }
        } else {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            inputs.push(Input { path: path.clone(), name, obstacle: None });
        }
    }
    Ok(inputs)
}

/// Stops at the size limit, so an endless pipe or device does no harm.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_BYTES as u64;
    let too_large = || io::Error::other(ParseError::too_large());
    let (reader, size): (Box<dyn Read>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
}
