//! Makes an error of kustomize fit for a status: one line, without the secrets that it quotes.

use crate::manifest::kustomize::{Prepared, Role};
use crate::manifest::variables::Usage;
use crate::manifest::{self, ParseError};
use crate::redact::Redactor;
use crate::text::brief;

const LONGEST: usize = 1000;

pub fn explain(error: &str, inputs: &Prepared, usage: &Usage) -> ParseError {
    if let Some(error) = inputs.syntax_error() {
        return error;
    }
    let masked = redactor(inputs, usage).redact(&without_configurations(error));
    let line = masked.split_whitespace().collect::<Vec<_>>().join(" ");
    ParseError { position: None, message: format!("kustomize build failed: {}", brief(&line, LONGEST)) }
}

/// kustomize quotes all that it has told a generator or a transformer.
fn without_configurations(error: &str) -> String {
    let parts =
        error.split_once(" with config: `").and_then(|(head, rest)| Some((head, rest.rsplit_once("\n`")?.1)));
    parts.map_or_else(|| error.into(), |(head, tail)| format!("{head}{tail}"))
}

fn redactor(inputs: &Prepared, usage: &Usage) -> Redactor {
    let mut redactor = Redactor::default();
    let filled = usage.secrets();
    for secrets in inputs.decrypted.iter().chain(&filled) {
        secrets.values().iter().for_each(|value| redactor.add(value));
    }
    let value_of = |entry: &'_ str| entry.split_once('=').map_or(entry, |(_name, value)| value).to_owned();
    inputs.secret_literals().iter().for_each(|literal| redactor.add(&value_of(literal)));
    for (bytes, role) in inputs.roles() {
        let text = String::from_utf8_lossy(bytes);
        match role {
            Role::SecretData => text.lines().for_each(|line| redactor.add(&value_of(line))),
            Role::Data => {}
            _ => manifest::documents(&text)
                .unwrap_or_default()
                .iter()
                .for_each(|it| add_document(&mut redactor, it)),
        }
    }
    redactor
}

fn add_document(redactor: &mut Redactor, document: &serde_json::Value) {
    redactor.add_object(document);
    // An inline patch is a document too.
    let inline = manifest::leaves(document).into_iter().filter(|(pointer, _)| pointer.starts_with("/patch"));
    for text in inline.filter_map(|(_, leaf)| leaf.as_str()) {
        manifest::documents(text).unwrap_or_default().iter().for_each(|patch| redactor.add_object(patch));
    }
}
