use manifestd_manifest::ObjectId;

use crate::fixtures::*;

const FAILED: Reading = Reading::Undeployed(Attempt::Failed);

fn helm_chart(chart: &str) -> ObjectId {
    ObjectId::of_chart(&name(chart))
}

#[test]
fn a_reading_counts_only_for_the_inputs_that_its_pass_saw() {
    let (mut index, chart) = (Index::complete(), name("c"));
    index.add_chart(&chart);
    let ticket = index.ticket(&chart).unwrap();
    index.note_change(&chart);
    index.set_reading(&chart, ticket, Reading::Current);
    assert_eq!(index.reading(&chart), Some(Reading::Unread));
    index.set_reading(&chart, ticket, Reading::Undeployed(Attempt::Marked));
    assert_eq!(index.reading(&chart), Some(Reading::Undeployed(Attempt::UnderWay)));
}

#[test]
fn a_ledger_that_shows_a_write_voids_the_reading_before_any_watch_does() {
    let (mut index, chart) = (Index::complete(), name("c"));
    index.set(&own_file(), having(&[helm_chart("c")]));
    assert_eq!(index.reading(&chart), Some(Reading::Unread));
    for claims in [having(&[config("c")]), Claims::none()] {
        read(&mut index, &chart, having(&[]), Reading::Current);
        index.take_news();
        index.set(&other_file(), claims);
        assert_eq!(index.reading(&chart), Some(Reading::Unread));
        assert!(index.take_news().concerned.contains(&(&chart).into()));
    }
}

#[test]
fn a_failure_wakes_the_changes_that_it_holds_and_is_not_marked_before_they_have_recorded_it() {
    let (chart, asker) = (name("other"), other_chart());
    let suspended = Claims { leaving: [map("x")].into(), ..having(&[map("x")]) };
    for claims in [dropping(&[map("x")]), suspended] {
        let mut index = Index::complete();
        index.set(&own_file(), claims.clone());
        index.take_news();
        read(&mut index, &chart, having(&[]), FAILED);
        assert!(index.take_news().concerned.contains(&own_file()));
        assert!(!index.has_recorded(&chart, &asker));
        read(&mut index, &chart, having(&[]), Reading::Undeployed(Attempt::Marked));
        assert_eq!(index.reading(&chart), Some(FAILED));

        let mut tracked = Inventory::clone(&claims.tracked);
        tracked.0.values_mut().for_each(|entry| entry.hold_for(&chart));
        index.set(&own_file(), Claims { tracked: tracked.into(), ..claims });
        assert!(index.has_recorded(&chart, &asker));
    }
}

#[test]
fn a_mark_waits_for_the_commit_on_a_server_that_gets_the_failed_change_late() {
    const MARKED: Reading = Reading::Undeployed(Attempt::Marked);
    let (mut index, chart, id) = (Index::complete(), name("other"), helm_chart("other"));
    let entry = Entry { digest: Some(object(&id).digest), ..applied() };
    let tracked = std::sync::Arc::new(Inventory([(id.clone(), entry)].into()));
    index.set(&other_file(), Claims { tracked: tracked.clone(), ..Claims::none() });
    read(&mut index, &chart, having(&[]), MARKED);
    assert_eq!(index.reading(&chart), Some(MARKED));

    index.set(&other_file(), Claims { tracked, ..having(&[id]) });
    assert_eq!(index.reading(&chart), Some(FAILED));
    read(&mut index, &chart, having(&[]), MARKED);
    assert_eq!(index.reading(&chart), Some(FAILED));
    index.note_commit(&chart);
    read(&mut index, &chart, having(&[]), MARKED);
    assert_eq!(index.reading(&chart), Some(MARKED));
}

#[test]
fn a_release_that_is_behind_records_a_failure_for_whatever_it_will_drop() {
    let (mut index, failed) = (Index::complete(), name("other"));
    read(&mut index, &failed, having(&[]), FAILED);
    read(&mut index, &name("own"), having(&[map("x")]), FAILED);
    assert!(!index.has_recorded(&failed, &other_chart()));
    index.set_awaits(&name("own"), [failed.clone()].into());
    assert!(index.has_recorded(&failed, &other_chart()));

    read(&mut index, &failed, having(&[]), Reading::Undeployed(Attempt::Marked));
    read(&mut index, &name("own"), dropping(&[map("x")]), Reading::Current);
    let verdict = decide(&release().index(|it| *it = index).case());
    assert!(matches!(verdict, Verdict::Hold(Hold::MightBeWanted(owner, _)) if owner == other_chart()));
}

#[test]
fn deleting_runs_against_depends_on_and_never_in_a_circle() {
    let depending = |addon: &str, on: &[&str], claims: Claims| Claims {
        addon: Some(addon.into()),
        depends_on: on.iter().map(|it| it.parse().unwrap()).collect(),
        ..claims
    };
    let awaited = |index: &Index, who: Owner| {
        index.going_dependents(&who).into_iter().map(|(_, id, _)| id).collect::<Vec<_>>()
    };
    let mut index = Index::complete();
    index.set(&own_file(), depending("own", &[], dropping(&[helm_chart("own")])));
    index.set(&other_file(), depending("other", &["addon/own"], dropping(&[widget(), claim()])));
    assert_eq!(awaited(&index, own_file()), [widget()]);
    assert_eq!(awaited(&index, own_chart()), [widget()]);
    assert_eq!(awaited(&index, other_file()), []);

    index.set(&own_file(), depending("own", &["addon/other"], dropping(&[map("x")])));
    assert_eq!(awaited(&index, own_file()), []);
    assert_eq!(awaited(&index, other_file()), []);

    let kept = Claims { keeps_all: true, ..dropping(&[widget()]) };
    index.set(&other_file(), depending("other", &["helmchart/ns/own"], kept));
    let with_its_chart = dropping(&[helm_chart("own"), map("x")]);
    index.set(&own_file(), depending("own", &["helmchart/ns/own"], with_its_chart));
    assert_eq!(awaited(&index, own_chart()), [map("x")]);
}

#[test]
fn only_one_file_takes_from_a_chart_that_is_leaving_and_not_while_helm_may_run() {
    let wanting = || Claims { tracked: Default::default(), applies_here: true, ..having(&[map("x")]) };
    let mut index = Index::complete();
    index.set(&Owner::File("gone.yaml".into()), dropping(&[helm_chart("own")]));
    index.set(&other_file(), wanting());
    index.set(&own_file(), wanting());
    let mut changed = object(&map("x")).value();
    changed["metadata"]["labels"] = serde_json::json!({"a": "1"});
    let theirs = manifestd_manifest::object_of(&changed).unwrap();
    read(
        &mut index,
        &name("own"),
        Claims { wants: Wants::Known([theirs].into()), ..having(&[map("x")]) },
        Reading::Current,
    );
    changed["metadata"]["labels"]["a"] = "2".into();
    let ours = manifestd_manifest::object_of(&changed).unwrap();
    let access = |index: &Index, who| index.access(&who, &map("x"), Some(&ours), None);

    assert_eq!(access(&index, other_file()), WriteAccess::TakeWhenQuiet(own_chart()));
    assert_eq!(access(&index, own_file()), WriteAccess::Clash(other_file(), Dispute::Declared));
    index.note_change(&name("own"));
    assert_eq!(access(&index, other_file()), WriteAccess::Undecided(own_chart()));
}
