//! What the patches in a file that cannot be read might be for, to judge by its text. Pure.

use std::sync::Arc;

use crate::manifest::{Encrypted, Mentions, Object, kinds};
use crate::patch;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Suspect {
    guesses: Arc<[Guess]>,
    /// Nothing is wrong with the file, and it will be read in a moment.
    pub is_being_built: bool,
}

/// `None` where the text does not say, so that anything fits.
#[derive(Debug, PartialEq)]
struct Guess {
    kind: Option<Mentions>,
    name: Option<Mentions>,
}

impl Suspect {
    /// `None` if nothing in it looks like a Patch.
    pub fn of(text: &str) -> Option<Self> {
        let mut guesses = Vec::new();
        for document in text.split("\n---").filter(|document| looks_like_a_patch(document)) {
            let charts: Vec<_> = blocks(document, "chart").collect();
            let mut targets: Vec<_> = blocks(document, "target").collect();
            if let [chart, ..] = charts[..] {
                guesses.push(Guess {
                    kind: Some(Mentions::of(kinds::HELM_CHART.kind)),
                    name: clear_words(chart),
                });
            }
            if targets.is_empty() {
                targets.push(blocks(document, "spec").next().unwrap_or_default());
            }
            if charts.len() < targets.len() {
                guesses.extend(targets.into_iter().map(Guess::of_target));
            }
        }
        (!guesses.is_empty()).then(|| Self { guesses: guesses.into(), is_being_built: false })
    }

    /// For a file whose patches were for these objects in an earlier run.
    pub fn of_objects<'a>(objects: impl Iterator<Item = &'a Object>) -> Self {
        let guess =
            |it: &Object| Guess { kind: Some(Mentions::of(&it.kind)), name: Some(Mentions::of(&it.name)) };
        Self { guesses: objects.map(guess).collect(), is_being_built: false }
    }

    pub fn being_built(&self) -> Self {
        Self { guesses: self.guesses.clone(), is_being_built: true }
    }

    pub fn may_match(&self, object: &Object) -> bool {
        let admits = |words: &Option<Mentions>, word| words.as_ref().is_none_or(|words| words.has(word));
        self.guesses
            .iter()
            .any(|guess| admits(&guess.kind, &object.kind) && admits(&guess.name, &object.name))
    }
}

impl Guess {
    fn of_target(target: &str) -> Self {
        let value = |key| blocks(target, key).next().and_then(clear_words);
        // A label can be called `name` too.
        let name = if blocks(target, "labelSelector").next().is_some() { None } else { value("name") };
        Self { kind: value("kind"), name }
    }
}

fn looks_like_a_patch(document: &str) -> bool {
    let mut kinds = blocks(document, "kind");
    if kinds.next().is_some_and(Encrypted::seems) {
        // Of a file that is encrypted whole, only the keys show.
        let has = |key| blocks(document, key).next().is_some();
        return has("target") && ["merge", "json", "text"].into_iter().any(has);
    }
    document.contains(patch::GROUP) && blocks(document, "kind").any(|kind| Mentions::of(kind).has("Patch"))
}

fn clear_words(value: &str) -> Option<Mentions> {
    (!Encrypted::seems(value) && value.contains(char::is_alphanumeric)).then(|| Mentions::of(value))
}

/// The text of the value of each `key`, in YAML or JSON that may be broken anywhere.
fn blocks<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    // Each value is searched for its end, so their number bounds the work.
    const MOST: usize = 200;
    let value = move |(start, _): (usize, &str)| {
        let before = text[..start].trim_end_matches(['"', '\'']);
        let rest = text[start + key.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?;
        if before.ends_with(|c: char| !c.is_whitespace() && !"{,\u{feff}".contains(c)) {
            return None;
        }
        let line = rest.lines().next().unwrap_or_default().trim_start();
        let end = if line.starts_with('{') {
            rest.find('}')
        } else if line.is_empty() || line.starts_with('#') {
            let column = before.len() - before.rfind('\n').map_or(0, |at| at + 1);
            end_of_indented(rest, column)
        } else if Encrypted::seems(line.get(..20).unwrap_or_default()) {
            rest.find(']')
        } else {
            rest.find([',', '}', '\n'])
        };
        Some(&rest[..end.unwrap_or(rest.len())])
    };
    text.match_indices(key).filter_map(value).take(MOST)
}

/// Where the first line begins that is indented by `column` or less.
fn end_of_indented(text: &str, column: usize) -> Option<usize> {
    text.match_indices('\n').map(|(at, _)| at).find(|at| {
        let line = text[at + 1..].lines().next().unwrap_or_default();
        let content = line.trim_start();
        !content.is_empty() && !content.starts_with('#') && line.len() - content.len() <= column
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unread_patch_might_be_for_all_that_its_text_does_not_rule_out() {
        const HEAD: &str = "apiVersion: manifestd.io/v1\nkind: Patch\nmetadata:\n  name: web\nspec:\n";
        let sealed = "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]";
        let objects = [("ConfigMap", "dns"), ("ConfigMap", "web"), ("Secret", "dns"), ("HelmChart", "dns")];
        for (text, expected) in [
            (format!("{HEAD}  target:\n    kind: ConfigMap\n    name: dns\n  merge: [\n"), "1000"),
            (format!("{HEAD}  target: {{kind: ConfigMap, name: dns}}\n  merg:\n    name: web\n"), "1000"),
            (format!("{HEAD}  target:\r\n    kind: ConfigMap\r\n  merge:\r\n    name: dns\r\n"), "1100"),
            (format!("{HEAD}  target: {{kind: ConfigMap, labelSelector: {{name: dns}}}}"), "1100"),
            (format!("{HEAD}  traget: {{kind: Secret, name: dns}}"), "0010"),
            (format!("{HEAD}  chart: default/dns\n  target: {{kind: ConfigMap}}"), "0001"),
            (format!("{HEAD}  targ"), "1111"),
            (
                r#"{"apiVersion":"manifestd.io/v1","kind":"Patch","spec":{"target":{"kind":"Secret"},"#
                    .into(),
                "0010",
            ),
            (
                format!(
                    "kind: {sealed}\nspec:\n  target:\n    kind: {sealed}\n    name: {sealed}\n  merge: {{}}"
                ),
                "1111",
            ),
            (format!("kind: {sealed}\ndata:\n  target: {sealed}"), "0000"),
            (
                "# A Patch\nkind: ConfigMap\nmetadata: {name: dns, annotations: {manifestd.io/wait: [".into(),
                "0000",
            ),
        ] {
            let suspect = Suspect::of(&text).unwrap_or_default();
            let matches = objects.map(|(kind, name)| {
                let version = if kind == "HelmChart" { "helm.cattle.io/v1" } else { "v1" };
                let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
                if suspect.may_match(&crate::manifest::object_of(&object).unwrap()) { "1" } else { "0" }
            });
            assert_eq!(matches.concat(), expected, "{text}");
        }
    }
}
