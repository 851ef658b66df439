//! Scenes for the tests. Each starts from a ConfigMap `x` that nothing keeps from being deleted.

use std::sync::Arc;

use manifestd_manifest::digest::Digest;
use manifestd_manifest::subject::ChartName;
use manifestd_manifest::{Mentions, Object, ObjectId, object_of};
use serde_json::json;

pub use crate::*;

pub const MIGHT: &str = "Hold(MightBeWanted";
pub const UNREAD: &str = "Deferred(Unread";

/// What it shows, the scene, and how the `Debug` form of its verdict begins.
pub type Example = (&'static str, Scene, &'static str);

pub fn id(group: &str, kind: &str, name: &str) -> ObjectId {
    ObjectId::new(group.into(), kind.into(), Some("ns".into()), name.into())
}

pub fn map(name: &str) -> ObjectId {
    id("", "ConfigMap", name)
}

pub fn job() -> ObjectId {
    id("batch", "Job", "x")
}

pub fn claim() -> ObjectId {
    id("", "PersistentVolumeClaim", "x")
}

pub fn widget() -> ObjectId {
    id("example.com", "Widget", "x")
}

pub fn config(chart: &str) -> ObjectId {
    id("helm.cattle.io", "HelmChartConfig", chart)
}

pub fn namespace() -> ObjectId {
    ObjectId::new("".into(), "Namespace".into(), None, "ns".into())
}

pub fn crd() -> ObjectId {
    let name = "widgets.example.com";
    ObjectId::new("apiextensions.k8s.io".into(), "CustomResourceDefinition".into(), None, name.into())
}

pub fn name(chart: &str) -> ChartName {
    ChartName::new("ns", chart)
}

pub fn path(file: &str) -> Owner {
    Owner::File(file.into())
}

pub fn own_file() -> Owner {
    path("own.yaml")
}

pub fn other_file() -> Owner {
    path("other.yaml")
}

pub fn own_chart() -> Owner {
    Owner::Chart(name("own"))
}

pub fn other_chart() -> Owner {
    Owner::Chart(name("other"))
}

pub fn far_chart() -> Owner {
    Owner::Chart(ChartName::new("elsewhere", "far"))
}

pub fn object(id: &ObjectId) -> Object {
    let api_version = if id.group.is_empty() { "v1".into() } else { format!("{}/v1", id.group) };
    let metadata = json!({"name": &*id.name, "namespace": "ns"});
    object_of(&json!({"apiVersion": api_version, "kind": &*id.kind, "metadata": metadata})).unwrap()
}

pub fn applied() -> Entry {
    Entry { uid: Some("1".into()), digest: Some(Digest::default()), ..Entry::default() }
}

/// Of an owner that declares and has `ids`.
pub fn having(ids: &[ObjectId]) -> Claims {
    Claims {
        wants: Wants::Known(ids.iter().map(object).collect()),
        tracked: Inventory(ids.iter().map(|id| (id.clone(), applied())).collect()).into(),
        is_wanted: true,
        ..Claims::default()
    }
}

/// Of an owner that has dropped `ids`.
pub fn dropping(ids: &[ObjectId]) -> Claims {
    let tracked = ids.iter().map(|id| (id.clone(), applied().into_dropped())).collect();
    Claims { tracked: Inventory(tracked).into(), ..Claims::none() }
}

/// Plays a pass that finds the chart so.
pub fn read(index: &mut Index, chart: &ChartName, claims: Claims, reading: Reading) {
    index.add_chart(chart);
    let ticket = index.ticket(chart).unwrap();
    index.set(&chart.into(), Claims { inputs: vec![config(&chart.name)], ..claims });
    index.note_contents(chart);
    index.set_reading(chart, ticket, reading);
    index.finish_pass(chart, ticket);
}

pub struct Scene {
    pub index: Index,
    pub owner: Owner,
    pub id: ObjectId,
    pub entry: Entry,
    pub live: LiveFacts,
    pub policy: PrunePolicy,
    pub is_quiet: bool,
    staying: Inventory,
    goes_first: GoesFirst,
}

pub fn file() -> Scene {
    Scene {
        index: Index::complete(),
        owner: own_file(),
        id: map("x"),
        entry: applied().into_dropped(),
        live: LiveFacts { defines: Some(("example.com".into(), "Widget".into())), ..LiveFacts::as_written() },
        policy: PrunePolicy::default(),
        is_quiet: true,
        staying: Inventory::default(),
        goes_first: GoesFirst::default(),
    }
}

pub fn release() -> Scene {
    Scene { owner: own_chart(), ..file() }
}

impl Scene {
    pub fn case(&self) -> Case<'_> {
        let Self { index, owner, id, entry, live, policy, is_quiet, staying, goes_first } = self;
        Case { index, owner, id, entry, live, policy, is_quiet: *is_quiet, staying, goes_first }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn of(self, id: ObjectId) -> Self {
        Self { id, ..self }
    }

    pub fn index(self, change: impl FnOnce(&mut Index)) -> Self {
        self.with(|it| change(&mut it.index))
    }

    pub fn entry(self, change: impl FnOnce(&mut Entry)) -> Self {
        self.with(|it| change(&mut it.entry))
    }

    pub fn live(self, change: impl FnOnce(&mut LiveFacts)) -> Self {
        self.with(|it| change(&mut it.live))
    }

    pub fn absent(self) -> Self {
        Self { live: LiveFacts::default(), ..self }
    }

    pub fn half_written(self) -> Self {
        self.entry(|it| it.pending = true).with(|it| it.policy.has_other_writers = true)
    }

    pub fn not_quiet(self) -> Self {
        Self { is_quiet: false, ..self }
    }

