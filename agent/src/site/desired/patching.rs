//! Applies patches to the objects of one file, and merges its HelmChartConfigs with those of other layers. Pure.

use std::borrow::Cow;
use std::sync::Arc;

use super::Original;
use crate::manifest::{self, Object, ObjectId, RelPath, kinds};
use crate::patch::{ListOrder, Patch, config};

const MOST_FOR_AN_OBJECT: usize = 100;

/// A patch or a config, by its place in the content that has it.
#[derive(Debug, Clone)]
pub struct Offered {
    pub from: Arc<Original>,
    place: usize,
    order: ListOrder,
}

/// What is the same in all versions of a patch: its file and its name.
type Identity<'a> = (&'a RelPath, &'a str);

impl Offered {
    pub fn all(from: &Arc<Original>) -> impl Iterator<Item = Self> {
        (0..from.patches.len() + from.configs.len()).map(|place| Self {
            from: from.clone(),
            place,
            order: ListOrder::Kept,
        })
    }

    pub fn patch(&self) -> &Arc<Patch> {
        self.parts().0
    }

    pub fn document(&self) -> &Object {
        self.parts().1
    }

    fn parts(&self) -> (&Arc<Patch>, &Object) {
        let Original { patches, configs, objects, .. } = &*self.from;
        match patches.get(self.place) {
            Some((patch, document)) => (patch, document),
            None => {
                let (patch, place) = &configs[self.place - patches.len()];
                (patch, &objects[*place])
            }
        }
    }

    pub fn identity(&self) -> Identity<'_> {
        (&self.patch().file, &self.patch().name)
    }

    pub fn label(&self) -> String {
        self.patch().label()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// Whether the two are the same version of one patch.
    pub fn is_version(&self, other: &Self) -> bool {
        self.is_same_as(other) && self.patch().digest == other.patch().digest
    }

    /// Whether it may be for `object`. Labels are left aside, as another patch can change them.
    pub fn names(&self, object: &Object) -> bool {
        let patch = self.patch();
        let namespace = object.namespace_or_default();
        match &patch.chart {
            Some(chart) => {
                object.is(kinds::HELM_CHART) && *chart.name == *object.name && chart.namespace == namespace
            }
            None => patch.target.names(object.group(), &object.kind, namespace, &object.name),
        }
    }

    /// With the remarks on the edit. `None` if it does not match.
    fn apply(&self, object: &Object) -> Option<Result<(Object, Vec<String>), String>> {
        let patch = self.patch();
        let mut value = object.value();
        let edited = match patch.chart {
            Some(_) => patch.attach_to(&mut value).map(|()| Vec::new()),
            None if patch.matches(&value, "default") => patch.apply_in(self.order, &mut value),
            None => return None,
        };
        Some(edited.and_then(|remarks| {
            let mut patched = manifest::object_of(&value).map_err(|error| error.message)?;
            if let Some(secrets) = &object.secrets {
                patched.conceal(&secrets.after_edit(&object.value(), &value).into());
            }
            if let Some(secrets) = &self.document().secrets {
                patched.conceal(secrets);
            }
            let is_secret = |name: &_| patched.secrets.as_ref().is_some_and(|it| it.cover(name));
            let remarks = remarks.iter().map(|remark| remark.describe(is_secret)).collect();
            Ok((Object { position: object.position, ..patched }, remarks))
        }))
    }
}

/// One patch that matched one object.
#[derive(Debug, Clone)]
pub struct Hit {
    pub by: Offered,
    pub object: ObjectId,
    pub failure: Option<String>,
    pub remarks: Vec<String>,
}

impl Hit {
    fn on(object: &Object, by: &Offered) -> Self {
        Self { by: by.clone(), object: ObjectId::as_written(object), failure: None, remarks: Vec::new() }
    }
}

/// What some patches make of a file. An edit that fails leaves its object as it was.
#[derive(Debug, Clone)]
pub struct Trial {
    pub objects: Arc<[Object]>,
    pub hits: Vec<Hit>,
}

