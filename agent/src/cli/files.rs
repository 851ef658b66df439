//! The files that the paths on a command line stand for.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Exit;
use crate::manifest::kustomize::FILE_NAMES;
use crate::manifest::{MAX_FILE_BYTES, ParseError, RelPath};
use crate::site::source::{self, Listed};

pub struct Input {
    pub path: PathBuf,
    /// Its path below the folder that was named, or else its file name.
    pub name: String,
    listed: Listed,
}

impl Input {
    pub fn bytes(&self) -> Result<Vec<u8>, String> {
        match &self.listed {
            Listed::File => read(&self.path).map_err(|error| error.to_string()),
            Listed::Build(bytes) => Ok(bytes.clone()),
            Listed::Obstacle(cause) => Err(format!("it {cause}")),
        }
    }
}

/// A folder is listed as the daemon lists its directory. A file is taken whatever its name. A folder that is a
/// kustomization, or that file in it, is one input.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<Input>, Exit> {
    let mut inputs = Vec::new();
    for path in paths {
        if path != Path::new("-") {
            fs::symlink_metadata(path)
                .map_err(|error| Exit::Misuse(format!("{}: {error}", path.display())))?;
        }
        if let Some(build) = build_at(path) {
            inputs.push(build);
        } else if path.is_dir() {
            inputs.extend(list(path)?);
        } else {
            inputs.push(Input { path: path.clone(), name: file_name(path), listed: Listed::File });
        }
    }
    Ok(inputs)
}

/// What the daemon would take from `root`, as its whole manifests directory.
pub fn list(root: &Path) -> Result<Vec<Input>, Exit> {
    let input = |(name, listed): (RelPath, _)| Input {
        path: root.join(name.as_str()),
        name: name.to_string(),
        listed,
    };
    Ok(source::list(root).map_err(Exit::Failed)?.into_iter().map(input).collect())
}

fn build_at(path: &Path) -> Option<Input> {
    let is_kustomization = path.is_file() && FILE_NAMES.iter().any(|name| path.ends_with(name));
    let mut folder = if is_kustomization { path.parent()? } else { path }.to_owned();
    if folder.file_name().is_none() {
        folder = Path::new(".").join(folder).canonicalize().ok()?;
    }
    Some(Input { listed: source::build_at(&folder)?, name: file_name(&folder), path: folder })
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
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
