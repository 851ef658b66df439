//! Printing. A reader that has gone away, as after `| head`, is no error.

use std::fmt::Display;
use std::io::{self, Write};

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
