//! `manifestd check`: all that can be said of files without a cluster.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::args::CheckOptions;
use super::doubts::{doubts, refusals};
use super::exit::interruptibly;
use super::format::Format;
use super::layered::{self, Checked};
use super::output::{MASKED, remark, say};
use super::{Exit, Outcome};
use crate::chart::preview::standalone::Standalone;
use crate::helm::package::Supply;
use crate::manifest::{Object, ObjectId, ParseError, Position, Warning, kinds};
use crate::preview::masked;
use crate::settings::Settings;
use crate::site::desired::Locked;
use crate::text::{count, printable};

pub fn check(options: &CheckOptions) -> Outcome {
    let format = options.format.output;
    let mut inputs = layered::read(&options.files, Locked::Outline, &|_| false)?;
    let findings = layered::on_all_cores(&inputs, look_at_objects);
    for (input, (warnings, errors)) in inputs.iter_mut().zip(findings) {
        input.warnings.extend(warnings);
        input.errors.extend(errors);
    }
    find_duplicates(&mut inputs);
    if options.archives.offline {
        let settings = options.archives.apply(&options.files.layers, Settings::default());
        interruptibly(find_archives(&mut inputs, &settings))?;
    }
    let (mut objects, mut errors, mut warnings) = (0, 0, 0);
    let mut has_masks = false;
    for input in &mut inputs {
        input.errors.append(&mut input.orphans);
        input.errors.sort_by_key(|error| error.position.map(|at| (at.line, at.column)));
        for error in &input.errors {
            remark(diagnostic(&input.path, error.position, "error", &error.message));
        }
        if format == Format::Json {
            for object in input.objects.iter() {
                has_masks |= print_json(object, options.show_secrets);
            }
        }
        input.warnings.sort_by_key(|warning| warning.position.map(|at| (at.line, at.column)));
        for (severity, said) in [("warning", &input.warnings), ("note", &input.notes)] {
            said.iter().for_each(|it| remark(diagnostic(&input.path, it.position, severity, &it.message)));
        }
        for fact in input.facts.iter().filter(|_| format == Format::Text) {
            say(printable(&format!("{}: {fact}", input.path.display())));
        }
        objects += input.objects.len();
        errors += input.errors.len();
        warnings += input.warnings.len();
    }
    if has_masks {
        remark(MASKED);
    }
    if format == Format::Text {
        let counts = [(inputs.len(), "file"), (objects, "object"), (errors, "error"), (warnings, "warning")];
        say(counts.map(|(number, noun)| count(number, noun)).join(", "));
    }
    if errors == 0 && !(options.strict && warnings > 0) { Ok(()) } else { Err(Exit::Finding) }
}

/// Says whether it has masked something.
fn print_json(object: &Object, show_secrets: bool) -> bool {
    let plain = object.value();
    let shown = if show_secrets { plain.clone() } else { masked(object, plain.clone(), &Default::default()) };
    if shown == plain {
        say(&object.json);
    } else {
        say(&shown);
    }
    shown != plain
}

fn look_at_objects(input: &Checked) -> (Vec<Warning>, Vec<ParseError>) {
    let mut warnings = Vec::new();
    let mut errors = Vec::new();
    if input.objects.is_empty()
        && input.patches + input.variables == 0
        && input.errors.is_empty()
        && !input.is_outline
    {
        let message = "it declares no objects; in place of a file that did, that can prune them".into();
        warnings.push(Warning { position: None, message });
    }
    for object in input.objects.iter() {
        let at = object.position;
        warnings.extend(doubts(object).into_iter().map(|message| Warning::at(at, message)));
        errors.extend(refusals(object).into_iter().map(|message| ParseError::at(at, message)));
    }
    (warnings, errors)
}

/// The agent gives an object to one file, and passes over only an exact repetition within that.
fn find_duplicates(inputs: &mut [Checked]) {
    let crds = inputs.iter().flat_map(|input| input.objects.iter()).filter(|it| it.is(kinds::CRD));
    let cluster_wide: HashSet<_> = (crds.map(Object::value).filter(|crd| crd["spec"]["scope"] == "Cluster"))
        .map(|crd| (crd["spec"]["group"].clone(), crd["spec"]["names"]["kind"].clone()))
        .collect();
    let mut declared = HashMap::new();
    for (number, input) in inputs.iter_mut().enumerate() {
        for object in input.objects.iter() {
            let Object { kind, name, position, digest, .. } = object;
            let is_cluster_wide = kinds::is_cluster_wide(object.group(), kind)
                || cluster_wide.contains(&(object.group().into(), (**kind).into()));
            let id = ObjectId::in_either_scope(object)[usize::from(!is_cluster_wide)].clone();
            let here = (number, *digest, place(&input.path, Some(*position)));
            let Some((file, other_digest, first)) = declared.insert(id, here) else { continue };
            let message = format!("{kind} {name} is also declared at {first}; remove one");
            if (file, other_digest) == (number, *digest) {
                input.warnings.push(Warning::at(*position, message));
            } else {
                input.errors.push(ParseError::at(*position, message));
            }
        }
    }
}

/// Fails each HelmChart whose archive a node without a network would lack.
async fn find_archives(inputs: &mut [Checked], settings: &Settings) -> Outcome {
    let charts =
        Standalone::new(settings, Supply::offline(settings), &[]).map_err(|it| Exit::Failed(it.message))?;
    for input in inputs {
        for chart in input.objects.iter().filter(|it| it.is(kinds::HELM_CHART) && refusals(it).is_empty()) {
            if let Err(failure) = charts.find_archive(chart).await {
                input
                    .errors
                    .push(ParseError::at(chart.position, format!("HelmChart {}: {failure}", chart.name)));
            }
        }
    }
    Ok(())
}

fn place(path: &Path, position: Option<Position>) -> String {
    position.map_or_else(|| path.display().to_string(), |at| format!("{}:{at}", path.display()))
}

pub fn diagnostic(path: &Path, position: Option<Position>, severity: &str, message: &str) -> String {
    printable(&format!("{}: {severity}: {message}", place(path, position))).into()
}
