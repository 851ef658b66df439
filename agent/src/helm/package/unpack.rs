//! Streams through an archive and its packed subcharts, and keeps the little that the agent needs.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::newline::loses_last_line;
use super::schema::refers_outside;
use super::subcharts::Chart;

/// Helm's own bound, here for all that is decompressed from a chart and its packed subcharts.
const LARGEST_UNPACKED: u64 = 100 << 20;
const LARGEST_FILE: u64 = 16 << 20;
/// Of a `Chart.yaml`, `requirements.yaml` or `values.yaml`.
const LARGEST_SETTINGS: u64 = 4 << 20;
/// Those files and `crds/`, together.
const MOST_KEPT: usize = 32 << 20;
/// Bytes of the paths of templates. They only speed up the search for lapsed values, so the rest go unnamed.
const MOST_NAMED: usize = 64 << 10;
/// What precedes one file: its name and its attributes.
const LONGEST_HEADERS: u64 = 16 << 10;
const MOST_SUBCHARTS: usize = 1000;
const DEEPEST: usize = 10;
/// In each set of the hints.
const MOST_WORDS: usize = 256;
const LONGEST_WORD: usize = 253;

pub(super) fn unpack(mut packed: &[u8]) -> io::Result<(Chart, Hints)> {
    let (mut root, unpacked) = (Chart::default(), Cell::new(0));
    let mut reader = Reader { unpacked: &unpacked, kept: 0, named: 0, subcharts: 0, hints: Hints::default() };
    reader.unpack(&mut packed, &mut root, 0)?;
    Ok((root, reader.hints))
}

fn past_limit(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, what.to_string())
}

/// Counts what is decompressed, as the tar reader takes in headers of any size.
struct Metered<'a, R> {
    inner: R,
    unpacked: &'a Cell<u64>,
    /// Since the last file ended. `None` within a file.
    headers: &'a Cell<Option<u64>>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.unpacked.update(|total| total + count as u64);
        self.headers.update(|total| Some(total? + count as u64));
        if self.unpacked.get() > LARGEST_UNPACKED {
            return Err(past_limit(format!("it unpacks to more than {} MiB", LARGEST_UNPACKED >> 20)));
        }
        if self.headers.get() > Some(LONGEST_HEADERS) {
            let limit = LONGEST_HEADERS >> 10;
            return Err(past_limit(format!("the name and attributes of a file take more than {limit} KiB")));
        }
        Ok(count)
    }
}

struct Reader<'a> {
    unpacked: &'a Cell<u64>,
    kept: usize,
    named: usize,
    subcharts: usize,
    hints: Hints,
}

