//! The files on a command line as the daemon would have them: above the other layers, and patched.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::args::FileOptions;
use super::{Exit, files};
use crate::addon::likely_name;
use crate::manifest::{Object, ParseError, Position, RelPath, Warning};
use crate::preview::dependencies::{self, Member, Unmet};
use crate::settings::Settings;
use crate::site::desired::{Condition, File, Job, ListedVariable, Locked, PatchFinding, Reading, Site, Text};
use crate::site::source::{self, Content, Directory, Layer, LayerId};
use crate::status::Blocked;

/// Each holds a file and what it is parsed into.
const MOST_READERS: usize = 4;
/// As much as the main thread has.
const STACK_BYTES: usize = 8 << 20;

pub struct Checked {
    pub path: PathBuf,
    /// Empty unless it could be applied.
    pub objects: Arc<[Object]>,
    pub patches: usize,
    pub variables: usize,
    /// It is encrypted, and was read without a key.
    pub is_outline: bool,
    pub errors: Vec<ParseError>,
    /// Its patches that match nothing in the files that were given.
    pub orphans: Vec<ParseError>,
    pub warnings: Vec<Warning>,
    /// What could not be checked without a key. No fault of the file's.
    pub notes: Vec<Warning>,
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
    let mut site = Site::new(layers.clone())
        .with_flags(settings.vars, BTreeSet::new())
        .with_job_runner(|jobs| on_all_cores(jobs, Job::run));
    let top = layers.len() - 1;
    for (rank, layer) in layers[..top].iter().enumerate() {
        let (directory, contents) = source::snapshot(&layer.manifests);
        if let Some(failure) = directory.failure.as_ref().filter(|_| is_named && layer.id.is_vendors()) {
            return Err(Exit::Misuse(format!(
                "{failure}; a --vendor-dir holds the folders manifests and static"
            )));
        }
        for (path, content) in contents {
            site.set_text(rank, &path, Some(Text::read_for_site(content, &path, &layer.id, &reading)));
        }
        site.set_directory(rank, directory.into());
    }
    let (mut inputs, mut named) = (IndexMap::new(), HashSet::new());
    for input in files::expand(&options.paths)?.into_iter().filter(|input| !ignores(&input.path)) {
        // A file that is named twice, as by itself and by its folder, does not clash with itself.
        if !named.insert(std::path::absolute(&input.path).unwrap_or_else(|_| input.path.clone())) {
            continue;
        }
        let mut path = RelPath::from(&*input.name);
        while inputs.contains_key(&path) {
            path = RelPath::from(&*format!("{}/{path}", inputs.len()));
        }
        inputs.insert(path, input);
    }
    let texts = on_all_cores(&Vec::from_iter(&inputs), |(path, input)| match input.bytes() {
        Ok(bytes) => {
            let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
            Text::read_for_site(content, path, &LayerId::Operator, &reading)
        }
        Err(message) => Text::bare(Condition::Broken(ParseError { position: None, message })),
    });
    for (path, text) in inputs.keys().zip(texts) {
        site.set_text(top, path, Some(text));
    }
    let folders = options.paths.iter().filter(|path| path.is_dir());
    let skips: BTreeSet<_> = folders.flat_map(|folder| source::snapshot(folder).0.skips).collect();
    site.set_directory(top, Directory { skips, has_entries: true, ..Directory::default() }.into());
    site.settle(true);
    Ok((site, inputs.into_iter().map(|(path, input)| (path, input.path)).collect()))
}

