//! Finds, in one helm process, most of the values that a chart reads.
//!
//! The chart gains a template that changes one value at a time, and includes the chart's own templates before and
//! after. It can only prove an effect: Helm itself reads some values, such as the conditions of subcharts.

use std::fmt::Write;

use serde_json::Value;

use super::leaves::{Leaf, another};
use crate::helm::package::Scope;

const FILE: &str = "manifestd-probe.yaml";
const ANSWER: &str = "manifestd-probed:";

/// What a render with the probe ends in.
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// The places of those that have an effect.
    Read(Vec<usize>),
    /// The chart refused the other value for the one at this place, so it reads that. The rest are not known.
    Refused(usize),
    Unclear,
}

/// Takes the list of templates, a map, a key and another value. Outputs `1` if that has an effect.
/// A line that differs between two renders of the same values proves nothing.
const TRY: &str = r#"{{- define "manifestd.try" }}{{ $probe := . }}{{ $found := false }}{{ $old := index .map .key }}
{{- range $file := .files }}{{ if not $found }}{{ $_ := set $file.scope "Template" $file.template }}
{{- $_ := set $probe.map $probe.key $probe.value }}{{ $new := include $file.template.Name $file.scope }}
{{- $_ := set $probe.map $probe.key $old }}
{{- if ne $new $file.base }}{{ $again := include $file.template.Name $file.scope }}{{ $found = eq $again $file.base }}
{{- if not $found }}{{ $lines := splitList "\n" $file.base }}{{ $count := len $lines }}
{{- $found = and (eq $count (len (splitList "\n" $again))) (ne $count (len (splitList "\n" $new))) }}
{{- $again = print "\n" $again "\n" }}{{ $new = print "\n" $new "\n" }}
{{- range $lines }}{{ $line := print "\n" . "\n" }}
{{- if not $found }}{{ $found = and (not (contains $line $new)) (contains $line $again) }}{{ end }}
{{- end }}{{ end }}{{ end }}
{{- end }}{{ end }}{{ if $found }}1{{ end }}{{ end }}"#;

/// The path in the chart, and the text. Each leaf has a line of its own.
pub fn template(scopes: &[Scope], leaves: &[&Leaf]) -> (String, String) {
    let quoted = |text: &str| Value::from(text).to_string();
    let mut text = format!("{}{{{{ $found := list }}}}{{{{ $files := list }}}}", TRY.replace('\n', ""));
    for Scope { subcharts, templates } in scopes {
        text += r#"{{ $scope := $ }}{{ $base := $.Template.BasePath | trimSuffix "/templates" }}"#;
        for name in subcharts.iter().map(|name| quoted(name)) {
            _ = write!(
                text,
                "{{{{ if $scope }}}}{{{{ $scope = index $scope.Subcharts {name} }}}}{{{{ end }}}}\
                 {{{{ $base = print $base \"/charts/\" {name} }}}}"
            );
        }
        let names: Vec<_> = templates.iter().map(|name| quoted(name)).collect();
        _ = write!(
            text,
            "{{{{ if $scope }}}}{{{{ range list {} }}}}{{{{ $files = append $files (dict \"scope\" $scope \"template\" \
             (dict \"Name\" (print $base \"/\" .) \"BasePath\" (print $base \"/templates\"))) }}}}{{{{ end }}}}{{{{ end }}}}",
            names.join(" ")
        );
    }
    // On the first line, so that a chart which fails as it is does not seem to refuse a value.
    text += r#"{{ range $files }}{{ $_ := set .scope "Template" .template }}{{ $_ := set . "base" (include .template.Name .scope) }}{{ end }}"#;
    for (place, leaf) in leaves.iter().enumerate() {
        text += "\n";
        let (Some((key, parents)), Some(other)) = (leaf.keys.split_last(), another(&leaf.value)) else {
            continue;
        };
        text += "{{ $map := $.Values }}";
        for parent in parents.iter().map(|key| quoted(key)) {
            _ = write!(
                text,
                "{{{{ if kindIs \"map\" $map }}}}{{{{ $map = index $map {parent} }}}}{{{{ end }}}}"
            );
        }
        let (key, other) = (quoted(key), quoted(&serde_json::json!({"it": other}).to_string()));
        _ = write!(
            text,
            "{{{{ if kindIs \"map\" $map }}}}{{{{ $value := (fromJson {other}).it }}}}\
             {{{{ if kindIs \"int64\" (index $map {key}) }}}}{{{{ $value = int64 $value }}}}{{{{ end }}}}\
             {{{{ if include \"manifestd.try\" (dict \"files\" $files \"map\" $map \"key\" {key} \"value\" $value) }}}}\
             {{{{ $found = append $found {place} }}}}{{{{ end }}}}{{{{ end }}}}"
        );
    }
    // Failing spares helm the rest of the chart.
    _ = write!(text, "\n{{{{ fail (print \"{ANSWER}\" (toJson $found)) }}}}");
    // Helm renders the deepest path first. The integers of `set` come before this.
    (format!("templates/{}{FILE}", "_/".repeat(29)), text)
}

/// Reads helm's error, for a probe of `count` leaves.
pub fn answer(error: &str, count: usize) -> Answer {
    let list = |text: &str| serde_json::from_str(text.split_inclusive(']').next()?).ok();
    let line = |text: &str| text.split(':').next()?.parse::<usize>().ok()?.checked_sub(2);
    let places = error.rsplit_once(ANSWER).and_then(|(_, rest)| list(rest));
    let refused = error.split_once(&format!("{FILE}:")).and_then(|(_, rest)| line(rest));
    match (places, refused) {
        (Some(places), _) => Answer::Read(places),
        (None, Some(place)) if place < count => Answer::Refused(place),
        _ => Answer::Unclear,
    }
}