impl Reader<'_> {
    fn unpack(&mut self, packed: &mut dyn Read, chart: &mut Chart, depth: usize) -> io::Result<()> {
        let headers = &Cell::new(Some(0));
        let metered = Metered { inner: MultiGzDecoder::new(packed), unpacked: self.unpacked, headers };
        for entry in tar::Archive::new(metered).entries()? {
            let mut entry = entry?;
            headers.set(None);
            // Its holes would be read without being counted.
            if entry.header().entry_type().is_gnu_sparse() {
                return Err(io::Error::other("it holds a sparse file"));
            }
            let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
            let parts: Vec<_> = path.split('/').skip(1).filter(|part| !matches!(*part, "" | ".")).collect();
            if parts.contains(&"..") {
                return Err(io::Error::other("a path in it holds `..`"));
            }
            if let size @ 1.. = entry.size() {
                self.add(&parts, (size, &mut entry), chart, depth)?;
            }
            io::copy(&mut entry, &mut io::sink())?;
            headers.set(Some(0));
        }
        Ok(())
    }

    fn add(
        &mut self,
        path: &[&str],
        (size, file): (u64, &mut dyn Read),
        chart: &mut Chart,
        depth: usize,
    ) -> io::Result<()> {
        if depth > DEEPEST {
            return Err(past_limit(format!("its subcharts nest more than {DEEPEST} deep")));
        }
        let is_manifest =
            |name: &str| [".yaml", ".yml", ".json"].iter().any(|end| name.to_lowercase().ends_with(end));
        let read = |file: &mut dyn Read, limit: u64| {
            if size > limit {
                return Err(past_limit(format!(
                    "{:.200?} is larger than {} MiB",
                    path.join("/"),
                    limit >> 20
                )));
            }
            let mut content = Vec::with_capacity(size as usize);
            file.read_to_end(&mut content).map(|_| content)
        };
        match path {
            ["charts", name, ..] if name.starts_with(['_', '.']) => {}
            ["charts", name] if name.ends_with(".tgz") => {
                let subchart = self.subchart(chart, name)?;
                self.unpack(file, subchart, depth + 1)?;
            }
            ["charts", name, rest @ ..] if !rest.is_empty() => {
                let subchart = self.subchart(chart, name)?;
                self.add(rest, (size, file), subchart, depth + 1)?;
            }
            ["values.schema.json"] => self.hints.outside_schema |= refers_outside(&read(file, LARGEST_FILE)?),
            ["crds", .., name] if is_manifest(name) => self.keep(chart, path, read(file, LARGEST_FILE)?)?,
            ["Chart.yaml" | "requirements.yaml" | "values.yaml"] => {
                let content = read(file, LARGEST_SETTINGS)?;
                self.hints.add(&String::from_utf8_lossy(&content));
                self.hints.needs_newline |= path == ["values.yaml"] && loses_last_line(&content);
                self.keep(chart, path, content)?;
            }
            [.., name] if name.ends_with(".md") && size <= LARGEST_FILE => {}
            // Not only templates: they can pull in any file.
            _ => {
                self.hints.add(&String::from_utf8_lossy(&read(file, LARGEST_FILE)?));
                if let ["templates", folders @ .., name] = path
                    && !(name.starts_with('_') || name.ends_with("NOTES.txt") || folders.contains(&"tests"))
                    && self.named < MOST_NAMED
                {
                    let path = path.join("/");
                    self.named += path.len();
                    chart.templates.push(path);
                }
            }
        }
        Ok(())
    }

    fn subchart<'c>(&mut self, parent: &'c mut Chart, name: &str) -> io::Result<&'c mut Chart> {
        self.subcharts += usize::from(!parent.subcharts.contains_key(name));
        if self.subcharts > MOST_SUBCHARTS {
            return Err(past_limit(format!("it has more than {MOST_SUBCHARTS} subcharts")));
        }
        Ok(parent.subcharts.entry(name.into()).or_default())
    }

    fn keep(&mut self, chart: &mut Chart, path: &[&str], content: Vec<u8>) -> io::Result<()> {
        let path = path.join("/");
        self.kept += path.len() + content.len();
        if self.kept > MOST_KEPT {
            return Err(past_limit(format!("its crds/ and values are larger than {} MiB", MOST_KEPT >> 20)));
        }
        chart.files.insert(path, content);
        Ok(())
    }
}

/// From the text of the templates, which is not rendered.
#[derive(Debug, Default, PartialEq)]
pub struct Hints {
    /// How often a hook is mentioned.
    pub hooks: usize,
    /// CustomResourceDefinition is mentioned.
    pub crds: bool,
    /// A values schema refers to a file or URL, which helm would read from the node.
    pub outside_schema: bool,
    /// Helm 4 would lose the last line of a `values.yaml`.
    pub needs_newline: bool,
    /// `.Capabilities.APIVersions` may be used, so what it renders can depend on the cluster's APIs.
    pub asks_for_apis: bool,
    /// `lookup` is mentioned, so what it renders can depend on objects in the cluster.
    pub looks_up: bool,
    /// The API groups that are quoted on a line with `.Capabilities.APIVersions`, or with a helper named like it.
    pub asked_groups: BTreeSet<String>,
    /// The paths of the values on a line with `required` or `b64enc`, both of which fail without one.
    pub needed_values: BTreeSet<String>,
}

impl Hints {
    pub fn add(&mut self, text: &str) {
        self.hooks += text.matches("helm.sh/hook").count();
        self.crds |= text.contains("CustomResourceDefinition");
        self.asks_for_apis |= text.contains("APIVersions");
        self.looks_up |= text.contains("lookup") && text.contains("{{");
        for line in text.lines().filter(|line| line.contains("{{")) {
            if line.contains("APIVersions") || line.contains("apiVersions") {
                let quoted = line.split(['"', '`']).skip(1).step_by(2);
                note(&mut self.asked_groups, quoted.filter_map(|api| Some(api.split_once('/')?.0)));
            }
            if line.contains("required") || line.contains("b64enc") {
                let ends_path = |c: char| !c.is_alphanumeric() && !"._".contains(c);
                let paths = line.split(".Values.").skip(1).filter_map(|rest| rest.split(ends_path).next());
                note(&mut self.needed_values, paths);
            }
        }
    }
}

fn note<'a>(set: &mut BTreeSet<String>, words: impl Iterator<Item = &'a str>) {
    for word in words.filter(|word| (1..=LONGEST_WORD).contains(&word.len())) {
        if set.len() < MOST_WORDS {
            set.insert(word.into());
        }
    }
}
