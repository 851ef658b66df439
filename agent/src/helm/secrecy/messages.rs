//! Masks what helm, the API server and the kubelet say about a release.

use std::collections::HashSet;

use serde_json::Value;

use super::inputs::{Leaf, SecretInputs};
use super::probe::{Probe, Prober};
use super::rendered::{self, Public, objects_of};
use crate::helm::release::archives::at_hand;
use crate::helm::release::{Record, Release};
use crate::helm::template::{Capabilities, Template};
use crate::helm::wanted::Wanted;
use crate::redact::{QUOTES, Redactor, template_error_start};
use crate::runtime::{Failure, Note, RetryClass};

/// Masks the failure of an operation at `wanted`. It runs helm only if the message quotes something.
pub async fn mask_failure(release: &Release, wanted: &Wanted, failure: Failure) -> Failure {
    // Boxed, or every pass would carry the room for it.
    Box::pin(probe_and_mask(release, wanted, failure)).await
}

/// Masks the remarks of an operation that has succeeded. It runs no helm.
pub async fn mask_notes(release: &Release, wanted: &Wanted, mut notes: Vec<Note>) -> Vec<Note> {
    if notes.is_empty() {
        return notes;
    }
    let latest = release.history().await.unwrap_or_default().latest;
    let redactor = SecretInputs::of(wanted).redactor(&Vec::from_iter(&latest));
    for note in &mut notes {
        note.message = redactor.redact(&note.message);
    }
    notes
}

async fn probe_and_mask(release: &Release, wanted: &Wanted, failure: Failure) -> Failure {
    let mut inputs = SecretInputs::of(wanted);
    if failure.retry_class == RetryClass::Waiting {
        return failure.redacted(&inputs.redactor(&[]));
    }
    // The operation may have made a revision, and a rollback another. Its error can also quote the one before.
    let history = release.history().await.unwrap_or_default();
    let mut records: Vec<_> = history.latest.iter().cloned().collect();
    let tried = history.revisions().rfind(|revision| wanted.has_hash(revision.hash()));
    for revision in [tried, history.base()].into_iter().flatten() {
        if records.iter().all(|record| record.revision.number != revision.number) {
            records.extend(release.read(revision).await.ok());
        }
    }
    let records: Vec<_> = records.iter().collect();
    let mut actual = inputs.own_objects(&records);

    let problems = failure.problems.iter().map(|problem| problem.message.as_str());
    let said = problems.chain([failure.message.as_str()]).collect::<Vec<_>>().join("\n");
    let quotes_something = said.contains(QUOTES) || template_error_start(&said).is_some();
    let mut probe = Probe::Impossible;
    if quotes_something
        && (inputs.reach_objects() || !inputs.leaves().is_empty())
        && let Some(archive) = at_hand(release, &history, wanted, &failure).await
        && let Ok(capabilities) = Capabilities::of(&release.cluster, None).await
    {
        let Release { helm, name, namespace, .. } = release;
        let template = Template {
            helm,
            name,
            namespace,
            capabilities: &capabilities,
            is_upgrade: history.ever_deployed(),
            cluster: None,
        };
        probe = Prober { template, archive: &archive }.explain(wanted, &mut inputs, &mut actual, &said).await;
    }
    let mut redactor = inputs.redactor_for(&actual, &probe, &records);
    redactor.spare(&release.name);
    redactor.spare(&release.namespace);
    failure.redacted(&redactor)
}

impl Prober<'_> {
    /// Masks the failure to render the chart at `wanted`.
    pub async fn mask(&self, wanted: &Wanted, failure: Failure) -> Failure {
        let (mut inputs, mut probe) = (SecretInputs::of(wanted), Probe::Impossible);
        if inputs.reach_templates() && template_error_start(&failure.message).is_some() {
            probe = self.probe(&mut inputs, &[], |_| false).await;
        }
        failure.redacted(&inputs.redactor_for(&[], &probe, &[]))
    }

    /// The probe for a failure that `said` this. Fills in `actual` if the operation left no record of its objects.
    async fn explain(
        &self,
        wanted: &Wanted,
        inputs: &mut SecretInputs,
        actual: &mut Vec<Value>,
        said: &str,
    ) -> Probe {
        if actual.is_empty()
            && template_error_start(said).is_none()
            && let Probe::Rendered(objects) = self.render(&wanted.values, &wanted.patches).await
        {
            *actual = objects;
        }
        inputs.mark_stored(actual);
        let is_quoted = |leaf: &Leaf| said.contains(&leaf.text);
        let may_be_stored =
            !rendered::secret_data(actual).is_empty() && inputs.leaves().iter().any(is_quoted);
        if !inputs.reach_objects() && !may_be_stored {
            return Probe::Impossible;
        }
        self.probe(inputs, actual, is_quoted).await
    }
}

impl SecretInputs {
    /// For messages about the objects of `records`. It runs no helm, so if there are secret inputs it masks
    /// every quoted field that is neither a name nor a plain value.
    pub fn redactor(&self, records: &[&Record]) -> Redactor {
        self.redactor_for(&self.own_objects(records), &Probe::Impossible, records)
    }

    /// Those of the first of `records` that was made from these inputs.
    fn own_objects(&self, records: &[&Record]) -> Vec<Value> {
        let own = records.iter().find(|record| self.are_of(record));
        own.map(|record| objects_of(&record.body)).unwrap_or_default()
    }

