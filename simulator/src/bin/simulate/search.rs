//! Plays one seed after another on all cores, and shortens the stories that fail.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use manifestd_simulator::faults::Tally;
use manifestd_simulator::oracle::Breach;
use manifestd_simulator::run::Outcome;
use manifestd_simulator::story::{Story, shrink};
use manifestd_simulator::trace::Detail;
use parking_lot::Mutex;

use crate::{Search, child, save};

#[derive(Default)]
struct Totals {
    stories: u64,
    failures: u64,
    simulated_hours: f64,
    faults: Tally,
}

/// Says whether all stories passed.
pub fn search(options: &Search) -> bool {
    let (start, next_seed, totals) =
        (Instant::now(), AtomicU64::new(options.from), Mutex::new(Totals::default()));
    let is_done = |seed: u64| {
        let totals = totals.lock();
        options.seeds.is_some_and(|count| seed - options.from >= count)
            || options.faults.is_some_and(|count| totals.faults.values().sum::<u64>() >= count)
            || options.time.is_some_and(|limit| start.elapsed() >= limit)
            || totals.failures >= options.failures
    };
    let work = || {
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if is_done(seed) {
                return;
            }
            let story = options.mix.story(seed);
            let outcome = child::play(&story, Detail::None);
            totals.lock().add(&outcome);
            if let Some(violation) = &outcome.violation {
                println!(
                    "Seed {seed} fails after {:.1} s of the search. {violation}",
                    start.elapsed().as_secs_f64()
                );
                if !options.no_shrink {
                    report(shorten(story, &outcome, violation.breach), &options.out);
                }
            }
        }
    };
    let cores = options.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..cores {
            scope.spawn(work);
        }
    });
    let Totals { stories, failures, simulated_hours, faults } = totals.into_inner();
    let (count, seconds) = (faults.values().sum::<u64>(), start.elapsed().as_secs_f64());
    println!(
        "{count} faults in {seconds:.0} s, or {:.0} an hour: {faults:?}",
        count as f64 / seconds * 3600.0
    );
    println!("{simulated_hours:.0} hours were simulated.\n{} passed, {failures} failed", stories - failures);
    failures == 0
}

impl Totals {
    fn add(&mut self, outcome: &Outcome) {
        self.stories += 1;
        self.failures += u64::from(outcome.violation.is_some());
        self.simulated_hours += outcome.simulated.as_secs_f64() / 3600.0;
        for (fault, count) in &outcome.faults {
            *self.faults.entry(*fault).or_default() += count;
        }
    }
}

pub fn shorten(mut story: Story, outcome: &Outcome, breach: Breach) -> Story {
    story.steps.truncate(outcome.steps);
    shrink(story, |story| child::play(story, Detail::None).violation.is_some_and(|it| it.breach == breach))
}

pub fn report(story: Story, folder: &Path) {
    let violation = child::play(&story, Detail::None).violation.map(|it| it.to_string()).unwrap_or_default();
    let path = folder.join(format!("{}.yaml", story.seed));
    match save(&story, &violation, &path) {
        Ok(()) => {
            println!("\n{story}{violation}\nReplay it with: integration/simulate replay {}\n", path.display())
        }
        Err(error) => println!("\n{story}{violation}\n{error}\n"),
    }
}
