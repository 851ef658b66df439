//! Feeds arbitrary bytes to the agent's own parsers, with a target for each. Those of `spec.set` are private to the
//! agent, so their source is included.

#[path = "../../agent/src/helm/values/set.rs"]
mod set;
#[path = "../../agent/src/helm/values/syntax.rs"]
mod syntax;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use manifestd_manifest::variables::{Filler, Values, VariableValue};
use manifestd_manifest::{self as manifest, patch};

/// The key of the seeds in `inputs/sops`.
static KEYS: LazyLock<manifest::Keys> = LazyLock::new(|| {
    let mut keys = manifest::Keys::default();
    keys.add("test.key".as_ref(), Ok(include_bytes!("../inputs/sops/test.key")));
    keys
});

fn variables() -> Values {
    BTreeMap::from([("A".into(), VariableValue::plain("a: [b]"))])
}

pub fn manifests(bytes: &[u8]) {
    Filler::new(&variables()).text(bytes);
    manifest::variables::declared_in(bytes, None).ok();
    if let Ok(parsed) = Filler::new(&variables()).parse(bytes) {
        parsed.objects.iter().for_each(assert_reads_back);
    }
}

pub fn sops(bytes: &[u8]) {
    let Ok(Some(file)) = manifest::Encrypted::find(bytes) else { return };
    for parsed in [Some(&*KEYS), None].map(|keys| file.open(keys, &mut Filler::new(&variables()))).into_iter().flatten() {
        parsed.objects.iter().for_each(assert_reads_back);
    }
}

/// Applies the patches in a file to the objects beside them.
pub fn patches(bytes: &[u8]) {
    let Ok(parsed) = Filler::new(&variables()).parse(bytes) else { return };
    let patches = parsed.objects.iter().filter_map(|it| patch::Patch::read(it, &"a.yaml".into()).ok());
    for patch in patches.take(4) {
        for mut object in parsed.objects.iter().take(8).map(manifest::Object::value) {
            patch.matches(&object, "default");
            patch.apply(&mut object).ok();
        }
    }
}

/// Each line is both a key and a string of `spec.set`.
pub fn set(bytes: &[u8]) {
    let mut values = serde_json::json!({});
    for line in String::from_utf8_lossy(bytes).lines().take(4) {
        if let Ok(path) = set::Path::parse(line) {
            assert_eq!(set::Path::parse(&path.to_string()).as_ref(), Ok(&path));
            path.make(&mut values).ok();
        }
        syntax::as_helm_controller(&line.into(), &Default::default()).ok();
        syntax::expand(line, &Default::default());
    }
}

fn assert_reads_back(object: &manifest::Object) {
    assert_eq!(object.value()["metadata"]["name"], *object.name);
    let again = manifest::parse(object.json.as_bytes()).expect("the output is readable");
    assert_eq!(again.objects.len(), 1);
    assert_eq!(again.objects[0].name, object.name);
    assert_eq!(again.objects[0].value()["v"], object.value()["v"]);
}
