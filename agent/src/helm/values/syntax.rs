//! How helm-controller's charts read a string in `spec.set`.
//!
//! It escapes the commas and puts the string among a Job's arguments. There the kubelet expands `$(NAME)` and
//! `$$`, and then `helm --set-string` reads backslashes and braces.

use std::collections::BTreeMap;

use serde_json::Value;

use super::set::typed;

pub const SET_SYNTAX: &str = "manifestd.io/set-syntax";

/// The environment of helm-controller's Job.
pub type Variables = BTreeMap<String, String>;

/// What the chart gets for `value`.
pub fn as_helm_controller(value: &Value, variables: &Variables) -> Result<Value, &'static str> {
    match value {
        Value::String(text) if typed(value).is_string() => {
            set_string(&expand(&escape_commas(text), variables))
        }
        _ => Ok(typed(value)),
    }
}

fn escape_commas(text: &str) -> String {
    let (mut escaped, mut is_escaped) = (String::new(), false);
    for c in text.chars() {
        escaped.extend((c == ',' && !is_escaped).then_some('\\').into_iter().chain([c]));
        is_escaped = c == '\\' && !is_escaped;
    }
    escaped
}

/// As the kubelet does it: a reference to no variable stays as it is.
pub fn expand(text: &str, variables: &Variables) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let (piece, tail) = match after.strip_prefix('(').and_then(|inner| inner.split_once(')')) {
            Some((name, tail)) => {
                (variables.get(name).cloned().unwrap_or_else(|| format!("$({name})")), tail)
            }
            None => ("$".into(), after.strip_prefix('$').unwrap_or(after)),
        };
        expanded += &piece;
        rest = tail;
    }
    expanded + rest
}

/// What `helm --set-string KEY=TEXT` gives that key.
pub fn set_string(text: &str) -> Result<Value, &'static str> {
    let is_list = text.starts_with('{');
    let (mut chars, mut items, mut item) = (text[usize::from(is_list)..].chars(), Vec::new(), String::new());
    while let Some(c) = chars.next() {
        match c {
            '\\' => item.extend(chars.next()),
            ',' if is_list => items.push(std::mem::take(&mut item)),
            ',' => return Err("has a comma that helm takes for the start of another key"),
            '}' if is_list && chars.as_str().is_empty() => return Ok([items, vec![item]].concat().into()),
            '}' if is_list => return Err("has text after the } that ends its list"),
            c => item.push(c),
        }
    }
    if is_list { Err("begins a list with { and does not end it") } else { Ok(item.into()) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::helm::values::set::tests::seeded;

    #[test]
    fn strings_are_read_as_the_kubelet_and_helm_read_them() {
        let variables = Variables::from([("NAME".into(), "shop".into())]);
        let read = |written: &str| as_helm_controller(&json!(written), &variables);
        for (written, got) in [
            ("{x}", json!(["x"])),
            ("{x,y}", json!(["x,y"])),
            ("{}", json!([""])),
            (r#"{"k":"v"}"#, json!([r#""k":"v""#])),
            (r"x\y", json!("xy")),
            (r"x\\y", json!(r"x\y")),
            (r"x\.y", json!("x.y")),
            (r"x\,y", json!("x,y")),
            (r"x\\,y", json!(r"x\,y")),
            ("x\\", json!("x")),
            ("$$x", json!("$x")),
            ("$(NAME)", json!("shop")),
            ("$$(NAME)", json!("$(NAME)")),
            ("${NAME}", json!("${NAME}")),
            ("$(OTHER) $( $", json!("$(OTHER) $( $")),
            ("a={b},c", json!("a={b},c")),
            ("TRUE", json!(true)),
            (r"tru\e", json!("true")),
            ("", json!("")),
        ] {
            assert_eq!(read(written), Ok(got), "{written}");
        }
        for refused in ["{x", "{x}y", r#"{"a":{"b":1}}"#] {
            assert!(read(refused).is_err(), "{refused}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_without_the_special_characters_is_read_alike(text in "[a-z,=.\"é() }]{0,12}") {
            prop_assert_eq!(as_helm_controller(&json!(text), &Variables::new()), Ok(typed(&json!(text))));
        }
    }
}
