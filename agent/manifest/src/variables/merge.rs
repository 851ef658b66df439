//! Which value of each variable counts: a flag's, else that of the highest layer.

use std::collections::BTreeMap;

use super::document::Declaration;
use crate::RelPath;
use crate::fill::{Values, VariableValue};
use crate::text::some_of;

/// Where a value is set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// `--var`, its environment variable, or the config file.
    Flag,
    /// `rank` is that of its layer, and grows upwards.
    File { rank: usize, path: RelPath, line: usize },
}

impl Origin {
    fn rank(&self) -> usize {
        match self {
            Self::Flag => usize::MAX,
            Self::File { rank, .. } => *rank,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Offer {
    pub origin: Origin,
    pub value: VariableValue,
}

/// All that is on offer for one name.
#[derive(Debug, Clone, PartialEq)]
pub struct Binding {
    /// Those of the highest rank, by path. There is at least one.
    pub leading: Vec<Offer>,
    /// The others, the highest first.
    pub overridden: Vec<Offer>,
}

impl Binding {
    /// `None` if the leading offers clash.
    pub fn value(&self) -> Option<&VariableValue> {
        let first = &self.leading.first()?.value;
        if self.leading.iter().any(|offer| offer.value.text != first.text) {
            return None;
        }
        // A value that is encrypted in one of its places is a secret.
        self.leading.iter().map(|offer| &offer.value).find(|value| value.is_secret()).or(Some(first))
    }
}

/// The variables of a site.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Variables {
    bindings: BTreeMap<String, Binding>,
    values: Values,
}

impl Variables {
    /// `files` has the rank of each file's layer, its path and what it declares, in any order.
    pub fn merge<'a>(
        flags: &BTreeMap<String, String>,
        files: impl IntoIterator<Item = (usize, &'a RelPath, &'a [Declaration])>,
    ) -> Self {
        let mut offers = BTreeMap::<String, Vec<Offer>>::new();
        for (name, text) in flags {
            offers.insert(
                name.clone(),
                vec![Offer { origin: Origin::Flag, value: VariableValue::plain(text) }],
            );
        }
        let mut files: Vec<_> = files.into_iter().collect();
        files.sort_by_key(|(rank, path, _)| (std::cmp::Reverse(*rank), *path));
        for (rank, path, declarations) in files {
            for Declaration { name, value, position } in declarations {
                let origin = Origin::File { rank, path: path.clone(), line: position.line };
                offers.entry(name.clone()).or_default().push(Offer { origin, value: value.clone() });
            }
        }
        let mut merged = Self::default();
        for (name, mut leading) in offers {
            let highest = leading[0].origin.rank();
            let overridden = leading.split_off(leading.partition_point(|it| it.origin.rank() == highest));
            let binding = Binding { leading, overridden };
            if let Some(value) = binding.value() {
                merged.values.insert(name.clone(), value.clone());
            }
            merged.bindings.insert(name, binding);
        }
        merged
    }

    /// Without the names that clash.
    pub fn values(&self) -> &Values {
        &self.values
    }

    pub fn bindings(&self) -> &BTreeMap<String, Binding> {
        &self.bindings
    }

    /// If `name` has two values in one layer: where, and the way out.
    pub fn clash(&self, name: &str) -> Option<String> {
        let binding = self.bindings.get(name).filter(|binding| binding.value().is_none())?;
        let places = binding.leading.iter().filter_map(|offer| match &offer.origin {
            Origin::File { path, line, .. } => Some(format!("{path}:{line}")),
            Origin::Flag => None,
        });
        Some(format!("the variable {name} has different values at {}; keep one of them", some_of(places, 3)))
    }
}
