use std::collections::HashSet;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::manifest::object_of;
use crate::ownership::Claims;
use crate::runtime::{RetryClass, StatusReason};
use crate::subject::ChartName;

fn map(name: &str, value: &str) -> Object {
    object_of(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"k": value}}),
    )
    .unwrap()
}

fn id_of(object: &Object) -> ObjectId {
    Resource::config_maps().id_of(object)
}

fn applied(object: &Object) -> Entry {
    Entry { uid: Some("1".into()), digest: Some(object.digest), ..Entry::default() }
}

/// Plans `objects` for `me.yaml`, in a scene of words that each change one fact about the ConfigMap `x`.
fn steps<'a>(objects: &'a [Object], scene: &str, inventory: &mut Inventory) -> Vec<Step<'a>> {
    let has = |word: &str| scene.split(' ').any(|it| it == word);
    let (same, other, mut index) = (map("x", "1"), map("x", "2"), Index::default());
    let id = id_of(&same);
    let own = [
        ("applied", applied(&same)),
        ("outdated", applied(&other)),
        ("borrowed", Entry { borrowed: true, ..applied(&same) }),
    ];
    inventory.0.extend(own.into_iter().filter(|(word, _)| has(word)).map(|(_, entry)| (id.clone(), entry)));
    let rivals = [("file", Owner::File("z.yaml".into())), ("chart", Owner::Chart(ChartName::new("ns", "c")))];
    for (_, rival) in rivals.iter().filter(|(word, _)| has(word)) {
        let declared =
            Vec::from_iter((!has("dropped")).then(|| if has("differs") { &other } else { &same }).cloned());
        let tracked = Arc::new(Inventory(FromIterator::from_iter([(
            id.clone(),
            Entry {
                state: if has("dropped") {
                    State::Dropped { awaits: Default::default() }
                } else {
                    State::Declared
                },
                pending: has("pending"),
                ..applied(&same)
            },
        )])));
        index.set(
            rival,
            Claims {
                wants: crate::ownership::Wants::Known(declared.into()),
                tracked,
                is_wanted: true,
                ..Claims::default()
            },
        );
    }
    index.set(
        &rivals[1].1,
        Claims {
            inputs: Vec::from_iter(has("input").then(|| id.clone())),
            ..index.claims(&rivals[1].1).cloned().unwrap_or_default()
        },
    );
    let backoff = Backoff::after(
        None,
        Failure::retry(StatusReason::ApplyManifestFailed, "no"),
        same.digest,
        RetryClass::Invalid,
        &Default::default(),
    );
    let facts = Facts {
        owner: &Owner::File("me.yaml".into()),
        inventory,
        index: &index,
        kinds: &[(("v1", "ConfigMap"), Ok((!has("unserved")).then(Resource::config_maps)))].into(),
        backoffs: &has("failed").then(|| (id.clone(), backoff)).into_iter().collect(),
        suspicion: &|_| Some(if has("edited") { Suspicion::Changed } else { Suspicion::None }),
        is_blocked: &|_| has("blocked"),
        must_wait: &|_| has("behind"),
        drift: if has("off") { DriftMode::Off } else { DriftMode::Correct },
        now: Instant::now(),
        age: if has("fresh") { Duration::ZERO } else { MOVE_GRACE },
        has_settled: !has("fresh"),
        is_quiet: true,
        is_carried_over: false,
    };
    plan(&objects.iter().collect::<Vec<_>>(), &facts)
}

#[test]
fn each_scene_has_its_step() {
    for (scene, expected) in [
        ("", "Write"),
        ("applied", "InOrder"),
        ("outdated", "Write"),
        ("applied edited", "Check"),
        ("applied edited off", "InOrder"),
        ("unserved", "Fail"),
        ("unserved blocked", "Wait(Dependency)"),
        ("outdated blocked", "Wait(Dependency)"),
        ("applied edited blocked", "Check"),
        ("behind", "Wait(Order)"),
        ("failed", "BackOff"),
        ("failed edited", "Write"),
        ("outdated fresh", "Write"),
        ("outdated fresh input", "Wait(Settling)"),
        ("file", "Clash { may_forget: true"),
        ("file pending", "Clash { may_forget: false"),
        ("file fresh", "Wait(Move)"),
        ("file applied", "InOrder"),
        ("file dropped", "Write"),
        ("chart", "Write"),
        ("chart differs", "Clash { may_forget: true"),
        ("chart differs borrowed", "Clash { may_forget: false"),
        ("chart differs applied", "InOrder"),
        ("chart borrowed", "InOrder"),
        ("chart borrowed dropped", "Write"),
    ] {
        let action = format!("{:?}", steps(&[map("x", "1")], scene, &mut Inventory::default())[0].action);
        assert!(action.starts_with(expected), "{scene}: {action}");
        let keeper = if scene.starts_with("file") { "clash: z.yaml" } else { "clash: helmchart/ns/c" };
        assert_eq!(action.contains(keeper), expected.starts_with("Clash"), "{scene}: {action}");
        assert_eq!(action.contains("inherits: true"), scene == "chart borrowed dropped", "{scene}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]
    #[test]
    fn what_is_written_is_on_record_first_and_nobody_elses(
        declared in prop::collection::vec(("[xy]", "[12]"), 0..4),
        scene in prop::sample::subsequence(&["outdated", "borrowed", "file", "chart", "dropped", "differs", "edited", "failed", "fresh"][..], 0..6),
    ) {
        let objects: Vec<_> = declared.iter().map(|(name, value)| map(name, value)).collect();
        let mut inventory = Inventory::default();
        let steps = steps(&objects, &scene.join(" "), &mut inventory);
        let was_held = inventory.0.contains_key(&id_of(&map("x", "1")));
        write_ahead(&steps, &mut inventory);
        let written: Vec<_> = steps.iter().filter(|step| matches!(step.action, Action::Write(_))).map(|step| &step.id).collect();
        prop_assert_eq!(written.iter().collect::<HashSet<_>>().len(), written.len());
        for id in written {
            prop_assert!(inventory.0[id].pending && !inventory.0[id].is_dropped());
            prop_assert!(&*id.name != "x" || was_held || !scene.contains(&"file") || scene.contains(&"dropped"));
        }
        mark_dropped(&objects, &mut inventory);
        prop_assert!(inventory.0.iter().all(|(id, entry)| entry.is_dropped() != objects.iter().any(|it| id_of(it) == *id)));
    }
}
