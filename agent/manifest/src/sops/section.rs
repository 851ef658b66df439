//! The top-level `sops` mapping: for whom the file is encrypted, which of its values, and its MAC.

use std::collections::BTreeMap;

use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::Keys;

const NAMED_RECIPIENTS: usize = 5;
const LARGEST_REGEX: usize = 1 << 16;
const OTHER_KEYS: [(&str, &str); 6] = [
    ("pgp", "PGP"),
    ("kms", "AWS KMS"),
    ("gcp_kms", "GCP KMS"),
    ("hckms", "Huawei Cloud KMS"),
    ("azure_kv", "Azure Key Vault"),
    ("hc_vault", "Vault"),
];

#[derive(Deserialize)]
pub struct Section {
    pub lastmodified: String,
    pub mac: String,
    #[serde(default)]
    pub mac_only_encrypted: bool,
    age: Option<Vec<Stanza>>,
    key_groups: Option<Vec<Group>>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Group {
    age: Option<Vec<Stanza>>,
}

#[derive(Deserialize)]
struct Stanza {
    recipient: String,
    /// The data key, as an armoured age file.
    enc: String,
}

/// Which values are encrypted, by the keys that lead to them.
pub struct Selector {
    pattern: Regex,
    /// Whether those that match are the encrypted ones.
    selects: bool,
}

impl Selector {
    pub fn is_encrypted(&self, path: &[String]) -> bool {
        path.iter().any(|key| self.pattern.is_match(key)) == self.selects
    }
}

impl Section {
    pub fn read(json: &str) -> Result<Self, String> {
        let section: Self = serde_json::from_str(json)
            .map_err(|_| "the sops section is incomplete or damaged; copy the whole file again")?;
        if section.key_groups.as_ref().is_some_and(|groups| groups.len() > 1) {
            return Err("it is encrypted for several key groups, which is not supported; put the age \
                        recipients in one group, and run `sops updatekeys`"
                .into());
        }
        if section.stanzas().next().is_none() {
            let used = OTHER_KEYS
                .iter()
                .filter(|(key, _)| section.rest.get(*key).is_some_and(|it| it[0].is_object()));
            let used = used.map(|(_, name)| *name).collect::<Vec<_>>().join(" and ");
            let used = if used.is_empty() { "another kind of key" } else { &used };
            return Err(format!(
                "it is encrypted with {used}, and only age is supported; add a recipient with \
                 `sops rotate --in-place --add-age age1... FILE`"
            ));
        }
        Ok(section)
    }

    fn stanzas(&self) -> impl Iterator<Item = &Stanza> {
        self.key_groups.iter().flatten().map(|group| &group.age).chain([&self.age]).flatten().flatten()
    }

    fn recipients(&self) -> String {
        // A post-quantum key has about 2,000 characters.
        let name = |Stanza { recipient, .. }: &Stanza| match recipient.chars().count() {
            ..=80 => recipient.clone(),
            _ => format!("{recipient:.62}..."),
        };
        let named = self.stanzas().take(NAMED_RECIPIENTS).map(name).collect::<Vec<_>>().join(", ");
        match self.stanzas().count().saturating_sub(NAMED_RECIPIENTS) {
            0 => named,
            more => format!("{named} and {more} more"),
        }
    }

    pub fn data_key(&self, keys: &Keys) -> Result<[u8; 32], String> {
        let Some(key) = self.stanzas().find_map(|stanza| keys.unwrap(&stanza.recipient, &stanza.enc)) else {
            return Err(format!(
                "no age key fits: it is encrypted for {}, but {}; add the private key of one of them to \
                 --age-key-file",
                self.recipients(),
                keys.account()
            ));
        };
        key.ok()
            .and_then(|key| key.try_into().ok())
            .ok_or_else(|| "the data key in the sops section is damaged; restore the file".into())
    }

    /// `None` where comments decide, or a pattern that only Go reads.
    pub fn selector(&self) -> Option<Selector> {
        let text = |key| self.rest.get(key)?.as_str().filter(|text| !text.is_empty());
        let suffix = |key| Some(regex_lite::escape(text(key)?) + "$");
        let (pattern, selects) = [
            (text("encrypted_regex").map(String::from), true),
            (text("unencrypted_regex").map(String::from), false),
            (suffix("encrypted_suffix"), true),
            (suffix("unencrypted_suffix"), false),
        ]
        .into_iter()
        .find_map(|(pattern, selects)| Some((pattern?, selects)))?;
        Some(Selector {
            pattern: RegexBuilder::new(&pattern).size_limit(LARGEST_REGEX).build().ok()?,
            selects,
        })
    }
}

pub const SECTION: &str = "sops";