/// The results are in the order of `items`.
pub fn on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let share = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        places.map_while(|place| Some((place, work(items.get(place)?)))).collect::<Vec<_>>()
    };
    let cores = thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS).min(items.len());
    let mut results = thread::scope(|scope| {
        // Those that start do the work of any that cannot.
        let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, share).ok();
        let others: Vec<_> = (1..cores).filter_map(start).collect();
        let mut results = share();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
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
    let top_of = |path| site.texts(path).last()?.1.original.as_ref();
    let read: Vec<_> = site.files().filter_map(|(path, _)| Some((path, top_of(path)?))).collect();
    let sight = Sight {
        has_targets: is_named || read.iter().any(|(_, it)| !it.objects.is_empty()),
        has_vendor: is_named,
        outlines: read.iter().filter(|(_, it)| it.is_outline).map(|(path, _)| *path).collect(),
        has_hidden_objects: read
            .iter()
            .any(|(_, it)| it.is_outline && it.objects.is_empty() && it.patches.is_empty()),
    };
    // Some files on their own may depend on any other.
    let is_whole = options.paths.iter().all(|path| path.is_dir());
    let unmet = unmet_dependencies(&site);
    let checked = all.into_iter().filter_map(|(place, path)| {
        let mut checked = checked(place, site.file(path)?, &site.texts(path).last()?.1, &sight);
        for Unmet { object, blocked, .. } in unmet.iter().filter(|it| it.path == *path) {
            let said = format!("{} {} would never be applied: {blocked}", object.kind, object.name);
            match blocked {
                Blocked::Cycle(_) => checked.errors.push(ParseError::at(object.position, said)),
                _ if !is_whole => {}
                _ if sight.has_hidden_objects => checked.notes.push(Warning::at(object.position, said)),
                _ => checked.warnings.push(Warning::at(object.position, said + sight.hint())),
            }
        }
        Some(checked)
    });
    Ok(checked.collect())
}

/// How much of the site can be seen.
struct Sight<'a> {
    /// There is something that a patch could match.
    has_targets: bool,
    has_vendor: bool,
    /// The files with stand-ins in place of encrypted values.
    outlines: HashSet<&'a RelPath>,
    /// Some file is encrypted as a whole.
    has_hidden_objects: bool,
}

impl Sight<'_> {
    fn hint(&self) -> &'static str {
        if self.has_vendor { "" } else { "; if a distribution ships it, pass --vendor-dir" }
    }

    /// Whether the patch may well fit once all is decrypted.
    fn obscures(&self, finding: &PatchFinding) -> bool {
        finding.matches.iter().any(|(file, _)| self.outlines.contains(file))
            || (finding.matches.is_empty() && self.has_hidden_objects)
    }
}

fn unmet_dependencies(site: &Site) -> Vec<Unmet<'_>> {
    let mut taken = HashSet::new();
    let mut members = Vec::new();
    for (path, file) in site.files() {
        let addon = likely_name(path, |name| !taken.contains(name));
        taken.insert(addon.clone());
        let objects = file.revision.as_ref().map(|it| &*it.objects).unwrap_or_default();
        members.push(Member { addon, path: path.clone(), objects });
    }
    if !members.iter().any(|member| dependencies::has_any(member.objects)) {
        return Vec::new();
    }
    dependencies::unmet(&members, &[])
}

fn checked(path: PathBuf, file: &File, text: &Text, sight: &Sight<'_>) -> Checked {
    let original = text.original.as_ref();
    let is_outline = original.is_some_and(|original| original.is_outline);
    let said = original.into_iter().flat_map(|original| original.warnings.clone());
    let (mut notes, mut warnings): (Vec<_>, Vec<_>) =
        said.partition(|it| is_outline && it.position.is_none());
    let mut orphans = Vec::new();
    let (mut errors, unplaced) = (Vec::new(), |message| ParseError { position: None, message });
    let mut objects = file.revision.as_ref().map(|revision| revision.objects.clone());
    match &file.condition {
        Condition::Broken(error) => errors.push(error.clone()),
        Condition::Unreadable(cause) => errors.push(unplaced(format!("it {cause}"))),
        Condition::Unfinished => errors.push(unplaced("it is still being written".into())),
        Condition::Held(why) if sight.outlines.is_empty() => {
            errors.push(unplaced(format!("it would be held, as {why}")))
        }
        Condition::Held(_) => objects = original.map(|original| original.objects.clone()),
        Condition::Good | Condition::Empty | Condition::Dangling(_) | Condition::Uncommitted(_) => {}
    }
    for finding in file.findings.iter() {
        let position = Some(Position { line: finding.patch.line, column: 1 });
        let said = |what: &str| format!("Patch {} {what}", finding.patch.name);
        let hint = if finding.is_orphaned() { sight.hint() } else { "" };
        match finding.fault().map(|fault| said(fault) + hint) {
            Some(message) if is_outline || sight.obscures(finding) => {
                notes.push(Warning { position, message })
            }
            Some(message) if !sight.has_targets => warnings.push(Warning { position, message }),
            Some(message) if finding.is_orphaned() => orphans.push(ParseError { position, message }),
            Some(message) => errors.push(ParseError { position, message }),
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
        is_outline,
        facts: layer.into_iter().chain(shadows).chain(patches).collect(),
        path,
        errors,
        orphans,
        warnings,
        notes,
    }
}
