//! What the reader has to say about a file.

use std::fmt;

use super::limits::{MAX_ALIAS_BYTES, MAX_DEPTH, MAX_OBJECTS};
use super::{MAX_FILE_BYTES, Position};

/// Why a file cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParseError {
    pub position: Option<Position>,
    /// The cause, then the way out.
    pub message: String,
}

/// Something that was read as kubectl reads it, but perhaps not as its author meant it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    pub position: Option<Position>,
    pub message: String,
}

impl ParseError {
    pub fn at(position: Position, message: impl Into<String>) -> Self {
        Self { position: Some(position), message: message.into() }
    }

    pub fn too_large() -> Self {
        let limit = MAX_FILE_BYTES >> 20;
        Self {
            position: None,
            message: format!("the file is larger than the limit of {limit} MiB; split it"),
        }
    }

    pub(super) fn too_many_objects(position: Position) -> Self {
        Self::at(position, format!("the file holds more than the limit of {MAX_OBJECTS} objects; split it"))
    }

    pub(super) fn too_deep(position: Position) -> Self {
        Self::at(position, format!("the nesting is deeper than the limit of {MAX_DEPTH} levels; flatten it"))
    }

    pub(super) fn too_much_aliasing(position: Position) -> Self {
        let limit = MAX_ALIAS_BYTES >> 20;
        Self::at(position, format!("anchors and aliases expand past the limit of {limit} MiB; use fewer"))
    }

    /// The same error, of a file that is only one part of an addon.
    pub(super) fn within(self, file: &str) -> Self {
        Self { position: None, message: format!("{file}: {self}") }
    }

    /// Adds the likely reason when the text at fault was pasted, or is meant for some other tool.
    pub(super) fn explained_by(mut self, text: &str) -> Self {
        let Some(at) = self.position else { return self };
        // A parser often stumbles one line after the fault.
        let near = text.lines().take(at.line).skip(at.line.saturating_sub(2));
        if let Some(hint) = near.filter_map(hint).last() {
            self.message = format!("{}. {hint}", self.message);
        }
        self
    }
}

fn hint(line: &str) -> Option<&'static str> {
    let starts = |prefix| line.trim_start().starts_with(prefix);
    Some(match () {
        () if starts("#") => return None,
        () if line.contains("{{") => {
            "This looks like a template: package the chart and declare it in a HelmChart"
        }
        () if line.contains("%{") && line.contains("}%") => {
            "Nothing fills a %{NAME}% here: set it in a Variables document, or pass --var NAME=value"
        }
        () if starts("<<<<<<<") || starts("=======") => "This looks like an unresolved merge conflict",
        () if starts("```") => "This looks like a Markdown code fence: remove those lines",
        () if starts("//") || starts("/*") => "Neither JSON nor YAML has // or /* comments",
        () if line.contains('\u{a0}') => {
            "There is a no-break space here or just above: retype it as a plain one"
        }
        () => return None,
    })
}

impl Warning {
    pub fn at(position: Position, message: impl Into<String>) -> Self {
        Self { position: Some(position), message: message.into() }
    }
}

impl std::error::Error for ParseError {}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_located(f, self.position, &self.message)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_located(f, self.position, &self.message)
    }
}

fn write_located(f: &mut fmt::Formatter<'_>, position: Option<Position>, message: &str) -> fmt::Result {
    match position {
        Some(Position { line, column }) => write!(f, "line {line}, column {column}: {message}"),
        None => f.write_str(message),
    }
}
