//! After random edits of the file and by hand, what is Ready equals a fresh install of its last content.
//!
//! `MANIFESTD_MATCHING_SEED` picks the edits, and `MANIFESTD_MATCHING_RUNS` how many sequences are tried.

mod content;

use fastrand::Rng;

use super::*;

/// Few enough that the repairs of one object do not start to back off.
const STEPS: usize = 8;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

run!(what_is_ready_equals_a_fresh_install on shared: file, helm3, helm4);
fn what_is_ready_equals_a_fresh_install(app: &App) {
    let first = setting("MANIFESTD_MATCHING_SEED", 1);
    for seed in first..first + setting("MANIFESTD_MATCHING_RUNS", 2) {
        try_sequence(&app.neighbour(app.via), seed);
    }
}

fn try_sequence(app: &App, seed: u64) {
    let (name, mut rng) = (&app.name, Rng::with_seed(seed));
    app.apply(content::widget_crd(name));
    wait_until("the CRD", || app.exists(&format!("/apis/{name}.test/v1/widgets")));
    let mut objects = content::objects(name, &mut rng);
    app.put(&objects);
    let lasting = Lasting::new(app, objects.iter().map(path));

    for step in 1..=STEPS {
        let (edits_file, edits_by_hand) = rng.choice([(true, false), (false, true), (true, true)]).unwrap();
        let next = if edits_file { content::objects(name, &mut rng) } else { objects.clone() };
        println!("seed {seed}, step {step}: {}", json!(next));
        for (old, new) in objects.iter().zip(&next).filter(|_| edits_by_hand) {
            if let Some(patch) = content::hand_edit(old, new, &mut rng) {
                println!("  but first, by hand in the {}: {patch}", old["kind"]);
                app.by_hand(&path(old), patch);
            }
        }
        objects = next;
        app.put(&objects);

        let fresh: Vec<_> = objects.iter().map(|object| essence(fresh_install(app, object))).collect();
        let differences = || {
            let pairs = objects.iter().map(|object| essence(app.object(&path(object)))).zip(&fresh);
            let different = pairs.filter(|(live, fresh)| live != *fresh);
            different.map(|(live, fresh)| format!("is {live}, and not {fresh}")).collect::<Vec<_>>()
        };
        // Only a hand edit can be news to an agent that has said Ready.
        if edits_by_hand {
            eventually(&format!("the repair in step {step} of seed {seed}"), differences, Vec::is_empty);
        } else {
            assert_eq!(differences(), [""; 0], "in step {step} of seed {seed}");
        }
    }
    lasting.check();
}

fn collection(object: &Value) -> String {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    format!("/{}/{version}/namespaces/default/{kind}s", if version == "v1" { "api" } else { "apis" })
}

fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), text(&object["metadata"]["name"]))
}

/// What the server would make of the object if it were new.
fn fresh_install(cluster: &Cluster, object: &Value) -> Value {
    let renamed = with(object.clone(), json!({"metadata": {"name": "fresh"}}));
    cluster.request("POST", &format!("{}?dryRun=All", collection(object)), &renamed).success()
}

/// Without the owner's marks, and without what the server hands out.
fn essence(mut object: Value) -> Value {
    let labels = with(object["metadata"]["labels"].take(), json!({"app.kubernetes.io/managed-by": null}));
    let mut spec = with(object["spec"].take(), json!({"clusterIP": null, "clusterIPs": null}));
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        port["nodePort"] = port["nodePort"].is_number().into();
    }
    json!({"kind": object["kind"], "labels": labels, "spec": spec, "data": object["data"]})
}
