//! Cuts YAML at its `---` lines, as kubectl does before it parses anything.

use super::limits::MAX_OBJECTS;
use super::{ParseError, Position};

/// A part of a file.
#[derive(Debug, Clone, Copy)]
pub struct Piece<'a> {
    pub text: &'a str,
    pub start: Position,
}

/// The pieces that hold more than comments. Objects are counted on the way, so that a file with too many is
/// refused without the cost of parsing it.
pub fn pieces(whole: Piece<'_>) -> Result<Vec<Piece<'_>>, ParseError> {
    let mut pieces = Vec::new();
    let (mut from, mut start, mut outline) = (0, whole.start, Outline::default());
    let (mut offset, mut objects) = (0, 0);
    for (line, number) in whole.text.split_inclusive('\n').zip(whole.start.line..) {
        let here = Position { line: number, column: 1 };
        let (separator, directive) = (is_separator(line), is_directive(line));
        // Directives stay with the `---` and the document that follow them.
        if (separator || directive) && !outline.in_directives {
            if outline.has_content {
                pieces.push(Piece { text: whole.text.get(from..offset).unwrap_or_default(), start });
            }
            outline = Outline::default();
            (from, start) = match separator {
                true => (offset + line.len(), Position { line: number + 1, column: 1 }),
                false => (offset, here),
            };
        }
        if separator || directive {
            outline.in_directives = directive;
        } else {
            objects += usize::from(outline.begins_object(line));
        }
        if objects > MAX_OBJECTS {
            return Err(ParseError::too_many_objects(here));
        }
        offset += line.len();
    }
    if outline.has_content {
        pieces.push(Piece { text: whole.text.get(from..).unwrap_or_default(), start });
    }
    Ok(pieces)
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| is_blank(rest.trim_start()))
}

fn is_directive(line: &str) -> bool {
    line.starts_with("%YAML ") || line.starts_with("%TAG ")
}

/// Whether nothing but a comment is left. A lone CR ends a comment, so text may follow one.
fn is_blank(rest: &str) -> bool {
    rest.is_empty() || (rest.starts_with('#') && !rest.trim_end().contains('\r'))
}

/// What the lines of a piece have shown so far.
#[derive(Default)]
struct Outline {
    has_content: bool,
    in_directives: bool,
    items: Items,
}

#[derive(Default, Clone, Copy)]
enum Items {
    #[default]
    Outside,
    Expected,
    IndentedBy(usize),
}

impl Outline {
    /// Whether `line` starts the document, or an item of its List other than the first.
    fn begins_object(&mut self, line: &str) -> bool {
        let content = line.trim_ascii_start();
        if is_blank(content) {
            return false;
        }
        let indent = line.len() - content.len();
        let is_item = content.starts_with("- ");
        let mut begins = !self.has_content;
        self.has_content = true;
        self.in_directives = false;
        match self.items {
            Items::Expected if is_item => self.items = Items::IndentedBy(indent),
            Items::IndentedBy(depth) if indent > depth => {}
            Items::IndentedBy(depth) if indent == depth && is_item => begins = true,
            _ if line.trim_ascii_end() == "items:" => self.items = Items::Expected,
            _ => self.items = Items::Outside,
        }
        begins
    }
}
