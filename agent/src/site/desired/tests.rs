use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::settings::Settings;
use crate::site::kustomize::KustomizeProcess;
use crate::site::source::{Content, Directory, Folder, Layer};

const VENDOR: usize = 0;
const OPERATOR: usize = 1;

fn reading() -> Reading {
    let settings = Settings::default();
    Reading::of(&settings, Arc::new(KustomizeProcess::of_command(&settings)))
}

fn site() -> Site {
    let mut site = Site::new(Layer::all(&Settings::default()));
    [VENDOR, OPERATOR].into_iter().for_each(|rank| site.set_directory(rank, directory(&[])));
    site
}

fn directory(skips: &[&str]) -> Arc<Directory> {
    let skips = skips.iter().map(ToString::to_string).collect();
    let mut directory = Directory { has_entries: true, skips, ..empty_directory(1, 1) };
    directory.folders.values_mut().for_each(|folder| folder.is_empty = false);
    directory.into()
}

fn empty_directory(device: u64, inode: u64) -> Directory {
    let folders = [(String::new(), Folder { device, inode, is_mount: false, is_empty: true })].into();
    Directory { devices: [(String::new(), device)].into(), folders, ..Directory::default() }
}

/// With the folder `site`.
fn with_folder(folder: Folder) -> Directory {
    let mut directory = Arc::unwrap_or_clone(directory(&[]));
    directory.devices.insert("site".into(), folder.device);
    directory.folders.insert("site".into(), folder);
    directory
}

fn set(site: &mut Site, rank: usize, path: &str, documents: Option<&[Value]>) {
    let text = documents.map(|documents| {
        let bytes = documents.iter().map(|it| format!("---\n{it}\n")).collect::<String>().into();
        let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
        Text::read(content, &path.into(), &site.layout().0[rank].0.id, &reading())
    });
    site.set_text(rank, &path.into(), text);
}

/// Returns the paths that changed.
fn put(site: &mut Site, rank: usize, path: &str, documents: &[Value]) -> Vec<String> {
    set(site, rank, path, Some(documents));
    site.settle(false).files.iter().map(|(path, _)| path.to_string()).collect()
}

fn map(name: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}})
}

fn patch(name: &str, target: &str, find: &str, replace: &str) -> Value {
    json!({"apiVersion": "manifestd.io/v1", "kind": "Patch", "metadata": {"name": name}, "spec": {
        "target": {"kind": "ConfigMap", "name": target},
        "text": [{"path": "/data/text", "find": find, "replace": replace}]}})
}

/// The texts that are in force, and whether newer ones are held.
fn shown(site: &Site, path: &str) -> (String, bool) {
    let file = site.file(&path.into()).unwrap();
    let objects = file.revision.iter().flat_map(|revision| revision.objects.iter());
    let texts: Vec<_> = objects.map(|it| it.value()["data"]["text"].as_str().unwrap().to_owned()).collect();
    (texts.join(","), matches!(file.condition, Condition::Held(_)))
}

fn faults(site: &Site, path: &str) -> usize {
    site.file(&path.into()).unwrap().findings.iter().filter_map(PatchFinding::fault).count()
}

fn patched_site() -> Site {
    let mut site = site();
    set(&mut site, OPERATOR, "p.yaml", Some(&[patch("one", "dns", "a", "A"), patch("two", "dns", "b", "B")]));
    put(&mut site, VENDOR, "dns.yaml", &[map("dns", "a b c")]);
    assert_eq!(shown(&site, "dns.yaml"), ("A B c".into(), false));
    site
}

#[test]
fn new_content_that_a_patch_does_not_fit_is_held() {
    for content in [map("dns", "x b"), map("dns", "a a b"), map("renamed", "a b")] {
        let mut site = patched_site();
        put(&mut site, VENDOR, "dns.yaml", &[content]);
        assert_eq!(shown(&site, "dns.yaml"), ("A B c".into(), true));
        assert!(faults(&site, "p.yaml") > 0);
        put(&mut site, VENDOR, "dns.yaml", &[map("dns", "b a")]);
        assert_eq!((shown(&site, "dns.yaml"), faults(&site, "p.yaml")), (("B A".into(), false), 0));
    }
}

