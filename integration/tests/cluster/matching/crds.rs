//! No source of a CRD makes its resources lose data.

use super::*;

const ALLOW: &str = "manifestd.io/crd-data-loss";

/// A spec with these string fields, and the same in each item of its list `parts`.
fn schema(top: &[&str], in_parts: &[&str]) -> Value {
    let strings =
        |names: &[&str]| names.iter().map(|name| (*name, json!({"type": "string"}))).collect::<Value>();
    fields(with(strings(top), json!({"parts": {"type": "array", "items": fields(strings(in_parts))}})))
}

fn data() -> Value {
    json!({"old": "a", "new": "b", "parts": [{"inner": "c"}]})
}

fn wide(app: &App) -> Value {
    crd(&app.name, &["v1"], schema(&["old", "new", "unused"], &["inner"]))
}

/// Lacks the field `new` of [`data`].
fn narrow(app: &App) -> Value {
    crd(&app.name, &["v1"], schema(&["old"], &["inner"]))
}

/// The server takes a moment to serve a changed schema, and drops unknown fields until then.
fn store_data(app: &App) {
    app.apply(widget(&app.name, json!({})));
    let patch = || app.patch(&widget_of(&app.name, "v1"), json!({"spec": data()}))["spec"].take();
    eventually("the Widget to hold its data", patch, |spec| *spec == data());
}

fn has_field(app: &App, field: &str) -> bool {
    let pointer = format!("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/{field}");
    !app.field(&crd_of(&app.name), &pointer).is_null()
}

#[track_caller]
fn assert_intact(app: &App) {
    assert!(has_field(app, "new") && has_field(app, "parts/items/properties/inner"), "the CRD was narrowed");
    assert_eq!(app.field(&widget_of(&app.name, "v1"), "/spec"), data());
}

/// A chart with this in `crds/`, and a ConfigMap that holds `value`.
fn bundling(name: &str, crd: &Value, value: &str) -> Value {
    helm_chart(name, &archive(&[map(name, value)]).file("crds/widgets.yaml", yaml(std::slice::from_ref(crd))))
}

run!(a_change_that_loses_data_waits_for_consent on shared: file, helm3, helm4);
fn a_change_that_loses_data_waits_for_consent(app: &App) {
    let (name, resource) = (&app.name, &format!("{}-widget", app.name));
    app.put(&[wide(app)]);
    store_data(app);
    let losses = [
        narrow(app),
        crd(name, &["v1"], schema(&["old", "new"], &["other"])),
        crd(name, &["v2"], schema(&["old", "new"], &["inner"])),
    ];
    for loss in losses.map(|loss| [loss]) {
        let foreseen = app.diff(&loss);
        let names_it =
            |change: &Value| change["action"] == "fail" && text(&change["message"]).contains(resource);
        assert!(foreseen.values().any(names_it), "{foreseen:?}");
        app.write(&loss);
        app.wait_trouble(&["CrdDataLoss", resource, ALLOW]);
        assert_intact(app);
        // A field that no resource uses may go.
        app.put(&[crd(name, &["v1"], schema(&["old", "new"], &["inner"]))]);
        assert!(!has_field(app, "unused"));
    }

    let mut content = app.via.wrap(name, &[narrow(app)]);
    content[0] = annotated(content[0].take(), ALLOW, "allow");
    app.put_plain(&content);
    assert!(!has_field(app, "new"));
}

