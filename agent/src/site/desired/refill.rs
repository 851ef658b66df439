//! Keeps each text of the site filled with the variables that count. Pure, but for the readings themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::declarations::Declarations;
use super::filling::Filling;
use super::stack::Stack;
use super::text::Text;
use crate::manifest::RelPath;
use crate::site::source::{LayerId, Layout};

pub(super) type Place = (usize, RelPath);
pub(super) type Stacks = BTreeMap<RelPath, Box<Stack>>;

#[derive(Clone, Default)]
pub(super) struct Refills {
    pub declarations: Declarations,
    pub filling: Arc<Filling>,
    /// `filling` is not that of the flags and the declarations.
    pub is_outdated: bool,
    /// Slow readings are left to someone else, who takes them from `due`.
    pub puts_off: bool,
    due: BTreeSet<Place>,
}

/// One slow reading, to be done without the site.
pub(super) struct Job {
    pub place: Place,
    layer: LayerId,
    pub text: Text,
    filling: Arc<Filling>,
}

impl Job {
    /// Blocks.
    pub fn run(&self) -> Text {
        self.text.read_again(&self.place.1, &self.layer, &self.filling)
    }

    /// Whether the site still has the text that this reads.
    pub fn is_for(&self, text: &Text) -> bool {
        self.text.again.as_ref().zip(text.again.as_ref()).is_some_and(|(ours, its)| Arc::ptr_eq(ours, its))
    }
}

impl Refills {
    /// Reads again what is stale among the `dirty` paths, to which it adds all that other variables concern. Returns
    /// the paths that it has read.
    pub fn bring_up_to_date(
        &mut self,
        flags: &BTreeMap<String, String>,
        layout: &Layout,
        stacks: &mut Stacks,
        dirty: &mut IndexSet<RelPath>,
    ) -> Vec<RelPath> {
        if std::mem::take(&mut self.is_outdated) {
            self.filling = self.declarations.merge(flags).into();
            let is_concerned = |path, stack: &Stack| {
                stack.texts.iter().any(|(_, text)| text.again.is_some())
                    || self.declarations.names_at(path).next().is_some()
            };
            dirty.extend(
                stacks
                    .iter()
                    .filter(|(path, stack)| is_concerned(*path, stack))
                    .map(|(path, _)| path.clone()),
            );
        }
        if !self.puts_off {
            dirty.extend(std::mem::take(&mut self.due).into_iter().map(|(_, path)| path));
        }
        let mut read = Vec::new();
        for path in dirty.iter() {
            let Some(stack) = stacks.get_mut(path) else { continue };
            for (rank, text) in stack.texts.iter_mut().filter(|(_, text)| text.is_stale(&self.filling)) {
                let layer = &layout.0[*rank].0.id;
                let last_good =
                    stack.last_good.as_ref().map(|last| &last.original).filter(|it| it.layer == *layer);
                if let Some(known) = last_good.and_then(|original| text.known_as(original, &self.filling)) {
                    *text = known;
                } else if self.puts_off && text.again.as_ref().is_some_and(|again| again.is_slow) {
                    if !text.is_due() {
                        *text = text.put_off();
                    }
                    self.due.insert((*rank, path.clone()));
                    continue;
                } else {
                    *text = text.read_again(path, layer, &self.filling);
                }
                read.push(path.clone());
            }
        }
        read
    }

    pub fn due(&self) -> impl Iterator<Item = &Place> {
        self.due.iter()
    }

    pub fn has_jobs(&self, under_way: &BTreeSet<Place>) -> bool {
        !self.due.is_subset(under_way)
    }

    /// A place has one reading at a time, so that a build that hangs takes one worker only.
    pub fn take_job(&mut self, layout: &Layout, stacks: &Stacks, under_way: &BTreeSet<Place>) -> Option<Job> {
        loop {
            let place = self.due.difference(under_way).next()?.clone();
            self.due.remove(&place);
            let text = stacks.get(&place.1).and_then(|stack| stack.text_at(place.0));
            if let Some(text) = text.filter(|text| text.is_due() || text.is_stalled()) {
                let layer = layout.0[place.0].0.id.clone();
                return Some(Job { place, layer, text: text.clone(), filling: self.filling.clone() });
            }
        }
    }

    pub fn try_again(&mut self, places: impl IntoIterator<Item = Place>) {
        self.due.extend(places);
    }
}