#[test]
fn a_file_that_was_gone_for_a_moment_is_still_held() {
    let mut site = patched_site();
    set(&mut site, VENDOR, "dns.yaml", None);
    site.settle(true);
    put(&mut site, VENDOR, "dns.yaml", &[map("renamed", "a b")]);
    assert_eq!(shown(&site, "dns.yaml"), ("A B c".into(), true));
}

#[test]
fn a_bad_version_of_a_patch_changes_nothing_and_fails_alone() {
    for bad in [patch("one", "dns", "x", "X"), patch("one", "typo", "a", "X")] {
        let mut site = patched_site();
        put(&mut site, OPERATOR, "p.yaml", &[bad, patch("two", "dns", "b", "BB")]);
        assert_eq!((shown(&site, "dns.yaml"), faults(&site, "p.yaml")), (("A BB c".into(), false), 1));
    }
    for bad in [patch("renamed", "typo", "a", "X"), json!({"kind": "Patch"})] {
        let mut site = patched_site();
        put(&mut site, OPERATOR, "p.yaml", &[bad]);
        site.settle(true);
        assert_eq!(shown(&site, "dns.yaml"), ("A B c".into(), false));
    }
}

#[test]
fn without_good_content_nothing_unpatched_is_in_force() {
    let invalid = json!({"apiVersion": "manifestd.io/v1", "kind": "Patch", "metadata": {"name": "p"},
        "spec": {"target": {"kind": "ConfigMap", "name": "dns"}, "merg": {}}});
    for bad in [patch("one", "dns", "x", "X"), invalid] {
        let mut site = site();
        set(&mut site, OPERATOR, "p.yaml", Some(&[bad]));
        set(&mut site, VENDOR, "other.yaml", Some(&[map("other", "o")]));
        put(&mut site, VENDOR, "dns.yaml", &[map("dns", "a")]);
        assert_eq!(
            [shown(&site, "dns.yaml"), shown(&site, "other.yaml")],
            [(String::new(), true), ("o".into(), false)]
        );
    }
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

fn for_all(name: &str, value: &str) -> Value {
    json!({"apiVersion": "manifestd.io/v1", "kind": "Patch", "metadata": {"name": name}, "spec": {
        "target": {"kind": "ConfigMap"}, "merge": {"data": {"text": value}}}})
}

#[test]
fn patches_past_a_limit_are_refused_untried_and_their_room_comes_back() {
    let maps = |prefix: &str, count| Vec::from_iter((0..count).map(|it| map(&format!("{prefix}{it}"), "a")));
    let lapse =
        |site: &Site| site.file(&"p.yaml".into()).unwrap().findings[0].lapse.clone().unwrap_or_default();
    let many: Vec<_> = (0..99).map(|number| for_all(&format!("p{number}"), "b")).collect();
    for (patches, objects, says) in
        [(many, 1100, "100000 edits"), (vec![for_all("p", &"b".repeat(200 << 10))], 200, "32 MiB")]
    {
        let mut site = site();
        set(&mut site, OPERATOR, "p.yaml", Some(&patches));
        put(&mut site, OPERATOR, "a.yaml", &maps("a", objects));
        assert!(lapse(&site).contains(&format!("its file passes the limit of {says}")), "{}", lapse(&site));
        assert_eq!(shown(&site, "a.yaml"), (String::new(), true));
    }

    // These fail at once, and are reckoned as if they added it all.
    let mut failing = patch("p", "any", "absent", &"b".repeat(200 << 10));
    failing["spec"]["target"] = json!({"kind": "ConfigMap"});
    failing["spec"]["optional"] = json!(true);
    let mut site = site();
    set(&mut site, OPERATOR, "p.yaml", Some(&[failing]));
    let is_refused = |site: &mut Site, path: &str| {
        put(site, OPERATOR, path, &maps(&path[..1], 150));
        lapse(site).contains("the site passes the limit of 64 MiB")
    };
    assert_eq!(["c.yaml", "b.yaml", "a.yaml"].map(|path| is_refused(&mut site, path)), [false, false, true]);
    set(&mut site, OPERATOR, "c.yaml", None);
    assert!(!is_refused(&mut site, "a.yaml"));
}

#[test]
fn slow_patches_are_tried_apart_and_nothing_unpatched_is_in_force_meanwhile() {
    let mut site = site();
    site.refills.puts_off = true;
    put(&mut site, OPERATOR, "p.yaml", &[for_all("p", "patched")]);
    let large =
        |prefix: &str| Vec::from_iter((0..5).map(|it| map(&format!("{prefix}{it}"), &"a".repeat(1 << 20))));
    put(&mut site, OPERATOR, "large.yaml", &large("a"));
    let outdated = site.put_off_attempts();
    put(&mut site, OPERATOR, "small.yaml", &[map("small", "a")]);
    put(&mut site, OPERATOR, "large.yaml", &large("b")[..]);
    assert_eq!(shown(&site, "small.yaml").0, "patched");
    for (attempts, expected) in
        [(outdated, String::new()), (site.put_off_attempts(), ["patched"; 5].join(","))]
    {
        let [(path, attempt)] = &attempts[..] else { panic!("{} attempts", attempts.len()) };
        site.finish_attempt(path, attempt, attempt.run());
        site.settle(true);
        assert_eq!(shown(&site, "large.yaml").0, expected);
    }
    assert!(!site.has_put_off_attempts());
}

#[test]
fn a_missing_file_whose_patches_change_nothing_is_not_carried_over() {
    let mut site = site();
    put(&mut site, OPERATOR, "p.yaml", &[patch("one", "absent", "a", "A")]);
    set(&mut site, OPERATOR, "p.yaml", None);
    site.set_directory(OPERATOR, empty_directory(1, 1).into());
    site.settle(true);
    assert!(site.file(&"p.yaml".into()).is_none());
}

#[test]
fn an_edit_of_one_patch_is_news_only_to_what_it_changes() {
    let mut site = patched_site();
    put(&mut site, VENDOR, "other.yaml", &[map("other", "o")]);
    let file = |text| {
        [patch("new", "other", "o", text), patch("one", "dns", "a", "A"), patch("two", "dns", "b", "B")]
    };
    for text in ["1", "2"] {
        assert_eq!(put(&mut site, OPERATOR, "p.yaml", &file(text)), ["p.yaml", "other.yaml"]);
    }
}

#[test]
fn a_recipe_gives_the_same_revision() {
    let mut site = patched_site();
    put(
        &mut site,
        OPERATOR,
        "p.yaml",
        &[patch("one", "dns", "x", "X"), patch("two", "dns", "b", &"B".repeat(9000))],
    );
    let revision = site.file(&"dns.yaml".into()).unwrap().revision.clone().unwrap();
    let contents: Vec<_> = recipe::contents_of(&revision).collect();
    let read = |part: &crate::site::revisions::Part| {
        let (_, bytes) = contents.iter().find(|(checksum, _)| *checksum == part.content).unwrap();
        let bytes = bytes.unpack().unwrap().into();
        let content = Content::Whole { bytes, settles_at: Instant::now(), is_skipped: false };
        Ok(Text::read(content, &part.path, &part.layer, &reading()).original.unwrap())
    };
    let recipe = recipe::recipe_of(&"dns.yaml".into(), &revision);
    assert!(recipe::follow(&recipe, read).unwrap().is_like(&revision));
}

#[test]
fn an_unfilled_variable_fails_a_vendor_file_only() {
    let mut site = site();
    for (text, is_unfilled) in
        [("%{DNS}%", true), ("https://%{KUBERNETES_API}%/static/a.tgz", false), ("%{ a }%", false)]
    {
        put(&mut site, VENDOR, "theirs.yaml", &[map("a", text)]);
        put(&mut site, OPERATOR, "mine.yaml", &[map("b", text)]);
        let waits = matches!(site.file(&"mine.yaml".into()).unwrap().condition, Condition::Uncommitted(_));
        assert_eq!(waits, is_unfilled, "{text}");
        site.settle(true);
        let (theirs, mine) =
            (site.file(&"theirs.yaml".into()).unwrap(), site.file(&"mine.yaml".into()).unwrap());
        assert_eq!(theirs.condition != Condition::Good, is_unfilled, "{text}");
        assert_eq!(mine.revision.as_ref().unwrap().original.warnings.len(), usize::from(is_unfilled));
    }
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

fn variables(data: Value) -> Value {
    json!({"apiVersion": "manifestd.io/v1", "kind": "Variables", "metadata": {"name": "site"}, "data": data})
}

#[test]
fn variables_give_the_same_objects_in_any_order_of_arrival() {
    let files = [
        (VENDOR, "defaults.yaml", vec![variables(json!({"A": "vendor", "B": "vendor"}))]),
        (VENDOR, "dns.yaml", vec![map("dns", "%{A}% %{B}% %{C}%")]),
        (OPERATOR, "site.yaml", vec![variables(json!({"B": "site"})), map("own", "%{B}% %{C}%")]),
        (OPERATOR, "more.yaml", vec![variables(json!({"B": "site", "C": "more"})), map("more", "%{A}%")]),
    ];
    let mut random = fastrand::Rng::with_seed(29);
    for _ in 0..50 {
        let mut site = site();
        let mut order: Vec<_> = files.iter().collect();
        random.shuffle(&mut order);
        for (rank, path, documents) in order {
            set(&mut site, *rank, path, Some(documents));
            site.settle(random.bool());
        }
        site.settle(true);
        assert!(site.files().all(|(_, file)| file.condition == Condition::Good));
        let objects = site.files().flat_map(|(_, file)| file.revision.as_ref().unwrap().objects.iter());
        let texts: Vec<_> = objects.map(|object| object.value()["data"]["text"].clone()).collect();
        assert_eq!(texts, ["vendor site more", "vendor", "site more"]);
    }
}

#[test]
fn what_variables_add_is_bounded_for_the_site_and_a_file_gets_room_when_there_is_some() {
    let mut site = site();
    let declare = |site: &mut Site, length: usize| {
        let data = json!({"LONG": "x".repeat(length), "SHORT": "s"});
        let document = json!({"apiVersion": "manifestd.io/v1", "kind": "Variables", "metadata": {"name": "v"}, "data": data});
        put(site, OPERATOR, "variables.yaml", &[document]);
        site.settle(true);
    };
    let uses = |file: &str, count: usize| {
        Vec::from_iter((0..count).map(|at| map(&format!("{file}{at}"), "%{LONG}%")))
    };
    let fault = |site: &Site, path: &str| match &site.file(&path.into()).unwrap().condition {
        Condition::Good => String::new(),
        Condition::Broken(error) => error.message.clone(),
        other => panic!("{path} is {other:?}"),
    };
    declare(&mut site, 1 << 20);
    for file in ["e", "d", "c", "b", "a"] {
        put(&mut site, OPERATOR, file, &uses(file, 8));
    }
    put(&mut site, OPERATOR, "short", &[map("short", "%{SHORT}%")]);
    put(&mut site, OPERATOR, "huge", &uses("huge", 9));
    assert_eq!(["e", "d", "c", "b", "short"].map(|path| fault(&site, path)), [""; 5]);
    assert!(fault(&site, "a").contains("limit of 32 MiB"), "{}", fault(&site, "a"));
    assert!(fault(&site, "huge").contains("limit of 8 MiB"), "{}", fault(&site, "huge"));

    put(&mut site, OPERATOR, "e", &[map("e", "plain")]);
    site.settle(true);
    assert_eq!(fault(&site, "a"), "");
    declare(&mut site, 100);
    assert_eq!(shown(&site, "huge").0.len(), 9 * 100 + 8);
}
