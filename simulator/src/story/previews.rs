//! Draws a story for the previews: one server, no faults, and each deploy foreseen.

use clap::ValueEnum;

use super::generate::{Feature, generate};
use super::{Step, Story};

/// What the previews answer for. The manual lists the rest as their exceptions.
const FORESEEABLE: [Feature; 14] = [
    Feature::Charts,
    Feature::StaticArchives,
    Feature::RemoteCharts,
    Feature::FailingCharts,
    Feature::Configs,
    Feature::Crds,
    Feature::Patches,
    Feature::Vendor,
    Feature::Shadows,
    Feature::BrokenFiles,
    Feature::FailingFiles,
    Feature::Skips,
    Feature::DependsOn,
    Feature::Removals,
];

/// It has none of the features that it is to do `without`.
pub fn generate_for_previews(seed: u64, without: &[Feature]) -> Story {
    let mut avoided = Feature::value_variants().to_vec();
    avoided.retain(|feature| !FORESEEABLE.contains(feature) || without.contains(feature));
    // A broken patch holds its file, and what that file's charts would render is then unknown to the agent.
    avoided.push(if seed.is_multiple_of(3) { Feature::Patches } else { Feature::BrokenFiles });
    let mut story = generate(seed, &Vec::from_iter(avoided.chunks(1)));
    let mut is_running = false;
    for step in std::mem::take(&mut story.steps) {
        match step {
            // The agent starts with its first files.
            Step::Deploy(_) if !is_running => {
                story.steps.extend([step, Step::Rest]);
                is_running = true;
            }
            Step::Deploy(_) => story.steps.push(Step::ForeseenDeploy),
            Step::Edit(_) | Step::Heal => story.steps.push(step),
            _ => {}
        }
    }
    story
}
