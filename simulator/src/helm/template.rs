//! A small part of Go's templates. Anything else is a parse error.
//!
//! - `{{ .Values.a.b }}`, and likewise `.Release.Name`, `.Release.Namespace`, `.Chart.Name` and `.Chart.Version`.
//! - `| quote` after one of those.
//! - `{{ if .Values.a }}`, `{{ if not .Values.a }}`, `{{ else }}` and `{{ end }}`.
//! - `{{ if .Capabilities.APIVersions.Has "GROUP/VERSION" }}`.
//! - `{{ fail "why" }}`, comments, and the dashes that trim white space.

use serde_json::Value;

use crate::api::{items, members, text};

/// `path` names the template in errors. `scope` is the value of the dot.
pub fn render(path: &str, template: &str, scope: &Value) -> Result<String, String> {
    let (mut output, mut rest) = (String::new(), template);
    // For each open `if`, whether its present branch is taken.
    let mut branches = Vec::new();
    while let Some((before, from_action)) = rest.split_once("{{") {
        let read = &template[..template.len() - from_action.len()];
        let line = read.matches('\n').count() + 1;
        let parse_error = |why: &str| format!("parse error at ({path}:{line}): {why}");
        let (action, after) = from_action.split_once("}}").ok_or_else(|| parse_error("unclosed action"))?;
        let is_active = !branches.contains(&false);
        if is_active {
            output += if action.starts_with("- ") { before.trim_end() } else { before };
        }
        rest = if action.ends_with(" -") { after.trim_start() } else { after };
        let bare = action.trim_matches(['-', ' ']);
        match bare.split_whitespace().collect::<Vec<_>>()[..] {
            ["if", field] if field.starts_with('.') => branches.push(is_true(look_up(scope, field))),
            ["if", ".Capabilities.APIVersions.Has", api] => {
                let served = items(&scope["Capabilities"]["APIVersions"]);
                branches.push(served.iter().any(|it| it == api.trim_matches('"')));
            }
            ["if", "not", field] if field.starts_with('.') => branches.push(!is_true(look_up(scope, field))),
            ["else"] => {
                let branch = branches.last_mut().ok_or_else(|| parse_error("unexpected {{else}}"))?;
                *branch = !*branch;
            }
            ["end"] => {
                branches.pop().ok_or_else(|| parse_error("unexpected {{end}}"))?;
            }
            ["fail", ..] if is_active => {
                let column =
                    read.rsplit('\n').next().unwrap_or_default().len() + action.find("fail").unwrap_or(0);
                let why = bare["fail".len()..].trim().trim_matches('"');
                return Err(format!("execution error at ({path}:{line}:{column}): {why}"));
            }
            ["fail", ..] => {}
            [field, ref filter @ ..] if field.starts_with('.') && matches!(filter, [] | ["|", "quote"]) => {
                if is_active {
                    output += &print(look_up(scope, field), !filter.is_empty());
                }
            }
            _ if bare.starts_with("/*") => {}
            _ => return Err(parse_error(&format!("function \"{bare}\" not defined"))),
        }
    }
    if !branches.is_empty() {
        return Err(format!(
            "parse error at ({path}:{}): unexpected EOF",
            template.matches('\n').count() + 1
        ));
    }
    Ok(output + rest)
}

fn look_up<'a>(scope: &'a Value, field: &str) -> &'a Value {
    field.split('.').skip(1).fold(scope, |value, name| &value[name])
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_true) => *is_true,
        Value::Number(number) => number.as_f64() != Some(0.0),
        _ => !text(value).is_empty() || !items(value).is_empty() || members(value).next().is_some(),
    }
}

fn print(value: &Value, is_quoted: bool) -> String {
    let plain = match value {
        Value::Null => return String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    if is_quoted { Value::from(plain).to_string() } else { plain }
}
