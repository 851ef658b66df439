//! `manifestd.io/wait-for`, in the syntax of `kubectl wait --for`.

use std::fmt;

use serde_json::Value;

const VALID: &str =
    "condition=NAME, condition=NAME=STATUS, jsonpath={.PATH}, jsonpath={.PATH}=VALUE or create";
const VALID_PATH: &str = r#"a path of fields, [0], [*] and filters, such as jsonpath={.status.conditions[?(@.type=="Synced")].status}=True"#;

/// What an object has to show to count as healthy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WaitFor {
    /// It exists.
    Create,
    /// Both are compared without regard to case.
    Condition { name: String, status: String },
    /// Without a `value`, the field only has to be there.
    Field { path: JsonPath, value: Option<String> },
}

impl WaitFor {
    /// Fails with a description of the valid values.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("create") {
            return Ok(Self::Create);
        }
        match text.split_once('=') {
            Some((form, rest)) if form.eq_ignore_ascii_case("condition") => {
                let (name, status) = rest.split_once('=').unwrap_or((rest, "True"));
                let (name, status) = (unquoted(name), unquoted(status));
                let is_word = |text: &str| !text.is_empty() && !text.contains([' ', ',', '=', '\n']);
                if !is_word(name) || !is_word(status) {
                    return Err(VALID);
                }
                Ok(Self::Condition { name: name.into(), status: status.into() })
            }
            Some((form, rest)) if form.eq_ignore_ascii_case("jsonpath") => {
                let (path, value) = match find_outside_brackets(rest, '=') {
                    Some(at) => (&rest[..at], Some(unquoted(&rest[at + 1..]))),
                    None => (rest, None),
                };
                if value == Some("") {
                    return Err(VALID);
                }
                let path = JsonPath::parse(unquoted(path)).ok_or(VALID_PATH)?;
                Ok(Self::Field { path, value: value.map(Into::into) })
            }
            _ => Err(VALID),
        }
    }
}

/// People copy the quotes that their shell needed.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or_else(|| inside('"')).unwrap_or(text)
}

