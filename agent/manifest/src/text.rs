//! Makes outside text fit for logs, events, conditions and terminals.

use std::borrow::Cow;

/// Escapes whatever could start a new line, drive a terminal or reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if acts(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out.into()
}

/// Printable and at most `limit` bytes. The middle goes: errors put their cause last.
pub fn brief(text: &str, limit: usize) -> String {
    const GAP: &str = " ... ";
    let text = printable(text);
    if text.len() <= limit {
        return text.into_owned();
    }
    let half = limit.saturating_sub(GAP.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}{GAP}{}", &text[..head], &text[tail..])
}

/// An error and its causes on one line.
pub fn chain(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    let mut cause = error.source();
    while let Some(next) = cause {
        let text = next.to_string();
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
        cause = next.source();
    }
    line
}

/// `a, b, c and 4 more`.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let head = items.by_ref().take(shown).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => head,
        more => format!("{head} and {more} more"),
    }
}

/// Whether JSON has to escape it, to be read as YAML.
pub fn is_special_in_yaml(c: char) -> bool {
    matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// `1 object`, `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lower-case letters and digits joined by single dashes, at most `limit` bytes. May be empty.
pub fn slug(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(limit);
    slug.trim_end_matches('-').into()
}

/// Whether Kubernetes accepts `name` for most kinds of object.
pub fn is_dns_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_stay_text() {
        assert_eq!(printable("a\nb\x1b[2J\u{202e}é"), "a\\nb\\u{1b}[2J\\u{202e}é");
    }

    #[test]
    fn a_long_message_keeps_both_ends() {
        let short = brief(&format!("start {} cause", "é".repeat(500)), 41);
        assert!(short.len() <= 41 && short.starts_with("start") && short.ends_with("cause"), "{short}");
    }
}
