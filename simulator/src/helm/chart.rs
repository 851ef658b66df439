//! Chart archives, as `helm package` makes them. The model knows no subcharts and no values schema.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

/// A chart with a `Chart.yaml`, and with `files` such as `values.yaml`, `templates/a.yaml` and `crds/b.yaml`.
/// The same arguments give the same bytes.
pub fn archive(name: &str, version: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
    let pack = || {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, text) in [("Chart.yaml", metadata.as_str())].iter().chain(files) {
            let mut header = tar::Header::new_ustar();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("{name}/{path}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()
    };
    pack().expect("the paths of the files are relative")
}

pub struct Chart {
    pub metadata: Value,
    pub defaults: Value,
    /// All but `Chart.yaml` and `values.yaml`, each with its path, in the order of the archive.
    pub files: Vec<(String, String)>,
    /// What its templates are told of the cluster, besides the built-in APIs.
    pub api_versions: Vec<String>,
}

impl Chart {
    pub fn open(archive: &[u8]) -> Result<Self, String> {
        let mut files =
            unpack(archive).map_err(|error| format!("the file is not a chart archive: {error}"))?;
        let mut read = |path: &str| {
            let (_, text) = files.extract_if(.., |(other, _)| other == path).last().unwrap_or_default();
            serde_yaml::from_str::<Value>(&text).map_err(|error| format!("cannot load {path}: {error}"))
        };
        let (metadata, defaults) = (read("Chart.yaml")?, read("values.yaml")?);
        if metadata.is_null() {
            return Err("Chart.yaml file is missing".into());
        }
        Ok(Self { metadata, defaults, files, api_versions: Vec::new() })
    }

    pub fn asks_for_apis(&self) -> bool {
        self.files.iter().any(|(_, text)| text.contains(".Capabilities.APIVersions"))
    }

    /// As it is kept in a release.
    pub fn stored(&self) -> Value {
        let (mut templates, mut files) = (Vec::new(), Vec::new());
        for (path, text) in &self.files {
            let list = if path.starts_with("templates/") { &mut templates } else { &mut files };
            list.push(json!({"name": path, "data": BASE64_STANDARD.encode(text)}));
        }
        let mut stored = json!({"metadata": self.metadata, "values": self.defaults});
        stored["templates"] = templates.into();
        stored["files"] = files.into();
        stored
    }
}

/// Helm ignores the name of the top folder, and reads gzip streams that were joined.
fn unpack(archive: &[u8]) -> io::Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(MultiGzDecoder::new(archive)).entries()? {
        let (mut entry, mut text) = (entry?, String::new());
        entry.read_to_string(&mut text)?;
        if let Some((_, path)) = String::from_utf8_lossy(&entry.path_bytes()).split_once('/') {
            files.push((path.into(), text));
        }
    }
    Ok(files)
}
