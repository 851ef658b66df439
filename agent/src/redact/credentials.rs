//! Tells credentials by their keys, and by their place in a URL. Pure.

use std::ops::Range;

use serde_json::{Map, Value};

use crate::manifest::{Marks, pointer_to};

/// A key that ends in one of these names a credential, also without a break between its words.
const ENDINGS: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "credential", "apikey", "privatekey"];
/// So does one whose last word is one of these.
const WORDS: [&str; 7] = ["pass", "pw", "pwd", "cred", "pin", "salt", "psk"];
/// Last words that only say how the credential is written.
const SPELLINGS: [&str; 7] = ["value", "data", "base64", "b64", "hash", "string", "json"];
/// Last words of a key that says where a credential is or how it is used, and holds none.
const REFERENCES: [&str; 24] = [
    "name",
    "namespace",
    "ref",
    "file",
    "path",
    "dir",
    "type",
    "kind",
    "mode",
    "policy",
    "url",
    "enabled",
    "create",
    "length",
    "ttl",
    "second",
    "audience",
    "label",
    "annotation",
    "method",
    "provider",
    "user",
    "username",
    "host",
];
/// Words before `key` that make it no credential.
const OPEN_KEYS: [&str; 12] = [
    "topology",
    "label",
    "annotation",
    "selector",
    "taint",
    "public",
    "pub",
    "password",
    "token",
    "user",
    "username",
    "map",
];

/// `dbAdmin_PASSWORDS` gives `db`, `admin` and `password`.
fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in key.chars() {
        if c.is_uppercase() && !previous.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    let singular =
        |word: &str| if word.ends_with("ss") { word } else { word.trim_end_matches('s') }.to_owned();
    spaced.split_whitespace().map(singular).collect()
}

fn is_reference(words: &[String]) -> bool {
    let names_a_secret = |word: &String| matches!(word.as_str(), "existing" | "pull");
    words.iter().any(names_a_secret) || words.last().is_some_and(|last| REFERENCES.contains(&last.as_str()))
}

/// `key` alone does not: in an object, that is a selector's or a reference's.
fn names_credential(key: &str) -> bool {
    let mut words = words(key);
    if is_reference(&words) {
        return false;
    }
    while words.last().is_some_and(|last| SPELLINGS.contains(&last.as_str())) {
        words.pop();
    }
    let words: Vec<_> =
        words.iter().map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit())).collect();
    match words[..] {
        [] => false,
        [.., "tl", "secret"] => false,
        [.., before, "key"] => !OPEN_KEYS.contains(&before),
        [.., last] => {
            WORDS.contains(&last)
                || ENDINGS.iter().any(|it| last.ends_with(it))
                || words.contains(&"password")
        }
    }
}

/// The key that the entry `key` of `map` goes by. In a list like `env`, that is the item's name.
fn name_of<'a>(map: &'a Map<String, Value>, key: &'a str) -> &'a str {
    match map.get("name").and_then(Value::as_str) {
        Some(name) if key == "value" => name,
        _ => key,
    }
}

/// The strings in a Kubernetes object whose own keys name credentials.
pub fn in_object(object: &Value) -> Marks {
    let mut found = Marks::default();
    find_in_object(object, "", &mut found);
    found
}

fn find_in_object(value: &Value, pointer: &str, found: &mut Marks) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        find_in_object(item, &format!("{pointer}/{index}"), found);
    }
    let Some(map) = value.as_object() else { return };
    for (key, inner) in map {
        match inner.as_str() {
            Some("" | "true" | "false") => {}
            Some(_) if names_credential(name_of(map, key)) => found.insert(pointer_to(pointer, key)),
            Some(_) => {}
            None => find_in_object(inner, &pointer_to(pointer, key), found),
        }
    }
}

/// The chart values whose keys name credentials, and those below such a key, as in `passwords.admin`.
pub fn in_values(values: &Value) -> Marks {
    let mut found = Marks::default();
    find_in_values(values, "", false, &mut found);
    found
}

fn find_in_values(value: &Value, pointer: &str, is_credential: bool, found: &mut Marks) {
    match value {
        Value::Object(map) => {
            let is_selector = ["operator", "effect", "name", "path"].iter().any(|it| map.contains_key(*it));
            for (key, inner) in map {
                let is_credential = match name_of(map, key) {
                    "key" if is_selector => false,
                    "key" | "auth" if !inner.is_object() => true,
                    name => names_credential(name) || (is_credential && !is_reference(&words(name))),
                };
                find_in_values(inner, &pointer_to(pointer, key), is_credential, found);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_in_values(item, &format!("{pointer}/{index}"), is_credential, found);
            }
        }
        Value::String(_) | Value::Number(_) if is_credential => found.insert(pointer.into()),
        _ => {}
    }
}

