//! `manifestd bundle`: downloads the charts that some files name, for a node without a network.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::args::BundleOptions;
use super::declared::{Declared, Need};
use super::exit::interruptibly;
use super::format::Format;
use super::output::{remark, say, say_json};
use super::{Exit, Outcome};
use crate::chart::preview::standalone::{Download, Standalone};
use crate::helm::package::Supply;
use crate::helm::package::bundle::{Bundle, BundleEntry, INDEX};
use crate::helm::source::Source;
use crate::manifest::{Object, kinds};
use crate::text::{count, printable};

const AT_ONCE: usize = 4;

pub fn bundle(options: &BundleOptions) -> Outcome {
    let (mut settings, dir) = (options.charts.settings(), &options.into);
    settings.registries = settings.registries.or(options.files.layers.settings().registries);
    let index = dir.join(INDEX).canonicalize().ok();
    let is_index = |path: &Path| index.is_some() && path.canonicalize().ok() == index;
    let mut files = Declared::read(&options.files, Need::Charts, &is_index)?;
    let unwritable = |error: io::Error| Exit::Failed(format!("cannot write to {}: {error}", dir.display()));
    let _only_writer = Bundle::lock(dir).map_err(unwritable)?;
    let mut bundle =
        Bundle::open(&settings.machine.disk, dir).map_err(|failure| Exit::Failed(failure.message))?;
    let objects = files.objects.clone();
    let charts = Standalone::new(&settings, Supply::of_mirrors(&settings), &objects)
        .map_err(|failure| Exit::Failed(failure.message))?;
    let mut has_failed_download = false;
    let entries = interruptibly(async {
        let downloads = downloads(&charts, &objects, &mut files, dir).await;
        let jobs: Vec<_> = downloads
            .iter()
            .map(|(number, download)| {
                let had = bundle.find(&download.origin, download.pin).and_then(|it| bundle.read(it).ok());
                let fetch = charts.fetch(download, had);
                async move { (*number, download, fetch.await) }
            })
            .collect();
        let (progress, mut entries) = (progress_bar(jobs.len()), Vec::new());
        let mut jobs = futures::stream::iter(jobs).buffer_unordered(AT_ONCE);
        while let Some((number, download, fetched)) = jobs.next().await {
            match fetched {
                Err(failure) => {
                    has_failed_download |= !failure.is_permanent();
                    progress.suspend(|| files.fail(number, &failure.message));
                }
                Ok((archive, note)) => {
                    note.inspect(|note| progress.suspend(|| files.warn(number, &note.message)));
                    let entry = bundle.add(download.origin.clone(), &archive).map_err(unwritable)?;
                    if options.format.output == Format::Text && !entries.contains(&entry) {
                        progress.suspend(|| say(printable(&line(&entry))));
                    }
                    entries.retain(|other| *other != entry);
                    entries.push(entry);
                }
            }
            progress.inc(1);
        }
        progress.finish_and_clear();
        Ok(entries)
    });
    let mut entries = entries?;
    entries.sort_by(|one, other| one.origin.cmp(&other.origin));
    match options.format.output {
        Format::Json => say_json(&json!({"charts": entries})),
        Format::Text => say(printable(&format!("{} in {}", count(entries.len(), "chart"), dir.display()))),
    }
    files.outcome().inspect_err(|_| {
        remark(if has_failed_download {
            "manifestd: the bundle is incomplete; running this again continues it"
        } else {
            "manifestd: the bundle may be incomplete; correct the errors above first"
        })
    })
}

/// Each with the number of its HelmChart among the objects.
async fn downloads(
    charts: &Standalone<'_>,
    objects: &[Object],
    files: &mut Declared,
    dir: &Path,
) -> Vec<(usize, Download)> {
    let mut downloads = Vec::new();
    for (number, chart) in objects.iter().enumerate().filter(|(_, it)| it.is(kinds::HELM_CHART)) {
        match charts.download_of(chart).await {
            Ok(Ok(download)) => downloads.push((number, download)),
            Ok(Err(Source::Static(path))) if !dir.join(&path).is_file() => {
                files.warn(
                    number,
                    &format!("its static archive is not at {}; copy it there", dir.join(path).display()),
                );
            }
            Ok(Err(_)) => {}
            Err(failure) => files.fail(number, &failure.message),
        }
    }
    downloads
}

fn line(BundleEntry { origin, version, digest, .. }: &BundleEntry) -> String {
    format!("{origin}: {version} {digest}")
}

/// On stderr, if that is a terminal.
fn progress_bar(charts: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("Downloading [{bar:30}] {pos}/{len} charts, {elapsed}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    let bar =
        ProgressBar::new(charts as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}
