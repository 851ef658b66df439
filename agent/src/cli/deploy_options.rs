//! The arguments of `manifestd deploy`. The doc comments here are the `--help` text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};

use super::options::duration;
use crate::text::printable;

const LONGEST_LABEL: usize = 200;

#[derive(Args)]
pub struct DeployOptions {
    /// The site: all that the manifests directory is to hold
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub site: PathBuf,
    /// Names the revision, as with a Git commit
    #[arg(long, value_name = "TEXT", value_parser = label)]
    pub label: Option<String>,
    /// Chart archives or a bundle, to copy into the static directory
    #[arg(long = "static", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub archives: Option<PathBuf>,
    /// Delete the objects of files that DIR lacks, once the trial has passed
    #[arg(long)]
    pub prune: bool,
    /// How long the trial may take, such as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = trial_time)]
    pub timeout: Duration,
    /// Keep the revision in force if its trial fails
    #[arg(long)]
    pub no_rollback: bool,
    /// Go on past the findings of the checks, and past a suspension
    #[arg(long)]
    pub force: bool,
    /// Run the checks and print the diff; change nothing
    #[arg(long)]
    pub dry_run: bool,
}

fn label(text: &str) -> Result<String, String> {
    if text.trim().is_empty() {
        return Err("it is empty; leave the flag out, or give it a text".into());
    }
    if text.len() > LONGEST_LABEL || printable(text) != text {
        return Err(format!("keep it to one line of at most {LONGEST_LABEL} bytes"));
    }
    Ok(text.into())
}

fn trial_time(text: &str) -> Result<Duration, String> {
    let time = duration(text)?;
    if time.is_zero() {
        return Err("no trial can pass in no time; give one such as 90s".into());
    }
    Ok(time)
}