/// The passwords of the URLs in `text`.
pub fn in_urls(text: &str) -> Vec<Range<usize>> {
    let password = |(at, _): (usize, &str)| {
        let start = at + "://".len();
        let authority = text[start..].split(|c: char| c.is_whitespace() || "/\"".contains(c)).next()?;
        let (login, _) = authority.rsplit_once('@')?;
        let (user, password) = login.split_once(':')?;
        (!password.is_empty()).then(|| start + user.len() + 1..start + login.len())
    };
    text.match_indices("://").filter_map(password).collect()
}

/// The passwords of URLs, and what follows `KEY=` or `KEY: ` for a key that names a credential: in a configuration
/// file, a flag or a query. In order, and apart.
pub fn in_text(text: &str) -> Vec<Range<usize>> {
    let mut found = in_urls(text);
    let mut searched = 0;
    for (at, sign) in text.match_indices([':', '=']) {
        if at < searched {
            continue;
        }
        let before = text[..at].trim_end_matches([' ', '"', '\'']);
        let head = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let rest = &text[at + 1..];
        // Without a space or a quote, a colon is that of a port, a tag or a role.
        if (sign == ":" && !rest.starts_with([' ', '"'])) || !names_credential(&before[head.len()..]) {
            continue;
        }
        let value = rest.trim_start_matches(' ');
        let (value, ends): (_, &[char]) = match value.chars().next() {
            Some('"') => (&value[1..], &['"', '\n']),
            Some('\'') => (&value[1..], &['\'', '\n']),
            _ if head.ends_with(['?', '&']) => (value, &['&', '"', ' ', '\n']),
            _ => (value, &['\n']),
        };
        let start = text.len() - value.len();
        searched = start + value.find(ends).unwrap_or(value.len());
        if !matches!(text[start..searched].trim_end(), "" | "true" | "false" | "|" | "{") {
            found.push(start..searched);
        }
    }
    found.sort_by_key(|range| range.start);
    found.dedup_by(|next, previous| {
        let overlaps = next.start <= previous.end;
        if overlaps {
            previous.end = previous.end.max(next.end);
        }
        overlaps
    });
    found
}

/// `text` with something else in place of each of `parts`, which are in order and apart.
pub fn replace(text: &str, parts: &[Range<usize>], other: impl Fn(&str) -> String) -> String {
    let mut replaced = text.to_owned();
    for part in parts.iter().rev() {
        replaced.replace_range(part.clone(), &other(&text[part.clone()]));
    }
    replaced
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_that_name_a_credential() {
        let secret = "password adminPassword DB_PASSWORD dbpassword password2 passwordProd passwordHash smtp_pass \
                      client-secret tokens apiKey APIKey secretAccessKey secretKey tls.key credentials.json";
        let plain = "key name image bypass existingSecret secretName imagePullSecrets tlsSecret passwordFile \
                     userPasswordKey topologyKey publicKey tokenExpirationSeconds secretKeyRef tokenizer value";
        secret.split_whitespace().for_each(|key| assert!(names_credential(key), "{key}"));
        plain.split_whitespace().for_each(|key| assert!(!names_credential(key), "{key}"));
    }

    #[test]
    fn values_inherit_from_their_parents_and_objects_do_not() {
        let tree = json!({
            "secrets": {"db": "x", "name": "x", "create": true},
            "env": [{"name": "API_TOKEN", "value": "x"}, {"name": "MODE", "value": "x"}],
            "tolerations": [{"key": "x", "operator": "Exists"}],
            "tls": {"key": "x"},
        });
        let marks = |pointers: &[&str]| pointers.iter().map(|it| it.to_string()).collect::<Marks>();
        assert_eq!(in_values(&tree), marks(&["/secrets/db", "/env/0/value", "/tls/key"]));
        assert_eq!(in_object(&tree), marks(&["/env/0/value"]));
    }

    #[test]
    fn credentials_within_a_text() {
        for (text, masked) in [
            ("pg://me:p@ss@db:5432/app", "pg://me:#@db:5432/app"),
            ("https://h.test/a?token=abc&v=1", "https://h.test/a?token=#&v=1"),
            ("--db-password=a b", "--db-password=#"),
            ("user = me\npassword = a;b\nport = 1", "user = me\npassword = #\nport = 1"),
            (r#"{"token":"abc","v":1}"#, r##"{"token":"#","v":1}"##),
            ("secret: pg://me:a@db", "secret: #"),
            ("ssh://git@h.test/a registry.test/token:1 system:secret:reader", ""),
        ] {
            let expected = if masked.is_empty() { text } else { masked };
            assert_eq!(replace(text, &in_text(text), |_| "#".into()), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_parts_of_any_text_are_in_order_and_apart(text in "(token|://|[:=@&?\"' \né])*") {
            let parts = in_text(&text);
            prop_assert!(parts.windows(2).all(|pair| pair[0].end < pair[1].start));
            prop_assert_eq!(replace(&text, &parts, str::to_owned), text);
        }
    }
}
