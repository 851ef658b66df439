use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::{Position, RelPath};

const HEAD: &str = "apiVersion: manifestd.io/v1\nkind: Variables\nmetadata: {name: site}\n";

fn values(pairs: &[(&str, &str)]) -> Values {
    pairs.iter().map(|(name, text)| ((*name).into(), VariableValue::plain(*text))).collect()
}

fn config_map(data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app}}\ndata:\n  {data}\n")
}

fn declared(text: &str) -> Result<Vec<(String, String)>, String> {
    let all = declared_in(text.as_bytes(), None).map_err(|error| error.message)?;
    Ok(all.into_iter().map(|it| (it.name, it.value.text)).collect())
}

#[test]
fn a_text_is_filled_in_one_scan_from_the_left() {
    let values = values(&[("A", "a"), ("B", "b"), ("INNER", "%{B}% %%{")]);
    for (written, expected) in [
        ("%{A}%%{B}%", "ab"),
        ("%{C}%%{B}%", "%{C}%b"),
        ("%%{A}%", "%{A}%"),
        ("%%{A}%%{B}%", "%{A}%{B}%"),
        ("%%{A}% %{B}%", "%{A}% b"),
        ("%{A}%%%{B}%", "a%{B}%"),
        ("%%%{A}%", "%%{A}%"),
        ("%%{ anything", "%{ anything"),
        ("100%% %{ A }% %{}% %{A} %", "100%% %{ A }% %{}% %{A} %"),
        ("%{B}%{B}% %{%{B}%", "b{B}% %{b"),
        ("%{INNER}%", "%{B}% %%{"),
    ] {
        assert_eq!(Filler::new(&values).text(written.as_bytes()), expected, "{written}");
    }
}

#[test]
fn only_a_variable_that_reaches_an_object_is_left_unfilled() {
    for (data, expected) in [
        ("a: x%{A}%", vec!["A"]),
        ("a: x # %{A}%", vec![]),
        ("a: x%%{A}%", vec![]),
        ("# Write %{A}% like so:\n  a: x%%{A}%", vec![]),
        ("a: x%%{A}% # %{A}%", vec![]),
        ("a: x%%{A}% # a comment\n  b: x%{A}%", vec!["A", "A"]),
        ("a: |\n    # %{A}%", vec!["A"]),
        ("a: x%{INNER}%", vec![]),
        ("a: https://%{KUBERNETES_API}%/static/a.tgz", vec![]),
    ] {
        let values = values(&[("INNER", "%{B}%")]);
        let mut filler = Filler::new(&values);
        let parsed = filler.parse(config_map(data).as_bytes()).unwrap();
        assert_eq!(filler.usage.left_in(&parsed.objects[0]), expected, "{data}");
    }
}

#[test]
fn a_value_is_the_text_that_was_typed() {
    let data = "data: {A: 1.10, B: 0123, C: no, D: '', E: '%{A}%', F: 'x%%{y', G: 0x10}";
    let text = format!("{}---\n{HEAD}{data}", config_map("replicas: %{A}%"));
    let expected =
        [("A", "1.10"), ("B", "0123"), ("C", "no"), ("D", ""), ("E", "%{A}%"), ("F", "x%{y"), ("G", "0x10")];
    let expected = expected.map(|(name, text)| (name.to_owned(), text.to_owned()));
    assert_eq!(declared(&text).unwrap(), expected);
    assert_eq!(declared(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(), expected);

    let item = r#"{"apiVersion": "manifestd.io/v1", "kind": "Variables", "data": {"A": "a"}}"#;
    let list = format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{item}]}}"#);
    assert_eq!(declared(&list).unwrap(), [("A".to_owned(), "a".to_owned())]);
}