run!(a_bundled_crd_that_would_lose_data_is_left_with_a_note on shared: helm3, helm4);
fn a_bundled_crd_that_would_lose_data_is_left_with_a_note(app: &App) {
    let name = &app.name;
    app.create_as("kubectl-create", wide(app));
    store_data(app);
    for value in ["installed", "upgraded"] {
        app.put_plain(&[bundling(name, &narrow(app), value)]);
        assert_eq!(app.field(&cm(name), "/data/key"), value);
        wait_note(&app.node, name, &[&format!("widgets.{name}.test"), &format!("{name}-widget")]);
        assert_intact(app);
    }
    app.put_plain(&[bundling(
        name,
        &crd(name, &["v1"], schema(&["old", "new", "newer"], &["inner"])),
        "wider",
    )]);
    assert!(has_field(app, "newer"));
    app.put_plain(&[annotated(bundling(name, &narrow(app), "allowed"), ALLOW, "allow")]);
    assert!(!has_field(app, "new"));
}

run!(a_bundled_crd_that_another_declares_is_left_with_a_note on shared: helm4);
fn a_bundled_crd_that_another_declares_is_left_with_a_note(app: &App) {
    for (via, is_bundled) in [(Via::File, false), (Via::Chart, false), (Via::Chart, true)] {
        let (owner, bundler) = (app.neighbour(via), app.neighbour(Via::Chart));
        if is_bundled {
            owner.put_plain(&[bundling(&owner.name, &wide(&owner), "1")]);
        } else {
            owner.put(&[wide(&owner)]);
        }
        bundler.put_plain(&[bundling(&bundler.name, &narrow(&owner), "1")]);
        wait_note(&app.node, &bundler.name, &[&format!("widgets.{}.test", owner.name)]);
        assert_eq!(app.field(&crd_of(&owner.name), "/metadata/generation"), 1, "{via:?}, {is_bundled}");
    }
}

/// Runs `test` with a way to deploy a CRD: as the app has its objects, and for a chart also in `crds/`.
fn from_each_source(app: &App, test: fn(&App, &dyn Fn(Value))) {
    test(app, &|crd| app.put(&[crd]));
    if app.via == Via::Chart {
        let app = app.neighbour(Via::Chart);
        test(&app, &|crd| app.put_plain(&[bundling(&app.name, &crd, "1")]));
    }
}

run!(resources_migrate_from_a_version_that_is_dropped on shared: file, helm3, helm4);
fn resources_migrate_from_a_version_that_is_dropped(app: &App) {
    from_each_source(app, |app, deploy| {
        let at = |versions| crd(&app.name, versions, schema(&["old", "new"], &["inner"]));
        deploy(at(&["v1", "v2"]));
        store_data(app);
        let path = widget_of(&app.name, "v2");
        let lasting = Lasting::new(app, [&path, &crd_of(&app.name)]);
        deploy(at(&["v2"]));
        assert_eq!(app.field(&crd_of(&app.name), "/status/storedVersions"), json!(["v2"]));
        app.wait_gone(&widget_of(&app.name, "v1"));
        assert_eq!(app.field(&path, "/spec"), data());
        lasting.check();
    });
}

run!(drift_of_a_crd_is_repaired_unless_that_loses_data on shared: file, helm4);
fn drift_of_a_crd_is_repaired_unless_that_loses_data(app: &App) {
    from_each_source(app, |app, deploy| {
        let (definition, versions) = (crd_of(&app.name), |crd: Value| json!({"spec": crd["spec"]}));
        deploy(narrow(app));
        app.by_hand(&definition, versions(crd(&app.name, &["v1"], schema(&[], &["inner"]))));
        wait_until("the field to be back", || has_field(app, "old"));

        // While it is suspended, someone adds a field and puts data in it.
        let subject = format!("addon/{}", app.name);
        app.node.cli(&["suspend", &subject]).success();
        wait_until("the suspension", || {
            reports(&app.node, &app.name).iter().all(|it| it["state"] == "Suspended")
        });
        app.by_hand(&definition, versions(wide(app)));
        store_data(app);
        app.node.cli(&["resume", &subject]).success();
        let says_why = |all: &Vec<Value>| json!(all).to_string().contains(&format!("{}-widget", app.name));
        eventually("the status to name the resource", || reports(&app.node, &app.name), says_why);
        assert_intact(app);
    });
}
