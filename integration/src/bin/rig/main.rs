//! What the scripts in `integration/` and `packaging/` run once they have built it.

mod bench;
mod demo;

use std::process::ExitCode;
use std::{env, panic};

use manifestd_integration::{programs, tools};

fn main() -> ExitCode {
    // The harness fails by panicking, and its messages are written for people.
    panic::set_hook(Box::new(|info| eprintln!("error: {}", info.payload_as_str().unwrap_or("unknown"))));
    let args: Vec<String> = env::args().skip(1).collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::run(true),
        ["demo", "--exit"] => demo::run(false),
        ["bench", args @ ..] => return bench::run(args),
        ["install-tools"] => install_tools(),
        ["test-path"] => println!("{}", programs::test_path().display()),
        ["helm-path", platform @ ..] => {
            println!("{}", tools::bundled_helm(platform.first().copied()).display())
        }
        ["kustomize-path", platform @ ..] => {
            println!("{}", tools::bundled_kustomize(platform.first().copied()).display())
        }
        _ => {
            eprintln!(
                "usage: rig demo [--exit] | bench [ARG...] | install-tools | test-path | helm-path [PLATFORM] | \
                 kustomize-path [PLATFORM]"
            );
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

/// Ahead of the tests, so that none spends its patience on a download.
fn install_tools() {
    for version in [&tools::kubernetes_version(), tools::KUBERNETES_1_24, tools::KUBERNETES_1_25] {
        tools::kubernetes("kube-apiserver", version);
    }
    tools::etcd();
    tools::kubectl();
    tools::sops();
    tools::age_keygen();
    tools::rsync();
    tools::openssl();
    tools::kustomize();
    tools::helm();
    tools::helm_at(tools::HELM_3);
}
