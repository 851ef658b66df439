//! Feeds the manifest reader arbitrary bytes. The reader is private to the agent, so its source is included.

#![no_main]

#[path = "../../agent/src/digest.rs"]
mod digest;
#[path = "../../agent/src/manifest/mod.rs"]
mod manifest;
#[path = "../../agent/src/settings.rs"]
mod settings;
#[path = "../../agent/src/subject.rs"]
mod subject;

use std::collections::BTreeMap;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let vars = BTreeMap::from([("A".into(), "a: [b]".into())]);
    manifest::text(bytes, &vars);
    let Ok(parsed) = manifest::parse(bytes, &vars) else { return };
    for object in parsed.objects {
        assert_eq!(object.value()["metadata"]["name"], *object.name);
        // What was read is read the same a second time.
        let again = manifest::parse(object.json.as_bytes(), &BTreeMap::new()).expect("the output is readable");
        assert_eq!(again.objects.len(), 1);
        assert_eq!(again.objects[0].name, object.name);
        assert_eq!(again.objects[0].value()["v"], object.value()["v"]);
    }
});
