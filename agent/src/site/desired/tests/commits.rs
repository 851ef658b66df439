use super::*;

#[test]
fn a_file_that_was_gone_for_a_moment_is_still_held() {
    let mut site = patched_site();
    set(&mut site, VENDOR, "dns.yaml", None);
    site.settle(true);
    put(&mut site, VENDOR, "dns.yaml", &[map("renamed", "a b")]);
    assert_eq!(shown(&site, "dns.yaml"), ("A B c".into(), true));
}

#[test]
fn what_is_taken_away_counts_until_the_deploy_is_over() {
    let mut site = patched_site();
    put(&mut site, OPERATOR, "dns.yaml", &[map("dns", "a b mine")]);
    for (gone, before, after) in [("dns.yaml", "A B mine", "A B c"), ("p.yaml", "A B c", "a b c")] {
        set(&mut site, OPERATOR, gone, None);
        site.settle(false);
        assert_eq!(shown(&site, "dns.yaml").0, before);
        site.settle(true);
        assert_eq!(shown(&site, "dns.yaml").0, after);
    }
}

#[test]
fn a_layer_that_cannot_be_read_keeps_its_patches_shadows_and_skips() {
    let unreadable = Directory { failure: Some("it cannot be read".into()), ..Directory::default() };
    let (unmounted, unbound) = (empty_directory(2, 1), empty_directory(1, 2));
    for blind in [unreadable, unmounted, unbound, empty_directory(1, 1)] {
        let mut site = patched_site();
        site.set_directory(OPERATOR, directory(&["off.yaml"]));
        set(&mut site, VENDOR, "fork.yaml", Some(&[map("fork", "theirs")]));
        put(&mut site, OPERATOR, "fork.yaml", &[map("fork", "mine")]);
        ["p.yaml", "fork.yaml"].into_iter().for_each(|path| set(&mut site, OPERATOR, path, None));
        site.set_directory(OPERATOR, blind.into());
        set(&mut site, VENDOR, "dns.yaml", Some(&[map("dns", "a b new")]));
        site.settle(true);
        assert_eq!([shown(&site, "dns.yaml").0, shown(&site, "fork.yaml").0], ["A B new", "mine"]);
        assert!(site.layout().skipped_by(&"off.yaml".into()).is_some());
    }
}

#[test]
fn a_wipe_and_refill_in_any_order_never_shows_another_form() {
    let mut random = fastrand::Rng::with_seed(3);
    let files = [
        ("p.yaml", vec![patch("one", "dns", "a", "A"), patch("two", "dns", "A", "AA")]),
        ("q.yaml", vec![patch("one", "web", "w", "W")]),
        ("dns.yaml", vec![map("dns", "a mine")]),
        ("web.yaml", vec![map("web", "w")]),
    ];
    for _ in 0..50 {
        let mut site = site();
        set(&mut site, VENDOR, "dns.yaml", Some(&[map("dns", "a theirs")]));
        files.iter().for_each(|(path, documents)| set(&mut site, OPERATOR, path, Some(documents)));
        site.settle(true);
        let id = site.revision().id();
        let mut steps = [0, 0, 1, 1, 2, 2, 3, 3];
        random.shuffle(&mut steps);
        let mut is_there = [true; 4];
        for file in steps {
            is_there[file] ^= true;
            set(&mut site, OPERATOR, files[file].0, is_there[file].then_some(&files[file].1));
            site.settle(false);
            assert_eq!(shown(&site, "dns.yaml"), ("AA mine".into(), false), "{steps:?}");
            assert!(!is_there[3] || shown(&site, "web.yaml") == ("W".into(), false), "{steps:?}");
        }
        site.settle(true);
        assert_eq!(site.revision().id(), id);
    }
}

#[test]
fn a_vanished_patch_counts_for_new_content_unless_another_takes_its_place() {
    let moved = [patch("one", "dns", "a", "1"), patch("two", "dns", "b", "2")];
    for (other_file, before, after) in [
        (&[][..], "A B new", "a b new"),
        (&moved, "1 2 new", "1 2 new"),
        (&[patch("three", "dns", "new", "3")], "A B c", "a b 3"),
    ] {
        let mut site = patched_site();
        site.settle(true);
        set(&mut site, OPERATOR, "p.yaml", None);
        set(&mut site, OPERATOR, "q.yaml", Some(other_file));
        put(&mut site, VENDOR, "dns.yaml", &[map("dns", "a b new")]);
        assert_eq!(shown(&site, "dns.yaml"), (before.into(), false));
        site.settle(true);
        assert_eq!(shown(&site, "dns.yaml"), (after.into(), false));
    }
}

