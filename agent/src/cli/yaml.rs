//! Objects as YAML that people can read, and that kubectl reads back as they were.

use serde_json::{Value, json};

const LONGEST_SIMPLE_KEY: usize = 1000;

/// Text of several lines stays several lines, so that a change to one of them shows as such.
pub fn yaml(value: &Value) -> String {
    lines(value).into_iter().map(|line| line + "\n").collect()
}

fn lines(value: &Value) -> Vec<String> {
    let indented = |line: String| format!("  {line}");
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let entry = |(key, value): (&String, &Value)| {
                let is_block = value.as_object().is_some_and(|map| !map.is_empty()) || value.get(0).is_some();
                let mut inner = lines(value).into_iter();
                let first = if is_block { None } else { inner.next() };
                let (key, rest) = (scalar(key), first.map(|first| format!(" {first}")).unwrap_or_default());
                let head = match key.len() {
                    ..LONGEST_SIMPLE_KEY => vec![format!("{key}:{rest}")],
                    _ => vec![format!("? {key}"), format!(":{rest}")],
                };
                head.into_iter().chain(inner.map(indented))
            };
            fields.iter().flat_map(entry).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            let dashed = |(index, line)| if index == 0 { format!("- {line}") } else { indented(line) };
            items.iter().flat_map(|item| lines(item).into_iter().enumerate().map(dashed)).collect()
        }
        Value::String(text)
            if text.trim().contains('\n') && !text.contains(|c| needs_escape(c) && !"\n\t".contains(c)) =>
        {
            let indent = if text.starts_with([' ', '\t', '\n']) { "2" } else { "" };
            let ending = match text.strip_suffix('\n') {
                None => "-",
                Some(rest) if rest.ends_with('\n') => "+",
                Some(_) => "",
            };
            [format!("|{indent}{ending}")].into_iter().chain(text.lines().map(Into::into)).collect()
        }
        Value::String(text) => vec![scalar(text)],
        other => vec![other.to_string()],
    }
}

/// In quotes unless it reads back as itself.
fn scalar(text: &str) -> String {
    let reads_back = || crate::manifest::documents(text).is_ok_and(|read| read == [text]);
    if crate::manifest::is_plain_text(text) || (text != "<<" && !text.contains(needs_escape) && reads_back())
    {
        text.into()
    } else {
        json_line(&json!(text))
    }
}

/// JSON that is also YAML, and that cannot drive a terminal.
pub fn json_line(value: &Value) -> String {
    let mut line = String::new();
    for character in value.to_string().chars() {
        match needs_escape(character) {
            true => line += &format!("\\u{:04x}", u32::from(character)),
            false => line.push(character),
        }
    }
    line
}

fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shown_reads_back_as_the_object() {
        let object = json!({"a": [{"b": "1", "c": [[1], {}]}, "no"], "on": {"text": "x\n  y\n", "e": "", "f": "g: h"}});
        assert_eq!(crate::manifest::documents(&yaml(&object)).unwrap(), [object]);
    }

    proptest::proptest! {
        #[test]
        fn a_word_reads_back_as_a_key_and_a_value(word in "[a-zA-Z][ynoeOFfN0-9 .,_/()-]{0,4}") {
            let object = json!({&word: [&word]});
            assert_eq!(crate::manifest::documents(&yaml(&object)).unwrap(), [object]);
        }
    }
}
