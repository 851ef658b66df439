//! The choice between text and JSON.

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct FormatOption {
    /// Text for people, or JSON for scripts
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}
