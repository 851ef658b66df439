use super::*;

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

#[test]
fn a_rollback_changes_what_a_file_does_to_others_and_not_the_file_itself() {
    let mut site = site();
    let revision = |site: &Site| site.file(&"own.yaml".into()).unwrap().revision.clone().unwrap();
    put(&mut site, OPERATOR, "own.yaml", &[variables(json!({"A": "old"})), map("own", "%{A}% x")]);
    put(&mut site, OPERATOR, "other.yaml", &[map("other", "%{A}%")]);
    let earlier = revision(&site).original.clone();
    let own = [variables(json!({"A": "new"})), map("own", "%{A}% x"), patch("p", "own", "x", "y")];
    put(&mut site, OPERATOR, "own.yaml", &own);
    site.settle(true);
    let set_aside = revision(&site);

    let while_at = Some(set_aside.original.checksum.clone());
    site.set_pin(&"own.yaml".into(), Pin { patches: Some(earlier), while_at, ..Pin::default() });
    for is_saved_again in [false, true] {
        if is_saved_again {
            set(&mut site, OPERATOR, "own.yaml", Some(&own));
        }
        site.settle(true);
        assert_eq!(shown(&site, "other.yaml").0, "old");
        assert_eq!(shown(&site, "own.yaml").0, "new y");
        assert_eq!(revision(&site).checksum, set_aside.checksum);
    }
}
