//! Masks rendered objects, for `diff` and `render`.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::inputs::SecretInputs;
use super::probe::{Probe, Prober};
use super::rendered::{self, Public};
use crate::manifest::{leaf_text, pointer_to};
use crate::redact::{MASK, Redactor};

/// Shows a field only if a probe has rendered it too. So by default it shows nothing but names.
#[derive(Default)]
pub struct Screen {
    public: Public,
    /// The places of the maps where a probe has other keys, so that a key can be a secret.
    rekeyed: HashSet<String>,
    credentials: Vec<String>,
    /// For keys that no probe has.
    verbatim: Vec<Redactor>,
    pub values: PlainValues,
    /// Some rendering has no probe, so its plain fields are masked too.
    pub is_partly_blind: bool,
}

/// The values of a chart that are known to be plain, by their text.
#[derive(Default, Clone)]
pub struct PlainValues {
    plain: HashSet<String>,
    secret: HashSet<String>,
}

impl PlainValues {
    pub fn contains(&self, value: &Value) -> bool {
        let text = leaf_text(value);
        self.plain.contains(&text) && !self.secret.contains(&text)
    }
}

impl Screen {
    /// Learns what is public in `actual`, which the chart of `prober` has rendered from `inputs`.
    pub async fn learn(&mut self, prober: Option<&Prober<'_>>, inputs: &mut SecretInputs, actual: &[Value]) {
        let probe = match prober {
            Some(prober) => prober.probe(inputs, actual, |_| true).await,
            None => Probe::Impossible,
        };
        inputs.mark_stored(actual);
        self.add(inputs, actual, &probe);
    }

    /// Learns what is public in the chart's `crds/`.
    pub fn learn_crds(&mut self, prober: &Prober<'_>, inputs: &SecretInputs) {
        if !inputs.has_secret_archive {
            self.public.add(&prober.crds(inputs));
        }
    }

    fn add(&mut self, inputs: &SecretInputs, actual: &[Value], probe: &Probe) {
        match probe {
            Probe::Rendered(probed) => {
                let (mut with_stand_ins, mut with_secrets) = (Public::default(), Public::default());
                with_stand_ins.add(probed);
                with_secrets.add(actual);
                self.rekeyed.extend(with_stand_ins.maps_beyond(&with_secrets));
                self.public.add(probed);
            }
            // It only needs the cluster.
            Probe::Failed(_) if !inputs.reach_objects() => self.public.add(actual),
            Probe::Failed(_) | Probe::Impossible => self.is_partly_blind = true,
        }
        // Without a probe, any value may have reached a Secret in some encoding.
        let is_searched = matches!(probe, Probe::Rendered(_)) || rendered::secret_data(actual).is_empty();
        for leaf in inputs.leaves() {
            if leaf.is_secret() {
                self.values.secret.insert(leaf.text);
            } else if is_searched {
                self.values.plain.insert(leaf.text);
            }
        }
        self.credentials.extend(inputs.credentials());
        self.verbatim.push(inputs.verbatim());
    }

    pub fn mask(&self, object: &Value) -> Value {
        self.mask_at(object, &rendered::root_of(object))
    }

    fn mask_at(&self, value: &Value, place: &str) -> Value {
        match value {
            Value::Object(map) => self.mask_map(map, place).into(),
            Value::Array(items) => items.iter().map(|item| self.mask_at(item, place)).collect(),
            Value::Null => Value::Null,
            _ if rendered::is_secret_data(place) => MASK.into(),
            leaf => {
                let text = leaf_text(leaf);
                let is_image =
                    rendered::is_image(place) && !self.credentials.iter().any(|it| text.contains(it));
                if rendered::identifies(place) || is_image || self.public.has(place, &text) {
                    return leaf.clone();
                }
                // Line by line, so that one password does not hide a whole configuration file.
                let shown = |line| if self.public.has_line(place, line) { line } else { MASK };
                let mut lines: Vec<_> = text.split('\n').map(shown).collect();
                lines.dedup_by(|next, previous| *next == MASK && *previous == MASK);
                lines.join("\n").into()
            }
        }
    }

    fn mask_map(&self, map: &Map<String, Value>, place: &str) -> Map<String, Value> {
        let mut masked = Map::new();
        for (key, inner) in map {
            let inner_place = pointer_to(place, key);
            let is_secret = !self.public.has_place(&inner_place)
                && !rendered::identifies(&inner_place)
                && (self.rekeyed.contains(place) || self.verbatim.iter().any(|it| it.redact(key) != *key));
            let key = if is_secret { format!("{MASK} {}", masked.len() + 1) } else { key.clone() };
            masked.insert(key, self.mask_at(inner, &inner_place));
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn map(data: Value) -> Value {
        json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": data})
    }

    #[test]
    fn only_what_the_probe_has_too_is_shown() {
        let actual = map(json!({"plain": 1, "hash": "ab12", "file": "a\nkey1\nkey2\nb", "user-ab": "x"}));
        let probed = map(json!({"plain": 1, "hash": "cd34", "file": "a\nlfz2\nlfz3\nb", "user-bc": "x"}));
        let mut screen = Screen::default();
        let inputs = SecretInputs::for_test(json!({"password": "ab"}), &[]);
        screen.add(&inputs, std::slice::from_ref(&actual), &Probe::Rendered(vec![probed]));
        let shown = json!({"plain": 1, "hash": MASK, "file": "a\n[redacted]\nb", "[redacted] 4": MASK});
        assert_eq!(screen.mask(&actual), map(shown));
    }

    #[test]
    fn without_a_probe_only_names_are_shown() {
        let pod = |image: &str, argument: &str| {
            json!({"kind": "Pod", "metadata": {"name": "a"},
                "spec": {"containers": [{"image": "app:1", "args": [argument]}, {"image": image}]}})
        };
        let actual = pod("app:hunter2", "--fast");
        for (values, shown) in
            [(json!({"password": "hunter2"}), pod(MASK, MASK)), (json!({}), actual.clone())]
        {
            let mut screen = Screen::default();
            let inputs = SecretInputs::for_test(values, &[]);
            screen.add(&inputs, std::slice::from_ref(&actual), &Probe::Failed(String::new()));
            assert_eq!(screen.mask(&actual), shown);
        }
    }
}
