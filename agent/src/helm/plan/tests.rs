//! Tables of what is planned.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::uninstall::Remnant;
use super::{
    AdoptReason, DeployFacts, DeployPlan, RefusalReason, ReleaseAccess, UninstallFacts, UninstallPlan,
};
use crate::digest::Digest;
use crate::helm::release::{Contents, Item, RenderedHook, RevisionStatus};
use crate::manifest::RelPath;
use crate::objects::{Effect, Signature};
use crate::ownership::{Claims, Entry, Index, Inventory, Owner, Wants};
use crate::runtime::{Concern, Failure, RetryClass, StatusReason};
use crate::subject::ChartName;

fn item(api_version: &str, kind: &str, name: &str, rest: Value) -> Item {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}});
    crate::helm::values::merge(&mut object, rest);
    Item::for_test(object)
}

fn map(name: &str) -> Item {
    item("v1", "ConfigMap", name, json!({}))
}

fn crd() -> Item {
    item("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", json!({}))
}

fn hook(item: Item, event: &str, delete_policy: &str) -> RenderedHook {
    let hook =
        serde_json::from_value(json!({"events": [event], "delete_policies": [delete_policy]})).unwrap();
    RenderedHook { hook, items: vec![item] }
}

fn signature(name: &str) -> Signature {
    Signature::Release { namespace: "default".into(), name: name.into() }
}

fn chart(name: &str) -> Owner {
    Owner::from(&ChartName::new("default", name))
}

fn file() -> Owner {
    Owner::from(&RelPath::from("plain.yaml"))
}

/// An upgrade of the release `app` that renders the ConfigMap `a`, which does not exist yet.
struct Scene {
    facts: DeployFacts,
    index: Index,
    take_ownership: bool,
}

fn upgrade() -> Scene {
    let facts = DeployFacts {
        signature: signature("app"),
        is_upgrade: true,
        is_client_side: false,
        may_reinstall: false,
        rendered: Contents::default(),
        hooks: Vec::new(),
        stored: Vec::new(),
        failed: Vec::new(),
        former_hooks: HashSet::new(),
        live: HashMap::new(),
        dry_runs: Vec::new(),
    };
    Scene { facts, index: Index::complete(), take_ownership: false }.renders(map("a"))
}

impl Scene {
    fn with(mut self, change: impl FnOnce(&mut DeployFacts)) -> Self {
        change(&mut self.facts);
        self
    }

    fn subject(&self) -> Item {
        self.facts.rendered.items[0].clone()
    }

    fn renders(self, item: Item) -> Self {
        self.with(|facts| facts.rendered.items = vec![item])
    }

    fn stores(self, item: Item) -> Self {
        self.with(|facts| facts.stored.push(item))
    }

    fn hook(self, item: Item, event: &str, delete_policy: &str) -> Self {
        self.with(|facts| facts.hooks.push(hook(item, event, delete_policy)))
    }

    fn client_side(self) -> Self {
        self.with(|facts| facts.is_client_side = true)
    }

    fn taking(self) -> Self {
        Self { take_ownership: true, ..self }
    }

    fn exists(self) -> Self {
        let Item { id, object, .. } = self.subject();
        self.with(|facts| facts.live.extend([(id, object)]))
    }

    fn live(mut self, change: impl FnOnce(&mut Value)) -> Self {
        let Item { id, object, .. } = self.subject();
        change(self.facts.live.entry(id).or_insert(object));
        self
    }

    fn marked_by(self, release: &str) -> Self {
        self.live(|live| signature(release).sign(live, Digest::default(), false))
    }

    fn left_to_a_file(self) -> Self {
        let fields = json!({"f:metadata": {"f:annotations": {"f:meta.helm.sh/release-name": {}}}});
        let entry = json!({"manager": "manifestd", "operation": "Apply", "fieldsV1": fields});
        self.live(|live| live["metadata"]["managedFields"] = json!([entry]))
    }

