//! Draws histories of owners that change, fail and restart, and holds the verdicts to a plain model of the promise.

use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::fixtures::*;

const CHARTS: [&str; 2] = ["a", "b"];
const OBJECTS: [&str; 3] = ["x", "y", "z"];

#[derive(Debug, Clone, Copy)]
enum Event {
    Drop(usize),
    /// Another file begins or ceases to declare the object.
    Declare(usize, bool),
    /// A broken file begins or ceases to mention it.
    Mention(usize, bool),
    EditChart(usize),
    /// A pass over the chart, whose attempt succeeds or not.
    ChartPass(usize, bool),
    /// A pass over the file that drops.
    FilePass,
    Restart,
}

fn event() -> impl Strategy<Value = Event> {
    let (object, chart) = (0..OBJECTS.len(), 0..CHARTS.len());
    prop_oneof![
        2 => object.clone().prop_map(Event::Drop),
        1 => (object.clone(), any::<bool>()).prop_map(|(it, is_on)| Event::Declare(it, is_on)),
        1 => (object, any::<bool>()).prop_map(|(it, is_on)| Event::Mention(it, is_on)),
        2 => chart.clone().prop_map(Event::EditChart),
        6 => (chart, prop::bool::weighted(0.3)).prop_map(|(it, works)| Event::ChartPass(it, works)),
        4 => Just(Event::FilePass),
        1 => Just(Event::Restart),
    ]
}

/// What is stored, on disk and in the cluster, and what only the model knows.
#[derive(Default)]
struct World {
    ledger: Inventory,
    declared: [bool; 3],
    mentioned: [bool; 3],
    /// For a chart that is not deployed.
    attempts: BTreeMap<usize, Attempt>,
    /// Each object with the undeployed charts that it may be moving to: those not marked since it was dropped.
    moving_to: [Vec<usize>; 3],
    is_read: [bool; 2],
}

impl World {
    fn publish_files(&self, index: &mut Index) {
        let picked = |flags: [bool; 3]| OBJECTS.into_iter().zip(flags).filter(|it| it.1).map(|it| it.0);
        index.set(&own_file(), Claims { tracked: self.ledger.clone().into(), ..Claims::none() });
        let scope = Scope::Named(picked(self.mentioned).map(Into::into).collect());
        let doubts = vec![Doubt { cause: Cause::File(FileTrouble::Broken), scope }];
        let wants = Wants::new(picked(self.declared).map(|it| object(&map(it))).collect(), doubts);
        index.set(&other_file(), Claims { wants, ..Claims::default() });
    }

    fn start(&mut self) -> Index {
        let mut index = Index::complete();
        CHARTS.iter().for_each(|chart| index.add_chart(&name(chart)));
        self.is_read = [false; 2];
        index
    }

    fn play(&mut self, event: Event, index: &mut Index) {
        match event {
            Event::Drop(object) => {
                self.ledger.0.entry(map(OBJECTS[object])).or_insert_with(|| applied().into_dropped());
            }
            Event::Declare(object, is_on) => self.declared[object] = is_on,
            Event::Mention(object, is_on) => self.mentioned[object] = is_on,
            Event::EditChart(chart) => {
                self.attempts.insert(chart, Attempt::UnderWay);
                self.is_read[chart] = false;
                index.note_change(&name(CHARTS[chart]));
            }
            Event::ChartPass(chart, works) => self.chart_pass(chart, works, index),
            Event::FilePass => {
                for chart in index.failed_charts() {
                    for id in index.unrecorded_drops(&own_file(), &chart) {
                        self.ledger.0.get_mut(&id).unwrap().hold_for(&chart);
                    }
                }
            }
            Event::Restart => *index = self.start(),
        }
        self.publish_files(index);
        for (object, charts) in OBJECTS.iter().zip(&mut self.moving_to) {
            charts.retain(|chart| self.attempts.contains_key(chart));
            if self.ledger.0.contains_key(&map(object)) {
                charts.extend(self.attempts.iter().filter(|it| *it.1 != Attempt::Marked).map(|it| *it.0));
            }
        }
    }

    fn chart_pass(&mut self, number: usize, works: bool, index: &mut Index) {
        let chart = name(CHARTS[number]);
        if works {
            self.attempts.remove(&number);
        }
        if let Some(attempt) = self.attempts.get_mut(&number).filter(|it| **it != Attempt::Marked) {
            *attempt =
                if index.has_recorded(&chart, &(&chart).into()) { Attempt::Marked } else { Attempt::Failed };
        }
        let reading = self.attempts.get(&number).map_or(Reading::Current, |it| Reading::Undeployed(*it));
        read(index, &chart, having(&[]), reading);
        self.is_read[number] = true;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_object_goes_if_and_only_if_nobody_might_want_it(events in prop::collection::vec(event(), 0..30)) {
        let mut world = World::default();
        let mut index = world.start();
        for event in events {
            world.play(event, &mut index);
            for (number, object) in OBJECTS.iter().enumerate() {
                let Some(entry) = world.ledger.0.get(&map(object)) else { continue };
                let scene = file().of(map(object)).entry(|it| it.clone_from(entry)).index(|it| it.clone_from(&index));
                let is_deleted = decide(&scene.case()) == Verdict::Delete;
                let is_free = !world.declared[number]
                    && !world.mentioned[number]
                    && world.moving_to[number].is_empty()
                    && world.is_read == [true; 2];
                prop_assert_eq!(is_deleted, is_free, "{} after {:?}", object, event);
            }
        }
    }

    #[test]
    fn no_purpose_and_no_order_deletes_what_is_anothers_or_kept(
        [is_release, is_the_same, is_borrowed, is_protected, is_taken, is_ordered] in any::<[bool; 6]>(),
        prune in any::<Option<bool>>(),
        purpose in prop::sample::select(&[Purpose::Prune, Purpose::Free, Purpose::Recover, Purpose::Unlock, Purpose::Finish][..]),
    ) {
        let mut scene = if is_release { release() } else { file() }.purpose(purpose);
        scene.live = LiveFacts { is_the_same, is_borrowed, prune, ..LiveFacts::as_written() };
        if is_protected {
            scene = scene.of(claim());
        }
        if is_taken {
            scene = scene.taken_by(other_file());
        }
        if is_ordered {
            scene = scene.ordered();
        }
        let is_allowed = prune.unwrap_or(!is_borrowed && !is_protected);
        prop_assert_eq!(decide(&scene.case()) == Verdict::Delete, is_the_same && !is_taken && is_allowed);
    }
}
