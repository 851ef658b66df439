//! Ends a chart's own `values.yaml` with a newline, where Helm 4.0 to 4.2.4 would lose its last line.

use std::io::{self, Read};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

/// Helm reads a values file in blocks of this size.
const BLOCK: usize = 4096;

pub fn loses_last_line(values: &[u8]) -> bool {
    let values = values.strip_prefix(b"\xef\xbb\xbf").unwrap_or(values);
    let last_line = values.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    !last_line.is_empty() && last_line.len().is_multiple_of(BLOCK)
}

/// Packs an archive anew, with its subcharts. `unpack` must have found it within the limits.
pub fn with_newlines(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut mended = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for entry in tar::Archive::new(MultiGzDecoder::new(packed)).entries()? {
        let mut entry = entry?;
        if !entry.header().entry_type().is_file() {
            continue;
        }
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let parts: Vec<_> = path.split('/').skip(1).filter(|part| !matches!(*part, "" | ".")).collect();
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        mend(&parts, &mut content)?;
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        mended.append_data(&mut header, format!("chart/{}", parts.join("/")), &content[..])?;
    }
    mended.into_inner()?.finish()
}

fn mend(path: &[&str], content: &mut Vec<u8>) -> io::Result<()> {
    match path {
        ["values.yaml"] if loses_last_line(content) => content.push(b'\n'),
        ["charts", name, ..] if name.starts_with(['_', '.']) => {}
        ["charts", name] if name.ends_with(".tgz") => *content = with_newlines(content)?,
        ["charts", _, rest @ ..] if !content.is_empty() => mend(rest, content)?,
        _ => {}
    }
    Ok(())
}
