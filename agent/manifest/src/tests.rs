use serde_json::json;

use super::limits::{MAX_DEPTH, MAX_OBJECTS};
use super::{DriftMode, *};

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

fn read_text(text: &str) -> Result<Parsed, ParseError> {
    parse(text.as_bytes())
}

fn names(text: &str) -> Vec<String> {
    read_text(text).unwrap().objects.iter().map(|object| object.name.to_string()).collect()
}

fn refusal(text: &str) -> String {
    read_text(text).unwrap_err().to_string()
}

fn named(name: &str) -> String {
    HEAD.replace("name: a", &format!("name: {name}"))
}

#[test]
fn values_read_as_in_kubectl() {
    for (yaml, expected) in [
        (
            "[0644, 0o644, 0x1F, -0b11, 1_000, 089, 1e3, 1.10, .5]",
            json!([420, 420, 31, -3, 1000, 89, 1000, 1.1, 0.5]),
        ),
        ("[yes, 'yes', Off, n, yEs, ~, 12:30]", json!([true, "yes", false, false, "yEs", null, "12:30"])),
        ("[12e03456, 2001-01-01, inf, 1.2.3]", json!(["12e03456", "2001-01-01", "inf", "1.2.3"])),
        ("[!!str 1, !!int '1', !!binary aGk=, !x 1]", json!(["1", 1, "hi", "1"])),
        ("{on: a, 0644: b, 1e6: c}", json!({"true": "a", "420": "b", "1e+06": "c"})),
        ("a: [-f, -, x, -]#note\nb: 'c'#note", json!({"a": ["-f", "-", "x", "-"], "b": "c"})),
        ("{! <<: {a: 1}}", json!({"a": 1})),
        ("a: \"b\r\r\n c\"\nd: |+\n  e\n ", json!({"a": "b c", "d": "e\n\n"})),
        ("{a: 1, a: 2}", json!({"a": 2})),
        ("[&m {a: 1, b: 1}, {<<: *m, a: 2}]", json!([{"a": 1, "b": 1}, {"a": 2, "b": 1}])),
        ("{a: 2, <<: [{a: 1}, {a: 3, b: 3}]}", json!({"a": 1, "b": 3})),
        ("[{<<: &m {a: 1}}, *m, {'<<': 1}]", json!([{"a": 1}, {"a": 1}, {"<<": 1}])),
        ("a: !!str\nb:\nc: |\n  x", json!({"a": "", "b": null, "c": "x\n"})),
    ] {
        assert_eq!(documents(yaml).unwrap(), [expected], "{yaml}");
    }
}

#[test]
fn no_document_is_dropped() {
    let (a, b) = (named("a"), named("b"));
    let json = |name| format!(r#"{{"apiVersion":"v1","kind":"Secret","metadata":{{"name":"{name}"}}}}"#);
    for text in [
        format!("---\n# only a comment\n---\n{a}---\n\n---\n{b}---\n\n"),
        format!("{a}--- # note\n{b}"),
        format!("{a}---#note\n{b}"),
        format!("{a}...\n{b}"),
        format!("{a}--- {}\n", json("b")),
        format!("%YAML 1.1\n---\n{a}%YAML 1.1\n---\n{b}"),
        format!("\u{feff}{a}---\n\u{feff}{b}").replace('\n', "\r\n"),
        format!("# note\n{a}---\n{b}").replace('\n', "\r"),
        format!("{}{}", json("a"), json("b")),
        format!("{}\n---\n{b}", json("a")),
        format!(
            "apiVersion: v1\nkind: List\nitems:\n- {}\n- {{kind: List, items: [{}]}}",
            json("a"),
            json("b")
        ),
        "apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: a}}, {metadata: {name: b}}]".into(),
    ] {
        assert_eq!(names(&text), ["a", "b"], "{text:?}");
    }
    assert!(names("# nothing\n---\n").is_empty());
}

#[test]
fn encodings_give_the_same_object() {
    let text = format!("{HEAD}data: {{k: é😀}}\n");
    let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    let expected = read_text(&text).unwrap().objects[0].digest;
    for bytes in
        [units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), units().flat_map(u16::to_be_bytes).collect()]
    {
        assert_eq!(parse(&bytes).unwrap().objects[0].digest, expected);
    }
    let latin1 = parse(b"a: 1\nb: caf\xe9\n").unwrap_err();
    assert_eq!(latin1.to_string(), "line 2, column 7: the text is not valid UTF-8; save the file as UTF-8");
    assert!(refusal("a\0:\0 \0").contains("UTF-16 without a byte order mark"));
    assert_eq!(super::text(b"n\0a\0m\0e\0\xff"), "name\u{fffd}");
}