    fn terminating(self) -> Self {
        self.live(|live| live["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into())
    }

    fn tracked_by(mut self, owner: Owner, entry: Entry) -> Self {
        let subject = self.subject();
        let declared: Vec<_> =
            if entry.is_dropped() { Vec::new() } else { vec![subject.declared().unwrap()] };
        let tracked = Inventory([(subject.id, Entry { uid: Some("1".into()), ..entry })].into());
        let wants = Wants::Known(declared.into());
        self.index
            .set(&owner, Claims { wants, tracked: tracked.into(), is_wanted: true, ..Claims::default() });
        self.index = self.index.settled();
        self
    }

    fn dry_run(self, effect: Effect) -> Self {
        let id = self.subject().id;
        self.with(|facts| facts.dry_runs.push((id, effect)))
    }

    fn plan(&self) -> DeployPlan {
        let access = ReleaseAccess {
            index: &self.index,
            owner: &chart("app"),
            recorded: &Inventory::default(),
            take_ownership: self.take_ownership,
            is_quiet: true,
        };
        DeployPlan::of(&self.facts, access)
    }
}

fn steps(plan: &DeployPlan) -> String {
    let mut steps = Vec::new();
    for refusal in &plan.refuse {
        let why = match refusal.reason {
            RefusalReason::Terminating { .. } => "terminating",
            RefusalReason::AwaitsHandover(_) => "handover",
            RefusalReason::Clash(..) => "clash",
            RefusalReason::OtherRelease(_) => "other release",
            RefusalReason::Stranger => "stranger",
        };
        steps.push(format!("refuse {} ({why})", refusal.id.name));
    }
    steps.extend(plan.inherit.iter().map(|id| format!("inherit {}", id.name)));
    for (id, reason) in &plan.adopt {
        let why = match reason {
            AdoptReason::DroppedBy(_) => "dropped",
            AdoptReason::UnmarkedCrd => "crd",
            AdoptReason::FormerHook => "hook",
            AdoptReason::Unclaimed => "unclaimed",
        };
        steps.push(format!("adopt {} ({why})", id.name));
    }
    steps.extend(plan.clear_for_hooks.iter().map(|item| format!("clear {}", item.id.name)));
    steps.extend(plan.hide.iter().map(|item| format!("hide {}", item.id.name)));
    if plan.corrections.has_work() {
        steps.extend(plan.corrections.delete_first.iter().map(|(old, _)| format!("delete {}", old.id.name)));
        steps.extend(plan.corrections.write_ahead.iter().map(|(id, _)| format!("write {}", id.name)));
    }
    steps.extend(plan.hooks.iter().map(|hook| format!("run {}", hook.items[0].id.name)));
    steps.extend(plan.reapply.iter().map(|id| format!("reapply {}", id.name)));
    steps.extend(plan.stale_keys.iter().map(|(_, key)| format!("remove key {key}")));
    steps.extend(plan.drop.iter().map(|item| format!("drop {}", item.id.name)));
    steps.join(", ")
}

#[track_caller]
fn check(table: Vec<(&str, Scene, &str)>) {
    for (case, scene, expected) in table {
        assert_eq!(steps(&scene.plan()), expected, "{case}");
    }
}

#[test]
fn an_object_that_exists_is_adopted_or_refused() {
    let kept = Entry::default;
    let dropped = || Entry::default().into_dropped();
    let borrowed = Entry { borrowed: true, ..dropped() };
    let was_hook = |facts: &mut DeployFacts| facts.former_hooks.extend([map("a").id]);
    check(vec![
        ("new", upgrade(), ""),
        ("its own", upgrade().marked_by("app"), ""),
        ("its own, with the marks taken off", upgrade().stores(map("a")).exists(), ""),
        ("a stranger's", upgrade().exists(), "refuse a (stranger)"),
        ("a stranger's, with takeOwnership", upgrade().exists().taking(), ""),
        ("another release's", upgrade().marked_by("other"), "refuse a (other release)"),
        (
            "its heir has never come",
            upgrade().marked_by("other").left_to_a_file(),
            "inherit a, adopt a (unclaimed)",
        ),
        ("taken from it", upgrade().stores(map("a")).marked_by("other"), "refuse a (other release)"),
        ("a CRD without marks", upgrade().renders(crd()).exists(), "adopt a (crd)"),
        ("another release's CRD", upgrade().renders(crd()).marked_by("other"), "refuse a (other release)"),
        ("a former hook", upgrade().exists().with(was_hook), "adopt a (hook)"),
        ("a file's", upgrade().exists().tracked_by(file(), kept()), "refuse a (clash)"),
        (
            "a file's, with takeOwnership",
            upgrade().exists().tracked_by(file(), kept()).taking(),
            "refuse a (clash)",
        ),
        ("a file's, and missing", upgrade().tracked_by(file(), kept()), "refuse a (clash)"),
        (
            "dropped by a file",
            upgrade().exists().tracked_by(file(), dropped()),
            "inherit a, adopt a (dropped)",
        ),
        ("marked by an earlier try", upgrade().marked_by("app").tracked_by(file(), dropped()), "inherit a"),
        (
            "only borrowed by that file",
            upgrade().exists().tracked_by(file(), borrowed),
            "refuse a (stranger)",
        ),
        (
            "a chart's, with takeOwnership",
            upgrade().marked_by("other").tracked_by(chart("other"), kept()).taking(),
            "",
        ),
        (
            "dropped by a chart",
            upgrade().marked_by("other").tracked_by(chart("other"), dropped()).client_side(),
            "inherit a, adopt a (dropped), reapply a",
        ),
        ("being deleted", upgrade().terminating(), "refuse a (terminating)"),
        ("its own, being deleted", upgrade().stores(map("a")).marked_by("app").terminating(), ""),
        (
            "its own CRD, being deleted",
            upgrade().renders(crd()).stores(crd()).marked_by("app").terminating(),
            "refuse a (terminating)",
        ),
    ]);
}

#[test]
fn helm_deletes_nothing_that_a_revision_drops() {
    let dropping = || upgrade().stores(map("a")).stores(map("b"));
    let as_hook = |event, policy| dropping().hook(map("b"), event, policy);
    check(vec![
        ("dropped", dropping(), "hide b, drop b"),
        ("becomes a hook", as_hook("pre-upgrade", "before-hook-creation").client_side(), "hide b, run b"),
        (
            "one that is only created",
            as_hook("pre-upgrade", "hook-failed").client_side(),
            "clear b, hide b, run b",
        ),
        ("the same, server-side", as_hook("pre-upgrade", "hook-failed"), "hide b, run b"),
        ("one that does not run now", as_hook("pre-install", "hook-failed").client_side(), "hide b"),
        (
            "an install",
            upgrade()
                .hook(map("b"), "pre-install", "")
                .hook(map("c"), "pre-upgrade", "")
                .with(|it| it.is_upgrade = false),
            "run b",
        ),
    ]);
}

#[test]
fn the_agent_does_what_helm_cannot() {
    let replaced = || Effect::Replaced("data".into());
    let taken = Failure::retry(StatusReason::ApplyManifestFailed, "the name is already in use by default/b");
    let invalid = Failure::invalid(StatusReason::ApplyManifestFailed, "it is invalid");
    let hopeless = |facts: &mut DeployFacts| facts.dry_runs.push((map("c").id, Effect::Failed(invalid)));
    let secret = |rest| item("v1", "Secret", "a", rest);
    let old_keys = || secret(json!({"stringData": {"gone": "1", "moved": "1"}}));
    let new_keys = || upgrade().renders(secret(json!({"data": {"moved": "MQ=="}})));
    let tried = |facts: &mut DeployFacts| {
        facts.failed.push(vec![item("v1", "ConfigMap", "a", json!({"data": {"x": "1"}}))])
    };
    check(vec![
        ("an immutable field", upgrade().dry_run(replaced()), "write a"),
        ("the same, while another is invalid", upgrade().dry_run(replaced()).with(hopeless), ""),
        ("a rename", upgrade().stores(map("b")).dry_run(Effect::Failed(taken)), "hide b, delete b, drop b"),
        ("a dropped key", new_keys().stores(old_keys()), "remove key gone"),
        (
            "a failed revision's key",
            new_keys().with(|it| it.failed.push(vec![old_keys()])),
            "remove key gone",
        ),
        ("a failed revision's field", upgrade().with(tried).client_side(), "reapply a"),
        ("the same, server-side", upgrade().with(tried), ""),
    ]);
    let with_hook = |event| upgrade().dry_run(replaced()).hook(map("b"), event, "").plan();
    assert!(with_hook("pre-upgrade").hooks_go_first);
    assert!(!with_hook("post-upgrade").hooks_go_first);
}

#[test]
fn each_refusal_is_retried_in_its_own_way() {
    let loss = Effect::Failed(Failure::invalid(StatusReason::CrdDataLoss, "it drops a field"));
    let invalid = Effect::Failed(Failure::invalid(StatusReason::ApplyManifestFailed, "it is invalid"));
    for (scene, expected) in [
        (upgrade(), None),
        (upgrade().dry_run(invalid), None),
        (upgrade().terminating(), Some((RetryClass::Waiting, StatusReason::AwaitingDeletion))),
        (upgrade().exists(), Some((RetryClass::Refused, StatusReason::OwnershipConflict))),
        (
            upgrade().tracked_by(file(), Entry::default()),
            Some((RetryClass::Invalid, StatusReason::OwnershipConflict)),
        ),
        (upgrade().renders(crd()).dry_run(loss), Some((RetryClass::Invalid, StatusReason::CrdDataLoss))),
    ] {
        assert_eq!(scene.plan().check().err().map(|failure| (failure.retry_class, failure.reason)), expected);
    }
}

#[test]
fn a_refused_dry_run_stops_an_upgrade_unless_that_may_cure_it() {
    let refused =
        |concern| Effect::Failed(Failure::invalid(StatusReason::ApplyManifestFailed, "no").about(concern));
    let invalid = |scene: Scene| scene.dry_run(refused(Concern::Invalid));
    let immutable = |scene: Scene| scene.dry_run(refused(Concern::NotReplaced));
    let hooked = |scene: Scene, event| scene.hook(map("b"), event, "");
    let reinstalling = || upgrade().with(|facts| facts.may_reinstall = true);
    let custom = || upgrade().renders(item("example.com/v1", "Widget", "a", json!({})));
    let its_crd = |facts: &mut DeployFacts| {
        let mut crd = crd();
        crd.set("spec", json!({"group": "example.com"}));
        facts.rendered.items.push(crd);
    };
    for (case, scene, stops) in [
        ("invalid", invalid(upgrade()), true),
        ("invalid, whatever a hook does", invalid(hooked(upgrade(), "pre-upgrade")), true),
        ("invalid, also in a new install", invalid(reinstalling()), true),
        ("a first install", invalid(upgrade().with(|facts| facts.is_upgrade = false)), false),
        ("custom", invalid(custom()), true),
        ("custom, with its CRD", invalid(custom().with(its_crd)), false),
        ("custom, after a hook", invalid(hooked(custom(), "pre-upgrade")), false),
        ("immutable", immutable(hooked(upgrade(), "post-upgrade")), true),
        ("immutable, after a hook", immutable(hooked(upgrade(), "pre-upgrade")), false),
        ("immutable, with a reinstall to come", immutable(reinstalling()), false),
    ] {
        let reason = scene.plan().check().err().map(|failure| failure.reason);
        assert_eq!(reason, stops.then_some(StatusReason::UpgradeFailed), "{case}");
    }
}

#[test]
fn an_uninstall_runs_its_delete_hooks_and_leaves_what_no_manifest_has() {
    let claim = |name| item("v1", "PersistentVolumeClaim", name, json!({})).id;
    let set = |name, when_deleted: &str| {
        let spec = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted}});
        item("apps/v1", "StatefulSet", name, json!({"spec": spec}))
    };
    let namespace = item("v1", "Namespace", "shop", json!({}));
    let mut unserved = map("unserved");
    unserved.resource = None;
    let mut facts = UninstallFacts {
        status: RevisionStatus::Deployed,
        hooks: vec![
            hook(map("wipe"), "pre-delete", ""),
            hook(map("setup"), "pre-install", ""),
            hook(unserved, "post-delete", ""),
        ],
        objects: vec![set("db", "Retain"), set("cache", "Delete")],
        namespace_is_going: false,
        created_namespace: Some(namespace.id.clone()),
        live_hooks: vec![map("wipe").id, map("setup").id],
        live_claims: ["data-db-0", "data-db-other-0", "data-cache-0"].map(claim).into(),
    };
    let hooks = |facts: &UninstallFacts| -> Vec<_> {
        UninstallPlan::of(facts).hooks.iter().map(|hook| hook.items[0].id.name.to_string()).collect()
    };
    let stay = [
        (namespace.id.clone(), Remnant::CreatedNamespace),
        (map("setup").id, Remnant::Hook),
        (claim("data-db-0"), Remnant::Claim(set("db", "Retain").id)),
    ];
    assert_eq!(hooks(&facts), ["wipe"]);
    assert_eq!(UninstallPlan::of(&facts).stay, stay);

    facts.objects.push(namespace);
    assert_eq!(UninstallPlan::of(&facts).stay, stay[1..], "the rules decide on a namespace that it renders");
    facts.namespace_is_going = true;
    assert!(hooks(&facts).is_empty());
    facts.namespace_is_going = false;
    facts.status = RevisionStatus::Uninstalled;
    assert!(hooks(&facts).is_empty());
}
