//! `manifestd render`: the objects that some files would give a cluster, with their charts rendered.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::args::RenderOptions;
use super::declared::{Declared, Need};
use super::exit::interruptibly;
use super::format::Format;
use super::images::Images;
use super::keyless::{has_stand_in, without_encrypted};
use super::output::{MASKED, remark, say};
use super::yaml::yaml;
use super::{Exit, Outcome};
use crate::chart::preview::standalone::{Capabilities, Rendering, Standalone};
use crate::helm::package::Supply;
use crate::helm::secrecy::Screen;
use crate::manifest::{self, Object, Secrets, kinds, leaf_text, leaves};
use crate::preview::masked;
use crate::settings::Settings;
use crate::text::printable;

/// A chart can render a HelmChart, which can do the same.
const DEEPEST: usize = 5;

/// The objects of the files, and then those of the charts.
struct Site {
    objects: Vec<Object>,
    /// By its place in `objects`, what masks an object that a chart has rendered.
    screens: HashMap<usize, Rc<Screen>>,
    /// By the namespace and name of each chart, the same.
    of_charts: HashMap<(String, String), Rc<Screen>>,
}

impl Site {
    fn masked(&self, place: usize) -> Value {
        let object = &self.objects[place];
        let value =
            self.screens.get(&place).map_or_else(|| object.value(), |screen| screen.mask(&object.value()));
        // A config has the name of its chart.
        match self.of_charts.get(&name_of(object)) {
            Some(screen) => masked(object, value, &screen.values),
            None => masked(object, value, &Default::default()),
        }
    }
}

fn name_of(object: &Object) -> (String, String) {
    (object.namespace_or_default().into(), object.name.to_string())
}

pub fn render(options: &RenderOptions) -> Outcome {
    let settings = options.settings();
    let need = if options.images { Need::Images } else { Need::Everything };
    let mut files = Declared::read(&options.files, need, &|_| false)?;
    let site = interruptibly(with_charts(&mut files, &settings, options))?;
    if options.images {
        print_images(Images::of(&site.objects));
        return files.outcome();
    }
    let mut has_masks = false;
    for (place, object) in site.objects.iter().enumerate() {
        let plain = object.value();
        let shown = if options.show_secrets { plain.clone() } else { site.masked(place) };
        has_masks |= shown != plain;
        match options.format.output {
            Format::Json => say(super::yaml::json_line(&shown)),
            Format::Text => say(format_args!("---\n{}", yaml(&shown).strip_suffix('\n').unwrap_or_default())),
        }
    }
    if has_masks {
        remark(MASKED);
    }
    files.outcome()
}

fn print_images(Images { declared, guessed }: Images) {
    let (unknown, known): (Vec<_>, Vec<_>) = declared.union(&guessed).partition(|it| has_stand_in(it));
    known.iter().for_each(|image| say(printable(image)));
    let guesses: Vec<_> = known.iter().filter(|it| guessed.contains(**it)).map(|it| it.as_str()).collect();
    if !guesses.is_empty() {
        let lead = "manifestd: these are guesses, from arguments, variables and other text";
        remark(printable(&format!("{lead}: {}", guesses.join(" "))));
    }
    if !unknown.is_empty() {
        remark("manifestd: encrypted values name images that are not listed; --age-key-file lists them");
    }
}

/// Takes what is encrypted out of the charts and configs among `objects`. Returns the names of those.
fn leave_out_encrypted(files: &Declared, objects: &mut [Object]) -> HashSet<(String, String)> {
    let mut names = HashSet::new();
    if !files.has_outlines {
        return names;
    }
    for (number, object) in objects.iter_mut().enumerate() {
        if let Some(open) = without_encrypted(object, &files.objects) {
            files.note(number, "its encrypted values are left out, so an image that they choose is missed");
            names.insert(name_of(object));
            *object = open;
        }
    }
    names
}

