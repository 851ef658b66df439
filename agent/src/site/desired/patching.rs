//! Applies patches to the objects of one file. Pure.

use std::sync::Arc;

use super::Original;
use crate::manifest::{self, Object, ObjectId, RelPath, kinds};
use crate::patch::Patch;

const MOST_FOR_AN_OBJECT: usize = 100;

/// A patch, by its place in the content that has it.
#[derive(Debug, Clone)]
pub struct Offered {
    pub from: Arc<Original>,
    place: usize,
}

/// What is the same in all versions of a patch: its file and its name.
type Identity<'a> = (&'a RelPath, &'a str);

impl Offered {
    pub fn all(from: &Arc<Original>) -> impl Iterator<Item = Self> {
        (0..from.patches.len()).map(|place| Self { from: from.clone(), place })
    }

    pub fn patch(&self) -> &Arc<Patch> {
        &self.from.patches[self.place].0
    }

    fn document(&self) -> &Object {
        &self.from.patches[self.place].1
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

    /// `None` if it does not match.
    fn apply(&self, object: &Object) -> Option<Result<Object, String>> {
        let patch = self.patch();
        let mut value = object.value();
        let edited = match patch.chart {
            Some(_) => patch.attach_to(&mut value),
            None if patch.matches(&value, "default") => patch.apply(&mut value),
            None => return None,
        };
        let checked = edited.and_then(|()| manifest::object_of(&value).map_err(|error| error.message));
        Some(checked.map(|mut patched| {
            if let Some(secrets) = &object.secrets {
                patched.conceal(&secrets.after_edit(&object.value(), &value).into());
            }
            if let Some(secrets) = &self.document().secrets {
                patched.conceal(secrets);
            }
            Object { position: object.position, ..patched }
        }))
    }
}

/// One patch that matched one object.
#[derive(Debug, Clone)]
pub struct Hit {
    pub by: Offered,
    pub object: ObjectId,
    pub failure: Option<String>,
}

/// What some patches make of a file. An edit that fails leaves its object as it was.
#[derive(Debug, Clone)]
pub struct Trial {
    pub objects: Arc<[Object]>,
    pub hits: Vec<Hit>,
}

impl Trial {
    /// `None` if no patch matches.
    pub fn run<'a>(original: &Original, patches: impl IntoIterator<Item = &'a Offered>) -> Option<Self> {
        let mut objects = std::borrow::Cow::Borrowed(&*original.objects);
        let mut hits = Vec::new();
        let mut counts = std::collections::HashMap::<usize, usize>::new();
        for by in patches {
            for (place, _) in original.objects.iter().enumerate().filter(|(_, object)| by.names(object)) {
                let count = counts.entry(place).or_default();
                let outcome = if *count < MOST_FOR_AN_OBJECT {
                    by.apply(&objects[place])
                } else {
                    Some(Err(format!("it has the limit of {MOST_FOR_AN_OBJECT} patches already; join some")))
                };
                let Some(outcome) = outcome else { continue };
                *count += 1;
                let failure = outcome.map(|patched| objects.to_mut()[place] = patched).err();
                hits.push(Hit { by: by.clone(), object: ObjectId::as_written(&objects[place]), failure });
            }
        }
        (!hits.is_empty()).then(|| Self { objects: objects.into_owned().into(), hits })
    }

    /// The first edit that fails and is not optional.
    pub fn fault(&self) -> Option<&Hit> {
        self.hits.iter().find(|hit| hit.failure.is_some() && !hit.by.patch().is_optional)
    }
}
