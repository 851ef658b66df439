//! The one place that knows the YAML parser. It follows YAML 1.2 and kubectl's follows 1.1, so the few
//! spellings that the two read differently are refused here.

use std::borrow::Cow;
use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Span, StructureStyle, Tag};

use super::builder::{Builder, Node, Shape, Sink};
use super::limits::MAX_ALIAS_BYTES;
use super::scalar::Scalar;
use super::split::Piece;
use super::traps::{self, Doubt};
use super::{ParseError, Position};

/// What an anchor stands for.
enum Anchored<'a> {
    Scalar(Source<'a>),
    Collection { json: Vec<u8>, levels: usize },
}

/// A scalar as it is written.
struct Source<'a> {
    text: Cow<'a, str>,
    plain: bool,
    tag: Option<Cow<'a, Tag>>,
}

struct Reader<'a, 'b> {
    piece: Piece<'a>,
    builder: &'b mut Builder,
    /// The anchor and style of each open collection.
    open: Vec<(usize, StructureStyle)>,
    anchors: HashMap<usize, Anchored<'a>>,
    anchor_bytes: usize,
}

pub fn read(piece: Piece<'_>, builder: &mut Builder, sink: &mut Sink) -> Result<(), ParseError> {
    refuse_odd_characters(piece)?;
    let mut text = with_kubectls_line_ends(piece.text);
    while let Some(mended) = attempt(Piece { text: &text, ..piece }, builder, sink)? {
        text = mended.into();
    }
    Ok(())
}

/// kubectl turns CRLF into LF and ends the last line before it parses. That shows in only two cases.
fn with_kubectls_line_ends(text: &str) -> Cow<'_, str> {
    let mut text =
        if text.contains("\r\r\n") { text.replace("\r\n", "\n").into() } else { Cow::Borrowed(text) };
    if text.ends_with([' ', '\t']) {
        text.to_mut().push('\n');
    }
    text
}

/// Returns a mended text to try instead, if there is one.
fn attempt(piece: Piece<'_>, builder: &mut Builder, sink: &mut Sink) -> Result<Option<String>, ParseError> {
    let mut options = granit_parser::options! { emit_anchor_events: true };
    options.set_emit_comments(false);
    let mut reader = Reader { piece, builder, open: Vec::new(), anchors: HashMap::new(), anchor_bytes: 0 };
    let mut can_restart = true;
    for event in Parser::new_from_str_with_options(piece.text, options) {
        match event {
            Ok((Event::DocumentEnd, _)) => {
                can_restart = false;
                reader.builder.finish().map_or(Ok(()), &mut *sink)?;
            }
            Ok((event, span)) => reader.take(event, span)?,
            Err(error) => {
                let mended =
                    mend(piece.text, &error).filter(|text| can_restart && reader.builder.restart(text.len()));
                return mended.map(Some).ok_or_else(|| reader.syntax_error(&error));
            }
        }
    }
    Ok(None)
}

/// Respells two things that people write and only YAML 1.1 allows: `"a"#note` and `[-f, -]`.
fn mend(text: &str, error: &ScanError) -> Option<String> {
    let (before, after) = text.split_at_checked(error.marker().byte_offset()?)?;
    match error.kind() {
        ErrorKind::CommentNotSeparated if after.starts_with('#') => Some(format!("{before} {after}")),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if before.trim_end().ends_with(['[', ',', ':']) => {
            Some(format!("{before}'-'{}", after.strip_prefix('-')?))
        }
        _ => None,
    }
}

