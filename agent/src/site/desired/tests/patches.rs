use super::*;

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
