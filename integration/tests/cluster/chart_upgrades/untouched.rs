//! A patch or a kept live value changes nothing else. Charts are made at random, from YAML that a round trip through
//! a parser tends to alter, and compared with what the same helm installs without the agent.
//! `MANIFESTD_UNTOUCHED_SEED` sets the seed.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

/// For a key at the depth of `data`.
fn scalar(rng: &mut Rng) -> String {
    const LINE: [&str; 9] = [
        "plain text",
        "'it''s'",
        r#""a\tb \u2028 \U0001F600\n""#,
        "''",
        "'0123'",
        "'yes'",
        "2026-01-02",
        "a#b",
        "größe",
    ];
    const BLOCK_LINE: [&str; 8] = [
        "0 * * * * job",
        "",
        "  indented",
        "ends in a space ",
        "# no comment",
        "--- no separator",
        "a: b",
        "größe",
    ];
    if rng.u8(..4) == 0 {
        return format!("{}\n", LINE[rng.usize(..LINE.len())]);
    }
    let mut text = format!("{}\n    first\n", ["|", "|", "|-", "|+", ">", ">-", ">+"][rng.usize(..7)]);
    for _ in 0..rng.usize(..5) {
        text += &format!("    {}\n", BLOCK_LINE[rng.usize(..BLOCK_LINE.len())]);
    }
    text + &"\n".repeat(rng.usize(..3))
}

fn block_map(rng: &mut Rng, name: &str, annotations: &str) -> String {
    let mut text = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  annotations: {annotations}\ndata:\n"
    );
    for key in 0..rng.usize(1..4) {
        text += &format!("  k{key}: {}", scalar(rng));
    }
    text
}

fn document(rng: &mut Rng, name: &str) -> String {
    match rng.u8(..8) {
        0 => format!(
            "apiVersion: v1\nkind: List\nitems:\n\
             - &item {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: &notes {{a: b}} }}, data: &data {{k: v}} }}\n\
             - {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}-b, labels: *notes}}, data: *data}}\n\
             - {{<<: *item, metadata: {{name: {name}-c}} }}\n"
        ),
        1 => format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, immutable: , data: {{k: v}} }}\n"
        ),
        2 => block_map(rng, name, "{helm.sh/hook: 'post-install,post-upgrade'}"),
        3 => block_map(rng, name, "{}"),
        _ => block_map(rng, name, ""),
    }
}

/// The ConfigMap `NAME-target` has a key `edited`, and a key `kept` that is not repaired.
fn random_chart(rng: &mut Rng, name: &str) -> Chart {
    let target = block_map(rng, &format!("{name}-target"), "{manifestd.io/drift-ignore: /data/kept}")
        .replacen("\ndata:\n", "\ndata:\n  edited: chart\n  kept: chart\n", 1);
    let (mut chart, mut target, place) = (Chart::new("app", "1.0.0"), Some(target), rng.usize(..12));
    for file in 0..12 {
        let mut documents: Vec<_> =
            (0..rng.usize(1..4)).map(|at| document(rng, &format!("{name}-{file}-{at}"))).collect();
        if file == place {
            documents.insert(rng.usize(..=documents.len()), target.take().unwrap());
        }
        let mut text = documents.join(["---\n", "---  \n", "--- # next\n"][rng.usize(..3)]);
        match rng.u8(..5) {
            0 => text.truncate(text.trim_end().len()),
            1 => text = format!("---\n{text}---\n"),
            2 => text = text.replace('\n', "\r\n"),
            _ => {}
        }
        chart = chart.template(&format!("{file}.yaml"), text);
    }
    chart
}

/// What the chart decides of its ConfigMaps.
fn installed(cluster: &Cluster, namespace: &str, name: &str) -> BTreeMap<String, Value> {
    let content = |map: Value| {
        let metadata = &map["metadata"];
        let notes = with(metadata["annotations"].clone(), json!({"meta.helm.sh/release-namespace": null}));
        (
            text(&metadata["name"]).to_owned(),
            json!({"data": map["data"], "labels": metadata["labels"], "annotations": notes}),
        )
    };
    let all = cluster.list(&format!("ConfigMap {namespace}")).into_iter().map(content);
    all.filter(|(own, _)| own.starts_with(&format!("{name}-"))).collect()
}

fn only_the_named_fields_change(node: &Node, name: &str, helm: &str) {
    let seed = std::env::var("MANIFESTD_UNTOUCHED_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (cluster, target) = (&node.cluster, format!("{name}-target"));
    let mut rng = Rng::with_seed(seed);
    // Deploys `chart` both ways. They differ in one key of the target.
    let compare = |chart: &Chart, declared: &[Value], key: &str, value: &str| {
        put(node, name, declared);
        let archive = node.dir.write(format!("{name}.tgz"), chart.archive());
        let mut plain = cluster.command(&tools::helm_at(helm));
        run(plain.args(["upgrade", "--install", "--create-namespace", "-n", name, name]).arg(archive))
            .success();
        let (actual, mut expected) = (installed(cluster, "default", name), installed(cluster, name, name));
        expected.get_mut(&target).unwrap()["data"][key] = value.into();
        for (object, content) in &expected {
            assert_eq!(actual.get(object), Some(content), "{object}, with seed {seed} and Helm {helm}");
        }
        assert_eq!(actual.len(), expected.len());
    };

    let chart = random_chart(&mut rng, name);
    let edit =
        json!({"target": {"kind": "ConfigMap", "name": target}, "merge": {"data": {"edited": "patch"}}});
    compare(&chart, &patched(&helm_chart(name, &chart), &[edit]), "edited", "patch");

    cluster.patch_as("operator", &cm(&target), json!({"data": {"kept": "live"}}));
    let chart = chart.template("more.yaml", document(&mut rng, &format!("{name}-more")));
    compare(&chart, &[helm_chart(name, &chart)], "kept", "live");
    assert_eq!(revisions(cluster, name), ["superseded", "deployed"]);
}

#[test]
fn helm3() {
    with_agent(0, |node, name| only_the_named_fields_change(node, name, tools::HELM_3));
}

#[test]
fn helm4_1() {
    let node = node_with(&Cluster::start(), tools::HELM_4_1);
    node.start(&[]);
    only_the_named_fields_change(&node, "app", tools::HELM_4_1);
}

#[test]
fn helm4() {
    with_agent(1, |node, name| only_the_named_fields_change(node, name, tools::HELM_4));
}
