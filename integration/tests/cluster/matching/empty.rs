//! `{}` means `{}`, whatever was there before.

use super::*;

run!(an_emptied_map_is_empty_and_not_null on shared: file, helm3, helm4);
fn an_emptied_map_is_empty_and_not_null(app: &App) {
    let name = &app.name;
    let limits = fields(json!({"most": {"type": "integer"}}));
    let tags = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let spec = fields(json!({"limits": limits, "tags": tags, "outer": fields(json!({"limits": limits}))}));
    app.apply(crd(name, &["v1"], with(spec, json!({"required": ["limits"]}))));
    let full = json!({"limits": {"most": 1}, "tags": {"a": "b"}, "outer": {"limits": {"most": 1}}});
    let emptied = json!({"limits": {}, "tags": {}, "outer": {"limits": {}}});
    let objects = |spec: &Value, directory: Value| {
        let volumes = json!({"template": {"spec": {"volumes": [{"name": "data", "emptyDir": directory}]}}});
        [widget(name, spec.clone()), deployment(name, json!({}), volumes)]
    };
    let path = widget_of(name, "v1");
    wait_until("the CRD", || app.exists(&format!("/apis/{name}.test/v1/widgets")));
    app.put(&objects(&full, json!({"medium": "Memory"})));

    let draft = objects(&emptied, json!({}));
    assert_eq!(app.diff_applies(&draft)[&format!("Widget default/{name}-widget")]["after"]["spec"], emptied);
    app.put(&draft);
    assert_eq!(app.field(&path, "/spec"), emptied);
    assert_eq!(app.field(&app.own("Deployment"), &format!("{POD}/volumes/0/emptyDir")), json!({}));

    app.by_hand(&path, json!({"spec": {"tags": null, "outer": {"limits": null}}}));
    app.wait_field(&path, "/spec", emptied);
}

run!(emptied_values_give_the_charts_defaults on shared: helm4);
fn emptied_values_give_the_charts_defaults(app: &App) {
    let defaults = json!({"a": {"x": "default"}, "b": {"x": "default"}});
    let archive = Chart::simple("app", "1.0.0").file("values.yaml", defaults.to_string());
    let deploy = |inner: Value, set: Value| {
        let spec = json!({"spec": {"values": {"a": inner}, "set": set}});
        let config = json!({"spec": {"values": {"b": inner}}});
        let config = object("helm.cattle.io/v1", "HelmChartConfig", &app.name, config);
        app.put_plain(&[with(helm_chart(&app.name, &archive), spec), config]);
        serde_json::from_str::<Value>(text(&app.field(&cm(&app.name), "/data/values"))).unwrap()
    };
    let overridden = json!({"a": {"x": "mine"}, "b": {"x": "mine"}, "key": "set"});
    assert_eq!(deploy(json!({"x": "mine"}), json!({"key": "set"})), overridden);
    assert_eq!(deploy(json!({}), json!({})), defaults);
}
