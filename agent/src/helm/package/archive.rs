//! What has to be known about a chart before helm runs. Nothing is unpacked to disk.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::newline::with_newlines;
use super::subcharts::{Chart, Scope};
use super::unpack::{Hints, unpack};
use crate::digest::Checksum;
use crate::helm::render::patching::Patched;
use crate::helm::source::LARGEST;
use crate::helm::values::{Values, retyping_template};
use crate::manifest::Room;
use crate::runtime::{Failure, Result, StatusReason};

pub struct Archive {
    bytes: Bytes,
    root: Chart,
    pub digest: Checksum,
    pub hints: Hints,
}

impl Archive {
    pub fn open(bytes: Bytes) -> Result<Self> {
        let invalid = |cause: String| {
            Failure::invalid(
                StatusReason::InvalidChart,
                format!("the chart is not an archive as `helm package` makes: {cause}"),
            )
        };
        if bytes.len() as u64 > LARGEST {
            return Err(Failure::invalid(
                StatusReason::InvalidChart,
                "the chart archive is larger than the limit of 32 MiB",
            ));
        }
        let too_large = |cause: String| {
            Failure::invalid(
                StatusReason::InvalidChart,
                format!("the chart is past a limit: {cause}; make it smaller"),
            )
        };
        let (root, hints) = unpack(&bytes).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => too_large(error.to_string()),
            _ => invalid(error.to_string()),
        })?;
        if !root.values_fit() {
            let limit = Room::MEBIBYTES;
            return Err(too_large(format!(
                "its values, with its subcharts', take over {limit} MiB in memory"
            )));
        }
        if !root.files.contains_key("Chart.yaml") {
            return Err(invalid("it has no Chart.yaml in its top folder".into()));
        }
        Ok(Self { digest: Checksum::of(&bytes), bytes, root, hints })
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn name(&self) -> String {
        self.root.metadata("name")
    }

    pub fn version(&self) -> String {
        self.root.metadata("version")
    }

    /// The archive to hand to helm with these values, and with the path and text of one more `file`.
    pub fn prepared_for(&self, values: &Values, file: Option<(String, String)>) -> io::Result<Vec<u8>> {
        let mut added = Vec::new();
        // Gzip streams can be joined, and helm ignores the name of the top folder.
        for (path, text) in retyping_template(values.integers()).into_iter().chain(file) {
            let mut header = tar::Header::new_ustar();
            header.set_path(format!("c/{path}"))?;
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_cksum();
            let mut entry = [header.as_bytes(), text.as_bytes()].concat();
            entry.resize(entry.len().next_multiple_of(512), 0);
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(&entry)?;
            added.extend(packed.finish()?);
        }
        if self.hints.needs_newline {
            return Ok([added, with_newlines(&self.bytes)?].concat());
        }
        Ok([&added[..], &self.bytes].concat())
    }

    /// With those of the subcharts.
    pub fn defaults(&self) -> Value {
        self.root.defaults()
    }

    pub fn scopes(&self) -> Vec<Scope> {
        self.root.scopes()
    }

    /// In `crds/` or, to judge by their text, in its templates.
    pub fn may_have_crds(&self) -> bool {
        self.hints.crds || self.root.has_crds()
    }

    /// The name and text of each file in `crds/`, of the chart and of the subcharts that `values` enable.
    pub fn crds(&self, values: &Values) -> Vec<(&str, &[u8])> {
        self.root.crds(values.tree())
    }
}

