//! Whether a revision that someone else made is of the chart that a HelmChart names.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use super::archives::load;
use super::record::Body;
use super::{History, Release};
use crate::cluster::fields;
use crate::helm::package::versions::{admits, parse};
use crate::helm::package::{Archive, is_added};
use crate::helm::source::Source;
use crate::helm::values;
use crate::helm::wanted::Wanted;
use crate::runtime::Result;

/// How the chart of `deployed` is another than `wanted` names. A repository is asked only if the name tells nothing.
pub async fn difference(
    release: &Release,
    history: &History,
    deployed: &Body,
    wanted: &Wanted,
) -> Result<Option<String>> {
    let chart = deployed.chart();
    let [name, version] = ["name", "version"].map(|key| chart["metadata"][key].as_str().unwrap_or_default());
    let is_at_hand = wanted.local_archive().is_ok_and(|archive| archive.is_some());
    let by_name = is_named(&wanted.source, name, version);
    let is_same = match by_name {
        Some(is_same) if !is_at_hand && wanted.pin.is_none() => is_same,
        _ => match load(release, history, wanted).await {
            Ok((archive, _)) if (archive.name(), archive.version()) != (name.into(), version.into()) => false,
            Ok((archive, _)) if has_content(&archive, &chart)? => true,
            Ok(_) => return Ok(Some(format!("the archive of {name} {version} has other content"))),
            Err(failure) if is_at_hand || wanted.pin.is_some() => return Err(failure),
            Err(_) => true,
        },
    };
    Ok((!is_same).then(|| format!("it has the chart {name} {version}, which is not the one named")))
}

/// `None` if the source does not say.
fn is_named(source: &Source, name: &str, version: &str) -> Option<bool> {
    let last = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let file = match source {
        Source::Repo { chart, version: range, .. } => {
            return Some(last(chart) == name && admits(range, version));
        }
        Source::Oci { reference, .. } if reference.contains('@') => return None,
        Source::Oci { reference, version: range } => {
            let named = last(reference);
            let (repository, range) = named.split_once(':').unwrap_or((&named, range));
            // A chart can be pushed under any name, and a tag cannot hold a plus.
            let is_admitted = admits(&range.replace('_', "+"), version);
            return (repository == name && (is_admitted || !named.contains(':'))).then_some(is_admitted);
        }
        Source::Url(url) => last(url.split('?').next().unwrap_or_default()).replace("%2B", "+"),
        Source::Static(path) => last(&path.to_string_lossy()),
        Source::Content(_) => return None,
    };
    let named = file.strip_suffix(".tgz")?.strip_prefix(name)?.strip_prefix('-')?;
    parse(named).map(|_| admits(named, version))
}

/// Whether `archive` has the templates, files and defaults that a record stores as `chart`. It stores no subcharts.
fn has_content(archive: &Archive, chart: &Value) -> Result<bool> {
    let entries = ["templates", "files"].into_iter().flat_map(|list| fields::items(&chart[list]));
    let mut stored: BTreeMap<_, _> = entries
        .filter_map(|file| Some((file["name"].as_str()?, file["data"].as_str().unwrap_or_default())))
        .collect();
    stored.retain(|name, _| !is_added(name) && !name.starts_with("charts/"));
    // Imports from subcharts end up among the stored defaults.
    let imports =
        fields::items(&chart["metadata"]["dependencies"]).iter().any(|it| it["import-values"].is_array());
    for entry in tar::Archive::new(MultiGzDecoder::new(&archive.bytes()[..])).entries()? {
        let (mut entry, mut content) = (entry?, Vec::new());
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let parts: Vec<_> = path.split('/').skip(1).filter(|part| !matches!(*part, "" | ".")).collect();
        let name = parts.join("/");
        entry.read_to_end(&mut content)?;
        let content = content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&content);
        let is_same = match stored.remove(name.as_str()) {
            Some(data) => data == BASE64_STANDARD.encode(content),
            None if name == "values.yaml" && !imports => values::parse(&name, content)
                .is_ok_and(|defaults| values::is_within(&defaults, &chart["values"])),
            None => content.is_empty() || !name.starts_with("templates/"),
        };
        if !is_same {
            return Ok(false);
        }
    }
    Ok(stored.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn most_sources_name_their_chart() {
        let oci = |reference: &str, version: &str| Source::Oci {
            reference: reference.into(),
            version: version.into(),
        };
        let repo =
            |chart: &str| Source::Repo { url: String::new(), chart: chart.into(), version: String::new() };
        for (row, (source, expected)) in [
            (repo("app"), Some(true)),
            (repo("other"), Some(false)),
            (oci("oci://r.test:5000/x/app", "^1"), Some(true)),
            (oci("oci://r.test/app", "^2"), Some(false)),
            (oci("oci://r.test/app:1.0.0_up1", ""), Some(true)),
            (oci("oci://r.test/app:stable", ""), None),
            (oci("oci://r.test/app@sha256:00", ""), None),
            (Source::Url("https://r.test/app-1.0.0%2Bup1.tgz?token=a".into()), Some(true)),
            (Source::Url("https://r.test/app-latest.tgz".into()), None),
            (Source::Static("charts/app-1.0.0+up2.tgz".into()), Some(false)),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(is_named(&source, "app", "1.0.0+up1"), expected, "row {row}");
        }
    }
}
