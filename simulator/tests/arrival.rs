//! Any order of arrival of the same files ends in the same objects.

use manifestd_simulator::arrival::objects_after;
use serde_json::json;

const SITES: u64 = 2;
const ORDERS: u64 = 3;
/// The agent's futures are large in a debug build.
const STACK: usize = 64 << 20;

fn compare(seed: u64, orders: u64) {
    let at_once = objects_after(seed, 0);
    let named = |name: &str| at_once.iter().find(|(key, _)| key.ends_with(name)).map(|(_, object)| object);
    let exists =
        ["/own-ingress", "/pos-sops", "/after-db", "Monitor default/echo", "/vendors-ingress", "/pos"];
    assert_eq!(exists.map(|name| named(name).is_some()), [true, true, true, true, false, false]);
    assert_eq!(named("ConfigMap default/echo").unwrap()["data"], json!({"vendor": "vendor", "both": "site"}));
    assert_eq!(named("Service default/edge").unwrap()["spec"]["ports"][2]["name"], "stream");
    for order in (1..=orders).map(|order| seed * 1000 + order) {
        let one_by_one = objects_after(seed, order);
        for name in at_once.keys().chain(one_by_one.keys()) {
            assert_eq!(one_by_one.get(name), at_once.get(name), "{name}, of site {seed} in order {order}");
        }
    }
}

/// `ARRIVAL_SITES=50` tries more.
#[test]
fn any_order_of_arrival_ends_in_the_same_objects() {
    let sites = std::env::var("ARRIVAL_SITES").map_or(SITES, |count| count.parse().unwrap());
    for seed in 1..=sites {
        std::thread::Builder::new()
            .stack_size(STACK)
            .spawn(move || compare(seed, ORDERS))
            .unwrap()
            .join()
            .unwrap();
    }
}
