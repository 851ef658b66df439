//! `.env` files that SOPS has encrypted, which a kustomization's generators read. They are decrypted as JSON.

use serde_json::{Value, json};

use super::values::PREFIX;
use crate::{ParseError, leaf_text};

/// The same file as SOPS would have written it in JSON. `None` for any other text.
pub fn as_json(text: &str) -> Result<Option<String>, ParseError> {
    let entries =
        || text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    if !entries().any(|(_, value)| value.starts_with(PREFIX)) {
        return Ok(None);
    }
    let mut section = json!({});
    let (mut recipients, mut keys) = (Vec::new(), Vec::new());
    // Not a map: the MAC depends on their order.
    let mut fields = Vec::new();
    for (name, value) in entries() {
        let value = value.replace("\\n", "\n");
        match name.strip_prefix("sops_") {
            None => fields.push(format!("{}:{}", json!(name), json!(value))),
            Some(key) if key.starts_with("age__") && key.ends_with("_recipient") => recipients.push(value),
            Some(key) if key.starts_with("age__") => keys.push(value),
            Some("mac_only_encrypted") => section["mac_only_encrypted"] = json!(value == "true"),
            Some(key) => section[key] = json!(value),
        }
    }
    if section["mac"].is_null() {
        let message =
            "a value is encrypted by SOPS, but the sops_ lines are missing; copy the whole file again";
        return Err(ParseError { position: None, message: message.into() });
    }
    section["age"] = recipients
        .iter()
        .zip(keys)
        .map(|(recipient, key)| json!({"recipient": recipient, "enc": key}))
        .collect();
    fields.push(format!("\"sops\":{section}"));
    Ok(Some(format!("{{{}}}", fields.join(","))))
}

/// The lines of the decrypted file.
pub fn from_json(document: &Value) -> String {
    let entries = document.as_object().into_iter().flatten();
    entries.map(|(name, value)| format!("{name}={}\n", leaf_text(value).replace('\n', "\\n"))).collect()
}