/// Whether the agent put the file at `path` into the chart.
pub fn is_added(path: &str) -> bool {
    path.ends_with("/manifestd-set.yaml") || path == Patched::PATH
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pack(files: &[(&str, &[u8])]) -> Vec<u8> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, format!("top/{path}"), *content).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn only_enabled_subcharts_give_crds() {
        let packed =
            pack(&[("Chart.yaml", b"name: a"), ("values.yaml", b"use: false"), ("crds/a.yaml", b"a")]);
        let chart = b"name: top\ndependencies: [{name: a, alias: x, condition: 'unset, x.use'}, {name: b, tags: [t]}]";
        let archive = pack(&[
            ("Chart.yaml", chart),
            ("crds/top.yaml", b"top"),
            ("crds/README.md", b"text"),
            ("charts/a-1.tgz", &packed),
            ("charts/b/Chart.yaml", b"name: b"),
            ("charts/b/crds/b.yaml", b"b"),
        ]);
        let archive = Archive::open(archive.into()).unwrap();
        for (given, expected) in [
            (json!({}), ["crds/top.yaml", "crds/b.yaml"]),
            (json!({"x": {"use": true}, "tags": {"t": false}}), ["crds/top.yaml", "crds/a.yaml"]),
        ] {
            let mut values = Values::default();
            values.merge(given);
            assert_eq!(archive.crds(&values).iter().map(|(name, _)| *name).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_schema_that_refers_outside_is_found_in_a_packed_subchart() {
        for (schema, outside) in [
            (r##"{"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$ref": "#/a"}}"##, false),
            (r#"{"properties": {"$ref": {"enum": [null, true, -1, 1, 0.5, "a"]}}}"#, false),
            ("{} {}", true),
            (r#"{"allOf": [{"$ref": "file:///srv/a.json"}]}"#, true),
            (r#"{"$r\u0065f": "other.json"}"#, true),
            (r#"{"$schema": "https://schemas.test/dialect"}"#, true),
        ] {
            let packed = pack(&[("Chart.yaml", b"name: a"), ("values.schema.json", schema.as_bytes())]);
            let archive =
                Archive::open(pack(&[("Chart.yaml", b"name: top"), ("charts/a.tgz", &packed)]).into());
            assert_eq!(archive.unwrap().hints.outside_schema, outside, "{schema}");
        }
    }

    #[test]
    fn each_limit_is_named() {
        let (chart, large) = (("Chart.yaml", &b"name: a"[..]), vec![b' '; 12 << 20]);
        let inner = pack(&[chart, ("file", &large)]);
        let many = |count: usize, name: &str, content: &[u8]| {
            let names: Vec<_> = (0..count).map(|number| name.replace('#', &number.to_string())).collect();
            pack(&names.iter().map(|name| (name.as_str(), content)).chain([chart]).collect::<Vec<_>>())
        };
        let aliases: String = (0..100).map(|number| format!("- {{name: a, alias: a{number}}}\n")).collect();
        let fanning = format!("name: a\ndependencies:\n{aliases}");
        let values = format!("# {}", "x".repeat(10_000));
        let fanned = (0..5).fold(pack(&[chart, ("values.yaml", values.as_bytes())]), |inner, _| {
            pack(&[("Chart.yaml", fanning.as_bytes()), ("crds/a.yaml", b"a"), ("charts/a.tgz", &inner)])
        });
        for (bytes, says) in [
            (many(9, "charts/#.tgz", &inner), "more than 100 MiB"),
            (pack(&[chart, ("charts/a.tgz", &pack(&[(&"a".repeat(20_000), b"")]))]), "16 KiB"),
            (pack(&[chart, ("values.schema.json", &large.repeat(2))]), "json\" is larger than 16 MiB"),
            (pack(&[chart, ("charts/a/values.yaml", &large)]), "larger than 4 MiB"),
            (many(3, "crds/#.yaml", &large), "larger than 32 MiB"),
            (many(1001, "charts/#/a", b"a"), "1000 subcharts"),
            (fanned, "128 MiB in memory"),
        ] {
            let message = Archive::open(bytes.into()).err().unwrap().message;
            assert!(message.contains("past a limit") && message.contains(says), "{message}");
        }
    }

    #[test]
    fn what_is_no_chart_is_refused() {
        let nested = (0..12)
            .fold(Vec::new(), |inner, _| pack(&[("Chart.yaml", b"name: a"), ("charts/a.tgz", &inner)]));
        for bytes in [b"<html>".to_vec(), pack(&[("values.yaml", b"a: 1")]), nested] {
            assert_eq!(Archive::open(bytes.into()).err().unwrap().reason, StatusReason::InvalidChart);
        }
    }
}
