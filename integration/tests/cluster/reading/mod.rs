//! `manifestd check -o json` against the real kubectl. Neither needs a cluster.
//!
//! `MANIFESTD_TEST_SEED` and `MANIFESTD_TEST_CASES` make a longer or different run.

mod generate;

use std::fs;
use std::process::Command;

use manifestd_integration::*;

/// What one tool made of one file.
#[derive(Debug, PartialEq)]
struct Reading {
    objects: Vec<Value>,
    refused: bool,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Same,
    BothRefuse,
    OnlyWeRefuse,
    OnlyKubectlRefuses,
    KubectlDropsDocuments,
    Different,
}

/// Reads all cases with one run of each tool. A marker before each case tells their objects apart.
fn compare(cases: &[Vec<u8>]) -> Vec<(Verdict, String)> {
    let scratch = Scratch::new("reading");
    for (index, case) in cases.iter().enumerate() {
        scratch.write(
            format!("in/{index:06}-a.yaml"),
            format!("{{apiVersion: x.io/v1, kind: Marker, metadata: {{name: m{index}}}}}"),
        );
        scratch.write(format!("in/{index:06}-case.yaml"), case);
    }
    let (folder, empty) = (scratch.join("in"), scratch.write("empty", ""));
    let mut kubectl = Command::new(tools::kubectl());
    kubectl.env_clear().env("HOME", &*scratch).arg("--kubeconfig").arg(&empty);
    let theirs = run(kubectl.args(["label", "--local", "x=y", "-o", "json", "-f"]).arg(&folder));
    let ours = run(Command::new(agent_binary())
        .args(["check", "--show-secrets", "-o", "json", "--config"])
        .arg(&empty)
        .arg(&folder));
    // Many cases give their object the same name.
    let is_refusal = |line: &&str| line.contains(": error: ") && !line.contains(" is also declared at ");
    let errors: Vec<_> = ours.stderr.lines().filter(is_refusal).collect();
    let readings =
        readings(&ours.stdout, &errors.join("\n")).into_iter().zip(readings(&theirs.stdout, &theirs.stderr));
    assert_eq!(readings.len(), cases.len(), "{}\n{}", ours.stderr, theirs.stderr);

    let judge = |((ours, theirs), case): ((Reading, Reading), &Vec<u8>)| {
        let verdict = match (ours.refused, theirs.refused) {
            (true, true) => Verdict::BothRefuse,
            (true, false) => Verdict::OnlyWeRefuse,
            (false, true) => Verdict::OnlyKubectlRefuses,
            _ if ours == theirs => Verdict::Same,
            _ if ours.objects.starts_with(&theirs.objects) => Verdict::KubectlDropsDocuments,
            _ => Verdict::Different,
        };
        (
            verdict,
            format!(
                "{:?}\n   ours: {}\nkubectl: {}",
                String::from_utf8_lossy(case),
                json!(ours.objects),
                json!(theirs.objects)
            ),
        )
    };
    readings.zip(cases).map(judge).collect()
}

fn readings(stdout: &str, errors: &str) -> Vec<Reading> {
    let mut readings: Vec<Reading> = Vec::new();
    for object in serde_json::Deserializer::from_str(stdout).into_iter::<Value>() {
        let mut object = object.unwrap();
        if object["kind"] == "Marker" {
            let refused = errors.contains(&format!("{:06}-case.yaml", readings.len()));
            readings.push(Reading { objects: Vec::new(), refused });
        } else {
            object["metadata"].as_object_mut().unwrap().remove("labels");
            round_floats(&mut object);
            readings.last_mut().unwrap().objects.push(object);
        }
    }
    readings
}

/// The tools spell the same float differently, and serde_json may parse the last digit of each differently.
fn round_floats(value: &mut Value) {
    match value {
        Value::Number(number) if !number.is_i64() => {
            *value = json!({"float": format!("{:.12e}", number.as_f64().unwrap())})
        }
        Value::Array(items) => items.iter_mut().for_each(round_floats),
        Value::Object(fields) => fields.values_mut().for_each(round_floats),
        _ => {}
    }
}

/// Asserts that no generated case has one of the `forbidden` verdicts, and that enough of them were readable.
fn assert_none(forbidden: &[Verdict], generate: fn(&mut fastrand::Rng) -> String) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("MANIFESTD_TEST_SEED", 1));
    let cases: Vec<_> =
        (0..setting("MANIFESTD_TEST_CASES", 1500)).map(|_| generate(&mut random).into_bytes()).collect();
    let verdicts: Vec<_> = cases.chunks(2000).flat_map(compare).collect();
    let mut tally = std::collections::BTreeMap::<_, usize>::new();
    verdicts.iter().for_each(|(verdict, _)| *tally.entry(format!("{verdict:?}")).or_default() += 1);
    println!("{tally:?}");
    let mut wrong: Vec<_> = verdicts.iter().filter(|(verdict, _)| forbidden.contains(verdict)).collect();
    wrong.sort_by_key(|(_, story)| story.len());
    wrong.iter().take(20).for_each(|(verdict, story)| println!("{verdict:?}: {story}"));
    assert_eq!(wrong.len(), 0);
    assert!(tally["Same"] > cases.len() / 10);
}

#[test]
fn awkward_files_read_as_in_kubectl() {
    let mut paths: Vec<_> = fs::read_dir(project_root().join("integration/inputs/yaml"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    let cases: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
    for (path, (verdict, story)) in paths.iter().zip(compare(&cases)) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let expected: &[Verdict] = match name {
            "108-end-marker-bare" => &[Verdict::KubectlDropsDocuments],
            "066-value-a-b" | "106-separator" | "109-yaml" | "114-tab-blank" => {
                &[Verdict::OnlyKubectlRefuses]
            }
            _ => &[Verdict::Same, Verdict::BothRefuse],
        };
        assert!(expected.contains(&verdict), "{name}: {verdict:?}: {story}");
    }
}

#[test]
fn generated_scalars_read_as_in_kubectl() {
    assert_none(&[Verdict::Different, Verdict::OnlyWeRefuse], generate::number_like);
}

#[test]
fn generated_documents_read_as_in_kubectl() {
    assert_none(
        &[Verdict::Different, Verdict::OnlyWeRefuse, Verdict::KubectlDropsDocuments],
        generate::well_formed,
    );
}

#[test]
fn mangled_documents_are_never_read_differently() {
    assert_none(&[Verdict::Different], generate::mangled);
}

#[test]
fn random_punctuation_is_never_read_differently() {
    assert_none(&[Verdict::Different], generate::soup);
}