/// The place of the first `wanted` that is not within `[]`, nor quoted there.
fn find_outside_brackets(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0_usize;
    let mut quote = None;
    for (at, c) in text.char_indices() {
        match c {
            _ if quote == Some(c) => quote = None,
            _ if quote.is_some() => {}
            '"' | '\'' if depth > 0 => quote = Some(c),
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if c == wanted && depth == 0 {
            return Some(at);
        }
    }
    None
}

/// The part of kubectl's JSONPath that picks fields. Libraries have the standard's, which lacks `a\.b` and `a-b`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JsonPath {
    text: String,
    steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Step {
    Key(String),
    /// A negative one counts from the end.
    Index(isize),
    All,
    /// The items of a list whose field at `keys` is `value`, or is not.
    Filter {
        keys: Vec<String>,
        value: String,
        is_equal: bool,
    },
}

impl JsonPath {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('{').map_or(Some(text), |rest| rest.strip_suffix('}'))?.trim();
        let text = format!(".{}", text.trim_start_matches('$').strip_prefix('.').unwrap_or(text));
        let mut steps = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let step;
            if rest.starts_with('[') {
                let end = find_outside_brackets(rest, ']')?;
                step = bracket(rest[1..end].trim())?;
                rest = &rest[end + 1..];
            } else {
                let name;
                (name, rest) = key(rest)?;
                step = if name == "*" { Step::All } else { Step::Key(name) };
            }
            steps.push(step);
        }
        Some(Self { text, steps })
    }

    /// What it picks from `object`.
    pub fn select<'a>(&self, object: &'a Value) -> Vec<&'a Value> {
        let mut found = vec![object];
        for step in &self.steps {
            found = found.into_iter().flat_map(|value| step.select(value)).collect();
        }
        found.retain(|value| !value.is_null());
        found
    }

    pub fn is_in_status(&self) -> bool {
        matches!(self.steps.first(), Some(Step::Key(key)) if key == "status")
    }

    /// A scalar, as it is compared.
    pub fn text_of(value: &Value) -> Option<String> {
        match value {
            Value::String(text) => Some(text.trim().into()),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            _ => None,
        }
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Step {
    fn select<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        match (self, value) {
            (Self::Key(key), _) => Vec::from_iter(value.get(key)),
            (Self::Index(index), Value::Array(items)) => {
                let at = usize::try_from(*index).ok().or_else(|| items.len().checked_add_signed(*index));
                Vec::from_iter(at.and_then(|at| items.get(at)))
            }
            (Self::All, Value::Array(items)) => items.iter().collect(),
            (Self::All, Value::Object(map)) => map.values().collect(),
            (Self::Filter { keys, value, is_equal }, Value::Array(items)) => {
                let passes = |item: &&Value| {
                    let field = keys.iter().fold(*item, |inner, key| &inner[key]);
                    JsonPath::text_of(field).is_some_and(|text| (text == *value) == *is_equal)
                };
                items.iter().filter(passes).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Reads `.name`, in which `\.` is a dot. Returns the name and the rest.
fn key(text: &str) -> Option<(String, &str)> {
    let mut chars = text.strip_prefix('.')?.chars();
    let mut name = String::new();
    while !chars.as_str().is_empty() && !chars.as_str().starts_with(['.', '[']) {
        match chars.next()? {
            '\\' => name.push(chars.next()?),
            c if c.is_whitespace() || "]{}(),<>!'\"".contains(c) => return None,
            c => name.push(c),
        }
    }
    if name.is_empty() { None } else { Some((name, chars.as_str())) }
}

/// Reads what is between `[` and `]`.
fn bracket(text: &str) -> Option<Step> {
    if text == "*" {
        return Some(Step::All);
    }
    if unquoted(text) != text {
        return Some(Step::Key(unquoted(text).replace("\\.", ".")));
    }
    let Some(filter) = text.strip_prefix("?(") else { return text.parse().ok().map(Step::Index) };
    let filter = filter.strip_suffix(')')?.trim().strip_prefix('@')?;
    let (field, comparison) = filter.split_at(filter.find(['=', '!'])?);
    let (value, is_equal) = match comparison.strip_prefix("==") {
        Some(value) => (value, true),
        None => (comparison.strip_prefix("!=")?, false),
    };
    if value.contains("&&") || value.contains("||") {
        return None;
    }
    let mut keys = Vec::new();
    let mut rest = field.trim();
    while !rest.is_empty() {
        let name;
        (name, rest) = key(rest)?;
        keys.push(name);
    }
    Some(Step::Filter { keys, value: unquoted(value).into(), is_equal })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_conditions() {
        for (text, name, status) in [
            ("condition=Synced", "Synced", "True"),
            (" Condition=Ready=false\n", "Ready", "false"),
            ("condition='example.com/Up'", "example.com/Up", "True"),
        ] {
            assert_eq!(
                WaitFor::parse(text),
                Ok(WaitFor::Condition { name: name.into(), status: status.into() })
            );
        }
        assert_eq!(WaitFor::parse("create"), Ok(WaitFor::Create));
    }

    #[test]
    fn a_path_picks_what_kubectl_picks() {
        let object = json!({"metadata": {"labels": {"a.io/b-c": "x"}}, "status": {"phase": "Running", "ready": 2,
            "conditions": [{"type": "A=]", "status": "True"}, {"type": "B", "status": "False"}]}});
        for (text, picked, wanted) in [
            ("{.status.phase}=Running", json!(["Running"]), Some("Running")),
            ("'{.status.phase}'='Up = yes'", json!(["Running"]), Some("Up = yes")),
            (".status.ready=2", json!([2]), Some("2")),
            ("status.ready", json!([2]), None),
            ("{$.status.absent.deeper}", json!([]), None),
            (r"{.metadata.labels.a\.io/b-c}", json!(["x"]), None),
            ("{.metadata.labels['a.io/b-c']}", json!(["x"]), None),
            ("{.metadata.labels.*}", json!(["x"]), None),
            (r#"{.status.conditions[?(@.type=="A=]")].status}=True"#, json!(["True"]), Some("True")),
            ("{.status.conditions[?(@.status != 'True')].type}", json!(["B"]), None),
            ("{.status.conditions[-1].type}", json!(["B"]), None),
            ("{.status.conditions[-3].type}", json!([]), None),
            ("{.status.conditions[*].status}", json!(["True", "False"]), None),
        ] {
            let Ok(WaitFor::Field { path, value }) = WaitFor::parse(&format!("jsonpath={text}")) else {
                panic!("{text} is refused");
            };
            assert_eq!((json!(path.select(&object)), value.as_deref()), (picked, wanted), "{text}");
        }
    }

    #[test]
    fn refuses_what_it_could_only_wait_for_in_vain() {
        for text in [
            "",
            "Ready",
            "delete",
            "condition=",
            "condition=Ready=",
            "condition=Ready,condition=Synced",
            "jsonpath=",
            "jsonpath={}",
            "jsonpath={.a}=",
            "jsonpath={.a",
            "jsonpath={.a}{.b}",
            "jsonpath={..a}",
            "jsonpath={.a[0:2]}",
            "jsonpath={.a[?(@.b>=1)]}",
            "jsonpath={.a[?(@.b==1 && @.c==2)]}",
        ] {
            assert!(WaitFor::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_path_panics(pieces in prop::collection::vec(prop::sample::select(
            &["{", "}", ".a", ".", "[", "]", "?(@", ")", "==", "=", "'", "\"", "\\", "é", "-1", "*"][..]), 0..12)) {
            if let Ok(WaitFor::Field { path, .. }) = WaitFor::parse(&format!("jsonpath={}", pieces.concat())) {
                let object = json!({"a": [{"a": null}]});
                prop_assert!(path.select(&object).iter().all(|it| !it.is_null()));
            }
        }
    }
}