#[test]
fn a_wrong_document_is_refused_without_its_values() {
    for (body, expected) in [
        ("spec: {A: hunter2}", "it has no field spec"),
        ("data: [hunter2]", "data is not a mapping"),
        ("data: {A: }", "data.A has no value"),
        ("data: {A: [hunter2]}", "data.A is not text"),
        ("data: {'A B': hunter2}", "data.A B is not a valid name"),
    ] {
        let message = declared(&format!("{HEAD}{body}")).unwrap_err();
        assert!(message.starts_with(&format!("Variables site: {expected}")), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_field_that_a_secret_value_went_into_is_secret() {
    for (secret, data, field) in [
        ("hunter2", "a: postgres://u:%{S}%@db", "postgres://u:hunter2@db"),
        ("7", "a: pin-%{S}%", "pin-7"),
        ("0123", "a: %{S}%", "83"),
        ("one\\ttwo", "a: \"<%{S}%>\"", "<one\ttwo>"),
        ("first\n    second", "a: <%{S}%>", "<first second>"),
    ] {
        let read = |salt: u8| {
            let value = VariableValue { text: secret.into(), salt: Some([salt; 32]) };
            let text = format!("{}---\n{}", config_map(data), config_map("b: plain"));
            Filler::new(&[("S".into(), value)].into()).parse(text.as_bytes()).unwrap().objects
        };
        let objects = read(1);
        assert!(objects[0].secrets.as_ref().unwrap().values().contains(field), "{data}");
        assert!(objects[1].secrets.is_none(), "{data}");
        assert_ne!(objects[0].digest, read(2)[0].digest, "{data}");
    }
}

fn merge(flag: Option<&str>, files: &[(usize, &str, &str)]) -> Variables {
    let declaration = |text: &str| Declaration {
        name: "A".into(),
        value: VariableValue::plain(text),
        position: Position::START,
    };
    let files: Vec<_> =
        files.iter().map(|(rank, path, text)| (*rank, RelPath::from(*path), [declaration(text)])).collect();
    let flags: BTreeMap<_, _> = flag.map(|text| ("A".to_owned(), text.to_owned())).into_iter().collect();
    Variables::merge(&flags, files.iter().map(|(rank, path, all)| (*rank, path, &all[..])))
}

#[test]
fn the_highest_value_wins_and_two_of_one_layer_clash() {
    for (flag, files, expected) in [
        (None, &[(0, "z.yaml", "vendor"), (1, "a.yaml", "site")][..], Some("site")),
        (Some("flag"), &[(0, "z.yaml", "vendor"), (1, "a.yaml", "site")], Some("flag")),
        (None, &[(1, "a.yaml", "same"), (1, "b.yaml", "same")], Some("same")),
        (None, &[(0, "z.yaml", "vendor"), (1, "a.yaml", "one"), (1, "b.yaml", "two")], None),
        (None, &[(0, "a.yaml", "one"), (0, "b.yaml", "two"), (1, "c.yaml", "site")], Some("site")),
        (Some("flag"), &[(1, "a.yaml", "one"), (1, "b.yaml", "two")], Some("flag")),
    ] {
        let merged = merge(flag, files);
        assert_eq!(merged.values().get("A").map(|it| &*it.text), expected, "{files:?}");
        assert_eq!(merged.clash("A").is_some(), expected.is_none(), "{files:?}");
    }
    let clash = merge(None, &[(1, "b.yaml", "two"), (1, "a.yaml", "one")]).clash("A").unwrap();
    assert!(clash.contains("a.yaml:1, b.yaml:1"), "{clash}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_can_be_escaped(text in "[%{}AB ]{0,24}") {
        let values = values(&[("A", "a")]);
        let mut filler = Filler::new(&values);
        let read = filler.text(text.replace("%{", "%%{").as_bytes()).into_owned();
        prop_assert_eq!(read, text);
        prop_assert_eq!(filler.usage.names().count(), 0);
    }

    #[test]
    fn the_order_of_the_files_decides_nothing(offers in prop::collection::vec((0..3_usize, "[xy]"), 1..6)) {
        let paths: Vec<_> = (0..offers.len()).map(|number| format!("{number}.yaml")).collect();
        let mut files: Vec<_> = offers.iter().zip(&paths).map(|((rank, text), path)| (*rank, &**path, &**text)).collect();
        let forwards = merge(None, &files);
        files.reverse();
        prop_assert_eq!(forwards, merge(None, &files));
    }
}
