//! Label and field selectors.

use serde_json::Value;

use super::refusal::Refusal;

#[derive(Clone, Default)]
pub struct Selector(Vec<Term>);

#[derive(Clone)]
struct Term {
    /// From the top of the object.
    path: Vec<String>,
    /// `None` accepts any value that is there.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Selector {
    pub fn add_labels(&mut self, selector: &str) -> Result<(), Refusal> {
        self.add(selector, |label| vec!["metadata".into(), "labels".into(), label.into()])
    }

    pub fn add_fields(&mut self, selector: &str) -> Result<(), Refusal> {
        self.add(selector, |field| field.split('.').map(String::from).collect())
    }

    fn add(&mut self, selector: &str, path_of: fn(&str) -> Vec<String>) -> Result<(), Refusal> {
        let mut is_in_set = false;
        let ends_term = |c| {
            is_in_set = c == '(' || (is_in_set && c != ')');
            c == ',' && !is_in_set
        };
        for term in selector.split(ends_term).map(str::trim).filter(|term| !term.is_empty()) {
            let operators = [("!=", true), ("==", false), ("=", false), (" notin ", true), (" in ", false)];
            let split = |(operator, is_negated)| Some((term.split_once(operator)?, is_negated));
            let (name, values, is_negated) = match operators.into_iter().find_map(split) {
                Some(((name, values), is_negated)) => {
                    let values = values.trim_matches([' ', '(', ')']).split(',');
                    (name.trim(), Some(values.map(|value| value.trim().to_owned()).collect()), is_negated)
                }
                None => (term.trim_start_matches('!'), None, term.starts_with('!')),
            };
            if name.is_empty() || name.contains(' ') {
                return Err(Refusal::bad_request(format!("unable to parse requirement: {term}")));
            }
            self.0.push(Term { path: path_of(name), values, is_negated });
        }
        Ok(())
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|term| {
            let found = term.path.iter().fold(object, |value, step| &value[step]);
            let holds = match &term.values {
                Some(values) => values.iter().any(|value| found == value),
                None => !found.is_null(),
            };
            holds != term.is_negated
        })
    }
}
