//! A label selector, in either of the two forms that Kubernetes has.

use serde_json::Value;

use super::fields::{Fields, Invalid};

#[derive(Debug, Clone)]
pub struct Selector(Vec<Requirement>);

#[derive(Debug, Clone)]
struct Requirement {
    key: String,
    /// `None` admits any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Selector {
    pub fn read(value: &Value) -> Result<Self, Invalid> {
        let requirements = match value {
            Value::String(text) => terms(text).map(Requirement::parse).collect(),
            _ => structured(value)?,
        };
        let way_out = "spec.target.labelSelector is not valid; write it like app=web,tier in (a,b),!canary";
        requirements.map(Self).ok_or_else(|| Invalid::at("labelSelector", way_out))
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            let admits = |found: &str| values.as_ref().is_none_or(|all| all.iter().any(|it| it == found));
            labels[key].as_str().is_some_and(admits) != *is_negated
        })
    }
}

/// Split at the commas outside parentheses.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    text.split(move |character| {
        is_inside = character == '(' || (is_inside && character != ')');
        character == ',' && !is_inside
    })
}

fn structured(value: &Value) -> Result<Option<Vec<Requirement>>, Invalid> {
    let fields = Fields::of("spec.target.labelSelector", value, &["matchLabels", "matchExpressions"])?;
    let labels = fields.mapping("matchLabels")?.into_iter().flatten();
    let mut all: Vec<_> =
        labels.map(|(key, value)| Requirement::new(key, Some(vec![value.as_str()?]), false)).collect();
    for expression in fields.list("matchExpressions")? {
        let fields = Fields::of("matchExpressions", expression, &["key", "operator", "values"])?;
        let (key, operator) = (fields.required_text("key")?, fields.required_text("operator")?);
        let values: Option<Vec<_>> = fields.list("values")?.iter().map(Value::as_str).collect();
        all.push(values.and_then(|values| match (operator, values.is_empty()) {
            ("In" | "NotIn", false) => Requirement::new(key, Some(values), operator == "NotIn"),
            ("Exists" | "DoesNotExist", true) => Requirement::new(key, None, operator == "DoesNotExist"),
            _ => None,
        }));
    }
    Ok(all.into_iter().collect())
}

impl Requirement {
    fn new(key: &str, values: Option<Vec<&str>>, is_negated: bool) -> Option<Self> {
        let word = |text: &str| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
            text.trim().bytes().all(is_plain).then(|| text.trim().to_owned())
        };
        let values = match values {
            Some(values) => Some(values.into_iter().map(word).collect::<Option<_>>()?),
            None => None,
        };
        Some(Self { key: word(key).filter(|key| !key.is_empty())?, values, is_negated })
    }

    fn parse(term: &str) -> Option<Self> {
        let term = term.trim();
        if let Some((head, values)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
            let (key, operator) = head.trim().split_once(' ')?;
            let is_negated = ["in", "notin"].iter().position(|word| *word == operator.trim())? == 1;
            return Self::new(key, Some(values.split(',').collect()), is_negated);
        }
        match ["!=", "==", "="].iter().find_map(|sign| Some((term.split_once(sign)?, *sign == "!="))) {
            Some(((key, value), is_negated)) => Self::new(key, Some(vec![value]), is_negated),
            None => Self::new(term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!')),
        }
    }
}
