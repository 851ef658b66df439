//! The files on a command line as the daemon would have them: above the other layers, and patched.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::args::FileOptions;
use super::{Exit, files};
use crate::manifest::{Object, ParseError, Position, RelPath, Warning};
use crate::settings::Settings;
use crate::site::desired::{Condition, File, ListedVariable, Locked, Reading, Site, Text};
use crate::site::source::{self, Content, Directory, Layer, LayerId};

pub struct Checked {
    pub path: PathBuf,
    /// Empty unless it could be applied.
    pub objects: Arc<[Object]>,
    pub patches: usize,
    pub variables: usize,
    /// It is encrypted, and was read without a key.
    pub is_outline: bool,
    pub errors: Vec<ParseError>,
    pub warnings: Vec<Warning>,
    /// Its layer, what it shadows, and what patches did.
    pub facts: Vec<String>,
}

/// The site of these files, with the place of each on the command line.
fn site_of(
    options: &FileOptions,
    locked: Locked,
    ignores: &dyn Fn(&Path) -> bool,
) -> Result<(Site, IndexMap<RelPath, PathBuf>), Exit> {
    let settings = Settings { vars: options.vars.to_map(), ..options.layers.settings() };
    let reading = Reading::once(&settings, options.key.keyring().read(), locked);
    let (layers, is_named) = (Layer::all(&settings), !options.layers.vendor_dir.is_empty());
    let mut site = Site::new(layers.clone(), |_| false).with_flags(settings.vars, BTreeSet::new());
    let top = layers.len() - 1;
    for (rank, layer) in layers[..top].iter().enumerate() {
        let (directory, contents) = source::snapshot(&layer.manifests);
        if let Some(failure) = directory.failure.as_ref().filter(|_| is_named && layer.id.is_vendors()) {
            return Err(Exit::Misuse(format!(
                "{failure}; a --vendor-dir holds the folders manifests and static"
            )));
        }
        for (path, content) in contents {
            site.set_text(rank, &path, Some(Text::read(content, &path, &layer.id, &reading)));
        }
        site.set_directory(rank, directory.into());
    }
    let mut inputs = IndexMap::new();
    for input in files::expand(&options.paths)?.into_iter().filter(|input| !ignores(&input.path)) {
        let mut path = RelPath::from(&*input.name);
        while inputs.contains_key(&path) {
            path = RelPath::from(&*format!("{}/{path}", inputs.len()));
        }
        let text = match input.bytes() {
            Ok(bytes) => {
                let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
                Text::read(content, &path, &LayerId::Operator, &reading)
            }
            Err(message) => Text::bare(Condition::Broken(ParseError { position: None, message })),
        };
        site.set_text(top, &path, Some(text));
        inputs.insert(path, input.path);
    }
    let folders = options.paths.iter().filter(|path| path.is_dir());
    let skips: BTreeSet<_> = folders.flat_map(|folder| source::snapshot(folder).0.skips).collect();
    site.set_directory(top, Directory { skips, has_entries: true, ..Directory::default() }.into());
    site.settle(true);
    Ok((site, inputs))
}

/// A source in the operator's layer is named as on the command line.
pub fn variables(options: &FileOptions) -> Result<Vec<ListedVariable>, Exit> {
    let (site, inputs) = site_of(options, Locked::Outline, &|_| false)?;
    let file = |layer: &Layer, path: &RelPath| match inputs.get(path) {
        Some(named) if layer.id.is_operators() => named.clone(),
        _ => layer.file(path),
    };
    Ok(ListedVariable::all_of(&site, &file))
}

/// The files of each layer that was named, and of any other those that are patched. The operator's come last.
pub fn read(
    options: &FileOptions,
    locked: Locked,
    ignores: &dyn Fn(&Path) -> bool,
) -> Result<Vec<Checked>, Exit> {
    let (site, inputs) = site_of(options, locked, ignores)?;
    let is_named = !options.layers.vendor_dir.is_empty();
    let is_shown = |(path, file): &(&RelPath, &File)| {
        let is_patched = || file.revision.as_ref().is_some_and(|it| it.is_operators_work());
        !inputs.contains_key(*path) && site.layout().skipped_by(path).is_none() && (is_named || is_patched())
    };
    let lower = site.files().filter(is_shown).map(|(path, file)| (file.layer.file(path), path));
    let all: Vec<_> = lower.chain(inputs.iter().map(|(path, place)| (place.clone(), path))).collect();
    let originals: HashMap<_, _> = site.files().map(|(path, _)| (path, site.texts(path).last())).collect();
    let read = || originals.values().flatten().filter_map(|(_, text)| text.original.as_ref());
    // With nothing to match, or only stand-ins, a lapse says little.
    let is_sure = (is_named || read().any(|it| !it.objects.is_empty())) && !read().any(|it| it.is_outline);
    let checked = all.into_iter().filter_map(|(place, path)| {
        Some(checked(place, site.file(path)?, &site.texts(path).last()?.1, is_sure, is_named))
    });
    Ok(checked.collect())
}

fn checked(path: PathBuf, file: &File, text: &Text, is_sure: bool, has_vendor: bool) -> Checked {
    let original = text.original.as_ref();
    let mut warnings = original.map(|original| original.warnings.clone()).unwrap_or_default();
    let (mut errors, unplaced) = (Vec::new(), |message| ParseError { position: None, message });
    let mut objects = file.revision.as_ref().map(|revision| revision.objects.clone());
    match &file.condition {
        Condition::Broken(error) => errors.push(error.clone()),
        Condition::Unreadable(cause) => errors.push(unplaced(format!("it {cause}"))),
        Condition::Unfinished => errors.push(unplaced("it is still being written".into())),
        Condition::Held(why) if is_sure => errors.push(unplaced(format!("it would be held, as {why}"))),
        Condition::Held(_) => objects = original.map(|original| original.objects.clone()),
        Condition::Good | Condition::Empty | Condition::Dangling(_) | Condition::Uncommitted(_) => {}
    }
    for finding in file.findings.iter() {
        let position = Some(Position { line: finding.patch.line, column: 1 });
        let said = |what: &str| format!("Patch {} {what}", finding.patch.name);
        let hint = if finding.is_orphaned() && !has_vendor {
            "; if a distribution ships it, pass --vendor-dir"
        } else {
            ""
        };
        match finding.fault().map(|fault| said(fault) + hint) {
            Some(message) if is_sure => errors.push(ParseError { position, message }),
            Some(message) => warnings.push(Warning { position, message }),
            None => {}
        }
        warnings.extend(finding.remarks.iter().map(|remark| Warning { position, message: said(remark) }));
    }
    let layer = (!file.layer.id.is_operators()).then(|| format!("is in the {} layer", file.layer.id.kind()));
    let shadows = file.shadows.iter().map(|below| format!("shadows {}", below.file.display()));
    let patches =
        file.account_of_patches().into_iter().map(|note| format!("{} {}", note.object, note.message));
    Checked {
        objects: objects.unwrap_or_default(),
        patches: original.map_or(0, |original| original.patches.len()),
        variables: original.map_or(0, |original| original.declared_count()),
        is_outline: original.is_some_and(|original| original.is_outline),
        facts: layer.into_iter().chain(shadows).chain(patches).collect(),
        path,
        errors,
        warnings,
    }
}