    /// `actual` is what these inputs render, as far as that is known.
    fn redactor_for(&self, actual: &[Value], probe: &Probe, records: &[&Record]) -> Redactor {
        let of_records: Vec<_> = records.iter().map(|record| objects_of(&record.body)).collect();
        let mut inputs = self.clone();
        inputs.mark_stored(actual);
        of_records.iter().for_each(|objects| inputs.mark_stored(objects));

        let mut findings = Findings::new(&inputs);
        match probe {
            Probe::Rendered(probed) => findings.public.add(probed),
            _ if !inputs.reach_objects() => findings.public.add(actual),
            _ => {}
        }
        let olds: Vec<_> = records.iter().map(|record| inputs.of_record(record)).collect();
        olds.iter().for_each(|old| findings.add_old_values(old));
        findings.add_objects(actual, matches!(probe, Probe::Rendered(_)));
        of_records.iter().for_each(|objects| findings.add_objects(objects, false));
        if inputs.reach_templates() {
            let harmless = if let Probe::Failed(error) = probe { error.as_str() } else { "" };
            findings.redactor.distrust_templates(harmless);
        }
        findings.redactor
    }
}

/// Gathers what a redactor is to mask and to spare.
struct Findings {
    redactor: Redactor,
    public: Public,
    plain_values: HashSet<String>,
    credentials: Vec<String>,
}

impl Findings {
    fn new(inputs: &SecretInputs) -> Self {
        let plain = inputs.leaves().into_iter().filter(|leaf| !leaf.is_secret());
        Self {
            redactor: inputs.verbatim(),
            public: Public::default(),
            plain_values: plain.map(|leaf| leaf.text).collect(),
            credentials: inputs.credentials(),
        }
    }

    /// An old value is often much like the new one, so only a credential is searched for in parts.
    fn add_old_values(&mut self, old: &SecretInputs) {
        for credential in old.credentials() {
            self.redactor.add(&credential);
            self.credentials.push(credential);
        }
        for leaf in old.leaves() {
            if leaf.is_secret() && !self.plain_values.contains(&leaf.text) {
                self.redactor.add_field(&leaf.text);
            }
        }
    }

    /// `is_probed` says that a field which is not public is known to depend on a secret.
    fn add_objects(&mut self, objects: &[Value], is_probed: bool) {
        let public_words: HashSet<_> = self.public.lines().flat_map(words).collect();
        for (place, text) in rendered::fields(objects) {
            if rendered::is_secret_data(&place) {
                self.redactor.add_field(&text);
            } else if rendered::is_name(&place, &text) && !self.credentials.iter().any(|it| text.contains(it))
            {
                self.redactor.spare(&text);
            } else if !self.public.has(&place, &text)
                && !self.plain_values.contains(&text)
                && !place.ends_with("/kind")
                && !place.ends_with("/apiVersion")
            {
                self.redactor.add_field(&text);
                // A message can quote a part of the field.
                for word in words(&text).filter(|word| is_probed && !public_words.contains(word)) {
                    self.redactor.add(word);
                }
            }
        }
        for (_, text) in rendered::secret_data(objects) {
            self.redactor.add_field(&text);
        }
        for object in objects {
            self.redactor.add_credentials(object);
            if is_probed {
                self.add_keys(object);
            }
        }
    }

    /// A secret can become a key too, as of a label.
    fn add_keys(&mut self, object: &Value) {
        rendered::walk(object, &rendered::root_of(object), &mut |place, value| {
            let is_users =
                ["/labels", "/annotations", "/data", "/stringData"].iter().any(|it| place.ends_with(it));
            for key in value.as_object().into_iter().flat_map(|map| map.keys()).filter(|_| is_users) {
                if !self.public.has_place(&crate::manifest::pointer_to(place, key)) {
                    self.redactor.add(key);
                }
            }
        });
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\",:=@{}[]".contains(c))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(label: &str) -> Vec<Value> {
        vec![
            json!({"kind": "Pod", "metadata": {"name": "till", "labels": {"a": label, "b": "Literal!", "c": "typo!"}},
            "spec": {"containers": [{"image": "registry.test/till:v2"}]}}),
        ]
    }

    #[test]
    fn a_message_keeps_as_much_as_is_known_to_be_public() {
        let values = json!({"password": "hunter2", "tier": "typo!", "name": "till"});
        let inputs = SecretInputs::for_test(values, &["/name"]);
        let message = |[label, literal]: [&str; 2]| {
            format!(r#"Pod "till" has "{label}", "{literal}" and "typo!", and pulls "registry.test/till:v2""#)
        };
        for (probe, shown) in [
            (Probe::Rendered(pod("3sfuovi")), ["[redacted]", "Literal!"]),
            (Probe::Impossible, ["[redacted]", "[redacted]"]),
        ] {
            let redactor = inputs.redactor_for(&pod("2retnuh"), &probe, &[]);
            assert_eq!(redactor.redact(&message(["2retnuh", "Literal!"])), message(shown));
        }
        let plain = SecretInputs::for_test(json!({"tier": "typo!"}), &[]);
        let said = message(["2retnuh", "Literal!"]);
        assert_eq!(plain.redactor_for(&pod("2retnuh"), &Probe::Impossible, &[]).redact(&said), said);
    }
}
