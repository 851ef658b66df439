//! What the pods of a workload were started with, and which changes call for new ones. Pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// A ConfigMap or Secret that a workload uses, as it is now.
#[derive(Debug, Clone, Copy, Default)]
pub struct Source {
    /// `None` if it does not exist.
    pub mark: Option<Digest>,
    /// Pods start without it.
    pub is_optional: bool,
    /// A file or a chart has it.
    pub is_declared: bool,
    /// That is the workload's own file or chart.
    pub is_own: bool,
    /// It differs from its file, which is about to apply or repair it.
    pub is_in_flux: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The ID of the key that made the marks.
    key: String,
    sources: BTreeMap<String, Started>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Started {
    /// `None` if the pods went without it.
    mark: Option<Digest>,
    declared: bool,
}

impl Record {
    /// Marks of another key tell nothing, so a lost key restarts nothing.
    pub fn read(stored: Option<&str>, key: &str) -> Self {
        let stored = stored.and_then(|text| serde_json::from_str::<Self>(text).ok());
        stored.filter(|it| it.key == key).unwrap_or_else(|| Self { key: key.into(), ..Self::default() })
    }

    /// Takes it that the pods have these `sources`, where it does not know better.
    pub fn add_missing(&mut self, sources: &BTreeMap<String, Source>) {
        // No pod starts without one that it requires.
        for (name, source) in sources.iter().filter(|(_, it)| it.mark.is_some() || it.is_optional) {
            self.sources
                .entry(name.clone())
                .or_insert(Started { mark: source.mark, declared: source.is_declared });
        }
    }

    /// Brings the record to `sources`, and returns those that call for new pods.
    pub fn advance(&mut self, sources: &BTreeMap<String, Source>) -> Vec<String> {
        self.add_missing(sources);
        self.sources.retain(|name, _| sources.contains_key(name));
        let mut changed = Vec::new();
        for (name, started) in &mut self.sources {
            let now = sources[name];
            let counts = match now.mark {
                Some(_) => now.is_declared,
                // It was pruned. New pods could not start without one that they require.
                None => now.is_optional && started.declared && !now.is_declared,
            };
            if counts && !now.is_in_flux {
                if started.mark != now.mark {
                    changed.push(name.clone());
                }
                *started = Started { mark: now.mark, declared: now.is_declared };
            }
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit is a declared content, and `-` none. `s` marks a stranger's, `?` an optional one, and `~` one in flux.
    fn sources(state: &str) -> BTreeMap<String, Source> {
        let source = Source {
            mark: state.chars().find(char::is_ascii_digit).map(|digit| Digest::of([digit as u8])),
            is_optional: state.contains('?'),
            is_declared: !state.contains(['s', '-']),
            is_in_flux: state.contains('~'),
            is_own: false,
        };
        [("Secret db".to_owned(), source)].into()
    }

    #[test]
    fn only_a_change_that_the_site_has_made_restarts() {
        for (states, expected) in [
            ("1 1 2 2 1", "..R.R"),
            ("- 1 2", "..R"),
            ("-? 1? -? -?", ".RR."),
            ("1 - 1 - 2", "....R"),
            ("1s 2s 1s? -?", "...."),
            ("1s 1 2", "..R"),
            ("1s 2", ".R"),
            ("1 2s 2", "..R"),
            ("1 2~ 1", "..."),
            ("1? ? 1?", "..."),
        ] {
            let mut stored = None;
            let step = |state| {
                let mut record = Record::read(stored.as_deref(), "k");
                let changed = record.advance(&sources(state));
                stored = serde_json::to_string(&record).ok();
                if changed.is_empty() { '.' } else { 'R' }
            };
            assert_eq!(states.split(' ').map(step).collect::<String>(), expected, "{states}");
        }
    }

    #[test]
    fn another_key_or_a_damaged_record_restarts_nothing() {
        let mut record = Record::read(None, "old");
        record.advance(&sources("1"));
        for stored in [serde_json::to_string(&record).unwrap(), "{".into()] {
            assert!(Record::read(Some(&stored), "new").advance(&sources("2")).is_empty());
        }
    }
}
