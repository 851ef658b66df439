//! What differs between sites: variables and kustomize folders.

mod kustomize;
mod kustomize_commands;
mod variables;

use std::path::Path;

use manifestd_integration::*;

use crate::common::*;
use crate::layers::{Vendor, patch, rest, value};

/// Every secret value in these tests has this in it.
const MARK: &str = "hunter2";

fn variables(data: Value) -> Value {
    object("manifestd.io/v1", "Variables", "site", json!({"data": data}))
}

fn arg(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The command, on a machine without a daemon.
fn offline(dir: &Scratch, args: &[&str]) -> Output {
    let mut command = std::process::Command::new(agent_binary());
    command.env_clear().env("PATH", tools::kustomize().with_file_name("")).current_dir(&**dir);
    run(command.args(args))
}
