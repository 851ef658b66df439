use std::collections::BTreeMap;

use super::bundle::Files;
use super::*;
use crate::variables::{Filler, Values, VariableValue};

type Layer = BTreeMap<String, String>;

/// A path that ends in a slash stands for that folder's kustomization.
fn layer(files: &[(&str, &str)]) -> Layer {
    let path = |path: &str| match path.strip_suffix('/') {
        Some(folder) => inputs::join(folder, FILE_NAMES[0]),
        None => path.into(),
    };
    files.iter().map(|(name, text)| (path(name), (*text).into())).collect()
}

fn pack(layer: &Layer, folder: &str) -> Vec<u8> {
    let inputs = Inputs::of(folder, &mut Files(layer));
    let files = inputs.files.keys().map(|path| (path.as_str(), layer[path].clone().into_bytes())).collect();
    Bundle::pack(&inputs, &files)
}

#[test]
fn every_field_that_names_a_file_is_followed() {
    let kustomization = "
resources: [r.yaml, ../base]
Components: [./part/]
crds: [crd.json]
configurations: [conf.yaml]
openapi: {path: api.json}
namespace: %{NAMESPACE}%
patches: [{path: p1.yaml}, {patch: 'inline: yes'}]
patchesJson6902: [{path: p2.yaml}]
patchesStrategicMerge: [p3.yaml, \"kind: Inline\\nmetadata: {}\"]
replacements: [{path: p4.yaml}]
configMapGenerator: [{files: [key=d1.txt, d2.txt], envs: [.env]}]
secretGenerator: [{env: s.env}]
transformers: [../plugins, \"apiVersion: builtin\\nkind: PatchTransformer\\npath: p5.yaml\"]";
    let leaves = "r.yaml crd.json conf.yaml api.json p1.yaml p2.yaml p3.yaml p4.yaml p5.yaml p6.yaml d1.txt d2.txt .env s.env";
    let mut files = layer(&[
        ("app/", kustomization),
        ("app/part/", "kind: Component"),
        ("base/Kustomization", "bases: [../app/r.yaml]"),
        ("plugins/", "resources: [patch.yaml]"),
        // Its path starts from the folder that runs it.
        ("plugins/patch.yaml", "apiVersion: builtin\nkind: PatchTransformer\npath: p6.yaml"),
    ]);
    files.extend(leaves.split(' ').map(|name| (format!("app/{name}"), "#".into())));
    let expected: Vec<_> = files.keys().cloned().collect();
    files.insert("app/unlisted.yaml".into(), "#".into());

    let inputs = Inputs::of("app", &mut Files(&files));
    assert_eq!(inputs.fault, None);
    assert_eq!(inputs.files.keys().cloned().collect::<Vec<_>>(), expected);
    assert_eq!(inputs.files["app/s.env"], Role::SecretData);
}

#[test]
fn what_a_build_cannot_do_is_refused_by_name() {
    for (kustomization, expected) in [
        ("resources: ['https://u:hunter2@example.com/a.yaml?t=hunter2']", "example.com/a.yaml is remote"),
        ("resources: [github.com/org/repo/dir]", "github.com/org/repo/dir is remote"),
        ("bases: ['git@example.com:org/repo']", "example.com:org/repo is remote"),
        ("components: ['example.com/org/repo//dir?ref=v1']", "example.com/org/repo//dir is remote"),
        ("patches: [{path: 'http://example.com/p.yaml'}]", "http://example.com/p.yaml is remote"),
        ("resources: [../../a.yaml]", "../../a.yaml lies outside the layer"),
        ("configMapGenerator: [{files: [/srv/a]}]", "/srv/a lies outside the layer"),
        ("resources: [b.yaml]", "b.yaml does not exist"),
        ("resources: [../plain]", "../plain has no kustomization.yaml"),
        ("resources: ['%{SITE}%.yaml']", "a path has a variable in it"),
        ("helmCharts: [{name: a}]", "it asks for a Helm chart"),
        ("generators: ['{apiVersion: viaduct.ai/v1, kind: ksops}']", "ksops is a plugin"),
        ("resources: [", "line "),
    ] {
        let files = layer(&[("app/", kustomization), ("plain/a.yaml", "#")]);
        let fault = Inputs::of("app", &mut Files(&files)).fault.unwrap();
        assert!(fault.starts_with(&format!("kustomization.yaml: {expected}")), "{fault}");
        assert!(!fault.contains("hunter2"), "{fault}");
    }
}

#[test]
fn a_folder_is_an_addon_unless_another_has_it() {
    for (files, expected) in [
        (&[("a/", "{}"), ("b/", "{}")][..], &["a", "b"][..]),
        (&[("base/", "{}"), ("a/", "resources: [../base]"), ("b/", "resources: [../base]")], &["a", "b"]),
        (&[("base/", "{}"), ("a/", "resources: [missing, ../base]")], &["a"]),
        (&[("base/", "{}"), ("a/", "resources: [../base\nnamespace: a")], &["a"]),
        (&[("/", "resources: [a]"), ("a/", "{}"), ("unlisted/", "{}")], &[""]),
        (&[("part/", "kind: Component")], &[]),
        (&[("a/", "resources: [../b]"), ("b/", "resources: [../a]")], &["a", "b"]),
    ] {
        let layer = layer(files);
        let all: Vec<_> = files
            .iter()
            .map(|(folder, _)| Inputs::of(folder.trim_end_matches('/'), &mut Files(&layer)))
            .collect();
        let found: Vec<_> = addons(&all).into_iter().map(|it| it.folder.as_str()).collect();
        assert_eq!(found, expected, "{files:?}");
    }
}

#[test]
fn an_object_of_flux_is_no_kustomization() {
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}\n";
    assert!(!is_kustomization(flux.as_bytes()));
    assert!(!is_kustomization(format!("{flux}spec: [").as_bytes()));
    for text in ["", "resources: []", "resources: [", &flux.replace("toolkit.fluxcd.io", "config.k8s.io")] {
        assert!(is_kustomization(text.as_bytes()), "{text}");
    }
}

#[test]
fn a_bundle_is_the_same_wherever_its_folder_lies() {
    let files = [("prod/", "resources: [../base]"), ("base/", "resources: [a.yaml]"), ("base/a.yaml", "#")];
    let near = layer(&files);
    let far = near.iter().map(|(path, text)| (format!("apps/shop/{path}"), text.clone())).collect();
    let bytes = pack(&near, "prod");
    assert_eq!(bytes, pack(&far, "apps/shop/prod"));

    let parts = Bundle::unpack(&bytes).unwrap().parts(&"apps/shop/prod".into());
    assert!(
        parts.contains(&"apps/shop/base".into()) && parts.contains(&"apps/shop/prod".into()),
        "{parts:?}"
    );
    assert!((0..bytes.len() - 1).all(|length| Bundle::unpack(&bytes[..length]).is_none()));
    let leaving = String::from_utf8(bytes).unwrap().replace("base/a.yaml", "../a.yaml");
    assert!(Bundle::unpack(leaving.as_bytes()).is_none());
}

#[test]
fn variables_are_filled_before_the_build_and_an_empty_file_is_not_believed() {
    let prepare = |resource: &str| {
        let kustomization = "namespace: %{A}%\nresources: [a.yaml]\nconfigMapGenerator: [{files: [b, c]}]";
        let bytes =
            pack(&layer(&[("/", kustomization), ("a.yaml", resource), ("b", "%{A}% %%{A}%"), ("c", "")]), "");
        let values = Values::from([("A".into(), VariableValue::plain("shop"))]);
        Prepared::of(&Bundle::unpack(&bytes).unwrap(), None, &mut Filler::new(&values))
    };
    let prepared = prepare("#").unwrap();
    assert!(prepared.files["kustomization.yaml"].bytes.starts_with(b"namespace: shop\n"));
    assert_eq!(prepared.files["b"].bytes, b"shop %{A}%");
    assert!(prepare("\n").err().unwrap().message.starts_with("a.yaml: it is empty"));
}

#[test]
fn a_broken_build_covers_the_names_that_it_would_give() {
    let files = layer(&[
        ("prod/", "namePrefix: prod-\nresources: [../base, missing.yaml]"),
        ("base/", "nameSuffix: -v2\nconfigMapGenerator: [{name: settings}]"),
    ]);
    let bytes = pack(&files, "prod");
    let mentions = Bundle::unpack(&bytes).unwrap().mentions(&String::from_utf8_lossy(&bytes));
    for (name, expected) in
        [("prod-settings-v2", true), ("prod-settings-v2-5g9k2mt8bc", true), ("prod-other-v2", false)]
    {
        assert_eq!(mentions.has(name), expected, "{name}");
    }
}