impl<'a> Reader<'a, '_> {
    fn take(&mut self, event: Event<'a>, span: Span) -> Result<(), ParseError> {
        let at = self.position(span.start);
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                // The parser spells a missing value `~`.
                let is_missing =
                    style == ScalarStyle::Plain && text == "~" && span.slice(self.piece.text) != Some("~");
                let text = if is_missing { Cow::Borrowed("") } else { text };
                let source = Source { text, plain: style == ScalarStyle::Plain, tag };
                self.refuse_ambiguous_flow(&source, span)?;
                source.feed(self.builder, at)?;
                if anchor != 0 {
                    self.keep(anchor, Anchored::Scalar(source), at)?;
                }
            }
            Event::MappingStart(style, anchor, _) => {
                self.builder.open(Shape::Mapping, at)?;
                self.open.push((anchor, style));
            }
            Event::SequenceStart(style, anchor, _) => {
                self.builder.open(Shape::Sequence, at)?;
                self.open.push((anchor, style));
            }
            Event::MappingEnd | Event::SequenceEnd => {
                let Node { json, levels } = self.builder.close()?;
                if let Some((anchor @ 1.., _)) = self.open.pop() {
                    let json = json.get(..=MAX_ALIAS_BYTES).unwrap_or(json).to_vec();
                    self.keep(anchor, Anchored::Collection { json, levels }, at)?;
                }
            }
            Event::Alias(anchor) => {
                let why = "an alias stands inside its own anchor; point it at another";
                let anchored = self.anchors.get(&anchor).ok_or_else(|| ParseError::at(at, why))?;
                self.builder.charge_alias(anchored.size(), at)?;
                match anchored {
                    Anchored::Scalar(source) => source.feed(self.builder, at)?,
                    Anchored::Collection { json, levels } => {
                        self.builder.repeat(Node { json, levels: *levels }, at)?;
                    }
                }
            }
            Event::Anchor(_, name)
                if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) =>
            {
                let why =
                    "an anchor's name has punctuation; use letters, digits, - and _, or quote the value";
                return Err(ParseError::at(at, why));
            }
            _ => {}
        }
        Ok(())
    }

    fn keep(&mut self, anchor: usize, anchored: Anchored<'a>, at: Position) -> Result<(), ParseError> {
        self.anchor_bytes += anchored.size() + size_of::<Anchored>();
        if self.anchor_bytes > MAX_ALIAS_BYTES {
            return Err(ParseError::too_much_aliasing(at));
        }
        self.anchors.insert(anchor, anchored);
        Ok(())
    }

    /// Inside brackets, YAML 1.1 takes `?a` for a key and the colon of `a:,` for text, and ends a key with its line.
    fn refuse_ambiguous_flow(&self, source: &Source, span: Span) -> Result<(), ParseError> {
        if !source.plain
            || source.text.is_empty()
            || !matches!(self.open.last(), Some((_, StructureStyle::Flow)))
        {
            return Ok(());
        }
        let after = span.end.byte_offset().and_then(|end| self.piece.text.get(end..)).unwrap_or_default();
        let colon = after.trim_ascii_start().strip_prefix(':');
        if colon.is_some() && span.start.line() != span.end.line() {
            let why = "a key runs over several lines; look for a missing comma or stray text";
            return Err(ParseError::at(self.position(span.start), why));
        }
        if source.text.starts_with(['?', ':'])
            || colon.is_some_and(|rest| rest.starts_with([',', '[', ']', '{', '}']))
        {
            let why = "a ? or : inside brackets is ambiguous; quote the text, or put a space after the sign";
            return Err(ParseError::at(self.position(span.start), why));
        }
        Ok(())
    }

    fn position(&self, marker: Marker) -> Position {
        let Position { line, column } = self.piece.start;
        match marker.line() {
            0 | 1 => Position { line, column: column + marker.col() },
            nth => Position { line: line + nth - 1, column: 1 + marker.col() },
        }
    }

    fn syntax_error(&self, error: &ScanError) -> ParseError {
        let at = self.position(*error.marker());
        let message = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return ParseError::too_deep(at),
            ErrorKind::UnexpectedCharacter { .. } => {
                "a value cannot start with this character; quote it".into()
            }
            ErrorKind::UnknownAnchor => {
                "an alias has no anchor before it in its document; define one, or quote the value".into()
            }
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
            | ErrorKind::TabAtBlockScalarStart => "a tab is used to indent; use spaces".into(),
            ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => {
                "a colon is out of place; check the indentation, or quote a value that holds \": \"".into()
            }
            ErrorKind::UnknownQuotedScalarEscape => {
                "unknown escape in double quotes; double the backslash, or use single quotes".into()
            }
            ErrorKind::CommentNotSeparated => "a comment touches a value; put a space before the #".into(),
            ErrorKind::BomInsideDocument => "a byte order mark stands inside a document; remove it".into(),
            other => format!("{other}; check the indentation, quotes and brackets here and just above"),
        };
        ParseError::at(at, message)
    }
}

impl Anchored<'_> {
    fn size(&self) -> usize {
        match self {
            Self::Scalar(source) => source.text.len(),
            Self::Collection { json, .. } => json.len(),
        }
    }
}

impl Source<'_> {
    fn feed(&self, builder: &mut Builder, at: Position) -> Result<(), ParseError> {
        let text = &*self.text;
        let standard = self.tag.as_ref().and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
        let is_bare = self.plain && self.tag.is_none();
        let is_unspecific = self.tag.as_ref().is_some_and(|tag| tag.original() == "!");
        let may_merge = is_bare || is_unspecific || standard.as_deref() == Some("merge");
        if text == "<<" && may_merge && builder.expects_key() {
            return builder.key(text, true, at);
        }
        let scalar = match standard {
            Some(name) => Scalar::tagged(&name, text).map_err(|why| ParseError::at(at, why))?,
            None if is_bare => Scalar::plain(text),
            None => {
                if self.tag.is_some() {
                    builder.doubt(Doubt::new(at, traps::UNKNOWN_TAG));
                }
                Scalar::Text(Cow::Borrowed(text))
            }
        };
        builder.scalar(&scalar, is_bare.then_some(text), at)
    }
}

/// Refuses what kubectl refuses, and the three characters that only YAML 1.1 takes for line breaks.
fn refuse_odd_characters(piece: Piece<'_>) -> Result<(), ParseError> {
    let is_ordinary = |byte: u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r');
    // Without an early exit the common case vectorizes.
    if piece.text.bytes().fold(true, |all, byte| all & is_ordinary(byte)) {
        return Ok(());
    }
    let is_odd = |character: char| match character {
        '\t' | '\n' | '\r' => false,
        '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => true,
        other => other.is_control(),
    };
    let Some((before, _)) = piece.text.split_once(is_odd) else { return Ok(()) };
    let why =
        "a control character or Unicode line separator; remove it, or write it as \\uXXXX in double quotes";
    Err(ParseError::at(piece.start.after(before), why))
}
