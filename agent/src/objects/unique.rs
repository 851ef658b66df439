//! What only one object may hold, such as a node port, and a renamed object that needs it from its former self.

use serde_json::Value;

use super::prune::Pruner;
use super::{ApplyTarget, ObjectChange, Writer};
use crate::cluster::{ApiError, Filter, fields};
use crate::manifest::ObjectId;
use crate::ownership::{Inventory, PrunePolicy};
use crate::runtime::{Failure, Requeue};

/// How the server and admission webhooks say that something is another's.
const TAKEN: [&str; 5] = ["already", "conflict", "duplicate", "in use", "taken"];

/// The node ports and cluster addresses of a Service.
pub fn addresses(service: &Value) -> impl Iterator<Item = &Value> {
    let spec = &service["spec"];
    let ports = fields::items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    let all = ports
        .chain([&spec["healthCheckNodePort"], &spec["clusterIP"]])
        .chain(fields::items(&spec["clusterIPs"]));
    all.filter(|it| !it.is_null() && **it != "None" && **it != "" && **it != 0)
}

/// For a Service whose address is taken. Names the holder, unless the Service has another fault as well.
pub async fn explain(
    writer: &Writer<'_>,
    target: &ApplyTarget<'_>,
    error: &ApiError,
) -> Result<Failure, ApiError> {
    let (body, failure) = (writer.body(target, false), writer.explain(target, error));
    let all = writer.cluster.list(&target.resource.collection(None), &Filter::default()).await?;
    let holds_it = |other: &&Value| {
        target.resource.id_of_live(other) != target.id
            && addresses(other).any(|held| addresses(&body).any(|it| it == held))
    };
    let holders: Vec<_> =
        all.iter().filter(holds_it).map(|other| target.resource.id_of_live(other).to_string()).collect();
    // The server stops at the address, before it looks at the rest.
    let mut rest = body.clone();
    let ports =
        (0..fields::items(&body["spec"]["ports"]).len()).map(|at| format!("/spec/ports/{at}/nodePort"));
    for pointer in
        ports.chain(["healthCheckNodePort", "clusterIP", "clusterIPs"].map(|key| format!("/spec/{key}")))
    {
        fields::remove(&mut rest, &pointer);
    }
    Ok(match writer.cluster.dry_run().apply(&target.path(), writer.signature.manager(), &rest).await {
        Err(other) => writer.explain(target, &other),
        Ok(_) if holders.is_empty() => failure,
        Ok(_) => {
            let message = format!(
                "{} has its address; delete that, or choose another: {failure}",
                holders.join(" and ")
            );
            Failure { message, ..failure }
        }
    })
}

/// Whether `failure`, of the object `id`, says that `other` is in the way.
pub fn is_rival(id: &ObjectId, failure: &Failure, other: &ObjectId) -> bool {
    let name = other
        .namespace
        .as_ref()
        .map_or_else(|| other.name.to_string(), |namespace| format!("{namespace}/{}", other.name));
    let words = failure.message.split(|c: char| !c.is_alphanumeric() && !"-._/".contains(c));
    (&id.group, &id.kind) == (&other.group, &other.kind)
        && !failure.is_permanent()
        && TAKEN.iter().any(|word| failure.message.to_lowercase().contains(word))
        && words.into_iter().any(|word| word.trim_end_matches('.') == name)
}

/// Prunes `rivals` ahead of their turn, as far as the rules allow.
pub async fn make_way(
    writer: &Writer<'_>,
    mut rivals: Inventory,
    policy: &PrunePolicy,
    requeue: &mut Requeue,
) -> Vec<ObjectChange> {
    let mut pruner = Pruner::default();
    let mut changes = pruner.judge(writer, &rivals, policy).await;
    pruner.carry_out(writer, &rivals, policy, &mut changes).await;
    pruner.record(writer, &mut rivals, policy, &changes, requeue);
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_that_is_named_as_the_holder_is_a_rival() {
        let id =
            |kind: &str, name: &str| ObjectId::new("".into(), kind.into(), Some("ns".into()), name.into());
        for (message, other, expected) in [
            ("host \"a\" is already defined in ingress ns/old", id("Ingress", "old"), true),
            ("host \"a\" is already defined in ingress ns/older", id("Ingress", "old"), false),
            ("host \"a\" is already defined in ingress ns/old", id("Service", "old"), false),
            ("denied: unlike ns/old, it has no owner label", id("Ingress", "old"), false),
        ] {
            assert_eq!(
                is_rival(
                    &id("Ingress", "new"),
                    &Failure::retry(crate::runtime::StatusReason::ApplyManifestFailed, message),
                    &other
                ),
                expected,
                "{message}"
            );
        }
    }
}