#[test]
fn a_commit_carries_over_what_is_in_doubt_in_any_layer() {
    let mounted = Folder { device: 2, inode: 1, is_mount: true, is_empty: false };
    let bound = Folder { device: 1, inode: 5, is_mount: false, is_empty: false };
    let bare = Folder { inode: 6, is_empty: true, ..bound };
    let ignoring = Directory { ignored: ["site".into()].into(), ..with_folder(bound) };
    let blank = || {
        Text::read(
            Content::Whole { bytes: vec![], settles_at: Instant::now(), is_skipped: false },
            &"x".into(),
            &Default::default(),
            &reading(),
        )
    };
    for rank in [VENDOR, OPERATOR] {
        for (then, now, text, is_carried) in [
            (mounted, with_folder(bare), None, true),
            (mounted, with_folder(bound), None, true),
            (bound, with_folder(bare), None, true),
            (bound, ignoring.clone(), None, true),
            (bound, with_folder(bound), Some(blank()), true),
            (bound, with_folder(Folder { is_empty: true, ..bound }), None, false),
            (mounted, with_folder(Folder { device: 3, ..mounted }), None, false),
        ] {
            let mut site = site();
            site.set_directory(rank, with_folder(then).into());
            set(&mut site, rank, "site/p.yaml", Some(&[patch("one", "dns", "a", "A")]));
            set(&mut site, VENDOR, "dns.yaml", Some(&[map("dns", "a")]));
            site.settle(true);
            let id = site.revision().id();
            site.set_text(rank, &"site/p.yaml".into(), text);
            site.set_directory(rank, now.clone().into());
            site.settle(true);
            assert_eq!(shown(&site, "dns.yaml").0 == "A", is_carried, "{then:?} to {now:?}");
            assert_eq!(site.revision().id() == id, is_carried, "{then:?} to {now:?}");
        }
    }
}

#[test]
fn a_mark_that_is_gone_counts_until_the_commit() {
    let mut site = site();
    site.set_directory(OPERATOR, directory(&["off.yaml"]));
    site.set_directory(OPERATOR, directory(&[]));
    for is_commit in [false, true] {
        site.settle(is_commit);
        assert_eq!(site.layout().skipped_by(&"off.yaml".into()).is_none(), is_commit);
    }
}

#[test]
fn a_change_of_a_file_with_depends_on_waits_for_the_commit() {
    let app = |text| {
        let mut app = map("app", text);
        app["metadata"]["annotations"] = json!({"manifestd.io/depends-on": "addon/migrate"});
        [app]
    };
    let mut site = site();
    for (path, documents, before, after) in [
        ("app.yaml", app("1"), "", "1"),
        ("app.yaml", app("2"), "1", "2"),
        ("p.yaml", [patch("one", "app", "2", "3")], "2", "3"),
    ] {
        put(&mut site, OPERATOR, path, &documents);
        assert!(shown(&site, "app.yaml").0 == before && site.file(&"app.yaml".into()).unwrap().awaits_commit);
        site.settle(true);
        assert!(shown(&site, "app.yaml").0 == after && site.oldest_change().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_has_waited_too_long_is_committed_alone() {
    let mut site = patched_site();
    put(&mut site, OPERATOR, "dns.yaml", &[map("dns", "a b mine")]);
    site.settle(true);
    set(&mut site, OPERATOR, "dns.yaml", None);
    let first = Instant::now();
    tokio::time::advance(crate::runtime::LONGEST_WAIT).await;
    set(&mut site, OPERATOR, "p.yaml", None);
    site.settle(false);
    site.commit_some(|since| since <= first);
    assert_eq!(shown(&site, "dns.yaml").0, "A B c");
    assert_eq!(Vec::from_iter(site.revision().layers[OPERATOR].files.keys()), [&"p.yaml".into()]);
}

#[test]
fn a_patch_that_is_carried_over_counts_for_a_target_that_comes_later() {
    let mut site = site();
    put(&mut site, OPERATOR, "p.yaml", &[patch("one", "absent", "a", "A")]);
    set(&mut site, OPERATOR, "p.yaml", None);
    site.set_directory(OPERATOR, empty_directory(1, 1).into());
    site.settle(true);
    put(&mut site, VENDOR, "late.yaml", &[map("absent", "a")]);
    assert_eq!(shown(&site, "late.yaml"), ("A".into(), false));
}

/// Where no patch lapses, the way there leaves no trace.
#[test]
fn any_sequence_of_edits_ends_like_a_fresh_start() {
    let (mut random, mut compared) = (fastrand::Rng::with_seed(12), 0);
    for _ in 0..10 {
        let (mut site, mut files) = (site(), std::collections::BTreeMap::new());
        for _ in 0..30 {
            let (rank, path) = (random.usize(..2), format!("{}.yaml", random.u8(..3)));
            let pick = |random: &mut fastrand::Rng, words: [&'static str; 2]| words[random.usize(..2)];
            let document = |number| match random.u8(..3) {
                0 => patch(
                    &format!("p{number}"),
                    pick(&mut random, ["x", "y"]),
                    "a",
                    pick(&mut random, ["a+", "-a"]),
                ),
                _ => map(pick(&mut random, ["x", "y"]), pick(&mut random, ["a", "a b"])),
            };
            let documents: Vec<_> =
                (0..files.len() % 3 + usize::from(rank == VENDOR)).map(document).collect();
            set(&mut site, rank, &path, (!documents.is_empty()).then_some(&documents));
            files.insert((rank, path), documents);
            site.settle(false);
            site.settle(true);

            let mut fresh = self::site();
            for ((rank, path), documents) in files.iter().filter(|(_, documents)| !documents.is_empty()) {
                set(&mut fresh, *rank, path, Some(documents));
            }
            fresh.settle(true);
            let paths = |site: &Site| site.files().map(|(path, _)| path.to_string()).collect::<BTreeSet<_>>();
            assert_eq!(paths(&site), paths(&fresh));
            assert_eq!(site.revision().id(), fresh.revision().id());
            assert!(paths(&site).iter().all(|path| faults(&site, path) == faults(&fresh, path)));
            if paths(&site).iter().all(|path| faults(&site, path) == 0) {
                compared += 1;
                assert!(paths(&site).iter().all(|path| shown(&site, path) == shown(&fresh, path)));
            }
        }
    }
    assert!(compared > 50, "{compared}");
}
