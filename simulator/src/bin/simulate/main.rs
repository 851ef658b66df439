//! The simulator's command line. `integration/simulate` builds and runs it.

mod child;
mod randomness;
mod search;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use manifestd_simulator::story::{Feature, Story, generate, generate_for_previews};
use manifestd_simulator::trace::Detail;

/// A story spends a fifth of its time in glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the real agent against models of the API server, helm and the machine
#[derive(Parser)]
enum Command {
    /// Plays stories that are drawn from seeds, and shortens those that fail
    Search(Search),
    /// Plays one story, and prints what happens
    Replay {
        #[command(flatten)]
        story: Choice,
        #[arg(long, default_value = "changes")]
        show: Detail,
    },
    /// Shortens one story that fails
    Shrink {
        #[command(flatten)]
        story: Choice,
        #[arg(long, default_value = "target/stories")]
        out: PathBuf,
    },
    #[command(hide = true)]
    Play { show: Detail },
}

#[derive(clap::Args)]
struct Choice {
    /// A seed, or the file of a story
    story: String,
    #[command(flatten)]
    mix: Mix,
}

/// What a seed may draw.
#[derive(clap::Args)]
struct Mix {
    /// Leave these features out
    #[arg(long, value_delimiter = ',')]
    without: Vec<Feature>,
    /// Draw no faults, and hold each deploy against what `diff` and `preflight` have said of it
    #[arg(long)]
    previews: bool,
}

impl Mix {
    fn story(&self, seed: u64) -> Story {
        if self.previews {
            return generate_for_previews(seed, &self.without);
        }
        generate(seed, &Vec::from_iter(self.without.chunks(1)))
    }
}

#[derive(clap::Args)]
struct Search {
    /// The first seed
    #[arg(long, default_value_t = 1)]
    from: u64,
    /// Stop after this many stories
    #[arg(long)]
    seeds: Option<u64>,
    /// Stop after this many faults
    #[arg(long)]
    faults: Option<u64>,
    /// Stop after this time
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Stop after this many failures
    #[arg(long, default_value_t = 1)]
    failures: u64,
    #[command(flatten)]
    mix: Mix,
    /// Only name the seeds that fail
    #[arg(long)]
    no_shrink: bool,
    /// Where to save the shortened stories
    #[arg(long, default_value = "target/stories")]
    out: PathBuf,
    /// Stories at once; by default, one for each core
    #[arg(long)]
    jobs: Option<NonZero<usize>>,
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("simulate: {error}");
            ExitCode::from(2)
        }
    }
}

/// Says whether all went well.
fn run(command: Command) -> Result<bool, String> {
    match command {
        Command::Search(options) => Ok(search::search(&options)),
        Command::Play { show } => child::serve(show).map(|()| true),
        Command::Replay { story, show } => {
            let violation = child::play(&story.load()?, show).violation;
            println!("{}", violation.as_ref().map_or_else(|| "It passes.".into(), ToString::to_string));
            Ok(violation.is_none())
        }
        Command::Shrink { story, out } => {
            let story = story.load()?;
            let outcome = child::play(&story, Detail::None);
            let breach = outcome.violation.as_ref().ok_or("that story passes")?.breach;
            search::report(search::shorten(story, &outcome, breach), &out);
            Ok(true)
        }
    }
}

impl Choice {
    fn load(&self) -> Result<Story, String> {
        if let Ok(seed) = self.story.parse() {
            return Ok(self.mix.story(seed));
        }
        let text =
            std::fs::read_to_string(&self.story).map_err(|error| format!("{}: {error}", self.story))?;
        serde_yaml::from_str(&text).map_err(|error| format!("{} is no story: {error}", self.story))
    }
}

/// With its sentences and what comes of it as a comment on top.
fn save(story: &Story, verdict: &str, path: &Path) -> Result<(), String> {
    let comment: String = format!("{story}{verdict}").lines().map(|line| format!("# {line}\n")).collect();
    let text = serde_yaml::to_string(story).map_err(|error| error.to_string())?;
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| std::fs::write(path, comment + &text))
        .map_err(|error| format!("cannot save {}: {error}", path.display()))
}
