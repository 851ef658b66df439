//! Printing. A reader that has gone away, as after `| head`, is no error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use unicode_width::UnicodeWidthStr;

use crate::text::printable;

/// A line of the result, on stdout.
pub fn say(line: impl Display) {
    if let Err(error) = writeln!(io::stdout(), "{line}")
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        remark(format_args!("manifestd: cannot write the output: {error}"));
        std::process::exit(1);
    }
}

/// A line for the person watching, on stderr.
pub fn remark(line: impl Display) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

pub fn say_json(value: &impl serde::Serialize) {
    say(serde_json::to_string_pretty(value).unwrap_or_default());
}

#[derive(Clone, Copy)]
pub enum Colour {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// Made printable, and coloured if stdout is a terminal that wants it.
pub fn paint(text: &str, colour: Colour) -> String {
    static IS_WANTED: LazyLock<bool> = LazyLock::new(|| {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
    });
    match colour {
        _ if !*IS_WANTED => printable(text).into(),
        Colour::Plain => printable(text).into(),
        _ => format!("\x1b[{}m{}\x1b[0m", colour as u8, printable(text)),
    }
}

/// Prints rows with their columns aligned.
pub fn table<const N: usize>(rows: &[[(String, Colour); N]]) {
    let width = |text: &str| printable(text).width();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column].0)).max().unwrap_or(0));
    for row in rows {
        let cell = |((text, colour), room): (&(String, Colour), usize)| {
            paint(text, *colour) + &" ".repeat(room + 2 - width(text))
        };
        say(row.iter().zip(widths).map(cell).collect::<String>().trim_end());
    }
}

pub const MASKED: &str = "manifestd: secrets are masked, so do not apply this; --show-secrets prints them";