#[test]
fn an_export_equals_its_source() {
    let export = "apiVersion: v1\nkind: ConfigMap\nstatus: {a: 1}\nmetadata:\n  name: a\n  uid: u\n  generation: 2\n  \
                  resourceVersion: '1'\n  creationTimestamp: null\n  managedFields: []\n  \
                  labels: {manifestd.io/addon: x}\n  \
                  annotations: {kubectl.kubernetes.io/last-applied-configuration: x}\n";
    assert_eq!(read_text(export).unwrap().objects[0].json, read_text(HEAD).unwrap().objects[0].json);
}

#[test]
fn refusals_name_the_place_and_cause_but_no_value() {
    for (text, expected) in [
        (format!("{HEAD}---\n{HEAD}data:\n  a: hunter2\n b: 2\n"), "line 10, column 2: "),
        (format!("{HEAD}data: \"hunter2\n"), "unclosed quote"),
        (format!("{HEAD}data: *hunter2\n"), "line 4, column 7: an alias has no anchor"),
        (format!("{HEAD}data: &a [*a]\n"), "inside its own anchor"),
        (format!("{HEAD}data: !!int hunter2\n"), "does not fit its tag"),
        (format!("{HEAD}data: .inf\n"), "no infinity"),
        (format!("{HEAD}data: hunter2\u{1b}\n"), "line 4, column 14: a control character"),
        (format!("{HEAD}data:\n\ta: hunter2\n"), "a tab"),
        (format!("{HEAD}data: {{hunter2:}}\n"), "ambiguous"),
        (format!("{HEAD}data: {{{{ .Values.hunter2 }}}}\n"), "looks like a template"),
        (format!("{HEAD}data: %{{hunter2}}%\n"), "--var"),
        (format!("{HEAD}items: []\n"), "its kind is not one"),
        ("{}\n{}\n{\"a\": hunter2}".into(), "line 3, column 7: invalid JSON"),
        (format!("{HEAD}data: &hunter2!\n"), "an anchor's name"),
        ("hunter2".into(), "a lone value"),
        (format!("```yaml\n{HEAD}```\n"), "Markdown"),
        (format!("a:\u{a0}hunter2\n{HEAD}"), "no-break space"),
        ("{\n  // hunter2\n  \"a\": 1\n}".into(), "// or /* comments"),
        ("- hunter2".into(), "a list, not an object"),
        ("apiVersion: v2\nname: hunter2\nversion: 1.0.0".into(), "Chart.yaml"),
        ("password: hunter2".into(), "chart's values"),
        (HEAD.replace("name:", "generateName:"), "generateName"),
        (HEAD.replace("v1", "../v1"), "apiVersion is not valid"),
        (HEAD.replace("v1", "a/b/c"), "apiVersion is not valid"),
        (named("../hunter2"), "metadata.name cannot"),
        (named("'a?hunter2'"), "metadata.name cannot"),
        (named("a, namespace: .."), "metadata.namespace cannot"),
        (named("a, namespace: no"), "metadata.namespace is not a string"),
        (named("a, annotations: {manifestd.io/prune: hunter2}"), "manifestd.io/prune is invalid"),
        (named("a, annotations: {manifestd.io/drift: off}"), "manifestd.io/drift is not a string"),
        (named("a, annotations: {manifestd.io/depends-on: hunter2}"), "addon/NAME"),
        (named("a, annotations: {manifestd.io/drift-ignore: spec.hunter2}"), "JSON pointers"),
    ] {
        let message = refusal(&text);
        assert!(message.contains(expected) && !message.contains("hunter2"), "{text:?} gave {message}");
    }
}

