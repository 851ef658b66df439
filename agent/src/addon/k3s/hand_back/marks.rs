//! The marks by which k3s's deploy controller knows an object for its own. Pure.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::cluster::SYSTEM_NAMESPACE;
use crate::cluster::fields::{self, Managed};
use crate::manifest::{Object, kinds};
use crate::objects::Signature;
use crate::objects::adopt::{K3S_MARKS, K3S_OWNER_KIND, is_ours, k3s_owner};

/// k3s records no more of a string than this.
const LONGEST_TEXT: usize = 64;

/// The field manager that k3s's deploy controller has on this node.
pub fn manager(node: &str) -> String {
    format!("deploy@{node:.120}")
}

/// A merge patch, to be sent as `manager`, that leaves `live` as if k3s had applied `shipped`. With the marks its
/// `--disable` finds the object, and its next upgrade removes the fields that the file drops.
pub fn returning(live: &Value, shipped: &Object, addon: &str, manager: &str) -> Value {
    let mut patch = Signature::Addon(addon.into()).erasure();
    let metadata = &mut patch["metadata"];
    metadata["resourceVersion"] = fields::version(live).into();
    metadata["managedFields"] = passed_to(manager, live);
    // It may have applied its file since the mark was removed.
    if k3s_owner(live) != Some(addon) {
        let marks = [
            ("id", ""),
            ("owner-gvk", K3S_OWNER_KIND),
            ("owner-name", addon),
            ("owner-namespace", SYSTEM_NAMESPACE),
        ];
        for (key, value) in marks {
            metadata["annotations"][format!("{K3S_MARKS}{key}")] = value.into();
        }
        metadata["annotations"][format!("{K3S_MARKS}applied")] = applied(shipped).into();
        metadata["labels"][format!("{K3S_MARKS}hash")] = sha1(&marks.map(|(_, value)| value).concat()).into();
    }
    patch
}

/// The entries of `live`, with the agent's fields under `manager`.
fn passed_to(manager: &str, live: &Value) -> Value {
    let is_passed = |entry: &Managed| {
        is_ours(*entry) || (entry.manager() == manager && !entry.is_apply() && entry.subresource().is_none())
    };
    let (passed, others): (Vec<_>, Vec<_>) = Managed::all(live).partition(is_passed);
    let mut held = json!({});
    passed.iter().for_each(|entry| fields::unite(&mut held, entry.fields()));
    let theirs = json!({"manager": manager, "operation": "Update", "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": held});
    others.iter().map(|entry| entry.0.clone()).chain([theirs]).collect()
}

fn applied(shipped: &Object) -> String {
    let mut value = shipped.value();
    shorten(&mut value, LONGEST_TEXT);
    // Only the keys decide what is removed.
    if shipped.is(kinds::SECRET) {
        for part in ["data", "stringData"] {
            value.get_mut(part).into_iter().for_each(|data| shorten(data, 0));
        }
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    let packed = packed.write_all(value.to_string().as_bytes()).and_then(|()| packed.finish());
    BASE64_STANDARD_NO_PAD.encode(packed.unwrap_or_default())
}

fn shorten(value: &mut Value, length: usize) {
    match value {
        Value::String(text) => text.truncate(text.floor_char_boundary(length)),
        Value::Array(items) => items.iter_mut().for_each(|item| shorten(item, length)),
        Value::Object(map) => map.values_mut().for_each(|inner| shorten(inner, length)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn sha1(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use flate2::read::GzDecoder;

    use super::*;

    #[test]
    fn an_object_gets_the_marks_of_k3s_and_no_secret_among_them() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"k": "c2VjcmV0"}});
        let shipped = crate::manifest::object_of(&secret).unwrap();
        let metadata = returning(&secret, &shipped, "coredns", "deploy@a")["metadata"].take();
        // What k3s puts on its CoreDNS.
        assert_eq!(
            metadata["labels"]["objectset.rio.cattle.io/hash"],
            "bce283298811743a0386ab510f2f67ef74240c57"
        );
        let packed = metadata["annotations"]["objectset.rio.cattle.io/applied"].as_str().unwrap();
        let packed = BASE64_STANDARD_NO_PAD.decode(packed).unwrap();
        let applied: Value = serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap();
        assert_eq!(applied["data"], json!({"k": ""}));
    }
}