impl Trial {
    /// `offered` are in the order of their layers. `None` if none of them matches.
    pub fn run<'a>(original: &Original, offered: impl IntoIterator<Item = &'a Offered>) -> Option<Self> {
        let (configs, patches): (Vec<_>, Vec<_>) = offered.into_iter().partition(|by| by.patch().is_config);
        let mut objects = Cow::Borrowed(&*original.objects);
        let mut hits = Vec::new();
        for (_, place) in original.configs.iter().rev() {
            layer_config(original, *place, &configs, &mut objects, &mut hits);
        }
        let mut counts = std::collections::HashMap::<usize, usize>::new();
        for by in patches {
            for place in 0..objects.len() {
                if !by.names(&objects[place]) {
                    continue;
                }
                let count = counts.entry(place).or_default();
                let outcome = if *count < MOST_FOR_AN_OBJECT {
                    by.apply(&objects[place])
                } else {
                    Some(Err(format!("it has the limit of {MOST_FOR_AN_OBJECT} patches already; join some")))
                };
                let Some(outcome) = outcome else { continue };
                *count += 1;
                let mut hit = Hit::on(&objects[place], by);
                match outcome {
                    Ok((patched, remarks)) => {
                        objects.to_mut()[place] = patched;
                        hit.remarks = remarks;
                    }
                    Err(why) => hit.failure = Some(why),
                }
                hits.push(hit);
            }
        }
        (!hits.is_empty()).then(|| Self { objects: objects.into_owned().into(), hits })
    }

    /// Each patch fails on the first object that it names, without being tried.
    pub fn refused(original: &Original, patches: &[Offered], why: &str) -> Self {
        let fail = |by: &Offered| {
            let object = original.objects.iter().find(|object| by.names(object))?;
            Some(Hit { failure: Some(why.into()), ..Hit::on(object, by) })
        };
        Self { objects: original.objects.clone(), hits: patches.iter().filter_map(fail).collect() }
    }

    /// What an older agent has made of `original` with the same patches.
    pub fn in_kubectls_order(&self, original: &Original) -> Option<Self> {
        let each = self.hits.chunk_by(|a, b| a.by.is_same_as(&b.by));
        let patches: Vec<_> =
            each.map(|hits| Offered { order: ListOrder::Kubectl, ..hits[0].by.clone() }).collect();
        Self::run(original, &patches)
    }

    /// The first edit that fails and is not optional.
    pub fn fault(&self) -> Option<&Hit> {
        self.hits.iter().find(|hit| hit.failure.is_some() && !hit.by.patch().is_optional)
    }
}

/// The file of the highest layer declares a chart's config, with those of the lower layers merged in, and the other
/// files leave theirs out. The hits have the file's own config among them, as its place tells which are lower.
fn layer_config(
    original: &Original,
    place: usize,
    offered: &[&Offered],
    objects: &mut Cow<'_, [Object]>,
    hits: &mut Vec<Hit>,
) {
    let declared = &original.objects[place];
    let mut all: Vec<_> = offered.iter().copied().filter(|by| by.names(declared)).collect();
    // One that has vanished from a shadowed file is on offer at the rank of the shadow.
    all.sort_by_key(|by| by.from.layer.is_operators());
    let is_own = |by: &Offered| by.from.layer == original.layer;
    let Some(own) = all.iter().position(|by| is_own(by)) else { return };
    if all.iter().all(|by| is_own(by)) {
        return;
    }
    let mut own_hits: Vec<_> = all.iter().map(|by| Hit::on(declared, by)).collect();
    if all[own..].iter().any(|by| !is_own(by)) {
        objects.to_mut().remove(place);
    } else {
        for hit in own_hits[..own].iter_mut().rev() {
            match config::merge(hit.by.document(), &objects[place]) {
                Ok(merged) => objects.to_mut()[place] = merged,
                Err(why) => hit.failure = Some(why),
            }
        }
    }
    hits.extend(own_hits);
}
