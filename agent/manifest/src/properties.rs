//! What holds for all inputs, tried on seeded ones.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn values() -> impl Strategy<Value = Value> {
    let text = || prop_oneof!["[ -~]{0,8}", ".{0,4}", "yes|no|~|null|0644|1e3|<<|---"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|whole| Value::from(f64::from(whole) + 0.5)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Value::from),
            btree_map(text(), inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn objects() -> impl Strategy<Value = Vec<Value>> {
    let object =
        |(name, spec)| json!({"apiVersion": "v1", "kind": "T", "metadata": {"name": name}, "spec": spec});
    vec(("[a-z]{1,5}", values()).prop_map(object), 1..4)
}

/// Block style, with the keys in reverse order.
fn yaml(value: &Value, pad: &str) -> String {
    let deeper = format!("{pad}  ");
    let quoted = |text: &str| {
        format!("\"{}\"", text.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect::<String>())
    };
    match value {
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("\n{pad}- {}", yaml(item, &deeper))).collect()
        }
        Value::Object(fields) if !fields.is_empty() => fields
            .iter()
            .rev()
            .map(|(key, item)| format!("\n{pad}{}: {}", quoted(key), yaml(item, &deeper)))
            .collect(),
        Value::String(text) => quoted(text),
        other => other.to_string(),
    }
}

fn read_back(bytes: &[u8]) -> Vec<(Value, crate::digest::Digest)> {
    parse(bytes).unwrap().objects.iter().map(|object| (object.value(), object.digest)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_way_of_saving_gives_the_same_objects(objects in objects()) {
        let stream: String = objects.iter().map(|object| format!("{object:#}\n")).collect();
        let expected = read_back(stream.as_bytes());
        prop_assert!(expected.iter().map(|(value, _)| value).eq(&objects));

        let documents: String = objects.iter().map(|object| format!("--- # note{}\n", yaml(object, ""))).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let windows = format!("\u{feff}{}", documents.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [documents.into(), windows.into(), utf16, yaml(&list, "").into(), list.to_string().into()] {
            prop_assert_eq!(&read_back(&bytes), &expected);
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line_that_it_has(
        objects in objects(),
        edits in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = objects.iter().map(|object| format!("---{}\n", yaml(object, ""))).collect::<String>().into_bytes();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        let lines = bytes.split(|byte| b"\r\n".contains(byte)).count();
        match parse(&bytes) {
            Ok(parsed) => prop_assert!(parsed.objects.iter().all(|object| object.value().is_object())),
            Err(error) => prop_assert!((1..=lines + 1).contains(&error.position.unwrap().line), "{error}"),
        }
    }

    #[test]
    fn no_message_quotes_a_value(before in "[ -~]{0,3}", after in "[ -~\n]{0,3}") {
        let text = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\ndata:\n  k: {before}hunter2{after}\n");
        let said = parse(text.as_bytes()).map(|parsed| parsed.warnings);
        let said = format!("{said:?}");
        prop_assert!(!said.contains("hunter2"), "{said}");
    }
}
