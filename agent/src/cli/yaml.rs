//! Objects as YAML, for people to read.

use serde_json::{Value, json};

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
                [format!("{}:{}", scalar(key), first.map(|first| format!(" {first}")).unwrap_or_default())]
                    .into_iter()
                    .chain(inner.map(indented))
            };
            fields.iter().flat_map(entry).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            let dashed = |(index, line)| if index == 0 { format!("- {line}") } else { indented(line) };
            items.iter().flat_map(|item| lines(item).into_iter().enumerate().map(dashed)).collect()
        }
        Value::String(text) if text.trim_end().contains('\n') && !text.contains('\r') => {
            let header = if text.ends_with('\n') { "|" } else { "|-" };
            [header].into_iter().chain(text.lines()).map(Into::into).collect()
        }
        Value::String(text) => vec![scalar(text)],
        other => vec![other.to_string()],
    }
}

/// In quotes unless it reads back as itself.
fn scalar(text: &str) -> String {
    let is_plain = crate::manifest::documents(text).is_ok_and(|read| read == [text]);
    if is_plain { text.into() } else { json!(text).to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shown_reads_back_as_the_object() {
        let object = json!({"a": [{"b": "1", "c": [[1], {}]}, "no"], "on": {"text": "x\n  y\n", "e": "", "f": "g: h"}});
        assert_eq!(crate::manifest::documents(&yaml(&object)).unwrap(), [object]);
    }
}
