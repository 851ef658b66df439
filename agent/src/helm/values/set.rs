//! The keys and the typing of `spec.set`.

use std::fmt;
use std::mem::take;

use serde::Serialize;
use serde_json::{Map, Value};

/// Helm's own bounds.
const LAST_INDEX: usize = 65_536;
const DEEPEST: usize = 30;
/// An index fills the list before it with nulls, so a short key could otherwise take much memory.
const MOST_PADDING: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// A place in the values, in the syntax of `helm --set`: `a.b[0].c\.d`. It begins with a key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Path(Vec<Step>);

impl Path {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (mut steps, mut key, mut after_index) = (Vec::new(), String::new(), false);
        let mut chars = text.chars();
        loop {
            let next = chars.next();
            if let None | Some('.' | '[') = next {
                if !after_index && key.is_empty() {
                    return Err("has an empty part");
                } else if !after_index {
                    steps.push(Step::Key(take(&mut key)));
                }
                after_index = next == Some('[');
            }
            match next {
                None => break,
                Some('.') => {}
                Some('[') => {
                    let (index, rest) = chars.as_str().split_once(']').ok_or("has a [ without a ]")?;
                    let index = index.parse().ok().filter(|index| *index <= LAST_INDEX);
                    steps.push(Step::Index(index.ok_or("has an index that is not a number up to 65536")?));
                    chars = rest.chars();
                }
                Some(_) if after_index => return Err("needs a dot after ]"),
                Some('\\') => key.push(chars.next().ok_or("ends in a backslash")?),
                Some(other) => key.push(other),
            }
        }
        if steps.len() > DEEPEST { Err("has more than 30 parts") } else { Ok(Self(steps)) }
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn get<'a>(&self, tree: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(tree, |at, step| match step {
            Step::Key(key) => at.get(key),
            Step::Index(index) => at.get(index),
        })
    }

    /// The place in `tree`, made if need be. Whatever is in the way is replaced.
    pub fn make<'a>(&self, tree: &'a mut Value) -> Result<&'a mut Value, &'static str> {
        self.0.iter().try_fold(tree, |at, step| match step {
            Step::Key(key) => {
                if !at.is_object() {
                    *at = Value::Object(Map::new());
                }
                Ok(&mut at[key])
            }
            Step::Index(index) => {
                let mut list = if let Value::Array(list) = at { take(list) } else { Vec::new() };
                if *index > list.len() + MOST_PADDING {
                    return Err("has an index more than 1024 past the end of its list");
                }
                list.resize(list.len().max(index + 1), Value::Null);
                *at = Value::Array(list);
                Ok(&mut at[index])
            }
        })
    }

    /// Adds the places of the integers in `value`, were it put here.
    pub fn find_integers(&self, value: &Value, found: &mut Vec<Path>) {
        let mut below = |step, value| Self([&self.0[..], &[step]].concat()).find_integers(value, found);
        match value {
            Value::Object(map) => map.iter().for_each(|(key, value)| below(Step::Key(key.clone()), value)),
            Value::Array(list) => {
                list.iter().enumerate().for_each(|(at, value)| below(Step::Index(at), value))
            }
            Value::Number(number) if number.is_i64() => found.push(self.clone()),
            _ => {}
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Key(key) => {
                    f.write_str(if at == 0 { "" } else { "." })?;
                    for c in key.chars() {
                        write!(f, "{}{c}", if ".[,=\\".contains(c) { "\\" } else { "" })?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// As helm-controller types it: three words stand for their values, and a comma may come escaped.
pub fn typed(value: &Value) -> Value {
    let Value::String(text) = value else { return value.clone() };
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ => text.replace("\\,", ",").into(),
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::helm::values::Values;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
    }

    pub fn any_value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<i16>().prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
            "true|NULL|[0-9]{1,3}|[a,={}\\[\"é ]{0,6}".prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map("[a-c.]{1,2}", inner, 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    fn any_path() -> impl Strategy<Value = Path> {
        let key = || "[ab.,=\\\\\\[\\]é/ ]{1,4}".prop_map(Step::Key);
        let rest = prop::collection::vec(prop_oneof![key(), (0..4usize).prop_map(Step::Index)], 0..5);
        (key(), rest).prop_map(|(first, rest)| Path([vec![first], rest].concat()))
    }

    #[test]
    fn typing_is_upstreams() {
        for (written, meant) in [
            (json!("TRUE"), json!(true)),
            (json!("False"), json!(false)),
            (json!("null"), json!(null)),
            (json!("3"), json!("3")),
            (json!(3), json!(3)),
            (json!("yes"), json!("yes")),
            (json!("a,b=c"), json!("a,b=c")),
            (json!("a\\,b"), json!("a,b")),
        ] {
            assert_eq!(typed(&written), meant);
        }
    }

    #[test]
    fn malformed_keys_are_refused() {
        for key in ["", "a..b", "a.", "[0]", "a[", "a[-1]", "a[x]", "a[0]b", "a\\", "a[65537]", "a[2000]"] {
            assert!(Values::default().set(key, &json!(1)).is_err(), "{key}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_value_lands_at_its_path_and_nowhere_else(path in any_path(), value in any_value()) {
            prop_assert_eq!(Path::parse(&path.to_string()), Ok(path.clone()));
            let mut values = Values::default();
            values.merge(json!({"other": {"kept": 1}}));
            values.set(&path.to_string(), &value).unwrap();
            prop_assert_eq!(path.get(values.tree()), Some(&typed(&value)));
            prop_assert_eq!(&values.tree()["other"], &json!({"kept": 1}));
            prop_assert_eq!(values.tree().as_object().unwrap().len(), 2);
        }

        #[test]
        fn any_keys_give_a_map_or_an_error(entries in prop::collection::vec(("[a0.\\[\\]\\\\]{0,8}", any_value()), 0..6)) {
            let mut values = Values::default();
            if entries.iter().all(|(key, value)| values.set(key, value).is_ok()) {
                prop_assert!(values.tree().is_object());
            }
        }
    }
}