/// A chart that fails is reported, and left out.
async fn with_charts(
    files: &mut Declared,
    settings: &Settings,
    options: &RenderOptions,
) -> Result<Site, Exit> {
    let capabilities = &Capabilities {
        kube_version: options.kube_version.clone(),
        api_versions: options.api_versions.clone(),
    };
    let masks = !options.show_secrets && !options.images;
    let supply = if options.archives.offline { Supply::offline } else { Supply::without_cache };
    let (mut screens, mut of_charts) = (HashMap::new(), HashMap::new());
    let mut objects = files.objects.clone();
    let lack_values = leave_out_encrypted(files, &mut objects);
    // For each object, the one in a file that it stems from.
    let (mut roots, mut seen, mut first): (Vec<_>, _, _) = ((0..objects.len()).collect(), HashSet::new(), 0);
    for depth in 0.. {
        let known = objects.clone();
        let is_new = |(_, it): &(usize, &Object)| it.is(kinds::HELM_CHART) && seen.insert(name_of(it));
        let pending: Vec<_> = known.iter().enumerate().skip(first).filter(is_new).collect();
        if pending.is_empty() {
            break;
        } else if depth == DEEPEST {
            files.fail(
                roots[pending[0].0],
                &format!("its charts declare charts more than {DEEPEST} levels deep"),
            );
            break;
        }
        let charts = Standalone::new(settings, supply(settings), &known)
            .map_err(|failure| Exit::Failed(failure.message))?;
        let renderings = futures::future::join_all(
            pending
                .iter()
                .map(|(_, it)| charts.render(it, capabilities, masks, lack_values.contains(&name_of(it)))),
        );
        for ((number, chart), rendering) in pending.iter().zip(renderings.await) {
            let root = roots[*number];
            match rendering.map_err(|failure| failure.message).and_then(|it| finish(it, &known)) {
                Ok((rendered, screen)) => {
                    if let Some(screen) = screen.map(Rc::new) {
                        let places = objects.len()..objects.len() + rendered.len();
                        screens.extend(places.map(|place| (place, screen.clone())));
                        of_charts.insert(name_of(chart), screen);
                    }
                    objects.extend(rendered);
                }
                Err(why) if depth > 0 => {
                    files.fail(root, &format!("in the HelmChart {} that it renders: {why}", chart.name))
                }
                Err(why) => files.fail(root, &why),
            }
            roots.resize(objects.len(), root);
        }
        first = known.len();
    }
    Ok(Site { objects, screens, of_charts })
}

/// Puts what a chart has rendered into its namespace.
fn finish(rendering: Rendering, known: &[Object]) -> Result<(Vec<Object>, Option<Screen>), String> {
    let Rendering { namespace, crds, templates, screen } = rendering;
    let all_crds = known.iter().chain(&crds).chain(&templates).filter(|it| it.is(kinds::CRD));
    let cluster_wide: Vec<_> =
        all_crds.map(Object::value).filter(|crd| crd["spec"]["scope"] == "Cluster").collect();
    let mut objects = crds.clone();
    for mut object in templates {
        let defines = |crd: &Value| {
            crd["spec"]["group"] == object.group() && crd["spec"]["names"]["kind"] == *object.kind
        };
        if object.namespace.is_none()
            && !kinds::is_cluster_wide(object.group(), &object.kind)
            && !cluster_wide.iter().any(defines)
        {
            let mut value = object.value();
            value["metadata"]["namespace"] = namespace.as_str().into();
            object = manifest::object_of(&value).map_err(|error| error.message)?;
        }
        if let Some(screen) = &screen {
            pass_on_secrets(&mut object, screen);
        }
        objects.push(object);
    }
    Ok((objects, screen))
}

/// Tells a HelmChart or a config that a chart has rendered which of its fields are secret, for its own rendering.
fn pass_on_secrets(object: &mut Object, screen: &Screen) {
    if !object.is(kinds::HELM_CHART) && !object.is(kinds::HELM_CHART_CONFIG) {
        return;
    }
    let value = object.value();
    let shown = screen.mask(&value);
    let hidden = leaves(&value).into_iter().filter(|(pointer, leaf)| shown.pointer(pointer) != Some(leaf));
    if let Some(secrets) = Secrets::new(Default::default(), hidden.map(|(_, leaf)| leaf_text(leaf)).collect())
    {
        object.conceal(&secrets.into());
    }
}