    pub fn marked(self, prune: bool) -> Self {
        self.live(|it| it.prune = Some(prune))
    }

    pub fn signed_by_another(self) -> Self {
        self.live(|it| it.signer = Signer::Other("another".into()))
    }

    pub fn credentials(self, credentials: Credentials) -> Self {
        self.entry(|it| it.credentials = Some(credentials))
    }

    pub fn awaiting(self, chart: Owner) -> Self {
        self.entry(|it| it.hold_for(chart.chart().unwrap()))
    }

    pub fn staying(self, id: ObjectId) -> Self {
        self.with(|it| it.staying.0.extend([(id, applied())]))
    }

    pub fn purpose(self, purpose: Purpose) -> Self {
        self.with(|it| it.policy.purpose = purpose)
    }

    pub fn gate(self, gate: PruneGate) -> Self {
        self.with(|it| it.policy.gate = gate)
    }

    pub fn on_trial(self) -> Self {
        self.with(|it| it.policy.trials.push(Trial::File(own_file(), crate::TrialKind::OnFailure)))
    }

    pub fn including_protected(self) -> Self {
        self.with(|it| it.policy.includes_protected = true)
    }

    pub fn removal(self) -> Self {
        self.with(|it| it.policy.is_removal = true)
    }

    /// The operator confirms what `prune` would show at this point.
    pub fn ordered(self) -> Self {
        let holds = overridable_holds(&self.index, &self.owner, &self.id, &self.entry, &self.policy);
        let objects = Ordered::Only([self.id.to_string()].into());
        let order = Order { objects, overrides: holds.iter().filter_map(Hold::lifted_by).collect() };
        self.with(|it| it.policy.order = Some(order))
    }

    pub fn ordered_all(self) -> Self {
        self.with(|it| it.policy.order = Some(Order { objects: Ordered::All, ..Order::default() }))
    }

    pub fn other_has(self, other: Owner, id: ObjectId) -> Self {
        self.index(|index| index.set(&other, having(&[id])))
    }

    pub fn taken_by(self, other: Owner) -> Self {
        let id = self.id.clone();
        self.other_has(other, id)
    }

    pub fn declared_by(self, other: Owner) -> Self {
        let claims = Claims { tracked: Arc::default(), ..having(std::slice::from_ref(&self.id)) };
        self.index(|index| index.set(&other, claims))
    }

    fn in_doubt(self, file: &str, cause: Cause, scope: Scope) -> Self {
        let wants = Wants::new(Arc::default(), vec![Doubt { cause, scope }]);
        self.index(|index| index.set(&path(file), Claims { wants, ..Claims::default() }))
    }

    pub fn broken_file(self, text: &str) -> Self {
        let scope = Scope::Mentioned(Mentions::of(text).into());
        self.in_doubt("broken.yaml", Cause::File(FileTrouble::Broken), scope)
    }

    pub fn uncommitted_file(self, text: &str) -> Self {
        let scope = Scope::Mentioned(Mentions::of(text).into());
        self.in_doubt("next.yaml", Cause::File(FileTrouble::Uncommitted), scope)
    }

    pub fn unremoved(self, input: ObjectId) -> Self {
        self.in_doubt("config.yaml", Cause::Unremoved, Scope::Chart { input, attempt: Attempt::UnderWay })
    }

    pub fn unapplied(self, input: ObjectId) -> Self {
        let cause = Cause::Unapplied(Digest::default());
        self.in_doubt("chart.yaml", cause, Scope::Chart { input, attempt: Attempt::Failed })
    }

    pub fn set_aside(self, chart: Owner) -> Self {
        let input = ObjectId::of_chart(chart.chart().unwrap());
        self.in_doubt(
            "chart.yaml",
            Cause::SetAside(Digest::default()),
            Scope::Chart { input, attempt: Attempt::Failed },
        )
    }

    pub fn ahead_on(self, node: &str, unless: &[&str]) -> Self {
        let scope =
            Scope::DropsOf { node: node.into(), unless: unless.iter().map(ToString::to_string).collect() };
        self.in_doubt("chart.yaml", Cause::AheadOn(node.into()), scope)
    }

    /// Those servers have the own file, which has the own chart.
    pub fn backed_by(self, nodes: &[&str]) -> Self {
        let backers = nodes.iter().map(ToString::to_string).collect();
        let claims = Claims { backers, ..having(&[ObjectId::of_chart(&name("own"))]) };
        self.index(|index| index.set(&own_file(), claims)).deployed(own_chart())
    }

    /// The own file, which has the own chart, is rolled back.
    pub fn going_back(self) -> Self {
        let claims = Claims { is_going_back: true, ..dropping(&[ObjectId::of_chart(&name("own"))]) };
        self.index(|index| index.set(&own_file(), claims))
    }

    pub fn ending(self) -> Self {
        self.index(|index| read(index, &name("own"), Claims::none(), Reading::Ending))
    }

    pub fn deployed(self, chart: Owner) -> Self {
        self.index(|index| read(index, chart.chart().unwrap(), having(&[]), Reading::Current))
    }

    pub fn undeployed(self, chart: Owner, attempt: Attempt) -> Self {
        self.index(|index| read(index, chart.chart().unwrap(), having(&[]), Reading::Undeployed(attempt)))
    }

    pub fn dependent_goes_first(self) -> Self {
        self.with(|it| it.goes_first.dependent = Some((other_file(), widget())))
    }

    pub fn resource_goes_first(self) -> Self {
        let kinds = vec![("example.com".into(), "Widget".into())];
        Self { goes_first: GoesFirst { resource: Some(widget()), kinds, dependent: None }, ..self }
    }
}
