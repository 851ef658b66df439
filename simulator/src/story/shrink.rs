//! Shortens a story for as long as it still fails in the same way.

use super::{Manner, Step, Story};

pub fn shrink(mut story: Story, still_fails: impl Fn(&Story) -> bool) -> Story {
    loop {
        let before = story.clone();
        remove_steps(&mut story, &still_fails);
        for simplify in [|story: &mut Story| story.servers = story.servers.min(2), one_server, runs_helm] {
            attempt(&mut story, &still_fails, simplify);
        }
        for index in 0..story.steps.len() {
            for simplify in SIMPLER_MANNERS {
                attempt(&mut story, &still_fails, |story| {
                    if let Step::Deploy(manner) = &mut story.steps[index] {
                        simplify(manner);
                    }
                });
            }
        }
        if story == before {
            return story;
        }
    }
}

const SIMPLER_MANNERS: [fn(&mut Manner); 4] = [
    |manner| *manner = Manner::default(),
    |manner| *manner = Manner { gap: Default::default(), between_servers: Default::default(), ..*manner },
    |manner| *manner = Manner { in_place: false, order: 0, ..*manner },
    |manner| manner.wipe_first = false,
];

fn one_server(story: &mut Story) {
    story.servers = 1;
    runs_helm(story);
}

fn runs_helm(story: &mut Story) {
    story.first_runs_no_helm = false;
}

/// First all faults, then ever smaller runs of steps, from the end.
fn remove_steps(story: &mut Story, still_fails: &impl Fn(&Story) -> bool) {
    attempt(story, still_fails, |story| story.steps.retain(|step| !matches!(step, Step::Fault { .. })));
    attempt(story, still_fails, |story| story.steps.retain(|step| !matches!(step, Step::Run { .. })));
    let mut length = story.steps.len() / 2;
    while length > 0 {
        let mut end = story.steps.len();
        while end > 0 {
            let start = end.saturating_sub(length);
            attempt(story, still_fails, |story| drop(story.steps.drain(start..end)));
            end = start;
        }
        length /= 2;
    }
}

fn attempt(story: &mut Story, still_fails: &impl Fn(&Story) -> bool, change: impl FnOnce(&mut Story)) {
    let mut simpler = story.clone();
    change(&mut simpler);
    if simpler != *story && still_fails(&simpler) {
        *story = simpler;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::story::generate;

    #[test]
    fn only_what_the_failure_needs_is_left() {
        let deploys =
            |story: &Story| story.steps.iter().filter(|step| matches!(step, Step::Deploy(_))).count();
        let shrunk = shrink(generate(1, &[]), |story| deploys(story) >= 2);
        assert_eq!((shrunk.servers, shrunk.steps), (1, vec![Step::Deploy(Manner::default()); 2]));
    }
}
