//! Cuts a text into variables, escapes and the rest, in one scan from the left.

const ESCAPE: &str = "%%{";
/// Characters for private use, which YAML takes anywhere in a word.
const STAND_IN: [&str; 2] = ["\u{f8f0}", "\u{f8f1}"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Text(&'a str),
    /// `%%{`, which stands for `%{`.
    Escape,
    /// The name in `%{NAME}%`.
    Variable(&'a str),
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_name_character)
}

/// The name that `text` starts with, if `}%` follows it.
pub(super) fn leading_name(text: &str) -> Option<&str> {
    let (name, rest) = text.split_at(text.find(|character| !is_name_character(character))?);
    (!name.is_empty() && rest.starts_with("}%")).then_some(name)
}

/// The escape or the variable that `text` starts with, and its length.
fn leading_mark(text: &str) -> Option<(Token<'_>, usize)> {
    if text.starts_with(ESCAPE) {
        return Some((Token::Escape, ESCAPE.len()));
    }
    let name = leading_name(text.strip_prefix("%{")?)?;
    Some((Token::Variable(name), name.len() + "%{}%".len()))
}

pub(super) fn tokens(mut text: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (token, length) = leading_mark(text).unwrap_or_else(|| {
            let mut starts = text.match_indices('%').map(|(start, _)| start);
            let end = starts.find(|start| leading_mark(&text[*start..]).is_some()).unwrap_or(text.len());
            (Token::Text(&text[..end]), end)
        });
        text = &text[length..];
        Some(token)
    })
}

/// The text with a word in place of each variable, so that it parses whatever the values are.
pub(crate) fn with_stand_ins(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for token in tokens(text) {
        match token {
            Token::Text(text) => result.push_str(text),
            Token::Escape => result.push_str("%{"),
            Token::Variable(name) => result.extend([STAND_IN[0], name, STAND_IN[1]]),
        }
    }
    result
}

pub(crate) fn has_stand_in(text: &str) -> bool {
    text.contains(STAND_IN[0])
}

/// Writes each stand-in as `%{NAME}%` again.
pub(crate) fn without_stand_ins(text: &str) -> String {
    text.replace(STAND_IN[0], "%{").replace(STAND_IN[1], "}%")
}
