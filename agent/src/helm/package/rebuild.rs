//! Packs the chart that a release record holds. That is all of it but its subcharts.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::archive::is_added;
use crate::cluster::fields;
use crate::helm::values::yaml_file;

pub fn rebuild(chart: &Value) -> io::Result<Vec<u8>> {
    let mut metadata = chart["metadata"].clone();
    metadata.as_object_mut().map(|metadata| metadata.remove("dependencies"));
    let mut files = vec![("Chart.yaml", yaml_file(&metadata)), ("values.yaml", yaml_file(&chart["values"]))];
    for file in ["templates", "files"].into_iter().flat_map(|list| fields::items(&chart[list])) {
        let [name, data] = ["name", "data"].map(|key| file[key].as_str().unwrap_or_default());
        if !is_added(name) && !name.starts_with("charts/") && !name.starts_with("requirements.") {
            files.push((name, BASE64_STANDARD.decode(data).map_err(io::Error::other)?));
        }
    }
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("chart/{name}"), &content[..])?;
    }
    archive.into_inner()?.finish()
}