#[test]
fn limits_are_exact_and_named() {
    let nested = |levels: usize| format!("{HEAD}v: {}{}", "[".repeat(levels - 1), "]".repeat(levels - 1));
    assert!(read_text(&nested(MAX_DEPTH)).unwrap().objects[0].value().is_object());
    let through_alias = nested(MAX_DEPTH).replace("v: ", "v: &a ") + "\nw: [*a]";
    let json = format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000));
    for text in [nested(MAX_DEPTH + 1), nested(100_000), through_alias, json] {
        assert!(refusal(&text).contains("limit of 100 levels"));
    }

    let list =
        |count| format!("apiVersion: v1\nkind: PodList\nitems:\n{}", "- metadata: {name: a}\n".repeat(count));
    assert_eq!(names(&list(MAX_OBJECTS)).len(), MAX_OBJECTS);
    let flow = format!("{{\"items\": [{}1]}}", "1,".repeat(MAX_OBJECTS));
    for text in [list(MAX_OBJECTS + 1), format!("{HEAD}---\n").repeat(MAX_OBJECTS + 1), flow] {
        assert!(refusal(&text).contains("limit of 20000 objects"));
    }

    let bomb: String = (0..30).map(|n| format!("a{0}: &a{0} [*a{n}, *a{n}, *a{n}]\n", n + 1)).collect();
    assert!(refusal(&format!("a0: &a0 x\n{bomb}")).contains("limit of 16 MiB"));
    assert!(refusal(&" ".repeat(MAX_FILE_BYTES + 1)).contains("limit of 64 MiB"));
    let values = [("A".into(), variables::VariableValue::plain("x".repeat(1 << 20)))].into();
    let filled = variables::Filler::new(&values).parse("%{A}%".repeat(100).as_bytes());
    assert!(filled.unwrap_err().message.contains("limit of 8 MiB"));
}

#[test]
fn traps_are_warned_of() {
    for (text, expected) in [
        (format!("{HEAD}data:\n  port: 80\n"), Some("line 5, column 9: this value is read as a number")),
        (format!("data: {{a: true}}\n{HEAD}"), Some("read as a boolean")),
        (format!("{HEAD}data: {{a: 1}}").replace("ConfigMap", "Widget"), None),
        (named("a, labels: {version: 1.2}"), Some("takes a string")),
        (format!("{HEAD}spec: {{env: [{{name: A, value: 1}}]}}"), Some("takes a string")),
        (format!("{HEAD}country: no"), Some("read as a boolean")),
        (format!("{HEAD}tag: 1.10"), Some("loses its spelling")),
        (format!("{HEAD}zip: 01234"), Some("octal")),
        (format!("{HEAD}spec: {{defaultMode: 0644, on_: true, ratio: 1.5, n_: 0}}"), None),
        (format!("{HEAD}on: push"), Some("this key")),
        (format!("{HEAD}v: !secret"), Some("is a tag")),
        (
            format!("{HEAD}v: a\nv: b"),
            Some("line 5, column 1: duplicate key, which overrides the one on line 4"),
        ),
        (format!("{HEAD}v: {{a: b, <<: {{a: c}}}}"), Some("<< overrides")),
        (format!("{HEAD}v: {{<<: {{a: c}}, a: b}}"), None),
        (named("a, annotations: {manifestd.io/prnue: 'false'}"), Some("did you mean manifestd.io/prune?")),
        (named("a, annotations: {manifest.io/wait: 'true'}"), Some("did you mean manifestd.io/wait?")),
        (named("a, labels: {manifestd.io/prune: 'false'}"), Some("no effect as a label")),
    ] {
        let warnings: Vec<_> = read_text(&text).unwrap().warnings.iter().map(Warning::to_string).collect();
        assert_eq!(warnings.len(), usize::from(expected.is_some()), "{text:?} gave {warnings:?}");
        assert!(warnings.iter().zip(expected).all(|(warning, part)| warning.contains(part)), "{warnings:?}");
    }
}

#[test]
fn directives_are_read() {
    let directives = Directives::read(&json!({
        "labels": {"objectset.rio.cattle.io/prune": "false"},
        "annotations": {
            "manifestd.io/drift": "warn",
            "manifestd.io/drift-ignore": "/spec/replicas, /data/a~1b",
            "manifestd.io/depends-on": "addon/a,helmchart/b/c",
            "manifestd.io/wait": "true",
        },
    }));
    let expected = Directives {
        prune: Some(false),
        drift: Some(DriftMode::Warn),
        drift_ignore: vec!["/spec/replicas".into(), "/data/a~1b".into()],
        depends_on: ["addon/a", "helmchart/b/c"].map(|subject| subject.parse().unwrap()).into(),
        wait: true,
        ..Directives::default()
    };
    assert_eq!(directives, Ok(expected));
}

#[test]
fn removed_apis_name_their_replacement() {
    let advice = removed_api("policy/v1beta1", "PodDisruptionBudget").unwrap().to_string();
    assert_eq!(advice, "removed in Kubernetes 1.25; use policy/v1");
    let removed_in = |kind| removed_api("storage.k8s.io/v1beta1", kind).map(|it| it.removed_in);
    assert_eq!(removed_in("CSIDriver"), Some("1.22"));
    assert_eq!(removed_in("VolumeAttributesClass"), Some("1.37"));
    assert_eq!(removed_in("Unknown"), None);
}
