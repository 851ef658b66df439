//! Shell completions and the man page, both made from the definitions of the commands.

use std::io;

use clap::CommandFactory;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::args::{Cli, EXIT_STATUS};
use super::output::say;
use super::{Exit, Outcome};

pub fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "manifestd", &mut script);
    say(String::from_utf8_lossy(&script).trim_end());
    Ok(())
}

pub fn man_page() -> Outcome {
    let page = render().map_err(|error| Exit::Failed(error.to_string()))?;
    say(String::from_utf8_lossy(&page).trim_end());
    Ok(())
}

/// One page with a section for each command, where clap would make a page of each.
fn render() -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    let cli = Cli::command().disable_help_subcommand(true);
    let man = Man::new(cli.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    Roff::new().control("SH", ["COMMANDS"]).to_writer(&mut page)?;
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("manifestd {}", command.get_name());
        Roff::new().control("SS", [&*name]).to_writer(&mut page)?;
        let man = Man::new(command.clone().bin_name(name).disable_help_flag(true));
        let mut sections = Vec::new();
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        for line in String::from_utf8_lossy(&sections).lines() {
            page.extend(if line.starts_with(".SH") { ".PP" } else { line }.bytes().chain([b'\n']));
        }
    }
    let mut end = Roff::new();
    end.control("SH", ["EXIT STATUS"]).text([roman(EXIT_STATUS)]).control("SH", ["FILES"]);
    for (path, purpose) in [
        ("/etc/manifestd/config.yaml", "The configuration."),
        ("/var/lib/manifestd/manifests", "Where to drop .yaml, .yml and .json files."),
        ("/var/lib/manifestd/state", "The store and the control socket."),
    ] {
        end.control("TP", []).text([bold(path)]).text([roman(purpose)]);
    }
    end.to_writer(&mut page)?;
    Ok(page)
}
