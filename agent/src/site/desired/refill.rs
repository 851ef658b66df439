//! Keeps each text of the site filled with the variables that count. Pure, but for the readings themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::declarations::{Declarations, Statement};
use super::filling::{Filling, Source};
use super::room::Room;
use super::stack::{Stack, Stacks};
use super::text::Text;
use crate::manifest::RelPath;
use crate::site::source::{LayerId, Layout};

pub(super) type Place = (usize, RelPath);

/// So many slow readings are handed to `run_jobs` at a time.
const JOBS_AT_ONCE: usize = 4;

/// Does slow readings, and returns the texts in their order.
pub(super) type RunJobs = fn(&[Job]) -> Vec<Text>;

#[derive(Clone, Default)]
pub(super) struct Refills {
    pub declarations: Declarations,
    pub filling: Arc<Filling>,
    /// What the files declare whose earlier variables a pin has put in force.
    pub set_aside: BTreeMap<RelPath, Option<Source>>,
    /// Each of those is filled in as if it had no pin. Another content would end its rollback, and so the pin.
    unpinned: BTreeMap<RelPath, Arc<Filling>>,
    /// `filling` is not that of the flags and the declarations.
    pub is_outdated: bool,
    /// Slow readings are left to someone else, who takes them from `due`.
    pub puts_off: bool,
    /// Does those that are not. By default they run one by one.
    pub run_jobs: Option<RunJobs>,
    /// Of a copy of the site that has made the same change already. Its readings and patches are not done again.
    pub rehearsed: Option<Arc<Stacks>>,
    due: BTreeSet<Place>,
    /// The paths with a text that has lacked room for its variables.
    out_of_room: BTreeSet<RelPath>,
}

/// One slow reading, to be done without the site.
pub struct Job {
    pub(super) place: Place,
    layer: LayerId,
    pub(super) text: Text,
    filling: Arc<Filling>,
    room: usize,
}

impl Job {
    /// Blocks.
    pub fn run(&self) -> Text {
        self.text.read_again(&self.place.1, &self.layer, &self.filling, self.room)
    }

    /// Whether it could give something else than `text`.
    fn is_needed_for(&self, text: &Text) -> bool {
        text.is_stale(&self.filling) || text.may_fit_now(&self.filling, self.room)
    }

    /// Whether the site still has the text that this reads.
    pub(super) fn is_for(&self, text: &Text) -> bool {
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
            let without_pin = |(path, own): (&RelPath, &Option<Source>)| {
                let mut declarations = self.declarations.clone();
                declarations.set(path, Statement::Declares(own.clone()), true);
                (path.clone(), declarations.merge(flags).into())
            };
            self.unpinned = self.set_aside.iter().map(without_pin).collect();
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
        let lacking = std::mem::take(&mut self.out_of_room);
        let lacking = lacking.iter().filter(|path| !dirty.contains(*path));

        let mut places = Vec::new();
        for path in dirty.iter().chain(lacking) {
            let may_be_stale = |text: &Text| text.is_stale(self.filling_for(path)) || text.is_out_of_room();
            let texts = stacks.get(path).into_iter().flat_map(|stack| &stack.texts);
            places
                .extend(texts.filter(|(_, text)| may_be_stale(text)).map(|(rank, _)| (*rank, path.clone())));
        }
        if places.is_empty() {
            return Vec::new();
        }
        let read = self.read_again(&places, layout, stacks);
        let still_lacks =
            |(rank, path): &Place| stacks[path].text_at(*rank).is_some_and(Text::is_out_of_room);
        self.out_of_room = places.into_iter().filter(still_lacks).map(|(_, path)| path).collect();
        dirty.extend(read.iter().cloned());
        read
    }

    fn filling_for(&self, path: &RelPath) -> &Arc<Filling> {
        self.unpinned.get(path).unwrap_or(&self.filling)
    }

    /// Returns the paths that have another text now.
    fn read_again(&mut self, places: &[Place], layout: &Layout, stacks: &mut Stacks) -> Vec<RelPath> {
        let mut room = Room::of(stacks);
        let mut read = Vec::new();
        let mut slow = Vec::new();
        for place @ (rank, path) in places {
            let Some(stack) = stacks.get_mut(path) else { continue };
            let Some(job) = self.job_for(place, layout, stack, &room) else { continue };
            if !job.is_needed_for(&job.text) {
                continue;
            }
            let text = match self.known_outcome(&job, stack) {
                Some(text) => text,
                None if !job.text.again.as_ref().is_some_and(|again| again.is_slow) => job.run(),
                None if self.puts_off => {
                    self.due.insert(place.clone());
                    if job.text.is_due() {
                        continue;
                    }
                    job.text.put_off()
                }
                None => {
                    slow.push(place);
                    continue;
                }
            };
            room.follow(stack, |stack| stack.replace(*rank, text));
            read.push(path.clone());
        }
        let run_jobs = self.run_jobs.unwrap_or(|jobs| jobs.iter().map(Job::run).collect());
        for some in slow.chunks(JOBS_AT_ONCE) {
            let jobs: Vec<_> = some
                .iter()
                .filter_map(|place| self.job_for(place, layout, &stacks[&place.1], &room))
                .collect();
            for (Job { place: (rank, path), .. }, text) in jobs.iter().zip(run_jobs(&jobs)) {
                room.follow(stacks.entry(path.clone()).or_default(), |stack| stack.replace(*rank, text));
                read.push(path.clone());
            }
        }
        read
    }

    fn job_for(&self, place: &Place, layout: &Layout, stack: &Stack, room: &Room) -> Option<Job> {
        Some(Job {
            place: place.clone(),
            layer: layout.0[place.0].0.id.clone(),
            text: stack.text_at(place.0)?.clone(),
            filling: self.filling_for(&place.1).clone(),
            room: room.for_text_of(stack),
        })
    }

    /// What `job` would give, if the last good content or a rehearsal has that.
    fn known_outcome(&self, job: &Job, stack: &Stack) -> Option<Text> {
        let (rank, path) = &job.place;
        let rehearsed = self.rehearsed.as_ref().and_then(|stacks| stacks.get(path)?.text_at(*rank));
        if let Some(text) = rehearsed.filter(|text| job.text.is_served_by(text) && !job.is_needed_for(text)) {
            return Some(text.clone());
        }
        let last_good =
            stack.last_good.as_ref().map(|last| &last.original).filter(|it| it.layer == job.layer);
        job.text.known_as(last_good?, &job.filling)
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
            let job =
                stacks.get(&place.1).and_then(|stack| self.job_for(&place, layout, stack, &Room::of(stacks)));
            if let Some(job) = job.filter(|job| job.text.is_due() || job.text.is_stalled()) {
                return Some(job);
            }
        }
    }

    pub fn try_again(&mut self, places: impl IntoIterator<Item = Place>) {
        self.due.extend(places);
    }
}
